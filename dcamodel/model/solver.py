"""Step 4: the fixed point. It sees arrays alone, and no name of a state or a stack.

Survivals give each chain's flows, the flows give the rates of the stays, and those give survivals.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dcamodel.model.arrays import Array, Index, Sum, ratio
from dcamodel.model.paths import FIRST_PROBE, ZERO, Cycle, Paths
from dcamodel.spec.protocols import MEMORY

TOLERANCE = 1e-6
MAX_ITERATIONS = 500
_RESTART = 1e-6


# From the shares of a line's uses whose stay ends at each probe, and of those the visitors, and
# from the last survivals, to the new ones.
Law = Callable[[Array, Array, Array], Array]


class Solution(NamedTuple):
    edges: Array  # the chance of each way from a node to a slot
    found: Array  # the chance that an event finds a line in each slot
    stays: Array
    alive: Array
    residual: Array
    iterations: int


def _joined(parts: list[Index]) -> Index:
    return np.concatenate([np.zeros(0, np.intp), *parts])


class Flows:
    """How often a use enters each node, given the chances of the edges."""

    def __init__(self, paths: Paths, source: Index, slot: Index, migration_laps: int) -> None:
        self.source, self.nodes, self.laps = source, paths.nodes, migration_laps
        # For each slot: its event, the node that it leads to, and the same line's slot in memory.
        at, target, miss = np.full((3, paths.slots), -1)
        for cycle in paths.cycles:
            for (event, state), slots in cycle.slots.items():
                at[slots], miss[slots] = event, cycle.slots[event, MEMORY]
                target[slots] = cycle.nodes.get((event, cycle.after(event, state) or ""), -1)
        edge, self._in_memory = np.arange(len(slot)), (miss == np.arange(paths.slots))[:, None]
        signs = np.repeat([1.0, -1.0], len(slot))
        self._found = Sum(np.r_[slot, miss[slot]], paths.slots, np.r_[edge, edge], signs)

        self._events = []
        for event in range(int(at.max(initial=0)) + 1):
            nodes = np.unique(target[(at == event) & (target >= 0)])
            edges = np.flatnonzero(at[slot] == event)
            into = target[np.r_[slot[edges], miss[slot[edges]]]]
            column, sign = np.tile(np.arange(len(edges)), 2), np.repeat([1.0, -1.0], len(edges))
            real = into >= 0
            enter = Sum(np.searchsorted(nodes, into[real]), len(nodes), column[real], sign[real])
            fetched = 1.0 * np.isin(nodes, target[self._in_memory[:, 0]])[:, None]
            self._events.append((nodes, edges, source[edges], enter, fetched))

        # Only a lap that can start in several states depends on the laps before it.
        cycles = [cycle for cycle in paths.cycles if len(_entries(cycle)) > 1]
        most = max((len(_entries(cycle)) for cycle in cycles), default=1)
        self._entries = np.full((most, sum(len(cycle.members) for cycle in cycles)), paths.nodes)
        first = 0
        for cycle in cycles:  # the node after the last is always empty, and pads the others
            self._entries[: len(_entries(cycle)), first : first + len(cycle.members)] = _entries(
                cycle
            )
            first += len(cycle.members)
        classes = [paths.classes[number] for cycle in cycles for number in cycle.members]
        self._reordered = np.array([lines.pool.reordered for lines in classes], bool)[:, None]
        self._waiting = np.array([each.waits_s[1:2].sum(0) / each.lap_s for each in classes])
        # Packets of mixed sizes draw a line's rivals anew in each lap.
        self._repeats = all(len(each.pool.sizes) == 1 for each in paths.classes)
        self._lost_at_first: Array | None = None
        self._inclusive = any(cycle.table.inclusive for cycle in cycles)
        starts = [np.isin(self._events[0][0], row) for row in self._entries]
        self._starts = np.array([*starts, 0 * starts[0]], float).T[..., None]
        self._first_wait = Sum(source, paths.nodes, edge, _resets(paths, slot))

    def _lap(self, edges: Array, entry: Array, whole: bool) -> Array:
        """Carry lines round a lap. `entry` has an axis of its own for several starts."""
        flow = np.zeros((self.nodes + 1, entry.shape[1], edges.shape[1]))
        flow[self._events[0][0]] = entry
        for nodes, own, sources, enter, fetched in self._events[1:] + self._events[:whole]:
            moving = (flow[sources] * edges[own, None]).reshape(len(own), flow[0].size)
            flow[nodes] = (enter(moving) + fetched).reshape(len(nodes), *flow.shape[1:])
        return flow

    def __call__(self, edges: Array, from_cold: bool) -> tuple[Array, Array]:
        """The flows into the nodes, and those that go on along their edges."""
        entries, *_, cold = self._events[0]
        start, stuck = np.zeros((2, self.nodes + 1, edges.shape[1]))
        start[entries] = cold
        if len(self._entries) > 1 and not from_cold:
            # The one-lap matrix, and a last row for a line that is lost in its first wait.
            lap = np.clip(self._lap(edges, self._starts, True)[self._entries], 0, 1)
            lap = lap.transpose(2, 0, 1, 3)
            if self._inclusive:
                start[self._entries] = np.where(self._reordered, power(lap[:-1], self.laps), lap[0])
            else:
                shares, cold_nodes = stationary(lap[:-1]), self._entries[0]
                if self._repeats:
                    stuck[cold_nodes] = self._stuck(shares, lap, edges)
                start[self._entries] = shares * (1 - stuck[cold_nodes])
        going_on = self._lap(edges, start[entries, None], False)[:, 0]
        return going_on + stuck, going_on

    def _stuck(self, shares: Array, lap: Array, edges: Array) -> Array:
        """The lines that lose their first wait in every lap.

        The same lines share a set in each lap, so a loser that comes straight back cold loses
        again. Winners that leave make room, unless the wait is so long that a full set has none.
        """
        cold, lost = shares[0], 1 - self._first_wait(edges)[self._entries[0]]
        if self._lost_at_first is None:
            self._lost_at_first = lost
        losers = lost + (self._lost_at_first - lost) * self._waiting**2
        cooling = ratio((shares[1:] * lap[1:-1, 0]).sum(0), shares[1:].sum(0))
        least = losers * np.maximum(0.0, lap[-1, 0] - cooling)
        return ratio(np.maximum(0.0, least - cold * lost), 1 - cold * lost)

    def found(self, edges: Array, going_on: Array) -> Array:
        return np.clip(self._found(going_on[self.source] * edges) + self._in_memory, 0, 1)


def stationary(matrix: Array) -> Array:
    """The long run from the first state, for matrices along the first two axes.

    A rare restart makes it unique. Such a system needs no pivoting.
    """
    size = len(matrix)
    system = -(1 - _RESTART) * np.swapaxes(matrix, 0, 1)
    system[range(size), range(size)] += 1
    shares = np.zeros(matrix.shape[1:])
    shares[0] = 1
    for row in range(size):
        factors = system[:, row] / system[row, row]
        factors[row] = 0
        system[:, row + 1 :] -= factors[:, None] * system[row, row + 1 :]
        shares -= factors * shares[row]
    shares = np.maximum(0.0, shares / system[range(size), range(size)])
    return shares / shares.sum(0)


def power(matrix: Array, laps: int) -> Array:
    """Some laps after a start in the first state."""
    stacked = np.moveaxis(matrix / np.maximum(1.0, matrix.sum(1, keepdims=True)), (0, 1), (-2, -1))
    return np.moveaxis(np.linalg.matrix_power(stacked, laps)[..., 0, :], -1, 0)


def _entries(cycle: Cycle) -> list[Index]:
    """The nodes in which a lap starts, the cold one first."""
    return [nodes for (at, _), nodes in cycle.nodes.items() if not at]


def _resets(paths: Paths, slot: Index) -> Array:
    resets = np.zeros(paths.slots)
    for cycle in paths.cycles:
        for (at, state), slots in cycle.slots.items():
            resets[slots] = bool(cycle.after(at, state))
    return resets[slot]


class Problem:
    def __init__(self, paths: Paths, lanes: int, migration_laps: int) -> None:
        arrivals, self.survivals = paths.arrivals, paths.survivals
        self.weight = np.vstack([np.zeros((0, lanes)), *(each.path.weight for each in arrivals)])
        self.alive, self.a, self.b = (
            _joined([getattr(each.path, name) for each in arrivals]) for name in ("alive", "a", "b")
        )
        self.source = _joined([each.source for each in arrivals])
        ends = self.source * paths.slots + _joined([each.slot for each in arrivals])
        edges, edge = np.unique(ends, return_inverse=True)
        self.edge_source, self.edge_slot = np.divmod(edges, max(1, paths.slots))
        self._edges = Sum(edge, len(edges))
        self.flows = Flows(paths, self.edge_source, self.edge_slot, migration_laps)
        rows = [len(each.source) for each in arrivals]
        stays = np.flatnonzero(np.repeat([each.ends_stay for each in arrivals], rows))
        visits = np.flatnonzero(np.repeat([each.visits for each in arrivals], rows))
        self.probes = self.survivals - FIRST_PROBE
        into = np.r_[self.alive[stays], self.alive[visits] + self.probes] - FIRST_PROBE
        self._shares = Sum(into, 2 * self.probes, np.r_[stays, visits])

    def solve(self, law: Law) -> Solution:
        """Step x += θ(G(x) − x) from caches that evict nothing. Each lane stops by itself."""
        alive = np.ones((self.survivals, self.weight.shape[1]))
        alive[ZERO] = 0
        shares, last = np.zeros((2, 2 * self.probes, alive.shape[1]))
        step, moved, residual = last + 1, np.ones(alive.shape[1]), np.ones(alive.shape[1])
        for iteration in range(MAX_ITERATIONS + 1):
            unevicted = self.weight * (alive[self.a] - alive[self.b])
            edges = self._edges(unevicted * alive[self.alive])
            flow, going_on = self.flows(edges, from_cold=not iteration)
            change = self._shares(flow[self.source] * unevicted) - shares
            latest = np.maximum(moved, np.abs(change).max(0, initial=0))
            residual = np.where(residual < TOLERANCE, residual, latest)
            if iteration == MAX_ITERATIONS or not (running := residual >= TOLERANCE).any():
                break
            # Damp a swing that is not dying out quickly by itself.
            step = np.where(change * last < -0.25 * last**2, step / 2, np.minimum(1, 1.1 * step))
            shares, last = shares + running * step * change, change * (iteration > 0)
            old = alive[FIRST_PROBE:]
            new = np.where(running, law(shares[: self.probes], shares[self.probes :], old), old)
            moved, alive[FIRST_PROBE:] = np.abs(new - old).max(0, initial=0), new
        found = self.flows.found(edges, going_on)
        return Solution(
            edges, found, shares[: self.probes], alive[FIRST_PROBE:], residual, iteration
        )
