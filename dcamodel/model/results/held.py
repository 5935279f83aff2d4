"""Rough estimates for a shortlist: one solve each, with the queues and the paces held still."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from dcamodel.base.units import LINE_BYTES
from dcamodel.model import waiting
from dcamodel.model.fixed_point import Effort
from dcamodel.model.queues import Station
from dcamodel.model.results.estimates import estimate_all
from dcamodel.model.results.types import Estimate, WorkloadEstimate
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network, Workload
from dcamodel.spec.workload.pace import busiest_share

_EFFORT = Effort(tolerance=2e-3, iterations=30)
_UNHINDERED = 1024.0  # misses in flight


def estimate_held(
    known: Estimate, full_rings: bool, settings: Sequence[Scenario]
) -> list[Estimate]:
    """The neighbours keep the paces that `known` has.

    With `full_rings` a setting loses nothing only if it can drain them. Without, it is enough that
    it keeps up from short queues. The truth lies between the two.
    """

    def held(user: Workload, own: WorkloadEstimate) -> Workload:
        if isinstance(user, Memory):
            pace = LINE_BYTES * own.work_per_s
            return dataclasses.replace(user, bytes_per_s=pace, miss_overlap=_UNHINDERED)
        if not (isinstance(user, Network) and user.service):
            return user
        queues = dataclasses.replace(user.queues, rx=float(user.rx_slots) if full_rings else None)
        return dataclasses.replace(user, service=None, queues=queues)

    still = [Scenario(s.machine, tuple(map(held, s.workloads, known.workloads))) for s in settings]
    return list(map(_with_losses, settings, estimate_all(still, effort=_EFFORT)))


def _with_losses(scenario: Scenario, estimate: Estimate) -> Estimate:
    pairs = list(zip(scenario.workloads, estimate.workloads, strict=True))
    workloads = []
    for user, own in pairs:
        if isinstance(user, Network) and user.service:
            near = (e.memory_bytes_per_s for u, e in pairs if u.memory_home == user.memory_home)
            queue = waiting.busiest_queue(scenario.machine, user, own.llc_misses_per_s, sum(near))
            offered = np.array([user.packets_per_s * (share := busiest_share(user))])
            _, p99_s = waiting.latencies_s(Station.of(user, share), offered, queue, np.ones(1))
            lost = max(0.0, 1 - (queue.accepted_per_s / offered).item())
            own = dataclasses.replace(own, drop_rate=lost, p99_s=float(p99_s))
        workloads.append(own)
    return dataclasses.replace(estimate, workloads=tuple(workloads))
