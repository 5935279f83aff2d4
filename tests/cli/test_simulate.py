import json
import sys

import pytest

import dcamodel
from dcamodel.cli import progress
from dcamodel.spec.scaling import scaled_down

SCENARIO = """
[machine]
preset = "xeon-gold-6140"
llc_sets = 2304
l2_sets = 64

[[workload]]
name = "router"
cores = 4
rx_ring = 128
packet_bytes = 1500
rate = "100 Gbps"
service = { cost = "100 ns" }

[[workload]]
name = "cache"
kind = "memory"
cores = 1
working_set = "128 KiB"
rate = "2 GB/s"
"""
QUICK = ("--packets", 2000, "--warmup-laps", 2)


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "scenario.toml"
    path.write_text(SCENARIO)
    return path


def test_json_is_the_librarys_result(cli, file):
    outcome = cli(
        "simulate", file, "--policy", "bip", "--layout", "strided", "--seed", 3, *QUICK, "--json"
    )
    expected = dcamodel.simulate(
        dcamodel.load(file), policy="bip", layout="strided", seed=3, packets=2000, warmup_laps=2
    )
    assert outcome.json == json.loads(json.dumps(expected.to_dict()))
    assert outcome.json["rx_evictions"]["consumed"] > 5
    assert outcome.json["workloads"][0]["timing"]["p99_latency_s"] > 100e-9


def test_sweeper_flag(cli, file):
    assert (
        cli("simulate", file, "--sweeper", *QUICK, "--json").json["rx_evictions"]["consumed"] == 0
    )


def test_the_table_has_a_column_for_each_workload(cli, file):
    out = cli("simulate", file, *QUICK).out
    assert out.split()[:4] == ["all", "workloads", "router", "cache"]
    assert "p99 latency" in out and "95% confidence" in out


def test_slice_flags_bring_data_nearer(cli, file):
    def access_s(*flags):
        workloads = cli("simulate", file, *QUICK, *flags, "--json").json["workloads"]
        return [workload["mean_access_s"] for workload in workloads]

    plain, near = access_s("--slice-latency"), access_s("--place-headers", "--isolate", "cache=4-6")
    assert near[0] < plain[0] and near[1] < plain[1]


@pytest.mark.parametrize("terminal", [False, True])
def test_a_long_run_shows_progress_on_standard_error(cli, file, monkeypatch, terminal):
    monkeypatch.setattr(progress, "QUIET_S", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    outcome = cli("simulate", file, *QUICK, "--json")
    assert "warming up" in outcome.err and ("\r" in outcome.err) == terminal
    assert outcome.json["runs"] == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--packets", -5), "--packets: must not be negative"),
        (("--duration", 5), "--duration: expected a time with a unit"),
        (("--policy", "fifo"), "dcamodel: --policy: unknown value 'fifo'"),
        (("--l2-policy", "duel"), "dcamodel: --l2-policy: unknown value"),
        (("--layout", "huge"), "dcamodel: --layout: unknown value"),
        (("--runs", 0), "dcamodel: --runs: must be between 1"),
        (("--duration", "0ms"), "dcamodel: --duration: must be above 0"),
        (("--duration", "1ms", "--packets", 5), "dcamodel: give either --packets or --duration"),
        (("--seed", -1), "dcamodel: seed: must be"),
        (("--isolate", "cache=x"), "--isolate: expected slices"),
        (("--max-memory", "100KiB"), "scenario.toml: too big to simulate"),
    ],
)
def test_bad_input_exits_2(cli, file, flags, message):
    outcome = cli("simulate", file, *flags)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_a_plan_and_a_smaller_scale_apply_before_the_run(cli, file, tmp_path):
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"ddio_mask": "0x7f0"}))
    planned = cli("simulate", file, *QUICK, "--json", "--plan", plan, "--scale-down", 2)
    by_hand, _ = scaled_down(dcamodel.load(file).replace(ddio_ways=7), 2)
    expected = dcamodel.simulate(by_hand, packets=2000, warmup_laps=2)
    assert json.loads(planned.out)["pcie_write_hit"] == expected.pcie_write_hit
    assert "2 times smaller" in planned.err
