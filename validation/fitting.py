"""Fit the estimate's constants to the bundled runs, and find the errors that size its range."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from statistics import fmean
from typing import NamedTuple

import numpy as np

from dcamodel import Scenario
from dcamodel.compare.runs import error_scale, estimates_of
from dcamodel.model.results.evidence import UNMEASURED_WIDENING, kind_of
from dcamodel.model.results.ranges import rate_spread, traffic_spread
from dcamodel.spec.figures import is_traffic
from dcamodel.spec.machine.generations import find_generation
from dcamodel.spec.measurements import Measurement

Setting = Mapping[str, object]
GENERATIONS = ("skylake", "cascade-lake", "ice-lake", "sapphire-rapids")
# One grid for all of them. A grid narrowed around each one's fit would have seen every run.
GRID = {
    "spare": (0.17, 0.25, 0.5, 1.3, 3),
    "evenness": (0.3, 0.6, 1),
    "fragility": (0, 2000),
    "refill": (0, 1),
    "prefetch_lines": (1, 8),
}
COMMON_GRID = {
    "ripple": (1, 2, 3),
    "scatter": (0, 3, 6),
    "churn_packets": (100, 300),
    "residents": (0.25, 0.5, 0.75),
}
# These last a few laps from a cold start, so they are scored but not fitted.
UNSTEADY = ("marvell/backlog",)
SATURATED = 0.97  # Skylake's rates above this are left out, as any model gets them right
# A few runs of one source understate the error of the next, so no range rests on less than this.
LEAST_ERROR = {"rates": 0.055, "traffic": 0.05}
# Where every estimate is near 0 the range is at its narrowest, and scaling it up would overstate.
MOST_ERROR = {"rates": 0.15, "traffic": 0.25}


class Score(NamedTuple):
    """One measured value. Traffic is a share of the data rate."""

    run: Measurement
    figure: str
    measured: float
    estimate: float

    @classmethod
    def of(cls, run: Measurement, figure: str, estimate: float) -> "Score":
        unit = error_scale(run.scenario, figure)
        return cls(run, figure, run.measured[figure] / unit, estimate / unit)

    @property
    def quantity(self) -> str:
        return "traffic" if is_traffic(self.figure) else "rates"

    @property
    def error(self) -> float:
        return abs(self.estimate - self.measured)

    @property
    def counts(self) -> bool:
        return self.run.group != "skylake" or self.measured < SATURATED


def settings_of(grid: Mapping[str, Sequence[float]]) -> list[Setting]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def with_constants(scenario: Scenario, setting: Setting) -> Scenario:
    return Scenario(dataclasses.replace(scenario.machine, **setting), scenario.workloads)


def scores(runs: Sequence[Measurement], settings: Sequence[Setting]) -> list[list[Score]]:
    """For each setting of the machine's constants."""
    scenarios = [with_constants(run.scenario, setting) for setting in settings for run in runs]
    estimates = iter(estimates_of(scenarios))
    return [
        [
            Score.of(run, figure, found.get(figure, 0))
            for run, found in zip(runs, estimates, strict=False)
            for figure in run.measured
        ]
        for _ in settings
    ]


def by_experiment(rows: Iterable[Score], value: Callable[[Score], float]) -> float:
    """A mean in which a long sweep counts once."""
    experiments = defaultdict(list)
    for row in rows:
        experiments[row.run.experiment, row.quantity].append(value(row))
    return fmean(map(fmean, experiments.values()))


def mean_error(rows: Iterable[Score]) -> float:
    return by_experiment((row for row in rows if row.counts), lambda row: row.error)


def fitted_error(rows: Iterable[Score], without: str = "") -> float:
    """What the fit minimises."""
    return mean_error(row for row in rows if row.run.experiment not in {without, *UNSTEADY})


def best(tried: Sequence[list[Score]], without: str = "") -> int:
    """The position of the setting that fits best."""
    return int(np.argmin(np.round([fitted_error(rows, without) for rows in tried], 5)))


def left_out_settings(
    tried: Sequence[list[Score]], settings: Sequence[Setting]
) -> dict[str, Setting]:
    """By case: the setting that fits best without that case's experiment."""
    runs = [row.run for row in tried[0]]
    chosen = {name: settings[best(tried, name)] for name in {run.experiment for run in runs}}
    return {run.case: chosen[run.experiment] for run in runs}


def typical_errors(left_out: Iterable[Score]) -> dict[tuple[str, str], dict[str, float]]:
    """By generation and kind of workload: the mean error, where the range is at its widest."""
    groups = defaultdict(list)
    for row in left_out:
        scenario = row.run.scenario
        confined = scenario.cat_mask(scenario.workloads[0]) != scenario.machine.full_mask
        groups[scenario.machine.generation, kind_of(scenario, 0, confined)].append(row)
    return {
        key: {
            quantity: (UNMEASURED_WIDENING if find_generation(key[0]).validation == "sparse" else 1)
            * min(max(least, _scaled_error(rows, quantity)), MOST_ERROR[quantity])
            for quantity, least in LEAST_ERROR.items()
        }
        for key, rows in groups.items()
    }


def _scaled_error(scored: Sequence[Score], quantity: str) -> float:
    rows = [row for row in scored if row.quantity == quantity]

    def spread(row: Score) -> float:
        shape = traffic_spread if row.quantity == "traffic" else rate_spread
        return float(shape(np.array(row.estimate)))

    return by_experiment(rows, lambda row: row.error) / by_experiment(rows, spread) if rows else 0.0
