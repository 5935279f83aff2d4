"""Rows of a grid as lanes of a few batches.

Most keys only change numbers, which are written in with array operations. Any other key selects a
template, a real scenario, for each of its values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcamodel.base.errors import Faults, InputError
from dcamodel.base.units import NetworkRate
from dcamodel.grids.axes import Axis, configuration
from dcamodel.model.arrays import Index, alike
from dcamodel.model.lanes import ZERO_IS_A_SHAPE, Lanes, Path, numbers_of
from dcamodel.spec.scenario import Scenario


@dataclass(frozen=True)
class Column:
    """An axis whose values are numbers of one batch wherever their `shapes` are equal."""

    path: Path
    numbers: NDArray[Any]
    shapes: Index


def _number_and_shape(axis: Axis, value: object) -> tuple[float, object] | None:
    if isinstance(value, NetworkRate):
        return value.value, value.unit
    if axis.field == "packet_sizes" and isinstance(value, tuple) and len(value) == 1:
        return value[0][0], None
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value, axis.field in ZERO_IS_A_SHAPE and not value
    return None


def make_column(axis: Axis) -> Column:
    """A value that is no number has a shape of its own."""
    field = "rate.value" if axis.field == "rate" else axis.field
    found = [_number_and_shape(axis, value) or (0, (at,)) for at, value in enumerate(axis.parsed)]
    shapes: dict[object, int] = {}
    return Column(
        (axis.workload, field),
        np.array([number for number, _ in found]),
        np.array([shapes.setdefault(shape, len(shapes)) for _, shape in found]),
    )


class Templates:
    def __init__(self, scenario: Scenario, axes: Sequence[Axis]) -> None:
        self.scenario, self.axes = scenario, axes
        self.columns = [make_column(axis) for axis in axes]

    def scenario_at(self, picks: Index) -> Scenario | InputError:
        values = [axis.values[pick] for axis, pick in zip(self.axes, picks, strict=True)]
        try:
            return configuration(self.scenario, self.axes, values)
        except InputError as error:
            return error

    def batches(self, picks: Index) -> Iterator[tuple[Index, Lanes | InputError]]:
        """Divide rows, each a column of `picks`, into batches and refusals."""
        shapes = [column.shapes[row] for column, row in zip(self.columns, picks, strict=True)]
        for rows in alike(np.array(shapes)):
            yield from self._batches(picks, rows)

    def _batches(self, picks: Index, rows: Index) -> Iterator[tuple[Index, Lanes | InputError]]:
        # Impossible rows lie together, so look for a possible one all over.
        order = np.random.default_rng(0).permutation(rows) if len(rows) > 1 else rows
        for tried, row in enumerate(order):
            if not isinstance(first := self.scenario_at(picks[:, row]), InputError):
                rows = np.sort(order[tried:])
                break
            yield order[tried : tried + 1], first
        else:
            return
        paths = numbers_of(first)
        varied = [at for at, row in enumerate(picks[:, rows]) if row.min() < row.max()]
        if fixed := [at for at in varied if self.columns[at].path not in paths]:
            for same in alike(picks[fixed][:, rows]):
                yield from self._batches(picks, rows[same])
            return
        numbers = {
            self.columns[at].path: self.columns[at].numbers[picks[at, rows]] for at in varied
        }
        lanes = Lanes(first, numbers, len(rows))
        possible = np.ones(len(rows), bool)
        for place, owner, faults in _checks(lanes.scenario):
            for fault, found in faults:
                for lane in np.flatnonzero(possible & found).tolist():
                    possible[lane] = False
                    cause = fault.format(_Lane(owner, lane))
                    yield rows[lane : lane + 1], InputError(place + cause)
        yield rows[possible], lanes.take(np.flatnonzero(possible))


def _checks(scenario: Scenario) -> Iterator[tuple[str, object, Faults]]:
    yield "machine: ", scenario.machine, scenario.machine.faults()
    for each in scenario.workloads:
        yield f"workload {each.name!r}: ", each, each.faults()
    yield "", scenario, scenario.faults()
    for each in scenario.workloads:
        yield f"workload {each.name!r}: ", each, scenario.misfits(each)


class _Lane(NamedTuple):
    """One lane's view of an object whose numbers are arrays."""

    owner: object
    lane: int

    def __getattr__(self, name: str) -> object:
        value = getattr(self.owner, name)
        return value[self.lane] if np.ndim(value) else value
