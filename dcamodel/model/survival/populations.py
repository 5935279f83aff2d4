"""Behind a long queue, a set's own population decides who hits, so LRU is solved for each.

The same buffers meet in a set in every lap. In a light set all of them reach the core, and in a
crowded one none does, which no mean set can show. A Poisson mixture of binomial counts is the
plain law again, so the two differ only where a line's fate feeds back into its next lap.
"""

import math
from dataclasses import dataclass

import numpy as np

from dcamodel.model.arrays import Array, Index, ratio
from dcamodel.model.fixed_point import Effort, Load, Problem, Solution, fixed_point
from dcamodel.model.survival.collisions import collisions, joined
from dcamodel.model.survival.ideal import IdealLaw, ideal_law
from dcamodel.model.survival.regions import Knots, Llc

_POPULATIONS = 12
_LONG_WAIT = 0.15  # of a lap
_FEWEST_LINES = 0.75  # in a set; with fewer, a line mostly has no rival of its kind
# The paper's mean set stands where the two nearly agree. Its weight fades between these gaps.
_NEAR, _FAR = 0.03, 0.06
_log_factorial = np.vectorize(lambda count: math.lgamma(count + 1), otypes=[float])


@dataclass(frozen=True, eq=False)
class _PopulatedLaw(IdealLaw):
    """Each lane's sets hold `rivals` other lines of the `queued` probes' classes."""

    queued: Array  # [probe, lane]: 1 or 0
    rivals: Array
    mean: Array

    def visits(self, load: Load, probes: Index) -> Array:
        return load.visits(probes) * np.where(self.queued[probes], self.rivals / self.mean, 1)

    def count(
        self, mask: int, ages: Knots, lines: Array, evicting: Array | float, load: Load
    ) -> Array:
        stays, rows, ways = self.knots[mask], self.probes[mask], mask.bit_count()
        rates = stays.gather(load.stays(rows) * self.queued[rows] * self.per_s[rows])
        fixed = evicting * ages.younger(stays, rates)
        chance = np.minimum(1.0, fixed / self.sets / self.mean)
        others = collisions(np.maximum(0.0, lines - fixed), 1 / self.sets, ways)
        return joined(others, collisions(self.rivals + 0 * chance, chance, ways), ways)


def _poisson_nodes(mean: Array) -> tuple[Array, Array]:
    """Whole numbers that span each mean's distribution, and their weights."""
    steps = np.arange(_POPULATIONS)[:, None] * np.maximum(1.0, np.sqrt(mean) / 2)
    counts = np.round(np.maximum(0.0, mean - steps[-1] / 2) + steps)
    weights = np.exp(counts * np.log(mean) - mean - _log_factorial(counts))
    weights *= np.gradient(counts, axis=0)
    return counts, weights / weights.sum(0)


def by_population(
    problem: Problem, llc: Llc, plain: Solution, misses: Index, effort: Effort
) -> Solution:
    """Correct `plain` where it matters. `misses` is [write or touch, class]: a slot, or −1."""
    classes = llc.classes
    waiting = np.array([each.waiting for each in classes])
    queued = (waiting > _LONG_WAIT) & (misses[0] >= 0)[:, None]
    if not queued.any():
        return plain
    per_s = queued * np.array([each.per_s * each.crowding for each in classes])
    each_lap = per_s * np.array([each.lap_s for each in classes]) / llc.sets
    chances = np.array([each.use_chance for each in classes])

    def missed(found: Array, lanes: Index | slice) -> Array:
        return ratio((per_s[:, lanes] * found[misses]).sum(1), per_s[:, lanes].sum(0))

    before = missed(plain.found, slice(None))
    crowded = each_lap[chances > 1 - 1e-9].sum(0) > _FEWEST_LINES
    if not len(lanes := (crowded & (before[1] > _NEAR)).nonzero()[0]):
        return plain

    mean = (each_lap / chances[:, None]).sum(0)[lanes]
    rivals, weights = _poisson_nodes(mean)
    wide = np.tile(lanes, _POPULATIONS)
    law = _PopulatedLaw(
        **vars(ideal_law(llc, bip=False).take(wide)),
        queued=1.0 * queued[llc.owner][:, wide],
        rivals=rivals.ravel(),
        mean=np.resize(mean, len(wide)),
    )
    apart = fixed_point(problem.take(wide), law, effort)

    def mixed(values: Array) -> Array:
        return np.asarray((values.reshape(-1, *weights.shape) * weights).sum(1))

    gap = np.abs(missed(mixed(apart.found), lanes) - before[:, lanes]).max(0)
    share = np.clip((gap - _NEAR) / (_FAR - _NEAR), 0, 1)
    fields = {}
    for name in ("flow", "moving", "found", "stays", "alive"):
        fields[name] = values = getattr(plain, name).copy()
        values[:, lanes] += share * (mixed(getattr(apart, name)) - values[:, lanes])
    residual = plain.residual.copy()
    worst = apart.residual.reshape(weights.shape).max(0)
    residual[lanes] = np.maximum(residual[lanes], worst * (share > 0))
    return Solution(**fields, residual=residual, iterations=max(plain.iterations, apart.iterations))
