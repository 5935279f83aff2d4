"""IIO_LLC_WAYS, the model-specific register that holds the ways that DDIO may allocate in."""

import os
from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.base.files import os_errors_named
from dcamodel.base.masks import low_ways
from dcamodel.host import parts
from dcamodel.host.change.kernel import Host
from dcamodel.host.inspect.topology import read_attribute

IIO_LLC_WAYS = 0xC8B
_REGISTER_BYTES = 8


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


def require_writable(host: Host, socket: int) -> None:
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
