"""A sweep's results: as labelled arrays, and as CSV."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.json import encode
from numpy.typing import NDArray

from dcamodel.base.document import Document, Reported, Table
from dcamodel.base.errors import InputError, shown, unknown
from dcamodel.base.files import StrPath, atomic_write
from dcamodel.grids.axes import Axis
from dcamodel.model.results.types import METRICS

if TYPE_CHECKING:
    import pandas

FORMAT_VERSION = 1
OK = "ok"
NOT_CONVERGED = "not converged"

_CSV_BLOCK_ROWS = 4096
_CSV_ROWS_AT_ONCE = 256  # whose Python objects stay in the CPU's cache
_PRINTED_ROWS = 20


def impossible(cause: str) -> str:
    return f"impossible: {cause}"


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a sweep."""

    picks: NDArray[np.intp]  # [axis, row]: which of the axis's values
    figures: NDArray[np.float64]  # [row, column]; NaN where there is no figure
    status: NDArray[np.object_]

    def pieces(self, size: int) -> Iterator["Block"]:
        for start in range(0, len(self.status), size):
            rows = slice(start, start + size)
            yield Block(self.picks[:, rows], self.figures[rows], self.status[rows])


def label(value: object) -> str:
    """A key's value as the command line takes it."""
    if isinstance(value, Mapping) and "rules" in value and "name" in value:  # a transition table
        return str(value["name"])
    if isinstance(value, Mapping):
        return ",".join(f"{name}:{entry}" for name, entry in value.items())
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def _cell(text: str) -> bytes:
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = f"'{text}"  # or a spreadsheet would run it as a formula
    if any(special in text for special in ',;"\r\n'):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode(errors="replace")


def csv_line(cells: Iterable[str]) -> bytes:
    return b",".join(map(_cell, cells)) + b"\n"


def csv_chunks(
    coords: Mapping[str, Sequence[Any]], columns: Sequence[str], blocks: Iterable[Block]
) -> Iterator[bytes]:
    """The header, then each block's rows. Figures are written so that they read back exactly."""
    yield csv_line([*coords, *columns, "status", "format_version"])
    cells = [np.array([_cell(label(value)) for value in axis], object) for axis in coords.values()]
    for block in (piece for whole in blocks for piece in whole.pieces(_CSV_ROWS_AT_ONCE)):
        # msgspec's JSON encoder formats floats many times faster than Python does.
        numbers = [encode(row)[1:-1] for row in block.figures.tolist()]
        if not np.isfinite(block.figures).all():
            numbers = [row.replace(b"null", b"") for row in numbers]
        endings = {text: b"%b,%d\n" % (_cell(text), FORMAT_VERSION) for text in set(block.status)}
        parts = [axis[picks] for axis, picks in zip(cells, block.picks, strict=True)]
        rows = zip(*parts, numbers, map(endings.__getitem__, block.status), strict=True)
        yield b"".join(map(b",".join, rows))


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Reported):
    """Labelled arrays with one dimension for each varied key.

    `sweep["pcie_write_hit_estimate"]` is an array, NaN where the access does not occur or the
    configuration is impossible. `status` says "ok", "not converged" or "impossible: why".
    """

    coords: dict[str, Sequence[Any]]
    columns: tuple[str, ...]
    values: NDArray[np.float64]  # the last dimension is the column
    status: NDArray[np.object_]

    @classmethod
    def from_blocks(
        cls, axes: Sequence[Axis], columns: Sequence[str], blocks: Iterable[Block]
    ) -> "Sweep":
        shape = tuple(len(axis.values) for axis in axes)
        values, status = np.empty((*shape, len(columns))), np.empty(shape, object)
        for block in blocks:
            values[tuple(block.picks)], status[tuple(block.picks)] = block.figures, block.status
        return cls({axis.key: axis.values for axis in axes}, tuple(columns), values, status)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.status.shape

    def __getitem__(self, column: str) -> NDArray[np.float64]:
        if column not in self.columns:
            raise unknown("column", column, self.columns)
        return self.values[..., self.columns.index(column)]

    def sel(self, fixed: Mapping[str, object] | None = None, /, **more: object) -> "Sweep":
        """The part of the sweep where some keys have one of their values."""
        fixed = {**(fixed or {}), **more}
        for key, value in fixed.items():
            if key not in self.coords:
                raise unknown("key", key, self.coords)
            if value not in self.coords[key]:
                raise InputError(f"{key}: the sweep has no value {shown(value)}")
        where: list[Any] = [
            values.index(fixed[key]) if key in fixed else slice(None)
            for key, values in self.coords.items()
        ]
        coords = {key: values for key, values in self.coords.items() if key not in fixed}
        return Sweep(coords, self.columns, self.values[*where, ...], self.status[*where, ...])

    def blocks(self, size: int = _CSV_BLOCK_ROWS) -> Iterator[Block]:
        picks = np.indices(self.shape).reshape(len(self.shape), self.status.size)
        figures = self.values.reshape(-1, len(self.columns))
        return Block(picks, figures, self.status.ravel()).pieces(size)

    def to_csv(self, path: StrPath) -> None:
        """Write the file that `dcamodel sweep` would."""
        with atomic_write(path) as file:
            file.writelines(csv_chunks(self.coords, self.columns, self.blocks()))

    def to_pandas(self) -> "pandas.DataFrame":
        """One row a configuration, with the columns of the CSV. Needs pandas."""
        import pandas

        block = next(self.blocks(self.status.size))
        varied = {
            key: pandas.Series(list(values)).to_numpy()[picks]
            for (key, values), picks in zip(self.coords.items(), block.picks, strict=True)
        }
        figures = dict(zip(self.columns, block.figures.T, strict=True))
        return pandas.DataFrame(varied | figures | {"status": block.status})

    def __repr__(self) -> str:
        return f"<Sweep {' × '.join(f'{key}: {len(axis)}' for key, axis in self.coords.items())}>"

    def document(self) -> Document:
        block = next(self.blocks(_PRINTED_ROWS))
        shown_columns = {
            metric.removesuffix("_bytes_per_s"): self.columns.index(column)
            for metric in METRICS
            for column in (metric, f"{metric}_estimate")
            if column in self.columns
        }
        rows = []
        for picks, row, status in zip(block.picks.T, block.figures, block.status, strict=True):
            varied = (label(axis[at]) for axis, at in zip(self.coords.values(), picks, strict=True))
            figures = ("-" if math.isnan(x) else f"{x:.3g}" for x in row[[*shown_columns.values()]])
            rows.append([*varied, *figures, status.partition(":")[0]])
        yield Table([*self.coords, *shown_columns, "status"], rows, left=0)
        if hidden := self.status.size - len(block.status):
            yield f"... and {hidden:,} more rows"
