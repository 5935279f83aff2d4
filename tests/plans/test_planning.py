from pathlib import Path

import pytest

import dcamodel
from dcamodel.control.inputs import Geometry, tenants_of
from dcamodel.model.results.estimates import estimate_all
from dcamodel.plans.adviser import sample_of
from dcamodel.plans.api import plan
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.under_plan import under_plan

MIX = Path(__file__).parents[2] / "examples/a4-mix.toml"
FORWARDER = Scenario.build(
    "xeon-gold-6140", name="net", cores=4, rx_ring=1024, packet_bytes=1500, rate="100G"
)


def test_the_adapter_counts_only_writes_that_use_ddio():
    scenario = dcamodel.load(MIX)
    tenants = tenants_of(scenario)
    settings = Geometry.of(scenario.machine).plan(
        [tenant.planned(0x1FC, ddio=tenant.name != "fio") for tenant in tenants], ddio_ways=3
    )
    planned = under_plan(scenario, settings)
    assert planned.machine.ddio_ways == 3 and not planned.workloads[1].ddio
    assert {workload.cat_mask for workload in planned.workloads} == {0x1FC}
    prediction = dcamodel.predict(planned)
    sample = sample_of(estimate_all([planned])[0], settings, 1.0)
    writes_per_s = sample.ddio_hits_per_s + sample.ddio_misses_per_s
    assert 64 * writes_per_s == pytest.approx(prediction.workloads[0].pcie_write_bytes_per_s)
    assert sample.workloads["fio"].io_bytes_per_s == pytest.approx(10e9)
    assert sample.workloads["xmem3"].llc_miss == pytest.approx(
        prediction.workloads[4].llc_miss.estimate
    )


def test_a4_rests_with_the_storage_workload_on_the_trash_ways():
    result = plan(dcamodel.load(MIX))
    dpdk, fio, xmem1, *_ = result.plan.workloads
    assert (dpdk.cat_mask, xmem1.cat_mask, fio.zone, fio.ddio) == (0x7FF, 0x1FF, "trash", False)
    assert result.plan.ddio_mask == 0x600 and result.decisions[-1].at_rest
    assert (
        result.prediction.workloads[2].llc_miss.estimate
        < result.default.workloads[2].llc_miss.estimate
    )
    assert "fio leaks" in str(result) and "DDIO off" in str(result)


def test_a4_finds_the_pointer_chaser_to_be_an_antagonist():
    zones = [workload.zone for workload in plan(dcamodel.load(MIX)).plan.workloads]
    assert zones == ["io", "trash", "high", "low", "trash"]


def test_a_budget_takes_the_fewest_ddio_ways_that_meet_it():
    traffic = plan(FORWARDER, budget=0).traffic_by_ddio_ways
    assert list(traffic) == [2, 3, 4, 5, 6, 7]  # two standard ways must remain
    result = plan(FORWARDER, budget=(traffic[3] + traffic[4]) / 2)
    assert result.feasible and result.plan.ddio_mask == 0x780


def test_nothing_fitting_is_a_result():
    result = plan(FORWARDER.replace(rx_ring=8192), budget="1 MB/s")
    assert not result.feasible and "Nothing fits" in str(result)


def test_a_plan_that_no_host_takes_says_so():
    assert "No host takes" in plan(FORWARDER.replace(ddio_ways=1)).warnings[-1]


def test_iat_rests_on_more_ddio_ways_for_a_leaking_ring():
    result = plan(FORWARDER, "iat")
    assert result.decisions[-1].at_rest and result.plan.ddio_mask.bit_count() > 2


def test_resting_is_found_even_if_probes_follow_at_once():
    result = plan(dcamodel.load(MIX), parameters={"stable_samples": 1})
    assert result.plan == plan(dcamodel.load(MIX)).plan


def test_a_plan_that_misses_its_budget_can_still_be_compared():
    compared = dcamodel.compare_plans(FORWARDER, plan(FORWARDER, "a4", budget="1 kB/s"))
    assert "a4: It does not meet the budget." in compared.warnings
