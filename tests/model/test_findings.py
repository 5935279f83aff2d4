"""The findings of Wang, Xu and Wu (2022), for an ideal LRU cache."""

from itertools import pairwise

import pytest

from dcamodel import predict
from dcamodel.model.results.estimates import estimate_all
from tests.scenarios import router


def skylake(changes=None, **more):
    keys = {"packet_bytes": 23 * 64, "rx_ring": 512, "cat_mask": "0x1fc"}
    return router(keys | (changes or {}) | more, preset="xeon-gold-6132")


def broadwell(**more):
    keys = {"packet_bytes": 23 * 64, "rx_ring": 2048, "cat_mask": "0x3ffff", "queues.rx": 256}
    return router(keys | more, preset="xeon-e5-2650v4")


def write_hit(scenario):
    return estimate_all([scenario], "lru")[0].metrics["pcie_write_hit"]


def rises(values):
    return all(earlier < later for earlier, later in pairwise(values))


def test_write_hits_fall_as_rings_grow():
    assert rises([write_hit(skylake(rx_ring=ring)) for ring in (4096, 1024, 256, 64)])


def test_write_hits_fall_as_packets_grow():
    assert rises([write_hit(skylake(packet_bytes=size)) for size in (1472, 1024, 512, 256)])


def test_write_hits_rise_with_ddio_ways():
    assert rises([write_hit(skylake(ddio_ways=ways)) for ways in range(2, 8)])


def test_cores_and_rings_act_through_the_number_of_buffers():
    def hit(cores, ring):
        return write_hit(
            skylake(cores=cores, rx_ring=ring, queues={"rx": 0, "tx": 0, "recycle": 0})
        )

    assert hit(8, 256) == pytest.approx(hit(1, 2048), abs=1e-6)
    assert hit(8, 256) > hit(8, 512) + 0.2


def test_under_overload_writes_and_reads_hit_alike():
    prediction = predict(skylake({"queues.rx": 1024}, rx_ring=1024))
    assert prediction.pcie_write_hit.lru < 0.5
    assert prediction.pcie_write_hit.lru == pytest.approx(prediction.pcie_read_hit.lru, abs=0.03)


def test_device_hits_can_hide_an_overloaded_core():
    prediction = predict(skylake({"queues.rx": 4096}, cores=2, rx_ring=4096, touch="all"))
    assert min(prediction.pcie_write_hit.lru, prediction.pcie_read_hit.lru) > 0.99
    assert prediction.cpu_first_touch_hit.lru < 0.02


def test_skylake_write_hits_peak_near_half_the_lines_touched():
    hits = [write_hit(skylake(cores=10, touch=lines)) for lines in range(24)]
    assert 9 <= hits.index(max(hits)) <= 14
    assert max(hits) > max(hits[0], hits[23]) + 0.03


def test_skylakes_cat_ways_matter_only_once_l2_overflows():
    def gain(ring):
        keys = {"mode": "receive", "cores": 10, "touch": "all", "rx_ring": ring}
        return write_hit(skylake(keys)) - write_hit(skylake(keys, cat_mask="0x00c"))

    assert gain(256) == pytest.approx(0, abs=1e-3)
    assert gain(1024) > 0.1


def test_on_broadwell_touching_more_raises_write_hits():
    assert rises([write_hit(broadwell(touch=lines)) for lines in (0, 8, 16, 23)])


def test_on_broadwell_more_cat_ways_raise_write_hits():
    masks = ("0x3", "0x3f", "0x3ff", "0x3ffff")
    assert rises([write_hit(broadwell(touch="all", cat_mask=mask)) for mask in masks])


def test_on_broadwell_receiving_equals_forwarding():
    queues = {"rx": 256, "tx": 0, "recycle": 32}
    keys = {"touch": 8, "queues.rx": None}
    hits = [
        write_hit(broadwell(**keys, mode=mode).replace(queues=queues))
        for mode in ("receive", "forward")
    ]
    assert hits[0] == pytest.approx(hits[1], abs=1e-6)


def test_the_rate_acts_only_through_the_queues():
    slow, fast = predict(skylake(rate="1 Mpps")), predict(skylake(rate="10 Mpps"))
    assert slow.pcie_write_hit.lru == pytest.approx(fast.pcie_write_hit.lru)
    assert slow.memory_write_bytes_per_s.lru * 10 == pytest.approx(
        fast.memory_write_bytes_per_s.lru
    )
