"""The disk cache of compiled code, on a copy of jit.py with a kernel of two lines."""

import os
import shutil
import subprocess
import sys

import pytest

from dcamodel.sim.kernel import jit, streams
from dcamodel.spec.units import LINE_BYTES

CALLEE = "from jit import inlined\n@inlined\ndef value(): return {}\n"
CALLER = """
from callee import value
from jit import entry_point
@entry_point
def run(): return value()
print(run(), sum(run.stats.cache_hits.values()))
"""


@pytest.fixture
def run_kernel(tmp_path):
    shutil.copy(jit.__file__, tmp_path)
    (tmp_path / "caller.py").write_text(CALLER)

    def run(value, **environment):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        kept = {name: text for name, text in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        command = [sys.executable, "-B", tmp_path / "caller.py"]
        return subprocess.check_output(command, env=kept | environment, text=True).split()

    return run


def test_the_cache_is_used_until_a_callee_changes(run_kernel):
    assert [run_kernel(1), run_kernel(1), run_kernel(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_runs_where_no_cache_can_be_written(run_kernel, tmp_path):
    blocker = tmp_path / "__pycache__"
    blocker.write_text("a file, so that not even root can make a folder here")
    assert run_kernel(3, HOME=str(blocker), XDG_CACHE_HOME=str(blocker)) == ["3", "0"]


def test_the_kernel_has_the_projects_line_size():
    assert streams.LINE_BYTES == LINE_BYTES
