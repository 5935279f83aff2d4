"""A scenario with a plan's settings in place of its own."""

import dataclasses

from dcamodel.base.errors import InputError, located, require_known
from dcamodel.base.files import StrPath
from dcamodel.base.masks import format_mask, top_ways
from dcamodel.spec.plan import Plan, RingPlan, WorkloadPlan, read_plan
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network, Workload


def under_plan(scenario: Scenario, plan: Plan) -> Scenario:
    """Workloads that the plan leaves out keep their settings, as they do under `apply`."""
    _check_fit(scenario, plan)
    planned = {workload.name: workload for workload in plan.workloads}
    machine = dataclasses.replace(scenario.machine, ddio_ways=plan.ddio_mask.bit_count())
    workloads = (settled(_ringed(w, plan), planned.get(w.name)) for w in scenario.workloads)
    return Scenario(machine, tuple(workloads))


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


def ring_changes(before: Scenario, after: Scenario) -> tuple[RingPlan, ...]:
    """The rings that differ, of those that `apply` can set: a kernel driver's, on a `device`."""
    changed = {}
    for old, new in zip(before.workloads, after.workloads, strict=True):
        if isinstance(old, Network) and isinstance(new, Network) and new.io_stack.rings == "linux":
            rx_ring = None if new.rx_ring == old.rx_ring else new.rx_ring
            tx_ring = None if new.tx_ring == old.tx_ring else new.tx_slots
            if new.device and (rx_ring or tx_ring):
                changed[new.device] = RingPlan(device=new.device, rx_ring=rx_ring, tx_ring=tx_ring)
    return tuple(changed.values())


def _ringed(workload: Workload, plan: Plan) -> Workload:
    for own in plan.rings:
        if isinstance(workload, Network) and workload.device == own.device:
            rx_ring, tx_ring = own.rx_ring or workload.rx_ring, own.tx_ring or workload.tx_ring
            return dataclasses.replace(workload, rx_ring=rx_ring, tx_ring=tx_ring)
    return workload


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
    require_known("workload", [workload.name for workload in plan.workloads], names)
