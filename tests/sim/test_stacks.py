"""Each stack's and topology's first accesses, written out from how the software works.

The model reads the same pools and tables, so agreement with it could not show a wrong one.
"""

import numpy as np
import pytest
from scipy.optimize import brentq

from dcamodel import Scenario, simulate
from dcamodel.sim.hierarchy import held_lines
from dcamodel.sim.simulator import Simulator
from tests.sim.scenarios import MEMORY, NETWORK, STORAGE, small

ONE_CORE = {"cores": 1, "packet_bytes": 256, "rate": "1 Mpps", "rx_ring": 64}
QUEUES = {"rx": 1, "tx": 1, "software": 0}
TWO_LINE_BLOCKS = {"cores": 1, "block_bytes": 128, "rate": "64 MB/s", "llc_sets": 18}


def first_accesses(scenario, ticks, **options):
    """For each microsecond, what happens: "pool buffer: event first-last line"."""
    simulator = Simulator(scenario, **options)
    hierarchy, scratch = simulator._hierarchy, simulator._traffic.accesses
    events = {row: event.name for (*_, event), row in hierarchy._rows.items()}
    seen = []
    for _ in range(ticks):
        scratch[:] = 0
        simulator.advance(1e-6)
        seen.append([])
        for row, first, count, _ in scratch[scratch["lines"] > 0].tolist():
            key, region = [at for at in hierarchy.regions.items() if at[1].first_line <= first][-1]
            buffer, line = divmod(first - region.first_line, region.shape.lines_each)
            seen[-1].append(f"{key.pool} {buffer}: {events[row]} {line}-{line + count - 1}")
    return seen


def network(**keys):
    return Scenario.build("xeon-gold-6140", **ONE_CORE | {"queues": QUEUES} | keys)


@pytest.mark.parametrize(
    ("keys", "third_packet"),
    [
        (
            {},
            ["mbufs 1: core_write_io 0-0", "mbufs 0: device_read 0-3", "mbufs 2: device_write 0-3"],
        ),
        (
            {"access": "read", "touch": "all", "writes": "header", "mode": "receive"},
            [
                "mbufs 1: core_read_io 0-3",
                "mbufs 1: core_write_io 0-0",
                "mbufs 1: done 0-3",
                "mbufs 2: device_write 0-3",
            ],
        ),
        (
            {"mode": "transmit", "access": "read"},
            ["mbufs 1: device_read 0-3", "mbufs 2: core_read 0-0"],
        ),
        (
            {"stack": "xdp"},
            ["pages 1: core_write_io 0-0", "pages 0: device_read 0-3", "pages 2: device_write 0-3"],
        ),
        (
            {"stack": "af_xdp"},
            [
                "frames 1: core_read_io 0-0",
                "frames 1: core_write_io 0-0",
                "frames 0: device_read 0-3",
                "frames 2: device_write 0-3",
            ],
        ),
        (
            {"stack": "kernel", "queues": QUEUES | {"software": 1}},
            [
                "pages 1: core_copy 0-1",
                "pages 0: core_copy 0-1",
                "pages 0: core_copy 2-3",
                "user buffer 0: core_write 0-3",
                "pages 0: done 0-3",
                "pages 2: device_write 0-3",
            ],
        ),
        (
            {"stack": "kernel", "mode": "transmit"},
            [
                "socket pages 1: device_read 0-3",
                "socket pages 2: core_write 0-3",
                "user buffer 2: core_read 0-3",
            ],
        ),
        (
            {"stack": "rdma"},
            [
                "posted buffers 1: core_read_io 0-3",
                "posted buffers 1: done 0-3",
                "posted buffers 2: device_write 0-3",
            ],
        ),
        (
            {"stack": "af_packet", "queues": QUEUES | {"software": 1}},
            [
                "pages 1: core_copy 0-3",
                "capture ring 1: core_write 0-5",
                "pages 1: done 0-3",
                "capture ring 0: core_read 0-5",
                "pages 2: device_write 0-3",
            ],
        ),
        (
            {"stack": "vhost", "queues": QUEUES | {"software": 1}},
            [
                "mbufs 1: core_write_io 0-3",
                "guest ring 1: core_write 0-3",
                "guest ring 0: core_write 0-0",
                "guest ring 0: core_read 0-3",
                "mbufs 0: device_read 0-3",
                "mbufs 2: device_write 0-3",
            ],
        ),
        (
            {"stack": "rdma", "then": "forward"},
            ["posted buffers 0: device_read 0-3", "posted buffers 2: device_write 0-3"],
        ),
        (
            {"tx_inline": True, "rings_per_core": 8},
            [
                "mbufs 1: core_write_io 0-0",
                "mbufs 1: core_read_io 0-0",
                "mbufs 1: core_read_io 1-3",
                "inlined packets 1: core_write 0-3",
                "mbufs 1: done 0-3",
                "inlined packets 0: device_read 0-3",
                "mbufs 2: device_write 0-3",
            ],
        ),
        ({"stack": "rdma", "verb": "read"}, ["region 1: device_read 0-3"]),
    ],
)
def test_first_accesses_of_network_stacks(keys, third_packet):
    assert first_accesses(network(**keys), 3)[-1] == third_packet


def test_a_long_packet_takes_several_buffers():
    scenario = network(packet_bytes=3072, stride_bytes=1024, mode="receive")
    assert first_accesses(scenario, 1) == [
        [
            "mbufs 0: device_write 0-15",
            "chained mbufs 0: device_write 0-15",
            "chained mbufs 1: device_write 0-15",
        ]
    ]


@pytest.mark.parametrize(
    ("keys", "last_tick"),
    [
        ({}, ["blocks 1: core_read_io 0-0", "blocks 1: done 0-0", "blocks 2: device_write 0-0"]),
        ({"then": "send"}, ["blocks 1: device_read 0-0", "blocks 2: device_write 0-0"]),
        ({"direction": "write"}, ["blocks 1: device_read 0-0", "blocks 2: core_write 0-0"]),
        (
            {"then": "encrypt", "wait_blocks": 1},
            [
                "blocks 1: core_read_io 0-0",
                "encrypted blocks 1: core_write 0-0",
                "blocks 1: done 0-0",
                "encrypted blocks 0: device_read 0-0",
                "blocks 2: device_write 0-0",
            ],
        ),
    ],
)
def test_first_accesses_of_storage(keys, last_tick):
    scenario = Scenario.build("xeon-gold-6140", **STORAGE | TWO_LINE_BLOCKS | keys)
    assert first_accesses(scenario, 5)[-1] == last_tick


def test_with_one_block_in_flight_the_device_and_the_core_take_turns():
    scenario = Scenario.build("xeon-gold-6140", **STORAGE | TWO_LINE_BLOCKS | {"queue_depth": 1})
    written, read, again = first_accesses(scenario, 3)
    assert written == again == ["blocks 0: device_write 0-0", "blocks 0: device_write 1-1"]
    assert read[:2] == ["blocks 0: core_read_io 0-0", "blocks 0: core_read_io 1-1"]


@pytest.mark.parametrize(
    ("keys", "policy", "hits", "dram_lines", "lines_by_socket"),
    [
        # After three packets of four lines: two touched, and one sent.
        ({}, "lru", (2, 4), (0, 0), [11]),
        ({"socket": 1}, "lru", (2, 4), (0, 0), [0, 11]),
        ({"device_socket": 1}, "lru", (0, 0), (2 + 4, 12), [0, 0]),
        ({"memory_socket": 1}, "lru", (0, 0), (2 + 4, 12), [0]),
        ({"socket": 1, "device_socket": 0, "memory_socket": 0}, "lru", (2, 4), (0, 0), [10, 1]),
    ],
)
def test_first_accesses_across_sockets(keys, policy, hits, dram_lines, lines_by_socket):
    simulator = Simulator(network(**keys), policy=policy)
    total = simulator.advance(3e-6).total
    found = total.io_touches - total.io_touch_misses, total.device_reads - total.device_read_misses
    assert found == hits
    assert (total.memory_read_bytes / 64, total.memory_write_bytes / 64) == dram_lines
    cache = simulator._hierarchy.cache
    sockets = cache.lines["llc_set"][held_lines(cache.llc)] // 36864
    assert np.bincount(sockets, minlength=len(lines_by_socket)).tolist() == lines_by_socket


@pytest.mark.parametrize(("node", "halves"), [(0, {0}), (1, {1}), ("interleave", {0, 1})])
def test_a_sub_numa_node_has_its_own_sets(node, halves):
    lines = Simulator(network(snc=2, node=node))._hierarchy.cache.lines
    assert set((lines["llc_set"] // 18432).tolist()) == halves


def quick(scenario, **options):
    return simulate(scenario, **{"runs": 1, "warmup_laps": 6, "seconds": 5e-4} | options)


L2_BYTES = 64 * 16 * 64


def test_two_threads_share_an_l2():
    result = quick(small(MEMORY, working_set=4 * L2_BYTES, smt=True))
    assert result.workloads[0].l2_miss == pytest.approx(0.75, abs=0.01)


def test_each_core_copies_shared_lines_and_a_write_takes_the_others_copies():
    shared = small(MEMORY, working_set=2 * L2_BYTES, shared=True, cores=4)
    read = quick(shared).workloads[0]
    assert (read.l2_miss, read.llc_miss) == pytest.approx((0.5, 0), abs=0.01)
    written = quick(shared.replace(working_set=L2_BYTES // 4, access="write")).workloads[0]
    assert written.l2_miss == pytest.approx(0.75, abs=0.01)  # unless it was the last writer


def test_skewed_access_misses_as_ches_approximation_says():
    scenario = small(MEMORY, working_set="8 MiB", pattern="zipf", cores=1, l2_sets=512)
    chances = np.arange(1, 131073) ** -0.99
    chances /= chances.sum()
    stay = brentq(lambda time: -np.expm1(-chances * time).sum() - 512 * 16, 1, 1e7)
    result = quick(scenario, warmup_laps=1).workloads[0]
    assert result.l2_miss == pytest.approx(chances @ np.exp(-chances * stay), abs=0.02)


def test_each_pool_has_its_figures_and_they_add_up():
    (result,) = quick(small(NETWORK, stack="kernel"), warmup_laps=2).workloads
    pages, copy = result.pools
    assert (pages.name, copy.name) == ("pages", "user buffer")
    assert pages.cpu_first_touch_hit == result.cpu_first_touch_hit
    assert copy.cpu_first_touch_hit is copy.pcie_write_hit is None
    written = pages.memory_write_bytes_per_s + copy.memory_write_bytes_per_s
    assert written == pytest.approx(result.memory_write_bytes_per_s)


def test_a_table_of_ones_own_is_obeyed_and_named():
    table = {"name": "to DRAM", "like": "non-inclusive", "rules": {"device_read": {"*": "memory"}}}
    result = quick(small(NETWORK, rx_ring=8, queues=QUEUES, protocol=table))
    assert result.pcie_write_hit == 0
    assert result.memory_accesses_per_packet.buffer_evictions == pytest.approx(24, rel=0.01)
    assert result.protocol == "to DRAM" and "your table 'to DRAM'" in str(result)
