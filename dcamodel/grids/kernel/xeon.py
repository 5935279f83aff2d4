"""The twin of `model.xeon`."""

import math
from typing import Any

from dcamodel.grids.kernel.numerics import (
    collisions,
    crowded_mean,
    damped,
    ratio,
    solve,
    struck,
    visitor_factor,
)
from dcamodel.grids.kernel.records import Scratch, Table, Ways
from dcamodel.model.survival.collisions import ALMOST_ONE
from dcamodel.model.survival.xeon import ANYWHERE, LEAST_ROOM
from dcamodel.sim.kernel.jit import inlined, unsigned

PER_S, AGE_S, VARIANCE, RATE, PASSING, ADMITTED, STRUCK, NEW = range(8)  # rows of by_probe


@inlined
def start(given: Ways, scratch: Scratch, lane: int) -> None:
    probes = scratch.by_probe
    for n in range(len(given.per_s)):
        probes[PER_S, n], probes[AGE_S, n] = given.per_s[n, lane], given.age_s[n, lane]
        probes[VARIANCE, n] = given.variance[n, lane]
    for x in range(len(scratch.masks)):
        scratch.masks[x].pressure = 0.0
        for w in range(len(scratch.ways)):
            scratch.bits[x, w] = given.bits[x, w, lane]
    for w in range(len(scratch.ways)):
        way = scratch.ways[w]
        way.taken, way.change, way.step, way.evictions_per_s = 0.0, 0.0, 1.0, 0.0


@inlined
def rates(given: Ways, scratch: Scratch, shares: Table) -> None:
    probes, count = scratch.by_probe, len(given.per_s)
    for n in range(count):
        probes[RATE, n] = shares[n] * probes[PER_S, n]
    for n in range(len(given.even)):
        probes[PASSING, n] = shares[count + n] * probes[PER_S, n]


@inlined
def _room(given: Ways, scratch: Scratch, lane: int, alive: Table) -> None:
    probes, own, fills, wanted = scratch.by_probe, given.lanes[lane], 0.0, 0.0
    for n in range(len(given.even)):
        per_slot = probes[RATE, n] / (own.ways * own.sets)
        fills, wanted = fills + per_slot * (1 - alive[n]), wanted + per_slot * probes[AGE_S, n]
    for w in range(len(scratch.ways)):
        way = scratch.ways[w]
        won = 1 - way.evictions_per_s / (way.evictions_per_s + fills + 1e-9)
        change = given.ddio_bits[w, lane] * min(wanted, won) - way.taken
        way.step, way.change = damped(way.step, change, way.change), change
        way.taken += way.step * change
        way.room = max(LEAST_ROOM, 1 - way.taken) * own.sets


@inlined
def _fitting(wanted: float, room: float, spread: float) -> tuple[float, float]:
    scale = max(spread, 1e-3 * room + 1e-9) / 1.7
    over, least = (wanted - room) / scale, min(wanted, room)
    tail = math.exp(-abs(over)) if abs(over) < 60 else 0.0
    fitting = least - scale * (math.log1p(tail) if tail else 0.0)
    return max(fitting, least / 2), (1.0 if over > 0 else tail) / (1 + tail)


@inlined
def _probes_of(given: Ways, masks: Table, x: int) -> Any:
    return range(unsigned(masks[x - 1].end if x else len(given.even)), unsigned(masks[x].end))


@inlined
def _division(given: Ways, scratch: Scratch) -> None:
    """Each mask's share and hazard, and the chance that this strikes each probe."""
    ways, masks, bits, probes = scratch.ways, scratch.masks, scratch.bits, scratch.by_probe
    for w in range(len(ways)):
        pressure = 0.0
        for x in range(len(masks)):
            pressure += bits[x, w] * masks[x].pressure
        ways[w].per_pressure = ratio(1.0, pressure)
    for x in range(len(masks)):
        mask, share = masks[x], 0.0
        for w in range(len(ways)):
            share += bits[x, w] * ways[w].room * ways[w].per_pressure * mask.pressure
        mask.share, mask.hazard = share, mask.pressure * mask.reach / share
        hazard, ages_s, chances = mask.hazard, probes[AGE_S], probes[STRUCK]
        for n in _probes_of(given, masks, x):
            chances[n] = struck(hazard * ages_s[n])


@inlined
def _admit(given: Ways, scratch: Scratch, x: int) -> None:
    """A mask's reach, its victims, those that enter, and the lines that they want."""
    probes, mask = scratch.by_probe, scratch.masks[x]
    reach = victims = taken = dead = demand = variance = 0.0
    for w in range(len(scratch.ways)):
        reach += scratch.bits[x, w] * scratch.ways[w].room
    for n in _probes_of(given, scratch.masks, x):
        wanted = probes[RATE, n] * probes[AGE_S, n]
        victims += probes[RATE, n]
        taken += wanted * given.cyclic[n] * (1 - given.only_free[n])
        dead += wanted * given.only_free[n]
    dead = max(1.0, dead)
    refused = 1 - _fitting(dead, max(0.0, reach - taken), 0.0)[0] / dead
    for n in _probes_of(given, scratch.masks, x):
        probes[ADMITTED, n] = 1 - given.only_free[n] * refused
        probes[RATE, n] *= probes[ADMITTED, n]
        wanted = probes[RATE, n] * probes[AGE_S, n]
        demand, variance = demand + wanted, variance + wanted * probes[VARIANCE, n]
    mask.reach, mask.victims = reach, victims
    mask.demand, mask.variance = max(demand, 1e-9), variance


@inlined
def _spread(scratch: Scratch, x: int) -> float:
    pooled = 0.0
    for y in range(len(scratch.masks)):
        common = own = other = 0.0
        for w in range(len(scratch.ways)):
            common += scratch.bits[x, w] * scratch.bits[y, w]
            own, other = own + scratch.bits[x, w], other + scratch.bits[y, w]
        pooled += common**2 / (own * other) * scratch.masks[y].variance
    return ratio(scratch.masks[x].variance, math.sqrt(pooled))


@inlined
def _newton_row(given: Ways, scratch: Scratch, x: int) -> None:
    probes, masks, ways, system = scratch.by_probe, scratch.masks, scratch.ways, scratch.system
    mask, evicted, lasting = masks[x], 0.0, 0.0
    for n in _probes_of(given, masks, x):
        evicted += probes[RATE, n] * probes[STRUCK, n]
        lasting += probes[RATE, n] * probes[AGE_S, n] * (1 - probes[STRUCK, n])
    usable, crowded = _fitting(mask.demand, mask.share, _spread(scratch, x))
    held = max(evicted / mask.hazard, 1e-9)
    gaining, yielding = crowded * mask.share / usable, max(1 - lasting / held, 1e-12)
    mask.excess = excess = held / usable - 1
    for y in range(len(masks)):
        common = 0.0
        for w in range(len(ways)):
            both = scratch.bits[x, w] * scratch.bits[y, w]
            common += both * ways[w].per_pressure * ways[w].room * ways[w].per_pressure
        coupling = common * mask.pressure * masks[y].pressure / mask.share
        system[x, y] = gaining * ((x == y) - coupling) + yielding * coupling + 1e-12 * (x == y)
    system[x, len(masks)] = excess
    if excess < -system[x, x]:
        for y in range(len(masks)):
            system[x, y] = x == y
        system[x, len(masks)] = -1.0


@inlined
def core_ways(given: Ways, scratch: Scratch, lane: int, alive: Table) -> float:
    """Write the masks' new survivals, and return how unsettled their pressures are."""
    probes, masks, ways, own = scratch.by_probe, scratch.masks, scratch.ways, given.lanes[lane]
    unsettled = 0.0
    _room(given, scratch, lane, alive)
    for x in range(len(masks)):
        _admit(given, scratch, x)
        masks[x].least = own.least * min(1.0, masks[x].demand / masks[x].reach)
        masks[x].pressure = max(masks[x].pressure, masks[x].least)
    _division(given, scratch)
    for x in range(len(masks)):
        _newton_row(given, scratch, x)
    solve(scratch.system, len(masks))
    for x in range(len(masks)):
        step = scratch.system[x, len(masks)]
        unsettled = max(unsettled, masks[x].excess * (step > 0))
        factor = min(max(1 + step, 1e-3), 1e12)
        masks[x].pressure = max(masks[x].least, masks[x].pressure * factor)
    _division(given, scratch)
    for w in range(len(ways)):
        ways[w].evictions_per_s = 0.0
    for x in range(len(masks)):
        evicted = width = 0.0
        for n in _probes_of(given, masks, x):
            evicted += probes[RATE, n] * probes[STRUCK, n]
            probes[NEW, n] = probes[ADMITTED, n] * (1 - probes[STRUCK, n])
        for w in range(len(ways)):
            width += scratch.bits[x, w]
        for w in range(len(ways)):
            ways[w].evictions_per_s += scratch.bits[x, w] * (evicted / (width * own.sets))
    return unsettled


@inlined
def _from_cores(given: Ways, scratch: Scratch, lane: int) -> tuple[float, float, float]:
    """σ, the victims that refill DDIO ways, and the visitors, all for each second."""
    own, sigma, reaching, victims, visitors = given.lanes[lane], 0.0, 0.0, 0.0, 0.0
    for w in range(len(scratch.ways)):
        if given.ddio_bits[w, lane]:
            sigma += scratch.ways[w].evictions_per_s
            for x in range(len(scratch.masks)):
                reaching += scratch.masks[x].victims * scratch.bits[x, w]
    for x in range(len(scratch.masks)):
        victims += scratch.masks[x].victims
    for n in range(len(given.even)):
        visitors += scratch.by_probe[PASSING, n]
    refills = own.refill * reaching / own.ways * min(1.0, ratio(visitors, victims))
    return sigma / own.ways, refills, visitors


@inlined
def ddio_ways(given: Ways, scratch: Scratch, lane: int) -> None:
    probes, own, count = scratch.by_probe, given.lanes[lane], len(given.even)
    sigma, refills_per_s, visitors_per_s = _from_cores(given, scratch, lane)
    ways, held, even, calm = int(own.ways), 0.0, 0.0, 0.0
    for n in range(count):
        lines = probes[RATE, n] * probes[AGE_S, n]
        held, even = held + lines, even + lines * given.even[n, lane]
        calm += lines * given.calm[n, lane]
    even, calm = ratio(even, held), ratio(calm, held)
    for n in range(count):
        age_s = probes[AGE_S, n]
        younger, departed = refills_per_s * age_s, visitors_per_s * age_s
        for other in range(count):
            overlap_s = min(age_s, probes[AGE_S, other])
            younger += probes[RATE, other] * overlap_s
            departed -= probes[PASSING, other] * overlap_s
        visitors, exposure = max(0.0, departed) / own.sets, sigma * age_s
        spare = own.spare * calm / (1 + own.fragility * exposure)
        roomy = full = over = crowded = 0.0
        for layout in range(3):
            trials = own.whole - 1 + layout if layout < 2 else ANYWHERE
            share = (even * (1 - own.fuller), even * own.fuller, 1 - even)[layout]
            p = min(ALMOST_ONE, younger / (own.sets * (own.slots if layout < 2 else ANYWHERE)))
            fewer, last, beyond = collisions(trials, p, ways)
            roomy, full, over = roomy + share * fewer, full + share * last, over + share * beyond
            if given.untouched[n]:
                rest = max(0.0, 1 - fewer - last - beyond)
                inverse = crowded_mean(trials, p, ways + 1, beyond, rest)
                crowded += share * ratio(rest * spare * inverse, inverse + rest * spare)
        unvisited = visitor_factor(ways, visitors)
        if given.untouched[n]:
            odds = spare * ways * min(1.0, visitors)
            kept = roomy + full * (unvisited + odds) / (1 + odds) + crowded
            kept += over * spare * (1 + ways * unvisited) / (1 + (ways + 1) * spare)
            probes[NEW, n] = kept * math.exp(-own.ripple * exposure)
        else:
            fresh = 1 - exposure**2 / 2 if exposure < 1 else max(0.0, 2 - exposure) ** 2 / 2
            probes[NEW, n] = (roomy + full * unvisited) * fresh
