"""The PCIe link, the limit that binds, and data that a second device reads."""

from pathlib import Path

import pytest

from dcamodel import InputError, Scenario, load, predict, recommend, simulate, sweep
from dcamodel.spec.machine.pcie import Link, parse_link
from tests.scenarios import router

EXAMPLES = Path(__file__).parents[2] / "examples" / "stacks"
COST = {"service.cost": "20 ns"}


def warned(scenario):
    return " ".join(predict(scenario).warnings)


@pytest.mark.parametrize(
    "text", ["4.0 x16", "4x16", "Gen4 x16", "PCIe 4.0 ×16", "Speed 16GT/s (ok), Width x16 (ok)"]
)
def test_a_link_as_people_write_it(text):
    assert parse_link(text) == Link(4, 16)


@pytest.mark.parametrize("text", ["x16", "4.0", "7.0 x16", "4.5 x16", "4.0 x3", 16, ""])
def test_what_is_no_link_is_refused(text):
    with pytest.raises(InputError, match=r"pcie: expected a link such as '4\.0 x16'"):
        router(pcie=text)


def test_a_link_carries_less_than_its_lanes_and_far_less_in_small_packets():
    def data_bits_per_s(size_bytes):
        flow = router(pcie="3.0 x16", packet_bytes=size_bytes, mode="receive").workloads[0]
        return 8 * size_bytes * flow.link_per_s

    assert 100e9 < data_bits_per_s(1500) < 110e9  # so such a card fills a 100G port
    assert 70e9 < data_bits_per_s(64) < 85e9


def test_the_link_caps_the_rate_and_the_rest_is_lost():
    scenario = router(COST, pcie="3.0 x8")
    (flow,), (given,) = predict(scenario).workloads, scenario.workloads
    assert flow.packets_per_s == pytest.approx(flow.max_packets_per_s) == given.link_per_s
    assert flow.drop_rate == pytest.approx(1 - given.link_per_s / given.packets_per_s)
    assert 0.45 < flow.drop_rate < 0.55
    assert "limited by its PCIe link" in " ".join(str(predict(scenario)).split())


def test_the_model_the_simulator_and_a_sweep_all_obey_the_link():
    scenario = router(pcie="3.0 x4", ddio_ways=0, llc_sets=1024, l2_sets=64, rx_ring=64)
    written = predict(scenario).memory_write_bytes_per_s.lru
    assert written == pytest.approx(scenario.workloads[0].link_per_s * 25 * 64, rel=0.05)
    simulated = simulate(scenario, policy="lru", packets=2000, runs=1)
    assert simulated.memory_write_bytes_per_s == pytest.approx(written, rel=0.05)
    assert "carries only 26% of its rate" in " ".join(simulated.warnings)
    timed = simulate(scenario.replace(COST), policy="lru", packets=2000, runs=1).workloads[0]
    assert timed.timing.drop_fraction == pytest.approx(0.735, abs=0.01)
    rows = sweep(scenario, rate=["10G", "100G", "200G"])["memory_write_bytes_per_s_lru"]
    assert rows[0] < rows[1] == pytest.approx(rows[2]) == written


def test_a_disks_link_caps_it_too():
    keys = {"kind": "storage", "cores": 1, "block_bytes": "128K", "queue_depth": 8, "rate": 20e9}
    (disk,) = predict(Scenario.build("6338", **keys, pcie="4.0 x4")).workloads
    assert 6.5e9 < disk.pcie_write_bytes_per_s < 7.2e9
    assert disk.limited_by == "link"


def test_a_link_is_no_faster_than_the_cpus_slots():
    new = router(preset="6430", pcie="5.0 x16")
    old = new.replace(preset="6338")
    assert old.workloads[0].link_per_s == pytest.approx(new.workloads[0].link_per_s / 2)
    assert old.replace(preset="6430") == new
    assert "runs at only PCIe 4.0" in warned(old)


def test_a_rate_that_no_slot_carries_draws_a_warning():
    assert "no PCIe slot of xeon-gold-6140 (3.0 x16) can carry" in warned(router(rate="1600G"))
    assert 'set pcie = "3.0 x32"' in warned(router(rate="200G"))
    assert "PCIe" not in warned(router(rate="200G", pcie="3.0 x32")) + warned(router())


@pytest.mark.parametrize(
    ("keys", "limit"),
    [
        ({}, None),
        ({"pcie": "3.0 x4"}, "link"),
        ({"ddio_ways": 0, "memory_peak": "20 GB/s"}, "memory"),
        ({"service.cost": "900 ns", "pcie": "3.0 x16"}, "cores"),
        (COST | {"pcie": "3.0 x16"}, "link"),
        (COST | {"pcie": "3.0 x16", "ddio_ways": 0, "memory_peak": "10 GB/s"}, "memory"),
    ],
)
def test_the_limit_that_binds(keys, limit):
    assert predict(router(keys)).workloads[0].limited_by == limit


def test_a_cost_on_e_cores_draws_a_warning():
    assert "has E-cores" in warned(router(COST, preset="6780E"))
    assert "E-cores" not in warned(router(preset="6780E")) + warned(router(COST, preset="6430"))


def test_a_gpu_reads_large_staging_from_memory_and_small_staging_from_the_cache():
    scenario = load(EXAMPLES / "gpu.toml")
    large, small = predict(scenario), predict(scenario.replace(pool_buffers=2))
    assert large.memory_read_bytes_per_s.estimate == pytest.approx(50e9, rel=0.02)
    assert small.pcie_read_hit.estimate > 0.9
    assert "Peer-to-peer DMA" in " ".join(large.warnings)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"packet_bytes": "1 MiB"}, "packet_bytes: only an RDMA message"),
        ({"then": "forward", "mode": "forward"}, 'then: needs mode = "receive"'),
        ({"stack": "af_packet", "mode": "transmit"}, "mode: AF_PACKET has no transmit mode"),
    ],
)
def test_impossible_life_cycles_are_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        router(keys)


def test_a_capture_ring_larger_than_the_cache_goes_to_memory():
    capture = router(stack="af_packet", rate="20G", rx_ring=512)
    small, large = (
        predict(capture.replace(user_buffer_bytes=size)).memory_write_bytes_per_s.estimate
        for size in ("256 KiB", "256 MiB")
    )
    assert small < 0.2 * 2.5e9 and large > 0.9 * 2.5e9
    causes = predict(capture.replace(user_buffer_bytes="256 MiB")).causes
    assert max(causes, key=lambda each: each.bytes_per_s).cause == "other"  # and no working set


def test_advice_leaves_a_capture_ring_alone():
    capture = router(stack="af_packet", rate="20G", user_buffer_bytes="64 MiB")
    assert predict(capture.replace(user_buffer_bytes="128 KiB")).memory_bytes_per_s.estimate < 1e9
    advice = recommend(capture, budget="3 GB/s")
    assert not advice.feasible
    assert not any("user_buffer_bytes" in change.keys for change in advice.changes)


def test_each_queue_has_a_tx_ring_that_intels_drivers_fill():
    core = router(driver="ice", rx_ring=512, rings_per_core=4).workloads[0].queues_of(0)
    assert core.tx + core.recycle == 4 * (1024 - 32)


def test_the_page_pool_halves_what_ice_circulates():
    flipped, pooled = (
        predict(router(stack="kernel", driver=driver, rx_ring=ring)).pcie_write_hit.lru
        for driver, ring in (("ice", 1024), ("ice-page-pool", 2048))
    )
    assert flipped == pytest.approx(pooled)


def test_doubtful_settings_draw_warnings():
    assert "the ice driver under DPDK" in warned(router(driver="ice"))
    assert "refuses a pool_cache above 512" in warned(router(pool_buffers=8192, pool_cache=4096))
    assert "guest_ring has no effect" in warned(router(guest_ring=1024))
    assert "tx_inline has no effect" in warned(router(tx_inline=True))
