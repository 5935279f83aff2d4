"""Scaling a scenario down, and workloads that slow down."""

import pytest

from dcamodel import InputError, Scenario, simulate
from dcamodel.spec.scaling import scaled_down
from dcamodel.spec.workload.kinds import STREAM_MISS_OVERLAP
from tests.sim.scenarios import MEMORY, NETWORK, STORAGE, small

FULL = Scenario.build("xeon-gold-6140", **NETWORK | {"rx_ring": 512})


@pytest.mark.parametrize(
    "scenario",
    [
        FULL.with_workload(**STORAGE),
        FULL.replace(stack="af_xdp", cores=1, packet_bytes=256, ddio_ways=8),
        FULL.replace(pool_buffers=8192, pool_cache=256, driver="ice"),
    ],
)
def test_a_miniature_keeps_the_hit_rates(scenario):
    miniature, warnings = scaled_down(scenario, 8)
    full, scaled = (simulate(each, runs=1, warmup_laps=3) for each in (scenario, miniature))
    assert 0.1 < full.pcie_write_hit < 0.95 and not warnings
    assert scaled.pcie_write_hit == pytest.approx(full.pcie_write_hit, abs=0.02)
    assert scaled.warmup_s == pytest.approx(full.warmup_s / 8, rel=0.02)


def test_says_what_does_not_scale():
    _, (floor,) = scaled_down(FULL.replace(stack="kernel"), 16)
    assert floor.startswith("net: its memory does not shrink 16 times")
    _, (timed,) = scaled_down(FULL.replace(service={"cost": "100 ns"}), 16)
    assert "compare them only with each other" in timed
    _, (crowded,) = scaled_down(FULL.replace(aligned=True), 32)
    assert "aligned buffers collide" in crowded
    with pytest.raises(InputError, match="3 does not divide"):
        scaled_down(FULL, 3)


def test_each_miss_slows_a_neighbour_that_may_slow_down():
    scan = small(MEMORY, working_set="8 MiB", pattern="sequential", memory_peak="9 TB/s")
    fixed, slowed = (
        simulate(scan, runs=1, warmup_laps=1, slow_down=slows).workloads[0]
        for slows in (False, True)
    )
    assert fixed.work_per_s == pytest.approx(1e8, rel=1e-3)
    miss_s = (90e-9 - 20e-9) / STREAM_MISS_OVERLAP
    assert slowed.work_fraction == pytest.approx(20e-9 / (20e-9 + miss_s), rel=0.01)


def test_storage_slows_down_only_when_its_blocks_miss():
    hit, missed = (
        simulate(small(STORAGE, ddio=ddio), runs=1, slow_down=True) for ddio in (True, False)
    )
    assert hit.workloads[0].work_fraction > 0.97 and missed.workloads[0].work_fraction < 0.8
    assert "Part of its rate reached" in str(missed)
