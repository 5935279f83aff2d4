"""Choosing a planner: by name, with its parameters as text, or as a function of one's own."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.masks import format_mask, is_contiguous, top_ways
from dcamodel.base.units import parse_bytes_per_s, parse_count, parse_fraction, parse_number
from dcamodel.control.a4.planner import A4
from dcamodel.control.a4.state import A4Settings, Variant
from dcamodel.control.baselines import Default, Isolate
from dcamodel.control.iat.planner import CoreOnly, Iat, IoIso
from dcamodel.control.iat.state import IatSettings
from dcamodel.control.inputs import Geometry, Sample, Tenant
from dcamodel.control.modelled import OBJECTIVES, Adviser, Modelled, ModelSettings
from dcamodel.control.step import Planner, Step, hold, no_counters
from dcamodel.spec import keys
from dcamodel.spec.plan import Plan
from dcamodel.spec.values import parse_choice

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


_A4_VARIANTS: dict[str, Variant] = {"a4": "d", **{f"a4-{v}": v for v in get_args(Variant)}}
_IAT_VARIANTS = {"iat": Iat, "core-only": CoreOnly, "io-iso": IoIso}
NAMES = (*_A4_VARIANTS, *_IAT_VARIANTS, "default", "isolate")  # of those that need no model
MODEL = "model"
ALL_NAMES = (MODEL, *NAMES)
_MOST_SAMPLES = 1_000_000
_OWN_PARSERS: dict[str, Callable[[Any], Any]] = {
    "switch": str,
    "objective": partial(parse_choice, choices=OBJECTIVES),
    "budget": parse_bytes_per_s,
}


def make_planner(
    name: str | StepFunction,
    geometry: Geometry,
    parameters: Mapping[str, object] | None = None,
    adviser: Adviser | None = None,
) -> Planner[Any]:
    if callable(name):
        if parameters:
            raise InputError("a planner that is a function takes no parameters")
        return Own(geometry, name)
    with located("planner"):
        name = parse_choice(name, ALL_NAMES)
    if name == MODEL:
        assert adviser, "only this planner needs one"
        return Modelled(geometry, adviser, model_settings(parameters))
    if name in _A4_VARIANTS:
        return A4(geometry, A4Settings(**_parse(A4Settings, parameters)), _A4_VARIANTS[name])
    if name in _IAT_VARIANTS:
        return _IAT_VARIANTS[name](geometry, IatSettings(**_parse(IatSettings, parameters)))
    if parameters:
        raise InputError(f"the {name} planner has no parameters")
    return Default(geometry) if name == "default" else Isolate(geometry)


def model_settings(parameters: Mapping[str, object] | None) -> ModelSettings:
    return ModelSettings(**_parse(ModelSettings, parameters))


def _parse(settings: type, parameters: Mapping[str, object] | None) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(settings)]
    with located("planner parameters"):
        return keys.parse_table(parameters or {}, {n: keys.Key(n, _parser(n)) for n in names})


def _parser(name: str) -> Callable[[Any], Any]:
    """A parameter's name ends in its unit. Those with none are fractions."""
    if name in _OWN_PARSERS:
        return _OWN_PARSERS[name]
    if name.endswith(("_samples", "_refits")):
        return partial(parse_count, least=1, most=_MOST_SAMPLES)
    if name.endswith("_ways"):
        return partial(parse_count, least=1, most=limits.WAYS)
    return partial(parse_number, least=1.0) if name.endswith("_per_s") else parse_fraction
