"""Step 4: the fixed point. It sees arrays alone, and no name of a state or a stack.

Survivals give each chain's flows, the flows give the rates of the stays, and those give survivals.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from dcamodel.model.arrays import Array, Index, Sum, damped, ratio, solved, strung
from dcamodel.model.chain.classes import Lines
from dcamodel.model.chain.paths import FIRST_PROBE, ZERO, Cycle, Paths
from dcamodel.model.lanes import unchecked
from dcamodel.spec.machine.protocols import MEMORY

TOLERANCE = 1e-6
MAX_ITERATIONS = 500
iteration_limit = ContextVar("iteration_limit", default=MAX_ITERATIONS)  # a search lowers it
RESTART = 1e-6
FEW_STUCK = 0.03  # of a class. Up to this the paper's chain stands, and it fades by twice this.


# From the shares of a line's uses whose stay ends at each probe, and of those the visitors, and
# from the last survivals, to the new ones. One with unknowns of its own says how `unsettled` it is.
Law = Callable[[Array, Array, Array], Array]


def most_iterations() -> int:
    return min(MAX_ITERATIONS, iteration_limit.get())


class Solution(NamedTuple):
    flow: Array  # the chance that a use enters each node
    moving: Array  # and that it takes each way from a node to a slot
    found: Array  # the chance that an event finds a line in each slot
    stays: Array
    alive: Array
    residual: Array
    iterations: int


class Flows:
    """How often a use enters each node, given the chances of the edges."""

    def __init__(self, paths: Paths, source: Index, slot: Index, migration_laps: int) -> None:
        self.source, self.nodes, self.laps = source, paths.nodes, migration_laps
        # For each slot: its event, the node that it leads to, and the same line's slot in memory.
        at, target, miss, resets = np.full((4, paths.slots), -1)
        for cycle in paths.cycles:
            for (event, state), slots in cycle.slots.items():
                at[slots], miss[slots] = event, cycle.slots[event, MEMORY]
                resets[slots] = bool(new := cycle.after(event, state))
                target[slots] = cycle.nodes.get((event, new or ""), -1)
        edge, self._in_memory = np.arange(len(slot)), (miss == np.arange(paths.slots))[:, None]
        # What an edge adds to its slot, it takes from memory.
        both, of, sign = (
            strung(slot, miss[slot]),
            strung(edge, edge),
            np.repeat([1.0, -1], len(edge)),
        )
        self._found = Sum(both, paths.slots, of, sign)
        self.first_wait = Sum(source, paths.nodes, edge, 1.0 * resets[slot])

        event_of, fetched = np.full(paths.nodes + 1, -1), np.zeros((paths.nodes + 1, 1))
        event_of[target], fetched[target[self._in_memory[:, 0]]] = at, 1
        self.events = []
        for event in range(int(at.max(initial=0)) + 1):
            nodes, edges = (event_of[:-1] == event).nonzero()[0], (at[slot] == event).nonzero()[0]
            real = (at[both] == event) & (target[both] >= 0)
            into, column = nodes.searchsorted(target[both[real]]), edges.searchsorted(of[real])
            enter = Sum(into, len(nodes), column, sign[real])
            self.events.append((nodes, edges, source[edges], enter, fetched[nodes]))

        # Only a lap that can start in several states depends on the laps before it.
        cycles = [cycle for cycle in paths.cycles if len(_entries(cycle)) > 1]
        most = max((len(_entries(cycle)) for cycle in cycles), default=1)
        self.entries = np.full((most, sum(len(cycle.members) for cycle in cycles)), paths.nodes)
        first = 0
        for cycle in cycles:  # the node after the last is always empty, and pads the others
            self.entries[: len(_entries(cycle)), first : first + len(cycle.members)] = _entries(
                cycle
            )
            first += len(cycle.members)
        classes = [paths.classes[number] for cycle in cycles for number in cycle.members]
        self._reordered = np.array([lines.pool.reordered for lines in classes], bool)[:, None]
        self.waiting = np.array([each.waits_s[1:2].sum(0) / each.lap_s for each in classes])
        self.repeating = _repeating(classes, paths.classes)
        self._lost_at_first: Array | None = None
        self.inclusive = any(cycle.table.inclusive for cycle in cycles)
        starts = np.zeros((paths.nodes + 1, most + 1, 1))
        starts[self.entries, np.arange(most)[:, None]] = 1
        self._starts = starts[self.events[0][0]]

    def _lap(self, edges: Array, entry: Array, whole: bool) -> Array:
        """Carry lines round a lap. `entry` has an axis of its own for several starts."""
        flow = np.zeros((self.nodes + 1, entry.shape[1], edges.shape[1]))
        flow[self.events[0][0]] = entry
        for nodes, own, sources, enter, fetched in self.events[1:] + self.events[:whole]:
            moving = (flow[sources] * edges[own, None]).reshape(len(own), flow[0].size)
            flow[nodes] = (enter(moving) + fetched).reshape(len(nodes), *flow.shape[1:])
        return flow

    def __call__(self, edges: Array, from_cold: bool) -> tuple[Array, Array]:
        """The flows into the nodes, and those that go on along their edges."""
        entries, *_, cold = self.events[0]
        start, stuck = np.zeros((2, self.nodes + 1, edges.shape[1]))
        start[entries] = cold
        if len(self.entries) > 1 and not from_cold:
            # The one-lap matrix, and a last row for a line that is lost in its first wait.
            lap = self._lap(edges, self._starts, True)[self.entries].clip(0, 1)
            lap = lap.transpose(2, 0, 1, 3)
            if self.inclusive:
                start[self.entries] = np.where(self._reordered, power(lap[:-1], self.laps), lap[0])
            else:
                shares, cold_nodes = stationary(lap[:-1]), self.entries[0]
                if self.repeating is not None:
                    stuck[cold_nodes] = self.repeating * self._stuck(shares, lap, edges)
                start[self.entries] = shares * (1 - stuck[cold_nodes])
        going_on = self._lap(edges, start[entries, None], False)[:, 0]
        return going_on + stuck, going_on

    def _stuck(self, shares: Array, lap: Array, edges: Array) -> Array:
        """The lines that lose their first wait in every lap.

        The same lines share a set in each lap, so a loser that comes straight back cold loses
        again. Winners that leave make room, unless the wait is so long that a full set has none.
        """
        cold, lost = shares[0], 1 - self.first_wait(edges)[self.entries[0]]
        if self._lost_at_first is None:
            self._lost_at_first = lost
        losers = lost + (self._lost_at_first - lost) * self.waiting**2
        cooling = ratio((shares[1:] * lap[1:-1, 0]).sum(0), shares[1:].sum(0))
        least = losers * np.maximum(0.0, lap[-1, 0] - cooling)
        stuck = ratio(np.maximum(0.0, least - cold * lost), 1 - cold * lost)
        return stuck * np.clip(stuck / FEW_STUCK - 1, 0, 1)

    def of_lanes(self, lanes: Index) -> "Flows":
        taken = {
            name: array[:, lanes]
            for name in ("waiting", "repeating")
            if np.ndim(array := getattr(self, name)) == 2
        }
        return unchecked(self, **taken, _lost_at_first=None)

    def found(self, moving: Array) -> Array:
        return np.clip(self._found(moving) + self._in_memory, 0, 1)


def _repeating(classes: list[Lines], everyone: list[Lines]) -> Array | None:
    """The share of each class's rivals that it meets in every lap, which slower ones are not.

    None for packets of mixed sizes, which draw a line's rivals anew.
    """
    rivals = [each for each in everyone if each.pool.io and each.pool.role == "payload"]
    if not classes or not rivals or any(len(each.pool.sizes) > 1 for each in everyone):
        return None
    own_s = np.array([each.lap_s for each in classes])
    rates = [each.per_s * each.crowding for each in rivals]
    met = (rate * np.minimum(1.0, own_s / x.lap_s) for rate, x in zip(rates, rivals, strict=True))
    return ratio(sum(met), sum(rates))


def stationary(matrix: Array) -> Array:
    """The long run from the first state, for matrices along the first two axes.

    A rare restart makes it unique. Such a system needs no pivoting.
    """
    size = len(matrix)
    system = np.zeros((size, size + 1, *matrix.shape[2:]))
    system[:, :size] = (RESTART - 1) * matrix.swapaxes(0, 1)
    system[(0, *range(size)), (size, *range(size))] += 1
    shares = np.maximum(0.0, solved(system))
    return shares / shares.sum(0)


def power(matrix: Array, laps: int) -> Array:
    """Some laps after a start in the first state."""
    stacked = np.moveaxis(matrix / np.maximum(1.0, matrix.sum(1, keepdims=True)), (0, 1), (-2, -1))
    return np.moveaxis(np.linalg.matrix_power(stacked, laps)[..., 0, :], -1, 0)


def _entries(cycle: Cycle) -> list[Index]:
    """The nodes in which a lap starts, the cold one first."""
    return [nodes for (at, _), nodes in cycle.nodes.items() if not at]


class Problem:
    def __init__(self, paths: Paths, lanes: int, migration_laps: int) -> None:
        arrivals, self.survivals = paths.arrivals, paths.survivals
        self.weight = np.concatenate([np.zeros((0, lanes)), *(x.path.weight for x in arrivals)])
        self.alive, a, b = (
            strung(*(getattr(each.path, name) for each in arrivals)) for name in ("alive", "a", "b")
        )
        self.lost = (b != ZERO).nonzero()[0]  # the paths on which an earlier copy was evicted
        self.a, self.b = a[self.lost], b[self.lost]
        self.source = strung(*(each.source for each in arrivals))
        ends = self.source * paths.slots + strung(*(each.slot for each in arrivals))
        edges, edge = np.unique(ends, return_inverse=True)
        self.edge_source, self.edge_slot = np.divmod(edges, max(1, paths.slots))
        self.edges = Sum(edge, len(edges))
        self.flows = Flows(paths, self.edge_source, self.edge_slot, migration_laps)
        rows = [len(each.source) for each in arrivals]
        stays = np.repeat([each.ends_stay for each in arrivals], rows).nonzero()[0]
        visits = np.repeat([each.visits for each in arrivals], rows).nonzero()[0]
        self.probes = self.survivals - FIRST_PROBE
        into = strung(self.alive[stays], self.alive[visits] + self.probes) - FIRST_PROBE
        self.shares = Sum(into, 2 * self.probes, strung(stays, visits))

    def of_lanes(self, lanes: Index) -> "Problem":
        return unchecked(self, weight=self.weight[:, lanes], flows=self.flows.of_lanes(lanes))

    def solve(self, law: Law, spared: int = 0) -> Solution:
        """Step x += θ(G(x) − x) from caches that evict nothing. Each lane stops by itself.

        It ends once no more than `spared` lanes are still moving.
        """
        if (compiled := twin.get()) and (solution := compiled(self, law)):
            return solution
        survivals = np.ones((self.survivals, self.weight.shape[1]))
        survivals[ZERO] = 0
        alive, unevicted, lost = survivals[FIRST_PROBE:], self.weight.copy(), self.weight[self.lost]
        shares = last = np.zeros((2 * self.probes, alive.shape[1]))
        step, moved, residual = shares + 1, np.ones(alive.shape[1]), np.ones(alive.shape[1])
        for iteration in range(MAX_ITERATIONS + 1):
            unevicted[self.lost] = lost * (survivals[self.a] - survivals[self.b])
            edges = self.edges(unevicted * survivals[self.alive])
            flow, going_on = self.flows(edges, from_cold=not iteration)
            change = self.shares(flow[self.source] * unevicted) - shares
            latest = np.maximum(moved, np.abs(change).max(0, initial=0))
            residual = np.where(residual < TOLERANCE, residual, latest)
            running = residual >= TOLERANCE
            if iteration == most_iterations() or running.sum() <= spared:
                break
            if iteration > 1:
                step = damped(step, change, last) * running
            shares, last = shares + step * change, change
            new = law(shares[: self.probes], shares[self.probes :], alive)
            moved = np.maximum(np.abs(new - alive).max(0, initial=0), getattr(law, "unsettled", 0))
            np.copyto(alive, new, where=running)
        return self.solution(
            edges, flow, going_on, shares[: self.probes], alive, residual, iteration
        )

    def solution(self, edges: Array, flow: Array, going_on: Array, *rest: Any) -> Solution:
        moving = going_on[self.edge_source] * edges
        found = self.flows.found(moving)
        return Solution(flow, moving, found, *rest)


# A long sweep sets this to compiled code, which may decline a problem.
twin: ContextVar[Callable[[Problem, Law], Solution | None] | None] = ContextVar(
    "twin", default=None
)
