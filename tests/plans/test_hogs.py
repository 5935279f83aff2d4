"""A neighbour's pace, and its bandwidth limit: in the model, the simulator and the planner."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dcamodel
from dcamodel.model.results.estimates import estimate_all
from dcamodel.plans.space import classes_needed, obstacles
from dcamodel.spec.machine.dram import loaded_latency_s
from dcamodel.spec.plan import Plan
from dcamodel.spec.under_plan import under_plan
from tests.sim.scenarios import MEMORY, NETWORK, small
from validation.mixes import hog_mix
from validation.planners import won_back

K8S = Path(__file__).parents[2] / "examples/k8s.toml"
HOG = small(MEMORY, cores=8, working_set="16 MiB", rate="100 GB/s")
QUICK = {"runs": 1, "warmup_laps": 2, "seconds": 5e-4}


def traffic(figures):
    return figures.memory_read_bytes_per_s + figures.memory_write_bytes_per_s


@pytest.mark.parametrize("keys", [{}, {"pattern": "sequential"}, {"miss_overlap": 1}])
def test_a_hog_has_its_misses_in_flight_in_the_model_and_the_simulator(keys):
    scenario = HOG.replace(keys)
    in_flight = 8 * scenario.workloads[0].misses_in_flight
    [modelled] = estimate_all([scenario], "lru")[0].workloads
    latency_s = loaded_latency_s(scenario.machine, modelled.memory_bytes_per_s)
    assert modelled.llc_misses_per_s * latency_s == pytest.approx(in_flight, rel=0.005)
    assert "its misses hold it to" in dcamodel.predict(scenario).warnings[0]
    [simulated] = dcamodel.simulate(scenario, **QUICK | {"warmup_laps": 20}).workloads
    assert simulated.work_per_s == pytest.approx(modelled.work_per_s, rel=0.03)


@pytest.mark.parametrize("access", ["read", "write"])
def test_a_limit_caps_reads_plus_writes_under_every_policy(access):
    scenario = HOG.replace(access=access, bandwidth_limit="10 GB/s")
    prediction = dcamodel.predict(scenario)
    found = prediction.memory_bytes_per_s
    assert [found.estimate, found.high, found.lru, found.bip] == pytest.approx(
        [10e9] * 4, rel=0.005
    )
    assert prediction.workloads[0].work_fraction < 0.11
    for policy in ("lru", "xeon"):
        simulated = dcamodel.simulate(scenario, policy=policy, runs=1)
        assert traffic(simulated) == pytest.approx(10e9, rel=0.03)


def test_a_neighbour_whose_lines_hit_keeps_its_rate_under_any_limit():
    scenario = HOG.replace(working_set="256 KiB", bandwidth_limit="1 GB/s", cores=2, rate=1e10)
    assert estimate_all([scenario], "lru")[0].workloads[0].work_per_s == pytest.approx(1e10 / 64)
    assert dcamodel.simulate(scenario, runs=1).workloads[0].work_fraction > 0.99


@settings(max_examples=10)
@given(st.integers(1, 12), st.floats(1e9, 1e12), st.floats(1e8, 1e11), st.integers(18, 26))
def test_a_tighter_limit_never_speeds_a_neighbour_and_a_batch_equals_its_parts(
    cores, rate, limit, log_size
):
    keys = {"cores": cores, "rate": rate, "working_set": 2**log_size}
    loose = small(NETWORK).with_workload(**MEMORY | keys, bandwidth_limit=2 * limit)
    tight = loose.replace({"app.bandwidth_limit": limit})
    both, [alone] = estimate_all([loose, tight]), estimate_all([tight])
    fast, slow = (each.workloads[1] for each in both)
    assert slow.work_per_s <= 1.002 * fast.work_per_s and slow.memory_bytes_per_s <= 1.002 * limit
    assert alone.converged and slow.work_per_s == pytest.approx(alone.workloads[1].work_per_s, 1e-3)


def test_the_kubernetes_nodes_promise_holds_in_the_simulator(cli, tmp_path):
    page = tmp_path / "plan.html"
    planned = cli("plan", K8S, "--planner", "model", "--json", "--report", page).json
    found = dcamodel.compare_plans(
        dcamodel.load(K8S), [planned], simulate=True, scale_down=32, **QUICK | {"seconds": 2e-3}
    )
    default, simulated = found.outcomes
    least, most = planned["high_priority"]["speed_range"]
    assert least - 0.01 <= simulated.speed("high", default) <= most + 0.01
    assert planned["high_priority"]["speed"] == pytest.approx(1, abs=0.05)
    assert simulated.llc_miss("high") < 0.5 * default.llc_miss("high")
    assert "kubepods-besteffort" in page.read_text() and "&quot;ddio_mask&quot;" in page.read_text()


def test_the_planner_limits_a_hog_and_wins_back_what_it_cost():
    scenario = hog_mix(2)  # the limit speeds up the store, which then evicts more of the router
    planned = dcamodel.plan(scenario, "model")
    hog = planned.plan.workload("hog")
    assert hog.bandwidth_limit and "hog is limited because" in str(planned)
    assert Plan.from_dict(planned.to_dict()) == planned.plan
    found = dcamodel.compare_plans(scenario, [planned], simulate=True, **QUICK)
    default, limited = found.outcomes
    assert default.workloads[-1].memory_bytes_per_s > scenario.machine.memory_peak_bytes_per_s / 2
    assert limited.workloads[-1].memory_bytes_per_s < 1.05 * hog.bandwidth_limit
    assert won_back(found, dcamodel.simulate(alone(scenario), **QUICK))[-1] > 0.8


def alone(scenario):
    return dcamodel.Scenario(scenario.machine, scenario.workloads[:-1])


def pair(**hog):
    return small(NETWORK).with_workload(**MEMORY | {"priority": "low"} | hog)


@pytest.mark.parametrize("planner", ["a4", "iat", "default"])
def test_the_published_planners_set_no_limit_and_keep_the_operators(planner):
    assert dcamodel.plan(pair(), planner).plan.workload("app").bandwidth_limit is None
    kept = dcamodel.plan(pair(bandwidth_limit="4 GB/s"), planner).plan
    assert kept.workload("app").bandwidth_limit == 4e9 and classes_needed(kept, 11) >= 2
    old = dcamodel.Scenario.build("xeon-e5-2650v4", **MEMORY).machine
    assert any("bandwidth limit cannot be set" in each for each in obstacles(kept, old))


def test_a_limit_on_a_device_is_refused():
    limited = {"name": "net", "cat_mask": "0x7ff", "bandwidth_limit": "1 GB/s"}
    with pytest.raises(dcamodel.InputError, match="net: bandwidth_limit: is for memory"):
        under_plan(pair(), Plan.from_dict({"ddio_mask": "0x600", "workloads": [limited]}))


def test_a_mask_on_the_ddio_ways_is_explained():
    squatter = {"ddio_mask": "0x600", "workloads": [{"name": "app", "cat_mask": "0x600"}]}
    said = " ".join(str(dcamodel.compare_plans(pair(), [squatter])).split())
    assert "app's mask 0x600 lies on DDIO ways" in said and "Write hits change: net's from" in said


def test_a_plan_starts_from_the_loss_that_the_host_shows():
    served = hog_mix(103)
    seen = served.replace({"router.service": None, "router.observed": {"drop_rate": 0.3}})
    planned = dcamodel.plan(seen, "model")
    default, outcome = planned.comparison.outcomes
    assert default.drop_rate("high") == pytest.approx(0.3, abs=0.02)
    least, most = outcome.speed_range("high", default)
    assert 1 < least <= outcome.speed("high", default) <= most < 1.01 / 0.7
    assert dcamodel.simulate(seen, **QUICK | {"warmup_laps": 0}).workloads[0].timing.rx_queue > 1
