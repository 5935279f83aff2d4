"""Step 2: each core's L2. It depends on no unknown, so it is solved before the iteration."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dcamodel.model.arrays import TINY, Array, Fixed, Index, held_s, ratio
from dcamodel.model.chain.classes import Lines
from dcamodel.model.survival.collisions import survival
from dcamodel.spec.machine.protocols import MEMORY

_EVICTION_BINS = 10
_NEWTON_STEPS = 9
# Three-point Gauss-Legendre quadrature on [0, 1].
_QUANTILES = np.array([0.5 - 0.15**0.5, 0.5, 0.5 + 0.15**0.5])[:, None, None]
_QUANTILE_WEIGHTS = np.array([5, 8, 5])[:, None, None] / 18


def holds_copies(lines: Lines) -> bool:
    return lines.table.inclusive or bool(lines.pool.shared)


def _stays(lines: Lines, fetched: bool = False) -> Iterator[tuple[Array, bool]]:
    """The stays in L2 of a line that nothing evicts: each length, and whether it spans laps.

    A `fetched` line was lost before its first touch.
    """
    state, inside, waits = MEMORY, False, []
    for lap in range(3):
        for at, step in enumerate(lines.steps):
            waits.append(at)
            new = lines.table.rules[step.event].get(MEMORY if fetched and at == 1 else state)
            if new is None and not holds_copies(lines):
                continue
            if inside and lap == 2:
                yield lines.waits_s[waits].sum(0), 0 in waits
            state, waits = new or state, []
            brings = step.event.startswith(("core", "shared")) and state != MEMORY
            inside = brings if holds_copies(lines) else lines.table.states[state].l2


def loads_more_if_fetched(lines: Lines) -> bool:
    """As where a device read takes a dirty line out of L2, but leaves a clean one."""
    laps = ([spans for _, spans in _stays(lines, fetched)] for fetched in (False, True))
    return next(laps) != next(laps)


@dataclass(frozen=True, eq=False)
class L2(ABC):
    """The load is T(τ) = Σ rate·min(τ, H), over the stays of one core and of its sibling thread."""

    sets: Array
    ways: int
    per_s: Array  # [core, stay, lane], as are the next two
    length_s: Array
    lap_s: Array
    chance: Fixed  # [core, stay, 1]: that the stay ends in a given lap

    @classmethod
    def loaded(cls, classes: list[Lines], threads: Array, sets: Array, ways: int) -> Self:
        loads = defaultdict(list)
        for lines in classes:
            shares = [np.ones(1)] if lines.fetched is None else [1 - lines.fetched, lines.fetched]
            for fetched, share in enumerate(shares):
                for length_s, spans in _stays(lines, bool(fetched)):
                    chance = np.full(len(sets), lines.use_chance if spans else 1.0)
                    loads[lines.core].append((share * lines.per_s, length_s, lines.lap_s, chance))
        table = np.zeros((4, len(threads), max(map(len, loads.values()), default=1), len(sets)))
        table[2:] = 1
        for core, stays in loads.items():
            table[:, core, : len(stays)] = np.swapaxes(stays, 0, 1)
        chance = np.minimum(table[3, ..., :1], 1 - 1e-12)
        return cls(sets, ways, table[0] * threads[:, None], table[1], table[2], chance)

    @cached_property
    def skips(self) -> bool:
        return bool((self.chance < 1 - 1e-9).any())

    @cached_property
    def wanted_lines(self) -> Array:
        """[core, lane]: what would be there if nothing were evicted."""
        return (self.per_s * (self.length_s + self.lap_s * (1 / self.chance - 1))).sum(1)

    @abstractmethod
    def alive(self, core: Index, age_s: Array) -> Array:
        """S_L2, for lines that are used in a cycle."""

    @abstractmethod
    def leaving(self, core: Index, from_s: Array, to_s: Array) -> tuple[Array, Array]:
        """Eq 4 in bins: the chance of leaving in each between two ages, and the age."""

    @abstractmethod
    def missed(self, core: Index, gap_s: Array) -> Array:
        """The chance that a line which is used at random leaves before its next use."""


def filtered(classes: list[Lines], l2: L2) -> list[Lines]:
    """Where L2 holds only copies, the chain of a core's own data sees its misses alone."""
    alive = {lines: _copy_alive(lines, l2) for lines in classes if holds_copies(lines)}
    own = [lines for lines in alive if not lines.pool.io]
    writers, asked_per_s = (defaultdict[str, Array | float](float) for _ in range(2))
    for lines in own:
        writers[lines.pool.shared] += lines.cores * (lines.steps[0].event == "shared_write")
    unfiltered = {}
    for lines in own:
        if lines.pool.shared:  # a copy lasts only until another core writes the line
            alive[lines] = alive[lines] / np.maximum(1.0, writers[lines.pool.shared])
        unfiltered[lines] = np.maximum(1e-9, 1 - alive[lines])
        asked_per_s[lines.pool.shared] += unfiltered[lines] * lines.cores / lines.lap_s

    def seen(lines: Lines) -> Lines:
        share, shared = unfiltered.get(lines, lines.unfiltered), lines.pool.shared
        changed = replace(lines, copy_alive=alive[lines], unfiltered=share)
        if lines not in unfiltered or not lines.pool.random:
            return changed
        lap_s = ratio(1, asked_per_s[shared]) if shared else lines.lap_s / share
        return replace(changed, lap_s=lap_s, waits_s=lap_s[None])  # each line is seen less often

    return [seen(lines) if lines in alive else lines for lines in classes]


def _copy_alive(lines: Lines, l2: L2) -> Array | float:
    core, stays = np.array([lines.core]), list(_stays(lines))
    if lines.pool.random:
        return np.asarray(1 - l2.missed(core, lines.lap_s[None] / lines.use_chance)[0])
    return np.asarray(l2.alive(core, stays[-1][0][None])[0]) if stays else 0.0


class IdealL2(L2):
    """Under LRU, or BIP. Under random use every policy keeps as much as LRU does."""

    bip = False

    def _load(self, core: Index | slice, age_s: Array) -> tuple[Array, Array]:
        """T at these ages, and its slope. A stay lasts H + k·lap with the chance d(1 − d)^k."""
        per_s, length_s, age_s = self.per_s[core], self.length_s[core], age_s[..., None, :]
        held, lasting = np.minimum(age_s, length_s), 1.0 * (age_s < length_s)
        if self.skips:
            lap_s, chance = self.lap_s[core], self.chance[core]
            laps = np.clip((age_s - length_s) / lap_s, 0, 1e18)
            whole = np.floor(laps)
            used = -np.expm1(whole * np.log1p(-chance))
            held = held + lap_s * (1 - chance) * (used / chance + (laps - whole) * (1 - used))
            lasting = np.maximum(lasting, (1 - chance) * (1 - used))
        return (per_s * held).sum(-2), (per_s * lasting).sum(-2)

    def alive(self, core: Index, age_s: Array) -> Array:
        return survival(self._load(core, age_s)[0], self.ways, self.sets, self.bip)

    @cached_property
    def _bins(self) -> tuple[Array, Array, Array]:
        """In equal steps of T: the survival at each edge, LRU's too, and each middle's age."""
        spread = math.sqrt(self.ways)
        most = np.minimum(self.sets * (self.ways + 5 * spread), self.wanted_lines)
        least = np.minimum(self.sets * max(0.0, self.ways - 2.5 * spread), 0.6 * most)
        edges = np.linspace(least, most, _EVICTION_BINS + 1)
        middle = (edges[1:] + edges[:-1]) / 2
        age_s = np.zeros(middle.shape)
        for _ in range(_NEWTON_STEPS):  # from below, as T is concave
            lines, slope = self._load(slice(None), age_s)
            age_s += ratio(np.maximum(0.0, middle - lines), slope)
        cyclic, lru = (survival(edges, self.ways, self.sets, bip) for bip in (self.bip, False))
        cyclic[0], cyclic[-1], lru[0], lru[-1] = 1, 0, 1, 0
        return cyclic, lru, age_s

    def leaving(self, core: Index, from_s: Array, to_s: Array) -> tuple[Array, Array]:
        edges, _, age_s = (array[:, core] for array in self._bins)
        before, after = self.alive(core, from_s), self.alive(core, to_s)
        left = np.maximum(0.0, np.minimum(edges[:-1], before) - np.maximum(edges[1:], after))
        return left, np.clip(age_s, from_s, to_s)

    def missed(self, core: Index, gap_s: Array) -> Array:
        _, edges, age_s = (array[:, core] for array in self._bins)
        for_good = survival(self.wanted_lines[core], self.ways, self.sets)
        left = np.maximum(0.0, edges[:-1] - np.maximum(edges[1:], for_good))
        return (left * np.exp(-age_s / gap_s)).sum(0)


class BipL2(IdealL2):
    bip = True


class RandomL2(L2):
    """A Xeon's: eviction is a constant hazard, at which the lines that it spares just fill L2."""

    @cached_property
    def hazard_per_s(self) -> Array:
        capacity, hazard = self.sets * self.ways, np.zeros(self.wanted_lines.shape)
        full = self.wanted_lines > capacity
        if not full.any():
            return hazard
        # 1/held is nearly linear in the hazard, and is exactly so for random use.
        last, last_held = hazard, np.maximum(self.wanted_lines, TINY)
        hazard = full * self.per_s.sum(1) * (1 / capacity - 1 / np.maximum(last_held, capacity))
        for _ in range(_NEWTON_STEPS // 2):
            held = np.maximum(self._held(hazard), TINY)
            moved = full & (np.abs(held - last_held) > 1e-9 * held)
            reach = (capacity - held) * last_held / capacity / np.where(moved, held - last_held, 1)
            step = np.where(moved, (hazard - last) * reach, 0)
            last, last_held, hazard = hazard, held, np.maximum(0.0, hazard + step)
        return hazard

    def _held(self, hazard: Array) -> Array:
        hazard = hazard[:, None]
        mean_s = held_s(hazard, self.length_s)
        if self.skips:
            lap_s, skip = held_s(hazard, self.lap_s), 1 - self.chance
            later_s = skip * lap_s / (self.chance + skip * hazard * lap_s)
            mean_s = mean_s + (1 - hazard * mean_s) * later_s
        return (self.per_s * mean_s).sum(1)

    def alive(self, core: Index, age_s: Array) -> Array:
        return np.exp(-self.hazard_per_s[core] * age_s)

    def leaving(self, core: Index, from_s: Array, to_s: Array) -> tuple[Array, Array]:
        hazard = self.hazard_per_s[core]
        gone = -np.expm1(-hazard * (to_s - from_s))
        age_s = from_s + ratio(-np.log1p(-gone * _QUANTILES), hazard)
        return self.alive(core, from_s) * gone * _QUANTILE_WEIGHTS, age_s

    def missed(self, core: Index, gap_s: Array) -> Array:
        exposure = self.hazard_per_s[core] * gap_s
        return exposure / (1 + exposure)
