"""The coherence rules: for each event and each place where a line can be, what happens.

The kernel does nothing but look these rows up, and every counter is a sum of their firings.
`NON_INCLUSIVE` and `INCLUSIVE` are whole protocols. The other tables replace some of their rows.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from dcamodel.sim.kernel import codes
from dcamodel.sim.kernel.codes import (
    CLEAN,
    CPU_READ,
    CPU_WRITE,
    DEVICE_READ,
    DEVICE_WRITE,
    DROP_L2,
    DROP_LLC,
    FROM_SLICE,
    HIT,
    L2_EVICTION,
    LLC_EVICTION,
    MISS,
    READ_MEMORY,
    REFRESH_L2,
    REFRESH_LLC,
    RELEASE,
    SOIL,
    TO_CAT,
    TO_DDIO,
    TO_L2,
    TO_SHARED,
    WRITE_MEMORY,
)
from dcamodel.sim.kernel.records import RULE, Records
from dcamodel.spec.machine import Machine

# Where a line is.
MEMORY, L2, LLC, BOTH = 0, codes.IN_L2, codes.IN_LLC, codes.IN_L2 | codes.IN_LLC
NOTHING = 0
PARTIAL_WRITES = (codes.DEVICE_TAIL_WRITE, codes.DEVICE_SHORT_WRITE)


class Row(NamedTuple):
    event: int
    place: int
    actions: int
    if_dirty: int = NOTHING  # further actions for a dirty line


Table = tuple[Row, ...]

# fmt: off
# Wang, Xu and Wu 2022 (doi:10.1145/3508042), for Skylake. For lines that no device uses, this is
# a plain victim cache. A line is in BOTH only after a row of READ_TO_SHARED.
NON_INCLUSIVE: Table = (
    Row(DEVICE_WRITE, MEMORY, MISS | TO_DDIO | SOIL),
    Row(DEVICE_WRITE, L2,     HIT | DROP_L2 | TO_DDIO | SOIL),
    Row(DEVICE_WRITE, LLC,    HIT | REFRESH_LLC | SOIL),
    Row(DEVICE_WRITE, BOTH,   HIT | DROP_L2 | REFRESH_LLC | SOIL),
    Row(DEVICE_READ,  MEMORY, MISS | READ_MEMORY),
    Row(DEVICE_READ,  L2,     HIT,     if_dirty=DROP_L2 | TO_SHARED),
    Row(DEVICE_READ,  LLC,    HIT),
    Row(DEVICE_READ,  BOTH,   HIT),
    Row(CPU_READ,     MEMORY, MISS | READ_MEMORY | TO_L2),
    Row(CPU_READ,     L2,     HIT | REFRESH_L2),
    Row(CPU_READ,     LLC,    HIT | FROM_SLICE | DROP_LLC | TO_L2),
    Row(CPU_READ,     BOTH,   HIT | REFRESH_L2),
    Row(CPU_WRITE,    MEMORY, MISS | READ_MEMORY | TO_L2 | SOIL),
    Row(CPU_WRITE,    L2,     HIT | REFRESH_L2 | SOIL),
    Row(CPU_WRITE,    LLC,    HIT | FROM_SLICE | DROP_LLC | TO_L2 | SOIL),
    Row(CPU_WRITE,    BOTH,   HIT | DROP_LLC | REFRESH_L2 | SOIL),
    Row(L2_EVICTION,  L2,     TO_CAT),
    Row(L2_EVICTION,  BOTH,   NOTHING),
    Row(LLC_EVICTION, LLC,    NOTHING, if_dirty=WRITE_MEMORY | CLEAN),
    Row(LLC_EVICTION, BOTH,   NOTHING, if_dirty=WRITE_MEMORY | CLEAN),
)

# The same paper, for Broadwell. A line is never in L2 alone, and L2 hits do not reach the LLC.
INCLUSIVE: Table = (
    Row(DEVICE_WRITE, MEMORY, MISS | TO_DDIO | SOIL),
    Row(DEVICE_WRITE, LLC,    HIT | REFRESH_LLC | SOIL),
    Row(DEVICE_WRITE, BOTH,   HIT | DROP_L2 | REFRESH_LLC | SOIL),
    Row(DEVICE_READ,  MEMORY, MISS | READ_MEMORY),
    Row(DEVICE_READ,  LLC,    HIT),
    Row(DEVICE_READ,  BOTH,   HIT | DROP_L2),
    Row(CPU_READ,     MEMORY, MISS | READ_MEMORY | TO_CAT | TO_L2),
    Row(CPU_READ,     LLC,    HIT | FROM_SLICE | REFRESH_LLC | TO_L2),
    Row(CPU_READ,     BOTH,   HIT | REFRESH_L2),
    Row(CPU_WRITE,    MEMORY, MISS | READ_MEMORY | TO_CAT | TO_L2 | SOIL),
    Row(CPU_WRITE,    LLC,    HIT | FROM_SLICE | REFRESH_LLC | TO_L2 | SOIL),
    Row(CPU_WRITE,    BOTH,   HIT | REFRESH_L2 | SOIL),
    Row(L2_EVICTION,  BOTH,   NOTHING),
    Row(LLC_EVICTION, LLC,    NOTHING, if_dirty=WRITE_MEMORY | CLEAN),
    Row(LLC_EVICTION, BOTH,   DROP_L2, if_dirty=WRITE_MEMORY | CLEAN),
)

# Park et al., ISCA 2025 (A4), section 3.1: an I/O line that a core reads stays in the LLC.
READ_TO_SHARED: Table = (
    Row(CPU_READ,     LLC,    HIT | FROM_SLICE | TO_SHARED | TO_L2),
)

# DDIO off, which is the DMA baseline of Vemmou et al., MICRO 2022 (Sweeper).
DMA: Table = (
    Row(DEVICE_WRITE, MEMORY, MISS | WRITE_MEMORY),
    Row(DEVICE_WRITE, L2,     MISS | WRITE_MEMORY | DROP_L2 | CLEAN),
    Row(DEVICE_WRITE, LLC,    MISS | WRITE_MEMORY | DROP_LLC | CLEAN),
    Row(DEVICE_WRITE, BOTH,   MISS | WRITE_MEMORY | DROP_L2 | DROP_LLC | CLEAN),
)

# Their ideal DDIO: I/O lines live in a separate, infinite cache, and never enter this one.
IDEAL: Table = (
    Row(DEVICE_WRITE, MEMORY, HIT),
    Row(DEVICE_READ,  MEMORY, HIT),
    Row(CPU_READ,     MEMORY, HIT),
    Row(CPU_WRITE,    MEMORY, HIT),
)

# Their Sweeper: a released buffer is invalidated with no write-back. Without it, nothing happens.
SWEEPER: Table = (
    Row(RELEASE,      L2,     DROP_L2 | CLEAN),
    Row(RELEASE,      LLC,    DROP_LLC | CLEAN),
    Row(RELEASE,      BOTH,   DROP_L2 | DROP_LLC | CLEAN),
)
# fmt: on


def data_table(machine: Machine) -> Table:
    """The rows for lines that no device uses."""
    return INCLUSIVE if machine.inclusive else NON_INCLUSIVE


def io_table(machine: Machine, ddio: bool) -> Table:
    """The rows for a device's buffers. A later row replaces an earlier one."""
    table = data_table(machine)
    if not machine.inclusive and machine.cpu_read_moves_to == "shared":
        table += READ_TO_SHARED
    if not ddio or not machine.ddio_ways:
        table += DMA
    if machine.ideal_ddio:
        table += IDEAL
    return table + SWEEPER if machine.sweeper else table


def compile_rules(table: Table, machine: Machine, cat_mask: int) -> Records:
    """A table as the kernel reads it: a RULE by event and state, with the ways filled in."""
    rules = _expand(table).copy()
    masks = {TO_DDIO: machine.ddio_mask, TO_SHARED: machine.shared_mask or cat_mask}
    for action, mask in (masks | {TO_CAT: cat_mask}).items():
        allocating = (rules["actions"] & action) != 0
        rules["first_way"][allocating] = mask.bit_length() - mask.bit_count()
        rules["end_way"][allocating] = mask.bit_length()
    return rules


@cache
def _expand(table: Table) -> Records:
    rows = {(row.event, row.place): row for row in table}
    rules = np.zeros((codes.EVENTS, codes.STATES), RULE)
    for event, state in np.ndindex(rules.shape):
        row = rows.get((DEVICE_WRITE if event in PARTIAL_WRITES else event, state & BOTH))
        actions = NOTHING
        if row is not None:
            actions = row.actions | (row.if_dirty if state & codes.DIRTY else NOTHING)
        if event in PARTIAL_WRITES and actions & MISS:
            actions |= READ_MEMORY  # for the rest of the line
        rules[event, state]["actions"] = actions
        rules[event, state]["next_state"] = _next_state(event, state, actions)
    return rules


def _next_state(event: int, state: int, actions: int) -> int:
    written = event == DEVICE_WRITE or event in PARTIAL_WRITES
    for bit, gained, lost in (
        (codes.IN_L2, actions & TO_L2, actions & DROP_L2 or event == L2_EVICTION),
        (codes.IN_LLC, actions & codes.TO_LLC, actions & DROP_LLC or event == LLC_EVICTION),
        (codes.DIRTY, actions & SOIL, actions & CLEAN),
        (codes.PENDING, written, event in (DEVICE_READ, RELEASE)),
    ):
        if gained:
            state |= bit
        elif lost:
            state &= ~bit
    return state
