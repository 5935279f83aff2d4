"""What the user requires of a setting."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dcamodel.advice.result import Option
from dcamodel.base.errors import InputError, located
from dcamodel.base.units import parse_bytes_per_s, parse_fraction, parse_seconds
from dcamodel.model.results.types import Estimate
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS, Machine
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.pace import busiest_share

_PARSERS: dict[str, Callable[[object], float]] = {
    "budget": parse_bytes_per_s,
    "write budget": parse_bytes_per_s,
    "max share": parse_fraction,
    "stall": parse_seconds,
    "stall every": parse_seconds,
    "max drop": parse_fraction,
}


class Requirements(NamedTuple):
    budget_bytes_per_s: float | None
    write_budget_bytes_per_s: float | None
    max_share: float | None
    stall_s: float | None
    stall_every_s: float | None
    max_drop: float | None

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

    def allows_share(self, share: float) -> bool:
        return _within(share - 1e-9, self.max_share)

    def allows_traffic(self, figures: Estimate | Option) -> bool:
        return _within(figures.high_memory_bytes_per_s, self.budget_bytes_per_s) and _within(
            figures.high_write_bytes_per_s, self.write_budget_bytes_per_s
        )

    def allows_drops(self, dropped_per_stall: float | None, drop_rate: float | None) -> bool:
        # Only a known frequency turns a stall's loss into a rate that a limit can excuse.
        excusable = self.stall_every_s is not None and self.max_drop is not None
        return (excusable or not dropped_per_stall) and _within(drop_rate or 0.0, self.max_drop)

    def drops(
        self, scenario: Scenario, estimate: Estimate, tuned: int | None
    ) -> tuple[float | None, float | None]:
        """Packets that the busiest core loses in the stall, and the share lost in all."""
        if tuned is None or self.stall_s is None:
            return None, estimate.drop_rate
        dropped, core_packets_per_s = _overflow(scenario, tuned, self.stall_s)
        if not self.stall_every_s:
            return dropped, estimate.drop_rate
        stall_loss = dropped / (core_packets_per_s * self.stall_every_s)
        return dropped, 1 - (1 - stall_loss) * (1 - (estimate.drop_rate or 0.0))

    def allows(self, scenario: Scenario, estimate: Estimate, tuned: int | None) -> bool:
        return (
            self.allows_share(scenario.machine.ddio_ways / scenario.machine.llc_ways)
            and self.allows_traffic(estimate)
            and self.allows_drops(*self.drops(scenario, estimate, tuned))
        )

    def allows_setting(self, present: Scenario, changed: Scenario, tuned: int | None) -> bool:
        """Even where nothing fits, no advice may pass the share or newly overflow in the stall."""
        ways = changed.machine.ddio_ways
        if ways > present.machine.ddio_ways and not self.allows_share(
            ways / changed.machine.llc_ways
        ):
            return False
        if tuned is None or self.stall_s is None or self.stall_every_s is not None:
            return True
        before, after = (_overflow(each, tuned, self.stall_s)[0] for each in (present, changed))
        return after <= before


def _overflow(scenario: Scenario, tuned: int, stall_s: float) -> tuple[float, float]:
    """The packets that the busiest core's rings cannot hold, and that core's rate."""
    flow = scenario.workloads[tuned]
    assert isinstance(flow, Network)
    core_packets_per_s = flow.packets_per_s * busiest_share(flow)
    return max(0.0, core_packets_per_s * stall_s - flow.rx_slots), core_packets_per_s


def _within(value: float, limit: float | None) -> bool:
    return limit is None or value <= limit
