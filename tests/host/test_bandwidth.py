"""Settling on an MBA step, against the two curves that the kernel's self-test published."""

import pytest

from dcamodel.host.bandwidth import OVERSHOOT, Throttle

STEPS = range(10, 101, 10)
CURVES = {  # the percentage of the unthrottled rate that each step leaves
    "Gold 6254": dict(zip(STEPS, (12, 21, 30, 42, 53, 53, 65, 65, 65, 100), strict=True)),
    "11 ways": dict(zip(STEPS, (29, 43, 58, 97, 99, 99, 99, 99, 99, 100), strict=True)),
}


@pytest.mark.parametrize("curve", CURVES.values(), ids=CURVES)
def test_from_any_guess_it_comes_to_rest_within_the_limit(curve):
    for limit in range(30, 96, 5):
        for guess in STEPS:
            throttle, visited = Throttle(limit, STEPS, guess), []
            for _ in range(20):
                throttle.settle(curve[throttle.percent])
                visited.append(throttle.percent)
            (rest,) = set(visited[12:])
            best = max(rate for rate in curve.values() if rate <= limit)
            assert 0.65 * best <= curve[rest] <= OVERSHOOT * limit


def test_an_idle_workload_keeps_its_step():
    throttle = Throttle(10e9, STEPS, 30)
    throttle.settle(1e6)
    assert throttle.percent == 30
