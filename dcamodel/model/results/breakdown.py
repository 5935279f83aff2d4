"""One scenario's estimate in detail: by cause, by pool and step, and by region of the caches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from dcamodel.base.masks import format_mask
from dcamodel.base.units import LINE_BYTES
from dcamodel.model.arrays import Array, held_s, ratio
from dcamodel.model.counts import Access, accesses_of
from dcamodel.model.results.types import CAUSES, Cause, Footprint, Latency, PoolFigures, StepFigures
from dcamodel.model.solve import Solved
from dcamodel.spec.machine.generations import generation_file
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.protocols import MEMORY
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.pools import Step

_LIGHT_BITS_PER_S, _HEAVY_BITS_PER_S = 20e9, 100e9  # the two loads at which reads were timed


class Breakdown:
    """Of a solve's first lane."""

    def __init__(self, scenario: Scenario, solved: Solved) -> None:
        self.scenario, self.solved = scenario, solved
        self.accesses: list[list[Access]] = [[] for _ in scenario.workloads]
        for access in accesses_of(solved):
            self.accesses[solved.cores[access.lines.core].owner].append(access)

    def total(self, values: Array) -> float:
        return float(self.solved.groups.total(values)[0])

    def causes(self) -> Iterator[Cause]:
        for workload, accesses in zip(self.scenario.workloads, self.accesses, strict=True):
            parts = dict.fromkeys(CAUSES, 0.0)
            for access in accesses:
                share = access.written_back + access.written + access.fetched
                parts[_cause(access)] += LINE_BYTES * self.total(access.per_s * share)
            for cause, bytes_per_s in parts.items():
                if bytes_per_s:
                    yield Cause(workload=workload.name, cause=cause, bytes_per_s=bytes_per_s)

    def pools(self, index: int) -> Iterator[PoolFigures]:
        by_pool = defaultdict(list)
        for access in self.accesses[index]:
            by_pool[access.lines.pool.name, access.lines.pool.role].append(access)
        for (name, role), accesses in by_pool.items():
            written = sum(self.total(a.per_s * (a.written_back + a.written)) for a in accesses)
            fetched = sum(self.total(a.per_s * a.fetched) for a in accesses)
            yield PoolFigures(
                name=name,
                role=role,
                footprint_bytes=LINE_BYTES * sum(self._lines(a) for a in accesses if not a.at),
                memory_write_bytes_per_s=LINE_BYTES * written,
                memory_read_bytes_per_s=LINE_BYTES * fetched,
                steps=tuple(self._steps(accesses)),
            )

    def _lines(self, access: Access) -> float:
        """By Little's law, or the size of what cores share."""
        lines = access.lines
        if lines.pool.random:
            return self.total(
                lines.pool.buffers * (lines.density if lines.pool.shared else lines.crowding)
            )
        return self.total(access.per_s * lines.lap_s / lines.use_chance)

    def _steps(self, accesses: list[Access]) -> Iterator[StepFigures]:
        sums: dict[tuple[int, str, str], Array] = defaultdict(lambda: np.zeros(3))
        for access in accesses:
            step: Step = access.lines.steps[access.at]
            position = next(n for n, each in enumerate(access.lines.pool.steps) if each is step)
            shares = 1.0, access.miss, access.written_back
            sums[position, step.title, step.queue] += [self.total(access.per_s * x) for x in shares]
        for (_, event, queue), (per_s, missed, written_back) in sorted(sums.items()):
            yield StepFigures(
                event=event,
                queue=queue,
                lines_per_s=float(per_s),
                hit=float(1 - ratio(missed, per_s)),
                written_back_bytes_per_s=float(LINE_BYTES * written_back),
            )

    def places(self, index: int, event: str, partial: bool = False) -> list[float]:
        """Lines a second that a device finds in: the LLC, L2 and clean, L2 and dirty, memory."""
        found = np.zeros(4)
        for access in self.accesses[index]:
            lines = access.lines
            if lines.steps[access.at].event != event or lines.pool.role == "driver":
                continue
            in_l2 = np.zeros((2, len(access.miss)))
            for name, share in access.found.items():
                state = lines.table.states[name]
                in_l2[int(state.dirty and not state.llc)] += share * state.l2
            before = lines.steps[access.at - 1].event
            in_l2[int("write" in before)] += lines.copy_alive * before.startswith("core")
            in_l2 = np.minimum(in_l2, 1 - access.miss)
            part = lines.partial_share if event == "device_write" else 0.0
            per_s = access.per_s * (part if partial else 1 - part)
            shares = np.maximum(0.0, 1 - access.miss - in_l2.sum(0)), *in_l2, access.miss
            found += [self.total(per_s * share) for share in shares]
        return list(map(float, found))

    def footprints(self) -> Iterator[Footprint]:
        scenario, machine, solved = self.scenario, self.scenario.machine, self.solved
        llc, solution = solved.llc, solved.solution
        wanted = solution.stays * llc.per_s * llc.age_s
        # Of a stay that ends with the survival S, about (1 − S)/−ln S is spent in the cache.
        held = wanted * held_s(-np.log(np.maximum(solution.alive, 1e-30)), np.ones(1))
        rows: dict[tuple[int, int], list[int]] = defaultdict(list)
        for region in llc.regions:
            rows[region.socket, int(region.mask[0])] += region.probes.tolist()
        several = len({socket for socket, _ in rows}) > 1
        for socket, mask in sorted(rows, key=lambda key: (key[0], key[1].bit_count(), -key[1])):
            names = ["DDIO"] * (mask == machine.ddio_mask)
            names += ["Shared"] * (mask == machine.shared_mask)
            here = [each for each in scenario.workloads if each.socket == socket]
            owners = [each.name for each in here if scenario.cat_mask(each) == mask]
            names += [f"CAT of {', '.join(owners)}"] * bool(owners)
            room, probes = mask.bit_count() * llc.sets, rows[socket, mask]
            yield Footprint(
                region=" and ".join(names) + f" on socket {socket}" * several,
                mask=format_mask(mask),
                capacity_bytes=LINE_BYTES * self.total(room),
                demand_bytes=LINE_BYTES * self.total(wanted[probes].sum(0)),
                resident_bytes=LINE_BYTES * self.total(np.minimum(room, held[probes].sum(0))),
            )
        caches = (
            np.array([solved.groups.spread(core.copies) for core in solved.cores]) / solved.threads
        )
        room = solved.l2.sets * solved.l2.ways
        l2_bytes = LINE_BYTES / solved.groups.shares[:, 0].sum()  # clusters do not divide L2
        yield Footprint(
            region="L2",
            mask=None,
            capacity_bytes=l2_bytes * self.total((caches * room).sum(0)),
            demand_bytes=None,
            resident_bytes=l2_bytes
            * self.total((caches * np.minimum(room, solved.l2.wanted_lines)).sum(0)),
        )


def _cause(access: Access) -> str:
    pool, table = access.lines.pool, access.lines.table
    if not pool.io:
        return "working_set" if pool.role == "working_set" else "other"
    if table.far_device:
        return "remote"
    if pool.steps[0].event == "device_write" and table.rules["device_write"][MEMORY] == MEMORY:
        return "ddio_off"
    if pool.role == "driver" or access.lines.steps[0].event in ("core_stream", "device_read"):
        return "other"
    return "premature" if access.at else "consumed"


def mean_latency(
    machine: Machine, full: Sequence[float], partial: Sequence[float], read: Sequence[float]
) -> Latency | None:
    """From where full and partial writes and reads find their lines. None if there are none."""
    writes_per_s, reads_per_s = sum(full) + sum(partial), sum(read)
    if not writes_per_s and not reads_per_s:
        return None
    generation = "broadwell" if machine.inclusive else "skylake"
    table = generation_file(generation)["latency_ns"]

    def total(found: Sequence[float], *rows: str) -> float:
        return sum(
            float(per_s * ns) for row in rows for per_s, ns in zip(found, table[row], strict=True)
        )

    heavy = (8 * LINE_BYTES * reads_per_s - _LIGHT_BITS_PER_S) / (
        _HEAVY_BITS_PER_S - _LIGHT_BITS_PER_S
    )
    heavy = min(1.0, max(0.0, heavy))
    read_ns = (1 - heavy) * total(read, "PCIRdCur_20G") + heavy * total(read, "PCIRdCur_100G")
    write_ns = total(full, "ItoM", "WbMtoI") + total(partial, "RFO", "WbMtoI")
    pcie_write_ns = pcie_read_ns = None
    if "pcie_write" in table and writes_per_s:
        pcie_write_ns = (total(full, "pcie_write") + total(partial, "pcie_write")) / writes_per_s
    if "pcie_read" in table and reads_per_s:
        pcie_read_ns = total(read, "pcie_read") / reads_per_s
    return Latency(
        table=generation,
        cache_write_ns=write_ns / writes_per_s if writes_per_s else None,
        cache_read_ns=read_ns / reads_per_s if reads_per_s else None,
        pcie_write_ns=pcie_write_ns,
        pcie_read_ns=pcie_read_ns,
    )
