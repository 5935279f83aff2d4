"""The pace that a workload asks of its cores, and the pauses that its rings absorb."""

import dataclasses
from collections.abc import Iterator

from dcamodel.base import limits
from dcamodel.base.units import NetworkRate, format_seconds
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.pools import lines_in, touched_lines

# Every measured host loses packets as if its cores sometimes paused for this long.
PAUSE_RANGE_S = (35e-6, 100e-6)
TYPICAL_PAUSE_S = 40e-6  # fitted by validation/throughput.py

_LEAST_LINE_S = 1e-9


def busiest_share(flow: Network) -> float:
    shares = flow.core_shares
    return max(shares) / sum(shares) if shares else 1 / flow.cores


def absorbed_stall_s(flow: Network, packets_per_s: float) -> float | None:
    """How long the busiest core may pause before its rings overflow."""
    return flow.rx_slots / (packets_per_s * busiest_share(flow)) if flow.rx_slots else None


def least_packet_s(flow: Network) -> float:
    lines = min(touched_lines(flow.touch), lines_in(round(flow.mean_packet_bytes)))
    if flow.verb != "send" and not lines:
        return 0.0  # no core takes part
    return flow.io_stack.least_packet_s + _LEAST_LINE_S * lines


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
    return min(max_packets_per_s, core_per_s / busiest_share(flow))
