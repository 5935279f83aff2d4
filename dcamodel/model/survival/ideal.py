"""Survival in an ideal LLC, under LRU or BIP: Eq 2, 3, 9 and 10, for any number of masks.

A line survives while every run of ways around its own has room for it and for the younger lines
that are confined to that run. A region's lines never take more than its own ways.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dcamodel.model.arrays import Array, ratio
from dcamodel.model.survival.collisions import bip_tail, collisions, joined, visitor_factor
from dcamodel.model.survival.regions import Knots, Llc, Region, Younger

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


class IdealLaw:
    """Every lane must have the same masks. Each socket's ways follow those of the one before."""

    def __init__(self, llc: Llc, bip: bool) -> None:
        self.llc, self.bip = llc, bip
        self.probes: dict[int, np.ndarray] = {}
        for region in llc.regions:
            mask = self._mask_of(region)
            self.probes[mask] = np.r_[self.probes.get(mask, region.probes[:0]), region.probes]
        most = max(24, min(160, _MOST_KNOTS_IN_ALL // max(1, len(self.probes))))
        self.knots = {mask: Knots(llc.age_s[rows], most) for mask, rows in self.probes.items()}
        self.steps = {mask: list(joins(mask, list(self.probes))) for mask in self.probes}
        self.younger = {
            mask: {
                step.source: Younger(self.knots[mask], self.knots[step.source]) for step in steps
            }
            for mask, steps in self.steps.items()
        }
        kinds = [(not each.pool.random, each.pool.io) for each in llc.classes]
        self.cyclic, self.io = np.array(kinds, bool).reshape(-1, 2)[llc.owner].T[..., None]

    def __call__(self, stays: Array, visits: Array, last: Array) -> Array:
        llc, alive = self.llc, np.empty(stays.shape)
        rates, passing = self._gathered(stays), self._passing(visits)
        for mask, steps in self.steps.items():
            younger, rows = self.younger[mask], self.probes[mask]
            lines = {other: met.present(rates[other]) for other, met in younger.items()}
            evicting = dict.fromkeys(lines, np.ones(1))
            evicting[mask] = 1 - self._refilled(mask, stays * llc.per_s, visits * llc.per_s * last)
            lines[mask] *= evicting[mask]
            counts = {m: self._count(m, younger[m], lines[m], evicting[m]) for m in lines}
            tail = bip_tail(counts[mask], lines[mask], 1 / llc.sets) if self.bip else None
            visitors = {
                step.source: younger[step.source].departed(passing[step.source]) / llc.sets
                for step in steps
                if step.checks and passing[step.source].any()
            }
            unexposed = self._unexposed(mask, counts, rates)
            kept = unexposed * outlives(steps, counts, visitors)
            alive[rows] = self.knots[mask].interpolate(kept)
            if tail is not None:  # BIP gains nothing for lines that are used at random
                gain = self.knots[mask].interpolate(np.minimum(tail, 1 - kept))
                alive[rows] += self.cyclic[rows] * gain
        return alive

    def _gathered(self, shares: Array) -> dict[int, Array]:
        per_s = shares * self.llc.per_s
        return {mask: self.knots[mask].gather(per_s[rows]) for mask, rows in self.probes.items()}

    def _passing(self, visits: Array) -> dict[int, Array]:
        return self._gathered(visits)

    def _count(self, mask: int, met: Younger, lines: Array, evicting: Array) -> Array:
        """The distribution, in one set, of a region's younger `lines`."""
        return collisions(lines, 1 / self.llc.sets, mask.bit_count())

    def _unexposed(self, mask: int, counts: dict[int, Array], rates: dict[int, Array]) -> Array:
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

    def _refilled(self, mask: int, rates: Array, alive_visits: Array) -> Array:
        """The share of a region's victims that refill a slot which a visitor freed in DDIO ways.

        They evict nothing, and the next visitor takes them, which spares older lines when buffers
        overflow the region. The form was chosen against the simulator.
        """
        share, rows = np.zeros(rates.shape[1]), self.probes[mask]
        victims = rates[rows].sum(0)
        for region in self.llc.regions:
            ddio = self._mask_of(region)
            if region.ways == "ddio" and ddio != mask and not ddio & ~mask:
                freed = np.minimum(1.0, ratio(alive_visits[region.probes].sum(0), victims))
                share += np.maximum(0.0, freed - _FEWEST_FREED) / (ddio.bit_count() + 1)
        return share * ratio((rates[rows] * self.io[rows]).sum(0), victims)

    def _mask_of(self, region: Region) -> int:
        return int(region.mask[0]) << region.socket * self.llc.machine.llc_ways
