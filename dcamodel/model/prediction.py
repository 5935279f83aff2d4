"""`predict`: solve a scenario and read the kernel's tables into a Prediction."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from dcamodel.model import engine
from dcamodel.model.encoding import encode
from dcamodel.model.evidence import evidence_warnings, nearest_measurement
from dcamodel.model.kernel import tables
from dcamodel.model.kernel.fixed_point import TOLERANCE
from dcamodel.model.kernel.solve import WITH_FOOTPRINTS
from dcamodel.model.kernel.tables import ESTIMATE, METRIC_COUNT, Work
from dcamodel.model.kernel.traffic import tally_of
from dcamodel.model.latency import mean_latency
from dcamodel.spec.errors import located
from dcamodel.spec.keys import parse_choice
from dcamodel.spec.masks import format_mask
from dcamodel.spec.results import (
    METRICS,
    Evictions,
    Footprint,
    Metric,
    Metrics,
    Prediction,
    QueueState,
    WorkloadPrediction,
)
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.units import LINE_BYTES, format_bytes_per_s
from dcamodel.spec.workloads import Network, Workload


def predict(scenario: Scenario, *, model: str = "corrected") -> Prediction:
    """Predict a scenario's hit rates and memory traffic.

    `model` may also be one of the paper's chains as printed: "basic", "per-line" or "per-core".
    Check `converged` and `warnings`: an answer is returned even where it is doubtful.
    """
    with located("model"):
        model = parse_choice(model, ("corrected", "basic", "per-line", "per-core"))
    if model != "corrected":
        from dcamodel.model.printed_prediction import predict_as_printed  # loads numpy

        return predict_as_printed(scenario, model)
    encoded = encode(scenario)
    backlog = backlogged(scenario)
    work, *others = engine.solve_all(
        [encoded, encode(backlog)] if backlog else [encoded], WITH_FOOTPRINTS
    )
    count = len(scenario.workloads)
    residual = max(solved.status[0].residual for solved in (work, *others))
    return Prediction(
        **_public_metrics(work, count),
        pcie_any_write_hit=_metric(work, count, tables.ANY_WRITE_HIT),
        rx_evictions=_evictions(scenario, work, range(count)),
        workloads=tuple(_workload(scenario, work, index) for index in range(count)),
        backlogged=total_metrics(others[0]) if others else None,
        footprints=tuple(_footprints(scenario, work)),
        nearest_measurement=nearest_measurement(scenario),
        converged=residual < TOLERANCE,
        residual=residual,
        iterations=work.status[0].iterations,
        warnings=(
            *_solver_warnings(scenario, work, residual),
            *evidence_warnings(scenario, encoded),
        ),
    )


def backlogged(scenario: Scenario) -> Scenario | None:
    """The scenario with every RX ring full that it says nothing about. None if there is none."""

    def filled(workload: Workload) -> Workload:
        if not isinstance(workload, Network) or workload.mode == "transmit":
            return workload
        if workload.service or workload.queues.rx is not None:
            return workload
        queues = dataclasses.replace(workload.queues, rx=float(workload.rx_ring))
        return dataclasses.replace(workload, queues=queues)

    workloads = tuple(filled(workload) for workload in scenario.workloads)
    return None if workloads == scenario.workloads else Scenario(scenario.machine, workloads)


def total_metrics(work: Work) -> Metrics:
    return Metrics(**_public_metrics(work, work.status[0].workloads))


def queue_states(work: Work, index: int) -> tuple[QueueState, ...]:
    """A workload's stable states, the worse one last. Empty if its queues were given."""
    rows = (work.queues[2 * index + slot] for slot in range(not work.status[0].two_states, 2))
    return tuple(
        QueueState(
            rx_packets=row.rx_packets,
            packets_per_s=row.accepted_per_s,
            drop_rate=row.drop_rate,
            service_s=row.service_s,
            utilisation=row.utilisation,
            memory_bytes_per_s=row.memory_bytes_per_s,
        )
        for row in rows
        if row.offered_per_s
    )


def _metric(work: Work, slot: int, metric: int) -> Metric | None:
    row = work.metrics[slot * METRIC_COUNT + metric]
    if math.isnan(row.estimate):
        return None
    # The estimate's extra lines can cause an access, such as an L2 miss, that the bounds lack.
    bounds = (0.0 if math.isnan(bound) else bound for bound in (row.lru, row.bip))
    return Metric(row.estimate, row.low, row.high, *bounds)


def _public_metrics(work: Work, slot: int) -> dict[str, Any]:
    return {name: _metric(work, slot, metric) for metric, name in enumerate(METRICS)}


def _accepted_per_s(scenario: Scenario, work: Work, index: int) -> float | None:
    workload = scenario.workloads[index]
    if not isinstance(workload, Network):
        return None
    return work.queues[2 * index + 1].accepted_per_s or workload.packets_per_s


def _evictions(scenario: Scenario, work: Work, indices: range) -> Evictions | None:
    rates = {
        index: packets_per_s
        for index in indices
        if (packets_per_s := _accepted_per_s(scenario, work, index))
        and tally_of(work, index, ESTIMATE).out_of[tables.ANY_WRITE_HIT]
    }
    if not rates:
        return None

    def per_packet(metric: int) -> Metric:
        rows = [work.metrics[index * METRIC_COUNT + metric] for index in rates]
        return Metric(
            *(
                sum(getattr(row, field.name) for row in rows) / sum(rates.values())
                for field in dataclasses.fields(Metric)
            )
        )

    return Evictions(per_packet(tables.PREMATURE), per_packet(tables.CONSUMED))


def _memory_bytes_per_s(work: Work, slot: int) -> float:
    first = slot * METRIC_COUNT
    return sum(work.metrics[first + m].estimate for m in (tables.MEMORY_WRITE, tables.MEMORY_READ))


def _memory_bound_packets_per_s(scenario: Scenario, work: Work, index: int) -> float | None:
    """The rate that fills the channels, if each packet cost what it does now."""
    packets_per_s = _accepted_per_s(scenario, work, index)
    own = _memory_bytes_per_s(work, index)
    if packets_per_s is None or own < 1:
        return None
    others = _memory_bytes_per_s(work, len(scenario.workloads)) - own
    return packets_per_s * max(0.0, scenario.machine.memory_peak_bytes_per_s - others) / own


def _workload(scenario: Scenario, work: Work, index: int) -> WorkloadPrediction:
    tally = tally_of(work, index, ESTIMATE)
    return WorkloadPrediction(
        name=scenario.workloads[index].name,
        **_public_metrics(work, index),
        pcie_any_write_hit=_metric(work, index, tables.ANY_WRITE_HIT),
        l2_miss=_metric(work, index, tables.L2_MISS),
        llc_miss=_metric(work, index, tables.LLC_MISS),
        llc_references_per_s=float(tally.out_of[tables.LLC_MISS]),
        pcie_write_bytes_per_s=float(tally.out_of[tables.ANY_WRITE_HIT] * LINE_BYTES),
        packets_per_s=_accepted_per_s(scenario, work, index),
        rx_evictions=_evictions(scenario, work, range(index, index + 1)),
        memory_bound_packets_per_s=_memory_bound_packets_per_s(scenario, work, index),
        queue_states=queue_states(work, index),
        latency=mean_latency(scenario.machine, tally),
    )


def _footprints(scenario: Scenario, work: Work) -> Iterator[Footprint]:
    machine = scenario.machine
    regions = [work.regions[index] for index in range(work.status[0].regions)]
    for region in sorted(regions, key=lambda region: (region.ways, -region.mask)):
        names = ["DDIO"] * (region.mask == machine.ddio_mask)
        names += ["Shared"] * (region.mask == machine.shared_mask)
        owners = [
            each.name for each in scenario.workloads if scenario.cat_mask(each) == region.mask
        ]
        names += [f"CAT of {', '.join(owners)}"] * bool(owners)
        yield Footprint(
            region=" and ".join(names),
            mask=format_mask(region.mask),
            capacity_bytes=float(region.ways * machine.way_bytes),
            demand_bytes=region.demand_lines * LINE_BYTES,
            resident_bytes=region.resident_lines * LINE_BYTES,
        )
    cores = sum(workload.cores for workload in scenario.workloads)
    held = sum(tally_of(work, index, ESTIMATE).l2_lines for index in range(len(scenario.workloads)))
    yield Footprint(
        region="L2",
        mask=None,
        capacity_bytes=float(cores * machine.l2_sets * machine.l2_ways * LINE_BYTES),
        demand_bytes=None,
        resident_bytes=held * LINE_BYTES,
    )


def _solver_warnings(scenario: Scenario, work: Work, residual: float) -> Iterator[str]:
    if residual >= TOLERANCE:
        yield f"The solver did not converge (residual {residual:.1e}); the figures may be off."
    if work.status[0].two_states:
        yield (
            "There are two stable states: once the rings fill, misses keep them full. "
            "The figures are those of the worse."
        )
    peak = scenario.machine.memory_peak_bytes_per_s
    if _memory_bytes_per_s(work, len(scenario.workloads)) > peak:
        yield (
            f"The memory traffic is above the channels' peak of {format_bytes_per_s(peak)}, "
            "so these rates cannot be sustained."
        )
