"""The chance that a line outlives the younger lines of its set. Equations are the paper's."""

import math

from dcamodel.model.kernel import kernel

_ALMOST_ONE = 1 - 1e-9  # keeps a certain collision away from a division by zero


@kernel
def add_binomial(counts: list[float], ways: int, trials: float, p: float, weight: float) -> float:
    """Add weight·f(k) to counts[k] for k < ways, and the remaining mass to counts[ways].

    Returns the tail that BIP adds to LRU (Eq 3): Σ_{k ≥ ways} f(k)·(ways − 1)/(k + 1).
    `trials` may be any real number.
    """
    p = min(p, _ALMOST_ONE)
    odds = p / (1 - p)
    mass = math.exp(trials * math.log1p(-p))
    rest = 1.0
    for k in range(ways):
        if trials <= k:
            counts[k] += weight * rest
            return 0.0
        counts[k] += weight * mass
        rest = max(0.0, rest - mass)
        mass *= (trials - k) / (k + 1) * odds
    counts[ways] += weight * rest
    # 1 − F(ways; trials + 1), from the terms at hand. The cap removes rounding noise.
    beyond = max(0.0, rest - (1 - p) * min(mass, rest))
    return (ways - 1) * min(beyond / max((trials + 1) * p, 1e-300), rest / (ways + 1))


@kernel
def add_even(counts: list[float], ways: int, per_set: float, slots: float, weight: float) -> float:
    """As `add_binomial`, for strided buffers, which give each set `slots` candidate lines."""
    slots = max(1.0, slots)
    whole = float(math.floor(slots))
    in_fuller_set = (slots - whole) * (whole + 1) / slots
    p = min(1.0, per_set / slots)
    tail = add_binomial(counts, ways, whole - 1, p, weight * (1 - in_fuller_set))
    fuller_tail = add_binomial(counts, ways, whole, p, weight * in_fuller_set)
    return (1 - in_fuller_set) * tail + in_fuller_set * fuller_tail


@kernel
def survival(counts: list[float], lines: float, ways: int, sets: int, retention: float) -> float:
    """Survival against `lines` younger lines: LRU (Eq 2) at retention 0, BIP (Eq 3) at 1."""
    for k in range(ways + 1):
        counts[k] = 0.0
    alive = retention * add_binomial(counts, ways, lines, 1 / sets, 1.0)
    for k in range(ways):
        alive += counts[k]
    return min(1.0, alive)


@kernel
def visitor_factor(ways: int, visitors: float) -> float:
    """₁F₁(1; ways; −visitors): the chance that no passing line came while the set was full."""
    if visitors < ways:
        term = total = 1.0
        k = 0
        while abs(term) > 1e-15:
            term *= -visitors / (ways + k)
            total += term
            k += 1
        return total
    # The series cancels badly out here, where this recurrence in `ways` is stable.
    factor = math.exp(-visitors)
    for n in range(1, ways):
        factor = n * (1 - factor) / visitors
    return factor


@kernel
def join_counts(into: list[float], into_ways: int, other: list[float], ways: int, cap: int) -> None:
    """Make `into` the distribution of min(cap, its own count + the other's), for cap ≥ both."""
    for k in range(into_ways + 1, cap + 1):
        into[k] = 0.0
    for k in range(into_ways, -1, -1):
        mass = into[k]
        if mass > 0:
            into[k] = 0.0
            for added in range(ways + 1):
                into[min(cap, k + added)] += mass * other[added]
