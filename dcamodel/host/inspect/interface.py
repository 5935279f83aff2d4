"""Reading a network interface that a kernel driver holds, through ethtool, /proc and /sys."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from dcamodel.base.errors import InputError
from dcamodel.host.inspect.devices import INTERFACE_NAME, NET_FOLDER, PCI_FOLDER, functions_of
from dcamodel.host.inspect.programs import output_of
from dcamodel.host.inspect.topology import listed_cpus, read_attribute, read_number

# The last number of `eth0-TxRx-3`, `mlx5_comp3@pci:0000:17:00.0` or `virtio0-input.3`.
_QUEUE_INTERRUPT = re.compile(r"(?:rx|comp|input|fp)\D{0,3}(\d{1,4})(?:@\S*)?$", re.IGNORECASE)
_CONTROL_INTERRUPT = re.compile(r":(ctrl|fdir)-")  # ice and i40e call theirs TxRx-0 too
_NETDEV_COLUMNS = {"rx_bytes": 0, "rx_packets": 1, "tx_bytes": 8}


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
