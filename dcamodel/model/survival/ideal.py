"""Survival in an ideal LLC, under LRU or BIP: Eq 2, 3, 9 and 10, for any number of masks.

A line survives while every run of ways around its own has room for it and for the younger lines
that are confined to that run. A region's lines never take more than its own ways.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dcamodel.model.arrays import Array, Flags, Index, ratio, strung
from dcamodel.model.fixed_point import Law, LawState, Load
from dcamodel.model.survival.collisions import bip_tail, collisions, joined, visitor_factor
from dcamodel.model.survival.regions import Knots, Llc, knots_of

_MOST_KNOTS_IN_ALL = 1600
_FEWEST_FREED = 0.2  # slots for each victim; with fewer, a visitor mostly finds an empty way


class Join(NamedTuple):
    """Add one region's count to another's within `ways`, or check that these ways have room."""

    into: int
    source: int
    ways: int
    checks: bool = False


def joins(target: int, masks: Sequence[int]) -> Iterator[Join]:
    """Count the younger lines in ever wider runs around `target`. Regions go by their masks."""
    run, widener, left = target, target, [mask for mask in masks if mask != target]
    pending: dict[int, int] = {}  # counted within the run, and the ways that they may fill
    while True:
        near = (mask for mask in left if mask & run)
        added = min(near, key=lambda m: ((m | run).bit_count(), m.bit_count()), default=0)
        if not added or added & ~run:
            yield from (Join(target, mask, run.bit_count()) for mask in pending)
            yield Join(target, widener, run.bit_count(), checks=True)
            if not added:
                return
            run, widener, pending = run | added, added, {}
            continue
        # Regions that overlap each other hold no more than their ways together.
        together = added
        for mask in list(pending):
            if pending[mask] & together:
                together |= pending.pop(mask)
                yield Join(added, mask, together.bit_count())
        pending[added] = together
        left.remove(added)


def outlives(steps: Sequence[Join], counts: dict[int, Array], visitors: dict[int, Array]) -> Array:
    """From the distribution of each region's younger lines in a set, and its departed visitors."""
    for into, source, ways, checks in steps:
        if not checks:
            counts[into] = joined(counts[into], counts[source], ways)
            continue
        counts[into] = counts[into].copy()
        counts[into][ways] = 0
        if source in visitors:
            counts[into][ways - 1] *= visitor_factor(ways, visitors[source])
    return np.minimum(1.0, counts[steps[-1].into].sum(0))


@dataclass(frozen=True, eq=False)
class IdealLaw(Law[LawState]):
    """Every lane must have the same masks. Regions go by their masks."""

    bip: bool
    sets: Array
    per_s: Array  # [probe, lane]
    cyclic: Flags  # [probe, 1]
    io: Flags
    probes: dict[int, Index]
    knots: dict[int, Knots]
    steps: dict[int, list[Join]]
    ddio: list[tuple[int, Index]]  # each socket's mask and probes

    def start(self) -> LawState:
        return LawState(0 * self.sets)

    def __call__(self, state: LawState, load: Load, alive: Array) -> LawState:
        knots, rates, passing = self.knots, {}, {}
        for mask, rows in self.probes.items():
            per_s = self.per_s[rows]
            rates[mask] = knots[mask].gather(load.stays(rows) * per_s)
            passing[mask] = knots[mask].gather(self.visits(load, rows) * per_s)
        for mask, steps in self.steps.items():
            ages, rows = knots[mask], self.probes[mask]
            others = dict.fromkeys(step.source for step in steps)
            lines = {other: ages.younger(knots[other], rates[other]) for other in others}
            evicting = 1 - self._refilled(mask, load)
            lines[mask] *= evicting
            counts = {
                other: self.count(other, ages, lines[other], evicting if other == mask else 1, load)
                for other in others
            }
            tail = bip_tail(counts[mask], lines[mask], 1 / self.sets) if self.bip else None
            visitors = {
                step.source: ages.departed(knots[step.source], passing[step.source]) / self.sets
                for step in steps
                if step.checks and passing[step.source].any()
            }
            kept = _unexposed(mask, counts, rates) * outlives(steps, counts, visitors)
            alive[rows] = ages.interpolate(kept)
            if tail is not None:  # BIP gains nothing for lines that are used at random
                alive[rows] += self.cyclic[rows] * ages.interpolate(np.minimum(tail, 1 - kept))
        return state

    def visits(self, load: Load, probes: Index) -> Array:
        return load.visits(probes)

    def count(
        self, mask: int, ages: Knots, lines: Array, evicting: Array | float, load: Load
    ) -> Array:
        """[k, knot, lane]: the distribution, in one set, of a region's younger `lines`."""
        return collisions(lines, 1 / self.sets, mask.bit_count())

    def _refilled(self, mask: int, load: Load) -> Array | float:
        """The share of a region's victims that refill a slot which a visitor freed in DDIO ways.

        They evict nothing, and the next visitor takes them, which spares older lines when buffers
        overflow the region. The form was chosen against the simulator.
        """
        within = [(ddio, own) for ddio, own in self.ddio if ddio != mask and not ddio & ~mask]
        if not within:
            return 0.0
        share, rows = np.zeros(len(self.sets)), self.probes[mask]
        rates = load.stays(rows) * self.per_s[rows]
        victims = rates.sum(0)
        for ddio, own in within:
            leaving = (load.visits(own) * self.per_s[own] * load.alive[own]).sum(0)
            freed = np.minimum(1.0, ratio(leaving, victims))
            share += np.maximum(0.0, freed - _FEWEST_FREED) / (ddio.bit_count() + 1)
        return share * ratio((rates * self.io[rows]).sum(0), victims)


def _unexposed(mask: int, counts: dict[int, Array], rates: dict[int, Array]) -> Array:
    """The share of lines that are not lost for having landed where another mask overlaps.

    A line cannot leave its way, so one that landed there goes once the other mask has turned
    over. The busier that mask is, the fewer land there: a form chosen against the simulator.
    """
    share, ways = np.ones(1), mask.bit_count()
    for other, count in counts.items():
        if (both := mask & other) not in (0, mask, other):
            own, others = (rates[m].sum(0) / m.bit_count() for m in (mask, other))
            inside = both.bit_count() * np.sqrt(ratio(own, own + others))
            share = share * (1 - inside / (inside + ways - both.bit_count()) * count[-1])
    return share


def ideal_law(llc: Llc, bip: bool) -> IdealLaw:
    probes: dict[int, Index] = {}
    ddio = []
    for region in llc.regions:
        # Each socket's ways follow those of the one before.
        mask = int(region.mask[0]) << region.socket * llc.machine.llc_ways
        probes[mask] = strung(probes.get(mask, region.probes[:0]), region.probes)
        if region.ways == "ddio":
            ddio.append((mask, region.probes))
    most = max(24, min(160, _MOST_KNOTS_IN_ALL // max(1, len(probes))))
    knots = {mask: knots_of(llc.age_s[rows], most) for mask, rows in probes.items()}
    steps = {mask: list(joins(mask, list(probes))) for mask in probes}
    kinds = [(not each.pool.random, each.pool.io) for each in llc.classes]
    cyclic, io = np.array(kinds, bool).reshape(-1, 2)[llc.owner].T[..., None]
    return IdealLaw(bip, llc.sets, llc.per_s, cyclic, io, probes, knots, steps, ddio)
