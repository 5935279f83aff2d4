"""`calibrate`: from scenarios and their logs, or a table, to the runs that are fitted."""

import dataclasses
from collections.abc import Iterable, Sequence

from dcamodel.base.errors import InputError, unknown
from dcamodel.base.files import StrPath
from dcamodel.compare.calibration import calibrating
from dcamodel.compare.calibration.calibrating import CalibrationReport
from dcamodel.compare.calibration.from_outcomes import (
    ThroughputReport,
    calibrate_rate,
    calibrate_trials,
)
from dcamodel.compare.outcomes import has_sets
from dcamodel.compare.runs import MeasuredRun
from dcamodel.compare.validation.api import Traces, observe_traces
from dcamodel.spec.measurements import Measurement
from dcamodel.spec.scenario import Scenario
from dcamodel.traces.tables.measurements import read_measurements
from dcamodel.traces.text.streams import Warn


def calibrate(
    scenario: Scenario | None = None,
    trace: Traces = (),
    *,
    runs: Iterable[tuple[Scenario, Traces]] = (),
    table: StrPath | None = None,
    cases: str | Sequence[str] = (),
    fit: str | Sequence[str] = (),
    socket: int | None = None,
    samples: str | None = None,
    interval: float | str | None = None,
    throughput: float | str | None = None,
    loss_free: float | str | None = None,
    workload: str | None = None,
) -> CalibrationReport | ThroughputReport:
    """Fit what a scenario leaves unknown to its logs, and to further (scenario, logs) `runs`.

    Or, with no logs, fit a `workload`'s cost for each packet to the `throughput` that it reaches
    flat out, or to its `loss_free` rate: in packets a second, or as text such as "14.4 Mpps". A
    `table` from `tune` gives the cost and the pauses.

    The arguments are the flags of `dcamodel calibrate`. The result's `calibration` has
    `apply(scenario)` and `save(path)`.
    """
    logged = [*([(scenario, trace)] if scenario else []), *runs]
    if (rate := loss_free if throughput is None else throughput) is not None:
        both = throughput is not None and loss_free is not None
        if scenario is None or trace or logged[1:] or table or fit or cases or both:
            raise InputError(
                "--throughput or --loss-free takes one scenario and no logs; fit the logs first, "
                "and pass their result as --calibration"
            )
        figure = "loss_free" if throughput is None else "throughput"
        return calibrate_rate(scenario, figure, rate, workload)
    if workload is not None:
        raise InputError("--workload says whose --throughput or --loss-free is given")
    warnings: list[str] = []
    if table and scenario and not trace:
        scenario, logged = None, logged[1:]
        warnings.append(f"The scenario is not used, as each row of {table} describes its own.")
    if (scenario is None) != (not trace) or not (logged or table):
        raise InputError(
            "give a scenario and its logs (--trace), its --throughput or its --loss-free rate; "
            "or runs (--run SCENARIO=LOG); or a --table"
        )
    if cases and table is None:
        raise InputError("--case picks rows of a --table")
    rows = _table_rows(table, _listed(cases), warnings.append) if table else []
    trials = [(row.scenario, row.outcome) for row in rows if row.outcome]
    if trials and has_sets(subject := trials[0][0].workloads[0]) and not (fit or logged):
        served = calibrate_trials(trials, subject.name)
        return dataclasses.replace(served, warnings=(*warnings, *served.warnings))
    measured = [MeasuredRun.of(row) for row in rows]
    for each, paths in logged:
        observation = observe_traces(each, paths, socket, samples, interval)
        warnings += observation.warnings
        measured += observation.runs(each)
    keys = [key.strip() for word in _listed(fit) for key in word.split(",") if key.strip()]
    report = calibrating.calibrate(measured, keys, queues_known=table is not None)
    return dataclasses.replace(report, warnings=(*warnings, *report.warnings))


def _listed(words: str | Sequence[str]) -> Sequence[str]:
    return [words] if isinstance(words, str) else words


def _table_rows(table: StrPath, cases: Sequence[str], warn: Warn) -> list[Measurement]:
    measurements = read_measurements(table, lambda message: warn(f"{table}: {message}"))
    names = [measurement.case for measurement in measurements]
    for name in cases:
        if name not in names:
            raise unknown("case", name, names)
    chosen = [each for each in measurements if not cases or each.case in cases]
    if len(presets := {each.scenario.machine.preset for each in chosen}) > 1:
        raise InputError(
            f"{table}: has rows of {', '.join(sorted(presets))}; pick one machine's with --case"
        )
    return chosen
