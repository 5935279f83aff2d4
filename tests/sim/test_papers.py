"""Published orderings that must emerge from the mechanisms. The examples hold the set-ups."""

import csv
from pathlib import Path

import pytest

from examples import (
    simulate_a4_contention,
    simulate_cat_contention,
    simulate_slices,
    simulate_storage_contention,
    simulate_sweeper,
)

CAT_CONTENTION = Path(__file__).parents[2] / "validation" / "data" / "cat-contention.csv"


def worst_first(by_mask):
    return sorted(by_mask, key=by_mask.get, reverse=True)


def rising(values):
    values = list(values)
    return values == sorted(set(values))


def test_cat_contention_has_the_measured_orderings():
    rows = list(csv.DictReader(CAT_CONTENTION.read_text("utf-8").splitlines()))
    simulated = simulate_cat_contention.llc_misses_per_s()

    def rankings(column, index):
        measured = {int(row["neighbour_mask"], 16): int(row[column]) for row in rows}
        return worst_first(measured), worst_first({m: both[index] for m, both in simulated.items()})

    measured, ours = rankings("neighbour_llc_misses", 0)
    assert ours[:3] == measured[:3] == [0x600, 0x300, 0x003]
    measured, ours = rankings("forwarder_llc_misses", 1)
    assert ours[0] == measured[0] == 0x003
    assert set(ours[:5]) == set(measured[:5])  # all that overlap its own or the inclusive ways
    assert simulated[0x0C0][1] > 2 * simulated[0x030][1]


def test_untouched_packets_cause_latent_contention_alone():
    misses = simulate_a4_contention.llc_miss_by_mask(touch="none")
    xmem = {mask: both[0] for mask, both in misses.items()}
    assert xmem[0x600] > xmem[0x300] + 0.1 > xmem[0x0C0] + 0.2
    assert xmem[0x030] == xmem[0x003] == pytest.approx(xmem[0x0C0], abs=0.005)


def test_touched_packets_add_bloat_and_directory_contention():
    misses = simulate_a4_contention.llc_miss_by_mask()
    free_xmem, free_dpdk = misses[0x0C0]
    for mask in (0x600, 0x030, 0x003):
        assert misses[mask][0] > free_xmem + 0.1
        assert misses[mask][1] > free_dpdk + 0.01
    assert worst_first({mask: both[1] for mask, both in misses.items()})[0] == 0x003


@pytest.mark.parametrize("change", [{"ddio_ways": 0}, {"cpu_read_moves_to": "l2"}])
def test_directory_contention_needs_ddio_and_the_move_to_the_inclusive_ways(change):
    misses = simulate_a4_contention.llc_miss_by_mask(**change)
    assert misses[0x003][0] == pytest.approx(misses[0x0C0][0], abs=0.005)
    assert misses[0x030][0] > misses[0x0C0][0] + 0.1


def test_more_ways_for_touched_packets_save_memory_reads():
    reads = simulate_a4_contention.memory_reads_by_dpdk_mask()
    assert reads[0x03C] < 0.9 * reads[0x00C] and reads[0x03F] < 0.9 * reads[0x00F]


def test_without_ddio_all_storage_goes_through_memory():
    for traffic in simulate_storage_contention.traffic_by_block_kib(ddio=False).values():
        assert traffic == pytest.approx((10.5e9, 10.5e9), rel=0.01)


def test_larger_storage_blocks_leak_more():
    traffic = simulate_storage_contention.traffic_by_block_kib(ddio=True)
    assert rising(reads for reads, _ in traffic.values())
    assert traffic[32][1] < 0.6 * traffic[128][1]
    assert traffic[2048] == pytest.approx((10.5e9, 10.5e9), rel=0.1)


def test_turning_ddio_off_for_storage_alone_restores_network_latency():
    latency_s = simulate_storage_contention.dpdk_latency_s()
    assert latency_s["all DDIO off"] > latency_s["with storage"] > 1.3 * latency_s["alone"]
    assert latency_s["storage DDIO off"] == pytest.approx(latency_s["alone"], rel=0.15)


def test_fewer_ways_for_storage_help_its_neighbour():
    assert rising(reversed(simulate_storage_contention.xmem_miss_by_fio_mask().values()))


def test_sweeper_removes_the_leaks_that_ddio_leaves():
    shallow, deep = simulate_sweeper.by_system(512), simulate_sweeper.by_system(2048)
    for results in (shallow, deep):
        total = {name: result.memory_accesses_per_packet.total for name, result in results.items()}
        assert worst_first(total) == list(simulate_sweeper.SYSTEMS)
        leaks = results["DDIO, 2 ways"].rx_evictions
        assert leaks.consumed > 10 * leaks.premature
        swept = results["Sweeper, 2 ways"].memory_accesses_per_packet
        assert swept.buffer_evictions == pytest.approx(swept.cpu_buffer_reads, rel=0.02)
        assert 1.3 * total["ideal DDIO"] < total["DDIO, 2 ways"] < 0.7 * total["DMA"]
    leaks, swept = (shallow[name].rx_evictions for name in ("DDIO, 2 ways", "Sweeper, 2 ways"))
    assert deep["DDIO, 2 ways"].rx_evictions.consumed > 2 * leaks.consumed
    assert swept.premature > leaks.premature  # buffers no longer linger in the other ways


def test_backlogs_cause_premature_evictions_mainly_at_two_ways():
    two, six = (
        [
            simulate_sweeper.with_backlog(backlog, ddio_ways=ways).rx_evictions.premature
            for backlog in (50, 250, 450)
        ]
        for ways in (2, 6)
    )
    assert rising(two) and rising(six)
    assert all(few > many + 1 for few, many in zip(two, six, strict=True))


def test_sweeper_raises_throughput_to_near_the_ideal():
    dma, ddio, swept, ideal = (
        simulate_sweeper.peak_packets_per_s(**simulate_sweeper.SYSTEMS[name])
        for name in ("DMA", "DDIO, 2 ways", "Sweeper, 2 ways", "ideal DDIO")
    )
    assert dma < ddio and 1.02 < swept / ddio < 2.6
    assert 0.82 < swept / ideal < 0.98


def test_headroom_has_the_published_distribution():
    headroom = simulate_slices.headroom()
    assert (headroom.median_bytes, headroom.max_bytes) == (256, 832)
    assert headroom.under_512_bytes == pytest.approx(0.949, abs=0.0005)


def test_one_slice_isolates_better_than_two_ways():
    access_s = simulate_slices.access_s_beside_a_neighbour()
    assert worst_first(access_s) == ["shared", "two CAT ways", "one slice"]
