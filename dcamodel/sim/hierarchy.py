"""The caches and every line that can be in them, kept intact as the scenario changes."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dcamodel.base.errors import InputError
from dcamodel.base.masks import format_mask, is_contiguous
from dcamodel.base.units import format_bytes
from dcamodel.sim import rules
from dcamodel.sim.counters import COUNTS
from dcamodel.sim.cycles import Core, Cycle, Event, RegionKey, Shape, Stage, Use
from dcamodel.sim.kernel import codes, records
from dcamodel.sim.kernel.codes import OLD_RANK, QLRU, RRIP, XEON
from dcamodel.sim.kernel.records import LINE_MASK, RANK_SHIFT, Cache, Level, Records
from dcamodel.sim.options import POLICIES, Options
from dcamodel.sim.placement import Placement
from dcamodel.sim.rules import STATES, Rulebook
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.protocols import MEMORY, WAYS
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.lifecycles import protocol_of, ways_of

MOST_NUMBERED = 1 << 32  # lines and sets have 32-bit numbers
HUGE_PAGE_BYTES = 2 << 20
_EVICTIONS = (Event("l2_eviction"), Event("llc_eviction"))


class Region(NamedTuple):
    first_line: int
    shape: Shape

    def of(self, lines: Records) -> Records:
        """This region's part of `lines`, by buffer and offset."""
        return lines[self.first_line : self.first_line + self.shape.lines].reshape(self.shape)


class Hierarchy:
    """Regions only grow, so that the lines a workload stops using age out as real ones do."""

    def __init__(self, scenario: Scenario, options: Options, random: np.random.Generator) -> None:
        self._options = options
        self._machine = machine = scenario.machine
        self._placement = Placement(scenario, options, random)
        self._l2s: dict[tuple[str, int], int] = {}
        self._owners: dict[tuple[str, str], int] = {}  # by workload and pool
        self.regions: dict[RegionKey, Region] = {}
        self._rows: dict[tuple[int, Use, Event], int] = {}
        self.cache = Cache(
            lines=np.zeros(0, records.LINE),
            rules=np.zeros((0, STATES), records.RULE),
            evictions=np.zeros((0, len(_EVICTIONS), STATES), records.RULE),
            l2=empty_level(machine.l2_sets, machine.l2_ways, str(options.l2_policy), random),
            llc=empty_level(machine.llc_sets, machine.llc_ways, options.policy, random),
        )

    def _check(self, scenario: Scenario, cores: Sequence[Core], lines: int) -> None:
        """Refuse a scenario that cannot be simulated, before anything is allocated or changed."""
        for workload in scenario.workloads:
            if not is_contiguous(mask := scenario.cat_mask(workload)):
                raise InputError(f"{workload.name}: cat_mask {format_mask(mask)} has a gap")
        machine = self._machine
        l2_sets = len({*self._l2s, *map(self._l2_key, cores)}) * machine.l2_sets
        llc_sets = _sockets(scenario) * machine.llc_sets
        slots = l2_sets * machine.l2_ways + llc_sets * machine.llc_ways
        turns = sum(cycle.remembered_turns for core in cores for cycle in core.cycles)
        size_bytes = (
            lines * records.LINE.itemsize
            + slots * records.SLOT.itemsize
            + turns * records.TURN.itemsize
        )
        if max(lines, l2_sets, llc_sets) >= MOST_NUMBERED:
            obstacle = f"the simulator can number only {MOST_NUMBERED:,} lines"
        elif size_bytes > self._options.max_memory_bytes:
            obstacle = f"max_memory is {format_bytes(self._options.max_memory_bytes)}"
        elif size_bytes > _installed_bytes():
            obstacle = f"this computer has {format_bytes(_installed_bytes())}"
        else:
            return
        raise InputError(
            f"too big to simulate: {lines:,} lines and {slots:,} cache slots need about "
            f"{format_bytes(size_bytes)} of memory, and {obstacle}. "
            "Shrink the caches and the workloads together with --scale-down, or use predict"
        )

    def fit(self, scenario: Scenario, cores: Sequence[Core]) -> None:
        """Make room for a scenario's lines, and put its tables, masks and switches in force."""
        shapes = {key: region.shape for key, region in self.regions.items()}
        for core, cycle in _in_order(cores):
            key = core.key(cycle)
            shapes[key] = Shape(*map(max, cycle.shape, shapes.get(key, cycle.shape)))
        self._check(scenario, cores, sum(shape.lines for shape in shapes.values()))
        for core, cycle in _in_order(cores):
            self._l2s.setdefault(self._l2_key(core), len(self._l2s))
            self._owners.setdefault((core.workload.name, cycle.pool.name), len(self._owners))
        self.cache = self.cache._replace(
            l2=with_caches(self.cache.l2, len(self._l2s)),
            llc=with_caches(self.cache.llc, _sockets(scenario)),
        )
        self.cache.llc.policy["spare_decay"] = rules.spare_decay(scenario.machine)
        if shapes != {key: region.shape for key, region in self.regions.items()}:
            self._grow(cores, shapes)
        self._write_rules(scenario, cores)

    def start_up(
        self, scenario: Scenario, cores: Sequence[Core], random: np.random.Generator
    ) -> None:
        """Fill the empty LLC with what a real program leaves in the cores' ways as it starts."""
        machine, llc = scenario.machine, self.cache.llc
        for workload in scenario.workloads:
            table = protocol_of(machine, workload, real=True)
            if machine.ideal_ddio or table.resident_state == MEMORY:
                continue
            chances = np.zeros(len(self.cache.lines))
            for core, cycle in _in_order([each for each in cores if each.workload is workload]):
                region = self.regions[core.key(cycle)]
                region.of(chances)[:] = _resident_chances(cycle, machine, table.inclusive)
            state = list(table.states).index(table.resident_state) << codes.STATE_SHIFT
            left = random.permutation(np.flatnonzero(chances))
            for way in range(machine.llc_ways):
                if scenario.cat_mask(workload) >> way & 1:
                    sets, first = np.unique(self.cache.lines["llc_set"][left], return_index=True)
                    free = llc.empty[sets] >> way & 1 == 1
                    placed, left = left[first[free]], np.delete(left, first[free])
                    kept = placed[random.random(len(placed)) < chances[placed]]
                    self._put(kept, way, state)

    def _put(self, numbers: Records, way: int, state: int) -> None:
        lines, llc = self.cache.lines, self.cache.llc
        sets = lines["llc_set"][numbers]
        llc.slots[sets, way] = OLD_RANK << RANK_SHIFT | way << records.WAY_SHIFT | numbers
        llc.empty[sets] ^= np.uint32(1 << way)
        lines["llc_way"][numbers], lines["state"][numbers] = way, state

    @property
    def plain(self) -> bool:
        """Whether the faster `run_plain_until` may run this cache."""
        options, cache = self._options, self.cache
        return (
            options.policy == options.l2_policy == "lru"
            and options.slicing is None
            and len(cache.llc.slots) == self._machine.llc_sets
            and not (cache.rules["actions"] & codes.UNUSUAL).any()
            and not (cache.evictions["actions"] & codes.UNUSUAL).any()
        )

    def l2_of(self, core: Core) -> int:
        return self._l2s[self._l2_key(core)]

    def row_of(self, core: Core, stage: Stage) -> int:
        return self._rows[self._owner_of(core, stage.cycle), stage.cycle.use, stage.event]

    def reset_counts(self) -> None:
        self.cache.rules["fired"] = self.cache.rules["slice_delay_ps"] = 0
        self.cache.evictions["fired"] = 0

    def counts(self) -> dict[tuple[str, str], Records]:
        """Each pool's COUNTS and then its slices' delay in ps, since the last reset."""
        sums = np.zeros((len(self._owners), len(COUNTS) + 1), np.int64)
        for table in (self.cache.rules, self.cache.evictions):
            fired = table[table["fired"] > 0]
            adds = fired["tallies"][:, np.newaxis] >> np.arange(len(COUNTS)) & 1
            counts = adds * fired["fired"][:, np.newaxis]
            np.add.at(sums, fired["owner"], np.column_stack([counts, fired["slice_delay_ps"]]))
        return dict(zip(self._owners, sums, strict=True))

    def llc_lines(self) -> Counter[str]:
        """How many lines each workload has in the LLCs."""
        owners, held = self.cache.lines["owner"][held_lines(self.cache.llc)], Counter[str]()
        for (name, _), count in zip(self._owners, np.bincount(owners).tolist(), strict=False):
            held[name] += count
        return held

    def _l2_key(self, core: Core) -> tuple[str, int]:
        return core.workload.name, core.number // 2 if self._machine.smt else core.number

    def _owner_of(self, core: Core, cycle: Cycle) -> int:
        return self._owners[core.workload.name, cycle.pool.name]

    def _write_rules(self, scenario: Scenario, cores: Sequence[Core]) -> None:
        """A pool that is no longer used keeps the rules that evict its lines."""
        evictions = _extended(self.cache.evictions, len(self._owners))
        books = [Rulebook(scenario, each, self._options.real) for each in scenario.workloads]
        self._rows = {}
        rows: list[Records] = []
        for core in cores:
            book = books[core.workload_index]
            for stage in core.stages:
                owner, use = self._owner_of(core, stage.cycle), stage.cycle.use
                if (owner, use, stage.event) not in self._rows:
                    self._rows[owner, use, stage.event] = len(rows)
                    rows += [book.row(owner, use, event) for event in stage.events]
                    evictions[owner] = [book.row(owner, use, event) for event in _EVICTIONS]
        self.cache = self.cache._replace(rules=np.array(rows, records.RULE), evictions=evictions)

    def _grow(self, cores: Sequence[Core], shapes: dict[RegionKey, Shape]) -> None:
        users = {core.key(cycle): (core, cycle) for core, cycle in _in_order(cores)}
        lines = zeros(sum(shape.lines for shape in shapes.values()), records.LINE)
        new_numbers = np.zeros(len(self.cache.lines), np.uint32)
        regions, first_line = {}, 0
        for key, shape in shapes.items():
            regions[key] = region = Region(first_line, shape)
            old, part = self.regions.get(key), region.of(lines)
            if old is None or old.shape != shape:
                core, cycle = users[key]
                workload, l2_index = core.workload, self.l2_of(core)
                cpu = workload.cpus[core.number] if workload.cpus else l2_index
                self._placement.place(part.reshape(-1), workload, cycle.pool, key, shape, cpu)
                part["l2_set"] += l2_index * self._machine.l2_sets
                part["llc_set"] += workload.socket * self._machine.llc_sets
                part["owner"] = self._owner_of(core, cycle)
            if old is not None:
                part[: old.shape.buffers, : old.shape.lines_each] = old.of(self.cache.lines)
                starts = first_line + np.arange(old.shape.buffers) * shape.lines_each
                old.of(new_numbers)[:] = np.add.outer(starts, np.arange(old.shape.lines_each))
            first_line += shape.lines
        for level in (self.cache.l2, self.cache.llc) if self.regions else ():
            held = held_slots(level)
            level.slots[held] = level.slots[held] & ~LINE_MASK | new_numbers[held_lines(level)]
        self.regions = regions
        self.cache = self.cache._replace(lines=lines)


def _resident_chances(cycle: Cycle, machine: Machine, inclusive: bool) -> Records:
    """By offset. An inclusive LLC also keeps the lines of a device that a core has touched."""
    pool, touched = cycle.pool, np.zeros(cycle.shape.lines_each, bool)
    for step in pool.steps:
        touched[step.first : step.lines] |= step.event.startswith("core")
    kept = machine.residents if pool.steps[0].event == "device_write" else 1.0
    return np.where(touched, inclusive and pool.io, kept * pool.prefilled)


def _in_order(cores: Sequence[Core]) -> list[tuple[Core, Cycle]]:
    """Every core's pools. The cores' parts of one pool follow each other, as they do in memory."""
    parts = {
        (core.workload_index, index, core.number): (core, cycle)
        for core in cores
        for index, cycle in enumerate(core.cycles)
    }
    return [parts[place] for place in sorted(parts)]


def _sockets(scenario: Scenario) -> int:
    return 1 + max(ways_of(scenario, each, ways)[0] for each in scenario.workloads for ways in WAYS)


def _installed_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _extended(array: Records, length: int) -> Records:
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def zeros(count: int, dtype: np.dtype[Any]) -> Records:
    """An array for random access. A large one starts on a huge page, to spare the host's TLB."""
    size_bytes = count * dtype.itemsize
    if size_bytes < HUGE_PAGE_BYTES // 4:
        return np.zeros(count, dtype)
    # On Linux, numpy asks for huge pages for any allocation of two or more.
    raw = np.zeros(size_bytes + 2 * HUGE_PAGE_BYTES, np.uint8)
    start = -raw.ctypes.data % HUGE_PAGE_BYTES
    return raw[start : start + size_bytes].view(dtype)


def empty_level(sets_each: int, ways: int, policy: str, random: np.random.Generator) -> Level:
    level = Level(
        slots=np.zeros((0, ways), records.SLOT),
        empty=np.zeros(0, np.uint32),
        policy=np.zeros(1, records.POLICY),
        expected=np.zeros(records.LOOKAHEAD, records.FILL),
    )
    level.policy["kind"], level.policy["sets_each"] = POLICIES[policy], sets_each
    level.policy["random_state"] = random.integers(1 << 63)
    return level


def with_caches(level: Level, count: int) -> Level:
    """The level with empty caches added, up to `count` L2s or sockets."""
    (kept, ways), sets = level.slots.shape, count * int(level.policy["sets_each"][0])
    if sets <= kept:
        return level
    slots = zeros(sets * ways, records.SLOT).reshape(sets, ways)
    slots[:kept] = level.slots
    empty = np.full(sets, (1 << ways) - 1, np.uint32)
    empty[:kept] = level.empty
    return level._replace(slots=slots, empty=empty)


def held_slots(level: Level) -> Records:
    """Whether each slot has a line, by set and way."""
    bits = np.uint32(1) << np.arange(level.slots.shape[1], dtype=np.uint32)
    return np.asarray(level.empty[:, np.newaxis] & bits == 0)


def held_lines(level: Level) -> Records:
    return np.asarray(level.slots[held_slots(level)] & LINE_MASK)


def restart_clock(level: Level) -> None:
    """Replace ranks by their order within each set, which changes no later choice of victim."""
    if level.policy["kind"] in (RRIP, QLRU):  # their ranks are not times
        return
    slots = level.slots
    ranks = slots >> RANK_SHIFT
    kept = (ranks == OLD_RANK) & (level.policy["kind"] == XEON)
    ranks = np.where(kept, ranks, 1 + slots.argsort(axis=1).argsort(axis=1))
    slots[:] = ranks << RANK_SHIFT | slots & ((1 << RANK_SHIFT) - 1)
    level.policy["clock"] = slots.shape[1]
