"""From the classes' distributions to each workload's hits, misses and memory traffic."""

import math

from dcamodel.model.kernel import kernel
from dcamodel.model.kernel.classes import PAGE_LINES, is_uncontended, set_group_end
from dcamodel.model.kernel.fixed_point import solve_set_group
from dcamodel.model.kernel.private_cache import l2_lines
from dcamodel.model.kernel.regions import region_survival
from dcamodel.model.kernel.reuse import distance_at
from dcamodel.model.kernel.tables import (
    ANY_WRITE_HIT,
    CONSUMED,
    IN_L2_CLEAN,
    IN_L2_DIRTY,
    IN_LLC,
    IN_MEMORY,
    L2_MISS,
    LLC_MISS,
    MAX_KNOTS,
    MEMORY_READ,
    MEMORY_WRITE,
    METRIC_COUNT,
    NONE,
    PREMATURE,
    READ_HIT,
    TOUCH_HIT,
    WRITE_HIT,
    Inputs,
    LineClass,
    MachineRow,
    Tally,
    Work,
)
from dcamodel.model.kernel.transitions import (
    BYPASS_WRITE,
    CPU_WRITE,
    L2,
    L2_CLEAN,
    MEMORY,
    SHARED_COPIED,
    STATES,
)
from dcamodel.spec.units import LINE_BYTES

_FOOTPRINT_STEPS = 32


@kernel
def tally_of(work: Work, workload: int, policy: int) -> Tally:
    return work.tallies[3 * workload + policy]


@kernel
def _count(tally: Tally, metric: int, per_s: float, chance: float) -> None:
    tally.counted[metric] += per_s * chance
    tally.out_of[metric] += per_s


@kernel
def _in_chain(line: LineClass) -> float:
    return line.lines_per_s / (line.lines_per_s + line.sheltered_per_s)


@kernel
def _miss_chance(machine: MachineRow, line: LineClass, at: int) -> float:
    if is_uncontended(machine, line):
        return 0.0
    if line.event[at] == BYPASS_WRITE:
        return 1.0
    return _in_chain(line) * line.arriving[at * STATES + MEMORY]


@kernel
def _count_places(found: list[float], line: LineClass, at: int, per_s: float, miss: float) -> None:
    """Where a device's access finds the line."""
    first = at * STATES
    dirty = line.arriving[first + L2]
    clean = line.arriving[first + L2_CLEAN] + line.arriving[first + SHARED_COPIED]
    if line.at_touch != NONE and (at == line.at_read or line.at_read == NONE):
        if line.event[line.at_touch] == CPU_WRITE:
            dirty += line.l2_copy_alive
        else:
            clean += line.l2_copy_alive
    dirty = min(dirty, 1 - miss)
    clean = min(clean, 1 - miss - dirty)
    found[IN_L2_DIRTY] += per_s * dirty
    found[IN_L2_CLEAN] += per_s * clean
    found[IN_LLC] += per_s * (1 - miss - dirty - clean)
    found[IN_MEMORY] += per_s * miss


@kernel
def _count_class(machine: MachineRow, work: Work, line: LineClass, sets_share: float) -> None:
    tally = tally_of(work, line.workload, work.status[0].policy)
    per_s = sets_share * line.cores * (line.lines_per_s + line.sheltered_per_s)
    bytes_per_s = per_s * LINE_BYTES

    # Memory is written when a dirty line is evicted, and read for every miss but a full write.
    written_back = premature = 0.0
    for row in range(line.first_stay[0], line.first_stay[line.events]):
        stay = work.stays[row]
        evicted = _in_chain(line) * stay.dirty * stay.share * stay.weight * (1 - stay.alive)
        written_back += evicted * stay.ends
        premature += evicted * stay.premature
    if line.at_write != NONE or (line.at_touch != NONE and line.event[line.at_touch] == CPU_WRITE):
        _count(tally, MEMORY_WRITE, bytes_per_s, written_back)

    if line.at_write != NONE:
        miss = _miss_chance(machine, line, line.at_write)
        _count(tally, WRITE_HIT, per_s * line.counted_share, 1 - miss)
        _count(tally, ANY_WRITE_HIT, per_s, 1 - miss)
        _count(tally, MEMORY_READ, bytes_per_s * line.partial_share, miss)
        _count(tally, PREMATURE, per_s, premature)
        _count(tally, CONSUMED, per_s, max(0.0, written_back - premature))
        partial_per_s = per_s * line.partial_share
        _count_places(tally.write_found, line, line.at_write, per_s - partial_per_s, miss)
        _count_places(tally.partial_write_found, line, line.at_write, partial_per_s, miss)
        if line.event[line.at_write] == BYPASS_WRITE:
            tally.counted[MEMORY_WRITE] += bytes_per_s * miss
    if line.at_read != NONE:
        miss = _miss_chance(machine, line, line.at_read)
        _count(tally, READ_HIT, per_s, 1 - miss)
        _count(tally, MEMORY_READ, bytes_per_s, miss)
        _count_places(tally.read_found, line, line.at_read, per_s, miss)
    if line.at_touch != NONE:
        miss = _miss_chance(machine, line, line.at_touch)
        _count(tally, MEMORY_READ, bytes_per_s, miss)
        if line.first_offset != NONE:
            _count(tally, TOUCH_HIT, per_s, 1 - miss)
        if line.demanded:
            first = line.at_touch * STATES
            in_l2 = line.arriving[first + L2] + line.arriving[first + L2_CLEAN]
            l2_miss = max(miss, _in_chain(line) * (1 - in_l2))
            _count(tally, L2_MISS, per_s, l2_miss)
            tally.counted[LLC_MISS] += per_s * miss
            tally.out_of[LLC_MISS] += per_s * l2_miss
            work.cores[line.core].misses_per_s += per_s / line.cores * miss


@kernel
def _count_footprints(machine: MachineRow, work: Work, sets_share: float) -> None:
    """A region holds ∫ S(τ) dT(τ) lines."""
    status = work.status[0]
    for index in range(status.regions):
        region = work.regions[index]
        resident = lines = 0.0
        for step in range(_FOOTPRINT_STEPS if region.knots else 0):
            longest_s = work.knots[index * MAX_KNOTS + region.knots - 1].age_s
            age_s = longest_s * 0.7 ** (_FOOTPRINT_STEPS - 1 - step)
            alive, retained = region_survival(machine, work, index, 0.85 * age_s)
            more, _ = distance_at(work.knots, region, index, age_s)
            resident += (alive + retained) * (more - lines)
            lines = more
        region.demand_lines += sets_share * lines
        region.resident_lines += sets_share * min(resident, region.ways * machine.llc_sets)
    for index in range(status.classes):
        line = work.classes[index]
        if index == line.first_sibling:
            wanted = l2_lines(machine, work.classes, index, math.inf)
            held = min(wanted, machine.l2_sets * machine.l2_ways)
            tally_of(work, line.workload, status.policy).l2_lines += sets_share * line.cores * held


@kernel
def solve_policy(inputs: Inputs, work: Work, policy: int, with_footprints: bool) -> None:
    """Solve every group of sets under one policy, and fill its tallies."""
    machine, status = inputs.machine[0], work.status[0]
    status.policy, status.regions = policy, 0
    for index in range(status.workloads):
        workload, tally = inputs.workloads[index], tally_of(work, index, policy)
        for metric in range(METRIC_COUNT):
            tally.counted[metric] = tally.out_of[metric] = 0.0
        for place in range(IN_MEMORY + 1):
            tally.write_found[place] = tally.partial_write_found[place] = 0.0
            tally.read_found[place] = 0.0
        tally.l2_lines = 0.0
        for core in range(workload.first_core, workload.first_core + workload.core_rows):
            work.cores[core].misses_per_s = 0.0
    group = 0
    while group < PAGE_LINES:
        end = set_group_end(inputs, work, group)
        solve_set_group(inputs, work, group)
        sets_share = (end - group) / PAGE_LINES
        for index in range(status.classes):
            _count_class(machine, work, work.classes[index], sets_share)
        if with_footprints:
            _count_footprints(machine, work, sets_share)
        group = end
