"""The ways that a Xeon's cores fill. A core evicts at random, which is a constant hazard.

Each mask X presses on its ways with p_X, and a way's hazard is the sum Λ of those. Neighbouring
ways that lie in the same masks fare alike, so arrays have a row for each such run.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dcamodel.model.arrays import Array, Flags, Index, Laned, Products, Sum, distinct, ratio, solved
from dcamodel.model.survival.regions import Llc, Region

_LEAST_EXPOSURE = 1e-9


@dataclass(frozen=True, eq=False)
class CoreWays(Laned):
    """Probes that fare alike make one knot. The knots at which stays end come first."""

    rows: Index  # their probes
    knot: Index  # [probe]
    per_s: Array  # [probe, lane], of those at which stays end
    by_knot: Products  # from that and the shares, to rates
    mask: Index  # [knot]
    age_s: Array  # [knot, lane]
    dead: Flags  # [knot, 1]
    by_mask: Sum  # from the first knots, as are the next two
    cyclic: Flags  # [knot, 1]
    variance: Array  # [knot, lane]: that each of its lines adds to a set's count
    bits: Array  # [mask, run, lane]
    slots: Array  # [run, lane]
    kinship: Array  # [mask, mask, lane]: how far two overlap
    least_pressure: Array


class Pressed(NamedTuple):
    alive: Array  # [probe, lane]
    pressure: Array  # [mask, lane]
    excess: Array  # [mask, lane]: the lines that it still holds beyond its share, relatively
    evictions_per_s: Array  # [run, lane]: from each slot
    victims_per_s: Array  # [mask, lane]: that come from L2


class Division(NamedTuple):
    """How the masks divide the ways."""

    share: Array  # [mask, lane]: its lines
    hazard: Array  # [mask, lane]: that they meet
    coupling: Array  # [mask, mask, lane]: how much of that hazard each mask makes


def core_ways_of(
    llc: Llc, stay_of: Index, regions: list[Region], bits: Array, widths: Array
) -> CoreWays:
    """`stay_of` is a Load's. `bits` is [mask, run, lane], and `widths` [run, lane], in ways."""
    mask, pools = np.full(len(stay_of), -1), [lines.pool for lines in llc.classes]
    for number, region in enumerate(regions):
        mask[region.probes] = number
    ending = np.flatnonzero((mask >= 0) & (stay_of >= 0))
    rows = np.concatenate([ending, np.flatnonzero((mask >= 0) & (stay_of < 0))])
    unlaid = llc.groups.spread_each((pool.stride_lines == 0) * pool.scatter for pool in pools)
    cyclic, dead = np.array([not x.random for x in pools], bool)[llc.owner], llc.named == "free"
    traits = np.column_stack([mask, cyclic, dead, distinct(unlaid)[1][llc.owner]])
    firsts, knot = distinct(np.hstack([traits, llc.age_s], dtype=np.float32)[rows])
    knots, stays = rows[firsts], rows[firsts[firsts < len(ending)]]
    common, ways = np.einsum("xwh,ywh->xyh", bits * widths, bits), (bits * widths).sum(1)
    return CoreWays(
        rows=rows,
        knot=knot,
        per_s=llc.per_s[ending],
        by_knot=Products(knot[: len(ending)], len(stays), np.arange(len(ending)), stay_of[ending]),
        mask=mask[knots],
        age_s=llc.age_s[knots],
        dead=dead[knots, None],
        by_mask=Sum(mask[stays], len(regions)),
        cyclic=cyclic[stays, None],
        variance=unlaid[llc.owner[stays]] * (llc.groups.spread(llc.machine.scatter) * llc.sets),
        bits=bits,
        slots=widths * llc.sets,
        kinship=common**2 / (ways[:, None] * ways),
        least_pressure=_LEAST_EXPOSURE / np.maximum(llc.age_s.max(0, initial=0), 1e-12),
    )


def pressed(ways: CoreWays, shares: Array, room: Array, pressure: Array) -> Pressed:
    """One Newton step towards the pressures at which each mask's lines just fill their share.

    `shares` are a Load's, and `room` is the lines that cores can have, [run, lane].
    """
    rates = ways.by_knot(ways.per_s, shares)
    reach, stays = (ways.bits * room).sum(1), slice(len(rates))
    mask, age_s, victims = ways.mask[stays], ways.age_s[stays], ways.by_mask(rates)
    if any_dead := ways.dead.any():
        admitted = admitted_share(ways, rates * age_s, reach)
        rates *= admitted[stays]
    wanted = rates * age_s
    demand = np.maximum(ways.by_mask(wanted), 1e-9)
    # No pressure is quite 0, so that masks which all fit still divide the ways by their needs.
    least = ways.least_pressure * np.minimum(1.0, demand / reach)
    pressure = np.maximum(pressure, least)
    share, hazard, coupling = division(ways.bits, pressure, room, reach)
    usable, crowded = fitting_lines(demand, share, scattered_spread(ways, wanted))
    # A stay is lost with the chance 1 − e^(−λH), and lasts that ÷ λ on average.
    lost = -np.expm1((-hazard)[mask] * age_s)
    held = np.maximum(ways.by_mask(rates * lost) / hazard, 1e-9)
    lasting = ways.by_mask(wanted) - ways.by_mask(wanted * lost)
    # The slopes of log(usable ÷ held), as a mask gains ways and as its hazard rises.
    gaining, yielding = crowded * share / usable, np.maximum(1 - lasting / held, 1e-12)
    step = _newton(excess := held / usable - 1, gaining, yielding, coupling)
    pressure = np.maximum(least, pressure * np.clip(1 + step, 1e-3, 1e12))
    hazard = division(ways.bits, pressure, room, reach).hazard
    alive = np.exp((-hazard)[ways.mask] * ways.age_s)
    evictions_per_s = sigma(ways, rates, alive[stays])
    if any_dead:
        alive *= admitted
    # A mask whose pressure does not rise fits in the room that others leave unused.
    return Pressed(alive[ways.knot], pressure, excess * (step > 0), evictions_per_s, victims)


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


def admitted_share(ways: CoreWays, wanted: Array, reach: Array) -> Array:
    """[knot, lane]: the victims that enter the LLC. A dead one needs a way that others leave."""
    dying = ways.dead[: len(wanted)]
    free = np.maximum(0.0, reach - ways.by_mask(wanted * (ways.cyclic & ~dying)))
    dead = np.maximum(1.0, ways.by_mask(wanted * dying))
    refused = 1 - fitting_lines(dead, free, 0.0)[0] / dead
    return 1 - ways.dead * refused[ways.mask]


def sigma(ways: CoreWays, rates: Array, alive: Array) -> Array:
    """σ, [run, lane]: the cores' evictions a second from each slot."""
    per_slot = ways.by_mask(rates * (1 - alive)) / (ways.bits * ways.slots).sum(1)
    return (ways.bits * per_slot[:, None]).sum(0)


def _newton(excess: Array, gaining: Array, yielding: Array, coupling: Array) -> Array:
    """The relative change of each pressure. One that would turn negative vanishes instead."""
    same = np.eye(len(excess))[..., None]
    slopes = gaining[:, None] * (same - coupling) + yielding[:, None] * coupling + 1e-12 * same
    vanishing = excess < -np.einsum("xxh->xh", slopes)
    slopes, excess = np.where(vanishing[:, None], same, slopes), np.where(vanishing, -1, excess)
    return solved(np.concatenate([slopes, excess[:, None]], axis=1))
