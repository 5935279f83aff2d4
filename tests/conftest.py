import json
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from dcamodel.cli.main import run

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does, before NumPy loads
# A shell's background job ignores SIGINT, and so would every process that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hypothesis also draws the constants of whichever of our modules are loaded, so a test's examples
# would depend on the tests that ran before it.
providers._get_local_constants = lambda: providers._local_constants

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Third-party logs and tools that may not be redistributed, kept beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the ../shared folder beside the checkout")
    return SHARED


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def said(self):
        """Both streams as one line, so that a phrase is found wherever it was wrapped."""
        return " ".join(f"{self.out} {self.err}".split())


@pytest.fixture
def cli(capsys):
    """Run a command line in this process: `cli("predict", path, "--json").json`."""

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return call
