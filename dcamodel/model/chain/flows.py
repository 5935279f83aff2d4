"""How often a use of a line enters each node of its chain, given the chances of the edges."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dcamodel.model.arrays import Array, Fixed, Flags, Index, Laned, Sum, ratio, strung
from dcamodel.model.chain.classes import Lines
from dcamodel.model.chain.long_run import after_laps, stationary
from dcamodel.model.chain.paths import Cycle, Paths
from dcamodel.spec.machine.protocols import MEMORY

_FEW_STUCK = 0.03  # of a class. Up to this the paper's chain stands, and it fades by twice this.


class _Event(NamedTuple):
    """The n-th event of every class's lap."""

    nodes: Index  # that it resets lines to
    edges: Index  # that lead to it, and end elsewhere than a line in memory does
    sources: Index  # of those edges
    enter: Sum  # from the edges' flows to the nodes'
    fetched: Fixed  # [node, 1]: 1 for those that a line in memory enters

    def entering(self, flow: Array, edges: Array) -> Array:
        """[node, start, lane]: into its own nodes, from the flows into all."""
        moving = flow[self.sources]
        moving *= edges[self.edges, None]
        entering = self.enter(moving.reshape(len(moving), flow[0].size))
        entering += self.fetched
        return entering.reshape(*self.nodes.shape, *flow.shape[1:])


@dataclass(frozen=True, eq=False)
class Flows(Laned):
    """The node after the last is always empty. Only a lap that can start in several nodes depends
    on the laps before it, and "class" below counts those alone."""

    first: Index  # the nodes of the first event
    fetched: Fixed  # [node, 1]: 1 for those that a line in memory enters
    events: list[_Event]  # after the first
    closing: _Event  # the first of the next lap, with `entries` as its nodes
    entries: Index  # [start, class]: the nodes in which a lap starts, the cold one first
    starts: Fixed  # [node of the first event, start + 1, 1]: one line in each, and then none
    into_slots: Sum  # from edges
    in_memory: Flags  # [slot, 1]
    first_waits: Index  # the edges that leave a cold node and end in a reset
    by_class: Sum  # of those
    migration_laps: int | None  # None if lines settle for good
    warm: bool  # every line has been missed once, as on a host that has run for a while
    reordered: Flags  # [class, 1]
    waiting: Array  # [class, lane]: the share of a lap before the second event
    repeating: Array  # [class, lane]: the share of its rivals that it meets in every lap

    def from_cold(self, edges: Array) -> Array:
        """[edge, lane] to [node, lane], for lines that start their lap in memory."""
        return self._lap(edges, self.fetched[self.first, None])[:, 0]

    def lost_in_first_wait(self, edges: Array) -> Array:
        """[edge, lane] to [class, lane], for lines that start their lap in memory."""
        return 1 - self.by_class(edges[self.first_waits])

    def in_the_long_run(self, edges: Array, lost_at_first: Array) -> tuple[Array, Array]:
        """[edge, lane] to [node, lane]: the flows into the nodes, and those that go on."""
        if len(self.entries) == 1:
            return (flow := self.from_cold(edges)), flow
        start, stuck = self.fetched.repeat(edges.shape[1], 1), 0 * self.waiting
        # The one-lap matrix, and a last row for a line that is lost in its first wait.
        lap = self.closing.entering(self._lap(edges, self.starts), edges)
        lap = lap.clip(0, 1, out=lap).transpose(2, 0, 1, 3)
        if self.migration_laps is not None:
            start[self.entries] = self._migrated(lap, self.migration_laps)
        else:
            shares = stationary(lap[:-1])
            if self.repeating.any():
                stuck = self.repeating * self._stuck(shares, lap, edges, lost_at_first)
            start[self.entries] = shares * (1 - stuck)
        going_on = self._lap(edges, start[self.first, None])[:, 0]
        flow = going_on.copy()
        flow[self.entries[0]] += stuck
        return flow, going_on

    def found(self, moving: Array) -> Array:
        """[edge, lane] to [slot, lane]: the chance that an event finds a line there."""
        return np.clip(self.into_slots(moving) + self.in_memory, 0, 1)

    def _lap(self, edges: Array, entry: Array) -> Array:
        """[node, start, lane]: carry lines to the end of a lap, from each of several starts."""
        flow = np.empty((len(self.fetched), entry.shape[1], edges.shape[1]))
        flow[self.first], flow[-1] = entry, 0
        for event in self.events:
            flow[event.nodes] = event.entering(flow, edges)
        return flow

    def _migrated(self, lap: Array, laps: int) -> Array:
        """[start, class, lane], on an inclusive LLC. Only a miss takes a line to the CAT ways."""
        if self.warm:
            return np.asarray(lap[-1])
        return np.where(self.reordered, after_laps(lap[:-1], laps), lap[0])

    def _stuck(self, shares: Array, lap: Array, edges: Array, lost_at_first: Array) -> Array:
        """[class, lane]: the lines that lose their first wait in every lap.

        The same lines share a set in each lap, so a loser that comes straight back cold loses
        again. Winners that leave make room, unless the wait is so long that a full set has none.
        """
        cold, lost = shares[0], self.lost_in_first_wait(edges)
        losers = lost + (lost_at_first - lost) * self.waiting**2
        cooling = ratio((shares[1:] * lap[1:-1, 0]).sum(0), shares[1:].sum(0))
        least = losers * np.maximum(0.0, lap[-1, 0] - cooling)
        stuck = ratio(np.maximum(0.0, least - cold * lost), 1 - cold * lost)
        return stuck * np.clip(stuck / _FEW_STUCK - 1, 0, 1)


def flows_of(
    paths: Paths, source: Index, slot: Index, lanes: int, migration_laps: int, warm: bool
) -> Flows:
    """An edge leads from a `source` node to a `slot`."""
    # For each slot: its event, the node that it leads to, and the same line's slot in memory.
    at, target, miss, resets = np.full((4, paths.slots), -1)
    for cycle in paths.cycles:
        for (event, state), slots in cycle.slots.items():
            at[slots], miss[slots] = event, cycle.slots[event, MEMORY]
            resets[slots] = bool(new := cycle.after(event, state))
            target[slots] = cycle.nodes.get((event, new or ""), -1)
    edge, in_memory = np.arange(len(slot)), miss == np.arange(paths.slots)
    # What an edge adds to its slot, it takes from memory.
    both, of, sign = strung(slot, miss[slot]), strung(edge, edge), np.repeat([1.0, -1], len(edge))

    event_of, fetched = np.full(paths.nodes + 1, -1), np.zeros((paths.nodes + 1, 1))
    event_of[target], fetched[target[in_memory]] = at, 1
    event_of[-1], fetched[-1] = -1, 0
    diverts = target[slot] != target[miss[slot]]

    def event_at(event: int, nodes: Index) -> _Event:
        own, row = diverts & (at[slot] == event), np.full(paths.nodes + 1, -1)
        row[nodes.ravel()], row[-1] = np.arange(nodes.size), -1
        into, edges = row[target[both]], own.nonzero()[0]
        real = own[of] & (into >= 0)
        enter = Sum(into[real], nodes.size, edges.searchsorted(of[real]), sign[real])
        return _Event(nodes, edges, source[edges], enter, fetched[nodes.ravel()])

    first, *later = ((event_of == n).nonzero()[0] for n in range(at.max(initial=0) + 1))
    cycles = [cycle for cycle in paths.cycles if len(_starts(cycle)) > 1]
    classes = [paths.classes[number] for cycle in cycles for number in cycle.members]
    entries = _entries(cycles, paths.nodes)
    starts = np.zeros((paths.nodes + 1, len(entries) + 1, 1))
    starts[entries, np.arange(len(entries))[:, None]] = 1
    owner, first_waits = np.nonzero((source == entries[0][:, None]) & (resets[slot] > 0))
    return Flows(
        first=first,
        fetched=fetched,
        events=[event_at(n, nodes) for n, nodes in enumerate(later, 1)],
        closing=event_at(0, entries),
        entries=entries,
        starts=starts[first],
        into_slots=Sum(both, paths.slots, of, sign),
        in_memory=in_memory[:, None],
        first_waits=first_waits,
        by_class=Sum(owner, len(classes)),
        migration_laps=migration_laps if any(x.table.inclusive for x in cycles) else None,
        warm=warm,
        reordered=np.array([lines.pool.reordered for lines in classes], bool)[:, None],
        waiting=np.reshape([lines.waiting for lines in classes], (-1, lanes)),
        repeating=_repeating(np.reshape([x.lap_s for x in classes], (-1, lanes)), paths.classes),
    )


def _starts(cycle: Cycle) -> list[Index]:
    return [nodes for (at, _), nodes in cycle.nodes.items() if not at]


def _entries(cycles: list[Cycle], empty: int) -> Index:
    """[start, class], padded with the empty node."""
    most = max((len(_starts(cycle)) for cycle in cycles), default=1)
    entries, first = np.full((most, sum(len(cycle.members) for cycle in cycles)), empty), 0
    for cycle in cycles:
        entries[: len(_starts(cycle)), first : first + len(cycle.members)] = _starts(cycle)
        first += len(cycle.members)
    return entries


def _repeating(lap_s: Array, everyone: list[Lines]) -> Array:
    """Slower rivals are not met in every lap, and mixed sizes draw a line's rivals anew."""
    rivals = [each for each in everyone if each.pool.io and each.pool.role == "payload"]
    if not rivals or any(len(each.pool.sizes) > 1 for each in everyone):
        return 0 * lap_s
    rates = [each.per_s * each.crowding for each in rivals]
    met = (rate * np.minimum(1.0, lap_s / x.lap_s) for rate, x in zip(rates, rivals, strict=True))
    return ratio(sum(met), sum(rates))
