"""The step signature, which is all that the planners share."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from dcamodel.control.inputs import Sample, Tenant
from dcamodel.spec.plan import Plan


class PlannerState(Protocol):
    @property
    def phase(self) -> str: ...

    @property
    def at_rest(self) -> bool:
        """Whether the search is over, so that only a change in the workloads moves the plan."""


State = TypeVar("State", bound=PlannerState)


class Step(NamedTuple, Generic[State]):
    state: State
    plan: Plan
    reason: str
    held_for: str = ""  # what was wrong with the sample, if the step could not use it


class Planner(Protocol[State]):
    def start(self, tenants: Sequence[Tenant], previous: State | None = None) -> Step[State]:
        """The first step, or with `previous`, the step after a launch or an exit."""

    def step(self, state: State, sample: Sample) -> Step[State]: ...

    def needs_ddio_counters(self, tenants: Sequence[Tenant]) -> bool: ...


def hold(state: State, plan: Plan, cause: str) -> Step[State]:
    """The step that answers an unusable sample."""
    return Step(state, plan, f"{cause}: holding the plan", held_for=cause)


def no_counters(missing: Sequence[str]) -> str:
    return f"no counters for {', '.join(missing)}"
