"""`simulate`: warm up, measure, and repeat on fresh layouts for a confidence interval."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from dcamodel.sim import summary, warmup
from dcamodel.sim.counters import Span, memory_latency_s
from dcamodel.sim.options import DEFAULT_MEMORY_BYTES, Progress, Slicing
from dcamodel.sim.results import Simulation
from dcamodel.sim.simulator import Simulator, check_length, checked_seed
from dcamodel.spec.errors import InputError, located, shown
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.units import format_seconds, parse_count, parse_number
from dcamodel.spec.workloads import Network

DEFAULT_RUNS = 4
MOST_RUNS = 1000
MOST_PACKETS = 10**18
BATCHES = 10  # a single run is cut into these for its interval
MEASURED_LAPS = 2  # of each run, by default, within the limits below
LEAST_MEASURED_ACCESSES = 1e6
MOST_MEASURED_ACCESSES = 25e6


def simulate(
    scenario: Scenario,
    *,
    policy: str = "lru",
    layout: str = "random",
    packets: int | None = None,
    seed: int = 0,
    seconds: float | None = None,
    runs: int = DEFAULT_RUNS,
    warmup_laps: float | None = None,
    full_rings: bool = False,
    l2_policy: str = "lru",
    shuffle_window: int | None = None,
    slicing: Slicing | None = None,
    max_memory_bytes: int = DEFAULT_MEMORY_BYTES,
    progress: Progress | None = None,
) -> Simulation:
    """Simulate a scenario line by line. `docs/simulator.md` explains the options.

    `packets` or `seconds` is the length measured, which the runs share. The first run finds how
    long warm-up takes, unless `warmup_laps` says. The same arguments give the same result.
    """
    with located("runs"):
        runs = parse_count(runs, 1, MOST_RUNS)
    measured_s = _measured_s(scenario, packets, seconds)
    lap_s, warmup_s = warmup.lap_s(scenario), None
    if warmup_laps is not None:
        with located("warmup_laps"):
            warmup_s = parse_number(warmup_laps) * lap_s
    new_simulator = partial(
        Simulator,
        scenario,
        policy=policy,
        layout=layout,
        l2_policy=l2_policy,
        shuffle_window=shuffle_window,
        slicing=slicing,
        max_memory_bytes=max_memory_bytes,
    )
    settled: bool | None = None
    samples: list[Span] = []
    run_seeds = np.random.default_rng(checked_seed(seed)).integers(1 << 63, size=runs)
    for run, run_seed in enumerate(run_seeds, 1):
        simulator = new_simulator(seed=run_seed)
        measured_s = measured_s or runs * _default_run_s(simulator, lap_s)
        check_length((measured_s + runs * (warmup_s or 0.0)) * simulator.accesses_per_s)
        if full_rings:
            simulator.fill_rings()
        warm = _stage(simulator, progress, f"Run {run} of {runs}: warming up")
        if warmup_s is None:
            settled = warmup.warm_up(simulator, warm)
            warmup_s = simulator.now_s
        elif warmup_s:
            warm(warmup_s)
        pieces = BATCHES if runs == 1 else 1
        for piece in range(pieces):
            measure = _stage(simulator, progress, f"Run {run} of {runs}: measuring", piece, pieces)
            samples.append(measure(measured_s / runs / pieces))
        del simulator, warm, measure  # so that two runs' memory is never held at once
    assert warmup_s is not None and measured_s is not None

    by_workload = list(zip(*(span.workloads for span in samples), strict=True))
    figures = summary.machine_figures(scenario.workloads, by_workload)
    traffic = figures["memory_read_bytes_per_s"] + figures["memory_write_bytes_per_s"]
    totals = [span.total for span in samples]
    warnings = _warnings(scenario, settled, warmup_s, measured_s / runs)
    if packets is not None and not _packets_per_s(scenario):
        warnings.append("packets is ignored, as no workload has any; give seconds instead")
    return Simulation(
        **figures,
        workloads=tuple(map(summary.workload_figures, scenario.workloads, by_workload)),
        memory_latency_s=memory_latency_s(scenario.machine, traffic),
        policy=policy.strip().lower(),
        layout=layout.strip().lower(),
        seed=int(seed),
        runs=runs,
        packets=sum(total.packets + total.dropped for total in totals),
        seconds=measured_s,
        line_accesses=sum(total.line_accesses for total in totals),
        warmup_s=warmup_s,
        warmup_laps=warmup_s / lap_s,
        settled=settled,
        warnings=tuple(warnings),
    )


def _packets_per_s(scenario: Scenario) -> float:
    return sum(each.packets_per_s for each in scenario.workloads if isinstance(each, Network))


def _measured_s(scenario: Scenario, packets: int | None, seconds: float | None) -> float | None:
    if packets is None:
        if seconds is not None and not 0 < seconds < math.inf:
            raise InputError(f"seconds: must be above 0 and finite, got {shown(seconds)}")
        return seconds
    if seconds is not None:
        raise InputError("give either packets or seconds, not both")
    with located("packets"):
        packets = parse_count(packets, 1, MOST_PACKETS)
    packets_per_s = _packets_per_s(scenario)
    return packets / packets_per_s if packets_per_s else None


def _default_run_s(simulator: Simulator, lap_s: float) -> float:
    """Whole laps where they are affordable, so that every buffer and stall counts equally."""
    lap_accesses = lap_s * simulator.accesses_per_s
    if lap_accesses > MOST_MEASURED_ACCESSES:
        return MOST_MEASURED_ACCESSES / simulator.accesses_per_s
    laps = min(MEASURED_LAPS, math.floor(MOST_MEASURED_ACCESSES / lap_accesses))
    return lap_s * max(laps, math.ceil(LEAST_MEASURED_ACCESSES / lap_accesses))


def _stage(
    simulator: Simulator, progress: Progress | None, name: str, piece: int = 0, pieces: int = 1
) -> Callable[[float], Span]:
    """`simulator.advance`, reporting its progress as one piece of a named stage."""
    if progress is None:
        return simulator.advance
    return partial(simulator.advance, progress=lambda done: progress(name, (piece + done) / pieces))


def _warnings(scenario: Scenario, settled: bool | None, warmup_s: float, run_s: float) -> list[str]:
    warnings = []
    lap_s = warmup.lap_s(scenario)
    if settled is not None and warmup_s < lap_s:
        warnings.append(
            f"warm-up stopped at {format_seconds(warmup_s)}, but the slowest workload takes "
            f"{format_seconds(lap_s)} to go through its memory once; set warmup_laps to wait for it"
        )
    elif settled is False:
        warnings.append(
            f"the rates were still drifting after {warmup_s / lap_s:,.0f} laps of warm-up; "
            "set warmup_laps to run longer"
        )
    for workload in scenario.workloads:
        service = workload.service if isinstance(workload, Network) else None
        if service and service.stall_s and run_s < service.stall_every_s * (1 - 1e-9):
            warnings.append(
                f"{workload.name}: each run measures {format_seconds(run_s)}, less than "
                "stall_every, so it may miss the stalls; measure for longer"
            )
    return warnings
