import json
from pathlib import Path

import pytest
from pytest import approx

from dcamodel import load
from dcamodel.spec.measurements import BUNDLED_TABLE
from tests.compare.hosts import ROUTER, level_of, memory_log, pcie_log, scenario_file

LOGS = Path(__file__).parents[2] / "examples" / "logs"
BACKLOG = {"queues.tx": 1500}


def test_predict_and_recommend_use_the_saved_file(cli, tmp_path):
    scenario, out = scenario_file(tmp_path / "s.toml", ROUTER), tmp_path / "host.json"
    true = ROUTER.replace(BACKLOG)
    logs = pcie_log(tmp_path / "p", true), memory_log(tmp_path / "m", true)
    outcome = cli("calibrate", scenario, "--trace", *logs, "--out", out)
    assert "router.queues.tx" in outcome.out
    predicted = cli("predict", scenario, "--calibration", out, "--json").json
    assert predicted["pcie_write_hit"]["estimate"] == approx(level_of(true)[1], abs=0.01)
    recommend = ("recommend", scenario, "--budget", "2GB/s", "--json")
    assert (
        cli(*recommend, "--calibration", out).json["ddio_ways"] > cli(*recommend).json["ddio_ways"]
    )
    assert cli("validate", scenario, "--calibration", out, "--trace", *logs).status == 0
    typed = ("predict", scenario, "--set", "queues.tx=16", "--json")
    assert cli(*typed, "--calibration", out).json == cli(*typed).json


def test_a_core_with_two_rings_is_fitted_over_both(cli, tmp_path):
    blind = ROUTER.replace(rx_ring=256, rings_per_core=2)
    scenario = scenario_file(tmp_path / "s.toml", blind)
    log = pcie_log(tmp_path / "p", blind.replace(pool_buffers=4096))
    result = cli("calibrate", scenario, "--trace", log, "--out", tmp_path / "c", "--json").json
    assert result["error_after"] < 0.02 < result["error_before"]
    pool = cli(
        "calibrate", scenario, "--trace", log, "--fit", "pool", "--out", tmp_path / "c", "--json"
    )
    assert pool.json["fitted"][0]["given"] == 512


def test_three_runs_give_a_leave_one_out_error(cli, tmp_path):
    runs = []
    for ring in (256, 512, 1024):
        blind = ROUTER.replace(rx_ring=ring)
        log = pcie_log(tmp_path / f"{ring}.csv", blind.replace(BACKLOG))
        runs.append(f"{scenario_file(tmp_path / f'{ring}.toml', blind)}={log}")
    result = cli("calibrate", "--run", *runs, "--fit", "tx", "--out", tmp_path / "c", "--json").json
    assert result["leave_one_out_error"] < 0.005 < result["error_before"]


def test_rows_of_a_table(cli, tmp_path):
    cases = ("shumem/8x512/100G", "shumem/8x1024/100G")
    table = ("--table", BUNDLED_TABLE)
    out = tmp_path / "c.json"
    result = cli("calibrate", *table, "--case", *cases, "--fit", "evenness", "--out", out, "--json")
    assert [run["name"] for run in result.json["runs"]] == list(cases)
    scored = cli("validate", *table, "--calibration", out, "--json").json
    assert {row["preset"] for row in scored["rows"]} == {"xeon-silver-4314"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "give a scenario"),
        (("--run", "s.toml"), "SCENARIO=LOG"),
        (("--table", BUNDLED_TABLE), "pick one machine's"),
        (("--table", BUNDLED_TABLE, "--case", "shumem/8x512/100"), "did you mean"),
        (("--table", BUNDLED_TABLE, "--out", "notes.txt"), "is not a calibration"),
    ],
)
def test_refusals_write_nothing(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    outcome = cli("calibrate", *arguments)
    assert outcome.status == 2
    assert cause in outcome.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("keeps_rings", [True, False], ids=["new", "released"])
def test_a_fitted_queue_shrinks_with_its_ring_so_the_old_log_fails(cli, tmp_path, keeps_rings):
    scenario, log, out = LOGS / "router.toml", LOGS / "pcie.csv", tmp_path / "host.json"
    router = load(scenario)
    fit = cli("calibrate", scenario, "--trace", log, "--fit", "tx", "--out", out, "--json").json
    changed = (
        scenario_file(tmp_path / "edited.toml", router.replace(tx_ring=128)),
        "--calibration",
        out,
    )
    if not keeps_rings:
        out.write_text(json.dumps(json.loads(out.read_text()) | {"rings": {}}))
        changed = scenario, "--calibration", out, "--set", "tx_ring=128"
    left = fit["fitted"][0]["value"] - (router.workloads[0].tx_slots - 128)
    typed = cli("predict", scenario, "--set", "tx_ring=128", "--set", f"queues.tx={left}", "--json")
    assert cli("predict", *changed, "--json").json == typed.json
    assert cli("validate", *changed, "--trace", log).status == 1


def test_a_loss_free_rate_comes_back_and_falls_with_the_ring(cli, tmp_path):
    scenario, out = scenario_file(tmp_path / "s.toml", ROUTER), tmp_path / "host.json"
    assert cli("calibrate", scenario, "--loss-free", "6Mpps", "--out", out).status == 0
    now, small = (
        cli("predict", scenario, "--calibration", out, "--rx-ring", ring, "--json").json
        for ring in (512, 64)
    )
    assert now["workloads"][0]["no_drop_packets_per_s"] == approx(6e6, rel=0.02)
    assert small["workloads"][0]["no_drop_packets_per_s"] < 5e6
