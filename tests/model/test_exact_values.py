"""The model against values computed with exact arithmetic, and by a separate implementation."""

import numpy as np
import pytest

from dcamodel import predict
from dcamodel.model.paper.equations import bip_survival, l2_to_l3
from dcamodel.model.survival.collisions import collisions, survival, visitor_factor
from dcamodel.model.survival.ideal import joins, outlives
from tests.exact_values import BUILDING_BLOCKS, METRICS, WHOLE_SYSTEM, scenario_of


def overlap(T, TD, N, m, C):
    """The solver's survival in m restricted ways, and in all N, against TD and T younger lines."""
    younger = {(1 << m) - 1: TD, (1 << N) - 1: T}
    counts = {
        mask: collisions(np.array([float(lines)]), 1 / C, mask.bit_count())
        for mask, lines in younger.items()
    }
    return [outlives(list(joins(mask, list(counts))), dict(counts), {})[0] for mask in counts]


FUNCTIONS = {
    "lru_survival": lambda T, N, C: survival(T, N, C),
    "bip_survival": lambda T, N, C, terms: bip_survival(T, N, C, terms),
    "l2_to_l3": lambda T2, N2, C2, T3, N3, C3: l2_to_l3((T2, N2, C2), (T3, N3, C3), 0, None),
    "overlap_restricted": lambda **inputs: overlap(**inputs)[0],
    "overlap_unrestricted": lambda **inputs: overlap(**inputs)[1],
    "visitor_factor": lambda N, mu: visitor_factor(N, mu),
}
# The solver does not need Eq 12, which test_closed_forms.py proves.
USED_BLOCKS = [case for case in BUILDING_BLOCKS if case["function"] != "placement"]


@pytest.mark.parametrize("case", USED_BLOCKS, ids=lambda case: case["function"])
def test_building_block(case):
    value = FUNCTIONS[case["function"]](**case["inputs"])
    assert value == pytest.approx(float(case["value"]), rel=1e-9, abs=0)
    if "stay_in_l2" in case:
        in_l2 = FUNCTIONS["lru_survival"](*(case["inputs"][key] for key in ("T2", "N2", "C2")))
        assert in_l2 == pytest.approx(float(case["stay_in_l2"]), rel=1e-9, abs=0)


@pytest.mark.parametrize("case", WHOLE_SYSTEM, ids=lambda case: case["name"])
@pytest.mark.parametrize("policy", ["lru", "bip"])
def test_whole_system(case, policy):
    scenario = scenario_of(case["inputs"]).replace(migration_laps=case["inputs"].get("laps"))
    prediction = predict(scenario)
    assert prediction.converged
    for name, expected in case[f"model_{policy}"].items():
        metric = getattr(prediction, METRICS[name])
        if expected is None:
            assert metric is None
        else:
            assert getattr(metric, policy) == pytest.approx(expected, abs=0.002)
