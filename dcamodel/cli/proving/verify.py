"""`dcamodel verify`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcamodel.base.document import Bullets, Section
from dcamodel.base.files import save_text
from dcamodel.base.page import as_page
from dcamodel.cli.options import ReportFlag, ScenarioFlags
from dcamodel.cli.output import EXIT_CHECK_FAILED, JsonFlag, print_result
from dcamodel.trials import verifying

Sources = Annotated[tuple[Path, ...], Parameter(consume_multiple=True)]


def verify(
    file: Path | None = None,
    /,
    *,
    before: Sources,
    after: Sources,
    advice: Path | None = None,
    change: int = 1,
    workload: str | None = None,
    flags: ScenarioFlags | None = None,
    report: ReportFlag = None,
    json: JsonFlag = False,
) -> int:
    """Say whether a change helped: better, same, worse or not comparable. Exits 0 only if better.

    Loss outranks latency, and latency outranks memory traffic.

    Example: dcamodel verify router.toml --before readings --after readings-2

    Parameters
    ----------
    file
        The scenario, as it was before the change.
    before
        Folders from init --save, counter logs, or measurements in JSON. Repeats show the noise.
    after
        The same, after the change.
    advice
        The JSON of recommend, to set what it promised beside what was delivered.
    change
        Which of the advice's changes was made, counted from 1.
    workload
        Whose figures these are, in a mix.
    """
    scenario = (flags or ScenarioFlags()).scenario(file)
    result = verifying.verify(
        scenario, before, after, advice=advice, change=change, workload=workload
    )
    print_result(result, json)
    if report:
        read = [f"Before: {path}" for path in before] + [f"After: {path}" for path in after]
        more = Section("Warnings", [Bullets(result.warnings)]), Section("Read", [Bullets(read)])
        page = as_page("Did the change help?", [*result.document(), *more], "Measured on the host.")
        save_text(report, page)
    return 0 if result.verdict == "better" else EXIT_CHECK_FAILED
