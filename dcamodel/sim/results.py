"""What a simulation found. Rates are fractions; None means that the access does not occur."""

import dataclasses
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from dcamodel.base.document import Document, Note, Reported, Table
from dcamodel.base.errors import InputError, shown
from dcamodel.base.units import format_bytes_per_s, format_percent, format_seconds

Interval = tuple[float, float]


@dataclass(frozen=True)
class RxEvictions:
    """Write-backs of received lines per packet, before and after the buffer's last use."""

    premature: float
    consumed: float


@dataclass(frozen=True, kw_only=True)
class MemoryAccesses:
    """Lines read from or written to DRAM per packet, by source."""

    nic_rx_writes: float  # with DDIO off
    nic_rx_reads: float  # to complete a partial line
    nic_tx_reads: float
    cpu_buffer_reads: float
    cpu_other_reads: float
    buffer_evictions: float
    other_evictions: float

    @property
    def total(self) -> float:
        return float(sum(dataclasses.astuple(self)))


@dataclass(frozen=True)
class Latencies:
    """A histogram of packets' latencies, whose bins are 2% wide."""

    edges_s: tuple[float, ...]
    counts: tuple[int, ...]  # between each edge and the next

    def quantile_s(self, part: float) -> float | None:
        """The latency that this part of the packets stay under, such as 0.999."""
        if not 0 <= part <= 1:
            raise InputError(f"a quantile must be between 0 and 1, got {shown(part)}")
        if not (below := list(accumulate(self.counts))):
            return None
        index = bisect_left(below, part * below[-1])
        low_s, high_s = self.edges_s[index : index + 2]
        beyond = (below[index] - part * below[-1]) / self.counts[index]
        return float(high_s * (low_s / high_s) ** beyond)


@dataclass(frozen=True, kw_only=True)
class Timing:
    """A workload with timed queues. Latency runs from arrival to the end of the packet's batch."""

    offered_packets_per_s: float
    throughput_packets_per_s: float
    drop_fraction: float | None
    rx_queue: float  # ring occupancy per core, averaged over time
    mean_latency_s: float | None
    p99_latency_s: float | None
    latencies: Latencies = Latencies((), ())


@dataclass(frozen=True, kw_only=True)
class _Metrics:
    pcie_write_hit: float | None
    pcie_read_hit: float | None
    cpu_first_touch_hit: float | None
    memory_write_bytes_per_s: float
    memory_read_bytes_per_s: float
    pcie_any_write_hit: float | None


@dataclass(frozen=True, kw_only=True)
class PoolSimulation(_Metrics):
    """One of a workload's pools, over all its cores."""

    name: str
    llc_miss: float | None


@dataclass(frozen=True, kw_only=True)
class _Figures(_Metrics):
    rx_evictions: RxEvictions | None
    memory_accesses_per_packet: MemoryAccesses | None
    intervals: Mapping[str, Interval | None]  # 95% confidence, by the figure's name


@dataclass(frozen=True, kw_only=True)
class WorkloadSimulation(_Figures):
    name: str
    l2_miss: float | None
    llc_miss: float | None
    llc_references_per_s: float
    pcie_write_bytes_per_s: float
    mean_access_s: float | None  # the latency of the cores' references
    ipc_proxy: float
    timing: Timing | None
    llc_misses_per_s: float = 0.0
    work_per_s: float = 0.0  # the packets accepted, or the blocks or lines done
    work_fraction: float = 1.0  # of the scenario's rate
    pools: tuple[PoolSimulation, ...] = ()

    @property
    def slowed_to(self) -> float | None:
        """`work_fraction`, if misses visibly held back a workload that has no timed queues."""
        return self.work_fraction if not self.timing and self.work_fraction < 0.995 else None


@dataclass(frozen=True, kw_only=True)
class Simulation(_Figures, Reported):
    workloads: tuple[WorkloadSimulation, ...]
    memory_latency_s: float
    policy: str
    layout: str
    seed: int
    runs: int
    packets: int  # measured, over all runs
    seconds: float  # likewise
    line_accesses: int  # likewise
    warmup_s: float  # of each run
    warmup_laps: float
    settled: bool | None  # None if the warm-up's length was given
    warnings: tuple[str, ...]
    protocol: str | None = None  # the name of the user's own transition table

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def document(self) -> Document:
        columns: dict[str, _Figures] = {workload.name: workload for workload in self.workloads}
        if len(columns) > 1:
            columns = {"all workloads": self, **columns}
        rows = [
            [label, *(_cell(figures, path, show) for figures in columns.values())]
            for label, path, show in _ROWS
        ]
        yield Table(["", *columns], [row for row in rows if set(row[1:]) != {"-"}])
        yield self._pools()
        counted = f"{self.packets:,} packets in " if self.packets else ""
        cache = "a Xeon's measured rules" if self.policy == "xeon" else f"{self.policy} replacement"
        own = f", your table {self.protocol!r}" if self.protocol else ""
        yield Note(
            f"Simulated with {cache}{own} and the "
            f"{self.layout} layout; ± is a 95% confidence interval.\n"
            f"Measured {counted}{format_seconds(self.seconds)} "
            f"over {self.runs} run{'s, each' if self.runs > 1 else ','} after "
            f"{format_seconds(self.warmup_s)} of warm-up."
        )

    def _pools(self) -> Table:
        rows = [
            [
                f"{workload.name}: {pool.name}" if len(self.workloads) > 1 else pool.name,
                *(_cell(pool, path, show) for _, path, show in _POOL_COLUMNS),
            ]
            for workload in self.workloads
            for pool in workload.pools
            if len(workload.pools) > 1
        ]
        return Table(["Pool", *(label for label, _, _ in _POOL_COLUMNS)], rows)


def _cell(figures: object, path: str, show: Callable[[float], str]) -> str:
    value: Any = figures
    for name in path.split("."):
        value = getattr(value, name, None)
    if value is None:
        return "-"
    interval = getattr(figures, "intervals", {}).get(name)
    if interval is None:
        return show(value)
    return f"{show(value)} ± {show(max(value - interval[0], interval[1] - value))}"


def _lines(count: float) -> str:
    return f"{count:.2f}"


def _mpps(packets_per_s: float) -> str:
    return f"{packets_per_s / 1e6:.3g} Mpps"


_Shown = tuple[tuple[str, str, Callable[[float], str]], ...]
_POOL_COLUMNS: _Shown = (
    ("Write hits", "pcie_write_hit", format_percent),
    ("Read hits", "pcie_read_hit", format_percent),
    ("LLC misses", "llc_miss", format_percent),
    ("Memory writes", "memory_write_bytes_per_s", format_bytes_per_s),
    ("Memory reads", "memory_read_bytes_per_s", format_bytes_per_s),
)
_ROWS: _Shown = (
    ("PCIe write hits", "pcie_write_hit", format_percent),
    ("PCIe read hits", "pcie_read_hit", format_percent),
    ("CPU first-touch hits", "cpu_first_touch_hit", format_percent),
    ("L2 misses", "l2_miss", format_percent),
    ("LLC misses", "llc_miss", format_percent),
    ("Memory writes", "memory_write_bytes_per_s", format_bytes_per_s),
    ("Memory reads", "memory_read_bytes_per_s", format_bytes_per_s),
    ("Mean access time", "mean_access_s", format_seconds),
    ("Part of its rate reached", "slowed_to", format_percent),
    ("Throughput", "timing.throughput_packets_per_s", _mpps),
    ("Drops", "timing.drop_fraction", format_percent),
    ("RX queue per core", "timing.rx_queue", "{:.1f}".format),
    ("Mean latency", "timing.mean_latency_s", format_seconds),
    ("p99 latency", "timing.p99_latency_s", format_seconds),
    ("DRAM lines per packet", "memory_accesses_per_packet.total", _lines),
    ("  buffer write-backs", "memory_accesses_per_packet.buffer_evictions", _lines),
    ("    premature RX", "rx_evictions.premature", _lines),
    ("    consumed RX", "rx_evictions.consumed", _lines),
    ("  other write-backs", "memory_accesses_per_packet.other_evictions", _lines),
    ("  NIC writes past DDIO", "memory_accesses_per_packet.nic_rx_writes", _lines),
    ("  NIC partial-line reads", "memory_accesses_per_packet.nic_rx_reads", _lines),
    ("  NIC TX reads", "memory_accesses_per_packet.nic_tx_reads", _lines),
    ("  CPU buffer reads", "memory_accesses_per_packet.cpu_buffer_reads", _lines),
    ("  CPU other reads", "memory_accesses_per_packet.cpu_other_reads", _lines),
)
