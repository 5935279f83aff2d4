"""Mixes of workloads. `validation/reports/neighbours.md` has the full comparison."""

from statistics import fmean

import pytest

from dcamodel import Scenario, predict
from tests.scenarios import router
from validation.agreement import compare, unsaturated
from validation.contention import KINDS, ordered_pairs
from validation.mixes import overlapping_mix, random_mix, shrunk_machine

NEIGHBOUR = {"kind": "memory", "cores": 1, "working_set": "4 MiB", "rate": "5 GB/s"}


@pytest.mark.parametrize(("mix", "mean"), [(random_mix, 3.5), (overlapping_mix, 2.5)])
def test_seeded_mixes_agree_with_the_simulator_where_rates_are_not_saturated(mix, mean):
    points = unsaturated(compare(mix(seed), seed) for seed in range(10))
    assert len(points) >= 12
    assert fmean(points) <= mean
    assert max(points) <= 12


@pytest.mark.parametrize("kind", KINDS)
def test_placements_are_ranked_as_the_simulator_ranks_them(kind):
    pairs = ordered_pairs(KINDS[kind].llc_misses())
    assert len(pairs) >= 2
    assert all(pairs)


def test_a_random_working_set_misses_in_proportion_to_what_does_not_fit():
    keys = NEIGHBOUR | {"working_set": "40 MiB", "cat_mask": "0x0f0"}
    figures = predict(Scenario.build("xeon-gold-6140", **keys)).workloads[0]
    assert figures.l2_miss.lru == pytest.approx(1 - 1 / 40, abs=0.005)
    assert figures.llc_miss.lru == pytest.approx(1 - 9 / 39, abs=0.03)
    assert figures.memory_write_bytes_per_s.estimate == 0


def test_a_neighbour_on_other_ways_changes_nothing():
    alone = router(cat_mask="0x003")
    mixed = predict(alone.with_workload(**NEIGHBOUR, cat_mask="0x0f0"))
    assert mixed.workloads[0].pcie_write_hit.lru == pytest.approx(predict(alone).pcie_write_hit.lru)


def test_a_block_device_is_a_receiver_with_long_buffers():
    shared = {"cores": 2, "touch": "all", "access": "read"}
    disk = Scenario.build(
        "xeon-gold-6140", kind="storage", block_bytes="64 KiB", queue_depth=32, rate=1e10, **shared
    )
    flow = router({"queues.rx": 1}, mode="receive", packet_bytes=65536, rx_ring=32, **shared)
    assert predict(disk).pcie_write_hit.lru == pytest.approx(predict(flow).pcie_write_hit.lru)


def test_most_block_writes_miss_when_blocks_outgrow_the_ddio_ways_of_an_inclusive_llc():
    blocks = {"kind": "storage", "cores": 4, "block_bytes": "8 KiB", "queue_depth": 16}
    scenario = Scenario.from_dict(
        {"machine": shrunk_machine("xeon-e5-2650v4"), "workload": [blocks | {"rate": "4 GB/s"}]}
    )
    writes = compare(scenario, 0).rates[0]
    assert writes.name == "pcie_write_hit"
    assert writes.simulated < 0.15
    assert writes.modelled < 0.3  # storage's one migration lap overstates it
