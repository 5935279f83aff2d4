"""The kernel's entry points and its event loop, with timed queues and DRAM's latency."""

import math

from dcamodel.sim.kernel import codes, records, streams
from dcamodel.sim.kernel.cache import carry_out
from dcamodel.sim.kernel.jit import entry_point, inlined, uniform
from dcamodel.sim.kernel.records import CLOCK_LIMIT, LATENCY_BINS, Cache, Level, Record, Traffic

DRAM_SAMPLE_S = 5e-6
DRAM_AVERAGING_S = 100e-6
SAVED_STEPS = 32  # the spare time that a neighbour keeps, so that only a run of misses slows it


@entry_point
def run_until(cache: Cache, traffic: Traffic, end_s: float) -> bool:
    """Take every core's steps that are due before `end_s`, in order of time.

    Returns False if it stopped early, because the ranks must be renumbered.
    """
    return _run_until(cache, traffic, end_s)


@entry_point
def run_plain_until(cache: Cache, traffic: Traffic, end_s: float) -> bool:
    """The same for LRU on one socket, with no UNUSUAL action and no slices' delays.

    Knowing that, the compiler drops every other branch.
    """
    l2, llc = _plain(cache.l2), _plain(cache.llc)
    return _run_until(Cache(cache.lines, cache.rules, cache.evictions, l2, llc), traffic, end_s)


@inlined
def _plain(level: Level) -> Level:
    return Level(level.slots, level.empty, level.policy, level.expected, True)


@inlined
def _run_until(cache: Cache, traffic: Traffic, end_s: float) -> bool:
    for number in range(len(traffic.cores)):
        _schedule(traffic, number)
    dram, soonest = traffic.dram[0], traffic.due[1]
    while soonest.time_s < end_s:
        if max(cache.l2.policy[0].clock, cache.llc.policy[0].clock) > CLOCK_LIMIT:
            return False
        core = traffic.cores[soonest.core]
        phase, first_tick, end_tick = _begin_step(traffic, core)
        count = streams.list_accesses(traffic, core, phase, first_tick, end_tick)
        reads, writes, stalls, slice_delay_ps = carry_out(cache, traffic.accesses, count, core.l2)
        _note_dram_traffic(dram, soonest.time_s, reads + writes)
        _end_step(dram, core, phase, stalls, slice_delay_ps)
        if core.paced:
            _keep_pace(dram, core, soonest.time_s, stalls, reads)
        _schedule(traffic, soonest.core)
    for index in range(len(traffic.cores)):
        if traffic.cores[index].ring:
            _note_queue(traffic, traffic.cores[index], end_s)
    return True


@inlined
def _begin_step(traffic: Traffic, core: Record) -> tuple[int, int, int]:
    """What a core does next: which of its stages run, from which tick and up to which."""
    arrived, released = core.arrived, core.released
    if not core.ring:
        core.arrived += core.ticks_at_once
        traffic.totals[core.workload].ticks += core.ticks_at_once
        return codes.ON_TICK, arrived, core.arrived
    if core.next_arrival_s <= core.next_work_s:
        _arrive(traffic, core)
        return codes.ON_ARRIVAL, arrived, core.arrived
    if core.batch_left:
        core.batch_left -= 1
        core.served += 1
        return codes.ON_SERVICE, core.served - 1, core.served
    _release_and_poll(traffic, core)
    return codes.ON_HANDOVER, released, core.released


@inlined
def _end_step(dram: Record, core: Record, phase: int, stalls: int, slice_delay_ps: int) -> None:
    if phase == codes.ON_TICK:
        core.next_arrival_s += core.interval_s
        if core.slows_down:
            waiting_s = _waiting_s(dram, core, stalls, slice_delay_ps)
            core.next_arrival_s += max(waiting_s, -core.interval_s / 2)  # near slices save time
    elif phase == codes.ON_ARRIVAL:
        _await_next_packet(core)
    elif phase == codes.ON_SERVICE:
        work_s = max(core.cost_s + _waiting_s(dram, core, stalls, slice_delay_ps), 0.0)
        core.next_work_s = _done_at(core, core.next_work_s, work_s)


@inlined
def _schedule(traffic: Traffic, number: int) -> None:
    """Enter the time of a core's next step, and replay its matches. Ties go to the lower core."""
    due, core, place = traffic.due, traffic.cores[number], len(traffic.due) // 2 + number
    due[place].time_s, due[place].core = min(core.next_arrival_s, core.next_work_s), number
    while place > 1:
        place //= 2
        left = 2 * place
        sooner = due[left + (due[left + 1].time_s < due[left].time_s)]
        due[place].time_s, due[place].core = sooner.time_s, sooner.core


@inlined
def _arrive(traffic: Traffic, core: Record) -> None:
    """A packet reaches the ring, or is dropped."""
    now_s = core.next_arrival_s
    if core.arrived - core.released >= core.ring:
        traffic.totals[core.workload].dropped += 1
        return
    _note_queue(traffic, core, now_s)
    traffic.arrived_s[core.first_arrival + core.arrived % core.ring] = now_s
    traffic.totals[core.workload].ticks += 1
    core.arrived += 1
    if core.next_work_s == math.inf:
        core.next_work_s = _done_at(core, now_s, 0.0)


@inlined
def _await_next_packet(core: Record) -> None:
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
def _keep_pace(dram: Record, core: Record, now_s: float, misses: int, reads: int) -> None:
    """Put off a neighbour's next step until its misses are over, and its limit allows it."""
    missing_s = misses * _latency_s(dram) / core.miss_overlap
    limited_s = (reads + misses * core.dirties) * core.dram_line_s
    earliest_s = now_s - SAVED_STEPS * core.interval_s
    core.paid_until_s = max(core.paid_until_s, earliest_s) + max(missing_s, limited_s)
    core.next_arrival_s = max(core.next_arrival_s, core.paid_until_s)


@inlined
def _waiting_s(dram: Record, core: Record, misses: int, slice_delay_ps: int) -> float:
    """What misses add to the time that hits would take."""
    miss_s = _latency_s(dram) - dram.llc_latency_s
    return float((misses * max(miss_s, 0.0) + slice_delay_ps * 1e-12) / core.miss_overlap)


@inlined
def _release_and_poll(traffic: Traffic, core: Record) -> None:
    """Hand on the batch just served, and take the next."""
    now_s = core.next_work_s
    _note_queue(traffic, core, now_s)
    for packet in range(core.released, core.served):
        arrived_s = traffic.arrived_s[core.first_arrival + packet % core.ring]
        _note_latency(traffic, core.workload, now_s - arrived_s)
    core.released = core.served
    core.batch_left = min(core.batch, core.arrived - core.served)
    core.next_work_s = _done_at(core, now_s, core.batch_cost_s) if core.batch_left else math.inf


@inlined
def _done_at(core: Record, start_s: float, work_s: float) -> float:
    """When work ends, on a core that stalls at the start of each period."""
    if core.stall_s == 0:
        return start_s + work_s
    into_period_s = (start_s + core.stall_phase_s) % core.stall_every_s
    running_s = max(into_period_s - core.stall_s, 0.0) + work_s
    later_stalls = running_s // (core.stall_every_s - core.stall_s)
    stalled_s = max(core.stall_s - into_period_s, 0.0) + later_stalls * core.stall_s
    return float(start_s + work_s + stalled_s)


@inlined
def _note_queue(traffic: Traffic, core: Record, now_s: float) -> None:
    elapsed_s = now_s - core.queue_seen_s
    traffic.totals[core.workload].queue_packet_s += (core.arrived - core.released) * elapsed_s
    core.queue_seen_s = now_s


@inlined
def _note_dram_traffic(dram: Record, now_s: float, lines: int) -> None:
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
    octaves = math.log2(max(latency_s / records.SHORTEST_LATENCY_S, 1.0))
    index = int(octaves * records.LATENCY_BINS_PER_OCTAVE)
    traffic.latencies[workload, min(index, LATENCY_BINS - 1)] += 1
