"""Every stack and topology, in `predict`, `sweep` and `simulate`."""

from statistics import fmean

import pytest

from dcamodel import Scenario, predict, sweep
from dcamodel.model.results.types import METRICS
from validation import stacks
from validation.agreement import unsaturated


@pytest.mark.parametrize("family", stacks.FAMILIES)
def test_a_sweeps_rows_equal_predict(family):
    scenario = stacks.case(family, 0)
    grid = sweep(scenario, {"ddio_ways": [2, 5], "first.cores": [2, 3]})
    prediction = predict(scenario.replace({"ddio_ways": 5, "first.cores": 3}))
    assert prediction.converged
    for name in METRICS:
        for part in ("estimate", "high", "lru", "bip"):
            expected = getattr(getattr(prediction, name), part, float("nan"))
            assert grid[f"{name}_{part}"][1, 1] == pytest.approx(expected, rel=2e-4, nan_ok=True)


@pytest.mark.parametrize("family", stacks.FAMILIES)
def test_the_model_agrees_with_the_simulator(family):
    comparisons = [stacks.compare(family, seed) for seed in range(3)]
    assert fmean(each.traffic_error for each in comparisons) <= stacks.TARGET_POINTS / 100
    assert fmean(unsaturated(comparisons) or [0]) <= stacks.TARGET_POINTS


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("touch", ["all", "header"])
def test_a_block_larger_than_the_cache_does_not_always_hit(depth, touch):
    keys = {"kind": "storage", "cores": 2, "block_bytes": "64 MiB", "rate": "3 GB/s"}
    prediction = predict(Scenario.build("xeon-gold-6140", **keys, queue_depth=depth, touch=touch))
    assert prediction.pcie_write_hit.lru < 0.1
    assert prediction.cpu_first_touch_hit.lru < 0.15
    assert prediction.pcie_write_hit.estimate < 0.15
    # A header is still in L2 at its next write, so a Xeon keeps it out of the DDIO ways.
    assert touch == "header" or prediction.cpu_first_touch_hit.estimate < 0.5
