"""Deciding when the caches have reached their steady state."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from dcamodel.base.units import LINE_BYTES
from dcamodel.sim.counters import Counters, Span, added
from dcamodel.sim.cycles import Cycle, cores_of, service_of
from dcamodel.sim.rules import spare_decay
from dcamodel.sim.simulator import Simulator
from dcamodel.sim.traffic import MOST_LINES_AT_ONCE
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network, Workload

TOLERANCE = 0.002  # on each rate, between one span and the next
PACE_TOLERANCE = 0.02
NOISE_SIGMAS = 2.0
TIMED_PIECES = 8  # bursts are noisier than independent trials, so a span is cut up to measure that
LEAST_ACCESSES = 50_000  # in a span, so that a drift shows above the noise
MOST_LAP_ACCESSES = 100e6  # a longer lap is cut short, with a warning
PATIENCE_ACCESSES = 60e6  # no further span is begun beyond this
LEAST_SPARE_LAPS = 120
SPARE_PATIENCE_ACCESSES = 400e6
HOPELESS_SCAN = 32  # a scan this many times the caches' size hits too seldom to wait for
BACKLOGGED_LAPS = 3
MINOR_CORE = 0.01  # a core with less than this part of the busiest one's traffic sets no lap


def lap_s(scenario: Scenario) -> float:
    """The time in which every workload goes once through its memory, or else fills the caches."""
    return max(lap for _, lap in _pool_laps_s(scenario))


def has_timed_queues(scenario: Scenario) -> bool:
    return any(map(service_of, scenario.workloads))


def stall_periods_s(scenario: Scenario) -> dict[str, float]:
    """The time from one stall to the next, for each workload that stalls."""
    services = {each.name: service_of(each) for each in scenario.workloads}
    return {name: own.stall_every_s for name, own in services.items() if own and own.stall_s}


def first_span_s(simulator: Simulator) -> float:
    """A lap, within limits on the work that it takes."""
    accesses = lap_s(simulator.scenario) * simulator.accesses_per_s
    return min(max(accesses, LEAST_ACCESSES), MOST_LAP_ACCESSES) / simulator.accesses_per_s


def warm_up(simulator: Simulator, advance: Callable[[float, int], list[Span]]) -> bool:
    """Run spans that double in length until two agree. Returns whether they did.

    `advance` runs the simulator for some seconds, cut into some pieces.
    """
    piece_count = TIMED_PIECES if has_timed_queues(simulator.scenario) else 1
    first = advance(first_span_s(simulator), 1)[0]
    if filling_s := _spare_filling_s(simulator):
        first = advance(first.seconds, 1)[0]  # the first lap's misses say nothing
        if first.total.ddio_misses:
            affordable_s = SPARE_PATIENCE_ACCESSES / simulator.accesses_per_s
            advance(min(filling_s, affordable_s) / 2, 1)
            first = advance(min(filling_s, affordable_s) / 4, 1)[0]
            if filling_s > affordable_s:
                return False
    earlier, span_s = first.workloads, first.seconds
    while True:
        held_before = simulator.llc_lines().values()
        spans = [span.workloads for span in advance(span_s, piece_count)]
        pieces = list(zip(*spans, strict=True))  # by workload
        later = tuple(added(own, name="", seconds=span_s) for own in pieces)
        held = simulator.llc_lines().values()
        if (
            all(map(_agree, earlier, later, pieces))
            and all(map(_stopped_filling, later, held_before, held))
            and all(map(_kept_pace, simulator.scenario.workloads, earlier, later))
        ):
            return True
        if simulator.now_s * simulator.accesses_per_s > PATIENCE_ACCESSES:
            return False
        earlier, span_s = later, simulator.now_s


def _spare_filling_s(simulator: Simulator) -> float:
    """The spare way fills too slowly for a drift to show between short spans."""
    machine = simulator.scenario.machine
    laps_s = [lap for cycle, lap in _pool_laps_s(simulator.scenario) if cycle.use.received]
    if not (simulator.options.real and machine.spare and laps_s):
        return 0.0
    return max(LEAST_SPARE_LAPS, 1 / spare_decay(machine)) * min(laps_s)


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


def _pool_laps_s(scenario: Scenario) -> Iterator[tuple[Cycle, float]]:
    busiest = [max(queues.share for queues in each.core_queues()) for each in scenario.workloads]
    for core in cores_of(scenario, real=False):
        if core.share < MINOR_CORE * busiest[core.workload_index]:
            continue
        workload, cycles, service = core.workload, core.cycles, service_of(core.workload)
        interval_s = 1 / (workload.work_per_s * core.share)
        for cycle in cycles:
            if cycle.pool.role == "working_set":
                lines = _lines_to_fill(cycle, workload, scenario.machine)
                limit = getattr(workload, "bandwidth_limit", None) or math.inf
                yield cycle, lines / min(cycle.pool.uses * workload.work_per_s, limit / LINE_BYTES)
                continue
            units = cycle.shape.buffers / cycle.pool.uses
            yield cycle, units * max(interval_s, service.cost_s if service else 0.0)
        if service:
            yield cycles[0], service.burst * interval_s if service.arrivals == "bursts" else 0.0
            yield cycles[0], service.stall_every_s if service.stall_s else 0.0


def _lines_to_fill(cycle: Cycle, workload: Workload, machine: Machine) -> int:
    """For most working sets, filling the caches is enough."""
    l2_lines = workload.cores * machine.l2_sets * machine.l2_ways
    cache_lines = machine.llc_sets * machine.llc_ways + l2_lines
    lines = cycle.shape.lines * (1 if cycle.pool.shared else workload.cores)
    if cycle.pool.random or lines > HOPELESS_SCAN * cache_lines:
        return min(lines, cache_lines)
    return lines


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


def _kept_pace(workload: Workload, earlier: Counters, later: Counters) -> bool:
    """A neighbour's pace follows DRAM's load, which takes a while to build up."""
    expected = earlier.work * later.seconds / earlier.seconds
    allowed = PACE_TOLERANCE * expected + 4 * MOST_LINES_AT_ONCE * workload.cores
    return not isinstance(workload, Memory) or abs(later.work - expected) <= allowed


def _stopped_filling(span: Counters, held_before: int, held: int) -> bool:
    """Rates can hold still for long while a trickle of victims fills the LLC."""
    arrivals = span.l2_misses + span.device_writes
    return abs(held - held_before) <= TOLERANCE * arrivals + NOISE_SIGMAS * math.sqrt(held)
