"""Survival in a Xeon's LLC, as inferred from counters. `docs/model.md` has the equations.

A device evicts the oldest line of the DDIO ways, and a core evicts at random in all the ways of its
mask. So the two take room from each other in the DDIO ways.
"""

from dataclasses import dataclass

import numpy as np

from dcamodel.model.arrays import Array, Index, damped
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
    """Between cores and devices. A field is [run, lane] unless it says otherwise."""

    pressure: Array  # [mask, lane]
    evictions_per_s: Array  # by cores, from each slot
    victims_per_s: Array  # [mask, lane]
    taken: Array  # by devices. It swings, as less room makes cores win more, so it is damped
    change: Array
    step: Array


@dataclass(frozen=True, eq=False)
class XeonLaw(Law[Contest]):
    refill: Array
    cores: CoreWays
    ddio: dict[int, DdioWays]  # by region: one for each socket

    def start(self) -> Contest:
        masks, runs, lanes = self.cores.bits.shape
        idle, none = np.zeros((masks, lanes)), np.zeros((runs, lanes))
        return Contest(np.zeros(lanes), idle, none, idle, none, none, none + 1)

    def __call__(self, state: Contest, load: Load, alive: Array) -> Contest:
        if len(self.cores.rows):
            state, alive[self.cores.rows] = self._contested(state, load)
        victims = state.victims_per_s
        for ddio in self.ddio.values():
            rates, visitors = (
                load.stays(ddio.rows) * ddio.per_s,
                load.visits(ddio.rows) * ddio.per_s,
            )
            reaching = (victims * (self.cores.bits * ddio.parts).sum(1)).sum(0)
            refills = refills_per_s(self.refill, reaching, victims.sum(0), visitors.sum(0))
            alive[ddio.rows] = ddio_survival(
                ddio, rates, visitors, state.evictions_per_s, state.taken, refills
            )
        return state

    def _contested(self, state: Contest, load: Load) -> tuple[Contest, Array]:
        """The cores' lines survive in the room that devices leave them."""
        change = -state.taken
        for ddio in self.ddio.values():
            rates = load.stays(ddio.rows) * ddio.per_s
            change += taken_by_devices(ddio, rates, load.alive[ddio.rows], state.evictions_per_s)
        step = damped(state.step, change, state.change)
        taken = state.taken + step * change
        room = np.maximum(_LEAST_ROOM, 1 - taken) * self.cores.slots
        now = pressed(self.cores, load.shares, room, state.pressure)
        unsettled = now.excess.max(0)  # pressures may rise long before survivals fall
        cores = now.pressure, now.evictions_per_s, now.victims_per_s
        return Contest(unsettled, *cores, taken, change, step), now.alive


def xeon_law(llc: Llc, cores: list[Core], stay_of: Index) -> XeonLaw:
    sockets, edges = sorted({region.socket for region in llc.regions}), _run_edges(llc)
    widths = np.tile(np.diff(edges, axis=0), (len(sockets), 1)) * 1.0

    def bits(region: Region) -> Array:
        inside = (region.mask >> edges[:-1]) & 1
        return np.vstack([inside * (socket == region.socket) for socket in sockets]) * 1.0

    others = [region for region in llc.regions if region.ways != "ddio"]
    masks = np.reshape([bits(each) for each in others], (len(others), *widths.shape))
    devices = (region for region in llc.regions if region.ways == "ddio")
    ddio = {n: ddio_ways_of(llc, cores, x, bits(x) * widths) for n, x in enumerate(devices)}
    refill = llc.groups.spread(llc.machine.refill)
    return XeonLaw(refill, core_ways_of(llc, stay_of, others, masks, widths), ddio)


def _run_edges(llc: Llc) -> Index:
    """[run + 1, lane]: the ways at which a mask starts or ends. A lane may end in empty runs."""
    last = llc.machine.llc_ways
    ways, cuts = np.arange(last + 1)[:, None], np.full(len(llc.sets), 1 | 1 << last)
    for region in llc.regions:
        cuts |= region.mask ^ (region.mask << 1)
    return np.sort(np.where((cuts >> ways) & 1, ways, last), axis=0)[: np.bitwise_count(cuts).max()]
