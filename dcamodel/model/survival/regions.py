"""The LLC as regions of ways, and the reuse distance T(τ) = Σ_stays rate·min(τ, H) in each."""

from typing import NamedTuple

import numpy as np

from dcamodel.model.arrays import Array, Index, ratio, strung
from dcamodel.model.chain.classes import SetGroups
from dcamodel.model.chain.cores import Core
from dcamodel.model.chain.paths import Paths
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.lifecycles import ways_of

_MOST_KNOTS = 160
_KEPT_CELLS = 2500  # there can be thousands of pairs of regions


class Region(NamedTuple):
    ways: str  # as the table names them
    socket: int
    mask: Index  # for each lane
    probes: Index


class Llc:
    """The probes' ages, and the regions that they lie in."""

    def __init__(self, scenario: Scenario, cores: list[Core], groups: SetGroups, paths: Paths):
        self.machine, self.classes, self.groups = scenario.machine, paths.classes, groups
        self.sets = groups.spread(scenario.machine.llc_sets)
        none = np.zeros((0, len(self.sets)))
        self.age_s = np.concatenate([none, *(each.age_s for each in paths.probes)])
        self.owner = strung(*(each.owner for each in paths.probes))
        per_s = [lines.per_s * lines.crowding * lines.unfiltered for lines in paths.classes]
        self.per_s = np.reshape(per_s, (-1, len(self.sets)))[self.owner]
        rows = [len(each.owner) for each in paths.probes]
        self.named = np.repeat([each.ways for each in paths.probes], rows)
        workload = np.array([cores[lines.core].owner for lines in paths.classes], int)[self.owner]
        found: dict[tuple[str, int, bytes], Region] = {}
        for named, index in dict.fromkeys(zip(self.named.tolist(), workload.tolist(), strict=True)):
            ways = paths.same_ways.get(named, named)
            socket, given = ways_of(scenario, scenario.workloads[index], ways)
            mask = groups.spread(given).astype(np.intp)
            probes = np.flatnonzero((self.named == named) & (workload == index))
            if known := found.get(key := (ways, socket, mask.tobytes())):
                probes = strung(known.probes, probes)
            found[key] = Region(ways, socket, mask, probes)
        self.regions = list(found.values())


class Knots:
    """The ages at which a region's survival is evaluated: its probes', thinned if very many."""

    def __init__(self, ages_s: Array, most: int = _MOST_KNOTS) -> None:
        self.age_s, self.thinned = ages_s, len(ages_s) > most
        if self.thinned:
            self._lanes = np.arange(ages_s.shape[1])
            order = np.argsort(ages_s, axis=0, kind="stable")
            ranks = np.linspace(0, len(ages_s) - 1, most).round().astype(int)
            self.age_s = ages_s[order[ranks], self._lanes]
            below = np.minimum(
                np.searchsorted(ranks, np.arange(len(ages_s)), "right") - 1, most - 2
            )
            self._below = np.empty_like(order)
            self._below[order, self._lanes] = below[:, None]
            start_s, end_s = (self.age_s[self._below + side, self._lanes] for side in (0, 1))
            self._past = ratio(ages_s - start_s, end_s - start_s)

    def gather(self, rates: Array) -> Array:
        """Move each probe's rate to the knots on either side."""
        if not self.thinned:
            return rates
        cells, size = (self._below * len(self._lanes) + self._lanes).ravel(), self.age_s.size
        moved = np.bincount(cells, (rates * (1 - self._past)).ravel(), size)
        moved += np.bincount(cells + len(self._lanes), (rates * self._past).ravel(), size)
        return moved.reshape(self.age_s.shape).astype(float)

    def interpolate(self, values: Array) -> Array:
        if not self.thinned:
            return values
        start, end = (values[self._below + side, self._lanes] for side in (0, 1))
        return start + self._past * (end - start)


class Younger:
    """The lines that the stays of one region put behind a line of another, by each of its ages."""

    def __init__(self, ages: Knots, stays: Knots) -> None:
        self._age_s, self._stay_s = ages.age_s, stays.age_s
        small = ages.age_s.size * len(stays.age_s) <= _KEPT_CELLS
        self._kept = np.minimum(ages.age_s[:, None], stays.age_s) if small else None

    def present(self, rates: Array) -> Array:
        kept = self._kept
        overlap_s = np.minimum(self._age_s[:, None], self._stay_s) if kept is None else kept
        return np.einsum("ash,sh->ah", overlap_s, rates)

    def departed(self, rates: Array) -> Array:
        """Σ rate·max(τ − H, 0): visitors that have come and gone."""
        return np.maximum(0.0, rates.sum(0) * self._age_s - self.present(rates))
