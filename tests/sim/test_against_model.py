"""The first configurations of validation/model_vs_simulator.py."""

from validation import model_vs_simulator


def test_the_model_agrees_with_the_simulator_on_average():
    comparisons = [model_vs_simulator.compare(seed) for seed in range(30)]
    for inclusive, target in model_vs_simulator.TARGET_POINTS.items():
        assert model_vs_simulator.mean_hit_error(comparisons, inclusive) <= target
    assert "| Non-inclusive (20) | Inclusive (10) |" in model_vs_simulator.report(comparisons)
