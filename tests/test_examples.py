"""Every example runs as a script, from any folder."""

import subprocess
import sys
from pathlib import Path

import pytest

from dcamodel import load, predict

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, folder):
    done = subprocess.run(
        [sys.executable, EXAMPLES / name], cwd=folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_script(name, tmp_path):
    assert run(name, tmp_path).strip()


@pytest.mark.parametrize(
    "name", sorted(str(path.relative_to(EXAMPLES)) for path in EXAMPLES.rglob("*.toml"))
)
def test_scenario(name):
    assert predict(load(EXAMPLES / name)).converged


def test_a_papers_script_prints_its_findings_and_draws_them(tmp_path):
    assert "published: they fall" in run("papers/wang.py", tmp_path)
    assert (tmp_path / "wang.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_shows_the_measurement_of_the_recommended_ways(tmp_path):
    printed = run("demo.py", tmp_path)
    (marked,) = (line.split() for line in printed.splitlines() if "<- recommended" in line)
    assert f"Use {marked[0]} DDIO ways" in printed
    assert marked[:2] == ["4", "97.2%"]
