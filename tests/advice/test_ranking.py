"""The same loss has opposite cures, and what the host shows tells them apart."""

import re

import pytest

from dcamodel import predict, recommend
from tests.scenarios import router
from validation.advice import advised
from validation.outcomes import score, sweeps

PAUSES = router(rx_ring=256, observed={"drop_rate": 5e-4, "busy": 0.4})
OVERLOAD = router(
    rx_ring=4096, touch="all", observed={"drop_rate": 0.1, "busy": 1.0, "latency": "2 ms"}
)


def test_pauses_are_cured_by_a_larger_ring_and_the_promise_is_the_prediction():
    advice = recommend(PAUSES, only="rx_ring,ddio_ways")
    (now,), (after,) = advice.present.workloads, advice.advised.workloads
    assert (advice.diagnosis, advice.matters) == ("pauses", True)
    assert advice.advised.keys["rx_ring"] > 256
    assert after.drop_rate < now.drop_rate / 2
    predicted = predict(PAUSES.replace(advice.advised.keys)).workloads[0]
    assert (predicted.drop_rate, predicted.p99_s) == pytest.approx((after.drop_rate, after.p99_s))


def test_overload_is_eased_by_a_smaller_ring_after_a_trial():
    advice = recommend(OVERLOAD, only="rx_ring")
    assert (advice.diagnosis, advice.advised.needs_trial) == ("overload", True)
    assert advice.advised.workloads[0].p99_s < advice.present.workloads[0].p99_s / 4
    assert "dcamodel tune scenario.toml" in str(advice)


def test_a_limit_on_p99_is_a_requirement():
    met, unmet = (recommend(OVERLOAD, only="rx_ring", max_p99=p99) for p99 in ("1ms", "1us"))
    assert met.feasible
    assert met.advised.workloads[0].p99_s <= 1e-3
    assert not unmet.feasible
    assert not any(change.feasible for change in unmet.changes)
    assert "p99 was not checked" in recommend(router(), max_p99="1ms").warnings[0]


def test_no_loss_proves_nothing_about_a_smaller_ring_but_a_peak_backlog_does():
    healthy = recommend(router(observed={"drop_rate": 0}), only="rx_ring,ddio_ways")
    assert (healthy.diagnosis, healthy.matters) == ("healthy", False)
    assert all(change.needs_trial == ("rx_ring" in change.keys) for change in healthy.changes)
    watched = recommend(router(observed={"drop_rate": 0, "peak_rx": 100}), only="rx_ring")
    assert (watched.changes[0].keys, watched.changes[0].needs_trial) == ({"rx_ring": 256}, False)


def test_traffic_matters_once_a_neighbour_pays_for_it():
    alone = router(touch="all", rx_ring=4096)
    neighbour = {"kind": "memory", "cores": 4, "working_set": "16 MiB", "rate": "8 GB/s"}
    assert not recommend(alone, only="rx_ring").matters
    assert recommend(alone.with_workload(**neighbour), only="rx_ring").matters


def test_measured_hosts_gain_by_the_advice():
    """A sample of what `validation/advice.py` scores: one sweep of each kind."""
    names = ("shumem/stall-500us", "shring/mica-uniform", "iat/no-drop-1500B")
    scores = score([sweep for sweep in sweeps() if sweep.name in names], advised)["all"]
    assert (scores["harm"], scores["gain"]) == (0, 1)


def test_a_calibrated_core_does_not_trade_its_loss_free_rate_for_a_shorter_queue():
    advice = recommend(router(preset="4216", cores=1, service={"cost": "140 ns"}), only="rx_ring")
    assert advice.diagnosis == "overload"
    assert all(change.keys["rx_ring"] >= 1024 for change in advice.changes)


def test_a_ring_with_no_loss_free_rate_at_all_is_passed_over():
    keys = {"stack": "rdma", "packet_bytes": 4096, "snc": 2}
    host = router(preset="4216", observed={"loss_free": "50 Gbps", "peak_rx": 200}, **keys)
    assert not any(each.feasible for each in recommend(host).options if each.rx_ring == 64)


def test_cores_with_time_to_spare_are_not_blamed_for_a_hosts_limit():
    idle, busy = (router(observed={"throughput": "7 Mpps", "busy": load}) for load in (0.5, 1))
    assert [predict(each).workloads[0].limited_by for each in (idle, busy)] == ["link", "cores"]
    assert "cores are only 50% busy" in recommend(idle, only="rx_ring").reason
    assert "A packet takes about" in recommend(busy, only="rx_ring").reason


def test_a_healthy_host_is_not_put_at_risk_for_a_shorter_p99():
    keys = {"cores": 1, "packet_bytes": 256, "rate": "0.05 Mpps", "stack": "af_packet"}
    advice = recommend(router(observed={"drop_rate": 0, "busy": 1}, **keys), only="rx_ring")
    assert re.search(r"does harm in [1-5]% of", advice.confidence)
    assert "all but fully busy" in advice.reason
