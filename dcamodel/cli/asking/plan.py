"""`dcamodel plan`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located
from dcamodel.base.files import save_text
from dcamodel.base.units import parse_count
from dcamodel.cli.options import PlotFlag, Quantity, ReportFlag, ScenarioFlags
from dcamodel.cli.output import EXIT_NO_FIT, JsonFlag, print_answer, print_result, warn
from dcamodel.cli.planner_options import PlannerName, Tuning, parameters_from
from dcamodel.cli.progress import progress_on_stderr
from dcamodel.cli.proving.simulate import RunFlags
from dcamodel.plans import api
from dcamodel.plans.comparison import PlanComparison
from dcamodel.plans.result import Planned
from dcamodel.spec.values import parse_choice

Contenders = Annotated[tuple[str, ...], Parameter(consume_multiple=True)]


def plan(
    file: Path | None = None,
    /,
    *,
    planner: PlannerName | None = None,
    budget: Quantity = None,
    tune: Tuning = (),
    allow_unverified: bool = False,
    compare: Contenders = (),
    simulate: bool = False,
    scale_down: Quantity = None,
    run: RunFlags | None = None,
    flags: ScenarioFlags | None = None,
    export: str | None = None,
    plot: PlotFlag = None,
    report: ReportFlag = None,
    json: JsonFlag = False,
) -> int:
    """Plan CAT masks and DDIO settings, or set several plans side by side.

    Example: dcamodel plan examples/a4-mix.toml --planner model --json > plan.json

    Example: dcamodel plan mix.toml --compare a4 model plan.json --simulate --scale-down 16

    Parameters
    ----------
    file
        A scenario file.
    budget
        For memory reads plus writes, such as 30GB/s. The exit status is 3 if no plan meets it.
    allow_unverified
        Let the model's planner use the settings that `apply` makes only with this flag.
    compare
        Planners and plan files to set beside the default, and beside --planner if it is given.
    simulate
        Compare on the simulator, with confidence intervals, in place of the model.
    scale_down
        Simulate caches, rings and working sets this many times smaller, which is sooner.
    export
        Print the plan in place of the answer, as rdt: the class file of containerd and CRI-O.
    """
    if export is not None:
        with located("--export"):
            parse_choice(export, ("rdt",))
            if json or compare or simulate:
                raise InputError("prints one plan, so it excludes --json, --compare and --simulate")
    scenario = (flags or ScenarioFlags()).scenario(file)
    if not simulate and (scale_down or run not in (None, RunFlags())):
        raise InputError("the simulator's flags need --simulate")
    bounds: dict[str, Any] = {"budget": budget, "allow_unverified": allow_unverified}
    simulation = _simulation(run or RunFlags(), scale_down) if simulate else {}
    contenders: list[api.Contender] = [*_split(compare)]
    if tune and compare and not planner:
        raise InputError("--tune: say with --planner which planner it is for")
    result: Planned | PlanComparison
    if planner or not compare:
        result = api.plan(scenario, planner or "a4", parameters=parameters_from(tune), **bounds)
        contenders.append(result)
    if compare or simulate:
        with progress_on_stderr() as progress:
            result = api.compare_plans(
                scenario, contenders, simulate=simulate, progress=progress, **bounds, **simulation
            )
    if export and isinstance(result, Planned):
        from dcamodel.host.exports import class_file

        warn(result.warnings)
        print(class_file(result.plan, scenario.machine), end="")
    elif json:
        print_result(result, json)
    else:
        verdict, *details = result.document()
        print_answer(verdict, result.warnings, details)
    if report:
        save_text(report, result.page())
    if plot:
        from dcamodel import plots  # loads matplotlib

        draw = plots.plan_map if isinstance(result, Planned) else plots.planners_compared
        plots.save(draw(result), plot)
    return EXIT_NO_FIT if isinstance(result, Planned) and not result.feasible else 0


def _simulation(run: RunFlags, scale_down: str | None) -> dict[str, Any]:
    with located("--scale-down"):
        factor = 1 if scale_down is None else parse_count(scale_down, 1, limits.BUFFERS)
    return run.arguments() | {"scale_down": factor}


def _split(compare: tuple[str, ...]) -> list[str]:
    """Commas separate names too, unless they are part of a file's."""
    parts = ([text] if Path(text).exists() else text.split(",") for text in compare)
    return [part for some in parts for part in some if part.strip()]
