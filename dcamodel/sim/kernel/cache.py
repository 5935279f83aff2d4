"""Carrying out accesses. What each does is in the table of rules; nothing here knows a protocol."""

from dcamodel.sim.kernel import codes
from dcamodel.sim.kernel.jit import inlined, signed
from dcamodel.sim.kernel.records import EMPTY, Cache, Record, Records
from dcamodel.sim.kernel.replacement import choose_way, note_miss, rank_inserted, refresh

NO_LINE = -1


@inlined
def carry_out(cache: Cache, accesses: Records, count: int) -> tuple[int, int, int]:
    """Do the first `count` accesses. Returns lines read from and written to DRAM, and slice delay."""
    reads = writes = delay_ps = 0
    duelling = cache.llc.policy[0].kind == codes.DUEL
    for index in range(count):
        access = accesses[index]
        for accessed in range(access.first_line, access.first_line + access.lines):
            number, event = signed(accessed), signed(access.event)
            while number != NO_LINE:  # the line accessed, then the one it pushes out of L2
                line = cache.lines[number]
                state = line.state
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
                _drop_and_refresh(cache, line, actions)
                if actions & codes.TO_LLC:
                    writes += _place_in_llc(cache, number, rule, (state & codes.IN_LLC) != 0)
                if not actions & codes.TO_L2:
                    break
                number, event = _place_in_l2(cache, number), codes.L2_EVICTION
    return reads, writes, delay_ps


@inlined
def _fire(cache: Cache, line: Record, event: int) -> Record:
    rule = cache.rules[line.owner, event, line.state]
    rule.fired += 1
    line.state = rule.next_state
    return rule


@inlined
def _drop_and_refresh(cache: Cache, line: Record, actions: int) -> None:
    if actions & codes.DROP_L2:
        cache.l2.slots[line.l2_set, line.l2_way].rank = EMPTY
    if actions & codes.DROP_LLC:
        cache.llc.slots[line.llc_set, line.llc_way].rank = EMPTY
    if actions & codes.REFRESH_L2:
        refresh(cache.l2, line.l2_set, line.l2_way)
    if actions & codes.REFRESH_LLC:
        refresh(cache.llc, line.llc_set, line.llc_way)


@inlined
def _place_in_llc(cache: Cache, number: int, rule: Record, was_in_llc: bool) -> int:
    """Put a line in the rule's ways. Returns the number of lines written back."""
    line, llc = cache.lines[number], cache.llc
    if was_in_llc:
        if rule.first_way <= line.llc_way < rule.end_way:
            refresh(llc, line.llc_set, line.llc_way)
            return 0
        llc.slots[line.llc_set, line.llc_way].rank = EMPTY
    way = choose_way(llc, line.llc_set, signed(rule.first_way), signed(rule.end_way))
    slot = llc.slots[line.llc_set, way]
    written_back = 0
    if slot.rank != EMPTY:
        victim = cache.lines[slot.line]
        actions = _fire(cache, victim, codes.LLC_EVICTION).actions
        written_back = int((actions & codes.WRITE_MEMORY) != 0)
        if actions & codes.DROP_L2:
            cache.l2.slots[victim.l2_set, victim.l2_way].rank = EMPTY
    slot.rank = rank_inserted(llc, line.llc_set)
    slot.line = number
    line.llc_way = way
    return written_back


@inlined
def _place_in_l2(cache: Cache, number: int) -> int:
    """Put a line in its core's L2. Returns the line that it replaces."""
    line, l2 = cache.lines[number], cache.l2
    way = choose_way(l2, line.l2_set, 0, l2.slots.shape[1])
    slot = l2.slots[line.l2_set, way]
    victim = NO_LINE if slot.rank == EMPTY else signed(slot.line)
    slot.rank = rank_inserted(l2, line.l2_set)
    slot.line = number
    line.l2_way = way
    return victim
