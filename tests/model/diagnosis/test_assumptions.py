"""The range allows for what was assumed."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcamodel import predict, sweep
from dcamodel.model.diagnosis.assumptions import assumptions
from dcamodel.model.results.estimates import estimate_all
from tests.scenarios import router

PROXY = router(stack="kernel", mode="forward", rate="40 Gbps")
AS_ASSUMED = {"queues.rx": 16, "queues.software": 65.536, "queues.tx": 65.536, "rtt": "100 us"}


@settings(derandomize=True, max_examples=6, deadline=None)
@given(st.permutations(list(AS_ASSUMED)))
def test_each_input_that_is_given_narrows_the_range_and_moves_no_estimate(order):
    steps = [PROXY.replace({key: AS_ASSUMED[key] for key in order[:n]}) for n in range(5)]
    found = estimate_all(steps)
    highs = [each.high_memory_bytes_per_s for each in found]
    assert highs == sorted(set(highs), reverse=True)
    assert found[0].memory_bytes_per_s == pytest.approx(found[-1].memory_bytes_per_s)


def test_the_answer_names_the_reading_that_narrows_it_most():
    highs = {
        key: estimate_all([PROXY.replace({key: value})])[0].high_memory_bytes_per_s
        for key, value in AS_ASSUMED.items()
    }
    prediction = predict(PROXY)
    assert prediction.next_reading.key == min(highs, key=highs.get)
    assert "ss -tm" in str(prediction)
    assert predict(PROXY.replace(AS_ASSUMED)).next_reading is None


def test_a_host_that_was_seen_to_keep_up_has_no_backlog_in_doubt():
    blind, seen = (
        predict(each).pcie_read_hit for each in (router(), router({"observed.drop_rate": 0}))
    )
    assert blind.low < 0.7 < 0.9 < seen.low
    assert [each.key for each in assumptions(router({"observed.drop_rate": 0}))] == ["pool_buffers"]


def test_a_tcp_sender_is_asked_for_its_round_trip():
    sender = router(stack="kernel", mode="transmit")
    blind, near = predict(sender), predict(sender.replace(rtt="100 us"))
    assert blind.next_reading.key == "rtt"
    assert blind.memory_bytes_per_s.high > 5 * near.memory_bytes_per_s.high


def test_every_other_value_can_be_set():
    for scenario in (PROXY, router(driver="ice")):
        for each in assumptions(scenario):
            assert all(scenario.replace({each.key: value}) != scenario for value in each.values)


def test_a_sweep_has_the_range_of_predict_where_the_kind_of_workload_changes():
    scenario = router(preset="6338", touch="all", app_working_set="1 MiB", pool_buffers=8192)
    swept = sweep(scenario, l2_sets=[512, 2048])["memory_write_bytes_per_s_high"]
    highs = [
        predict(scenario.replace(l2_sets=n)).memory_write_bytes_per_s.high for n in (512, 2048)
    ]
    assert list(swept) == pytest.approx(highs, rel=1e-3)


def test_an_overloaded_forwarders_range_allows_for_a_long_tx_ring_unless_one_is_given():
    host = router({"observed.drop_rate": 0.09}, cores=1, rx_ring=2048)
    unknown, short = (predict(each).pcie_write_hit for each in (host, host.replace(tx_ring=256)))
    assert unknown.estimate == pytest.approx(short.estimate, abs=0.01)
    assert unknown.low < 0.8166 < short.low  # as ddio-bench measured, with 1,296 packets unsent
