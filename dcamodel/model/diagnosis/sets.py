"""How dcamodel treats whatever it does not know: as sets of values.

Each unknown has a prior. Sets are drawn evenly from the priors, weighed by the readings, trials or
logs that there are, and the likely ones are kept. The range reaches to their `ENDS`, the advice is
tried under them, `tune` picks by them, and `calibrate` saves one.
"""

from collections.abc import Sequence

import numpy as np

from dcamodel.model.arrays import Array, Index

Prior = dict[float, float]  # a value by its quantile; between them it is even on a log scale

ENDS = {"short": 0.1, "long": 0.9}  # of the range, as quantiles
_PRIMES = np.array([n for n in range(2, 320) if all(n % divisor for divisor in range(2, n))])


def even_quantiles(count: int, unknowns: int, skip: int = 0) -> Array:
    """[set, unknown]. A Kronecker sequence fills the cube evenly, and is the same on every run."""
    steps = np.arange(skip + 1, skip + count + 1)[:, None]
    return np.asarray(steps * np.sqrt(np.resize(_PRIMES, unknowns)) % 1)


def value_at(prior: Prior, quantile: Array | float) -> Array:
    return np.exp(np.interp(quantile, list(prior), np.log(list(prior.values()))))


def weighed(known: Array, evidence: Array | float, fewest: int, least_say: float) -> Array:
    """Weights, from two log-likelihoods. The evidence has less say until `fewest` sets count."""
    say = 1.0
    while True:
        weights = np.exp((joint := known + say * evidence) - joint.max())
        say *= 0.7
        if weights.sum() ** 2 > fewest * np.sum(weights**2) or say < least_say:
            return np.asarray(weights)


def resampled(weights: Array, order: Sequence[Array | Index], count: int) -> Index:
    """Systematic resampling: `count` sets of equal weight. `order` keeps like sets together."""
    ranked = np.lexsort([each.ravel() for each in order])
    cumulative = np.cumsum(weights.ravel()[ranked])
    return ranked[np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])]
