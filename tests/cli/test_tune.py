import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dcamodel import load
from dcamodel.compare.outcomes import figures_of
from dcamodel.spec.calibration import load_calibration
from dcamodel.spec.observed import parse_measurement
from dcamodel.spec.writing import toml_text
from dcamodel.trials.command import run_trial
from dcamodel.trials.result import Tuning
from tests.scenarios import router

EXAMPLES = Path(__file__).parents[2] / "examples" / "trials"
RINGS = ("--vary", "rx_ring=512,2048,4096")
STILL_LOSSY = """echo chatter; cat >> asked; echo '{"drop_rate": 0.001, "p99": "90 us"}'"""


@pytest.fixture
def tune(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mix = router(name="=a,b", packet_bytes="imix", cores="2-5")
    mix = mix.with_workload(name="cache", kind="memory", cores=1, working_set="1M", rate=1e9)
    Path("s.toml").write_text(toml_text(mix.replace({"observed.drop_rate": 0.004}).to_dict()))
    return lambda trial, *more: cli("tune", "s.toml", "--trial", trial, *more)


def test_what_it_leaves_behind_is_read_by_the_other_commands(tune, cli):
    done = tune(STILL_LOSSY, "--vary", "rx_ring=2048", "--json")
    assert (done.status, done.json["best"]) == (0, {"rx_ring": 2048})
    assert "Trial 1 of at most 3: rx_ring = 2048\n  loss 0.1%, p99 latency 90 us" in done.err
    assert {path.name for path in Path("tuning").iterdir()} == {
        "trials.csv",
        "tuned.toml",
        "report.html",
    }
    assert "data:image/png" in Path("tuning/report.html").read_text()
    flow = load("tuning/tuned.toml").workloads[0]
    assert (flow.rx_ring, flow.observed.drop_rate) == (2048, 0.001) and flow.service
    scored = cli("validate", "--table", "tuning/trials.csv", "--json")
    assert [row["drop_rate"]["measured"] for row in scored.json["rows"]] == [0.004, 0.001]
    assert scored.json["warnings"] == []
    assert cli("calibrate", "--table", "tuning/trials.csv", "--out", "host.json").status == 0
    assert cli("predict", "s.toml", "--calibration", "host.json").status == 0
    beside = cli("calibrate", "s.toml", "--table", "tuning/trials.csv", "--out", "again.json")
    assert "scenario is not used" in beside.err
    assert load_calibration("again.json").workloads == load_calibration("host.json").workloads


def test_a_failed_search_keeps_its_trials_and_resumes(tune, monkeypatch):
    monkeypatch.setattr(Tuning, "compared", {})  # spares the plot
    failed = tune(f"test -e asked && exit 7; {STILL_LOSSY}", *RINGS)
    assert failed.status == 2
    assert "trial 2 (rx_ring = " in failed.err and "exit status 7" in failed.err
    assert "trial 1" in Path("tuning/trials.csv").read_text()
    resumed = tune(STILL_LOSSY, *RINGS, "--trials", 2, "--json")
    asked = [json.loads(line) for line in Path("asked").read_text().splitlines()]
    assert [each["keys"] for each in resumed.json["trials"]] == asked and len(asked) == 2
    tune(STILL_LOSSY, *RINGS, "--trials", 0)
    (earlier,) = Path("tuning").glob("trials-*.csv")
    assert "trial 2" in earlier.read_text()


@pytest.mark.parametrize(
    ("trial", "cause"),
    [
        ("no-such-program", "exit status 127"),
        ("kill -9 $$", "signal 9"),
        ("true", "printed nothing"),
        ("echo all went well", "printed 'all went well'"),
        ("printf '\\377\\376\\0'", "not a measurement"),
        ("""echo '{"drop_rate": 12}'""", "drop_rate"),
        ("yes", "without end"),
    ],
)
def test_a_trial_that_goes_wrong(tune, trial, cause):
    outcome = tune(trial, *RINGS)
    assert outcome.status == 2
    assert "trial 1" in outcome.err and cause in outcome.said


def test_a_trial_that_hangs_is_stopped_with_its_children(tune):
    outcome = tune("sleep 600 & echo $! > child; wait", *RINGS, "--timeout", "0.3 s")
    assert outcome.status == 2 and "--timeout" in outcome.err
    files = Path("/proc", Path("child").read_text().strip(), "fd")
    assert not files.exists() or not any(files.iterdir())  # it has ended, though none may reap it


def test_the_children_of_a_stopped_trial_get_time_to_clean_up(tune):
    child = "trap 'sleep 0.2; touch cleaned; exit' TERM; sleep 600 & wait"
    assert tune(f"({child}) & wait", *RINGS, "--timeout", "0.5 s").status == 2
    assert Path("cleaned").exists()


def has_namespaces():
    probe = ["unshare", "--map-root-user", "--net", "ip", "link", "add", "type", "veth"]
    return shutil.which("unshare") and not subprocess.run(probe, capture_output=True).returncode


@pytest.mark.parametrize(
    ("name", "flags", "keys", "figure"),
    [
        ("testpmd", "", {"rx_ring": 256}, "throughput"),
        ("fio", "--size 1m --cached", {"queue_depth": 4}, "p99"),
        ("udp", "", {"queues.software": 2}, "drop_rate"),
    ],
)
def test_each_script_measures_with_its_real_program(
    name, flags, keys, figure, tmp_path, monkeypatch
):
    if not (has_namespaces() if name == "udp" else shutil.which(name.replace("test", "dpdk-test"))):
        pytest.skip(f"needs what {name}.py runs")
    monkeypatch.chdir(tmp_path)
    command = f"{shlex.join([sys.executable, str(EXAMPLES / f'{name}.py')])} --seconds 0.2 {flags}"
    (user,) = load(EXAMPLES / f"{name}.toml").replace(keys).workloads
    assert figures_of(parse_measurement(run_trial(command, 60, keys)), user)[figure] > 0
