"""The things that can be set on a host. Each knows its present value and the writes it needs.

Applying, rolling back and restoring are all the same act: bring a list of settings about.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from dcamodel.base import limits
from dcamodel.base.errors import InputError
from dcamodel.base.masks import format_cpu_list, format_mask, low_ways
from dcamodel.host import ddio, resctrl
from dcamodel.host.inspect import cgroups, devices
from dcamodel.host.inspect.programs import ethtool_for
from dcamodel.host.kernel import Host
from dcamodel.host.resctrl import GROUP_PREFIX, PLAIN_NAME, GroupFolder, format_schemata

_MOVING_PASSES = 3  # a thread that is yet to be moved may start another


@dataclass(frozen=True)
class Write:
    """One system call that changes the host."""

    path: Path
    change: str
    perform: Callable[[], None]
    took: Callable[[], bool]

    def __str__(self) -> str:
        return f"{self.path}: {self.change}"

    def carry_out(self) -> None:
        self.perform()
        if not self.took():
            raise InputError(f"{self}: the write was accepted, but does not read back")


class DdioWays(Struct, frozen=True, tag="ddio_ways"):
    socket: int
    mask: Annotated[int, Meta(ge=0, le=low_ways(limits.WAYS))]

    @property
    def subject(self) -> str:
        return f"socket {self.socket}"

    @property
    def state(self) -> str:
        return f"the DDIO mask {format_mask(self.mask)}"

    def current(self, host: Host) -> "DdioWays":
        return DdioWays(self.socket, ddio.read_ddio_mask(host, self.socket))

    def writes(self, host: Host) -> list[Write]:
        if (now := self.current(host)) == self:
            return []
        change = (
            f"MSR {ddio.IIO_LLC_WAYS:#x} {format_mask(now.mask)} -> {format_mask(self.mask)} "
            f"({self.mask.bit_count()} DDIO ways on {self.subject})"
        )
        device = ddio.device_of(host, self.socket)
        perform = partial(ddio.write_ddio_mask, host, self.socket, self.mask)
        return [Write(device, change, perform, lambda: self.current(host) == self)]


class PortDdio(Struct, frozen=True, tag="port_ddio"):
    port: Annotated[str, Meta(pattern=rf"\A{devices.PCI_ADDRESS.pattern}\Z")]
    enabled: bool

    @property
    def subject(self) -> str:
        return f"root port {self.port}"

    @property
    def state(self) -> str:
        return "DDIO on" if self.enabled else "DDIO off"

    def current(self, host: Host) -> "PortDdio":
        return PortDdio(self.port, ddio.read_ddio(host, self.port))

    def writes(self, host: Host) -> list[Write]:
        if self.current(host) == self:
            return []
        config, control = ddio.config_of(host, self.port), ddio.read_control(host, self.port)
        below = devices.endpoints_by_port(host.root).get(self.port, [])
        change = (
            f"byte {ddio.PERFCTRLSTS:#x} {control:#04x} -> "
            f"{ddio.with_ddio(control, self.enabled):#04x} "
            f"({self.state} for {devices.describe(host.root, below)})"
        )
        perform = partial(ddio.write_ddio, host, self.port, self.enabled)
        return [Write(config, change, perform, lambda: self.current(host) == self)]


class Rings(Struct, frozen=True, tag="rings"):
    """A kernel driver's, through ethtool."""

    interface: Annotated[str, Meta(pattern=rf"\A{devices.INTERFACE_NAME}\Z")]
    rx: Annotated[int, Meta(ge=0)]
    tx: Annotated[int, Meta(ge=0)]

    @property
    def subject(self) -> str:
        return f"interface {self.interface}"

    @property
    def state(self) -> str:
        return f"rings of rx {self.rx} and tx {self.tx}"

    @property
    def interruption(self) -> str:
        name = self.interface
        return f"changing a ring interrupts traffic on {name}, for seconds with some drivers"

    def current(self, host: Host) -> "Rings":
        return read_rings(host, self.interface)[0]

    def writes(self, host: Host) -> list[Write]:
        if (now := self.current(host)) == self:
            return []
        sizes = (("rx", now.rx, self.rx), ("tx", now.tx, self.tx))
        changed = ", ".join(f"{name} {old} -> {new}" for name, old, new in sizes if old != new)
        change = f"{changed} (descriptors in each ring, by ethtool -G)"
        path = host.root / devices.NET_FOLDER / self.interface
        return [Write(path, change, partial(self._resize, host), lambda: True)]  # it reads back

    def _resize(self, host: Host) -> None:
        """Both in one call, as each takes the link down. It reads back, to show any rounding."""
        ethtool_for(host.root, "-G", self.interface, "rx", str(self.rx), "tx", str(self.tx))
        if (made := self.current(host)) != self:
            raise InputError(
                f"{self.interface}: asked for rx {self.rx} and tx {self.tx}, its driver set "
                f"rx {made.rx} and tx {made.tx}; choose sizes that it does not round"
            )


def read_rings(host: Host, interface: str) -> tuple[Rings, Rings]:
    """The present sizes, and the largest that the driver takes."""
    text = ethtool_for(host.root, "-g", interface)
    sizes = [int(size) for size in re.findall(r"^[RT]X:\s*(\d{1,9})\s*$", text, re.MULTILINE)]
    if len(sizes) != 4:
        raise InputError(f"`ethtool -g {interface}` shows no RX and TX rings that can be set")
    return Rings(interface, *sizes[2:]), Rings(interface, *sizes[:2])


class _NamedGroup(Struct, frozen=True):
    name: Annotated[str, Meta(pattern=rf"\A{GROUP_PREFIX}{PLAIN_NAME}\Z")]

    @property
    def subject(self) -> str:
        return f"group {self.name}"

    def current(self, host: Host) -> "Group | NoGroup":
        folder = GroupFolder(host, self.name)
        if not folder.exists():
            return NoGroup(self.name)
        return Group(self.name, folder.masks(), folder.cpus(), throttles=folder.throttles())


class NoGroup(_NamedGroup, frozen=True, tag="no_group"):
    """The absence of one of our groups. Removing it returns its CPUs to the root group."""

    @property
    def state(self) -> str:
        return "no such group"

    def writes(self, host: Host) -> list[Write]:
        folder = GroupFolder(host, self.name)
        removal = Write(folder.path, "remove", folder.remove, lambda: not folder.exists())
        return [removal] if folder.exists() else []


class Group(_NamedGroup, frozen=True, tag="group"):
    masks: dict[str, dict[int, int]]  # by resource, then by cache domain; others stay as they are
    cpus: tuple[int, ...]
    cgroup: str | None = None  # whose threads are members, wherever they run
    throttles: dict[int, int] = {}  # MB's value in each domain that has a limit

    @property
    def state(self) -> str:
        limited = {"MB": self.throttles} if self.throttles else {}
        masks = " ".join(format_schemata(self.masks | limited))
        return f"{masks} for {f'CPUs {format_cpu_list(self.cpus)}' if self.cpus else 'no CPUs'}"

    def writes(self, host: Host) -> list[Write]:
        folder = GroupFolder(host, self.name)
        is_new = not folder.exists()
        writes = [Write(folder.path, "create", folder.create, folder.exists)] if is_new else []

        def write(file: str, lines: list[str], took: Callable[[], bool]) -> None:
            perform = partial(folder.write, file, lines)
            writes.append(Write(folder.path / file, " ".join(lines) or "no CPUs", perform, took))

        # The mask goes first, so that no CPU ever runs with a new group's default.
        if is_new or not folder.has_masks(self.masks):
            write("schemata", format_schemata(self.masks), lambda: folder.has_masks(self.masks))
        if (now := {} if is_new else folder.throttles()) != self.throttles:
            lifted = dict.fromkeys(now, resctrl.unlimited(host))
            lines = format_schemata({"MB": lifted | self.throttles})
            write("schemata", lines, lambda: folder.throttles() == self.throttles)
        if self.cpus != (() if is_new else folder.cpus()):
            write("cpus_list", [format_cpu_list(self.cpus)], lambda: folder.cpus() == self.cpus)
        outside = partial(self.threads_outside, host)
        if outside():
            change = f"the threads of the cgroup {self.cgroup}"
            gather = partial(self.gather_threads, host)
            writes.append(Write(folder.path / "tasks", change, gather, lambda: not outside()))
        return writes

    def releases(self, host: Host, former: str) -> list[Write]:
        """Of the threads that joined for a cgroup which it no longer follows."""

        def strays() -> set[int]:
            own = cgroups.threads_of(host, self.cgroup) if self.cgroup else set()
            return GroupFolder(host, self.name).threads() - own

        root, change = GroupFolder(host), f"the threads that joined for the cgroup {former}"
        release = partial(_move_threads, root, strays)
        return (
            [Write(root.path / "tasks", change, release, lambda: not strays())] if strays() else []
        )

    def threads_outside(self, host: Host) -> set[int]:
        if self.cgroup is None:
            return set()
        # Listed before and after, so that one that starts or ends meanwhile is not missed.
        outside = cgroups.threads_of(host, self.cgroup) - GroupFolder(host, self.name).threads()
        return outside and outside & cgroups.threads_of(host, self.cgroup)

    def gather_threads(self, host: Host) -> None:
        _move_threads(GroupFolder(host, self.name), partial(self.threads_outside, host))


def _move_threads(to: GroupFolder, waiting: Callable[[], set[int]]) -> None:
    """In several passes, as one that has not moved yet may start another."""
    for _ in range(_MOVING_PASSES):
        if not (threads := waiting()):
            break
        to.take_threads(threads)


Setting = DdioWays | PortDdio | Rings | Group | NoGroup


def outlasts_plans(setting: Setting) -> bool:
    """Whether a later plan that does not mention it leaves it set."""
    return isinstance(setting, DdioWays | Rings)
