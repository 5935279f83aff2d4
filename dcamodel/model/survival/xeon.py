"""Survival in a Xeon's LLC, as inferred from counters. `docs/model.md` has the equations.

A device evicts the oldest line of the DDIO ways, and a core evicts at random in all the ways of its
mask. So the two take room from each other in the DDIO ways.
"""

from dataclasses import dataclass

import numpy as np

from dcamodel.model.arrays import Array, damped
from dcamodel.model.chain.cores import Core
from dcamodel.model.fixed_point import Law, LawState, Load
from dcamodel.model.survival.core_ways import CoreWays, core_ways_of, pressed
from dcamodel.model.survival.ddio_ways import (
    DdioWays,
    ddio_survival,
    ddio_ways_of,
    refills_per_s,
    taken_by_devices,
)
from dcamodel.model.survival.regions import Llc, Region

_LEAST_ROOM = 0.02  # of a way


@dataclass(frozen=True, eq=False)
class Contest(LawState):
    """Between cores and devices. All but `pressure` are [way, lane]."""

    pressure: Array  # [mask, lane]
    evictions_per_s: Array  # by cores, from each slot
    taken: Array  # by devices. It swings, as less room makes cores win more, so it is damped
    change: Array
    step: Array


@dataclass(frozen=True, eq=False)
class XeonLaw(Law[Contest]):
    per_s: Array  # [probe, lane]
    refill: Array
    cores: CoreWays
    ddio: tuple[DdioWays, ...]  # of each socket

    def start(self) -> Contest:
        masks, ways, lanes = self.cores.bits.shape
        none = np.zeros((ways, lanes))
        return Contest(np.zeros(lanes), np.zeros((masks, lanes)), none, none, none, none + 1)

    def __call__(self, state: Contest, load: Load) -> tuple[Contest, Array]:
        rates, cores, alive = load.stays * self.per_s, self.cores, np.empty(load.stays.shape)
        victims = cores.by_mask(own := rates[cores.rows])
        if len(cores.rows):
            state, alive[cores.rows] = self._contested(state, own, rates, load.alive)
        for ddio in self.ddio:
            visitors = load.visits[ddio.rows] * self.per_s[ddio.rows]
            sigma = (state.evictions_per_s * ddio.bits).sum(0) / ddio.ways
            reaching = (victims * (cores.bits * ddio.bits).sum(1)).sum(0) / ddio.ways
            refills = refills_per_s(self.refill, reaching, victims.sum(0), visitors.sum(0))
            alive[ddio.rows] = ddio_survival(ddio, rates[ddio.rows], visitors, sigma, refills)
        return state, alive

    def _contested(
        self, state: Contest, own: Array, rates: Array, alive: Array
    ) -> tuple[Contest, Array]:
        """The cores' lines survive in the room that devices leave them."""
        change = -state.taken
        for ddio in self.ddio:
            rows = ddio.rows
            change += taken_by_devices(ddio, rates[rows], alive[rows], state.evictions_per_s)
        step = damped(state.step, change, state.change)
        taken = state.taken + step * change
        room = np.maximum(_LEAST_ROOM, 1 - taken) * self.cores.sets
        now = pressed(self.cores, own, room, state.pressure)
        unsettled = now.excess.max(0)  # pressures may rise long before survivals fall
        return Contest(unsettled, now.pressure, now.evictions_per_s, taken, change, step), now.alive


def xeon_law(llc: Llc, cores: list[Core]) -> XeonLaw:
    ways, sockets = llc.machine.llc_ways, sorted({region.socket for region in llc.regions})

    def bits(region: Region) -> Array:
        inside = (region.mask >> np.arange(ways)[:, None]) & 1
        return np.vstack([inside * (socket == region.socket) for socket in sockets]) * 1.0

    others = [region for region in llc.regions if region.ways != "ddio"]
    shape = len(others), len(sockets) * ways, len(llc.sets)
    return XeonLaw(
        per_s=llc.per_s,
        refill=llc.groups.spread(llc.machine.refill),
        cores=core_ways_of(llc, others, np.reshape([bits(each) for each in others], shape)),
        ddio=tuple(ddio_ways_of(llc, cores, x, bits(x)) for x in llc.regions if x.ways == "ddio"),
    )
