"""Warnings for a simulation that may not answer the question asked."""

from collections.abc import Iterator, Sequence

from dcamodel.base.units import format_seconds
from dcamodel.sim import warmup
from dcamodel.sim.counters import Counters
from dcamodel.sim.options import Slicing
from dcamodel.sim.results import WorkloadSimulation
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.warnings import key_warnings

MIGRATED_MISSES = 3  # once the average line has missed this often, nearly every line has


def ignored(
    scenario: Scenario, packets: int | None, full_rings: bool, slicing: Slicing | None, policy: str
) -> Iterator[str]:
    """Settings that have no effect on this scenario."""
    yield from key_warnings(scenario)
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


def too_short(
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


def unsettled(
    scenario: Scenario, results: Sequence[WorkloadSimulation], warmup_s: float, settled: bool
) -> Iterator[str]:
    """Signs that a warm-up which chose its own length stopped before the steady state."""
    lap_s = warmup.lap_s(scenario)
    laps = warmup_s / lap_s
    if laps < 1:
        yield (
            f"warm-up stopped at {format_seconds(warmup_s)}, but the slowest workload takes "
            f"{format_seconds(lap_s)} to go through its memory once; set warmup_laps to wait for it"
        )
    elif not settled:
        yield f"the rates were still drifting after {laps:,.0f} laps; set warmup_laps to run longer"
    if not scenario.machine.inclusive or laps >= scenario.machine.migration_laps:
        return
    for workload, result in zip(scenario.workloads, results, strict=True):
        hit = result.cpu_first_touch_hit if isinstance(workload, Network) else None
        if hit is not None and 0 < (1 - hit) * laps < MIGRATED_MISSES:
            yield (
                f"{result.name}: on an inclusive LLC, touched lines migrate out of the DDIO ways "
                f"for a very long time, which raises hits. This is lap {laps:,.0f}, and predict "
                f"gives lap {scenario.machine.migration_laps:,} (migration_laps)"
            )
