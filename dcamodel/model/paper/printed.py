"""The Basic, Per-Line and Per-Core chains as Wang, Xu and Wu (2022) print them, errata and all."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Literal

import numpy as np

from dcamodel.base.errors import InputError, located
from dcamodel.base.units import parse_count
from dcamodel.model.arrays import Array
from dcamodel.model.chain.cores import like_cores, mean_queues, merged_sizes
from dcamodel.model.chain.long_run import limit
from dcamodel.model.chain.paths import skipped_laps
from dcamodel.model.fixed_point import MAX_ITERATIONS
from dcamodel.model.paper.equations import bip_survival, l2_to_l3
from dcamodel.model.results.chains import PAPER_STATES, paper_state
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.protocols import bundled
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.values import parse_choice
from dcamodel.spec.workload.kinds import CoreQueues, Network
from dcamodel.spec.workload.pools import lines_in, touched_lines

DDIO, SHARED, CAT, L2, MEMORY = range(5)
_LAST_PRINTED_TERM = 3  # where the paper cuts Eq 3's sum
_EVICTION_BINS = 32
TOLERANCE = 1e-8


@dataclass(frozen=True, kw_only=True)
class Chain:
    """One chain, for some cores and line offsets. Vectors and matrices are ordered as `states`."""

    cores: tuple[int, ...]
    offsets: range
    weight: float  # its share of all line uses
    touched_share: float  # α
    # The steps of one lap, in order. Row = from, column = to.
    matrices: dict[str, Array]
    # The stationary distribution just before each step.
    stationary: dict[str, Array]


@dataclass(frozen=True, kw_only=True)
class PrintedChains:
    states: tuple[str, ...]
    chains: tuple[Chain, ...]
    converged: bool
    residual: float
    iterations: int

    def hit_rate(self, step: str) -> float | None:
        """For "nic_write", "cpu" or "nic_read". None if the access does not occur."""
        uses = [
            (chain.weight * (chain.touched_share if step == "cpu" else 1), chain.stationary[step])
            for chain in self.chains
            if step in chain.stationary
        ]
        total = sum(weight for weight, _ in uses)
        missed = sum(weight * float(found[MEMORY]) for weight, found in uses)
        return min(1.0, max(0.0, 1 - missed / total)) if total else None


@dataclass(frozen=True)
class _Band:
    offsets: range
    use_chance: float  # d
    touched_share: float

    @property
    def lines(self) -> float:
        return len(self.offsets) * self.use_chance


def printed_chains(
    scenario: Scenario,
    variant: str = "basic",
    policy: str = "lru",
    terms: int | Literal["printed", "all"] = "printed",
) -> PrintedChains:
    """Solve the "basic", "per-line" or "per-core" chains under "lru" or "bip".

    `terms` is how many terms of BIP's sum to keep; the paper stops at a count of 3. These chains
    know one network workload, and ignore overlapping masks, alignment and read-only access.
    """
    with located("variant"):
        variant = parse_choice(variant, ("basic", "per-line", "per-core"))
    with located("policy"):
        kept: int | str = 0 if parse_choice(policy, ("lru", "bip")) == "lru" else terms
    if kept not in ("printed", "all"):
        with located("terms"):
            kept = parse_count(kept, 0, 1000)
    machine, workload = scenario.machine, single_network(scenario)
    bands = _bands(workload, variant)
    lap = _Lap(machine, workload, scenario.cat_mask(workload), bands, kept)
    cores = _cores(workload, variant)

    pressure = np.zeros(3)  # K for DDIO, Shared and CAT: none while every line is in memory
    residual, iterations = 1.0, 0
    chains: tuple[Chain, ...] = ()
    while residual >= TOLERANCE and iterations < MAX_ITERATIONS:
        chains = tuple(lap.chain(*core, band, pressure) for core in cores for band in bands)
        change = sum(chain.weight * _pressure(chain, machine) for chain in chains) - pressure
        residual, iterations = float(np.abs(change).max()), iterations + 1
        # The paper's plain iteration often cycles, so later steps are shortened.
        pressure += change * min(1.0, 10 / iterations)
    return PrintedChains(
        states=PAPER_STATES,
        chains=chains,
        converged=residual < TOLERANCE,
        residual=residual,
        iterations=iterations,
    )


def single_network(scenario: Scenario) -> Network:
    workload, machine = scenario.workloads[0], scenario.machine
    if len(scenario.workloads) > 1 or not isinstance(workload, Network) or workload.service:
        raise InputError("the printed models take one network workload, with given queues")
    if machine.sweeper or machine.ideal_ddio or not (machine.ddio_ways and workload.ddio):
        raise InputError("the printed models have neither DDIO off, Sweeper nor ideal DDIO")
    far = {workload.device_home, workload.memory_home} != {workload.socket}
    plain = not (far or machine.snc > 1 or machine.smt)
    if workload.io_stack.evidence != "header" or machine.protocol or not plain:
        raise InputError(
            "the printed models know only DPDK on one plain socket, and their own table"
        )
    return workload


def _bands(workload: Network, variant: str) -> list[_Band]:
    lengths = [(lines_in(size), chance) for size, chance in merged_sizes(workload.packet_sizes)]
    longest = int(lengths[-1][0])
    touched = min(touched_lines(workload.touch), longest)
    edges = sorted({0, touched, *(int(lines) for lines, _ in lengths)})
    bands = [
        _Band(range(first, end), min(1, sum(p for n, p in lengths if n > first)), first < touched)
        for first, end in pairwise(edges)
    ]
    if variant != "basic":
        return bands
    lines = sum(band.lines for band in bands)
    alpha = sum(band.lines * band.touched_share for band in bands) / lines
    return [_Band(range(longest), lines / longest, alpha)]


def _cores(workload: Network, variant: str) -> list[tuple[tuple[int, ...], CoreQueues]]:
    groups = like_cores(workload, 1) if variant == "per-core" else [list(range(workload.cores))]
    return [(tuple(cores), mean_queues([workload.queues_of(n) for n in cores])) for cores in groups]


def _pressure(chain: Chain, machine: Machine) -> Array:
    """K_x: the share of line uses that count towards each LLC region's reuse distance."""
    alpha, before_cpu = chain.touched_share, chain.stationary["cpu"]
    written: Array = chain.stationary.get("rx", before_cpu * alpha)[: CAT + 1]
    if machine.inclusive:
        return written + np.array([0, 0, alpha * before_cpu[MEMORY]], dtype=np.float64)
    # One-way traffic has no TX queue, so its L2 victims are counted at the next write.
    sent = chain.stationary.get("nic_read")
    leaving = chain.stationary["nic_write"] if sent is None else sent
    arrivals: Array = np.array([0, 0 if sent is None else sent[L2], leaving[CAT]])
    return np.maximum(0, written + alpha * (arrivals - before_cpu[: CAT + 1]))


class _Lap:
    """Builds the access and eviction matrices of one lap."""

    def __init__(
        self, machine: Machine, workload: Network, mask: int, bands: list[_Band], terms: int | str
    ) -> None:
        self.machine, self.mode, self.bands, self.terms = machine, workload.mode, bands, terms
        cat_ways = (mask & ~machine.ddio_mask & ~machine.shared_mask).bit_count()
        self.ways = (machine.ddio_ways, machine.shared_mask.bit_count(), cat_ways)
        self.lines = sum(band.lines for band in bands)

    def _kept(self, ways: int) -> int | None:
        if isinstance(self.terms, int):
            return self.terms
        return None if self.terms == "all" else max(0, _LAST_PRINTED_TERM + 1 - ways)

    def _access(self, event: str, chance: float = 1.0) -> Array:
        table = bundled("inclusive" if self.machine.inclusive else "non-inclusive")
        matrix = np.eye(5) * (1 - chance)
        for row, name in enumerate(("ddio", "shared", "cat", "l2", "memory")):
            after = table.rules[event].get(name)
            column = PAPER_STATES.index(paper_state(table.states[after])) if after else row
            matrix[row, column] += chance
        return matrix

    def _wait(self, lines: list[float], share: float, pressure: Array) -> Array:
        """The eviction matrix of a wait in which one core uses this many lines of each band."""
        machine, matrix = self.machine, np.zeros((5, 5))
        distances = (pressure * sum(lines) / share).tolist()
        for state, (distance, ways) in enumerate(zip(distances, self.ways, strict=True)):
            if ways:
                matrix[state, state] = bip_survival(
                    distance, ways, machine.llc_sets, self._kept(ways)
                )
        touched = sum(n * band.touched_share for n, band in zip(lines, self.bands, strict=True))
        l2 = (touched, machine.l2_ways, machine.l2_sets)
        matrix[L2, L2] = bip_survival(*l2, self._kept(machine.l2_ways))
        if self.ways[CAT] and matrix[L2, L2] < 1 - 1e-12:
            l3 = (distances[CAT], self.ways[CAT], machine.llc_sets)
            victims = l2_to_l3(l2, l3, self._kept(self.ways[CAT]), _EVICTION_BINS)
            matrix[L2, CAT] = min(victims, 1 - matrix[L2, L2])
        matrix[:, MEMORY] = np.maximum(0, 1 - matrix.sum(axis=1))
        return matrix

    def _last_wait(self, packets: float, queues: CoreQueues, band: _Band, pressure: Array) -> Array:
        """Averaged over the laps that the line sits out, in which other lines repeat (§D.3)."""
        buffers = queues.replenish + queues.rx + queues.software + queues.tx + queues.recycle
        matrix = np.zeros((5, 5))
        for chance, laps in skipped_laps(band.use_chance if len(self.bands) > 1 else 1.0).T:
            unused = [(1 - other.use_chance) ** laps for other in self.bands]
            lines = [
                len(other.offsets) * (1 - idle) * (buffers + queues.idle)
                + other.lines * idle * packets
                for other, idle in zip(self.bands, unused, strict=True)
            ]
            matrix += chance * self._wait(lines, queues.share, pressure)
        return matrix

    def _steps(
        self, queues: CoreQueues, band: _Band, pressure: Array
    ) -> Iterator[tuple[str, Array]]:
        def wait(packets: float) -> Array:
            return self._wait([each.lines * packets for each in self.bands], queues.share, pressure)

        if self.mode != "transmit":
            yield "nic_write", self._access("device_write")
            yield "rx", wait(queues.rx + queues.software)
        yield "cpu", self._access("core_write", band.touched_share)
        if self.mode != "receive":
            yield "tx", wait(queues.tx)
            yield "nic_read", self._access("device_read")
        yield "recycle", wait(queues.recycle)
        yield "replenish", self._last_wait(queues.idle + queues.replenish, queues, band, pressure)

    def chain(
        self, cores: tuple[int, ...], queues: CoreQueues, band: _Band, pressure: Array
    ) -> Chain:
        matrices = dict(self._steps(queues, band, pressure))
        # From all-Memory, which settles a reducible chain too.
        stationary, found = {}, limit(reduce(np.matmul, matrices.values()))[MEMORY]
        for step, matrix in matrices.items():
            stationary[step], found = found, found @ matrix
        return Chain(
            cores=cores,
            offsets=band.offsets,
            weight=len(cores) * queues.share * band.lines / self.lines,
            touched_share=float(band.touched_share),
            matrices=matrices,
            stationary=stationary,
        )
