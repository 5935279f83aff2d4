"""What a span counted, as a controller would read it; and figures with intervals from several."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from dcamodel.base.errors import unknown
from dcamodel.base.units import LINE_BYTES
from dcamodel.sim import results
from dcamodel.sim.cycles import ticks_per_unit
from dcamodel.sim.kernel import records
from dcamodel.sim.kernel.records import Records, Traffic
from dcamodel.sim.results import Interval, Latencies, PoolSimulation, WorkloadSimulation
from dcamodel.spec.machine.dram import loaded_latency_s
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.scenario import Scenario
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


# A rule's `tallies` has a bit for each of these, set if its firing adds to that count.
COUNTS = [counter.name for counter in fields(Counters) if counter.type is int]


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
        for counter in fields(Counters)
        if counter.name not in ("name", "seconds", "pools")
    }
    pools = {
        pool: added(
            [part.pools[pool] for part in parts if pool in part.pools], name=pool, seconds=seconds
        )
        for pool in dict.fromkeys(pool for part in parts for pool in part.pools)
    }
    return Counters(name=name, seconds=seconds, pools=pools, **sums)


def span_of(
    scenario: Scenario, seconds: float, counts: Mapping[tuple[str, str], Records], traffic: Traffic
) -> Span:
    """`counts` is by workload and pool, as `Hierarchy.counts` gives it."""
    machine = scenario.machine
    pools = {key: _pool_counters(key[1], seconds, own, machine) for key, own in counts.items()}
    moved = sum(pool.memory_read_bytes + pool.memory_write_bytes for pool in pools.values())
    latency_s = float(loaded_latency_s(machine, moved / seconds))
    workloads = []
    for index, workload in enumerate(scenario.workloads):
        totals = traffic.totals[index]
        own = {
            name: replace(pool, access_time_s=pool.access_time_s + pool.llc_misses * latency_s)
            for (user, name), pool in pools.items()
            if user == workload.name
        }
        counters = replace(
            added(list(own.values()), name=workload.name, seconds=seconds),
            pools=own,
            inbound_bytes=int(totals["inbound_bytes"]),
            work=float(totals["ticks"]) / ticks_per_unit(workload),
            packets=int(totals["ticks"]) if isinstance(workload, Network) else 0,
            dropped=int(totals["dropped"]),
            completed=int(totals["completed"]),
            latency_sum_s=float(totals["latency_sum_s"]),
            queue_packet_s=float(totals["queue_packet_s"]),
            latency_histogram=traffic.latencies[index].copy(),
        )
        workloads.append(counters)
    return Span(seconds=seconds, workloads=tuple(workloads), memory_latency_s=latency_s)


def _pool_counters(name: str, seconds: float, sums: Records, machine: Machine) -> Counters:
    """Its access time still lacks the waits for DRAM, which depend on every pool's traffic."""
    *tallies, slice_delay_ps = sums.tolist()
    counts = dict(zip(COUNTS, tallies, strict=True))
    references, l2_misses = counts["l2_references"], counts["l2_misses"]
    return Counters(
        name=name,
        seconds=seconds,
        **counts,
        access_time_s=(references - l2_misses) * machine.l2_latency_s
        + (l2_misses - counts["llc_misses"]) * machine.llc_latency_s
        + slice_delay_ps * 1e-12,
        l2_time_s=references * machine.l2_latency_s,
    )


Ratio = Callable[[Counters], tuple[float, float]]  # a figure's part and whole
Ratios = Mapping[str, Ratio]

_FRACTIONS = ("_hit", "_miss", "_fraction")
_METRICS: Ratios = {
    "pcie_write_hit": lambda c: (c.full_write_hits, c.full_writes),
    "pcie_read_hit": lambda c: (c.device_reads - c.device_read_misses, c.device_reads),
    "cpu_first_touch_hit": lambda c: (c.io_touches - c.io_touch_misses, c.io_touches),
    "memory_write_bytes_per_s": lambda c: (c.memory_write_bytes, c.seconds),
    "memory_read_bytes_per_s": lambda c: (c.memory_read_bytes, c.seconds),
    "pcie_any_write_hit": lambda c: (c.ddio_hits, c.device_writes),
}
_CORES: Ratios = {
    "l2_miss": lambda c: (c.l2_misses, c.l2_references),
    "llc_miss": lambda c: (c.llc_misses, c.l2_misses),
    "llc_references_per_s": lambda c: (c.l2_misses, c.seconds),
    "llc_misses_per_s": lambda c: (c.llc_misses, c.seconds),
    "work_per_s": lambda c: (c.work, c.seconds),
    "pcie_write_bytes_per_s": lambda c: (c.device_writes * LINE_BYTES, c.seconds),
    "mean_access_s": lambda c: (c.access_time_s, c.l2_references),
}


def machine_figures(workloads: Sequence[Workload], spans: Sequence[Span]) -> dict[str, Any]:
    """The fields that describe all workloads together."""
    values, intervals = _estimates(_METRICS, [span.total for span in spans])
    wholes = [_pooled([span[workload.name] for span in spans]) for workload in workloads]
    return {**values, "intervals": intervals, **_per_packet(workloads, wholes)}


def workload_figures(workload: Workload, samples: Sequence[Counters]) -> WorkloadSimulation:
    whole = _pooled(samples)
    values, intervals = _estimates({**_METRICS, **_CORES}, samples)
    timing = None
    if isinstance(workload, Network) and workload.service:
        timed, timed_intervals = _estimates(_timed_ratios(workload), samples)
        timing = results.Timing(
            **timed, p99_latency_s=whole.p99_latency_s, latencies=whole.latencies
        )
        intervals |= timed_intervals
    return WorkloadSimulation(
        name=workload.name,
        **values,
        **_per_packet([workload], [whole]),
        ipc_proxy=whole.ipc_proxy,
        timing=timing,
        intervals=intervals,
        work_fraction=values["work_per_s"] / workload.work_per_s,
        pools=tuple(map(_pool_figures, whole.pools.values())),
    )


def _pool_figures(pool: Counters) -> PoolSimulation:
    ratios = {**_METRICS, "llc_miss": _CORES["llc_miss"]}
    values: dict[str, Any] = {name: ratio(*figure(pool)) for name, figure in ratios.items()}
    return PoolSimulation(name=pool.name, **values)


def _timed_ratios(flow: Network) -> Ratios:
    passing: float = flow.work_per_s / flow.packets_per_s  # the rest is lost before the PCIe link

    def offered(counters: Counters) -> float:
        return (counters.packets + counters.dropped) / passing

    return {
        "offered_packets_per_s": lambda c: (offered(c), c.seconds),
        "throughput_packets_per_s": lambda c: (c.completed, c.seconds),
        "drop_fraction": lambda c: (offered(c) - c.packets, offered(c)),
        "rx_queue": lambda c: (c.queue_packet_s, c.seconds * flow.cores),
        "mean_latency_s": lambda c: (c.latency_sum_s, c.completed),
    }


def _estimates(
    ratios: Ratios, samples: Sequence[Counters]
) -> tuple[dict[str, Any], dict[str, Interval | None]]:
    """Each ratio of sums, and its interval from the spread of the samples' residuals."""
    values: dict[str, Any] = {}
    intervals: dict[str, Interval | None] = {}
    for name, figure in ratios.items():
        parts, wholes = zip(*map(figure, samples), strict=True)
        values[name] = value = ratio(sum(parts), sum(wholes))
        intervals[name] = None
        if value is not None:
            residuals = [part - value * whole for part, whole in zip(parts, wholes, strict=True)]
            error = statistics.stdev(residuals) * math.sqrt(len(samples)) / sum(wholes)
            margin = float(stdtrit(len(samples) - 1, 0.975)) * error
            most = 1.0 if name.endswith(_FRACTIONS) else math.inf
            intervals[name] = max(0.0, value - margin), min(most, value + margin)
    return values, intervals


def _pooled(samples: Sequence[Counters]) -> Counters:
    return added(samples, name="", seconds=sum(sample.seconds for sample in samples))


def _per_packet(workloads: Sequence[Workload], wholes: Sequence[Counters]) -> dict[str, Any]:
    """The figures per accepted packet, which cover network workloads alone."""
    networks = [
        (workload, whole)
        for workload, whole in zip(workloads, wholes, strict=True)
        if isinstance(workload, Network)
    ]
    receivers = [counters for workload, counters in networks if workload.mode != "transmit"]
    evictions = accesses = None
    if packets := sum(counters.packets for counters in receivers):
        whole = _pooled(receivers)
        consumed = whole.consumed_writebacks - whole.tx_writebacks
        evictions = results.RxEvictions(whole.premature_writebacks / packets, consumed / packets)
    if packets := sum(counters.packets for _, counters in networks):
        whole = _pooled([counters for _, counters in networks])
        accesses = results.MemoryAccesses(
            nic_rx_writes=whole.dma_writes / packets,
            nic_rx_reads=whole.partial_write_reads / packets,
            nic_tx_reads=whole.device_read_misses / packets,
            cpu_buffer_reads=whole.io_touch_misses / packets,
            cpu_other_reads=(whole.llc_misses + whole.prefetch_reads - whole.io_touch_misses)
            / packets,
            buffer_evictions=(whole.premature_writebacks + whole.consumed_writebacks) / packets,
            other_evictions=whole.data_writebacks / packets,
        )
    return {"rx_evictions": evictions, "memory_accesses_per_packet": accesses}
