"""What a host supports, and what is set on it now. Both only read."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from dcamodel.base.errors import InputError
from dcamodel.base.masks import format_cpu_list, format_mask
from dcamodel.base.units import LINE_BYTES, format_bytes
from dcamodel.host import ddio_register, parts, ports, resctrl, service
from dcamodel.host.change import drift, journal
from dcamodel.host.change.kernel import Host
from dcamodel.host.counters import tools as counter_tools
from dcamodel.host.inspect import devices


@dataclass(frozen=True)
class Finding:
    topic: str
    ok: bool
    detail: str  # for a gap, its cause and its fix


def diagnose(host: Host) -> list[Finding]:
    """Run the checks that `apply` and `run` would, each by itself."""
    findings = [_find("cpu", partial(_cpu, host)), _find("bare metal", partial(_bare_metal, host))]
    if not all(finding.ok for finding in findings):
        return findings  # no register of such a machine is worth reading
    checks = {
        "lockdown": _lockdown,
        "cat": _cat,
        "sub-numa": _sub_numa,
        "ddio ways": _ddio_ways,
        "ddio per port": _ddio_per_port,
        "counters": _counters,
        "journal": _journal,
        "drift": _drift,
        "controller": _controller,
    }
    return findings + [_find(topic, partial(check, host)) for topic, check in checks.items()]


def _find(topic: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(topic, True, check())
    except InputError as error:
        return Finding(topic, False, str(error))


def _cpu(host: Host) -> str:
    llc = parts.require_known_cpu(host.topology)
    return (
        f"{host.topology.model_name} ({parts.generation(host.topology)}), with an LLC of "
        f"{format_bytes(llc.sets * llc.ways * LINE_BYTES)} in {llc.ways} ways"
    )


def _bare_metal(host: Host) -> str:
    parts.require_bare_metal(host.topology)
    return "no hypervisor"


def _lockdown(host: Host) -> str:
    ddio_register.require_no_lockdown(host)
    return "off"


def _cat(host: Host) -> str:
    limits = resctrl.read_limits(host)
    with resctrl.locked(host, exclusive=False):
        groups = resctrl.group_names(host)
    if not os.access(resctrl.mount_of(host), os.W_OK):
        raise InputError(f"{resctrl.mount_of(host)}: not writable; run as root")
    free = limits.classes - 1 - len(groups)
    if "COS1" in groups and free < 1:
        raise InputError(
            "pqos has made a COS group for every class; remove those that are unused with rmdir"
        )
    return f"resctrl has {free} of {limits.classes} classes free; do not use pqos beside it"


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
        ddio_register.require_writable(host, socket)
    ddio_register.require_verified_part(host)
    return f"MSR {ddio_register.IIO_LLC_WAYS:#x} can be set; writing an MSR taints the kernel"


def _ddio_per_port(host: Host) -> str:
    usable, problems = [], []
    for port, functions in devices.endpoints_by_port(host.root).items():
        try:
            ports.require_allowed(host, port, allow_unverified=False)
            ports.require_writable(host, port)
            usable.append(f"{port} for {devices.describe(host.root, functions)}")
        except InputError as error:
            problems.append(str(error))
    if not usable:
        raise InputError(problems[0] if problems else "no root port has a device; mount /sys")
    return "; ".join(usable)


def _counters(host: Host) -> str:
    if host.root.resolve() != Path("/"):
        return "not judged, as the programs of another root cannot be asked for their events"
    tools = counter_tools.choose_tools(host)
    return f"`dcamodel run --live` would read {tools}"


def _journal(host: Host) -> str:
    if journal.predates_boot(host):
        return "left from before a reboot, and will not be replayed"
    subjects = [original.subject for original in journal.read_originals(host)]
    return f"`dcamodel restore` would undo {', '.join(subjects)}" if subjects else "empty"


def _drift(host: Host) -> str:
    if found := drift.find_drift(host):
        raise InputError(f"{'; '.join(found)}. Apply the plan again, or restore")
    return "none"


def _controller(host: Host) -> str:
    if (last := service.read_controller(host)) is None:
        return "none is running"
    if last.problems:
        raise InputError(f"unhealthy: {'; '.join(last.problems)}")
    return f"process {last.pid} is healthy, at step {last.step} ({last.state})"


def read_status(host: Host) -> dict[str, Any]:
    """The present settings, as the JSON of `dcamodel status`. What cannot be read is None."""
    warnings: list[str] = []

    def attempt(read: Callable[[], Any]) -> Any:
        try:
            return read()
        except InputError as error:
            warnings.append(str(error))
            return None

    def if_xeon(read: Callable[[], Any]) -> Any:
        parts.require_bare_metal(host.topology)
        parts.require_known_cpu(host.topology)
        return read()

    llc = host.topology.llc
    return {
        "cpu": host.topology.model_name,
        "llc_sets": llc and llc.sets,
        "llc_ways": llc and llc.ways,
        "sockets": attempt(partial(if_xeon, partial(_socket_status, host))),
        "ports": attempt(partial(if_xeon, partial(_port_status, host))),
        "groups": attempt(partial(_group_status, host)),
        "changed": attempt(lambda: [old.subject for old in journal.read_originals(host)]),
        "drift": attempt(partial(drift.find_drift, host)),
        "controller": attempt(partial(_controller_status, host)),
        "warnings": list(dict.fromkeys(warnings)),
    }


def _controller_status(host: Host) -> dict[str, Any] | None:
    if (last := service.read_controller(host)) is None:
        return None
    return {"pid": last.pid, "step": last.step, "state": last.state, "problems": last.problems}


def _socket_status(host: Host) -> dict[str, dict[str, Any]]:
    masks = {id_: ddio_register.read_ddio_mask(host, id_) for id_ in host.topology.sockets}
    return {
        str(socket): {"ddio_mask": format_mask(mask), "ddio_ways": mask.bit_count()}
        for socket, mask in masks.items()
    }


def _port_status(host: Host) -> list[dict[str, Any]]:
    rows = []
    for port, functions in devices.endpoints_by_port(host.root).items():
        row: dict[str, Any] = {"port": port, "ddio": None, "no_snoop_writes": None}
        row["devices"] = {function: devices.kind_of(host.root, function) for function in functions}
        rows.append(row)
        try:
            ports.require_allowed(host, port, allow_unverified=True)
        except InputError:
            continue  # the offset holds something else on this port
        control = ports.read_control(host, port)
        row["ddio"] = bool(control & ports.ALLOCATING_WRITES)
        row["no_snoop_writes"] = bool(control & ports.NO_SNOOP_WRITES)
    return rows


def _group_status(host: Host) -> list[dict[str, Any]]:
    resctrl.read_limits(host)
    with resctrl.locked(host, exclusive=False):
        return [
            {
                "name": name,
                "cpus": format_cpu_list(resctrl.read_cpus(host, name)),
                "masks": {
                    resource: {str(domain): format_mask(mask) for domain, mask in masks.items()}
                    for resource, masks in resctrl.read_masks(host, name).items()
                },
            }
            for name in (resctrl.ROOT_GROUP, *resctrl.group_names(host))
        ]
