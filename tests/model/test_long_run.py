"""The three ways to a chain's long run, against each other."""

import numpy as np
import pytest

from dcamodel.model.chain.long_run import RESTART, after_laps, limit, stationary


@pytest.mark.parametrize("seed", range(5))
def test_they_agree_on_a_chain_that_mixes(seed):
    matrix = np.random.default_rng(seed).dirichlet(np.ones(4), 4)
    assert stationary(matrix) == pytest.approx(limit(matrix)[0], abs=10 * RESTART)
    assert after_laps(matrix, 500) == pytest.approx(limit(matrix)[0])


def test_a_reducible_chain_ends_where_its_start_leads():
    matrix = np.array([[0, 0.25, 0.75], [0, 1, 0], [0, 0, 1]])
    assert limit(matrix) == pytest.approx(matrix)
    assert stationary(matrix) == pytest.approx(matrix[0], abs=2 * RESTART)


def test_the_restart_holds_back_a_slow_chain_by_its_steps():
    matrix = np.array([[0.999, 0.001], [0, 1]])
    assert stationary(matrix)[0] == pytest.approx(1000 * RESTART, rel=0.01)
