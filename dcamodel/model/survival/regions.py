"""The LLC as regions of ways, and the reuse distance T(τ) = Σ_stays rate·min(τ, H) in each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcamodel.model.arrays import Array, Index, Laned, LaneIndex, Sum, distinct, ratio, strung
from dcamodel.model.chain.classes import Lines, SetGroups
from dcamodel.model.chain.cores import Core
from dcamodel.model.chain.paths import Paths
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.lifecycles import ways_of

_MOST_KNOTS = 160


class Region(NamedTuple):
    ways: str  # as the table names them
    socket: int
    mask: Index  # for each lane
    probes: Index


@dataclass(frozen=True, eq=False)
class Llc:
    """The probes, and the regions that they lie in."""

    machine: Machine
    classes: list[Lines]
    groups: SetGroups
    regions: list[Region]
    sets: Array
    owner: Index  # [probe]: its class
    named: NDArray[np.str_]  # [probe]: its ways, as the table names them
    age_s: Array  # [probe, lane]
    per_s: Array  # [probe, lane]: the uses of its class


def same_ways(machine: Machine) -> dict[str, str]:
    """The table's ways that are no region of their own."""
    return {"free": "cat"} | ({} if machine.shared_ways else {"shared": "cat"})


def llc_of(scenario: Scenario, cores: list[Core], groups: SetGroups, paths: Paths) -> Llc:
    machine, classes = scenario.machine, paths.classes
    sets = groups.spread(machine.llc_sets)
    age_s = np.concatenate([np.zeros((0, len(sets))), *(each.age_s for each in paths.probes)])
    owner = strung(*(each.owner for each in paths.probes))
    uses = [lines.per_s * lines.crowding * lines.unfiltered for lines in classes]
    per_s = np.reshape(uses, (-1, len(sets)))[owner]
    named = np.repeat([x.ways for x in paths.probes], [len(x.owner) for x in paths.probes])
    workload = np.array([cores[lines.core].owner for lines in classes], int)[owner]
    regions: dict[tuple[str, int, bytes], Region] = {}
    for name, index in dict.fromkeys(zip(named.tolist(), workload.tolist(), strict=True)):
        ways = same_ways(machine).get(name, name)
        socket, given = ways_of(scenario, scenario.workloads[index], ways)
        mask = groups.spread(given).astype(np.intp)
        probes = np.flatnonzero((named == name) & (workload == index))
        if known := regions.get(key := (ways, socket, mask.tobytes())):
            probes = strung(known.probes, probes)
        regions[key] = Region(ways, socket, mask, probes)
    return Llc(machine, classes, groups, [*regions.values()], sets, owner, named, age_s, per_s)


@dataclass(frozen=True, eq=False)
class Knots(Laned):
    """The ages at which a region's survival is evaluated: its probes' own."""

    age_s: Array  # [knot, lane]

    def gather(self, rates: Array) -> Array:
        """From probes to knots."""
        return rates

    def interpolate(self, values: Array) -> Array:
        """From knots to probes."""
        return values

    def younger(self, stays: "Knots", rates: Array) -> Array:
        """T(τ) at each knot, from the rates of the stays that end at each of another region's."""
        return np.einsum("ash,sh->ah", np.minimum(self.age_s[:, None], stays.age_s), rates)

    def departed(self, stays: "Knots", rates: Array) -> Array:
        """Σ rate·max(τ − H, 0): visitors that have come and gone."""
        return np.maximum(0.0, rates.sum(0) * self.age_s - self.younger(stays, rates))


@dataclass(frozen=True, eq=False)
class _SharedKnots(Knots):
    """Probes of equal ages share one."""

    of_probes: Sum

    def gather(self, rates: Array) -> Array:
        return self.of_probes(rates)

    def interpolate(self, values: Array) -> Array:
        return values[self.of_probes.into]


@dataclass(frozen=True, eq=False)
class _ThinnedKnots(Knots):
    """Some of very many probes' ages. The others lie between two knots."""

    below: LaneIndex  # [probe, lane]: the knot before it
    past: Array  # and how far it lies towards the next

    def gather(self, rates: Array) -> Array:
        lanes, size = rates.shape[1], self.age_s.size
        cells = (self.below * lanes + np.arange(lanes)).ravel()
        moved = np.bincount(cells, (rates * (1 - self.past)).ravel(), size)
        moved += np.bincount(cells + lanes, (rates * self.past).ravel(), size)
        return moved.reshape(self.age_s.shape).astype(float)

    def interpolate(self, values: Array) -> Array:
        start, end = (np.take_along_axis(values, self.below + side, 0) for side in (0, 1))
        return start + self.past * (end - start)


def knots_of(ages_s: Array, most: int = _MOST_KNOTS) -> Knots:
    if len(ages_s) <= most:
        firsts, knot = distinct(ages_s)
        shared = len(firsts) < len(ages_s)
        return _SharedKnots(ages_s[firsts], Sum(knot, len(firsts))) if shared else Knots(ages_s)
    order = np.argsort(ages_s, axis=0, kind="stable")
    ranks = np.linspace(0, len(ages_s) - 1, most).round().astype(int)
    knots_s, below = np.take_along_axis(ages_s, order[ranks], 0), np.empty_like(order)
    by_rank = np.minimum(np.searchsorted(ranks, np.arange(len(ages_s)), "right") - 1, most - 2)
    np.put_along_axis(below, order, by_rank[:, None], 0)
    start_s, end_s = (np.take_along_axis(knots_s, below + side, 0) for side in (0, 1))
    return _ThinnedKnots(knots_s, below, ratio(ages_s - start_s, end_s - start_s))
