"""The two baselines of the IAT paper (Yuan et al., ISCA 2021, §VI-B). Neither resizes DDIO."""

from collections.abc import Sequence
from dataclasses import replace

from dcamodel.base.masks import low_ways
from dcamodel.control.iat.planner import Iat, lend_on_trial, take_back
from dcamodel.control.iat.state import (
    IatState,
    fewest_ways,
    initial_ways,
    plan_of,
    room_for,
    spare_ways,
    trends_between,
)
from dcamodel.control.inputs import Sample, Tenant
from dcamodel.control.step import Step, hold, no_counters


class CoreOnly(Iat):
    """IAT's allocator for cores alone: blind to DDIO, whose ways it takes to be idle."""

    def start(self, tenants: Sequence[Tenant], previous: IatState | None = None) -> Step[IatState]:
        room = room_for(tenants, self.geometry, self._usable_mask())
        state = IatState(
            tenants=tuple(tenants),
            room=room,
            ways=initial_ways(tenants, self.geometry, room),
            ddio_ways=self.geometry.ddio_ways,
        )
        return Step(state, plan_of(state, self.geometry), "starting: each has its initial ways")

    def step(self, state: IatState, sample: Sample) -> Step[IatState]:
        if missing := sample.missing(state.tenants, needs_ddio=False):
            return hold(state, plan_of(state, self.geometry), no_counters(missing))
        after, reason = self._allocate(state, sample)
        changed = after.ways != state.ways
        calm_samples = 0 if changed else state.calm_samples + 1
        after = replace(after, previous=sample, busy=changed, calm_samples=calm_samples)
        return Step(after, plan_of(after, self.geometry), reason)

    def needs_ddio_counters(self, tenants: Sequence[Tenant]) -> bool:
        return False

    def _usable_mask(self) -> int:
        return self.geometry.full_mask

    def _donor(self, state: IatState, borrower: Tenant) -> str | None:
        """Who gives up a way when none is idle."""
        return None

    def _allocate(self, state: IatState, sample: Sample) -> tuple[IatState, str]:
        trends = trends_between(state, sample, self.settings)
        if state.growing and not trends.our_doing:
            return self._grow_on(state, sample)
        for name, direction in () if trends.our_doing else trends.core_misses.items():
            if direction < 0 and state.loans.get(name):
                state, action = take_back(state, name)
                return state, f"{name}'s LLC misses fell: {action}"
            if direction > 0 and (grown := self._grow(state, name, sample)):
                return grown[0], f"{name}'s LLC misses rose: {grown[1]}"
        return state, "no way to move"

    def _grow(self, state: IatState, name: str, sample: Sample) -> tuple[IatState, str] | None:
        [tenant], given = (each for each in state.tenants if each.name == name), ""
        if not spare_ways(state, self.geometry) and (donor := self._donor(state, tenant)):
            state, action = take_back(state, donor)
            given = f", as {action}"
        if tenant.pinned_mask or spare_ways(state, self.geometry) <= 0:
            return None
        state, action = lend_on_trial(state, name, sample)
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
