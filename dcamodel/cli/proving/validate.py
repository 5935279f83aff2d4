"""`dcamodel validate`."""

import dataclasses
from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.cli.options import (
    IntervalOption,
    PlotFlag,
    SamplesOption,
    ScenarioFlags,
    SocketOption,
    TraceOption,
)
from dcamodel.cli.output import EXIT_CHECK_FAILED, JsonFlag, print_result, warn
from dcamodel.compare.validation import api as validating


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
    flags = flags or ScenarioFlags()
    if table is None and not trace:
        raise InputError("give a scenario and --trace LOG..., or --table CSV")
    if table is not None and dataclasses.replace(flags, calibration=None) != ScenarioFlags():
        raise InputError("--table takes its scenarios from its rows, not from flags")
    if table is not None and file is not None:
        warn([f"{file} is not used: each row of a table is its own scenario"])
    result = validating.validate(
        None if table else flags.scenario(file),
        trace,
        table=table,
        tolerance=tolerance,
        socket=socket,
        samples=samples,
        interval=interval,
        calibration=flags.calibration if table else None,
    )
    print_result(result, json)
    if plot:
        from dcamodel.plots import accuracy, style  # loads matplotlib

        style.save(accuracy.predicted_against_measured(result), plot)
    return 0 if result.passed else EXIT_CHECK_FAILED
