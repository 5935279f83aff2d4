"""The ways that a Xeon's cores fill. A core evicts at random, which is a constant hazard.

Each mask X presses on its ways with p_X, and a way's hazard is the sum Λ of those.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dcamodel.model.arrays import Array, Flags, Index, Laned, Sum, held_s, ratio, solved, strung
from dcamodel.model.survival.regions import Llc, Region

_LEAST_EXPOSURE = 1e-9


@dataclass(frozen=True, eq=False)
class CoreWays(Laned):
    rows: Index  # their probes
    mask: Index  # [probe]
    by_mask: Sum
    bits: Array  # [mask, way, lane]
    kinship: Array  # [mask, mask, lane]: how far two overlap
    sets: Array
    age_s: Array  # [probe, lane]
    variance: Array  # [probe, lane]: that each of its lines adds to a set's count
    dead: Flags  # [probe, 1]
    cyclic: Flags  # [probe, 1]
    least_pressure: Array


class Pressed(NamedTuple):
    alive: Array  # [probe, lane]
    pressure: Array  # [mask, lane]
    excess: Array  # [mask, lane]: the lines that it still holds beyond its share, relatively
    evictions_per_s: Array  # [way, lane]: from each slot


class Division(NamedTuple):
    """How the masks divide the ways."""

    share: Array  # [mask, lane]: its lines
    hazard: Array  # [mask, lane]: that they meet
    coupling: Array  # [mask, mask, lane]: how much of that hazard each mask makes


def core_ways_of(llc: Llc, regions: list[Region], bits: Array) -> CoreWays:
    spread, rows = llc.groups.spread, strung(*(region.probes for region in regions))
    mask = np.repeat(np.arange(len(regions)), [len(region.probes) for region in regions])
    pools, owner = [lines.pool for lines in llc.classes], llc.owner[rows]
    unlaid = np.reshape(
        [spread((pool.stride_lines == 0) * pool.scatter) for pool in pools], (-1, len(llc.sets))
    )
    common, ways = np.einsum("xwh,ywh->xyh", bits, bits), bits.sum(1)
    return CoreWays(
        rows=rows,
        mask=mask,
        by_mask=Sum(mask, len(regions)),
        bits=bits,
        kinship=common**2 / (ways[:, None] * ways),
        sets=llc.sets,
        age_s=llc.age_s[rows],
        variance=unlaid[owner] * spread(llc.machine.scatter) * llc.sets,
        dead=llc.named[rows, None] == "free",
        cyclic=np.array([not pool.random for pool in pools], bool)[owner, None],
        least_pressure=_LEAST_EXPOSURE / np.maximum(llc.age_s.max(0, initial=0), 1e-12),
    )


def pressed(ways: CoreWays, rates: Array, room: Array, pressure: Array) -> Pressed:
    """One Newton step towards the pressures at which each mask's lines just fill their share.

    `rates` is [probe, lane], and `room` the lines that cores can have, [way, lane].
    """
    reach = (ways.bits * room).sum(1)
    admitted = admitted_share(ways, rates * ways.age_s, reach)
    rates = rates * admitted
    wanted = rates * ways.age_s
    demand = np.maximum(ways.by_mask(wanted), 1e-9)
    # No pressure is quite 0, so that masks which all fit still divide the ways by their needs.
    least = ways.least_pressure * np.minimum(1.0, demand / reach)
    pressure = np.maximum(pressure, least)
    share, hazard, coupling = division(ways.bits, pressure, room, reach)
    usable, crowded = fitting_lines(demand, share, scattered_spread(ways, wanted))
    mean_s = held_s(hazard := hazard[ways.mask], ways.age_s)
    held = np.maximum(ways.by_mask(rates * mean_s), 1e-9)
    lasting = ways.by_mask(wanted * (1 - hazard * mean_s))
    # The slopes of log(usable ÷ held), as a mask gains ways and as its hazard rises.
    gaining, yielding = crowded * share / usable, np.maximum(1 - lasting / held, 1e-12)
    step = _newton(excess := held / usable - 1, gaining, yielding, coupling)
    pressure = np.maximum(least, pressure * np.clip(1 + step, 1e-3, 1e12))
    alive = np.exp(-division(ways.bits, pressure, room, reach).hazard[ways.mask] * ways.age_s)
    # A mask whose pressure does not rise fits in the room that others leave unused.
    return Pressed(admitted * alive, pressure, excess * (step > 0), sigma(ways, rates, alive))


def division(bits: Array, pressure: Array, room: Array, reach: Array) -> Division:
    """A mask gets the share p_X/Λ of each of its ways."""
    if len(bits) == 1:
        return Division(reach, pressure, np.ones((1, *reach.shape)))
    pressing = bits * pressure[:, None]
    parts = ratio(pressing, pressing.sum(0))
    share = (lines := parts * room).sum(1)
    coupling = np.einsum("xwh,ywh->xyh", lines, parts) / share[:, None]
    return Division(share, pressure * reach / share, coupling)


def scattered_spread(ways: CoreWays, wanted: Array) -> Array:
    """`scatter`, [mask, lane]. Masks that overlap fill each other's gaps, so each has a part."""
    variance = ways.by_mask(wanted * ways.variance)
    return ratio(variance, np.sqrt((ways.kinship * variance).sum(1)))


def fitting_lines(wanted: Array, room: Array, spread: Array | float) -> tuple[Array, Array]:
    """E[min(n, room)] for n lines of this mean and spread, and the chance that n exceeds it."""
    scale = np.maximum(spread, 1e-3 * room + 1e-9) / 1.7  # a logistic stands in for the normal
    over, least = (wanted - room) / scale, np.minimum(wanted, room)
    fitting = least - scale * np.log1p(np.exp(-np.abs(over)))
    return np.maximum(fitting, least / 2), (1 + np.tanh(over / 2)) / 2


def admitted_share(ways: CoreWays, wanted: Array, reach: Array) -> Array | float:
    """[probe, lane]: the victims that enter the LLC. A dead one needs a way that others leave."""
    if not ways.dead.any():
        return 1.0
    free = np.maximum(0.0, reach - ways.by_mask(wanted * ways.cyclic * ~ways.dead))
    dead = np.maximum(1.0, ways.by_mask(wanted * ways.dead))
    refused = 1 - fitting_lines(dead, free, 0.0)[0] / dead
    return 1 - ways.dead * refused[ways.mask]


def sigma(ways: CoreWays, rates: Array, alive: Array) -> Array:
    """σ, [way, lane]: the cores' evictions a second from each slot."""
    per_slot = ways.by_mask(rates * (1 - alive)) / (ways.bits.sum(1) * ways.sets)
    return (ways.bits * per_slot[:, None]).sum(0)


def _newton(excess: Array, gaining: Array, yielding: Array, coupling: Array) -> Array:
    """The relative change of each pressure. One that would turn negative vanishes instead."""
    same = np.eye(len(excess))[..., None]
    slopes = gaining[:, None] * (same - coupling) + yielding[:, None] * coupling + 1e-12 * same
    vanishing = excess < -np.einsum("xxh->xh", slopes)
    slopes, excess = np.where(vanishing[:, None], same, slopes), np.where(vanishing, -1, excess)
    return solved(np.concatenate([slopes, excess[:, None]], axis=1))
