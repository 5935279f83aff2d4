"""Programs and files of every release keep working.

Release 0.2.0 (e63be90) wrote `released/0.2.0`, and 0.1.0 (f145620) the rest of `released`.
`test_version_1.py` has what only the first release needs.
"""

import csv
import json
import shutil
from pathlib import Path

import pytest

import dcamodel
from dcamodel.spec.plan import Plan
from tests.host import fake_xeon as fake
from tests.released import surface
from tests.released.surface import FILES
from tests.scenarios import ROUTER_FLAGS

RELEASES = pytest.mark.parametrize("folder", [FILES.parent, FILES], ids=["0.1.0", "0.2.0"])


def stored(path):
    return json.loads((FILES / path).read_text("utf-8"))


SURFACE = stored("surface.json")


def lost(old, new, place=""):
    """Where `new` lacks or changes a value of `old`. It may have more."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [at for key in old for at in lost(old[key], new.get(key), f"{place}.{key}")]
    if isinstance(old, list) and isinstance(new, list | tuple) and len(old) == len(new):
        return [at for pair in zip(old, new, strict=True) for at in lost(*pair, place)]
    return [] if old == new else [f"{place}: {old!r} is now {new!r}"]


def test_each_export_keeps_its_arguments_in_their_places():
    assert set(SURFACE["exports"]) <= set(dcamodel.__all__)
    functions = surface.callables()
    for name, old in SURFACE["arguments"].items():
        new, by_position = surface.arguments(functions[name]), old[: old.index("*")]
        assert new[: len(by_position)] == by_position, name
        assert not set(old) - set(new), name


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_each_command_keeps_its_flags(command):
    assert not set(SURFACE["flags"][command]) - surface.flags(command)


def test_each_scenario_key_is_still_read():
    assert not set(SURFACE["keys"]) - surface.scenario_keys()


@pytest.mark.parametrize("call", SURFACE["attributes"])
def test_each_result_keeps_its_attributes(call, tmp_path):
    assert not set(SURFACE["attributes"][call]) - surface.attributes(call, tmp_path)


@pytest.mark.parametrize("command", SURFACE["json"])
def test_each_command_keeps_its_json_keys(command, tmp_path):
    assert not set(SURFACE["json"][command]) - surface.json_keys(command, tmp_path)


@pytest.mark.parametrize("name", ["mix.toml", "drafted.toml"])
def test_a_scenario_opens_whole(name):
    assert not lost(stored("opened.json")[name], dcamodel.load(FILES / name).to_dict())


def test_a_transition_table_opens_whole():
    machine = surface.mix().replace(protocol=str(FILES / "table.toml")).to_dict()["machine"]
    assert not lost(stored("opened.json")["table.toml"], machine["protocol"])


def test_saved_readings_give_what_was_read_from_them(cli, tmp_path):
    assert cli("init", FILES / "readings", "--out", tmp_path / "again.toml").status == 0
    again = dcamodel.load(tmp_path / "again.toml").to_dict()
    assert not lost(stored("opened.json")["drafted.toml"], again)


def test_a_plan_sets_what_its_keys_would(cli):
    plan = stored("plan.json")
    keys = [f"ddio_ways={plan['ddio_ways']}"]
    for each in plan["workloads"]:
        keys.append(f"{each['name']}.cat_mask={each['cat_mask']}")
        if not each["ddio"]:
            keys.append(f"{each['name']}.ddio=false")
    predict = ("predict", FILES / "mix.toml", "--json")
    by_hand = cli(*predict, *(word for key in keys for word in ("--set", key))).json
    assert cli(*predict, "--plan", FILES / "plan.json").json["workloads"] == by_hand["workloads"]


@RELEASES
def test_a_recommendation_applies(folder, tmp_path):
    advice = folder / "recommendation.json"
    dcamodel.apply(advice, yes=True, root=fake.build_xeon(tmp_path))
    assert fake.ddio_mask(tmp_path) == int(stored(advice)["ddio_mask"], 16) != 0x600


@pytest.mark.parametrize("name", ["calibration.json", "throughput.json"])
def test_a_calibration_sets_its_values(cli, name):
    (values,) = stored(name)["workloads"].values()
    keys = (word for key, value in values.items() for word in ("--set", f"{key}={value}"))
    predict = ("predict", *ROUTER_FLAGS, "--json")
    calibrated = cli(*predict, "--calibration", FILES / name).json
    assert calibrated["memory_write_bytes_per_s"]["estimate"] == pytest.approx(
        cli(*predict, *keys).json["memory_write_bytes_per_s"]["estimate"]
    )


def test_a_journal_restores_the_host(tmp_path):
    host = fake.FakeHost(fake.mount_resctrl(fake.build_xeon(tmp_path, cores=16)))
    start = fake.snapshot(tmp_path)
    for plan in ("host/plan.json", "recommendation.json"):
        dcamodel.apply(FILES / plan, yes=True, root=host)
    assert fake.snapshot(tmp_path) != start
    for name in ("journal.json", "applied.json"):
        shutil.copy(FILES / "host" / name, tmp_path / "var/lib/dcamodel")
    dcamodel.restore(yes=True, root=host)
    assert fake.snapshot(tmp_path) == start


def test_each_plan_of_a_decision_log_still_opens():
    for line in (FILES / "decisions.jsonl").read_text("utf-8").splitlines():
        plan = json.loads(line)["plan"]
        assert not lost(plan, Plan.from_dict(plan).to_dict())


@RELEASES
def test_a_slice_map_gives_the_same_slices(cli, folder):
    addresses = ("0x12345680", "0x1c0", "--slices", 4, "--json")
    found = cli("slices", *addresses, "--map", FILES / "slices.toml").json
    assert not lost(stored(folder / "slices.json"), found)


@RELEASES
def test_a_sweep_table_keeps_its_columns_and_rows(cli, folder, tmp_path):
    vary = ("--vary", "rx_ring=256,1024", "--vary", "ddio_ways=2,4")
    assert cli("sweep", *ROUTER_FLAGS, *vary, "--out", tmp_path / "sweep.csv").status == 0
    old, new = (
        list(csv.DictReader(Path(each, "sweep.csv").read_text("utf-8").splitlines()))
        for each in (folder, tmp_path)
    )
    assert not old[0].keys() - new[0].keys()
    kept = ("rx_ring", "ddio_ways", "status", "format_version")
    assert not lost([{key: row[key] for key in kept} for row in old], new)


def test_a_checkpoint_resumes_with_its_rows(tmp_path):
    checkpoint = shutil.copy(FILES / "simulated.partial", tmp_path)
    _, *rows = map(json.loads, Path(checkpoint).read_text("utf-8").splitlines())
    rows[0][1][0] = 0.125  # which no run gives, so the row was not simulated again
    header = Path(checkpoint).read_text("utf-8").splitlines()[0]
    Path(checkpoint).write_text("\n".join([header, *map(json.dumps, rows), ""]))
    grid = dcamodel.sweep_simulations(
        surface.mix(), {"ddio_ways": [2, 4]}, packets=2000, checkpoint=checkpoint
    )
    assert list(grid["pcie_write_hit"]) == [row[1][0] for row in rows]
