"""The simulator's `xeon` policy, scored on the bundled hardware measurements."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from dcamodel import Scenario, predict, simulate
from dcamodel.compare.runs import error_scale
from dcamodel.model.results.types import predicted_figure
from dcamodel.sim.results import Simulation
from dcamodel.sim.simulator import Simulator
from dcamodel.sim.warmup import lap_s
from dcamodel.spec.figures import is_traffic
from dcamodel.spec.measurements import Measurement, bundled_measurements
from dcamodel.spec.scaling import LEAST_L2_SETS, distortions, scaled_down
from dcamodel.spec.workload.kinds import Network
from validation.reporting import markdown_table, write_report

FACTORS = (64, 32, 16, 8, 4, 2)
LEAST_RING = 8  # a smaller one would not keep its queues' proportions
WARMUP_ACCESSES = {"xeon": 4e6, "lru": 0.5e6}  # the spare way fills slowly
LEAST_LAPS, MOST_LAPS = 2, 500
MEASURED_ACCESSES = 0.3e6
COLUMNS = ("`xeon`", "`lru`", "Model's estimate")


class Errors(NamedTuple):
    """Of one measured value, in points or in percent."""

    experiment: str
    by_column: tuple[float, ...]


def miniature(scenario: Scenario) -> Scenario:
    """The smallest in which everything shrinks in proportion."""
    for factor in FACTORS:
        if scenario.machine.l2_sets < factor * LEAST_L2_SETS:
            continue
        small, _ = scaled_down(scenario, factor)
        rings = [each.rx_slots for each in small.workloads if isinstance(each, Network)]
        if not any(distortions(scenario, small)) and all(
            ring >= LEAST_RING for ring in rings if ring
        ):
            return small
    return scenario


def simulated(scenario: Scenario, policy: str) -> Simulation:
    """Within a budget of work, as far as whole laps allow."""
    lap_accesses = lap_s(scenario) * Simulator(scenario).accesses_per_s
    laps = min(max(WARMUP_ACCESSES[policy] // lap_accesses, LEAST_LAPS), MOST_LAPS)
    seconds = lap_s(scenario) * math.ceil(MEASURED_ACCESSES / lap_accesses)
    return simulate(scenario, policy=policy, runs=1, warmup_laps=laps, seconds=seconds)


def simulated_figure(result: Simulation, name: str) -> float:
    if name == "pcie_any_hit":
        return ((result.pcie_any_write_hit or 0) + (result.pcie_read_hit or 0)) / 2
    if name == "memory_bytes_per_s":
        return result.memory_read_bytes_per_s + result.memory_write_bytes_per_s
    return getattr(result.workloads[0] if name == "llc_miss" else result, name) or 0.0


def errors_of(run: Measurement) -> list[tuple[tuple[str, str], Errors]]:
    """Each with its group and its kind of figure."""
    small, prediction, errors = miniature(run.scenario), predict(run.scenario), []
    results = [simulated(small, policy) for policy in WARMUP_ACCESSES]
    for name, measured in run.measured.items():
        modelled = predicted_figure(prediction, name)
        values = [simulated_figure(result, name) for result in results]
        values.append(modelled.estimate if modelled else 0.0)
        unit = error_scale(run.scenario, name)
        by_column = tuple(100 * abs(value - measured) / unit for value in values)
        kind = "traffic, %" if is_traffic(name) else "rates, points"
        errors.append(((run.group, kind), Errors(run.experiment, by_column)))
    return errors


def mean_over_experiments(errors: Sequence[Errors]) -> Iterator[float]:
    for column in range(len(COLUMNS)):
        experiments = defaultdict(list)
        for error in errors:
            experiments[error.experiment].append(error.by_column[column])
        yield statistics.fmean(map(statistics.fmean, experiments.values()))


def main() -> None:
    runs = [run for run in bundled_measurements() if run.measured]
    groups = defaultdict(list)
    with ThreadPoolExecutor(2) as threads:  # the kernel releases the interpreter's lock
        for errors in threads.map(errors_of, runs):
            for key, error in errors:
                groups[key].append(error)
    rows = [
        [*key, str(len(errors)), *(f"{mean:.1f}" for mean in mean_over_experiments(errors))]
        for key, errors in sorted(groups.items())
    ]
    write_report(
        "xeon_simulator",
        f"""# The simulator against hardware

Written by `python -m validation.xeon_simulator`.

Mean errors of simulated figures against the {len(runs)} bundled runs, which others measured and
published. A rate's error is in points. Traffic's is in percent of the data rate.
Each mean is over experiments, so a long sweep counts once.
Each run is simulated once, scaled down by up to {FACTORS[0]} where all its memory shrinks in
proportion, after a warm-up of {LEAST_LAPS} to {MOST_LAPS} laps.

These are not held-out errors. The rules of `xeon` were chosen with these runs in view, and its
constants are the estimate's, which were fitted to them.

{markdown_table(["Group", "Figures", "Values", *COLUMNS], rows)}
""",
    )


if __name__ == "__main__":
    main()
