"""Solve a batch of scenarios: the queues first, and then each policy with those queues."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dcamodel.model.arrays import Array
from dcamodel.model.fixed_point import USUAL, Effort
from dcamodel.model.lanes import Lanes
from dcamodel.model.neighbours import paced_tally
from dcamodel.model.queues import Rest, rests_of
from dcamodel.model.tally import Tally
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
        workload = self.lanes.scenario.workloads[index]
        assert isinstance(workload, Network)
        cores = [
            (core, rest.queues[n]) for n, core in enumerate(rest.tally.cores) if core.owner == index
        ]
        accepted = np.sum([core.copies * queue.accepted_per_s for core, queue in cores], axis=0)
        costs_s = [core.copies * core.queues.share * queue.service_s for core, queue in cores]
        return {
            "rx_packets": np.sum([c.copies * queue.rx for c, queue in cores], axis=0)
            / workload.cores,
            "packets_per_s": accepted,
            "drop_rate": np.maximum(0.0, 1 - accepted / workload.packets_per_s),
            "service_s": np.sum(costs_s, axis=0),
            "utilisation": np.max([queue.utilisation for _, queue in cores], axis=0),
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
