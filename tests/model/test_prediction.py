"""Each input of a single workload, and each part of the answer."""

import dataclasses

import pytest

from dcamodel import Scenario, predict, sweep
from dcamodel.spec.machine.presets import find_preset
from dcamodel.spec.measurements import bundled_measurements
from tests.scenarios import router, typical_presets

PACKETS_PER_S = 100e9 / (8 * 1524)
LINE_BYTES_PER_S = 64 * PACKETS_PER_S  # one line of each packet


def test_accesses_that_do_not_occur_are_none():
    assert predict(router(mode="receive")).pcie_read_hit is None
    assert predict(router(mode="transmit", rx_ring=None)).pcie_write_hit is None
    assert predict(router(touch="none")).cpu_first_touch_hit is None


@pytest.mark.parametrize("off", [{"ddio_ways": 0}, {"ddio": False}])
def test_without_ddio_every_line_goes_through_memory(off):
    prediction = predict(router(off, touch="none"))
    assert prediction.pcie_write_hit.estimate == prediction.pcie_read_hit.lru == 0
    assert prediction.memory_write_bytes_per_s.lru == pytest.approx(24 * LINE_BYTES_PER_S)


def test_a_missed_partial_line_also_costs_a_read():
    full, partial = (
        predict(router(packet_bytes=size, rate="1 Mpps", mode="receive", rx_ring=2**20, touch=0))
        for size in (1536, 1500)
    )
    assert full.memory_read_bytes_per_s.lru == 0
    assert partial.memory_read_bytes_per_s.lru == pytest.approx(64e6)
    assert partial.memory_write_bytes_per_s.lru == pytest.approx(24 * 64e6)


def test_a_packet_under_one_line_has_a_write_hit_rate():
    assert predict(router(packet_bytes=60)).pcie_write_hit.estimate > 0.9


def test_a_pool_or_a_software_queue_acts_as_a_longer_ring():
    longer = predict(router(rx_ring=2048)).pcie_write_hit.lru
    assert predict(router(pool_buffers=2048 + 32)).pcie_write_hit.lru == pytest.approx(longer)
    queued = predict(router({"queues.software": 1024}))
    backlog = predict(router({"queues.rx": 1024 + 16}, rx_ring=2048))
    assert queued.pcie_read_hit.lru == pytest.approx(backlog.pcie_read_hit.lru)


def test_aligned_buffers_use_only_the_sets_of_their_offsets():
    keys = {"packet_bytes": 256, "touch": "none"}
    squeezed = predict(router(keys, llc_sets=36864 * 4 // 64)).pcie_write_hit.lru
    assert predict(router(keys, aligned=True)).pcie_write_hit.lru == pytest.approx(
        squeezed, abs=1e-3
    )
    assert predict(router(keys)).pcie_write_hit.lru > squeezed + 0.4


def test_the_applications_own_data_pushes_buffers_out_of_l2():
    keys = {"mode": "receive", "touch": "all", "rx_ring": 512, "cat_mask": "0x010"}
    crowded = router(keys, app_working_set="8 MiB", app_lines_per_packet=32)
    assert predict(crowded).pcie_write_hit.lru < predict(router(keys)).pcie_write_hit.lru - 0.3


def test_equal_cores_may_be_listed_one_by_one():
    listed = predict(router({"queues.rx": [16] * 4}, core_shares=[3] * 4))
    expected = vars(predict(router({"queues.rx": 16})).pcie_write_hit)
    assert vars(listed.pcie_write_hit) == pytest.approx(expected, rel=1e-12)


def test_two_halves_of_a_workload_predict_as_the_whole():
    half = {"cores": 2, "rx_ring": 1024, "packet_bytes": 1500, "rate": "50 Gbps"}
    halves = predict(Scenario.build("xeon-gold-6140", **half).with_workload(**half))
    whole = predict(router())
    for part in ("estimate", "lru", "bip"):
        assert getattr(halves.pcie_write_hit, part) == pytest.approx(
            getattr(whole.pcie_write_hit, part)
        )


def test_the_backlogged_case_stands_beside_the_default_queues():
    prediction, full = predict(router()), predict(router({"queues.rx": 1024}))
    assert prediction.pcie_read_hit.lru == predict(router({"queues.rx": 16})).pcie_read_hit.lru
    assert prediction.backlogged.pcie_read_hit == full.pcie_read_hit
    assert full.backlogged is None


def test_the_ddio_footprint_is_the_untouched_part_of_the_buffers():
    plain_cache = router(spare=0, completion_lines=0, touch="none")
    ddio = predict(plain_cache).footprints[0]
    assert (ddio.region, ddio.mask, ddio.capacity_bytes) == ("DDIO", "0x600", 4.5 * 2**20)
    assert ddio.demand_bytes == pytest.approx(4 * (1024 + 32) * 24 * 64)
    assert ddio.resident_bytes < ddio.capacity_bytes


def test_latencies_are_the_published_ones_where_every_access_is_alike():
    keys = {"packet_bytes": 1536, "touch": "none", "completion_lines": 0}
    cached = predict(router(keys, rx_ring=8, ddio_ways=8)).workloads[0].latency
    assert cached.cache_write_ns == pytest.approx(14.8 + 50.7, abs=0.01)
    assert cached.pcie_read_ns == pytest.approx(171.6, abs=0.01)
    missed = predict(router(keys, preset="xeon-e5-2650v4", ddio_ways=0)).workloads[0].latency
    assert (missed.table, missed.pcie_read_ns) == ("broadwell", None)
    assert missed.cache_read_ns == pytest.approx(80.6)


def test_write_backs_are_premature_only_behind_a_backlog():
    keys = {"mode": "receive", "touch": "all", "rx_ring": 8192, "cat_mask": "0x010"}
    calm = predict(router(keys)).rx_evictions
    assert calm.premature.lru < 0.01 * 24
    assert calm.consumed.lru == pytest.approx(24, abs=0.1)
    assert predict(router(keys | {"queues.rx": 8192})).rx_evictions.premature.lru > 23


def test_sweeper_saves_the_consumed_write_backs_alone():
    prediction = predict(router({"queues.rx": 1024}, sweeper=True))
    assert prediction.rx_evictions.consumed.estimate == pytest.approx(0, abs=1e-9)
    assert prediction.rx_evictions.premature.estimate > 5
    assert "no Xeon has them" in " ".join(prediction.warnings)


def test_ideal_ddio_leaks_nothing():
    prediction = predict(router(rx_ring=8192, ideal_ddio=True))
    assert prediction.pcie_write_hit.estimate == 1
    assert prediction.memory_write_bytes_per_s.estimate == pytest.approx(0, abs=1)


def test_the_peak_rate_is_where_the_channels_fill():
    peak = predict(router(ddio_ways=0)).workloads[0].memory_bound_packets_per_s
    there = predict(router(ddio_ways=0, rate=f"{peak} pps"))
    total = there.memory_write_bytes_per_s.estimate + there.memory_read_bytes_per_s.estimate
    assert total == pytest.approx(128e9)
    beyond = predict(router(ddio_ways=0, rate=f"{1.1 * peak} pps"))
    assert "cannot be sustained" in " ".join(beyond.warnings)


@pytest.mark.parametrize("preset", typical_presets())
def test_only_a_measured_preset_is_without_a_warning(preset):
    warnings = predict(router(preset=preset)).warnings
    warned = any("validated" in warning for warning in warnings)
    assert warned == (find_preset(preset).validation != "measured")


def test_the_range_is_wider_where_nothing_was_measured():
    def width(scenario):
        metric = predict(scenario).pcie_write_hit
        return metric.high - metric.low

    sibling = dataclasses.replace(router().machine, generation="cooper-lake")
    assert width(Scenario(sibling, router().workloads)) > width(router())
    assert width(router(cores=1, rx_ring=4096, smt=True)) > width(router(cores=1, rx_ring=4096))


def test_a_measured_configuration_is_its_own_nearest_measurement():
    row = next(row for row in bundled_measurements() if row.case == "ddio-bench/cores/12")
    nearest = predict(row.scenario).nearest_measurement
    assert (nearest.case, nearest.exact) == (row.case, True)
    assert nearest.measured["pcie_write_hit"] == 0.7561
    assert not predict(row.scenario.replace(rx_ring=300)).nearest_measurement.exact


def test_two_halves_with_working_sets_leak_as_the_whole():
    half = {"cores": 4, "rx_ring": 8192, "packet_bytes": 4096, "mode": "receive", "rate": "20G"}
    half |= {"app_working_set": 45806, "app_lines_per_packet": 8, "queues": {"software": 1}}
    halves, whole = router(half).with_workload(**half), router(half, cores=8, rate="40G")
    written = [predict(each).memory_write_bytes_per_s.estimate for each in (halves, whole)]
    assert written[0] == pytest.approx(written[1])


def test_estimated_write_hits_never_rise_with_the_size_of_small_packets():
    grid = sweep(router(preset="xeon-gold-6132", rate="10G"), packet_bytes=[64, 128, 192, 256])
    hits = grid["pcie_write_hit_estimate"].round(6).tolist()
    assert hits == sorted(hits, reverse=True)
