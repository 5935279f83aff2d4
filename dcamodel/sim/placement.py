"""Layouts: which L2 set, slice and LLC set each line falls in."""

from collections.abc import Iterator

import numpy as np

from dcamodel.sim.kernel.records import Records
from dcamodel.sim.options import Options, Slicing
from dcamodel.sim.regions import RegionKey, Shape
from dcamodel.spec.errors import InputError, located, unknown
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.slices import HEADROOM_CHOICES, Integers, slice_hash, slice_map
from dcamodel.spec.workloads import Network, Workload

PAGE_LINES = 64
HUGE_PAGE_LINES = 1 << 24  # 1 GiB
HUGE_PAGES = 128
ADDRESS_LINES = 1 << 52  # so many that a remainder by any count of sets is as good as uniform
CHUNK_LINES = 1 << 18  # bounds the temporary arrays


class Placement:
    """Gives lines their sets. Each workload's pools lie in huge pages of their own."""

    def __init__(self, scenario: Scenario, options: Options, random: np.random.Generator) -> None:
        self._machine = machine = scenario.machine
        self._layout = options.layout
        self._random = random
        self._slicing = options.slicing or Slicing()
        self._map = None
        if options.slicing is not None:
            self._map = options.slicing.map or slice_map(machine)
            self._map.check_fits(machine)
        self._hash = self._map.hash if self._map else slice_hash(machine)
        self._next_address: dict[tuple[str, str], int] = {}
        with located("isolate"):
            self._check_isolation(scenario)

    def place(
        self, lines: Records, workload: Workload, key: RegionKey, shape: Shape, cpu: int
    ) -> None:
        """Fill in the sets of one core's region. Its L2 sets are numbered from 0."""
        core = cpu % len(self._map.cores) if self._map else 0
        aligned = isinstance(workload, Network) and workload.aligned and key.kind == "io"
        strided = self._layout == "strided" and not aligned
        paged = aligned or (self._layout == "aligned" and key.kind == "io")
        steered = self._slicing.place_headers and isinstance(workload, Network) and key.kind == "io"
        allowed = self._allowed_slices(key)
        start = 0
        for buffers, offsets in _chunks(shape):
            if not strided:
                addresses = self._scattered(offsets, paged)
                llc_sets = self._confined(addresses % self._machine.llc_sets, allowed)
                if steered and self._map:
                    home = [self._map.cores[core].home]
                    llc_sets[offsets == 0] = self._confined(llc_sets[offsets == 0], home)
            else:
                if key.kind == "io":
                    addresses = self._pooled(workload, key, shape, buffers, core, steered) + offsets
                else:
                    addresses = self._consecutive(key, len(offsets), allowed)
                per_slice = self._hash.sets_per_slice
                llc_sets = self._hash.of_lines(addresses) * per_slice + addresses % per_slice
            chunk = lines[start : start + len(offsets)]
            chunk["llc_set"] = llc_sets
            chunk["l2_set"] = self._l2_sets(addresses, strided)
            chunk["slice_delay_ps"] = self._delays_ps(core)[llc_sets // self._hash.sets_per_slice]
            start += len(offsets)
        if strided and key.kind == "io":
            self._take(key, shape.buffers * self._stride(workload, shape, steered))

    def _scattered(self, offsets: Integers, paged: bool) -> Integers:
        addresses: Integers = self._random.integers(ADDRESS_LINES, size=len(offsets))
        return addresses - addresses % PAGE_LINES + offsets % PAGE_LINES if paged else addresses

    def _l2_sets(self, addresses: Integers, strided: bool) -> Integers:
        if not strided:  # keep the page offset, but make the rest independent of the LLC set
            addresses = self._scattered(addresses, paged=True)
        return addresses % self._machine.l2_sets

    def _confined(self, llc_sets: Integers, slices: list[int]) -> Integers:
        """Move each line to the same set of one of `slices`."""
        if len(slices) == self._hash.slices:
            return llc_sets
        per_slice = self._hash.sets_per_slice
        chosen: Integers = self._random.choice(slices, len(llc_sets))
        return np.asarray(chosen * per_slice + llc_sets % per_slice)

    def _pooled(
        self,
        workload: Workload,
        key: RegionKey,
        shape: Shape,
        buffers: Integers,
        core: int,
        steered: bool,
    ) -> Integers:
        """Where the packets or blocks in these buffers start."""
        numbers = np.arange(buffers[0], buffers[-1] + 1)
        starts = self._take(key, 0) + numbers * self._stride(workload, shape, steered)
        if steered and self._map:
            starts += self._map.headroom_lines(starts, core)
        return np.asarray(starts[buffers - buffers[0]])

    @staticmethod
    def _stride(workload: Workload, shape: Shape, steered: bool) -> int:
        if not isinstance(workload, Network):
            return shape.lines_each
        return max(workload.stride_lines, shape.lines_each + (HEADROOM_CHOICES - 1) * steered)

    def _consecutive(self, key: RegionKey, count: int, slices: list[int]) -> Integers:
        """The next `count` lines that fall in `slices`, as a slice-aware allocator hands out."""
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
        pool = key.workload, key.kind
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

    def _allowed_slices(self, key: RegionKey) -> list[int]:
        """A device needs contiguous buffers, so I/O lines cannot be kept to some slices."""
        isolate, every = self._slicing.isolate, range(self._hash.slices)
        if key.kind == "io":
            return list(every)
        if key.workload in isolate:
            return sorted(set(isolate[key.workload]))
        free = sorted(set(every).difference(*isolate.values()))
        if not free:
            raise InputError(f"isolate: leaves no slice for {key.workload!r}")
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
