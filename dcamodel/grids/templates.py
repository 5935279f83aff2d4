"""Kernel inputs for many configurations at once.

Most keys only change numbers in the kernel's tables, so they are written in with array
operations. The few that change a table's length or defaults select a template instead.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcamodel.grids.axes import Axis, configuration
from dcamodel.model.compiled import input_arrays
from dcamodel.model.encoding import Encoded, encode, row_fields
from dcamodel.model.kernel.tables import TRANSMIT, Inputs, MachineRow, WorkloadRow
from dcamodel.spec import limits
from dcamodel.spec.errors import InputError
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workloads import Network

Rows = NDArray[np.intp]
Batch = dict[str, NDArray[np.void]]  # each of the input tables, one row of rows a configuration

_STRUCTURAL = ("preset", "name", "mode", "core_shares", "queues", "service")
_SAFER_WHEN_LARGER = ("llc_ways", "rx_ring", "pool_buffers", "service.stall_every")


@dataclass(frozen=True)
class Patch:
    """What each value of an axis writes into one of the kernel's tables."""

    axis: Axis
    table: str
    columns: dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Template:
    scenario: Scenario
    encoded: Encoded
    arrays: dict[str, NDArray[np.void]]


def _valid(axis: Axis) -> list[Any]:
    return [value for value in axis.parsed if not isinstance(value, InputError)]


def make_patch(scenario: Scenario, axis: Axis, axes: Sequence[Axis]) -> Patch | None:
    """None if the axis needs a template for each of its values."""
    valid = _valid(axis)
    if axis.name in _STRUCTURAL or not valid or None in valid:
        return None
    values = [valid[0] if isinstance(value, InputError) else value for value in axis.parsed]
    if axis.name == "packet_bytes":
        if any(len(sizes) > 1 for sizes in values):
            return None
        return Patch(axis, "sizes", {"size_bytes": np.array([sizes[0][0] for sizes in values])})
    if any(isinstance(value, tuple) for value in values):
        return None
    if axis.name.startswith("queues."):
        return Patch(axis, "cores", {axis.field: np.array(values)})
    if axis.name == "cores" and _lists_cores(scenario, axis.workload, axes):
        return None
    table, record = ("machine", MachineRow) if axis.workload is None else ("workloads", WorkloadRow)
    rows = [row_fields({axis.field: value}, record) for value in values]
    return Patch(axis, table, {name: np.array([row[name] for row in rows]) for name in rows[0]})


def _lists_cores(scenario: Scenario, index: int | None, axes: Sequence[Axis]) -> bool:
    """Whether a workload has values for each core, which fix how many cores it can have."""
    workload = None if index is None else scenario.workloads[index]
    if not isinstance(workload, Network):
        return False
    values = [workload.core_shares, *vars(workload.queues).values()]
    for axis in axes:
        if axis.workload == index and axis.name.startswith(("queues", "core_shares")):
            values += [()] if axis.name == "queues" else axis.parsed
    return any(isinstance(value, tuple) for value in values)


def safest_values(scenario: Scenario, patches: Sequence[Patch]) -> list[Any]:
    """For each patched axis the value least likely to conflict, with which to build templates."""
    pools = {i: getattr(each, "pool_buffers", None) for i, each in enumerate(scenario.workloads)}
    for patch in patches:
        if patch.axis.name == "pool_buffers" and patch.axis.workload is not None:
            pools[patch.axis.workload] = max(_valid(patch.axis))
    chosen = []
    for patch in patches:
        axis = patch.axis
        rank = next(iter(patch.columns.values()), np.zeros(len(axis.values))).astype(float)
        rank = -rank if axis.name in _SAFER_WHEN_LARGER else rank
        if axis.name == "rx_ring" and (pool := pools[axis.workload or 0]):
            rank[-rank > pool] = 0
        rank[[isinstance(value, InputError) for value in axis.parsed]] = np.inf
        chosen.append(axis.values[int(rank.argmin())])
    return chosen


def make_template(scenario: Scenario, axes: Sequence[Axis], values: Sequence[Any]) -> Template:
    chosen = configuration(scenario, axes, values)
    encoded = encode(chosen)
    return Template(chosen, encoded, dict(zip(Inputs._fields, input_arrays(encoded), strict=True)))


def fill_batch(template: Template, picks: Sequence[tuple[Patch, Rows]], count: int) -> Batch:
    """Repeat a template, and write in the value that each configuration picks on each axis."""
    batch = {}
    for name, table in template.arrays.items():
        raw = np.tile(table.view(np.uint8), (count, 1))  # far faster than copying field by field
        batch[name] = raw.view(table.dtype) if len(table) else np.zeros((count, 0), table.dtype)
    for patch, picked in picks:
        index = patch.axis.workload or 0
        row = template.encoded.workloads[index]
        first, length = {
            "cores": (row["first_core"], row["core_rows"]),
            "sizes": (row["first_size"], row["size_rows"]),
        }.get(patch.table, (index, 1))
        for name, column in patch.columns.items():
            batch[patch.table][name][:, first : first + length] = column[picked, None]
    return batch


def conflicts(template: Template, batch: Batch, axes: Sequence[Axis]) -> Iterator[tuple[str, Any]]:
    """A Scenario's checks across keys, for a whole batch: (cause, where it applies)."""
    machine, workloads = batch["machine"][:, 0], batch["workloads"]
    ways = machine["llc_ways"]
    yield "ddio_ways: more than the LLC has", machine["ddio_ways"] > ways
    yield "shared_ways: more than the LLC has", machine["shared_ways"] > ways
    yield (
        "cat_mask: has ways beyond the LLC's",
        (workloads["cat_mask"] >> ways[:, None]).any(axis=1),
    )
    yield "cores: above the limit", workloads["cores"].sum(axis=1) > limits.CORES
    for index, workload in enumerate(template.scenario.workloads):
        row = workloads[:, index]
        if not isinstance(workload, Network) or row["mode"][0] == TRANSMIT:
            continue
        ring, pool = row["rx_ring"], row["pool_buffers"]
        yield "pool_buffers: cannot fill the rx_ring", (pool > 0) & (pool < ring)
        too_often = row["stall_every_s"] <= row["stall_s"]
        yield "stall_every: must be longer than stall", (row["stall_s"] > 0) & too_often
        if (rx := workload.queues.rx) is not None:
            patched = any((axis.workload, axis.name) == (index, "queues.rx") for axis in axes)
            longest = batch["cores"]["rx"][:, row["first_core"][0]] if patched else np.max(rx)
            yield "queues.rx: longer than the rx_ring", longest > ring
