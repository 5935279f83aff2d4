"""The bundled measurement that is most like a scenario, if any resembles it."""

import math
from functools import cache
from typing import NamedTuple

from dcamodel.base.units import NetworkRate, format_bytes, format_bytes_per_s
from dcamodel.model.results.evidence import kind_of
from dcamodel.model.results.types import NearestMeasurement
from dcamodel.spec.machine.presets import generation_of
from dcamodel.spec.measurements import Measurement, bundled_runs
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network, Storage
from dcamodel.spec.workload.pools import lines_in
from dcamodel.spec.workload.stacks import stack_pools

_FURTHEST = 2.0  # about a doubling of the buffers for each DDIO way, if all else is equal


class _Features(NamedTuple):
    """Kinds that must match, and sizes that are compared as logarithms."""

    kinds: tuple[object, ...]
    logs: tuple[float, ...]


def _busiest(scenario: Scenario) -> int | None:
    users = enumerate(scenario.workloads)
    loads = {index: each.bytes_per_s for index, each in users if not isinstance(each, Memory)}
    return max(loads, key=loads.__getitem__, default=None)


def _features(scenario: Scenario, index: int) -> _Features:
    machine, workload = scenario.machine, scenario.workloads[index]
    queues = workload.queues_of(0)
    pool = next(stack_pools(workload, queues))
    lines = sum(lines_in(size) * chance for size, chance in pool.sizes)
    pressure = (
        workload.cores * pool.buffers * lines / (max(1, machine.ddio_ways) * machine.llc_sets)
    )
    kind = kind_of(scenario, index, scenario.cat_mask(workload) != machine.full_mask)
    bypassed = not machine.ddio_ways or not getattr(workload, "ddio", True)
    what_if = machine.sweeper, machine.ideal_ddio, machine.protocol, machine.snc, machine.smt
    mode = getattr(workload, "mode", None)
    logs = (
        3 * math.log(0.1 + pressure),
        math.log(1 + machine.ddio_ways),
        math.log(lines),
        math.log(workload.cores) / 2,
        math.log(100 + queues.rx + queues.software + queues.tx + queues.swing) / 2,
        math.log(1 + getattr(workload, "app_lines_per_packet", 1)) / 2,
        math.log(workload.work_per_s) / 10,
    )
    return _Features((kind, workload.kind, mode, bypassed, pool.period_lines, *what_if), logs)


@cache
def _runs_of(generation: str) -> list[tuple[Measurement, _Features]]:
    rows = (
        Measurement.of(run)
        for run in bundled_runs()
        if generation_of(run["scenario"]["machine"]["preset"]) == generation
    )
    return [(row, _features(row.scenario, _busiest(row.scenario) or 0)) for row in rows]


def nearest_measurement(scenario: Scenario) -> NearestMeasurement | None:
    """Of the same generation and kind of workload, and of about the same size."""
    if (index := _busiest(scenario)) is None:
        return None
    machine, wanted = scenario.machine, _features(scenario, index)
    alike = [
        (distance, row)
        for row, found in _runs_of(machine.generation)
        if found.kinds == wanted.kinds
        and (distance := math.dist(found.logs, wanted.logs)) <= _FURTHEST
    ]
    if not alike:
        return None
    _, nearest = min(alike, key=lambda candidate: candidate[0])
    return NearestMeasurement(
        case=nearest.case,
        preset=nearest.scenario.machine.preset,
        description=_described(nearest.scenario),
        exact=nearest.scenario.machine == machine
        and _essence(nearest.scenario) == _essence(scenario),
        measured=dict(nearest.measured),
    )


def _essence(scenario: Scenario) -> object:
    """Without the names, and with the queues' defaults filled in."""
    labels = {"name": "", "stated": ()}
    return [vars(each) | labels | {"queues": each.core_queues()} for each in scenario.workloads]


def _described(scenario: Scenario) -> str:
    machine, each = scenario.machine, scenario.workloads[_busiest(scenario) or 0]
    if isinstance(each, Storage):
        load = (
            f"depth {each.queue_depth}, {format_bytes(each.block_bytes)} blocks at "
            f"{format_bytes_per_s(each.bytes_per_s)}"
        )
    else:
        assert isinstance(each, Network)
        pool = f", pool {each.pool_buffers}" if each.pool_buffers and not each.pool_cache else ""
        load = (
            f"{f'ring {each.rx_ring}' if each.rx_ring else 'sender'}{pool}, "
            f"{each.mean_packet_bytes:.0f} B at {NetworkRate(each.packets_per_s, 'pps')}"
        )
    return f"{machine.preset}, {machine.ddio_ways} DDIO ways, {each.cores} × {load}"
