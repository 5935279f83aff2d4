import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcamodel.compare.series import steady_samples


def steady(load, hits=None):
    hits = [np.nan] * len(load) if hits is None else hits
    return list(steady_samples(np.array(load, float), np.array(hits, float)))


@pytest.mark.parametrize(
    ("load", "expected"),
    [
        ([0, 1, 40, 100, 101, 99, 100, 30, 0], [3, 4, 5, 6]),
        ([1] * 200 + [100] * 12 + [1] * 50, list(range(200, 212))),  # mostly idle
        ([900, 900] + [10] * 20, list(range(2, 22))),  # a spike as the program starts
        ([100, 100, 2, 100, 100], [0, 1, 3, 4]),  # a pause
        ([7], [0]),
        ([0, 0], [0, 1]),
    ],
)
def test_the_loaded_plateau_is_found(load, expected):
    assert steady(load) == expected


def test_a_cache_that_is_still_filling_is_left_out():
    assert steady([100] * 8, [1, 0.8, 0.5, 0.51, 0.49, 0.5, 0.5, 0.5]) == [2, 3, 4, 5, 6, 7]


@given(st.lists(st.tuples(st.floats(1e-3, 1e12), st.floats(0, 1)), min_size=1, max_size=30))
def test_some_samples_are_always_chosen_in_order(samples):
    chosen = steady(*zip(*samples, strict=True))
    assert chosen
    assert chosen == sorted(set(chosen))
