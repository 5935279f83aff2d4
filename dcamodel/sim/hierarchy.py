"""The caches and every line that can be in them, kept intact as the scenario changes."""

import os
from typing import NamedTuple

import numpy as np

from dcamodel.sim import levels, rules
from dcamodel.sim.kernel import codes, records
from dcamodel.sim.kernel.records import Cache, Records
from dcamodel.sim.options import Options
from dcamodel.sim.placement import Placement
from dcamodel.sim.regions import RegionKey, Shape, regions_of
from dcamodel.spec.errors import InputError
from dcamodel.spec.masks import format_mask, is_contiguous
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.units import format_bytes
from dcamodel.spec.workloads import Memory

OWNERS_PER_WORKLOAD = 2  # its I/O lines, then its other lines
MOST_NUMBERED = 1 << 32  # lines and sets have 32-bit numbers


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
        self._workloads: dict[str, int] = {}
        self._l2s: dict[tuple[str, int], int] = {}
        self.regions: dict[RegionKey, Region] = {}
        self.check(scenario)
        self.cache = Cache(
            lines=np.zeros(0, records.LINE),
            rules=np.zeros((0, codes.EVENTS, codes.STATES), records.RULE),
            l2=levels.empty_level(0, machine.l2_ways, options.l2_policy, random),
            llc=levels.empty_level(machine.llc_sets, machine.llc_ways, options.policy, random),
        )

    def owners(self, workload: str) -> slice:
        first = self._workloads[workload] * OWNERS_PER_WORKLOAD
        return slice(first, first + OWNERS_PER_WORKLOAD)

    def check(self, scenario: Scenario) -> None:
        """Refuse a scenario that cannot be simulated, before anything is allocated or changed."""
        for workload in scenario.workloads:
            if not is_contiguous(mask := scenario.cat_mask(workload)):
                raise InputError(f"{workload.name}: cat_mask {format_mask(mask)} has a gap")
        machine, shapes = self._machine, self._shapes(scenario)
        lines = sum(shape.lines for shape in shapes.values())
        l2_sets = len({key[:2] for key in shapes}) * machine.l2_sets
        slots = l2_sets * machine.l2_ways + machine.llc_sets * machine.llc_ways
        size_bytes = (
            lines * records.LINE.itemsize
            + slots * records.SLOT.itemsize
            + sum(shape.buffers for shape in shapes.values()) * records.TURN.itemsize
        )
        if max(lines, l2_sets) >= MOST_NUMBERED:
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
            "Scale the caches and the workloads down together, or use predict"
        )

    def fit(self, scenario: Scenario) -> None:
        """Make room for a scenario's lines, and put its masks and switches in force."""
        for workload in scenario.workloads:
            self._workloads.setdefault(workload.name, len(self._workloads))
        shapes = self._shapes(scenario)
        if shapes != {key: region.shape for key, region in self.regions.items()}:
            self._grow(scenario, shapes)
        tables = _extended(self.cache.rules, len(self._workloads) * OWNERS_PER_WORKLOAD)
        machine = scenario.machine
        for workload in scenario.workloads:
            io_table = rules.io_table(machine, isinstance(workload, Memory) or workload.ddio)
            tables[self.owners(workload.name)] = [
                rules.compile_rules(table, machine, scenario.cat_mask(workload))
                for table in (io_table, rules.data_table(machine))
            ]
        self.cache = self.cache._replace(rules=tables)

    def llc_lines(self, workload_names: list[str]) -> list[int]:
        """How many lines each workload has in the LLC."""
        owners = self.cache.lines["owner"][levels.held_lines(self.cache.llc)]
        held = np.bincount(owners, minlength=len(self.cache.rules))
        return [int(held[self.owners(name)].sum()) for name in workload_names]

    def _shapes(self, scenario: Scenario) -> dict[RegionKey, Shape]:
        shapes = {key: region.shape for key, region in self.regions.items()}
        for workload in scenario.workloads:
            for key, shape in regions_of(workload):
                shapes[key] = Shape(*map(max, shape, shapes.get(key, shape)))
        return shapes

    def _grow(self, scenario: Scenario, shapes: dict[RegionKey, Shape]) -> None:
        workloads = {workload.name: workload for workload in scenario.workloads}
        lines = levels.zeros(sum(shape.lines for shape in shapes.values()), records.LINE)
        regions, first_line = {}, 0
        for key, shape in shapes.items():
            regions[key] = region = Region(first_line, shape)
            first_line += shape.lines
            old, part = self.regions.get(key), region.of(lines)
            if old is None or old.shape != shape:
                workload = workloads[key.workload]
                l2_index = self._l2s.setdefault((key.workload, key.core), len(self._l2s))
                cpu = workload.cpus[key.core] if workload.cpus else l2_index
                self._placement.place(part.reshape(-1), workload, key, shape, cpu)
                part["l2_set"] += l2_index * self._machine.l2_sets
                part["owner"] = self.owners(key.workload).start + (key.kind == "data")
            if old is not None:
                part[: old.shape.buffers, : old.shape.lines_each] = old.of(self.cache.lines)
        l2 = levels.with_sets(self.cache.l2, len(self._l2s) * self._machine.l2_sets)
        if self.regions:
            for level, name, held in (
                (l2, "l2", codes.IN_L2),
                (self.cache.llc, "llc", codes.IN_LLC),
            ):
                numbers = np.flatnonzero(lines["state"] & held)
                sets, ways = lines[f"{name}_set"][numbers], lines[f"{name}_way"][numbers]
                levels.renumber_lines(level, sets, ways, numbers)
        self.regions = regions
        self.cache = self.cache._replace(lines=lines, l2=l2)


def _installed_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _extended(array: Records, length: int) -> Records:
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
