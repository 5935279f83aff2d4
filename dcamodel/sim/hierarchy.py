"""The caches and every line that can be in them, kept intact as the scenario changes."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from dcamodel.base.errors import InputError
from dcamodel.base.masks import format_mask, is_contiguous
from dcamodel.base.units import format_bytes
from dcamodel.sim import rules
from dcamodel.sim.cycles import Cycle, RegionKey, Shape, Stage, stages_of
from dcamodel.sim.kernel import codes, records
from dcamodel.sim.kernel.codes import OLD_RANK, QLRU, RRIP, XEON
from dcamodel.sim.kernel.records import LINE_MASK, RANK_SHIFT, Cache, Level, Records
from dcamodel.sim.options import POLICIES, Options
from dcamodel.sim.placement import Placement
from dcamodel.sim.rules import STATES, Counted, Event, Row, Rulebook
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.protocols import MEMORY, WAYS
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Workload
from dcamodel.spec.workload.lifecycles import protocol_of, ways_of

MOST_NUMBERED = 1 << 32  # lines and sets have 32-bit numbers
HUGE_PAGE_BYTES = 2 << 20
Cycles = Mapping[str, list[list[Cycle]]]  # by workload and core
_EVICTIONS = (Event("l2_eviction"), Event("llc_eviction"))


class Region(NamedTuple):
    first_line: int
    shape: Shape

    def of(self, lines: Records) -> Records:
        """This region's part of `lines`, by buffer and offset."""
        return lines[self.first_line : self.first_line + self.shape.lines].reshape(self.shape)


class Hierarchy:
    """Regions only grow, so that the lines a workload stops using age out as real ones do."""

    def __init__(
        self, scenario: Scenario, cycles: Cycles, options: Options, random: np.random.Generator
    ) -> None:
        self._options = options
        self._machine = machine = scenario.machine
        self._placement = Placement(scenario, options, random)
        self._l2s: dict[tuple[str, int], int] = {}
        self.owners: dict[tuple[str, str], int] = {}  # by workload and pool
        self.regions: dict[RegionKey, Region] = {}
        self._rows: dict[tuple[int, rules.Use, Event], int] = {}
        self._books: dict[str, Rulebook] = {}
        self._row_owners: list[int] = []
        self._row_tallies = np.zeros((0, STATES), np.int64)
        self._eviction_tallies = np.zeros((0, len(_EVICTIONS), STATES), np.int64)
        self.check(scenario, cycles)
        l2 = empty_level(machine.l2_sets, machine.l2_ways, str(options.l2_policy), random)
        self.cache = Cache(
            lines=np.zeros(0, records.LINE),
            rules=np.zeros(self._row_tallies.shape, records.RULE),
            evictions=np.zeros(self._eviction_tallies.shape, records.RULE),
            l2=l2,
            llc=empty_level(machine.llc_sets, machine.llc_ways, options.policy, random),
        )

    def check(self, scenario: Scenario, cycles: Cycles) -> None:
        """Refuse a scenario that cannot be simulated, before anything is allocated or changed."""
        for workload in scenario.workloads:
            if not is_contiguous(mask := scenario.cat_mask(workload)):
                raise InputError(f"{workload.name}: cat_mask {format_mask(mask)} has a gap")
        machine, shapes = self._machine, self._shapes(scenario, cycles)
        lines = sum(shape.lines for shape in shapes.values())
        l2_sets = len({*self._l2s, *self._l2_keys(scenario)}) * machine.l2_sets
        llc_sets = _sockets(scenario) * machine.llc_sets
        slots = l2_sets * machine.l2_ways + llc_sets * machine.llc_ways
        turns = sum(cycle.remembered_turns for _, _, cycle in _in_order(scenario, cycles))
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

    def fit(self, scenario: Scenario, cycles: Cycles) -> None:
        """Make room for a scenario's lines, and put its tables, masks and switches in force."""
        for key in self._l2_keys(scenario):
            self._l2s.setdefault(key, len(self._l2s))
        for workload, _, cycle in _in_order(scenario, cycles):
            self.owners.setdefault((workload.name, cycle.pool.name), len(self.owners))
        self.cache = self.cache._replace(
            l2=with_caches(self.cache.l2, len(self._l2s)),
            llc=with_caches(self.cache.llc, _sockets(scenario)),
        )
        self.cache.llc.policy["spare_decay"] = rules.spare_decay(scenario.machine)
        shapes = self._shapes(scenario, cycles)
        if shapes != {key: region.shape for key, region in self.regions.items()}:
            self._grow(scenario, cycles, shapes)
        self._write_rules(scenario, cycles)

    def start_up(self, scenario: Scenario, cycles: Cycles, random: np.random.Generator) -> None:
        """Fill the empty LLC with what a real program leaves in the cores' ways as it starts."""
        machine, llc = scenario.machine, self.cache.llc
        for workload in scenario.workloads:
            table = protocol_of(machine, workload, real=True)
            if machine.ideal_ddio or table.resident_state == MEMORY:
                continue
            chances = np.zeros(len(self.cache.lines))
            for core, own in enumerate(cycles[workload.name]):
                for cycle in own:
                    region = self.regions[cycle.key(workload, core)]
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
            and not any(
                (each["actions"] & codes.UNUSUAL).any() for each in (cache.rules, cache.evictions)
            )
        )

    def l2_of(self, workload: Workload, core: int) -> int:
        return self._l2s[self._l2_key(workload, core)]

    def row_of(self, workload: Workload, stage: Stage) -> int:
        return self._rows[self._row_key(workload, stage)]

    def reset_counts(self) -> None:
        self.cache.rules["fired"] = self.cache.rules["slice_delay_ps"] = 0
        self.cache.evictions["fired"] = 0

    def counts(self) -> dict[tuple[str, str], dict[str, int]]:
        """Each pool's tallies, and its `slice_delay_ps`, since the last reset."""
        sums = np.zeros((len(self.owners), len(Counted) + 1), np.int64)
        for table, tallies, owners in (
            (self.cache.rules, self._row_tallies, np.array(self._row_owners, np.int64)),
            (self.cache.evictions, self._eviction_tallies, np.arange(len(self.owners))),
        ):
            fired = np.nonzero(table["fired"])
            counted = (tallies[fired][:, np.newaxis] & np.array(list(Counted))) != 0
            counts = counted * table["fired"][fired][:, np.newaxis]
            delays_ps = table["slice_delay_ps"][fired]
            np.add.at(sums, owners[fired[0]], np.column_stack([counts, delays_ps]))
        names = [*Counted.__members__, "slice_delay_ps"]
        rows = (dict(zip(names, row, strict=True)) for row in sums.tolist())
        return dict(zip(self.owners, rows, strict=True))

    def llc_lines(self, workload_names: list[str]) -> list[int]:
        """How many lines each workload has in the LLCs."""
        owners = self.cache.lines["owner"][held_lines(self.cache.llc)]
        held = np.bincount(owners, minlength=len(self.owners))
        return [
            sum(int(held[owner]) for (user, _), owner in self.owners.items() if user == name)
            for name in workload_names
        ]

    def _l2_key(self, workload: Workload, core: int) -> tuple[str, int]:
        return workload.name, core // 2 if self._machine.smt else core

    def _l2_keys(self, scenario: Scenario) -> list[tuple[str, int]]:
        return [
            self._l2_key(each, core) for each in scenario.workloads for core in range(each.cores)
        ]

    def _row_key(self, workload: Workload, stage: Stage) -> tuple[int, rules.Use, Event]:
        pool = stage.cycle.pool
        use = self._books[workload.name].use_of(pool)
        return self.owners[workload.name, pool.name], use, stage.event

    def _write_rules(self, scenario: Scenario, cycles: Cycles) -> None:
        """A pool that is no longer used keeps the rules that evict its lines."""
        evictions = _extended(self.cache.evictions, len(self.owners))
        self._eviction_tallies = _extended(self._eviction_tallies, len(self.owners))
        self._rows, self._row_owners = {}, []
        rows: list[Row] = []
        for workload in scenario.workloads:
            book = self._books[workload.name] = Rulebook(scenario, workload, self._options.real)
            for own in {id(own): own for own in cycles[workload.name]}.values():
                for stage in stages_of(own, timed=False):
                    owner, use, _ = key = self._row_key(workload, stage)
                    if key in self._rows:
                        continue
                    self._rows[key] = len(rows)
                    rows += [book.row(use, event) for event in stage.events]
                    self._row_owners += [owner] * len(stage.events)
                    for level, event in enumerate(_EVICTIONS):
                        row = book.row(use, event)
                        evictions[owner, level], self._eviction_tallies[owner, level] = row
        table = np.zeros((len(rows), STATES), records.RULE)
        self._row_tallies = np.zeros(table.shape, np.int64)
        for number, row in enumerate(rows):
            table[number], self._row_tallies[number] = row
        self.cache = self.cache._replace(rules=table, evictions=evictions)

    def _shapes(self, scenario: Scenario, cycles: Cycles) -> dict[RegionKey, Shape]:
        shapes = {key: region.shape for key, region in self.regions.items()}
        for workload, core, cycle in _in_order(scenario, cycles):
            key = cycle.key(workload, core)
            shapes[key] = Shape(*map(max, cycle.shape, shapes.get(key, cycle.shape)))
        return shapes

    def _grow(self, scenario: Scenario, cycles: Cycles, shapes: dict[RegionKey, Shape]) -> None:
        users = {
            cycle.key(each, core): (each, core, cycle.pool)
            for each, core, cycle in _in_order(scenario, cycles)
        }
        lines = zeros(sum(shape.lines for shape in shapes.values()), records.LINE)
        new_numbers = np.zeros(len(self.cache.lines), np.uint32)
        regions, first_line = {}, 0
        for key, shape in shapes.items():
            regions[key] = region = Region(first_line, shape)
            old, part = self.regions.get(key), region.of(lines)
            if old is None or old.shape != shape:
                workload, core, pool = users[key]
                l2_index = self.l2_of(workload, core)
                cpu = workload.cpus[core] if workload.cpus else l2_index
                self._placement.place(part.reshape(-1), workload, pool, key, shape, cpu)
                part["l2_set"] += l2_index * self._machine.l2_sets
                part["llc_set"] += workload.socket * self._machine.llc_sets
                part["owner"] = self.owners[workload.name, pool.name]
            if old is not None:
                part[: old.shape.buffers, : old.shape.lines_each] = old.of(self.cache.lines)
                starts = first_line + np.arange(old.shape.buffers) * shape.lines_each
                old.of(new_numbers)[:] = np.add.outer(starts, np.arange(old.shape.lines_each))
            first_line += shape.lines
        if self.regions:
            renumber_lines(self.cache.l2, new_numbers)
            renumber_lines(self.cache.llc, new_numbers)
        self.regions = regions
        self.cache = self.cache._replace(lines=lines)


def _resident_chances(cycle: Cycle, machine: Machine, inclusive: bool) -> Records:
    """By offset. An inclusive LLC also keeps the lines of a device that a core has touched."""
    pool, touched = cycle.pool, np.zeros(cycle.shape.lines_each, bool)
    for step in pool.steps:
        touched[step.first : step.lines] |= step.event.startswith("core")
    kept = machine.residents if pool.steps[0].event == "device_write" else 1.0
    return np.where(touched, inclusive and pool.io, kept * pool.prefilled)


def _in_order(scenario: Scenario, cycles: Cycles) -> Iterator[tuple[Workload, int, Cycle]]:
    """Every core's pools. The cores' parts of one pool follow each other, as they do in memory."""
    for workload in scenario.workloads:
        cores = cycles[workload.name]
        for index in range(max(map(len, cores))):
            for core, own in enumerate(cores):
                if index < len(own):
                    yield workload, core, own[index]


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


def renumber_lines(level: Level, new_numbers: Records) -> None:
    held = held_slots(level)
    level.slots[held] = level.slots[held] & ~LINE_MASK | new_numbers[held_lines(level)]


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
