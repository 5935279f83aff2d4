"""The record of the plan that was applied, and how the host differs from it now."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace as replace_fields

from dcamodel.base.errors import InputError
from dcamodel.base.masks import format_cpu_list
from dcamodel.host import resctrl
from dcamodel.host.change import journal
from dcamodel.host.change.settings import Group, NoGroup, Setting, outlasts_plans
from dcamodel.host.inspect import cgroups
from dcamodel.host.kernel import Host, publish
from dcamodel.spec.plan import Plan, WorkloadPlan


class Applied(NamedTuple):
    plan: Plan  # with this host's CPUs
    settings: list[Setting]

    def with_members(self, setting: Setting) -> Setting:
        """A group with the cgroup that it was made for, which resctrl itself cannot tell."""
        if not isinstance(setting, Group):
            return setting
        followed = {each.name: each.cgroup for each in self.settings if isinstance(each, Group)}
        return replace_fields(setting, cgroup=followed.get(setting.name))


class _Record(msgspec.Struct):
    format_version: Literal[1]
    boot_id: str | None
    plan: dict[str, Any]
    settings: list[Setting]


def path_of(host: Host) -> Path:
    return host.root / journal.FOLDER / "applied.json"


def read_applied(host: Host) -> Applied | None:
    """None also for a damaged record: nothing is ever restored from it, so it stops nothing."""
    try:
        record = msgspec.json.decode(path_of(host).read_bytes(), type=_Record)
        applied = Applied(Plan.from_dict(record.plan), record.settings)
    except (OSError, ValueError, msgspec.DecodeError, RecursionError):
        return None
    return applied if record.boot_id == journal.boot_id(host) else None


def record_applied(host: Host, plan: Plan, settings: Sequence[Setting]) -> None:
    """Other DDIO ways and rings stay on record, as does all else if the plan has no workloads."""
    kept: dict[str, Setting] = {}
    if earlier := read_applied(host):
        stay = (s for s in earlier.settings if outlasts_plans(s) or not plan.workloads)
        kept = {setting.subject: setting for setting in stay}
        plan = replace(plan, workloads=plan.workloads or earlier.plan.workloads)
    kept |= {setting.subject: setting for setting in settings}
    write_applied(host, Applied(plan, list(kept.values())))


def write_applied(host: Host, applied: Applied | None) -> None:
    if applied is None:
        path_of(host).unlink(missing_ok=True)
    else:
        record = _Record(1, journal.boot_id(host), applied.plan.to_dict(), applied.settings)
        publish(path_of(host), msgspec.json.encode(record))


def find_drift(host: Host) -> list[str]:
    """A sentence for each difference between the host and what was applied."""
    originals = journal.read_originals(host)
    if applied := read_applied(host):
        found = drift_from(host, applied)
    else:  # an earlier release kept only the journal, which lists what was changed
        found = [
            f"{old.subject} is back as it was before the plan: {old.state}"
            for old in originals
            if old.current(host) == old
        ]
    return found + stray_groups(host, originals)


def drift_from(host: Host, applied: Applied) -> list[str]:
    found = []
    for setting in applied.settings:
        try:
            if setting.writes(host):
                found.append(f"{setting.subject}: {_difference(host, setting)}")
        except InputError as error:
            found.append(f"{setting.subject} cannot be read: {error}")
    groups = [setting for setting in applied.settings if isinstance(setting, Group)]
    by_cpus = {cpu for group in groups if not group.cgroup for cpu in group.cpus}
    return found + [moved for w in applied.plan.workloads if (moved := _moved(host, w, by_cpus))]


def stray_groups(host: Host, originals: Sequence[Setting]) -> list[str]:
    return [
        f"group {group.name} is not in the journal, so `restore` leaves it; if nothing needs it, "
        f"run `rmdir {group.path}`"
        for group in resctrl.groups(host)
        if group.name.startswith(resctrl.GROUP_PREFIX) and NoGroup(group.name) not in originals
    ]


def _difference(host: Host, setting: Setting) -> str:
    now = setting.current(host)
    if isinstance(setting, Group) and not replace_fields(setting, cgroup=None).writes(host):
        return f"{len(setting.threads_outside(host))} threads of {setting.cgroup} are outside it"
    return f"the plan set {setting.state}, but the host has {now.state}"


def _moved(host: Host, workload: WorkloadPlan, by_cpus: set[int]) -> str | None:
    """`by_cpus` are those whose group has no other way to know its members."""
    if not (workload.cgroup and workload.cpus):
        return None
    try:
        now = cgroups.pinned_cpus(host, workload.cgroup)
    except InputError as error:
        return f"workload {workload.name!r}: {error}"
    if set(now) == set(workload.cpus) if now else by_cpus.isdisjoint(workload.cpus):
        return None
    return (
        f"workload {workload.name!r}: the plan was set for CPUs {format_cpu_list(workload.cpus)}, "
        f"but its cgroup now has {format_cpu_list(now) if now else 'no cpuset on one socket'}"
    )
