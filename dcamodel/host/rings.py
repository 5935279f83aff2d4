"""A kernel driver's rings, through ethtool."""

import re
from pathlib import Path
from typing import NamedTuple

from dcamodel.base.errors import InputError, shown
from dcamodel.host.inspect.devices import PCI_ADDRESS, PCI_FOLDER
from dcamodel.host.inspect.programs import is_stand_in, output_of
from dcamodel.host.kernel import Host

INTERFACE_NAME = r"[^\s/:-][^\s/:]{0,126}"  # nothing that ethtool would take for a flag


class Sizes(NamedTuple):
    rx: int
    tx: int


def interface_of(host: Host, device: str) -> str:
    if PCI_ADDRESS.fullmatch(device):
        held = [path.name for path in (host.root / PCI_FOLDER / device).glob("net/*")]
        if len(held) != 1:
            raise InputError(
                f"{device} has {len(held) or 'no'} interfaces; name one as the `device`. A port "
                "that DPDK holds has none, and its rings belong to the application"
            )
        return held[0]
    if not re.fullmatch(INTERFACE_NAME, device):
        raise InputError(f"{shown(device)} is neither an interface nor a PCI address")
    return device


def read_rings(host: Host, interface: str) -> tuple[Sizes, Sizes]:
    """The present sizes, and the largest that the driver takes."""
    text = _ethtool(host, "-g", interface)
    sizes = [int(size) for size in re.findall(r"^[RT]X:\s*(\d{1,9})\s*$", text, re.MULTILINE)]
    if len(sizes) != 4:
        raise InputError(f"`ethtool -g {interface}` shows no RX and TX rings that can be set")
    return Sizes(*sizes[2:]), Sizes(*sizes[:2])


def write_rings(host: Host, interface: str, wanted: Sizes) -> None:
    """Both in one call, as each call takes the link down."""
    _ethtool(host, "-G", interface, "rx", str(wanted.rx), "tx", str(wanted.tx))
    if (made := read_rings(host, interface)[0]) != wanted:
        raise InputError(
            f"{interface}: asked for rx {wanted.rx} and tx {wanted.tx}, its driver set "
            f"rx {made.rx} and tx {made.tx}; choose sizes that it does not round"
        )


def interruption(interface: str) -> str:
    return f"changing a ring interrupts traffic on {interface}, for seconds with some drivers"


def _ethtool(host: Host, *arguments: str) -> str:
    if host.root.resolve() != Path("/") and not is_stand_in("ethtool"):
        raise InputError(
            f"ethtool would reach this machine's interfaces, not those under {host.root}; "
            "leave out --root, or put a stand-in for ethtool first on PATH"
        )
    return output_of("ethtool", *arguments)
