"""The model against values computed with exact arithmetic, and by a separate implementation."""

from fractions import Fraction

import pytest

from dcamodel import predict
from dcamodel.model import plain
from dcamodel.model.encoding import encode
from dcamodel.model.kernel.regions import find_region, plan_regions, region_survival
from dcamodel.model.kernel.survival import survival, visitor_factor
from dcamodel.model.kernel.tables import MAX_KNOTS
from dcamodel.model.paper_equations import bip_survival, l2_to_l3, placement_share
from tests.exact_values import BUILDING_BLOCKS, METRICS, WHOLE_SYSTEM, scenario_of
from tests.scenarios import router


def overlap(T, TD, N, m, C):
    """The solver's survival in m restricted ways, and in all N, against TD and T younger lines."""
    inputs, work = plain.make_tables(encode(router(llc_sets=C)))
    for ways, lines in ((m, TD), (N, T)):
        index = find_region(work.regions, work.status[0], (1 << ways) - 1)
        work.regions[index].knots = 1
        work.knots[index * MAX_KNOTS].age_s, work.knots[index * MAX_KNOTS].lines = 1.0, lines
    plan_regions(inputs.machine[0], work)
    return [region_survival(inputs.machine[0], work, index, 1.0)[0] for index in range(2)]


FUNCTIONS = {
    "lru_survival": lambda T, N, C: survival([0.0] * (N + 1), T, N, C, 0.0),
    "bip_survival": lambda T, N, C, terms: bip_survival(T, N, C, terms),
    "l2_to_l3": lambda T2, N2, C2, T3, N3, C3: l2_to_l3((T2, N2, C2), (T3, N3, C3), 0, None),
    "overlap_restricted": lambda **inputs: overlap(**inputs)[0],
    "overlap_unrestricted": lambda **inputs: overlap(**inputs)[1],
    "placement": lambda N, m, rho: placement_share(N, m, float(Fraction(rho))),
    "visitor_factor": lambda N, mu: visitor_factor(N, mu),
}


@pytest.mark.parametrize("case", BUILDING_BLOCKS, ids=lambda case: case["function"])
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
