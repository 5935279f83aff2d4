"""The simulated cases of validation/data/exact-values.json."""

import pytest

from dcamodel import simulate
from tests.exact_values import METRICS, WHOLE_SYSTEM, scenario_of


@pytest.mark.parametrize("case", WHOLE_SYSTEM, ids=[case["name"] for case in WHOLE_SYSTEM])
def test_reproduces_the_case_with_default_options(case):
    expected = case["simulator"]
    result = simulate(scenario_of(case["inputs"]), warmup_laps=case["inputs"].get("laps"), runs=2)
    for name, metric in METRICS.items():
        if expected["mean"][name] is None:
            assert getattr(result, metric) is None
        else:
            tolerance = max(0.003, 4 * expected["sd_between_seeds"][name])
            assert getattr(result, metric) == pytest.approx(expected["mean"][name], abs=tolerance)
