"""The two baselines of the IAT paper (Yuan et al., ISCA 2021, §VI-B). Neither resizes DDIO."""

from collections.abc import Sequence
from dataclasses import replace

from dcamodel.base.masks import low_ways
from dcamodel.control.iat.planner import Iat
from dcamodel.control.iat.state import IatState, Move, Trends, fewest_ways, initial_state
from dcamodel.control.inputs import Sample, Tenant
from dcamodel.control.step import Step, hold, no_counters


class CoreOnly(Iat):
    """IAT's allocator for cores alone: blind to DDIO, whose ways it takes to be idle."""

    def start(self, tenants: Sequence[Tenant], previous: IatState | None = None) -> Step[IatState]:
        state = initial_state(tenants, self.geometry, self._usable_mask())
        return Step(state, state.plan, "starting: each has its initial ways")

    def step(self, state: IatState, sample: Sample) -> Step[IatState]:
        if missing := sample.missing(state.tenants, needs_ddio=False):
            return hold(state, state.plan, no_counters(missing))
        after, reason = self._decide(state, sample)
        changed = after.ways != state.ways
        calm_samples = 0 if changed else state.calm_samples + 1
        after = replace(after, previous=sample, busy=changed, calm_samples=calm_samples)
        return Step(after, after.plan, reason)

    def needs_ddio_counters(self, tenants: Sequence[Tenant]) -> bool:
        return False

    def _usable_mask(self) -> int:
        return self.geometry.full_mask

    def _donor(self, state: IatState, borrower: Tenant) -> str | None:
        """Who gives up a way when none is idle."""
        return None

    def _decide(self, state: IatState, sample: Sample) -> Move:
        trends = Trends(state, sample, self.settings)
        if state.growing and not trends.our_doing:
            return self._grow_on(state, sample)
        movers = {} if trends.our_doing else trends.core_misses
        return self._follow_misses(state, sample, movers) or (state, "no way to move")

    def _grow(self, state: IatState, name: str, sample: Sample) -> Move | None:
        tenant, given = state.tenant(name), ""
        if not state.spare_ways and (donor := self._donor(state, tenant)):
            state, action = state.take_back(donor)
            given = f", as {action}"
        if tenant.pinned_mask or state.spare_ways <= 0:
            return None
        state, action = state.lend_on_trial(name, sample)
        return state, action + given


class IoIso(CoreOnly):
    """The same, with DDIO's ways barred to cores. High priority takes its room from low."""

    def _usable_mask(self) -> int:
        return low_ways(self.geometry.llc_ways - self.geometry.ddio_ways)

    def _donor(self, state: IatState, borrower: Tenant) -> str | None:
        donors = [
            tenant.name
            for tenant in state.tenants
            if borrower.high_priority and not tenant.high_priority and tenant.demotable
            if state.ways[tenant.name] > fewest_ways(tenant, self.geometry)
        ]
        return max(donors, key=state.ways.__getitem__, default=None)
