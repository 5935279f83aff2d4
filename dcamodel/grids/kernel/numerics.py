"""Twins of `model.arrays` and `model.survival`."""

import math

from dcamodel.grids.kernel.records import Table
from dcamodel.sim.kernel.jit import inlined

_HALVINGS = 10


@inlined
def ratio(part: float, whole: float) -> float:
    return part / max(whole, 1e-200)


@inlined
def damped(step: float, change: float, last: float) -> float:
    return step / 2 if change * last < -0.25 * last * last else min(1.0, 1.1 * step)


@inlined
def struck(exposure: float) -> float:
    """1 − exp(−exposure) to 1e-14, in arithmetic alone, so that loops over it are vectorised."""
    x = min(exposure, 40.0) * 0.5**_HALVINGS
    series = 1 / 24 - x * (1 / 120 - x * (1 / 720 - x * (1 / 5040)))
    chance = x * (1 - x * (1 / 2 - x * (1 / 6 - x * series)))
    for _ in range(_HALVINGS):
        chance *= 2 - chance
    return chance


@inlined
def solve(system: Table, size: int) -> None:
    """The right-hand side, and then the solution, is the column `size`."""
    for row in range(size):
        for column in range(row + 1, size + 1):
            pivot = system[row, column] / system[row, row]
            for other in range(size):
                system[other, column] -= system[other, row] * pivot
            system[row, column] = pivot


@inlined
def collisions(trials: float, p: float, ways: int) -> tuple[float, float, float]:
    """The chances of fewer than ways − 1 collisions, of ways − 1, and of `ways`."""
    mass, odds = math.exp(trials * math.log1p(-p)), p / (1 - p)
    fewer = last = 0.0
    for k in range(ways):
        fewer, last = fewer + last, mass
        mass *= max(0.0, trials - k) * odds / (k + 1)
    return fewer, last, mass


@inlined
def crowded_mean(trials: float, p: float, ways: int, last: float, rest: float) -> float:
    beyond = rest - last * (trials - ways + 1) * p / ways
    beyond = min(max(beyond, p * rest * (trials < ways)), rest)
    return min(ratio(beyond, (trials + 1) * p), rest / (ways + 1))


@inlined
def visitor_factor(ways: int, visitors: float) -> float:
    if visitors < ways / 4:
        series, term, k = 1.0, 1.0, ways
        while abs(term) > 1e-13:
            term *= -visitors / k
            series, k = series + term, k + 1
        return series
    factor = math.exp(-visitors)
    for n in range(1, ways):
        factor = (1 - factor) * (n / visitors)
    return factor
