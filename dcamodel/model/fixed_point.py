"""Step 4: the fixed point. It sees arrays alone, and no name of a state or a stack.

Survivals give each chain's flows, the flows give the rates of the stays, and those give survivals.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from dcamodel.model.arrays import Array, Index, Laned, Sum, damped, strung
from dcamodel.model.chain.flows import Flows, flows_of
from dcamodel.model.chain.paths import FIRST_PROBE, ONE, ZERO, Paths

MAX_ITERATIONS = 500
_UNDAMPED = 5  # the first steps swing because the caches start cold, and that passes by itself
# Converged lanes are shed once so few still run, unless copying would cost more than it saves.
_STILL_RUNNING, _FEW_LANES = 0.7, 32


class Effort(NamedTuple):
    tolerance: float = 2e-4  # a fiftieth of a point
    iterations: int = MAX_ITERATIONS
    pace_tolerance: float = 5e-4  # of a neighbour's rate


USUAL = Effort()


class Load(NamedTuple):
    """What a law is given. Each is [probe, lane]."""

    stays: Array  # the share of a line's uses whose stay ends at the probe
    visits: Array  # and of those, the ones that free the slot which they took
    alive: Array  # the last survivals


@dataclass(frozen=True, eq=False)
class LawState(Laned):
    """A law's own unknowns."""

    unsettled: Array  # how far they are from rest


State = TypeVar("State", bound=LawState)


class Law(Laned, ABC, Generic[State]):
    """The constants of a law of survival."""

    @abstractmethod
    def start(self) -> State: ...

    @abstractmethod
    def __call__(self, state: State, load: Load) -> tuple[State, Array]:
        """The next state, and each probe's survival."""


@dataclass(frozen=True, eq=False)
class Problem(Laned):
    """A path's chance is weight·S[alive]·(S[a] − S[b]). Paths with the same ends make an edge."""

    probes: int
    weight: Array  # [path, lane]
    source: Index  # [path]: its node
    alive: Index
    lost: Index  # the paths on which an earlier copy was evicted, which alone have `a` and `b`
    a: Index
    b: Index
    edge_source: Index
    edge_slot: Index
    into_edges: Sum
    visited: Index  # the probes that have visitors
    into_shares: Sum  # each probe's stays, and then the visits of those
    flows: Flows


class Solution(NamedTuple):
    flow: Array  # the chance that a use enters each node
    moving: Array  # and that it takes each edge
    found: Array  # the chance that an event finds a line in each slot
    stays: Array
    alive: Array
    residual: Array
    iterations: int


@dataclass(frozen=True, eq=False)
class _Guess(Laned):
    """All that one iteration hands to the next."""

    alive: Array
    moving: Array  # along each edge
    shares: Array  # x
    change: Array  # G(x) − x, as it was
    step: Array  # θ
    lost_at_first: Array  # in a first wait, before any winner made room
    residual: Array


def problem_of(paths: Paths, lanes: int, migration_laps: int, warm: bool) -> Problem:
    arrivals, probes = paths.arrivals, sum(len(each.owner) for each in paths.probes)
    alive, a, b = (strung(*(getattr(x.path, n) for x in arrivals)) for n in ("alive", "a", "b"))
    lost, source = np.flatnonzero(b != ZERO), strung(*(each.source for each in arrivals))
    ends = source * paths.slots + strung(*(each.slot for each in arrivals))
    edges, edge = np.unique(ends, return_inverse=True)
    edge_source, edge_slot = np.divmod(edges, max(1, paths.slots))
    rows = [len(each.source) for each in arrivals]
    stays = np.flatnonzero(np.repeat([each.ends_stay for each in arrivals], rows))
    visits = np.flatnonzero(np.repeat([each.visits for each in arrivals], rows))
    visited, visit = np.unique(alive[visits] - FIRST_PROBE, return_inverse=True)
    share = strung(alive[stays] - FIRST_PROBE, probes + visit)
    return Problem(
        probes=probes,
        weight=np.concatenate([np.zeros((0, lanes)), *(each.path.weight for each in arrivals)]),
        source=source,
        alive=alive,
        lost=lost,
        a=a[lost],
        b=b[lost],
        edge_source=edge_source,
        edge_slot=edge_slot,
        into_edges=Sum(edge, len(edges)),
        visited=visited,
        into_shares=Sum(share, probes + len(visited), strung(stays, visits)),
        flows=flows_of(paths, edge_source, edge_slot, lanes, migration_laps, warm),
    )


def fixed_point(whole: Problem, law: Law[State], effort: Effort) -> Solution:
    """Step x += θ(G(x) − x) from caches that evict nothing. Each lane stops by itself."""
    problem, lanes = whole, np.arange(whole.weight.shape[1])
    state, guess = _first_guess(problem, law)
    kept: list[Array] = []
    last = min(effort.iterations, MAX_ITERATIONS)
    for iteration in range(1, last + 1):
        reached, edges = _chances(problem, guess.alive)
        flow, going_on = problem.flows.in_the_long_run(edges, guess.lost_at_first)
        change = problem.into_shares(flow[problem.source] * reached) - guess.shares
        moving = going_on[problem.edge_source] * edges
        latest = np.max([_largest(change), _largest(moving - guess.moving), state.unsettled], 0)
        residual = np.where(guess.residual < effort.tolerance, guess.residual, latest)
        running = residual >= effort.tolerance
        ended = iteration == last or not running.any()
        if ended or (len(lanes) > _FEW_LANES and running.mean() < _STILL_RUNNING):
            now = flow, moving, guess.shares, guess.alive, residual
            kept = _filled(kept, lanes, now)
            if ended:
                break
            left = np.flatnonzero(running)
            problem, law, state, guess = (
                problem.take(left), law.take(left), state.take(left), guess.take(left)
            )  # fmt: skip
            lanes, residual, running = lanes[left], residual[left], running[left]
            change, moving = change.take(left, -1), moving.take(left, -1)
        step = damped(guess.step, change, guess.change) if iteration > _UNDAMPED else guess.step
        # A lane that has converged stays as it is, so its answer does not depend on the others.
        shares = guess.shares + step * change
        state, alive = _survivals(problem, law, state, shares, guess.alive)
        if len(done := np.flatnonzero(~running)):
            shares[:, done], alive[:, done] = guess.shares[:, done], guess.alive[:, done]
        guess = _Guess(alive, moving, shares, change, step, guess.lost_at_first, residual)
    flow, moving, shares, alive, residual = kept
    found = whole.flows.found(moving)
    return Solution(flow, moving, found, shares[: whole.probes], alive, residual, iteration)


def _chances(problem: Problem, alive: Array) -> tuple[Array, Array]:
    """Of each path up to its last stay, and of each edge."""
    survivals = np.empty((FIRST_PROBE + len(alive), alive.shape[1]))
    survivals[ONE], survivals[ZERO], survivals[FIRST_PROBE:] = 1, 0, alive
    reached = problem.weight
    if len(problem.lost):
        reached = reached.copy()
        reached[problem.lost] *= survivals[problem.a] - survivals[problem.b]
    chances = survivals[problem.alive]
    chances *= reached
    return reached, problem.into_edges(chances)


def _first_guess(problem: Problem, law: Law[State]) -> tuple[State, _Guess]:
    """From one lap through cold caches that evict nothing."""
    ones = np.ones(problem.weight.shape[1])
    unevicted = np.ones((problem.probes, len(ones)))
    reached, edges = _chances(problem, unevicted)
    flow = problem.flows.from_cold(edges)
    shares = problem.into_shares(flow[problem.source] * reached)
    moving = flow[problem.edge_source] * edges
    state, alive = _survivals(problem, law, law.start(), shares, unevicted)
    lost = problem.flows.lost_in_first_wait(_chances(problem, alive)[1])
    return state, _Guess(alive, moving, shares, shares, np.ones(shares.shape), lost, ones)


def _survivals(
    problem: Problem, law: Law[State], state: State, shares: Array, last: Array
) -> tuple[State, Array]:
    visits = np.zeros(last.shape)
    visits[problem.visited] = shares[problem.probes :]
    return law(state, Load(shares[: problem.probes], visits, last))


def _largest(changes: Array) -> Array:
    return np.maximum(changes.max(0, initial=0), -changes.min(0, initial=0))


def _filled(kept: list[Array], lanes: Index, parts: tuple[Array, ...]) -> list[Array]:
    """The first call has every lane."""
    for whole, part in zip(kept, parts, strict=False):
        whole[..., lanes] = part
    return kept or [part.copy() for part in parts]
