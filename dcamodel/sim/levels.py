"""Making and maintaining a cache level's slots, between the kernel's runs."""

from typing import Any

import numpy as np

from dcamodel.sim.kernel import records
from dcamodel.sim.kernel.codes import OLD_RANK, QLRU, RRIP, XEON
from dcamodel.sim.kernel.records import LINE_MASK, RANK_SHIFT, Level, Records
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


def empty_level(sets_each: int, ways: int, policy: str, random: np.random.Generator) -> Level:
    level = Level(
        slots=np.zeros((0, ways), records.SLOT),
        empty=np.zeros(0, np.uint32),
        policy=np.zeros(1, records.POLICY),
        expected=np.zeros(records.LOOKAHEAD, records.FILL),
    )
    level.policy["kind"], level.policy["sets_each"] = POLICIES[policy], sets_each
    level.policy["random_state"] = random.integers(1 << 63)
    return level


def with_caches(level: Level, count: int) -> Level:
    """The level with empty caches added, up to `count` L2s or sockets."""
    (kept, ways), sets = level.slots.shape, count * int(level.policy["sets_each"][0])
    if sets <= kept:
        return level
    slots = zeros(sets * ways, records.SLOT).reshape(sets, ways)
    slots[:kept] = level.slots
    empty = np.full(sets, (1 << ways) - 1, np.uint32)
    empty[:kept] = level.empty
    return level._replace(slots=slots, empty=empty)


def held_slots(level: Level) -> Records:
    """Whether each slot has a line, by set and way."""
    bits = np.uint32(1) << np.arange(level.slots.shape[1], dtype=np.uint32)
    return np.asarray(level.empty[:, np.newaxis] & bits == 0)


def held_lines(level: Level) -> Records:
    return np.asarray(level.slots[held_slots(level)] & LINE_MASK)


def renumber_lines(level: Level, new_numbers: Records) -> None:
    held = held_slots(level)
    level.slots[held] = level.slots[held] & ~LINE_MASK | new_numbers[held_lines(level)]


def restart_clock(level: Level) -> None:
    """Replace ranks by their order within each set, which changes no later choice of victim."""
    if level.policy["kind"] in (RRIP, QLRU):  # their ranks are not times
        return
    slots = level.slots
    ranks = slots >> RANK_SHIFT
    kept = (ranks == OLD_RANK) & (level.policy["kind"] == XEON)
    ranks = np.where(kept, ranks, 1 + slots.argsort(axis=1).argsort(axis=1))
    slots[:] = ranks << RANK_SHIFT | slots & ((1 << RANK_SHIFT) - 1)
    level.policy["clock"] = slots.shape[1]
