"""The model's planner: a search over masks, DDIO's size, each device's DDIO and hogs' limits.

The estimate solves many masks in one batch, so it does the searching. LRU solves one set of masks
at a time, so it only chooses among the plans that the estimate likes.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from dcamodel.base.units import format_percent
from dcamodel.control.step import Decision, Step
from dcamodel.plans.costs import ESTIMATE, IN_FULL, LRU, Judge
from dcamodel.plans.judgements import JUDGED
from dcamodel.plans.space import Setting, Space

INTERVAL_S = 1.0  # between the decisions of an offline plan

_Moves = Mapping[object, Sequence[Setting]]  # by what moves; of each set only one can be taken


class Stage(NamedTuple):
    phase: str
    at_rest: bool


class Choice(NamedTuple):
    decisions: list[Decision]  # the last has the plan
    traffic_by_ddio_ways: dict[int, float]
    left_out: list[str]


def search(space: Space, judge: Judge) -> Choice:
    """Its decisions have the best setting after each stage."""
    known = _allowed(space, judge.references)
    zonings = _allowed(space, chain(known, space.zonings()))
    judge.solve(zonings, ESTIMATE)
    zonings.sort(key=partial(judge.cost, view=ESTIMATE))
    checks = max(12, min(48, JUDGED.lru_effort // len(space.tenants)))
    judge.solve([*known, *zonings[: checks // 4]], LRU)
    start = _ranked(space, judge)[0]
    refined = _limited(space, judge, _climb(space, judge, _limited(space, judge, start), checks))
    limits = _limits(space, judge, refined)  # which a sketch's queues judge least well
    finalists = [*_ranked(space, judge)[: JUDGED.finalists], *known, *limits]
    best = judge.best_in_full(finalists)

    tried, checked = (len(judge.solved[view]) for view in (ESTIMATE, LRU))
    stages = {
        "default": (space.default, "a sketch of the workloads, with every way shared"),
        "zones": (start, f"the best of {len(zonings)} layouts by priority"),
        "refine": (refined, f"the best of {tried:,} plans, {checked} of them also under LRU"),
        "check": (best, f"the best of {len(set(finalists))} on the whole scenario"),
    }
    decisions: list[Decision] = []
    for number, (name, (setting, what)) in enumerate(stages.items()):
        miss = judge.high_priority_miss(setting, IN_FULL if name == "check" else ESTIMATE)
        reason = f"{what}: high priority misses {format_percent(miss)}"
        step = Step(Stage(name, at_rest=name == "check"), space.plan(setting), reason)
        decisions.append(Decision.of(step, decisions[-1] if number else None, number * INTERVAL_S))
    traffic = {
        setting.ddio_ways: estimate.high_memory_bytes_per_s
        for setting, estimate in judge.solved[IN_FULL].items()
        if setting._replace(ddio_ways=best.ddio_ways) == best
    }
    return Choice(decisions, dict(sorted(traffic.items())), list(space.left_out()))


def _allowed(space: Space, settings: Iterable[Setting]) -> list[Setting]:
    return list(filter(space.allows, dict.fromkeys(settings)))


def _ranked(space: Space, judge: Judge) -> list[Setting]:
    """Those that were solved under both policies, the best first."""
    return sorted(_allowed(space, judge.solved[LRU]), key=judge.robust_cost)


def _limits(space: Space, judge: Judge, setting: Setting) -> list[Setting]:
    """With no limit, and with the hogs held to ever smaller shares of their traffic."""
    limits = [
        tuple((index, float(f"{share * traffic:.2g}")) for index, traffic in judge.hogs.items())
        for share in JUDGED.kept_shares
    ]
    return _allowed(space, (setting._replace(limits=own) for own in [(), *limits] if judge.hogs))


def _limited(space: Space, judge: Judge, setting: Setting) -> Setting:
    """The setting with its best limits."""
    choices = _limits(space, judge, setting)
    for view in (ESTIMATE, LRU):
        judge.solve(choices, view)
    return min(choices, key=judge.robust_cost, default=setting)


def _climb(space: Space, judge: Judge, setting: Setting, checks: int) -> Setting:
    """Each round tries some moves of everything in one batch, then the best of them together."""
    cost = partial(judge.cost, view=ESTIMATE)
    tried: dict[object, set[object]] = defaultdict(set)
    most_lanes = JUDGED.estimate_effort // len(space.tenants)
    for rounds_left in range(JUDGED.rounds, 0, -1):
        lanes = (most_lanes - len(judge.solved[ESTIMATE])) // rounds_left
        moves = _fresh_moves(space, setting, tried, lanes)
        judge.solve(chain.from_iterable(moves.values()), ESTIMATE)
        singles = sorted((min(some, key=cost) for some in moves.values()), key=cost)
        singles = [move for move in singles if cost(move) < cost(setting) - JUDGED.least_gain]
        combined = _together(space, setting, singles)
        judge.solve(combined, ESTIMATE)
        # If LRU dislikes the moves together, it may still like one of them.
        liked = [*sorted(combined, key=cost)[:2], *singles]
        affordable = max(2, (checks - len(judge.solved[LRU])) // min(2, rounds_left) - 1)
        for candidate in islice(dict.fromkeys(liked), affordable):
            judge.solve([candidate], LRU)
            if judge.robust_cost(candidate) < judge.robust_cost(setting):
                setting = candidate
                break
    return setting


def _fresh_moves(
    space: Space, setting: Setting, tried: dict[object, set[object]], lanes: int
) -> _Moves:
    """About so many moves, shared among the things that can move, and none of them tried before."""
    offered = space.moves(setting)
    each = max(2, lanes // max(1, len(offered)))
    moves = {}
    for mover, settings in offered.items():
        untried = {
            (*move.changes_from(setting).items(),): move for move in _allowed(space, settings)
        }
        if changes := [new for new in untried if new and new not in tried[mover]][:each]:
            tried[mover].update(changes)
            moves[mover] = [untried[change] for change in changes]
    return moves


def _together(space: Space, start: Setting, moves: Sequence[Setting]) -> list[Setting]:
    """The best move, the best two, and so on, but for those that would undo a better one."""
    combined = [start]
    for move in moves:
        if not move.changes_from(start).keys() & combined[-1].changes_from(start).keys():
            combined.append(combined[-1].changed(move.changes_from(start)))
    return _allowed(space, combined[1:])
