"""Offline planning: run a planner against the model until it comes to rest."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from dcamodel.advise.adapter import sample_of
from dcamodel.advise.planned import Planned, high_traffic_bytes_per_s
from dcamodel.control.a4 import A4
from dcamodel.control.a4_state import INITIAL_LOW_WAYS
from dcamodel.control.baselines import Default
from dcamodel.control.decision import Decision
from dcamodel.control.iat import Iat
from dcamodel.control.inputs import Geometry, Tenant, tenants_of
from dcamodel.control.own import StepFunction, name_of
from dcamodel.control.planners import make_planner
from dcamodel.control.step import Planner
from dcamodel.model.prediction import predict
from dcamodel.spec.errors import InputError, located
from dcamodel.spec.machine import MIN_DDIO_WAYS
from dcamodel.spec.plan import Plan
from dcamodel.spec.results import Prediction
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.under_plan import under_plan
from dcamodel.spec.units import parse_bytes_per_s

MOST_STEPS = 2000  # far more than demoting every workload in turn takes
_RESTING_STEPS = 3
_INTERVAL_S = 1.0
_TRAFFIC_RESOLUTION = 0.01


def plan(
    scenario: Scenario,
    planner: str | StepFunction = "a4",
    *,
    budget: float | str | None = None,
    parameters: Mapping[str, object] | None = None,
) -> Planned:
    """Plan CAT masks and DDIO settings. `docs/planners.md` lists the planners and parameters.

    With a `budget` for memory reads plus writes, the plan has the fewest DDIO ways whose cautious
    (`high`) traffic meets it. That nothing fits is a normal result: `feasible` is then false.
    """
    with located("budget"):
        limit = None if budget is None else parse_bytes_per_s(budget)
    geometry, tenants = Geometry.of(scenario.machine), tenants_of(scenario)
    predict_under = cache(lambda settings: predict(under_plan(scenario, settings)))
    candidates = [make_planner(planner, geometry, parameters)]
    if limit is not None:
        candidates = [
            make_planner(planner, dataclasses.replace(geometry, ddio_ways=ways), parameters)
            for ways in _ddio_choices(candidates[0], geometry)
        ]
    tried: list[tuple[float, list[Decision]]] = []
    for candidate in candidates:
        decisions = _run_to_rest(candidate, tenants, predict_under)
        tried.append((high_traffic_bytes_per_s(predict_under(decisions[-1].plan)), decisions))
        if limit is None or tried[-1][0] <= limit:
            break
    else:
        least = min(traffic for traffic, _ in tried) * (1 + _TRAFFIC_RESOLUTION)
        decisions = next(some for traffic, some in tried if traffic <= least)
    chosen = decisions[-1].plan
    prediction = predict_under(chosen)
    return Planned(
        planner=name_of(planner),
        plan=chosen,
        inclusive_mask=scenario.machine.shared_mask,
        decisions=tuple(decisions),
        budget_bytes_per_s=limit,
        traffic_by_ddio_ways={some[-1].plan.ddio_mask.bit_count(): high for high, some in tried},
        prediction=prediction,
        default=predict_under(Default(geometry).start(tenants).plan),
        warnings=(*prediction.warnings, *_warnings(decisions[-1])),
    )


def _ddio_choices(planner: Planner[Any], geometry: Geometry) -> range:
    most = geometry.llc_ways
    if isinstance(planner, A4):
        most -= geometry.inclusive_ways + INITIAL_LOW_WAYS
    elif isinstance(planner, Iat):
        most = MIN_DDIO_WAYS  # it sizes DDIO itself, so the budget is only checked
    if most < MIN_DDIO_WAYS:
        raise InputError(f"llc_ways: DDIO needs at least {MIN_DDIO_WAYS} ways")
    return range(MIN_DDIO_WAYS, most + 1)


def _run_to_rest(
    planner: Planner[Any], tenants: tuple[Tenant, ...], predict_under: Callable[[Plan], Prediction]
) -> list[Decision]:
    step = planner.start(tenants)
    decisions = [Decision.of(step, None, 0.0)]
    resting = 0
    while resting < _RESTING_STEPS and len(decisions) < MOST_STEPS:
        sample = sample_of(predict_under(step.plan), step.plan, len(decisions) * _INTERVAL_S)
        after = planner.step(step.state, sample)
        if step.state.at_rest and after.state.at_rest and after.plan != step.plan:
            break  # a probe, which would only repeat a prediction
        step = after
        decisions.append(Decision.of(step, decisions[-1], sample.time_s, sample))
        resting = resting + 1 if step.state.at_rest else 0
    return decisions


def _warnings(last: Decision) -> list[str]:
    warnings = [
        f"To apply this plan, give {workload.name!r} its `device`, as its DDIO is to be off."
        for workload in last.plan.workloads
        if not workload.ddio and workload.device is None
    ]
    if last.plan.ddio_mask.bit_count() < MIN_DDIO_WAYS:
        warnings.append(f"No host takes this plan, as it has under {MIN_DDIO_WAYS} DDIO ways.")
    if not last.at_rest:
        warnings.append(f"The planner had not come to rest after {MOST_STEPS:,} steps.")
    return warnings
