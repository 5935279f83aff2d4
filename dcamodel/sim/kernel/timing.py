"""Timed queues: arrivals, polling in batches, stalls, and DRAM latency under load."""

import math

from dcamodel.sim.kernel import codes
from dcamodel.sim.kernel.draws import uniform
from dcamodel.sim.kernel.records import (
    LATENCY_BINS,
    LATENCY_BINS_PER_OCTAVE,
    SHORTEST_LATENCY_S,
    Record,
    Traffic,
)
from dcamodel.sim.kernel.streams import finish_packet, start_packet, touch_packet, turn_of
from dcamodel.spec.jit import inlined

MAX_UTILISATION = 0.95
DRAM_SAMPLE_S = 5e-6
DRAM_AVERAGING_S = 100e-6


def loaded_latency_s(idle_latency_s: float, utilisation: float) -> float:
    """DRAM latency when its channels are an M/D/1 queue."""
    busy = min(utilisation, MAX_UTILISATION)
    return idle_latency_s * (1 + busy / (2 * (1 - busy)))


_loaded_latency_s = inlined(loaded_latency_s)


@inlined
def arrive(traffic: Traffic, core: Record) -> int:
    """A packet reaches the ring, or is dropped. Returns the number of accesses."""
    now_s, in_ring, count = core.next_arrival_s, core.written - core.released, 0
    if in_ring >= core.ring:
        traffic.totals[core.workload].dropped += 1
    else:
        note_queue(traffic, core, now_s)
        count = start_packet(traffic, core, core.buffers - core.send_lag - in_ring, 0)
        if core.next_work_s == math.inf:
            core.next_work_s = done_at(core, now_s, 0.0)
    core.burst_left -= 1
    if core.burst_left <= 0:
        core.burst_left = core.burst
        gap = 1.0 if core.arrivals == codes.UNIFORM else -math.log(1 - uniform(core))
        core.next_arrival_s += gap * core.burst * core.interval_s
    return count


@inlined
def serve(traffic: Traffic, core: Record) -> int:
    """Start on the batch's next packet. `charge` follows, once its misses are known."""
    core.batch_left -= 1
    core.served += 1
    return touch_packet(traffic, core, core.served - 1 - core.touch_lag, 0)


@inlined
def charge(dram: Record, core: Record, misses: int, slice_delay_ps: int) -> None:
    miss_s = _loaded_latency_s(dram.idle_latency_s, dram.utilisation) - dram.llc_latency_s
    waiting_s = (misses * max(miss_s, 0.0) + slice_delay_ps * 1e-12) / core.miss_overlap
    core.next_work_s = done_at(core, core.next_work_s, max(core.cost_s + waiting_s, 0.0))


@inlined
def release_and_poll(traffic: Traffic, core: Record) -> int:
    """Hand on the batch just served, and take the next. Returns the number of accesses."""
    now_s, count = core.next_work_s, 0
    note_queue(traffic, core, now_s)
    for packet in range(core.released, core.served):
        _note_latency(traffic, core.workload, now_s - turn_of(traffic, core, packet).arrived_s)
        count = finish_packet(traffic, core, packet - core.send_lag, count)
    core.released = core.served
    core.batch_left = min(core.batch, core.written - core.served)
    core.next_work_s = done_at(core, now_s, core.batch_cost_s) if core.batch_left else math.inf
    return count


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
    traffic.totals[core.workload].queue_packet_s += (core.written - core.released) * elapsed_s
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
