"""From workloads to the kernel's cores, carrying queues over when the scenario changes."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from dcamodel.sim.hierarchy import Region
from dcamodel.sim.kernel import codes, records
from dcamodel.sim.kernel.records import Record, Records, Traffic
from dcamodel.sim.regions import RegionKey, cycle_of, data_lines
from dcamodel.spec.machine import Machine
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.units import LINE_BYTES
from dcamodel.spec.workloads import (
    Memory,
    Network,
    Service,
    Storage,
    Workload,
    lines_in,
    touched_lines,
)

Settings = dict[str, Any]  # some fields of a CORE

MOST_STEP_LINES = 16
SETS_PER_STEP_LINE = 256  # keeps a step far smaller than a way, so that cores interleave finely
SHUFFLED_PART = 4  # the default window is a quarter of the free buffers
# A core whose cycle changes in one of these starts again with empty queues.
_CYCLE_FIELDS = ("kind", "buffers", "touch_lag", "send_lag", "ring")


class Sources:
    """Every core's stream of accesses."""

    def __init__(self, shuffle_window: int | None, random: np.random.Generator) -> None:
        self._shuffle_window = shuffle_window
        self._random = random
        self._running: dict[tuple[str, int], tuple[Record, Records]] = {}
        self._dram = np.zeros(1, records.DRAM)
        self._stall_phase = random.random()

    def build(
        self, scenario: Scenario, regions: Mapping[RegionKey, Region], now_s: float
    ) -> Traffic:
        """The traffic for a scenario, carrying on from the traffic built before."""
        keys, cores, sizes = self._describe(scenario, regions)
        turn_counts = cores["buffers"] * (cores["kind"] != codes.STORAGE)
        cores["first_turn"] = np.cumsum(turn_counts) - turn_counts
        turns = np.zeros(turn_counts.sum(), records.TURN)
        running = {}
        for key, core, count in zip(keys, cores, turn_counts, strict=True):
            own_turns = turns[core["first_turn"] :][:count]
            # A workload's cores take evenly spaced turns.
            phase = (key[1] + 0.5) / scenario.workloads[core["workload"]].cores
            self._resume(core, own_turns, self._running.get(key), now_s, phase)
            running[key] = core, own_turns
        self._running = running
        machine = scenario.machine
        self._dram["peak_lines_per_s"] = machine.memory_peak_bytes_per_s / LINE_BYTES
        self._dram["idle_latency_s"] = machine.memory_latency_s
        self._dram["llc_latency_s"] = machine.llc_latency_s
        return Traffic(
            cores=cores,
            turns=turns,
            sizes=sizes,
            due=schedule(cores),
            accesses=np.zeros(_most_accesses_in_a_step(cores), records.ACCESS),
            totals=np.zeros(len(scenario.workloads), records.TOTALS),
            latencies=np.zeros((len(scenario.workloads), records.LATENCY_BINS), np.int64),
            dram=self._dram,
        )

    def _describe(
        self, scenario: Scenario, regions: Mapping[RegionKey, Region]
    ) -> tuple[list[tuple[str, int]], Records, Records]:
        keys: list[tuple[str, int]] = []
        sizes: list[tuple[float, int]] = []
        cores = np.zeros(sum(workload.cores for workload in scenario.workloads), records.CORE)
        for index, workload in enumerate(scenario.workloads):
            for number, settings in enumerate(self._settings(workload, scenario.machine)):
                core = cores[len(keys)]
                keys.append((workload.name, number))
                core["workload"], core["first_size"] = index, len(sizes)
                core["cpu_event"] = codes.CPU_READ if workload.access == "read" else codes.CPU_WRITE
                for field, value in settings.items():
                    core[field] = value
                if io := regions.get(RegionKey(workload.name, number, "io")):
                    core["first_buffer_line"] = io.first_line
                    core["buffer_pitch"] = io.shape.lines_each
                if data := regions.get(RegionKey(workload.name, number, "data")):
                    core["first_data_line"] = data.first_line
            if isinstance(workload, Network):
                size_bytes, chances = zip(*workload.packet_sizes, strict=True)
                sizes += zip(np.cumsum(chances), size_bytes, strict=True)
        return keys, cores, np.array(sizes, records.SIZE)

    def _settings(self, workload: Workload, machine: Machine) -> Iterator[Settings]:
        if isinstance(workload, Network):
            return self._network_settings(workload, machine)
        step_lines = min(MOST_STEP_LINES, max(1, machine.llc_sets // SETS_PER_STEP_LINE))
        settings: Settings = {
            "step_lines": step_lines,
            "interval_s": step_lines * workload.cores / lines_per_s(workload),
        }
        if isinstance(workload, Storage):
            settings |= {
                "kind": codes.STORAGE,
                "buffers": workload.queue_depth,
                "block_bytes": workload.block_bytes,
                "touch_lag": lines_in(workload.block_bytes),
                "touched_lines": touched_lines(workload.touch),
            }
        else:
            at_random = workload.pattern == "random"
            settings["kind"] = codes.RANDOM_MEMORY if at_random else codes.SEQUENTIAL_MEMORY
            settings["data_lines"] = data_lines(workload)
        return iter([settings] * workload.cores)

    def _network_settings(self, workload: Network, machine: Machine) -> Iterator[Settings]:
        packets_per_s = workload.packets_per_s
        for number, queues in enumerate(workload.core_queues()):
            cycle = cycle_of(workload, queues)
            window = self._shuffle_window
            if window is None:
                # In a fixed order, lines stop migrating out of an inclusive LLC's DDIO ways.
                free_buffers = cycle.buffers - cycle.send_lag
                window = free_buffers // SHUFFLED_PART if machine.inclusive else 0
            settings: Settings = {
                **cycle._asdict(),
                "kind": codes.FIXED_QUEUES,
                "interval_s": 1 / (packets_per_s * queues.share),
                "touched_lines": touched_lines(workload.touch),
                "receives": workload.mode != "transmit",
                "sends": workload.mode != "receive",
                "sweeps": machine.sweeper,
                "shuffle_window": window,
                "sizes": len(workload.packet_sizes),
                "data_lines": data_lines(workload),
                "data_lines_per_packet": data_lines_per_packet(workload),
            }
            if workload.service:
                phase = (self._stall_phase + number / workload.cores) % 1
                settings |= _service_settings(workload.service, workload.rx_ring, phase)
            yield settings

    def _resume(
        self,
        core: Record,
        turns: Records,
        before: tuple[Record, Records] | None,
        now_s: float,
        phase: float,
    ) -> None:
        if before is not None and all(before[0][name] == core[name] for name in _CYCLE_FIELDS):
            old, turns[:] = before
            for name in records.CORE_PROGRESS:
                core[name] = old[name]
            # What is left of the wait for the next arrival scales with the rate.
            if core["interval_s"] != old["interval_s"]:
                stretch = core["interval_s"] / old["interval_s"]
                core["next_arrival_s"] = now_s + (old["next_arrival_s"] - now_s) * stretch
            return
        turns["buffer"] = np.arange(len(turns))
        core["random_state"] = self._random.integers(1 << 63)
        if core["arrivals"] == codes.POISSON:
            phase = self._random.exponential(core["burst"])
        core["next_arrival_s"] = now_s + phase * core["interval_s"]
        core["next_work_s"] = math.inf
        core["burst_left"] = core["burst"]
        core["queue_seen_s"] = now_s


def schedule(cores: Records) -> Records:
    """The cores in order of their next steps, which is a valid heap."""
    due = np.zeros(len(cores), records.DUE)
    due["time_s"] = np.minimum(cores["next_arrival_s"], cores["next_work_s"])
    due["core"] = np.arange(len(cores))
    return due[np.argsort(due["time_s"], kind="stable")]


def lines_per_s(workload: Storage | Memory) -> float:
    if isinstance(workload, Memory):
        return workload.bytes_per_s / LINE_BYTES
    return workload.bytes_per_s / workload.block_bytes * lines_in(workload.block_bytes)


def data_lines_per_packet(workload: Network) -> float:
    return workload.app_lines_per_packet if workload.app_working_set_bytes else 0.0


def accesses_per_s(workload: Workload) -> float:
    """Line accesses by the devices and the cores, if no packet is dropped."""
    if isinstance(workload, Memory):
        return lines_per_s(workload)
    touched = touched_lines(workload.touch)
    if isinstance(workload, Storage):
        return lines_per_s(workload) * (1 + min(1, touched / lines_in(workload.block_bytes)))
    device_passes = 2 if workload.mode == "forward" else 1
    per_packet = sum(
        chance * (device_passes * lines_in(size) + min(touched, lines_in(size)))
        for size, chance in workload.packet_sizes
    )
    return workload.packets_per_s * (per_packet + data_lines_per_packet(workload))


def _service_settings(service: Service, ring: int, stall_phase: float) -> Settings:
    return {
        "kind": codes.TIMED_QUEUES,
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


def _most_accesses_in_a_step(cores: Records) -> int:
    """The kernel checks no bounds, so this must cover every kind of step."""
    one_packet = 6 + np.ceil(cores["data_lines_per_packet"])
    # A batch taken before a change of scenario may be as long as the ring.
    return int((one_packet + 2 * cores["ring"] + 3 * cores["step_lines"]).max()) + 1
