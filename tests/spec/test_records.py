"""A stack, a key and a CPU generation each have one record, and the rest of the code asks it."""

import ast
import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings

import dcamodel
from dcamodel import InputError, Pool, Scenario, Stack, Step
from dcamodel.host import parts
from dcamodel.spec import keys
from dcamodel.spec.machine.generations import Support, find_generation, generation_names
from dcamodel.spec.workload.stacks import STACKS
from dcamodel.spec.writing import toml_text
from tests.scenarios import any_scenario, router

PACKAGE = Path(dcamodel.__file__).parent


def name_tests(source):
    """The lines that compare with a stack's name, or that look a table up by `.stack`."""

    def is_name(node):
        return isinstance(node, ast.Constant) and node.value in STACKS

    def is_stack(node):
        return "stack" in (getattr(node, "attr", None), getattr(node, "id", None))

    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            if any(map(is_stack, sides)) and any(map(is_name, ast.walk(node))):
                yield node.lineno
        elif isinstance(node, ast.Subscript) and getattr(node.slice, "attr", None) == "stack":
            yield node.lineno


def test_no_code_tests_a_stacks_name():
    assert list(name_tests('flow.stack in ("xdp", "rdma")\nKNOBS[flow.stack]')) == [1, 2]
    found = [
        f"{path.relative_to(PACKAGE)}:{line}"
        for path in PACKAGE.rglob("*.py")
        if "stack" in (source := path.read_text("utf-8"))
        for line in name_tests(source)
    ]
    assert not found


def copying(flow, queues):
    received = Step("device_write"), Step("core_read_io", lag=queues.rx, queue="ring")
    yield Pool("received", "payload", max(flow.rx_slots, 64), flow.packet_sizes, received)
    sent = Step("core_write", lag=queues.rx), Step("device_read", lag=queues.rx + queues.tx)
    yield Pool("sent", "copy", queues.tx + queues.recycle, flow.packet_sizes, sent)


OWN = Stack("copying", copying, defaults={"touch": "all"})


def test_a_stack_of_your_own_is_predicted_and_swept():
    scenario = router(stack=OWN)
    assert scenario == router().replace(stack=OWN) != router()
    assert scenario.workloads[0].touch == "all"
    assert "covers the stack copying" in " ".join(dcamodel.predict(scenario).warnings)
    rows = dcamodel.sweep(scenario, rx_ring=[128, 4096])
    alone = [dcamodel.predict(scenario.replace(rx_ring=ring)) for ring in (128, 4096)]
    expected = [each.pcie_write_hit.estimate for each in alone]
    assert list(rows["pcie_write_hit_estimate"]) == pytest.approx(expected, abs=5e-4)
    assert expected[0] > expected[1] + 0.3


def test_a_stack_of_your_own_is_simulated():
    scenario = router(stack=OWN, mode="receive", llc_sets=2048, l2_sets=64, cores=2)
    own, usual = (
        dcamodel.simulate(each, policy="lru", packets=2000, seed=1)
        for each in (scenario, scenario.replace(stack="dpdk"))
    )
    assert usual.pcie_read_hit is None
    assert own.pcie_read_hit == pytest.approx(
        dcamodel.predict(scenario).pcie_read_hit.lru, abs=0.05
    )


def test_a_stack_with_an_unknown_event_is_refused():
    pool = Pool("frames", "payload", 64, ((1500, 1.0),), (Step("device_wirte"),))
    with pytest.raises(InputError, match=r"stack 'typo': .*did you mean 'device_write'"):
        dcamodel.predict(router(stack=Stack("typo", lambda flow, queues: [pool])))


def test_a_stack_of_your_own_gets_advice():
    advice = dcamodel.recommend(router(stack=OWN, rx_ring=4096))
    changes = json.loads(json.dumps(advice.to_dict()))["changes"]
    assert any(change["keys"].get("rx_ring", 4096) < 4096 for change in changes)
    assert "ring" in str(advice)


@pytest.mark.parametrize("preset", ["6430", "6140", "E5-2650 v4"])
def test_a_table_like_the_measured_one_changes_only_its_own_cells(preset):
    plain = router(preset=preset, cores=12, rx_ring=2048, touch="all", access="read")
    same = plain.replace(protocol={"like": "measured"})
    assert Scenario.from_dict(same.to_dict()) == same
    before, after = (dcamodel.predict(each).pcie_write_hit for each in (plain, same))
    assert (after.estimate, after.lru) == (before.estimate, before.lru)
    bypass = {"like": "measured", "rules": {"device_write": {"*": "memory"}}}
    changed = dcamodel.predict(plain.replace(protocol=bypass))
    assert changed.cpu_first_touch_hit.estimate < 0.01


def test_a_table_like_the_measured_one_is_checked_against_the_cpus():
    with pytest.raises(InputError, match=r"protocol: rules: device_read: unknown state 'l3'"):
        router(protocol={"like": "measured", "rules": {"device_read": {"l3": ""}}})


def test_an_unknown_key_lists_no_retired_one():
    assert router(retention=0.5).machine.retention == 0.5
    with pytest.raises(InputError) as refusal:
        router(retentio=0.5)
    assert "'retention'" not in str(refusal.value)


MACHINE = {"preset": "6140", "llc_sets": 8192}
BASES = {
    "network": {"cores": 2, "rx_ring": 1024, "packet_bytes": 1024, "rate": "50G", "access": "read"}
    | {"pool_buffers": 4096, "pool_cache": 64, "app_working_set": "2 MiB", "touch": 8},
    "storage": {"cores": 2, "block_bytes": 65536, "queue_depth": 32, "rate": 4e9},
    "memory": {"cores": 2, "working_set": "8 MiB", "rate": 4e9},
}
# By a key's unit, or else by its name: the first pair that the key takes.
VALUES = (("100 ns", "400 ns"), ("2 MiB", "8 MiB"), (2048, 4096), (2, 4), (0.25, 0.5), (0, 1))
SPECIAL = {"rate": ("10 Gbps", "40 Gbps"), "memory_peak": (2e10, 9e10), "pool_cache": (32, 256)}


def takes(scenario, name, values):
    try:
        return [scenario.replace({name: value}) for value in values]
    except InputError:
        return None


def numeric_keys():
    seen = set()
    for kind, table in {"machine": keys.MACHINE, **keys.DOTTED}.items():
        for name, key in table.items():
            if (key.number or key.unit) and (name not in seen or key.number):
                seen.add(name)
                yield kind, name


@pytest.mark.parametrize(("kind", "name"), list(numeric_keys()))
def test_every_numeric_key_sweeps_and_equals_predict(kind, name):
    own = "network" if kind == "machine" else kind
    workload = BASES[own] | {"kind": own}
    if name.startswith("service."):
        workload |= {"service": {"cost": "90 ns", "stall": "50 ns", "stall_every": "1 ms"}}
    scenario = Scenario.from_dict({"machine": MACHINE, "workload": [workload]})
    name, choices = (f"machine.{name}" if kind == "machine" else name), SPECIAL.get(name)
    values = choices or next(pair for pair in VALUES if takes(scenario, name, pair))
    rows = dcamodel.sweep(scenario, {name: list(values)})
    alone = dcamodel.predict(scenario.replace({name: values[1]}))
    for metric in ("memory_read_bytes_per_s", "memory_write_bytes_per_s"):
        expected = getattr(alone, metric).estimate
        assert rows[f"{metric}_estimate"][1] == pytest.approx(expected, rel=1e-3, abs=1e6)


@settings(max_examples=25)
@given(any_scenario())
def test_written_toml_reads_back_exactly(scenario):
    assert Scenario.from_dict(tomllib.loads(toml_text(scenario.to_dict()))) == scenario


def test_written_values_are_as_people_write_them():
    scenario = router(
        {"service.cost": "200 ns"},
        name='a "b"\\ \N{ZERO WIDTH JOINER}é😀',
        rate="200G",
        app_working_set="48 MiB",
        memory_peak="90 GB/s",
        protocol={"like": "measured", "rules": {"device_write": {"*": "memory"}}},
    )
    text = toml_text(scenario.to_dict())
    for value in ("200 ns", "200 Gbps", "48 MiB", "90 GB/s"):
        assert f'= "{value}"\n' in text
    assert Scenario.from_dict(tomllib.loads(text)) == scenario


@pytest.mark.parametrize("name", generation_names())
def test_what_a_generation_can_be_set_to_agrees_with_the_allow_list(name):
    generation = find_generation(name)
    listed = [model for model in generation.cpu_models if model in parts.GENERATIONS]
    verified = listed == [parts.SKYLAKE]
    assert (generation.settable.ddio_ways is not Support.NONE) == bool(listed)
    assert (generation.settable.ddio_ways is Support.VERIFIED) == verified
    assert (generation.settable.port_switch is Support.VERIFIED) == verified


def test_no_ways_are_advised_on_a_cpu_that_apply_refuses():
    advice = dcamodel.recommend(router(preset="E5-2670", cores=8, rx_ring=4096))
    assert advice.changes
    assert not any("ddio_ways" in change.keys for change in advice.changes)
    assert "dcamodel apply" not in str(advice)
