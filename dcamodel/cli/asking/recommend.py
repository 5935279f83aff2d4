"""`dcamodel recommend`."""

import shlex
import sys
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from dcamodel.advice import api
from dcamodel.advice.purchase import Purchase, compare_cpus
from dcamodel.advice.result import Recommendation
from dcamodel.base.errors import InputError
from dcamodel.base.files import save_text
from dcamodel.base.record import Record
from dcamodel.cli.options import GoalFlags, PlotFlag, ReportFlag, ScenarioFlags
from dcamodel.cli.output import EXIT_NO_FIT, JsonFlag, print_answer, print_result, warn
from dcamodel.cli.progress import progress_on_stderr
from dcamodel.spec.scenario import Scenario


@Parameter(name="*", group="Scenario")
class _Flags(ScenarioFlags, Record, kw_only=True):
    __doc__ = ScenarioFlags.__doc__

    cpu: tuple[str, ...] = ()  # type: ignore[assignment]

    def on(self, cpu: str | None, file: Path | None) -> Scenario:
        fields: dict[str, Any] = vars(self) | {"cpu": cpu}
        return ScenarioFlags(**fields).scenario(file)


def recommend(
    file: Path | None = None,
    /,
    *,
    goals: GoalFlags | None = None,
    flags: _Flags | None = None,
    verbose: bool = False,
    export: str | None = None,
    plot: PlotFlag = None,
    report: ReportFlag = None,
    json: JsonFlag = False,
) -> int:
    """Say how the host is doing, what to change, how to check that, and how to undo it.

    With a budget, find the fewest DDIO ways that meet it. Exits 3 if nothing meets a requirement.
    Repeat --cpu to compare several CPUs.

    Example: dcamodel recommend --cpu xeon-gold-6140 --cores 4 --rx-ring 1024 --packet 1500 --rate 100Gbps --budget 1GB/s

    Parameters
    ----------
    file
        A scenario file, in place of the scenario flags.
    verbose
        Also show the other changes, the assumptions and the ring map.
    export
        Print the advised rings in place of the answer, as link, nmcli or tuned.
    """  # noqa: E501
    flags = flags or _Flags()
    cpus = list(dict.fromkeys(name.strip() for each in flags.cpu for name in each.split(",")))
    if export and (json or len(cpus) > 1):
        raise InputError(
            "--export prints one host's file, so it excludes --json and a second --cpu"
        )
    goals = goals or GoalFlags()

    def advise(scenario: Scenario) -> Recommendation:
        with progress_on_stderr() as progress:
            name = str(file or "scenario.toml")
            return api.recommend(scenario, progress=progress, file=name, **vars(goals))

    if len(cpus) > 1:
        scenario = flags.on(None if file else cpus[0], file)  # whose costs carry over
        result: Recommendation | Purchase = compare_cpus(scenario, cpus, advise)
    else:
        result = advise(scenario := flags.on(next(iter(cpus), None), file))
    if export and isinstance(result, Recommendation):
        _export(export, scenario, result, goals.workload)
    elif json:
        print_result(result, as_json=True)
    else:
        verdict, *rest = result.document(verbose)
        print_answer(verdict, result.warnings, rest)
    if report:
        from dcamodel.advice.telling.page import advice_page

        save_text(report, advice_page(scenario, result, shlex.join(["dcamodel", *sys.argv[1:]])))
    if plot:
        from dcamodel.plots import maps, style  # loads matplotlib
        from dcamodel.plots.plans import cpus_compared

        ax = cpus_compared(result) if isinstance(result, Purchase) else maps.ring_map(result)
        style.save(ax, plot)
    return 0 if result.feasible else EXIT_NO_FIT


def _export(form: str, scenario: Scenario, result: Recommendation, workload: str | None) -> None:
    from dcamodel.host.exports import ring_export

    change = result.advised
    text = ring_export(
        form, scenario, scenario.replace(change.keys) if change else scenario, workload
    )
    warn(result.warnings)
    if change and change.needs_trial:
        warn([f"This may cost packets, so try it before you deploy it: {change.trial}"])
    print(text, end="")
