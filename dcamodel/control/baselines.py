"""The two static baselines of the A4 paper (Park et al., ISCA 2025, §6)."""

from collections.abc import Sequence
from dataclasses import dataclass

from dcamodel.base.errors import InputError
from dcamodel.base.masks import low_ways
from dcamodel.control.inputs import Geometry, Sample, Tenant
from dcamodel.control.step import Step
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS
from dcamodel.spec.plan import Plan


@dataclass(frozen=True)
class StaticState:
    plan: Plan
    phase: str = "static"
    at_rest: bool = True


@dataclass(frozen=True)
class Default:
    """Everyone shares every way."""

    geometry: Geometry

    def start(
        self, tenants: Sequence[Tenant], previous: StaticState | None = None
    ) -> Step[StaticState]:
        masks, reason = self.masks(tenants)
        plan = self.geometry.plan(list(map(Tenant.planned, tenants, masks)))
        return Step(StaticState(plan), plan, reason)

    def step(self, state: StaticState, sample: Sample) -> Step[StaticState]:
        return Step(state, state.plan, "the plan is static")

    def needs_ddio_counters(self, tenants: Sequence[Tenant]) -> bool:
        return False

    def masks(self, tenants: Sequence[Tenant]) -> tuple[list[int], str]:
        return [self.geometry.full_mask] * len(tenants), "every workload shares every way"


class Isolate(Default):
    """Disjoint ways in proportion to cores, laid out from the highest way down."""

    def masks(self, tenants: Sequence[Tenant]) -> tuple[list[int], str]:
        geometry = self.geometry
        free = [tenant for tenant in tenants if not tenant.pinned_mask]
        ways = [max(geometry.min_ways, tenant.min_ways) for tenant in free]
        if not ways:
            return super().masks(tenants)[0], "every mask is pinned"
        run = geometry.unpinned_run(tenants, sum(ways) + 1)
        if run.bit_length() == geometry.llc_ways:
            ways[0] = max(ways[0], MIN_DDIO_WAYS)  # the default DDIO pair must not be split
        spare = run.bit_count() - sum(ways)
        if spare < 0:
            raise InputError(
                f"isolating {len(ways)} workloads needs {sum(ways)} ways, "
                f"but the LLC has {geometry.llc_ways}"
            )
        ways_per_core = run.bit_count() / sum(tenant.cores for tenant in free)
        for _ in range(spare):
            owed = [t.cores * ways_per_core - has for t, has in zip(free, ways, strict=True)]
            ways[owed.index(max(owed))] += 1
        own = (low_ways(n) << run.bit_length() - sum(ways[: i + 1]) for i, n in enumerate(ways))
        masks = [tenant.pinned_mask or next(own) for tenant in tenants]
        return masks, "each workload has ways of its own, in proportion to its cores"
