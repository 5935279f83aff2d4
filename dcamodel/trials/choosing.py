"""The settings that may be tried, and which comes next: the one that leaves the least to gain.

Each of the model's sets of unknowns gives a curve over the settings. The model is not the host, so
each curve is also bent by a smooth random error, drawn so that it passes through every trial.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from dcamodel.advice import knobs
from dcamodel.advice.limits import Requirements
from dcamodel.advice.search import Search, edits_of
from dcamodel.base.errors import InputError, located
from dcamodel.base.masks import format_cpu_list
from dcamodel.compare.outcomes import OUTCOMES, Figures
from dcamodel.grids.axes import make_axes
from dcamodel.model.arrays import Array
from dcamodel.spec import keys
from dcamodel.spec.edits import as_keys, edited
from dcamodel.spec.scenario import Scenario, locate_key

_MOST_SETTINGS = 5000
_NOT_SETTINGS = ("preset", "name", "rate", "observed", "service")
_UNLIKE_DOUBLINGS = 2.0  # how far apart two values count that are not both numbers
_DRAWS = 1024
# The model's error, in steps of a figure's noise, and the doublings of a key over which it changes.
_ERROR_STEPS, _ERROR_DOUBLINGS = 3.0, 2.0
_ERROR_SHARE = 0.3  # and this much of how far the model says that a setting differs from the best
_TAIL = 2  # degrees of freedom: now and then a host does what the model knows nothing of
_DOUBT = 0.25  # the share of draws that are flat, in case the model has the trend itself wrong
_MEASURING_STEPS = 0.3
_RANK_WEIGHTS = (1.0, 0.1, 0.01)
_PRICE = 2.0  # of a unit of `recommend`'s prices, so that more cores are not the first resort
_WORTH_A_TRIAL = 0.05  # the chance of beating the best so far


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
    offered = list(knobs.alone_and_bundled(singles))
    rings = [moves for moves in offered if moves[0].knob == "rx_ring"]
    offered += [(*moves, ways) for moves in rings for ways in singles if ways.knob == "ddio_ways"]
    found = {}
    for moves, changed in Search(scenario, required, index).admitted(offered):
        price = sum(move.price for move in moves)
        found[changed.unobserved()] = as_keys(scenario, edits_of(moves)), price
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


def next_trial(
    settings: Sequence[Setting],
    predicted: Mapping[str, Array],
    measured: Sequence[Figures],
    best: int,
) -> int | None:
    """An untried setting's position, or None if none is worth its time.

    `predicted` is [set, setting] by figure. The first settings are those that were `measured`, and
    `best` is the best of them.
    """
    random, at = np.random.default_rng(0), places(settings)
    distances = np.abs(at[:, None] - at[None]).sum(-1) / _ERROR_DOUBLINGS
    alike = np.exp(-distances) + 1e-9 * np.eye(len(at))
    decided, merit = np.zeros((2, _DRAWS, len(at)))
    for name, outcome in OUTCOMES.items():
        if name not in measured[best]:
            continue
        tried = [n for n, figures in enumerate(measured) if name in figures]
        seen = outcome.steps(np.array([measured[n][name] for n in tried]))
        curves = outcome.steps(predicted[name]) if name in predicted else np.zeros((1, len(at)))
        curves = curves - curves[:, [best]] + seen[tried.index(best)]
        steps = _bent(curves, alike, tried, seen, best, random)
        if not outcome.more_is_better:
            steps = np.minimum(steps, 0)  # no loss, latency or traffic is below nothing
        gain = steps - seen[tried.index(best)]
        decided = np.where(decided, decided, np.sign(gain) * (np.abs(gain) > 1))
        merit += _RANK_WEIGHTS[outcome.rank] * gain
    wins = decided > 0
    wins[:, : len(measured)] = False
    if not (worthwhile := wins.mean(0) >= _WORTH_A_TRIAL).any():
        return None
    merit = np.where(wins, np.maximum(merit, _RANK_WEIGHTS[-1]), 0)
    # Concave, so that ending at the best setting counts for more than a large gain short of it.
    regret = np.log1p(merit.max(1, keepdims=True) - merit).mean(0)
    prices = np.array([each.price for each in settings])
    return int(np.where(worthwhile, regret / regret.max() + _PRICE * prices, np.inf).argmin())


def _bent(
    curves: Array,
    alike: Array,
    tried: list[int],
    seen: Array,
    best: int,
    random: np.random.Generator,
) -> Array:
    """[draw, setting]: a Student's t process around each curve, given the trials."""
    reach = np.abs(curves - curves[:, [best]]).mean(0)
    missed = np.abs(curves[:, tried] - seen).max(1).mean()
    scale = _ERROR_STEPS + _ERROR_SHARE * (reach + missed)
    covariance = alike * np.outer(scale, scale)
    noise = _MEASURING_STEPS**2 * np.eye(len(tried))
    inverse = np.linalg.inv(covariance[np.ix_(tried, tried)] + noise)
    errors = scale * (random.standard_normal((_DRAWS, len(alike))) @ np.linalg.cholesky(alike).T)
    errors /= np.sqrt(random.chisquare(_TAIL, (_DRAWS, 1)) / _TAIL)
    drawn = curves[np.arange(_DRAWS) % len(curves)]
    drawn[: round(_DOUBT * _DRAWS)] = seen[tried.index(best)]
    drawn += errors
    return np.asarray(drawn + (seen - drawn[:, tried]) @ inverse @ covariance[tried])
