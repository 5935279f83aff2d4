"""Step 4: the fixed point. It sees arrays alone, and no name of a state or a stack.

Survivals give each chain's flows, the flows give the rates of the stays, and those give survivals.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dcamodel.model.arrays import Array, Index, Laned, Products, damped, strung
from dcamodel.model.chain.flows import Flows, flows_of
from dcamodel.model.chain.paths import FIRST_PROBE, ZERO, Paths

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
    """What a law is given."""

    shares: Array  # [share, lane]. The last is 0, for the probes that have none
    stay_of: Index  # [probe]: its share
    visit_of: Index
    alive: Array  # [probe, lane]: the last survivals

    def stays(self, probes: Index) -> Array:
        """[probe, lane]: the share of a line's uses whose stay ends at the probe."""
        return self.shares[self.stay_of[probes]]

    def visits(self, probes: Index) -> Array:
        """Of those, the ones that free the slot which they took."""
        return self.shares[self.visit_of[probes]]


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
    def __call__(self, state: State, load: Load, alive: Array) -> State:
        """Write each probe's survival into `alive`, and return the next state."""


@dataclass(frozen=True, eq=False)
class Problem(Laned):
    """A path's chance is weight·S[alive]·(S[a] − S[b]). Paths with the same ends make an edge."""

    reached: Array  # [path, lane]: weight·(S[a] − S[b]), which each iteration writes anew
    weight: Array  # of the first paths alone, on which an earlier copy was evicted, as are a and b
    a: Index
    b: Index
    edge_source: Index
    edge_slot: Index
    into_edges: Products  # from each path's chance up to its last stay, and S
    into_shares: Products  # from the same, and the flows into the nodes
    stay_of: Index  # as in Load
    visit_of: Index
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

    survivals: Array  # S
    moving: Array  # along each edge
    shares: Array  # x
    change: Array  # G(x) − x, as it was
    step: Array  # θ
    lost_at_first: Array  # in a first wait, before any winner made room
    residual: Array


def problem_of(paths: Paths, lanes: int, migration_laps: int, warm: bool) -> Problem:
    arrivals = sorted(paths.arrivals, key=lambda each: each.path.b[0] == ZERO)  # the evicted first
    alive, a, b = (strung(*(getattr(x.path, n) for x in arrivals)) for n in ("alive", "a", "b"))
    source = strung(*(each.source for each in arrivals))
    ends = source * paths.slots + strung(*(each.slot for each in arrivals))
    edges, edge = np.unique(ends, return_inverse=True)
    edge_source, edge_slot = np.divmod(edges, max(1, paths.slots))
    rows, probes = [len(x.source) for x in arrivals], paths.survivals - FIRST_PROBE
    # There is a share for each probe at which stays end, and for each at which visits do.
    counts = np.array([(x.ends_stay, x.visits) for x in arrivals], bool).reshape(-1, 2)
    kind, counted = counts.repeat(rows, 0).T.nonzero()
    keys = kind * probes + alive[counted] - FIRST_PROBE
    occurring, share_of = np.bincount(keys).nonzero()[0], np.full(2 * probes, -1)
    share_of[occurring] = np.arange(len(occurring))
    weight = np.concatenate([np.zeros((0, lanes)), *(each.path.weight for each in arrivals)])
    return Problem(
        reached=weight,
        weight=weight[b != ZERO],
        a=a[b != ZERO],
        b=b[b != ZERO],
        edge_source=edge_source,
        edge_slot=edge_slot,
        into_edges=Products(edge, len(edges), np.arange(len(edge)), alive),
        into_shares=Products(share_of[keys], len(occurring) + 1, counted, source[counted]),
        stay_of=share_of[:probes],
        visit_of=share_of[probes:],
        flows=flows_of(paths, edge_source, edge_slot, lanes, migration_laps, warm),
    )


def fixed_point(whole: Problem, law: Law[State], effort: Effort) -> Solution:
    """Step x += θ(G(x) − x) from caches that evict nothing. Each lane stops by itself."""
    problem, lanes = whole, np.arange(whole.weight.shape[1])
    state, guess = law.start(), _first_guess(problem)
    done, shed = lanes[:0], []
    last = min(effort.iterations, MAX_ITERATIONS)
    for iteration in range(1, last + 1):
        survivals = np.empty(guess.survivals.shape)
        survivals[:FIRST_PROBE] = guess.survivals[:FIRST_PROBE]
        load = Load(guess.shares, problem.stay_of, problem.visit_of, guess.survivals[FIRST_PROBE:])
        state = law(state, load, survivals[FIRST_PROBE:])
        # A lane that has converged stays as it is, so its answer does not depend on the others.
        if len(done):
            survivals[:, done] = guess.survivals[:, done]
        edges = _edge_chances(problem, survivals)
        lost = problem.flows.lost_in_first_wait(edges) if iteration == 1 else guess.lost_at_first
        flow, going_on = problem.flows.in_the_long_run(edges, lost)
        shares = problem.into_shares(problem.reached, flow)
        change, moving = shares - guess.shares, going_on[problem.edge_source]
        moving *= edges
        moved = np.subtract(guess.moving, moving, out=guess.moving)
        latest = np.maximum(np.maximum(_largest(change), _largest(moved)), state.unsettled)
        residual = np.where(guess.residual < effort.tolerance, guess.residual, latest)
        running = residual >= effort.tolerance
        now = [lanes, flow, moving, guess.shares, survivals, residual]
        if iteration == last or not running.any():
            break
        shedding = len(lanes) > _FEW_LANES and running.mean() < _STILL_RUNNING
        done = lanes[:0] if shedding else (~running).nonzero()[0]
        step = guess.step
        if iteration > _UNDAMPED:
            step = damped(step, change, guess.change)
            shares = guess.shares + step * change
        if len(done):
            shares[:, done] = guess.shares[:, done]
        guess = _Guess(survivals, moving, shares, change, step, lost, residual)
        if shedding:
            left, leaving = np.flatnonzero(running), np.flatnonzero(~running)
            shed.append([each.take(leaving, -1) for each in now])
            problem, law, state = problem.take(left), law.take(left), state.take(left)
            guess, lanes = guess.take(left), lanes[left]
    flow, moving, shares, survivals, residual = _in_order([*shed, now])
    found, stays = whole.flows.found(moving), shares[whole.stay_of]
    return Solution(flow, moving, found, stays, survivals[FIRST_PROBE:], residual, iteration)


def _edge_chances(problem: Problem, survivals: Array) -> Array:
    if lost := len(problem.weight):
        evicted = survivals[problem.a] - survivals[problem.b]
        np.multiply(problem.weight, evicted, out=problem.reached[:lost])
    return problem.into_edges(problem.reached, survivals)


def _first_guess(problem: Problem) -> _Guess:
    """From one lap through cold caches that evict nothing."""
    ones = np.ones(problem.weight.shape[1])
    unevicted = np.ones((FIRST_PROBE + len(problem.stay_of), len(ones)))
    unevicted[ZERO] = 0
    edges = _edge_chances(problem, unevicted)
    flow = problem.flows.from_cold(edges)
    shares = problem.into_shares(problem.reached, flow)
    moving = flow[problem.edge_source] * edges
    return _Guess(unevicted, moving, shares, shares, ones[None], 0 * ones, ones)


def _largest(changes: Array) -> Array:
    return np.maximum(changes.max(0, initial=0), -changes.min(0, initial=0))


def _in_order(parts: list[list[Any]]) -> list[Array]:
    """Each part has the numbers of some lanes, and then their arrays."""
    if len(parts) == 1:
        return parts[0][1:]
    lanes, *arrays = (np.concatenate(pieces, -1) for pieces in zip(*parts, strict=True))
    order = lanes.argsort(kind="stable")
    return [each.take(order, -1) for each in arrays]
