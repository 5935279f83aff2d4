"""Making and maintaining a cache level's slots, between the kernel's runs."""

from typing import Any

import numpy as np

from dcamodel.sim.kernel import records
from dcamodel.sim.kernel.codes import QLRU, RRIP
from dcamodel.sim.kernel.records import EMPTY, LINE_MASK, RANK_SHIFT, WAY_SHIFT, Level, Records
from dcamodel.sim.options import POLICIES

HUGE_PAGE_BYTES = 2 << 20


def zeros(count: int, dtype: np.dtype[Any]) -> Records:
    """An array for random access. A large one starts on a huge page, to spare the host's TLB."""
    size_bytes = count * dtype.itemsize
    if size_bytes < HUGE_PAGE_BYTES // 4:
        return np.zeros(count, dtype)
    # On Linux, numpy asks for huge pages for any allocation of two or more.
    raw = np.zeros(size_bytes + 2 * HUGE_PAGE_BYTES, np.uint8)
    start = -raw.ctypes.data % HUGE_PAGE_BYTES
    return raw[start : start + size_bytes].view(dtype)


def empty_level(sets: int, ways: int, policy: str, random: np.random.Generator) -> Level:
    level = Level(np.zeros((0, ways), records.SLOT), np.zeros(1, records.POLICY))
    level.policy["kind"] = POLICIES[policy]
    level.policy["random_state"] = random.integers(1 << 63)
    return with_sets(level, sets)


def with_sets(level: Level, sets: int) -> Level:
    """The level with empty sets added, up to `sets`."""
    kept, ways = level.slots.shape
    slots = zeros(sets * ways, records.SLOT).reshape(sets, ways)
    slots[:kept] = level.slots
    slots[kept:] = EMPTY << RANK_SHIFT | np.arange(ways) << WAY_SHIFT
    return level._replace(slots=slots)


def held_lines(level: Level) -> Records:
    return np.asarray(level.slots[level.slots >> RANK_SHIFT != EMPTY] & LINE_MASK)


def renumber_lines(level: Level, sets: Records, ways: Records, numbers: Records) -> None:
    level.slots[sets, ways] = level.slots[sets, ways] & ~LINE_MASK | numbers


def restart_clock(level: Level) -> None:
    """Replace ranks by their order within each set, which changes no later choice of victim."""
    if level.policy["kind"] in (RRIP, QLRU):  # their ranks are not times
        return
    slots = level.slots
    order = slots.argsort(axis=1).argsort(axis=1)
    ranks = np.where(slots >> RANK_SHIFT == EMPTY, EMPTY, order)
    slots[:] = ranks << RANK_SHIFT | slots & ((1 << RANK_SHIFT) - 1)
    level.policy["clock"] = slots.shape[1]
