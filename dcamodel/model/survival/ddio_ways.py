"""A Xeon's DDIO ways: LRU, with evenly laid buffers and one spare way.

Each mechanism of `docs/model.md` is one function. σ is the cores' evictions a second from each slot
of these ways, N their number, and τ a line's age.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dcamodel.model.arrays import Array, Flags, Index, Laned, ratio
from dcamodel.model.chain.cores import Core
from dcamodel.model.survival.collisions import around_the_last_way, crowded_mean, visitor_factor
from dcamodel.model.survival.regions import Knots, Llc, Region, knots_of

_ANYWHERE = 1e6  # candidate lines a set, for buffers that have no layout


@dataclass(frozen=True, eq=False)
class DdioWays(Laned):
    """One socket's. A field is [lane] unless it says otherwise."""

    rows: Index  # its probes
    bits: Array  # [run, lane]
    parts: Array  # [run, lane]: of these ways
    ways: Array
    sets: Array
    per_s: Array  # [probe, lane]
    age_s: Array  # [probe, lane]
    knots: Knots
    untouched: Flags  # [probe, 1]
    calm: Array  # [probe, lane]
    even: Array  # [probe, lane]
    candidates: Array  # the lines of strided buffers that a set could hold
    spare: Array
    fragility: Array
    ripple: Array


class Rivals(NamedTuple):
    """The chance that a line's set holds k younger lines. Each is [knot, lane]."""

    fewer: Array  # k < N − 1, so the set has room
    filling: Array  # k = N − 1
    one_over: Array  # k = N
    beyond: Array  # [layout, knot, lane]: k > N
    inverse: Array  # [layout, knot, lane]: Σ_{k > N} f(k)/(k + 1)
    layouts: Array  # [layout, 1, lane]: the share of each


def ddio_ways_of(llc: Llc, cores: list[Core], region: Region, widths: Array) -> DdioWays:
    """`widths` is [run, lane]: the ways that it has of each."""
    machine, spread, age_s = llc.machine, llc.groups.spread, llc.age_s[region.probes]
    owners, owner = np.unique(llc.owner[region.probes], return_inverse=True)
    classes = [llc.classes[number] for number in owners]
    swings = llc.groups.spread_each(cores[lines.core].queues.swing for lines in classes)
    calm = calm_share(swings, spread(machine.churn_packets))[owner]
    strided = llc.groups.spread_each(lines.pool.stride_lines > 0 for lines in classes)[owner]
    pools = {(lines.core, lines.pool.name): lines for lines in classes}.values()
    laid = sum(x.crowding * spread(x.pool.stride_lines * x.pool.buffers) for x in pools)
    return DdioWays(
        rows=region.probes,
        bits=np.sign(widths),
        parts=widths / widths.sum(0),
        ways=widths.sum(0),
        sets=llc.sets,
        per_s=llc.per_s[region.probes],
        age_s=age_s,
        knots=knots_of(age_s),
        untouched=np.array([not lines.touched for lines in classes])[owner, None],
        calm=calm,
        even=spread(machine.evenness) * strided * calm,
        candidates=np.maximum(1.0, laid / llc.sets),
        spare=spread(machine.spare),
        fragility=spread(machine.fragility),
        ripple=spread(machine.ripple),
    )


def ddio_survival(
    ddio: DdioWays, rates: Array, passing: Array, sigma: Array, taken: Array, refills_per_s: Array
) -> Array:
    """[probe, lane], from the rates of all stays and of the visitors among them.

    `sigma` and `taken`, the share of a slot that devices keep, are [run, lane].
    """
    knots, held = ddio.knots, rates * ddio.age_s
    even, calm = (
        ratio(np.einsum("ph,ph->h", held, x), held.sum(0)) for x in (ddio.even, ddio.calm)
    )
    younger = knots.younger(knots, knots.gather(rates)) + refills_per_s * knots.age_s
    rivals = rivals_in_a_set(younger / ddio.sets, ddio.candidates, even, ddio.ways)
    visitors = knots.departed(knots, knots.gather(passing)) / ddio.sets
    unvisited = visitor_factor(ddio.ways, visitors)
    mean_sigma = (sigma * ddio.parts).sum(0)
    spare = surviving_spare(ddio.spare * calm, ddio.fragility, mean_sigma * knots.age_s)
    spared = knots.interpolate(with_spare_way(rivals, unvisited, visitors, spare, ddio.ways))
    plain = knots.interpolate(rivals.fewer + rivals.filling * unvisited)
    evictions = sigma[:, None] * ddio.age_s
    by_run = np.where(ddio.untouched, unrippled(ddio.ripple, evictions), still_fresh(evictions))
    unevicted = np.einsum("wph,wh->ph", by_run, where_lines_lie(ddio.parts, taken))
    return np.where(ddio.untouched, spared, plain) * unevicted


def where_lines_lie(parts: Array, taken: Array) -> Array:
    """[run, lane]: the share of devices' lines in each. Few lie in ways that cores churn."""
    kept = parts * (taken + 1e-9)
    return kept / kept.sum(0)


def calm_share(swing: Array, churn_packets: Array) -> Array:
    """`churn_packets`: the buffers that a wandering backlog has not replaced with cold ones."""
    return np.exp(-swing / churn_packets)


def rivals_in_a_set(younger: Array, candidates: Array, even: Array, ways: Array) -> Rivals:
    """`evenness`, from the mean younger lines of a set, [knot, lane].

    There are three layouts. Strided buffers give a set a whole number of candidate lines, or one
    more; the others fall anywhere.
    """
    whole = np.floor(candidates)
    fuller, anywhere = (candidates - whole) * (whole + 1) / candidates, _ANYWHERE + 0 * whole
    layouts = np.array([even * (1 - fuller), even * fuller, 1 - even])[:, None]
    trials = np.array([whole - 1, whole, anywhere])[:, None]
    p = np.minimum(1.0, younger / np.array([candidates, candidates, anywhere])[:, None])
    *counts, beyond = around_the_last_way(trials, p, ways)
    inverse = crowded_mean(trials, p, ways + 1, counts[2], beyond)
    fewer, filling, one_over = (np.einsum("lah,lh->ah", x, layouts[:, 0]) for x in counts)
    return Rivals(fewer, filling, one_over, beyond, inverse, layouts)


def with_spare_way(
    rivals: Rivals, unvisited: Array, visitors: Array, spare: Array, ways: Array
) -> Array:
    """`spare`, [knot, lane]: one of k + 1 lines lies in the spare way at the odds (k + 1)·spare."""
    odds = spare * ways * np.minimum(1.0, visitors)
    kept = rivals.fewer + rivals.filling * (unvisited + odds) / (1 + odds)
    kept += rivals.one_over * spare * (1 + ways * unvisited) / (1 + (ways + 1) * spare)
    crowded = rivals.beyond * spare
    kept += (rivals.layouts * ratio(crowded * rivals.inverse, rivals.inverse + crowded)).sum(0)
    return kept


def surviving_spare(spare: Array, fragility: Array, evictions: Array) -> Array:
    """`fragility`, [knot, lane]: cores evict the spare line. `evictions` is σ·τ."""
    return spare / (1 + fragility * evictions)


def unrippled(ripple: Array, evictions: Array) -> Array:
    """`ripple`, [run, probe, lane]: an untouched line's survival of σ·τ core evictions a way."""
    return np.exp(-ripple * evictions)


def still_fresh(evictions: Array) -> Array:
    """The same for a touched line, which is new, and so safe until its set ages."""
    return np.where(evictions < 1, 1 - evictions**2 / 2, np.maximum(0.0, 2 - evictions) ** 2 / 2)


def refills_per_s(refill: Array, reaching: Array, victims: Array, visitors: Array) -> Array:
    """`refill`, [lane]: victims take the slots that visitors free, if their masks reach them."""
    return refill * reaching * np.minimum(1.0, ratio(visitors, victims))


def taken_by_devices(ddio: DdioWays, rates: Array, alive: Array, evictions_per_s: Array) -> Array:
    """[run, lane]: the share of each slot that devices keep: what they want, or what they win."""
    per_slot = rates / (ddio.ways * ddio.sets)
    fills = (per_slot * (1 - alive)).sum(0)
    won = 1 - ratio(evictions_per_s, evictions_per_s + fills + 1e-9)
    return ddio.bits * np.minimum((per_slot * ddio.age_s).sum(0), won)
