"""From the counters of several samples to figures with confidence intervals."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from scipy.special import stdtrit

from dcamodel.base.units import LINE_BYTES
from dcamodel.sim.counters import Counters, added, ratio
from dcamodel.sim.results import (
    Interval,
    MemoryAccesses,
    PoolSimulation,
    RxEvictions,
    Timing,
    WorkloadSimulation,
)
from dcamodel.spec.workload.kinds import Network, Workload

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


def machine_figures(
    workloads: Sequence[Workload], samples: Sequence[Sequence[Counters]]
) -> dict[str, Any]:
    """The fields that describe all workloads together. `samples` is by workload, then sample."""
    totals = [
        added(parts, name="", seconds=parts[0].seconds) for parts in zip(*samples, strict=True)
    ]
    values, intervals = _estimates(_METRICS, totals)
    return {**values, "intervals": intervals, **_per_packet(workloads, samples)}


def workload_figures(workload: Workload, samples: Sequence[Counters]) -> WorkloadSimulation:
    whole = _pooled(samples)
    values, intervals = _estimates({**_METRICS, **_CORES}, samples)
    timing = None
    if isinstance(workload, Network) and workload.service:
        timed, timed_intervals = _estimates(_timed_ratios(workload), samples)
        timing = Timing(**timed, p99_latency_s=whole.p99_latency_s, latencies=whole.latencies)
        intervals |= timed_intervals
    return WorkloadSimulation(
        name=workload.name,
        **values,
        **_per_packet([workload], [samples]),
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


def _per_packet(
    workloads: Sequence[Workload], samples: Sequence[Sequence[Counters]]
) -> dict[str, Any]:
    """The figures per accepted packet, which cover network workloads alone."""
    networks = [
        (workload, _pooled(own))
        for workload, own in zip(workloads, samples, strict=True)
        if isinstance(workload, Network)
    ]
    receivers = [counters for workload, counters in networks if workload.mode != "transmit"]
    evictions = accesses = None
    if packets := sum(counters.packets for counters in receivers):
        evictions = RxEvictions(
            premature=sum(counters.premature_writebacks for counters in receivers) / packets,
            consumed=sum(each.consumed_writebacks - each.tx_writebacks for each in receivers)
            / packets,
        )
    if packets := sum(counters.packets for _, counters in networks):
        whole = _pooled([counters for _, counters in networks])
        accesses = MemoryAccesses(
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
