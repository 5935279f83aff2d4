"""What the user requires of a setting."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from dcamodel.advice import limits
from dcamodel.advice.judgements import JUDGED
from dcamodel.base.errors import InputError, located
from dcamodel.base.units import (
    format_loss,
    format_seconds,
    parse_bytes_per_s,
    parse_fraction,
    parse_seconds,
)
from dcamodel.model.results.types import Estimate
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS, Machine
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.pace import absorbed_stall_s

_PARSERS: dict[str, Callable[[object], float]] = {
    "budget": parse_bytes_per_s,
    "write budget": parse_bytes_per_s,
    "max share": parse_fraction,
    "stall": parse_seconds,
    "stall every": parse_seconds,
    "max drop": parse_fraction,
    "max p99": parse_seconds,
}


class Requirements(NamedTuple):
    budget_bytes_per_s: float | None
    write_budget_bytes_per_s: float | None
    max_share: float | None
    stall_s: float | None
    stall_every_s: float | None
    max_drop: float | None
    max_p99_s: float | None

    @classmethod
    def parse(cls, machine: Machine, *given: Any) -> "Requirements":
        values = []
        for (name, parse), value in zip(_PARSERS.items(), given, strict=True):
            with located(name):
                values.append(None if value is None else parse(value))
        required = cls(*values)
        if machine.llc_ways < MIN_DDIO_WAYS:
            raise InputError(f"llc_ways: DDIO needs at least {MIN_DDIO_WAYS} ways")
        if not required.allows_share(MIN_DDIO_WAYS / machine.llc_ways):
            raise InputError(
                f"max share: DDIO takes at least {MIN_DDIO_WAYS} of {machine.llc_ways} ways, "
                f"which is {MIN_DDIO_WAYS / machine.llc_ways:.1%}"
            )
        every_s = required.stall_every_s
        if every_s is not None and not 0 < (required.stall_s or 0) < every_s:
            raise InputError("stall every: needs a stall, and must be longer than it")
        return required

    @property
    def has_budget(self) -> bool:
        return self.budget_bytes_per_s is not None or self.write_budget_bytes_per_s is not None

    @property
    def is_about_writes(self) -> bool:
        return self.has_budget and self.budget_bytes_per_s is None

    def budgeted_bytes_per_s(self, estimate: Estimate) -> float:
        if self.is_about_writes:
            return estimate.high_write_bytes_per_s
        return estimate.high_memory_bytes_per_s

    def allows_share(self, share: float) -> bool:
        return _within(share - 1e-9, self.max_share)

    def allows_traffic(self, estimate: Estimate) -> bool:
        return _within(estimate.high_memory_bytes_per_s, self.budget_bytes_per_s) and _within(
            estimate.high_write_bytes_per_s, self.write_budget_bytes_per_s
        )

    def drops(
        self, scenario: Scenario, estimate: Estimate, tuned: int | None
    ) -> tuple[float | None, float | None]:
        """Packets that the busiest core loses in the stall, and the share lost in all."""
        drop_rate = worst(estimate, "drop_rate")
        if tuned is None or self.stall_s is None:
            return None, drop_rate
        flow = scenario.workloads[tuned]
        assert isinstance(flow, Network)
        per_s = limits.core_packets_per_s(flow)
        dropped = per_s * max(0.0, self.stall_s - (absorbed_stall_s(flow, flow.packets_per_s) or 0))
        if not self.stall_every_s:
            return dropped, drop_rate
        return dropped, 1 - (1 - dropped / (per_s * self.stall_every_s)) * (1 - (drop_rate or 0.0))

    def failures(self, scenario: Scenario, estimate: Estimate, tuned: int | None) -> Iterator[str]:
        """The requirements that a setting fails, beside the budget."""
        dropped, drop_rate = self.drops(scenario, estimate, tuned)
        # Only a known frequency turns a stall's loss into a rate that a limit can excuse.
        if dropped and (self.stall_every_s is None or self.max_drop is None):
            stall = format_seconds(self.stall_s or 0)
            yield f"A stall of {stall} overflows this ring by {dropped:.0f} packets a core."
        if not _within((drop_rate or 0.0) - JUDGED.drop_resolution, self.max_drop):
            limit = format_loss(self.max_drop)
            yield f"It loses {format_loss(drop_rate)} of the packets, against a limit of {limit}."
        if not _within(p99_s := worst(estimate, "p99_s") or 0.0, self.max_p99_s):
            limit = format_seconds(self.max_p99_s or 0)
            yield f"The p99 is {format_seconds(p99_s)}, against a limit of {limit}."
        if not self.allows_share(share := scenario.machine.ddio_ways / scenario.machine.llc_ways):
            yield f"DDIO has {share:.0%} of the LLC, against a limit of {self.max_share:.0%}."

    def allows(self, scenario: Scenario, estimate: Estimate, tuned: int | None) -> bool:
        return self.allows_traffic(estimate) and not any(self.failures(scenario, estimate, tuned))


def worst(estimate: Estimate, figure: str) -> float | None:
    """Of the workloads for which it is known."""
    known = (getattr(each, figure) for each in estimate.workloads)
    return max((value for value in known if value is not None), default=None)


def _within(value: float, limit: float | None) -> bool:
    return limit is None or value <= limit
