"""A planner under guard: when its plan does measured harm, the last good plan returns.

Harm is a lasting rise in a high-priority workload's LLC miss rate. A change of load looks the same,
so the return is an experiment: if the misses do not fall back, the planner carries on.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dcamodel.control.inputs import Sample, Tenant
from dcamodel.control.step import Planner, Step, hold, no_counters
from dcamodel.runtime.loop import Baseline, carried_over, first_step
from dcamodel.spec.plan import Plan

RETURNED = "returned"
JUDGED_SAMPLES = 5  # in a row, for any verdict
SEARCH_SAMPLES = 15  # of harm that a planner may do while it is still searching

_Misses = Mapping[str, float]  # the LLC miss rate of each high-priority workload that is busy


@dataclass(frozen=True, kw_only=True)
class GuardState:
    tenants: tuple[Tenant, ...]
    wanted: Step[Any]  # the planner's latest step
    good: Plan | None = None  # None until the first sample
    good_misses: _Misses = field(default_factory=dict)  # its worst, when it was last in force
    recent: tuple[_Misses, ...] = ()  # under the plan in force
    streak: int = 0  # samples in a row that were harmed, or after a return, that have moved
    harmed: tuple[str, float] | None = None  # the workload and its misses, while `good` is back
    confirmed: bool = False  # they fell when it came back

    @property
    def phase(self) -> str:
        return RETURNED if self.harmed else str(self.wanted.state.phase)

    @property
    def at_rest(self) -> bool:
        return self.confirmed if self.harmed else bool(self.wanted.state.at_rest)


@dataclass(frozen=True)
class Guard:
    planner: Planner[Any]
    baseline: Callable[[], Baseline]  # the first good plan; asked for at the first sample
    margin: float  # the rise in a miss rate that is harm

    def start(
        self, tenants: Sequence[Tenant], previous: GuardState | None = None
    ) -> Step[GuardState]:
        wanted = self.planner.start(tenants, previous and previous.wanted.state)
        state = GuardState(tenants=tuple(tenants), wanted=wanted)
        if previous and previous.good:
            good = carried_over(previous.good, tenants)
            state = replace(state, good=good, good_misses=previous.good_misses)
        return Step(state, wanted.plan, wanted.reason)

    def resume(self, tenants: Sequence[Tenant], plan: Plan) -> Step[GuardState]:
        wanted = first_step(self.planner, tenants, plan)
        return Step(GuardState(tenants=tuple(tenants), wanted=wanted), wanted.plan, wanted.reason)

    def needs_ddio_counters(self, tenants: Sequence[Tenant]) -> bool:
        return self.planner.needs_ddio_counters(tenants)

    def step(self, state: GuardState, sample: Sample) -> Step[GuardState]:
        good = state.good
        if good is None:
            found, measured = self.baseline()
            good = carried_over(found, state.tenants)
            known = _misses(measured, state.tenants) if measured else {}
            state = replace(state, good=good, good_misses=known)
        if missing := sample.missing(state.tenants, needs_ddio=False):
            return hold(state, good if state.harmed else state.wanted.plan, no_counters(missing))
        misses = _misses(sample, state.tenants)
        recent = (*state.recent, misses)[-JUDGED_SAMPLES:]
        plan = state.wanted.plan
        if not state.harmed and (plan is good or _settings(plan) == _settings(good)):
            return self._trusting(state, recent, sample)
        state = replace(state, recent=recent)
        if state.harmed:
            return self._review(state, good, *state.harmed)
        rises = {name: miss - state.good_misses.get(name, miss) for name, miss in misses.items()}
        victim = max(rises, key=rises.__getitem__, default="")
        state = replace(state, streak=state.streak + 1 if rises.get(victim, 0) > self.margin else 0)
        if state.streak >= (JUDGED_SAMPLES if state.at_rest else SEARCH_SAMPLES):
            reason = (
                f"{victim}'s LLC misses rose from {state.good_misses[victim]:.0%} to "
                f"{misses[victim]:.0%}: back to the last good plan"
            )
            returned = replace(state, harmed=(victim, misses[victim]), recent=(), streak=0)
            return Step(returned, good, reason)
        if state.at_rest and len(recent) == JUDGED_SAMPLES and not state.streak:
            return self._trusting(state, recent, sample)
        wanted = self.planner.step(state.wanted.state, sample)
        state = replace(state, wanted=wanted, recent=recent if wanted.plan == plan else ())
        return wanted._replace(state=state)

    def _trusting(
        self, state: GuardState, recent: tuple[_Misses, ...], sample: Sample
    ) -> Step[GuardState]:
        """The plan in force is the good one, and the planner takes its step."""
        plan, wanted = state.wanted.plan, self.planner.step(state.wanted.state, sample)
        stays = wanted.plan == plan
        state = GuardState(
            tenants=state.tenants,
            wanted=wanted,
            good=wanted.plan if stays else plan,
            good_misses=_worst(recent),
            recent=recent if stays else (),
        )
        return wanted._replace(state=state)

    def _review(
        self, state: GuardState, good: Plan, victim: str, harmed: float
    ) -> Step[GuardState]:
        now = state.recent[-1]
        if state.confirmed:
            moved = any(abs(now[n] - state.good_misses.get(n, -1)) > self.margin for n in now)
            state = replace(state, streak=state.streak + 1 if moved else 0)
            if state.streak < JUDGED_SAMPLES:
                return Step(state, good, "the last good plan stays until the load changes")
            step = self.start(state.tenants, replace(state, good_misses=_worst(state.recent)))
            return step._replace(reason=f"the load changed, so the planner restarts; {step.reason}")
        if len(state.recent) < JUDGED_SAMPLES:
            return Step(state, good, "measuring the last good plan")
        if (best := min(each.get(victim, 0.0) for each in state.recent)) < harmed - self.margin / 2:
            state = replace(state, confirmed=True, good_misses=_worst(state.recent))
            return Step(state, good, f"{victim}'s LLC misses fell back to {best:.0%}")
        state = replace(state, harmed=None, good_misses=_worst(state.recent), recent=())
        reason = f"{victim}'s LLC misses did not fall, so the load is the cause: the plan is back"
        return Step(state, state.wanted.plan, reason)


def _settings(plan: Plan) -> object:
    return plan.ddio_mask, {each.name: (each.cat_mask, each.ddio) for each in plan.workloads}


def _misses(sample: Sample, tenants: Sequence[Tenant]) -> _Misses:
    counted = ((t.name, sample.workloads.get(t.name)) for t in tenants if t.high_priority)
    return {name: own.llc_miss for name, own in counted if own and own.llc_miss is not None}


def _worst(recent: Sequence[_Misses]) -> _Misses:
    return {name: max(each.get(name, 0.0) for each in recent) for name in recent[-1]}
