"""What holds for every command, and for the package as a whole."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

import dcamodel
from dcamodel.cli.main import JOBS
from tests.scenarios import ROUTER_FLAGS

HEAVY = {"numba", "numpy", "matplotlib", "scipy", "pandas"}


def modules_after(code):
    script = f"{code}\nimport sys; print(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stderr.split())


def test_the_import_and_a_recommendation_load_nothing_heavy():
    assert not HEAVY & modules_after("import dcamodel")
    arguments = ["recommend", *ROUTER_FLAGS, "--budget", "1GB/s"]
    loaded = modules_after(f"from dcamodel.cli.main import run; run({arguments})")
    assert "dcamodel.model.fixed_point" in loaded
    assert HEAVY & loaded == {"numpy"}


def test_every_public_name_resolves():
    assert {"load", "predict", "recommend", "simulate", "sweep"} <= set(dcamodel.__all__)
    assert all(callable(getattr(dcamodel, name)) for name in dcamodel.__all__)


@pytest.mark.parametrize("command", [name for job in JOBS.values() for name in job])
def test_help_has_an_example(cli, command):
    outcome = cli(command, "--help")
    assert outcome.status == 0
    assert f"dcamodel {command}" in " ".join(outcome.out.partition("Example")[2].split())
    assert "\x1b" not in outcome.out


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_no_color_on_a_terminal(no_color, coloured):
    screen, terminal = pty.openpty()
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    command = [sys.executable, "-m", "dcamodel", "presets", "--help"]
    subprocess.run(command, stdout=terminal, env=environment, check=True)
    shown = os.read(screen, 1 << 16)
    os.close(screen), os.close(terminal)
    assert (b"\x1b[36m" in shown) == coloured


def test_a_closed_pipe_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "dcamodel", "predict", *ROUTER_FLAGS]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_full_disk_is_an_error_without_a_traceback():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "dcamodel", "presets"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (
        2,
        b"dcamodel: standard output: No space left on device\n",
    )
