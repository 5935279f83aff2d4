"""What a span of simulated time counted, as a controller would read it from hardware."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dcamodel.sim.kernel import codes, records
from dcamodel.sim.kernel.records import Record, Records
from dcamodel.sim.kernel.timing import loaded_latency_s
from dcamodel.spec.errors import unknown
from dcamodel.spec.machine import Machine
from dcamodel.spec.units import LINE_BYTES

_IO, _DATA = 0, 1
_WRITES = [codes.DEVICE_WRITE, codes.DEVICE_TAIL_WRITE, codes.DEVICE_SHORT_WRITE]
_COUNTED_WRITES = [codes.DEVICE_WRITE, codes.DEVICE_SHORT_WRITE]
_CPU = [codes.CPU_READ, codes.CPU_WRITE]
_STATES = np.arange(codes.STATES)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


@dataclass(frozen=True, kw_only=True)
class Counters:
    """Counts over `seconds`, in lines unless named otherwise."""

    name: str
    seconds: float
    # The cores.
    l2_references: int
    l2_misses: int
    llc_misses: int
    io_touches: int  # the references that are to I/O lines
    io_touch_misses: int
    access_time_s: float  # all references' latencies, with DRAM as loaded as in this span
    l2_time_s: float  # the same if every reference had hit L2
    # The device.
    ddio_hits: int  # writes that found the line cached, partial ones included
    ddio_misses: int  # writes that allocated in the DDIO ways
    dma_writes: int  # writes that went straight to DRAM
    full_writes: int  # those that `pcie_write_hit` counts
    full_write_hits: int
    partial_write_reads: int
    device_reads: int
    device_read_misses: int
    inbound_bytes: int
    # Write-backs of this workload's lines, whoever evicted them.
    premature_writebacks: int
    consumed_writebacks: int
    data_writebacks: int
    # Packets. The last four count only with timed queues.
    packets: int
    dropped: int
    completed: int
    latency_sum_s: float
    queue_packet_s: float
    latency_histogram: Records = field(repr=False, compare=False)

    @property
    def llc_references(self) -> int:
        return self.l2_misses

    @property
    def line_accesses(self) -> int:
        return self.l2_references + self.device_writes + self.device_reads

    @property
    def device_writes(self) -> int:
        return self.ddio_hits + self.ddio_misses + self.dma_writes

    @property
    def memory_read_bytes(self) -> int:
        return LINE_BYTES * (self.llc_misses + self.device_read_misses + self.partial_write_reads)

    @property
    def memory_write_bytes(self) -> int:
        io_writebacks = self.premature_writebacks + self.consumed_writebacks
        return LINE_BYTES * (io_writebacks + self.data_writebacks + self.dma_writes)

    @property
    def l2_miss(self) -> float | None:
        return ratio(self.l2_misses, self.l2_references)

    @property
    def llc_miss(self) -> float | None:
        return ratio(self.llc_misses, self.l2_misses)

    @property
    def ipc_proxy(self) -> float:
        """The cores' speed if they only waited for memory, from 1 when every reference hits L2."""
        return self.l2_time_s / self.access_time_s if self.access_time_s else 1.0

    @property
    def mean_latency_s(self) -> float | None:
        return ratio(self.latency_sum_s, self.completed)

    @property
    def p99_latency_s(self) -> float | None:
        """Read from a histogram whose bins are 2% wide."""
        if not self.completed:
            return None
        below = np.cumsum(self.latency_histogram)
        wanted = 0.99 * self.completed
        index = int(np.searchsorted(below, wanted))
        position = index + 1 - (below[index] - wanted) / self.latency_histogram[index]
        return float(records.SHORTEST_LATENCY_S * 2 ** (position / records.LATENCY_BINS_PER_OCTAVE))


@dataclass(frozen=True, kw_only=True)
class Span:
    """The counters of one `Simulator.advance`. Index it by a workload's name."""

    seconds: float
    workloads: tuple[Counters, ...]
    memory_latency_s: float  # at this span's mean load

    def __getitem__(self, name: str) -> Counters:
        for counters in self.workloads:
            if counters.name == name:
                return counters
        raise unknown("workload", name, [counters.name for counters in self.workloads])

    @property
    def total(self) -> Counters:
        return added(self.workloads, name="total", seconds=self.seconds)


def added(parts: Sequence[Counters], *, name: str, seconds: float) -> Counters:
    sums: dict[str, Any] = {
        counter.name: sum(getattr(part, counter.name) for part in parts)
        for counter in dataclasses.fields(Counters)
        if counter.name not in ("name", "seconds")
    }
    return Counters(name=name, seconds=seconds, **sums)


def memory_latency_s(machine: Machine, bytes_per_s: float) -> float:
    return loaded_latency_s(machine.memory_latency_s, bytes_per_s / machine.memory_peak_bytes_per_s)


def dram_bytes(rules: Records) -> int:
    lines = np.bitwise_count(rules["actions"] & (codes.READ_MEMORY | codes.WRITE_MEMORY))
    return LINE_BYTES * int((rules["fired"] * lines).sum())


def read_counters(
    name: str,
    seconds: float,
    rules: Records,
    totals: Record,
    latencies: Records,
    machine: Machine,
    dram_latency_s: float,
) -> Counters:
    """A workload's counters, from how often each rule fired for its I/O lines and its others."""

    def fired(owner: int, events: list[int], action: int = 0, states: Any = slice(None)) -> int:
        chosen = rules[owner, events][:, states]
        return int(chosen["fired"][(chosen["actions"] & action) == action].sum())

    def by_cores(action: int = 0, states: Any = slice(None)) -> int:
        return fired(_IO, _CPU, action, states) + fired(_DATA, _CPU, action, states)

    def writebacks(owner: int, states: Any = slice(None)) -> int:
        return fired(owner, [codes.LLC_EVICTION], codes.WRITE_MEMORY, states)

    references, llc_misses = by_cores(), by_cores(codes.MISS)
    l2_misses = by_cores(states=(_STATES & codes.IN_L2) == 0)
    dma_writes = fired(_IO, _WRITES, codes.WRITE_MEMORY)
    return Counters(
        name=name,
        seconds=seconds,
        l2_references=references,
        l2_misses=l2_misses,
        llc_misses=llc_misses,
        io_touches=fired(_IO, _CPU),
        io_touch_misses=fired(_IO, _CPU, codes.MISS),
        access_time_s=(references - l2_misses) * machine.l2_latency_s
        + (l2_misses - llc_misses) * machine.llc_latency_s
        + int(rules["slice_delay_ps"].sum()) * 1e-12
        + llc_misses * dram_latency_s,
        l2_time_s=references * machine.l2_latency_s,
        ddio_hits=fired(_IO, _WRITES, codes.HIT),
        ddio_misses=fired(_IO, _WRITES, codes.MISS) - dma_writes,
        dma_writes=dma_writes,
        full_writes=fired(_IO, _COUNTED_WRITES),
        full_write_hits=fired(_IO, _COUNTED_WRITES, codes.HIT),
        partial_write_reads=fired(_IO, _WRITES, codes.READ_MEMORY),
        device_reads=fired(_IO, [codes.DEVICE_READ]),
        device_read_misses=fired(_IO, [codes.DEVICE_READ], codes.MISS),
        inbound_bytes=int(totals["inbound_bytes"]),
        premature_writebacks=writebacks(_IO, (_STATES & codes.PENDING) != 0),
        consumed_writebacks=writebacks(_IO, (_STATES & codes.PENDING) == 0),
        data_writebacks=writebacks(_DATA),
        packets=int(totals["packets"]),
        dropped=int(totals["dropped"]),
        completed=int(totals["completed"]),
        latency_sum_s=float(totals["latency_sum_s"]),
        queue_packet_s=float(totals["queue_packet_s"]),
        latency_histogram=latencies.copy(),
    )
