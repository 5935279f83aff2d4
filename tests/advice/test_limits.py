"""Advice that once did harm, or would have. Each case is from a user's trial or a public report."""

import re
from functools import cache
from pathlib import Path

import pytest

from dcamodel import InputError, Scenario, load, predict, recommend
from tests.scenarios import router

CASES = Path(__file__).parent / "cases"
EXAMPLES = Path(__file__).parents[2] / "examples/stacks"
RECEIVER = {"stack": "kernel", "cores": 2, "rx_ring": 512, "packet_bytes": 9000, "rate": "50G"}


def case(name, **changes):
    folder = CASES if (CASES / f"{name}.toml").exists() else EXAMPLES
    return load(folder / f"{name}.toml").replace(changes)


def values(advice, key):
    return [v for change in advice.changes for k, v in change.keys.items() if k.endswith(key)]


@cache
def overloaded_with_a_budget():
    return recommend(case("upf"), "20 GB/s", only="rx_ring,tx_ring")


def test_no_budget_is_met_by_losing_more_packets():
    advice = overloaded_with_a_budget()
    now = advice.present.workloads[0].drop_rate
    worse = [option for option in advice.options if option.drop_rate > 1.01 * now]
    assert any(option.high_memory_bytes_per_s < 20e9 for option in worse)
    assert all(option.loses_more and not option.feasible for option in worse)
    assert (advice.feasible, advice.alternative) == (False, None)
    assert all(change.workloads[0].drop_rate <= 1.01 * now for change in advice.changes)


def test_a_tx_ring_holds_the_bursts():
    assert min(values(overloaded_with_a_budget(), "tx_ring"), default=512) >= 512


def test_a_loss_too_small_to_print_meets_a_limit_of_none():
    calm = router(service={"cost": "300 ns", "arrivals": "bursts", "burst": 32})
    assert recommend(calm, max_drop=0, only="rx_ring").present.workloads[0].drop_rate < 1e-6
    assert recommend(calm, max_drop=0, only="rx_ring").feasible


def test_a_ring_stays_above_its_backlog_and_absorbs_only_what_that_leaves():
    advice = recommend(router({"queues.rx": 600}, cores=8), "1 GB/s", stall="100us")
    assert advice.present.workloads[0].absorbed_stall_s == pytest.approx(414e-6, rel=0.01)
    assert min(values(advice, "rx_ring"), default=1024) >= 1024
    assert not any(option.feasible for option in advice.options if option.rx_ring < 600)


def test_a_full_ring_is_grown_and_never_shrunk():
    advice = recommend(case("kafka", **{"queues.rx": 2048}))
    assert advice.matters
    assert "losing packets" in advice.summary
    assert advice.advised.keys["rx_ring"] == min(values(advice, "rx_ring")) > 2048
    assert advice.advised.needs_trial


@pytest.mark.parametrize(("stack", "least"), [("dpdk", 128), ("kernel", 256)])
def test_a_ring_holds_a_few_polls(stack, least):
    scenario = router(stack=stack, driver="ice", cores=16, mode="receive")
    advice = recommend(scenario, "1 GB/s", only="rx_ring")
    assert min(values(advice, "rx_ring")) == least
    assert all(change.needs_trial for change in advice.changes)


def test_a_ring_is_not_shrunk_below_an_ordinary_pause():
    advice = recommend(case("upf-plain"), only="rx_ring,tx_ring")
    assert min(change.workloads[0].absorbed_stall_s for change in advice.changes) >= 100e-6


@pytest.mark.parametrize(
    "keys",
    [
        {"driver": "ixgbe", "rx_ring": 2048, "packet_bytes": 8200, "rate": "8G", "touch": "all"},
        {"stack": "kernel", "cores": 8, "rx_ring": 8192, "packet_bytes": 9000, "rate": "95G"},
    ],
)
def test_a_large_ring_is_left_alone_while_it_costs_nobody_anything(keys):
    advice = recommend(Scenario.build("6346", **{"cores": 1, "mode": "receive"} | keys))
    assert (advice.matters, advice.advised, advice.diagnosis) == (False, None, "unknown")
    assert advice.measure.key == "observed.drop_rate"


def test_a_ring_is_not_grown_into_a_leak_on_a_guess():
    keys = {"stack": "xdp", "cores": 6, "rx_ring": 256, "packet_bytes": 64, "rate": "46 Mpps"}
    assert values(recommend(Scenario.build("E5-1650 v4", **keys)), "rx_ring") == []


def test_a_tcp_receiver_gets_a_ring_that_holds_its_senders_burst():
    advice = recommend(router(stack="kernel", cores=1, rx_ring=256), only="rx_ring")
    assert advice.advised.keys == {"rx_ring": 1024}  # 100 us at 100 Gbps is 820 packets


@pytest.mark.parametrize("rtt_s", [None, 200e-6, 0.104])
def test_a_window_holds_rate_times_round_trip_and_says_how_long_a_one(rtt_s):
    rtt = {"rtt": f"{rtt_s} s"} if rtt_s else {}
    scenario = Scenario.build("6248", **RECEIVER, **rtt, queues={"software": 700})
    advice = recommend(scenario, only="queues.software")
    assert bool(advice.changes) == (rtt_s != 0.104)
    for change in advice.changes:
        assert change.keys["queues.software"] * 9000 >= 25e9 / 8 * (rtt_s or 100e-6)
        assert re.search(r"round trip is over \d", change.price)
        assert change.needs_trial
        assert change.undo


def test_an_assumed_round_trip_is_shown_and_varied():
    advice = recommend(case("kafka", mode="transmit"))
    assert "round trip is taken to be 100 us" in advice.confidence
    longer = [row for row in advice.sensitivity if row.key == "rtt"]
    assert max(row.memory_bytes_per_s for row in longer) > 1e9 > advice.present.memory_bytes_per_s


def test_udp_gets_no_tcp_advice():
    scenario = Scenario.build("6248", **RECEIVER, transport="udp", queues={"software": 700})
    advice = recommend(scenario, "100 MB/s")
    assert values(advice, "queues.software") == []
    assert "tcp" not in f"{advice} {advice.details}".lower()


def test_a_block_size_turns_only_if_named_and_stays_one_that_spdk_takes():
    assert values(recommend(case("nvmeof"), "5 GB/s"), "block_bytes") == []
    (size,) = values(recommend(case("nvmeof"), only="block_bytes"), "block_bytes")
    assert size in (8192, 16384, 32768, 65536)


def test_the_ways_are_never_the_whole_llc():
    scenario = router(preset="4216", stack="xdp", cores=8, packet_bytes=512, rate="160G")
    advice = recommend(scenario.replace(rx_ring=2048), "1 MB/s", only="ddio_ways")
    assert max([advice.ddio_ways, *values(advice, "ddio_ways")]) < 11


def test_ways_that_cannot_be_set_are_not_advised():
    advice = recommend(router(preset="E5-2670", rx_ring=4096), "1 GB/s")
    assert (advice.ddio_ways, values(advice, "ddio_ways")) == (2, [])


def test_the_first_change_is_no_dearer_than_the_alternative():
    scenario = router(preset="4216", stack="kernel", cores=8, rate="80G", rx_ring=4096)
    advice = recommend(scenario.replace({"queues.software": 64, "queues.rx": 16}), "1.5 GB/s")
    assert advice.advised.feasible
    assert advice.advised_cell == (advice.alternative.rx_ring, advice.alternative.ddio_ways)
    assert advice.advised.keys.keys() <= {"rx_ring", "ddio_ways"}


def test_a_calibrated_backlog_is_not_cut_behind_the_users_back():
    scenario = router({"queues.tx": 1595}, cores=2, rx_ring=256, tx_ring=1024)
    for change in recommend(scenario, "2 GB/s").changes:
        assert not {"tx_ring", "queues.tx"} & change.keys.keys()
        predicted = predict(scenario.replace(change.keys)).memory_bytes_per_s.estimate
        assert predicted == pytest.approx(change.memory_bytes_per_s, rel=1e-3)


def test_a_kept_knob_is_left_alone_even_by_the_budget():
    advice = recommend(router(), "1 GB/s", keep="ddio_ways")
    assert (advice.feasible, advice.ddio_ways, advice.advised.keys) == (False, 2, {"rx_ring": 256})
    assert values(recommend(router(), keep="router.rx_ring"), "rx_ring") == []
    with pytest.raises(InputError, match="did you mean 'rx_ring'"):
        recommend(router(), keep="rx_rings")


def test_no_ring_is_advised_against_a_link_that_is_too_slow():
    advice = recommend(router(pcie="3.0 x8", observed={"drop_rate": 0.47}), only="rx_ring")
    assert (advice.diagnosis, advice.advised) == ("overload", None)
    assert "limited by its PCIe link" in advice.summary


@pytest.mark.parametrize(
    ("name", "knob"), [("gpu", "pool_buffers"), ("vhost", "rx_ring"), ("suricata", None)]
)
def test_capture_switches_and_staging_get_the_knob_that_is_theirs(name, knob):
    advice = recommend(case(name), keep="ddio_ways")
    assert not advice.matters
    assert knob in advice.changes[0].keys if knob else not advice.changes
