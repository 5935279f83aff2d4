"""Prefetching on the host. It changes the simulator's speed, never its results.

Sets and victims are scattered over the host's memory, and each is found through the one before.
Asking for a whole step's worth at once, link by link, lets the host's cache misses overlap.
Where buffers are used in order, the next one's sets are asked for during the work on this one.
"""

from dcamodel.sim.kernel import codes
from dcamodel.sim.kernel.jit import inlined, prefetch, signed, unsigned
from dcamodel.sim.kernel.records import LINE_MASK, LOOKAHEAD, Cache, Level, Record, Records
from dcamodel.sim.kernel.replacement import empty_ways, kind_of, least_slot

HOST_L2_BYTES = 512 << 10
WRITES_LLC_SLOT = codes.TO_LLC | codes.REFRESH_LLC


@inlined
def prefetch_next_buffer(cache: Cache, number: int, ahead: int, actions: int) -> None:
    """For the line `ahead` of this one, which will most likely need the same actions."""
    later, l2, llc = cache.lines[unsigned(number + ahead)], cache.l2, cache.llc
    prefetch(cache.lines, number + 2 * ahead)
    if actions & WRITES_LLC_SLOT:
        _prefetch_ways(llc, later.llc_set, 0, llc.slots.shape[1])
    if actions & codes.TO_L2:
        prefetch(l2.slots, signed(later.l2_set) * l2.slots.shape[1])


@inlined
def prefetch_step(cache: Cache, accesses: Records, count: int) -> None:
    l2, llc = cache.l2, cache.llc
    if cache.lines.nbytes + l2.slots.nbytes + llc.slots.nbytes < HOST_L2_BYTES:
        return
    for index in range(count):
        prefetch(cache.lines, accesses[index].first_line)
    l2_fills = llc_fills = 0
    for index in range(count):
        access = accesses[index]
        first, rules = signed(access.first_line), cache.rules[access.row]
        end = first + signed(access.lines)
        last = cache.lines[unsigned(end - 1)]  # most likely the lines before it fare alike
        actions = rules[last.state].actions
        if actions & WRITES_LLC_SLOT and not access.ahead:
            for number in range(first, end):
                line = cache.lines[unsigned(number)]
                llc_fills = _expect_llc_fill(llc, llc_fills, line, rules[line.state])
        elif actions & WRITES_LLC_SLOT and _likely_to_evict(cache, rules, first, end):
            for number in range(first, end):  # their sets came with the buffer before
                line = cache.lines[unsigned(number)]
                _prefetch_llc_victim(cache, line.llc_set, rules[line.state])
        if actions & codes.TO_L2 and not l2.empty[last.l2_set]:
            for number in range(first, end):
                set_index = cache.lines[unsigned(number)].l2_set
                _prefetch_ways(l2, set_index, 0, l2.slots.shape[1])
                l2.expected[unsigned(l2_fills) % unsigned(LOOKAHEAD)].index = set_index
                l2_fills += 1
    l2_fills = 0 if kind_of(l2) == codes.RANDOM else min(l2_fills, LOOKAHEAD)
    for fill in range(l2_fills):
        expected = l2.expected[fill]
        expected.index = least_slot(l2, expected.index, 0, l2.slots.shape[1]) & LINE_MASK
        prefetch(cache.lines, expected.index)
    for fill in range(l2_fills):
        victim = cache.lines[l2.expected[fill].index]
        rule = cache.evictions[victim.owner, codes.L2_EVICTION, victim.state]
        if rule.actions & codes.TO_LLC:
            llc_fills = _expect_llc_fill(llc, llc_fills, victim, rule)
    for fill in range(min(llc_fills, LOOKAHEAD)):
        _prefetch_llc_victim(cache, llc.expected[fill].index, llc.expected[fill])


@inlined
def _likely_to_evict(cache: Cache, rules: Records, first: int, end: int) -> bool:
    """Judged by three of the lines."""
    evicts = False
    for number in (first, (first + end) // 2, end - 1):
        line = cache.lines[unsigned(number)]
        rule = rules[line.state]
        full = empty_ways(cache.llc, line.llc_set, rule.ways) == 0
        evicts |= full & ((rule.actions & codes.TO_LLC) != 0)
    return evicts


@inlined
def _prefetch_llc_victim(cache: Cache, set_index: int, fill: Record) -> None:
    slot = least_slot(cache.llc, set_index, signed(fill.first_way), signed(fill.end_way))
    prefetch(cache.lines, slot & LINE_MASK)


@inlined
def _expect_llc_fill(llc: Level, fills: int, line: Record, rule: Record) -> int:
    """Load the rule's ways. If it allocates there, note the fill. Returns the new count."""
    first_way, end_way = signed(rule.first_way), signed(rule.end_way)
    _prefetch_ways(llc, line.llc_set, first_way, end_way)
    expected = llc.expected[unsigned(fills) % unsigned(LOOKAHEAD)]
    expected.index, expected.first_way, expected.end_way = line.llc_set, first_way, end_way
    return int(fills + ((rule.actions & codes.TO_LLC) != 0))


@inlined
def _prefetch_ways(level: Level, set_index: int, first_way: int, end_way: int) -> None:
    start = signed(set_index) * level.slots.shape[1]
    prefetch(level.slots, start + first_way)
    prefetch(level.slots, start + (first_way + end_way - 1) // 2)
    prefetch(level.slots, start + end_way - 1)
    prefetch(level.empty, set_index)
