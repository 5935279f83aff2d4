"""Carrying out accesses. What each does is in the table of rules; nothing here knows a protocol."""

from dcamodel.sim.kernel import codes
from dcamodel.sim.kernel.jit import inlined, signed, uniform, unsigned
from dcamodel.sim.kernel.lookahead import prefetch_next_buffer, prefetch_step
from dcamodel.sim.kernel.records import Cache, Level, Record, Records
from dcamodel.sim.kernel.replacement import (
    NO_LINE,
    empty_ways,
    insert,
    kind_of,
    line_in,
    note_miss,
    refresh,
    vacate,
)

HOLDER_BITS = 8
NO_WAY = -1
EVERY_WAY = -1  # as a mask


@inlined
def carry_out(cache: Cache, accesses: Records, count: int, l2: int) -> tuple[int, int, int, int]:
    """Do the first `count` accesses, for the core that has this L2.

    Returns DRAM reads, DRAM writes, the reads that the core waited for, and the slices' delay.
    """
    prefetch_step(cache, accesses, count)
    reads = writes = stalls = delay_ps = 0
    for index in range(count):
        access = accesses[index]
        first, rules = signed(access.first_line), cache.rules[access.row]
        on_miss, end, ahead = rules[0], first + signed(access.lines), signed(access.ahead)
        if end + ahead > len(cache.lines):
            ahead = 0
        for number in range(first, end):
            line = cache.lines[unsigned(number)]
            if _actions(cache, on_miss) & (codes.SHARED_LINE | codes.MAY_ESCAPE):
                writes += _prepare(cache, number, on_miss, l2)
            rule = rules[line.state]
            rule.fired += 1
            line.state = rule.next_state
            actions = _actions(cache, rule)
            if not actions:
                continue
            if ahead:
                prefetch_next_buffer(cache, number, ahead, actions)
            if actions & (codes.READ_MEMORY | codes.WRITE_MEMORY):
                reads += (actions & codes.READ_MEMORY) != 0
                writes += (actions & codes.WRITE_MEMORY) != 0
                stalls += (actions & codes.STALL) != 0
            if kind_of(cache.llc) == codes.DUEL and actions & codes.MISS:
                note_miss(cache.llc, line.llc_set)
            if actions & (codes.FROM_SLICE | codes.DROP_L2 | codes.DROP_LLC | codes.REFRESH_L2):
                if actions & codes.FROM_SLICE:
                    rule.slice_delay_ps += line.slice_delay_ps
                    delay_ps += line.slice_delay_ps
                _drop_and_refresh(cache, number, actions)
            if actions & codes.REFRESH_LLC:
                refresh(cache.llc, line.llc_set, line.llc_way, number)
            if actions & codes.TO_LLC:
                writes += _place_in_llc(cache, number, rule)
            if actions & codes.TO_L2:
                writes += _place_in_l2(cache, number)
    return reads, writes, stalls, delay_ps


@inlined
def _actions(cache: Cache, rule: Record) -> int:
    return signed(rule.actions) & (~(codes.UNUSUAL | codes.FROM_SLICE) if cache.llc.plain else -1)


@inlined
def _prepare(cache: Cache, number: int, on_miss: Record, l2: int) -> int:
    """Bring a line's state up to date, where its record does not say all. Returns write-backs."""
    line = cache.lines[unsigned(number)]
    if on_miss.actions & codes.MAY_ESCAPE:
        return _decay_spare_line(cache, line, on_miss.first_way - 1)
    line.owner = on_miss.owner
    _find_copy(cache, number, l2, (on_miss.actions & codes.DROP_OTHER_COPIES) != 0)
    return 0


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
def _place_in_l2(cache: Cache, number: int) -> int:
    """Put a line in its core's L2. Returns the number of lines written back."""
    line, l2 = cache.lines[unsigned(number)], cache.l2
    line.l2_way, evicted = insert(l2, line.l2_set, EVERY_WAY, 0, l2.slots.shape[1], number, True)
    if evicted == NO_LINE:
        return 0
    rule = _evict(cache, cache.lines[unsigned(evicted)], codes.L2_EVICTION)
    writes = int((rule.actions & codes.WRITE_MEMORY) != 0)
    return writes + _place_in_llc(cache, evicted, rule) if rule.actions & codes.TO_LLC else writes


@inlined
def _place_in_llc(cache: Cache, number: int, rule: Record) -> int:
    """Put a line in the rule's ways. Returns the number of lines written back."""
    line, llc, actions = cache.lines[unsigned(number)], cache.llc, _actions(cache, rule)
    ways, first_way, end_way = signed(rule.ways), signed(rule.first_way), signed(rule.end_way)
    sets = llc.policy[0].sets_each
    same_socket = llc.plain or 0 <= signed(line.llc_set) - signed(rule.first_set) < sets
    if actions & codes.MOVE_IN_LLC:
        if same_socket and first_way <= line.llc_way < end_way:
            refresh(llc, line.llc_set, line.llc_way, number)
            return 0
        vacate(llc, line.llc_set, line.llc_way)
    if not same_socket:
        line.llc_set = rule.first_set + line.llc_set % sets
    if actions & (codes.IF_EMPTY | codes.MAY_ESCAPE) and not empty_ways(llc, line.llc_set, ways):
        if actions & codes.IF_EMPTY:
            return _evict_from_llc(cache, line)
        if uniform(llc.policy[0]) < rule.escape_chance:
            spare = line_in(llc, line.llc_set, first_way - 1)
            if spare == NO_LINE or not _is_ddio_line(cache, cache.lines[unsigned(spare)]):
                ways, first_way, end_way = 1 << first_way - 1, first_way - 1, first_way
    by_core = (actions & codes.BY_CORE) != 0
    line.llc_way, evicted = insert(llc, line.llc_set, ways, first_way, end_way, number, by_core)
    return 0 if evicted == NO_LINE else _evict_from_llc(cache, cache.lines[unsigned(evicted)])


@inlined
def _evict(cache: Cache, line: Record, level: int) -> Record:
    rule = cache.evictions[line.owner, unsigned(level), line.state]
    rule.fired += 1
    line.state = rule.next_state
    return rule


@inlined
def _evict_from_llc(cache: Cache, line: Record) -> int:
    """For a line that has lost its slot. Returns 1 if it is written back."""
    actions = _evict(cache, line, codes.LLC_EVICTION).actions
    if actions & codes.DROP_L2:
        vacate(cache.l2, line.l2_set, line.l2_way)
    return int((actions & codes.WRITE_MEMORY) != 0)


@inlined
def _is_ddio_line(cache: Cache, line: Record) -> bool:
    rule = cache.evictions[line.owner, codes.LLC_EVICTION, line.state]
    return bool(rule.actions & codes.DDIO_LINE)


@inlined
def _decay_spare_line(cache: Cache, line: Record, spare_way: int) -> int:
    """Before each write, a line in the spare way may have gone. Returns 1 if written back."""
    policy = cache.llc.policy[0]
    if line.llc_way != spare_way or not _is_ddio_line(cache, line):
        return 0
    if uniform(policy) >= policy.spare_decay:
        return 0
    vacate(cache.llc, line.llc_set, line.llc_way)
    return _evict_from_llc(cache, line)


@inlined
def _find_copy(cache: Cache, number: int, l2: int, drop_others: bool) -> None:
    """Make a shared line's record describe one core's L2, for the access that follows."""
    line, sets = cache.lines[unsigned(number)], cache.l2.policy[0].sets_each
    own_set = signed(line.l2_set) % sets
    if drop_others:
        for other in range(len(cache.l2.slots) // sets):
            if other != l2 and line.holders >> other % HOLDER_BITS & 1:
                way = _way_of(cache.l2, other * sets + own_set, number)
                if way != NO_WAY:
                    vacate(cache.l2, other * sets + own_set, way)
        line.holders = 0
    line.holders |= 1 << l2 % HOLDER_BITS
    line.l2_set = l2 * sets + own_set
    way = _way_of(cache.l2, line.l2_set, number)
    if way != NO_WAY:
        line.l2_way = way
        line.state |= codes.IN_L2


@inlined
def _way_of(level: Level, set_index: int, number: int) -> int:
    found = NO_WAY
    for way in range(level.slots.shape[1]):
        found = way if line_in(level, set_index, way) == number else found
    return found
