"""Fit each generation's constants to the bundled measurements, and cross-validate the fit."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import least_squares

import dcamodel
from dcamodel.spec.measurements import Measurement, bundled_measurements
from dcamodel.spec.results import HIT_METRICS

# Constant: (least, first guess, most). No fit starts from the shipped values.
SEARCH = {
    "retention": (0.0, 0.5, 1.0),
    "parked": (0.0, 0.08, 0.4),
    "evenness": (0.0, 0.8, 1.0),
    "churn_packets": (20.0, 160.0, 2000.0),
}
RANGE_COVERAGE = 0.95


@dataclass(frozen=True)
class Recipe:
    """What is fitted for one preset, and which rows are left out together."""

    continuous: tuple[str, ...]
    fold: Callable[[Measurement], str]
    whole: dict[str, Sequence[int]] = field(default_factory=dict)


RECIPES = {
    # Runs of one experiment share their quirks, so a whole experiment is left out at a time.
    "xeon-gold-6140": Recipe(
        ("parked", "evenness", "churn_packets"), lambda row: row.case.rpartition("/")[0]
    ),
    "xeon-silver-4314": Recipe(
        ("retention", "parked", "evenness"), lambda row: row.case, {"shared_ways": (2, 3, 4, 6)}
    ),
    "xeon-gold-6438m": Recipe(
        ("evenness",), lambda row: row.case, {"overrun_lines": (0, 4, 8, 10, 11, 12)}
    ),
}


def rows_of(preset: str) -> list[Measurement]:
    return [row for row in bundled_measurements() if row.scenario.machine.preset == preset]


def with_constants(row: Measurement, constants: dict[str, float]) -> Measurement:
    machine = replace(row.scenario.machine, **constants)
    return replace(row, scenario=replace(row.scenario, machine=machine))


def errors(row: Measurement) -> Iterator[tuple[str, float, float]]:
    """(metric, estimate, error). Traffic is a share of the incoming data rate."""
    prediction = dcamodel.predict(row.scenario)
    workload = row.scenario.workloads[0]
    for metric, measured in row.measured.items():
        unit = 1 if metric in HIT_METRICS else workload.packets_per_s * workload.mean_packet_bytes
        estimate = getattr(prediction, metric).estimate
        yield metric, estimate / unit, (estimate - measured) / unit


def fit(rows: Sequence[Measurement], recipe: Recipe) -> dict[str, float]:
    least, guess, most = np.array([SEARCH[name] for name in recipe.continuous]).T

    def fit_at(fixed: dict[str, float]) -> tuple[float, dict[str, float]]:
        def constants(values: np.ndarray) -> dict[str, float]:
            return fixed | dict(zip(recipe.continuous, values.tolist(), strict=True))

        def residuals(values: np.ndarray) -> list[float]:
            changed = (with_constants(row, constants(values)) for row in rows)
            return [error for row in changed for *_, error in errors(row)]

        # A robust loss, since a few runs are unstable on the hardware itself.
        found = least_squares(
            residuals,
            guess,
            bounds=(least, most),
            x_scale=most - least,
            loss="soft_l1",
            f_scale=0.03,
            ftol=1e-3,
        )
        return found.cost, constants(found.x)

    choices = [{name: value} for name, values in recipe.whole.items() for value in values]
    return min((fit_at(fixed) for fixed in choices or [{}]), key=lambda pair: pair[0])[1]


def cross_validated(preset: str) -> list[Measurement]:
    """The preset's rows, each with the constants fitted without its own fold."""
    rows, recipe = rows_of(preset), RECIPES[preset]
    left_out = []
    for fold in dict.fromkeys(map(recipe.fold, rows)):
        constants = fit([row for row in rows if recipe.fold(row) != fold], recipe)
        left_out += [with_constants(row, constants) for row in rows if recipe.fold(row) == fold]
    return left_out


def range_constants(rows: Sequence[Measurement], floor: float) -> dict[str, float]:
    """The scale and the cap that each cover RANGE_COVERAGE of the hit-rate errors below 97%."""
    hits = [
        (estimate, abs(error))
        for row in rows
        for metric, estimate, error in errors(row)
        if metric in HIT_METRICS and estimate - error < 0.97
    ]
    scales = [(error - floor) / math.sqrt(max(1e-6, hit * (1 - hit))) for hit, error in hits]
    return {
        "range_scale": float(np.quantile(scales, RANGE_COVERAGE)),
        "range_cap": float(np.quantile([error for _, error in hits], RANGE_COVERAGE)),
    }
