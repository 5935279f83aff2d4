"""The bundled measurement that is most like a scenario, if any resembles it."""

import math
from functools import cache
from typing import NamedTuple

from dcamodel.base.units import NetworkRate, format_bytes, format_bytes_per_s
from dcamodel.model.results.evidence import kind_of
from dcamodel.model.results.types import NearestMeasurement
from dcamodel.spec.machine.presets import generation_of
from dcamodel.spec.measurements import Measurement, Run, bundled_runs
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network, Storage
from dcamodel.spec.workload.pools import lines_in
from dcamodel.spec.workload.stacks import stack_pools

_FURTHEST = 2.0  # about a doubling of the buffers for each DDIO way, if all else is equal
_CANDIDATES = 12  # whose scenarios are parsed


class _Features(NamedTuple):
    """Kinds that must match, and sizes that are compared as logarithms."""

    kinds: tuple[object, ...]
    logs: tuple[float, ...]


def _busiest(scenario: Scenario) -> int | None:
    loads = {
        index: each.bytes_per_s
        if isinstance(each, Storage)
        else each.packets_per_s * each.mean_packet_bytes
        for index, each in enumerate(scenario.workloads)
        if not isinstance(each, Memory)
    }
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


def _rough_distance(run: Run, workload: Network | Storage, ddio_ways: int) -> float:
    """From a run's tables, which is far quicker than parsing them."""
    machine, first = run["scenario"]["machine"], run["scenario"]["workload"][0]
    if first.get("kind", "network") != workload.kind:
        return math.inf
    if isinstance(workload, Storage):
        return 0.0
    size = first["packet_bytes"]
    size_bytes = workload.mean_packet_bytes if isinstance(size, dict) else int(size)
    ours = workload.cores * max(workload.rx_ring, workload.pool_size), workload.mean_packet_bytes
    theirs = (
        int(first["cores"]) * max(int(first.get(k, 0)) for k in ("rx_ring", "pool_buffers")),
        size_bytes,
    )
    ratios = [
        (1 + a) / (1 + b)
        for a, b in zip((*ours, ddio_ways), (*theirs, machine.get("ddio_ways", 2)), strict=True)
    ]
    others = first.get("stack", "dpdk") != str(workload.stack), first.get("touch") != workload.touch
    return 10 * sum(others) + math.hypot(*map(math.log, ratios))


@cache
def _parsed(number: int) -> tuple[Measurement, _Features]:
    row = Measurement.of(bundled_runs()[number])
    return row, _features(row.scenario, _busiest(row.scenario) or 0)


def nearest_measurement(scenario: Scenario) -> NearestMeasurement | None:
    """Of the same generation and kind of workload, and of about the same size."""
    if (index := _busiest(scenario)) is None:
        return None
    machine, workload = scenario.machine, scenario.workloads[index]
    assert not isinstance(workload, Memory)
    wanted, runs = _features(scenario, index), bundled_runs()
    rough = {
        number: _rough_distance(run, workload, machine.ddio_ways)
        for number, run in enumerate(runs)
        if generation_of(run["scenario"]["machine"]["preset"]) == machine.generation
    }
    numbers = sorted(rough, key=rough.__getitem__)
    alike = [
        (distance, row)
        for row, found in map(
            _parsed, numbers[: None if workload.kind == "storage" else _CANDIDATES]
        )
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
    return [vars(each) | {"name": "", "queues": each.core_queues()} for each in scenario.workloads]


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
