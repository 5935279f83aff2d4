"""Step 5: solve one policy for a batch, and count hits and traffic by event."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dcamodel.model.arrays import Array, Index
from dcamodel.model.chain.classes import Lines, classes_of
from dcamodel.model.chain.cores import Core
from dcamodel.model.chain.l2 import BipL2, IdealL2, RandomL2, holds_copies, loads_more_if_fetched
from dcamodel.model.chain.paths import Paths
from dcamodel.model.fixed_point import Problem, Solution
from dcamodel.model.lanes import Lanes
from dcamodel.model.survival.ideal import IdealLaw
from dcamodel.model.survival.populations import by_population
from dcamodel.model.survival.regions import Llc
from dcamodel.model.survival.xeon import XeonLaw
from dcamodel.spec.machine.protocols import MEMORY, WRITES

_FEW_FETCHED = 0.05
POLICIES = ("estimate", "lru", "bip")
# What is counted for each rate, and what it is out of. All are lines a second.
RATES = {
    "pcie_write_hit": ("full_write_hits", "full_writes"),
    "pcie_any_write_hit": ("write_hits", "writes"),
    "pcie_read_hit": ("read_hits", "reads"),
    "cpu_first_touch_hit": ("first_touch_hits", "first_touches"),
    "l2_miss": ("l2_misses", "accesses"),
    "llc_miss": ("llc_misses", "l2_misses"),
}
TRAFFIC = {"memory_write_bytes_per_s": "written", "memory_read_bytes_per_s": "fetched"}
COUNTS = (
    *dict.fromkeys(name for pair in RATES.values() for name in pair),
    *TRAFFIC.values(),
    *("premature", "consumed"),
)


class Access(NamedTuple):
    """One step of one class. Shares are of the class's uses."""

    lines: Lines
    at: int
    per_s: Array  # by all like cores
    found: dict[str, Array]  # by state
    miss: Array
    written_back: Array  # in the wait before it
    written: Array  # to memory, by the step itself
    fetched: Array


def is_ideal(lanes: Lanes, policy: str) -> bool:
    """Whether the LLC ages its lines exactly. No inclusive part was seen to do otherwise."""
    machine = lanes.first.machine
    inclusive = machine.protocol.inclusive if machine.protocol else machine.inclusive
    return policy != "estimate" or inclusive


class Solved:
    """A batch under one policy. For an ideal LLC, its lanes must have the same masks."""

    solution: Solution

    def __init__(self, lanes: Lanes, cores: list[Core], policy: str, spared: int = 0) -> None:
        self.cores, self.real = cores, policy == "estimate"
        self._cut_short: Array | float = 0.0  # the residuals that any pass did not wait for
        self._solve(lanes, policy, spared, {})
        if self.real:
            return
        if fetched := self._fetched():  # L2 was loaded as if the LLC lost nothing
            self._solve(lanes, policy, spared, fetched)
            again = self._fetched()  # which overshoots, as a fuller L2 spills lines that then hit
            halfway = {n: (share + again.get(n, 0)) / 2 for n, share in fetched.items()}
            self._solve(lanes, policy, spared, halfway)
        if policy == "lru":
            self.solution = by_population(self.problem, self.llc, self.solution, self._misses())

    def _solve(self, lanes: Lanes, policy: str, spared: int, fetched: dict[int, Array]) -> None:
        machine, ideal, cores = lanes.scenario.machine, is_ideal(lanes, policy), self.cores
        classes, self.groups = classes_of(lanes, cores, self.real)
        spread = self.groups.spread
        # Ideal DDIO keeps every I/O line in a cache of its own, with no limit.
        self.apart = [lines for lines in classes if machine.ideal_ddio and lines.pool.io]
        classes = [lines for lines in classes if not (machine.ideal_ddio and lines.pool.io)]
        for number, share in fetched.items():
            classes[number].fetched = share
        threads = [spread(1 + machine.smt * (core.workload.cores > 1)) for core in cores]
        self.threads = np.array(threads)
        cache = BipL2 if policy == "bip" else IdealL2 if ideal else RandomL2
        self.l2 = cache(classes, self.threads, spread(machine.l2_sets), machine.l2_ways)
        self.l2.filter(classes)
        same_ways = {"free": "cat"} | ({} if machine.shared_ways else {"shared": "cat"})
        self.paths = Paths(classes, self.l2, same_ways, coarse=not ideal)
        self.llc = Llc(lanes.scenario, cores, self.groups, self.paths)
        law = IdealLaw(self.llc, policy == "bip") if ideal else XeonLaw(self.llc, cores)
        self.problem = Problem(self.paths, len(self.llc.sets), machine.migration_laps)
        self.solution = self.problem.solve(law, spared)
        self._cut_short = np.maximum(self._cut_short, self.solution.residual * (spared > 0))

    def _misses(self) -> Index:
        """The slots of a missed write and first touch, for the classes that a core takes, or −1."""
        slots = np.full((2, len(self.paths.classes)), -1)
        for cycle in self.paths.cycles:
            if self.paths.classes[cycle.members[0]].hands_over and not cycle.table.inclusive:
                slots[:, cycle.members] = cycle.slots[0, MEMORY], cycle.slots[1, MEMORY]
        return slots

    def _fetched(self) -> dict[int, Array]:
        """By class, the missed first touches that add to L2's load."""
        found = self.solution.found
        shares = found * (found > _FEW_FETCHED)
        return {
            number: shares[slot]
            for number, slot in enumerate(self._misses()[1].tolist())
            if slot >= 0
            and shares[slot].any()
            and loads_more_if_fetched(self.paths.classes[number])
        }

    @property
    def residual(self) -> Array:
        residual = np.maximum(self.solution.residual, self._cut_short)
        return residual.reshape(self.groups.shares.shape).max(0)

    def accesses(self) -> Iterator[Access]:
        for cycle in self.paths.cycles:
            for member, number in enumerate(cycle.members):
                found: list[dict[str, Array]] = [{} for _ in cycle.rules]
                for (at, state), slots in cycle.slots.items():
                    found[at][state] = self.solution.found[slots[member]]
                yield from self._lap(self.paths.classes[number], found)
        for lines in self.apart:
            zero = 0 * lines.per_s
            for at in range(len(lines.steps)):
                yield Access(lines, at, lines.per_s * lines.crowding, {}, zero, zero, zero, zero)

    def _lap(self, lines: Lines, found: list[dict[str, Array]]) -> Iterator[Access]:
        """Memory is written when dirt is lost, and read for every miss but a full write."""
        table, zero, per_s = lines.table, 0 * lines.per_s, lines.per_s * lines.crowding

        def share(at: int, states: Iterator[str]) -> Array:
            return lines.unfiltered * sum((found[at][state] for state in states), zero)

        def dirt(at: int, rule: dict[str, str]) -> Array:
            return share(at, (s for s in found[at] if table.states[rule.get(s, s)].dirty))

        rules = [table.rules[step.event] for step in lines.steps]
        for at, (step, rule) in enumerate(zip(lines.steps, rules, strict=True)):
            before, miss = dirt(at, {}), lines.unfiltered * found[at][MEMORY]
            written_back = np.maximum(0.0, dirt(at - 1, rules[at - 1]) - before)
            written, fetched = zero, miss
            if step.event in WRITES:
                written = share(at, (state for state in found[at] if rule[state] == MEMORY))
            elif step.event != "release":
                written_back = written_back + np.maximum(0.0, before - dirt(at, rule))
            if step.event == "device_write":
                miss = share(at, (s for s in found[at] if MEMORY in (s, rule[s])))
                # Across the link, the home agent also reads the line's directory bits.
                fetched = miss * np.maximum(lines.partial_share, self.real and table.far_device)
            elif step.event == "device_read" and table.far_device:
                miss = fetched = zero + 1
            elif step.event in ("core_stream", "release"):
                miss = fetched = zero
            yield Access(lines, at, per_s, found[at], miss, written_back, written, fetched)

    def counts(self) -> Array:
        """COUNTS, for all the like cores of each core."""
        totals = np.zeros((len(COUNTS), len(self.cores), len(self.llc.sets)))
        for access in self.accesses():
            for name, share in _counted(access):
                totals[COUNTS.index(name), access.lines.core] += access.per_s * share
        return self.groups.total(totals)


def _counted(access: Access) -> Iterator[tuple[str, Array | float]]:
    lines, step, hit = access.lines, access.lines.steps[access.at], 1 - access.miss
    yield "written", access.written_back + access.written
    yield "fetched", access.fetched
    payload = lines.pool.role == "payload"
    if payload and lines.steps[0].event == "device_write":
        yield "premature" if access.at else "consumed", access.written_back
    if step.event == "device_write":
        yield from (("writes", 1.0), ("write_hits", hit), ("full_writes", lines.counted_share))
        yield "full_write_hits", hit * lines.counted_share
    elif step.event == "device_read":
        yield from (("reads", 1.0), ("read_hits", hit))
    elif step.demanded and step.event not in ("core_stream", "release"):
        earlier = [each for each in lines.steps[: access.at] if each.event.startswith("core")]
        if payload and not earlier:
            yield from (("first_touches", 1.0), ("first_touch_hits", hit))
        in_l2 = sum(share for state, share in access.found.items() if lines.table.states[state].l2)
        l2_miss = lines.unfiltered * (1 - in_l2) * (not (earlier and holds_copies(lines)))
        yield from (("accesses", 1.0), ("llc_misses", access.miss))
        yield "l2_misses", np.maximum(l2_miss, access.miss)
