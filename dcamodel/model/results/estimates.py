"""One policy alone, for many scenarios: the cheap way to compare settings."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dcamodel.base.units import LINE_BYTES
from dcamodel.model import waiting
from dcamodel.model.arrays import Array
from dcamodel.model.counts import RATES, TRAFFIC
from dcamodel.model.diagnosis.forecast import Forecast
from dcamodel.model.fixed_point import USUAL, Effort
from dcamodel.model.lanes import batches
from dcamodel.model.queues import Station
from dcamodel.model.results.assessment import Assessment, assess
from dcamodel.model.results.types import Estimate, QueueState, WorkloadEstimate
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network, Workload
from dcamodel.spec.workload.pace import busiest_share

_ROUGH = Effort(iterations=40, pace_tolerance=0.005)
_EFFORT = Effort(tolerance=2e-3, iterations=30)
_UNHINDERED = 1024.0  # misses in flight


def estimate_all(
    scenarios: Sequence[Scenario], policy: str = "estimate", effort: Effort = USUAL
) -> list[Estimate]:
    """Scenarios that differ only in their numbers are solved together, so make few calls."""
    found: dict[int, Estimate] = {}
    for positions, lanes in batches(scenarios):
        found |= zip(positions, _estimates(assess(lanes, [policy], effort)), strict=True)
    return [found[position] for position in range(len(scenarios))]


def estimate_roughly(scenarios: Sequence[Scenario], policy: str = "estimate") -> list[Estimate]:
    """For ranking: the few scenarios that converge slowly do not hold up the rest."""
    return estimate_all(scenarios, policy, _ROUGH)


def queue_states(assessed: Assessment, index: int) -> list[tuple[QueueState, ...]]:
    """For each lane, a workload's stable states, the worse one last. None if they were given."""
    states = [[QueueState(**row) for row in plain_rows(each)] for each in assessed.states(index)]
    if not states:
        return [()] * assessed.lanes.count
    two_states = assessed.ranged.batch.two_states
    return [
        own if two else own[-1:]
        for two, own in zip(two_states, zip(*states, strict=True), strict=True)
    ]


def plain_rows(columns: dict[str, Array]) -> Iterator[dict[str, Any]]:
    """Plain numbers, with None for NaN."""
    cells = np.array(list(columns.values()))
    for row in np.where(np.isnan(cells), np.array(None), cells).T.tolist():
        yield dict(zip(columns, row, strict=True))


def _workloads(assessed: Assessment, index: int) -> list[WorkloadEstimate]:
    ranged, inferred = assessed.ranged, assessed.inferred.get(index)
    batch, tally = ranged.batch, ranged.central
    traffic = LINE_BYTES * np.sum([ranged.counts(name)[:, index] for name in TRAFFIC], axis=0)
    rates = ("pcie_any_write_hit", "l2_miss", "llc_miss")
    columns = {name: ranged.metric(name, [index])[0] for name in rates} | {
        "work_per_s": batch.work_per_s(index),
        "memory_bytes_per_s": traffic[0],
        "high_memory_bytes_per_s": traffic[2],
        "pcie_write_bytes_per_s": LINE_BYTES * tally.of("writes")[index],
        "llc_references_per_s": tally.of("l2_misses")[index],
        "llc_misses_per_s": ranged.counts("llc_miss")[0, index],
        "high_llc_misses_per_s": ranged.counts("llc_miss")[2, index],
    }
    name = batch.lanes.first.workloads[index].name
    rows, states = plain_rows(columns | assessed.outcome(index)), queue_states(assessed, index)
    return [
        WorkloadEstimate(
            name=name,
            queue_states=states[lane],
            forecast=inferred and Forecast(*(each[:, lane] for each in inferred.forecast)),
            **row,
        )
        for lane, row in enumerate(rows)
    ]


def _estimates(assessed: Assessment) -> Iterator[Estimate]:
    ranged = assessed.ranged
    metrics = {name: ranged.metric(name) for name in (*RATES, *TRAFFIC)}
    count = len(ranged.batch.lanes.first.workloads)
    for figures, high_write, converged, *workloads in zip(
        plain_rows({name: metric[0] for name, metric in metrics.items()}),
        metrics["memory_write_bytes_per_s"][2].tolist(),
        ranged.batch.converged.tolist(),
        *(_workloads(assessed, index) for index in range(count)),
        strict=True,
    ):
        drops = (each.drop_rate for each in workloads if each.drop_rate is not None)
        yield Estimate(
            metrics={name: value for name, value in figures.items() if value is not None},
            memory_bytes_per_s=sum(each.memory_bytes_per_s for each in workloads),
            high_memory_bytes_per_s=sum(each.high_memory_bytes_per_s for each in workloads),
            high_write_bytes_per_s=high_write,
            drop_rate=max(drops, default=None),
            converged=converged,
            workloads=tuple(workloads),
        )


def estimate_held(
    known: Estimate, full_rings: bool, settings: Sequence[Scenario]
) -> list[Estimate]:
    """The neighbours keep the paces that `known` has.

    With `full_rings` a setting loses nothing only if it can drain them. Without, it is enough that
    it keeps up from short queues. The truth lies between the two.
    """

    def held(user: Workload, own: WorkloadEstimate) -> Workload:
        if isinstance(user, Memory):
            pace = LINE_BYTES * own.work_per_s
            return dataclasses.replace(user, bytes_per_s=pace, miss_overlap=_UNHINDERED)
        if not (isinstance(user, Network) and user.service):
            return user
        queues = dataclasses.replace(user.queues, rx=float(user.rx_slots) if full_rings else None)
        return dataclasses.replace(user, service=None, queues=queues)

    still = [Scenario(s.machine, tuple(map(held, s.workloads, known.workloads))) for s in settings]
    return list(map(_with_losses, settings, estimate_all(still, effort=_EFFORT)))


def _with_losses(scenario: Scenario, estimate: Estimate) -> Estimate:
    pairs = list(zip(scenario.workloads, estimate.workloads, strict=True))
    workloads = []
    for user, own in pairs:
        if isinstance(user, Network) and user.service:
            near = (e.memory_bytes_per_s for u, e in pairs if u.memory_home == user.memory_home)
            queue = waiting.busiest_queue(scenario.machine, user, own.llc_misses_per_s, sum(near))
            offered = np.array([user.packets_per_s * (share := busiest_share(user))])
            _, p99_s = waiting.latencies_s(Station.of(user, share), offered, queue, np.ones(1))
            lost = max(0.0, 1 - (queue.accepted_per_s / offered).item())
            own = dataclasses.replace(own, drop_rate=lost, p99_s=float(p99_s))
        workloads.append(own)
    return dataclasses.replace(estimate, workloads=tuple(workloads))
