"""From a device's name to its PCI functions, its root ports and its byte counts, through sysfs."""

import re
from pathlib import Path

from dcamodel.base.errors import InputError, shown
from dcamodel.base.masks import PCI_ADDRESS as PCI_ADDRESS
from dcamodel.host.inspect.topology import read_attribute, read_number

PCI_FOLDER = "sys/bus/pci/devices"
NET_FOLDER = "sys/class/net"
INTERFACE_NAME = r"[^\s/:-][^\s/:]{0,126}"  # nothing that a program would take for a flag
_PCI_BUS = re.compile(r"pci([0-9a-f]{4,}):[0-9a-f]{2}")
_FIRST_VMD_DOMAIN = 0x10000
_BRIDGE, _INFINIBAND = 0x0604, 0x0C06  # class and subclass
_NETWORK, _STORAGE = 0x02, 0x01  # class
_SECTOR_BYTES = 512
_SECTORS_READ_FIELD = 2


def functions_of(root: Path, device: str) -> list[str]:
    """The PCI functions behind an address, interface or disk. Arrays and bonds have several."""
    found = _functions_behind(_sysfs_folder(root, device), visited=set())
    if not found:
        raise InputError(f"device {shown(device)} is not backed by a PCI device")
    return sorted(found)


def interface_of(root: Path, device: str) -> str:
    if PCI_ADDRESS.fullmatch(device):
        held = [path.name for path in (root / PCI_FOLDER / device).glob("net/*")]
        if len(held) != 1:
            raise InputError(
                f"{device} has {len(held) or 'no'} interfaces; name one as the `device`. A port "
                "that DPDK holds has none, and its rings belong to the application"
            )
        return held[0]
    if not re.fullmatch(INTERFACE_NAME, device):
        raise InputError(f"{shown(device)} is neither an interface nor a PCI address")
    return device


def root_port_of(root: Path, function: str) -> str:
    """The first bridge on the path to a function. Later ones belong to switches."""
    steps = _steps(root, function)
    domains = [int(match[1], 16) for step in steps if (match := _PCI_BUS.fullmatch(step))]
    if any(domain >= _FIRST_VMD_DOMAIN for domain in domains):
        raise InputError(
            f"{function} is behind Intel VMD, whose ports may ignore the DDIO switch; "
            "turn VMD off in the BIOS"
        )
    addresses = [step for step in steps if PCI_ADDRESS.fullmatch(step)]
    if len(addresses) < 2 or not domains:
        raise InputError(f"{function} sits on a root bus, with no root port above it")
    if _class_of(root, addresses[0]) != _BRIDGE:
        raise InputError(f"{addresses[0]}, above {function}, is not a PCI bridge")
    return addresses[0]


def endpoints_by_port(root: Path) -> dict[str, list[str]]:
    """Each root port that has devices, with every function below it but switches."""
    ports: dict[str, list[str]] = {}
    for link in sorted((root / PCI_FOLDER).glob("*")):
        addresses = [step for step in _steps(root, link.name) if PCI_ADDRESS.fullmatch(step)]
        if len(addresses) > 1 and _class_of(root, link.name) != _BRIDGE:
            ports.setdefault(addresses[0], []).append(link.name)
    return ports


def kind_of(root: Path, function: str) -> str:
    code = _class_of(root, function)
    if code >> 8 == _NETWORK or code == _INFINIBAND:
        return "NIC"
    return "storage" if code >> 8 == _STORAGE else "other"


def describe(root: Path, functions: list[str]) -> str:
    return ", ".join(f"{function} ({kind_of(root, function)})" for function in functions)


def disks_of(root: Path, device: str) -> list[Path]:
    """The statistics files of a disk, or of the disks on a PCI function. SPDK's have none."""
    folder = _sysfs_folder(root, device)
    if (folder / "stat").is_file():
        return [folder / "stat"]
    return [
        disk / "stat"
        for disk in sorted((root / "sys/block").glob("*"))
        if folder in disk.resolve().parents
    ]


def bytes_read(statistics: list[Path]) -> int | None:
    """What disks have sent to memory since boot, or None if one cannot be read."""
    try:
        fields = [(read_attribute(path) or "").split() for path in statistics]
        return _SECTOR_BYTES * sum(int(row[_SECTORS_READ_FIELD]) for row in fields)
    except (IndexError, ValueError):
        return None


def _steps(root: Path, function: str) -> tuple[str, ...]:
    steps = (root / PCI_FOLDER / function).resolve().parts
    return steps[len(root.resolve().parts) :]


def _class_of(root: Path, function: str) -> int:
    return (read_number(root / PCI_FOLDER / function / "class", 16) or 0) >> 8


def _sysfs_folder(root: Path, device: str) -> Path:
    # /dev/mapper and /dev/disk hold links to the kernel's own names.
    name = (root / device[1:]).resolve().name if device.startswith("/dev/") else device
    if re.fullmatch(r"\w[\w.:@-]{0,63}", name, re.ASCII):
        for kind in (PCI_FOLDER, NET_FOLDER, "sys/class/block", "sys/class/nvme"):
            if (root / kind / name).exists():
                return (root / kind / name).resolve()
    raise InputError(
        f"device {shown(device)} is not a PCI address, network interface or disk of this host"
    )


def _functions_behind(folder: Path, visited: set[Path]) -> set[str]:
    if folder in visited:
        return set()
    visited.add(folder)
    for step in (folder, *folder.parents):
        if PCI_ADDRESS.fullmatch(step.name):
            return {step.name}
    members = [*folder.glob("slaves/*"), *folder.glob("lower_*")]
    if (folder / "partition").exists():
        members.append(folder.parent)
    if folder.parent.name.startswith("nvme-subsys"):  # a multipath namespace
        members += [path for path in folder.parent.glob("nvme*") if path.is_symlink()]
    return {found for member in members for found in _functions_behind(member.resolve(), visited)}
