"""A controller that follows a model's plan for as long as the counters bear the model out."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from dcamodel.base.errors import InputError
from dcamodel.base.units import format_percent
from dcamodel.control.a4.planner import A4
from dcamodel.control.baselines import Default
from dcamodel.control.inputs import Geometry, Sample, Tenant, TenantSample
from dcamodel.control.step import Planner, Step, hold, no_counters
from dcamodel.spec.plan import Plan

OBJECTIVES = ("priority", "everyone", "traffic")
QUIET_REFERENCES_PER_S = 1e5  # so few make a miss rate both noisy and unimportant


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    objective: str = "priority"
    budget: float | None = None  # in bytes a second
    miss_gap: float = 0.10  # in points, beyond the model's range
    load_change: float = 0.50  # as a part of the larger of the two loads
    settle_samples: int = 2
    parting_samples: int = 3
    trusting_samples: int = 10
    most_refits: int = 3


class Expected(NamedTuple):
    """What a workload's counters should show."""

    low_miss: float
    high_miss: float
    llc_references_per_s: float

    def miss_gap(self, counters: TenantSample) -> float:
        if counters.llc_miss is None or counters.llc_references_per_s < QUIET_REFERENCES_PER_S:
            return 0.0
        return max(0.0, self.low_miss - counters.llc_miss, counters.llc_miss - self.high_miss)

    def load_gap(self, counters: TenantSample) -> float:
        loads = (self.llc_references_per_s, counters.llc_references_per_s)
        return abs(loads[0] - loads[1]) / max(*loads, 10 * QUIET_REFERENCES_PER_S)


class Adviser(Protocol):
    """The model, as this controller needs it. It reads each tenant's `workload`."""

    def plan(self, tenants: Sequence[Tenant], settings: ModelSettings) -> Plan: ...

    def expect(self, tenants: Sequence[Tenant], plan: Plan) -> Mapping[str, Expected]: ...

    def refit(
        self, tenants: Sequence[Tenant], plan: Plan, sample: Sample
    ) -> tuple[tuple[Tenant, ...], list[str]]:
        """The workloads that explain the sample best, and what had to change, in words."""


@dataclass(frozen=True, kw_only=True)
class Following:
    tenants: tuple[Tenant, ...]  # with their workloads as last fitted
    plan: Plan
    expected: Mapping[str, Expected]
    at_rest: bool = False  # the counters have agreed with the model since this plan was made
    samples: int = 0  # under this prediction
    parted_samples: int = 0  # in a row
    refits: int = 0  # since a prediction last held for `trusting_samples`

    @property
    def phase(self) -> str:
        return "follow" if self.at_rest else "check"


@dataclass(frozen=True)
class Modelled:
    """Its state is `Following`, or after it has given the model up, the state of its fallback."""

    geometry: Geometry
    adviser: Adviser
    settings: ModelSettings = field(default_factory=ModelSettings)

    def start(self, tenants: Sequence[Tenant], previous: Any = None) -> Step[Any]:
        because = "the workloads changed: planned again" if previous else "starting"
        return self._planned(tuple(tenants), 0, f"{because} from the model")

    def step(self, state: Any, sample: Sample) -> Step[Any]:
        if not isinstance(state, Following):
            return self._fallback().step(state, sample)
        if missing := sample.missing(state.tenants, needs_ddio=False):
            return hold(state, state.plan, no_counters(missing))
        state = replace(state, samples=state.samples + 1)
        if state.samples < self.settings.settle_samples:
            return Step(state, state.plan, "waiting for the cache to settle")
        if not (gap := self._parting(state.expected, sample)):
            refits = state.refits * (state.samples < self.settings.trusting_samples)
            state = replace(state, at_rest=True, parted_samples=0, refits=refits)
            return Step(state, state.plan, "the counters agree with the model")
        state = replace(state, parted_samples=state.parted_samples + 1)
        if state.parted_samples < self.settings.parting_samples:
            return Step(state, state.plan, f"{gap}: watching")
        return self._refit(state, sample, gap)

    def needs_ddio_counters(self, tenants: Sequence[Tenant]) -> bool:
        return self._fallback().needs_ddio_counters(tenants)

    def _planned(self, tenants: tuple[Tenant, ...], refits: int, reason: str) -> Step[Any]:
        plan = self.adviser.plan(tenants, self.settings)
        expected = self.adviser.expect(tenants, plan)
        state = Following(tenants=tenants, plan=plan, expected=expected, refits=refits)
        return Step(state, plan, reason)

    def _refit(self, state: Following, sample: Sample, gap: str) -> Step[Any]:
        if state.refits >= self.settings.most_refits:
            return self._give_up(state, f"{gap}, after {state.refits} new plans in a row")
        tenants, changes = self.adviser.refit(state.tenants, state.plan, sample)
        if left := self._parting(self.adviser.expect(tenants, state.plan), sample):
            return self._give_up(state, f"{left}, even at its best fit")
        reason = f"{gap}: planned again, with {', '.join(changes)}"
        return self._planned(tenants, state.refits + 1, reason)

    def _give_up(self, state: Following, because: str) -> Step[Any]:
        fallback = self._fallback()
        rules = "A4's rules" if isinstance(fallback, A4) else "the default"
        reason = f"{because}: the model does not fit, so falling back on {rules}"
        return fallback.start(state.tenants)._replace(reason=reason)

    def _fallback(self) -> Planner[Any]:
        with suppress(InputError):  # DDIO may leave A4 too few ways
            return A4(self.geometry)
        return Default(self.geometry)

    def _parting(self, expected: Mapping[str, Expected], sample: Sample) -> str | None:
        for name, own in expected.items():
            counters = sample.workloads[name]
            if own.miss_gap(counters) > self.settings.miss_gap:
                low, high = map(format_percent, (own.low_miss, own.high_miss))
                seen = format_percent(counters.llc_miss)
                return f"{name} misses the LLC {seen}, where the model has {low} to {high}"
            if own.load_gap(counters) > self.settings.load_change:
                return (
                    f"{name} makes {counters.llc_references_per_s / 1e6:.3g} M LLC references a "
                    f"second, where the model has {own.llc_references_per_s / 1e6:.3g} M"
                )
        return None
