"""Offline planning: the model's own search, or a planner run against the model until it rests."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from dcamodel.base.errors import InputError, located
from dcamodel.base.units import parse_bytes_per_s
from dcamodel.control.a4.planner import A4
from dcamodel.control.a4.state import INITIAL_LOW_WAYS, Zone
from dcamodel.control.baselines import Default
from dcamodel.control.decision import Decision
from dcamodel.control.iat.planner import Iat
from dcamodel.control.inputs import Geometry, tenants_of
from dcamodel.control.modelled import ModelSettings
from dcamodel.control.own import Own, StepFunction, name_of
from dcamodel.control.registry import MODEL, make_planner, model_settings
from dcamodel.control.settable import Support, obstacles, settable_on
from dcamodel.control.step import Planner
from dcamodel.model.results.estimates import estimate_all
from dcamodel.model.results.prediction import predict
from dcamodel.plans.adapter import INTERVAL_S, MOST_STEPS, by_socket, run_to_rest
from dcamodel.plans.adviser import ModelAdviser
from dcamodel.plans.costs import IN_FULL
from dcamodel.plans.result import Planned
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS
from dcamodel.spec.plan import Plan
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.under_plan import under_plan

_TRAFFIC_RESOLUTION = 0.01


class _Choice(NamedTuple):
    decisions: list[Decision]
    traffic_by_ddio_ways: dict[int, float]
    left_out: list[str]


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
        settings = dataclasses.replace(settings, budget=limit)
        choice, objective = _searched(scenario, settings, allow_unverified), settings.objective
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
    return dataclasses.replace(result, warnings=(*prediction.warnings, *_warnings(result)))


def default_plan(scenario: Scenario) -> Plan:
    return Default(Geometry.of(scenario.machine)).start(tenants_of(scenario)).plan


def _searched(scenario: Scenario, settings: ModelSettings, allow_unverified: bool) -> _Choice:
    adviser = ModelAdviser(scenario.machine, allow_unverified)
    space, judge, stages = adviser.search(tenants_of(scenario), settings)
    decisions = [
        Decision(
            step=number,
            time_s=number * INTERVAL_S,
            state=stage.name,
            at_rest=stage is stages[-1],
            reason=stage.reason,
            changed=not number or stage.setting != stages[number - 1].setting,
            plan=space.plan(stage.setting),
            sample=None,
        )
        for number, stage in enumerate(stages)
    ]
    best = stages[-1].setting
    traffic = {
        setting.ddio_ways: estimate.high_memory_bytes_per_s
        for setting, estimate in sorted(judge.solved[IN_FULL].items(), key=lambda x: x[0].ddio_ways)
        if setting._replace(ddio_ways=best.ddio_ways) == best
    }
    return _Choice(decisions, traffic, list(space.left_out()))


def _replayed(
    scenario: Scenario, make: Callable[[Geometry], Planner[Any]], limit: float | None
) -> _Choice:
    """With a limit on traffic, the plan with the fewest DDIO ways that meets it."""
    geometry, tenants = Geometry.of(scenario.machine), tenants_of(scenario)
    estimate = cache(lambda settings: estimate_all([under_plan(scenario, settings)])[0])
    first = make(geometry)
    candidates = [first]
    if limit is not None:
        sizes = _ddio_choices(first, geometry)
        candidates = [make(dataclasses.replace(geometry, ddio_ways=ways)) for ways in sizes]
    # A function of the user's may name any workload, so it gets them all.
    sockets = {0: list(tenants)} if isinstance(first, Own) else by_socket(tenants)
    tried: list[tuple[float, list[Decision]]] = []
    for candidate in candidates:
        decisions = run_to_rest(candidate, sockets, default_plan(scenario), estimate)
        tried.append((estimate(decisions[-1].plan).high_memory_bytes_per_s, decisions))
        if limit is None or tried[-1][0] <= limit:
            break
    else:
        least = min(traffic for traffic, _ in tried) * (1 + _TRAFFIC_RESOLUTION)
        decisions = next(some for traffic, some in tried if traffic <= least)
    traffic = {some[-1].plan.ddio_mask.bit_count(): high for high, some in tried}
    return _Choice(decisions, traffic, list(_switches_left_out(scenario, decisions[-1].plan)))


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
    if settable_on(scenario.machine).port_switch is Support.NONE:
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
    if not result.decisions[-1].at_rest:
        yield f"The planner had not come to rest after {MOST_STEPS:,} steps."
