"""The chance that a line outlives the younger lines of its set. Equations are the paper's."""

import numpy as np
from numpy.typing import ArrayLike

from dcamodel.model.arrays import TINY, Array

_ALMOST_ONE = 1 - 1e-9  # keeps a certain collision away from a division by zero
_SERIES_TERMS = 16


def collisions(trials: Array, p: ArrayLike, most: int) -> Array:
    """The binomial f(k; trials) for k < `most`, then the rest, along a new first axis.

    `trials` may be any real number; the mass beyond it falls on the next whole one.
    """
    p = np.minimum(p, _ALMOST_ONE)
    odds = p / (1 - p)
    mass = np.exp(trials * np.log1p(-p))
    counts = np.empty((most + 1, *mass.shape))
    rest, few = np.ones(mass.shape), bool(np.min(trials, initial=most) < most)
    for k in range(most):
        counts[k] = np.where(trials <= k, rest, mass) if few else mass
        rest = np.maximum(0.0, rest - counts[k])
        mass = counts[k] * (trials - k) * (odds / (k + 1))
    counts[most] = rest
    return counts


def crowded_mean(trials: Array, p: ArrayLike, ways: ArrayLike, last: Array, rest: Array) -> Array:
    """Σ_{k ≥ ways} f(k)/(k + 1), from `last` = f(ways − 1) and `rest` = Σ_{k ≥ ways} f(k).

    The sum is (1 − F(ways; trials + 1))/((trials + 1)·p). The cap removes rounding noise.
    """
    p, ways = np.minimum(p, _ALMOST_ONE), np.asarray(ways)
    beyond = np.clip(rest - last * (trials - ways + 1) * p / ways, p * rest * (trials < ways), rest)
    return np.minimum(beyond / np.maximum((trials + 1) * p, TINY), rest / (ways + 1))


def bip_tail(counts: Array, trials: Array, p: ArrayLike) -> Array:
    """What BIP adds to LRU (Eq 3): Σ_{k ≥ ways} f(k)·(ways − 1)/(k + 1)."""
    ways = len(counts) - 1
    return (ways - 1) * crowded_mean(trials, p, ways, counts[-2], counts[-1])


def survival(lines: ArrayLike, ways: int, sets: ArrayLike, bip: bool = False) -> Array:
    """Survival against this many younger lines, under LRU (Eq 2) or BIP (Eq 3)."""
    trials, p = np.asarray(lines, float), 1 / np.asarray(sets)
    counts = collisions(trials, p, ways)
    return np.minimum(1.0, counts[:-1].sum(0) + (bip_tail(counts, trials, p) if bip else 0))


def visitor_factor(ways: ArrayLike, visitors: ArrayLike) -> Array:
    """₁F₁(1; ways; −visitors): the chance that no passing line came while the set was full."""
    ways, visitors = np.asarray(ways), np.asarray(visitors)
    # Its series cancels badly for many visitors, where a recurrence in `ways` is stable.
    few, many = np.minimum(visitors, ways / 4), np.maximum(visitors, ways / 4)
    series = np.ones(few.shape)
    for k in reversed(range(_SERIES_TERMS)):
        series = 1 - few / (ways + k) * series
    factor = np.exp(-many)
    for n in range(1, int(ways.max())):
        stepped = n * (1 - factor) / many
        factor = np.where(n < ways, stepped, factor) if ways.ndim else stepped
    return np.where(visitors < ways / 4, series, factor)


def joined(first: Array, second: Array, cap: int) -> Array:
    """The distribution of min(cap, the sum of two independent counts)."""
    short, long = sorted((first, second), key=len)
    total = np.zeros((max(cap + 1, len(short) + len(long) - 1), *first.shape[1:]))
    for k, mass in enumerate(short):
        total[k : k + len(long)] += mass * long
    total[cap] = total[cap:].sum(0)
    return total[: cap + 1]
