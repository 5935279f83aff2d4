"""Carrying out accesses. What each does is in the table of rules; nothing here knows a protocol."""

from dcamodel.sim.kernel import codes
from dcamodel.sim.kernel.hints import prefetch
from dcamodel.sim.kernel.jit import inlined, signed, unsigned
from dcamodel.sim.kernel.records import Cache, Level, Record, Records
from dcamodel.sim.kernel.replacement import NO_LINE, insert, note_miss, refresh, vacate


@inlined
def carry_out(cache: Cache, accesses: Records, count: int) -> tuple[int, int, int]:
    """Do the first `count` accesses. Returns DRAM reads, DRAM writes and the slices' delay."""
    _prefetch(cache, accesses, count)
    reads = writes = delay_ps = 0
    duelling = cache.llc.policy[0].kind == codes.DUEL
    for index in range(count):
        access = accesses[index]
        first = signed(access.first_line)
        for accessed in range(first, first + access.lines):
            number, event = accessed, access.event
            while number != NO_LINE:  # the line accessed, then the one it pushes out of L2
                line = cache.lines[unsigned(number)]
                was_in_llc = (line.state & codes.IN_LLC) != 0
                rule = _fire(cache, line, event)
                actions = rule.actions
                reads += (actions & codes.READ_MEMORY) != 0
                writes += (actions & codes.WRITE_MEMORY) != 0
                if duelling and actions & codes.MISS:
                    note_miss(cache.llc, line.llc_set)
                if not actions & codes.MOVES:
                    break
                if actions & codes.FROM_SLICE:
                    rule.slice_delay_ps += line.slice_delay_ps
                    delay_ps += line.slice_delay_ps
                _drop_and_refresh(cache, number, actions)
                if actions & codes.TO_LLC:
                    writes += _place_in_llc(cache, number, rule, was_in_llc)
                if not actions & codes.TO_L2:
                    break
                line.l2_way, number = insert(cache.l2, line.l2_set, 0, _ways(cache.l2), number)
                event = codes.L2_EVICTION
    return reads, writes, delay_ps


@inlined
def _fire(cache: Cache, line: Record, event: int) -> Record:
    rule = cache.rules[line.owner, unsigned(event), line.state]
    rule.fired += 1
    line.state = rule.next_state
    return rule


@inlined
def _drop_and_refresh(cache: Cache, number: int, actions: int) -> None:
    line = cache.lines[unsigned(number)]
    if actions & codes.DROP_L2:
        vacate(cache.l2, line.l2_set, line.l2_way)
    if actions & codes.DROP_LLC:
        vacate(cache.llc, line.llc_set, line.llc_way)
    if actions & codes.REFRESH_L2:
        refresh(cache.l2, line.l2_set, line.l2_way, number)
    if actions & codes.REFRESH_LLC:
        refresh(cache.llc, line.llc_set, line.llc_way, number)


@inlined
def _place_in_llc(cache: Cache, number: int, rule: Record, was_in_llc: bool) -> int:
    """Put a line in the rule's ways. Returns the number of lines written back."""
    line, llc = cache.lines[unsigned(number)], cache.llc
    first_way, end_way = signed(rule.first_way), signed(rule.end_way)
    if was_in_llc:
        if first_way <= line.llc_way < end_way:
            refresh(llc, line.llc_set, line.llc_way, number)
            return 0
        vacate(llc, line.llc_set, line.llc_way)
    line.llc_way, evicted = insert(llc, line.llc_set, first_way, end_way, number)
    if evicted == NO_LINE:
        return 0
    victim = cache.lines[unsigned(evicted)]
    actions = _fire(cache, victim, codes.LLC_EVICTION).actions
    if actions & codes.DROP_L2:
        vacate(cache.l2, victim.l2_set, victim.l2_way)
    return int((actions & codes.WRITE_MEMORY) != 0)


@inlined
def _prefetch(cache: Cache, accesses: Records, count: int) -> None:
    """Sets are scattered over the host's memory, so ask for all of a step's at once."""
    for index in range(count):
        prefetch(cache.lines, accesses[index].first_line)
    for index in range(count):
        access = accesses[index]
        if access.event == codes.DEVICE_READ or access.event == codes.RELEASE:
            continue
        by_core = access.event == codes.CPU_READ or access.event == codes.CPU_WRITE
        first = signed(access.first_line)
        for number in range(first, first + access.lines):
            line = cache.lines[unsigned(number)]
            prefetch(cache.llc.slots, (line.llc_set + 1) * _ways(cache.llc) - 1)  # DDIO's end
            if by_core:
                prefetch(cache.llc.slots, line.llc_set * _ways(cache.llc))
                prefetch(cache.l2.slots, line.l2_set * _ways(cache.l2))
                prefetch(cache.l2.slots, (line.l2_set + 1) * _ways(cache.l2) - 1)


@inlined
def _ways(level: Level) -> int:
    return int(level.slots.shape[1])
