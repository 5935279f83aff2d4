"""A mix for the fake Skylake host, and a live run of it in a process of its own."""

import json
import subprocess
import sys
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from tests.host import fake_xeon as fake

INTERVAL_S = 0.03
PATIENCE = 2000  # samples; a wait ends as soon as its condition holds
SCENARIO = f"""
[machine]
preset = "xeon-gold-6140"
[[workload]]
name = "router"
cores = "0-0"
rx_ring = 1024
packet_bytes = 1500
rate = "10 Gbps"
device = "{fake.NIC}"
[[workload]]
name = "backup"
kind = "storage"
priority = "low"
cores = "1-1"
block_bytes = "2 MiB"
queue_depth = 32
rate = "10 GB/s"
device = "{fake.SSD}"
"""
LAUNCHED = """
[[workload]]
name = "cache"
kind = "memory"
cores = "2-3"
working_set = "4 MiB"
rate = "1 GB/s"
"""
ON_FAKE_RESCTRL = (
    "from dcamodel.cli import host_options, main; from tests.host.fake_xeon import FakeHost; "
    "host_options.open_host = FakeHost; main.main()"
)


def first(items, condition):
    return next(item for item in islice(items, PATIENCE) if condition(item))


@contextmanager
def command(root, file, *flags):
    """`dcamodel run --live --yes` in a process of its own, and its decisions as they come."""
    arguments = ["run", file, "--live", "--yes", "--json", "--root", root, "--interval", "30ms"]
    with subprocess.Popen(
        [sys.executable, "-c", ON_FAKE_RESCTRL, *arguments, *flags],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process, map(json.loads, process.stdout)
        finally:
            process.kill()
