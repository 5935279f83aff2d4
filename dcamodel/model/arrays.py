"""Array plumbing. The last axis of every array is the batch: one lane for each scenario."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Index = NDArray[np.intp]
Flags = NDArray[np.bool_]
LaneIndex = Annotated[Index, "differs from lane to lane"]
Fixed = Annotated[Array, "is the same in every lane"]

TINY = 1e-200
_DENSE_CELLS = 50_000
# Beyond these, gathering the few terms of each row is quicker than a product.
_FEW_LANES, _FEW_ROWS, _FEW_TERMS = 64, 16, 8
_LONG_ROW = 1000  # lanes, which repay a call of NumPy for each row


@dataclass(frozen=True, eq=False)
class Laned:
    """A record whose `Array` and `LaneIndex` fields have lanes, as do the records within it."""

    def take(self, lanes: Index) -> Self:
        """The same record for these lanes alone."""
        taken = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is Array or field.type is LaneIndex:
                value = value.take(lanes, -1)
            elif isinstance(value, Laned):
                value = value.take(lanes)
            elif isinstance(value, dict):
                value = {n: x.take(lanes) if isinstance(x, Laned) else x for n, x in value.items()}
            taken[field.name] = value
        return type(self)(**taken)


class Sum:
    """A fixed sparse matrix: row `into[i]` of the result gains `sign[i]` × row `of[i]`."""

    def __init__(
        self, into: Index, rows: int, of: Index | None = None, sign: Array | None = None
    ) -> None:
        self.into, self.rows, self.sign = into, rows, sign
        self.of = np.arange(len(into)) if of is None else of
        columns = int(self.of.max(initial=-1)) + 1
        self._dense = None
        if rows * columns <= _DENSE_CELLS:
            cells = np.bincount(into * columns + self.of, sign, rows * columns)
            self._dense = cells.reshape(rows, columns).astype(float)

    @cached_property
    def _layers(self) -> list[tuple[Index, Index]]:
        """The first term of every row that has one, then the second, and so on."""
        order = np.argsort(self.into, kind="stable")
        rank = np.arange(len(order)) - self.into[order].searchsorted(self.into[order])
        layers = (order[rank == n] for n in range(rank.max(initial=0) + 1))
        return [(self.into[terms], self.of[terms]) for terms in layers]

    def __call__(self, values: Array) -> Array:
        large = values.shape[1] > _FEW_LANES and self.rows > _FEW_ROWS
        if large and self.sign is None and len(self._layers) <= _FEW_TERMS:
            (into, of), *later = self._layers
            total = np.zeros((self.rows, values.shape[1]))
            total[into] = values[of]
            for into, of in later:
                total[into] += values[of]
            return total
        if self._dense is not None:
            return self._dense @ values[: self._dense.shape[1]]
        lanes, terms = values.shape[1], values[self.of]
        cells = (self.into[:, None] * lanes + np.arange(lanes)).ravel()
        terms = terms if self.sign is None else terms * self.sign[:, None]
        sums = np.bincount(cells, terms.ravel(), self.rows * lanes)
        return sums.reshape(-1, lanes).astype(float, copy=False)


class Products:
    """Row `into[i]` of the result gains row `a[i]` of one array × row `b[i]` of another."""

    def __init__(self, into: Index, rows: int, a: Index, b: Index) -> None:
        self._sum, self._a, self._b = Sum(into, rows), a, b

    def __call__(self, left: Array, right: Array) -> Array:
        if left.shape[1] < _LONG_ROW:
            return self._sum(left[self._a] * right[self._b])
        # Row by row, every product stays in the CPU's cache.
        total, term = np.empty((self._sum.rows, left.shape[1])), np.empty(left.shape[1])
        empty = set(range(len(total)))
        for into, a, b in np.transpose([self._sum.into, self._a, self._b]).tolist():
            row = total[into]
            if into in empty:
                empty.remove(into)
                np.multiply(left[a], right[b], row)
            else:
                row += np.multiply(left[a], right[b], term)
        total[list(empty)] = 0
        return total


def strung(*parts: Index) -> Index:
    return np.concatenate([np.zeros(0, np.intp), *parts])


def ratio(part: ArrayLike, whole: ArrayLike) -> Array:
    """0 where both are."""
    return np.divide(part, np.maximum(whole, TINY))


def held_s(hazard_per_s: ArrayLike, age_s: Array) -> Array:
    """The mean time, out of `age_s`, before a constant hazard strikes."""
    exponent = np.minimum(np.negative(hazard_per_s) * age_s, -1e-30)
    held = np.expm1(exponent)
    held /= exponent
    held *= age_s
    return held


def solved(system: Array) -> Array:
    """Eliminate in place, with no pivoting. The last column is the right-hand side."""
    for row in range(len(system)):
        pivot = system[row, row + 1 :] / system[row, row]
        system[:, row + 1 :] -= system[:, row, None] * pivot
        system[row, row + 1 :] = pivot
    return system[:, -1]


def alike(labels: Index) -> list[Index]:
    """The positions of each distinct column."""
    order = np.lexsort(labels)
    return np.split(order, np.flatnonzero(np.diff(labels[:, order]).any(0)) + 1)


def distinct(rows: Array) -> tuple[Index, Index]:
    """Where each distinct row first comes, and which of those every row is, up to rounding."""
    firsts: dict[bytes, int] = {}
    same = [firsts.setdefault(row.tobytes(), at) for at, row in enumerate(rows.astype(np.float32))]
    places = np.array([*firsts.values()], np.intp)
    return places, places.searchsorted(same)


def damped(step: Array, change: Array, last: Array) -> Array:
    """The next θ: halved for a swing that is not dying out quickly by itself, else grown to 1."""
    swinging = (change + 0.25 * last) * last < 0
    return np.minimum(step * (1.1 - 0.6 * swinging), 1)
