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
    llc_set="u4",  # numbered through all sockets' LLCs
    l2_set="u4",  # and through all L2s
    owner="u2",  # the pool whose rules evict it
    slice_delay_ps="i2",  # its slice's latency from its core, less the mean over slices
    llc_way="u1",
    l2_way="u1",
    state="u1",
    holders="u1",  # of a shared line: bit n is set if L2 n, n + 8 and so on may have a copy
)

# A slot is one integer: rank, way and line, from the top. So a set's least slot names the victim.
SLOT = np.dtype(np.int64)
RANK_SHIFT, WAY_SHIFT = 37, 32
WAY_MASK, LINE_MASK = (1 << RANK_SHIFT - WAY_SHIFT) - 1, (1 << WAY_SHIFT) - 1
CLOCK_LIMIT = 1 << 62 - RANK_SHIFT  # past this, ranks are renumbered before they can overflow
POLICY = _record(
    kind="i8",
    sets_each="i8",  # in one core's L2, or one socket's LLC
    clock="i8",
    duel_score="i8",
    random_state="u8",
    spare_decay="f8",  # the chance that a line in the spare way is gone by its next write
)

RULE = _record(
    fired="i8",
    slice_delay_ps="i8",
    actions="u4",
    escape_chance="f4",
    tallies="u4",  # a bit for each count that a firing adds to
    first_set="u4",  # the socket and the ways that the rule allocates in
    ways="u4",  # as a mask, and then as a range
    first_way="u1",
    end_way="u1",
    next_state="u1",
    owner="u2",  # the pool that it counts for
)

ACCESS = _record(row="u4", first_line="u4", lines="u4", ahead="u4")
FILL = _record(index="u4", first_way="u1", end_way="u1")
LOOKAHEAD = 256


class Level(NamedTuple):
    slots: Records  # SLOT by set and way
    empty: Records  # by set, a bit for each way that has no line, whatever its slot says
    policy: Records  # one POLICY
    expected: Records  # scratch space for LOOKAHEAD fills
    plain: bool = False  # set by `run_plain_until` alone


class Cache(NamedTuple):
    lines: Records
    rules: Records  # RULE by an access's row, and state
    evictions: Records  # RULE by owner, level and state
    l2: Level
    llc: Level


# A tick is one packet, or one line of a block or of a neighbour's demand.
CORE_SETTINGS = {
    "workload": "i8",
    "l2": "i8",
    "interval_s": "f8",  # between arrivals
    "ticks_at_once": "i8",
    "stage_bounds": "4i8",  # its stages on arrival, on service and on handover lie between these
    "slows_down": "?",
    "miss_overlap": "f8",
    # A neighbour, which goes no faster than its misses and its bandwidth limit let it.
    "paced": "?",
    "dirties": "?",  # each line that it misses is written back in time
    "dram_line_s": "f8",  # under its limit, the time that each line to or from DRAM costs
    # Timed queues.
    "ring": "i8",  # 0 if the queues are fixed
    "first_arrival": "i8",
    "arrivals": "i8",
    "burst": "i8",
    "batch": "i8",
    "cost_s": "f8",
    "batch_cost_s": "f8",
    "stall_s": "f8",
    "stall_every_s": "f8",
    "stall_phase_s": "f8",
}
CORE_PROGRESS = {
    "random_state": "u8",
    "next_arrival_s": "f8",
    "next_work_s": "f8",
    "arrived": "i8",  # ticks so far
    "served": "i8",
    "released": "i8",
    "batch_left": "i8",
    "burst_left": "i8",
    "queue_seen_s": "f8",
    "paid_until_s": "f8",  # when a neighbour's misses so far will be over
}
CORE = _record(**CORE_SETTINGS, **CORE_PROGRESS)

# A stage takes one step of a pool's life cycle, for each of its buffers in turn.
STAGE_SETTINGS = {
    "row": "i8",  # of rules; a device's write has two more, for a partial line and a short packet
    "first": "i8",  # the lines of a buffer that it reaches
    "end": "i8",
    "device_write": "?",
    "inbound": "?",
    "starts": "?",  # it chooses the buffer and the size, for the later stages too
    "pace": "f8",  # buffers in each tick, or lines if it goes line by line
    "sweep_every": "f8",  # ticks from one buffer to the next if it goes line by line, or 0
    # The pool.
    "first_line": "i8",
    "pitch": "i8",  # line numbers from one buffer to the next
    "ahead": "i8",  # the pitch if buffers are used in that order, or else 0; only for prefetching
    "buffers": "i8",  # and so turns in a cycle
    "random": "?",
    "first_turn": "i8",  # NO_TURNS if every use is alike, so that none need be remembered
    "free_buffers": "i8",
    "shuffle_window": "i8",
    "first_size": "i8",
    "sizes": "i8",
}
STAGE_PROGRESS = {"waits_until": "f8", "credit": "f8", "turn": "i8", "offset": "i8"}
STAGE = _record(**STAGE_SETTINGS, **STAGE_PROGRESS)

# All of a pool's queues are first in, first out, so its uses form one cycle of turns.
TURN = _record(buffer="u4", size_bytes="u4")
NO_TURNS = -1
SIZE = _record(cumulative="f8", size_bytes="i8")
DUE = _record(time_s="f8", core="i8")

TOTALS = _record(
    ticks="f8",  # accepted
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
    most_load="f8",  # fields, as cached machine code would keep the old value of a constant
    queueing="f8",
    queueing_power="i8",
    utilisation="f8",
    sampled_s="f8",
    lines_since_sample="i8",
)


class Traffic(NamedTuple):
    cores: Records
    stages: Records
    turns: Records
    arrived_s: Records  # for each slot of each timed ring
    sizes: Records
    due: Records  # a tournament: n is the sooner of 2n and 2n + 1, and the cores are its leaves
    accesses: Records  # scratch space for one step's accesses
    totals: Records  # by workload
    latencies: Records  # a histogram by workload
    dram: Records  # one DRAM
