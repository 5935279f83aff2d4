"""What a workload can carry: flat out, and without loss."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dcamodel.model.arrays import Array
from dcamodel.model.batch import solve
from dcamodel.model.diagnosis.belief import Inferred, infer
from dcamodel.model.diagnosis.unknowns import usable
from dcamodel.model.lanes import Lanes, batches
from dcamodel.model.queues import LOSS_FREE, Station, loss_free_per_s
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.pace import (
    TYPICAL_PAUSE_S,
    busiest_share,
    flat_out,
    flat_out_packets_per_s,
)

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


def no_drop_packets_per_s(flow: Network, most: Array, pause_s: float = TYPICAL_PAUSE_S) -> Array:
    """The busiest core must keep up with its bursts, and hold a pause beside the batch in hand."""
    station = Station.of(flow, share := busiest_share(flow))
    service, ring = station.service, station.ring
    running = 1 - service.stall_s / service.stall_every_s if service.stall_s else 1.0
    core_per_s = loss_free_per_s(station, running * flow.cores / most - station.packet_s(0 * most))
    if not service.stall_s:  # a rare pause, which leaves the other rates alone
        room = ring - np.minimum(service.batch + max(0, service.clump - 1), ring / 2)
        core_per_s = np.minimum(core_per_s, room / pause_s)
    return np.minimum(most, core_per_s / share)


def limits_of(lanes: Lanes, index: int, inferred: Inferred | None = None) -> list[Array]:
    """Flat out, without loss, and the traffic then. None if nothing pins the cost of a packet.

    The other workloads keep their rates.
    """
    flow: Any = lanes.scenario.workloads[index]
    if usable(lanes.first.workloads[index]):
        if not (belief := infer(lanes.first, index)).knows_cost:
            return []
        found = (inferred or belief.of(lanes, index)).forecast
        limits = found.max_packets_per_s, found.no_drop_packets_per_s, found.memory_bytes_per_s
        return list(map(belief.typical, limits))
    if not getattr(flow, "service", None):
        return []
    saturated = Lanes(flat_out(lanes.first, index), lanes.numbers, lanes.count)
    saturated = saturated.with_numbers({(index, "rate.value"): flat_out_packets_per_s(flow)})
    tally = solve(saturated, ["estimate"]).tallies["estimate"]
    near = [each.memory_home == flow.memory_home for each in lanes.first.workloads]
    most = tally.work_per_s(index)
    return [most, no_drop_packets_per_s(flow, most), tally.memory_bytes_per_s[near].sum(0)]


def capacities(scenarios: Sequence[Scenario]) -> list[list[Capacity | None]]:
    """By scenario and workload."""
    found: list[list[Capacity | None]] = [[None] * len(each.workloads) for each in scenarios]
    for positions, lanes in batches(scenarios):
        for index in range(len(lanes.first.workloads)):
            rows = np.transpose(limits_of(lanes, index)).tolist()
            for position, (most, free, traffic) in zip(positions, rows, strict=False):
                scenario: Any = scenarios[position]
                limit = "cores"
                if most >= 0.99 * scenario.workloads[index].link_per_s:
                    limit = "link"
                elif traffic > _FULL_CHANNELS * scenario.machine.memory_peak_bytes_per_s:
                    limit = "memory"
                found[position][index] = Capacity(most, free, limit)
    return found
