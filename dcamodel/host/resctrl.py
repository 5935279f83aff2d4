"""CAT, and the limits of MBA, through the kernel's resctrl file system."""

import fcntl
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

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
_UNLIMITED_MIB_PER_S = 2**32 - 1
_RUNTIME_FILES = {
    "containerd": (
        "etc/containerd/config.toml",
        "etc/containerd/conf.d/*.toml",
        "var/lib/rancher/*/agent/etc/containerd/config.toml",
    ),
    "CRI-O": ("etc/crio/crio.conf", "etc/crio/crio.conf.d/*"),
}
_CLASS_FILE_SETTING = re.compile(r"""^[^#\n]*\brdt_config_file"?\s*=\s*["'][^"']""", re.MULTILINE)
Schemata = Mapping[str, Mapping[int, int]]  # each resource's value in each cache domain


class Limits(NamedTuple):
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


def kernel_holds_limits(host: Host) -> bool:
    """Mounted with mba_MBps, an MB line is in MiB/s, and the kernel does the settling."""
    mounts = read_attribute(host.root / "proc/mounts") or ""
    return bool(re.search(r" resctrl \S*\bmba_MBps\b", mounts))


def unlimited(host: Host) -> int:
    return _UNLIMITED_MIB_PER_S if kernel_holds_limits(host) else 100


def format_schemata(schemata: Schemata) -> list[str]:
    lines = []
    for resource, by_domain in schemata.items():
        digits = "d" if resource == "MB" else "x"
        entries = (f"{domain}={value:{digits}}" for domain, value in sorted(by_domain.items()))
        lines.append(f"{resource}:{';'.join(entries)}")
    return lines


class GroupFolder:
    """A control group as the kernel has it now. It need not exist."""

    def __init__(self, host: Host, name: str = ROOT_GROUP) -> None:
        self._host, self.name, self.path = host, name, mount_of(host) / name

    def exists(self) -> bool:
        return self.path.is_dir()

    def mode(self) -> str:
        return read_attribute(self.path / "mode") or "shareable"

    def masks(self) -> dict[str, dict[int, int]]:
        return self._schemata("L3", 16)

    def has_masks(self, masks: Schemata) -> bool:
        """Domains that `masks` does not list may have any."""
        now = self.masks()
        return all(own.items() <= now.get(resource, {}).items() for resource, own in masks.items())

    def throttles(self) -> dict[int, int]:
        """Its MB value in each domain where it is limited."""
        values, most = self._schemata("MB", 10).get("MB", {}), unlimited(self._host)
        return {domain: value for domain, value in values.items() if value < most}

    def traffic_bytes(self) -> int | None:
        """What its cores have moved to and from memory. None if resctrl does not count it."""
        paths = self.path.glob("mon_data/mon_L3_*/mbm_total_bytes")
        counts = [read_number(path) for path in paths]  # which may say "Unavailable"
        return sum(filter(None, counts)) if counts and None not in counts else None

    def cpus(self) -> tuple[int, ...]:
        text = self._read("cpus_list").strip()
        return parse_cpu_list(text) if text else ()

    def threads(self) -> set[int]:
        return cgroups.read_threads(self.path / "tasks")

    def create(self) -> None:
        with self._explained(self.path):
            self._host.make_folder(self.path)

    def remove(self) -> None:
        with self._explained(self.path):
            self._host.remove_folder(self.path)

    def write(self, file: str, lines: Iterable[str]) -> None:
        """To `schemata` or `cpus_list`, in the one call that the kernel asks for."""
        with self._explained(self.path / file):
            self._host.write_text(self.path / file, "".join(f"{line}\n" for line in lines))

    def take_threads(self, threads: Iterable[int]) -> None:
        """One to a write, as older kernels ask. A thread may have ended since it was listed."""
        for thread in sorted(threads):
            with self._explained(self.path / "tasks"), suppress(ProcessLookupError):
                self._host.write_text(self.path / "tasks", f"{thread}\n")

    def _read(self, file: str) -> str:
        with os_errors_named(self.path / file):
            return (self.path / file).read_text("utf-8")

    def _schemata(self, kind: str, base: int) -> dict[str, dict[int, int]]:
        lines = [line.strip().partition(":") for line in self._read("schemata").splitlines()]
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
            raise InputError(f"{self.path / 'schemata'}: not in resctrl's format") from None

    @contextmanager
    def _explained(self, path: Path) -> Iterator[None]:
        """Most refusals are a bare EINVAL; the kernel leaves its reason in a file."""
        try:
            yield
        except OSError as error:
            said = read_attribute(mount_of(self._host) / "info/last_cmd_status")
            detail = f" (resctrl's last status: {said})" if said not in (None, "", "ok") else ""
            raise InputError(f"{path}: {error.strerror}{detail}") from None


def groups(host: Host) -> list[GroupFolder]:
    """Every control group but the root."""
    if not resources(host):
        return []
    names = sorted(path.name for path in mount_of(host).iterdir() if path.is_dir())
    return [GroupFolder(host, name) for name in names if name not in RESERVED_NAMES]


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
