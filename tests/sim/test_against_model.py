"""The first cases of validation/model_vs_simulator.py."""

import pytest

from dcamodel.model.results.types import HIT_METRICS
from dcamodel.spec.scaling import scaled_down
from tests.scenarios import router
from validation import agreement, model_vs_simulator
from validation.model_vs_simulator import HARD_KINDS, WORST_POINTS, hard_case


def test_the_model_agrees_with_the_simulator_on_average():
    comparisons = [model_vs_simulator.compare(seed) for seed in range(30)]
    for inclusive, target in model_vs_simulator.TARGET_POINTS.items():
        assert model_vs_simulator.mean_hit_error(comparisons, inclusive) <= target
    assert "| Non-inclusive, of every kind (20) |" in model_vs_simulator.report(comparisons, {})


def test_it_agrees_on_seeds_that_no_correction_was_chosen_on():
    comparisons = [model_vs_simulator.compare(seed) for seed in range(9000, 9030)]
    comparisons += [agreement.compare(hard_case(kind, 9000), 9000) for kind in HARD_KINDS]
    for inclusive, target in model_vs_simulator.TARGET_POINTS.items():
        assert model_vs_simulator.mean_hit_error(comparisons, inclusive) <= target
    others = [each for each in comparisons if not each.scenario.machine.inclusive]
    points = agreement.unsaturated(others, HIT_METRICS)
    assert len(points) >= 15 and max(points) <= WORST_POINTS


@pytest.mark.parametrize("kind", HARD_KINDS)
def test_no_hit_rate_is_far_from_the_simulators(kind):
    comparisons = [agreement.compare(hard_case(kind, seed), seed) for seed in range(4)]
    assert max(agreement.unsaturated(comparisons, HIT_METRICS)) <= WORST_POINTS


@pytest.mark.parametrize(
    "keys",
    [
        {"rx_ring": 4096, "queues.rx": 4096, "packet_bytes": 256, "touch": "all", "cores": 8},
        {"rx_ring": 4096, "queues.rx": 2048, "touch": "header"},
        {"rx_ring": 8192, "queues.rx": 4096, "touch": "all", "preset": "xeon-gold-6438m"},
        {"rx_ring": 6000, "touch": "all", "access": "write", "mode": "receive"},
    ],
    ids=["a set's population", "stuck lines", "fetched lines fill L2", "refilled slots"],
)
def test_each_correction_holds_where_version_1_was_far_off(keys):
    scenario, _ = scaled_down(router(**{"access": "read"} | keys), 8)
    assert agreement.compare(scenario, 0).worst.points <= 10
