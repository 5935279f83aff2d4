"""The step signature, which is all that the planners share."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from dcamodel.control.inputs import Sample, Tenant
from dcamodel.spec.plan import Plan

HOLDING = "holding the plan"  # ends the reason of every step that lacked a usable sample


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


class Planner(Protocol[State]):
    def start(self, tenants: Sequence[Tenant], previous: State | None = None) -> Step[State]:
        """The first step, or with `previous`, the step after a launch or an exit."""

    def step(self, state: State, sample: Sample) -> Step[State]: ...

    def needs_ddio_counters(self, tenants: Sequence[Tenant]) -> bool: ...


def holding(missing: Sequence[str]) -> str:
    return f"no counters for {', '.join(missing)}: {HOLDING}"
