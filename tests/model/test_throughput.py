import json

import pytest

from dcamodel import InputError, calibrate, predict
from dcamodel.spec.workload.pace import TYPICAL_PAUSE_S
from tests.scenarios import ROUTER_FLAGS, router

BALANCER = {
    "preset": "4216",
    "memory_peak": "77 GB/s",
    "cores": 14,
    "rate": "16.4 Mpps",
    "app_working_set": "64 MiB",
}


def figures(scenario):
    return predict(scenario).workloads[0]


def test_without_a_service_there_is_no_throughput():
    assert (figures(router()).max_packets_per_s, figures(router()).no_drop_packets_per_s) == (
        None,
        None,
    )


def test_with_no_misses_a_core_carries_the_inverse_of_its_cost():
    flow = figures(router({"service.cost": "1 us"}, ideal_ddio=True, rate="1 Mpps"))
    assert flow.packets_per_s == pytest.approx(1e6)
    assert flow.max_packets_per_s == pytest.approx(4e6, rel=1e-3)
    assert 0.99 * 4e6 < flow.no_drop_packets_per_s < 4e6  # random arrivals need a little slack


def test_a_small_ring_and_the_busiest_core_bound_the_loss_free_rate():
    fast = router({"service.cost": "50 ns"}, rx_ring=128, packet_bytes=64, rate="1 Mpps")
    even = figures(fast).no_drop_packets_per_s
    assert even == pytest.approx(4 * (128 - 32) / TYPICAL_PAUSE_S)
    skewed = figures(fast.replace(core_shares=[3, 1, 1, 1]))
    assert skewed.no_drop_packets_per_s == pytest.approx(even / 2)


@pytest.mark.parametrize("changes", [{}, {"queues.rx": 1024}, {"touch": "all", "rx_ring": 4096}])
def test_a_calibration_gives_back_its_throughput_and_more_with_a_smaller_ring(changes):
    scenario = router(changes, **BALANCER)
    calibrated = calibrate(scenario, throughput="14.4Mpps").calibration.apply(scenario)
    flow = figures(calibrated)
    assert flow.max_packets_per_s == pytest.approx(14.4e6, rel=2e-3)
    assert flow.no_drop_packets_per_s <= flow.max_packets_per_s
    assert figures(calibrated.replace(rx_ring=128)).max_packets_per_s > 14.8e6


def test_the_command_saves_a_service_for_other_commands(cli, tmp_path):
    out = tmp_path / "host.json"
    assert cli("calibrate", *ROUTER_FLAGS, "--throughput", "80Gbps", "--out", out).status == 0
    assert "service.cost" in json.loads(out.read_text())["workloads"]["network1"]
    flow = cli("predict", *ROUTER_FLAGS, "--calibration", out, "--json").json["workloads"][0]
    assert flow["packets_per_s"] == pytest.approx(80e9 / 8 / 1524, rel=0.01)
    advice = cli("recommend", *ROUTER_FLAGS, "--calibration", out, "--json").json
    assert advice["changes"][0]["workloads"][0]["packets_per_s"] > 1.2 * flow["packets_per_s"]


@pytest.mark.parametrize(
    ("scenario", "arguments", "message"),
    [
        (router(), {"throughput": "5Gpps"}, "which no core can do"),
        (router(), {"throughput": "14.4"}, "throughput: needs a unit"),
        (router(mode="transmit"), {"throughput": 1e6}, "needs a network workload that receives"),
        (router(), {"throughput": 1e6, "workload": "rooter"}, "did you mean 'router'"),
        (router(), {"throughput": 1e6, "trace": ["pcie.csv"]}, "no logs"),
    ],
)
def test_refusals(scenario, arguments, message):
    with pytest.raises(InputError, match=message):
        calibrate(scenario, **arguments)


def test_the_extremes_of_rate_and_cost_get_an_answer():
    flow = figures(router({"service.cost": "3600 s"}, rate="1e15 pps"))
    assert flow.packets_per_s == pytest.approx(4 / 3600, rel=1e-3)
