import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcamodel import InputError, verify
from tests.compare.hosts import ROUTER, save, scenario_file
from validation.constructed_logs import memory_csv, pcie_csv

READINGS = Path(__file__).parents[2] / "examples" / "readings"
ADVICE = {
    "present": {"memory_bytes_per_s": 6e9, "workloads": [{"name": "router", "drop_rate": 0.01}]},
    "changes": [
        {
            "title": "<b>shrink the ring</b>",
            "undo": ["ethtool -G eth0 rx 512"],
            "memory_bytes_per_s": 1e9,
            "workloads": [{"name": "router", "drop_rate": 0, "p99_s": None}],
        }
    ],
}


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ({"drop_rate": 0.012}, {"drop_rate": 0.001}, "better"),
        ({"drop_rate": 0.012}, {"drop_rate": 0.011}, "same"),
        ({"drop_rate": 0}, {"drop_rate": 3e-6}, "same"),
        ({"drop_rate": 0.3}, {"drop_rate": 1}, "worse"),
        ({"drop_rate": 0.3}, {"drop_rate": 0.32}, "worse"),
        ({"drop_rate": 0, "p99": "1ms"}, {"drop_rate": 1e-4, "p99": "50us"}, "worse"),
        (
            {"p99": "1ms", "memory_bytes_per_s": 0},
            {"p99": "50us", "memory_bytes_per_s": 9e9},
            "better",
        ),
        (
            {"p99": "1ms", "memory_bytes_per_s": 6e9},
            {"p99": "1.05ms", "memory_bytes_per_s": 1e9},
            "better",
        ),
        ({"memory_bytes_per_s": 1e8}, {"memory_bytes_per_s": 1e6}, "same"),
        ({"throughput": "7 Mpps"}, {"throughput": "7.05 Mpps"}, "same"),
        ({"throughput": "7 Mpps"}, {"throughput": "70 Gbps"}, "worse"),
        ({"loss_free": "5 Mpps"}, {"loss_free": "6 Mpps"}, "better"),
        ({"drop_rate": 0.1, "rate": "8 Mpps"}, {"drop_rate": 0, "rate": "7.9 Mpps"}, "better"),
        (
            {"drop_rate": 0.1, "rate": "8 Mpps"},
            {"drop_rate": 0, "rate": "4 Mpps"},
            "not_comparable",
        ),
        ({"drop_rate": 0.1}, {"drop_rate": 0, "rate": "4 Mpps"}, "not_comparable"),
        ({"drop_rate": 0.1}, {"p99": "1ms"}, "not_comparable"),
        ({"p99": "1ms"}, {"p99": "50us", "drop_rate": 0.2}, "not_comparable"),
        (
            [{"drop_rate": x} for x in (0.001, 0.009)],
            [{"drop_rate": x} for x in (0, 0.004)],
            "same",
        ),
    ],
)
def test_verdicts(before, after, verdict):
    assert verify(ROUTER, before, after).verdict == verdict


READING = st.fixed_dictionaries(
    {"drop_rate": st.floats(0, 0.9), "memory_bytes_per_s": st.floats(0, 1e11)}
)


@given(READING, READING)
def test_swapping_the_sides_swaps_the_verdict(one, other):
    verdicts = {verify(ROUTER, one, other).verdict, verify(ROUTER, other, one).verdict}
    assert verdicts in ({"same"}, {"better", "worse"})


def test_logs_are_judged_by_their_hits_unless_the_load_differs(tmp_path):
    def log(writes_per_s, hit):
        return save(tmp_path / f"{writes_per_s}-{hit}", pcie_csv([(writes_per_s, hit, 0.9)] * 6))

    result = verify(ROUTER, log(1e8, 0.4), log(1e8, 0.9))
    assert result.verdict == "better"
    assert "Loss was not measured" in result.warnings[-1]
    assert verify(ROUTER, log(1e8, 0.4), log(1e8, 0.4)).verdict == "same"
    assert verify(ROUTER, log(1e8, 0.4), log(5e7, 0.9)).verdict == "not_comparable"


def test_a_log_and_a_measurement_make_one_side(tmp_path):
    much, little = (save(tmp_path / f"{mb}", memory_csv([(mb, mb)] * 6)) for mb in (4000, 100))
    result = verify(ROUTER, [much, {"drop_rate": 0}], [little, {"drop_rate": 0.01}])
    assert result.verdict == "worse"
    assert result.figures["memory_bytes_per_s"].verdict == "better"
    assert result.figures["memory_bytes_per_s"].before == pytest.approx(8e9, rel=0.01)


def test_a_log_may_come_through_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, "".join(memory_csv([(4000, 4000)] * 3)).encode())
    os.close(writing)
    assert verify(ROUTER, f"/dev/fd/{reading}", {"memory_bytes_per_s": 1e9}).verdict == "better"
    os.close(reading)


def test_a_folder_of_readings_gives_its_loss():
    result = verify(ROUTER, READINGS, {"drop_rate": 0})
    assert result.verdict == "better"
    assert result.figures["drop_rate"].before == pytest.approx(0.004)


@pytest.fixture
def command(cli, tmp_path):
    def call(before, after, *more):
        (tmp_path / "before.json").write_bytes(before)
        (tmp_path / "after.json").write_bytes(after)
        sides = ("--before", tmp_path / "before.json", "--after", tmp_path / "after.json")
        return cli("verify", scenario_file(tmp_path / "s.toml", ROUTER), *sides, *more)

    return call


def test_a_worse_host_gets_the_promise_and_the_undo(command, tmp_path):
    advice, page = save(tmp_path / "a.json", json.dumps(ADVICE)), tmp_path / "v.html"
    less, more = b'{"drop_rate": 0.01}', b'{"drop_rate": 0.05}'
    worse = command(less, more, "--advice", advice, "--report", page)
    assert worse.status == 1
    assert worse.out.startswith("Worse: loss went from 1% to 5%.")
    assert "1% to 0" in worse.said and "ethtool -G eth0 rx 512" in worse.out
    assert "&lt;b&gt;shrink" in page.read_text() and "ethtool -G" in page.read_text()
    better = command(more, less, "--advice", advice, "--json")
    assert (better.status, better.json["verdict"], better.json["undo"]) == (0, "better", [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_measurement_as_people_save_it(command, encoding):
    saved = '{\r\n"p99": "600 µs"\r\n}\r\n'.encode(encoding)
    assert command(saved, b'{"p99": "600 us"}', "--json").json["verdict"] == "same"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{"drop_rat": 0}', "did you mean 'drop_rate'"),
        (b'{"drop_rate": 7}', "drop_rate"),
        (b'{"drop_rate": NaN}', "drop_rate"),
        (b'{"drop_rate": 0', "not valid JSON"),
        (b'# after\n{"drop_rate": 0}', "one JSON object"),
        (b"{}", "has no figure"),
        (b"[1]", "expected a table"),
        (b"", "after.json"),
    ],
)
def test_bad_measurements(command, text, cause):
    outcome = command(b'{"drop_rate": 0}', text)
    assert outcome.status == 2
    assert cause in outcome.said and "after.json" in outcome.err


@pytest.mark.parametrize(
    ("advice", "cause"), [({"ddio_ways": 4}, "not the JSON of"), ({"changes": []}, "no change 2")]
)
def test_bad_advice(advice, cause):
    with pytest.raises(InputError, match=cause):
        verify(ROUTER, {"drop_rate": 0}, {"drop_rate": 0}, advice=advice, change=2)


def test_advice_to_change_nothing_does_not_stop_the_verdict():
    found = verify(ROUTER, {"drop_rate": 0}, {"drop_rate": 0.1}, advice={"changes": []})
    assert (found.verdict, found.change) == ("worse", None)
    assert "nothing was promised" in found.warnings[0]
