"""The settings of a workload on a Linux driver: its rings, its sockets and its own buffers."""

import math
import shlex
from collections.abc import Iterator, Set

from dcamodel.advice.limits import flows_per_core
from dcamodel.base.masks import PCI_ADDRESS
from dcamodel.base.units import LINE_BYTES, format_seconds
from dcamodel.spec.workload.drivers import DRIVERS
from dcamodel.spec.workload.kinds import Network

_PAGE_BYTES, _FIRST_WINDOW_BYTES = 4096, 128 << 10
_SAVED = "sysctl-before.conf"


def interface(flow: Network) -> str:
    if flow.device and PCI_ADDRESS.fullmatch(flow.device):
        return f"$(ls /sys/bus/pci/devices/{flow.device}/net)"
    return shlex.quote(flow.device) if flow.device else "$IFACE"


def ethtool_lines(flow: Network, changed: Set[str]) -> Iterator[str]:
    """Separate commands, as some drivers refuse -L, and old releases fail if nothing changes."""
    if changed & {"cores", "rings_per_core"}:
        yield f"ethtool -L {interface(flow)} combined {flow.cores * flow.rings_per_core}"
    sizes = {"rx": flow.rx_ring, "tx": flow.tx_slots}
    if rings := [f"{name} {size}" for name, size in sizes.items() if f"{name}_ring" in changed]:
        yield f"ethtool -G {interface(flow)} {' '.join(rings)}"


def _ethtool_caution(flow: Network, changed: Set[str]) -> str:
    caution = "# ethtool resets the port, which interrupts its traffic for up to a few seconds."
    if DRIVERS[flow.driver].holds_tx_ring and flow.io_stack.default_pool:
        caution += " Stop the application first: Intel's drivers refuse while its socket is bound."
    if flow.driver == "ice" and changed & {"cores", "rings_per_core"}:
        caution += " ice refuses -L while irdma is loaded."
    return caution


def _charged_bytes(flow: Network) -> float:
    """The memory of one packet, which is what counts against a socket's limit."""
    driver, size_bytes = DRIVERS[flow.driver], flow.mean_packet_bytes
    layout = driver.kernel_jumbo if size_bytes > driver.kernel.room_bytes else driver.kernel
    if layout.packed_bytes:
        return math.ceil(size_bytes / layout.packed_bytes) * layout.packed_bytes
    return math.ceil(size_bytes / layout.room_bytes) * layout.stride_bytes


def _sysctls(flow: Network, changed: Set[str]) -> Iterator[tuple[str, str, str]]:
    """(name, value, what to know) for each limit that holds the workload's queues to length."""
    core, sockets_a_core = flow.queues_of(0), flows_per_core(flow)

    def limit_bytes(packets: float, packet_bytes: float) -> int:
        return math.ceil(packets * packet_bytes / sockets_a_core / _PAGE_BYTES) * _PAGE_BYTES

    if "queues.software" in changed:
        most = limit_bytes(core.software, _charged_bytes(flow))
        if flow.is_tcp:
            longest = format_seconds(core.software / (flow.packets_per_s * core.share))
            value = f'"{_PAGE_BYTES} {min(_FIRST_WINDOW_BYTES, most)} {most}"'
            caution = f"It carries this rate up to a round trip of {longest}. SO_RCVBUF wins."
            yield "net.ipv4.tcp_rmem", value, caution
        else:
            yield "net.core.rmem_max", str(most), "Then open the socket again."
            yield "net.core.rmem_default", str(most), ""
    if "queues.tx" in changed and flow.is_tcp:
        yield "net.ipv4.tcp_notsent_lowat", str(limit_bytes(core.tx, flow.mean_packet_bytes)), ""


def _socket_lines(flow: Network, changed: Set[str], undo: bool) -> Iterator[str]:
    if not (sysctls := list(_sysctls(flow, changed))):
        return
    if undo:
        yield f"sysctl -p {_SAVED}"
        return
    names, values, cautions = zip(*sysctls, strict=True)
    yield " ".join(["# For every socket of this network namespace.", *filter(None, cautions)])
    yield f"[ -e {_SAVED} ] || sysctl {' '.join(names)} > {_SAVED}"
    yield "sysctl -w " + " ".join(f"{n}={value}" for n, value in zip(names, values, strict=True))


def _application(flow: Network) -> dict[str, str]:
    reused = f"one buffer of {flow.user_buffer_bytes} bytes a thread"
    captured = (
        f"a capture ring of {flow.user_buffer_bytes} bytes a thread (Suricata's ring-size is in "
        f"frames, and tcpdump takes -B {flow.user_buffer_bytes // 1024})"
    )
    return {
        "cores": f"{flow.cores} threads, one for each queue" if flow.io_stack.threads else "",
        "pool_buffers": f"{flow.pool_size} frames in each queue's fill ring",
        "stride_bytes": f"frame_size = {flow.stride_lines * LINE_BYTES} in xsk_umem_config",
        "user_buffer_bytes": reused if flow.io_stack.sockets else captured,
    }


def linux_lines(flow: Network, changed: Set[str], undo: bool) -> Iterator[str]:
    if (lines := list(ethtool_lines(flow, changed))) and not undo:
        yield _ethtool_caution(flow, changed)
    yield from lines
    if wanted := [words for key, words in _application(flow).items() if key in changed and words]:
        yield f"# In the application: {'; '.join(wanted)}"
    if flow.io_stack.sockets:
        yield from _socket_lines(flow, changed, undo)
