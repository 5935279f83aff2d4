"""What a core can carry: flat out, without loss, and at all."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dcamodel.model.estimates import estimate_all
from dcamodel.model.queues import miss_penalty_s
from dcamodel.spec import limits
from dcamodel.spec.machine import Machine
from dcamodel.spec.pools import lines_in
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.units import NetworkRate, format_seconds
from dcamodel.spec.workloads import Network, Service, Workload, touched_lines

# Every measured host loses packets as if its cores sometimes paused for this long.
PAUSE_RANGE_S = (35e-6, 100e-6)
TYPICAL_PAUSE_S = 40e-6  # fitted by validation/throughput.py

# Assumed: below the best published figures for one core, so that only the impossible is flagged.
_LEAST_PACKET_S = {"dpdk": 7e-9, "af_xdp": 12e-9, "xdp": 20e-9, "kernel": 60e-9, "rdma": 7e-9}
_LEAST_LINE_S = 1e-9
_STREAM_OVERLAP = 10.0  # a prefetched stream keeps the core's fill buffers busy
_RANDOM_OVERLAP = 4.0


class Capacity(NamedTuple):
    max_packets_per_s: float
    no_drop_packets_per_s: float

    def above(self, accepted_per_s: float) -> dict[str, Any]:
        """As fields of a result. A host carries flat out at least what it accepts now."""
        return self._asdict() | {"max_packets_per_s": max(self.max_packets_per_s, accepted_per_s)}


def busiest_share(flow: Network) -> float:
    shares = flow.core_shares
    return max(shares) / sum(shares) if shares else 1 / flow.cores


def absorbed_stall_s(flow: Network, packets_per_s: float) -> float | None:
    """How long the busiest core may pause before its rings overflow."""
    return flow.rx_slots / (packets_per_s * busiest_share(flow)) if flow.rx_slots else None


def miss_wait_s(machine: Machine, user: Workload, memory_bytes_per_s: float) -> float:
    """The time that one LLC miss takes from a core, given those that it overlaps with."""
    if isinstance(user, Network):
        overlap = user.service.miss_overlap if user.service else Service.miss_overlap
    else:
        streams = getattr(user, "pattern", "sequential") == "sequential"
        overlap = _STREAM_OVERLAP if streams else _RANDOM_OVERLAP
    return float(miss_penalty_s(machine, memory_bytes_per_s)) / overlap


def least_packet_s(flow: Network) -> float:
    lines = min(touched_lines(flow.touch), lines_in(round(flow.mean_packet_bytes)))
    if flow.stack == "rdma" and flow.verb != "send" and not lines:
        return 0.0  # no core takes part
    return _LEAST_PACKET_S[flow.stack] + _LEAST_LINE_S * lines


def rate_warnings(scenario: Scenario) -> Iterator[str]:
    for flow in scenario.workloads:
        if isinstance(flow, Network):
            packet_s = 1 / (flow.packets_per_s * busiest_share(flow))
            if packet_s < least_packet_s(flow):
                yield (
                    f"No core can handle {flow.name}'s rate: it leaves {format_seconds(packet_s)} "
                    f"for a packet, and the fastest need {format_seconds(least_packet_s(flow))}. "
                    "Check `rate` and `cores`."
                )


def flat_out(scenario: Scenario, index: int) -> Scenario:
    """The scenario with more offered to each of one workload's cores than it could take."""
    flow = scenario.workloads[index]
    assert isinstance(flow, Network)
    assert flow.service
    offered = 2 * flow.cores / max(flow.service.cost_s, _LEAST_LINE_S)
    rate = NetworkRate(min(max(1.0, offered), limits.RATE_PER_S), "pps")
    workloads = list(scenario.workloads)
    workloads[index] = dataclasses.replace(flow, rate=rate, core_shares=None)
    return Scenario(scenario.machine, tuple(workloads))


def no_drop_packets_per_s(
    flow: Network, max_packets_per_s: float, pause_s: float = TYPICAL_PAUSE_S
) -> float:
    """The busiest core must keep up, and its ring must hold a pause beside the batch in hand."""
    service = flow.service
    assert service
    room = flow.rx_slots - min(service.batch, flow.rx_slots / 2)
    core_per_s = min(max_packets_per_s / flow.cores, room / (service.stall_s or pause_s))
    return core_per_s / busiest_share(flow)


def capacities(scenarios: Sequence[Scenario]) -> list[list[Capacity | None]]:
    """By scenario and workload; None without a service. The other workloads keep their rates."""
    found: list[list[Capacity | None]] = [[None] * len(each.workloads) for each in scenarios]
    served = [
        (position, index, flow)
        for position, scenario in enumerate(scenarios)
        for index, flow in enumerate(scenario.workloads)
        if isinstance(flow, Network) and flow.service
    ]
    saturated = [flat_out(scenarios[position], index) for position, index, _ in served]
    for (position, index, flow), estimate in zip(served, estimate_all(saturated), strict=True):
        most = estimate.workloads[index].work_per_s
        found[position][index] = Capacity(most, no_drop_packets_per_s(flow, most))
    return found
