"""What a span of simulated time counted, as a controller would read it from hardware."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dcamodel.base.errors import unknown
from dcamodel.base.units import LINE_BYTES
from dcamodel.sim.cycles import ticks_per_unit
from dcamodel.sim.kernel import records
from dcamodel.sim.kernel.records import Record, Records
from dcamodel.sim.results import Latencies
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.workload.kinds import Network, Workload

_EMPTY = np.zeros(1, np.int64)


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
    io_touches: int  # the first reference to each line of a packet or block
    io_touch_misses: int
    prefetch_reads: int = 0  # from DRAM, for which no core waited
    access_time_s: float  # all references' latencies, with DRAM as loaded as in this span
    l2_time_s: float  # the same if every reference had hit L2
    # The device.
    ddio_hits: int  # writes that found the line cached, partial ones included
    ddio_misses: int  # writes that allocated in the DDIO ways
    dma_writes: int  # writes that went straight to DRAM
    full_writes: int  # those that `pcie_write_hit` counts
    full_write_hits: int
    partial_write_reads: int  # and a far device's reads of directory bits
    device_reads: int
    device_read_misses: int
    inbound_bytes: int = 0
    # Write-backs of this workload's lines, whoever evicted them.
    premature_writebacks: int
    consumed_writebacks: int
    tx_writebacks: int = 0  # of the consumed ones, those of buffers that no device writes
    data_writebacks: int  # of all that is not a packet or a block
    work: float = 0.0  # packets, blocks or lines
    # Packets. The last four count only with timed queues.
    packets: int = 0
    dropped: int = 0
    completed: int = 0
    latency_sum_s: float = 0.0
    queue_packet_s: float = 0.0
    latency_histogram: Records = field(default_factory=_EMPTY.copy, repr=False, compare=False)
    pools: Mapping[str, "Counters"] = field(default_factory=dict, repr=False)  # cache counts alone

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
        by_cores = self.llc_misses + self.prefetch_reads
        return LINE_BYTES * (by_cores + self.device_read_misses + self.partial_write_reads)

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
        return self.latency_quantile_s(0.99)

    def latency_quantile_s(self, part: float) -> float | None:
        """Read from a histogram whose bins are 2% wide."""
        return self.latencies.quantile_s(part)

    @property
    def latencies(self) -> Latencies:
        used = np.flatnonzero(self.latency_histogram)
        first, end = (used[0], used[-1] + 1) if len(used) else (0, 0)
        octaves = np.arange(first, end + 1) / records.LATENCY_BINS_PER_OCTAVE
        edges_s = records.SHORTEST_LATENCY_S * 2**octaves
        return Latencies(tuple(edges_s.tolist()), tuple(self.latency_histogram[first:end].tolist()))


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
        if counter.name not in ("name", "seconds", "pools")
    }
    pools = {
        pool: added(
            [part.pools[pool] for part in parts if pool in part.pools], name=pool, seconds=seconds
        )
        for pool in dict.fromkeys(pool for part in parts for pool in part.pools)
    }
    return Counters(name=name, seconds=seconds, pools=pools, **sums)


def pool_counters(
    name: str, seconds: float, counts: Mapping[str, int], machine: Machine, dram_latency_s: float
) -> Counters:
    """From the tallies of one pool's rules."""
    tallies: dict[str, Any] = dict(counts)
    slice_delay_s = tallies.pop("slice_delay_ps") * 1e-12
    references, l2_misses = counts["l2_references"], counts["l2_misses"]
    return Counters(
        name=name,
        seconds=seconds,
        **tallies,
        access_time_s=(references - l2_misses) * machine.l2_latency_s
        + (l2_misses - counts["llc_misses"]) * machine.llc_latency_s
        + slice_delay_s
        + counts["llc_misses"] * dram_latency_s,
        l2_time_s=references * machine.l2_latency_s,
    )


def workload_counters(
    workload: Workload, pools: Sequence[Counters], totals: Record, latencies: Records
) -> Counters:
    return dataclasses.replace(
        added(pools, name=workload.name, seconds=pools[0].seconds),
        pools={pool.name: pool for pool in pools},
        inbound_bytes=int(totals["inbound_bytes"]),
        work=float(totals["ticks"]) / ticks_per_unit(workload),
        packets=int(totals["ticks"]) if isinstance(workload, Network) else 0,
        dropped=int(totals["dropped"]),
        completed=int(totals["completed"]),
        latency_sum_s=float(totals["latency_sum_s"]),
        queue_packet_s=float(totals["queue_packet_s"]),
        latency_histogram=latencies.copy(),
    )
