"""From a scenario to the kernel's input rows."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from dcamodel.model.kernel import tables
from dcamodel.model.kernel.ranges import use_of
from dcamodel.spec.keys import QUEUES
from dcamodel.spec.machine import Machine
from dcamodel.spec.measurements import bundled_measurements
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.units import LINE_BYTES
from dcamodel.spec.workloads import (
    SHORT_QUEUE_PACKETS,
    Network,
    PacketSizes,
    Workload,
    lines_in,
    touched_lines,
)

Row = dict[str, Any]
Item = TypeVar("Item")

# Beyond these, similar packet lengths and similar cores are merged.
MAX_PACKET_LENGTHS = 32
MAX_CLASSES = 1024

_RAREST_SIZE = 1e-12
_KINDS = {"network": tables.NETWORK, "storage": tables.STORAGE, "memory": tables.NEIGHBOUR}
_MODES = {"forward": tables.FORWARD, "receive": tables.RECEIVE, "transmit": tables.TRANSMIT}
_ARRIVALS = {"uniform": tables.UNIFORM, "poisson": tables.POISSON, "bursts": tables.BURSTS}

# The spec's fields that a row holds in another form. All others are copied by name.
CONVERSIONS: dict[str, Callable[[Any], Row]] = {
    "cpu_read_moves_to": lambda place: {"reads_share": place == "shared"},
    "access": lambda access: {"cpu_writes": access == "write"},
    "touch": lambda touch: {"touched_lines": touched_lines(touch)},
    "mode": lambda mode: {"mode": _MODES[mode]},
    "rate": lambda rate: {"rate": rate.value, "rate_is_bits": rate.unit == "bps"},
    "pattern": lambda pattern: {"random": pattern == "random"},
    "arrivals": lambda arrivals: {"arrivals": _ARRIVALS[arrivals]},
}


class Encoded(NamedTuple):
    """The rows of `tables.Inputs`. Fields that are left out are zero."""

    machine: list[Row]
    workloads: list[Row]
    cores: list[Row]
    sizes: list[Row]

    @property
    def most_classes(self) -> int:
        # Beside one class a length: a split at the last touched line, and four extra classes.
        return sum(row["core_rows"] * (row["size_rows"] + 5) for row in self.workloads)

    @property
    def most_gap_bins(self) -> int:
        """Over all classes. Those that skip laps have many, and the others one."""
        skipping = sum(
            row["core_rows"] * (row["size_rows"] > 1) * (row["size_rows"] + 1)
            + row["core_rows"] * bool(row.get("random") or row.get("app_working_set_bytes"))
            for row in self.workloads
        )
        return self.most_classes + skipping * tables.MAX_GAP_BINS


def encode(scenario: Scenario) -> Encoded:
    encoded = Encoded([_machine_row(scenario.machine)], [], [], [])
    for workload in scenario.workloads:
        row = row_fields(vars(workload), tables.WorkloadRow) | {"kind": _KINDS[workload.kind]}
        cores, sizes = [{"fraction": 1.0, "load": 1.0}], []
        if isinstance(workload, Network):
            sizes = _size_rows(workload.packet_sizes)
            cores = [core for core, _ in core_groups(scenario, workload)]
            if workload.service:
                row |= row_fields(vars(workload.service), tables.WorkloadRow)
                row["has_service"] = True
        row |= {"first_core": len(encoded.cores), "core_rows": len(cores)}
        row |= {"first_size": len(encoded.sizes), "size_rows": len(sizes)}
        encoded.workloads.append(row)
        encoded.cores.extend(cores)
        encoded.sizes.extend(sizes)
    return encoded


def row_fields(fields: Row, record: type) -> Row:
    """The values that fields of the spec give to a kernel record."""
    row: Row = {}
    for name, value in fields.items():
        if name in CONVERSIONS:
            row |= CONVERSIONS[name](value)
        elif name in record.__annotations__:
            row[name] = value or 0
    return row


def _machine_row(machine: Machine) -> Row:
    return row_fields(vars(machine), tables.MachineRow) | {
        "measured_part": machine.validation in ("measured", "sparse"),
        "measured_uses": _measured_uses(machine.generation),
    }


@cache
def _measured_uses(generation: str) -> int:
    uses = 0
    for measurement in bundled_measurements():
        workload = measurement.scenario.workloads[0]
        if measurement.scenario.machine.generation == generation and isinstance(workload, Network):
            uses |= use_of(_MODES[workload.mode], workload.touch == "all")
    return uses


def _grouped(items: Iterable[Item], keys: Iterable[Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item, key in zip(items, keys, strict=True):
        groups[key].append(item)
    return list(groups.values())


def _size_rows(sizes: PacketSizes) -> list[Row]:
    """At most two rows a length in lines: packets that fill their last line, and the others."""
    sizes = tuple(entry for entry in sizes if entry[1] > _RAREST_SIZE)
    groups = _grouped(sizes, [(lines_in(size), size % LINE_BYTES == 0) for size, _ in sizes])
    growth = 1.02
    while len({lines_in(group[0][0]) for group in groups}) > MAX_PACKET_LENGTHS:
        groups = _grouped(sizes, [int(math.log(lines_in(size), growth)) for size, _ in sizes])
        growth *= 1.02
    rows = []
    for group in groups:
        probability = sum(weight for _, weight in group)
        mean_bytes = sum(size * weight for size, weight in group) / probability
        rows.append({"size_bytes": round(mean_bytes, 6), "probability": probability})
    return rows


def core_groups(scenario: Scenario, workload: Network) -> list[tuple[Row, list[int]]]:
    """One row for each set of like cores, with the positions of those cores."""
    rows = [
        {"load": queues.share * workload.cores} | {name: getattr(queues, name) for name in QUEUES}
        for queues in workload.core_queues()
    ]
    if workload.queues.rx is None:  # the kernel cuts it to the ring, which a sweep may vary
        rows = [row | {"rx": SHORT_QUEUE_PACKETS} for row in rows]
    groups = _grouped(range(workload.cores), [tuple(row.values()) for row in rows])
    if len(groups) == 1:
        return [(rows[0] | {"load": 1.0, "fraction": 1.0}, groups[0])]

    lengths = min(MAX_PACKET_LENGTHS, len({lines_in(size) for size, _ in workload.packet_sizes}))
    most = max(1, MAX_CLASSES // (len(scenario.workloads) * (lengths + 1)))
    log_step = 0.01
    while len(groups) > most:
        groups = _grouped(range(workload.cores), [_near(row, log_step) for row in rows])
        log_step *= 1.5
    return [(_mean_core([rows[core] for core in group], workload), group) for group in groups]


def _near(row: Row, log_step: float) -> tuple[int, ...]:
    values = [row["load"], *(1 + row[name] for name in QUEUES)]
    return tuple(round(math.log(value) / log_step) for value in values)


def _mean_core(rows: list[Row], workload: Workload) -> Row:
    mean = {name: sum(row[name] for row in rows) / len(rows) for name in rows[0]}
    return mean | {"fraction": len(rows) / workload.cores}
