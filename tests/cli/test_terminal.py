"""Standard streams that are closed, full or not UTF-8."""

import json
import os
import shlex
import subprocess
import sys

import pytest

LOG = "1.0,S0,1,1000,,unc_m_cas_count.rd,9,100.00,,\n"
WARNED_LOG = LOG.replace("S0,1,", "")


def shell(arguments, log="", **environment):
    command = f"{shlex.quote(sys.executable)} -m dcamodel {arguments}"
    return subprocess.run(
        command, shell=True, input=log.encode(), capture_output=True, env=os.environ | environment
    )


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_a_warning_that_cannot_be_shown_leaves_the_result_whole(redirection):
    done = shell(f"counters --json {redirection}", WARNED_LOG)
    assert done.returncode == 0
    assert "all sockets" in json.loads(done.stdout)["warnings"][0]


def test_a_closed_standard_output_is_named():
    done = shell("counters >&-", LOG)
    assert (done.returncode, done.stderr) == (2, b"dcamodel: standard output: is closed\n")


def test_symbols_and_names_that_a_terminal_lacks_are_spelt_out(tmp_path):
    (log := tmp_path / "2×é.csv").write_text(LOG)
    done = shell(f"counters {log} {log}", PYTHONIOENCODING="ascii")
    assert done.returncode == 0
    assert rb"2x\xe9.csv" in done.stdout


def test_an_error_of_another_file_is_not_blamed_on_standard_output(cli, monkeypatch):
    def fail(*_, **__):
        raise OSError(27, "File too large")

    monkeypatch.setattr("dcamodel.cli.reading.counters.read_counters", fail)
    outcome = cli("counters", "log")
    assert (outcome.status, outcome.err) == (2, "dcamodel: [Errno 27] File too large\n")
