import dataclasses
import pickle
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcamodel import InputError, Scenario, predict, recommend
from dcamodel.advice import knobs
from dcamodel.advice.search import edits_of
from dcamodel.advice.telling import wording
from dcamodel.cli.options import key_value
from dcamodel.spec.edits import as_keys, edited
from tests.scenarios import any_scenario, router

DISK = {"kind": "storage", "cores": 4, "block_bytes": "2M", "queue_depth": 32, "rate": "10 GB/s"}
NEIGHBOUR = {"kind": "memory", "cores": 2, "working_set": "8 MiB", "rate": "5 GB/s"}
CASES = {
    "dpdk": router(),
    "intel": router(driver="ice", rx_ring=2048, cores="2-5", device="3b:00.0"),
    "pool": router(pool_buffers=16384),
    "backlog": router({"queues.rx": 1024}),
    "xdp": router(stack="xdp", rx_ring=4096),
    "af_xdp": router(stack="af_xdp"),
    "kernel": router(stack="kernel", driver="ice", rx_ring=4096, rings_per_core=2),
    "sockets": router({"queues.software": 8000}, stack="kernel", rx_ring=512),
    "rdma": router(stack="rdma", rx_ring=8192),
    "remote": router(rx_ring=256, device_socket=1, cores="2-5"),
    "off": router(rx_ring=256, ddio=False),
    "storage": Scenario.build("6140", **DISK),
    "mix": router({"queues.rx": 8, "queues.tx": 8}, rx_ring=256)
    .with_workload(name="a b", **DISK)
    .with_workload(**NEIGHBOUR),
}


@cache
def advice(case):
    return recommend(CASES[case])


def traffic(prediction):
    writes, reads = prediction.memory_write_bytes_per_s, prediction.memory_read_bytes_per_s
    return writes.estimate + reads.estimate


@pytest.mark.parametrize("case", CASES)
def test_each_changes_keys_give_the_promised_traffic(case):
    assert advice(case).changes
    for change in advice(case).changes:
        typed = {key: key_value(key, str(value)) for key, value in change.keys.items()}
        promised = pytest.approx(change.memory_bytes_per_s, rel=1e-3, abs=1e6)
        assert traffic(predict(CASES[case].replace(typed))) == promised


@pytest.mark.parametrize(
    ("case", "keys", "words"),
    [
        ("dpdk", {"rx_ring"}, "--rxd=256"),
        ("intel", {"rx_ring", "tx_ring"}, "-l 0,2-5 --main-lcore 0 -a 0000:3b:00.0"),
        ("pool", {"rx_ring"}, "--total-num-mbufs="),
        ("backlog", {"rx_ring"}, "nb_rx_desc = 4096"),
        ("af_xdp", {"pool_buffers"}, "fill ring"),
        ("kernel", {"rx_ring"}, "ethtool -G $IFACE rx"),
        ("sockets", {"queues.software"}, "tcp_rmem"),
        ("rdma", {"rx_ring"}, "max_recv_wr"),
        ("remote", {"socket"}, "numactl --cpunodebind=1 --membind=1"),
        ("off", {"ddio"}, "dcamodel restore"),
        ("storage", {"queue_depth"}, "iodepth="),
    ],
)
def test_the_first_change_turns_the_knob_that_is_to_blame(case, keys, words):
    first = advice(case).changes[0]
    assert keys <= first.keys.keys()
    assert words in "\n".join(first.commands)


def test_a_change_that_needs_no_msr_is_preferred_to_its_equal():
    ring, ways = advice("dpdk").changes[:2]
    assert (ring.needs_msr, ways.needs_msr) == (False, True)
    assert ways.commands[-1].endswith("| dcamodel apply -")


def test_a_setting_that_costs_nothing_is_left_alone():
    result = recommend(router(rx_ring=256, rate="25G"))
    assert (result.matters, result.changes, result.ddio_ways) == (False, (), 2)
    assert str(result).startswith("Nothing is worth changing")


def test_a_ring_that_an_ordinary_pause_overflows_is_grown():
    assert recommend(router(rx_ring=64)).changes[0].keys == {"rx_ring": 256}


def test_knobs_are_combined_where_none_fits_alone():
    result = recommend(router(driver="ice", rx_ring=4096), "1 GB/s", max_share="20%")
    assert not result.feasible
    assert result.changes[0].feasible
    assert result.changes[0].keys.keys() == {"rx_ring", "tx_ring"}


def test_no_change_overflows_in_the_stall():
    changes = recommend(router(), stall="400us").changes
    assert changes[0].needs_msr
    assert all(change.keys.get("rx_ring", 1024) >= 1024 for change in changes)


def test_a_misspelt_knob_of_a_users_stack_is_named():
    stack = dataclasses.replace(router().workloads[0].io_stack, name="mine", knobs=("rx_rng",))
    with pytest.raises(InputError, match="unknown knob 'rx_rng'; did you mean 'rx_ring'"):
        recommend(router(stack=stack))


def test_only_limits_the_knobs():
    assert [list(c.keys) for c in recommend(router(), only="ddio_ways").changes] == [["ddio_ways"]]


@pytest.mark.parametrize(("driver", "most"), [("ice", 8160), ("i40e", 4096), ("bnxt", 2047)])
def test_only_rings_that_the_driver_takes_are_offered(driver, most):
    scenario = router(stack="kernel", driver=driver)
    assert max(m.keys["rx_ring"] for m in knobs.moves(scenario) if m.knob == "rx_ring") == most


@settings(max_examples=15)
@given(any_scenario(), st.data())
def test_an_edit_is_what_its_keys_would_make(scenario, data):
    if moves := knobs.moves(scenario):
        move = data.draw(st.sampled_from(moves))
        changed = edited(scenario, edits_of([move]))
        assert changed == scenario.replace(as_keys(scenario, edits_of([move])))
        assert all(wording.describe(move, scenario, changed))


def test_sensitivity_gives_the_ways_that_recommend_would():
    result = recommend(router(), "6 GB/s")
    row = max(result.sensitivity[:2], key=lambda each: each.value)
    again = recommend(router({row.key: row.value}), "6 GB/s")
    assert (row.key, row.holds) == ("queues.rx", False)
    assert result.ddio_ways < row.ddio_ways == again.ddio_ways
    assert result.measure.key == "queues.rx"
    assert f"it takes {row.ddio_ways} ways" in result.details


def test_what_was_given_is_not_doubted():
    given = router({"queues.rx": 8, "queues.tx": 8}, pool_buffers=4096, pool_cache=256)
    result = recommend(given, "2 GB/s")
    assert (result.sensitivity, result.measure) == ((), None)


def test_a_result_survives_pickling_with_what_it_works_out_on_demand():
    assert pickle.loads(pickle.dumps(advice("dpdk"))).options == advice("dpdk").options
