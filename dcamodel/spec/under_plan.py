"""A scenario with a plan's settings in place of its own."""

import dataclasses

from dcamodel.base.errors import InputError, located, unknown
from dcamodel.base.files import StrPath
from dcamodel.base.masks import format_mask, top_ways
from dcamodel.spec.plan import Plan, WorkloadPlan, read_plan
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Workload


def under_plan(scenario: Scenario, plan: Plan) -> Scenario:
    """Workloads that the plan leaves out keep their settings, as they do under `apply`."""
    _check_fit(scenario, plan)
    planned = {workload.name: workload for workload in plan.workloads}
    machine = dataclasses.replace(scenario.machine, ddio_ways=plan.ddio_mask.bit_count())
    return Scenario(machine, tuple(settled(w, planned.get(w.name)) for w in scenario.workloads))


def under_plan_file(scenario: Scenario, path: StrPath) -> tuple[Scenario, list[str]]:
    """The scenario under the JSON of `plan` or `recommend`, and warnings about that file."""
    plan, warnings = read_plan(path)
    with located(path):
        planned = under_plan(scenario, plan)
    if plan.llc_sets not in (None, scenario.machine.llc_sets):
        warnings.append(
            f"{path}: the plan was made for an LLC of {plan.llc_sets:,} sets, "
            f"and the scenario's has {scenario.machine.llc_sets:,}"
        )
    return planned, warnings


def settled(workload: Workload, own: WorkloadPlan | None) -> Workload:
    if own is None:
        return workload
    if isinstance(workload, Memory):
        limit = own.bandwidth_limit or workload.bandwidth_limit
        return dataclasses.replace(workload, cat_mask=own.cat_mask, bandwidth_limit=limit)
    if own.bandwidth_limit:
        raise InputError(f"{own.name}: bandwidth_limit: is for memory workloads alone")
    return dataclasses.replace(workload, cat_mask=own.cat_mask, ddio=own.ddio)


def _check_fit(scenario: Scenario, plan: Plan) -> None:
    ways = scenario.machine.llc_ways
    if plan.llc_ways not in (None, ways):
        raise InputError(
            f"llc_ways: the plan is for {plan.llc_ways} ways, but the scenario's LLC has {ways}"
        )
    count = plan.ddio_mask.bit_count()
    if count > ways or plan.ddio_mask != top_ways(count, ways):
        raise InputError(
            f"ddio_mask: {format_mask(plan.ddio_mask)} is not the highest of the LLC's {ways} "
            "ways, which is where a scenario has DDIO"
        )
    names = [workload.name for workload in scenario.workloads]
    for workload in plan.workloads:
        if workload.name not in names:
            raise unknown("workload", workload.name, names)
