"""DDIO's two controls: the ways that it may allocate in, and a switch on each root port.

The ways are a socket's model-specific register IIO_LLC_WAYS. The switch is one bit of a port's
`perfctrlsts_0` register.
"""

import os
from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.base.files import os_errors_named
from dcamodel.base.masks import low_ways
from dcamodel.host import parts
from dcamodel.host.inspect.devices import PCI_FOLDER
from dcamodel.host.inspect.topology import read_attribute, read_number
from dcamodel.host.kernel import Host

IIO_LLC_WAYS = 0xC8B
_REGISTER_BYTES = 8
PERFCTRLSTS = 0x180
ALLOCATING_WRITES = 1 << 7  # Use_Allocating_Flow_Wr
NO_SNOOP_WRITES = 1 << 3  # NoSnoopOpWrEn; reported but never set, as it may break coherence

_INTEL = 0x8086
_SKYLAKE_PORTS = range(0x2030, 0x2034)
_BROADWELL_PORTS = range(0x6F02, 0x6F0C)


def device_of(host: Host, socket: int) -> Path:
    """The register is taken to be one per socket, so any of the socket's CPUs reaches it."""
    if socket not in host.topology.sockets:
        raise InputError(f"socket {socket} has no online CPU")
    return host.root / f"dev/cpu/{host.topology.sockets[socket][0]}/msr"


def read_ddio_mask(host: Host, socket: int) -> int:
    return _read_register(host, socket) & _way_bits(host)


def write_ddio_mask(host: Host, socket: int, mask: int) -> None:
    value = _read_register(host, socket) & ~_way_bits(host) | mask
    device = device_of(host, socket)
    with os_errors_named(device):
        host.write_at(device, IIO_LLC_WAYS, value.to_bytes(_REGISTER_BYTES, "little"))


def require_verified_part(host: Host) -> None:
    if host.topology.model != parts.SKYLAKE:
        raise InputError(
            f"MSR {IIO_LLC_WAYS:#x} is on the allow-list only for Skylake and Cascade Lake, and "
            f"its effect on {parts.generation(host.topology)} is unverified; give "
            f"{parts.OPT_IN_FLAG} to write it all the same"
        )


def require_no_lockdown(host: Host) -> None:
    modes = read_attribute(host.root / "sys/kernel/security/lockdown")
    if modes and "[none]" not in modes:
        raise InputError(
            f"kernel lockdown ({modes}) blocks writes to MSRs and PCI config space; "
            "turn Secure Boot off, and boot without lockdown="
        )


def require_writable_msr(host: Host, socket: int) -> None:
    if read_attribute(host.root / "sys/module/msr/parameters/allow_writes") == "off":
        raise InputError(
            "the msr module forbids writes; run `echo on > /sys/module/msr/parameters/allow_writes`"
        )
    _read_register(host, socket)
    if not os.access(device_of(host, socket), os.W_OK):
        raise InputError(f"{device_of(host, socket)}: not writable; run as root")


def _way_bits(host: Host) -> int:
    return low_ways(parts.require_known_cpu(host.topology).ways)


def _read_register(host: Host, socket: int) -> int:
    device = device_of(host, socket)
    try:
        raw = host.read_at(device, IIO_LLC_WAYS, _REGISTER_BYTES)
    except FileNotFoundError:
        raise InputError(f"{device}: missing; run `modprobe msr`") from None
    except PermissionError:
        raise InputError(f"{device}: permission denied; run as root (CAP_SYS_RAWIO)") from None
    except OSError as error:
        raise InputError(f"{device}: cannot read MSR {IIO_LLC_WAYS:#x}: {error.strerror}") from None
    if len(raw) != _REGISTER_BYTES:
        raise InputError(f"{device}: MSR {IIO_LLC_WAYS:#x} gave {len(raw)} bytes, not 8")
    return int.from_bytes(raw, "little")


def config_of(host: Host, port: str) -> Path:
    return host.root / PCI_FOLDER / port / "config"


def require_known_port(host: Host, port: str, allow_unverified: bool) -> None:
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


def require_writable_port(host: Host, port: str) -> None:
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
