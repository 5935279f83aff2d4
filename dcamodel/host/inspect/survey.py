"""Watching one port of a running host, into a folder of raw readings. It changes nothing."""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import msgspec

from dcamodel.base.errors import InputError, shown
from dcamodel.host import counters as live_counters
from dcamodel.host.inspect import telemetry
from dcamodel.host.inspect.devices import PCI_ADDRESS, PCI_FOLDER
from dcamodel.host.inspect.interface import NET_FOLDER, Interface
from dcamodel.host.inspect.programs import output_of
from dcamodel.host.inspect.telemetry import DpdkPort
from dcamodel.host.inspect.topology import read_attribute, read_number, read_places, read_topology
from dcamodel.spec import readings
from dcamodel.spec.readings import Readings

_SOCKET_SAMPLES = 10
_TICK_S = 0.1
_POLLING_SHARE = 0.3  # of the busiest thread's time
_MELLANOX = "15b3:"  # whose ports keep their kernel interface while DPDK polls them


class Survey:
    """Raises InputError at once if the host has no such port."""

    def __init__(self, root: Path, name: str, telemetry_path: Path | None = None) -> None:
        self.name, self._root = name, root
        self._warnings: list[str] = []
        self._port, self._function = self._find(name, telemetry_path)

    def take(
        self, folder: Path, seconds: float, counters: bool, progress: Callable[[float], None]
    ) -> Readings:
        """Write the tools' output into the folder. `progress` gets the fraction that is done."""
        facts, ticks = self._facts(), self._user_ticks()
        _write(folder / readings.SETTINGS, self._port.settings())
        commands = self._counter_commands() if counters else []
        with live_counters.recording(commands, folder, self._warnings.append):
            start_s = time.monotonic()
            first_s = self._read_counters(folder / readings.BEFORE)
            self._wait(start_s, seconds, folder / readings.SOCKETS, progress)
            elapsed_s = self._read_counters(folder / readings.AFTER) - first_s
        ticks = self._user_ticks() - ticks
        polling = (cpu for cpu, n in ticks.items() if n > _POLLING_SHARE * max(ticks.values()))
        return msgspec.structs.replace(
            facts,
            seconds=round(elapsed_s, 6),
            polling_cpus=tuple(sorted(polling)),
            warnings=tuple(self._warnings),
        )

    def _user_ticks(self) -> Counter[int]:
        return self._port.user_ticks(self._root) if isinstance(self._port, DpdkPort) else Counter()

    def _find(self, name: str, path: Path | None) -> tuple[Interface | DpdkPort, str | None]:
        address = next((a for a in (name, f"0000:{name}") if PCI_ADDRESS.fullmatch(a.lower())), "")
        held = sorted((self._root / PCI_FOLDER / address.lower()).glob("net/*")) if address else []
        interface = Interface(self._root, held[0].name if held else name, self._warnings.append)
        exists = interface.exists()
        functions = interface.functions() if exists else [address.lower()] * bool(address)
        if len(functions) > 1:
            self._warnings.append(
                f"{name} spans {len(functions)} devices, whose rings ethtool cannot show; "
                "run init on each of its ports"
            )
        function = functions[0] if len(functions) == 1 else None
        if exists and not path and not (self._pci_identity(function) or "").startswith(_MELLANOX):
            return interface, function
        ports, failures = (
            (telemetry.ports_at(path), []) if path else telemetry.find_ports(self._root)
        )
        own = [port for port in ports if port.is_called(name) or port.is_called(function or name)]
        if not own and not exists and len(ports) == 1 and not ports[0].name:
            own = ports  # an old DPDK does not tell a port's name
        if len(own) > 1 and name.isdecimal():
            paths = " and ".join(str(port.socket_path) for port in own)
            raise InputError(f"{paths} each have a port {name}; pick one with --telemetry")
        if own:
            if others := sum(port.socket_path == own[0].socket_path for port in ports) - 1:
                self._warnings.append(
                    f"the DPDK application has {others + 1} ports, and only {name} is read; "
                    "each other port that receives needs a workload of its own"
                )
            named = (a for a in (own[0].name, f"0000:{own[0].name}") if PCI_ADDRESS.fullmatch(a))
            return own[0], next(named, function)
        if exists and not path:
            self._warnings += (f"DPDK may own this port, but {why}" for why in failures)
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
                *["--telemetry names a DPDK socket that lies elsewhere"] * (not ports),
            ]
        )

    def _pci_identity(self, function: str | None) -> str | None:
        folder = self._root / PCI_FOLDER / str(function)
        vendor, device = (read_attribute(folder / each) for each in ("vendor", "device"))
        return f"{vendor[2:]}:{device[2:]}" if vendor and device else None

    def _facts(self) -> Readings:
        port, function = self._port, self._function
        node = read_number(self._root / PCI_FOLDER / function / "numa_node") if function else None
        if isinstance(port, DpdkPort):
            own = Readings(stack="dpdk", driver=self._pci_identity(function), device=function)
            node = port.node if node is None and function else node
        else:
            own = Readings(
                stack=port.stack(),
                mtu_bytes=port.mtu_bytes(),
                device=function or port.name,
                queue_cpus=port.queue_cpus(function),
            )
        return msgspec.structs.replace(
            own,
            interface=port.name,
            device_node=node if node is not None and node >= 0 else None,
            places=read_places(self._root, read_topology(self._root)),
        )

    def _counter_commands(self) -> list[list[str]]:
        try:
            return live_counters.counter_commands(self._root)
        except InputError as error:
            self._warnings.append(f"no counters were recorded: {error}")
            return []

    def _read_counters(self, path: Path) -> float:
        """Returns the time of the reading: the middle of the call."""
        start_s = time.monotonic()
        text = self._port.statistics()
        middle_s = (start_s + time.monotonic()) / 2
        _write(path, text)
        return middle_s

    def _wait(
        self, start_s: float, seconds: float, sockets: Path, progress: Callable[[float], None]
    ) -> None:
        """Meanwhile `ss` samples the sockets, but never so late that it would delay the end."""
        wanted = _SOCKET_SAMPLES if isinstance(self._port, Interface) else 0
        taken, cost_s = 0, 0.0
        while (left_s := start_s + seconds - time.monotonic()) > 0:
            progress(done := 1 - left_s / seconds)
            if taken < wanted and done >= taken / wanted and 2 * cost_s < left_s:
                began_s = time.monotonic()
                taken += 1 if self._sample_sockets(sockets) else wanted
                cost_s = time.monotonic() - began_s
            else:
                time.sleep(min(_TICK_S, left_s))

    def _sample_sockets(self, path: Path) -> bool:
        try:
            _write(path, output_of("ss", "-tuan"))
        except InputError as error:
            self._warnings.append(f"{error}; the sockets' backlog is assumed")
            return False
        return True


def _write(path: Path, text: str) -> None:
    if text:
        with path.open("a", encoding="utf-8") as file:
            file.write(text)
