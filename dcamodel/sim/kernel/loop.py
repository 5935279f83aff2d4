"""The event loop, and the kernel's entry points."""

from dcamodel.sim.kernel import codes, streams, timing
from dcamodel.sim.kernel.cache import carry_out
from dcamodel.sim.kernel.jit import entry_point, inlined
from dcamodel.sim.kernel.records import CLOCK_LIMIT, Cache, Level, Record, Records, Traffic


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
    dram, soonest = traffic.dram[0], traffic.due[0]
    while soonest.time_s < end_s:
        if max(cache.l2.policy[0].clock, cache.llc.policy[0].clock) > CLOCK_LIMIT:
            return False
        core = traffic.cores[soonest.core]
        phase, first_tick, end_tick = _begin_step(traffic, core)
        count = streams.list_accesses(traffic, core, phase, first_tick, end_tick)
        reads, writes, stalls, slice_delay_ps = carry_out(cache, traffic.accesses, count, core.l2)
        timing.note_dram_traffic(dram, soonest.time_s, reads + writes)
        _end_step(dram, core, phase, stalls, slice_delay_ps)
        if core.paced:
            timing.keep_pace(dram, core, soonest.time_s, stalls, reads)
        _postpone_soonest(traffic.due, min(core.next_arrival_s, core.next_work_s))
    for index in range(len(traffic.cores)):
        if traffic.cores[index].ring:
            timing.note_queue(traffic, traffic.cores[index], end_s)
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
        timing.arrive(traffic, core)
        return codes.ON_ARRIVAL, arrived, core.arrived
    if core.batch_left:
        core.batch_left -= 1
        core.served += 1
        return codes.ON_SERVICE, core.served - 1, core.served
    timing.release_and_poll(traffic, core)
    return codes.ON_HANDOVER, released, core.released


@inlined
def _end_step(dram: Record, core: Record, phase: int, stalls: int, slice_delay_ps: int) -> None:
    if phase == codes.ON_TICK:
        core.next_arrival_s += core.interval_s
        if core.slows_down:
            waiting_s = timing.waiting_s(dram, core, stalls, slice_delay_ps)
            core.next_arrival_s += max(waiting_s, -core.interval_s / 2)  # near slices save time
    elif phase == codes.ON_ARRIVAL:
        timing.await_next_packet(core)
    elif phase == codes.ON_SERVICE:
        work_s = max(core.cost_s + timing.waiting_s(dram, core, stalls, slice_delay_ps), 0.0)
        core.next_work_s = timing.done_at(core, core.next_work_s, work_s)


@inlined
def _postpone_soonest(due: Records, time_s: float) -> None:
    """Give the heap's root a later time, and sift it down."""
    core, place = due[0].core, 0
    while 2 * place + 1 < len(due):
        child = 2 * place + 1
        if child + 1 < len(due) and _before(due[child + 1].time_s, due[child + 1].core, due[child]):
            child += 1
        if _before(time_s, core, due[child]):
            break
        due[place].time_s, due[place].core = due[child].time_s, due[child].core
        place = child
    due[place].time_s, due[place].core = time_s, core


@inlined
def _before(time_s: float, core: int, other: Record) -> bool:
    """Ties go to the lower core, so that the order does not depend on the heap's history."""
    return bool(time_s < other.time_s or (time_s == other.time_s and core < other.core))
