"""The kernel's data: arrays of records, which Python builds and the kernel updates in place."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Record = Any  # one element of a structured array
Records = NDArray[Any]


def _record(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


# Every line that a workload can access has a record, so a lookup needs no search of tags.
LINE = _record(
    llc_set="u4",
    l2_set="u4",  # numbered through all cores' L2s
    owner="u2",  # which table of rules governs it
    slice_delay_ps="i2",  # its slice's latency from its core, less the mean over slices
    llc_way="u1",
    l2_way="u1",
    state="u1",
)

# A slot is one integer: rank, way and line, from the top. So a set's least slot names the victim.
SLOT = np.dtype(np.int64)
RANK_SHIFT, WAY_SHIFT = 37, 32
WAY_MASK, LINE_MASK = (1 << RANK_SHIFT - WAY_SHIFT) - 1, (1 << WAY_SHIFT) - 1
EMPTY = -(1 << 63 - RANK_SHIFT)  # the rank of a slot with no line
CLOCK_LIMIT = -EMPTY // 2  # past this, ranks are renumbered before they can overflow
POLICY = _record(kind="i8", clock="i8", duel_score="i8", random_state="u8")

RULE = _record(
    fired="i8",
    slice_delay_ps="i8",
    actions="u2",
    next_state="u1",
    first_way="u1",  # the LLC ways that the rule allocates in
    end_way="u1",
)

ACCESS = _record(event="u4", first_line="u4", lines="u4")


class Level(NamedTuple):
    slots: Records  # SLOT by set and way
    policy: Records  # one POLICY


class Cache(NamedTuple):
    lines: Records
    rules: Records  # RULE by owner, event and state
    l2: Level
    llc: Level


CORE_SETTINGS = {
    "kind": "i8",
    "workload": "i8",
    "interval_s": "f8",  # between packets, or between steps of `step_lines`
    "cpu_event": "i8",
    "step_lines": "i8",
    # I/O buffers.
    "first_buffer_line": "i8",
    "buffer_pitch": "i8",  # line numbers from one buffer to the next
    "buffers": "i8",
    "first_turn": "i8",
    "touched_lines": "i8",
    "receives": "?",
    "sends": "?",
    "sweeps": "?",
    "touch_lag": "i8",  # turns from a write (with timed queues, a poll) to the touch
    "send_lag": "i8",  # and to the NIC's read
    "shuffle_window": "i8",
    "first_size": "i8",
    "sizes": "i8",
    "block_bytes": "i8",
    # Other memory.
    "first_data_line": "i8",
    "data_lines": "i8",
    "data_lines_per_packet": "f8",
    # Timed queues.
    "ring": "i8",
    "arrivals": "i8",
    "burst": "i8",
    "batch": "i8",
    "cost_s": "f8",
    "batch_cost_s": "f8",
    "stall_s": "f8",
    "stall_every_s": "f8",
    "stall_phase_s": "f8",
    "miss_overlap": "f8",
}
CORE_PROGRESS = {
    "random_state": "u8",
    "next_arrival_s": "f8",
    "next_work_s": "f8",
    "written": "i8",  # packets or lines so far
    "served": "i8",
    "released": "i8",
    "batch_left": "i8",
    "burst_left": "i8",
    "data_credit": "f8",
    "queue_seen_s": "f8",
}
CORE = _record(**CORE_SETTINGS, **CORE_PROGRESS)

# All of a core's queues are first in, first out, so its buffers form one cycle of turns.
TURN = _record(buffer="u4", lines="u4", arrived_s="f8")
SIZE = _record(cumulative="f8", size_bytes="i8")
DUE = _record(time_s="f8", core="i8")

TOTALS = _record(
    packets="f8",  # accepted
    dropped="f8",
    inbound_bytes="f8",
    completed="f8",
    latency_sum_s="f8",
    queue_packet_s="f8",  # ring occupancy, integrated over time and summed over cores
)
SHORTEST_LATENCY_S = 1e-9
LATENCY_BINS_PER_OCTAVE = 32
LATENCY_BINS = 48 * LATENCY_BINS_PER_OCTAVE

DRAM = _record(
    peak_lines_per_s="f8",
    idle_latency_s="f8",
    llc_latency_s="f8",
    utilisation="f8",
    sampled_s="f8",
    lines_since_sample="i8",
)


class Traffic(NamedTuple):
    cores: Records
    turns: Records
    sizes: Records
    due: Records  # a heap of the cores, soonest first
    accesses: Records  # scratch space for one step's accesses
    totals: Records  # by workload
    latencies: Records  # a histogram by workload
    dram: Records  # one DRAM
