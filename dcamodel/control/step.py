"""The step signature, which is all that the planners share, and the record of one step."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from dcamodel.base.document import Cell, Table
from dcamodel.base.masks import format_mask
from dcamodel.base.units import format_bytes_per_s, format_seconds
from dcamodel.control.inputs import Sample, Tenant
from dcamodel.spec.plan import Plan

FORMAT_VERSION = 1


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


@dataclass(frozen=True, kw_only=True)
class Decision:
    step: int  # counted from 0, which is the start
    time_s: float
    state: str
    at_rest: bool
    reason: str
    changed: bool  # whether `plan` differs from the one before
    plan: Plan  # in force from `time_s` on
    sample: Sample | None  # what led to it; None at the start, on a reload and in a gap
    held_for: str = ""  # as in `Step`; the log has it within `reason`

    @classmethod
    def of(
        cls, step: Step[Any], last: "Decision | None", time_s: float, sample: Sample | None = None
    ) -> "Decision":
        """The decision that follows `last`."""
        return cls(
            step=last.step + 1 if last else 0,
            time_s=time_s,
            state=str(step.state.phase),
            at_rest=step.state.at_rest,
            reason=step.reason,
            changed=last is None or last.plan != step.plan,
            plan=step.plan,
            sample=sample,
            held_for=step.held_for,
        )

    def is_news_after(self, last: "Decision | None") -> bool:
        return last is None or self.changed or self.state != last.state

    def __str__(self) -> str:
        when = format_seconds(self.time_s) if 0 < self.time_s < 1 else f"{self.time_s:.1f} s"
        return f"{self.step:>5}  {when:>8}  {self.state:<11}  {self.reason}"

    def to_dict(self) -> dict[str, Any]:
        document = {"format_version": FORMAT_VERSION, **vars(self)}
        del document["held_for"]
        sample = self.sample and self.sample.to_dict()
        return document | {"plan": self.plan.to_dict(), "sample": sample}

    def to_json(self) -> str:
        """One line of the decision log."""
        return json.dumps(self.to_dict(), allow_nan=False)


def way_map(plan: Plan, shared_mask: int = 0) -> Table:
    """A row for each mask, with the highest way on the left, as in hexadecimal."""
    ways = range((plan.llc_ways or plan.ddio_mask.bit_length()) - 1, -1, -1)

    def row(name: str, mask: int, colour: str, *notes: str | None) -> list[str | Cell]:
        cells = (Cell("#", colour=colour) if mask >> way & 1 else "." for way in ways)
        return [name, *cells, format_mask(mask), ", ".join(filter(None, notes))]

    rows = [row("(DDIO)", plan.ddio_mask, "#e69f00")]
    if shared_mask:
        rows.append(row("(Shared)", shared_mask, "#c4cad3"))
    for own in plan.workloads:
        limit = f"at most {format_bytes_per_s(own.bandwidth_limit)}" if own.bandwidth_limit else ""
        notes = own.zone and f"{own.zone} zone", None if own.ddio else "DDIO off", limit
        rows.append(row(own.name, own.cat_mask, "#56b4e9", *notes))
    return Table(["way", *map(str, ways), "mask", ""], rows, left=len(rows[0]), dense=True)
