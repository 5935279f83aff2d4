"""Step 1: cut each pool into classes, whose lines meet the same events after the same waits."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dcamodel.base.units import LINE_BYTES
from dcamodel.model.arrays import Array, ratio
from dcamodel.model.chain.cores import Core
from dcamodel.model.lanes import Lanes
from dcamodel.spec.machine.protocols import Protocol
from dcamodel.spec.workload.lifecycles import pools_of, protocol_of
from dcamodel.spec.workload.pools import Number, Pool, Step, larger, lines_in, smaller

_MOST_SIZES_IN_ALL_GROUPS = 12_000  # which bounds the memory
_RANDOM_USE_CHANCE = 1e-6  # many short laps, each rarely used, make an exponential gap


@dataclass(frozen=True, eq=False)
class Lines:
    """The offsets `first`..`end` of one core's pool. Rates are scaled to a whole cache."""

    core: int
    pool: Pool
    table: Protocol
    first: int
    end: int
    steps: tuple[Step, ...]
    waits_s: Array  # before each step
    lap_s: Array
    use_chance: float  # d: a line sits out k laps with the chance d(1 − d)^k
    per_s: Array  # uses by one core, as its L2 sees them
    cores: Array
    density: Array  # in this group of the LLC's sets, where those are a Sub-NUMA cluster's
    partial_share: Array  # of the uses, those that cover only a part of the line
    counted_share: Array  # and those that the write hit rate counts
    unfiltered: Array | float = 1.0  # and those that reach the chain: no L2 copy or resident
    copy_alive: Array | float = 0.0  # the chance that a device then finds such a copy
    fetched: Array | None = None  # the first touches that L2 is to expect from memory

    @property
    def crowding(self) -> Array:
        """From one core's rate to that which the LLC sees."""
        return self.cores * self.density

    @property
    def waiting(self) -> Array:
        """The share of a lap between the first step and the second."""
        return np.asarray(self.waits_s[1:2].sum(0) / self.lap_s)

    @property
    def hands_over(self) -> bool:
        """Whether a device writes these lines, and a core is the next to use them."""
        events = [step.event for step in self.steps[:2]]
        return events[0] == "device_write" and events[-1].startswith("core")

    @property
    def touched(self) -> bool:
        return any(step.event.startswith("core") for step in self.steps)


class SetGroups:
    """Sets that different lines compete for. Each group is solved as a lane of its own.

    Aligned buffers give each offset in a page its own sets, and a Sub-NUMA cluster has its own.
    """

    def __init__(self, lanes: Lanes, pools: list[Pool]) -> None:
        self.period = max(pool.period_lines for pool in pools)
        edges = [
            (edge % pool.period_lines + repeat) * np.ones(lanes.count)
            for pool in pools
            if pool.period_lines > 1
            for edge in _edges(pool)
            for repeat in range(0, self.period, pool.period_lines)
        ]
        self.clusters = lanes.first.machine.snc
        nodes = {workload.node for workload in lanes.first.workloads}
        used = range(self.clusters) if "interleave" in nodes else sorted(nodes)
        starts = np.sort([np.zeros(lanes.count), *edges], axis=0)
        starts = starts[np.diff(starts, axis=0, append=self.period).any(1)]
        most = max(1, _MOST_SIZES_IN_ALL_GROUPS // sum(len(x.sizes) for x in pools) // len(used))
        starts = starts[:: math.ceil(len(starts) / most)]  # neighbours merge in a huge scenario
        self.nodes = np.repeat(used, len(starts))[:, None]
        self.widths = np.concatenate([np.diff(starts, axis=0, append=self.period)] * len(used))
        self.starts = np.concatenate([starts] * len(used))
        self.shares = self.widths / self.period / self.clusters  # of all sets

    def spread(self, number: Number) -> Array:
        """A number for each scenario, or for each group of each, as one row of lanes."""
        row = np.empty(self.shares.shape)
        row[:] = number
        return row.ravel()

    def spread_each(self, numbers: Iterable[Number]) -> Array:
        return np.array([self.spread(each) for each in numbers]).reshape(-1, self.shares.size)

    def total(self, values: Array) -> Array:
        """From the lanes of the groups back to those of the scenarios."""
        return (values.reshape(*values.shape[:-1], *self.shares.shape) * self.shares).sum(-2)

    def offsets(self, pool: Pool, first: int, end: Number) -> Number:
        """How many of the offsets first..end each group holds, scaled to the whole cache."""
        period = pool.period_lines
        if period == 1:
            return end - first
        widths = np.maximum(1, self.widths)

        def below(offset: Number) -> Array:
            """Σ ⌊(offset − 1 − s)/period⌋ over the group's places s in a page."""
            pages, rest = np.divmod(offset - self.starts - np.array([0 * widths, widths]), period)
            return np.subtract(*pages * (period * (pages - 1) / 2 + rest))

        return period * (below(end) - below(first)) / widths

    def density(self, node: int | str) -> Number:
        return 1.0 if node == "interleave" else self.clusters * (self.nodes == node)


def _edges(pool: Pool) -> Iterator[Number]:
    longest = lines_in(pool.sizes[-1][0])
    yield from (lines_in(size) for size, _ in pool.sizes)
    yield from (smaller(at, longest) for step in pool.steps for at in (step.first, step.lines))


def classes_of(lanes: Lanes, cores: list[Core], real: bool) -> tuple[list[Lines], SetGroups]:
    machine = lanes.scenario.machine
    pools = [pools_of(machine, core.workload, core.queues, real) for core in cores]
    groups = SetGroups(lanes, [pool for own in pools for pool in own])
    tables = [protocol_of(lanes.first.machine, each, real) for each in lanes.first.workloads]
    classes = [
        lines
        for number, core in enumerate(cores)
        for pool in pools[number]
        for lines in _split(number, core, pool, tables[core.owner], groups)
    ]
    return classes, groups


def _split(
    number: int, core: Core, pool: Pool, table: Protocol, groups: SetGroups
) -> Iterator[Lines]:
    """Cut wherever a step or a size of packet ends."""
    sizes = [(size, lines_in(size), chance) for size, chance in pool.sizes]
    longest = int(np.max(sizes[-1][1]))
    cuts = {0, longest, *(min(at, longest) for s in pool.steps for at in (s.first, s.lines))}
    cuts |= {int(lines) for _, lines, _ in sizes[:-1]}
    uses_per_s = pool.uses * core.work_per_s
    lap_s = groups.spread(pool.buffers / uses_per_s * (_RANDOM_USE_CHANCE if pool.random else 1))
    for first, end in pairwise(sorted(cuts)):
        steps = tuple(step for step in pool.steps if step.first <= first < step.lines)
        if not steps:
            continue
        reaching = sizes if len(sizes) == 1 else [entry for entry in sizes if entry[1] > first]
        used = sum(chance for _, _, chance in reaching)
        last = smaller(larger(reaching[0][1], first), end)
        ending = [(size, chance * (first < n) * (n <= end)) for size, n, chance in reaching]
        partial = sum(chance * (size % LINE_BYTES > 0) for size, chance in ending)
        tiny = sum(chance * (size < LINE_BYTES) for size, chance in ending)
        partial_share = ratio(partial, used * (last - first))
        lags_s = groups.spread_each(step.lag / core.work_per_s for step in steps)
        waits_s = np.zeros(lags_s.shape)
        waits_s[1:] = np.maximum(0.0, lags_s[1:] - lags_s[:-1])
        waits_s *= lap_s / np.maximum(waits_s.sum(0), lap_s)
        waits_s[0] = np.maximum(0.0, lap_s - waits_s.sum(0))
        yield Lines(
            core=number,
            pool=pool,
            table=table,
            first=first,
            end=end,
            steps=steps,
            waits_s=waits_s,
            lap_s=lap_s,
            use_chance=_RANDOM_USE_CHANCE if pool.random else min(1.0, used),
            per_s=groups.spread(uses_per_s * used * groups.offsets(pool, first, last)),
            cores=groups.spread(core.copies),
            density=groups.spread(groups.density(core.workload.node)),
            partial_share=groups.spread(partial_share),
            counted_share=groups.spread(1 - partial_share + tiny / used),
        )
