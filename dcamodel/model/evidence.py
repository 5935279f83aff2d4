"""What stands behind a prediction: the nearest measurement, and warnings where nothing does."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from dcamodel.model import plain
from dcamodel.model.encoding import Encoded
from dcamodel.model.kernel.ranges import is_measured_use
from dcamodel.spec.machine import MIN_DDIO_WAYS, Machine
from dcamodel.spec.measurements import bundled_measurements
from dcamodel.spec.presets import find_preset
from dcamodel.spec.results import NearestMeasurement
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.units import LINE_BYTES, NetworkRate
from dcamodel.spec.workloads import Network, touched_lines

_GEOMETRY = ("llc_sets", "llc_ways", "l2_sets", "l2_ways", "inclusive")
_TUNABLE_GENERATIONS = ("skylake", "cascade-lake")  # where the DDIO register is known to act


class _Features(NamedTuple):
    """Kinds that either match or don't, and sizes that are compared as logarithms."""

    kinds: tuple[object, ...]
    logs: tuple[float, ...]


def _features(machine: Machine, workload: Network) -> _Features:
    core = workload.core_queues()[0]
    buffers = core.replenish + core.rx + core.software + core.tx + core.recycle + core.idle
    payload = touched_lines(workload.touch) > machine.header_lines
    data_lines = workload.cores * buffers * workload.mean_packet_bytes / LINE_BYTES
    pressure = (1 + data_lines) / (max(1, machine.ddio_ways) * machine.llc_sets)
    return _Features(
        (machine.generation, machine.preset, workload.mode, payload, workload.access),
        (
            3 * math.log(pressure),
            math.log(1 + machine.ddio_ways),
            math.log(workload.mean_packet_bytes),
            math.log(workload.cores) / 2,
            math.log(1 + workload.rx_ring) / 4,
            math.log(100 + core.rx + core.tx + core.swing),
            math.log(workload.packets_per_s) / 10,
        ),
    )


def _distance(first: _Features, second: _Features) -> float:
    kinds = zip((100, 1, 3, 3, 1), first.kinds, second.kinds, strict=True)
    return sum(weight * (a != b) for weight, a, b in kinds) + math.dist(first.logs, second.logs)


def nearest_measurement(scenario: Scenario) -> NearestMeasurement | None:
    """The measurement most like the busiest network workload. None if there is no such workload."""
    networks = [workload for workload in scenario.workloads if isinstance(workload, Network)]
    if not networks:
        return None
    busiest = max(networks, key=lambda workload: workload.packets_per_s)
    wanted = _features(scenario.machine, busiest)
    distance, nearest, workload = min(
        (
            (_distance(wanted, _features(row.scenario.machine, measured)), row, measured)
            for row in bundled_measurements()
            if isinstance(measured := row.scenario.workloads[0], Network)
        ),
        key=lambda candidate: candidate[0],
    )
    machine = nearest.scenario.machine
    pool = f", pool {workload.pool_buffers}" if workload.pool_buffers else ""
    plain_setup = len(scenario.workloads) == 1 and scenario.machine == machine
    return NearestMeasurement(
        case=nearest.case,
        preset=machine.preset,
        description=(
            f"{machine.preset}, {machine.ddio_ways} DDIO ways, {workload.cores} × ring "
            f"{workload.rx_ring}{pool}, {workload.mean_packet_bytes:.0f} B at "
            f"{NetworkRate(workload.packets_per_s, 'pps')}"
        ),
        exact=plain_setup and distance < 1e-3 and _extras(busiest) == _extras(workload),
        measured=dict(nearest.measured),
    )


def _extras(workload: Network) -> tuple[object, ...]:
    return (
        workload.cat_mask,
        workload.ddio,
        workload.aligned,
        workload.service,
        workload.core_shares,
        workload.app_working_set_bytes,
        workload.touch,
    )


def evidence_warnings(scenario: Scenario, encoded: Encoded) -> Iterator[str]:
    machine, preset = scenario.machine, find_preset(scenario.machine.preset)
    if machine.validation != "measured":
        extent = "barely validated" if machine.validation == "sparse" else "unvalidated"
        yield f"{machine.preset} is {extent}. {machine.validation_note}"
    if changed := [key for key in _GEOMETRY if getattr(machine, key) != getattr(preset, key)]:
        yield f"This geometry is unvalidated: {', '.join(changed)} differ from the preset's."
    inputs, _ = plain.make_tables(encoded)
    if machine.validation != "none" and not is_measured_use(inputs, len(scenario.workloads), 0):
        yield (
            "No measurement of this generation covers this kind of workload or mix, "
            "so the range is wider."
        )
    if machine.sweeper or machine.ideal_ddio:
        yield "Sweeper and ideal DDIO are what-ifs: no Xeon has them."
    yield from ddio_ways_warnings(machine, machine.ddio_ways)
    if (cores := sum(workload.cores for workload in scenario.workloads)) > machine.cores:
        yield f"The workloads use {cores} cores, but {machine.preset} has {machine.cores}."


def ddio_ways_warnings(machine: Machine, ddio_ways: int) -> Iterator[str]:
    if 0 < ddio_ways < MIN_DDIO_WAYS:
        yield f"The DDIO register is not known to take fewer than {MIN_DDIO_WAYS} ways."
    if ddio_ways > MIN_DDIO_WAYS and machine.generation not in _TUNABLE_GENERATIONS:
        yield (
            f"On {machine.generation}, no measurement shows that writing the DDIO register has "
            "any effect. Check the hit rate after changing the ways."
        )
