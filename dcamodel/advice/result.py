"""What `recommend` returns."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from dcamodel.base.document import Document, Reported
from dcamodel.base.record import Record
from dcamodel.model.results.types import Cause, Estimate, Prediction

if TYPE_CHECKING:
    from dcamodel.spec.plan import RingPlan

Value = TypeVar("Value")


class Option(Record, kw_only=True):
    """One ring size with one number of DDIO ways."""

    rx_ring: int | None  # None if no workload has a ring
    ddio_ways: int
    feasible: bool
    llc_share: float
    memory_bytes_per_s: float  # reads plus writes
    high_memory_bytes_per_s: float
    high_write_bytes_per_s: float
    absorbed_stall_s: float | None  # the room that its backlog leaves ÷ the busiest core's rate
    dropped_per_stall: float | None  # packets that this core loses in the stall asked about
    drop_rate: float | None
    unbeaten: bool  # no other option is as good on traffic, share and drops, and better on one
    driver_accepts: bool = True
    p99_s: float | None = None
    loses_more: bool = False  # than the present setting, which makes it infeasible
    within_limits: bool = True  # else its ring is too short to advise, or its ways too many

    @property
    def is_advisable(self) -> bool:
        return self.driver_accepts and self.within_limits and not self.loses_more


class WorkloadOutlook(Record, kw_only=True):
    name: str
    llc_miss: float | None
    offered_packets_per_s: float | None = None
    packet_interval_s: float | None = None  # between the packets that reach one core
    miss_wait_s: float | None = None  # that each packet loses to LLC misses
    absorbed_stall_s: float | None = None
    packets_per_s: float | None = None  # these five need a service, or an observation
    max_packets_per_s: float | None = None
    no_drop_packets_per_s: float | None = None
    drop_rate: float | None = None
    p99_s: float | None = None


class Outlook(Record, kw_only=True):
    """What one setting costs."""

    memory_bytes_per_s: float  # reads plus writes
    high_memory_bytes_per_s: float
    channel_share: float  # of the memory channels' peak
    workloads: tuple[WorkloadOutlook, ...]


class Change(Outlook, kw_only=True):
    """Something to do, and what the setting then costs."""

    title: str
    keys: dict[str, Any]  # as `--set` and `Scenario.replace` take them
    feasible: bool
    needs_msr: bool
    price: str
    commands: tuple[str, ...]
    undo: tuple[str, ...] = ()
    check: tuple[str, ...] = ()  # commands that show whether it helped
    needs_trial: bool = False  # it may cost packets, and nothing observed rules that out
    trial: str | None = None  # the `dcamodel tune` line that would settle that


class Sensitivity(Record, kw_only=True):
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


class Measurement(Record, kw_only=True):
    key: str
    how: str


class Budgets:
    """What follows from the two budgets, for the question and for its answer."""

    budget_bytes_per_s: float | None
    write_budget_bytes_per_s: float | None

    @property
    def is_about_writes(self) -> bool:
        return self.budget_bytes_per_s is None and self.write_budget_bytes_per_s is not None

    @property
    def has_budget(self) -> bool:
        return self.budget_bytes_per_s is not None or self.is_about_writes

    def budgeted_bytes_per_s(self, option: Option | Estimate) -> float:
        """The cautious figure that the budget is about."""
        if self.is_about_writes:
            return option.high_write_bytes_per_s
        return option.high_memory_bytes_per_s


class _OnDemand(Generic[Value]):
    """A field that takes its value, or a function that makes it when it is first read."""

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    def __get__(self, owner: object, _: type | None = None) -> Value:
        if owner is None:
            raise AttributeError(self.name)  # so the field has no default
        if callable(found := vars(owner)[self.name]):
            found = vars(owner)[self.name] = found()
        value: Value = found
        return value

    def __set__(self, owner: object, value: Value | Callable[[], Value]) -> None:
        vars(owner)[self.name] = value


class Recommendation(Reported, Budgets, Record, kw_only=True):
    """What to change, why, and how sure that is. `docs/reference/recommend.md` has each field.

    What the short answer does not show is worked out when it is first read.
    """

    feasible: bool
    ddio_ways: int
    ddio_mask: str
    llc_share: float
    rx_ring: int | None  # the scenario's own
    llc_sets: int
    llc_ways: int
    budget_bytes_per_s: float | None
    write_budget_bytes_per_s: float | None
    diagnosis: str
    matters: bool
    summary: str
    reason: str
    cost: str  # `present` in words
    present: Outlook
    causes: tuple[Cause, ...]  # of the present traffic
    changes: tuple[Change, ...]  # best first
    warnings: tuple[str, ...]
    confidence: _OnDemand[str] = _OnDemand()
    rings: _OnDemand[tuple["RingPlan", ...]] = _OnDemand()  # that `apply` sets
    alternative: _OnDemand[Option | None] = _OnDemand()  # another ring that fits with fewer ways
    settings: _OnDemand[dict[str, str]] = _OnDemand()  # ready command lines, by tool
    options: _OnDemand[tuple[Option, ...]] = _OnDemand()
    prediction: _OnDemand[Prediction] = _OnDemand()  # with the recommended ways
    sensitivity: _OnDemand[tuple[Sensitivity, ...]] = _OnDemand()
    measure: _OnDemand[Measurement | None] = _OnDemand()  # what would settle it
    present_cell: tuple[int | None, int]  # of the ring map: (ring, ways)
    advised_cell: tuple[int | None, int] | None  # None if the advice turns neither

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def to_dict(self) -> dict[str, Any]:
        """The object that `dcamodel recommend --json` prints, and `dcamodel apply` takes."""
        from dcamodel.spec.plan import Plan

        mask = int(self.ddio_mask, 16)
        plan = Plan(llc_sets=self.llc_sets, llc_ways=self.llc_ways, ddio_mask=mask)
        return plan.to_dict() | dataclasses.asdict(self)

    @property
    def advised(self) -> Change | None:
        """The one change that the answer is about. Any other is an option."""
        first = next(iter(self.changes), None)
        of_budget = self.has_budget and first and first.keys == {"ddio_ways": self.ddio_ways}
        return first if self.matters or of_budget else None

    @property
    def answer(self) -> str:
        """The answer's sentences, without its table and commands."""
        return "\n".join(filter(None, [self.summary, self.reason, self.cost, self.confidence]))

    @property
    def details(self) -> str:
        """What `--verbose` adds."""
        from dcamodel.advice.telling.screen import details
        from dcamodel.base.terminal import as_text

        return as_text(details(self))

    def document(self, verbose: bool = False) -> Document:
        from dcamodel.advice.telling import screen

        if not verbose:
            return screen.one_screen(self)
        from dcamodel.advice.telling.screen import details

        return [*screen.answer(self), *details(self)]
