"""From a plan's CAT masks to resctrl groups, refusing whatever would disturb another's."""

from collections.abc import Collection, Sequence

from dcamodel.base.errors import InputError, located
from dcamodel.base.masks import format_cpu_list, format_mask
from dcamodel.host import resctrl
from dcamodel.host.change.placement import reach_of
from dcamodel.host.change.settings import Group, group_name
from dcamodel.host.inspect import cgroups
from dcamodel.host.kernel import Host
from dcamodel.spec.plan import WorkloadPlan


def groups_for(
    host: Host, workloads: Sequence[WorkloadPlan], full_mask: int, ours: Collection[str]
) -> list[Group]:
    """The groups that the workloads need. `ours` names those that we made earlier."""
    if not resctrl.resources(host) and all(w.cat_mask == full_mask for w in workloads):
        return []
    with located("the plan has CAT masks"):
        limits = resctrl.read_limits(host)
    if limits.full_mask != full_mask:
        raise InputError(
            f"resctrl's full mask is {format_mask(limits.full_mask)}, but sysfs reports "
            f"{full_mask.bit_count()} ways; the geometry is in doubt"
        )
    foreign = [name for name in resctrl.group_names(host) if name not in ours]
    root_masks = resctrl.read_masks(host, resctrl.ROOT_GROUP)
    confined = []
    for workload in workloads:
        with located(f"workload {workload.name!r}"):
            _check_members(host, workload, foreign)
            masks = _masks(host, [workload])
            root_suffices = workload.cat_mask == full_mask and all(
                by_domain.items() <= root_masks.get(resource, {}).items()
                for resource, by_domain in masks.items()
            )
            if not root_suffices:
                _check_mask(host, workload, limits, foreign)
                confined.append(workload)
    return [
        Group(
            group_name(members[0].name),
            _masks(host, members),
            tuple(sorted(cpu for member in members for cpu in member.cpus or ())),
            _followed_cgroup(host, members[0]),
        )
        for members in _share_classes(host, confined, limits, foreign)
    ]


def _followed_cgroup(host: Host, workload: WorkloadPlan) -> str | None:
    """A pinned cgroup is confined through its CPUs, which outlast its processes."""
    pinned = workload.cgroup and cgroups.pinned_cpus(host, workload.cgroup)
    return None if pinned else workload.cgroup


def _masks(host: Host, members: Sequence[WorkloadPlan]) -> dict[str, dict[int, int]]:
    """The members' mask wherever they run, for code and data alike."""
    cpus = {cpu for member in members for cpu in reach_of(host, member)}
    domains = [id_ for id_, near in host.topology.llc_domains.items() if not cpus.isdisjoint(near)]
    mask = members[0].cat_mask
    return {resource: dict.fromkeys(domains, mask) for resource in resctrl.resources(host)}


def _check_members(host: Host, workload: WorkloadPlan, foreign: Sequence[str]) -> None:
    if (name := group_name(workload.name)) in foreign:
        raise InputError(
            f"the group {name} exists, but is not in the journal; if nothing needs it, "
            f"run `rmdir {resctrl.mount_of(host) / name}`"
        )
    threads = cgroups.threads_of(host, workload.cgroup) if workload.cgroup else set()
    for group in foreign:
        if threads and threads & resctrl.read_threads(host, group):
            raise InputError(
                f"threads of its cgroup belong to the resctrl group {group!r}, "
                "which dcamodel did not make; take them out of it first"
            )
        if resctrl.read_mode(host, group) == "pseudo-locked":
            continue  # its cpus_list names the CPUs near the region, not members
        if taken := set(workload.cpus or ()) & set(resctrl.read_cpus(host, group)):
            raise InputError(
                f"CPUs {format_cpu_list(taken)} belong to the resctrl group {group!r}, "
                "which dcamodel did not make; take them out of it first"
            )


def _check_mask(
    host: Host, workload: WorkloadPlan, limits: resctrl.Limits, foreign: Sequence[str]
) -> None:
    mask = format_mask(workload.cat_mask)
    if workload.cat_mask.bit_count() < limits.min_ways:
        raise InputError(f"cat_mask {mask} is under this CPU's minimum of {limits.min_ways} ways")
    domains = next(iter(_masks(host, [workload]).values()))
    for group in (resctrl.ROOT_GROUP, *foreign):
        mode = resctrl.read_mode(host, group)
        if mode in ("exclusive", "pseudo-locked") and any(
            theirs.get(domain, 0) & workload.cat_mask
            for theirs in resctrl.read_masks(host, group).values()
            for domain in domains
        ):
            raise InputError(f"cat_mask {mask} overlaps the {mode} resctrl group {group!r}")


def _share_classes(
    host: Host, workloads: Sequence[WorkloadPlan], limits: resctrl.Limits, foreign: Sequence[str]
) -> list[list[WorkloadPlan]]:
    """A class for each workload while they last; otherwise one for each distinct mask."""
    holders = [group for group in foreign if resctrl.read_mode(host, group) != "pseudo-locked"]
    free = limits.classes - 1 - len(holders)
    if len(workloads) <= free:
        return [[workload] for workload in workloads]
    by_mask: dict[tuple[int, str | None], list[WorkloadPlan]] = {}
    for workload in workloads:  # threads leave a group only with its removal, so those never share
        alike = workload.cat_mask, _followed_cgroup(host, workload)
        by_mask.setdefault(alike, []).append(workload)
    if len(by_mask) > free:
        pqos = "; the COS groups are pqos's, which takes every class" if "COS1" in foreign else ""
        raise InputError(
            f"the plan needs {len(by_mask)} CAT classes, but only {max(free, 0)} of this CPU's "
            f"{limits.classes} are free (the root group and {len(holders)} others have one){pqos}"
        )
    return list(by_mask.values())
