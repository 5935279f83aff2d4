"""`predict`: solve one scenario under every policy, and gather a Prediction."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dcamodel.base.errors import located
from dcamodel.base.units import LINE_BYTES, format_bytes_per_s
from dcamodel.model.diagnosis.assumptions import doubts, how_to_read
from dcamodel.model.diagnosis.belief import diagnosis_of, is_held_back
from dcamodel.model.diagnosis.unknowns import usable
from dcamodel.model.lanes import Lanes
from dcamodel.model.results.assessment import Assessment, assess
from dcamodel.model.results.breakdown import Breakdown, mean_latency
from dcamodel.model.results.estimates import plain_rows, queue_states
from dcamodel.model.results.evidence import evidence_warnings
from dcamodel.model.results.ranges import Ranged
from dcamodel.model.results.throughput import Capacity, capacities
from dcamodel.model.results.trends import ODD_TREND, trend_warnings
from dcamodel.model.results.types import (
    METRICS,
    Evictions,
    Metric,
    Metrics,
    Prediction,
    Reading,
    WorkloadPrediction,
)
from dcamodel.model.solve import POLICIES
from dcamodel.spec.edits import edited
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.values import parse_choice
from dcamodel.spec.workload.kinds import Memory, Network
from dcamodel.spec.workload.pace import rate_warnings

_NOTABLE = 0.01  # of the data rate


def predict(scenario: Scenario, *, model: str = "corrected") -> Prediction:
    """Predict a scenario's hit rates and memory traffic.

    `model` may also be one of the paper's chains as printed: "basic", "per-line" or "per-core".
    Check `converged` and `warnings`: an answer is returned even where it is doubtful.
    """
    with located("model"):
        model = parse_choice(model, ("corrected", "basic", "per-line", "per-core"))
    if model != "corrected":
        from dcamodel.model.paper.prediction import predict_as_printed

        return predict_as_printed(scenario, model)
    from dcamodel.model.results.nearest import nearest_measurement  # reads the bundled runs

    found = _gather(scenario, POLICIES, capacities([scenario])[0])
    nearest, backlogged = nearest_measurement(scenario), _backlogged(scenario)
    warnings = (*found.warnings, *trend_warnings(scenario, found))
    return dataclasses.replace(
        found, nearest_measurement=nearest, backlogged=backlogged, warnings=warnings
    )


def diagnose(scenario: Scenario) -> Prediction:
    """The estimate with its causes, pools and warnings, at a third of a prediction's cost.

    The bounds repeat the estimate, and what needs a solve of its own is left out.
    """
    return _gather(scenario, ["estimate"], [None] * len(scenario.workloads))


def _gather(
    scenario: Scenario, policies: Sequence[str], limits: Sequence[Capacity | None]
) -> Prediction:
    assessed = assess(Lanes.single(scenario), policies)
    ranged, batch = assessed.ranged, assessed.ranged.batch
    detail = Breakdown(scenario, ranged.central.last)
    everyone = list(range(len(scenario.workloads)))
    return Prediction(
        **_metrics(ranged, (*METRICS, "pcie_any_write_hit"), everyone),
        rx_evictions=_evictions(ranged, everyone),
        workloads=tuple(_workload(assessed, detail, index, limits[index]) for index in everyone),
        backlogged=None,
        footprints=tuple(detail.footprints()),
        nearest_measurement=None,
        converged=bool(batch.converged.all()),
        residual=float(batch.residual.max()),
        iterations=max(tally.last.solution.iterations for tally in batch.tallies.values()),
        warnings=(
            *rate_warnings(scenario),
            *_reading_warnings(assessed),
            *_solver_warnings(ranged),
            *_resident_warnings(ranged),
            *evidence_warnings(scenario),
        ),
        next_reading=_next_reading(assessed),
        causes=tuple(detail.causes()),
        protocol=scenario.machine.protocol.name if scenario.machine.protocol else None,
    )


def _backlogged(scenario: Scenario) -> Metrics | None:
    """With every RX ring full that the scenario says nothing about."""
    full: Any = {
        (index, doubt.key): doubt.tried[-1]
        for index, workload in enumerate(scenario.workloads)
        for doubt in doubts(workload)
        if doubt.key == "queues.rx"
    }
    if not full:
        return None
    ranged = assess(Lanes.single(edited(scenario, full)), POLICIES).ranged
    return Metrics(**_metrics(ranged, METRICS, list(range(len(scenario.workloads)))))


def _next_reading(assessed: Assessment) -> Reading | None:
    """By the lines a second that each open input puts in doubt."""
    ranged, workloads, stakes = assessed.ranged, assessed.lanes.first.workloads, {}
    lines = np.maximum(ranged.central.of("writes"), ranged.central.of("reads"))[:, 0]
    for index, user in enumerate(workloads):
        for doubt in (each for each in doubts(user) if each.waiting):
            settled = ranged.evicted(index) - ranged.evicted(index, known=doubt.key)
            stakes[index, doubt.key] = LINE_BYTES * lines[index] * settled.item()
        if (found := assessed.inferred.get(index)) and found.backlog.lengths:
            keys = [key for _, key in found.backlog.lengths]
            untimed = "queues.rx" in keys and not found.belief.figures.latency_s
            spread = np.ptp([other.memory_bytes_per_s[index, 0] for other in ranged.others])
            stakes[index, "observed.latency" if untimed else keys[-1]] = spread / 2
    if max(stakes.values(), default=0) <= _NOTABLE * LINE_BYTES * lines.sum():
        return None
    index, key = max(stakes, key=stakes.__getitem__)
    return Reading(workload=workloads[index].name, key=key, how=how_to_read(workloads[index], key))


def _reading_warnings(assessed: Assessment) -> Iterator[str]:
    for belief, *_ in assessed.inferred.values():
        if not belief.explained:
            yield (
                f"No plausible host shows {belief.seen.name}'s observed.{belief.aim.name} with "
                "these settings, so its loss and latency are loose. Check its rate, cores, ring "
                "and any pcie."
            )
    for flow in assessed.lanes.first.workloads:
        if isinstance(flow, Network) and flow.observed and not usable(flow):
            why = "its service has changed since" if flow.rx_slots else "it has no RX ring"
            yield f"What was observed of {flow.name} is not used, as {why}."


def _metrics(ranged: Ranged, names: tuple[str, ...], workloads: list[int]) -> dict[str, Any]:
    rows = {name: ranged.metric(name, workloads)[:, 0] for name in names}
    return {name: None if np.isnan(row[0]) else Metric(*row.tolist()) for name, row in rows.items()}


def _evictions(ranged: Ranged, indices: list[int]) -> Evictions | None:
    workloads = ranged.batch.lanes.first.workloads
    receivers = [n for n in indices if getattr(workloads[n], "mode", "transmit") != "transmit"]
    if not receivers:
        return None
    packets_per_s = sum(ranged.batch.work_per_s(index)[0] for index in receivers)
    rows = (ranged.metric(name, receivers)[:, 0] for name in ("premature", "consumed"))
    return Evictions(*(Metric(*(row / packets_per_s).tolist()) for row in rows))


def _by_socket(ranged: Ranged) -> dict[int, float]:
    """The traffic on each socket's memory channels."""
    homes = np.array([workload.memory_home for workload in ranged.batch.lanes.first.workloads])
    traffic = ranged.central.memory_bytes_per_s[:, 0]
    return {home: float(traffic[homes == home].sum()) for home in homes.tolist()}


def _workload(
    assessed: Assessment, detail: Breakdown, index: int, limit: Capacity | None
) -> WorkloadPrediction:
    ranged, (states,) = assessed.ranged, queue_states(assessed, index)
    (outcome,) = plain_rows(assessed.outcome(index))
    batch, tally = ranged.batch, ranged.central
    machine, workload = detail.scenario.machine, detail.scenario.workloads[index]
    packets_per_s = float(batch.work_per_s(index)[0]) if isinstance(workload, Network) else None
    own = float(tally.memory_bytes_per_s[index, 0])
    # The rate that fills the channels, if each packet cost what it does now.
    spare = machine.memory_peak_bytes_per_s - _by_socket(ranged)[workload.memory_home] + own
    bound = packets_per_s * max(0.0, spare) / own if packets_per_s and own >= 1 else None
    receives = getattr(workload, "mode", "transmit") != "transmit"
    known = states[-1] if states and outcome["drop_rate"] is not None else None
    choked = not isinstance(workload, Memory) and workload.link_per_s < workload.offered_per_s
    diagnosis = "overload" if choked else diagnosis_of(detail.scenario, index, known)
    beyond = "link" if choked else "memory" if spare < own else None
    limited_by = limit.limited_by if limit else beyond
    accesses = ("device_write", False), ("device_write", True), ("device_read", False)
    bounds = (batch.tallies.get(policy, tally) for policy in ("lru", "bip"))
    ideal_misses = (float(each.of("llc_misses")[index, 0]) for each in bounds)
    return WorkloadPrediction(
        name=workload.name,
        **_metrics(ranged, (*METRICS, "pcie_any_write_hit", "l2_miss", "llc_miss"), [index]),
        llc_references_per_s=float(tally.of("l2_misses")[index, 0]),
        pcie_write_bytes_per_s=float(tally.of("writes")[index, 0] * LINE_BYTES),
        packets_per_s=packets_per_s,
        rx_evictions=_evictions(ranged, [index]),
        memory_bound_packets_per_s=bound,
        queue_states=states,
        latency=mean_latency(machine, *(detail.places(index, *access) for access in accesses)),
        pools=tuple(detail.pools(index)),
        llc_misses_per_s=Metric(*ranged.counts("llc_miss")[:, index, 0].tolist(), *ideal_misses),
        work_fraction=float(batch.work_per_s(index)[0]) / workload.work_per_s,
        **(limit.above(packets_per_s or 0.0, outcome["drop_rate"]) if limit else {}),
        **outcome,
        p99_end_to_end=index in assessed.inferred and assessed.inferred[index].belief.is_timed,
        diagnosis=diagnosis if receives else None,
        limited_by="link" if is_held_back(diagnosis, known) else limited_by,
    )


def _resident_warnings(ranged: Ranged) -> Iterator[str]:
    of, workloads = ranged.central.of, ranged.batch.lanes.first.workloads
    spared = of("resident_writes") + of("resident_reads")
    notable = (spared > ODD_TREND * np.maximum(of("writes"), of("reads")))[:, 0]
    if names := [workloads[index].name for index in np.flatnonzero(notable)]:
        yield (
            f"The estimate counts on start-up having left buffers of {' and '.join(names)} in the "
            "LLC. If other programs run on this socket, plan for the high end of the traffic."
        )


def _solver_warnings(ranged: Ranged) -> Iterator[str]:
    batch = ranged.batch
    if not batch.converged.all():
        residual = batch.residual.max()
        yield f"The solver did not converge (residual {residual:.1e}); the figures may be off."
    if batch.two_states[0]:
        yield (
            "There are two stable states: once the rings fill, misses keep them full. "
            "The figures are those of the worse."
        )
    for index, workload in enumerate(batch.lanes.first.workloads):
        reached = LINE_BYTES * float(batch.work_per_s(index)[0])
        if isinstance(workload, Memory) and reached < 0.99 * workload.bytes_per_s:
            limit = workload.bandwidth_limit or np.inf
            if ranged.central.memory_bytes_per_s[index, 0] < 0.99 * limit:
                yield (
                    f"{workload.name}: its misses hold it to {format_bytes_per_s(reached)} of its "
                    f"{format_bytes_per_s(workload.bytes_per_s)}. If a host shows more, raise its "
                    "miss_overlap."
                )
    peak = batch.lanes.first.machine.memory_peak_bytes_per_s
    if max(_by_socket(ranged).values()) > peak:
        yield (
            f"The memory traffic is above the channels' peak of {format_bytes_per_s(peak)}, "
            "so these rates cannot be sustained."
        )
