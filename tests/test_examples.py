"""Every example runs as a script, from any folder. The papers run in `sim/test_papers.py`."""

import runpy
import sys
from pathlib import Path

import pytest

from dcamodel import load, predict

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_script(name):
        monkeypatch.setattr(sys, "argv", [name])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run_script


@pytest.mark.parametrize(
    "name", sorted({path.name for path in EXAMPLES.glob("*.py")} - {"demo.py"})
)
def test_script(name, run):
    assert run(name).strip()


def test_the_demo_shows_the_measurement_of_the_recommended_ways(run):
    printed = run("demo.py")
    (marked,) = (line.split() for line in printed.splitlines() if "<- recommended" in line)
    assert f"Use {marked[0]} DDIO ways" in printed
    assert marked[:2] == ["4", "97.2%"]
    (advised,) = (line.split() for line in printed.splitlines() if "<- advised" in line)
    assert f"shrink the RX ring from 1024 to {advised[0]}" in printed
    assert advised[1] == "1.0%"


@pytest.mark.parametrize(
    "name", sorted(str(path.relative_to(EXAMPLES)) for path in EXAMPLES.rglob("*.toml"))
)
def test_scenario(name):
    assert predict(load(EXAMPLES / name)).converged
