"""A prediction as text."""

from collections.abc import Iterator

from dcamodel.spec.results import (
    HIT_METRICS,
    METRICS,
    Metric,
    NearestMeasurement,
    Prediction,
    WorkloadPrediction,
)
from dcamodel.spec.tables import format_table
from dcamodel.spec.units import (
    NetworkRate,
    format_bytes,
    format_bytes_per_s,
    format_percent,
    format_seconds,
)

LABELS = {
    "pcie_write_hit": "PCIe write hit",
    "pcie_read_hit": "PCIe read hit",
    "cpu_first_touch_hit": "CPU first-touch hit",
    "memory_write_bytes_per_s": "memory writes",
    "memory_read_bytes_per_s": "memory reads",
}
_OUT_OF_REACH_PACKETS_PER_S = 1e9


def format_figure(metric: str, value: float) -> str:
    return format_percent(value) if metric in HIT_METRICS else format_bytes_per_s(value)


def format_nearest(nearest: NearestMeasurement) -> str:
    figures = ", ".join(
        f"{LABELS[metric]} {format_figure(metric, value)}"
        for metric, value in nearest.measured.items()
    )
    title = "This configuration was measured" if nearest.exact else "Nearest measurement"
    return f"{title} ({nearest.case}): {nearest.description}.\n  {figures}"


def format_prediction(prediction: Prediction) -> str:
    parts = [_totals(prediction)]
    if len(prediction.workloads) > 1:
        parts.append(_workloads(prediction))
    if prediction.footprints:
        parts.append(_footprints(prediction))
    if any(workload.queue_states for workload in prediction.workloads):
        parts.append(_queues(prediction))
    several = len(prediction.workloads) > 1
    notes = [
        f"{workload.name}: {note}" if several else note[0].upper() + note[1:]
        for workload in prediction.workloads
        for note in _notes(workload)
    ]
    outcome = "converged" if prediction.converged else "DID NOT CONVERGE"
    notes.append(
        f"The solver {outcome}: iterations {prediction.iterations}, "
        f"residual {prediction.residual:.0e}."
    )
    parts.append("\n".join(notes))
    if prediction.nearest_measurement:
        parts.append(format_nearest(prediction.nearest_measurement))
    return "\n\n".join(parts)


def _totals(prediction: Prediction) -> str:
    header = ["", "estimate", "low", "high", "LRU", "BIP"]
    rows = []
    for name in METRICS:
        if metric := getattr(prediction, name):
            values = [metric.estimate, metric.low, metric.high, metric.lru, metric.bip]
            if prediction.backlogged:
                values.append(getattr(prediction.backlogged, name).estimate)
            rows.append([LABELS[name], *(format_figure(name, value) for value in values)])
    return format_table(header + ["backlogged"] * bool(prediction.backlogged), rows)


def _estimate(metric: Metric | None) -> str:
    return format_percent(metric.estimate if metric else None)


def _workloads(prediction: Prediction) -> str:
    return format_table(
        ["workload", "write hit", "read hit", "L2 miss", "LLC miss", "mem. writes", "mem. reads"],
        (
            [
                workload.name,
                _estimate(workload.pcie_write_hit),
                _estimate(workload.pcie_read_hit),
                _estimate(workload.l2_miss),
                _estimate(workload.llc_miss),
                format_bytes_per_s(workload.memory_write_bytes_per_s.estimate),
                format_bytes_per_s(workload.memory_read_bytes_per_s.estimate),
            ]
            for workload in prediction.workloads
        ),
    )


def _footprints(prediction: Prediction) -> str:
    return format_table(
        ["cache region", "mask", "capacity", "demand", "resident"],
        (
            [
                footprint.region,
                footprint.mask or "-",
                format_bytes(footprint.capacity_bytes),
                "-" if footprint.demand_bytes is None else format_bytes(footprint.demand_bytes),
                format_bytes(footprint.resident_bytes),
            ]
            for footprint in prediction.footprints
        ),
    )


def _queues(prediction: Prediction) -> str:
    return format_table(
        ["stable state", "RX queue", "accepted", "drops", "a packet", "load", "memory"],
        (
            [
                workload.name + (label if len(workload.queue_states) > 1 else ""),
                f"{state.rx_packets:.1f}",
                str(NetworkRate(state.packets_per_s, "pps")),
                f"{state.drop_rate:.2%}",
                format_seconds(state.service_s),
                f"{state.utilisation:.0%}",
                format_bytes_per_s(state.memory_bytes_per_s),
            ]
            for workload in prediction.workloads
            for label, state in zip(
                (", calm", ", after a backlog"), workload.queue_states, strict=False
            )
        ),
    )


def _notes(workload: WorkloadPrediction) -> Iterator[str]:
    if evictions := workload.rx_evictions:
        yield (
            f"write-backs a packet: {evictions.premature.estimate:.2f} premature, "
            f"{evictions.consumed.estimate:.2f} consumed."
        )
    peak = workload.memory_bound_packets_per_s
    if peak is not None and peak < _OUT_OF_REACH_PACKETS_PER_S:
        yield f"the memory channels would be full at {NetworkRate(peak, 'pps')}."
    if latency := workload.latency:
        means = {"write": latency.cache_write_ns, "read": latency.cache_read_ns}
        figures = ", ".join(f"{name} {ns:.0f} ns" for name, ns in means.items() if ns is not None)
        yield f"mean device latency in the cache: {figures} ({latency.table} table)."
