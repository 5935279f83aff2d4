"""A planner of one's own, from a function with the step's signature."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.masks import format_mask, is_contiguous, top_ways
from dcamodel.control.baselines import Default
from dcamodel.control.inputs import Geometry, Sample, Tenant
from dcamodel.control.step import Step, hold, no_counters
from dcamodel.spec.plan import Plan

# (state, sample) -> (state, plan, reason). The first state is the starting plan.
StepFunction = Callable[[Any, Sample], tuple[Any, Plan, str]]


@dataclass(frozen=True)
class OwnState:
    kept: Any  # whatever the function returned as its state
    plan: Plan
    tenants: tuple[Tenant, ...]
    at_rest: bool = False  # its last step left the plan as it was

    @property
    def phase(self) -> str:
        return "resting" if self.at_rest else "searching"


@dataclass(frozen=True)
class Own:
    """It starts with every workload on every way. The function sees only complete samples."""

    geometry: Geometry
    function: StepFunction

    def start(self, tenants: Sequence[Tenant], previous: OwnState | None = None) -> Step[OwnState]:
        first = Default(self.geometry).start(tenants)
        return Step(OwnState(first.plan, first.plan, tuple(tenants)), first.plan, first.reason)

    def step(self, state: OwnState, sample: Sample) -> Step[OwnState]:
        if missing := sample.missing(state.tenants, needs_ddio=False):
            return hold(state, state.plan, no_counters(missing))
        returned = self.function(state.kept, sample)
        with located(f"planner {name_of(self.function)}"):
            kept, plan, reason = self._checked(returned, state.plan)
        if (allowed := self._within_limits(plan, state.tenants)) != plan:
            plan, reason = allowed, f"{reason} (held to min_ways, pinned and demote)"
        return Step(OwnState(kept, plan, state.tenants, plan == state.plan), plan, reason)

    def needs_ddio_counters(self, tenants: Sequence[Tenant]) -> bool:
        return any(tenant.does_io for tenant in tenants)

    def _within_limits(self, plan: Plan, tenants: Sequence[Tenant]) -> Plan:
        for tenant in tenants:
            mask = self.geometry.widened(plan.workload(tenant.name).cat_mask, tenant.min_ways)
            ddio = None if tenant.demotable else tenant.ddio
            plan = plan.with_workload(tenant.name, cat_mask=tenant.pinned_mask or mask, ddio=ddio)
        return plan

    def _checked(self, returned: object, last: Plan) -> tuple[Any, Plan, str]:
        match returned:
            case (kept, Plan() as plan, reason):
                pass
            case _:
                raise InputError(f"must return (state, plan, reason), got {shown(returned)}")
        names = sorted(workload.name for workload in last.workloads)
        if sorted(workload.name for workload in plan.workloads) != names:
            raise InputError(f"its plan must have the workloads {', '.join(names)}")
        ways, ddio_ways = self.geometry.llc_ways, plan.ddio_mask.bit_count()
        if ddio_ways > ways or plan.ddio_mask != top_ways(ddio_ways, ways):
            raise InputError(f"ddio_mask is not the highest of the LLC's {ways} ways")
        for workload in plan.workloads:
            if not is_contiguous(workload.cat_mask) or workload.cat_mask.bit_length() > ways:
                raise InputError(
                    f"{workload.name}: cat_mask {format_mask(workload.cat_mask)} is not one run "
                    f"within the LLC's {ways} ways"
                )
        return kept, plan, str(reason)


def name_of(planner: str | StepFunction) -> str:
    if isinstance(planner, str):
        return planner.strip().lower()
    return getattr(planner, "__name__", type(planner).__name__)
