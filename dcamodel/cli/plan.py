"""`dcamodel plan`."""

from pathlib import Path

from dcamodel.advise import planning
from dcamodel.cli.options import PlotFlag, Quantity, ScenarioFlags
from dcamodel.cli.output import EXIT_NO_FIT, JsonFlag, print_result
from dcamodel.cli.planner_options import PlannerName, Tuning, draw_ways, parameters_from


def plan(
    file: Path | None = None,
    /,
    *,
    planner: PlannerName = "a4",
    budget: Quantity = None,
    tune: Tuning = (),
    flags: ScenarioFlags | None = None,
    plot: PlotFlag = None,
    json: JsonFlag = False,
) -> int:
    """Plan CAT masks and DDIO settings, by running a planner against the model until it rests.

    Example: dcamodel plan examples/a4-mix.toml --planner a4 --json > plan.json

    Parameters
    ----------
    file
        A scenario file.
    budget
        For memory reads plus writes, such as 30GB/s. The plan takes the fewest DDIO ways that
        meet it, and the exit status is 3 if none do.
    """
    scenario = (flags or ScenarioFlags()).scenario(file)
    result = planning.plan(scenario, planner, budget=budget, parameters=parameters_from(tune))
    print_result(result, json)
    if plot:
        draw_ways([*result.news, result.decisions[-1]], plot)
    return 0 if result.feasible else EXIT_NO_FIT
