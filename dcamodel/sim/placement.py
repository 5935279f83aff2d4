"""Layouts: which L2 set, slice and LLC set each line falls in."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from dcamodel.base.errors import InputError, located, unknown
from dcamodel.sim.cycles import RegionKey, Shape
from dcamodel.sim.kernel.records import Records
from dcamodel.sim.options import Options, Slicing
from dcamodel.sim.rules import calm
from dcamodel.spec.machine.slices import HEADROOM_CHOICES, Integers, slice_hash, slice_map
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, Workload
from dcamodel.spec.workload.pools import PAGE_LINES, Pool

HUGE_PAGE_LINES = 1 << 24  # 1 GiB
HUGE_PAGES = 128
ADDRESS_LINES = 1 << 52  # so many that a remainder by any count of sets is as good as uniform
CHUNK_LINES = 1 << 18  # bounds the temporary arrays
DEAL_LINES = 1 << 16  # the even layout deals at least this many addresses to slices at a time


class Placement:
    """Gives lines their sets. Each workload's pools lie in huge pages of their own."""

    def __init__(self, scenario: Scenario, options: Options, random: np.random.Generator) -> None:
        self._machine = machine = scenario.machine
        self._layout, self._real = options.layout, options.real
        self._random = random
        self._slicing = options.slicing or Slicing()
        self._map = None
        if options.slicing is not None:
            self._map = options.slicing.map or slice_map(machine)
            self._map.check_fits(machine)
        self._hash = self._map.hash if self._map else slice_hash(machine)
        self._next_address: dict[tuple[str | None, str, int], int] = {}
        self._dealt: tuple[int, Integers] | None = None
        with located("isolate"):
            self._check_isolation(scenario)
        if machine.snc > 1 and (self._slicing.isolate or self._slicing.place_headers):
            raise InputError("snc: lines cannot be steered to slices under Sub-NUMA clustering")

    def place(
        self, lines: Records, workload: Workload, pool: Pool, key: RegionKey, shape: Shape, cpu: int
    ) -> None:
        """Fill in the sets of one core's region, numbered within one L2 and one socket."""
        core = cpu % len(self._map.cores) if self._map else 0
        data, payload = pool.role == "working_set", pool.role == "payload"
        period = PAGE_LINES if self._layout == "aligned" and payload else pool.period_lines
        steered = self._slicing.place_headers and isinstance(workload, Network) and payload
        allowed = self._allowed_slices(workload.name if data else None)
        evenness = self._evenness(workload, pool)
        strided = self._layout == "strided" and (pool.stride_lines > 0 or period == 1)
        addressed = strided or evenness is not None
        stride = max(pool.stride_lines, shape.lines_each + (HEADROOM_CHOICES - 1) * steered)
        per_slice, start = self._hash.sets_per_slice, 0
        for buffers, offsets in _chunks(shape):
            if not addressed:
                addresses = self._scattered(offsets, period)
                llc_sets = addresses % self._machine.llc_sets
            elif data:
                addresses = self._consecutive(key, len(offsets), allowed if strided else None)
            else:
                addresses = self._pooled(key, buffers, stride, core, steered and strided) + offsets
            if strided:
                llc_sets = self._hash.of_lines(addresses) * per_slice + addresses % per_slice
            else:
                if evenness is not None:
                    slices = self._partly_even_slices(addresses, evenness)
                    llc_sets = slices * per_slice + addresses % per_slice
                llc_sets = self._confined(llc_sets, allowed)
                if steered and self._map:
                    home = [self._map.cores[core].home]
                    llc_sets[offsets == 0] = self._confined(llc_sets[offsets == 0], home)
            if not addressed:  # keep the page offset, but make the rest independent of the LLC set
                addresses = self._scattered(addresses, PAGE_LINES)
            chunk = lines[start : start + len(offsets)]
            chunk["llc_set"] = llc_sets = self._in_node(llc_sets, workload)
            chunk["l2_set"] = addresses % self._machine.l2_sets
            if not pool.shared:  # no one core's distances apply to shared lines
                chunk["slice_delay_ps"] = self._delays_ps(core)[llc_sets // per_slice]
            start += len(offsets)
        if addressed and not data:
            self._take(key, shape.buffers * stride)

    def _evenness(self, workload: Workload, pool: Pool) -> float | None:
        """On a real Xeon, the part of a pool that is spread evenly. None if it is scattered."""
        if not self._real or self._layout != "random":
            return None
        if pool.role == "working_set":
            return 1.0
        return self._machine.evenness * calm(self._machine, workload) if pool.stride_lines else None

    def _partly_even_slices(self, addresses: Integers, evenness: float) -> Integers:
        """Where it is even, each way's worth of addresses puts one line in every set."""
        count, per_slice = self._hash.slices, self._hash.sets_per_slice
        deal_lines = -(-DEAL_LINES // self._machine.llc_sets) * self._machine.llc_sets
        deals, places = np.divmod(addresses, deal_lines)
        slices: Integers = self._random.integers(count, size=len(addresses))
        even = self._random.random(len(addresses)) < evenness
        firsts = np.flatnonzero(np.diff(deals, prepend=-1))
        for first, end in pairwise([*firsts, len(deals)]):
            if self._dealt is None or self._dealt[0] != deals[first]:
                ordered = (np.arange(deal_lines) // per_slice % count).reshape(-1, count, per_slice)
                self._dealt = deals[first], self._random.permuted(ordered, axis=1).reshape(-1)
            np.copyto(slices[first:end], self._dealt[1][places[first:end]], where=even[first:end])
        return slices

    def _in_node(self, llc_sets: Integers, workload: Workload) -> Integers:
        if self._machine.snc == 1 or workload.node == "interleave":
            return llc_sets
        sets = self._machine.llc_sets
        first, count = workload.node * sets // self._machine.snc, max(1, sets // self._machine.snc)
        return first + llc_sets % count

    def _scattered(self, offsets: Integers, period: int) -> Integers:
        addresses: Integers = self._random.integers(ADDRESS_LINES, size=len(offsets))
        return addresses - addresses % period + offsets % period

    def _confined(self, llc_sets: Integers, slices: list[int]) -> Integers:
        """Move each line to the same set of one of `slices`."""
        if len(slices) == self._hash.slices:
            return llc_sets
        per_slice = self._hash.sets_per_slice
        chosen: Integers = self._random.choice(slices, len(llc_sets))
        return np.asarray(chosen * per_slice + llc_sets % per_slice)

    def _pooled(
        self, key: RegionKey, buffers: Integers, stride: int, core: int, steered: bool
    ) -> Integers:
        """Where the packets or blocks in these buffers start."""
        starts = self._take(key, 0) + np.arange(buffers[0], buffers[-1] + 1) * stride
        if steered and self._map:
            starts += self._map.headroom_lines(starts, core)
        return np.asarray(starts[buffers - buffers[0]])

    def _consecutive(self, key: RegionKey, count: int, slices: list[int] | None) -> Integers:
        """The next `count` lines that fall in `slices`, as a slice-aware allocator hands out."""
        if slices is None or len(slices) == self._hash.slices:
            return self._take(key, count) + np.arange(count)
        found = []
        while count:
            candidates = self._take(key, 0) + np.arange(CHUNK_LINES)
            usable = candidates[np.isin(self._hash.of_lines(candidates), slices)][:count]
            count -= len(usable)
            self._take(key, CHUNK_LINES if count else int(usable[-1] - candidates[0]) + 1)
            found.append(usable)
        return np.concatenate(found)

    def _take(self, key: RegionKey, lines: int) -> int:
        """Reserve the next lines of a workload's pool, and return the first."""
        pool = key.workload, key.pool, key.number
        if pool not in self._next_address:
            self._next_address[pool] = int(self._random.integers(HUGE_PAGES)) * HUGE_PAGE_LINES
        self._next_address[pool] += lines
        return self._next_address[pool] - lines

    def _delays_ps(self, core: int) -> Integers:
        if self._map is None:
            return np.zeros(self._hash.slices, np.int64)
        cycles = np.array(self._map.cores[core].cycles)
        delays_ps = np.rint((cycles - cycles.mean()) / self._map.clock_hz * 1e12)
        if np.abs(delays_ps).max() > np.iinfo(np.int16).max:
            raise InputError("slice latencies more than 32 ns from their mean cannot be simulated")
        return np.asarray(delays_ps, np.int64)

    def _allowed_slices(self, data_of: str | None) -> list[int]:
        """A device needs contiguous buffers, so I/O lines cannot be kept to some slices."""
        isolate, every = self._slicing.isolate, range(self._hash.slices)
        if data_of is None:
            return list(every)
        if data_of in isolate:
            return sorted(set(isolate[data_of]))
        free = sorted(set(every).difference(*isolate.values()))
        if not free:
            raise InputError(f"isolate: leaves no slice for {data_of!r}")
        return free

    def _check_isolation(self, scenario: Scenario) -> None:
        workloads = {workload.name: workload for workload in scenario.workloads}
        for name, slices in self._slicing.isolate.items():
            if name not in workloads:
                raise unknown("workload", name, workloads)
            if not slices or not all(0 <= number < self._hash.slices for number in slices):
                raise InputError(f"{name}: needs slices between 0 and {self._hash.slices - 1}")
            workload = workloads[name]
            if workload.kind != "memory" and not getattr(workload, "app_working_set_bytes", 0):
                raise InputError(f"{name}: has only I/O buffers, which span every slice")


def _chunks(shape: Shape) -> Iterator[tuple[Integers, Integers]]:
    """Each line's buffer and its offset in it, a bounded number at a time."""
    for start in range(0, shape.lines, CHUNK_LINES):
        yield np.divmod(np.arange(start, min(start + CHUNK_LINES, shape.lines)), shape.lines_each)
