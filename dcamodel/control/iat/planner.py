"""IAT (Yuan et al., ISCA 2021, §IV) as a state machine. See `docs/reference/planners.md`.

Taken as printed it oscillates: a way that helps lowers the misses, which reads as a reason to
take it back. So it remembers how many ways proved too few, and under what load, and that
more ways for the cores did not help.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from dcamodel.base.errors import InputError, located, unknown
from dcamodel.base.masks import low_ways
from dcamodel.control.iat.state import (
    IatSettings,
    IatState,
    Move,
    Phase,
    Shortage,
    Trends,
    fewest_ways,
    initial_state,
    load_changed,
    trend,
)
from dcamodel.control.inputs import Geometry, Sample, Tenant
from dcamodel.control.step import Step, hold, no_counters
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS

LOADS_REMEMBERED = 8


@dataclass(frozen=True)
class Iat:
    geometry: Geometry
    settings: IatSettings = field(default_factory=IatSettings)

    def __post_init__(self) -> None:
        if self.settings.max_ddio_ways < MIN_DDIO_WAYS:
            raise InputError(f"max_ddio_ways: must be at least {MIN_DDIO_WAYS}")
        if not MIN_DDIO_WAYS <= self.settings.min_ddio_ways <= self._max_ddio_ways:
            raise InputError(
                f"min_ddio_ways: must be between {MIN_DDIO_WAYS} and {self._max_ddio_ways}, "
                f"got {self.settings.min_ddio_ways}"
            )

    @property
    def _max_ddio_ways(self) -> int:
        return min(self.settings.max_ddio_ways, self.geometry.llc_ways)

    def start(self, tenants: Sequence[Tenant], previous: IatState | None = None) -> Step[IatState]:
        names = [tenant.name for tenant in tenants]
        if self.settings.switch not in (None, *names):
            with located("switch"):
                raise unknown("workload", self.settings.switch, names)
        # The traffic has not changed with the tenants, so DDIO keeps its ways for now.
        ddio_ways = previous.ddio_ways if previous else self.settings.min_ddio_ways
        state = replace(
            initial_state(tenants, self.geometry, self.geometry.full_mask),
            tenants=tuple(sorted(tenants, key=lambda t: (not t.high_priority, t.demotable))),
            ddio_ways=ddio_ways,
            phase=Phase.RECLAIM if ddio_ways > self.settings.min_ddio_ways else Phase.LOW_KEEP,
        )
        because = "the workloads changed" if previous else "starting"
        return Step(state, state.plan, f"{because}: each has its initial ways")

    def step(self, state: IatState, sample: Sample) -> Step[IatState]:
        if missing := sample.missing(state.tenants, needs_ddio=True):
            return hold(state, state.plan, no_counters(missing))
        after, reason = self._decide(state, sample)
        after, shuffled = self._shuffle(after, sample)
        plan = after.plan
        changed = after is not state and plan != state.plan
        after = replace(
            after,
            previous=sample,
            busy=changed or after.phase is not state.phase,
            calm_samples=0 if changed else state.calm_samples + 1,
            ddio_shrank=after.ddio_ways < state.ddio_ways if changed else state.ddio_shrank,
        )
        return Step(after, plan, reason + shuffled)

    def needs_ddio_counters(self, tenants: Sequence[Tenant]) -> bool:
        return True

    def _decide(self, state: IatState, sample: Sample) -> Move:
        trends = Trends(state, sample, self.settings)
        if state.growing and not trends.our_doing:
            return self._grow_on(state, sample)
        if trends.misses_collapsed and not (trends.our_doing or trends.load_changed):
            # Something else has relieved the cache, so this load may now need less.
            state = replace(state, shortages=self._shortages(state, sample, same_load=False))
        # A slow drift never shows between two samples, so these are checked regardless.
        overdue = trends.pressed and state.phase in (Phase.LOW_KEEP, Phase.RECLAIM)
        overdue |= state.phase is Phase.RECLAIM and self._ddio_can_shrink(state, sample)
        if not (state.busy or overdue or trends.ddio_moved):
            if not trends.tenants_moved:
                return state, "nothing changed"
            if not trends.our_doing and (move := self._allocate_for_cores(state, sample, trends)):
                return move
        elif not state.busy and self._shuffles_first(state, sample, trends):
            return state, "a tenant on DDIO's ways changed along with DDIO"
        phase, because = self._transition(state, sample, trends)
        state, undone = _entering(state, phase, sample, trends)
        state, action = self._act(state, sample, trends)
        keeps = phase in (Phase.LOW_KEEP, Phase.HIGH_KEEP) and not (undone or trends.our_doing)
        if keeps and (move := self._allocate_for_cores(state, sample, trends)):
            return move  # or noise in DDIO's counts would hide a tenant's change for good
        return state, f"{because}: {undone}{action}"

    def _transition(self, state: IatState, sample: Sample, trends: Trends) -> tuple[Phase, str]:
        """The first row that matches wins."""
        pressed, rose, fell = trends.pressed, trends.misses > 0, trends.misses < 0
        hits_fell = trends.hits < 0 and not fell
        relieved = not pressed or (trends.misses_collapsed and not trends.our_doing)
        # Taking a DDIO way turns hits into misses too, and that is not the cores' doing.
        cores_press = hits_fell and not (trends.our_doing and state.ddio_shrank)
        if state.tried_miss is not None:  # or each dip in a bursty load would repeat the trial
            cores_press &= sample.ddio_miss > state.tried_miss + self.settings.load_change
        surplus = self._tenant_with_surplus(state, sample) is not None
        full = state.ddio_ways >= self._max_ddio_ways
        rows = {
            Phase.LOW_KEEP: [
                (pressed and cores_press and trends.references > 0, Phase.CORE_DEMAND, _CORES),
                (pressed, Phase.IO_DEMAND, "are above the threshold"),
                (surplus, Phase.RECLAIM, "are low, and a tenant's references fell"),
            ],
            Phase.CORE_DEMAND: [
                (fell or not pressed, Phase.RECLAIM, "fell"),
                (rose and not hits_fell, Phase.IO_DEMAND, "rose, with no fewer hits"),
                (not self._can_give(state), Phase.IO_DEMAND, "did not fall with more core ways"),
            ],
            Phase.IO_DEMAND: [
                (relieved, Phase.RECLAIM, "fell"),
                (cores_press and not trends.our_doing, Phase.CORE_DEMAND, _CORES),
                (full, Phase.HIGH_KEEP, "stay high, with DDIO at its most ways"),
            ],
            Phase.HIGH_KEEP: [
                (relieved, Phase.RECLAIM, "fell"),
                (cores_press and not trends.our_doing, Phase.CORE_DEMAND, _CORES),
            ],
            Phase.RECLAIM: [
                (pressed and rose and cores_press, Phase.CORE_DEMAND, _CORES),
                (pressed and not fell, Phase.IO_DEMAND, "are above the threshold"),
                (self._ddio_is_fewest(state) and not surplus, Phase.LOW_KEEP, _FEWEST),
            ],
        }[state.phase]
        matches = ((phase, because) for condition, phase, because in rows if condition)
        phase, because = next(matches, (state.phase, "are high" if pressed else "are low"))
        return phase, f"DDIO misses ({(sample.ddio_misses_per_s or 0) / 1e6:.3g} M/s) {because}"

    def _act(self, state: IatState, sample: Sample, trends: Trends) -> Move:
        if state.phase is Phase.IO_DEMAND and state.ddio_ways < self._max_ddio_ways:
            others = self._shortages(state, sample, same_load=False)
            shortages = (*others, Shortage(state.ddio_ways, sample))[-LOADS_REMEMBERED:]
            state = replace(state, ddio_ways=state.ddio_ways + 1, shortages=shortages)
            return state, f"DDIO grows to {state.ddio_ways} ways"
        if state.phase is Phase.CORE_DEMAND and self._can_give(state):
            name = max(self._borrowers(state), key=trends.miss_rate_rises.__getitem__)
            return replace(state, gifts=(*state.gifts, name)).lend(name, sample)
        if state.phase is Phase.RECLAIM:
            if self._ddio_can_shrink(state, sample):
                state = replace(state, ddio_ways=state.ddio_ways - 1)
                return state, f"DDIO shrinks to {state.ddio_ways} ways"
            if borrower := self._tenant_with_surplus(state, sample):
                return state.take_back(borrower)
            if not self._ddio_is_fewest(state):
                return state, f"DDIO keeps {state.ddio_ways} ways, as fewer proved too few"
        return state, "no resizing"

    def _ddio_is_fewest(self, state: IatState) -> bool:
        return state.ddio_ways <= self.settings.min_ddio_ways

    def _shortages(self, state: IatState, sample: Sample, same_load: bool) -> tuple[Shortage, ...]:
        return tuple(
            shortage
            for shortage in state.shortages
            if load_changed(state, shortage.sample, sample, self.settings) != same_load
        )

    def _ddio_can_shrink(self, state: IatState, sample: Sample) -> bool:
        known = self._shortages(state, sample, same_load=True)
        too_few = any(state.ddio_ways - 1 <= shortage.ddio_ways for shortage in known)
        return not too_few and not self._ddio_is_fewest(state)

    def _can_give(self, state: IatState) -> bool:
        on_trial = len(state.gifts) < self.settings.trial_ways
        return on_trial and state.spare_ways > 0 and bool(self._borrowers(state))

    def _borrowers(self, state: IatState) -> list[str]:
        switch = self.settings.switch
        free = [tenant for tenant in state.tenants if not tenant.pinned_mask]
        return [t.name for t in free if (t.name == switch if switch else t.does_io)]

    def _tenant_with_surplus(self, state: IatState, sample: Sample) -> str | None:
        """A tenant whose references have fallen since it was last given a way."""
        for name, loans in state.loans.items():
            references = sample.workloads[name].llc_references_per_s
            if loans and references < loans[-1] * (1 - self.settings.load_change):
                return name
        return None

    def _shuffles_first(self, state: IatState, sample: Sample, trends: Trends) -> bool:
        moved = any(name in trends.core_misses for name in state.on_ddio_ways)
        return moved and trends.ddio_moved and self._shuffle(state, sample)[0] is not state

    def _allocate_for_cores(self, state: IatState, sample: Sample, trends: Trends) -> Move | None:
        """Stands in for the core-only allocators that the paper defers to."""
        overlapping = state.on_ddio_ways
        movers = {name: way for name, way in trends.core_misses.items() if name not in overlapping}
        if not movers:
            return None
        move = self._follow_misses(state, sample, movers)
        state, reason = move or (state, f"{', '.join(movers)} changed: no way to move")
        return state, f"only {reason}"

    def _follow_misses(
        self, state: IatState, sample: Sample, movers: Mapping[str, int]
    ) -> Move | None:
        """Move one way, in the direction of a tenant's misses."""
        for name, direction in movers.items():
            if direction > 0 and (grown := self._grow(state, name, sample)):
                return grown[0], f"{name}'s LLC misses rose: {grown[1]}"
            if direction < 0 and state.loans.get(name):
                state, action = state.take_back(name)
                return state, f"{name}'s LLC misses fell: {action}"
        return None

    def _grow(self, state: IatState, name: str, sample: Sample) -> Move | None:
        """Lend a way to a tenant without I/O, if one can be had."""
        # For high priority, DDIO's ways count too: best effort is shuffled onto them (§VI-B).
        free = state.spare_ways if state.tenant(name).high_priority else state.idle_ways
        return state.lend_on_trial(name, sample) if state.ways[name] and free > 0 else None

    def _grow_on(self, state: IatState, sample: Sample) -> Move:
        """A tenant goes on borrowing for as long as each way lowers its misses."""
        assert state.growing
        (name, before), state = state.growing, replace(state, growing=None)
        misses = sample.workloads[name].llc_misses_per_s
        helped = trend(before, misses, self.settings) < 0
        wanting = helped and misses > self.settings.low_misses_per_s
        if wanting and (grown := self._grow(state, name, sample)):
            return grown[0], f"the last way lowered {name}'s LLC misses: {grown[1]}"
        return state, f"{name} keeps {state.ways[name]} ways"

    def _shuffle(self, state: IatState, sample: Sample) -> Move:
        """Leave DDIO's ways to the best-effort tenants with the fewest LLC references."""
        overlapping = state.on_ddio_ways
        load = {t.name: sample.workloads[t.name].llc_references_per_s for t in state.tenants}
        best_effort = [tenant for tenant in state.tenants if not tenant.high_priority]
        best_effort = [t for t in best_effort if t.demotable and not t.pinned_mask]
        sharing = [load[tenant.name] for tenant in best_effort if tenant.name in overlapping]
        clear = [load[tenant.name] for tenant in best_effort if tenant.name not in overlapping]
        margin = self.settings.load_change
        if not any(trend(*pair, self.settings, margin) > 0 for pair in product(clear, sharing)):
            return state, ""
        critical = [tenant for tenant in state.tenants if tenant not in best_effort]
        best_effort.sort(key=lambda tenant: -load[tenant.name])
        state = replace(state, tenants=(*critical, *best_effort))
        return state, f"; shuffled, to leave {', '.join(state.on_ddio_ways)} on DDIO's ways"


_CORES = "are high, and hits fell"
_FEWEST = "ask for no more than the fewest ways"


def _entering(state: IatState, phase: Phase, sample: Sample, trends: Trends) -> Move:
    """Core Demand is a trial. It is remembered, and the ways that did not help go back."""
    if not trends.pressed:
        state = replace(state, tried_miss=None)
    if phase is state.phase:
        return state, ""
    futile = state.gifts if phase is Phase.IO_DEMAND else ()
    for name in futile:
        state, _ = state.take_back(name)
    tried_miss = sample.ddio_miss if phase is Phase.CORE_DEMAND else state.tried_miss
    undone = f"the ways lent to {', '.join(dict.fromkeys(futile))} go back; " if futile else ""
    return replace(state, phase=phase, gifts=(), tried_miss=tried_miss), undone


# The two baselines of the IAT paper (§VI-B). Neither resizes DDIO.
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
