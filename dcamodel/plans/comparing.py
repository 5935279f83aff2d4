"""`compare_plans`: what several planners and plan files do to one scenario."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from dcamodel.base.errors import InputError, located, unknown
from dcamodel.control.own import StepFunction, name_of
from dcamodel.control.registry import ALL_NAMES
from dcamodel.control.settable import obstacles
from dcamodel.model.results.prediction import predict
from dcamodel.plans.api import default_plan, plan
from dcamodel.plans.comparison import PlanComparison
from dcamodel.plans.outcomes import Outcome, predicted_outcome, simulated_outcome
from dcamodel.plans.result import PREDICTED, Planned
from dcamodel.sim.options import Progress
from dcamodel.spec.plan import Plan, PlanLike, plan_from
from dcamodel.spec.scaling import scaled_down
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.under_plan import under_plan

Contender = str | StepFunction | PlanLike
_Judge = Callable[[str, Plan], tuple[Outcome, Sequence[str]]]  # and its warnings


def compare_plans(
    scenario: Scenario,
    plans: Contender | Sequence[Contender] = ("a4", "model"),
    *,
    simulate: bool = False,
    scale_down: int = 1,
    budget: float | str | None = None,
    allow_unverified: bool = False,
    progress: Progress | None = None,
    **simulation: Any,
) -> PlanComparison:
    """Set plans beside the default. Each is a planner's name, a step function, a result or a file.

    The figures are the model's or, with `simulate`, the simulator's. That runs a copy which is
    `scale_down` times smaller, and takes the other keywords: `policy`, `seed`, `runs` and so on.
    """
    if not simulate and (simulation or scale_down != 1):
        raise InputError(f"{next(iter(simulation), 'scale_down')}: needs simulate=True")
    listed: Sequence[Any] = plans if isinstance(plans, list | tuple) else [plans]
    judge, method = (
        _simulator(scenario, scale_down, progress, simulation) if simulate else _model(scenario)
    )
    chosen, warnings = {"default": default_plan(scenario)}, []
    # Files come first, so that a bad one is found before any search.
    read = [None if _is_planner(each) else _read(scenario, each) for each in listed]
    for contender, found in zip(listed, read, strict=True):
        if found is None:
            made = plan(scenario, contender, budget=budget, allow_unverified=allow_unverified)
            found = made.planner, made.plan, _notes(made)
        label, settings, notes = found
        while chosen.get(label, settings) != settings:
            label += "'"
        chosen[label] = settings
        notes += obstacles(settings, scenario.machine)
        warnings += [f"{label}: {note}" for note in notes]
    judged = [judge(label, settings) for label, settings in chosen.items()]
    outcomes = tuple(outcome for outcome, _ in judged)
    result = PlanComparison(scenario=scenario, simulated=simulate, method=method, outcomes=outcomes)
    for outcome in outcomes[1:]:
        warnings += [result.shortfall(outcome)] * (not result.helps(outcome))
        warnings += result.harms(outcome)
    caveats = [caveat for _, some in judged for caveat in some]
    return replace(result, warnings=tuple(dict.fromkeys([*caveats, *warnings])))


def _is_planner(contender: Contender) -> bool:
    return callable(contender) or (isinstance(contender, str) and name_of(contender) in ALL_NAMES)


def _read(scenario: Scenario, given: Any) -> tuple[str, Plan, list[str]]:
    """A plan's label, the whole of it, and what to know about it."""
    if isinstance(given, str) and not os.path.lexists(given) and not {".", os.sep} & set(given):
        raise unknown("planner or plan file", given, ALL_NAMES)
    settings, notes = plan_from(given)
    if isinstance(given, Planned):
        label, notes = given.planner, _notes(given)
    else:
        label = Path(given).name if isinstance(given, str | os.PathLike) else "plan"
    with located(label):
        planned = under_plan(scenario, settings)
    whole = default_plan(planned)
    for workload in planned.workloads:
        whole = whole.with_workload(workload.name, cat_mask=planned.cat_mask(workload))
    return label, settings if isinstance(given, Planned) else whole, notes


def _notes(made: Planned) -> list[str]:
    notes = [f"It had to leave out {what}." for what in made.left_out]
    return notes + ["It does not meet the budget."] * (not made.feasible)


def _model(scenario: Scenario) -> tuple[_Judge, str]:
    solve = cache(predict)

    def judge(label: str, settings: Plan) -> tuple[Outcome, Sequence[str]]:
        prediction = solve(under_plan(scenario, settings))
        return predicted_outcome(label, settings, scenario, prediction), prediction.warnings

    return judge, PREDICTED


def _simulator(
    scenario: Scenario, factor: int, progress: Progress | None, options: Mapping[str, Any]
) -> tuple[_Judge, str]:
    from dcamodel.sim.simulation import simulate  # loads numba

    with located("scale_down"):
        small, caveats = scaled_down(scenario, factor)
    options = {"slow_down": True, **options}
    simulated: dict[Scenario, Any] = {}

    def judge(label: str, settings: Plan) -> tuple[Outcome, Sequence[str]]:
        def report(stage: str, done: float) -> None:
            if progress:
                progress(f"{label}: {stage}", done)

        if (planned := under_plan(small, settings)) not in simulated:
            simulated[planned] = simulate(planned, progress=report, **options)
        found = simulated[planned]
        outcome = simulated_outcome(label, settings, scenario, small, found)
        return outcome, [*caveats, *found.warnings]

    size = f", scaled down {factor} times" * (small is not scenario)
    stalls = "stall on misses" if options["slow_down"] else "keep their rates"
    return judge, (
        f"Simulated with {options.get('policy', 'lru')} replacement{size}; ± is a 95% confidence "
        f"interval.\nStorage and memory workloads {stalls}."
    )
