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
        self, into: Index, rows: int, of: Index | None = None, sign: ArrayLike = 1.0
    ) -> None:
        self._into, self._rows = into, rows
        self._of = np.arange(len(into)) if of is None else of
        self._sign = np.broadcast_to(sign, into.shape)
        columns = int(self._of.max(initial=-1)) + 1
        self._dense = None
        if rows * columns <= _DENSE_CELLS:
            cells = np.bincount(into * columns + self._of, self._sign, rows * columns)
            self._dense = cells.reshape(rows, columns).astype(float)

    def __call__(self, values: Array) -> Array:
        if self._dense is not None:
            return self._dense @ values[: self._dense.shape[1]]
        lanes = values.shape[1]
        cells = (self._into[:, None] * lanes + np.arange(lanes)).ravel()
        terms = (values[self._of] * self._sign[:, None]).ravel()
        return np.bincount(cells, terms, self._rows * lanes).reshape(-1, lanes).astype(float)


def ratio(part: ArrayLike, whole: ArrayLike) -> Array:
    """0 where both are."""
    return np.divide(part, np.maximum(whole, TINY))


def held_s(hazard_per_s: ArrayLike, age_s: Array) -> Array:
    """The mean time, out of `age_s`, before a constant hazard strikes."""
    exposure = np.maximum(np.multiply(hazard_per_s, age_s), 1e-30)
    return -np.expm1(-exposure) / exposure * age_s


def alike(labels: Index) -> list[Index]:
    """The positions of each distinct column."""
    order = np.lexsort(labels)
    return np.split(order, np.flatnonzero(np.diff(labels[:, order]).any(0)) + 1)
