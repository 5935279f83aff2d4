"""The per-port DDIO switch: one bit of a root port's `perfctrlsts_0` register."""

import os
from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.base.files import os_errors_named
from dcamodel.host import parts
from dcamodel.host.change.kernel import Host
from dcamodel.host.inspect.devices import PCI_FOLDER
from dcamodel.host.inspect.topology import read_number

PERFCTRLSTS = 0x180
ALLOCATING_WRITES = 1 << 7  # Use_Allocating_Flow_Wr
NO_SNOOP_WRITES = 1 << 3  # NoSnoopOpWrEn; reported but never set, as it may break coherence

_INTEL = 0x8086
_SKYLAKE_PORTS = range(0x2030, 0x2034)
_BROADWELL_PORTS = range(0x6F02, 0x6F0C)


def config_of(host: Host, port: str) -> Path:
    return host.root / PCI_FOLDER / port / "config"


def require_allowed(host: Host, port: str, allow_unverified: bool) -> None:
    """On other ports the offset holds something else, which can even look like "off"."""
    folder = host.root / PCI_FOLDER / port
    vendor, device = (read_number(folder / name, 16) or 0 for name in ("vendor", "device"))
    name = f"root port {port} ({vendor:04x}:{device:04x})"
    if vendor == _INTEL and device in _BROADWELL_PORTS:
        if not allow_unverified:
            raise InputError(
                f"{name} is Broadwell's, whose DDIO switch is unverified; "
                f"give {parts.OPT_IN_FLAG} to write it all the same"
            )
    elif vendor != _INTEL or device not in _SKYLAKE_PORTS:
        raise InputError(
            f"{name} is not on the allow-list: only Skylake and Cascade Lake ports "
            "(8086:2030 to 2033) are known to have a DDIO switch"
        )


def require_writable(host: Host, port: str) -> None:
    read_control(host, port)
    if not os.access(config_of(host, port), os.W_OK):
        raise InputError(f"{config_of(host, port)}: not writable; run as root")


def read_control(host: Host, port: str) -> int:
    """The register's lowest byte."""
    config = config_of(host, port)
    with os_errors_named(config):
        raw = host.read_at(config, PERFCTRLSTS, 1)
    if not raw:
        raise InputError(f"{config}: cannot read past the header; run as root (CAP_SYS_ADMIN)")
    return raw[0]


def read_ddio(host: Host, port: str) -> bool:
    return bool(read_control(host, port) & ALLOCATING_WRITES)


def with_ddio(control: int, enabled: bool) -> int:
    return control | ALLOCATING_WRITES if enabled else control & ~ALLOCATING_WRITES


def write_ddio(host: Host, port: str, enabled: bool) -> None:
    # One byte only: a wider write could clear status bits, or undo another's change.
    control = with_ddio(read_control(host, port), enabled)
    with os_errors_named(config_of(host, port)):
        host.write_at(config_of(host, port), PERFCTRLSTS, bytes([control]))
