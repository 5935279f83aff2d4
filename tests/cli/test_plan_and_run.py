import json
import shutil
from pathlib import Path

import pytest

import dcamodel
from dcamodel.plots import maps
from dcamodel.runtime import running
from validation import planner_speed

MIX = Path(__file__).parents[2] / "examples/a4-mix.toml"
SMALL = MIX.with_name("a4-mix-small.toml")
BRIEF = ("--interval", "50us")


def test_plan_prints_the_keys_that_apply_reads(cli):
    document = cli("plan", MIX, "--planner", "isolate", "--json").json
    fio = document["workloads"][1]
    assert (document["ddio_mask"], document["feasible"]) == ("0x600", True)
    assert (fio["name"], fio["cat_mask"], fio["ddio"], fio["cpus"]) == ("fio", "0x0e0", True, "4-7")
    assert fio["predicted"]["llc_miss"] != fio["default"]["llc_miss"]


def test_plan_exits_3_when_nothing_fits(cli):
    outcome = cli("plan", MIX, "--planner", "default", "--budget", "1GB/s", "--json")
    assert outcome.status == 3 and outcome.json["feasible"] is False


def test_a_threshold_changes_the_plan(cli):
    document = cli("plan", MIX, "--tune", "storage_share=90%", "--json").json
    assert all(workload["ddio"] for workload in document["workloads"])


def test_run_logs_every_decision_and_appends(cli, tmp_path):
    log = tmp_path / "decisions.jsonl"
    text = cli("run", SMALL, *BRIEF, "--steps", 4, "--log", log)
    assert "After 4 simulated steps" in text.out and "(DDIO)" in text.out
    lines = cli("run", SMALL, *BRIEF, "--steps", 4, "--log", log, "--json").out
    assert log.read_text() == 2 * lines
    records = [json.loads(line) for line in lines.splitlines()]
    assert [record["time_s"] for record in records] == pytest.approx([n * 50e-6 for n in range(5)])
    assert records[0]["state"] == "init" and records[0]["format_version"] == 1
    assert all(record["reason"] and len(record["plan"]["workloads"]) == 5 for record in records)


def test_a_torn_line_in_the_log_does_not_spoil_the_next(cli, tmp_path):
    log = tmp_path / "decisions.jsonl"
    log.write_text('{"format_ver')
    lines = cli("run", SMALL, *BRIEF, "--steps", 1, "--log", log, "--json").out
    assert log.read_text() == '{"format_ver\n' + lines


def test_the_log_may_not_be_an_input(cli, tmp_path):
    file = Path(shutil.copy(SMALL, tmp_path))
    outcome = cli("run", file, "--log", file)
    assert outcome.status == 2 and "is an input" in outcome.err
    assert file.read_text() == SMALL.read_text()


@pytest.fixture
def drawn(monkeypatch):
    """The decisions that reach the picture."""
    steps, way_map = [], maps.way_map
    monkeypatch.setattr(maps, "way_map", lambda some: steps.extend(some) or way_map(steps))
    return steps


def test_plan_draws_its_masks(cli, tmp_path):
    cli("plan", MIX, "--planner", "isolate", "--plot", tmp_path / "ways.svg")
    assert "0x0e0" in (tmp_path / "ways.svg").read_text()


def test_run_draws_its_latest_changes_up_to_the_last_step(cli, tmp_path, monkeypatch, drawn):
    monkeypatch.setattr(running, "KEPT_CHANGES", 3)
    log = planner_speed.write_log(tmp_path / "perf.csv", dcamodel.load(MIX), 7)
    assert cli("run", MIX, "--replay", log, "--plot", tmp_path / "ways.svg").status == 0
    assert [decision["step"] for decision in drawn] == [4, 6, 7]
    assert "xmem3" in (tmp_path / "ways.svg").read_text()


def test_a_new_priority_restarts_the_planner_and_a_new_rate_does_not(cli):
    changes = ("--at", "1:xmem1.rate=1GB/s", "--at", "2:xmem2.priority=high")
    lines = cli("run", SMALL, *BRIEF, "--steps", 4, "--json", *changes).out.splitlines()
    records = [json.loads(line) for line in lines]
    assert [record["step"] for record in records if "changed" in record["reason"]] == [3]
    references = [record["sample"]["workloads"]["xmem1"] for record in records[1:3]]
    assert references[1]["llc_references_per_s"] < references[0]["llc_references_per_s"] / 2


def test_a_replay_starts_from_the_model_or_from_its_saved_plan(cli, tmp_path):
    log = planner_speed.write_log(tmp_path / "perf.csv", dcamodel.load(MIX), 5)
    (tmp_path / "plan.json").write_text(cli("plan", MIX, "--json").out)
    from_model = cli("run", MIX, "--replay", log, "--from-model", "--json").out
    from_plan = cli(
        "run", MIX, "--replay", log, "--from-plan", tmp_path / "plan.json", "--json"
    ).out
    assert from_model == from_plan and len(from_plan.splitlines()) == 6
    start = json.loads(from_plan.splitlines()[0])
    assert start["state"] == "seed" and not start["plan"]["workloads"][1]["ddio"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--yes"], "needs --live"),
        (["--live", "--replay", "x"], "not both"),
        (["--replay", "absent.csv"], "absent.csv: No such file"),
        (["--at", "soon"], "expected STEP:KEY=VALUE"),
        (["--at", "3:colour=red"], "unknown key 'colour'"),
        (["--at", "3:ddio_ways=4"], "only a workload's keys"),
        (["--interval", "0s"], "interval: must be at least"),
        (["--steps", "-1"], "steps: must not be negative"),
        (["--planner", "isolate", "--from-model"], "only A4"),
        (["--log", "/nonexistent/log"], "No such file"),
        (["--log", "/dev/full"], "/dev/full: No space left"),
        (["--plot", "/nonexistent/ways.png"], "ways.png: No such file"),
        (["--set", "xmem1.socket=1"], "on one socket"),
        (["--scale-down", "3"], "--scale-down: 3 does not divide"),
        (["--socket", "1"], "for --replay alone"),
        (["--replay", "x", "--seed", "1"], "for the simulator"),
        (["--planner", "iat", "--tune", "max_ddio_ways=1"], "max_ddio_ways: must be at least 2"),
    ],
)
def test_run_refuses_bad_arguments(cli, arguments, message):
    outcome = cli("run", SMALL, *arguments)
    assert outcome.status == 2 and message in outcome.err


def test_run_names_a_plan_that_it_cannot_start_from(cli, tmp_path):
    (tmp_path / "plan.json").write_text('{"ddio_mask": "0x700"}')
    outcome = cli("run", SMALL, "--from-plan", tmp_path / "plan.json")
    assert outcome.status == 2 and "plan.json: the plan is for other workloads" in outcome.err
