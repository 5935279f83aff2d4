"""One policy for a batch: classes, L2, paths, and the fixed point of their survivals."""

from dataclasses import dataclass, replace

import numpy as np

from dcamodel.model.arrays import Array, Index
from dcamodel.model.chain.classes import Lines, SetGroups, classes_of
from dcamodel.model.chain.cores import Core
from dcamodel.model.chain.l2 import L2, BipL2, IdealL2, RandomL2, filtered, loads_more_if_fetched
from dcamodel.model.chain.paths import Paths, paths_of
from dcamodel.model.chain.residents import with_residents
from dcamodel.model.fixed_point import Effort, Problem, Solution, fixed_point, problem_of
from dcamodel.model.lanes import Lanes
from dcamodel.model.survival.ideal import ideal_law
from dcamodel.model.survival.populations import by_population
from dcamodel.model.survival.regions import Llc, llc_of, same_ways
from dcamodel.model.survival.xeon import xeon_law
from dcamodel.spec.machine.protocols import MEMORY

POLICIES = ("estimate", "lru", "bip")
_FEW_FETCHED = 0.05


@dataclass(frozen=True, eq=False)
class Solved:
    """What each step returned."""

    policy: str
    cores: list[Core]
    groups: SetGroups
    apart: list[Lines]  # ideal DDIO keeps every I/O line in a cache of its own, with no limit
    threads: Array  # [core, lane]: that share its L2
    l2: L2
    paths: Paths
    llc: Llc
    problem: Problem
    solution: Solution

    @property
    def residual(self) -> Array:
        return self.solution.residual.reshape(self.groups.shares.shape).max(0)


def is_ideal(lanes: Lanes, policy: str) -> bool:
    """Whether the LLC ages its lines exactly. No inclusive part was seen to do otherwise."""
    return policy != "estimate" or lanes.first.machine.table(real=True).inclusive


def solve_policy(lanes: Lanes, cores: list[Core], policy: str, effort: Effort) -> Solved:
    """For an ideal LLC, the lanes must have the same masks."""
    machine, ideal = lanes.scenario.machine, is_ideal(lanes, policy)
    everyone, groups = classes_of(lanes, cores, real := policy == "estimate")
    apart = [lines for lines in everyone if machine.ideal_ddio and lines.pool.io]
    cached = [lines for lines in everyone if not (machine.ideal_ddio and lines.pool.io)]
    cached = with_residents(cached, lanes.scenario, cores, groups)
    threads = groups.spread_each(1 + machine.smt * (x.workload.cores > 1) for x in cores)
    cache = BipL2 if policy == "bip" else IdealL2 if ideal else RandomL2

    def solved_with(fetched: dict[int, Array]) -> Solved:
        classes = [
            replace(x, fetched=fetched[n]) if n in fetched else x for n, x in enumerate(cached)
        ]
        l2 = cache.loaded(classes, threads, groups.spread(machine.l2_sets), machine.l2_ways)
        paths = paths_of(filtered(classes, l2), l2, same_ways(machine), coarse=not ideal)
        llc = llc_of(lanes.scenario, cores, groups, paths)
        problem = problem_of(paths, len(llc.sets), machine.migration_laps, warm=real)
        if ideal:
            solution = fixed_point(problem, ideal_law(llc, policy == "bip"), effort)
        else:
            solution = fixed_point(problem, xeon_law(llc, cores, problem.stay_of), effort)
        return Solved(policy, cores, groups, apart, threads, l2, paths, llc, problem, solution)

    solved = solved_with({})
    if not real and (fetched := _fetched(solved)):
        # L2 was loaded as if the LLC lost nothing. Loading it with the losses overshoots, as a
        # fuller L2 spills lines that then hit.
        again = _fetched(solved_with(fetched))
        solved = solved_with({n: (share + again.get(n, 0)) / 2 for n, share in fetched.items()})
    if policy != "lru":
        return solved
    misses = _misses(solved.paths)
    mixed = by_population(solved.problem, solved.llc, solved.solution, misses, effort)
    return replace(solved, solution=mixed)


def _misses(paths: Paths) -> Index:
    """The slots of a missed write and first touch, for the classes that a core takes, or −1."""
    slots = np.full((2, len(paths.classes)), -1)
    for cycle in paths.cycles:
        if paths.classes[cycle.members[0]].hands_over and not cycle.table.inclusive:
            slots[:, cycle.members] = cycle.slots[0, MEMORY], cycle.slots[1, MEMORY]
    return slots


def _fetched(solved: Solved) -> dict[int, Array]:
    """By class, the missed first touches that add to L2's load."""
    found, classes = solved.solution.found, solved.paths.classes
    shares = found * (found > _FEW_FETCHED)
    return {
        number: shares[slot]
        for number, slot in enumerate(_misses(solved.paths)[1].tolist())
        if slot >= 0 and shares[slot].any() and loads_more_if_fetched(classes[number])
    }
