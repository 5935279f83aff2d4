"""What must hold for any scenario within the limits."""

import dataclasses
import json

import pytest
from hypothesis import given, settings

from dcamodel import line_states, predict
from dcamodel.base import limits
from dcamodel.model import fixed_point
from dcamodel.model.results.types import HIT_METRICS, TRAFFIC_METRICS
from tests.scenarios import any_scenario, router

pytestmark = pytest.mark.filterwarnings("error")


def check(prediction):
    assert prediction.converged
    json.dumps(prediction.to_dict(), allow_nan=False)
    for figures in (prediction, *prediction.workloads):
        for name in (*HIT_METRICS, *TRAFFIC_METRICS, "l2_miss", "llc_miss"):
            if metric := getattr(figures, name, None):
                assert 0 <= metric.low <= metric.estimate <= metric.high
                assert min(metric.lru, metric.bip) >= 0
                assert name in TRAFFIC_METRICS or max(dataclasses.astuple(metric)) <= 1
    for region in prediction.footprints:
        assert 0 <= region.resident_bytes <= region.capacity_bytes * (1 + 1e-9)
    total = sum(getattr(prediction, name).estimate for name in TRAFFIC_METRICS)
    assert sum(cause.bytes_per_s for cause in prediction.causes) == pytest.approx(total)
    pools = [pool for each in prediction.workloads for pool in each.pools]
    by_pool = sum(pool.memory_write_bytes_per_s + pool.memory_read_bytes_per_s for pool in pools)
    assert by_pool == pytest.approx(total)


@settings(max_examples=80)
@given(any_scenario())
def test_converges_and_stays_in_range(scenario):
    check(predict(scenario))


def test_the_largest_scenario_converges():
    check(
        predict(
            router(
                cores=limits.CORES,
                core_shares=list(range(1, limits.CORES + 1)),
                rx_ring=limits.RING,
                packet_bytes=dict.fromkeys(range(64, limits.PACKET_BYTES + 1, 64), 1),
            )
        )
    )


def test_converges_where_two_states_are_nearly_absorbing():
    keys = {"rx_ring": 1, "packet_bytes": {1: 577, 49831: 3}, "rate": "1e12 pps"}
    first = router(
        keys | {"cores": 39, "cat_mask": "0xfffffff", "access": "read"},
        preset="xeon-platinum-8570",
        llc_ways=31,
        ddio_ways=1,
        shared_ways=30,
        queues={"rx": 0, "software": 21081, "tx": 1, "recycle": 21081},
    )
    queues = {"rx": 0, "software": 21081, "tx": 32383, "recycle": 1}
    check(predict(first.with_workload(**keys, cores=9, cat_mask="0xfffffc", queues=queues)))


@settings(max_examples=25)
@given(any_scenario(most_workloads=1))
def test_line_states_are_distributions(scenario):
    for lines in line_states(scenario):
        for found in filter(None, (lines.at_write, lines.at_touch, lines.at_read)):
            assert sum(found.values()) == pytest.approx(1, abs=1e-6)
            assert min(found.values()) >= 0


@pytest.mark.parametrize("policy", ["lru", "bip", "estimate"])
def test_line_states_add_up_to_the_hit_rate(policy):
    scenario = router(packet_bytes={128: 1, 1536: 2}, core_shares=[4, 2, 1, 1])
    states = line_states(scenario, policy)
    assert {lines.cores for lines in states} == {(0,), (1,), (2, 3)}
    missed = sum(lines.uses_per_s * lines.at_read["Memory"] for lines in states)
    hit = 1 - missed / sum(lines.uses_per_s for lines in states)
    prediction = predict(scenario)
    expected = getattr(prediction.pcie_read_hit, policy)
    if policy == "estimate":  # its hit rate also counts descriptors, which are in no buffer
        expected = prediction.workloads[0].pools[0].steps[-1].hit
    assert hit == pytest.approx(expected)


def test_a_solve_that_stops_early_says_so(monkeypatch):
    monkeypatch.setattr(fixed_point, "MAX_ITERATIONS", 1)
    prediction = predict(router())
    assert not prediction.converged
    assert prediction.iterations == 1
    assert prediction.residual > fixed_point.USUAL.tolerance
    assert "did not converge" in prediction.warnings[0]
    assert "DID NOT CONVERGE" in str(prediction)


def test_converges_where_every_mask_has_room_to_spare():
    keys = {"mode": "receive", "touch": "all", "driver": "bnxt", "rx_ring": 512}
    check(predict(router(keys, cores=3, ddio_ways=5, smt=True)))


def test_converges_where_a_steep_skew_leaves_lines_all_but_unused():
    keys = {"kind": "memory", "cores": 1, "working_set": "32 MiB", "rate": 1e9}
    check(predict(router().with_workload(**keys, pattern="zipf", zipf_exponent=4)))


def test_converges_on_an_inclusive_llc_with_unequal_cores_and_a_service():
    keys = {"rx_ring": 512, "packet_bytes": 512, "rate": "25G", "touch": "all"}
    keys |= {"app_working_set": 10060782, "app_lines_per_packet": 2, "core_shares": [1, 1, 4, 2]}
    check(predict(router(keys | {"service.cost": "75ns", "queues.swing": 1}, preset="2667v3")))
