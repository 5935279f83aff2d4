"""What misses cost a workload in time: its packets' latency and their queue."""

import math

import numpy as np

from dcamodel.model.chain.cores import Queue
from dcamodel.model.queues import miss_penalty_s, settle_queue
from dcamodel.model.results.types import QueueState
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.workload.kinds import Network, Workload
from dcamodel.spec.workload.pace import busiest_share

_TAIL = 0.01


def miss_wait_s(machine: Machine, user: Workload, memory_bytes_per_s: float) -> float:
    """The time that one LLC miss takes from a core, given those that it overlaps with."""
    return float(miss_penalty_s(machine, memory_bytes_per_s)) / user.misses_in_flight


def busiest_queue(
    machine: Machine, flow: Network, misses_per_s: float, memory_bytes_per_s: float
) -> Queue:
    """The queue that these misses make, leaving out the misses that it would add in turn."""
    assert flow.service
    share = busiest_share(flow)
    wait_s = miss_wait_s(machine, flow, memory_bytes_per_s)
    service_s = flow.service.cost_s + misses_per_s / flow.packets_per_s * wait_s
    given = np.array([[flow.rx_slots], [share * flow.packets_per_s], [service_s]])
    return settle_queue(flow.service, *given)


def latencies_s(flow: Network, queue: QueueState) -> tuple[float, float]:
    """The mean, by Little's law, and the 99th percentile if the wait is exponential.

    No packet waits longer than a full ring takes to drain, plus a stall.
    """
    assert flow.service
    stall_s, every_s = flow.service.stall_s, flow.service.stall_every_s
    mean_s = max(queue.service_s, queue.rx_packets * flow.cores / queue.packets_per_s)
    tail_s = queue.service_s - math.log(_TAIL) * (mean_s - queue.service_s)
    tail_s = max(tail_s, stall_s - _TAIL * every_s)
    return mean_s, max(mean_s, min(tail_s, flow.rx_slots * queue.service_s + stall_s))
