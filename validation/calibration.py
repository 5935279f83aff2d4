"""Does calibrating on two runs help with the others, and does it find known queue lengths?

Run as `python -m validation.calibration`. Writes `validation/reports/calibration.md`.
"""

import dataclasses
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from statistics import fmean, median

from dcamodel import Scenario, simulate
from dcamodel.compare.calibration.calibrating import (
    USUAL_CONSTANTS,
    calibrate,
    explanations_of,
    mean_error,
    simplest,
)
from dcamodel.compare.calibration.fitting import find_span, fitted
from dcamodel.compare.runs import MeasuredRun, data_bytes_per_s
from dcamodel.compare.validation.table import SATURATED_HIT
from dcamodel.model.results.types import TRAFFIC_METRICS
from dcamodel.spec.measurements import Measurement, bundled_measurements
from validation.queue_cases import IDEAL
from validation.reporting import markdown_table, write_report

MOST_PAIRS = 6
SKYLAKE = "xeon-gold-6140"
PRESETS = (SKYLAKE, "xeon-silver-4314", "xeon-gold-6438m")
LEAKING_SHARE = 0.03  # of the data rate, written to memory
OVERLOAD_FAMILIES = ("ddio-bench/pktsize-desc/", "ddio-bench/ddio-tune/")
# The settings of a run, and the keys that are hidden from the calibration.
SIMULATED = (
    ({"cores": 2, "rx_ring": 512}, {"queues.tx": 600}),
    ({"cores": 4, "rx_ring": 256}, {"queues.tx": 200}),
    ({"cores": 2, "rx_ring": 2048}, {"queues.rx": 700}),
    ({"cores": 1, "rx_ring": 4096, "packet_bytes": 1024}, {"queues.rx": 3000}),
    ({"cores": 2, "rx_ring": 512}, {"pool_buffers": 2048}),
    ({"cores": 2, "rx_ring": 512, "mode": "receive"}, {"pool_buffers": 1500}),
    ({"cores": 2, "rx_ring": 1024}, {"queues.rx": 400, "queues.tx": 500}),
)
LOGGED = ("pcie_write_hit", "pcie_read_hit", *TRAFFIC_METRICS)


def leaks(row: Measurement) -> bool:
    """Rows where nothing misses say nothing, and every setting fits them."""
    written = row.measured.get("memory_write_bytes_per_s", 0.0) / data_bytes_per_s(row.scenario)
    return row.measured.get("pcie_write_hit", 1.0) < SATURATED_HIT or written > LEAKING_SHARE


def runs_of(wanted: Callable[[Measurement], bool], changes: dict[str, object]) -> list[MeasuredRun]:
    return [
        MeasuredRun.of(dataclasses.replace(row, scenario=row.scenario.replace(changes)))
        for row in bundled_measurements()
        if wanted(row)
    ]


def two_row_trial(title: str, runs: list[MeasuredRun], keys: Sequence[str]) -> list[str]:
    """Fit on pairs of leaking rows, and score each fit on the rows outside its pair."""
    leaking = {row.case for row in bundled_measurements() if leaks(row)}
    candidates = [run for run in runs if run.name in leaking]
    pairs = list(combinations(candidates, 2))
    pairs = random.Random(0).sample(pairs, min(MOST_PAIRS, len(pairs)))
    # Two leaking rows leave no third, so that machine is scored on its other rows.
    scored = candidates if len(candidates) > 2 else runs
    before, after = [], []
    for pair in pairs:
        asked = [find_span(key, [run.scenario for run in pair]) for key in keys]
        fit = fitted(pair, asked) if asked else simplest(explanations_of(pair, True))
        calibration = fit.calibration()
        others = [run for run in scored if run not in pair]
        before.append(fmean(mean_error(run) for run in others))
        after.append(fmean(mean_error(run, calibration) for run in others))
    improved = sum(new < old for old, new in zip(before, after, strict=True))
    worsened = sum(new > old for old, new in zip(before, after, strict=True))
    errors = (median(before), median(after), max(after))
    counts = (str(len(scored) - 2), str(len(pairs)), str(improved), str(worsened))
    return [title, *(f"{100 * error:.1f}" for error in errors), *counts]


def two_row_trials() -> Iterator[list[str]]:
    starts: dict[str, dict[str, object]] = {
        "plain LRU": dict.fromkeys(USUAL_CONSTANTS, 0),
        "the shipped ones": {},
    }
    for preset in PRESETS:
        for start, changes in starts.items():
            runs = runs_of(lambda row, own=preset: row.scenario.machine.preset == own, changes)
            yield two_row_trial(f"{preset}: constants, from {start}", runs, ())
    overloaded = runs_of(
        lambda row: row.case.startswith(OVERLOAD_FAMILIES), {"queues.rx": None, "queues.tx": None}
    )
    title = "xeon-gold-6140 overloaded: RX and TX queues, from the defaults"
    yield two_row_trial(title, overloaded, ("queues.rx", "queues.tx"))


def simulated_run(settings: dict[str, object], hidden: dict[str, float], ways: int) -> MeasuredRun:
    common = {"packet_bytes": 1500, "rate": "100 Gbps", "ddio_ways": ways, **IDEAL}
    blind = Scenario.build(SKYLAKE, **(common | settings))
    result = simulate(blind.replace(hidden), runs=2, seed=1)
    measured = {name: value for name in LOGGED if (value := getattr(result, name)) is not None}
    return MeasuredRun.of(Measurement(f"{ways} ways", blind, measured))


def recoveries() -> Iterator[list[str]]:
    for settings, hidden in SIMULATED:
        runs = [simulated_run(settings, hidden, ways) for ways in (2, 3)]
        described = ", ".join(f"{key} {value}" for key, value in settings.items())
        for (key, truth), fit in zip(hidden.items(), calibrate(runs, hidden).fitted, strict=True):
            error = f"{fit.value / truth - 1:+.1%}"
            yield [described, key, str(truth), f"{fit.value:g}", error, f"{fit.low} to {fit.high}"]


def main() -> None:
    errors, counts = ["Before", "After", "Worst pair"], ["Other rows", "Pairs", "Better", "Worse"]
    trials = markdown_table(["What is fitted", *errors, *counts], list(two_row_trials()))
    recovered = markdown_table(
        ["Scenario", "Hidden key", "True", "Fitted", "Error", "Reported range"], list(recoveries())
    )
    text = f"""# Calibration

Written by `python -m validation.calibration`.

## Two measured rows predict the others

The rows are published hardware measurements, whose queue lengths are inferred or assumed.
Each fit sees two rows, and is scored on the same machine's other rows, which it did not see.
The pairs are all those of rows that leak (write hits below 97%, or memory writes above 3% of the
data rate), or a seeded sample of {MOST_PAIRS}. The other rows are those that leak, where there
are any. Errors are mean absolute points, with traffic as a share of the data rate. Before and After
are medians over the pairs.

{trials}

"Plain LRU" sets `spare` and `evenness` to 0. The shipped constants were fitted to these very rows,
so two of them can add nothing, and fitting to their noise may do harm.
Two rows only teach what they exercise: header-only rows say nothing of reading the payload.
The last line hides the queue lengths of the runs that lost packets.

## Known queue lengths from the simulator

These figures are simulated. The calibration sees the hit rates and memory traffic of two runs on
a Gold 6140's geometry, with 2 and 3 DDIO ways, LRU and the random layout. The estimate gets the
ideal table and plain LRU in the DDIO ways, and keeps its driver lines.
Packets are 1,500 B at 100 Gbps, unless the row says otherwise.

{recovered}
"""
    write_report("calibration", text)


if __name__ == "__main__":
    main()
