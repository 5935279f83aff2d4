"""`validate`: a scenario's prediction beside what its logs measured."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from dcamodel.base.document import Bullets, Document, Reported, Table
from dcamodel.base.errors import InputError
from dcamodel.compare.observation import Observation
from dcamodel.compare.runs import ANY_WRITE_HIT
from dcamodel.compare.validation.causes import Suspect, likely_causes, rate_mismatch
from dcamodel.model.results.prediction import predict
from dcamodel.model.results.report import format_figure
from dcamodel.model.results.types import METRICS
from dcamodel.spec.figures import LABELS
from dcamodel.spec.scenario import Scenario

DEFAULT_TOLERANCE = 0.10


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
