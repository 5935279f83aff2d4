"""The disk cache of compiled code, on a copy of jit.py with a kernel of two lines."""

import os
import shutil
import subprocess
import sys

import pytest

from dcamodel.base.units import LINE_BYTES
from dcamodel.sim.kernel import jit, streams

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

    def run(value, first="", **environment):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        if not (tmp_path / "caller.py").exists():
            (tmp_path / "caller.py").write_text(first + CALLER)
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


def test_a_damaged_cache_is_compiled_again_and_mended(run_kernel, tmp_path):
    run_kernel(1)
    (index,), (code,) = (tmp_path.glob(f"__pycache__/*.{kind}") for kind in ("nbi", "nbc"))
    index.write_bytes(b"")
    assert run_kernel(1) == ["1", "0"]
    intact = code.read_bytes()
    code.write_bytes(intact[:200] + bytes(500) + intact[700:])
    assert [run_kernel(1), run_kernel(1)] == [["1", "0"], ["1", "1"]]


def test_runs_on_a_full_disk_and_without_numbas_private_option(run_kernel):
    first = """
import resource
from numba.core.registry import cpu_target
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
delattr(next(kind for kind in cpu_target.options.__mro__ if "_nrt" in vars(kind)), "_nrt")
cpu_target.options.finalize = lambda self, flags, options: flags.inherit_if_not_set("nrt", True)
"""
    assert run_kernel(4, first) == ["4", "0"]


def test_the_kernel_has_the_projects_line_size():
    assert streams.LINE_BYTES == LINE_BYTES
