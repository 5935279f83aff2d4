"""What a workload can carry: flat out, and without loss."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dcamodel.model.diagnosis.belief import Belief, infer, usable
from dcamodel.model.queues import LOSS_FREE, Station, loss_free_per_s
from dcamodel.model.results.estimates import estimate_all
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.pace import TYPICAL_PAUSE_S, busiest_share, flat_out


class Capacity(NamedTuple):
    max_packets_per_s: float
    no_drop_packets_per_s: float

    def above(self, accepted_per_s: float, drop_rate: float | None = None) -> dict[str, Any]:
        """As fields of a result: a host carries what it accepts now, and not freely if it loses."""
        most, free = max(self.max_packets_per_s, accepted_per_s), self.no_drop_packets_per_s
        free = min(free, accepted_per_s) if (drop_rate or 0) > LOSS_FREE else free
        return Capacity(most, free)._asdict()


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
        found[position][index] = Capacity(most, no_drop_packets_per_s(flow, most))
    for belief, places in seen.items():
        if belief.knows_cost:
            rates = belief.forecast([scenarios[position] for position, _ in places])
            limits = (belief.typical(getattr(rates, name)).tolist() for name in Capacity._fields)
            for (position, index), *own in zip(places, *limits, strict=True):
                found[position][index] = Capacity(*own)
    return found
