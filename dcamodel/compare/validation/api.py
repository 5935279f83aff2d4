"""`validate`: from logs or a table of measurements to a verdict on the prediction."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from typing import Any

from dcamodel.base.document import Bullets, Document, Reported, Table
from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.files import StrPath
from dcamodel.base.units import parse_fraction
from dcamodel.compare.observation import Observation, observe
from dcamodel.compare.runs import ANY_WRITE_HIT
from dcamodel.compare.series import read_log
from dcamodel.compare.validation.causes import Suspect, likely_causes, rate_mismatch
from dcamodel.compare.validation.table import TableScore, score_measurements
from dcamodel.model.results.prediction import predict
from dcamodel.model.results.report import format_figure
from dcamodel.model.results.types import METRICS
from dcamodel.spec.calibration import load_calibration
from dcamodel.spec.figures import LABELS
from dcamodel.spec.scenario import Scenario
from dcamodel.traces.counters.notes import parse_interval, parse_samples
from dcamodel.traces.tables.measurements import read_measurements

DEFAULT_TOLERANCE = 0.10
Traces = StrPath | Iterable[StrPath]


@dataclass(frozen=True, kw_only=True)
class MetricComparison:
    """The prediction's fields are None for an access that the scenario does not have."""

    measured: float
    measured_low: float
    measured_high: float
    estimate: float | None
    low: float | None
    high: float | None
    error: float | None  # estimate less measured
    relative_error: float | None  # traffic as a share of the data rate; a hit rate's is `error`
    passed: bool | None  # None is shown, but not judged


@dataclass(frozen=True, kw_only=True)
class Comparison(Reported):
    metrics: dict[str, MetricComparison]
    passed: bool
    tolerance: float
    observation: Observation
    causes: tuple[Suspect, ...]
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        shown = ("file", "format", "samples", "used", "first", "last")
        return {
            **{name: dataclasses.asdict(metric) for name, metric in self.metrics.items()},
            "passed": self.passed,
            "tolerance": self.tolerance,
            "socket": self.observation.socket,
            "traces": [
                {key: getattr(part, key) for key in shown} for part in self.observation.parts
            ],
            "causes": [dataclasses.asdict(cause) for cause in self.causes],
            "warnings": list(self.warnings),
        }

    def document(self) -> Document:
        yield "\n".join(
            f"{part.file}: {part.format}, socket {self.observation.socket}, "
            f"samples {part.first} to {part.last} ({part.used:,} of {part.samples:,})"
            for part in self.observation.parts
        )
        yield Table(
            ["metric", "measured", "estimate", "range", "error", "verdict"],
            [_metric_row(name, metric) for name, metric in self.metrics.items()],
        )
        points = f"{100 * self.tolerance:g} points."
        yield "Errors are in points, and for memory in % of the data rate.\n" + (
            f"Passed: within {points}" if self.passed else f"Failed: beyond {points} Likely causes:"
        )
        yield Bullets([str(cause) for cause in self.causes])


def _metric_row(name: str, metric: MetricComparison) -> list[str]:
    like = "pcie_write_hit" if name == ANY_WRITE_HIT else name

    def figure(value: float | None) -> str:
        return "-" if value is None else format_figure(like, value)

    low, high = figure(metric.measured_low), figure(metric.measured_high)
    return [
        LABELS[like] + (", with partial lines" if name == ANY_WRITE_HIT else ""),
        figure(metric.measured) + (f" ({low} to {high})" if low != high else ""),
        figure(metric.estimate),
        "-" if metric.estimate is None else f"{figure(metric.low)} to {figure(metric.high)}",
        "-" if metric.relative_error is None else f"{100 * metric.relative_error:+z.1f}",
        {True: "ok", False: "beyond", None: "not judged"}[metric.passed],
    ]


def compare(
    scenario: Scenario, observation: Observation, tolerance: float = DEFAULT_TOLERANCE
) -> Comparison:
    run, prediction = observation.run(scenario), predict(scenario)
    predicted = {name: metric for name in run.measured if (metric := getattr(prediction, name))}
    estimates = {name: metric.estimate for name, metric in predicted.items()}
    errors = run.errors(estimates)
    # The partial writes of a real NIC include descriptors, so only the five metrics are judged.
    gaps = {name: gap for name, gap in run.gaps(estimates).items() if name in METRICS}
    if not gaps:
        raise InputError(f"{run.name}: measures nothing that occurs in this scenario")
    metrics = {}
    for name, measured in run.measured.items():
        metric = predicted.get(name)
        metrics[name] = MetricComparison(
            measured=measured.value,
            measured_low=measured.low,
            measured_high=measured.high,
            estimate=metric.estimate if metric else None,
            low=metric.low if metric else None,
            high=metric.high if metric else None,
            error=metric.estimate - measured.value if metric else None,
            relative_error=errors.get(name),
            passed=abs(gaps[name]) <= tolerance if name in gaps else None,
        )
    passed = all(abs(gap) <= tolerance for gap in gaps.values())
    causes = [] if passed else likely_causes(run, gaps, tolerance)
    warnings = [*observation.warnings, *prediction.warnings]
    written = sum(workload.pcie_write_bytes_per_s for workload in prediction.workloads)
    if mismatch := rate_mismatch(observation, written):
        if passed:
            warnings.append(mismatch)
        else:
            causes.insert(0, Suspect("rate", f"Another load: {mismatch}."))
    return Comparison(
        metrics=metrics,
        passed=passed,
        tolerance=tolerance,
        observation=observation,
        causes=tuple(causes),
        warnings=tuple(warnings),
    )


def validate(
    scenario: Scenario | None = None,
    trace: Traces = (),
    *,
    table: StrPath | None = None,
    tolerance: float | str | None = None,
    socket: int | None = None,
    samples: str | None = None,
    interval: float | str | None = None,
    calibration: StrPath | None = None,
) -> Comparison | TableScore:
    """Set a scenario's prediction beside its logs, or score a `table` of measurements.

    The arguments are the flags of `dcamodel validate`. Either result has `passed`.
    """
    with located("--tolerance"):
        limit = None if tolerance is None else parse_fraction(tolerance)
    if table is not None:
        if scenario or trace or socket is not None or samples or interval:
            raise InputError("--table excludes --trace, --socket, --samples and --interval")
        return dataclasses.replace(_score_table(table, calibration), tolerance=limit)
    if scenario is None or not trace:
        raise InputError("give a scenario and its logs, or a table")
    observation = observe_traces(scenario, trace, socket, samples, interval)
    if calibration is not None:
        scenario = load_calibration(calibration).apply(scenario)
    return compare(scenario, observation, DEFAULT_TOLERANCE if limit is None else limit)


def observe_traces(
    scenario: Scenario,
    trace: Traces,
    socket: int | None,
    samples: str | None,
    interval: float | str | None,
) -> Observation:
    if not isinstance(scenario, Scenario):
        raise InputError(f"expected a Scenario, as `load` returns, got {shown(scenario)}")
    window, interval_s = parse_samples(samples), parse_interval(interval)
    snc = scenario.machine.snc
    paths = [trace] if isinstance(trace, str | PathLike) else trace
    return observe(
        scenario, [read_log(path, interval_s, snc, window) for path in paths], socket, window
    )


def _score_table(table: StrPath, calibration: StrPath | None) -> TableScore:
    warnings: list[str] = []
    measurements = read_measurements(table, lambda message: warnings.append(f"{table}: {message}"))
    if calibration is not None:
        fitted = load_calibration(calibration)
        preset = fitted.machine["preset"]
        own = [each for each in measurements if each.scenario.machine.preset == preset]
        if not own:
            raise InputError(f"{calibration}: was made for {preset}, which no row of {table} is")
        if len(own) < len(measurements):
            warnings.append(
                f"only the rows of {preset}, which the calibration was made for, are scored"
            )
        measurements = [dataclasses.replace(m, scenario=fitted.apply(m.scenario)) for m in own]
    score = score_measurements(measurements)
    return dataclasses.replace(score, warnings=(*warnings, *score.warnings))
