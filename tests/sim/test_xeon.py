"""The mechanisms of `--policy xeon`, one at a time."""

import math

import numpy as np
import pytest

from dcamodel import Scenario, simulate
from dcamodel.sim.simulator import Simulator
from tests.sim.scenarios import MEMORY, NETWORK, small

UNTOUCHED = {"mode": "receive", "touch": "none"}


def quick(scenario, laps=8, **options):
    return simulate(scenario, policy="xeon", runs=1, warmup_laps=laps, seconds=2e-4, **options)


def test_the_spare_way_keeps_some_lines_of_a_ring_that_thrashes():
    ring = small(NETWORK, UNTOUCHED, rx_ring=144, evenness=0, fragility=0, cat_mask=1)
    none, some = (quick(ring.replace(spare=spare), 150).workloads[0] for spare in (0, 100))
    lines_per_set = 4 * 144 * 24 / 2304
    gain = some.pools[0].pcie_write_hit - none.pools[0].pcie_write_hit
    assert 0.9 / lines_per_set < gain < 1.5 / lines_per_set


def test_a_wandering_backlog_undoes_the_even_layout():
    def spread(**keys):
        scenario = small(NETWORK, UNTOUCHED | keys, rx_ring=256, packet_bytes=2368)
        lines = Simulator(scenario, policy="xeon")._hierarchy.cache.lines[: 4 * 256 * 37]
        counts = np.bincount(lines["llc_set"])
        return counts.var() / counts.mean()

    assert spread(evenness=1) < 0.1
    assert spread(evenness=0) == pytest.approx(1, abs=0.15)
    assert spread(**{"evenness": 1, "queues.swing": 5000}) == pytest.approx(1, abs=0.15)


def test_l2_evicts_at_random_so_part_of_a_long_scan_survives():
    scan = small(MEMORY, working_set=2 * 2 * 64 * 16 * 64, pattern="sequential")
    hit = 1 - quick(scan).workloads[0].l2_miss
    assert hit == pytest.approx(math.exp(-2 * (1 - hit)), abs=0.02)
    assert quick(scan, l2_policy="lru").workloads[0].l2_miss == 1


def test_a_random_read_fetches_a_second_line_for_which_no_core_waits():
    result = quick(small(MEMORY, working_set="64 MiB", miss_overlap=10), 1).workloads[0]
    assert result.llc_references_per_s == pytest.approx(1e8, rel=0.01)
    assert result.memory_read_bytes_per_s == pytest.approx(128 * result.llc_misses_per_s, rel=0.01)


def test_a_dead_line_takes_only_an_empty_way():
    scan = MEMORY | {"pattern": "sequential", "working_set": "1 MiB", "rate": "1 GB/s"}

    def held(table):
        keys = NETWORK | {"mode": "receive", "touch": "all", "access": "read", "rx_ring": 1024}
        scenario = Scenario.build("xeon-gold-6438m", llc_sets=2048, l2_sets=64, **keys)
        simulator = Simulator(scenario.with_workload(**scan).replace(protocol=table), policy="xeon")
        simulator.advance(4e-3)
        return simulator.llc_lines()["app"]

    assert held("dead-lines") > 1.3 * held("no-shared-ways")


def test_a_far_devices_write_also_reads_the_directory():
    far = small(NETWORK, UNTOUCHED, packet_bytes=1024, device_socket=1)
    real = quick(far).workloads[0].pools[0]
    assert real.memory_read_bytes_per_s == real.memory_write_bytes_per_s > 0
    assert simulate(far, runs=1, warmup_laps=1, seconds=1e-4).memory_read_bytes_per_s == 0
