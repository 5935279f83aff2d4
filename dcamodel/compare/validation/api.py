"""`validate`: from logs or a table of measurements to a verdict on the prediction."""

import dataclasses
from collections.abc import Iterable
from os import PathLike

from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.files import StrPath
from dcamodel.base.units import parse_fraction
from dcamodel.compare.observation import Observation, observe
from dcamodel.compare.series import read_log
from dcamodel.compare.validation.comparison import DEFAULT_TOLERANCE, Comparison, compare
from dcamodel.compare.validation.table import TableScore, score_measurements
from dcamodel.spec.calibration import load_calibration
from dcamodel.spec.scenario import Scenario
from dcamodel.traces.counters.notes import parse_interval, parse_samples
from dcamodel.traces.tables.measurements import read_measurements

Traces = StrPath | Iterable[StrPath]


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
