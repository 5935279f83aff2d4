"""The event loop, and the kernel's entry points."""

from dcamodel.sim.kernel import codes, streams, timing
from dcamodel.sim.kernel.cache import carry_out
from dcamodel.sim.kernel.records import CLOCK_LIMIT, Cache, Record, Records, Traffic
from dcamodel.spec.jit import entry_point, inlined


@entry_point
def run_until(cache: Cache, traffic: Traffic, end_s: float) -> bool:
    """Take every core's steps that are due before `end_s`, in order of time.

    Returns False if it stopped early, because the ranks must be renumbered.
    """
    dram, soonest = traffic.dram[0], traffic.due[0]
    while soonest.time_s < end_s:
        if max(cache.l2.policy[0].clock, cache.llc.policy[0].clock) > CLOCK_LIMIT:
            return False
        core = traffic.cores[soonest.core]
        count, serving = _step(traffic, core)
        reads, writes, slice_delay_ps = carry_out(cache, traffic.accesses, count)
        timing.note_dram_traffic(dram, soonest.time_s, reads + writes)
        if serving:
            timing.charge(dram, core, reads, slice_delay_ps)
        _postpone_soonest(traffic.due, min(core.next_arrival_s, core.next_work_s))
    for index in range(len(traffic.cores)):
        if traffic.cores[index].kind == codes.TIMED_QUEUES:
            timing.note_queue(traffic, traffic.cores[index], end_s)
    return True


@entry_point
def replay(cache: Cache, accesses: Records) -> tuple[int, int, int]:
    """Carry out a list of accesses, with no traffic or time."""
    return carry_out(cache, accesses, len(accesses))


@inlined
def _step(traffic: Traffic, core: Record) -> tuple[int, bool]:
    """List a core's next accesses. Returns their number, and whether they cost it service time."""
    if core.kind == codes.TIMED_QUEUES:
        if core.next_arrival_s <= core.next_work_s:
            return timing.arrive(traffic, core), False
        if core.batch_left:
            return timing.serve(traffic, core), True
        return timing.release_and_poll(traffic, core), False
    core.next_arrival_s += core.interval_s
    if core.kind == codes.FIXED_QUEUES:
        return streams.step_fixed_queues(traffic, core), False
    if core.kind == codes.STORAGE:
        return streams.step_storage(traffic, core), False
    return streams.step_memory(traffic, core), False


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
