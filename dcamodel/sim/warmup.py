"""Deciding when the caches have reached their steady state."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from dcamodel.sim.counters import Counters, Span, added
from dcamodel.sim.regions import cycle_of, data_lines
from dcamodel.sim.simulator import Simulator
from dcamodel.sim.traffic import data_lines_per_packet, lines_per_s
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.units import LINE_BYTES
from dcamodel.spec.workloads import Memory, Network, Storage, Workload

TOLERANCE = 0.002  # on each rate, between one span and the next
NOISE_SIGMAS = 2.0
TIMED_PIECES = 8  # bursts are noisier than independent trials, so a span is cut up to measure that
LEAST_ACCESSES = 50_000  # in a span, so that a drift shows above the noise
MOST_LAP_ACCESSES = 100e6  # a longer lap is cut short, with a warning
PATIENCE_ACCESSES = 60e6  # no further span is begun beyond this
HOPELESS_SCAN = 32  # a scan this many times the caches' size hits too seldom to wait for
BACKLOGGED_LAPS = 3
MINOR_CORE = 0.01  # a core with less than this part of the busiest one's traffic sets no lap


def lap_s(scenario: Scenario) -> float:
    """The time in which every workload goes once through its memory, or else fills the caches."""
    return max(_lap_s(workload, scenario) for workload in scenario.workloads)


def has_timed_queues(scenario: Scenario) -> bool:
    return any(isinstance(each, Network) and each.service for each in scenario.workloads)


def stall_periods_s(scenario: Scenario) -> dict[str, float]:
    """The time from one stall to the next, for each workload that stalls."""
    return {
        workload.name: workload.service.stall_every_s
        for workload in scenario.workloads
        if isinstance(workload, Network) and workload.service and workload.service.stall_s
    }


def first_span_s(simulator: Simulator) -> float:
    """A lap, within limits on the work that it takes."""
    accesses = lap_s(simulator.scenario) * simulator.accesses_per_s
    return min(max(accesses, LEAST_ACCESSES), MOST_LAP_ACCESSES) / simulator.accesses_per_s


def warm_up(simulator: Simulator, advance: Callable[[float, int], list[Span]]) -> bool:
    """Run spans that double in length until two agree. Returns whether they did.

    `advance` runs the simulator for some seconds, cut into some pieces.
    """
    piece_count = TIMED_PIECES if has_timed_queues(simulator.scenario) else 1
    earlier = advance(first_span_s(simulator), 1)[0].workloads
    while True:
        held_before, span_s = simulator.llc_lines().values(), simulator.now_s
        spans = [span.workloads for span in advance(span_s, piece_count)]
        pieces = list(zip(*spans, strict=True))  # by workload
        later = tuple(added(own, name="", seconds=span_s) for own in pieces)
        held = simulator.llc_lines().values()
        if all(map(_agree, earlier, later, pieces)) and all(
            map(_stopped_filling, later, held_before, held)
        ):
            return True
        if simulator.now_s * simulator.accesses_per_s > PATIENCE_ACCESSES:
            return False
        earlier = later


def start_backlogged(simulator: Simulator) -> None:
    """Fill the timed queues, and slow their cores until the caches are as a backlog leaves them.

    One burst into empty caches would mostly hit, and drain before the misses could sustain it.
    """

    def slowed(workload: Workload) -> Workload:
        if not isinstance(workload, Network) or not workload.service:
            return workload
        cost_s = max(workload.service.cost_s, workload.cores / workload.packets_per_s)
        return replace(workload, service=replace(workload.service, cost_s=cost_s))

    scenario = simulator.scenario
    if has_timed_queues(scenario):
        simulator.update(Scenario(scenario.machine, tuple(map(slowed, scenario.workloads))))
        simulator.fill_rings()
        simulator.advance(BACKLOGGED_LAPS * first_span_s(simulator))
        simulator.update(scenario)


def _lap_s(workload: Workload, scenario: Scenario) -> float:
    machine = scenario.machine
    l2_lines = workload.cores * machine.l2_sets * machine.l2_ways
    cache_lines = machine.llc_sets * machine.llc_ways + l2_lines
    if isinstance(workload, Storage):
        return workload.cores * workload.queue_depth * workload.block_bytes / workload.bytes_per_s
    lines = data_lines(workload) * workload.cores
    sequential = isinstance(workload, Memory) and workload.pattern == "sequential"
    if not sequential or lines > HOPELESS_SCAN * cache_lines:
        lines = min(lines, cache_lines)  # filling the caches is enough
    if isinstance(workload, Memory):
        return lines / lines_per_s(workload)
    data_lap_s = lines / (data_lines_per_packet(workload) * workload.packets_per_s) if lines else 0
    return max(data_lap_s, *_core_laps_s(workload))


def _core_laps_s(workload: Network) -> Iterator[float]:
    cores, service = workload.core_queues(), workload.service
    busiest = max(queues.share for queues in cores)
    for queues in cores:
        if queues.share < MINOR_CORE * busiest:
            continue
        buffers = cycle_of(workload, queues).buffers
        interval_s = 1 / (workload.packets_per_s * queues.share)
        yield buffers * interval_s
        if service:
            yield buffers * service.cost_s  # longer under overload
            yield service.burst * interval_s if service.arrivals == "bursts" else 0.0
            yield service.stall_every_s if service.stall_s else 0.0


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


def _agree(earlier: Counters, later: Counters, pieces: Sequence[Counters]) -> bool:
    by_rate = zip(_rates(earlier), _rates(later), *map(_rates, pieces), strict=True)
    for (part, whole), (later_part, later_whole), *piece_rates in by_rate:
        if bool(whole) != bool(later_whole):
            return False
        if whole:
            pooled = min(1.0, (part + later_part) / (whole + later_whole))
            variance = max(pooled * (1 - pooled), _variance_per_event(piece_rates))
            noise = math.sqrt(variance * (1 / whole + 1 / later_whole))
            if abs(part / whole - later_part / later_whole) > TOLERANCE + NOISE_SIGMAS * noise:
                return False
    return True


def _variance_per_event(pieces: Sequence[tuple[float, float]]) -> float:
    """From the steps between successive pieces, so that a steady drift does not pass for noise."""
    steps = [
        (part / whole - next_part / next_whole) ** 2 / (1 / whole + 1 / next_whole)
        for (part, whole), (next_part, next_whole) in pairwise(pieces)
        if whole and next_whole
    ]
    return sum(steps) / len(steps) if steps else 0.0


def _stopped_filling(span: Counters, held_before: int, held: int) -> bool:
    """Rates can hold still for long while a trickle of victims fills the LLC."""
    arrivals = span.l2_misses + span.device_writes
    return abs(held - held_before) <= TOLERANCE * arrivals + NOISE_SIGMAS * math.sqrt(held)
