"""A planner under guard: when its plan does measured harm, the last good plan returns.

Harm is a lasting rise in a high-priority workload's LLC misses, or in the packets that its NIC
drops. A change of load looks the same, so the return is an experiment: if the figure does not fall
back, the planner carries on.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from dcamodel.base.masks import low_ways
from dcamodel.control.inputs import Sample, Tenant
from dcamodel.control.step import Planner, Step, hold, no_counters
from dcamodel.runtime.loop import Baseline, first_step
from dcamodel.runtime.sources.nics import tolerated_loss
from dcamodel.spec.plan import Plan

RETURNED = "returned"
JUDGED_SAMPLES = 5  # in a row, for any verdict
SEARCH_SAMPLES = 15  # of harm that a planner may do while it is still searching
LOSSY_SAMPLES = 3  # among the last SEARCH_SAMPLES, as loss comes in bursts


class _Figure(NamedTuple):
    workload: str
    is_loss: bool  # the share of its packets that were dropped, or else its LLC miss rate

    def __str__(self) -> str:
        return f"{self.workload}'s {'dropped packets' if self.is_loss else 'LLC misses'}"

    def shown(self, value: float) -> str:
        return f"{value:.2%}" if self.is_loss else f"{value:.0%}"


_Figures = Mapping[_Figure, float]  # of the high-priority workloads that are busy
_Harm = tuple[_Figure, float]  # and the value that it rose to


@dataclass(frozen=True, kw_only=True)
class GuardState:
    tenants: tuple[Tenant, ...]
    wanted: Step[Any]  # the planner's latest step
    good: Plan | None = None  # None until the first sample
    good_figures: _Figures = field(default_factory=dict)  # its worst, when it was last in force
    recent: tuple[_Figures, ...] = ()  # under the plan in force
    streak: int = 0  # samples in a row that were harmed, or after a return, that have moved
    losses: tuple[_Harm | None, ...] = ()  # of the latest samples since the good plan
    harmed: _Harm | None = None  # while `good` is back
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
            good = _carried_over(previous.good, tenants)
            state = replace(state, good=good, good_figures=previous.good_figures)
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
            good = _carried_over(found, state.tenants)
            known = _figures(measured, state.tenants) if measured else {}
            state = replace(state, good=good, good_figures=known)
        if missing := sample.missing(state.tenants, needs_ddio=False):
            return hold(state, good if state.harmed else state.wanted.plan, no_counters(missing))
        recent = (*state.recent, _figures(sample, state.tenants))[-JUDGED_SAMPLES:]
        plan = state.wanted.plan
        if not state.harmed and (plan is good or _settings(plan) == _settings(good)):
            return self._trusting(state, recent, sample)
        state = replace(state, recent=recent)
        if state.harmed:
            return self._review(state, good, *state.harmed)
        loss, misses = (self._rise(recent[-1], state.good_figures, kind) for kind in (True, False))
        losses = (*state.losses, loss)[-SEARCH_SAMPLES:]
        state = replace(state, streak=state.streak + 1 if misses else 0, losses=losses)
        lasting = state.streak >= (JUDGED_SAMPLES if state.at_rest else SEARCH_SAMPLES)
        harm = loss if sum(map(bool, losses)) >= LOSSY_SAMPLES else misses if lasting else None
        if harm:
            figure, value = harm
            reason = (
                f"{figure} rose from {figure.shown(state.good_figures[figure])} to "
                f"{figure.shown(value)}: back to the last good plan"
            )
            return Step(replace(state, harmed=harm, recent=(), streak=0, losses=()), good, reason)
        if state.at_rest and len(recent) == JUDGED_SAMPLES and not (misses or any(losses)):
            return self._trusting(state, recent, sample)
        wanted = self.planner.step(state.wanted.state, sample)
        state = replace(state, wanted=wanted, recent=recent if wanted.plan == plan else ())
        return wanted._replace(state=state)

    def _rise(self, now: _Figures, good: _Figures, of_loss: bool) -> _Harm | None:
        """The largest that passes its margin, in loss or else in misses."""
        rises = {}
        for figure, value in now.items():
            if figure.is_loss == of_loss and (before := good.get(figure)) is not None:
                tolerated = tolerated_loss(before) if of_loss else before + self.margin
                rises[figure] = value - tolerated
        worst = max(rises, key=rises.__getitem__, default=None)
        return (worst, now[worst]) if worst and rises[worst] > 0 else None

    def _trusting(
        self, state: GuardState, recent: tuple[_Figures, ...], sample: Sample
    ) -> Step[GuardState]:
        """The plan in force is the good one, and the planner takes its step."""
        plan, wanted = state.wanted.plan, self.planner.step(state.wanted.state, sample)
        stays = wanted.plan == plan
        state = GuardState(
            tenants=state.tenants,
            wanted=wanted,
            good=wanted.plan if stays else plan,
            good_figures=_worst(recent),
            recent=recent if stays else (),
        )
        return wanted._replace(state=state)

    def _review(
        self, state: GuardState, good: Plan, figure: _Figure, harmed: float
    ) -> Step[GuardState]:
        now = {each: value for each, value in state.recent[-1].items() if not each.is_loss}
        if state.confirmed:
            moved = any(abs(now[n] - state.good_figures.get(n, -1)) > self.margin for n in now)
            state = replace(state, streak=state.streak + 1 if moved else 0)
            if state.streak < JUDGED_SAMPLES:
                return Step(state, good, "the last good plan stays until the load changes")
            step = self.start(state.tenants, replace(state, good_figures=_worst(state.recent)))
            return step._replace(reason=f"the load changed, so the planner restarts; {step.reason}")
        if len(state.recent) < JUDGED_SAMPLES:
            return Step(state, good, "measuring the last good plan")
        values = [each.get(figure, 0.0) for each in state.recent]
        value = max(values) if figure.is_loss else min(values)
        if value < (harmed / 2 if figure.is_loss else harmed - self.margin / 2):
            state = replace(state, confirmed=True, good_figures=_worst(state.recent))
            return Step(state, good, f"{figure} fell back to {figure.shown(value)}")
        state = replace(state, harmed=None, good_figures=_worst(state.recent), recent=())
        reason = f"{figure} did not fall, so the load is the cause: the plan is back"
        return Step(state, state.wanted.plan, reason)


def _carried_over(plan: Plan, tenants: Sequence[Tenant]) -> Plan:
    """A plan's settings for these tenants. Those that it does not name get every way."""
    known, workloads = {each.name: each for each in plan.workloads}, []
    for tenant in tenants:
        planned = tenant.planned(low_ways(plan.llc_ways or plan.ddio_mask.bit_length()))
        if own := known.get(tenant.name):
            limit = own.bandwidth_limit or planned.bandwidth_limit
            planned = replace(tenant.planned(own.cat_mask, own.ddio), bandwidth_limit=limit)
        workloads.append(planned)
    return replace(plan, workloads=tuple(workloads))


def _settings(plan: Plan) -> object:
    return plan.ddio_mask, {w.name: (w.cat_mask, w.ddio, w.bandwidth_limit) for w in plan.workloads}


def _figures(sample: Sample, tenants: Sequence[Tenant]) -> _Figures:
    figures = {}
    for tenant in tenants:
        if tenant.high_priority and (own := sample.workloads.get(tenant.name)):
            figures[_Figure(tenant.name, is_loss=False)] = own.llc_miss
            figures[_Figure(tenant.name, is_loss=True)] = own.drop_rate
    return {figure: value for figure, value in figures.items() if value is not None}


def _worst(recent: Sequence[_Figures]) -> _Figures:
    return {name: max(each.get(name, 0.0) for each in recent) for name in recent[-1]}
