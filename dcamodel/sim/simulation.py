"""`simulate`: warm up, measure, and repeat on fresh layouts for a confidence interval."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count

import numpy as np

from dcamodel.base.errors import InputError
from dcamodel.base.units import format_seconds
from dcamodel.sim import counters, warmup
from dcamodel.sim.counters import Counters, Span
from dcamodel.sim.options import DEFAULT_MEMORY_BYTES, Progress, Slicing, checked, checked_seed
from dcamodel.sim.results import Simulation, WorkloadSimulation
from dcamodel.sim.simulator import Simulator, check_length, check_seconds
from dcamodel.spec.machine.dram import loaded_latency_s
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network
from dcamodel.spec.workload.pace import link_warnings
from dcamodel.spec.workload.warnings import key_warnings

DEFAULT_RUNS = 4
# A longer warm-up is not repeated by default. With that many lines, layouts differ little anyway.
REPEATABLE_WARMUP_ACCESSES = 10e6
BATCHES = 10  # a single run is cut into these for its interval
MEASURED_LAPS = 2  # of each run, by default, within the limits below
LEAST_MEASURED_ACCESSES = 1e6
MOST_MEASURED_ACCESSES = 25e6
MIGRATED_MISSES = 3  # once the average line has missed this often, nearly every line has


def simulate(
    scenario: Scenario,
    *,
    policy: str = "lru",
    layout: str = "random",
    packets: int | None = None,
    seed: int = 0,
    seconds: float | None = None,
    runs: int | None = None,
    warmup_laps: float | None = None,
    full_rings: bool = False,
    l2_policy: str | None = None,
    shuffle_window: int | None = None,
    slicing: Slicing | None = None,
    max_memory_bytes: int = DEFAULT_MEMORY_BYTES,
    slow_down: bool = False,
    progress: Progress | None = None,
) -> Simulation:
    """Simulate a scenario line by line. `docs/reference/simulator.md` explains the options.

    `packets` or `seconds` is the length measured, which the runs share. The first run finds how
    long warm-up takes, unless `warmup_laps` says. The same arguments give the same result.
    """
    lap_s = warmup.lap_s(scenario)
    packets, runs = checked("packets", packets), checked("runs", runs)
    warmup_s = None if warmup_laps is None else checked("warmup_laps", warmup_laps) * lap_s
    measured_s = _measured_s(scenario, packets, seconds)  # over all runs
    shared_packets = packets if _packets_per_s(scenario) else None
    seeds = np.random.default_rng(checked_seed(seed))
    samples: list[Span] = []
    settled = None
    for run in count(1):  # the first decides whatever the caller left open
        simulator = Simulator(
            scenario,
            policy=policy,
            layout=layout,
            seed=int(seeds.integers(1 << 63)),
            l2_policy=l2_policy,
            shuffle_window=shuffle_window,
            slicing=slicing,
            max_memory_bytes=max_memory_bytes,
            slow_down=slow_down,
        )
        if full_rings:
            warmup.start_backlogged(simulator)
        check_length(((runs or 1) * (warmup_s or 0) + (measured_s or 0)) * simulator.accesses_per_s)
        if warmup_s is None:
            settled = warmup.warm_up(simulator, partial(_warm, simulator, progress, run))
            warmup_s = simulator.now_s
        elif warmup_s:
            _warm(simulator, progress, run, warmup_s, 1)
        cheap = warmup_s * simulator.accesses_per_s <= REPEATABLE_WARMUP_ACCESSES
        runs = runs or (DEFAULT_RUNS if cheap else 1)
        runs = min(runs, shared_packets or runs)
        measured_s = measured_s or runs * _default_run_s(simulator)
        run_s = measured_s * _part_of(run, runs, shared_packets)
        pieces = BATCHES if runs == 1 else 1
        samples += _advance(simulator, progress, f"Run {run} of {runs}: measuring", run_s, pieces)
        if run == runs:
            break

    assert runs and measured_s and warmup_s is not None
    policy, layout = simulator.options.policy, simulator.options.layout
    by_workload = list(zip(*(span.workloads for span in samples), strict=True))
    figures = counters.machine_figures(scenario.workloads, samples)
    workloads = tuple(map(counters.workload_figures, scenario.workloads, by_workload))
    traffic = figures["memory_read_bytes_per_s"] + figures["memory_write_bytes_per_s"]
    totals = [span.total for span in samples]
    warnings = [
        *_ignored(scenario, packets, full_rings, slicing, policy),
        *_too_short(scenario, by_workload, measured_s / runs),
    ]
    if settled is not None:
        warnings += _unsettled(simulator, workloads, warmup_s, settled)
    return Simulation(
        **figures,
        workloads=workloads,
        memory_latency_s=float(loaded_latency_s(scenario.machine, traffic)),
        policy=policy,
        layout=layout,
        seed=int(seed),
        runs=runs,
        packets=sum(total.packets + total.dropped for total in totals),
        seconds=measured_s,
        line_accesses=sum(total.line_accesses for total in totals),
        warmup_s=warmup_s,
        warmup_laps=warmup_s / lap_s,
        settled=settled,
        warnings=tuple(warnings),
        protocol=scenario.machine.protocol.name if scenario.machine.protocol else None,
    )


def _part_of(run: int, runs: int, packets: int | None) -> float:
    """The part of the measured time that falls to a run, in whole packets."""
    return len(range(run - 1, packets, runs)) / packets if packets else 1 / runs


def _packets_per_s(scenario: Scenario) -> float:
    return sum(each.packets_per_s for each in scenario.workloads if isinstance(each, Network))


def _measured_s(scenario: Scenario, packets: int | None, seconds: float | None) -> float | None:
    if seconds is not None:
        if packets is not None:
            raise InputError("give either packets or seconds, not both")
        check_seconds(seconds)
    packets_per_s = _packets_per_s(scenario)
    return packets / packets_per_s if packets and packets_per_s else seconds


def _default_run_s(simulator: Simulator) -> float:
    """Whole laps where they are affordable, so that every buffer and stall counts equally."""
    lap_s = warmup.lap_s(simulator.scenario)
    lap_accesses = lap_s * simulator.accesses_per_s
    if lap_accesses > MOST_MEASURED_ACCESSES:
        stall_period_s = max(warmup.stall_periods_s(simulator.scenario).values(), default=0.0)
        affordable_s = min(stall_period_s, warmup.first_span_s(simulator))
        return max(MOST_MEASURED_ACCESSES / simulator.accesses_per_s, affordable_s)
    laps = min(MEASURED_LAPS, math.floor(MOST_MEASURED_ACCESSES / lap_accesses))
    return lap_s * max(laps, math.ceil(LEAST_MEASURED_ACCESSES / lap_accesses))


def _warm(
    simulator: Simulator, progress: Progress | None, run: int, seconds: float, pieces: int
) -> list[Span]:
    lap = (simulator.now_s + seconds) / warmup.lap_s(simulator.scenario)
    stage = f"Run {run}: warming up to lap {round(lap, 2):,g}"
    return _advance(simulator, progress, stage, seconds, pieces)


def _advance(
    simulator: Simulator, progress: Progress | None, stage: str, seconds: float, pieces: int
) -> list[Span]:
    """Run for `seconds` in equal pieces, reporting their progress as one stage."""

    def report(piece: int, done: float) -> None:
        if progress is not None:
            progress(stage, (piece + done) / pieces)

    return [simulator.advance(seconds / pieces, partial(report, piece)) for piece in range(pieces)]


def _ignored(
    scenario: Scenario, packets: int | None, full_rings: bool, slicing: Slicing | None, policy: str
) -> Iterator[str]:
    """Settings that have no effect on this scenario."""
    yield from key_warnings(scenario)
    for user in scenario.workloads:
        if not isinstance(user, Memory) and user.pcie:
            yield from link_warnings(scenario.machine, user)
    networks = [workload for workload in scenario.workloads if isinstance(workload, Network)]
    if packets is not None and not networks:
        yield "packets is ignored, as no workload has any; give a duration instead"
    if slicing and slicing.place_headers and not networks:
        yield "place_headers is ignored, as no workload has packets"
    if full_rings and not warmup.has_timed_queues(scenario):
        yield "full_rings is ignored, as no workload has timed queues; set queues.rx instead"
    for workload in networks:
        if policy != "xeon" and any(queues.swing for queues in workload.core_queues()):
            yield (
                f"{workload.name}: queues.swing is ignored; in the simulator a backlog wanders "
                "only with a [workload.service]"
            )


def _too_short(
    scenario: Scenario, samples: Sequence[Sequence[Counters]], run_s: float
) -> Iterator[str]:
    """What the measured time may have left out. `samples` is by workload, then sample."""
    for name, period_s in warmup.stall_periods_s(scenario).items():
        if run_s < period_s * (1 - 1e-9):
            yield (
                f"{name}: each run measures {format_seconds(run_s)}, less than "
                "stall_every, so it may miss the stalls; measure for longer"
            )
    for own in samples:
        if not any(sample.line_accesses for sample in own):
            yield f"{own[0].name}: made no access in the time measured; measure for longer"


def _unsettled(
    simulator: Simulator, results: Sequence[WorkloadSimulation], warmup_s: float, settled: bool
) -> Iterator[str]:
    """Signs that a warm-up which chose its own length stopped before the steady state."""
    scenario, machine = simulator.scenario, simulator.scenario.machine
    lap_s = warmup.lap_s(scenario)
    laps = warmup_s / lap_s
    if laps < 1:
        yield (
            f"warm-up stopped at {format_seconds(warmup_s)}, but the slowest workload takes "
            f"{format_seconds(lap_s)} to go through its memory once; set warmup_laps to wait for it"
        )
    elif not settled:
        yield f"the rates were still drifting after {laps:,.0f} laps; set warmup_laps to run longer"
    if simulator.options.real or not machine.inclusive or laps >= machine.migration_laps:
        return
    for workload, result in zip(scenario.workloads, results, strict=True):
        hit = result.cpu_first_touch_hit if isinstance(workload, Network) else None
        if hit is not None and 0 < (1 - hit) * laps < MIGRATED_MISSES:
            yield (
                f"{result.name}: on an inclusive LLC, touched lines migrate out of the DDIO ways "
                f"for a very long time, which raises hits. This is lap {laps:,.0f}, and predict "
                f"gives lap {machine.migration_laps:,} (migration_laps)"
            )
