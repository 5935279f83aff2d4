"""Between the model and the planners.

Offline, estimates stand in for counters until a planner rests. Behind `--planner model`, the model
plans, predicts counters, and learns from them.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from dcamodel.base import limits
from dcamodel.base.errors import InputError
from dcamodel.base.units import LINE_BYTES, format_bytes
from dcamodel.control.a4.planner import A4
from dcamodel.control.inputs import Sample, Tenant, TenantSample, by_socket
from dcamodel.control.modelled import Expected, ModelSettings
from dcamodel.control.step import Decision, Planner, Step
from dcamodel.model.diagnosis.belief import with_inferred
from dcamodel.model.results.estimates import estimate_roughly
from dcamodel.model.results.types import Estimate, WorkloadEstimate
from dcamodel.plans.costs import ESTIMATE, LRU, Judge
from dcamodel.plans.judgements import JUDGED
from dcamodel.plans.search import INTERVAL_S, Choice, search
from dcamodel.plans.space import Setting, Space
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.plan import Plan
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.under_plan import under_plan
from dcamodel.spec.workload.kinds import Memory, Network, Workload

MOST_STEPS = 2000  # far more than demoting every workload in turn takes
_SIZE_FACTORS = [2 ** (step / 4) for step in range(-20, 21)]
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


@dataclass(frozen=True)
class ModelAdviser:
    machine: Machine
    allow_unverified: bool = False

    def search(self, tenants: Sequence[Tenant], settings: ModelSettings) -> Choice:
        # Readings become a service, whose queue is quick to judge under thousands of plans.
        served = with_inferred(Scenario(self.machine, tuple(_workloads_of(tenants)))).workloads
        tenants = [replace(t, workload=own) for t, own in zip(tenants, served, strict=True)]
        space = Space(self.machine, tenants, self.allow_unverified)
        return search(space, Judge(space, settings.objective, settings.budget, _a4_setting(space)))

    def plan(self, tenants: Sequence[Tenant], settings: ModelSettings) -> Plan:
        return self.search(tenants, settings).decisions[-1].plan

    def expect(self, tenants: Sequence[Tenant], plan: Plan) -> dict[str, Expected]:
        [views] = self._views([_workloads_of(tenants)], plan)
        return {tenant.name: _expected(*own) for tenant, own in zip(tenants, views, strict=True)}

    def refit(
        self, tenants: Sequence[Tenant], plan: Plan, sample: Sample
    ) -> tuple[tuple[Tenant, ...], list[str]]:
        """Rates follow from the counts. Each footprint is then the one that misses as measured."""
        given = _workloads_of(tenants)
        counters = [sample.workloads[tenant.name] for tenant in tenants]
        [views] = self._views([given], plan)
        factors = [_load_factor(own[0], seen) for own, seen in zip(views, counters, strict=True)]
        fitted = list(map(_with_rate, given, factors))
        for index in [*range(len(given))] * JUDGED.refit_passes:
            sizes = _resized(_with_rate(given[index], factors[index]))
            trials = [[*fitted[:index], each, *fitted[index + 1 :]] for each in sizes]
            misfits = [
                _misfit(views[index], counters[index]) + JUDGED.reluctance * doublings
                for views, doublings in zip(self._views(trials, plan), sizes.values(), strict=True)
            ]
            fitted = trials[misfits.index(min(misfits))]
        changes = [text for pair in zip(given, fitted, strict=True) for text in _changes(*pair)]
        refitted = (replace(t, workload=own) for t, own in zip(tenants, fitted, strict=True))
        return tuple(refitted), changes

    def _views(
        self, trials: Sequence[Sequence[Workload]], plan: Plan
    ) -> list[list[tuple[WorkloadEstimate, WorkloadEstimate]]]:
        """For each trial and workload, the estimate and LRU."""
        scenarios = [under_plan(Scenario(self.machine, tuple(each)), plan) for each in trials]
        solved = (estimate_roughly(scenarios, policy=policy) for policy in (ESTIMATE, LRU))
        pairs = zip(*solved, strict=True)
        return [list(zip(one.workloads, lru.workloads, strict=True)) for one, lru in pairs]


def _a4_setting(space: Space) -> Setting | None:
    """Where A4 would rest, if it can run on this LLC."""
    default = space.plan(space.default)
    scenario = space.scenario(space.default, sketched=True)
    estimate = cache(lambda plan: estimate_roughly([under_plan(scenario, plan)])[0])
    with suppress(InputError):
        decisions = run_to_rest(A4(space.geometry), by_socket(space.tenants), default, estimate)
        return space.setting(decisions[-1].plan)
    return None


def _workloads_of(tenants: Sequence[Tenant]) -> list[Workload]:
    return [tenant.workload for tenant in tenants if tenant.workload]


def _expected(estimate: WorkloadEstimate, lru: WorkloadEstimate) -> Expected:
    miss, references = estimate.llc_miss or 0.0, max(1.0, estimate.llc_references_per_s)
    width = (estimate.high_llc_misses_per_s - estimate.llc_misses_per_s) / references
    ends = (max(0.0, miss - width), min(1.0, miss + width), lru.llc_miss or 0.0)
    return Expected(min(ends), max(ends), estimate.llc_references_per_s)


def _misfit(views: Sequence[WorkloadEstimate], seen: TenantSample) -> float:
    """How far the measured miss rates lie from the mean of the model's."""
    pairs = [
        (seen.llc_miss, [view.llc_miss for view in views]),
        (None if seen.io_bytes_per_s else seen.l2_miss, [view.l2_miss for view in views]),
    ]
    return sum(
        abs(measured - sum(each or 0.0 for each in modelled) / len(modelled))
        for measured, modelled in pairs
        if measured is not None
    )


def _load_factor(estimate: WorkloadEstimate, seen: TenantSample) -> float:
    """Counts that a change of footprint leaves alone: inbound bytes, or the cores' accesses."""
    if seen.io_bytes_per_s is not None and estimate.pcie_write_bytes_per_s:
        factor = seen.io_bytes_per_s / estimate.pcie_write_bytes_per_s
    elif seen.l2_miss and estimate.l2_miss:
        accesses_per_s = estimate.llc_references_per_s / estimate.l2_miss
        factor = seen.llc_references_per_s / seen.l2_miss / accesses_per_s
    else:
        factor = (seen.llc_references_per_s + 1) / (estimate.llc_references_per_s + 1)
        factor = min(factor, 1.0) if estimate.llc_references_per_s < 1 else factor
    return 1.0 if abs(factor - 1) < JUDGED.rate_noise else min(1e3, max(1e-3, factor))


def _with_rate(workload: Workload, factor: float) -> Workload:
    if isinstance(workload, Network):
        return replace(workload, rate=replace(workload.rate, value=workload.rate.value * factor))
    return replace(workload, bytes_per_s=workload.bytes_per_s * factor)


def _footprint_field(workload: Workload) -> str:
    """What an operator knows least. A ring's size is known, so it stays."""
    if isinstance(workload, Network):
        return "app_working_set_bytes"
    return "working_set_bytes" if isinstance(workload, Memory) else "block_bytes"


def _resized(workload: Workload) -> dict[Workload, float]:
    """The workload with other footprints, and how many doublings away each is."""
    field = _footprint_field(workload)
    most = limits.BLOCK_BYTES if field == "block_bytes" else limits.WORKING_SET_BYTES
    found = {workload: 0.0}
    for factor in _SIZE_FACTORS:
        size_bytes = round(getattr(workload, field) * factor)
        if workload.cores * LINE_BYTES <= size_bytes <= most:
            change: dict[str, Any] = {field: size_bytes}
            found[replace(workload, **change)] = abs(math.log2(factor))
    return found


def _changes(old: Workload, new: Workload) -> list[str]:
    field = _footprint_field(old)
    before, after = getattr(old, field), getattr(new, field)
    factor = new.work_per_s / old.work_per_s * (after / before if field == "block_bytes" else 1)
    changes = [] if math.isclose(factor, 1) else [f"{old.name}'s rate × {factor:.2g}"]
    if after != before:
        key = field.removesuffix("_bytes") if "working_set" in field else field
        changes.append(f"{old.name}'s {key} at {format_bytes(after)}")
    return changes
