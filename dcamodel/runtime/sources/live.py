"""A real host as a source: counters from its tools, and plans set through the journal."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from dcamodel.base.errors import InputError, located
from dcamodel.base.files import StrPath
from dcamodel.control.iat.planner import Iat
from dcamodel.control.inputs import Geometry, Sample, Tenant, tenants_of
from dcamodel.control.step import Planner
from dcamodel.host import counters, ddio, parts
from dcamodel.host.bandwidth import Throttles
from dcamodel.host.change import changes, placement, records
from dcamodel.host.change.changes import Tenure
from dcamodel.host.change.checks import Permissions, ports_to_turn_off
from dcamodel.host.inspect import cgroups, devices
from dcamodel.host.kernel import Host, host_at
from dcamodel.runtime.loop import Baseline, Gap, declared_plan, host_sample
from dcamodel.runtime.outcome import COMPARED_SAMPLES, mean_sample
from dcamodel.runtime.sources.counters import Arrival, Feed, planner_sample, require_cpu_lists
from dcamodel.runtime.sources.nics import Losses
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS
from dcamodel.spec.plan import Plan, WorkloadPlan
from dcamodel.spec.scenario import Scenario
from dcamodel.traces.text.streams import Warn

INTERVAL_S = 1.0
STALE_INTERVALS = 2.5  # PCM's samples can take a quarter longer than asked, and are out of step
OVERLAP_ALLOWED = 0.1  # the part of an interval that may predate the last change of plan
REPORT_STEPS = 15  # between looks for drift, and metrics, unless something happens
_STOP_POLL_S = 0.25  # a signal's handler does not end a wait
LEAST_SILENCE_S = 2.0  # a tool can take this long to start, however short its interval


@dataclass(frozen=True, kw_only=True)
class Live:
    """Tells `run` to control this host. Without `yes`, it reads the counters and sets nothing."""

    yes: bool = False
    root: StrPath | Host = "/"
    allow_unverified: bool = False
    unprotect: Sequence[str] = ()


class LiveSource:
    """Owns the host until it is closed. It refuses at once what would stop the run midway."""

    def __init__(
        self,
        live: Live,
        scenario: Scenario,
        planner: Planner[Any],
        interval_s: float | None,
        stopping: Callable[[], bool],
        warn: Warn,
    ) -> None:
        self.host, self.interval_s = host_at(live.root), interval_s or INTERVAL_S
        self.scenario, self._yes, self._stopping, self._warn = scenario, live.yes, stopping, warn
        self._permissions = Permissions(live.allow_unverified, live.unprotect)
        parts.require_xeon(self.host.topology)
        if type(planner) is Iat:  # its baselines leave DDIO as it is
            resize = planner.geometry.plan((), planner.settings.min_ddio_ways)
            for warning in changes.preview_plan(self.host, resize, self._permissions).warnings:
                warn(warning)
        needs_ddio = planner.needs_ddio_counters(tenants_of(scenario))
        tools = counters.choose_tools(self.host, needs_ddio=needs_ddio)
        self._commands = tools.commands(self.interval_s)  # the first sets the pace
        if not live.yes:
            warn("dry run: no plan is set, so the counters will not answer to it; add --yes")
        self._placed = self._seen = on_host(self.host, scenario)
        require_cpu_lists(self._placed)
        self._cleanup = ExitStack()
        self._feeds: list[Feed] = []
        self.tenure: Tenure | None = None  # once it writes
        self._plan: Plan | None = None  # the last that was written
        self.throttles = Throttles(self.host, self.interval_s, warn)
        self._losses = Losses(self.host.root, warn)
        self._astray: set[str] = set()  # workloads that have left the CPUs that are counted
        self._baseline = Baseline(declared_plan(self._placed), None)
        self._started_s = self._changed_s = time.monotonic()
        self._taken: Arrival | None = None
        self._disks: dict[str, list[Path]] = {}
        self._disk_bytes: dict[str, tuple[float, int]] = {}  # when, and the count then
        self._inbound: dict[str, float | None] = {}  # each workload's, in the last sample

    def tenants(self, scenario: Scenario) -> tuple[Tenant, ...]:
        scenario = on_host(self.host, scenario)
        require_cpu_lists(scenario)
        sockets = {workload.name: workload.socket for workload in self._placed.workloads}
        for workload in scenario.workloads:
            if (socket := sockets.get(workload.name, workload.socket)) != workload.socket:
                raise InputError(f"workload {workload.name!r} must stay on socket {socket}")
        tenants = tenants_of(scenario)
        geometry = Geometry.of(scenario.machine)
        shared = geometry.plan([tenant.planned(geometry.full_mask) for tenant in tenants])
        changes.preview_plan(self.host, shared, self._permissions)
        return tuple(self._with_switch_checked(tenant, shared) for tenant in tenants)

    def apply(self, scenario: Scenario, plan: Plan) -> None:
        disks = {
            workload.name: found
            for workload in plan.workloads
            if workload.kind == "storage"
            and workload.device
            and (found := devices.disks_of(self.host.root, workload.device))
        }
        plan = self._with_cgroups_to_follow(plan)
        if not self._feeds:
            self._disks = disks
            self._begin(plan)
        if self.tenure:
            made, self._plan = self.tenure.apply(self.throttles.settled(plan)), plan
            if made.writes:
                self._changed_s = time.monotonic()
        else:
            made = changes.preview_plan(self.host, plan, self._permissions)
        for warning in made.warnings:
            self._warn(warning)
        if disks != self._disks:
            self._disks, self._disk_bytes = disks, {}
        places: dict[str, Any]
        places = {w.name: {"cpus": w.cpus, "socket": w.socket or 0} for w in plan.workloads}
        workloads = tuple(replace(w, **places.get(w.name, {})) for w in scenario.workloads)
        self.scenario, self._placed = scenario, replace(scenario, workloads=workloads)
        for workload in plan.workloads:
            if workload.kind == "storage" and workload.name not in disks:
                self._warn(
                    f"{workload.name} has no disk statistics, so its throughput is estimated from "
                    "the scenario's rates, and cannot be watched while its DDIO is off"
                )

    def read(self) -> Sample | Gap | None:
        due_s = time.monotonic() + STALE_INTERVALS * self.interval_s
        pacer = self._feeds[0]
        while pacer.latest is self._taken and time.monotonic() < due_s and not self._stopping():
            pacer.require_running()
            pacer.wait(min(_STOP_POLL_S, due_s - time.monotonic()))
        if self._stopping():
            return None
        for feed in self._feeds:
            while feed.warnings:
                self._warn(feed.warnings.popleft())
        for feed in self._feeds[1:]:
            feed.require_running()
        if self.tenure and self._plan and self.throttles.adjust():
            self.tenure.apply(self.throttles.settled(self._plan))
        now_s = time.monotonic()
        time_s = now_s - self._started_s
        throughputs, losses = self._throughputs(now_s), self._losses.read(self._placed.workloads)
        newest, *others = (feed.latest for feed in self._feeds)
        if newest is None or newest is self._taken:
            return Gap(time_s, f"no sample from {pacer.name}")
        self._taken = newest
        if not self._is_usable(newest, now_s):
            return Gap(time_s, "the sample is stale, or spans a change of plan")
        logs = [each.sample for each in (newest, *others) if each and self._is_usable(each, now_s)]
        samples = {}
        for position, socket in enumerate(self.host.topology.sockets):  # as the tools count
            if own := [each for each in self._placed.workloads if each.socket == socket]:
                own = [each for each in own if each.name not in self._astray]
                samples[socket] = planner_sample(logs, own, position, time_s, throughputs, losses)
        sample = host_sample(samples)
        if sample.workloads and not any(w.llc_references_per_s for w in sample.workloads.values()):
            return Gap(time_s, "every core's counters read zero")  # even idle cores have ticks
        self._inbound = {name: own.io_bytes_per_s for name, own in sample.workloads.items()}
        return sample

    def baseline(self) -> Baseline:
        return self._baseline

    def close(self) -> None:
        """Restore the host, and stop the tools."""
        self._cleanup.close()

    def inspect(self) -> list[str]:
        """How the host has drifted from the plan."""
        found = self.tenure.inspect() if self.tenure else []
        self._astray = set()
        try:
            now = on_host(self.host, self.scenario)
        except InputError as error:
            return [*found, str(error)]
        pairs = zip(now.workloads, self._placed.workloads, strict=True)
        if left := [new.name for new, old in pairs if new.cpus != old.cpus]:
            try:
                self.tenants(self.scenario)  # if this passes, `moved` will follow them
            except InputError as error:
                self._astray = set(left)
                found.append(f"{left[0]} left its mask's CPUs, and cannot be followed: {error}")
        return found

    def moved(self, step: int) -> Scenario | None:
        """The same workloads once more, if a cpuset has changed since the last look."""
        before = self._seen
        if step % REPORT_STEPS == 0:
            with suppress(InputError):  # `inspect` reports it
                self._seen = on_host(self.host, self.scenario)
        return None if self._seen in (before, self._placed) else self.scenario

    def _begin(self, plan: Plan) -> None:
        """Nothing is locked or started until the first plan has passed every check."""
        changes.preview_plan(self.host, plan, self._permissions)
        if self._yes:
            self._cleanup.enter_context(records.locked(self.host))
        for command in self._commands:
            feed = Feed(command, self.interval_s, self.host)
            self._feeds.append(self._cleanup.enter_context(closing(feed)))
        # The baseline is a few intervals, before the first plan is set.
        end_s = time.monotonic() + LEAST_SILENCE_S + COMPARED_SAMPLES * self.interval_s
        readings = iter(lambda: self.read() if time.monotonic() < end_s else None, None)
        usable = (each for each in readings if isinstance(each, Sample) and each.workloads)
        measured = mean_sample(list(islice(usable, COMPARED_SAMPLES)))
        self._baseline = Baseline(self._plan_in_force(plan), measured)
        self._started_s = time.monotonic()
        if self._yes:  # restores before the tools stop, which can take seconds
            self.tenure = Tenure(self.host, self._permissions, self._warn)
            self._cleanup.callback(self.tenure.restore)

    def _plan_in_force(self, first: Plan) -> Plan:
        """What an earlier `apply` set, if anything, with the DDIO ways that the host has."""
        applied = records.read_applied(self.host)
        found = replace(first, workloads=applied.plan.workloads if applied else ())
        with suppress(InputError):  # without the msr module, they are taken to be the plan's
            sockets = {workload.socket for workload in self._placed.workloads}
            ways = max(ddio.read_ddio_mask(self.host, socket).bit_count() for socket in sockets)
            found = found.with_ddio_ways(max(ways, MIN_DDIO_WAYS))
        return found

    def _with_cgroups_to_follow(self, plan: Plan) -> Plan:
        """A pinned cgroup has given its CPUs, and one that has gone must not end the run."""

        def settled(workload: WorkloadPlan) -> WorkloadPlan:
            with suppress(InputError):
                if workload.cgroup and not cgroups.pinned_cpus(self.host, workload.cgroup):
                    return workload
            return replace(workload, cgroup=None)

        return replace(plan, workloads=tuple(map(settled, plan.workloads)))

    def _is_usable(self, arrival: Arrival, now_s: float) -> bool:
        length_s = arrival.sample.interval_s or self.interval_s
        fresh = now_s - arrival.end_s <= STALE_INTERVALS * self.interval_s
        return fresh and arrival.end_s - length_s * (1 - OVERLAP_ALLOWED) >= self._changed_s

    def _with_switch_checked(self, tenant: Tenant, plan: Plan) -> Tenant:
        """Learn now, rather than at the demotion, that a device's DDIO must stay on."""
        if tenant.kind != "storage":  # a live run never turns a NIC's DDIO off
            return replace(tenant, ddio_switchable=False)
        if tenant.device:
            with located(f"workload {tenant.name!r}"):
                devices.functions_of(self.host.root, tenant.device)
        try:
            ports_to_turn_off(self.host, tenant.planned(0), plan, self._permissions)
        except InputError as error:
            self._warn(f"{tenant.name}'s DDIO will stay on: {error}")
            return replace(tenant, ddio_switchable=False)
        return tenant

    def _throughputs(self, now_s: float) -> dict[str, float | None]:
        # Writes that bypass DDIO may be missing from its counters, so the last estimate stands.
        bypassing = [w.name for w in self._plan.workloads if not w.ddio] if self._plan else []
        rates = {name: rate for name, rate in self._inbound.items() if name in bypassing}
        for name, statistics in self._disks.items():
            count, before = devices.bytes_read(statistics), self._disk_bytes.pop(name, None)
            rates[name] = None
            if count is not None:
                self._disk_bytes[name] = now_s, count
                if before and count >= before[1]:
                    rates[name] = (count - before[1]) / (now_s - before[0])
        return rates


def on_host(host: Host, scenario: Scenario) -> Scenario:
    """With the CPUs that its cgroups are pinned to and, if it names no socket, their sockets."""
    named = any(t.socket or t.device_socket for t in tenants_of(scenario))
    named |= any(workload.memory_socket for workload in scenario.workloads)
    workloads = []
    for workload in scenario.workloads:
        with located(f"workload {workload.name!r}"):
            cpus = placement.cpus_of(host, workload.cgroup, workload.cpus)
            sockets = placement.sockets_of(host, cpus or ())
            if cpus and len(sockets) != 1:
                raise InputError(
                    "its CPUs must be online and on one socket, as a mask is one LLC's"
                )
        socket = workload.socket if named or not sockets else sockets[0]
        workloads.append(replace(workload, cpus=cpus, socket=socket))
    return replace(scenario, workloads=tuple(workloads))
