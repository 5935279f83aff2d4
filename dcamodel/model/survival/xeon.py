"""Survival in a Xeon's LLC, as inferred from counters. `docs/model.md` has the equations.

A device evicts the oldest line of the DDIO ways. A core evicts at random in all the ways of its
mask, which is a constant hazard.
"""

import numpy as np

from dcamodel.model.arrays import Array, Sum, damped, held_s, ratio, solved, strung
from dcamodel.model.chain.cores import Core
from dcamodel.model.survival.collisions import collisions, crowded_mean, visitor_factor
from dcamodel.model.survival.regions import Knots, Llc, Region, Younger

LEAST_ROOM = 0.02  # of a way
_LEAST_EXPOSURE = 1e-9
ANYWHERE = 1e6  # candidate lines a set, for buffers that have no layout


def _fresh(evictions: Array) -> Array:
    """A new line's survival of this many core evictions a way. It is safe until its set ages."""
    return np.where(evictions < 1, 1 - evictions**2 / 2, np.maximum(0.0, 2 - evictions) ** 2 / 2)


def _fitting(wanted: Array, room: Array, spread: Array | float) -> tuple[Array, Array]:
    """E[min(n, room)] for n lines of this mean and spread, and the chance that n exceeds it."""
    scale = np.maximum(spread, 1e-3 * room + 1e-9) / 1.7  # a logistic stands in for the normal
    over, least = (wanted - room) / scale, np.minimum(wanted, room)
    fitting = least - scale * np.log1p(np.exp(-np.abs(over)))
    return np.maximum(fitting, least / 2), (1 + np.tanh(over / 2)) / 2


class DdioWays:
    """LRU, with evenly laid buffers and one spare way."""

    def __init__(self, llc: Llc, cores: list[Core], region: Region, bits: Array) -> None:
        machine, spread, self.rows = llc.machine, llc.groups.spread, region.probes
        self.llc, self.bits, self.ways = llc, bits, bits.sum(0).astype(int)
        self.age_s = llc.age_s[self.rows]
        self.knots = Knots(self.age_s)
        self.younger = Younger(self.knots, self.knots)
        self.spare, self.fragility = spread(machine.spare), spread(machine.fragility)
        self.ripple = spread(machine.ripple)
        owners, owner = np.unique(llc.owner[self.rows], return_inverse=True)
        classes = [llc.classes[number] for number in owners]
        swings = [cores[lines.core].queues.swing for lines in classes]
        self.calm = np.exp([spread(-swing / machine.churn_packets) for swing in swings])[owner]
        strided = np.array([spread(lines.pool.stride_lines > 0) for lines in classes])
        self.even = spread(machine.evenness) * strided[owner] * self.calm
        self.untouched = np.array([not lines.touched for lines in classes])[owner, None]

        # Strided buffers give a set `whole` candidate lines, or one more.
        pools = {(lines.core, lines.pool.name): lines for lines in classes}.values()
        laid = (
            each.crowding * spread(each.pool.stride_lines * each.pool.buffers) for each in pools
        )
        slots = np.maximum(1.0, sum(laid) / llc.sets)
        whole = np.floor(slots)
        self.fuller = (slots - whole) * (whole + 1) / slots
        self.trials = np.array([whole - 1, whole, ANYWHERE + 0 * whole])[:, None]
        self.slots = np.array([slots, slots, ANYWHERE + 0 * whole])[:, None]
        k = np.arange(self.ways.max() + 1)[:, None]
        self.picks = np.array([k < self.ways - 1, k == self.ways - 1, k == self.ways], float)

    def taken(self, rates: Array, alive: Array, evictions_per_s: Array) -> Array:
        """The share of each slot that devices keep: what they want, or what they win."""
        per_slot = rates / (self.ways * self.llc.sets)
        fills = (per_slot * (1 - alive)).sum(0)
        won = 1 - ratio(evictions_per_s, evictions_per_s + fills + 1e-9)
        return self.bits * np.minimum((per_slot * self.age_s).sum(0), won)

    def survival(self, rates: Array, passing: Array, sigma: Array, refills_per_s: Array) -> Array:
        """σ is the cores' evictions a second from each slot of these ways."""
        knots, ways, held = self.knots, self.ways, rates * self.age_s
        even, calm = (ratio((held * x).sum(0), held.sum(0)) for x in (self.even, self.calm))
        younger = self.younger.present(knots.gather(rates)) + refills_per_s * knots.age_s
        p = np.minimum(1.0, younger / self.llc.sets / self.slots)
        counts = collisions(self.trials + 0 * p, p, len(self.picks[0]))[:-1]
        by_layout = np.einsum("ckh,klah->clah", self.picks, counts)
        layouts = np.array([even * (1 - self.fuller), even * self.fuller, 1 - even])[:, None]
        roomy, full, over = (by_layout * layouts).sum(1)
        visitors = self.younger.departed(knots.gather(passing)) / self.llc.sets
        unvisited = visitor_factor(ways, visitors)
        touched = knots.interpolate(roomy + full * unvisited) * _fresh(sigma * self.age_s)

        # With k younger lines, one of the k + 1 lies in the spare way at the odds (k + 1)·spare.
        spare = self.spare * calm / (1 + self.fragility * sigma * knots.age_s)
        odds = spare * ways * np.minimum(1.0, visitors)
        kept = roomy + full * (unvisited + odds) / (1 + odds)
        kept += over * spare * (1 + ways * unvisited) / (1 + (ways + 1) * spare)
        rest = np.maximum(0.0, 1 - by_layout.sum(0))
        inverse = crowded_mean(self.trials, p, ways + 1, by_layout[2], rest)
        kept += (layouts * ratio(rest * spare * inverse, inverse + rest * spare)).sum(0)
        untouched = knots.interpolate(kept) * np.exp(-self.ripple * sigma * self.age_s)
        return np.where(self.untouched, untouched, touched)


class CoreWays:
    """Each mask X presses on its ways with p_X, and a way's hazard is the sum Λ of those."""

    def __init__(self, llc: Llc, regions: list[Region], bits: Array) -> None:
        self.llc, self.bits, spread = llc, bits, llc.groups.spread
        self.rows = strung(*(region.probes for region in regions))
        self.region = np.repeat(np.arange(len(regions)), [len(each.probes) for each in regions])
        self.by_region = Sum(self.region, len(regions))
        self.age_s, self.only_free = llc.age_s[self.rows], llc.named[self.rows, None] == "free"
        pools, owner = [lines.pool for lines in llc.classes], llc.owner[self.rows]
        self.cyclic = np.array([not pool.random for pool in pools], bool)[owner, None]
        unlaid = np.reshape([spread(pool.stride_lines == 0) for pool in pools], (-1, len(llc.sets)))
        self.variance = unlaid[owner] * spread(llc.machine.scatter) * llc.sets
        common, ways = np.einsum("xwh,ywh->xyh", bits, bits), bits.sum(1)
        self.kinship = common**2 / (ways[:, None] * ways)
        self.least = _LEAST_EXPOSURE / np.maximum(llc.age_s.max(0, initial=0), 1e-12)
        self.pressure = np.zeros((len(regions), len(llc.sets)))
        self.evictions_per_s = np.zeros(bits.shape[1:])  # from each slot of each way

    def survival(self, rates: Array, room: Array) -> Array:
        """After one Newton step towards pressures at which each mask's lines fill their share."""
        reach = (self.bits * room).sum(1)
        admitted = self._admitted(rates * self.age_s, reach)
        rates = rates * admitted
        wanted = rates * self.age_s
        demand = np.maximum(self.by_region(wanted), 1e-9)
        # No pressure is quite 0, so that masks which all fit still divide the ways by their needs.
        least = self.least * np.minimum(1.0, demand / reach)
        self.pressure = np.maximum(self.pressure, least)
        share, hazard, coupling = self._division(room, reach)
        # Masks that overlap fill each other's gaps, so each has only its part of their spread.
        variance = self.by_region(wanted * self.variance)
        spread = ratio(variance, np.sqrt((self.kinship * variance).sum(1)))
        usable, crowded = _fitting(demand, share, spread)
        hazard = hazard[self.region]
        mean_s = held_s(hazard, self.age_s)
        held = np.maximum(self.by_region(rates * mean_s), 1e-9)
        lasting = self.by_region(wanted * (1 - hazard * mean_s))
        # The slopes of log(usable ÷ held), as a mask gains ways and as its hazard rises.
        gaining, yielding = crowded * share / usable, np.maximum(1 - lasting / held, 1e-12)
        step = _newton(excess := held / usable - 1, gaining, yielding, coupling)
        self.excess = excess * (step > 0)  # otherwise it fits in the room that others leave unused
        self.pressure = np.maximum(least, self.pressure * np.clip(1 + step, 1e-3, 1e12))
        alive = np.exp(-self._division(room, reach)[1][self.region] * self.age_s)
        per_slot = self.by_region(rates * (1 - alive)) / (self.bits.sum(1) * self.llc.sets)
        self.evictions_per_s = (self.bits * per_slot[:, None]).sum(0)
        return admitted * alive

    def _admitted(self, wanted: Array, reach: Array) -> Array | float:
        """The chance that a victim enters the LLC. A dead one needs a way that others leave."""
        if not self.only_free.any():
            return 1.0
        free = np.maximum(0.0, reach - self.by_region(wanted * self.cyclic * ~self.only_free))
        dead = np.maximum(1.0, self.by_region(wanted * self.only_free))
        refused = 1 - _fitting(dead, free, 0.0)[0] / dead
        return 1 - self.only_free * refused[self.region]

    def _division(self, room: Array, reach: Array) -> tuple[Array, Array, Array]:
        """Each mask's lines, their hazard, and how much of that hazard each other mask makes."""
        if len(self.bits) == 1:
            return reach, self.pressure, np.ones((1, *reach.shape))
        pressing = self.bits * self.pressure[:, None]
        parts = ratio(pressing, pressing.sum(0))
        share = (parts * room).sum(1)
        coupling = np.einsum("xwh,ywh->xyh", parts * room, parts) / share[:, None]
        return share, self.pressure * reach / share, coupling


def _newton(excess: Array, gaining: Array, yielding: Array, coupling: Array) -> Array:
    """The relative change of each pressure. One that would turn negative vanishes instead."""
    same = np.eye(len(excess))[..., None]
    slopes = gaining[:, None] * (same - coupling) + yielding[:, None] * coupling + 1e-12 * same
    vanishing = excess < -np.einsum("xxh->xh", slopes)
    slopes, excess = np.where(vanishing[:, None], same, slopes), np.where(vanishing, -1, excess)
    return solved(np.concatenate([slopes, excess[:, None]], axis=1))


class XeonLaw:
    """Devices and cores take room from each other in the DDIO ways."""

    def __init__(self, llc: Llc, cores: list[Core]) -> None:
        self.llc, ways = llc, llc.machine.llc_ways
        sockets = sorted({region.socket for region in llc.regions})

        def bits(region: Region) -> Array:
            inside = (region.mask >> np.arange(ways)[:, None]) & 1
            return np.vstack([inside * (socket == region.socket) for socket in sockets]) * 1.0

        self.ddio = [DdioWays(llc, cores, r, bits(r)) for r in llc.regions if r.ways == "ddio"]
        others = [region for region in llc.regions if region.ways != "ddio"]
        shape = len(others), len(sockets) * ways, len(llc.sets)
        self.cores = CoreWays(llc, others, np.reshape([bits(each) for each in others], shape))
        self.taken = self.change = np.zeros(shape[1:])
        self.step = self.taken + 1
        self.refill = llc.groups.spread(llc.machine.refill)

    def __call__(self, stays: Array, visits: Array, last: Array) -> Array:
        rates, passing, cores = stays * self.llc.per_s, visits * self.llc.per_s, self.cores
        alive, victims = np.empty(rates.shape), cores.by_region(rates[cores.rows])
        if len(cores.rows):
            alive[cores.rows] = cores.survival(rates[cores.rows], self._room(rates, last))
            self.unsettled = cores.excess.max(0)  # pressures may rise long before survivals fall
        for ddio in self.ddio:
            visitors = passing[ddio.rows]
            sigma = (cores.evictions_per_s * ddio.bits).sum(0) / ddio.ways
            # Victims take the slots that visitors free, as far as their masks reach them.
            reaching = (victims * (cores.bits * ddio.bits).sum(1)).sum(0) / ddio.ways
            refills = (
                self.refill * reaching * np.minimum(1.0, ratio(visitors.sum(0), victims.sum(0)))
            )
            alive[ddio.rows] = ddio.survival(rates[ddio.rows], visitors, sigma, refills)
        return alive

    def _room(self, rates: Array, alive: Array) -> Array:
        """The lines of each way that cores can have. It swings, as less makes them win more."""
        evictions_per_s = self.cores.evictions_per_s
        taken = sum(
            each.taken(rates[each.rows], alive[each.rows], evictions_per_s) for each in self.ddio
        )
        change = taken - self.taken
        self.step, self.change = damped(self.step, change, self.change), change
        self.taken = self.taken + self.step * change
        return np.maximum(LEAST_ROOM, 1 - self.taken) * self.llc.sets
