"""`dcamodel calibrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcamodel.cli.log_options import (
    IntervalOption,
    SamplesOption,
    SocketOption,
    TraceOption,
    parse_interval,
    parse_samples,
)
from dcamodel.cli.output import JsonFlag, print_json, print_table, warn
from dcamodel.compare import calibrating
from dcamodel.compare.calibrating import LEAVE_ONE_OUT_RUNS, CalibrationReport
from dcamodel.compare.observation import observe
from dcamodel.compare.runs import Run
from dcamodel.compare.series import read_log
from dcamodel.model.engine import expect_single_use
from dcamodel.spec.calibration import load_calibration
from dcamodel.spec.errors import InputError, shown, unknown
from dcamodel.traces.measurement_table import read_measurements
from dcamodel.traces.scenario_file import load

Words = Annotated[tuple[str, ...], Parameter(consume_multiple=True)]


def calibrate(
    file: Path | None = None,
    /,
    *,
    trace: TraceOption = (),
    run: Words = (),
    table: Path | None = None,
    case: Words = (),
    fit: Words = (),
    out: Path = Path("calibration.json"),
    socket: SocketOption = None,
    samples: SamplesOption = None,
    interval: IntervalOption = None,
    json: JsonFlag = False,
) -> None:
    """Fit what a scenario leaves unknown to measured logs, and save it for --calibration.

    Example: dcamodel calibrate router.toml --trace pcie.csv memory.csv --out host.json

    Parameters
    ----------
    file
        The scenario that the --trace logs were taken in.
    run
        More runs of the same machine with other settings, each as SCENARIO=LOG[,LOG].
    table
        Take the runs from a CSV like that of validate --table.
    case
        The rows of the table to use, by their case column. By default, all.
    fit
        The keys to fit: queues.rx, queues.software, queues.tx, queues.recycle, queues.swing,
        pool_buffers, retention, evenness, parked or churn_packets. By default, the fewest that
        explain the logs. A table gives its own queues, so only the machine's constants are fitted.
    out
        Where to save. Only an earlier calibration is overwritten.
    """
    expect_single_use()
    if (file is None) != (not trace) or not (trace or run or table):
        raise InputError(
            "give a scenario and --trace LOG..., or --run SCENARIO=LOG, or --table CSV"
        )
    if case and table is None:
        raise InputError("--case picks rows of a --table")
    _check_replaceable(out)
    window, interval_s = parse_samples(samples), parse_interval(interval)
    runs = _table_runs(table, case) if table else []
    for scenario_path, paths in [*([(file, trace)] if file else []), *map(_parse_run, run)]:
        scenario = load(scenario_path)
        logs = [read_log(path, interval_s) for path in paths]
        observation = observe(scenario, logs, socket, window)
        warn(observation.warnings)
        runs += observation.runs(scenario)
    keys = [key.strip() for word in fit for key in word.split(",") if key.strip()]
    report = calibrating.calibrate(runs, keys, queues_known=table is not None)
    report.calibration.save(out)
    warn(report.warnings)
    if json:
        print_json({**report.to_dict(), "file": str(out)})
    else:
        _print_report(report, out)


def _check_replaceable(out: Path) -> None:
    if out.is_file() and out.stat().st_size:
        try:
            load_calibration(out)
        except InputError:
            raise InputError(
                f"{out}: exists and is not a calibration; choose another --out"
            ) from None


def _parse_run(text: str) -> tuple[Path, Sequence[Path]]:
    scenario, _, logs = text.partition("=")
    if not scenario or not all(logs.split(",")):
        raise InputError(f"--run: expected SCENARIO=LOG[,LOG], got {shown(text)}")
    return Path(scenario), [Path(log) for log in logs.split(",")]


def _table_runs(table: Path, cases: Sequence[str]) -> list[Run]:
    measurements = read_measurements(table, lambda message: warn([f"{table}: {message}"]))
    names = [measurement.case for measurement in measurements]
    for name in cases:
        if name not in names:
            raise unknown("case", name, names)
    chosen = [each for each in measurements if not cases or each.case in cases]
    if len(presets := {each.scenario.machine.preset for each in chosen}) > 1:
        raise InputError(
            f"{table}: has rows of {', '.join(sorted(presets))}; pick one machine's with --case"
        )
    return [Run.of(measurement) for measurement in chosen]


def _points(error: float | None) -> str:
    return "-" if error is None else f"{100 * error:.1f}"


def _print_report(report: CalibrationReport, out: Path) -> None:
    rows = [[key, "-", str(value), "-"] for key, value in report.rules.items()]
    rows += [
        [each.key, f"{each.given:.7g}", f"{each.value:.7g}", f"{each.low:.7g} to {each.high:.7g}"]
        for each in report.fitted
    ]
    if rows:
        print_table(["key", "was", "fitted", "fits as well"], rows)
    else:
        print("Nothing was changed: no fit explains the logs better than the scenario as it is.")
    print()
    print_table(
        ["mean error in points", "before", "after", "left out"],
        (
            [run.name, *map(_points, (run.error_before, run.error_after, run.error_left_out))]
            for run in report.runs
        ),
    )
    print()
    if report.leave_one_out_error is None:
        print(f"A leave-one-out error needs {LEAVE_ONE_OUT_RUNS} runs; 'after' flatters the fit.")
    else:
        print(f"Leave-one-out error: {_points(report.leave_one_out_error)} points.")
    for ambiguity in report.ambiguities:
        print(ambiguity)
    print(f"Saved {out}. Pass --calibration {out} to predict, recommend or validate.")
