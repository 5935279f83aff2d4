import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcamodel import InputError, load, tune
from tests.scenarios import router
from validation import outcomes

RINGS = {"rx_ring": [256, 512, 1024, 2048, 4096]}
LOSSY = router({"observed.drop_rate": 0.004, "observed.busy": 0.6})
DISK = load(Path(__file__).parents[2] / "examples" / "trials" / "fio.toml")


def pausing(keys):
    return {"drop_rate": max(0, 1600 - keys["rx_ring"]) / 144_000}


def recorded(trial):
    def call(keys):
        call.asked.append(keys)
        return trial(keys)

    call.asked = []
    return call


def test_it_stops_once_nothing_is_lost():
    trial = recorded(pausing)
    tuning = tune(LOSSY, trial, RINGS, trials=5)
    assert tuning.best["rx_ring"] >= 2048
    assert (tuning.stopped, len(trial.asked)) == ("no_gain", 1)
    assert [each["keys"] for each in tuning.to_dict()["trials"]] == trial.asked


def test_a_tie_keeps_the_present_setting():
    tuning = tune(LOSSY, lambda keys: {"drop_rate": 0.0038}, RINGS, trials=1)
    assert (tuning.best, tuning.changed) == ({"rx_ring": 1024}, False)
    assert str(tuning).startswith("Keep the present setting")


@pytest.mark.parametrize("name", ["nicmem/lb-ring", "xdp/redirect/cores=5", "iat/no-drop-64B"])
def test_two_trials_reach_the_best_of_a_measured_sweep(name):
    (sweep,) = (each for each in outcomes.sweeps() if each.name == name)
    start = next(p for p in sweep.points if p["keys"]["rx_ring"] == 512)
    choices = {"rx_ring": [point["keys"]["rx_ring"] for point in sweep.points]}
    scenario = sweep.scenario_at(start)
    best = tune(scenario, lambda keys: sweep.reading(sweep.nearest(start, keys)), choices, 2).best
    end = sweep.nearest(start, best)
    assert sweep.is_better(end, start)
    assert not any(sweep.is_better(point, end) for point in sweep.points)


@settings(max_examples=10)
@given(st.lists(st.floats(1e6, 1e10), min_size=4, max_size=4), st.integers(1, 5))
def test_whatever_a_host_does_the_winner_was_measured_and_is_no_worse(rates, trials):
    carried = dict(zip((4, 8, 16, 64), rates, strict=True))
    trial = recorded(lambda keys: {"throughput": f"{carried[keys['queue_depth']]} B/s"})
    best = tune(DISK, trial, {"queue_depth": [4, 8, 64]}, trials).best
    depths = [keys["queue_depth"] for keys in trial.asked]
    assert depths[0] == 16  # nothing was observed, so the present setting comes first
    assert len(set(depths)) == len(depths) <= trials
    assert carried[best["queue_depth"]] >= max(carried[16], *(carried[d] / 1.03 for d in depths))


def test_the_present_setting_is_given_whole_to_its_trial():
    trial = recorded(lambda keys: {"drop_rate": 0})
    host = router({"queues.tx": 32}, tx_ring=512)
    tune(host, trial, {"queues.tx": [8], "tx_ring": [256], "ddio_ways": [4]}, trials=1)
    assert trial.asked == [{"queues.tx": 32, "tx_ring": 512, "ddio_ways": 2}]


def test_a_trial_under_another_load_cannot_win():
    tuning = tune(LOSSY, lambda keys: {"drop_rate": 0, "rate": "1 Mpps"}, RINGS, trials=1)
    assert not tuning.changed
    assert "another load" in tuning.warnings[0]


def test_a_healthy_host_is_tuned_for_traffic_but_never_into_loss():
    def host(keys):
        lost = 0.001 if keys["rx_ring"] < 512 else 0
        return {"drop_rate": lost, "memory_bytes_per_s": keys["rx_ring"] * 6e6}

    choices = {"rx_ring": [256, 512, 1024]}
    tuning = tune(router({"observed.drop_rate": 0}), host, choices, trials=4)
    assert tuning.best == {"rx_ring": 512}


def test_a_requirement_outranks_traffic():
    def host(keys):
        depth = keys["queue_depth"]
        return {"p99": f"{100 + math.log2(depth)} us", "memory_bytes_per_s": 64e9 / depth}

    assert tune(DISK, host, {"queue_depth": [4, 64]}).best == {"queue_depth": 64}
    assert tune(DISK, host, {"queue_depth": [4, 64]}, max_p99="105 us").best["queue_depth"] < 64
    assert not tune(DISK, host, {"queue_depth": [4, 64]}, max_p99="50 us").feasible


def test_without_choices_it_turns_the_knobs_of_recommend():
    trial = recorded(pausing)
    tuning = tune(LOSSY, trial, trials=1, keep="ddio_ways", stall="100 us")
    assert tuning.best["rx_ring"] >= 2048
    assert "ddio_ways" not in trial.asked[0]
    assert LOSSY.replace(tuning.best).workloads[0].rx_ring == tuning.best["rx_ring"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"choices": {"rx_rng": [256]}}, "did you mean 'rx_ring'"),
        ({"choices": {"rx_ring": [-4]}}, "rx_ring"),
        ({"choices": {"ddio_ways": [40]}}, "ddio_ways"),
        ({"choices": {"rate": ["1G"]}}, "no setting"),
        ({"choices": RINGS, "trials": -1}, "trials"),
        ({"choices": RINGS, "budgt": "1G"}, "did you mean 'budget'"),
        ({"choices": RINGS, "keep": "cores"}, "--vary replaces"),
        ({"choices": RINGS, "trial": lambda keys: None}, "trial 1 .*expected a table"),
        ({"choices": RINGS, "trial": lambda keys: {"busy": 1}}, "trial 1 .*a figure to judge by"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(InputError, match=cause):
        tune(LOSSY, **{"trial": pausing} | arguments)
