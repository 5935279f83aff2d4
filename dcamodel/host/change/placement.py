"""Where a plan's workloads are on this host, and the resctrl groups that confine them there."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.masks import format_cpu_list, format_mask
from dcamodel.host import bandwidth, resctrl
from dcamodel.host.change.settings import Group
from dcamodel.host.inspect import cgroups, devices
from dcamodel.host.inspect.topology import listed_cpus
from dcamodel.host.kernel import Host
from dcamodel.host.resctrl import GroupFolder, group_name
from dcamodel.spec.plan import Plan, WorkloadPlan, require_distinct

_Foreign = Mapping[str, GroupFolder]  # by name, the resctrl groups that we did not make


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
    lists = (host.root / devices.PCI_FOLDER / each / "local_cpulist" for each in functions)
    found = sockets_of(host, (cpu for path in lists for cpu in listed_cpus(path)))
    if not found or planned in found:
        return []
    return [
        f"the plan has the device of {workload.name!r} on socket {planned}, but it is on socket "
        f"{found[0]}; set its `device_socket` and plan again"
    ]


def groups_for(
    host: Host, workloads: Sequence[WorkloadPlan], full_mask: int, ours: Collection[str]
) -> list[Group]:
    """The groups that the workloads need. `ours` names those that we made earlier."""
    free = [w for w in workloads if w.cat_mask == full_mask and not w.bandwidth_limit]
    if len(free) < len(workloads):
        resctrl.require_no_owner(host)
    elif not resctrl.resources(host):
        return []
    with located("the plan has CAT masks"):
        limits = resctrl.read_limits(host)
    if limits.full_mask != full_mask:
        raise InputError(
            f"resctrl's full mask is {format_mask(limits.full_mask)}, but sysfs reports "
            f"{full_mask.bit_count()} ways; the geometry is in doubt"
        )
    foreign = {group.name: group for group in resctrl.groups(host) if group.name not in ours}
    confined = []
    for workload in workloads:
        with located(f"workload {workload.name!r}"):
            _check_members(host, workload, foreign)
            if workload.bandwidth_limit:
                bandwidth.require_offered(host)
            masks = _group(host, [workload]).masks
            if not (workload in free and GroupFolder(host).has_masks(masks)):
                _check_mask(host, workload, limits.min_ways, foreign)
                confined.append(workload)
    classes = _share_classes(host, confined, limits.classes, foreign)
    return [_group(host, members) for members in classes]


def _group(host: Host, members: Sequence[WorkloadPlan]) -> Group:
    """The members' mask and limit wherever they run, for code and data alike."""
    first, domains = members[0], _domains(host, members)
    masks = {each: dict.fromkeys(domains, first.cat_mask) for each in resctrl.resources(host)}
    cpus = tuple(sorted(cpu for member in members for cpu in member.cpus or ()))
    throttles = {}
    if first.bandwidth_limit and bandwidth.value_for(host, first) < resctrl.unlimited(host):
        throttles = dict.fromkeys(domains, bandwidth.value_for(host, first))
    return Group(group_name(first.name), masks, cpus, _followed_cgroup(host, first), throttles)


def _domains(host: Host, members: Sequence[WorkloadPlan]) -> list[int]:
    cpus = {cpu for member in members for cpu in reach_of(host, member)}
    return [id_ for id_, near in host.topology.llc_domains.items() if not cpus.isdisjoint(near)]


def _followed_cgroup(host: Host, workload: WorkloadPlan) -> str | None:
    """A pinned cgroup is confined through its CPUs, which outlast its processes."""
    pinned = workload.cgroup and cgroups.pinned_cpus(host, workload.cgroup)
    return None if pinned else workload.cgroup


def _check_members(host: Host, workload: WorkloadPlan, foreign: _Foreign) -> None:
    if stray := foreign.get(group_name(workload.name)):
        raise InputError(
            f"the group {stray.name} exists, but is not in the journal; if nothing needs it, "
            f"run `rmdir {stray.path}`"
        )
    threads = cgroups.threads_of(host, workload.cgroup) if workload.cgroup else set()
    for group in foreign.values():
        theirs = (
            f"belong to the resctrl group {group.name!r}, which dcamodel did not make; "
            "take them out of it first"
        )
        if threads and threads & group.threads():
            raise InputError(f"threads of its cgroup {theirs}")
        if group.mode() == "pseudo-locked":
            continue  # its cpus_list names the CPUs near the region, not members
        if taken := set(workload.cpus or ()) & set(group.cpus()):
            raise InputError(f"CPUs {format_cpu_list(taken)} {theirs}")


def _check_mask(host: Host, workload: WorkloadPlan, min_ways: int, foreign: _Foreign) -> None:
    mask = format_mask(workload.cat_mask)
    if workload.cat_mask.bit_count() < min_ways:
        raise InputError(f"cat_mask {mask} is under this CPU's minimum of {min_ways} ways")
    for group in (GroupFolder(host), *foreign.values()):
        if (mode := group.mode()) in ("exclusive", "pseudo-locked") and any(
            theirs.get(domain, 0) & workload.cat_mask
            for theirs in group.masks().values()
            for domain in _domains(host, [workload])
        ):
            raise InputError(f"cat_mask {mask} overlaps the {mode} resctrl group {group.name!r}")


def _share_classes(
    host: Host, workloads: Sequence[WorkloadPlan], classes: int, foreign: _Foreign
) -> list[list[WorkloadPlan]]:
    """A class for each workload while they last; otherwise one for each distinct mask."""
    holders = sum(group.mode() != "pseudo-locked" for group in foreign.values())
    free = classes - 1 - holders
    if len(workloads) <= free:
        return [[workload] for workload in workloads]
    by_mask: dict[tuple[object, ...], list[WorkloadPlan]] = {}
    # A group follows one cgroup, and traffic is counted by group: neither shares.
    for workload in workloads:
        limited = workload.bandwidth_limit and workload.name
        alike = workload.cat_mask, _followed_cgroup(host, workload), limited
        by_mask.setdefault(alike, []).append(workload)
    if len(by_mask) > free:
        pqos = "; the COS groups are pqos's, which takes every class" if "COS1" in foreign else ""
        raise InputError(
            f"the plan needs {len(by_mask)} CAT classes, but only {max(free, 0)} of this CPU's "
            f"{classes} are free (the root group and {holders} others have one){pqos}"
        )
    return list(by_mask.values())
