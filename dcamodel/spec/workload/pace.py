"""The pace that a workload asks of its cores, and the pauses that its rings absorb."""

import dataclasses
import math
from collections.abc import Iterator

from dcamodel.base import limits
from dcamodel.base.units import NetworkRate, format_seconds
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.pcie import MOST_LANES
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network, Storage
from dcamodel.spec.workload.pools import Number, larger, lines_in, smaller, touched_lines

# Every measured host loses packets as if its cores sometimes paused for this long.
PAUSE_RANGE_S = (35e-6, 100e-6)
TYPICAL_PAUSE_S = 40e-6  # fitted by validation/throughput.py

_LONGEST_BURST_S = 100e-6  # chosen with the measured tuning sweeps in view
_LEAST_LINE_S = 1e-9


def busiest_share(flow: Network) -> float:
    shares = flow.core_shares
    return max(shares) / sum(shares) if shares else 1 / flow.cores


def absorbed_stall_s(
    flow: Network, packets_per_s: float, backlog: float | None = None
) -> float | None:
    """How long the busiest core may pause, before what waits and a burst overflow its rings.

    The standing `backlog` is `queues.rx` if that is given, and else none.
    """
    if not flow.rx_slots:
        return None
    taken = (flow.longest_rx or 0) if backlog is None else backlog
    taken += max(0, flow.service.clump - 1) if flow.service else 0
    return max(1, flow.rx_slots - taken) / (packets_per_s * busiest_share(flow))


def least_packet_s(flow: Network) -> float:
    lines = min(touched_lines(flow.touch), lines_in(round(flow.mean_packet_bytes)))
    if flow.verb != "send" and not lines:
        return 0.0  # no core takes part
    return flow.io_stack.least_packet_s + _LEAST_LINE_S * lines


def rate_warnings(scenario: Scenario) -> Iterator[str]:
    for flow in scenario.workloads:
        if isinstance(flow, Network):
            packet_s = 1 / (flow.work_per_s * busiest_share(flow))
            if packet_s < least_packet_s(flow):
                yield (
                    f"No core can handle {flow.name}'s rate: it leaves {format_seconds(packet_s)} "
                    f"for a packet, and the fastest need {format_seconds(least_packet_s(flow))}. "
                    "Check `rate` and `cores`."
                )
        if not isinstance(flow, Memory):
            yield from link_warnings(scenario.machine, flow)
    has_cost = any(isinstance(flow, Network) and flow.service for flow in scenario.workloads)
    if has_cost and scenario.machine.core_kind == "E-cores":
        yield (
            f"{scenario.machine.preset} has E-cores, which take longer for a packet than P-cores. "
            "Unless `cost` was measured on E-cores, the throughput here is too high."
        )


def link_warnings(machine: Machine, user: Network | Storage) -> Iterator[str]:
    slot = machine.widest_slot
    share = user.most_per_s(user.pcie or slot) / user.offered_per_s
    if user.pcie and user.pcie.generation > slot.generation:
        yield f"{user.name}: on {machine.preset}, its link runs at only PCIe {slot.generation}.0."
    if user.pcie and share < 1:
        yield (
            f"{user.name}: its PCIe link ({user.pcie}) carries only {share:.0%} of its rate, and "
            "the figures are for that part. It needs a faster link, or a second device."
        )
    elif share < 1:
        slots = math.ceil(1 / share)
        wider = slot._replace(lanes=slots * slot.lanes)
        cure = f'If it has that many devices, set pcie = "{wider}".'
        yield (
            f"{user.name}: no PCIe slot of {machine.preset} ({slot}) can carry its rate, which "
            f"takes {slots} of them. {cure if wider.lanes <= MOST_LANES else 'Check `rate`.'}"
        )


def flat_out_packets_per_s(flow: Network) -> Number:
    assert flow.service
    offered = 2 * flow.cores / larger(flow.service.cost_s, _LEAST_LINE_S)
    return smaller(larger(1.0, offered), limits.RATE_PER_S)


def flat_out(scenario: Scenario, index: int) -> Scenario:
    """The scenario with more offered to each of one workload's cores than it could take."""
    flow = scenario.workloads[index]
    assert isinstance(flow, Network)
    rate = NetworkRate(flat_out_packets_per_s(flow), "pps")
    workloads = list(scenario.workloads)
    workloads[index] = dataclasses.replace(flow, rate=rate, core_shares=None)
    return Scenario(scenario.machine, tuple(workloads))


def sender_burst_packets(flow: Network) -> float:
    """What TCP sends to the busiest core back to back: its window, unless that is a long one."""
    share = max(busiest_share(flow), 1 / (flow.flows or flow.cores))
    return flow.is_tcp * flow.packets_per_s * share * min(flow.round_trip_s, _LONGEST_BURST_S)
