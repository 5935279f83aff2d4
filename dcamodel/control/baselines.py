"""The two static baselines of the A4 paper (Park et al., ISCA 2025, §6)."""

from collections.abc import Sequence
from dataclasses import dataclass

from dcamodel.control.inputs import Geometry, Sample, Tenant
from dcamodel.control.step import Step
from dcamodel.spec.errors import InputError
from dcamodel.spec.machine import MIN_DDIO_WAYS
from dcamodel.spec.masks import low_ways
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
        ways = [self.geometry.min_ways] * len(tenants)
        ways[0] = max(ways[0], MIN_DDIO_WAYS)  # the default DDIO pair must not be split
        spare = self.geometry.llc_ways - sum(ways)
        if spare < 0:
            raise InputError(
                f"isolating {len(tenants)} workloads needs {sum(ways)} ways, "
                f"but the LLC has {self.geometry.llc_ways}"
            )
        ways_per_core = self.geometry.llc_ways / sum(tenant.cores for tenant in tenants)
        for _ in range(spare):
            owed = [t.cores * ways_per_core - has for t, has in zip(tenants, ways, strict=True)]
            ways[owed.index(max(owed))] += 1
        masks = [low_ways(count) << sum(ways[index + 1 :]) for index, count in enumerate(ways)]
        return masks, "each workload has ways of its own, in proportion to its cores"
