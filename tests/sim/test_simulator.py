"""The stateful simulator, as a controller drives it."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcamodel import InputError, Scenario
from dcamodel.sim.counters import added
from dcamodel.sim.hierarchy import Hierarchy, held_lines
from dcamodel.sim.kernel import codes, records
from dcamodel.sim.simulator import Simulator
from dcamodel.spec.workload.lifecycles import protocol_of
from tests.sim.scenarios import MEMORY, NETWORK, STORAGE, mix, small


def counts(counters):
    return {name: value for name, value in vars(counters).items() if isinstance(value, int)}


def test_workloads_run_at_their_rates():
    span = Simulator(mix()).advance(1e-3)
    assert (span["net"].packets, span["net"].inbound_bytes) == (8000, 8000 * 1500)
    assert span["disk"].inbound_bytes == pytest.approx(6.4e6, rel=1e-3)
    assert span["app"].l2_references == pytest.approx(1e5, rel=1e-3)
    with pytest.raises(InputError, match="did you mean 'disk'"):
        span["dsik"]


def test_cutting_a_span_or_restating_the_scenario_changes_nothing():
    scenario = mix().replace({"net.service": {"cost": "400 ns"}, "net.packet_bytes": "imix"})
    whole, cut = Simulator(scenario), Simulator(scenario)
    pieces = []
    for _ in range(4):
        pieces.append(cut.advance(2**-12).total)
        cut.update(scenario)
    assert counts(added(pieces, name="", seconds=2**-10)) == counts(whole.advance(2**-10).total)


@pytest.mark.parametrize("policy", ["lru", "bip", "xeon"])
def test_the_clock_running_out_changes_nothing(policy):
    plain, aged = (Simulator(mix(), policy=policy) for _ in range(2))
    for level in aged._hierarchy.cache[-2:]:
        level.policy["clock"] = records.CLOCK_LIMIT - 50_000
    assert counts(aged.advance(1e-3).total) == counts(plain.advance(1e-3).total)
    assert aged._hierarchy.cache.llc.policy["clock"] < records.CLOCK_LIMIT / 2


@pytest.mark.parametrize("inclusive", [False, True])
def test_the_plain_kernel_counts_as_the_general_one_does(monkeypatch, inclusive):
    scenario = mix().replace({"net.service": {"cost": "400 ns"}}, inclusive=inclusive)
    fast = Simulator(scenario)
    assert fast._hierarchy.plain
    expected = fast.advance(1e-3)
    monkeypatch.setattr(Hierarchy, "plain", False)
    assert Simulator(scenario).advance(1e-3) == expected


def test_a_new_mask_governs_allocation_but_old_lines_still_hit():
    simulator = Simulator(small(MEMORY))
    simulator.advance(2e-3)
    wide = simulator.advance(1e-4)["app"]
    simulator.change(cat_mask=0x001)
    just_after = simulator.advance(1e-5)["app"]
    simulator.advance(2e-3)
    narrow = simulator.advance(1e-4)["app"]
    assert wide.llc_miss < 0.01 and just_after.llc_miss < 0.1 and narrow.llc_miss > 0.6
    assert narrow.ipc_proxy < 0.5 * wide.ipc_proxy
    assert simulator.llc_lines()["app"] <= 2304


def test_ddio_ways_and_switches_take_effect_between_spans():
    simulator = Simulator(mix())

    def settled(**changes):
        simulator.change(changes)
        simulator.advance(5e-4)
        return simulator.advance(2e-4)

    two, eight = settled(), settled(ddio_ways=8)
    assert eight.total.ddio_misses < 0.2 * two.total.ddio_misses
    off = settled(**{"disk.ddio": False})
    assert off["disk"].ddio_hits == off["disk"].ddio_misses == off["net"].dma_writes == 0
    assert off["disk"].memory_write_bytes == off["disk"].inbound_bytes


def test_a_phase_change_keeps_what_is_cached():
    simulator = Simulator(small(NETWORK, packet_bytes=64, touch="none").with_workload(**MEMORY))
    simulator.advance(2e-3)
    held = simulator.llc_lines()
    simulator.change({"net.packet_bytes": 128, "app.working_set": "1 MiB", "net.rate": "4 Mpps"})
    assert simulator.llc_lines() == held
    span = simulator.advance(1e-5)
    assert span["net"].packets == 40
    assert span["net"].ddio_hits == pytest.approx(40, abs=2)  # the first lines, but not the second
    assert span["app"].llc_misses / span["app"].l2_references == pytest.approx(0.5, abs=0.07)


def test_workloads_start_and_stop():
    simulator = Simulator(small(NETWORK))
    simulator.advance(1e-4)
    simulator.update(mix())
    assert simulator.advance(1e-4)["app"].l2_references > 0
    simulator.update(small(STORAGE))
    assert [each.name for each in simulator.advance(1e-4).workloads] == ["disk"]


def test_a_refused_change_leaves_the_simulator_as_it_was():
    refused, untouched = Simulator(small(MEMORY)), Simulator(small(MEMORY))
    with pytest.raises(InputError, match="llc_ways: cannot change"):
        refused.change(llc_ways=8)
    with pytest.raises(InputError, match="too big"):
        refused.change(working_set="1 TiB")
    gapped = dataclasses.replace(refused.scenario.workloads[0], cat_mask=0b101)
    with pytest.raises(InputError, match="has a gap"):
        refused.update(Scenario(refused.scenario.machine, (gapped,)))
    assert refused.advance(1e-4) == untouched.advance(1e-4)


@st.composite
def workload_tables(draw, name):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    table = {"name": name, "cores": pick(1, 3), "cat_mask": pick(1, 6, 0x7FF)}
    table["access"] = pick("read", "write")
    table |= {
        "socket": pick(0, 0, 1),
        "memory_socket": pick(0, 0, 1),
        "node": pick(0, "interleave"),
    }
    kind = pick("network", "network", "storage", "memory")
    if kind == "memory":
        pattern = pick("random", "sequential", "zipf")
        table["shared"] = pattern != "sequential" and pick(False, True)
        return MEMORY | table | {"working_set": pick(64, 9000), "pattern": pattern}
    table |= {"touch": pick("none", 2, "all"), "ddio": pick(True, True, False)}
    if kind == "storage":
        table |= pick({}, {"then": "send"}, {"then": "encrypt", "touch": 2}, {"direction": "write"})
        return STORAGE | table | {"block_bytes": pick(64, 1000), "queue_depth": pick(1, 3)}
    table |= {
        "stack": (stack := pick("dpdk", "dpdk", "kernel", "xdp", "af_xdp", "rdma")),
        "mode": pick("forward", "receive", "transmit" if stack != "xdp" else "receive"),
        "driver": pick("mlx5", "ice"),
        "device_socket": pick(0, 0, 1),
        "app_shared": pick(False, True),
        "app_access": pick("read", "write"),
        "rx_ring": pick(1, 7),
        "packet_bytes": pick(1, 200, "imix", 9000),
        "app_working_set": pick(0, 1000),
        "app_lines_per_packet": pick(0.3, 5),
        "queues": {key: pick(0, 0.5, 1.5, 4) for key in ("software", "tx", "recycle")},
    }
    if table["mode"] != "transmit" and draw(st.booleans()):
        arrivals = pick("uniform", "poisson", "bursts")
        table["service"] = {
            "cost": pick("0 ns", "1 us"),
            "arrivals": arrivals,
            "batch": pick(1, 32),
        }
    return NETWORK | table


@st.composite
def histories(draw):
    machine = {
        "preset": draw(st.sampled_from(["xeon-gold-6140", "xeon-e5-2650v4", "xeon-gold-6438m"])),
        "llc_sets": (sets := draw(st.sampled_from([1, 7, 36]))),
        "l2_sets": draw(st.sampled_from([1, 3])),
        "shared_ways": draw(st.integers(0, 2)),
        "snc": draw(st.integers(1, min(sets, 2))),
        "smt": draw(st.booleans()),
    }
    scenarios = []
    for _ in range(3):
        switches = {"ddio_ways": draw(st.integers(0, 3)), "sweeper": draw(st.booleans())}
        tables = [draw(workload_tables(name)) for name in draw(st.sampled_from(["a", "ab", "ba"]))]
        scenarios.append(Scenario.from_dict({"machine": machine | switches, "workload": tables}))
    return scenarios


@settings(max_examples=60)
@given(
    histories(), st.sampled_from(["random", "strided", "aligned"]), st.sampled_from(["lru", "xeon"])
)
def test_lines_and_slots_agree_through_any_changes(scenarios, layout, policy):
    simulator = Simulator(scenarios[0], layout=layout, policy=policy)
    for scenario in scenarios:
        simulator.update(scenario)
        simulator.fill_rings()
        total = simulator.advance(2e-5).total
        assert total.llc_misses <= total.l2_misses <= total.l2_references
        cache = simulator._hierarchy.cache
        table = protocol_of(scenario.machine, scenario.workloads[0], policy == "xeon")
        in_llc = np.array([bool(state.llc) for state in table.states.values()])
        state = cache.lines["state"]
        in_l2, in_llc = (state & codes.IN_L2) != 0, in_llc[state >> codes.STATE_SHIFT]
        shared = np.zeros(len(state), bool)
        for key, region in simulator._hierarchy.regions.items():
            region.of(shared)[:] = key.workload is None
        for level, name, held in ((cache.l2, "l2", in_l2), (cache.llc, "llc", in_llc)):
            held = np.flatnonzero(held)
            slots = level.slots[cache.lines[f"{name}_set"][held], cache.lines[f"{name}_way"][held]]
            assert (slots & records.LINE_MASK).tolist() == held.tolist()
            found = held_lines(level)
            assert np.sum(~shared[found] | (name == "llc")) == len(held)
        if scenario.machine.inclusive:
            assert not np.any(in_l2 & ~in_llc)
