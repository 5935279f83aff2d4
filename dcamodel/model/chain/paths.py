"""Step 3: follow a line through the table. No state, stack or CPU is named here.

A node is an event and the state that it reset the line to. Each wait forks a path: the line
stays, leaves the LLC, or leaves L2 in one of a few bins of age. A path's chance is
weight·S[alive]·(S[a] − S[b]), where S has the unknown survival of each probe: some ways and an
age. Only paths on which the line is still cached are followed; the rest is memory.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from dcamodel.model.arrays import Array, Index, ratio
from dcamodel.model.chain.classes import Lines
from dcamodel.model.chain.l2 import L2
from dcamodel.spec.machine.protocols import MEMORY, Protocol

ONE, ZERO, FIRST_PROBE = 0, 1, 2  # two constants lead the survivals
_NEGLIGIBLE = 1e-9
_LAST_BIN_CHANCE = 1e-4


@cache
def skipped_laps(use_chance: float, coarse: bool = False) -> Array:
    """Bins of π_k = d(1 − d)^k, the chance of sitting out k laps: their chances and mean k."""
    growth, finest = (2.0, 1 / 16) if coarse else (1.3, 1 / 128)
    log_skip, odds = math.log1p(-min(use_chance, 1 - 1e-12)), (1 - use_chance) / use_chance
    bins, first, reached = [], 0.0, 1.0
    while reached > _LAST_BIN_CHANCE * (100 if coarse else 1):
        width = max(1.0, (first * (growth - 1)) // 1, finest // use_chance)
        inside = -math.expm1(width * log_skip)
        bins.append(
            [reached * inside, first + (odds - width * (1 - inside) / inside) * (width > 1)]
        )
        first, reached = first + width, reached * (1 - inside)
    bins[-1][0] += reached
    return np.array(bins).T


class Path(NamedTuple):
    """Histories since the last reset that end in one state. Each array has a row for each."""

    state: str
    allocated: bool  # it took a new slot in its ways, and was not only refreshed there
    member: Index  # the class, within its cycle
    weight: Array
    now_s: Array
    born_s: Array  # when it entered its ways
    alive: Index
    a: Index  # an earlier copy in the LLC was evicted between the ages of these two probes
    b: Index

    def rows(self, picked: Index) -> "Path":
        return Path(self.state, self.allocated, *(array[picked] for array in self[2:]))  # type: ignore[arg-type]

    def weighed(self, weight: Array) -> "Path":
        path = self._replace(weight=weight)
        kept = weight.max(1, initial=0) > _NEGLIGIBLE
        return path if kept.all() else path.rows(kept.nonzero()[0])


class Arrival(NamedTuple):
    """Paths from a node to the slot where an event finds them."""

    source: Index
    slot: Index
    path: Path
    ends_stay: bool
    visits: bool  # and frees the slot that it took


class Probes(NamedTuple):
    ways: str
    owner: Index  # classes
    age_s: Array


class Cycle(NamedTuple):
    """Classes that meet the same events. Nodes and slots go by event and state, one a member."""

    members: Index
    table: Protocol
    rules: list[dict[str, str]]  # of each event
    nodes: dict[tuple[int, str], Index]  # what an event reset a line to
    slots: dict[tuple[int, str], Index]  # where an event finds a line

    def after(self, at: int, state: str) -> str | None:
        """The state that an event resets a line to. The first event of a lap resets every line."""
        return self.rules[at].get(state, None if at else state)


@dataclass
class Paths:
    """What the walks have found and numbered."""

    classes: list[Lines]
    cycles: list[Cycle] = field(default_factory=list)
    arrivals: list[Arrival] = field(default_factory=list)
    probes: list[Probes] = field(default_factory=list)
    nodes: int = 0
    slots: int = 0
    survivals: int = FIRST_PROBE


def paths_of(classes: list[Lines], l2: L2, same_ways: dict[str, str], coarse: bool) -> Paths:
    """Classes with one cycle of events are walked as one."""
    members, found = defaultdict(list), Paths(classes)
    for number, lines in enumerate(classes):
        events = tuple(step.event for step in lines.steps)
        members[id(lines.table), events, lines.pool.random].append(number)
    for numbers in members.values():
        _Walk(found, np.array(numbers), l2, same_ways, coarse).run()
    return found


class _Walk:
    def __init__(
        self, found: Paths, members: Index, l2: L2, same_ways: dict[str, str], coarse: bool
    ) -> None:
        self.found, self.members, self.l2 = found, members, l2
        classes = [found.classes[number] for number in members]
        self.table, self.random = classes[0].table, classes[0].pool.random
        self.rules = [self.table.rules[step.event] for step in classes[0].steps]
        ways = {name: state.llc or "" for name, state in self.table.states.items()}
        self.ways = {name: same_ways.get(own, own) for name, own in ways.items()}
        self.core = np.array([lines.core for lines in classes])
        self.waits_s = np.array([lines.waits_s for lines in classes]).swapaxes(0, 1)
        self.lap_s = np.array([lines.lap_s for lines in classes])
        self.mean_gap_s = self.lap_s / classes[0].use_chance
        gaps = [skipped_laps(lines.use_chance, coarse) for lines in classes]
        self.gap_bins = np.array([bins.shape[1] for bins in gaps])
        self.gap_chance, self.gap_laps = np.concatenate(gaps, 1)[..., None]
        self.nodes: dict[tuple[int, str], Index] = {}
        self.slots: dict[tuple[int, str], Index] = {}
        self._probes: dict[tuple[str, bytes, bytes], Index] = {}
        self._unvisited: list[tuple[int, str]] = []
        self.cycle = Cycle(members, self.table, self.rules, self.nodes, self.slots)

    def run(self) -> None:
        self.found.cycles.append(self.cycle)
        for at in range(len(self.rules)):
            self._slot(at, MEMORY)
        for at, state in self._unvisited:
            self._start(at, state)

    def _slot(self, at: int, state: str) -> Index:
        found, count = self.found, len(self.members)
        if (at, state) not in self.slots:
            self.slots[at, state] = np.arange(found.slots, found.slots + count)
            found.slots += count
        new = self.cycle.after(at, state)
        if new and new != MEMORY and (at, new) not in self.nodes:
            self.nodes[at, new] = np.arange(found.nodes, found.nodes + count)
            found.nodes += count
            self._unvisited.append((at, new))
        return self.slots[at, state]

    def _start(self, at: int, state: str) -> None:
        member, zero_s = np.arange(len(self.members)), np.zeros(self.lap_s.shape)
        sources = (old for old, new in self.rules[at].items() if new == state)
        allocated = at > 0 or any(self.ways[old] != self.ways[state] for old in sources)
        one = np.full(len(member), ONE)
        path = Path(state, allocated, member, zero_s + 1, zero_s, zero_s, one, one, one + ZERO)
        self._follow(self.nodes[at, state], path, at)

    def _follow(self, source: Index, start: Path, last: int) -> None:
        """Carry a line to its next event, and on until one resets it."""
        at = (last + 1) % len(self.rules)
        for path in self._wait(start, at):
            if not len(path.member):
                continue
            slot, new = self._slot(at, path.state)[path.member], self.cycle.after(at, path.state)
            ends = bool(new and self.ways[path.state])
            visits = ends and path.allocated and self.ways[new or ""] != self.ways[path.state]
            self.found.arrivals.append(Arrival(source[path.member], slot, path, ends, visits))
            if not new:
                self._follow(source, path, at)

    def _wait(self, path: Path, at: int) -> Iterator[Path]:
        state = self.table.states[path.state]
        if self.random and state.l2 and not state.llc:
            # Random use has no memory, so a victim's wait in the LLC is a whole new gap.
            missed = self.l2.missed(self.core[path.member], self.mean_gap_s[path.member])
            yield path.weighed(path.weight * (1 - missed))
            victim = self.table.rules["l2_eviction"][path.state]
            path = path.weighed(path.weight * missed)._replace(state=victim, allocated=True)
        end_s = path.now_s + self.waits_s[at][path.member]
        if not at and len(self.gap_laps) > len(self.members):
            bins = self.gap_bins[path.member]
            row = np.repeat(np.arange(len(bins)), bins)
            last = np.cumsum(self.gap_bins)[path.member] - np.cumsum(bins)
            gap, path = np.arange(len(row)) + last[row], path.rows(row)
            end_s = end_s[row] + self.gap_laps[gap] * self.lap_s[path.member]
            path = path._replace(weight=path.weight * self.gap_chance[gap])
        if self.table.states[path.state].l2:
            yield from self._wait_in_l2(path, end_s)
        else:
            yield from self._wait_in_llc(path._replace(now_s=end_s))

    def _wait_in_l2(self, path: Path, end_s: Array) -> Iterator[Path]:
        l2, core, evicted = self.l2, self.core[path.member], self.table.rules["l2_eviction"]
        weight = ratio(path.weight, l2.alive(core, path.now_s)) if path.now_s.any() else path.weight
        staying, ended = weight * l2.alive(core, end_s), path._replace(now_s=end_s)
        yield from self._wait_in_llc(ended.weighed(staying))
        if (path.weight - staying).max(initial=0) < _NEGLIGIBLE:
            return
        copied = self.ways[path.state]
        if copied:  # the LLC's copy goes on as it was
            left = ended._replace(state=evicted[path.state]).weighed(path.weight - staying)
            yield from self._wait_in_llc(left)
        chance, age_s = l2.leaving(core, path.now_s, end_s)
        row = np.tile(np.arange(len(core)), len(chance))
        victim = ended.rows(row)._replace(born_s=age_s.reshape(len(row), -1))
        victim = victim._replace(a=row if copied else victim.a)
        victim = victim.weighed((weight * chance).reshape(len(row), -1))
        if copied:  # otherwise the line enters the LLC anew, if that copy has gone by then
            older = path.rows(victim.a)
            victim = self._lost(victim, older.alive, self._probe(older, victim.born_s))
        yield from self._wait_in_llc(victim._replace(state=evicted[victim.state], allocated=True))

    def _wait_in_llc(self, path: Path) -> Iterator[Path]:
        state = self.table.states[path.state]
        if not state.llc:
            yield from [path] * state.l2
        elif len(path.member):
            probe = self._probe(path, path.now_s)
            yield path._replace(alive=probe)
            if state.l2:
                yield self._lost(path, path.alive, probe)

    def _lost(self, path: Path, a: Index, b: Index) -> Path:
        state = self.table.rules["llc_eviction"][path.state]
        return path._replace(state=state, alive=np.full(len(a), ONE), a=a, b=b)

    def _probe(self, path: Path, at_s: Array) -> Index:
        ways, age_s = self.table.states[path.state].llc or "", at_s - path.born_s
        key = ways, path.member.tobytes(), age_s.tobytes()
        if key not in self._probes:
            first = self.found.survivals
            self._probes[key] = np.arange(first, first + len(age_s))
            self.found.survivals += len(age_s)
            self.found.probes.append(Probes(ways, self.members[path.member], age_s))
        return self._probes[key]
