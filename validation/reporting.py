"""What the reports share: their files, their tables, and measuring a fresh process."""

import os
import platform
import re
import subprocess
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

REPORTS = Path(__file__).parent / "reports"
STEP_TARGET_SHARE = 1 / 1000  # of its interval, for any planner's step


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def format_fraction(share: float) -> str:
    return f"1/{1 / share:,.0f}"


def write_report(name: str, text: str) -> None:
    (REPORTS / f"{name}.md").write_text(text, "utf-8")
    print(text)


def describe_host() -> str:
    name = re.search(r"model name\s*: (.*)", cpus := Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))}{' virtual' if 'hypervisor' in cpus else ''}"
    return (
        f"{cores} cores of {name[1] if name else platform.machine()}, "
        f"Python {platform.python_version()}"
    )


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def cost_of(
    command: Sequence[str], output: Path | None = None, status: int = 0, **environment: str
) -> Cost:
    """Run a command to its end. Linux counts the peak from the fork, so keep the caller small."""
    start_s = time.perf_counter()
    with (output or Path(os.devnull)).open("wb") as file:
        process = subprocess.Popen(
            command, stdout=file, stderr=subprocess.DEVNULL, env=os.environ | environment
        )
        _, wait_status, usage = os.wait4(process.pid, 0)
    wall_s = time.perf_counter() - start_s
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode != status:
        raise SystemExit(f"{' '.join(command)} exited with {process.returncode}")
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
