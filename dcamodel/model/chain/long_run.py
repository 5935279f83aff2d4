"""Where a Markov chain ends up. A matrix has a row for each state that a step leaves."""

import numpy as np

from dcamodel.model.arrays import Array, solved

RESTART = 1e-6
_SQUARINGS = 50


def stationary(matrix: Array) -> Array:
    """[from, to, ...] to [state, ...]: the long run from the first state.

    Each step restarts there with the chance RESTART, which makes the answer unique and spares the
    elimination its pivoting. That biases a chain which takes n steps to settle by about n·RESTART
    towards its start, so one that needs over a million laps counts as not having settled.
    """
    size = len(matrix)
    system = np.zeros((size, size + 1, *matrix.shape[2:]))
    np.multiply(RESTART - 1, matrix.swapaxes(0, 1), out=system[:, :size])
    system[0, size] = 1
    for state in range(size):
        system[state, state] += 1
    shares = np.maximum(0.0, solved(system))
    return shares / shares.sum(0)


def after_laps(matrix: Array, laps: int) -> Array:
    """[from, to, ...] to [state, ...]: so many steps after a start in the first state."""
    stacked = np.moveaxis(matrix / np.maximum(1.0, matrix.sum(1, keepdims=True)), (0, 1), (-2, -1))
    return np.moveaxis(np.linalg.matrix_power(stacked, laps)[..., 0, :], -1, 0)


def limit(matrix: Array) -> Array:
    """[from, to]: the long run from each state, with no bias, even if the chain is reducible."""
    steps = (matrix + np.eye(len(matrix))) / 2  # which has no period
    for _ in range(_SQUARINGS):
        steps = steps @ steps
        steps /= steps.sum(1, keepdims=True)
    return steps
