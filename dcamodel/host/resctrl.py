"""CAT through the kernel's resctrl file system."""

import fcntl
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.base.files import os_errors_named
from dcamodel.base.masks import parse_cpu_list
from dcamodel.host import parts
from dcamodel.host.inspect import cgroups
from dcamodel.host.inspect.topology import read_attribute, read_number
from dcamodel.host.kernel import Host, opened, take_lock

MOUNT = "sys/fs/resctrl"
ROOT_GROUP = "."
RESERVED_NAMES = ("info", "mon_groups", "mon_data")
GROUP_PREFIX = "dcamodel-"
PLAIN_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"
GROUP_FILES = ("cpus", "cpus_list", "mode", "schemata", "size", "tasks")
_RUNTIME_FILES = {
    "containerd": (
        "etc/containerd/config.toml",
        "etc/containerd/conf.d/*.toml",
        "var/lib/rancher/*/agent/etc/containerd/config.toml",
    ),
    "CRI-O": ("etc/crio/crio.conf", "etc/crio/crio.conf.d/*"),
}
_CLASS_FILE_SETTING = re.compile(r"""^[^#\n]*\brdt_config_file"?\s*=\s*["'][^"']""", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Limits:
    full_mask: int
    min_ways: int
    classes: int  # the root group's included


def mount_of(host: Host) -> Path:
    return host.root / MOUNT


def group_name(workload: str) -> str:
    """Any name gives a plain one, and a checksum keeps apart those that would look alike."""
    if re.fullmatch(PLAIN_NAME, workload):
        return GROUP_PREFIX + workload
    plain = re.sub(r"\W+", "_", workload, flags=re.ASCII)[:48] or "_"
    return f"{GROUP_PREFIX}{plain}-{zlib.crc32(workload.encode(errors='replace')):08x}"


def resources(host: Host) -> list[str]:
    """The L3 resources: one, or two under code and data prioritisation, or none."""
    info = mount_of(host) / "info"
    return [name for name in ("L3", "L3DATA", "L3CODE") if (info / name).is_dir()]


def read_limits(host: Host) -> Limits:
    """Raises InputError, with the fix, unless L3 CAT is ready. The cat_l3 flag proves nothing."""
    if not resources(host):
        raise InputError(_why_absent(host))
    info = mount_of(host) / "info"
    folder = info / resources(host)[0]
    full_mask = read_number(folder / "cbm_mask", 16)
    classes = [read_number(path) or 0 for path in info.glob("*/num_closids")]
    if not full_mask or not classes:
        raise InputError(f"{folder}: cannot read cbm_mask and num_closids")
    min_ways = max(1, read_number(folder / "min_cbm_bits") or 1)
    return Limits(full_mask=full_mask, min_ways=min_ways, classes=min(classes))


def require_no_owner(host: Host) -> None:
    for runtime, patterns in _RUNTIME_FILES.items():
        for path in (path for pattern in patterns for path in sorted(host.root.glob(pattern))):
            if _CLASS_FILE_SETTING.search(read_attribute(path) or ""):
                raise InputError(
                    f"{runtime} owns resctrl ({path} sets rdt_config_file), and removes other "
                    "groups when it starts; give it the file of `dcamodel plan --export rdt`"
                )


@contextmanager
def locked(host: Host, *, exclusive: bool) -> Iterator[None]:
    """Hold the advisory lock that the kernel's documentation asks of every resctrl user."""
    with ExitStack() as stack:
        if resources(host):
            with os_errors_named(mount_of(host)):
                descriptor = stack.enter_context(opened(mount_of(host), os.O_RDONLY))
            busy = f"{mount_of(host)}: locked by another program; try again"
            take_lock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH, busy)
        yield


def group_names(host: Host) -> list[str]:
    """Every control group but the root."""
    if not resources(host):
        return []
    folders = (path for path in mount_of(host).iterdir() if path.is_dir())
    return sorted(path.name for path in folders if path.name not in RESERVED_NAMES)


def read_mode(host: Host, group: str) -> str:
    return read_attribute(mount_of(host) / group / "mode") or "shareable"


def read_masks(host: Host, group: str) -> dict[str, dict[int, int]]:
    """Each L3 resource's mask in each cache domain."""
    return read_schemata(host, group, "L3", 16)


def has_masks(host: Host, group: str, masks: Mapping[str, Mapping[int, int]]) -> bool:
    """Domains that `masks` does not list may have any."""
    now = read_masks(host, group)
    return all(own.items() <= now.get(resource, {}).items() for resource, own in masks.items())


def read_schemata(host: Host, group: str, kind: str, base: int) -> dict[str, dict[int, int]]:
    path = mount_of(host) / group / "schemata"
    with os_errors_named(path):
        lines = [line.strip().partition(":") for line in path.read_text("utf-8").splitlines()]
    try:
        return {
            resource: {
                int(domain): int(value, base)
                for domain, _, value in (entry.partition("=") for entry in entries.split(";"))
            }
            for resource, _, entries in lines
            if resource.startswith(kind) and entries != "uninitialized"  # mid pseudo-locking
        }
    except ValueError:
        raise InputError(f"{path}: not in resctrl's format") from None


def read_cpus(host: Host, group: str) -> tuple[int, ...]:
    path = mount_of(host) / group / "cpus_list"
    with os_errors_named(path):
        text = path.read_text("utf-8").strip()
    return parse_cpu_list(text) if text else ()


def format_schemata(masks: Mapping[str, Mapping[int, int]]) -> list[str]:
    return [
        f"{resource}:" + ";".join(f"{domain}={mask:x}" for domain, mask in sorted(by_id.items()))
        for resource, by_id in masks.items()
    ]


def write_lines(host: Host, path: Path, *lines: str) -> None:
    """To a group's `schemata` or `cpus_list`, in the one call that the kernel asks for."""
    with _explained(host, path):
        host.write_text(path, "".join(f"{line}\n" for line in lines))


def read_threads(host: Host, group: str) -> set[int]:
    return cgroups.read_threads(mount_of(host) / group / "tasks")


def move_threads(host: Host, group: str, threads: Iterable[int]) -> None:
    """One to a write, as older kernels ask. A thread may have ended since it was listed."""
    path = mount_of(host) / group / "tasks"
    for thread in sorted(threads):
        with _explained(host, path), suppress(ProcessLookupError):
            host.write_text(path, f"{thread}\n")


def create_group(host: Host, group: str) -> None:
    with _explained(host, folder := mount_of(host) / group):
        host.make_folder(folder)


def remove_group(host: Host, group: str) -> None:
    with _explained(host, folder := mount_of(host) / group):
        host.remove_folder(folder)


@contextmanager
def _explained(host: Host, path: Path) -> Iterator[None]:
    """Most refusals are a bare EINVAL; the kernel leaves its reason in a file."""
    try:
        yield
    except OSError as error:
        status = read_attribute(mount_of(host) / "info/last_cmd_status")
        detail = f" (resctrl's last status: {status})" if status not in (None, "", "ok") else ""
        raise InputError(f"{path}: {error.strerror}{detail}") from None


def _why_absent(host: Host) -> str:
    mounted = (mount_of(host) / "info").is_dir()
    mount = "run `mount -t resctrl resctrl /sys/fs/resctrl`"
    offered = "resctrl" in (read_attribute(host.root / "proc/filesystems") or "").split()
    skylake = host.topology.model == parts.SKYLAKE
    boot = "boot with rdt=l3cat, as Linux disables L3 CAT on Skylake and Cascade Lake"
    if offered and not mounted:
        also = f", and if it has no L3, {boot}" if skylake else ""
        return f"resctrl is not mounted; {mount}{also}"
    if skylake:
        return f"resctrl offers no L3 CAT; {boot}, then {mount}"
    return (
        "resctrl offers no L3 CAT; it needs a CPU with CAT and a kernel with "
        f"CONFIG_X86_CPU_RESCTRL, booted without rdt=!l3cat; then {mount}"
    )
