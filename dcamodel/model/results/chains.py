"""Inside the model: each class's Markov chain, and where each access finds its lines."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dcamodel.base.document import Document, Reported, Section, Table
from dcamodel.base.errors import InputError, located
from dcamodel.base.masks import format_cpu_list
from dcamodel.model.arrays import Array, ratio
from dcamodel.model.batch import solve
from dcamodel.model.chain.classes import Lines
from dcamodel.model.chain.long_run import limit
from dcamodel.model.chain.paths import Cycle
from dcamodel.model.counts import accesses_of
from dcamodel.model.lanes import Lanes
from dcamodel.model.solve import POLICIES, Solved
from dcamodel.spec.machine.protocols import MEMORY, State
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.values import parse_choice
from dcamodel.spec.workload.pools import lines_in

PAPER_STATES = ("DDIO", "Shared", "L3", "L2", "Memory")

_RAREST_STEP = 1e-9


@dataclass(frozen=True, kw_only=True, eq=False)
class Chain(Reported):
    """One class of lines. Each state is an access, and the place that it reset the line to."""

    workload: str
    pool: str
    cores: tuple[int, ...]  # positions within the workload, from 0
    offsets: tuple[int, ...] | range  # within a buffer, in lines
    uses_per_s: float  # of all these lines together
    states: tuple[str, ...]
    matrix: Array  # row = from, column = to
    stationary: Array

    @property
    def title(self) -> str:
        lines, cores = format_cpu_list(self.offsets), format_cpu_list(self.cores)
        return (
            f"{self.workload}: {self.pool}, line{'s' * (len(self.offsets) > 1)} {lines}, "
            f"core{'s' * (len(self.cores) > 1)} {cores}"
        )

    def document(self) -> Document:
        def shown(chance: float) -> str:
            return f"{chance:.3f}" if chance >= 5e-4 else "<.001" if chance else ""

        numbers = [str(number) for number in range(1, len(self.states) + 1)]
        rows = zip(numbers, self.states, self.matrix, self.stationary, strict=True)
        table = Table(
            ["from", *(f"to {number}" for number in numbers), "stationary"],
            [[f"{n} {state}", *map(shown, row), shown(share)] for n, state, row, share in rows],
        )
        return [Section(self.title, [table])]


class Chains(Reported, tuple[Chain, ...]):
    def document(self) -> Document:
        return [block for chain in self for block in chain.document()]


Distribution = dict[str, float]  # over "DDIO", "Shared", "L3", "L2" and "Memory"


@dataclass(frozen=True, kw_only=True)
class LineStates:
    """Lines that behave alike, and where each access finds them. None: no such access."""

    workload: str
    cores: tuple[int, ...]  # positions within the workload, from 0
    offsets: tuple[int, ...] | range  # within a buffer, in lines
    uses_per_s: float  # of all these lines together
    at_write: Distribution | None
    at_touch: Distribution | None
    at_read: Distribution | None


def paper_state(state: State) -> str:
    if state.llc:
        return {"ddio": "DDIO", "shared": "Shared"}.get(state.llc, "L3")
    return "L2" if state.l2 else "Memory"


def _solved(scenario: Scenario, policy: str) -> Solved:
    if scenario.machine.ideal_ddio:
        raise InputError("ideal_ddio: its lines are in none of the real cache's states")
    with located("policy"):
        policy = parse_choice(policy, POLICIES)
    return solve(Lanes.single(scenario), [policy]).tallies[policy].last


def _parts(solved: Solved, lines: Lines) -> Iterator[tuple[int, tuple[int, ...] | range, float]]:
    """For each group of sets that has lines of this class: its lane, their offsets and uses."""
    groups, period = solved.groups, lines.pool.period_lines
    offsets = range(lines.first, min(lines.end, int(lines_in(lines.pool.sizes[-1][0]))))
    for lane, uses_per_s in enumerate(lines.per_s * lines.crowding * groups.shares[:, 0]):
        start, width = groups.starts[lane, 0], groups.widths[lane, 0]
        if uses_per_s > 0:
            inside = (n for n in offsets if (n - start) % period < width)
            yield lane, offsets if period == 1 else tuple(inside), float(uses_per_s)


def line_states(scenario: Scenario, policy: str = "estimate") -> tuple[LineStates, ...]:
    """The state distribution of each core's buffer lines, under "lru", "bip" or "estimate".

    Where a line has several accesses of one kind, this is the first.
    """
    solved, found = _solved(scenario, policy), []
    laps = defaultdict(list)
    for access in accesses_of(solved):
        if access.lines.pool.role == "payload":
            laps[id(access.lines)].append(access)
    for lap in sorted(laps.values(), key=lambda lap: (lap[0].lines.core, lap[0].lines.first)):
        lines, core = lap[0].lines, solved.cores[lap[0].lines.core]
        for lane, offsets, uses_per_s in _parts(solved, lines):
            rest = float((lines.unfiltered + 0 * lines.per_s)[lane])  # the others are residents
            first: dict[str, Distribution] = {}
            for access in reversed(lap):
                event = lines.steps[access.at].event
                first["core" if event.startswith("core") else event] = shares = dict.fromkeys(
                    PAPER_STATES, 0.0
                )
                for state, share in access.found.items():
                    shares[paper_state(lines.table.states[state])] += float(share[lane] * rest)
                shares["L3"] += 1 - rest
            found.append(
                LineStates(
                    workload=core.workload.name,
                    cores=core.members,
                    offsets=offsets,
                    uses_per_s=uses_per_s,
                    at_write=first.get("device_write"),
                    at_touch=first.get("core"),
                    at_read=first.get("device_read"),
                )
            )
    return tuple(found)


def chains(scenario: Scenario, policy: str = "lru") -> Chains:
    """The Markov chain of each class of lines, under "lru", "bip" or "estimate".

    A state is an access and the place that it reset the line to. A step leads to the next reset.

    >>> print(chains(scenario))
    """
    solved, found = _solved(scenario, policy), []
    for cycle in solved.paths.cycles:
        for member, number in enumerate(cycle.members):
            lines = solved.paths.classes[number]
            core = solved.cores[lines.core]
            for lane, offsets, uses_per_s in _parts(solved, lines):
                states, matrix, shares = _matrix(solved, cycle, member, lane)
                chain = Chain(
                    workload=core.workload.name,
                    pool=lines.pool.name,
                    cores=core.members,
                    offsets=offsets,
                    uses_per_s=uses_per_s,
                    states=states,
                    matrix=matrix,
                    stationary=shares,
                )
                found.append((number, lane, chain))
    return Chains(chain for *_, chain in sorted(found, key=lambda entry: entry[:2]))


def _matrix(
    solved: Solved, cycle: Cycle, member: int, lane: int
) -> tuple[tuple[str, ...], Array, Array]:
    """The solver's edges, with memory spelt out, between the states that a line can reach."""
    problem, solution, count = solved.problem, solved.solution, len(cycle.rules)
    slots = {int(numbers[member]): key for key, numbers in cycle.slots.items()}

    def row(start: int, state: str) -> dict[tuple[int, str], float]:
        node = cycle.nodes[start, state][member] if state != MEMORY else -1
        edges = np.flatnonzero(problem.edge_source == node)
        reached: dict[tuple[int, str], float] = defaultdict(float)
        going_on = 1.0
        for at in [*range(start + 1, count), 0]:
            found = {MEMORY: going_on}
            for edge in edges:
                if (slot := slots[problem.edge_slot[edge]])[0] == at:
                    share = ratio(solution.moving[edge, lane], solution.flow[node, lane])
                    found[slot[1]] = float(share)
                    found[MEMORY] -= found[slot[1]]
            going_on = 0.0
            for old, chance in found.items():
                new = cycle.after(at, old) or (MEMORY if old == MEMORY else None)
                going_on += chance * (new is None)
                if new and chance > _RAREST_STEP:
                    reached[at, new] += chance
        return reached

    rows, unvisited = {}, [(0, cycle.after(0, MEMORY) or MEMORY)]
    for key in unvisited:
        rows[key] = row(*key)
        unvisited += [other for other in rows[key] if other not in unvisited]
    keys = sorted(rows, key=lambda key: key[0])
    matrix = np.array([[rows[key].get(other, 0.0) for other in keys] for key in keys])
    matrix /= matrix.sum(1, keepdims=True)
    steps = solved.paths.classes[cycle.members[member]].steps
    titles = [step.title for step in steps]
    titles = [
        f"{t} after {s.queue}" if titles.count(t) > 1 else t
        for t, s in zip(titles, steps, strict=True)
    ]
    return tuple(f"{titles[at]}: {state}" for at, state in keys), matrix, limit(matrix)[0]
