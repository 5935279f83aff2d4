"""A4 (Park et al., ISCA 2025, §5) as a state machine. See `docs/reference/planners.md`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from dcamodel.base.errors import InputError
from dcamodel.control.a4 import detectors as detect
from dcamodel.control.a4.state import (
    INITIAL_LOW_WAYS,
    A4Settings,
    A4State,
    Phase,
    Reading,
    Signature,
    Variant,
    Zone,
    plan_of,
    standard_ways,
)
from dcamodel.control.inputs import Geometry, Sample, Tenant
from dcamodel.control.step import Step, hold, no_counters
from dcamodel.spec.plan import Plan

RESTARTING = ": back to the initial partition"
_Move = tuple[A4State, str]
_FIRST_TO_WATCH = {"storage": "c", "memory": "d", "network": "e"}  # variants, by kind
_STREAMING = ("memory", "network")  # the kinds whose own cores fill the LLC in vain
_DDIO_NOTES = {True: ", with DDIO off", False: ", though its DDIO must stay on"}  # by switchable


@dataclass(frozen=True)
class A4:
    """One planner for one LLC. It never resizes DDIO."""

    geometry: Geometry
    settings: A4Settings = field(default_factory=A4Settings)
    variant: Variant = "d"

    def __post_init__(self) -> None:
        standard_ways(self.geometry)

    def start(self, tenants: Sequence[Tenant], previous: A4State | None = None) -> Step[A4State]:
        if previous is None:
            return self._step(A4State(tenants=tuple(tenants)), "starting on the initial partition")
        staying = {tenant.name for tenant in tenants if tenant in previous.tenants}
        known = {name: was for name, was in previous.antagonists.items() if name in staying}
        state = A4State(tenants=tuple(tenants), antagonists=known)
        return self._step(state, "the workloads changed: back to the initial partition")

    def resume(self, tenants: Sequence[Tenant], plan: Plan) -> Step[A4State]:
        """Start from a plan that A4 reached elsewhere. Measurements may overrule all of it."""
        require_resumable(plan, tenants)
        planned = {workload.name: workload for workload in plan.workloads}
        # The narrowest mask in a zone is the zone's own, as `min_ways` only widens one.
        free = [planned[tenant.name] for tenant in tenants if not tenant.pinned_mask]
        free.sort(key=lambda workload: -workload.cat_mask.bit_count())
        widths = {workload.zone: workload.cat_mask.bit_count() for workload in free}
        demoted = [t for t in tenants if planned[t.name].zone == Zone.TRASH and self._watches(t)]
        most = standard_ways(self.geometry)
        low = widths.get(Zone.LOW, widths.get(Zone.TRASH, INITIAL_LOW_WAYS))
        low = min(max(low, INITIAL_LOW_WAYS), most)
        trash = min(max(widths.get(Zone.TRASH, low), self.geometry.min_ways), low)
        state = A4State(
            tenants=tuple(tenants),
            phase=Phase.SEED,
            low_ways=low,
            trash_ways=trash if demoted and self.variant >= "d" else None,
            antagonists={tenant.name: Signature() for tenant in demoted},
        )
        return self._step(state, "starting from the given plan")

    def step(self, state: A4State, sample: Sample) -> Step[A4State]:
        if missing := self._missing(state, sample):
            return hold(state, plan_of(state, self.geometry, self.variant), no_counters(missing))
        state = replace(state, samples=state.samples + 1)
        settings, probing = self.settings, state.phase is Phase.PROBE
        if state.samples < (settings.probe_samples if probing else settings.settle_samples):
            return self._step(state, "waiting for the cache to settle")
        handler = {
            Phase.SEED: self._seed,
            Phase.INIT: self._init,
            Phase.EXPAND: self._expand,
            Phase.SHRINK: self._shrink,
            Phase.STABLE: self._stable,
            Phase.PROBE: self._probe,
        }[state.phase]
        return self._step(*handler(state, sample, detect.reading_of(state, sample)))

    def needs_ddio_counters(self, tenants: Sequence[Tenant]) -> bool:
        return any(tenant.does_io and self._watches(tenant) for tenant in tenants)

    def _step(self, state: A4State, reason: str) -> Step[A4State]:
        return Step(state, plan_of(state, self.geometry, self.variant), reason)

    def _watches(self, tenant: Tenant) -> bool:
        """Whether this variant can find the tenant to be an antagonist."""
        return tenant.demotable and self.variant >= _FIRST_TO_WATCH[tenant.kind]

    def _missing(self, state: A4State, sample: Sample) -> list[str]:
        storage = [t.name for t in state.tenants if t.does_io and self._watches(t)]
        missing = sample.missing(state.tenants, needs_ddio=bool(storage)) or [
            f"{name}'s device" for name in storage if sample.workloads[name].io_bytes_per_s is None
        ]
        judging_by = state.settled if state.phase is Phase.SHRINK else None
        had_memory = judging_by is not None and judging_by.memory_bytes_per_s is not None
        return [*missing, "memory"] if had_memory and sample.memory_bytes_per_s is None else missing

    def _seed(self, state: A4State, sample: Sample, now: Reading) -> _Move:
        # With its DDIO off, only the share of a storage workload can still be checked.
        busy = detect.storage_share(state, sample) > self.settings.storage_share
        confirmed = {
            t.name: now.antagonists[t.name]
            for t in state.demoted
            if (busy if t.kind == "storage" else detect.antagonism(t, state, sample, self.settings))
        }
        if cleared := [name for name in state.antagonists if name not in confirmed]:
            return _restart(state, confirmed, f"{', '.join(cleared)} measures as no antagonist")
        seed = replace(state, settled=now)
        checking = A4State(tenants=state.tenants, antagonists=confirmed, seed=seed)
        return checking, "measured the given plan: comparing it with the initial partition"

    def _init(self, state: A4State, sample: Sample, now: Reading) -> _Move:
        if move := self._demote(state, sample, state.high_priority, _STREAMING):
            return move
        seed = state.seed
        state = replace(state, initial=now.hit_rates, seed=None)
        if seed is None or seed.settled is None:
            return self._grow(state, "measured the initial partition")
        if harm := detect.hit_drop(now.hit_rates, seed.settled.hit_rates, self.settings):
            return self._grow(state, f"under the given plan, {harm}, so it is dropped")
        state = replace(state, low_ways=seed.low_ways)
        if harm := detect.instability(now, seed.settled, self.settings):
            return self._grow(state, f"on the given trash ways, {harm}, so they are dropped")
        return self._grow(replace(state, trash_ways=seed.trash_ways), "the given plan holds")

    def _expand(self, state: A4State, sample: Sample, now: Reading) -> _Move:
        if harm := detect.hit_drop(state.initial, now.hit_rates, self.settings):
            state = replace(state, low_ways=state.low_ways - 1)
            return self._end_growth(state, f"{harm}: low priority returns to {state.low_ways} ways")
        return self._grow(state, "high priority is unharmed")

    def _grow(self, state: A4State, because: str) -> _Move:
        if len(state.high_priority) == len(state.tenants):
            return self._end_growth(state, f"{because}: no workload has low priority")
        if state.low_ways >= standard_ways(self.geometry):
            return self._end_growth(state, f"{because}: low priority has all that it may have")
        state = _enter(replace(state, low_ways=state.low_ways + 1), Phase.EXPAND)
        return state, f"{because}: low priority grows to {state.low_ways} ways"

    def _end_growth(self, state: A4State, reason: str) -> _Move:
        can_shrink = (state.trash_ways or state.low_ways) > self.geometry.min_ways
        shrinks = self.variant >= "d" and state.antagonists and can_shrink
        return _enter(state, Phase.SHRINK if shrinks else Phase.STABLE), reason

    def _shrink(self, state: A4State, sample: Sample, now: Reading) -> _Move:
        ways = state.trash_ways or state.low_ways
        if state.settled is None:
            # The low zone has just settled (§5.5). Shrinking would hide the other antagonists.
            if move := self._demote(state, sample, state.tenants, _STREAMING):
                return move
            state, because = replace(state, settled=now), "measured the antagonists"
        elif harm := detect.instability(state.settled, now, self.settings):
            state = _enter(replace(state, trash_ways=ways + 1), Phase.STABLE)
            return state, f"{harm}: the trash ways return to {ways + 1}"
        else:
            because = "the antagonists are unharmed"
        if ways <= self.geometry.min_ways:
            return _enter(state, Phase.STABLE), f"{because}: the trash ways are at their fewest"
        state = replace(state, trash_ways=ways - 1, samples=0)
        return state, f"{because}: the trash ways shrink to {ways - 1}"

    def _stable(self, state: A4State, sample: Sample, now: Reading) -> _Move:
        arriving = state.settled is None
        if arriving:
            state = replace(state, settled=now)
        if move := (
            self._demote(state, sample, state.tenants, ["storage"])
            or self._demote(state, sample, state.tenants, _STREAMING)
            or self._recover(state, now)
        ):
            return move
        if change := detect.phase_change(state, now.hit_rates, self.settings):
            return _restart(state, state.antagonists, f"phase change, as {change}")
        if arriving or state.samples < self.settings.stable_samples:
            return state, "stable"
        probing = replace(state, phase=Phase.PROBE, samples=0, latest=now.hit_rates)
        return probing, "probing the initial partition"

    def _probe(self, state: A4State, sample: Sample, now: Reading) -> _Move:
        if loss := detect.hit_drop(now.hit_rates, state.latest, self.settings):
            return _restart(state, state.antagonists, f"from the probe to the stable masks, {loss}")
        return replace(state, phase=Phase.STABLE, samples=0), "the probe found no better hit rate"

    def _demote(
        self, state: A4State, sample: Sample, tenants: Sequence[Tenant], kinds: Sequence[str]
    ) -> _Move | None:
        suspects = [t for t in tenants if self._watches(t) and t.name not in state.antagonists]
        antagonists, reasons = dict(state.antagonists), []
        for tenant in (each for kind in kinds for each in suspects if each.kind == kind):
            if evidence := detect.antagonism(tenant, state, sample, self.settings):
                antagonists[tenant.name] = detect.signature_of(tenant, sample)
                ddio = _DDIO_NOTES[tenant.ddio_switchable] if tenant.kind == "storage" else ""
                reasons.append(f"{tenant.name} {evidence}, so it is demoted{ddio}")
        return _restart(state, antagonists, "; ".join(reasons)) if reasons else None

    def _recover(self, state: A4State, now: Reading) -> _Move | None:
        for tenant in state.demoted:
            if change := detect.recovery(tenant, state, now, self.settings):
                others = dict(state.antagonists)
                del others[tenant.name]
                if tenant.high_priority or tenant.does_io:
                    return _restart(state, others, f"{change}, so its demotion ends")
                state = _enter(replace(state, antagonists=others), Phase.STABLE)
                return state, f"{change}: it rejoins the low-priority zone"
        return None


def require_resumable(plan: Plan, tenants: Sequence[Tenant]) -> None:
    names = [workload.name for workload in plan.workloads]
    if set(names) != {tenant.name for tenant in tenants}:
        raise InputError(f"the plan is for other workloads: {', '.join(names) or 'none'}")
    if any(workload.zone not in tuple(Zone) for workload in plan.workloads):
        raise InputError("the plan has no zones; make it with `dcamodel plan --planner a4`")


def _enter(state: A4State, phase: Phase) -> A4State:
    return replace(state, phase=phase, samples=0, settled=None)


def _restart(state: A4State, antagonists: Mapping[str, Signature], because: str) -> _Move:
    return A4State(tenants=state.tenants, antagonists=antagonists), because + RESTARTING
