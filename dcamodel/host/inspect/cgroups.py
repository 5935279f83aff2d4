"""From a workload's cgroup to its CPUs or its threads, under cgroup v2 or v1's cpuset."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

from dcamodel.base.errors import InputError, shown
from dcamodel.base.masks import parse_cpu_list
from dcamodel.host.inspect.topology import read_attribute
from dcamodel.host.kernel import Host

MOUNT = "sys/fs/cgroup"


def folder_of(host: Host, cgroup: str) -> Path:
    """A cgroup is named as in /proc/PID/cgroup, or by its whole path."""
    path = PurePosixPath("/", cgroup.removeprefix("0::").lstrip("/"))
    steps = path.relative_to(f"/{MOUNT}" if path.is_relative_to(f"/{MOUNT}") else "/").parts
    if not steps or ".." in steps:
        raise InputError(f"cgroup: {shown(cgroup)} is not a path below /{MOUNT}")
    for hierarchy in ("", "cpuset", "unified"):
        with suppress(OSError):
            if (folder := host.root.joinpath(MOUNT, hierarchy, *steps)).is_dir():
                return folder
    raise InputError(
        f"cgroup: {shown(cgroup)} is not in /{MOUNT}; start the workload first, and see "
        "/proc/PID/cgroup for its path"
    )


def pinned_cpus(host: Host, cgroup: str) -> tuple[int, ...] | None:
    """The CPUs of a cgroup that has a cpuset of its own, on a part of one socket."""
    folder = folder_of(host, cgroup)
    if not (asked := read_attribute(folder / "cpuset.cpus")):
        return None
    granted = (read_attribute(folder / f"cpuset.{n}") for n in ("cpus.effective", "effective_cpus"))
    cpus = parse_cpu_list(next(filter(None, granted), asked))
    return cpus if any(set(cpus) < set(near) for near in host.topology.sockets.values()) else None


def threads_of(host: Host, cgroup: str) -> set[int]:
    """Those of the cgroups below it too. A cgroup that has gone has none."""
    try:
        folder = folder_of(host, cgroup)
        lists = [*folder.rglob("cgroup.threads")] or [*folder.rglob("tasks")]
    except (InputError, FileNotFoundError):
        return set()
    return {thread for path in lists for thread in read_threads(path)}


def read_threads(path: Path) -> set[int]:
    # A thread of another PID namespace shows as 0, which resctrl would take for the writer.
    return {int(word) for word in (read_attribute(path) or "").split() if word.isdecimal()} - {0}
