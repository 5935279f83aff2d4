"""Survival in LLC regions whose masks overlap: Eq 9 and 10, for any number of masks.

A line survives while every run of ways around its own has room for it and for the younger lines
that are confined to that run. A region's lines never take more than its own ways.
"""

from dcamodel.model.kernel import kernel
from dcamodel.model.kernel.reuse import distance_at
from dcamodel.model.kernel.survival import add_binomial, add_even, join_counts, visitor_factor
from dcamodel.model.kernel.tables import (
    BIP,
    ESTIMATE,
    NONE,
    MachineRow,
    Region,
    Status,
    Work,
)


@kernel
def _ways_in(mask: int) -> int:
    ways = 0
    while mask:
        mask &= mask - 1
        ways += 1
    return ways


@kernel
def find_region(regions: list[Region], status: Status, mask: int) -> int:
    """The region with this mask, which is added if it is new."""
    for index in range(status.regions):
        if regions[index].mask == mask:
            return index
    region = regions[status.regions]
    region.mask, region.ways = mask, _ways_in(mask)
    region.demand_lines = region.resident_lines = 0.0
    status.regions += 1
    return status.regions - 1


@kernel
def _add_step(work: Work, into: int, source: int, mask: int, checks: bool) -> None:
    step = work.steps[work.status[0].steps]
    work.status[0].steps += 1
    step.into, step.source, step.ways, step.checks = into, source, _ways_in(mask), checks


@kernel
def _narrowest_overlapping(work: Work, run: int) -> int:
    """The region not yet counted that widens `run` least, and among those the smallest."""
    best, best_rank = NONE, 1 << 30
    for index in range(work.status[0].regions):
        region = work.regions[index]
        if region.knots and not region.merged and region.mask & run:
            rank = 64 * _ways_in(region.mask | run) + region.ways
            if rank < best_rank:
                best, best_rank = index, rank
    return best


@kernel
def _plan_region(work: Work, target: int) -> None:
    """List the steps that count the younger lines in ever wider runs around `target`."""
    regions, count = work.regions, work.status[0].regions
    for index in range(count):
        regions[index].merged = index == target
        regions[index].merged_mask = 0
    run, widened_by = regions[target].mask, target
    while True:
        added = _narrowest_overlapping(work, run)
        if added == NONE or regions[added].mask & ~run:
            for index in range(count):
                if regions[index].merged_mask:
                    _add_step(work, target, index, run, False)
                    regions[index].merged_mask = 0
            _add_step(work, target, widened_by, run, True)
            if added == NONE:
                return
            run |= regions[added].mask
            widened_by = added
            continue
        # Regions that overlap each other hold no more than their ways together.
        joined = regions[added].mask
        for index in range(count):
            if regions[index].merged_mask & joined:
                joined |= regions[index].merged_mask
                _add_step(work, added, index, joined, False)
                regions[index].merged_mask = 0
        regions[added].merged, regions[added].merged_mask = True, joined


@kernel
def plan_regions(machine: MachineRow, work: Work) -> None:
    status = work.status[0]
    status.steps = 0
    for index in range(status.regions):
        region = work.regions[index]
        region.slots, region.last_core = 0.0, NONE
        region.first_step = status.steps
        if region.knots:
            _plan_region(work, index)
        region.end_step = status.steps
    for index in range(status.classes):
        line = work.classes[index]
        for row in range(line.first_stay[0], line.first_stay[line.events]):
            stay = work.stays[row]
            if stay.region != NONE and work.regions[stay.region].last_core != line.core:
                work.regions[stay.region].last_core = line.core
                work.regions[stay.region].slots += line.strided_lines / machine.llc_sets


@kernel
def _count_younger(machine: MachineRow, policy: int, region: Region, lines: float) -> float:
    """Set the region's distribution of younger lines in one set, and return BIP's tail."""
    counts, ways = region.counts, region.ways
    region.top = ways
    for k in range(ways + 1):
        counts[k] = 0.0
    even, calm, retention = 0.0, 1.0, 1.0 * (policy == BIP)
    if policy == ESTIMATE and region.held_lines > 0:
        even = machine.evenness * region.strided_lines / region.held_lines
        calm, retention = region.calm_lines / region.held_lines, machine.retention
    tail = 0.0
    if even > 0:
        tail = even * add_even(counts, ways, lines / machine.llc_sets, region.slots, even)
    if even < 1:
        scattered_tail = add_binomial(counts, ways, lines, 1 / machine.llc_sets, 1 - even)
        tail += max(0.0, calm - even) * scattered_tail
    return retention * tail


@kernel
def region_survival(
    machine: MachineRow, work: Work, target: int, age_s: float
) -> tuple[float, float]:
    """S_x(τ) under LRU, and what the policy's retention adds for lines that are used cyclically."""
    regions, knots, policy = work.regions, work.knots, work.status[0].policy
    own = regions[target]
    own_lines, own.departed = distance_at(knots, own, target, age_s)
    tail = _count_younger(machine, policy, own, own_lines)
    alone, all_lines = 1 - own.counts[own.ways], own_lines
    for at in range(own.first_step, own.end_step):
        step = work.steps[at]
        if not step.checks:  # each other region is the source of exactly one join
            other = regions[step.source]
            lines, other.departed = distance_at(knots, other, step.source, age_s)
            _count_younger(machine, policy, other, lines)
            all_lines += lines
    for at in range(own.first_step, own.end_step):
        step = work.steps[at]
        into, other = regions[step.into], regions[step.source]
        if not step.checks:
            join_counts(into.counts, into.top, other.counts, other.top, step.ways)
            into.top = step.ways
        else:
            into.counts[step.ways] = 0.0
            if other.departed > 0:
                visitors = other.departed / machine.llc_sets
                into.counts[step.ways - 1] *= visitor_factor(step.ways, visitors)
    alive = 0.0
    for k in range(own.top):
        alive += own.counts[k]
    alive = min(1.0, alive)
    if policy == ESTIMATE and all_lines > own_lines > 0:
        # Retention also saves most lines of a set that a few strangers tip over.
        kept = machine.retention * own.calm_lines / own.held_lines * (own.ways - 1) / (own.ways + 1)
        tail += kept * own_lines / all_lines * max(0.0, alone - alive)
    return alive, min(tail, 1 - alive)
