"""Timed queues against queueing theory."""

import pytest

from dcamodel import Scenario, simulate
from dcamodel.sim import simulation
from dcamodel.sim.simulator import Simulator
from tests.sim.scenarios import MEMORY, NETWORK, small


def timed(rate, ring=512, **service):
    """One core that never misses, and takes 1 us a packet."""
    service = {"cost": "1 us", "batch": 1} | service
    return small(
        NETWORK, cores=1, packet_bytes=64, touch="none", rx_ring=ring, rate=rate, service=service
    )


def timing(scenario, seconds=0.2, **options):
    return simulate(scenario, runs=1, warmup_laps=4, seconds=seconds, **options).workloads[0].timing


def test_uniform_arrivals_never_wait():
    result = timing(timed("0.8 Mpps", arrivals="uniform", batch_cost="100 ns"), 0.01)
    assert result.mean_latency_s == pytest.approx(1.1e-6)
    assert result.p99_latency_s == pytest.approx(1.1e-6, rel=0.025)
    assert result.rx_queue == pytest.approx(0.88, rel=1e-3)
    assert result.drop_fraction == 0


def test_poisson_arrivals_follow_pollaczek_khinchine_and_little():
    result = timing(timed("0.7 Mpps"), 0.5)
    assert result.mean_latency_s == pytest.approx(1e-6 * (1 + 0.7 / (2 * 0.3)), rel=0.02)
    littles_queue = result.throughput_packets_per_s * result.mean_latency_s
    assert result.rx_queue == pytest.approx(littles_queue, rel=1e-3)


def test_a_ring_of_one_loses_what_erlang_says():
    assert timing(timed("1 Mpps", ring=1)).drop_fraction == pytest.approx(0.5, abs=0.005)


def test_overload_fills_the_ring_and_batches_share_the_cost_of_a_poll():
    result = timing(timed("2 Mpps", batch=8, batch_cost="2 us"), 0.02)
    assert result.throughput_packets_per_s == pytest.approx(0.8e6, rel=2e-3)
    assert result.drop_fraction == pytest.approx(0.6, abs=0.01)
    assert 504 < result.rx_queue <= 512


def test_a_burst_longer_than_the_ring_loses_its_tail():
    result = timing(timed("1 kpps", ring=8, arrivals="bursts", burst=32), 20)
    assert result.drop_fraction == pytest.approx(0.75, abs=0.001)
    assert result.mean_latency_s == pytest.approx(4.5e-6, rel=0.01)


def test_a_stall_queues_what_arrives_during_it():
    stalling = timed("0.5 Mpps", arrivals="uniform", stall="200 us", stall_every="1 ms")
    result = timing(stalling, 0.05)
    # 100 packets pile up and take 200 us to drain, so 40% wait, evenly from 200 us down to none.
    assert result.mean_latency_s == pytest.approx(0.4 * 100e-6 + 1e-6, rel=0.02)
    assert result.p99_latency_s == pytest.approx(196e-6, rel=0.025)
    assert timing(stalling.replace(rx_ring=50), 0.05).drop_fraction == pytest.approx(0.1, abs=0.003)
    assert "less than stall_every" in simulate(stalling, packets=100).warnings[0]


def test_the_default_length_covers_a_stall_period_that_is_longer_than_its_usual_limit(monkeypatch):
    monkeypatch.setattr(simulation, "MOST_MEASURED_ACCESSES", 1000)
    result = simulate(timed("0.5 Mpps", stall="200 us", stall_every="20 ms"), runs=1)
    assert result.seconds == pytest.approx(0.02)
    assert not result.warnings


@pytest.mark.parametrize(("neighbour_gb_per_s", "loaded_ns"), [(0, 90), (5, 202.5), (20, 7806)])
def test_misses_cost_the_loaded_memory_latency(neighbour_gb_per_s, loaded_ns):
    scenario = timed("10 kpps", arrivals="uniform", miss_overlap=2).replace(
        packet_bytes=256, touch="all", mode="receive", ddio=False, memory_peak="10 GB/s", rx_ring=4
    )
    if neighbour_gb_per_s:
        scan = {"working_set": "4 MiB", "pattern": "sequential", "cat_mask": 1}
        scan |= {"miss_overlap": 1024, "cores": 4}  # so that no latency holds it back
        scenario = scenario.with_workload(**MEMORY | scan | {"rate": neighbour_gb_per_s * 1e9})
    expected_s = 1e-6 + 4 * (loaded_ns - 20) * 1e-9 / 2
    assert timing(scenario, 0.002).mean_latency_s == pytest.approx(expected_s, rel=0.005)


def test_full_rings_are_a_second_stable_state():
    service = {"cost": "300 ns", "batch": 4, "miss_overlap": 2}
    scenario = small(NETWORK, rx_ring=256, touch="all", mode="receive", service=service)
    empty, full = timing(scenario, 0.002), timing(scenario, 0.002, full_rings=True)
    assert empty.drop_fraction == 0 and empty.rx_queue < 8
    assert full.drop_fraction > 0.2 and full.rx_queue > 250


def test_no_packet_is_lost_without_being_counted():
    simulator = Simulator(timed("0.9 Mpps", ring=16, batch=4, arrivals="bursts", burst=8))
    busy = simulator.advance(0.005)["net"]
    simulator.change(rate="1 pps")
    quiet = simulator.advance(0.001)["net"]
    assert busy.dropped > 0
    assert busy.packets + quiet.packets == busy.completed + quiet.completed
    assert busy.device_writes == busy.packets


def test_full_rings_find_a_state_that_one_burst_would_drain_from():
    service = {"cost": "50 ns", "batch": 8}
    keys = {"cores": 4, "rx_ring": 1024, "packet_bytes": 1500, "rate": "12 Mpps"}
    scenario = Scenario.build("6140", **keys, touch="all", mode="receive", service=service)
    assert timing(scenario, 0.002, full_rings=True).rx_queue > 1000
