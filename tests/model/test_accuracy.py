"""The estimate on the measurements that its constants were fitted to."""

import pytest

from dcamodel.compare.table import score_measurements
from dcamodel.spec.measurements import bundled_measurements
from dcamodel.spec.presets import find_preset
from validation.fitting import RECIPES, fit, rows_of


@pytest.mark.parametrize(("metric", "most"), [("pcie_write_hit", 0.035), ("pcie_read_hit", 0.04)])
def test_gold_6140(metric, most):
    errors = score_measurements(bundled_measurements()).group("xeon-gold-6140", metric).below_97
    assert errors.mean_error <= most
    assert errors.inside_share >= 0.85
    assert errors.mean_width <= 0.2


@pytest.mark.parametrize("preset", ["xeon-silver-4314", "xeon-gold-6438m"])
@pytest.mark.parametrize("metric", ["pcie_write_hit", "memory_write_bytes_per_s"])
def test_newer_generations(preset, metric):
    assert score_measurements(rows_of(preset)).group(preset, metric).all_rows.mean_error <= 0.08


@pytest.mark.parametrize("preset", RECIPES)
def test_the_presets_hold_the_constants_that_the_fit_gives(preset):
    for name, fitted in fit(rows_of(preset), RECIPES[preset]).items():
        assert getattr(find_preset(preset), name) == pytest.approx(fitted, rel=0.05, abs=0.01)
