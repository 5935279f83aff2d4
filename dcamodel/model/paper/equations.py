"""Equations of Wang, Xu and Wu (2022) in the forms that only the printed chains need."""

import math

import numpy as np
from numpy.typing import ArrayLike

from dcamodel.model.arrays import Array
from dcamodel.model.survival.collisions import collisions, survival


def bip_survival(lines: ArrayLike, ways: int, sets: int, terms: int | None) -> Array:
    """Eq 3, keeping the first `terms` terms of its sum: None is all, and 0 gives LRU (Eq 2)."""
    if terms is None:
        return survival(lines, ways, sets, bip=True)
    counts = collisions(np.asarray(lines, float), 1 / sets, ways + terms)
    tail = sum(counts[k] * (ways - 1) / (k + 1) for k in range(ways, ways + terms))
    return np.minimum(1.0, counts[:ways].sum(0) + tail)


def l2_to_l3(
    l2: tuple[float, int, int], l3: tuple[float, int, int], terms: int | None, bins: int | None
) -> float:
    """Eq 4: the chance that a line leaves L2 during a wait, and is still in L3 at its end.

    Each cache is (distance, ways, sets). With `bins` None the sum has a term for each arrival.
    """
    (l2_lines, l2_ways, l2_sets), (l3_lines, l3_ways, l3_sets) = l2, l3
    last = min(l2_lines, l2_sets * (l2_ways + 8 * math.sqrt(l2_ways) + 12))
    if not last:
        return 0.0
    edges = np.linspace(0, last, (bins or int(last)) + 1)
    left = -np.diff(bip_survival(edges, l2_ways, l2_sets, terms))
    left_at = (edges[:-1] + edges[1:]) / 2 if bins else edges[1:]
    remaining = (1 - left_at / l2_lines) * l3_lines
    return float(left @ bip_survival(remaining, l3_ways, l3_sets, terms))
