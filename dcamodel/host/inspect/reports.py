"""Reports on a host: what it supports and how to close each gap, and what is set on it now."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dcamodel.base.document import Document, Fields, Reported, Table, Verdict
from dcamodel.base.errors import InputError
from dcamodel.base.masks import format_cpu_list, format_mask
from dcamodel.base.units import LINE_BYTES, format_bytes
from dcamodel.host import bandwidth, counters, ddio, parts, resctrl
from dcamodel.host.change import records
from dcamodel.host.inspect import devices
from dcamodel.host.kernel import Host

_SWITCH = {True: "on", False: "off", None: "unknown"}


@dataclass(frozen=True)
class Finding:
    topic: str
    ok: bool
    detail: str  # for a gap, its cause and its fix


@dataclass(frozen=True)
class Checkup(Reported):
    findings: list[Finding]
    warnings = ()

    @property
    def passed(self) -> bool:
        return all(finding.ok for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        return {"passed": self.passed, "checks": [asdict(each) for each in self.findings]}

    def document(self) -> Document:
        yield Fields([(f"{'ok ' if f.ok else 'GAP'}  {f.topic}", f.detail) for f in self.findings])


def check_up(host: Host) -> Checkup:
    """Run the checks that `apply` and `run` would, each by itself."""
    findings: list[Finding] = []

    def find(topic: str, check: Callable[[Host], str | None], if_silent: str = "") -> None:
        try:
            findings.append(Finding(topic, True, check(host) or if_silent))
        except InputError as error:
            findings.append(Finding(topic, False, str(error)))

    find("cpu", _cpu)
    find("bare metal", lambda _: parts.require_bare_metal(host.topology), "no hypervisor")
    if all(finding.ok for finding in findings):  # or no register is worth reading
        find("lockdown", ddio.require_no_lockdown, "off")
        find("cat", _cat)
        find("cat owner", resctrl.require_no_owner, "no container runtime loads a class file")
        find("bandwidth", _bandwidth)
        find("sub-numa", _sub_numa)
        find("ddio ways", _ddio_ways)
        find("ddio per port", _ddio_per_port)
        find("counters", _counters)
        find("journal", _journal)
        find("drift", _drift)
        find("controller", _controller)
    return Checkup(findings)


def _cpu(host: Host) -> str:
    llc = parts.require_known_cpu(host.topology)
    return (
        f"{host.topology.model_name} ({parts.generation(host.topology)}), with an LLC of "
        f"{format_bytes(llc.sets * llc.ways * LINE_BYTES)} in {llc.ways} ways"
    )


def _cat(host: Host) -> str:
    limits = resctrl.read_limits(host)
    with resctrl.locked(host, exclusive=False):
        groups = [group.name for group in resctrl.groups(host)]
    if not os.access(resctrl.mount_of(host), os.W_OK):
        raise InputError(f"{resctrl.mount_of(host)}: not writable; run as root")
    free = limits.classes - 1 - len(groups)
    if "COS1" in groups and free < 1:
        raise InputError(
            "pqos has made a COS group for every class; remove those that are unused with rmdir"
        )
    return f"resctrl has {free} of {limits.classes} classes free; do not use pqos beside it"


def _bandwidth(host: Host) -> str:
    if not bandwidth.is_offered(host):
        return "resctrl offers no MBA, which only a plan with a bandwidth_limit needs"
    if resctrl.kernel_holds_limits(host):
        return "MBA is mounted with mba_MBps, so the kernel holds each limit"
    return f"MBA has the steps {', '.join(map(str, bandwidth.steps_of(host)))}%"


def _sub_numa(host: Host) -> str:
    if (nodes := host.topology.nodes_per_llc) == 1:
        return "off"
    sets = parts.require_known_cpu(host.topology).sets // nodes
    return (
        f"on, so one node's memory is cached in 1/{nodes} of each way; for workloads on one "
        f"node, predict and plan with llc_sets = {sets}"
    )


def _ddio_ways(host: Host) -> str:
    for socket in host.topology.sockets:
        ddio.require_writable_msr(host, socket)
    ddio.require_verified_part(host)
    return f"MSR {ddio.IIO_LLC_WAYS:#x} can be set; writing an MSR taints the kernel"


def _ddio_per_port(host: Host) -> str:
    usable, problems = [], []
    for port, functions in devices.endpoints_by_port(host.root).items():
        try:
            ddio.require_known_port(host, port, allow_unverified=False)
            ddio.require_writable_port(host, port)
            usable.append(f"{port} for {devices.describe(host.root, functions)}")
        except InputError as error:
            problems.append(str(error))
    if not usable:
        raise InputError(problems[0] if problems else "no root port has a device; mount /sys")
    return "; ".join(usable)


def _counters(host: Host) -> str:
    if host.root.resolve() != Path("/"):
        return "not judged, as the programs of another root cannot be asked for their events"
    tools = counters.choose_tools(host)
    return f"`dcamodel run --live` would read {tools}"


def _journal(host: Host) -> str:
    if records.predates_boot(host):
        return "left from before a reboot, and will not be replayed"
    subjects = [original.subject for original in records.read_originals(host)]
    return f"`dcamodel restore` would undo {', '.join(subjects)}" if subjects else "empty"


def _drift(host: Host) -> str:
    if found := records.find_drift(host):
        raise InputError(f"{'; '.join(found)}. Apply the plan again, or restore")
    return "none"


def _controller(host: Host) -> str:
    if (last := records.read_controller(host)) is None:
        return "none is running"
    if last.problems:
        raise InputError(f"unhealthy: {'; '.join(last.problems)}")
    return f"process {last.pid} is healthy, at step {last.step} ({last.state})"


@dataclass(frozen=True)
class Status(Reported):
    found: dict[str, Any]  # what cannot be read is None
    warnings: list[str]
    health_check: bool  # only the verdict matters, and a controller must be running

    @property
    def problems(self) -> list[str]:
        controller, drifted = self.found["controller"], self.found["drift"] or []
        problems = [f"Drift: {each}." for each in drifted]
        if controller:
            problems += [f"Unhealthy: {p}." for p in controller["problems"] if p not in drifted]
        elif self.health_check:
            problems.append("Unhealthy: no controller is running.")
        return problems

    def to_dict(self) -> dict[str, Any]:
        return {**self.found, "warnings": self.warnings, "passed": not self.problems}

    def document(self) -> Document:
        if problems := self.problems:
            yield Verdict(problems[0], problems[1:])
        elif controller := self.found["controller"]:
            healthy = "The controller is healthy, at step {step} ({state})."
            yield Verdict(healthy.format(**controller), good=True)
        if not self.health_check:
            yield self.found["cpu"]
            yield from _tables(self.found)
            if (changed := self.found["changed"]) is not None:
                yield f"Changed by dcamodel: {', '.join(changed) or 'nothing'}."


def _tables(found: dict[str, Any]) -> Iterator[Table]:
    sockets = [
        [socket, setting["ddio_mask"], str(setting["ddio_ways"])]
        for socket, setting in (found["sockets"] or {}).items()
    ]
    ports = [
        [
            port["port"],
            _SWITCH[port["ddio"]],
            _SWITCH[port["no_snoop_writes"]],
            ", ".join(f"{address} ({kind})" for address, kind in port["devices"].items()),
        ]
        for port in found["ports"] or ()
    ]
    groups = [
        [
            "(root)" if group["name"] == resctrl.ROOT_GROUP else group["name"],
            group["cpus"] or "-",
            resource,
            " ".join(f"{domain}={mask}" for domain, mask in masks.items()),
        ]
        for group in found["groups"] or ()
        for resource, masks in {**group["masks"], "MB": group["bandwidth"]}.items()
        if masks
    ]
    yield Table(["socket", "DDIO mask", "ways"], sockets, left=3)
    yield Table(["root port", "DDIO", "no-snoop writes", "devices"], ports, left=4)
    yield Table(["resctrl group", "CPUs", "resource", "mask in each cache domain"], groups, left=4)


def read_status(host: Host, *, health_check: bool = False) -> Status:
    warnings: list[str] = []

    def attempt(read: Callable[[Host], Any]) -> Any:
        try:
            return read(host)
        except InputError as error:
            warnings.append(str(error))
            return None

    llc = host.topology.llc
    found = {
        "cpu": host.topology.model_name,
        "llc_sets": llc and llc.sets,
        "llc_ways": llc and llc.ways,
        "sockets": attempt(_socket_status),
        "ports": attempt(_port_status),
        "groups": attempt(_group_status),
        "changed": attempt(lambda _: [old.subject for old in records.read_originals(host)]),
        "drift": attempt(records.find_drift),
        "controller": attempt(_controller_status),
    }
    return Status(found, list(dict.fromkeys(warnings)), health_check)


def _controller_status(host: Host) -> dict[str, Any] | None:
    if (last := records.read_controller(host)) is None:
        return None
    return {"pid": last.pid, "step": last.step, "state": last.state, "problems": last.problems}


def _socket_status(host: Host) -> dict[str, dict[str, Any]]:
    parts.require_xeon(host.topology)
    masks = {id_: ddio.read_ddio_mask(host, id_) for id_ in host.topology.sockets}
    return {
        str(socket): {"ddio_mask": format_mask(mask), "ddio_ways": mask.bit_count()}
        for socket, mask in masks.items()
    }


def _port_status(host: Host) -> list[dict[str, Any]]:
    parts.require_xeon(host.topology)
    rows = []
    for port, functions in devices.endpoints_by_port(host.root).items():
        row: dict[str, Any] = {"port": port, "ddio": None, "no_snoop_writes": None}
        row["devices"] = {function: devices.kind_of(host.root, function) for function in functions}
        rows.append(row)
        try:
            ddio.require_known_port(host, port, allow_unverified=True)
        except InputError:
            continue  # the offset holds something else on this port
        control = ddio.read_control(host, port)
        row["ddio"] = bool(control & ddio.ALLOCATING_WRITES)
        row["no_snoop_writes"] = bool(control & ddio.NO_SNOOP_WRITES)
    return rows


def _group_status(host: Host) -> list[dict[str, Any]]:
    resctrl.read_limits(host)
    with resctrl.locked(host, exclusive=False):
        return [
            {
                "name": group.name,
                "cpus": format_cpu_list(group.cpus()),
                "bandwidth": {str(d): n for d, n in group.throttles().items()},
                "masks": {
                    resource: {str(domain): format_mask(mask) for domain, mask in masks.items()}
                    for resource, masks in group.masks().items()
                },
            }
            for group in (resctrl.GroupFolder(host), *resctrl.groups(host))
        ]
