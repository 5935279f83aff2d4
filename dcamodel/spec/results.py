"""What the model predicts. Rates are fractions; None means that the access does not occur."""

import dataclasses
from dataclasses import dataclass
from typing import Any

HIT_METRICS = ("pcie_write_hit", "pcie_read_hit", "cpu_first_touch_hit")
TRAFFIC_METRICS = ("memory_write_bytes_per_s", "memory_read_bytes_per_s")
METRICS = HIT_METRICS + TRAFFIC_METRICS


@dataclass(frozen=True)
class Metric:
    """The estimate for real hardware with its range, and an ideal cache under two policies.

    `lru` and `bip` come in either order, and hardware often lies outside them.
    """

    estimate: float
    low: float
    high: float
    lru: float
    bip: float


@dataclass(frozen=True, kw_only=True)
class Metrics:
    pcie_write_hit: Metric | None  # of full-line writes
    pcie_read_hit: Metric | None
    cpu_first_touch_hit: Metric | None  # of I/O lines
    memory_write_bytes_per_s: Metric
    memory_read_bytes_per_s: Metric


@dataclass(frozen=True, kw_only=True)
class WorkloadPrediction(Metrics):
    name: str
    pcie_any_write_hit: Metric | None  # of full-line and partial writes together
    l2_miss: Metric | None  # L2 misses ÷ the cores' accesses
    llc_miss: Metric | None  # LLC misses ÷ L2 misses
    llc_references_per_s: float  # the cores' L2 misses
    pcie_write_bytes_per_s: float


@dataclass(frozen=True, kw_only=True)
class Prediction(Metrics):
    pcie_any_write_hit: Metric | None
    workloads: tuple[WorkloadPrediction, ...]
    converged: bool
    residual: float
    iterations: int
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)
