"""Solve a batch of scenarios: the queues first, and then each policy with those queues."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcamodel.model.arrays import Array
from dcamodel.model.chain.cores import Queue
from dcamodel.model.fixed_point import USUAL, Effort
from dcamodel.model.lanes import Lanes
from dcamodel.model.neighbours import paced_tally
from dcamodel.model.queues import Rest, Station, rests_of
from dcamodel.model.tally import Tally
from dcamodel.model.waiting import latencies_s
from dcamodel.spec.workload.kinds import Network

_DISTINCT_STATES = 0.1  # of the ring


@dataclass(frozen=True)
class Batch:
    lanes: Lanes
    effort: Effort
    tallies: dict[str, Tally]
    rests: tuple[Rest, ...]  # from empty rings and from full ones, if any queue is predicted

    @property
    def residual(self) -> Array:
        tallies = [*self.tallies.values(), *(rest.tally for rest in self.rests)]
        return np.max([tally.residual for tally in tallies], axis=0)

    @property
    def converged(self) -> NDArray[np.bool_]:
        return np.asarray(self.residual < self.effort.tolerance)

    @property
    def two_states(self) -> NDArray[np.bool_]:
        apart = np.zeros(self.lanes.count, bool)
        for index, workload in enumerate(self.lanes.scenario.workloads):
            if isinstance(workload, Network) and workload.service:
                empty, full = (self.queue_figures(index, rest)["rx_packets"] for rest in self.rests)
                apart |= full - empty > _DISTINCT_STATES * workload.rx_slots
        return np.asarray(apart)

    def work_per_s(self, index: int) -> Array:
        """What a workload accepts."""
        return next(iter(self.tallies.values())).work_per_s(index)

    def queue_figures(self, index: int, rest: Rest) -> dict[str, Array]:
        """The fields of a QueueState, for a workload with a service."""
        flow: Any = self.lanes.scenario.workloads[index]
        zero = np.zeros(self.lanes.count)
        own = [
            (zero + core.queues.share, zero + core.copies, *rest.queues[number])
            for number, core in enumerate(rest.tally.cores)
            if core.owner == index
        ]
        share, copies, *fields = np.swapaxes(own, 0, 1)  # each is [kind of core, lane]
        queue, station = Queue(*fields), Station.of(flow, share)
        accepted = np.sum(copies * queue.accepted_per_s, axis=0)
        mean_s, p99_s = latencies_s(station, share * flow.work_per_s, queue, copies)
        return {
            "rx_packets": np.sum(copies * queue.rx, axis=0) / flow.cores,
            "packets_per_s": accepted,
            "drop_rate": np.maximum(0.0, 1 - accepted / flow.packets_per_s),
            "service_s": np.sum(copies * share * queue.service_s, axis=0),
            "utilisation": queue.utilisation.max(0),
            "latency_s": mean_s,
            "p99_s": p99_s,
            "memory_bytes_per_s": rest.tally.memory_bytes_per_s[index],
        }


def solve(lanes: Lanes, policies: Sequence[str], effort: Effort = USUAL) -> Batch:
    """Predicted queues come from the estimate, in the worse of their stable states."""
    predicted = any(getattr(workload, "service", None) for workload in lanes.first.workloads)
    rests = rests_of(lanes, effort) if predicted else ()
    known = {"estimate": rests[-1].tally} if rests else {}
    queues = rests[-1].queues if rests else {}
    tallies: dict[str, Tally] = {}
    for policy in policies:
        near = (known or tallies).get("estimate")
        tallies[policy] = known.get(policy) or paced_tally(lanes, policy, queues, effort, near)
    return Batch(lanes, effort, tallies, rests)
