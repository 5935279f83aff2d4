"""DPDK as it runs: each key against the plainer scenario that it must equal or differ from."""

import pytest

from dcamodel import InputError, predict
from dcamodel.model.results.estimates import estimate_all
from dcamodel.spec.workload.drivers import DRIVERS
from dcamodel.spec.workload.warnings import key_warnings
from tests.scenarios import router

WRITTEN = "memory_write_bytes_per_s"


def lru(scenario):
    return estimate_all([scenario], "lru")[0].metrics


def assert_same(first, second):
    assert lru(first) == pytest.approx(lru(second), rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("driver", ["ice", "i40e"])
def test_a_ring_of_256_no_longer_fits_under_a_driver_that_holds_its_tx_ring(driver):
    frees, holds = estimate_all([router(rx_ring=256), router(rx_ring=256, driver=driver)])
    assert frees.memory_bytes_per_s < 0.5e9
    assert holds.memory_bytes_per_s > 4e9


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_tx_ring_matters_only_where_sent_buffers_stay_in_it(driver):
    small, large = (lru(router(rx_ring=256, driver=driver, tx_ring=n)) for n in (256, 2048))
    if driver in ("mlx5", "bnxt"):
        assert small == large
    else:
        assert small["pcie_write_hit"] > large["pcie_write_hit"] + 0.4


def test_a_receiver_holds_no_sent_buffers():
    assert_same(router(mode="receive", driver="ice"), router(mode="receive"))


def test_several_rings_circulate_as_one_long_one():
    receiver = router(mode="receive")  # a sender also has a TX ring for each
    assert_same(receiver.replace(rx_ring=256, rings_per_core=4), receiver)


def test_a_pools_cache_keeps_the_pool_from_circulating_unless_a_refill_bypasses_it():
    pooled = router(rx_ring=256, pool_buffers=8192)
    assert lru(pooled)["pcie_write_hit"] < 0.1
    assert_same(pooled.replace(pool_cache=256), router(rx_ring=256))
    assert_same(pooled.replace(pool_cache=32), pooled)


def test_rewriting_a_header_that_came_from_memory_dirties_it_again():
    reader = router(mode="receive", touch="all", access="read", ddio=False, rx_ring=2**16)
    one_line = 64 * reader.workloads[0].packets_per_s
    plain, header, four = (lru(reader.replace(writes=n))[WRITTEN] for n in (None, "header", 4))
    assert (header - plain, four - plain) == pytest.approx((one_line, 4 * one_line), rel=0.3)


def test_a_shared_table_takes_its_room_once_and_a_written_one_is_written_back():
    own = router(rx_ring=64, app_working_set="12 MiB", app_lines_per_packet=8)
    assert lru(own)["llc_miss"] > 0.3
    assert lru(own.replace(app_shared=True))["llc_miss"] < 0.05
    assert lru(own.replace(app_access="write"))[WRITTEN] > lru(own)[WRITTEN] + 1e9


def test_a_packet_over_several_buffers_takes_as_many_descriptors():
    queues = {"rx": 0, "tx": 0, "recycle": 0}
    keys = {"packet_bytes": 8192, "touch": "none", "queues": queues}
    assert_same(router(keys, rx_ring=512, stride_bytes=2112), router(keys, rx_ring=128))


@pytest.mark.parametrize("stride", [2048, 4096])
def test_a_stride_of_a_power_of_two_shows_its_set_conflicts(stride):
    spread = router(rx_ring=2048, packet_bytes=64, rate="20 Mpps", touch="none")
    crowded = predict(spread.replace(stride_bytes=stride))
    assert lru(spread.replace(stride_bytes=stride + 64))["pcie_write_hit"] > 0.95
    assert crowded.pcie_write_hit.lru < 0.05
    assert crowded.workloads[0].pools[0].steps[0].hit < 0.3
    assert f"into {64 / stride:.0%} of each cache's sets" in " ".join(crowded.warnings)


DISK = {"kind": "storage", "cores": 1, "block_bytes": "4 KiB", "queue_depth": 4, "rate": 1e9}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"driver": "e1000"}, "driver: unknown value"),
        ({"tx_ring": 0}, "tx_ring: "),
        ({"rings_per_core": 0}, "rings_per_core: "),
        ({"pool_cache": 256}, "pool_cache: needs pool_buffers"),
        ({"pool_cache": 4096, "pool_buffers": 2048}, "pool_cache: 4096 is more"),
        ({"pool_cache": 256, "pool_buffers": 2048, "stack": "xdp"}, "pool_cache: only DPDK"),
        ({"rings_per_core": 4, "pool_buffers": 2048}, "pool_buffers: 2048 cannot fill"),
        ({"rings_per_core": 2, "queues.rx": 3000}, "queues.rx: 3000 is longer"),
        ({"writes": "header"}, "writes: needs access"),
        ({"writes": 4, "access": "read"}, "writes: has more lines than touch"),
        ({"writes": 1, "stack": "kernel"}, "writes: kernel sockets"),
        ({"verb": "write"}, "verb: needs stack"),
        ({"stack": "rdma", "verb": "read", "mode": "receive"}, "verb: a read"),
        ({"stack": "xdp", "mode": "transmit"}, "mode: XDP"),
        ({"node": 1}, "node: a socket has only 1"),
    ],
)
def test_an_impossible_combination_is_refused_by_key(keys, message):
    with pytest.raises(InputError, match=f"workload 'router': {message}"):
        router(keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"streaming_stores": True}, "streaming_stores: needs"),
        ({"then": "encrypt", "touch": "none"}, "touch: a core must read"),
        ({"then": "send", "direction": "write"}, "then: a block for the disk"),
    ],
)
def test_impossible_storage_is_refused_by_key(keys, message):
    with pytest.raises(InputError, match=message):
        router().with_workload(**DISK | keys)


@pytest.mark.parametrize(
    ("keys", "ignored"),
    [
        ({"driver": "ice", "mode": "receive"}, {"tx_ring": 64}),
        ({"driver": "ice", "stack": "xdp"}, {"tx_ring": 64}),
        ({"driver": "ice", "queues.recycle": 8}, {"tx_ring": 64}),
        ({"mode": "transmit"}, {"rings_per_core": 4}),
        ({"pool_buffers": 4096}, {"pool_cache": 32}),
        ({}, {"user_buffer_bytes": "64 MiB"}),
        ({"stack": "kernel"}, {"access": "write"}),
        ({"stack": "kernel", "mode": "transmit"}, {"stride_bytes": 2112}),
        ({}, {"app_shared": True}),
        ({}, {"app_access": "write"}),
    ],
)
def test_a_key_that_changes_nothing_is_said_to(keys, ignored):
    without, given = router(keys), router(keys | ignored)
    (warning,) = key_warnings(given)
    assert warning.startswith(f"router: {next(iter(ignored))} has no effect, as ")
    assert not list(key_warnings(without))
    assert lru(given) == lru(without)


def test_a_pool_that_cannot_fill_both_rings_is_warned_of():
    assert "hold 2,016 under ice" in predict(router(driver="ice", pool_buffers=1500)).warnings[-1]
    assert not list(key_warnings(router(driver="ice", pool_buffers=2048)))
