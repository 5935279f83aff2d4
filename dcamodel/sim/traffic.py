"""From workloads to the kernel's cores and stages, carrying queues over when a scenario changes."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dcamodel.base.units import LINE_BYTES
from dcamodel.sim.cycles import Core, Cycle, Stage, sweep_part, ticks_per_unit
from dcamodel.sim.hierarchy import Hierarchy
from dcamodel.sim.kernel import codes, records
from dcamodel.sim.kernel.records import Record, Records, Traffic
from dcamodel.sim.options import Options
from dcamodel.spec.machine import dram
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network, Service, Storage

Settings = dict[str, Any]  # some fields of a CORE or a STAGE

MOST_LINES_AT_ONCE = 16
SETS_PER_LINE_AT_ONCE = 256  # keeps a step far smaller than a way, so that cores interleave finely
SHUFFLED_PART = 4  # the default window is a quarter of the free buffers


class _Running(NamedTuple):
    """One core, and its parts of the kernel's arrays."""

    core: Core
    record: Record
    stage_records: Records
    turns: dict[Hashable, Records]  # by `_identity`
    arrived_s: Records


class Sources:
    """Every core's stream of accesses."""

    def __init__(self, options: Options, random: np.random.Generator) -> None:
        self._options = options
        self._random = random
        self._running: dict[tuple[str, int], _Running] = {}
        self._dram = np.zeros(1, records.DRAM)
        self._stall_phase = random.random()

    def build(
        self, scenario: Scenario, cores: Sequence[Core], hierarchy: Hierarchy, now_s: float
    ) -> Traffic:
        """The traffic for a scenario, carrying on from the traffic built before."""
        machine = scenario.machine
        pools = [cycle for core in cores for cycle in core.cycles]
        core_records = np.zeros(len(cores), records.CORE)
        for core, record in zip(cores, core_records, strict=True):
            _fill(record, self._core_settings(machine, core))
        stages = _Parts(sum(len(core.stages) for core in cores), records.STAGE)
        turns = _Parts(sum(cycle.remembered_turns for cycle in pools), records.TURN)
        arrived_s = _Parts(core_records["ring"].sum(), np.dtype(float))
        sizes, first_sizes = _size_table(pools)
        before, self._running = self._running, {}
        for core, record in zip(cores, core_records, strict=True):
            record["workload"], record["l2"] = core.workload_index, hierarchy.l2_of(core)
            record["first_arrival"] = arrived_s.used
            record["stage_bounds"] = [
                stages.used + sum(stage.phase < bound for stage in core.stages)
                for bound in range(4)
            ]
            own_stages, own_turns, first_turns = stages.take(len(core.stages)), {}, {}
            for cycle in core.cycles:
                first_turns[id(cycle)] = turns.used if cycle.remembered_turns else records.NO_TURNS
                own_turns[_identity(cycle)] = turns.take(cycle.remembered_turns)
            for stage, stage_record in zip(core.stages, own_stages, strict=True):
                _fill(stage_record, self._stage_settings(machine, hierarchy, core, stage))
                stage_record["first_turn"] = first_turns[id(stage.cycle)]
                stage_record["first_size"] = first_sizes[stage.cycle.pool.sizes]
            new = _Running(core, record, own_stages, own_turns, arrived_s.take(record["ring"]))
            self._resume(new, before.get((core.workload.name, core.number)), now_s)
            self._running[core.workload.name, core.number] = new
        self._dram["peak_lines_per_s"] = machine.memory_peak_bytes_per_s / LINE_BYTES
        self._dram["idle_latency_s"] = machine.memory_latency_s
        self._dram["llc_latency_s"] = machine.llc_latency_s
        self._dram["most_load"], self._dram["queueing"] = dram.MOST_LOAD, dram.QUEUEING
        self._dram["queueing_power"] = dram.QUEUEING_POWER
        leaves = 1 << (len(cores) - 1).bit_length()
        return Traffic(
            cores=core_records,
            stages=stages.whole,
            turns=turns.whole,
            arrived_s=arrived_s.whole,
            sizes=sizes,
            due=np.array([(math.inf, 0)] * 2 * leaves, records.DUE),
            accesses=np.zeros(max(map(_most_accesses, self._running.values())), records.ACCESS),
            totals=np.zeros(len(scenario.workloads), records.TOTALS),
            latencies=np.zeros((len(scenario.workloads), records.LATENCY_BINS), np.int64),
            dram=self._dram,
        )

    def _core_settings(self, machine: Machine, core: Core) -> Settings:
        workload = core.workload
        ticks_per_s = workload.work_per_s * ticks_per_unit(workload)
        if isinstance(workload, Network):
            settings = {"ticks_at_once": 1, "interval_s": 1 / (ticks_per_s * core.share)}
            if workload.service:
                phase = (self._stall_phase + core.number / workload.cores) % 1
                settings |= _service_settings(workload.service, workload.rx_slots, phase)
            return settings
        lines = min(MOST_LINES_AT_ONCE, max(1, machine.llc_sets // SETS_PER_LINE_AT_ONCE))
        settings = {
            "ticks_at_once": lines,
            "interval_s": lines * workload.cores / ticks_per_s,
            "slows_down": self._options.slow_down,
            "miss_overlap": workload.misses_in_flight,
        }
        if isinstance(workload, Memory):
            line_s = LINE_BYTES * workload.cores / (workload.bandwidth_limit or math.inf)
            settings.update(paced=True, dirties=workload.access == "write", dram_line_s=line_s)
        return settings

    def _stage_settings(
        self, machine: Machine, hierarchy: Hierarchy, core: Core, stage: Stage
    ) -> Settings:
        workload, cycle, pool = core.workload, stage.cycle, stage.cycle.pool
        region = hierarchy.regions[core.key(cycle)]
        free_buffers, window = cycle.shape.buffers - cycle.queued, self._options.shuffle_window
        if window is None:
            # In a fixed order, lines stop migrating out of an inclusive LLC's DDIO ways.
            window = free_buffers // SHUFFLED_PART if machine.inclusive else 0
        in_order = not (pool.random or window * pool.reordered or isinstance(workload, Storage))
        writes = stage.event.name == "device_write"
        settings = {
            "row": hierarchy.row_of(core, stage),
            "first": stage.first,
            "end": stage.end,
            "device_write": writes,
            "inbound": writes and pool.role == "payload",
            "starts": stage.starts,
            "pace": pool.uses,
            "first_line": region.first_line,
            "pitch": region.shape.lines_each,
            "ahead": region.shape.lines_each * in_order,
            "buffers": cycle.shape.buffers,
            "random": pool.random,
            "free_buffers": free_buffers,
            "shuffle_window": window * pool.reordered,
            "sizes": len(pool.sizes),
        }
        if isinstance(workload, Storage):
            settings["sweep_every"] = ticks = ticks_per_unit(workload) / pool.uses
            settings["pace"] = cycle.shape.lines_each / (ticks * sweep_part(core.cycles))
        return settings

    def _resume(self, new: _Running, old: _Running | None, now_s: float) -> None:
        """A core whose ring changes starts again with empty queues, and so does a changed pool."""
        core, record = new.core, new.record
        if old is not None and old.record["ring"] == record["ring"]:
            _fill(record, {name: old.record[name] for name in records.CORE_PROGRESS})
            new.arrived_s[:] = old.arrived_s
            progress = dict(zip(map(_place, old.core.stages), old.stage_records, strict=True))
            # What is left of the wait for the next arrival scales with the rate.
            if record["interval_s"] != old.record["interval_s"]:
                stretch = record["interval_s"] / old.record["interval_s"]
                record["next_arrival_s"] = now_s + (record["next_arrival_s"] - now_s) * stretch
        else:
            progress = {}
            self._start(core, record, now_s)
        changed = {_identity(stage.cycle) for stage in core.stages if _place(stage) not in progress}
        for identity, turns in new.turns.items():
            if old is None or identity in changed:
                turns["buffer"] = np.arange(len(turns))
            else:
                turns[:] = old.turns[identity]
        for stage, stage_record in zip(core.stages, new.stage_records, strict=True):
            if _identity(stage.cycle) not in changed:
                before = progress[_place(stage)]
                _fill(stage_record, {name: before[name] for name in records.STAGE_PROGRESS})
            elif stage.cycle.pool.random and not stage.cycle.remembered_turns:
                stage_record["waits_until"] = record["arrived"]  # it follows no earlier step
            else:
                stage_record["waits_until"] = record["arrived"] + stage.lag

    def _start(self, core: Core, record: Record, now_s: float) -> None:
        record["random_state"] = self._random.integers(1 << 63)
        phase = (core.number + 0.5) / core.workload.cores  # the cores take evenly spaced turns
        if record["arrivals"] == codes.POISSON:
            phase = self._random.exponential(record["burst"])
        record["next_arrival_s"] = now_s + phase * record["interval_s"]
        record["next_work_s"] = math.inf
        record["burst_left"] = record["burst"]
        record["queue_seen_s"] = now_s


class _Parts:
    """An array that is handed out piece by piece."""

    def __init__(self, length: int, dtype: np.dtype[Any]) -> None:
        self.whole, self.used = np.zeros(length, dtype), 0

    def take(self, length: int) -> Records:
        self.used += length
        return self.whole[self.used - length : self.used]


def _fill(record: Record, settings: Settings) -> None:
    for field, value in settings.items():
        record[field] = value


def _identity(cycle: Cycle) -> Hashable:
    """A pool keeps its queues as long as this stays the same."""
    pool, turns = cycle.pool, cycle.remembered_turns
    size = cycle.shape.buffers if turns else cycle.shape
    return pool.name, cycle.number, pool.uses, pool.random, turns, size, cycle.queued


def _place(stage: Stage) -> Hashable:
    """Stages with the same place have made the same progress."""
    return _identity(stage.cycle), stage.lag, stage.phase


def _size_table(cycles: list[Cycle]) -> tuple[Records, dict[Hashable, int]]:
    """Every pool's sizes with their cumulative chances, and where each list of them starts."""
    rows: list[tuple[float, int]] = []
    starts: dict[Hashable, int] = {}
    for sizes in dict.fromkeys(cycle.pool.sizes for cycle in cycles):
        starts[sizes] = len(rows)
        size_bytes, chances = zip(*sizes, strict=True)
        rows += zip(np.cumsum(chances), map(math.ceil, size_bytes), strict=True)
    return np.array(rows, records.SIZE), starts


def _service_settings(service: Service, ring: int, stall_phase: float) -> Settings:
    return {
        "ring": ring,
        "arrivals": codes.UNIFORM if service.arrivals == "uniform" else codes.POISSON,
        "burst": service.burst if service.arrivals == "bursts" else 1,
        "batch": min(service.batch, ring),
        "cost_s": service.cost_s,
        "batch_cost_s": service.batch_cost_s,
        "stall_s": service.stall_s,
        "stall_every_s": service.stall_every_s,
        "stall_phase_s": stall_phase * service.stall_every_s,
        "miss_overlap": service.miss_overlap,
    }


def _most_accesses(running: _Running) -> int:
    """In one step. The kernel checks no bounds, so this must cover every kind of step."""
    stages, total = running.stage_records, 1
    for stage, in_tick in zip(running.core.stages, 2 * (np.ceil(stages["pace"]) + 1), strict=True):
        # A batch taken before a change of scenario may be as long as the ring.
        batch = running.record["ring"] * (stage.phase == codes.ON_HANDOVER)
        total += int(in_tick) * int(max(batch, running.record["ticks_at_once"]))
    return total
