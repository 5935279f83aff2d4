"""Prefetching on the host. It changes the simulator's speed, never its results.

Sets and victims are scattered over the host's memory, and each is found through the one before.
Asking for a whole step's worth at once, link by link, lets the host's cache misses overlap.
"""

from dcamodel.sim.kernel import codes
from dcamodel.sim.kernel.jit import inlined, signed, unsigned
from dcamodel.sim.kernel.primitives import prefetch
from dcamodel.sim.kernel.records import LINE_MASK, LOOKAHEAD, Cache, Level, Record, Records
from dcamodel.sim.kernel.replacement import empty_ways, kind_of, least_slot

HOST_L2_BYTES = 512 << 10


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
        end = first + access.lines
        if not rules[cache.lines[unsigned(end - 1)].state].actions:
            continue  # most likely the lines before it need nothing either
        for number in range(first, end):
            line = cache.lines[unsigned(number)]
            rule = rules[line.state]
            if rule.actions & (codes.TO_LLC | codes.DROP_LLC):
                prefetch(llc.empty, line.llc_set)
            if rule.actions & (codes.TO_LLC | codes.REFRESH_LLC):
                llc_fills = _expect_llc_fill(llc, llc_fills, line, rule)
            if rule.actions & codes.TO_L2 and not l2.empty[line.l2_set]:
                _prefetch_ways(l2, line.l2_set, 0, l2.slots.shape[1])
                l2.expected[unsigned(l2_fills) % unsigned(LOOKAHEAD)].index = line.l2_set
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
            prefetch(llc.empty, victim.llc_set)
            llc_fills = _expect_llc_fill(llc, llc_fills, victim, rule)
    for fill in range(min(llc_fills, LOOKAHEAD)):
        expected = llc.expected[fill]
        first_way, end_way = signed(expected.first_way), signed(expected.end_way)
        if not empty_ways(llc, expected.index, first_way, end_way):
            prefetch(cache.lines, least_slot(llc, expected.index, first_way, end_way) & LINE_MASK)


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
    prefetch(level.slots, start + end_way - 1)
