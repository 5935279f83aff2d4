"""Step 5: count a solution's hits and traffic, by event."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dcamodel.model.arrays import Array, ratio
from dcamodel.model.chain.classes import Lines
from dcamodel.model.chain.l2 import holds_copies
from dcamodel.model.solve import Solved
from dcamodel.spec.machine.protocols import MEMORY, WRITES
from dcamodel.spec.workload.kinds import Network

# What is counted for each rate, and what it is out of. All are lines a second.
RATES = {
    "pcie_write_hit": ("full_write_hits", "full_writes"),
    "pcie_any_write_hit": ("write_hits", "writes"),
    "pcie_read_hit": ("read_hits", "reads"),
    "cpu_first_touch_hit": ("first_touch_hits", "first_touches"),
    "l2_miss": ("l2_misses", "accesses"),
    "llc_miss": ("llc_misses", "l2_misses"),
}
TRAFFIC = {"memory_write_bytes_per_s": "written", "memory_read_bytes_per_s": "fetched"}
COUNTS = (
    *dict.fromkeys(name for pair in RATES.values() for name in pair),
    *TRAFFIC.values(),
    *("premature", "consumed"),
    *("resident_writes", "resident_reads"),  # that would miss if the residents were gone
)


class Access(NamedTuple):
    """One step of one class. Shares are of the class's uses."""

    lines: Lines
    at: int
    per_s: Array  # by all like cores
    found: dict[str, Array]  # by state
    miss: Array
    written_back: Array  # in the wait before it
    written: Array  # to memory, by the step itself
    fetched: Array


def counts_of(solved: Solved) -> Array:
    """[count, core, lane]: COUNTS, for all the like cores of each core."""
    totals = np.zeros((len(COUNTS), len(solved.cores), len(solved.llc.sets)))
    by_name = dict(zip(COUNTS, totals, strict=True))
    for access in accesses_of(solved):
        for name, share in _counted(access):
            total = by_name[name][access.lines.core]
            total += access.per_s * share
    if solved.policy == "estimate":
        users = [core.workload for core in solved.cores]
        loads = [[x.io_stack.metadata_loads if isinstance(x, Network) else 0.0] for x in users]
        hits = loads * by_name["l2_misses"]
        by_name["l2_misses"] += hits
        by_name["accesses"] += hits
    return solved.groups.total(totals)


def accesses_of(solved: Solved) -> Iterator[Access]:
    for cycle in solved.paths.cycles:
        for member, number in enumerate(cycle.members):
            found: list[dict[str, Array]] = [{} for _ in cycle.rules]
            for (at, state), slots in cycle.slots.items():
                found[at][state] = solved.solution.found[slots[member]]
            yield from _lap(solved.paths.classes[number], found, solved.policy == "estimate")
    for lines in solved.apart:
        zero = 0 * lines.per_s
        for at in range(len(lines.steps)):
            yield Access(lines, at, lines.per_s * lines.crowding, {}, zero, zero, zero, zero)


def _lap(lines: Lines, found: list[dict[str, Array]], real: bool) -> Iterator[Access]:
    """Memory is written when dirt is lost, and read for every miss but a full write."""
    table, zero, per_s = lines.table, 0 * lines.per_s, lines.per_s * lines.crowding

    def share(at: int, states: Iterator[str]) -> Array:
        shares = [found[at][state] for state in states]
        return lines.unfiltered * sum(shares[1:], shares[0]) if shares else zero

    def dirt(at: int, rule: dict[str, str]) -> Array:
        return share(at, (s for s in found[at] if table.states[rule.get(s, s)].dirty))

    rules = [table.rules[step.event] for step in lines.steps]
    after = [dirt(at, rule) for at, rule in enumerate(rules)]
    for at, (step, rule) in enumerate(zip(lines.steps, rules, strict=True)):
        before, miss = dirt(at, {}), lines.unfiltered * found[at][MEMORY]
        written_back = np.maximum(0.0, after[at - 1] - before)
        written, fetched = zero, miss
        if step.event in WRITES:
            written = share(at, (state for state in found[at] if rule[state] == MEMORY))
        elif step.event != "release":
            written_back = written_back + np.maximum(0.0, before - after[at])
        if step.event == "device_write":
            miss = share(at, (s for s in found[at] if MEMORY in (s, rule[s])))
            # Across the link, the home agent also reads the line's directory bits.
            fetched = miss * np.maximum(lines.partial_share, real and table.far_device)
        elif step.event == "device_read" and table.far_device:
            miss = fetched = zero + 1
        elif step.event in ("core_stream", "release"):
            miss = fetched = zero
        yield Access(lines, at, per_s, found[at], miss, written_back, written, fetched)


def _counted(access: Access) -> Iterator[tuple[str, Array | float]]:
    lines, step, hit = access.lines, access.lines.steps[access.at], 1 - access.miss
    yield "written", access.written_back + access.written
    yield "fetched", access.fetched
    payload = lines.pool.role == "payload"
    if payload and lines.steps[0].event == "device_write":
        yield "premature" if access.at else "consumed", access.written_back
    if lines.pool.prefilled and not lines.touched and access.found:
        # Without its residents a class is more crowded, so it misses more than its rest does now.
        missing = np.minimum(1.0, ratio(access.found[MEMORY], lines.unfiltered))
        name = "resident_writes" if step.event == "device_write" else "resident_reads"
        yield name, missing - access.miss
    if step.event == "device_write":
        yield from (("writes", 1.0), ("write_hits", hit), ("full_writes", lines.counted_share))
        yield "full_write_hits", hit * lines.counted_share
    elif step.event == "device_read":
        yield from (("reads", 1.0), ("read_hits", hit))
    elif step.demanded and step.event not in ("core_stream", "release"):
        earlier = [each for each in lines.steps[: access.at] if each.event.startswith("core")]
        if payload and not earlier:
            yield from (("first_touches", 1.0), ("first_touch_hits", hit))
        in_l2 = sum(share for state, share in access.found.items() if lines.table.states[state].l2)
        l2_miss = lines.unfiltered * (1 - in_l2) * (not (earlier and holds_copies(lines)))
        yield from (("accesses", 1.0), ("llc_misses", access.miss))
        yield "l2_misses", np.maximum(l2_miss, access.miss)
