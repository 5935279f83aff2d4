"""`dcamodel calibrate`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcamodel.base.errors import InputError, shown
from dcamodel.cli.options import (
    IntervalOption,
    Quantity,
    SamplesOption,
    ScenarioFlags,
    SocketOption,
    TraceOption,
)
from dcamodel.cli.output import JsonFlag, print_json, warn
from dcamodel.compare.calibration import api
from dcamodel.spec.calibration import load_calibration
from dcamodel.traces.scenario_file import load

Words = Annotated[tuple[str, ...], Parameter(consume_multiple=True)]


def calibrate(
    file: Path | None = None,
    /,
    *,
    throughput: Quantity = None,
    loss_free: Quantity = None,
    workload: str | None = None,
    trace: TraceOption = (),
    run: Words = (),
    table: Path | None = None,
    case: Words = (),
    fit: Words = (),
    out: Path = Path("calibration.json"),
    socket: SocketOption = None,
    samples: SamplesOption = None,
    interval: IntervalOption = None,
    flags: ScenarioFlags | None = None,
    json: JsonFlag = False,
) -> None:
    """Fit what a scenario leaves unknown to a throughput or to logs, and save it for --calibration.

    Example: dcamodel calibrate router.toml --throughput 14.4Mpps --out host.json

    Example: dcamodel calibrate router.toml --trace pcie.csv memory.csv --out host.json

    Parameters
    ----------
    file
        The scenario that the --throughput or the --trace logs were taken in.
    throughput
        What the host carries flat out, such as 14.4Mpps. It gives the cost of a packet.
    loss_free
        Its highest rate without loss, from an RFC 2544 search. It gives a cost and a pause.
    workload
        Whose rate that is, in a mix.
    run
        More runs of the same machine with other settings, each as SCENARIO=LOG[,LOG].
    table
        Take the runs from a CSV like that of validate --table, or tune's trials.csv.
    case
        The rows of the table to use, by their case column. By default, all.
    fit
        The keys to fit: queues.rx, queues.software, queues.tx, queues.recycle, queues.swing,
        pool_buffers, spare, evenness, scatter, fragility or churn_packets. By default, the fewest
        that explain the logs. A table gives its own queues, so only the machine's constants are
        fitted.
    out
        Where to save. Only an earlier calibration is overwritten.
    """
    flags = flags or ScenarioFlags()
    described = file is not None or flags != ScenarioFlags()
    _check_replaceable(out)
    report = api.calibrate(
        flags.scenario(file) if described else None,
        trace,
        runs=[(load(scenario), logs) for scenario, logs in map(_parse_run, run)],
        table=table,
        cases=case,
        fit=fit,
        socket=socket,
        samples=samples,
        interval=interval,
        throughput=throughput,
        loss_free=loss_free,
        workload=workload,
    )
    calibration = report.calibration
    if flags.calibration:
        calibration = calibration.on_top_of(load_calibration(flags.calibration))
    calibration.save(out)
    warn(report.warnings)
    if json:
        print_json({**report.to_dict(), "file": str(out)})
    else:
        flag = f"--calibration {shlex.quote(str(out))}"
        print(f"{report}\nSaved {out}. Pass {flag} to predict, recommend or validate.")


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
