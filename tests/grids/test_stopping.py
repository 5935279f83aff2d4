"""What a sweep leaves behind when it is stopped."""

import os
import signal
import subprocess
import sys
import time

import pytest

from dcamodel import InputError
from dcamodel.base.files import atomic_write
from dcamodel.grids.workers import open_executor

BUSY_WORKER = """
import os, time
from dcamodel.grids.workers import open_executor
with open_executor(2, None) as pool:
    pool.submit(os.getpid).result()
    busy = pool.submit(time.sleep, 60)
    print("ready", flush=True)
    busy.result()
"""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_workers_end_with_their_parent(stop):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", BUSY_WORKER], **pipes) as parent:
        assert parent.stdout.readline() == b"ready\n"
        parent.send_signal(stop)
        parent.communicate(timeout=30)  # the workers hold the pipe open for as long as they live


def test_a_killed_worker_is_explained():
    with pytest.raises(InputError, match="same command resumes"), open_executor(2, None) as pool:
        pool.submit(os._exit, 1).result()


def test_sigterm_leaves_no_draft(cli, tmp_path, monkeypatch):
    def terminated(*_, **__):
        assert list(tmp_path.iterdir())
        assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)
        time.sleep(5)

    monkeypatch.setattr("dcamodel.grids.simulating.sweep_simulations", terminated)
    with pytest.raises(SystemExit, match="143"):
        cli(
            *("sweep", "--cpu", "6140", "--cores", 1, "--rx-ring", 64, "--packet", 64),
            *("--rate", "1G", "--vary", "cores=1,2", "--simulate", "--jobs", 1),
            *("--out", tmp_path / "grid.csv"),
        )
    assert not list(tmp_path.iterdir())


def test_an_abandoned_draft_is_removed_and_a_live_one_is_not(tmp_path):
    (tmp_path / ".g[1].csv.0123abcd.tmp").write_text("left by a kill")
    with atomic_write(tmp_path / "g[1].csv") as slow:
        slow.write(b"slow")
        slow.flush()
        with atomic_write(tmp_path / "g[1].csv") as quick:
            quick.write(b"quick")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("g[1].csv", "slow")]
