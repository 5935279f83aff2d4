"""Predicted queues. `validation/reports/queues.md` has the full comparison."""

import pytest

from dcamodel import predict
from dcamodel.model.results.estimates import estimate_all
from dcamodel.spec.workload.pace import absorbed_stall_s
from tests.scenarios import router
from validation import queue_cases


def states(rate, **service):
    """Of one core whose packets never miss."""
    scenario = router(cores=1, rx_ring=256, rate=rate, ideal_ddio=True, service=service)
    return predict(scenario).workloads[0].queue_states


@pytest.mark.parametrize("load", [0.3, 0.6, 0.9])
def test_one_packet_at_a_time_is_an_md1_queue(load):
    (state,) = states(f"{load} Mpps", cost="1 us", batch=1)
    assert state.utilisation == pytest.approx(load)
    assert state.rx_packets == pytest.approx(load + load**2 / (2 * (1 - load)), rel=1e-6)
    assert state.drop_rate < 1e-9


def test_overload_drops_the_excess():
    (state,) = states("2 Mpps", cost="1 us")
    assert state.drop_rate == pytest.approx(0.5)
    assert state.packets_per_s == pytest.approx(1e6)
    assert state.rx_packets > 240


def test_a_stall_drops_what_the_ring_cannot_hold():
    (state,) = states("1 Mpps", cost="100 ns", stall="1 ms", stall_every="100 ms")
    during_first_batch, standing = 32 * 0.1, 0.1 / (2 * 0.9)
    assert state.drop_rate == pytest.approx((1000 + during_first_batch + standing - 256) / 100_000)


def test_a_standing_backlog_leaves_a_stall_less_room():
    stall = {"stall": "200 us", "stall_every": "100 ms", "arrivals": "bursts", "burst": 4}
    idle, busy = (states("1 Mpps", cost=cost, **stall)[0] for cost in ("100 ns", "940 ns"))
    assert busy.drop_rate > 2 * idle.drop_rate
    flow = router({"queues.rx": 600}, cores=8).workloads[0]
    assert absorbed_stall_s(flow, 8e6) == pytest.approx((1024 - 600) / 1e6)


def test_a_burst_overflows_a_short_tx_ring():
    bursts = {"cost": "100 ns", "arrivals": "bursts", "burst": 256}
    settings = [router(rx_ring=4096, tx_ring=ring, service=bursts) for ring in (128, 1024)]
    short, long = (each.drop_rate for each in estimate_all(settings))
    assert long < 1e-6 < 0.1 < short


@pytest.mark.parametrize(
    "service",
    [
        {"arrivals": "bursts", "burst": 64},
        {"stall": "400 us", "stall_every": "50 ms"},
        {"batch": 1},
    ],
)
def test_the_loss_free_rate_loses_nothing_and_a_little_more_does(service):
    scenario = router(rx_ring=512, ideal_ddio=True, service={"cost": "450 ns", **service})
    free = predict(scenario).workloads[0].no_drop_packets_per_s
    at, above = estimate_all([scenario.replace(rate=f"{free * x} pps") for x in (0.999, 1.02)])
    assert at.drop_rate <= 1e-6 < above.drop_rate


@pytest.mark.parametrize(
    ("service", "rate", "p99_s"),
    [
        ({"cost": "1 us"}, "2 Mpps", 256e-6),  # a full ring's time
        ({"cost": "10 ns", "stall": "200 us", "stall_every": "10 ms"}, "1 Mpps", 100e-6),
    ],
)
def test_p99(service, rate, p99_s):
    assert states(rate, **service)[0].p99_s == pytest.approx(p99_s, rel=0.02)


def test_bursts_lengthen_the_queue():
    lengths = [
        states("0.7 Mpps", cost="1 us", arrivals=arrivals)[0].rx_packets
        for arrivals in ("uniform", "poisson", "bursts")
    ]
    assert lengths[0] < lengths[1] < lengths[2]


def test_near_saturation_there_are_two_states_and_the_worse_is_reported():
    scenario = router(cores=2, rx_ring=4096, touch="all", rate="4 Mpps", service={"cost": "300 ns"})
    prediction = predict(scenario)
    calm, backlogged = prediction.workloads[0].queue_states
    assert calm.rx_packets < 10 < 4000 < backlogged.rx_packets
    assert calm.drop_rate < 1e-6 < 0.05 < backlogged.drop_rate
    assert prediction.workloads[0].packets_per_s == backlogged.packets_per_s
    assert prediction.cpu_first_touch_hit.estimate < 0.5
    assert "two stable states" in prediction.warnings[0]


@pytest.mark.parametrize("seed", range(4))
def test_queue_lengths_agree_with_the_simulator(seed):
    lengths = queue_cases.queue_lengths(queue_cases.random_service(seed), 0.8, packets=100_000)
    assert queue_cases.queue_is_close(*lengths)


def test_drops_begin_where_they_do_in_the_simulator():
    scenario = router(queue_cases.IDEAL, cores=2, rx_ring=256, service={"cost": "200 ns"})
    model, simulator = queue_cases.drop_onsets(scenario, packets=100_000)
    assert model == pytest.approx(simulator, rel=0.05)
