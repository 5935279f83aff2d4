import json
import tracemalloc

import pytest

from dcamodel import InputError, simulate
from dcamodel.sim import hierarchy, warmup
from dcamodel.sim.options import Slicing
from tests.sim.scenarios import MEMORY, NETWORK, STORAGE, mix, small


def quick(scenario, **options):
    return simulate(scenario, **{"runs": 1, "warmup_laps": 4, "seconds": 5e-4} | options)


def test_a_seed_decides_the_result():
    first, again, other = (quick(mix(), seed=seed) for seed in (1, 1, 2))
    assert first == again
    assert first.pcie_write_hit != other.pcie_write_hit


@pytest.mark.parametrize(("packets", "runs"), [(1234, 1), (1234, 3), (1, None), (3, 5)])
def test_measures_the_packets_asked_for(packets, runs):
    assert simulate(small(NETWORK), packets=packets, runs=runs).packets == packets


def test_what_does_not_occur_is_null():
    document = json.loads(json.dumps(quick(mix()).to_dict(), allow_nan=False))
    _, disk, app = document["workloads"]
    assert disk["pcie_read_hit"] is disk["rx_evictions"] is None
    assert app["pcie_write_hit"] is app["cpu_first_touch_hit"] is app["timing"] is None
    assert quick(small(NETWORK, touch="none")).workloads[0].llc_miss is None
    sender = quick(small(NETWORK, mode="transmit"))
    assert sender.pcie_write_hit is sender.rx_evictions is None


def test_the_workloads_traffic_adds_up():
    result = quick(mix())
    for name in ("memory_read_bytes_per_s", "memory_write_bytes_per_s"):
        parts = [getattr(workload, name) for workload in result.workloads]
        assert sum(parts) == pytest.approx(getattr(result, name))
    assert result.workloads[2].memory_write_bytes_per_s == 0  # it only reads


def test_each_write_miss_costs_a_write_back_and_a_partial_one_a_read_too():
    result = quick(small(NETWORK, touch="none"))
    missed = 1 - result.pcie_any_write_hit
    accesses = result.memory_accesses_per_packet
    assert accesses.buffer_evictions == pytest.approx(24 * missed, rel=1e-3)
    assert accesses.nic_rx_reads == pytest.approx(24 * missed - 23 * (1 - result.pcie_write_hit))
    traffic = result.memory_read_bytes_per_s + result.memory_write_bytes_per_s
    assert accesses.total * 64 * 8e6 == pytest.approx(traffic)


def test_a_packet_under_one_line_counts_its_partial_write():
    assert quick(small(NETWORK, packet_bytes=60)).pcie_write_hit > 0.99


@pytest.mark.parametrize("switch", [{"ddio_ways": 0}, {"ddio": False}])
def test_without_ddio_every_line_goes_through_memory(switch):
    result = quick(small(NETWORK, switch))
    accesses = result.memory_accesses_per_packet
    assert result.pcie_write_hit == result.cpu_first_touch_hit == 0
    assert (accesses.nic_rx_writes, accesses.nic_rx_reads, accesses.nic_tx_reads) == (24, 1, 23)


def test_ideal_ddio_neither_misses_nor_disturbs_a_neighbour():
    neighbour = MEMORY | {"cat_mask": 0x600}
    shared = quick(small(NETWORK, ideal_ddio=True, touch="all").with_workload(**neighbour))
    assert shared.pcie_write_hit == shared.pcie_read_hit == shared.cpu_first_touch_hit == 1
    assert shared.workloads[0].memory_accesses_per_packet.total == 0
    alone = quick(small(neighbour)).workloads[0].llc_miss
    assert shared.workloads[1].llc_miss == pytest.approx(alone, abs=0.02)


@pytest.mark.parametrize("mode", ["forward", "receive"])
def test_sweeper_leaves_only_premature_write_backs(mode):
    scenario = small(NETWORK, {"queues.rx": 32}, mode=mode, rx_ring=256)
    plain, swept = quick(scenario), quick(scenario.replace(sweeper=True))
    assert plain.rx_evictions.consumed > 5
    assert swept.rx_evictions.consumed == 0 < swept.rx_evictions.premature


def test_each_premature_write_back_is_read_again():
    result = quick(small(NETWORK, {"queues.tx": 64}, touch="none"))
    reads = result.memory_accesses_per_packet.nic_tx_reads
    assert result.rx_evictions.premature == pytest.approx(reads, rel=0.02)
    assert reads > 5


@pytest.mark.parametrize("depth", [1, 4])
def test_storage_is_read_one_block_after_it_is_written(depth):
    # In one set of 8 DDIO ways, a line survives 7 later writes but not 8.
    tiny = small(STORAGE, llc_sets=1, ddio_ways=8, cores=1, queue_depth=depth, touch=1)
    tiny = tiny.replace(cpu_read_moves_to="l2", l2_sets=1, cat_mask=1)
    if depth == 1:  # a rewrite that hits evicts nothing, so the block's size alone decides
        tiny = tiny.replace(sweeper=True)
    hits = [
        quick(tiny.replace(block_bytes=64 * lines), seconds=1e-5).cpu_first_touch_hit
        for lines in (7, 10)
    ]
    assert hits == [1, 0]


def test_memory_workloads_miss_as_their_size_and_pattern_dictate():
    l2_bytes = 2 * 64 * 16 * 64
    at_random = quick(small(MEMORY, working_set=4 * l2_bytes)).workloads[0]
    assert at_random.l2_miss == pytest.approx(0.75, abs=0.01)
    assert at_random.llc_references_per_s == pytest.approx(0.75e8, rel=0.02)
    scan = small(MEMORY, working_set="8 MiB", pattern="sequential", access="write")
    streamed = quick(scan, warmup_laps=1)
    assert streamed.workloads[0].llc_miss == 1
    assert streamed.memory_write_bytes_per_s == pytest.approx(6.4e9, rel=0.01)


def test_application_lines_count_as_core_misses_but_not_as_first_touches():
    result = quick(small(NETWORK, app_working_set="16 MiB", app_lines_per_packet=2.5))
    assert result.cpu_first_touch_hit > 0.9
    assert result.memory_accesses_per_packet.cpu_other_reads == pytest.approx(2.5, rel=0.05)


def test_policies_that_resist_thrashing_beat_lru_on_a_cycle():
    cycle = small(NETWORK, rx_ring=128, mode="receive", touch="none")
    hits = {
        policy: quick(cycle, policy=policy).pcie_write_hit
        for policy in ("lru", "bip", "duel", "random")
    }
    assert hits["bip"] > hits["lru"] + 0.1
    assert hits["duel"] == pytest.approx(hits["bip"], abs=0.03)
    assert hits["lru"] < hits["random"] < hits["bip"]


def test_the_duel_keeps_lru_where_bip_would_lose_packets_before_they_are_sent():
    read_hits = {
        policy: quick(small(NETWORK, rx_ring=128), policy=policy).pcie_read_hit
        for policy in ("lru", "bip", "duel")
    }
    assert read_hits["bip"] + 0.1 < read_hits["duel"] == pytest.approx(read_hits["lru"], abs=0.03)


def test_layouts_fill_the_sets_more_or_less_evenly():
    scenario = small(NETWORK, {"queues.tx": 2, "queues.recycle": 2}, rx_ring=32, touch="none")
    aligned, scattered, strided = (
        quick(scenario, layout=layout).pcie_write_hit for layout in ("aligned", "random", "strided")
    )
    assert aligned + 0.2 < scattered < strided - 0.05
    assert quick(scenario.replace(aligned=True), layout="strided").pcie_write_hit == pytest.approx(
        aligned, abs=0.03
    )


def test_intervals_cover_the_mean_over_many_layouts():
    scenario = small(NETWORK, llc_sets=288, rx_ring=4, touch="none", queues={"tx": 1, "recycle": 1})
    results = [quick(scenario, runs=4, seconds=2e-5, seed=seed) for seed in range(60)]
    mean = sum(result.pcie_write_hit for result in results) / len(results)
    intervals = [result.intervals["pcie_write_hit"] for result in results]
    assert 52 <= sum(low <= mean <= high for low, high in intervals) < 60


def test_warm_up_waits_for_lines_that_are_seldom_used():
    scenario = small(NETWORK, packet_bytes={64: 30, 1500: 1}, rx_ring=32)
    result = simulate(scenario, runs=1)
    assert result.settled and result.warmup_laps > 30
    much_longer = simulate(scenario, runs=1, warmup_laps=2000)
    assert result.pcie_write_hit == pytest.approx(much_longer.pcie_write_hit, abs=0.005)


def test_warm_up_that_gives_up_says_so(monkeypatch):
    monkeypatch.setattr(warmup, "PATIENCE_ACCESSES", 1e5)
    result = simulate(small(NETWORK, inclusive=True, touch="all"), runs=1, packets=1000)
    assert result.settled is False
    assert "still drifting" in result.warnings[0] and "migrate" in result.warnings[1]
    monkeypatch.setattr(warmup, "MOST_LAP_ACCESSES", 1e5)
    result = simulate(small(NETWORK, rx_ring=4096), runs=1, packets=1000)
    assert "warm-up stopped" in result.warnings[0]


def test_progress_rises_through_each_stage():
    seen = []
    timed = small(NETWORK, rx_ring=512, service={"cost": "100 ns"})
    quick(timed, warmup_laps=None, progress=lambda stage, done: seen.append((stage, done)))
    stages = list(dict(seen))
    assert stages[:2] == ["Run 1: warming up to lap 1", "Run 1: warming up to lap 2"]
    assert stages[-1] == "Run 1 of 1: measuring"
    for stage in stages:
        parts = [done for name, done in seen if name == stage]
        assert parts == sorted(set(parts)) and parts[-1] == 1


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        (small(MEMORY), {"packets": 10, "seconds": None}, "packets is ignored"),
        (small(MEMORY), {"slicing": Slicing(place_headers=True)}, "place_headers is ignored"),
        (small(NETWORK), {"full_rings": True}, "full_rings is ignored"),
        (small(NETWORK, {"queues.swing": 50}), {}, "net: queues.swing is ignored"),
        (small(NETWORK), {"seconds": 1e-9}, "net: made no access"),
    ],
)
def test_warns_of_what_had_no_effect(scenario, options, message):
    (warning,) = quick(scenario, **options).warnings
    assert warning.startswith(message)


def test_memory_does_not_grow_with_the_run():
    def peak_bytes(packets):
        tracemalloc.start()
        quick(small(NETWORK, service={"cost": "100 ns"}), seconds=None, packets=packets)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak_bytes(100)
    assert peak_bytes(300_000) < 1.05 * peak_bytes(3000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "lur"}, "policy: unknown value 'lur'; did you mean 'lru'"),
        ({"layout": "huge"}, "layout: unknown value"),
        ({"l2_policy": "duel"}, "l2_policy: unknown value"),
        ({"packets": 0}, "packets: must be between 1"),
        ({"packets": 10**15}, "too long to simulate: about 4.9e\\+16"),
        ({"packets": 10, "seconds": 1}, "not both"),
        ({"seconds": float("nan")}, "above 0 and finite"),
        ({"seed": -1}, "seed: must be"),
        ({"runs": 0}, "runs: must be between 1"),
        ({"warmup_laps": -1}, "warmup_laps: must not be negative"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        simulate(small(NETWORK), **options)


def test_a_scenario_too_big_is_refused_with_its_size():
    with pytest.raises(InputError, match=r"too big to simulate: .* about 16 GiB"):
        simulate(small(MEMORY, working_set="64 GiB"))
    with pytest.raises(InputError, match=r"about 256 GiB .* can number only"):
        simulate(small(MEMORY, working_set="1 TiB"), max_memory_bytes=1 << 50)


def test_a_raised_limit_does_not_pass_the_installed_memory(monkeypatch):
    monkeypatch.setattr(hierarchy, "_installed_bytes", lambda: 1 << 20)
    with pytest.raises(InputError, match="this computer has 1 MiB"):
        simulate(small(MEMORY, working_set="8 MiB"), max_memory_bytes=1 << 50)
