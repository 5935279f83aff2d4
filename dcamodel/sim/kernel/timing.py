"""Timed queues: arrivals, polling in batches, stalls, and DRAM latency under load."""

import math

from dcamodel.sim.kernel import codes
from dcamodel.sim.kernel.jit import inlined
from dcamodel.sim.kernel.primitives import uniform
from dcamodel.sim.kernel.records import (
    LATENCY_BINS,
    LATENCY_BINS_PER_OCTAVE,
    SHORTEST_LATENCY_S,
    Record,
    Traffic,
)

DRAM_SAMPLE_S = 5e-6
DRAM_AVERAGING_S = 100e-6
SAVED_STEPS = 32  # the spare time that a neighbour keeps, so that only a run of misses slows it


@inlined
def arrive(traffic: Traffic, core: Record) -> None:
    """A packet reaches the ring, or is dropped."""
    now_s = core.next_arrival_s
    if core.arrived - core.released >= core.ring:
        traffic.totals[core.workload].dropped += 1
        return
    note_queue(traffic, core, now_s)
    traffic.arrived_s[core.first_arrival + core.arrived % core.ring] = now_s
    traffic.totals[core.workload].ticks += 1
    core.arrived += 1
    if core.next_work_s == math.inf:
        core.next_work_s = done_at(core, now_s, 0.0)


@inlined
def await_next_packet(core: Record) -> None:
    core.burst_left -= 1
    if core.burst_left <= 0:
        core.burst_left = core.burst
        gap = 1.0 if core.arrivals == codes.UNIFORM else -math.log(1 - uniform(core))
        core.next_arrival_s += gap * core.burst * core.interval_s


@inlined
def _latency_s(dram: Record) -> float:
    """By the law of `spec/machine/dram.py`."""
    load = min(dram.utilisation, dram.most_load)
    return float(dram.idle_latency_s * (1 + dram.queueing * load**dram.queueing_power / (1 - load)))


@inlined
def keep_pace(dram: Record, core: Record, now_s: float, misses: int, reads: int) -> None:
    """Put off a neighbour's next step until its misses are over, and its limit allows it."""
    missing_s = misses * _latency_s(dram) / core.miss_overlap
    limited_s = (reads + misses * core.dirties) * core.dram_line_s
    earliest_s = now_s - SAVED_STEPS * core.interval_s
    core.paid_until_s = max(core.paid_until_s, earliest_s) + max(missing_s, limited_s)
    core.next_arrival_s = max(core.next_arrival_s, core.paid_until_s)


@inlined
def waiting_s(dram: Record, core: Record, misses: int, slice_delay_ps: int) -> float:
    """What misses add to the time that hits would take."""
    miss_s = _latency_s(dram) - dram.llc_latency_s
    return float((misses * max(miss_s, 0.0) + slice_delay_ps * 1e-12) / core.miss_overlap)


@inlined
def release_and_poll(traffic: Traffic, core: Record) -> None:
    """Hand on the batch just served, and take the next."""
    now_s = core.next_work_s
    note_queue(traffic, core, now_s)
    for packet in range(core.released, core.served):
        arrived_s = traffic.arrived_s[core.first_arrival + packet % core.ring]
        _note_latency(traffic, core.workload, now_s - arrived_s)
    core.released = core.served
    core.batch_left = min(core.batch, core.arrived - core.served)
    core.next_work_s = done_at(core, now_s, core.batch_cost_s) if core.batch_left else math.inf


@inlined
def done_at(core: Record, start_s: float, work_s: float) -> float:
    """When work ends, on a core that stalls at the start of each period."""
    if core.stall_s == 0:
        return start_s + work_s
    into_period_s = (start_s + core.stall_phase_s) % core.stall_every_s
    running_s = max(into_period_s - core.stall_s, 0.0) + work_s
    later_stalls = running_s // (core.stall_every_s - core.stall_s)
    stalled_s = max(core.stall_s - into_period_s, 0.0) + later_stalls * core.stall_s
    return float(start_s + work_s + stalled_s)


@inlined
def note_queue(traffic: Traffic, core: Record, now_s: float) -> None:
    elapsed_s = now_s - core.queue_seen_s
    traffic.totals[core.workload].queue_packet_s += (core.arrived - core.released) * elapsed_s
    core.queue_seen_s = now_s


@inlined
def note_dram_traffic(dram: Record, now_s: float, lines: int) -> None:
    """Keep a moving average of how busy the memory channels are."""
    dram.lines_since_sample += lines
    elapsed_s = now_s - dram.sampled_s
    if elapsed_s >= DRAM_SAMPLE_S:
        latest = dram.lines_since_sample / (elapsed_s * dram.peak_lines_per_s)
        dram.utilisation += (latest - dram.utilisation) * -math.expm1(-elapsed_s / DRAM_AVERAGING_S)
        dram.sampled_s, dram.lines_since_sample = now_s, 0


@inlined
def _note_latency(traffic: Traffic, workload: int, latency_s: float) -> None:
    totals = traffic.totals[workload]
    totals.completed += 1
    totals.latency_sum_s += latency_s
    octaves = math.log2(max(latency_s / SHORTEST_LATENCY_S, 1.0))
    traffic.latencies[workload, min(int(octaves * LATENCY_BINS_PER_OCTAVE), LATENCY_BINS - 1)] += 1
