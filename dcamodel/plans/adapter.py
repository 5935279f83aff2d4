"""Between the model and the planners: estimates stand in for counters until a planner rests."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dcamodel.base.units import LINE_BYTES
from dcamodel.control.decision import Decision
from dcamodel.control.inputs import Sample, Tenant, TenantSample
from dcamodel.control.step import Planner, Step
from dcamodel.model.results.types import Estimate
from dcamodel.spec.plan import Plan

MOST_STEPS = 2000  # far more than demoting every workload in turn takes
INTERVAL_S = 1.0
_RESTING_STEPS = 3

Estimator = Callable[[Plan], Estimate]  # of the whole scenario under a plan


def sample_of(estimate: Estimate, plan: Plan, time_s: float) -> Sample:
    """What the counters of the plan's workloads would read, if the estimate were exact."""
    planned = {workload.name: workload for workload in plan.workloads}
    workloads = [workload for workload in estimate.workloads if workload.name in planned]
    hits_per_s = writes_per_s = 0.0
    for workload in workloads:
        if plan.ddio_mask and planned[workload.name].ddio:
            lines_per_s = workload.pcie_write_bytes_per_s / LINE_BYTES
            writes_per_s += lines_per_s
            hits_per_s += lines_per_s * (workload.pcie_any_write_hit or 0.0)
    return Sample(
        time_s=time_s,
        workloads={
            workload.name: TenantSample(
                l2_miss=workload.l2_miss,
                llc_miss=workload.llc_miss,
                llc_references_per_s=workload.llc_references_per_s,
                io_bytes_per_s=workload.pcie_write_bytes_per_s,
            )
            for workload in workloads
        },
        ddio_hits_per_s=hits_per_s,
        ddio_misses_per_s=writes_per_s - hits_per_s,
        memory_bytes_per_s=sum(workload.memory_bytes_per_s for workload in workloads),
    )


def run_to_rest(
    planner: Planner[Any], sockets: dict[int, list[Tenant]], default: Plan, estimate: Estimator
) -> list[Decision]:
    """Each socket has an LLC of its own, so the planner takes them one after another."""
    decisions: list[Decision] = []
    sizes = set()

    def whole(plan: Plan) -> Plan:
        so_far = decisions[-1].plan if decisions else default
        planned = {each.name: each for each in (*so_far.workloads, *plan.workloads)}
        return replace(plan, workloads=tuple(planned.values()))

    def record(step: Step[Any], place: str, sample: Sample | None = None) -> None:
        step = Step(step.state, whole(step.plan), place + step.reason)
        last = decisions[-1] if decisions else None
        decisions.append(Decision.of(step, last, len(decisions) * INTERVAL_S, sample))

    for socket, tenants in sockets.items():
        place = f"socket {socket}: " if len(sockets) > 1 else ""
        step, resting = planner.start(tenants), 0
        record(step, place)
        while resting < _RESTING_STEPS and len(decisions) < MOST_STEPS:
            sample = sample_of(estimate(whole(step.plan)), step.plan, len(decisions) * INTERVAL_S)
            after = planner.step(step.state, sample)
            if step.state.at_rest and after.state.at_rest and after.plan != step.plan:
                break  # a probe, which would only repeat an estimate
            step, resting = after, resting + 1 if after.state.at_rest else 0
            record(step, place, sample)
        sizes.add(step.plan.ddio_mask)
    if len(sizes) > 1:
        widest = replace(step.plan, ddio_mask=max(sizes))
        record(Step(step.state, widest, "a plan has one size of DDIO, so the largest stands"), "")
    return decisions
