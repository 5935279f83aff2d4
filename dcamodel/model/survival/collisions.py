"""The chance that a line outlives the younger lines of its set. Equations are the paper's."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dcamodel.model.arrays import TINY, Array

ALMOST_ONE = 1 - 1e-9  # keeps a certain collision away from a division by zero
_SERIES_ERROR = 1e-12


def collisions(trials: Array, p: ArrayLike, most: int) -> Array:
    """The binomial f(k; trials) for k < `most`, then the rest, along a new first axis.

    `trials` may be any real number; the mass beyond it falls on the next whole one.
    """
    p = np.minimum(p, ALMOST_ONE)
    none = np.exp(trials * np.log1p(-p))
    k = np.arange(most - 1.0).reshape(-1, *[1] * none.ndim)
    counts = np.zeros((most + 1, *none.shape))
    counts[0], factors = none, counts[1:most]
    np.maximum(0.0, np.subtract(trials, k, out=factors), out=factors)
    factors *= p / (1 - p) / (k + 1)
    for n in range(1, most):
        counts[n] *= counts[n - 1]
    last: Any = most
    if np.min(trials, initial=most) < most:
        last = (
            np.minimum(np.ceil(trials), most).astype(np.intp),
            *np.indices(none.shape, sparse=True),
        )
        counts[last] = 0
    counts[last] = np.maximum(0.0, 1 - counts.sum(0))
    return counts


def around_the_last_way(trials: Array, p: Array, ways: Array) -> tuple[Array, Array, Array, Array]:
    """The binomial chances of k < ways − 1, k = ways − 1, k = ways and k > ways.

    Unlike in `collisions`, `trials` must be whole, and `ways` may differ from lane to lane.
    """
    p = np.minimum(p, ALMOST_ONE)
    mass, odds, fewest = np.exp(trials * np.log1p(-p)), p / (1 - p), ways.min()
    fewer, filling = np.zeros(mass.shape), np.zeros(mass.shape)
    for k in range(int(ways.max())):
        if k:
            mass *= odds
            mass *= (trials - (k - 1)) * (1 / k)
        if k + 1 >= fewest:
            filling += (last := mass * (1.0 * (ways == k + 1)))
            mass -= last
        fewer += mass
    one_over = filling * odds * ((trials - (ways - 1)) / ways)
    return fewer, filling, one_over, np.maximum(0.0, 1 - fewer - filling - one_over)


def crowded_mean(trials: Array, p: ArrayLike, ways: ArrayLike, last: Array, rest: Array) -> Array:
    """Σ_{k ≥ ways} f(k)/(k + 1), from `last` = f(ways − 1) and `rest` = Σ_{k ≥ ways} f(k).

    The sum is (1 − F(ways; trials + 1))/((trials + 1)·p). The cap removes rounding noise.
    """
    p, ways = np.minimum(p, ALMOST_ONE), np.asarray(ways, float)
    beyond = rest - last * p * ((trials - ways + 1) / ways)
    beyond = np.minimum(np.maximum(beyond, p * rest * (trials < ways)), rest)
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
    ways, visitors = np.asarray(ways, float), np.asarray(visitors)
    # Its series cancels badly for many visitors, where a recurrence in `ways` is stable.
    few = visitors < ways / 4
    small, error = few * -visitors, 1.0
    most, fewest, coefficients = -small.min(initial=0), ways.min(), [np.ones(())]
    while error > _SERIES_ERROR:
        error *= min(1 / 4, most / (fewest + (k := len(coefficients) - 1)))
        coefficients.append(coefficients[-1] / (ways + k))
    series = factor = np.zeros(few.shape)
    for coefficient in reversed(coefficients):
        series *= small
        series += coefficient
    if not few.all():
        many = np.maximum(visitors, ways / 4)
        factor = np.exp(-many)
        for n in range(1, int(ways.max())):
            stepped = (1 - factor) * (n / many)
            factor = stepped if n < fewest else np.where(n < ways, stepped, factor)
    return np.where(few, series, factor)


def joined(first: Array, second: Array, cap: int) -> Array:
    """The distribution of min(cap, the sum of two independent counts)."""
    short, long = sorted((first, second), key=len)
    total = np.zeros((max(cap + 1, len(short) + len(long) - 1), *first.shape[1:]))
    for k, mass in enumerate(short):
        total[k : k + len(long)] += mass * long
    total[cap] = total[cap:].sum(0)
    return total[: cap + 1]
