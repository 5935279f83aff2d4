import json

import pytest

from dcamodel import predict
from dcamodel.model.results.types import METRICS
from tests.scenarios import ROUTER_FLAGS, ROUTER_TOML, router


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "router.toml"
    path.write_text(ROUTER_TOML)
    return path


def test_predict_prints_one_object_a_file_in_order(cli, file, tmp_path):
    receiver = tmp_path / "receiver.toml"
    receiver.write_text(ROUTER_TOML + 'mode = "receive"\n')
    first, second = map(json.loads, cli("predict", file, receiver, "--json").out.splitlines())
    assert (first["converged"], first["warnings"]) == (True, [])
    for metric in METRICS:
        assert list(first[metric]) == ["estimate", "low", "high", "lru", "bip"]
        assert first["workloads"][0][metric] == first[metric]
    assert first["workloads"][0]["name"] == "router"
    assert first["workloads"][0]["llc_miss"].keys() == first["pcie_write_hit"].keys()
    assert second["pcie_read_hit"] is None


@pytest.mark.parametrize(
    ("flags", "changes"),
    [
        (("--ddio-ways", "4", "--touch", "all"), {"ddio_ways": 4, "touch": "all"}),
        (("--packet", "64:7,576:4,1500:1"), {"packet_bytes": "imix"}),
        (("--set", "queues.rx=[1,2,3,400]"), {"queues.rx": [1, 2, 3, 400]}),
        (("--sweeper",), {"sweeper": True}),
        (("--dma",), {"ddio_ways": 0}),
        (("--ideal-ddio",), {"ideal_ddio": True}),
    ],
)
def test_flags_change_a_files_keys(cli, file, flags, changes):
    printed = cli("predict", file, *flags, "--json").json["memory_write_bytes_per_s"]
    assert printed == pytest.approx(vars(predict(router(changes)).memory_write_bytes_per_s))


def test_flags_stand_in_for_a_file(cli, file):
    assert cli("predict", *ROUTER_FLAGS).out == cli("predict", file).out
    assert "PCIe write hit" in cli("predict", file).out


def test_warnings_stay_out_of_the_json(cli, file):
    outcome = cli("predict", file, "--cpu", "xeon-platinum-8570", "--json")
    assert "unvalidated" in outcome.json["warnings"][0]
    assert "warning: xeon-platinum-8570 is unvalidated" in outcome.err


def test_recommend(cli):
    outcome = cli("recommend", *ROUTER_FLAGS, "--budget", "2GB/s", "--json")
    assert outcome.status == 0
    assert [outcome.json[key] for key in ("feasible", "ddio_ways", "ddio_mask")] == [
        True,
        4,
        "0x780",
    ]
    assert {"rx_ring", "ddio_ways", "feasible"} <= outcome.json["options"][0].keys()


def test_no_fit_is_exit_3_with_the_best_on_offer(cli, file):
    outcome = cli("recommend", file, "--budget", "1MB/s")
    assert outcome.status == 3
    assert "The best on offer is" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("predict",), "give a scenario file"),
        (("predict", "missing.toml"), "missing.toml: No such file"),
        (("predict", *ROUTER_FLAGS[:-2]), "rate: is required"),
        (("predict", *ROUTER_FLAGS, "--ddio-ways", "-1"), "ddio_ways: must not be negative"),
        (("predict", *ROUTER_FLAGS, "--set", "mode"), "expected KEY=VALUE"),
        (("predict", *ROUTER_FLAGS, "--plot", "out.txt"), ".png"),
        (("recommend", *ROUTER_FLAGS, "--budget", "nan"), "budget: expected"),
        (("recommend", *ROUTER_FLAGS, "--budgte", "1"), "--budget"),
    ],
)
def test_bad_input_is_exit_2_with_the_cause(cli, arguments, cause):
    outcome = cli(*arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err


def test_presets(cli):
    assert "xeon-gold-6140" in cli("presets").out
    assert {"preset", "validation"} <= cli("presets", "--json").json["presets"][0].keys()


def test_several_files_are_set_side_by_side_with_their_differences(cli, file, tmp_path):
    small = tmp_path / "small.toml"
    small.write_text(ROUTER_TOML.replace("1024", "256"))
    done = cli("predict", file, small)
    assert done.said.startswith(f"{small} sends the least to memory")
    lines = done.out.splitlines()
    assert "(-" in next(line for line in lines if line.startswith("memory traffic"))
    assert [line.split() for line in lines[-3::2]] == [
        ["differs", "in", str(file), str(small)],
        ["rx_ring", "1024", "256"],
    ]


def test_a_prediction_opens_with_the_answer_and_shows_each_pool(cli):
    out = cli("predict", *ROUTER_FLAGS, "--stack", "kernel", "--driver", "ice").out
    assert out.startswith("About ")
    assert {"pages", "user"} <= {line.split(" ")[0] for line in out.splitlines()}


def test_predict_takes_a_plan(cli, file, tmp_path):
    plan = tmp_path / "plan.json"
    plan.write_text(cli("recommend", file, "--budget", "2GB/s", "--json").out)
    ways = json.loads(plan.read_text())["ddio_ways"]
    assert cli("predict", file, "--plan", plan).out == cli("predict", file, "--ddio-ways", ways).out
