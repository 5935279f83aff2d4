"""Reading a network port: a kernel driver's by ethtool and /sys, and DPDK's by its telemetry."""

import json
import os
import re
import socket
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dcamodel.base.errors import InputError
from dcamodel.host.inspect.devices import INTERFACE_NAME, NET_FOLDER, PCI_FOLDER, functions_of
from dcamodel.host.inspect.programs import output_of
from dcamodel.host.inspect.topology import listed_cpus, read_attribute, read_number
from dcamodel.host.kernel import opened

# The last number of `eth0-TxRx-3`, `mlx5_comp3@pci:0000:17:00.0` or `virtio0-input.3`.
_QUEUE_INTERRUPT = re.compile(r"(?:rx|comp|input|fp)\D{0,3}(\d{1,4})(?:@\S*)?$", re.IGNORECASE)
_CONTROL_INTERRUPT = re.compile(r":(ctrl|fdir)-")  # ice and i40e call theirs TxRx-0 too
_NETDEV_COLUMNS = {"rx_bytes": 0, "rx_packets": 1, "tx_bytes": 8}

_SOCKET_NAMES = "*/dpdk_telemetry.v2*"  # a folder for each --file-prefix
_NO_PERMISSION = "no permission; run as the DPDK application's user"
_PATIENCE_S = 5.0
_REPLY_BYTES = 1 << 20
_PINNED = re.compile(r"^Cpus_allowed_list:\s*(\d+)$", re.MULTILINE)
_USER_TICKS_FIELD = 11  # of /proc/PID/stat, after the name
_CREDENTIALS = struct.Struct("iII")  # process, user, group


class Interface:
    def __init__(self, root: Path, name: str, warnings: list[str]) -> None:
        self.name, self._root, self._warnings = name, root, warnings
        self._folder = root / NET_FOLDER / name

    def exists(self) -> bool:
        """A network namespace may lack its own /sys, so the programs are asked too."""
        if not re.fullmatch(INTERFACE_NAME, self.name):
            return False
        if self._folder.is_dir() or self._link():
            return True
        for flag in ("-i", "-S"):
            with suppress(InputError):
                return bool(output_of("ethtool", flag, self.name))
        return False

    def functions(self) -> list[str]:
        """The PCI functions behind it: several for a bond, and none for a veth."""
        with suppress(InputError):
            return functions_of(self._root, self.name)
        with suppress(InputError):
            bus = re.search(r"^bus-info: *(\S+)", output_of("ethtool", "-i", self.name), re.M)
            return functions_of(self._root, bus[1]) if bus else []
        return []

    def mtu_bytes(self) -> int | None:
        mtu = read_number(self._folder / "mtu") or self._link().get("mtu")
        return mtu if isinstance(mtu, int) else None

    def stack(self) -> str:
        return "xdp" if "xdp" in self._link() else "kernel"

    def settings(self) -> str:
        return "".join(self._ethtool(flag) for flag in ("-i", "-g", "-l"))

    def statistics(self) -> str:
        """The driver's counters, then the kernel's, which are all that some drivers have."""
        drivers = self._ethtool("-S") or "NIC statistics:\n"
        kernels = self._kernel_counters()
        return drivers + "".join(f"     kernel_{name}: {n}\n" for name, n in kernels.items())

    def queue_cpus(self, function: str | None) -> dict[int, int]:
        """The one CPU that each receive queue's interrupt goes to, where there is just one."""
        vectors = (self._root / PCI_FOLDER / function).glob("msi_irqs/*") if function else ()
        plain = re.compile(rf"(?:^|-){re.escape(self.name)}-q?(\d{{1,4}})$")  # sfc, be2net, mlx4
        own, cpus = {path.name for path in vectors}, {}
        for line in (read_attribute(self._root / "proc/interrupts") or "").splitlines():
            number, _, rest = line.strip().partition(":")
            title = rest.rpartition(" ")[2]
            if (number in own or f"-{self.name}-" in f"-{title}") and number.isdecimal():
                folder = self._root / "proc/irq" / number
                allowed = listed_cpus(folder / "effective_affinity_list")
                allowed = allowed or listed_cpus(folder / "smp_affinity_list")
                queue = plain.search(title) or _QUEUE_INTERRUPT.search(title)
                if queue and len(allowed) == 1 and not _CONTROL_INTERRUPT.search(title):
                    cpus[int(queue[1])] = allowed[0]
        return cpus

    def _ethtool(self, flag: str) -> str:
        try:
            return output_of("ethtool", flag, self.name)
        except InputError as error:
            if str(error) not in self._warnings:
                self._warnings.append(str(error))
            return ""

    def _link(self) -> dict[str, Any]:
        with suppress(InputError, ValueError, LookupError, TypeError):
            links = json.loads(output_of("ip", "-j", "-s", "link", "show", "dev", self.name))
            return dict(links[0])
        return {}

    def _kernel_counters(self) -> dict[str, int]:
        with suppress(ValueError, LookupError, TypeError):
            for line in (read_attribute(self._root / "proc/net/dev") or "").splitlines():
                name, _, row = line.partition(":")
                if name.strip() == self.name:
                    return {key: int(row.split()[at]) for key, at in _NETDEV_COLUMNS.items()}
            counts = {k: read_number(self._folder / "statistics" / k) for k in _NETDEV_COLUMNS}
            if found := {key: count for key, count in counts.items() if count is not None}:
                return found
            ways = self._link()["stats64"]
            return {key: int(ways[key[:2]][key[3:]]) for key in _NETDEV_COLUMNS}
        return {}


@contextmanager
def _connected(path: Path) -> Iterator[socket.socket]:
    try:
        with (
            socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link,
            opened(path.parent, os.O_PATH) as folder,
        ):
            link.settimeout(_PATIENCE_S)
            link.connect(f"/proc/self/fd/{folder}/{path.name}")  # an address holds only 108 bytes
            link.recv(_REPLY_BYTES)  # the greeting
            yield link
    except PermissionError:
        raise InputError(f"{path}: {_NO_PERMISSION}") from None
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{path}: the DPDK application does not answer ({cause})") from None


def _ask(link: socket.socket, command: str) -> Any:
    """The reply's value, or None if this release of DPDK lacks the command."""
    link.send(command.encode())
    if not (reply := link.recv(_REPLY_BYTES)):
        raise ConnectionError("it closed the socket")
    with suppress(ValueError, AttributeError, StopIteration, RecursionError):
        return next(iter(json.loads(reply).values()))
    return None


@dataclass(frozen=True)
class DpdkPort:
    socket_path: Path
    number: int
    name: str  # a PCI address, or a virtual device's name
    node: int | None

    def is_called(self, name: str) -> bool:
        own = self.name.lower()
        return name.lower() in (str(self.number), own, own.removeprefix("0000:"), f"0000:{own}")

    def settings(self) -> str:
        """The application's flags come first, as a queue's own size is surer."""
        queues = (f"/ethdev/{way}_queue,{self.number},0" for way in ("rx", "tx"))
        return self._transcript("/eal/app_params", f"/ethdev/info,{self.number}", *queues)

    def statistics(self) -> str:
        own = (f"/ethdev/{kind},{self.number}" for kind in ("xstats", "stats"))
        return self._transcript(*own, "/eal/lcore/usage")

    def user_ticks(self, root: Path) -> Counter[int]:
        """By CPU, the time that the application's pinned threads have run in user space."""
        with _connected(self.socket_path) as link:
            peer = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        ticks = Counter[int]()
        for thread in root.glob(f"proc/{_CREDENTIALS.unpack(peer)[0]}/task/*"):
            pinned = _PINNED.search(read_attribute(thread / "status") or "")
            fields = (read_attribute(thread / "stat") or "").rpartition(")")[2].split()
            with suppress(IndexError, ValueError):
                if pinned:
                    ticks[int(pinned[1])] += int(fields[_USER_TICKS_FIELD])
        return ticks

    def _transcript(self, *commands: str) -> str:
        """As dpdk-telemetry.py shows it."""
        with _connected(self.socket_path) as link:
            replies = {command: _ask(link, command) for command in commands}
        return "".join(
            f"--> {command}\n{json.dumps({command.partition(',')[0]: reply})}\n"
            for command, reply in replies.items()
            if reply is not None
        )


def _ports_at(path: Path) -> list[DpdkPort]:
    with _connected(path) as link:
        listed = _ask(link, "/ethdev/list")
        numbers = [each for each in listed if isinstance(each, int)] if type(listed) is list else []
        replies = {number: _ask(link, f"/ethdev/info,{number}") for number in numbers}
    ports = []
    for number, reply in replies.items():
        info = reply if isinstance(reply, dict) else {}
        node = node if isinstance(node := info.get("numa_node"), int) and node >= 0 else None
        ports.append(DpdkPort(path, number, str(info.get("name", "")), node))
    return ports


def find_dpdk_ports(root: Path, named: Path | None) -> tuple[list[DpdkPort], list[str]]:
    """The ports of the named socket or of every application, and why some could not be asked."""
    if named:
        return _ports_at(named), []
    runtime = ("var/run", "run", os.environ.get("XDG_RUNTIME_DIR", "tmp").lstrip("/"), "tmp")
    ports, failures = [], []
    for folder in dict.fromkeys((root / each / "dpdk").resolve() for each in runtime):
        failures += [f"{each}: {_NO_PERMISSION}" for each in _closed_folders(folder)]
        for path in sorted(folder.glob(_SOCKET_NAMES)) if os.access(folder, os.X_OK) else ():
            try:
                ports += _ports_at(path)
            except InputError as error:
                failures.append(str(error))
    return ports, failures


def _closed_folders(folder: Path) -> list[Path]:
    """DPDK lets only its own user into its runtime folders."""
    inner = folder.glob("*/") if os.access(folder, os.X_OK) else ()
    present = (each for each in (folder, *inner) if os.access(each, os.F_OK))
    return [each for each in present if not os.access(each, os.R_OK | os.X_OK)]
