"""The figures that hardware measurements give, and how each follows from a prediction."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple
from statistics import fmean

from dcamodel.spec.report import LABELS
from dcamodel.spec.results import TRAFFIC_METRICS, Metric, Prediction

FIGURES = {  # by name, a title
    **LABELS,
    "pcie_any_write_hit": "PCIe write hit, with partial lines",
    "pcie_any_hit": "PCIe hit, reads and writes",
    "memory_bytes_per_s": "memory reads and writes",
    "llc_miss": "LLC miss",  # of the first workload
}
_POOLED: dict[str, tuple[Callable[[Iterable[float]], float], tuple[str, ...]]] = {
    "pcie_any_hit": (fmean, ("pcie_any_write_hit", "pcie_read_hit")),
    "memory_bytes_per_s": (sum, TRAFFIC_METRICS),
}


def is_traffic(name: str) -> bool:
    """Whether a figure is in bytes a second. The others are fractions."""
    return name.endswith("bytes_per_s")


def predicted_figure(prediction: Prediction, name: str) -> Metric | None:
    """None if the access does not occur."""
    if name not in _POOLED:
        metric: Metric | None = getattr(
            prediction.workloads[0] if name == "llc_miss" else prediction, name
        )
        return metric
    pool, names = _POOLED[name]
    parts = [astuple(part) for each in names if (part := getattr(prediction, each))]
    return Metric(*map(pool, zip(*parts, strict=True))) if parts else None


def with_pooled(estimates: Mapping[str, float | None]) -> dict[str, float]:
    """The estimates that occur, and the figures that pool them."""
    found = {name: value for name, value in estimates.items() if value is not None}
    for name, (pool, names) in _POOLED.items():
        if parts := [found[each] for each in names if each in found]:
            found[name] = pool(parts)
    return found
