"""What the model predicts. Rates are fractions; None means that the access does not occur."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, field
from typing import TYPE_CHECKING, Any

from dcamodel.base.document import Document, Reported
from dcamodel.base.record import Record

if TYPE_CHECKING:
    from dcamodel.model.diagnosis.forecast import Forecast

HIT_METRICS = ("pcie_write_hit", "pcie_read_hit", "cpu_first_touch_hit")
TRAFFIC_METRICS = ("memory_write_bytes_per_s", "memory_read_bytes_per_s")
METRICS = HIT_METRICS + TRAFFIC_METRICS
CAUSES = ("consumed", "premature", "working_set", "ddio_off", "remote", "other")


class Metric(Record):
    """The estimate for real hardware with its range, and an ideal cache under two policies.

    `lru` and `bip` come in either order, and hardware often lies outside them.
    """

    estimate: float
    low: float
    high: float
    lru: float
    bip: float


class Metrics(Record, kw_only=True):
    pcie_write_hit: Metric | None  # of full-line writes
    pcie_read_hit: Metric | None
    cpu_first_touch_hit: Metric | None  # of I/O lines
    memory_write_bytes_per_s: Metric
    memory_read_bytes_per_s: Metric

    @property
    def memory_bytes_per_s(self) -> Metric:
        """Reads plus writes."""
        return _pooled(sum, [self.memory_write_bytes_per_s, self.memory_read_bytes_per_s])


class Evictions(Record):
    """Write-backs of received lines, per packet: before their last use, and uselessly after it."""

    premature: Metric
    consumed: Metric


class QueueState(Record, kw_only=True):
    """A state that a workload's RX queues can rest in."""

    rx_packets: float  # mean per core
    packets_per_s: float  # accepted
    drop_rate: float
    service_s: float  # per packet, with its misses
    utilisation: float  # of the busiest core; above 1 is overload
    memory_bytes_per_s: float
    latency_s: float = 0.0  # the mean
    p99_s: float = 0.0


class Reading(Record, kw_only=True):
    """An input that the host could be asked for."""

    workload: str
    key: str
    how: str


class Footprint(Record, kw_only=True):
    region: str
    mask: str | None  # None for L2
    capacity_bytes: float
    demand_bytes: float | None  # what would be there if nothing were evicted
    resident_bytes: float


class Latency(Record, kw_only=True):
    """Mean latencies of a device's accesses, from a published table of one generation."""

    table: str
    cache_write_ns: float | None  # inside the caching agent
    cache_read_ns: float | None
    pcie_write_ns: float | None  # through the I/O controller; published for Skylake only
    pcie_read_ns: float | None


class NearestMeasurement(Record, kw_only=True):
    case: str
    preset: str
    description: str
    exact: bool  # the scenario is this very configuration
    measured: dict[str, float]


class Cause(Record, kw_only=True):
    """A part of the estimated memory traffic, reads and writes together."""

    workload: str
    cause: str  # one of CAUSES
    bytes_per_s: float


class StepFigures(Record, kw_only=True):
    """One access in a pool's life cycle, and the wait in `queue` before it."""

    event: str
    queue: str
    lines_per_s: float
    hit: float
    written_back_bytes_per_s: float


class PoolFigures(Record, kw_only=True):
    """The estimate for one pool of buffers, over all the workload's cores."""

    name: str
    role: str  # payload, copy, driver or working_set
    footprint_bytes: float  # of the lines that are used
    memory_write_bytes_per_s: float
    memory_read_bytes_per_s: float
    steps: tuple[StepFigures, ...]


class WorkloadPrediction(Metrics, kw_only=True):
    name: str
    pcie_any_write_hit: Metric | None  # of full-line and partial writes together
    l2_miss: Metric | None  # L2 misses ÷ the cores' accesses
    llc_miss: Metric | None  # LLC misses ÷ L2 misses
    llc_references_per_s: float  # the cores' L2 misses
    pcie_write_bytes_per_s: float
    packets_per_s: float | None  # accepted
    rx_evictions: Evictions | None
    memory_bound_packets_per_s: float | None  # the rate at which the memory channels fill
    queue_states: tuple[QueueState, ...]  # if predicted; the metrics are those of the last
    latency: Latency | None
    pools: tuple[PoolFigures, ...] = ()
    max_packets_per_s: float | None = None  # flat out; this and the next need a service
    no_drop_packets_per_s: float | None = None  # RFC 2544's rate
    llc_misses_per_s: Metric | None = None
    work_fraction: float = 1.0  # of its `rate`; misses can hold back a neighbour or a service
    drop_rate: float | None = None  # this and the next need a service or readings
    p99_s: float | None = None
    p99_end_to_end: bool = False  # or else it is the time in the host's queues
    diagnosis: str | None = None  # healthy, pauses, overload or unknown, if it has an RX ring
    limited_by: str | None = None  # what caps its throughput: cores, memory or link, if known


class Prediction(Metrics, Reported, kw_only=True):
    """The whole socket's figures, and each workload's."""

    pcie_any_write_hit: Metric | None
    rx_evictions: Evictions | None
    workloads: tuple[WorkloadPrediction, ...]
    backlogged: Metrics | None  # with full RX rings, where the scenario leaves the queues open
    footprints: tuple[Footprint, ...]
    nearest_measurement: NearestMeasurement | None
    converged: bool
    residual: float
    iterations: int
    warnings: tuple[str, ...]
    causes: tuple[Cause, ...] = ()
    protocol: str | None = None  # the name of the user's own transition table
    next_reading: Reading | None = None  # the one that would narrow the range most

    def to_dict(self) -> dict[str, Any]:
        """The object that `dcamodel predict --json` prints."""
        return dataclasses.asdict(self)

    def document(self) -> Document:
        from dcamodel.model.results import report

        return [report.answer(self), *report.details(self)]


class WorkloadEstimate(Record, kw_only=True):
    name: str
    work_per_s: float  # the packets, blocks or lines that it accepts
    memory_bytes_per_s: float
    high_memory_bytes_per_s: float
    pcie_write_bytes_per_s: float
    pcie_any_write_hit: float | None
    l2_miss: float | None
    llc_miss: float | None
    llc_references_per_s: float
    llc_misses_per_s: float
    high_llc_misses_per_s: float
    queue_states: tuple[QueueState, ...]
    drop_rate: float | None = None
    p99_s: float | None = None
    forecast: "Forecast | None" = field(default=None, compare=False)  # by set, if it has readings


class Estimate(Record, kw_only=True):
    metrics: dict[str, float]  # those that occur, over all workloads
    memory_bytes_per_s: float
    high_memory_bytes_per_s: float
    high_write_bytes_per_s: float
    drop_rate: float | None  # the worst of any workload whose loss is known, in its worse state
    converged: bool
    workloads: tuple[WorkloadEstimate, ...]


_POOLED: dict[str, tuple[Callable[[Sequence[float]], float], tuple[str, ...]]] = {
    "pcie_any_hit": (lambda hits: sum(hits) / len(hits), ("pcie_any_write_hit", "pcie_read_hit")),
    "memory_bytes_per_s": (sum, TRAFFIC_METRICS),
}


def _pooled(pool: Callable[[Sequence[float]], float], parts: Sequence[Metric]) -> Metric:
    return Metric(*map(pool, zip(*map(astuple, parts), strict=True)))


def predicted_figure(prediction: Prediction, name: str) -> Metric | None:
    """None if the access does not occur."""
    if name not in _POOLED:
        metric: Metric | None = getattr(
            prediction.workloads[0] if name == "llc_miss" else prediction, name
        )
        return metric
    pool, names = _POOLED[name]
    parts = [part for each in names if (part := getattr(prediction, each))]
    return _pooled(pool, parts) if parts else None


def with_pooled(estimates: Mapping[str, float | None]) -> dict[str, float]:
    """The estimates that occur, and the figures that pool them."""
    found = {name: value for name, value in estimates.items() if value is not None}
    for name, (pool, names) in _POOLED.items():
        if parts := [found[each] for each in names if each in found]:
            found[name] = pool(parts)
    return found
