"""What `recommend` returns."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dcamodel.base.document import Document, Reported, Verdict
from dcamodel.model.results.types import Cause, Prediction


@dataclass(frozen=True, kw_only=True)
class Option:
    """One ring size with one number of DDIO ways."""

    rx_ring: int | None  # None if no workload has a ring
    ddio_ways: int
    feasible: bool
    llc_share: float
    memory_bytes_per_s: float  # reads plus writes
    high_memory_bytes_per_s: float
    high_write_bytes_per_s: float
    absorbed_stall_s: float | None  # ring ÷ the busiest core's packet rate
    dropped_per_stall: float | None  # packets that this core loses in the stall asked about
    drop_rate: float | None
    unbeaten: bool  # no other option is as good on traffic, share and drops, and better on one
    driver_accepts: bool = True


@dataclass(frozen=True, kw_only=True)
class WorkloadOutlook:
    name: str
    llc_miss: float | None
    offered_packets_per_s: float | None = None
    packet_interval_s: float | None = None  # between the packets that reach one core
    miss_wait_s: float | None = None  # that each packet loses to LLC misses
    absorbed_stall_s: float | None = None
    packets_per_s: float | None = None  # these three need a service
    max_packets_per_s: float | None = None
    no_drop_packets_per_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """What one setting costs."""

    memory_bytes_per_s: float  # reads plus writes
    high_memory_bytes_per_s: float
    channel_share: float  # of the memory channels' peak
    workloads: tuple[WorkloadOutlook, ...]


@dataclass(frozen=True, kw_only=True)
class Change(Outlook):
    """Something to do, and what the setting then costs."""

    title: str
    keys: dict[str, Any]  # as `--set` and `Scenario.replace` take them
    feasible: bool
    needs_msr: bool
    price: str
    commands: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Sensitivity:
    """The advice if one assumed input had another value."""

    key: str
    value: Any
    assumed: str
    ddio_ways: int
    feasible: bool
    memory_bytes_per_s: float  # with the present setting
    advised_memory_bytes_per_s: float  # with the first change
    holds: bool  # the first change, or changing nothing, is still good advice
    instead: str | None


@dataclass(frozen=True, kw_only=True)
class Measurement:
    key: str
    how: str


class _OnDemand:
    """A field that takes a prediction, or a function that makes it when it is first read."""

    def __get__(self, owner: object, _: type | None = None) -> Prediction:
        if owner is None:
            raise AttributeError("prediction")  # so the field has no default
        if callable(found := vars(owner)["prediction"]):
            found = vars(owner)["prediction"] = found()
        prediction: Prediction = found
        return prediction

    def __set__(self, owner: object, value: Prediction | Callable[[], Prediction]) -> None:
        vars(owner)["prediction"] = value


@dataclass(frozen=True, kw_only=True)
class Recommendation(Reported):
    """What to change; and the ways for the scenario's own ring, the best on offer if infeasible."""

    feasible: bool
    ddio_ways: int
    ddio_mask: str
    llc_share: float
    rx_ring: int | None
    llc_sets: int
    llc_ways: int
    budget_bytes_per_s: float | None
    write_budget_bytes_per_s: float | None
    summary: str
    reason: str
    alternative: Option | None  # another ring that fits with fewer ways, or fits at all
    settings: dict[str, str]  # ready command lines, by tool
    options: tuple[Option, ...]
    prediction: _OnDemand = _OnDemand()  # with the recommended ways
    warnings: tuple[str, ...]
    matters: bool = False
    present: Outlook | None = None
    causes: tuple[Cause, ...] = ()  # of the present traffic
    cost: str = ""  # `present` in words
    changes: tuple[Change, ...] = ()  # best first
    sensitivity: tuple[Sensitivity, ...] = ()
    confidence: str = ""  # `sensitivity` in words
    measure: Measurement | None = None  # what would settle it

    def to_dict(self) -> dict[str, Any]:
        """The object that `dcamodel recommend --json` prints, and `dcamodel apply` takes."""
        from dcamodel.spec.plan import Plan

        mask = int(self.ddio_mask, 16)
        plan = Plan(llc_sets=self.llc_sets, llc_ways=self.llc_ways, ddio_mask=mask)
        return plan.to_dict() | dataclasses.asdict(self)

    @property
    def is_about_writes(self) -> bool:
        return self.budget_bytes_per_s is None and self.write_budget_bytes_per_s is not None

    @property
    def has_budget(self) -> bool:
        return self.budget_bytes_per_s is not None or self.is_about_writes

    def budgeted_bytes_per_s(self, option: Option) -> float:
        """The cautious figure that the budget is about."""
        if self.is_about_writes:
            return option.high_write_bytes_per_s
        return option.high_memory_bytes_per_s

    @property
    def answer(self) -> str:
        """The first lines of the report."""
        return "\n".join(filter(None, [self.summary, self.reason, self.cost, self.confidence]))

    @property
    def details(self) -> str:
        from dcamodel.base.terminal import as_text

        return as_text(list(self.document())[1:])

    def document(self) -> Document:
        from dcamodel.advice.telling.details import details

        headline, *more = self.answer.splitlines()
        return [Verdict(headline, more, good=not self.matters), *details(self)]
