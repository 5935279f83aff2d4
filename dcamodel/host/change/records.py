"""What dcamodel keeps on a host's disk, each good for one boot, and how the host differs from it.

The journal has each setting's value before we first changed it, and is all that is ever restored
from. Beside it lie the plan that was applied, and the controller's heartbeat.
"""

import fcntl
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace as replace_fields

from dcamodel.base.errors import InputError
from dcamodel.base.files import atomic_write, os_errors_named, read_text
from dcamodel.base.masks import format_cpu_list
from dcamodel.host import resctrl
from dcamodel.host.change.settings import Group, NoGroup, Rings, Setting, Write, outlasts_plans
from dcamodel.host.inspect import cgroups
from dcamodel.host.inspect.topology import read_attribute
from dcamodel.host.kernel import Host, opened, publish, take_lock
from dcamodel.spec.plan import Plan, WorkloadPlan

FORMAT_VERSION = 2  # of the journal; 1 has no rings
FOLDER = "var/lib/dcamodel"
JOURNAL = f"{FOLDER}/journal.json"
APPLIED = f"{FOLDER}/applied.json"
HEARTBEAT = f"{FOLDER}/controller.json"
_LOCK = f"{FOLDER}/lock"
_JOURNAL_BYTES = 1 << 20


class _Header(msgspec.Struct):
    format_version: int


class _Journal(_Header, forbid_unknown_fields=True):
    boot_id: str | None
    originals: list[Setting]
    crc32: int | None = None  # whoever repairs a journal by hand removes it

    def checksum(self) -> int:
        """Of the values rather than the bytes, so that an editor's way of saving is no damage."""
        return zlib.crc32(msgspec.json.encode([self.boot_id, self.originals]))


@contextmanager
def locked(host: Host, *, if_possible: bool = False) -> Iterator[None]:
    """Be the only dcamodel that changes this host.

    With `if_possible`, go on where no lock file can be made, as nobody else can hold one either.
    """
    lock = host.root / _LOCK
    with ExitStack() as stack:
        with os_errors_named(lock):
            if not lock.exists():
                with suppress(OSError) if if_possible else nullcontext():
                    lock.parent.mkdir(parents=True, exist_ok=True)
                    lock.touch(0o600)
            busy = f"{lock}: another dcamodel is changing this host; stop it or let it finish"
            for path in _locks(host):  # flock needs no write access, so a read-only disk will do
                take_lock(stack.enter_context(opened(path, os.O_RDONLY)), fcntl.LOCK_EX, busy)
        yield


def is_unlocked(host: Host) -> bool:
    """False also where this user cannot tell."""
    try:
        for path in _locks(host):
            with opened(path, os.O_RDONLY) as descriptor:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _locks(host: Host) -> list[Path]:
    """The lock file, and the folder above ours, whose lock outlasts the removal of ours."""
    return [path for path in (host.root / _LOCK, (host.root / FOLDER).parent) if path.exists()]


def read_originals(host: Host) -> list[Setting]:
    """What `restore` would bring back. A reboot has already reset all that an old journal lists."""
    journal = _read_journal(host)
    return journal.originals if journal and journal.boot_id == boot_id(host) else []


def predates_boot(host: Host) -> bool:
    journal = _read_journal(host)
    return journal is not None and journal.boot_id != boot_id(host)


def write_originals(host: Host, originals: Sequence[Setting]) -> None:
    """Replace the journal, whole and synced to disk. An empty one is removed."""
    path = host.root / JOURNAL
    if not originals:
        with os_errors_named(path):
            path.unlink(missing_ok=True)
        return
    # The oldest version that holds it, so that the release before can still restore.
    version = FORMAT_VERSION if any(isinstance(each, Rings) for each in originals) else 1
    journal = _Journal(version, boot_id(host), list(originals))
    journal.crc32 = journal.checksum()
    with atomic_write(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(journal)) + b"\n")


def boot_id(host: Host) -> str | None:
    return read_attribute(host.root / "proc/sys/kernel/random/boot_id")


def _read_journal(host: Host) -> _Journal | None:
    path = host.root / JOURNAL
    with os_errors_named(path):
        if not path.exists():
            return None
    try:
        text = read_text(path, _JOURNAL_BYTES)
    except InputError as error:
        raise InputError(f"{error}, so the journal cannot be read") from None
    try:
        version = msgspec.json.decode(text, type=_Header).format_version
        if not 1 <= version <= FORMAT_VERSION:
            raise InputError(
                f"{path}: format_version {version} is not 1 or {FORMAT_VERSION}; "
                "restore with the dcamodel that wrote it"
            )
        journal = msgspec.json.decode(text, type=_Journal)
    except (msgspec.DecodeError, RecursionError) as error:
        raise _damaged(path, str(error)) from None
    # A wrong digit would be written to a register, or be taken for a reboot.
    if journal.crc32 not in (None, journal.checksum()):
        raise _damaged(path, "its values do not match its crc32")
    return journal


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path}: the journal is damaged ({cause}); repair it and take out its crc32, or remove "
        "it and reboot, which resets every setting"
    )


class Applied(NamedTuple):
    plan: Plan  # with this host's CPUs
    settings: list[Setting]

    def with_members(self, setting: Setting) -> Setting:
        """A group with the cgroup that it was made for, which resctrl itself cannot tell."""
        if not isinstance(setting, Group):
            return setting
        followed = {each.name: each.cgroup for each in self.settings if isinstance(each, Group)}
        return replace_fields(setting, cgroup=followed.get(setting.name))


def writes_for(host: Host, setting: Setting, applied: Applied | None) -> list[Write]:
    """With those that only the record of the last plan calls for."""
    former = getattr(applied and applied.with_members(setting), "cgroup", None)
    if isinstance(setting, Group) and former and former != setting.cgroup:
        return setting.releases(host, former) + setting.writes(host)
    return setting.writes(host)


class _Record(msgspec.Struct):
    format_version: Literal[1]
    boot_id: str | None
    plan: dict[str, Any]
    settings: list[Setting]


def read_applied(host: Host) -> Applied | None:
    """None also for a damaged record: nothing is ever restored from it, so it stops nothing."""
    try:
        record = msgspec.json.decode((host.root / APPLIED).read_bytes(), type=_Record)
        applied = Applied(Plan.from_dict(record.plan), record.settings)
    except (OSError, ValueError, msgspec.DecodeError, RecursionError):
        return None
    return applied if record.boot_id == boot_id(host) else None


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
        (host.root / APPLIED).unlink(missing_ok=True)
    else:
        record = _Record(1, boot_id(host), applied.plan.to_dict(), applied.settings)
        publish(host.root / APPLIED, msgspec.json.encode(record))


class Heartbeat(msgspec.Struct, kw_only=True):
    format_version: Literal[1] = 1
    boot_id: str | None
    pid: int
    step: int
    state: str
    problems: list[str]
    due_s: float  # of the next, on the monotonic clock, which all processes share


def beat(host: Host, step: int, state: str, problems: list[str], patience_s: float) -> None:
    heartbeat = Heartbeat(
        boot_id=boot_id(host),
        pid=os.getpid(),
        step=step,
        state=state,
        problems=problems,
        due_s=time.monotonic() + patience_s,
    )
    publish(host.root / HEARTBEAT, msgspec.json.encode(heartbeat))


def read_controller(host: Host) -> Heartbeat | None:
    """The last heartbeat of this boot, with any problem that its writer could not report."""
    path = host.root / HEARTBEAT
    try:
        last = msgspec.json.decode(path.read_bytes(), type=Heartbeat)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: the controller's heartbeat cannot be read: {error}") from None
    if last.boot_id != boot_id(host):
        return None
    if is_unlocked(host):
        last.problems = [f"process {last.pid} died without restoring; run `dcamodel restore --yes`"]
    elif time.monotonic() > last.due_s:
        last.problems = [f"process {last.pid} is stuck after step {last.step}"]
    return last


def find_drift(host: Host) -> list[str]:
    """A sentence for each difference between the host and what was applied."""
    originals = read_originals(host)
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
