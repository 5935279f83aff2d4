"""The planners on the simulator. `validation/closed_loop.py` reports the figures."""

from itertools import pairwise

import pytest

import dcamodel
from dcamodel.plans.api import plan
from validation import closed_loop
from validation.closed_loop import MIX, run

INTERVAL_S = 0.5e-3
REST_STEP = 68


@pytest.fixture(scope="module")
def mix():
    return dcamodel.load(MIX)


@pytest.fixture(scope="module")
def cold(mix):
    return run(mix, "a4", REST_STEP, interval_s=INTERVAL_S)


@pytest.fixture(scope="module")
def warm(mix):
    start = plan(mix.replace({"dpdk.service": None})).plan
    return run(mix, "a4", 18, start=start, interval_s=INTERVAL_S)


@pytest.mark.parametrize("baseline", ["default", "isolate"])
def test_a4_beats_the_baselines_for_high_priority(mix, cold, baseline):
    other = run(mix, baseline, REST_STEP, interval_s=INTERVAL_S)  # the same bursts as A4 meets
    for name in ("dpdk", "xmem1"):
        assert cold.final(name).llc_miss < other.final(name).llc_miss
    assert cold.final("dpdk").mean_latency_s < other.final("dpdk").mean_latency_s
    assert cold.final("dpdk").p99_latency_s < other.final("dpdk").p99_latency_s


def test_a4_turns_ddio_off_for_large_blocks_only(mix, cold):
    assert [w.name for w in cold.resting_plan.workloads if not w.ddio] == ["fio"]
    assert cold.final("fio").ddio_misses == 0 < cold.final("fio").dma_writes
    small = run(mix.replace(block_bytes=256), "a4", 18, interval_s=INTERVAL_S)
    assert small.decisions[-1].at_rest and all(w.ddio for w in small.resting_plan.workloads)


def test_the_models_plan_settles_in_a_third_of_the_steps_and_is_as_good(cold, warm):
    assert cold.decisions[-1].at_rest
    assert warm.settling_steps <= cold.settling_steps / 3
    assert warm.resting_plan == cold.resting_plan


def test_a4_reacts_to_a_phase_change(mix, cold):
    changes = {8: closed_loop.PHASE_CHANGE}
    result = run(mix, "a4", 30, start=cold.resting_plan, changes=changes, interval_s=INTERVAL_S)
    assert result.decisions[8].at_rest and "phase change" in result.decisions[9].reason
    assert result.decisions[-1].at_rest and result.resting_plan != cold.resting_plan


def test_iat_follows_the_packet_size_without_oscillating():
    phases = closed_loop.iat_phases(closed_loop.IAT_PACKET_BYTES, phase_steps=16)
    visited = [closed_loop.ddio_ways_visited(decisions) for decisions in phases]
    small, medium, large, medium_again, small_again = (ways[-1] for ways in visited)
    assert 2 == small == small_again < medium == medium_again <= large == 6
    for ways, decisions in zip(visited, phases, strict=True):
        assert len({after > before for before, after in pairwise(ways)}) <= 1
        assert not any(decision.changed for decision in decisions[8:])
