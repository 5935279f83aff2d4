"""Solve and count a batch under one policy, in parts that are alike and fit in memory."""

from typing import NamedTuple

import numpy as np

from dcamodel.base.units import LINE_BYTES
from dcamodel.model.arrays import Array, Index
from dcamodel.model.chain.cores import Core, Queue, Queues, cores_of, like_cores, merged_sizes
from dcamodel.model.counts import COUNTS, counts_of
from dcamodel.model.fixed_point import Effort
from dcamodel.model.lanes import Lanes
from dcamodel.model.solve import Solved, is_ideal, solve_policy
from dcamodel.spec.workload.kinds import Memory, Network

_GAP_BINS_AT_ONCE = 60_000  # over all lanes, which bounds the memory
_GAP_BINS = 30  # of a class that skips laps


class Tally(NamedTuple):
    """A batch's COUNTS under one policy."""

    by_core: Array
    by_workload: Array
    cores: list[Core]
    residual: Array
    last: Solved  # which has every lane, if the batch is small

    def of(self, name: str) -> Array:
        return self.by_workload[COUNTS.index(name)]

    def work_per_s(self, index: int) -> Array:
        """The packets, blocks or lines that a workload gets through."""
        accepted = (core.copies * core.work_per_s for core in self.cores if core.owner == index)
        return sum(accepted, np.zeros(len(self.residual)))

    @property
    def memory_bytes_per_s(self) -> Array:
        return LINE_BYTES * (self.of("written") + self.of("fetched"))


def tally(lanes: Lanes, policy: str, queues: Queues, effort: Effort) -> Tally:
    cores = cores_of(lanes, queues)
    counts, residual = np.empty((len(COUNTS), len(cores), lanes.count)), np.empty(lanes.count)
    for part in _parts(lanes, policy):
        some, own = lanes, cores
        if len(part) < lanes.count:
            some = lanes.take(part)
            own = cores_of(some, {n: Queue(*(x[part] for x in q)) for n, q in queues.items()})
        solved = solve_policy(some, own, policy, effort)
        counts[..., part], residual[part] = counts_of(solved), solved.residual
    owners = np.array([core.owner for core in cores])
    by_workload = (np.arange(len(lanes.first.workloads))[:, None] == owners) @ counts
    return Tally(counts, by_workload, cores, residual, solved)


def lanes_at_once(lanes: Lanes) -> int:
    """As many as keep the arrays small, by a rough count of a lane's paths."""
    bins, groups, workloads = 0, lanes.first.machine.snc, lanes.first.workloads
    for each in workloads:
        if isinstance(each, Network):
            sizes = len(merged_sizes(each.packet_sizes))
            skipping = (sizes + 1) * (sizes > 1) + bool(each.app_working_set_bytes)
            bins += len(like_cores(each, len(workloads))) * (8 + _GAP_BINS * skipping)
            aligned = each.aligned or each.stride_given or each.io_stack.rings == "linux"
            groups = max(groups, aligned * lanes.first.machine.snc * (sizes + 4))
        elif isinstance(each, Memory):
            bins += {"sequential": 4, "random": _GAP_BINS, "zipf": 8 * _GAP_BINS}[each.pattern]
        else:
            bins += 8
    return max(2, _GAP_BINS_AT_ONCE // (bins * groups))


def _parts(lanes: Lanes, policy: str) -> list[Index]:
    alike = lanes.by_masks() if is_ideal(lanes, policy) else lanes.by_sharing()
    most = lanes_at_once(lanes) if lanes.count > 2 else 2
    if (ways := lanes.numbers.get((None, "ddio_ways"))) is not None:  # a part pays for its most
        alike = [x[ways[x].argsort(kind="stable")] if len(x) > most else x for x in alike]
    return [part for rows in alike for part in np.array_split(rows, -(-len(rows) // most))]
