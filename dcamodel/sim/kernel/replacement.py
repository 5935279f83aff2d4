"""Replacement policies. Each keeps a rank in every slot, and the lowest rank is evicted first.

LRU, BIP and their duel (Qureshi et al., ISCA 2007) rank by the time of last use. RRIP (Jaleel et
al., ISCA 2010) and QLRU rank from 0, next to go, to 3.
"""

from dcamodel.sim.kernel.codes import BIP, DUEL, LRU, QLRU, RANDOM, RRIP
from dcamodel.sim.kernel.draws import below, uniform
from dcamodel.sim.kernel.jit import inlined
from dcamodel.sim.kernel.records import EMPTY, Level

BIP_YOUNG_CHANCE = 1 / 32
TOP_RANK = 3
RRIP_INSERT_RANK = 1
QLRU_INSERT_RANK = 2
SETS_PER_LEADER = 32  # one set in this many always runs LRU, and one BIP
DUEL_SCORE_LIMIT = 512


@inlined
def choose_way(level: Level, set_index: int, first_way: int, end_way: int) -> int:
    """The lowest empty way of the range, or else the policy's victim."""
    slots, policy = level.slots, level.policy[0]
    chosen, lowest = first_way, slots[set_index, first_way].rank
    for way in range(first_way + 1, end_way):
        rank = slots[set_index, way].rank
        chosen = way if rank < lowest else chosen
        lowest = min(rank, lowest)
    if policy.kind == LRU or lowest == EMPTY:
        return chosen
    if policy.kind == RANDOM:
        return first_way + below(policy, end_way - first_way)
    if policy.kind == RRIP or policy.kind == QLRU:
        for way in range(first_way, end_way):  # all age until the victim reaches rank 0
            slots[set_index, way].rank -= lowest
    return chosen


@inlined
def rank_inserted(level: Level, set_index: int) -> int:
    policy = level.policy[0]
    if policy.kind == RRIP:
        return RRIP_INSERT_RANK
    if policy.kind == QLRU:
        return QLRU_INSERT_RANK
    policy.clock += 1
    bimodal = policy.kind == BIP
    if policy.kind == DUEL:
        leads = _leads(set_index)
        bimodal = leads == BIP or (leads != LRU and policy.duel_score > 0)
    if bimodal and uniform(policy) >= BIP_YOUNG_CHANCE:
        return int(-policy.clock)  # older than every line so far
    return int(policy.clock)


@inlined
def refresh(level: Level, set_index: int, way: int) -> None:
    slot, policy = level.slots[set_index, way], level.policy[0]
    if policy.kind == RRIP:
        slot.rank = TOP_RANK
    elif policy.kind == QLRU:
        slot.rank = TOP_RANK if slot.rank >= QLRU_INSERT_RANK else QLRU_INSERT_RANK
    else:
        policy.clock += 1
        slot.rank = policy.clock


@inlined
def note_miss(level: Level, set_index: int) -> None:
    """A miss in a leader set is a vote for the other policy."""
    policy, leads = level.policy[0], _leads(set_index)
    if leads == LRU:
        policy.duel_score = min(policy.duel_score + 1, DUEL_SCORE_LIMIT)
    elif leads == BIP:
        policy.duel_score = max(policy.duel_score - 1, -DUEL_SCORE_LIMIT)


@inlined
def _leads(set_index: int) -> int:
    """LRU or BIP for a leader set. The second term spreads the leaders over page offsets."""
    return (set_index + set_index // SETS_PER_LEADER) % SETS_PER_LEADER
