"""`plan` and `compare_plans`: the model's own search, or a planner run on it until it rests."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from dcamodel.base.errors import InputError, located, unknown
from dcamodel.base.units import parse_bytes_per_s
from dcamodel.control.a4.planner import A4
from dcamodel.control.a4.state import INITIAL_LOW_WAYS, Zone
from dcamodel.control.baselines import Default
from dcamodel.control.iat.planner import Iat
from dcamodel.control.inputs import Geometry, by_socket, tenants_of
from dcamodel.control.registry import (
    ALL_NAMES,
    MODEL,
    Own,
    StepFunction,
    make_planner,
    model_settings,
    name_of,
)
from dcamodel.control.step import Decision, Planner
from dcamodel.model.diagnosis.belief import with_inferred
from dcamodel.model.results.estimates import estimate_all
from dcamodel.model.results.prediction import predict
from dcamodel.plans.adviser import MOST_STEPS, ModelAdviser, run_to_rest
from dcamodel.plans.comparison import PlanComparison
from dcamodel.plans.judgements import JUDGED
from dcamodel.plans.outcomes import Outcome, predicted_outcome, simulated_outcome
from dcamodel.plans.result import PREDICTED, Planned
from dcamodel.plans.search import Choice
from dcamodel.plans.space import obstacles
from dcamodel.sim.options import Progress
from dcamodel.spec.machine.dram import LOWEST_MBA_BYTES_PER_S
from dcamodel.spec.machine.generations import Support
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS
from dcamodel.spec.plan import Plan, PlanLike, plan_from
from dcamodel.spec.scaling import scaled_down
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.under_plan import under_plan

Contender = str | StepFunction | PlanLike
_Assessor = Callable[[str, Plan], tuple[Outcome, Sequence[str]]]  # and its warnings


def plan(
    scenario: Scenario,
    planner: str | StepFunction = "a4",
    *,
    budget: float | str | None = None,
    parameters: Mapping[str, object] | None = None,
    allow_unverified: bool = False,
) -> Planned:
    """Plan CAT masks and DDIO settings. `docs/reference/planners.md` has the planners.

    `planner` is a name, or a function `(state, sample) -> (state, plan, reason)`. A `budget` caps
    the cautious (`high`) memory reads plus writes. That nothing fits is a normal result:
    `feasible` is then false. `allow_unverified` lets "model" use what `apply` sets only with it.
    """
    with located("budget"):
        limit = None if budget is None else parse_bytes_per_s(budget)
    objective = None
    if isinstance(planner, str) and name_of(planner) == MODEL:
        settings = model_settings(parameters)
        limit = settings.budget if limit is None else limit
        settings = replace(settings, budget=limit)
        adviser = ModelAdviser(scenario.machine, allow_unverified)
        choice, objective = adviser.search(tenants_of(scenario), settings), settings.objective
    else:
        choice = _replayed(scenario, lambda sized: make_planner(planner, sized, parameters), limit)
    chosen = choice.decisions[-1].plan
    predict_under = cache(lambda settings: predict(under_plan(scenario, settings)))
    prediction = predict_under(chosen)
    result = Planned(
        planner=name_of(planner),
        objective=objective,
        scenario=scenario,
        plan=chosen,
        shared_mask=scenario.machine.shared_mask,
        decisions=tuple(choice.decisions),
        budget_bytes_per_s=limit,
        traffic_by_ddio_ways=choice.traffic_by_ddio_ways,
        prediction=prediction,
        default=predict_under(default_plan(scenario)),
        default_plan=default_plan(scenario),
        left_out=tuple(choice.left_out),
        warnings=(),
    )
    return replace(result, warnings=(*prediction.warnings, *_warnings(result)))


def default_plan(scenario: Scenario) -> Plan:
    return Default(Geometry.of(scenario.machine)).start(tenants_of(scenario)).plan


def _replayed(
    scenario: Scenario, make: Callable[[Geometry], Planner[Any]], limit: float | None
) -> Choice:
    """With a limit on traffic, the plan with the fewest DDIO ways that meets it."""
    geometry, tenants = Geometry.of(scenario.machine), tenants_of(scenario)
    estimate = cache(lambda settings: estimate_all([under_plan(scenario, settings)])[0])
    first = make(geometry)
    candidates = [first]
    if limit is not None:
        sizes = _ddio_choices(first, geometry)
        candidates = [make(replace(geometry, ddio_ways=ways)) for ways in sizes]
    # A function of the user's may name any workload, so it gets them all.
    sockets = {0: list(tenants)} if isinstance(first, Own) else by_socket(tenants)
    tried: list[tuple[float, list[Decision]]] = []
    for candidate in candidates:
        decisions = run_to_rest(candidate, sockets, default_plan(scenario), estimate)
        tried.append((estimate(decisions[-1].plan).high_memory_bytes_per_s, decisions))
        if limit is None or tried[-1][0] <= limit:
            break
    else:
        least = min(traffic for traffic, _ in tried) * (1 + JUDGED.traffic_resolution)
        decisions = next(some for traffic, some in tried if traffic <= least)
    traffic = {some[-1].plan.ddio_mask.bit_count(): high for high, some in tried}
    return Choice(decisions, traffic, list(_switches_left_out(scenario, decisions[-1].plan)))


def _ddio_choices(planner: Planner[Any], geometry: Geometry) -> range:
    most = geometry.llc_ways
    if isinstance(planner, A4):
        most -= geometry.shared_ways + INITIAL_LOW_WAYS
    elif isinstance(planner, Iat):
        return range(geometry.ddio_ways, geometry.ddio_ways + 1)  # the budget is only checked
    if most < MIN_DDIO_WAYS:
        raise InputError(f"llc_ways: DDIO needs at least {MIN_DDIO_WAYS} ways")
    return range(MIN_DDIO_WAYS, most + 1)


def _switches_left_out(scenario: Scenario, chosen: Plan) -> Iterator[str]:
    if scenario.machine.settable.port_switch is Support.NONE:
        for workload in chosen.workloads:
            if workload.zone == Zone.TRASH and workload.kind == "storage" and workload.ddio:
                part = scenario.machine.preset
                yield f"turning DDIO off for {workload.name}, which cannot be set on {part}"


def _warnings(result: Planned) -> Iterator[str]:
    outcome = result.comparison.outcomes[-1]
    if result.planner != "default" and not result.helps:
        yield result.comparison.shortfall(outcome)
    yield from result.comparison.harms(outcome)
    yield from (f"The planner had to leave out {what}." for what in result.left_out)
    yield from obstacles(result.plan, result.scenario.machine)
    for workload in result.scenario.workloads:
        limit = result.plan.workload(workload.name).bandwidth_limit
        if limit and limit < LOWEST_MBA_BYTES_PER_S * workload.cores:
            yield (
                f"A host may not hold {workload.name!r} to its limit, as MBA's lowest step leaves "
                "each core about 2 GB/s. If its counters stay higher, give it fewer cores."
            )
    if not result.decisions[-1].at_rest:
        yield f"The planner had not come to rest after {MOST_STEPS:,} steps."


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
        if not result.helps(outcome):
            warnings.append(result.shortfall(outcome))
        warnings += result.harms(outcome)
    caveats = [caveat for _, some in judged for caveat in some]
    return replace(result, warnings=tuple(dict.fromkeys([*caveats, *warnings])))


def _is_planner(contender: Contender) -> bool:
    return callable(contender) or (isinstance(contender, str) and name_of(contender) in ALL_NAMES)


def _read(scenario: Scenario, given: Any) -> tuple[str, Plan, list[str]]:
    """A plan's label, the whole of it, and what to know about it."""
    if isinstance(given, Planned):
        with located(given.planner):
            under_plan(scenario, given.plan)  # it may have been made for another scenario
        return given.planner, given.plan, _notes(given)
    if isinstance(given, str) and not os.path.lexists(given) and not {".", os.sep} & set(given):
        raise unknown("planner or plan file", given, ALL_NAMES)
    settings, notes = plan_from(given)
    label = Path(given).name if isinstance(given, str | os.PathLike) else "plan"
    with located(label):
        planned = under_plan(scenario, settings)
    whole = default_plan(planned)
    for workload in planned.workloads:
        whole = whole.with_workload(workload.name, cat_mask=planned.cat_mask(workload))
    return label, whole, notes


def _notes(made: Planned) -> list[str]:
    notes = [f"It had to leave out {what}." for what in made.left_out]
    return notes if made.feasible else [*notes, "It does not meet the budget."]


def _model(scenario: Scenario) -> tuple[_Assessor, str]:
    solve = cache(predict)

    def judge(label: str, settings: Plan) -> tuple[Outcome, Sequence[str]]:
        prediction = solve(under_plan(scenario, settings))
        return predicted_outcome(label, settings, scenario, prediction), prediction.warnings

    return judge, PREDICTED


def _simulator(
    scenario: Scenario, factor: int, progress: Progress | None, options: Mapping[str, Any]
) -> tuple[_Assessor, str]:
    from dcamodel.sim.simulation import simulate  # loads numba

    with located("scale_down"):
        small, caveats = scaled_down(with_inferred(scenario), factor)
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

    size = "" if factor == 1 else f", scaled down {factor} times"
    stalls = " Every miss slows storage and memory workloads." if options.get("slow_down") else ""
    return judge, (
        f"Simulated with {options.get('policy', 'lru')} replacement{size}; ± is a 95% confidence "
        f"interval.{stalls}"
    )
