"""What a setting costs: channels, cores' time, packets, and one figure that weighs them all."""

import math
from collections.abc import Sequence

from dcamodel.advice.judgements import JUDGED
from dcamodel.advice.result import Outlook, WorkloadOutlook
from dcamodel.model.results.throughput import capacities
from dcamodel.model.results.types import Estimate
from dcamodel.model.waiting import miss_wait_s
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.pace import PAUSE_RANGE_S, TYPICAL_PAUSE_S, absorbed_stall_s


def _sockets(scenario: Scenario) -> int:
    return len({each.memory_home for each in scenario.workloads})


def channel_share(scenario: Scenario, memory_bytes_per_s: float) -> float:
    return memory_bytes_per_s / (scenario.machine.memory_peak_bytes_per_s * _sockets(scenario))


def harm(scenario: Scenario, estimate: Estimate) -> tuple[float, float]:
    """The shares of the channels, the cores' time and the packets that are lost; and the last."""
    total, packets = channel_share(scenario, estimate.memory_bytes_per_s), 0.0
    socket_bytes_per_s = estimate.memory_bytes_per_s / _sockets(scenario)
    for user, own in zip(scenario.workloads, estimate.workloads, strict=True):
        weight = JUDGED.low_priority if user.priority == "low" else 1.0
        wait_s = miss_wait_s(scenario.machine, user, socket_bytes_per_s)
        waiting = own.llc_misses_per_s * wait_s / user.cores
        total += weight * waiting / (1 + waiting)
        if isinstance(user, Network):
            lost = JUDGED.lost_packets * max(0.0, 1 - own.work_per_s / user.packets_per_s)
            packets += weight * (lost + _pause_harm(absorbed_stall_s(user, own.work_per_s)))
    return total + packets, packets


def _pause_harm(absorbed_s: float | None) -> float:
    if absorbed_s is None:
        return 0.0
    shortest_s, longest_s = PAUSE_RANGE_S
    risk = max(0.0, math.log(longest_s / absorbed_s) / math.log(longest_s / shortest_s))
    return JUDGED.pause_risk * min(1.0, risk) ** 2 + max(0.0, 1 - absorbed_s / TYPICAL_PAUSE_S)


def outlooks(scenarios: Sequence[Scenario], estimates: Sequence[Estimate]) -> list[Outlook]:
    results = []
    for scenario, estimate, limits in zip(scenarios, estimates, capacities(scenarios), strict=True):
        socket_bytes_per_s = estimate.memory_bytes_per_s / _sockets(scenario)
        workloads = []
        for user, own, limit in zip(scenario.workloads, estimate.workloads, limits, strict=True):
            figures = {}
            if isinstance(user, Network):
                wait_s = miss_wait_s(scenario.machine, user, socket_bytes_per_s)
                figures = {
                    "offered_packets_per_s": user.packets_per_s,
                    "packet_interval_s": user.cores / user.packets_per_s,
                    "miss_wait_s": wait_s * own.llc_misses_per_s / own.work_per_s,
                    "absorbed_stall_s": absorbed_stall_s(user, own.work_per_s),
                }
            if limit:
                figures |= {"packets_per_s": own.work_per_s, **limit.above(own.work_per_s)}
            workloads.append(WorkloadOutlook(name=user.name, llc_miss=own.llc_miss, **figures))
        results.append(
            Outlook(
                memory_bytes_per_s=estimate.memory_bytes_per_s,
                high_memory_bytes_per_s=estimate.high_memory_bytes_per_s,
                channel_share=channel_share(scenario, estimate.memory_bytes_per_s),
                workloads=tuple(workloads),
            )
        )
    return results
