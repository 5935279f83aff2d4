"""What a workload can carry: flat out, and without loss."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dcamodel.model.diagnosis.belief import Belief, infer, usable
from dcamodel.model.queues import LOSS_FREE, Station, loss_free_per_s
from dcamodel.model.results.estimates import estimate_all
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.pace import TYPICAL_PAUSE_S, busiest_share, flat_out

_FULL_CHANNELS = 0.65  # of their peak; measured hosts gain nothing from more cores by 70%


class Capacity(NamedTuple):
    max_packets_per_s: float
    no_drop_packets_per_s: float
    limited_by: str

    def above(self, accepted_per_s: float, drop_rate: float | None = None) -> dict[str, Any]:
        """As fields of a result: a host carries what it accepts now, and not freely if it loses."""
        most, free = max(self.max_packets_per_s, accepted_per_s), self.no_drop_packets_per_s
        free = min(free, accepted_per_s) if (drop_rate or 0) > LOSS_FREE else free
        return {"max_packets_per_s": most, "no_drop_packets_per_s": free}


def no_drop_packets_per_s(flow: Network, most: float, pause_s: float = TYPICAL_PAUSE_S) -> float:
    """The busiest core must keep up with its bursts, and hold a pause beside the batch in hand."""
    service, share = flow.service, busiest_share(flow)
    assert service
    station = Station.of(flow, share)
    running = 1 - service.stall_s / service.stall_every_s if service.stall_s else 1.0
    service_s = running * flow.cores / most - station.packet_s(np.zeros(1))
    core_per_s = loss_free_per_s(station, service_s).item()
    if not service.stall_s:  # a rare pause, which leaves the other rates alone
        room = flow.rx_slots - min(service.batch + max(0, service.clump - 1), flow.rx_slots / 2)
        core_per_s = min(core_per_s, room / pause_s)
    return float(min(most, core_per_s / share))


def binding_limit(machine: Machine, flow: Network, most: float, memory_bytes_per_s: float) -> str:
    """What stops a workload at `most` packets a second, with this traffic on its channels."""
    if most >= 0.99 * flow.link_per_s:
        return "link"
    full = memory_bytes_per_s > _FULL_CHANNELS * machine.memory_peak_bytes_per_s
    return "memory" if full else "cores"


def capacities(scenarios: Sequence[Scenario]) -> list[list[Capacity | None]]:
    """By scenario and workload, where a service or the readings pin the cost of a packet.

    The other workloads keep their rates.
    """
    found: list[list[Capacity | None]] = [[None] * len(each.workloads) for each in scenarios]
    served = []
    seen: dict[Belief, list[tuple[int, int]]] = {}
    for position, scenario in enumerate(scenarios):
        for index, flow in enumerate(scenario.workloads):
            if usable(flow):
                seen.setdefault(infer(scenario, index), []).append((position, index))
            elif isinstance(flow, Network) and flow.service:
                served.append((position, index, flow))
    saturated = [flat_out(scenarios[position], index) for position, index, _ in served]
    for (position, index, flow), estimate in zip(served, estimate_all(saturated), strict=True):
        most = estimate.workloads[index].work_per_s
        pairs = zip(scenarios[position].workloads, estimate.workloads, strict=True)
        near = sum(
            own.memory_bytes_per_s for each, own in pairs if each.memory_home == flow.memory_home
        )
        limit = binding_limit(scenarios[position].machine, flow, most, near)
        found[position][index] = Capacity(most, no_drop_packets_per_s(flow, most), limit)
    for belief, places in seen.items():
        if belief.knows_cost:
            rates = belief.forecast([scenarios[position] for position, _ in places])
            columns = rates.max_packets_per_s, rates.no_drop_packets_per_s, rates.memory_bytes_per_s
            rows = zip(places, *(belief.typical(each).tolist() for each in columns), strict=True)
            for (position, index), most, free, traffic in rows:
                flow = scenarios[position].workloads[index]
                assert isinstance(flow, Network)
                limit = binding_limit(scenarios[position].machine, flow, most, traffic)
                found[position][index] = Capacity(most, free, limit)
    return found
