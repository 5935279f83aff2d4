"""Deciding when the caches have reached their steady state."""

import math
from collections.abc import Callable, Iterator

from dcamodel.sim.counters import Counters, Span
from dcamodel.sim.regions import cycle_of, data_lines
from dcamodel.sim.simulator import Simulator
from dcamodel.sim.traffic import data_lines_per_packet, lines_per_s
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.units import LINE_BYTES
from dcamodel.spec.workloads import Memory, Network, Storage, Workload

TOLERANCE = 0.002  # on each rate, between one span and the next
NOISE_SIGMAS = 2.0
LEAST_ACCESSES = 50_000  # in a span, so that a drift shows above the noise
MOST_LAP_ACCESSES = 100e6  # a longer lap is cut short, with a warning
PATIENCE_ACCESSES = 60e6  # no further span is begun beyond this
CACHE_FILLS = 8  # a working set far larger than the caches is steady after this many
MINOR_CORE = 0.01  # a core with less than this part of the busiest one's traffic sets no lap


def lap_s(scenario: Scenario) -> float:
    """The time in which every workload goes once through its memory."""
    return max(_lap_s(workload, scenario) for workload in scenario.workloads)


def first_span_s(simulator: Simulator) -> float:
    """A lap, within limits on the work that it takes."""
    accesses = lap_s(simulator.scenario) * simulator.accesses_per_s
    return min(max(accesses, LEAST_ACCESSES), MOST_LAP_ACCESSES) / simulator.accesses_per_s


def warm_up(simulator: Simulator, advance: Callable[[float], Span]) -> bool:
    """Run spans that double in length until two agree. Returns whether they did."""
    earlier = advance(first_span_s(simulator))
    while True:
        held_before = simulator.llc_lines()
        later = advance(simulator.now_s)
        held = simulator.llc_lines()
        if all(
            _agree(before, after) and _stopped_filling(after, held_before[name], held[name])
            for name, before, after in zip(held, earlier.workloads, later.workloads, strict=True)
        ):
            return True
        if simulator.now_s * simulator.accesses_per_s > PATIENCE_ACCESSES:
            return False
        earlier = later


def _lap_s(workload: Workload, scenario: Scenario) -> float:
    machine = scenario.machine
    cache_lines = machine.llc_sets * machine.llc_ways + machine.l2_sets * machine.l2_ways
    if isinstance(workload, Storage):
        return workload.cores * workload.queue_depth * workload.block_bytes / workload.bytes_per_s
    lines = min(data_lines(workload), CACHE_FILLS * cache_lines) * workload.cores
    if isinstance(workload, Memory):
        return lines / lines_per_s(workload)
    packets = max(_core_laps(workload))
    if lines:
        packets = max(packets, lines / data_lines_per_packet(workload))
    stall_period_s = workload.service.stall_every_s if workload.service else 0.0
    return max(packets / workload.packets_per_s, stall_period_s)


def _core_laps(workload: Network) -> Iterator[float]:
    """Each core's lap, in packets over all cores."""
    cores = workload.core_queues()
    busiest = max(queues.share for queues in cores)
    for queues in cores:
        if queues.share >= MINOR_CORE * busiest:
            yield cycle_of(workload, queues).buffers / queues.share


def _rates(counters: Counters) -> list[tuple[float, float]]:
    """The parts and wholes of the rates that must hold still."""
    return [
        (counters.full_write_hits, counters.full_writes),
        (counters.device_read_misses, counters.device_reads),
        (counters.io_touch_misses, counters.io_touches),
        (counters.l2_misses, counters.l2_references),
        (counters.llc_misses, counters.l2_misses),
        (counters.memory_write_bytes / LINE_BYTES, counters.line_accesses),
        (counters.dropped, counters.dropped + counters.packets),
    ]


def _agree(earlier: Counters, later: Counters) -> bool:
    for (part, whole), (later_part, later_whole) in zip(
        _rates(earlier), _rates(later), strict=True
    ):
        if whole and later_whole:
            pooled = min(1.0, (part + later_part) / (whole + later_whole))
            noise = math.sqrt(pooled * (1 - pooled) * (1 / whole + 1 / later_whole))
            if abs(part / whole - later_part / later_whole) > TOLERANCE + NOISE_SIGMAS * noise:
                return False
        elif later_whole or whole:
            return False
    return True


def _stopped_filling(span: Counters, held_before: int, held: int) -> bool:
    """Rates can hold still for long while a trickle of victims fills the LLC."""
    arrivals = span.l2_misses + span.device_writes
    return abs(held - held_before) <= TOLERANCE * arrivals + NOISE_SIGMAS * math.sqrt(held)
