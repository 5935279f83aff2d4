"""Memory Bandwidth Allocation: a group's step, and settling it by resctrl's counts of traffic.

A percentage is no share of anything. Each step acts like a cap on each core, of a size that differs
from part to part, so a limit in bytes gives only a first guess.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from dcamodel.base.errors import InputError
from dcamodel.base.units import format_bytes_per_s
from dcamodel.host import parts, resctrl
from dcamodel.host.inspect.topology import read_number
from dcamodel.host.kernel import Host
from dcamodel.spec.machine.dram import LOWEST_MBA_BYTES_PER_S
from dcamodel.spec.plan import Plan, WorkloadPlan

MIB = 1 << 20
USUAL_STEPS = range(10, 101, 10)
# For each core. The kernel's self-test measured 3 GB/s at 20% and 4 to 4.3 at 30%, on two Xeons.
_BYTES_PER_S_PER_POINT = 0.13e9
_SKYLAKE_ALIASES = (70, 80)  # which read back as 90
OVERSHOOT = 1.05  # of the limit, which is let pass
_IDLE = 0.1  # of the limit; an idle workload must not wake to find its limit gone
_JUDGED_INTERVALS = 2


def is_offered(host: Host) -> bool:
    return (resctrl.mount_of(host) / "info/MB").is_dir()


def require_offered(host: Host) -> None:
    if not is_offered(host):
        raise InputError(
            "bandwidth_limit: resctrl offers no Memory Bandwidth Allocation; it needs Skylake or "
            "later, and a kernel booted without rdt=!mba"
        )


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
    if resctrl.kernel_holds_limits(host):
        return max(1, round((workload.bandwidth_limit or 0.0) / MIB))
    return percent_for(workload, steps_of(host))


@dataclass
class Throttle:
    limit_bytes_per_s: float
    steps: Sequence[int]
    percent: int
    bytes_per_s: float | None = None  # as last measured
    counted: tuple[float, int] | None = None  # when, and the count then
    _below: float | None = None  # the traffic at the step below, if that was just left
    _gains: dict[int, float] = field(default_factory=dict)  # by step, what the next multiplies by

    def settle(self, bytes_per_s: float) -> None:
        """Up by a step, and down at a leap. A step that overshot waits until the load falls."""
        self.bytes_per_s, at = bytes_per_s, self.steps.index(self.percent)
        below, self._below, load = self._below, None, bytes_per_s / self.limit_bytes_per_s
        if load > OVERSHOOT and below:
            self.percent = self.steps[at - 1]
            self._gains[self.percent] = bytes_per_s / below
        elif load > OVERSHOOT:
            fitting = (step for step in self.steps if step * load <= self.percent)
            self.percent = max(fitting, default=self.steps[0])
        elif load > _IDLE and at + 1 < len(self.steps):
            gain = self._gains.get(self.percent, self.steps[at + 1] / self.percent)
            if load * gain <= 1:
                self.percent, self._below = self.steps[at + 1], bytes_per_s


class Throttles:
    def __init__(self, host: Host, interval_s: float, warn: Callable[[str], None]) -> None:
        self._host, self._span_s, self._warn = host, _JUDGED_INTERVALS * interval_s, warn
        self.by_workload: dict[str, Throttle] = {}

    def settled(self, plan: Plan) -> Plan:
        """The plan with the steps reached so far. A new limit starts from its first guess."""
        known, self.by_workload = self.by_workload, {}
        for own in plan.workloads:
            if (limit := own.bandwidth_limit) and not resctrl.kernel_holds_limits(self._host):
                throttle = known.get(own.name)
                if not throttle or throttle.limit_bytes_per_s != limit:
                    steps = steps_of(self._host)
                    throttle = Throttle(limit, steps, percent_for(own, steps))
                self.by_workload[own.name] = throttle
        percents = {name: throttle.percent for name, throttle in self.by_workload.items()}
        workloads = (replace(w, bandwidth_percent=percents.get(w.name)) for w in plan.workloads)
        return replace(plan, workloads=tuple(workloads))

    def adjust(self) -> bool:
        """Returns whether any step has changed."""
        changes = [self._adjust(name, throttle) for name, throttle in self.by_workload.items()]
        return any(changes)

    def _adjust(self, name: str, throttle: Throttle) -> bool:
        now_s, last, percent = time.monotonic(), throttle.counted, throttle.percent
        if last and now_s - last[0] < self._span_s:
            return False
        count = resctrl.GroupFolder(self._host, resctrl.group_name(name)).traffic_bytes()
        if count is None:
            throttle.counted = throttle.bytes_per_s = None
            self._warn(
                f"resctrl does not count {name}'s memory traffic, so its limit stays at a guess of "
                f"{percent}%; on Skylake, boot with rdt=cmt,mbmtotal,l3cat"
            )
            return False
        throttle.counted = now_s, count
        if last and count >= last[1]:
            throttle.settle(bytes_per_s := (count - last[1]) / (now_s - last[0]))
            if throttle.percent != percent:
                throttle.counted = None  # the next span starts under the new step
            elif bytes_per_s > OVERSHOOT * throttle.limit_bytes_per_s:
                limit = format_bytes_per_s(throttle.limit_bytes_per_s)
                self._warn(f"{name} exceeds its {limit} at MBA's lowest step; give it fewer cores")
        return throttle.percent != percent
