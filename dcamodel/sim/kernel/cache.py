"""Carrying out accesses. What each does is in the table of rules; nothing here knows a protocol."""

from dcamodel.sim.kernel import codes
from dcamodel.sim.kernel.lookahead import prefetch_step
from dcamodel.sim.kernel.records import Cache, Record, Records
from dcamodel.sim.kernel.replacement import NO_LINE, insert, note_miss, refresh, vacate
from dcamodel.spec.jit import inlined, signed, unsigned


@inlined
def carry_out(cache: Cache, accesses: Records, count: int) -> tuple[int, int, int]:
    """Do the first `count` accesses. Returns DRAM reads, DRAM writes and the slices' delay."""
    prefetch_step(cache, accesses, count)
    reads = writes = delay_ps = 0
    for index in range(count):
        access = accesses[index]
        first = signed(access.first_line)
        rules = cache.rules[cache.lines[unsigned(first)].owner, access.event]
        for number in range(first, first + access.lines):
            line = cache.lines[unsigned(number)]
            state = line.state
            rule = rules[state]
            rule.fired += 1
            line.state = rule.next_state
            actions = rule.actions
            if actions == codes.HIT:
                continue
            reads += (actions & codes.READ_MEMORY) != 0
            writes += (actions & codes.WRITE_MEMORY) != 0
            if cache.llc.policy[0].kind == codes.DUEL and actions & codes.MISS:
                note_miss(cache.llc, line.llc_set)
            if actions & (codes.FROM_SLICE | codes.DROP_L2 | codes.DROP_LLC | codes.REFRESH_L2):
                if actions & codes.FROM_SLICE:
                    rule.slice_delay_ps += line.slice_delay_ps
                    delay_ps += line.slice_delay_ps
                _drop_and_refresh(cache, number, actions)
            if actions & codes.REFRESH_LLC:
                refresh(cache.llc, line.llc_set, line.llc_way, number)
            if actions & codes.TO_LLC:
                writes += _place_in_llc(cache, number, rule, (state & codes.IN_LLC) != 0)
            if actions & codes.TO_L2:
                writes += _place_in_l2(cache, number)
    return reads, writes, delay_ps


@inlined
def _place_in_l2(cache: Cache, number: int) -> int:
    """Put a line in its core's L2. Returns the number of lines written back."""
    line = cache.lines[unsigned(number)]
    line.l2_way, evicted = insert(cache.l2, line.l2_set, 0, cache.l2.slots.shape[1], number)
    if evicted == NO_LINE:
        return 0
    victim = cache.lines[unsigned(evicted)]
    was_in_llc = (victim.state & codes.IN_LLC) != 0
    rule = _fire(cache, victim, codes.L2_EVICTION)
    return _place_in_llc(cache, evicted, rule, was_in_llc) if rule.actions & codes.TO_LLC else 0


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
