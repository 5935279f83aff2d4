"""A DPDK workload's settings, in the terms of its own code, VPP, Open vSwitch and testpmd."""

import math
from collections.abc import Callable, Iterator, Set
from typing import NamedTuple

from dcamodel.base.masks import PCI_ADDRESS, format_cpu_list
from dcamodel.base.units import LINE_BYTES
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.pools import ALL_LINES, touched_lines

_FCS_BYTES, _HEADROOM_BYTES, _MBUF_OVERHEAD_BYTES = 4, 128, 192
_STANDARD_FRAME_BYTES, _MBUF_ROOM_BYTES = 1518, 2048
_LEAST_TESTPMD_MBUFS, _MOST_TESTPMD_CACHE = 1025, 512
_LCORES = 128  # in a default build, whose -l takes no higher CPU
_MOST_OVS_DESCRIPTORS = 4096


class Setting(NamedTuple):
    """One number, and what each program calls it. `{}` stands for the number."""

    keys: tuple[str, ...]
    value: Callable[[Network], int]
    code: str
    vpp_device: str = ""
    vpp: str = ""
    ovs: str = ""


def _queues(flow: Network) -> int:
    return flow.cores * flow.rings_per_core


SETTINGS = (
    Setting(("rx_ring",), lambda f: f.rx_ring, "nb_rx_desc", "num-rx-desc", ovs="n_rxq_desc"),
    Setting(("tx_ring",), lambda f: f.tx_slots, "nb_tx_desc", "num-tx-desc", ovs="n_txq_desc"),
    Setting(("cores", "rings_per_core"), _queues, "nb_rx_queue", "num-rx-queues", ovs="n_rxq"),
    Setting(("cores",), lambda f: f.cores, "lcores", vpp="cpu {{ workers {} }}"),
    Setting(
        ("pool_buffers",),
        lambda f: f.pool_size * f.cores,
        "mbufs in the pool",
        vpp="buffers {{ buffers-per-numa {} }}",
    ),
    Setting(("pool_cache",), lambda f: f.pool_cache, "the pool's cache_size"),
)


def _values(flow: Network, changed: Set[str]) -> list[tuple[Setting, int]]:
    return [(each, each.value(flow)) for each in SETTINGS if changed & set(each.keys)]


def pci_address(flow: Network) -> str:
    return flow.device if flow.device and PCI_ADDRESS.fullmatch(flow.device) else "$PCI"


def vpp_setting(flow: Network, changed: Set[str]) -> str:
    """As in startup.conf."""
    values = _values(flow, changed)
    device = " ".join(f"{each.vpp_device} {value}" for each, value in values if each.vpp_device)
    stanzas = [f"dpdk {{ dev {pci_address(flow)} {{ {device} }} }}"] if device else []
    return " ".join(stanzas + [each.vpp.format(value) for each, value in values if each.vpp])


def ovs_setting(flow: Network, changed: Set[str]) -> str:
    """Open vSwitch sizes its own pools."""
    options = [
        f"options:{each.ovs}={min(value, _MOST_OVS_DESCRIPTORS)}"
        for each, value in _values(flow, changed)
        if each.ovs
    ]
    commands = [f"set Interface $OVS_PORT {' '.join(options)}"] if options else []
    if "cores" in changed:
        mask = hex(sum(1 << cpu for cpu in flow.cpus)) if flow.cpus else "$PMD_MASK"
        commands.append(f"set Open_vSwitch . other_config:pmd-cpu-mask={mask}")
    return f"ovs-vsctl {' -- '.join(commands)}" if commands else ""


def _forward_mode(flow: Network) -> tuple[str, str]:
    """testpmd's nearest mode, and how it differs."""
    touched = touched_lines(flow.touch)
    if flow.mode == "transmit":
        return "txonly", ""
    if flow.mode == "receive":
        return "rxonly", "rxonly reads no packet, and this workload does" if touched else ""
    if touched == ALL_LINES:
        return "csum", "csum reads the payload only to checksum it in software"
    if not touched:
        return "io", ""
    alike = touched == 1 and (flow.access == "write" or flow.writes)
    return "mac", "" if alike else "mac rewrites one line, unlike this workload"


def _lcores(scenario: Scenario, flow: Network) -> str:
    if not flow.cpus and (flow.socket or len(scenario.workloads) > 1 or flow.cores >= _LCORES):
        return "-l $LCORES"
    if not flow.cpus:
        return f"-l 0-{flow.cores}"
    used = {cpu for each in scenario.workloads for cpu in each.cpus or ()}
    main = next(cpu for cpu in range(len(used) + 1) if cpu not in used)
    if max(main, *flow.cpus) < _LCORES:
        return f"-l {main},{format_cpu_list(flow.cpus)} --main-lcore {main}"
    return "--lcores " + ",".join(f"{n}@{cpu}" for n, cpu in enumerate((main, *flow.cpus)))


def _buffer_options(flow: Network) -> Iterator[str]:
    frame_bytes = flow.packet_sizes[-1][0] + _FCS_BYTES
    if frame_bytes > _STANDARD_FRAME_BYTES:
        yield f"--max-pkt-len={frame_bytes}"
    room_bytes = max(_MBUF_ROOM_BYTES, math.ceil(frame_bytes / 1024) * 1024)
    if flow.stride_given:
        room_bytes = max(
            _HEADROOM_BYTES, flow.stride_bytes - _MBUF_OVERHEAD_BYTES - _HEADROOM_BYTES
        )
    if flow.stride_given or room_bytes > _MBUF_ROOM_BYTES:
        yield f"--mbuf-size={room_bytes + _HEADROOM_BYTES}"
    if frame_bytes > room_bytes:
        yield "--enable-scatter"
    if flow.mode == "transmit":  # after --mbuf-size, against which testpmd checks it at once
        full, rest = divmod(round(flow.mean_packet_bytes), room_bytes)
        yield "--txpkts=" + ",".join(str(size) for size in [*[room_bytes] * full, rest] if size)
    if flow.pool_buffers:
        yield f"--total-num-mbufs={max(_LEAST_TESTPMD_MBUFS, flow.pool_buffers * flow.cores)}"
        yield f"--mbcache={min(_MOST_TESTPMD_CACHE, flow.pool_cache)}"


def testpmd_line(scenario: Scenario, flow: Network) -> str:
    mode, caveat = _forward_mode(flow)
    words = [
        f"dpdk-testpmd {_lcores(scenario, flow)} -a {pci_address(flow)} -- --forward-mode={mode}",
        f"--nb-cores={flow.cores} --rxq={_queues(flow)} --txq={_queues(flow)}",
        "" if flow.mode == "transmit" else f"--rxd={flow.rx_ring}",
        f"--txd={flow.tx_slots}",
        *_buffer_options(flow),
    ]
    caveats = [caveat] if caveat else []
    if flow.stride_given and flow.stride_lines % 2 == 0:
        padded_bytes = (flow.stride_lines + 1) * LINE_BYTES
        caveats.append(f"its pool pads each buffer to {padded_bytes} B, which ends any aliasing")
    return " ".join(filter(None, words)) + ("  # " + "; ".join(caveats) if caveats else "")


def dpdk_lines(scenario: Scenario, flow: Network, changed: Set[str], brief: bool) -> Iterator[str]:
    """A line for each program. `brief` is for an undo, which follows the same lines."""
    if not (values := _values(flow, changed)):
        return
    code = ", ".join(f"{each.code} = {value}" for each, value in values)
    vpp, ovs = vpp_setting(flow, changed), ovs_setting(flow, changed)
    is_switch = flow.io_stack.copies_into == "guest_ring"
    if brief:
        yield f"# Restart the application with {code}{'.' if is_switch else '; with testpmd:'}"
    else:
        yield f"# Restart your DPDK application with {code}. That interrupts its traffic."
    if vpp and (is_switch or not brief):
        yield f"# VPP, in startup.conf: {vpp}"
    if ovs and (is_switch or not brief):
        yield ovs if is_switch else f"# Open vSwitch: {ovs}"
    if not is_switch:
        yield testpmd_line(scenario, flow)
