"""A transition table of the user's own, and the chains that are derived from a table."""

import tomllib

import numpy as np
import pytest

from dcamodel import InputError, chains, load, predict, simulate
from dcamodel.spec.machine.protocols import EVENTS, bundled, bundled_names
from tests.scenarios import ROUTER_FLAGS, ROUTER_TOML, router
from tests.sim.scenarios import MEMORY, NETWORK, STORAGE, small

FLUSHING = """\
name = "a device read flushes"
like = "non-inclusive"

[rules]
device_read = {"*" = "memory"}
"""


def like(states=None, **rules):
    return {"like": "non-inclusive", "states": states or {}, "rules": rules}


def test_a_file_a_flag_and_python_give_one_table(cli, tmp_path):
    (tmp_path / "flush.toml").write_text(FLUSHING.replace("\n", "\r\n"), "utf-8-sig")
    named = ROUTER_TOML.replace("[machine]", '[machine]\nprotocol = "flush.toml"')
    (tmp_path / "router.toml").write_text(named)
    scenario = router(protocol=tomllib.loads(FLUSHING))
    assert load(tmp_path / "router.toml") == scenario == router(protocol=tmp_path / "flush.toml")
    flagged = cli("predict", *ROUTER_FLAGS, "--set", f"protocol={tmp_path}/flush.toml", "--json")
    assert flagged.json["pcie_write_hit"]["lru"] == 0
    assert flagged.json["protocol"] == "a device read flushes"
    assert "your own (a device read flushes)" in " ".join(flagged.json["warnings"])


@pytest.mark.parametrize(
    ("rules", "keys"),
    [
        ({"device_read": {"*": "memory"}}, {"rx_ring": 8}),
        ({"device_read": {"l2": ""}}, {"touch": "all", "rx_ring": 128}),
        ({"device_write": {"*": "cat"}}, {"touch": "none"}),
        ({"l2_eviction": {"l2": "memory"}}, {"touch": "all", "mode": "receive", "rx_ring": 128}),
    ],
)
def test_the_model_and_the_simulator_both_obey_a_changed_cell(rules, keys):
    usual = small(NETWORK, keys)
    changed = usual.replace(protocol=like(**rules))
    model = predict(changed).pcie_write_hit.lru
    assert abs(model - predict(usual).pcie_write_hit.lru) > 0.25
    assert model == pytest.approx(simulate(changed, runs=1).pcie_write_hit, abs=0.05)


@pytest.mark.parametrize("name", bundled_names())
def test_a_bundled_table_passes_as_ones_own(name):
    table = router(protocol=bundled(name).to_dict()).machine.protocol
    assert table == bundled(name)
    assert set(table.rules) == set(EVENTS)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (like(device_write={"ddio": ""}), "device_write: ddio: .* a whole lap without a reset"),
        (like(l2_eviction={"l2": ""}), "l2_eviction: l2: .* could never leave"),
        (like(l2_eviction={"l2": "l2_clean"}), "l2_eviction: l2: must leave L2"),
        (like(l2_eviction={"shared_copied": "cat"}), "l2_eviction: shared_copied: its copy"),
        (like(llc_eviction={"ddio": "cat"}), "llc_eviction: ddio: must leave the LLC"),
        (like(device_write={"ddio": "l2"}), "device_write: ddio: only a core brings"),
        (like(core_read={"ddio": "ddio"}), "core_read: ddio: .* must leave the line in its L2"),
        (like(device_write={"cat": "cat_clean"}), "device_write: cat: a written line must be"),
        (like(device_read={"cat_clean": "cat"}), "device_read: cat_clean: only a write"),
        (like(shared_read={"*": "memory"}), "shared_read: memory: must leave the line in the LLC"),
        (like(device_read={"l2": "sharde"}), "device_read: unknown state 'sharde'; did you mean"),
        (like(device_read={"l2": 3}), "device_read: unknown state 3"),
        (like(device_read="shared"), "device_read: expected a table"),
        (like(device_wirte={}), "unknown event 'device_wirte'; did you mean"),
        (like({"limbo": {}}), "states: limbo: only 'memory' is outside"),
        (like({"far": {"llc": "l4"}}), "states: far: unknown ways 'l4'"),
        (like({"far": {"l2": "yes"}}), "states: far: l2: expected true or false"),
        (like({f"s{n}": {"l2": True} for n in range(9)}), "states: has 17, above the limit"),
        ({"rules": {}}, "rules: device_write: this row is required"),
        ({"like": "skylake"}, "unknown table for `like`"),
        (like() | {"format_version": 2}, "format_version: expected the number 1"),
        ("no-such-table.toml", "no-such-table.toml"),
    ],
)
def test_a_table_that_cannot_work_is_refused_by_its_row(table, message):
    with pytest.raises(InputError, match=f"machine: protocol: .*{message}"):
        router(protocol=table)


@pytest.mark.parametrize("policy", ["lru", "bip", "estimate"])
@pytest.mark.parametrize(
    "scenario",
    [
        router(packet_bytes="imix", touch="all", access="read"),
        router(stack="kernel", mode="forward", driver="ice"),
        router(preset="xeon-e5-2650v4", ddio_ways=0),
        small(STORAGE, then="encrypt").with_workload(**MEMORY),
    ],
    ids=["imix", "kernel", "inclusive", "mix"],
)
def test_each_chain_is_stochastic_and_rests_at_its_stationary_distribution(scenario, policy):
    found = chains(scenario, policy)
    assert {chain.workload for chain in found} == {each.name for each in scenario.workloads}
    for chain in found:
        assert len(set(chain.states)) == len(chain.states) == len(chain.stationary)
        assert chain.matrix.min() >= 0
        np.testing.assert_allclose(chain.matrix.sum(1), 1)
        np.testing.assert_allclose(chain.stationary @ chain.matrix, chain.stationary, atol=1e-9)
        assert chain.stationary.sum() == pytest.approx(1)


def test_a_chain_gives_the_hit_rate_of_its_lines():
    scenario = router({"queues.rx": 700}, mode="receive", touch="all", access="read")
    (chain,) = chains(
        scenario.replace(packet_bytes={1500: 1}, cpu_read_moves_to="shared", ddio=False)
    )
    assert chain.states == ("device write: memory", "core read: l2_clean")
    assert chain.matrix.tolist() == [[0, 1], [1, 0]]

    scenario = scenario.replace({"queues.rx": 400}, rx_ring=2**16)
    (chain,) = chains(scenario)
    written, kept = map(chain.states.index, ("device write: ddio", "core read: shared_copied"))
    hit = predict(scenario).cpu_first_touch_hit.lru
    assert 0.2 < hit < 0.9
    assert chain.matrix[written, kept] == pytest.approx(hit, abs=1e-3)


def test_chains_print_as_tables():
    header, payload = str(chains(router())).split("\n\n")
    assert header.startswith("router: mbufs, line 0, cores 0-3\n")
    assert payload.startswith("router: mbufs, lines 1-23, cores 0-3\n")
    assert "stationary" in header
    assert "core write: l2" in header
