"""What readings imply. `validation/reports/loss_and_latency.md` sets it against real hosts."""

import numpy as np
import pytest

from dcamodel import InputError, predict, sweep
from dcamodel.model.diagnosis.belief import infer, with_inferred
from dcamodel.model.results.estimates import estimate_all
from dcamodel.spec.observed import parse_measurement
from tests.scenarios import router

HEALTHY = router(observed={"drop_rate": 0})
PAUSING = router(observed={"drop_rate": 0.001, "latency": "35 us", "p99": "50 us"})
OVERLOADED = router(touch="all", observed={"drop_rate": 0.2, "latency": "650 us"})


def flow(scenario, **changes):
    return estimate_all([scenario.replace(**changes)])[0].workloads[0]


@pytest.mark.parametrize(
    ("figures", "diagnosis"),
    [
        ({"drop_rate": 0.012, "busy": 0.4}, "pauses"),
        ({"drop_rate": 0.012, "busy": 1.0}, "overload"),
        ({"drop_rate": 0.02, "latency": "550 us"}, "overload"),  # the time of a full ring
        ({"drop_rate": 0.02, "latency": "30 us", "p99": "45 us"}, "pauses"),
        ({"drop_rate": 0.0001}, "pauses"),
        ({"drop_rate": 0.1}, "overload"),
        ({"peak_rx": 100}, "healthy"),
        ({"latency": "40 us"}, "unknown"),
    ],
)
def test_the_same_loss_has_opposite_causes(figures, diagnosis):
    assert infer(router(observed=figures)).diagnosis == diagnosis


def test_with_nothing_observed_nothing_is_claimed():
    own = predict(router()).workloads[0]
    assert (own.diagnosis, own.drop_rate, own.p99_s) == ("unknown", None, None)


def test_readings_that_decide_nothing_claim_no_loss():
    own = predict(router(observed={"p99": "600 us"})).workloads[0]
    assert (own.drop_rate, own.packets_per_s) == (None, pytest.approx(8.2e6, rel=1e-3))


def test_a_slow_link_loses_packets_with_no_reading():
    own = predict(router(pcie="3.0 x8")).workloads[0]
    assert own.drop_rate == pytest.approx(1 - own.packets_per_s / 8.2021e6, rel=1e-4)
    assert (own.drop_rate > 0.4, own.p99_s) == (True, None)


def test_the_readings_come_back_at_their_own_settings():
    own = predict(PAUSING).workloads[0]
    assert (own.diagnosis, own.max_packets_per_s) == ("pauses", None)
    assert (own.drop_rate, own.p99_s) == pytest.approx((0.001, 50e-6), rel=0.01)
    assert own.queue_states[-1].latency_s == pytest.approx(35e-6, rel=0.01)


@pytest.mark.parametrize(
    ("key", "figure"), [("throughput", "max_packets_per_s"), ("loss_free", "no_drop_packets_per_s")]
)
def test_a_measured_limit_comes_back(key, figure):
    own = predict(router(observed={key: "6 Mpps"})).workloads[0]
    assert getattr(own, figure) == pytest.approx(6e6, rel=0.01)
    assert own.no_drop_packets_per_s <= own.max_packets_per_s


def test_pauses_want_a_larger_ring_and_overload_a_smaller_one():
    assert (
        flow(PAUSING, rx_ring=4096).drop_rate
        < 0.0005
        < 0.001
        < flow(PAUSING, rx_ring=256).drop_rate
    )
    smaller, larger = flow(OVERLOADED, rx_ring=256), flow(OVERLOADED, rx_ring=4096)
    assert smaller.drop_rate < 0.2 < larger.drop_rate
    assert smaller.p99_s < 650e-6 / 2 < 650e-6 * 2 < larger.p99_s


def test_an_overloaded_host_is_solved_with_full_rings_and_the_rate_that_it_carries():
    given = router({"queues.rx": 1024}, touch="all", rate="80 Gbps")
    inferred, expected = (estimate_all([each])[0].metrics for each in (OVERLOADED, given))
    assert inferred == pytest.approx(expected, rel=0.1)


def test_no_loss_proves_nothing_about_a_smaller_ring_but_a_peak_does():
    assert (flow(HEALTHY).drop_rate, flow(HEALTHY, rx_ring=128).drop_rate) == (0, None)
    assert np.quantile(infer(HEALTHY).sets.pause_s, 0.9) < 1024 / 2.05e6
    peaked = router(observed={"drop_rate": 0, "peak_rx": 180})
    assert flow(peaked, rx_ring=256).drop_rate == 0 < flow(peaked, rx_ring=64).drop_rate


def test_a_flat_out_tcp_receiver_has_its_backlog_in_the_socket():
    receiver = router(stack="kernel", cores=1, packet_bytes=9000, observed={"throughput": "40G"})
    implied = with_inferred(receiver).workloads[0]
    assert flow(receiver).queue_states[-1].rx_packets <= 16
    assert 3e6 < implied.queues.software * 9000 < 6.3e6
    assert (implied.queues.rx, implied.rate.value) == (None, pytest.approx(40e9, rel=0.01))


def test_the_inferred_service_loses_what_was_seen():
    assert flow(with_inferred(PAUSING)).drop_rate == pytest.approx(0.001, rel=0.05)
    assert flow(with_inferred(OVERLOADED)).drop_rate == pytest.approx(0.2, abs=0.02)


def test_a_trial_settles_what_one_reading_cannot():
    """Half the ring gave half the loss-free rate, so it is the ring that limits it."""
    scenario = router(cores=1, observed={"loss_free": "4 Mpps"})
    halved = scenario.replace(rx_ring=512)
    beliefs = [
        infer(scenario, 0, [(halved, parse_measurement({"loss_free": rate}))])
        for rate in ("1.95 Mpps", "4 Mpps")
    ]
    assert [belief.diagnosis for belief in beliefs] == ["pauses", "overload"]
    assert beliefs[0].service().stall_s == pytest.approx(1000 / 4e6, rel=0.15)


def test_a_sweep_equals_predict():
    grid = sweep(OVERLOADED, rx_ring=[256, 2048], ddio_ways=[2, 6])
    found = predict(OVERLOADED.replace(rx_ring=2048, ddio_ways=6))
    own, reads = found.workloads[0], found.memory_read_bytes_per_s
    names = ("router.drop_rate", "router.p99_s", "memory_read_bytes_per_s_high")
    swept = [grid[name][1, 1] for name in names]
    assert np.allclose(swept, [own.drop_rate, own.p99_s, reads.high], rtol=1e-3, atol=0)


def test_readings_that_cannot_be_used_say_so():
    (warning,) = predict(HEALTHY.replace(service={"cost": "100 ns"})).warnings
    assert "not used, as its service has changed" in warning
    (warning,) = predict(router(rx_ring=1, observed={"drop_rate": 0})).warnings
    assert "No plausible host shows router's observed.drop_rate" in warning
    with pytest.raises(InputError, match="no RX ring"):
        infer(router(mode="transmit"))


def test_the_answer_starts_with_the_loss():
    assert str(predict(OVERLOADED)).startswith("router loses 20% of its packets, because it is off")
