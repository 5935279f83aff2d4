import csv
import json
import shutil
from pathlib import Path

import pytest

RELEASED = Path(__file__).parents[1] / "released" / "checkpoints"
SWEEPS = {"router": "preset=6140,6438m", "mix": "ddio_ways=2,4", "constants": "rate=10G,20G"}


@pytest.fixture
def resume(cli, tmp_path):
    def call(name, *more):
        checkpoint = tmp_path / f"{name}.csv.partial"
        if not checkpoint.exists():
            shutil.copy(RELEASED / checkpoint.name, checkpoint)
        return cli(
            *("sweep", RELEASED / f"{name}.toml", "--vary", SWEEPS[name], "--simulate"),
            *("--packets", 2000, "--jobs", 1, "--out", tmp_path / f"{name}.csv", *more),
        )

    return call


@pytest.mark.parametrize("name", SWEEPS)
def test_a_checkpoint_of_format_1_resumes(resume, tmp_path, monkeypatch, name):
    monkeypatch.delattr("dcamodel.grids.simulating.simulate_row")  # every row is there already
    outcome = resume(name)
    assert outcome.status == 0, outcome.err
    stored = (RELEASED / f"{name}.csv.partial").read_text().splitlines()[1:]
    rows = csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines())
    assert [float(row["memory_write_bytes_per_s"]) for row in rows] == pytest.approx(
        [json.loads(line)[1][3] for line in stored], rel=1e-5
    )


@pytest.mark.parametrize(
    "change",
    [("--rx-ring", 64), ("--seed", 1), ("--set", "llc_sets=256"), ("--set", "queues.tx=9")],
    ids=str,
)
def test_a_checkpoint_of_format_1_is_refused_for_another_sweep(resume, tmp_path, change):
    outcome = resume("router", *change)
    assert outcome.status == 2
    assert "not the checkpoint of this sweep" in outcome.err
    name = "router.csv.partial"
    assert (tmp_path / name).read_bytes() == (RELEASED / name).read_bytes()


def test_a_newer_checkpoint_is_refused_by_its_version(resume, tmp_path):
    (tmp_path / "router.csv.partial").write_text('{"format_version": 3, "sweep": ""}\n')
    assert "format_version: expected the number 2" in resume("router").err
