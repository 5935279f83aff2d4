"""`dcamodel validate`."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dcamodel.cli.log_options import (
    IntervalOption,
    SamplesOption,
    SocketOption,
    TraceOption,
    parse_interval,
    parse_samples,
)
from dcamodel.cli.options import PlotFlag, ScenarioFlags
from dcamodel.cli.output import EXIT_CHECK_FAILED, JsonFlag, print_json, print_table, warn
from dcamodel.compare.comparison import DEFAULT_TOLERANCE, Comparison, MetricComparison, compare
from dcamodel.compare.observation import observe
from dcamodel.compare.runs import ANY_WRITE_HIT
from dcamodel.compare.series import read_log
from dcamodel.compare.table import score_measurements
from dcamodel.model.engine import expect_single_use
from dcamodel.spec.calibration import load_calibration
from dcamodel.spec.errors import InputError, located
from dcamodel.spec.report import LABELS, format_figure
from dcamodel.spec.units import parse_fraction
from dcamodel.traces.measurement_table import read_measurements


def validate(
    file: Path | None = None,
    /,
    *,
    trace: TraceOption = (),
    table: Path | None = None,
    tolerance: str | None = None,
    socket: SocketOption = None,
    samples: SamplesOption = None,
    interval: IntervalOption = None,
    flags: ScenarioFlags | None = None,
    plot: PlotFlag = None,
    json: JsonFlag = False,
) -> int:
    """Set measurements beside the prediction. Exits 1 beyond the tolerance, and says why.

    Errors are points of a hit rate, or for memory traffic a share of the data rate.

    Example: dcamodel validate router.toml --trace pcie.csv memory.csv

    Parameters
    ----------
    file
        The scenario that the logs were taken in.
    table
        Score a CSV with a configuration and its measurements on each row, in place of logs.
    tolerance
        The largest error that passes. 10% by default; a table is judged only if it is given.
    """
    expect_single_use()
    flags = flags or ScenarioFlags()
    with located("--tolerance"):
        limit = None if tolerance is None else parse_fraction(tolerance)
    if table is not None:
        if trace or socket is not None or samples or interval:
            raise InputError("--table excludes --trace, --socket, --samples and --interval")
        if dataclasses.replace(flags, calibration=None) != ScenarioFlags():
            raise InputError("--table takes its scenarios from its rows, not from flags")
        if file is not None:
            warn([f"{file} is not used: each row of a table is its own scenario"])
        return _score_table(table, flags.calibration, limit, plot, json)
    if not trace:
        raise InputError("give a scenario and --trace LOG..., or --table CSV")
    scenario, window = flags.scenario(file), parse_samples(samples)
    logs = [read_log(path, parse_interval(interval)) for path in trace]
    observation = observe(scenario, logs, socket, window)
    comparison = compare(scenario, observation, DEFAULT_TOLERANCE if limit is None else limit)
    warn(comparison.warnings)
    if json:
        print_json(comparison.to_dict())
    else:
        print_comparison(comparison)
    if plot:
        _draw([comparison.to_dict()], plot)
    return 0 if comparison.passed else EXIT_CHECK_FAILED


def _score_table(
    table: Path, calibration: Path | None, limit: float | None, plot: Path | None, json: bool
) -> int:
    measurements = read_measurements(table, lambda message: warn([f"{table}: {message}"]))
    if calibration is not None:
        fitted = load_calibration(calibration)
        preset = fitted.machine["preset"]
        own = [each for each in measurements if each.scenario.machine.preset == preset]
        if not own:
            raise InputError(f"{calibration}: was made for {preset}, which no row of {table} is")
        if len(own) < len(measurements):
            warn([f"only the rows of {preset}, which the calibration was made for, are scored"])
        measurements = [dataclasses.replace(m, scenario=fitted.apply(m.scenario)) for m in own]
    score = score_measurements(measurements)
    passed = limit is None or all(group.all_rows.mean_error <= limit for group in score.groups)
    warn(score.warnings)
    if json:
        print_json({**score.to_dict(), "tolerance": limit, "passed": passed})
    else:
        print(score)
        if limit is not None:
            verdict = "Passed: every mean error is within" if passed else "Failed: a mean is beyond"
            print(f"{verdict} {100 * limit:g} points.")
    if plot:
        _draw(score.to_dict()["rows"], plot)
    return 0 if passed else EXIT_CHECK_FAILED


def _draw(rows: Iterable[Mapping[str, Any]], plot: Path) -> None:
    from dcamodel.plots import accuracy, style  # loads matplotlib

    style.save(accuracy.predicted_against_measured(rows), plot)


def _metric_row(name: str, metric: MetricComparison) -> list[str]:
    like = "pcie_write_hit" if name == ANY_WRITE_HIT else name

    def figure(value: float | None) -> str:
        return "-" if value is None else format_figure(like, value)

    low, high = figure(metric.measured_low), figure(metric.measured_high)
    return [
        LABELS[like] + ", with partial lines" * (name == ANY_WRITE_HIT),
        figure(metric.measured) + f" ({low} to {high})" * (low != high),
        figure(metric.estimate),
        "-" if metric.estimate is None else f"{figure(metric.low)} to {figure(metric.high)}",
        "-" if metric.relative_error is None else f"{100 * metric.relative_error:+z.1f}",
        {True: "ok", False: "beyond", None: "not judged"}[metric.passed],
    ]


def print_comparison(comparison: Comparison) -> None:
    for part in comparison.observation.parts:
        print(
            f"{part.file}: {part.format}, socket {comparison.observation.socket}, "
            f"samples {part.first} to {part.last} ({part.used:,} of {part.samples:,})"
        )
    print()
    print_table(
        ["metric", "measured", "estimate", "range", "error", "verdict"],
        (_metric_row(name, metric) for name, metric in comparison.metrics.items()),
    )
    print("\nErrors are in points, and for memory in % of the data rate.")
    if comparison.passed:
        print(f"Passed: within {100 * comparison.tolerance:g} points.")
        return
    print(f"Failed: beyond {100 * comparison.tolerance:g} points. Likely causes:")
    for cause in comparison.causes:
        print(f"- {cause.message}")
        if cause.error_after is not None:
            tried = ", ".join(f"{key} = {value}" for key, value in cause.change.items())
            print(f"  With {tried}, the worst error is {100 * cause.error_after:.1f}.")
