"""Replacement policies. Each keeps a rank in every slot, and the lowest rank is evicted first.

LRU, BIP and their duel (Qureshi et al., ISCA 2007) rank by the time of last use. RRIP (Jaleel et
al., ISCA 2010) and QLRU rank from 0, next to go, to 3. XEON ranks as LRU does, until
a core's fill makes the line old.
"""

from dcamodel.sim.kernel.codes import BIP, DUEL, LRU, OLD_RANK, QLRU, RANDOM, RRIP, XEON
from dcamodel.sim.kernel.jit import below, inlined, lowest_bit, signed, uniform, unsigned
from dcamodel.sim.kernel.records import LINE_MASK, RANK_SHIFT, WAY_MASK, WAY_SHIFT, Level

NO_LINE = -1
BIP_YOUNG_CHANCE = 1 / 32
TOP_RANK = 3
RRIP_INSERT_RANK = 1
QLRU_INSERT_RANK = 2
SETS_PER_LEADER = 32  # one set in this many always runs LRU, and one BIP
DUEL_SCORE_LIMIT = 512


@inlined
def kind_of(level: Level) -> int:
    return LRU if level.plain else signed(level.policy[0].kind)


@inlined
def insert(
    level: Level, set_index: int, ways: int, first_way: int, end_way: int, line: int, by_core: bool
) -> tuple[int, int]:
    """Put a line in a mask's range of ways. Returns its way, and the line evicted or NO_LINE."""
    empty = empty_ways(level, set_index, ways)
    if empty:
        way, evicted = lowest_bit(empty), NO_LINE
        level.empty[unsigned(set_index)] ^= 1 << way
    else:
        slot = _victim_slot(level, set_index, first_way, end_way, by_core)
        way, evicted = slot >> WAY_SHIFT & WAY_MASK, slot & LINE_MASK
    level.slots[set_index, unsigned(way)] = _slot(_rank_inserted(level, set_index), way, line)
    return way, evicted


@inlined
def empty_ways(level: Level, set_index: int, ways: int) -> int:
    return signed(level.empty[unsigned(set_index)]) & signed(ways)


@inlined
def vacate(level: Level, set_index: int, way: int) -> None:
    level.empty[unsigned(set_index)] |= 1 << way


@inlined
def refresh(level: Level, set_index: int, way: int, line: int) -> None:
    policy, kind = level.policy[0], kind_of(level)
    if kind == RRIP:
        rank = TOP_RANK
    elif kind == QLRU:
        young = level.slots[set_index, way] >> RANK_SHIFT >= QLRU_INSERT_RANK
        rank = TOP_RANK if young else QLRU_INSERT_RANK
    else:
        policy.clock += 1
        rank = policy.clock
    level.slots[set_index, way] = _slot(rank, way, line)


@inlined
def note_miss(level: Level, set_index: int) -> None:
    """A miss in a leader set is a vote for the other policy."""
    policy, leads = level.policy[0], _leads(set_index)
    if leads == LRU:
        policy.duel_score = min(policy.duel_score + 1, DUEL_SCORE_LIMIT)
    elif leads == BIP:
        policy.duel_score = max(policy.duel_score - 1, -DUEL_SCORE_LIMIT)


@inlined
def least_slot(level: Level, set_index: int, first_way: int, end_way: int) -> int:
    row = level.slots[unsigned(set_index)]
    # Both ends first, so that the usual two DDIO ways need no loop.
    least = min(row[unsigned(first_way)], row[unsigned(end_way - 1)])
    for way in range(first_way + 1, end_way - 1):
        least = min(least, row[unsigned(way)])
    return signed(least)


@inlined
def _victim_slot(level: Level, set_index: int, first_way: int, end_way: int, by_core: bool) -> int:
    slots, policy, kind = level.slots, level.policy[0], kind_of(level)
    least = least_slot(level, set_index, first_way, end_way)
    rank = least >> RANK_SHIFT
    if kind == LRU:
        return least
    if kind == RANDOM:
        return signed(slots[set_index, first_way + below(policy, end_way - first_way)])
    if kind == XEON and (by_core or rank == OLD_RANK):
        return _any_old_slot(level, set_index, first_way, end_way, rank != OLD_RANK)
    if kind == RRIP or kind == QLRU:  # noqa: SIM109 (numba compiles `in` to a loop)
        for way in range(first_way, end_way):  # all age until the victim reaches rank 0
            slots[set_index, way] -= rank << RANK_SHIFT
    return least


@inlined
def _any_old_slot(level: Level, set_index: int, first_way: int, end_way: int, age_all: bool) -> int:
    row, old = level.slots[unsigned(set_index)], 0
    for way in range(first_way, end_way):
        if age_all:
            row[unsigned(way)] &= (1 << RANK_SHIFT) - 1
        old += row[unsigned(way)] >> RANK_SHIFT == OLD_RANK
    skipped, chosen = below(level.policy[0], old), first_way
    for way in range(first_way, end_way):
        skipped -= row[unsigned(way)] >> RANK_SHIFT == OLD_RANK
        chosen += skipped >= 0
    return signed(row[unsigned(chosen)])


@inlined
def line_in(level: Level, set_index: int, way: int) -> int:
    slot = level.slots[unsigned(set_index), unsigned(way)]
    return NO_LINE if level.empty[unsigned(set_index)] >> way & 1 else signed(slot & LINE_MASK)


@inlined
def _rank_inserted(level: Level, set_index: int) -> int:
    policy, kind = level.policy[0], kind_of(level)
    if kind == RRIP:
        return RRIP_INSERT_RANK
    if kind == QLRU:
        return QLRU_INSERT_RANK
    policy.clock += 1
    bimodal = kind == BIP
    if kind == DUEL:
        leads = _leads(set_index)
        bimodal = leads == BIP or (leads != LRU and policy.duel_score > 0)
    if bimodal and uniform(policy) >= BIP_YOUNG_CHANCE:
        return int(-policy.clock)  # older than every line so far
    return int(policy.clock)


@inlined
def _slot(rank: int, way: int, line: int) -> int:
    return rank << RANK_SHIFT | signed(way) << WAY_SHIFT | line


@inlined
def _leads(set_index: int) -> int:
    """LRU or BIP for a leader set. The second term spreads the leaders over page offsets."""
    return (set_index + set_index // SETS_PER_LEADER) % SETS_PER_LEADER
