"""Array plumbing. The last axis of every array is the batch: one lane for each scenario."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Index = NDArray[np.intp]

TINY = 1e-200
_DENSE_CELLS = 50_000


class Sum:
    """A fixed sparse matrix: row `into[i]` of the result gains `sign[i]` × row `of[i]`."""

    def __init__(
        self, into: Index, rows: int, of: Index | None = None, sign: Array | None = None
    ) -> None:
        self.into, self._rows, self.sign = into, rows, sign
        self.of = np.arange(len(into)) if of is None else of
        columns = int(self.of.max(initial=-1)) + 1
        self._dense = None
        if rows * columns <= _DENSE_CELLS:
            cells = np.bincount(into * columns + self.of, sign, rows * columns)
            self._dense = cells.reshape(rows, columns).astype(float)

    def __call__(self, values: Array) -> Array:
        if self._dense is not None:
            return self._dense.dot(values[: self._dense.shape[1]])
        lanes, terms = values.shape[1], values[self.of]
        cells = (self.into[:, None] * lanes + np.arange(lanes)).ravel()
        terms = terms if self.sign is None else terms * self.sign[:, None]
        sums = np.bincount(cells, terms.ravel(), self._rows * lanes)
        return sums.reshape(-1, lanes).astype(float, copy=False)


def strung(*parts: Index) -> Index:
    return np.concatenate([np.zeros(0, np.intp), *parts])


def ratio(part: ArrayLike, whole: ArrayLike) -> Array:
    """0 where both are."""
    return np.divide(part, np.maximum(whole, TINY))


def held_s(hazard_per_s: ArrayLike, age_s: Array) -> Array:
    """The mean time, out of `age_s`, before a constant hazard strikes."""
    exponent = np.minimum(np.negative(hazard_per_s) * age_s, -1e-30)
    return np.expm1(exponent) / exponent * age_s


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


def damped(step: Array, change: Array, last: Array) -> Array:
    """The next θ: halved for a swing that is not dying out quickly by itself, else grown to 1."""
    return np.where(change * last < -0.25 * last**2, step / 2, np.minimum(1, 1.1 * step))
