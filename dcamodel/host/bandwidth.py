"""Memory Bandwidth Allocation: resctrl's MB lines, and the counts that show what they did.

A percentage is no share of anything. Each step acts like a cap on each core, of a size that differs
from part to part, so a limit in bytes gives only a first guess.
"""

import re
from collections.abc import Mapping, Sequence

from dcamodel.base.errors import InputError
from dcamodel.host import parts, resctrl
from dcamodel.host.inspect.topology import read_attribute, read_number
from dcamodel.host.kernel import Host
from dcamodel.spec.machine.dram import LOWEST_MBA_BYTES_PER_S
from dcamodel.spec.plan import WorkloadPlan

MIB = 1 << 20
USUAL_STEPS = range(10, 101, 10)
# For each core. The kernel's self-test measured 3 GB/s at 20% and 4 to 4.3 at 30%, on two Xeons.
_BYTES_PER_S_PER_POINT = 0.13e9
_SKYLAKE_ALIASES = (70, 80)  # which read back as 90
_UNLIMITED_MIB_PER_S = 2**32 - 1


def is_offered(host: Host) -> bool:
    return (resctrl.mount_of(host) / "info/MB").is_dir()


def require_offered(host: Host) -> None:
    if not is_offered(host):
        raise InputError(
            "bandwidth_limit: resctrl offers no Memory Bandwidth Allocation; it needs Skylake or "
            "later, and a kernel booted without rdt=!mba"
        )


def kernel_holds_limits(host: Host) -> bool:
    """Mounted with mba_MBps, an MB line is in MiB/s, and the kernel does the settling."""
    mounts = read_attribute(host.root / "proc/mounts") or ""
    return bool(re.search(r" resctrl \S*\bmba_MBps\b", mounts))


def unlimited(host: Host) -> int:
    return _UNLIMITED_MIB_PER_S if kernel_holds_limits(host) else 100


def steps_of(host: Host) -> list[int]:
    """The percentages that this host takes as they are."""
    info = resctrl.mount_of(host) / "info/MB"
    least = read_number(info / "min_bandwidth") or USUAL_STEPS.start
    steps = {*range(least, 100, read_number(info / "bandwidth_gran") or USUAL_STEPS.step), 100}
    return sorted(steps - {*_SKYLAKE_ALIASES} if host.topology.model == parts.SKYLAKE else steps)


def percent_for(workload: WorkloadPlan, steps: Sequence[int] = USUAL_STEPS) -> int:
    """The step that the plan gives, or else the highest that should keep within its limit."""
    if (most := workload.bandwidth_percent) is None:
        cores = len(workload.cpus or ()) or workload.cores or 1
        above_lowest = (workload.bandwidth_limit or 0.0) / cores - LOWEST_MBA_BYTES_PER_S
        most = USUAL_STEPS.start + int(above_lowest / _BYTES_PER_S_PER_POINT)
    return max((step for step in steps if step <= most), default=steps[0])


def value_for(host: Host, workload: WorkloadPlan) -> int:
    if kernel_holds_limits(host):
        return max(1, round((workload.bandwidth_limit or 0.0) / MIB))
    return percent_for(workload, steps_of(host))


def read_throttles(host: Host, group: str) -> dict[int, int]:
    """A group's MB value in each domain where it is limited."""
    values, most = resctrl.read_schemata(host, group, "MB", 10).get("MB", {}), unlimited(host)
    return {domain: value for domain, value in values.items() if value < most}


def format_line(values: Mapping[int, int]) -> str:
    return "MB:" + ";".join(f"{domain}={value}" for domain, value in sorted(values.items()))


def traffic_bytes(host: Host, group: str) -> int | None:
    """What a group's cores have moved to and from memory. None if resctrl does not count it."""
    paths = (resctrl.mount_of(host) / group).glob("mon_data/mon_L3_*/mbm_total_bytes")
    counts = [read_number(path) for path in paths]  # which may say "Unavailable"
    return sum(filter(None, counts)) if counts and None not in counts else None
