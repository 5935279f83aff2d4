"""Scoring the model on a table of measurements."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from dcamodel.base.document import Document, Reported, Table
from dcamodel.base.terminal import as_text
from dcamodel.base.units import format_bytes_per_s, format_packets_per_s, format_percent
from dcamodel.compare.outcomes import OUTCOMES, figures_of, forecast, has_sets
from dcamodel.compare.runs import error_scale
from dcamodel.model.results.prediction import predict
from dcamodel.model.results.types import predicted_figure
from dcamodel.spec.figures import FIGURES, is_traffic
from dcamodel.spec.measurements import Measurement, bundled_measurements
from dcamodel.spec.scenario import Scenario

_TITLES = {name: each.title for name, each in OUTCOMES.items()} | FIGURES
_MOST_FELLOWS = 12  # rows that one row's outcome is predicted from
SATURATED_HIT = 0.97  # above this any model is right, which would flatter the mean


@dataclass(frozen=True, kw_only=True)
class Score:
    measured: float
    estimate: float
    low: float
    high: float
    error: float  # estimate less measured
    relative_error: float  # traffic as a share of the incoming data rate; a hit rate's is `error`
    relative_width: float  # of low..high, likewise

    @property
    def inside(self) -> bool:
        return self.low <= self.measured <= self.high

    def cells(self, figure: str) -> list[str]:
        shown: Callable[[float], str] = format_bytes_per_s if is_traffic(figure) else format_percent
        if figure not in FIGURES:
            shown = OUTCOMES[figure].text or format_packets_per_s
        values = (self.measured, self.estimate, self.low, self.high)
        return [*map(shown, values), f"{100 * self.relative_error:+z.1f}"]


@dataclass(frozen=True, kw_only=True)
class RowScore:
    case: str
    preset: str
    fitted: bool  # one of the rows that the presets' constants were fitted to
    metrics: dict[str, Score]


@dataclass(frozen=True, kw_only=True)
class Errors:
    """Of absolute errors, as fractions: 0.03 is 3 points, or 3% of the incoming data rate."""

    rows: int
    mean_error: float
    max_error: float
    inside_share: float
    mean_width: float

    def cells(self) -> list[str]:
        errors = (f"{100 * error:.1f}" for error in (self.mean_error, self.max_error))
        return [str(self.rows), *errors, f"{self.inside_share:.0%}", f"{100 * self.mean_width:.1f}"]


@dataclass(frozen=True, kw_only=True)
class GroupScore:
    preset: str
    metric: str
    all_rows: Errors
    below_97: Errors | None  # for a hit rate that some row measured below 97%


@dataclass(frozen=True, kw_only=True)
class TableScore(Reported):
    rows: tuple[RowScore, ...]
    groups: tuple[GroupScore, ...]
    warnings: tuple[str, ...]
    tolerance: float | None = None  # of each group's mean error; without one, any table passes

    @property
    def passed(self) -> bool:
        limit = self.tolerance
        return limit is None or all(group.all_rows.mean_error <= limit for group in self.groups)

    @property
    def fitted_rows(self) -> int:
        return sum(row.fitted for row in self.rows)

    def group(self, preset: str, metric: str) -> GroupScore | None:
        return next((g for g in self.groups if (g.preset, g.metric) == (preset, metric)), None)

    def to_dict(self) -> dict[str, Any]:
        rows = [dataclasses.asdict(row) for row in self.rows]
        for row in rows:
            row |= row.pop("metrics")
        return {
            "rows": rows,
            "summary": [dataclasses.asdict(group) for group in self.groups],
            "fitted_rows": self.fitted_rows,
            "warnings": list(self.warnings),
            "tolerance": self.tolerance,
            "passed": self.passed,
        }

    def format_rows(self) -> str:
        return as_text([*self.document()][:1])

    def format_summary(self) -> str:
        return as_text([*self.document()][1:2])

    def document(self) -> Document:
        rows = [
            [row.case, _TITLES[metric], *score.cells(metric)]
            for row in self.rows
            for metric, score in row.metrics.items()
        ]
        yield Table(["case", "metric", "measured", "estimate", "low", "high", "error"], rows, 2)
        rows = [
            [group.preset, _TITLES[group.metric], subset, *errors.cells()]
            for group in self.groups
            for subset, errors in (("any", group.all_rows), ("below 97%", group.below_97))
            if errors
        ]
        header = ["preset", "metric", "measured", "rows", "mean", "max", "in range", "width"]
        yield Table(header, rows, left=3)
        notes = ["Errors and widths are in points, and for memory in % of the incoming data rate."]
        if any(group.metric not in FIGURES for group in self.groups):
            notes.append(
                "Loss, rates and latency are each predicted from the host's other rows. Errors of "
                "rates and latency are in % of the measurement."
            )
        if fitted := self.fitted_rows:
            which = "These" if fitted == len(self.rows) else f"{fitted} of these {len(self.rows)}"
            notes.append(
                f"{which} rows are ones that the model's constants were fitted to, "
                "so they understate its error elsewhere."
            )
        if self.tolerance is not None:
            verdict = (
                "Passed: every mean error is within" if self.passed else "Failed: a mean is beyond"
            )
            notes.append(f"{verdict} {100 * self.tolerance:g} points.")
        yield "\n".join(notes)


def _is_fitted(measurement: Measurement) -> bool:
    def setup(scenario: Scenario) -> object:
        return scenario.machine.preset, scenario.machine.ddio_ways, scenario.workloads

    return any(
        setup(bundled.scenario) == setup(measurement.scenario)
        and any(
            abs(value - bundled.measured.get(metric, -1)) <= 1e-9 * max(value, 1)
            for metric, value in measurement.measured.items()
        )
        for bundled in bundled_measurements()
    )


def _errors(scores: Sequence[Score]) -> Errors | None:
    if not scores:
        return None
    return Errors(
        rows=len(scores),
        mean_error=fmean(abs(score.relative_error) for score in scores),
        max_error=max(abs(score.relative_error) for score in scores),
        inside_share=fmean(score.inside for score in scores),
        mean_width=fmean(score.relative_width for score in scores),
    )


def _outcome_scores(
    row: Measurement, table: Sequence[Measurement], warnings: list[str]
) -> Iterator[tuple[str, Score]]:
    """No scenario says what a packet costs, so that is learned from the same host's other rows."""

    def host(scenario: Scenario) -> object:
        return scenario.machine.preset, [(each.name, each.kind) for each in scenario.workloads]

    if not row.outcome:
        return
    user, others = row.scenario.workloads[0], (each for each in table if each is not row)
    fellows = [
        (o.scenario, o.outcome)
        for o in others
        if o.outcome and host(o.scenario) == host(row.scenario)
    ]
    if not (fellows and has_sets(user)):
        warnings.append("Loss, rates and latency are scored only with an RX ring, and two rows.")
        return
    predicted = forecast(row.scenario, 0, fellows[:_MOST_FELLOWS], [row.scenario])
    for name, measured in figures_of(row.outcome, user).items():
        if name in predicted and name not in FIGURES:
            low, estimate, high = np.quantile(predicted[name], [0.1, 0.5, 0.9]).tolist()
            yield (
                name,
                _score(measured, estimate, low, high, 1 if name == "drop_rate" else measured or 1),
            )


def _score(measured: float, estimate: float, low: float, high: float, scale: float) -> Score:
    return Score(
        measured=measured,
        estimate=estimate,
        low=low,
        high=high,
        error=estimate - measured,
        relative_error=(estimate - measured) / scale,
        relative_width=(high - low) / scale,
    )


def _score_row(
    measurement: Measurement, table: Sequence[Measurement], warnings: list[str]
) -> RowScore:
    prediction = predict(measurement.scenario)
    if not prediction.converged:
        warnings.append(f"{measurement.case}: the solver did not converge")
    scores = dict(_outcome_scores(measurement, table, warnings))
    for name, measured in measurement.measured.items():
        if (metric := predicted_figure(prediction, name)) is None:
            warnings.append(f"{measurement.case}: its scenario has no {_TITLES[name]} to score")
            continue
        scale = error_scale(measurement.scenario, name)
        scores[name] = _score(measured, metric.estimate, metric.low, metric.high, scale)
    return RowScore(
        case=measurement.case,
        preset=measurement.scenario.machine.preset,
        fitted=_is_fitted(measurement),
        metrics=scores,
    )


def score_measurements(measurements: Sequence[Measurement]) -> TableScore:
    """Predict each measurement, and sum the errors up by preset and metric."""
    warnings: list[str] = []
    rows = tuple(_score_row(measurement, measurements, warnings) for measurement in measurements)
    groups = []
    for preset in dict.fromkeys(row.preset for row in rows):
        for metric in _TITLES:
            scores = [r.metrics[metric] for r in rows if r.preset == preset and metric in r.metrics]
            leaky = [s for s in scores if metric.endswith("hit") and s.measured < SATURATED_HIT]
            if all_rows := _errors(scores):
                groups.append(
                    GroupScore(
                        preset=preset, metric=metric, all_rows=all_rows, below_97=_errors(leaky)
                    )
                )
    return TableScore(rows=rows, groups=tuple(groups), warnings=tuple(dict.fromkeys(warnings)))
