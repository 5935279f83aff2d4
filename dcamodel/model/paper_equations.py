"""Equations of Wang, Xu and Wu (2022) in the forms that only the printed chains need."""

import math
from itertools import pairwise

from dcamodel.model.kernel.survival import add_binomial, survival


def bip_survival(lines: float, ways: int, sets: int, terms: int | None) -> float:
    """Eq 3, keeping the first `terms` terms of its sum: None is all, and 0 gives LRU (Eq 2)."""
    if terms is None:
        return survival([0.0] * (ways + 1), lines, ways, sets, 1.0)
    counts = [0.0] * (ways + terms + 1)
    add_binomial(counts, ways + terms, lines, 1 / sets, 1.0)
    tail = sum(counts[k] * (ways - 1) / (k + 1) for k in range(ways, ways + terms))
    return min(1.0, sum(counts[:ways]) + tail)


def l2_to_l3(
    l2: tuple[float, int, int], l3: tuple[float, int, int], terms: int | None, bins: int | None
) -> float:
    """Eq 4: the chance that a line leaves L2 during a wait, and is still in L3 at its end.

    Each cache is (distance, ways, sets). With `bins` None the sum has a term for each arrival.
    """
    (l2_lines, l2_ways, l2_sets), (l3_lines, l3_ways, l3_sets) = l2, l3
    last = min(l2_lines, l2_sets * (l2_ways + 8 * math.sqrt(l2_ways) + 12))
    count = bins or int(last)
    edges = [last * step / count for step in range(count + 1)] if last else []
    in_l2 = [bip_survival(edge, l2_ways, l2_sets, terms) for edge in edges]
    total = 0.0
    for (start, end), (before, after) in zip(pairwise(edges), pairwise(in_l2), strict=True):
        left_at = (start + end) / 2 if bins else end
        remaining = (1 - left_at / l2_lines) * l3_lines
        total += (before - after) * bip_survival(remaining, l3_ways, l3_sets, terms)
    return total


def placement_share(ways: int, restricted_ways: int, restricted_share: float) -> float:
    """Eq 12: the chance that an unrestricted allocation lands in the restricted ways."""
    weights = [
        math.comb(restricted_ways - 1 + k, k) * (1 - restricted_share) ** k
        for k in range(ways - restricted_ways + 1)
    ]
    return weights[-1] / sum(weights)
