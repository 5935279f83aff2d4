"""Where a plan's workloads are on this host, and whether the plan has them there."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.masks import format_cpu_list, parse_cpu_list
from dcamodel.host.inspect import cgroups, devices
from dcamodel.host.inspect.topology import read_attribute
from dcamodel.host.kernel import Host
from dcamodel.spec.plan import Plan, WorkloadPlan, require_distinct


def placed(host: Host, plan: Plan) -> tuple[Plan, list[str]]:
    """The plan with this host's CPUs and sockets, and warnings. Raises InputError on a mismatch."""
    workloads = []
    for workload in plan.workloads:
        with located(f"workload {shown(workload.name)}"):
            cpus = cpus_of(host, workload.cgroup, workload.cpus)
            if absent := set(cpus or ()) - host.topology.cpus:
                raise InputError(f"CPUs {format_cpu_list(absent)} are not online on this host")
        workloads.append(replace(workload, cpus=cpus))
    require_distinct(workloads)
    used = sockets_of(host, (cpu for workload in workloads for cpu in workload.cpus or ()))
    warnings = []
    # A scenario that names no socket has all its workloads on socket 0, meaning any one socket.
    if not any(w.socket or w.device_socket for w in workloads) and len(used) <= 1:
        workloads = [_moved(workload, used) for workload in workloads]
    elif len(used) > 1 and all(workload.socket is None for workload in workloads):
        warnings.append(
            f"the plan names no sockets, and its CPUs are on sockets {format_cpu_list(used)}; if "
            "it was made for one LLC, give each workload its `socket` and plan again"
        )
    for workload in workloads:
        with located(f"workload {shown(workload.name)}"):
            _require_socket(host, workload)
        warnings += _device_warnings(host, workload)
    return replace(plan, workloads=tuple(workloads)), warnings


def cpus_of(
    host: Host, cgroup: str | None, listed: tuple[int, ...] | None
) -> tuple[int, ...] | None:
    """A workload's CPUs: those that are listed, or those that its cgroup is pinned to."""
    pinned = cgroups.pinned_cpus(host, cgroup) if cgroup else None
    if listed and pinned and set(listed) != set(pinned):
        raise InputError(
            f"it lists CPUs {format_cpu_list(listed)}, but its cgroup is pinned to "
            f"{format_cpu_list(pinned)}; give `cores` as a count, and the cgroup decides"
        )
    return listed or pinned


def sockets_of(host: Host, cpus: Iterable[int]) -> list[int]:
    wanted = set(cpus)
    return [id_ for id_, near in host.topology.sockets.items() if not wanted.isdisjoint(near)]


def reach_of(host: Host, workload: WorkloadPlan) -> Collection[int]:
    """The CPUs on which a workload of a placed plan may run."""
    if workload.cpus:
        return workload.cpus
    return host.topology.cpus if workload.socket is None else host.topology.sockets[workload.socket]


def _moved(workload: WorkloadPlan, used: list[int]) -> WorkloadPlan:
    socket = used[0] if used and workload.cpus and workload.socket is not None else None
    return replace(workload, socket=socket, device_socket=None)


def _require_socket(host: Host, workload: WorkloadPlan) -> None:
    known = host.topology.sockets
    for socket in (workload.socket, workload.device_socket):
        if socket is not None and socket not in known:
            raise InputError(
                f"the plan has it on socket {socket}, but this host has {format_cpu_list(known)}"
            )
    if workload.socket is None:
        return
    if away := set(workload.cpus or ()) - set(known[workload.socket]):
        raise InputError(
            f"the plan has it on socket {workload.socket}, but its CPUs {format_cpu_list(away)} "
            f"are on socket {format_cpu_list(sockets_of(host, away))} of this host; correct its "
            "`socket` or `cores` in the scenario, and plan again"
        )


def _device_warnings(host: Host, workload: WorkloadPlan) -> list[str]:
    planned = workload.socket if workload.device_socket is None else workload.device_socket
    if planned is None or workload.device is None:
        return []
    try:
        functions = devices.functions_of(host.root, workload.device)
    except InputError:
        return []  # it matters only to a plan that turns its DDIO off, which is refused
    lists = (
        read_attribute(host.root / devices.PCI_FOLDER / f / "local_cpulist") for f in functions
    )
    found = sockets_of(host, (cpu for text in lists if text for cpu in parse_cpu_list(text)))
    if not found or planned in found:
        return []
    return [
        f"the plan has the device of {workload.name!r} on socket {planned}, but it is on socket "
        f"{found[0]}; set its `device_socket` and plan again"
    ]
