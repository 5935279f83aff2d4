"""Each core's pools in whole buffers and ticks, and the stages that the kernel runs on them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

from dcamodel.sim.kernel.codes import ON_ARRIVAL, ON_HANDOVER, ON_SERVICE
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import CoreQueues, Network, Service, Storage, Workload
from dcamodel.spec.workload.lifecycles import pools_of
from dcamodel.spec.workload.pools import ALL_LINES, Pool, Step, lines_in
from dcamodel.spec.workload.stacks import stack_pools

DONE = "done"  # no access: it marks the end of a buffer's use


class Use(NamedTuple):
    """What a pool's rules depend on, besides the table."""

    payload: bool
    received: bool  # a device writes it
    shared: bool
    ideal: bool  # it lives in ideal DDIO's endless cache
    real: bool


class Event(NamedTuple):
    """A row of the table, and what else decides how it counts."""

    name: str
    demanded: bool = True
    first_touch: bool = False
    last: bool = False  # it ends the buffer's use
    partial: bool = False  # a write of less than a line
    counted: bool = True  # by `pcie_write_hit`


class RegionKey(NamedTuple):
    """Shared memory has no workload, and counts sockets in place of cores: each caches its own."""

    workload: str | None
    core: int
    pool: str
    number: int  # among the pools of that name
    node: int | str


class Shape(NamedTuple):
    buffers: int
    lines_each: int

    @property
    def lines(self) -> int:
        return self.buffers * self.lines_each


class Cycle(NamedTuple):
    """A pool as the simulator runs it."""

    pool: Pool
    use: Use
    number: int
    shape: Shape
    lags: tuple[int, ...]  # of each step, in ticks from the arrival, or the poll if that is timed
    phases: tuple[int, ...]
    queued: int  # the buffers that lie between the first step and the last

    @property
    def remembered_turns(self) -> int:
        """How many uses must have their buffer and size noted, for the later steps."""
        pool = self.pool
        if len(pool.sizes) > 1 or pool.reordered or (pool.random and len(pool.steps) > 1):
            return self.shape.buffers
        return 0


class Stage(NamedTuple):
    """A step, or the part of one whose lines all count alike."""

    cycle: Cycle
    event: Event
    first: int
    end: int
    lag: int
    phase: int
    starts: bool = False

    @property
    def events(self) -> tuple[Event, ...]:
        """A device's write may also be of a buffer's partial last line, or of a short packet."""
        if self.event.name != "device_write":
            return (self.event,)
        short = self.event._replace(partial=True)
        return self.event, short._replace(counted=False), short


class Core(NamedTuple):
    workload: Workload
    workload_index: int
    number: int  # within its workload
    share: float  # of its workload's rate
    cycles: list[Cycle]
    stages: list[Stage]

    def key(self, cycle: Cycle) -> RegionKey:
        workload, pool = self.workload, cycle.pool
        if pool.shared:
            return RegionKey(None, workload.socket, pool.shared, 0, workload.node)
        return RegionKey(workload.name, self.number, pool.name, cycle.number, workload.node)


def service_of(workload: Workload) -> Service | None:
    return workload.service if isinstance(workload, Network) else None


def ticks_per_unit(workload: Workload) -> int:
    """A packet moves whole, but a block is so long that it must go line by line."""
    return lines_in(workload.block_bytes) if isinstance(workload, Storage) else 1


def cores_of(scenario: Scenario, real: bool) -> Iterator[Core]:
    """Cores with equal queues share their cycles and stages."""
    for index, workload in enumerate(scenario.workloads):
        cores, timed = workload.core_queues(), bool(service_of(workload))
        cycles = {each: _cycles(scenario.machine, workload, each, real) for each in set(cores)}
        stages = {each: _stages(own, timed) for each, own in cycles.items()}
        for number, queues in enumerate(cores):
            yield Core(workload, index, number, queues.share, cycles[queues], stages[queues])


def _cycles(machine: Machine, workload: Workload, queues: CoreQueues, real: bool) -> list[Cycle]:
    if service_of(workload):
        queues = replace(queues, rx=0.0)
    cycles, seen = [], Counter[str]()
    # A buffer that no core touches is still in use until the core has seen its descriptor.
    last_lags = {pool.name: pool.steps[-1].lag for pool in stack_pools(workload, queues)}
    for pool in pools_of(machine, workload, queues, real):
        received = any(step.event == "device_write" for step in pool.steps)
        ideal = machine.ideal_ddio and pool.io
        use = Use(pool.role == "payload", received, bool(pool.shared), ideal, real)
        if use.payload and received:
            pool = pool._replace(steps=(*pool.steps, Step(DONE, lag=last_lags.get(pool.name, 0))))
        if pool.uses:
            cycles.append(_cycle(workload, pool, use, seen[pool.name]))
        seen[pool.name] += 1
    return cycles


def _cycle(workload: Workload, pool: Pool, use: Use, number: int) -> Cycle:
    ticks = ticks_per_unit(workload)
    lags = tuple(accumulate((max(0, round(step.lag * ticks)) for step in pool.steps), max))
    phases = _phases(pool)
    span = (lags[-1] - (0 if phases[0] == ON_ARRIVAL else lags[0])) / ticks
    held = span
    if isinstance(workload, Network) and workload.service:
        if phases[0] == ON_ARRIVAL:
            held += workload.rx_slots
        elif phases[0] != phases[-1]:
            held += min(workload.service.batch, workload.rx_slots)
    # Rounding must not overfill it. Only a first step with no lag waits for the last one's tick.
    least = math.ceil(held * pool.uses + (span and lags[0] > 0) / ticks)
    shape = Shape(max(round(pool.buffers), least, 1), lines_in(math.ceil(pool.sizes[-1][0])))
    return Cycle(pool, use, number, shape, lags, phases, math.ceil(span * pool.uses))


def _phases(pool: Pool) -> tuple[int, ...]:
    """With timed queues, what follows the core's last access waits for the end of the batch."""
    by_core = [step.event.startswith(("core", "shared")) for step in pool.steps]
    phases = [ON_SERVICE if any(by_core[at:]) else ON_HANDOVER for at in range(len(by_core))]
    if pool.steps[0].event == "device_write":
        phases[0] = ON_ARRIVAL
    return tuple(phases)


def accesses_per_s(cores: Sequence[Core]) -> float:
    """Line accesses by the devices and the cores, if no packet is dropped."""
    return sum(
        workload.work_per_s
        * sum(core.share * _accesses_per_unit(cycle.pool) for core in own for cycle in core.cycles)
        for workload, own in groupby(cores, attrgetter("workload"))
    )


def _accesses_per_unit(pool: Pool) -> float:
    accesses: float = pool.uses * sum(
        chance * max(0, min(step.lines, lines_in(size_bytes)) - step.first)
        for size_bytes, chance in pool.sizes
        for step in pool.steps
        if step.event not in ("release", DONE)
    )
    return accesses


def _stages(cycles: Sequence[Cycle], timed: bool) -> list[Stage]:
    """Stages that lag go first, because the buffer that they free may be the next one written."""
    stages = [stage for cycle in cycles for stage in _pool_stages(cycle)]
    return sorted(stages, key=lambda at: (at.phase * timed, at.lag == 0, at.lag, at.phase))


def _pool_stages(cycle: Cycle) -> list[Stage]:
    pool, stages = cycle.pool, []
    untouched = [(0, ALL_LINES)] if pool.role == "payload" else []
    for step, lag, phase in zip(pool.steps, cycle.lags, cycle.phases, strict=True):
        touches = step.demanded and step.event.startswith("core") and step.event != "core_stream"
        for first, end, fresh in _pieces(step, untouched if touches else []):
            event = Event(step.event, step.demanded, first_touch=fresh, last=step.event == DONE)
            stages.append(Stage(cycle, event, first, end, lag, phase))
        if touches:
            untouched = [
                part
                for first, end in untouched
                for part in ((first, min(end, step.first)), (max(first, step.lines), end))
                if part[0] < part[1]
            ]
    stages[0] = stages[0]._replace(starts=True)
    if stages[-1].event.last:  # to save time, a step just before may mark the end itself
        before, done = stages[-2:]
        whole = before.first == 0 and before.end >= cycle.shape.lines_each
        if whole and (before.lag, before.phase) == (done.lag, done.phase):
            stages[-2:] = [before._replace(event=before.event._replace(last=True))]
    return stages


def _pieces(step: Step, ranges: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int, bool]]:
    """A step's lines, cut at the ranges' edges: (first, end, whether they lie in a range)."""
    cuts = {edge for edges in ranges for edge in edges if step.first < edge < step.lines}
    for first, end in pairwise([step.first, *sorted(cuts), step.lines]):
        yield first, end, any(low <= first < high for low, high in ranges)


def sweep_part(cycles: Sequence[Cycle]) -> float:
    """The part of a block's time in which each step goes through it.

    A block is handed on only when it is complete, so steps less than a block apart take turns.
    """
    gaps = [1.0]
    for pool in (cycle.pool for cycle in cycles):
        lags = [step.lag for step in pool.steps]
        gaps += [later - lag for lag, later in pairwise([*lags, lags[0] + pool.buffers])]
    return min(gap for gap in gaps if gap > 0)
