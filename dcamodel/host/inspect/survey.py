"""Watching ports of a running host, into a folder of raw readings. It changes nothing."""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from dcamodel.base.errors import InputError, shown
from dcamodel.host import counters as live_counters
from dcamodel.host.inspect.devices import NET_FOLDER, PCI_ADDRESS, PCI_FOLDER
from dcamodel.host.inspect.ports import DpdkPort, Interface, find_dpdk_ports
from dcamodel.host.inspect.programs import output_of
from dcamodel.host.inspect.topology import read_attribute, read_number, read_places, read_topology
from dcamodel.spec import readings
from dcamodel.spec.readings import Readings

_SOCKET_SAMPLES = 10
_TICK_S = 0.1
_POLLING_SHARE = 0.3  # of the busiest thread's time
_CPU_TICKS = re.compile(r"^cpu(\d+)((?: +\d{1,20}){8})", re.MULTILINE)  # from user to steal
_INTERRUPT_TICKS = slice(5, 7)  # irq and softirq
_MELLANOX = "15b3:"  # whose ports keep their kernel interface while DPDK polls them


class Survey:
    """Raises InputError at once if the host lacks one of the ports."""

    def __init__(self, root: Path, names: Sequence[str], telemetry_path: Path | None) -> None:
        self._root = root
        self._watched = [WatchedPort(root, name, telemetry_path) for name in names]
        self._warnings = self._watched[0].warnings
        if len({each.port.name or each.name for each in self._watched}) < len(names):
            raise InputError(f"{' and '.join(names)} name one port twice")
        listed = {port for each in self._watched for port in each.siblings}
        if unread := listed - {each.port for each in self._watched}:
            self._warnings.append(
                f"the DPDK application has {len(listed)} ports; to read "
                f"{', '.join(sorted(port.name or str(port.number) for port in unread))} too, "
                "give --iface for each"
            )

    def take(
        self, folder: Path, seconds: float, counters: bool, progress: Callable[[float], None]
    ) -> list[Readings]:
        """Write the tools' output into each port's folder. `progress` gets the share done."""
        ports = {readings.port_folder(folder, n): each for n, each in enumerate(self._watched)}
        for own, each in ports.items():
            own.mkdir(exist_ok=True)
            _write(own / readings.SETTINGS, each.port.settings())
        commands = self._counter_commands() if counters else []
        with live_counters.recording(commands, folder, self._warnings.append):
            start_s, ticks = time.monotonic(), self._cpu_ticks()
            for own, each in ports.items():
                each.read_counters(own / readings.BEFORE)
            socket_seconds = self._wait(start_s, seconds, folder / readings.SOCKETS, progress)
            for own, each in ports.items():
                each.read_counters(own / readings.AFTER)
            shares = _softirq_shares(ticks, self._cpu_ticks())
        return [each.readings(shares, socket_seconds) for each in self._watched]

    def _counter_commands(self) -> list[list[str]]:
        try:
            return live_counters.counter_commands(self._root)
        except InputError as error:
            self._warnings.append(f"no counters were recorded: {error}")
            return []

    def _cpu_ticks(self) -> dict[int, list[int]]:
        rows = _CPU_TICKS.findall(read_attribute(self._root / "proc/stat") or "")
        return {int(cpu): [*map(int, ticks.split())] for cpu, ticks in rows}

    def _wait(
        self, start_s: float, seconds: float, sockets: Path, progress: Callable[[float], None]
    ) -> float | None:
        """Meanwhile `ss` samples the sockets, but never so late that it would delay the end.

        Returns the time between its first sample and its last.
        """
        has_sockets = any(isinstance(each.port, Interface) for each in self._watched)
        wanted, cost_s, times_s = _SOCKET_SAMPLES if has_sockets else 0, 0.0, list[float]()
        while (left_s := start_s + seconds - time.monotonic()) > 0:
            progress(done := 1 - left_s / seconds)
            if len(times_s) < wanted and done >= len(times_s) / wanted and 2 * cost_s < left_s:
                times_s.append(time.monotonic())
                try:
                    _write(sockets, output_of("ss", "-tuan", "-im"))
                except InputError as error:
                    self._warnings.append(f"{error}; the sockets' backlog is assumed")
                    wanted = 0
                cost_s = time.monotonic() - times_s[-1]
            else:
                time.sleep(min(_TICK_S, left_s))
        return round(times_s[-1] - times_s[0], 6) if len(times_s) > 1 else None


def _softirq_shares(before: dict[int, list[int]], after: dict[int, list[int]]) -> dict[int, float]:
    shares = {}
    for cpu in sorted(before.keys() & after.keys()):
        spent = [max(0, last - first) for first, last in zip(before[cpu], after[cpu], strict=True)]
        if sum(spent):
            shares[cpu] = round(sum(spent[_INTERRUPT_TICKS]) / sum(spent), 4)
    return shares


class WatchedPort:
    """One port, and whoever holds it, be that a kernel driver or a DPDK application."""

    def __init__(self, root: Path, name: str, telemetry_path: Path | None) -> None:
        self.name, self._root = name, root
        self.warnings: list[str] = []
        self.siblings: list[DpdkPort] = []  # all the ports of its DPDK application
        self.port, self._function = self._find(name, telemetry_path)
        self._moments: list[tuple[float, Counter[int]]] = []

    def read_counters(self, path: Path) -> None:
        """The time of a reading is the middle of the call."""
        start_s = time.monotonic()
        text = self.port.statistics()
        middle_s = (start_s + time.monotonic()) / 2
        ticks = self.port.user_ticks(self._root) if isinstance(self.port, DpdkPort) else Counter()
        self._moments.append((middle_s, ticks))
        _write(path, text)

    def readings(self, softirq_shares: dict[int, float], socket_seconds: float | None) -> Readings:
        (first_s, first_ticks), (last_s, last_ticks) = self._moments
        port, function, ticks = self.port, self._function, last_ticks - first_ticks
        device = self._root / PCI_FOLDER / str(function)
        node, width = read_number(device / "numa_node"), read_number(device / "current_link_width")
        speed = read_attribute(device / "current_link_speed")
        if isinstance(port, DpdkPort):
            polling = (cpu for cpu, n in ticks.items() if n > _POLLING_SHARE * max(ticks.values()))
            own = Readings(
                stack="dpdk",
                driver=self._pci_identity(function),
                device=function,
                polling_cpus=tuple(sorted(polling)),
            )
            node = port.node if node is None and function else node
        else:
            own = Readings(
                stack=port.stack(),
                mtu_bytes=port.mtu_bytes(),
                device=function or port.name,
                queue_cpus=port.queue_cpus(function),
                softirq_shares=softirq_shares,
            )
        return msgspec.structs.replace(
            own,
            interface=port.name,
            seconds=round(last_s - first_s, 6),
            device_node=node if node is not None and node >= 0 else None,
            places=read_places(self._root, read_topology(self._root)),
            warnings=tuple(self.warnings),
            kernel_release=read_attribute(self._root / "proc/sys/kernel/osrelease"),
            link=f"{speed.split()[0]}GT/s x{width}" if speed and width else None,
            socket_seconds=socket_seconds,
        )

    def _find(self, name: str, path: Path | None) -> tuple[Interface | DpdkPort, str | None]:
        address = next((a for a in (name, f"0000:{name}") if PCI_ADDRESS.fullmatch(a.lower())), "")
        held = sorted((self._root / PCI_FOLDER / address.lower()).glob("net/*")) if address else []
        interface = Interface(self._root, held[0].name if held else name, self.warnings)
        exists = interface.exists()
        functions = interface.functions() if exists else [address.lower()] * bool(address)
        if len(functions) > 1:
            self.warnings.append(
                f"{name} spans {len(functions)} devices, whose rings ethtool cannot show; "
                "give --iface for each of its ports"
            )
        function = functions[0] if len(functions) == 1 else None
        if exists and not path and not (self._pci_identity(function) or "").startswith(_MELLANOX):
            return interface, function
        ports, failures = find_dpdk_ports(self._root, path)
        own = [port for port in ports if port.is_called(name) or port.is_called(function or name)]
        if not own and not exists and len(ports) == 1 and not ports[0].name:
            own = ports  # an old DPDK does not tell a port's name
        if len(own) > 1 and name.isdecimal():
            paths = " and ".join(str(port.socket_path) for port in own)
            raise InputError(f"{paths} each have a port {name}; pick one with --telemetry")
        if own:
            self.siblings = [port for port in ports if port.socket_path == own[0].socket_path]
            named = (a for a in (own[0].name, f"0000:{own[0].name}") if PCI_ADDRESS.fullmatch(a))
            return own[0], next(named, function)
        if exists and not path:
            self.warnings += (f"DPDK may own this port, but {why}" for why in failures)
            return interface, function
        raise InputError(self._not_found(name, ports, failures))

    def _not_found(self, name: str, ports: list[DpdkPort], failures: list[str]) -> str:
        interfaces = sorted(path.name for path in (self._root / NET_FOLDER).glob("*"))
        owned = [f"{port.number} ({port.name})" for port in ports]
        known = {"its interfaces are": interfaces, "DPDK's ports are": owned}
        return "; ".join(
            [
                f"this host has no interface or DPDK port {shown(name)}",
                *(f"{title} {', '.join(names[:12])}" for title, names in known.items() if names),
                *failures[:3],
                *([] if ports else ["--telemetry names a DPDK socket that lies elsewhere"]),
            ]
        )

    def _pci_identity(self, function: str | None) -> str | None:
        folder = self._root / PCI_FOLDER / str(function)
        vendor, device = (read_attribute(folder / each) for each in ("vendor", "device"))
        return f"{vendor[2:]}:{device[2:]}" if vendor and device else None


def _write(path: Path, text: str) -> None:
    if text:
        with path.open("a", encoding="utf-8") as file:
            file.write(text)
