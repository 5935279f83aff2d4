"""Survival in a Xeon's LLC, as inferred from counters. `docs/model.md` has the equations.

A device evicts the oldest line of its few ways. A core evicts at random in all the ways of its
mask, which is a constant hazard.
"""

import numpy as np

from dcamodel.model.arrays import Array, Sum, held_s, ratio
from dcamodel.model.cores import Core
from dcamodel.model.regions import Knots, Llc, Region, Younger
from dcamodel.model.survival import collisions, crowded_mean, visitor_factor

HOLES = 1.0  # ways of a set that stand free between a core's hit and the next victim
RIPPLE = 2.0  # lines that the DDIO ways lose for each that a core evicts there
_LEAST_ROOM = 0.02  # of a way
_LEAST_EXPOSURE = 1e-9
_SCATTERED = 1e6  # candidate lines a set, for buffers that lie anywhere


def _fresh(evictions: Array) -> Array:
    """A new line's survival of this many core evictions a way. It is safe until its set ages."""
    return np.where(evictions < 1, 1 - evictions**2 / 2, np.maximum(0.0, 2 - evictions) ** 2 / 2)


class _FewWays:
    """The DDIO or the Shared ways: LRU, with evenly laid buffers and one spare way."""

    def __init__(self, llc: Llc, cores: list[Core], region: Region, bits: Array) -> None:
        machine, spread, self.rows = llc.machine, llc.groups.spread, region.probes
        self.llc, self.bits, self.is_ddio = llc, bits, region.ways == "ddio"
        self.ways = bits.sum(0).astype(int)
        self.knots = Knots(llc.age_s[self.rows])
        self.younger = Younger(self.knots, self.knots)
        self.spare, self.fragility = spread(machine.spare), spread(machine.fragility)
        owners, owner = np.unique(llc.owner[self.rows], return_inverse=True)
        classes = [llc.classes[number] for number in owners]
        swings = [cores[lines.core].queues.swing for lines in classes]
        self.calm = np.exp([spread(-swing / machine.churn_packets) for swing in swings])[owner]
        strided = np.array([spread(lines.pool.stride_lines > 0) for lines in classes])
        self.even = spread(machine.evenness) * strided[owner] * self.calm
        self.untouched = np.array([not lines.touched for lines in classes])[owner, None]
        pools = {(lines.core, lines.pool.name): lines for lines in classes}.values()
        laid = (
            each.crowding * spread(each.pool.stride_lines * each.pool.buffers) for each in pools
        )
        slots = np.maximum(1.0, sum(laid) / llc.sets)
        whole = np.floor(slots)
        self.fuller = (slots - whole) * (whole + 1) / slots  # the lines in sets of whole + 1
        self.trials = np.array([whole - 1, whole, _SCATTERED + 0 * whole])[:, None]
        self.slots = np.array([slots, slots, _SCATTERED + 0 * whole])[:, None]
        k = np.arange(self.ways.max() + 1)[:, None]
        self.picks = np.array([k < self.ways - 1, k == self.ways - 1, k == self.ways], float)

    def survival(self, rates: Array, passing: Array, evictions_per_s: Array) -> Array:
        """`evictions_per_s` is σ, by cores, for each slot of these ways."""
        knots, ways, age_s = self.knots, self.ways, self.llc.age_s[self.rows]
        held = rates * age_s
        even, calm = (ratio((held * x).sum(0), held.sum(0)) for x in (self.even, self.calm))
        p = np.minimum(1.0, self.younger.present(knots.gather(rates)) / self.llc.sets / self.slots)
        counts = collisions(self.trials + 0 * p, p, len(self.picks[0]))[:-1]
        by_layout = np.einsum("ckh,klah->clah", self.picks, counts)
        layouts = np.array([even * (1 - self.fuller), even * self.fuller, 1 - even])[:, None]
        roomy, full, over = (by_layout * layouts).sum(1)
        visitors = self.younger.departed(knots.gather(passing)) / self.llc.sets
        unvisited = visitor_factor(ways, visitors)
        plain = knots.interpolate(roomy + full * unvisited)
        exposure = evictions_per_s * age_s
        if not self.is_ddio:
            return plain * np.exp(-exposure)

        # With k younger lines, one of the k + 1 lies in the spare way at the odds (k + 1)·spare.
        spare = self.spare * calm / (1 + self.fragility * evictions_per_s * knots.age_s)
        odds = spare * ways * np.minimum(1.0, visitors)
        kept = roomy + full * (unvisited + odds) / (1 + odds)
        kept += over * spare * (1 + ways * unvisited) / (1 + (ways + 1) * spare)
        rest = np.maximum(0.0, 1 - by_layout.sum(0))
        inverse = crowded_mean(self.trials, p, ways + 1, by_layout[2], rest)
        kept += (layouts * ratio(rest * spare * inverse, inverse + rest * spare)).sum(0)
        untouched = knots.interpolate(kept) * np.exp(-RIPPLE * exposure)
        return np.where(self.untouched, untouched, plain * _fresh(exposure))


class XeonLaw:
    """Each CAT mask X presses on its ways with p_X, and a way's hazard is the sum Λ of those."""

    def __init__(self, llc: Llc, cores: list[Core]) -> None:
        self.llc, ways = llc, llc.machine.llc_ways
        sockets = sorted({region.socket for region in llc.regions})

        def bits(region: Region) -> Array:
            inside = (region.mask >> np.arange(ways)[:, None]) & 1
            return np.vstack([inside * (socket == region.socket) for socket in sockets]) * 1.0

        few = [region for region in llc.regions if region.ways != "own"]
        own = [region for region in llc.regions if region.ways == "own"]
        self.few = [_FewWays(llc, cores, region, bits(region)) for region in few]
        shape = len(own), len(sockets) * ways, len(llc.sets)
        self.bits = np.array([bits(region) for region in own]).reshape(shape)
        self.rows = np.concatenate([np.zeros(0, np.intp), *(region.probes for region in own)])
        self.region = np.repeat(np.arange(len(own)), [len(region.probes) for region in own])
        self.by_region = Sum(self.region, len(own))
        self.age_s, self.only_free = llc.age_s[self.rows], llc.named[self.rows, None] == "free"
        self.dead = llc.groups.spread(llc.machine.dead)
        self.io = np.array([lines.pool.io for lines in llc.classes], bool)[
            llc.owner[self.rows], None
        ]
        self.least = _LEAST_EXPOSURE / np.maximum(llc.age_s.max(0, initial=0), 1e-12)
        self.pressure = np.zeros((len(own), len(llc.sets))) + self.least
        self.evictions_per_s = np.zeros(shape[1:])

    def __call__(self, stays: Array, visits: Array, last: Array) -> Array:
        rates, passing = stays * self.llc.per_s, visits * self.llc.per_s
        alive = np.empty(rates.shape)
        if len(self.rows):
            alive[self.rows] = self._own_ways(rates[self.rows], self._room(rates, last))
        for few in self.few:
            evictions_per_s = (self.evictions_per_s * few.bits).sum(0) / few.ways
            alive[few.rows] = few.survival(rates[few.rows], passing[few.rows], evictions_per_s)
        return alive

    def _room(self, rates: Array, alive: Array) -> Array:
        """The lines of each way that cores' victims can have."""
        sets, room = self.llc.sets, np.ones(self.evictions_per_s.shape)
        for few in self.few:
            per_slot = rates[few.rows] / (few.ways * sets)
            held = per_slot * self.llc.age_s[few.rows]
            if few.is_ddio:  # what devices leave, or what cores win from them
                fills = (per_slot * (1 - alive[few.rows])).sum(0)
                won = ratio(self.evictions_per_s, self.evictions_per_s + fills + self.least)
                room -= few.bits * np.minimum(held.sum(0), 1 - won)
            else:
                room -= few.bits * np.minimum(1.0, (held * alive[few.rows]).sum(0))
        return sets * np.maximum(_LEAST_ROOM, room - HOLES / self.llc.machine.llc_ways)

    def _own_ways(self, rates: Array, room: Array) -> Array:
        """One Newton step towards pressures at which each mask's lines just fill their share."""
        reach = (self.bits * room).sum(1)
        admitted = np.ones(rates.shape)
        if self.only_free.any():
            demand = rates * self.age_s
            free = np.maximum(0.0, reach - self.by_region(demand * self.io * ~self.only_free))
            dead = np.maximum(1.0, self.by_region(demand * self.only_free))
            admitted -= self.only_free * (self.dead * np.maximum(0.0, 1 - free / dead))[self.region]
        rates = rates * admitted
        share, hazard, coupling = self._division(room, reach)
        mean_s = held_s(hazard[self.region], self.age_s)
        demand = np.maximum(self.by_region(rates * mean_s), 1e-9)
        # How little the demand gives way to the hazard: 1 − its elasticity.
        stiffness = self.by_region(rates * self.age_s * (1 - hazard[self.region] * mean_s)) / demand
        step = self._step(demand / share, np.minimum(stiffness, 1 - 1e-12), coupling)
        self.pressure = np.maximum(self.least, self.pressure * step)
        share, hazard, _ = self._division(room, reach)
        evicted = self.by_region(rates * -np.expm1(-hazard[self.region] * self.age_s))
        per_slot = evicted / (self.bits.sum(1) * self.llc.sets)
        self.evictions_per_s = (self.bits * per_slot[:, None]).sum(0)
        return admitted * np.exp(-hazard[self.region] * self.age_s)

    def _division(self, room: Array, reach: Array) -> tuple[Array, Array, Array]:
        """Each mask's lines, their hazard, and how much of that hazard each other mask makes."""
        if len(self.bits) == 1:
            return reach, self.pressure, np.ones((1, *reach.shape))
        pressing = self.bits * self.pressure[:, None]
        parts = ratio(pressing, pressing.sum(0))
        share = (parts * room).sum(1)
        coupling = np.einsum("xwh,ywh->xyh", parts * room, parts) / share[:, None]
        return share, self.pressure * reach / share, coupling

    def _step(self, excess: Array, stiffness: Array, coupling: Array) -> Array:
        """The factor for each pressure. Newton's step is linear upwards, where that is safe."""
        if len(excess) == 1:
            step = (excess - 1) / (1 - stiffness)
        else:
            resting = (self.pressure <= self.least) & (excess < 1)
            slopes = np.eye(len(excess))[..., None] - (stiffness * ~resting)[:, None] * coupling
            wanted = np.where(resting, 0, excess - 1).T[..., None]
            step = np.linalg.solve(np.moveaxis(slopes, -1, 0), wanted)[..., 0].T
        return np.maximum(1 + step, 1e-3)
