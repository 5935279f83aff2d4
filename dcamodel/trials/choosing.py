"""Which setting to try next: the one that is expected to leave the least to gain.

Each of the model's sets of unknowns gives a curve over the settings. The model is not the host, so
each curve is also bent by a smooth random error, drawn so that it passes through every trial.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from dcamodel.compare.outcomes import OUTCOMES, Figures
from dcamodel.model.arrays import Array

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


def next_trial(
    places: Array,
    prices: Array,
    predicted: Mapping[str, Array],
    measured: Sequence[Figures],
    best: int,
) -> int | None:
    """An untried setting's position, or None if none is worth its time.

    `places` is [setting, key], in doublings, and `predicted` is [set, setting] by figure. The
    first settings are those that were `measured`, and `best` is the best of them.
    """
    random = np.random.default_rng(0)
    distances = np.abs(places[:, None] - places[None]).sum(-1) / _ERROR_DOUBLINGS
    alike = np.exp(-distances) + 1e-9 * np.eye(len(places))
    decided, merit = np.zeros((2, _DRAWS, len(places)))
    for name, outcome in OUTCOMES.items():
        if name not in measured[best]:
            continue
        tried = [n for n, figures in enumerate(measured) if name in figures]
        seen = outcome.steps(np.array([measured[n][name] for n in tried]))
        curves = outcome.steps(predicted[name]) if name in predicted else np.zeros((1, len(places)))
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
