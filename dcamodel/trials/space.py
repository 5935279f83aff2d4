"""The settings to try: those that the user lists, or those of `recommend`'s knobs."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from dcamodel.advice import knobs
from dcamodel.advice.requirements import Requirements
from dcamodel.advice.search import Search, edits_of
from dcamodel.base.errors import InputError, located
from dcamodel.base.masks import format_cpu_list
from dcamodel.grids.axes import make_axes
from dcamodel.model.arrays import Array
from dcamodel.spec import keys
from dcamodel.spec.edits import as_keys, edited
from dcamodel.spec.scenario import Scenario, locate_key
from dcamodel.spec.workload.kinds import Network

_MOST_SETTINGS = 5000
_NOT_SETTINGS = ("preset", "name", "rate", "observed", "service")
_UNLIKE_DOUBLINGS = 2.0  # how far apart two values count that are not both numbers


class Setting(NamedTuple):
    keys: dict[str, Any]  # every key of the search, as a trial gets them
    scenario: Scenario
    price: float = 0.0  # as `recommend` reckons it; what the user lists is free

    def changes_from(self, present: "Setting") -> dict[str, Any]:
        return {key: value for key, value in self.keys.items() if present.keys.get(key) != value}


def listed(scenario: Scenario, choices: Mapping[str, Iterable[Any]]) -> list[Setting]:
    """The present setting, and then every other combination that makes a scenario."""
    axes = make_axes(scenario, choices, _MOST_SETTINGS)
    for axis in axes:
        with located(axis.key):
            if axis.name.partition(".")[0] in _NOT_SETTINGS:
                raise InputError("is no setting that a trial can change")
            for refusal in (value for value in axis.parsed if isinstance(value, InputError)):
                raise refusal
    present = Setting(_present_keys(scenario, [axis.key for axis in axes]), scenario)
    found, refusals = {scenario: present}, []
    for picks in product(*(zip(axis.values, axis.parsed, strict=True) for axis in axes)):
        given: dict[str, Any] = {}
        edits: dict[tuple[int | None, str], Any] = {}
        for axis, (value, parsed) in zip(axes, picks, strict=True):
            is_count = isinstance(parsed, int) and not axis.name.endswith("mask")
            given[axis.key] = parsed if is_count else value
            if axis.workload is None:
                edits[None, axis.field] = parsed
            elif given[axis.key] != present.keys.get(axis.key):
                edits[axis.workload, axis.name] = given[axis.key]
        try:
            changed = edited(scenario, edits)
        except InputError as error:
            refusals.append(error)
        else:
            found.setdefault(changed, Setting(given, changed))
    if refusals and len(found) == 1:
        raise refusals[0]
    return list(found.values())


def of_knobs(
    scenario: Scenario, required: Requirements, index: int, singles: Sequence[knobs.Move]
) -> list[Setting]:
    """The present setting, each knob's values, and the rings with the ways, within the limits."""
    tuned = index if isinstance(scenario.workloads[index], Network) else None
    search = Search(scenario, required, tuned)
    offered = [*((move,) for move in singles), *knobs.bundles(singles)]
    rings = [moves for moves in offered if moves[0].knob == "rx_ring"]
    offered += [(*moves, ways) for moves in rings for ways in singles if ways.knob == "ddio_ways"]
    found = {}
    for moves in offered:
        edits, price = edits_of(moves), sum(move.price for move in moves)
        with suppress(InputError):  # these moves exclude each other
            if search.is_within_limits(changed := edited(scenario, edits)):
                found[changed.unobserved()] = as_keys(scenario, edits), price
    present = _present_keys(scenario, [key for own, _ in found.values() for key in own])
    others = (Setting(present | own, changed, price) for changed, (own, price) in found.items())
    return [Setting(present, scenario.unobserved()), *others]


def _present_keys(scenario: Scenario, names: Iterable[str]) -> dict[str, Any]:
    """A key that has no value, such as a pool that was not given, is left out."""
    tables, found = scenario.to_dict(), {}
    for name in dict.fromkeys(names):
        index, own = locate_key(tables, name)
        part: Any = scenario.machine if index is None else scenario.workloads[index]
        key = (keys.MACHINE if index is None else keys.DOTTED[part.kind])[own]
        value = attrgetter("tx_slots" if own == "tx_ring" else key.field)(part)
        if own == "cores" and getattr(part, "cpus", None):
            found[name] = format_cpu_list(part.cpus)
        elif value is not None:
            found[name] = key.dump(value)
    return found


def places(settings: Sequence[Setting]) -> Array:
    """[setting, axis]. A number's axis counts doublings, and any other value has its own."""
    axes = []
    for key in dict.fromkeys(key for each in settings for key in each.keys):
        values = [each.keys.get(key) for each in settings]
        if all(isinstance(value, int | float) for value in values):
            axes.append([math.log2(value or 0.25) for value in values])
        else:
            for kind in dict.fromkeys(map(repr, values)):
                axes.append([_UNLIKE_DOUBLINGS / 2 * (repr(value) == kind) for value in values])
    return np.array(axes).reshape(-1, len(settings)).T
