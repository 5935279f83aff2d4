"""Choosing a planner by name, and setting its parameters from text."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located
from dcamodel.base.units import parse_bytes_per_s, parse_count, parse_fraction, parse_number
from dcamodel.control.a4.planner import A4
from dcamodel.control.a4.state import A4Settings, Variant
from dcamodel.control.baselines import Default, Isolate
from dcamodel.control.iat.baselines import CoreOnly, IoIso
from dcamodel.control.iat.planner import Iat
from dcamodel.control.iat.state import IatSettings
from dcamodel.control.inputs import Geometry
from dcamodel.control.modelled import OBJECTIVES, Adviser, Modelled, ModelSettings
from dcamodel.control.own import Own, StepFunction
from dcamodel.control.step import Planner
from dcamodel.spec import keys

_A4_VARIANTS: dict[str, Variant] = {"a4": "d", "a4-a": "a", "a4-b": "b", "a4-c": "c", "a4-d": "d"}
_IAT_VARIANTS = {"iat": Iat, "core-only": CoreOnly, "io-iso": IoIso}
NAMES = (*_A4_VARIANTS, *_IAT_VARIANTS, "default", "isolate")  # of those that need no model
MODEL = "model"
ALL_NAMES = (MODEL, *NAMES)
_MOST_SAMPLES = 1_000_000
_OWN_PARSERS: dict[str, Callable[[Any], Any]] = {
    "switch": str,
    "objective": partial(keys.parse_choice, choices=OBJECTIVES),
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
        name = keys.parse_choice(name, ALL_NAMES)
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
