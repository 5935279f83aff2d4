"""One core's L2. It depends on no unknown, so it is solved before the iteration."""

import math

from dcamodel.model.kernel import kernel
from dcamodel.model.kernel.classes import is_uncontended
from dcamodel.model.kernel.survival import survival
from dcamodel.model.kernel.tables import (
    BIP,
    EVICTION_BINS,
    MAX_GAP_BINS,
    NONE,
    LineClass,
    MachineRow,
    Status,
    Work,
)

_BIN_GROWTH = 1.3
_FINEST_BIN = 1 / 128  # of the mean gap
_LAST_BIN_CHANCE = 1e-4


@kernel
def bin_gaps(status: Status, use_chance: float) -> None:
    """Bin π_k = d(1 − d)^k, the chance of sitting out k laps, each bin at its mean k."""
    status.gap_bins = 0
    log_skip = math.log1p(-min(use_chance, 1 - 1e-12))
    odds = (1 - use_chance) / use_chance
    first, reached = 0.0, 1.0
    while reached > _LAST_BIN_CHANCE and status.gap_bins < MAX_GAP_BINS - 1:
        width = max(1.0, (first * (_BIN_GROWTH - 1)) // 1, _FINEST_BIN // use_chance)
        inside = -math.expm1(width * log_skip)
        status.gap_chance[status.gap_bins] = reached * inside
        into_bin = odds - width * (1 - inside) / inside if width > 1 else 0.0
        status.gap_laps[status.gap_bins] = first + into_bin
        status.gap_bins += 1
        first += width
        reached *= 1 - inside
    status.gap_chance[status.gap_bins - 1] += reached


@kernel
def _mean_held_s(line: LineClass, age_s: float) -> float:
    """Σ_k π_k·min(age, H + k·lap), in closed form."""
    if age_s <= line.l2_stay_s or not line.l2_skips_laps or line.use_chance > 1 - 1e-12:
        return min(age_s, line.l2_stay_s)
    laps = min((age_s - line.l2_stay_s) / line.lap_s, 1e18)
    whole = laps // 1
    used_by_then = -math.expm1(whole * math.log1p(-line.use_chance))
    waited = used_by_then / line.use_chance + (laps - whole) * (1 - used_by_then)
    return line.l2_stay_s + line.lap_s * (1 - line.use_chance) * waited


@kernel
def l2_lines(machine: MachineRow, classes: list[LineClass], index: int, age_s: float) -> float:
    """T_L2: the lines that the core of class `index` brings in within `age_s`, and still wants."""
    lines = 0.0
    for sibling in range(classes[index].first_sibling, classes[index].end_sibling):
        line = classes[sibling]
        if line.at_touch != NONE and not is_uncontended(machine, line):
            lines += line.lines_per_s * _mean_held_s(line, age_s)
    return lines


@kernel
def _alive(machine: MachineRow, status: Status, lines: float, random: bool) -> float:
    # Under uniform random use every policy keeps as much as LRU does.
    retention = 1.0 if status.policy == BIP and not random else 0.0
    return survival(status.counts, lines, machine.l2_ways, machine.l2_sets, retention)


@kernel
def l2_alive(machine: MachineRow, work: Work, index: int, age_s: float) -> float:
    """S_L2 for a line of class `index`."""
    lines = l2_lines(machine, work.classes, index, age_s)
    return _alive(machine, work.status[0], lines, work.classes[index].random)


@kernel
def bin_evictions(machine: MachineRow, work: Work, index: int) -> None:
    """Bin the age at which a line leaves L2 (Eq 4), in equal steps of T_L2."""
    line, status = work.classes[index], work.status[0]
    spread = math.sqrt(machine.l2_ways)
    most = machine.l2_sets * (machine.l2_ways + 5 * spread)
    most = min(most, l2_lines(machine, work.classes, index, math.inf))
    least = min(machine.l2_sets * max(0.0, machine.l2_ways - 2.5 * spread), 0.6 * most)
    width = (most - least) / EVICTION_BINS
    age_s = 1e-12
    for slot in range(EVICTION_BINS):
        start = least + slot * width
        status.alive_at_bin[slot] = _alive(machine, status, start, line.random) if slot else 1.0
        # T_L2 is concave, so this approaches the bin's middle from below.
        for _ in range(40):
            ratio = (start + width / 2) / l2_lines(machine, work.classes, index, age_s)
            age_s *= ratio
            if ratio < 1.001:
                break
        status.bin_age_s[slot] = age_s
    status.alive_at_bin[EVICTION_BINS] = 0.0


@kernel
def evicted_in_bin(status: Status, slot: int, alive_at_end: float) -> float:
    """e(u): the chance of leaving L2 in this bin, for a stay that survives with `alive_at_end`."""
    return max(0.0, status.alive_at_bin[slot] - max(status.alive_at_bin[slot + 1], alive_at_end))


@kernel
def random_l2_miss(machine: MachineRow, work: Work, index: int) -> float:
    """Σ_u e(u)·exp(−u/gap): the chance that a randomly used line leaves L2 before its next use."""
    line, status = work.classes[index], work.status[0]
    bin_evictions(machine, work, index)
    alive_for_good = l2_alive(machine, work, index, math.inf)
    missed = 0.0
    for slot in range(EVICTION_BINS):
        unused = math.exp(-status.bin_age_s[slot] * line.use_chance / line.lap_s)
        missed += evicted_in_bin(status, slot, alive_for_good) * unused
    return missed


@kernel
def filter_through_l2(machine: MachineRow, work: Work) -> None:
    """An inclusive LLC sees only the L2 misses of a working set."""
    for index in range(work.status[0].classes):
        line = work.classes[index]
        if line.random:
            line.l2_copy_alive = 1 - random_l2_miss(machine, work, index)
        elif line.at_touch != NONE:
            line.l2_copy_alive = l2_alive(machine, work, index, line.l2_stay_s)
    for index in range(work.status[0].classes):
        line = work.classes[index]
        if line.at_last_use == NONE:
            missed = max(1e-9, 1 - line.l2_copy_alive)
            line.sheltered_per_s = line.lines_per_s * (1 - missed)
            line.lines_per_s *= missed
            if line.random:  # the same lines, each seen less often
                line.lap_s = line.wait_s[0] = line.l2_stay_s = line.lap_s / missed
