"""What a setting must meet: the user's requirements, and the limits that no advice may cross."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from dcamodel.advice.judgements import JUDGED
from dcamodel.advice.result import Budgets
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
from dcamodel.spec.workload.kinds import Network, Service
from dcamodel.spec.workload.pace import (
    PAUSE_RANGE_S,
    absorbed_stall_s,
    busiest_share,
    least_packet_s,
    sender_burst_packets,
)

_PARSERS: dict[str, Callable[[object], float]] = {
    "budget": parse_bytes_per_s,
    "write budget": parse_bytes_per_s,
    "max share": parse_fraction,
    "stall": parse_seconds,
    "stall every": parse_seconds,
    "max drop": parse_fraction,
    "max p99": parse_seconds,
}
_NAPI_POLL_PACKETS = 64


@dataclass(frozen=True)
class Requirements(Budgets):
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

    def allows_share(self, share: float) -> bool:
        return _within(share - 1e-9, self.max_share)

    def allows_traffic(self, estimate: Estimate) -> bool:
        writes_fit = _within(estimate.high_write_bytes_per_s, self.write_budget_bytes_per_s)
        return writes_fit and _within(estimate.high_memory_bytes_per_s, self.budget_bytes_per_s)

    def drops(
        self, scenario: Scenario, estimate: Estimate, tuned: int | None
    ) -> tuple[float | None, float | None]:
        """Packets that the busiest core loses in the stall, and the share lost in all."""
        flow, drop_rate = tuned_flow(scenario, tuned), worst(estimate, "drop_rate")
        if flow is None or self.stall_s is None:
            return None, drop_rate
        per_s = core_packets_per_s(flow)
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


def tuned_flow(scenario: Scenario, tuned: int | None) -> Network | None:
    flow = None if tuned is None else scenario.workloads[tuned]
    return flow if isinstance(flow, Network) else None


def worst(estimate: Estimate, figure: str) -> float | None:
    """Of the workloads for which it is known."""
    known = (getattr(each, figure) for each in estimate.workloads)
    return max((value for value in known if value is not None), default=None)


def _within(value: float, limit: float | None) -> bool:
    return limit is None or value <= limit


def most_ways(machine: Machine) -> int:
    """The cores keep a way to themselves, unless the scenario itself leaves them none."""
    return max(MIN_DDIO_WAYS, machine.ddio_ways, machine.llc_ways - 1)


def core_packets_per_s(flow: Network) -> float:
    return flow.packets_per_s * busiest_share(flow)


def is_capped(flow: Network) -> bool:
    """By its link, which no ring or core helps."""
    return bool(flow.link_per_s < flow.packets_per_s)


def given_backlog(flow: Network) -> float:
    return 0.0 if flow.queues.rx is None else float(flow.longest_rx)


def is_full(flow: Network) -> bool:
    return given_backlog(flow) >= JUDGED.full_ring * flow.rx_slots > 0


def _polls(flow: Network) -> int:
    if flow.io_stack.rings == "linux":
        return JUDGED.least_polls * _NAPI_POLL_PACKETS
    return JUDGED.least_polls * (flow.service.batch if flow.service else Service.batch)


def _refill(flow: Network) -> float:
    """The packets that the busiest core carries while the NIC learns of free slots."""
    rates = [flow.packets_per_s]
    if seen := flow.observed:
        rates += [flow.packets_per_s * (1 - (seen.drop_rate or 0))]
        shown = filter(None, (seen.throughput, seen.loss_free))
        rates += [rate.packets_per_s(flow.mean_packet_bytes) for rate in shown]
    fastest_per_s = 1 / max(least_packet_s(flow), 1e-9)
    return min(min(rates) * busiest_share(flow), fastest_per_s) * JUDGED.refill_s


def _burst(flow: Network) -> float:
    return flow.service.burst if flow.service and flow.service.arrivals == "bursts" else 0


def least_rx_slots(flow: Network) -> float:
    """Below this a core's rings lose packets even if it never pauses."""
    polls = _polls(flow) * flow.rings_per_core
    return max(polls, _refill(flow), sender_burst_packets(flow), JUDGED.margin * _burst(flow))


def least_tx_slots(flow: Network) -> float:
    return max(_polls(flow), _refill(flow) / flow.rings_per_core, JUDGED.margin * _burst(flow))


def wanted_rx_slots(flow: Network, overflows: bool) -> float:
    """What rings that are too short should grow to. 0 if they are not.

    A ring that overflows shows only the pauses' mean excess, and real ones have a long tail.
    """
    if overflows or is_full(flow):
        return JUDGED.overflow_growth * flow.rx_slots
    if flow.io_stack.rings == "posted" or flow.rx_slots >= least_rx_slots(flow):
        return 0.0
    usual = JUDGED.least_default_ring * flow.rings_per_core
    return max(least_rx_slots(flow), min(usual, core_packets_per_s(flow) * PAUSE_RANGE_S[1]))


def rx_slots_to_keep(flow: Network, overloaded: bool, stall_s: float | None) -> float:
    """A ring also holds its backlog and a pause. One that overload keeps full holds no pause."""
    peak = None if overloaded or not flow.observed else flow.observed.peak_rx
    pause_s = stall_s or (flow.service and flow.service.stall_s)
    if not pause_s:
        pause_s = 0.0 if overloaded or peak is not None else PAUSE_RANGE_S[1]
    backlog, bits_per_s = given_backlog(flow), 8 * core_packets_per_s(flow) * flow.mean_packet_bytes
    is_fast = flow.is_tcp and bits_per_s > JUDGED.fast_tcp_bits_per_s
    return max(
        least_rx_slots(flow) + backlog,
        backlog + _burst(flow) + core_packets_per_s(flow) * pause_s,
        JUDGED.margin * (peak or 0) * flow.rings_per_core,
        JUDGED.fast_tcp_ring if is_fast and not overloaded and peak is None else 0,
    )


def flows_per_core(flow: Network) -> float:
    return max(1.0, (flow.flows or flow.cores) / flow.cores)


def longest_round_trip_s(flow: Network) -> float:
    """That at which the socket backlog, as the flows' windows, still carries the rate."""
    window_bytes = flow.queues_of(0).software * flow.mean_packet_bytes / flows_per_core(flow)
    return flow.round_trip_s * window_bytes / flow.least_window_bytes
