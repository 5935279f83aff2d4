"""The command lines and application settings that bring a setting about.

Every line is valid in a POSIX shell: what a command cannot do is a comment.
"""

import json
import math
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dcamodel.advice.knobs import Move
from dcamodel.base.masks import format_cpu_list, format_mask
from dcamodel.spec.machine.generations import Support
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network, Storage, Workload
from dcamodel.spec.workload.pools import ALL_LINES, touched_lines

_VARIABLES = {
    "IFACE": "the NIC's interface, such as eth0",
    "PCI": "the NIC's PCI address, such as 0000:17:00.0",
    "DEVICE": "the device's PCI address, interface or disk",
    "CPUS": "the workload's CPUs, such as 2-5",
    "LCORES": "the workload's CPUs and one more, such as 1-5",
    "PORT": "the root port above the device, which dcamodel status lists",
    "APP": "the application's command line",
}
_FCS_BYTES, _HEADROOM_BYTES, _MBUF_OVERHEAD_BYTES = 4, 128, 192
_STANDARD_FRAME_BYTES, _MBUF_ROOM_BYTES = 1518, 2048
_LEAST_TESTPMD_MBUFS, _MOST_TESTPMD_CACHE = 1025, 512


def _is_pci(device: str | None) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", device or ""))


def _interface(flow: Network) -> str:
    return shlex.quote(flow.device) if flow.device and not _is_pci(flow.device) else "$IFACE"


def ethtool_lines(flow: Network, changed: Iterable[str]) -> Iterator[str]:
    """Separate commands, as some drivers refuse -L, and old releases fail if nothing changes."""
    changed = set(changed)
    if changed & {"cores", "rings_per_core"}:
        yield f"ethtool -L {_interface(flow)} combined {flow.cores * flow.rings_per_core}"
    sizes = {"rx": flow.rx_ring, "tx": flow.tx_slots}
    if rings := [f"{name} {size}" for name, size in sizes.items() if f"{name}_ring" in changed]:
        yield f"ethtool -G {_interface(flow)} {' '.join(rings)}"


def _forward_mode(flow: Network) -> tuple[str, str]:
    """testpmd's nearest mode, and how it differs."""
    touched = touched_lines(flow.touch)
    if flow.mode == "transmit":
        return f"txonly --txpkts={round(flow.mean_packet_bytes)}", ""
    if flow.mode == "receive":
        return "rxonly", "rxonly reads no packet, and this workload does" * bool(touched)
    if touched == ALL_LINES:
        return "csum", "csum reads the payload only to checksum it in software"
    if not touched:
        return "io", ""
    return "mac", "mac rewrites one line, unlike this workload" * (
        touched > 1 or (flow.access == "read" and not flow.writes)
    )


def testpmd_line(scenario: Scenario, flow: Network) -> str:
    if flow.cpus:
        used = {cpu for each in scenario.workloads for cpu in each.cpus or ()}
        main = next(cpu for cpu in range(len(used) + 1) if cpu not in used)
        lcores = f"{main},{format_cpu_list(flow.cpus)} --main-lcore {main}"
    else:
        lcores = "$LCORES" if flow.socket or len(scenario.workloads) > 1 else f"0-{flow.cores}"
    (mode, caveat), queues = _forward_mode(flow), flow.cores * flow.rings_per_core
    words = [
        f"dpdk-testpmd -l {lcores} -a {flow.device if _is_pci(flow.device) else '$PCI'} --",
        f"--forward-mode={mode} --nb-cores={flow.cores} --rxq={queues} --txq={queues}",
        *[f"--rxd={flow.rx_ring}"] * (flow.mode != "transmit"),
        f"--txd={flow.tx_slots}",
    ]
    frame_bytes = flow.packet_sizes[-1][0] + _FCS_BYTES
    if frame_bytes > _STANDARD_FRAME_BYTES:
        words += [f"--max-pkt-len={frame_bytes}"]
    if flow.stride_given:
        mbuf_bytes = max(2 * _HEADROOM_BYTES, flow.stride_bytes - _MBUF_OVERHEAD_BYTES)
        words += [f"--mbuf-size={mbuf_bytes}"]
        words += ["--enable-scatter"] * (frame_bytes > mbuf_bytes - _HEADROOM_BYTES)
    elif frame_bytes > _MBUF_ROOM_BYTES:
        words += [f"--mbuf-size={math.ceil(frame_bytes / 1024) * 1024 + _HEADROOM_BYTES}"]
    if flow.pool_buffers:
        words += [f"--total-num-mbufs={max(_LEAST_TESTPMD_MBUFS, flow.pool_buffers * flow.cores)}"]
        words += [f"--mbcache={min(_MOST_TESTPMD_CACHE, flow.pool_cache)}"]
    return " ".join(words + [f" # {caveat}"] * bool(caveat))


def settings(scenario: Scenario, flow: Network) -> dict[str, str]:
    """The whole ring setting of one workload, by tool."""
    if flow.io_stack.rings == "posted":
        return {"perftest": _perftest_line(flow)}
    lines = {"ethtool": "; ".join(ethtool_lines(flow, ("cores", "rx_ring")))}
    if flow.io_stack.rings == "dpdk":
        lines["testpmd"] = testpmd_line(scenario, flow)
    return lines


def _perftest_line(flow: Network) -> str:
    queue_pairs = flow.cores * flow.rings_per_core
    depth = f" -r {flow.rx_ring}" * (flow.verb == "send")
    return f"ib_{flow.verb}_bw -s {round(flow.mean_packet_bytes)} -q {queue_pairs}{depth}"


def _dpdk(scenario: Scenario, flow: Network, changed: set[str]) -> Iterator[str]:
    queues = flow.cores * flow.rings_per_core
    calls = {
        "rx_ring": f"nb_rx_desc = {flow.rx_ring} in rte_eth_rx_queue_setup()",
        "tx_ring": f"nb_tx_desc = {flow.tx_slots} in rte_eth_tx_queue_setup()",
        "cores": f"nb_rx_q = {queues} in rte_eth_dev_configure(), on {flow.cores} lcores",
        "rings_per_core": f"nb_rx_q = {queues} in rte_eth_dev_configure()",
        "pool_buffers": f"n = {(flow.pool_buffers or 0) * flow.cores} in rte_pktmbuf_pool_create()",
        "pool_cache": f"cache_size = {flow.pool_cache} in rte_pktmbuf_pool_create()",
    }
    if wanted := [call for key, call in calls.items() if key in changed]:
        yield f"# In the application: {'; '.join(wanted)}. To try it:"
        yield testpmd_line(scenario, flow)


def _linux(_: Scenario, flow: Network, changed: set[str]) -> Iterator[str]:
    yield from ethtool_lines(flow, changed)
    if "cores" in changed and flow.io_stack.threads:
        yield f"# In the application: {flow.cores} threads, one for each queue"
    if "pool_buffers" in changed:
        yield f"# In the application: give each queue's fill ring {flow.pool_buffers} frames"
    if "stride_bytes" in changed:
        yield f"# In the application: frame_size = {flow.stride_bytes} in xsk_umem_config"
    if "user_buffer_bytes" in changed:
        yield f"# In the application: reuse one buffer of {flow.user_buffer_bytes} bytes a thread"
    core = flow.queues_of(0)
    if "queues.software" in changed:
        # About half of a full receive buffer is data.
        most_bytes = 2 * round(core.software * flow.mean_packet_bytes / 4096) * 4096
        yield "# For one busy flow a core; with more, divide the last figure between them:"
        yield f'sysctl -w net.ipv4.tcp_rmem="4096 {min(131072, most_bytes)} {most_bytes}"'
    if "queues.tx" in changed and flow.io_stack.sockets:
        unsent_bytes = round(core.tx * flow.mean_packet_bytes / 4096) * 4096
        yield f"sysctl -w net.ipv4.tcp_notsent_lowat={unsent_bytes}"


def _rdma(_: Scenario, flow: Network, changed: set[str]) -> Iterator[str]:
    if "pool_buffers" in changed:
        size_bytes = round((flow.pool_buffers or 0) * flow.mean_packet_bytes)
        yield f"# In the application: reuse {flow.pool_buffers} buffers a core ({size_bytes} bytes)"
    if "rings_per_core" in changed:
        yield "# In the application: one shared receive queue a core, from ibv_create_srq()"
    if "rx_ring" in changed:
        yield f"# In the application: keep {flow.rx_ring} receives posted (max_recv_wr). To try it:"
        yield _perftest_line(flow)


def _storage(_: Scenario, disk: Storage, changed: set[str]) -> Iterator[str]:
    if "streaming_stores" in changed:
        kind = "non-temporal" if disk.streaming_stores else "ordinary"
        yield f"# In the application: write the encrypted blocks with {kind} stores"
    if changed & {"queue_depth", "block_bytes"}:
        yield (
            f"# In the application: {disk.queue_depth} requests of {disk.block_bytes} bytes in "
            f"flight for each core. In a fio job: iodepth={disk.queue_depth} "
            f"bs={disk.block_bytes} numjobs={disk.cores}"
        )
        if disk.then == "send":
            yield "# For an SPDK target:"
            sizes = f"-q {disk.queue_depth} -i {disk.block_bytes}"
            yield f"rpc.py nvmf_create_transport -t RDMA {sizes}"


_BY_RINGS: dict[str, Callable[[Scenario, Any, set[str]], Iterator[str]]] = {
    "dpdk": _dpdk,
    "linux": _linux,
    "posted": _rdma,
    "storage": _storage,
}


def _placement(scenario: Scenario, user: Workload) -> Iterator[str]:
    snc = scenario.machine.snc
    nodes = format_cpu_list(range(user.socket * snc, (user.socket + 1) * snc))
    if isinstance(user, Network) and user.io_stack.rings == "linux":
        # The driver takes its pages from the node of the core that polls.
        yield f"# With irqbalance stopped, move the NIC's interrupts to node {nodes}:"
        lists = f"/sys/devices/system/node/node[{nodes}]/cpulist"
        yield (
            f"for irq in $(ls /sys/class/net/{_interface(user)}/device/msi_irqs); do "
            f"paste -sd, {lists} > /proc/irq/$irq/smp_affinity_list; done"
        )
        if not user.io_stack.threads:
            return
    if user.node == "interleave":
        yield f"numactl --cpunodebind={nodes} --interleave={nodes} $APP"
    else:
        yield f"numactl --cpunodebind={nodes} --membind={user.socket * snc + user.node} $APP"


def _host_lines(scenario: Scenario, changed: dict[int | None, set[str]]) -> Iterator[str]:
    """`apply` checks the host first, and `restore` undoes it. A plan names every set workload."""
    machine = scenario.machine
    plan: dict[str, Any] = {"ddio_mask": format_mask(machine.ddio_mask)}
    asked = {index for index, keys in changed.items() if keys & {"cat_mask", "ddio"}}
    entries = []
    unknown: list[str] = []
    for index, user in enumerate(scenario.workloads):
        off = not isinstance(user, Memory) and not user.ddio
        if index in asked and "ddio" in changed[index] and not off:
            yield "# Turn DDIO on at the device's root port (Skylake and Cascade Lake):"
            yield "setpci -s $PORT 180.b=80:80"
        confined = scenario.cat_mask(user) != machine.full_mask
        if asked and (off or confined):
            name = user.name if re.fullmatch(r"\w[\w.-]{0,63}", user.name, re.ASCII) else None
            entry: dict[str, Any] = {"name": name or f"workload{index + 1}"}
            entry["cat_mask"] = format_mask(scenario.cat_mask(user))
            wanted = {"cpus": user.cpus and format_cpu_list(user.cpus)} if confined else {}
            if not isinstance(user, Memory) and off:
                entry["ddio"], wanted["device"] = False, user.device
            for key, value in wanted.items():
                entry[key] = value or f"\0{len(unknown)}"
                unknown += [] if value else [f"{key.upper()}_{index + 1}"]
            entries.append(entry)
    if None not in changed and not entries:
        return
    text = shlex.quote(json.dumps(plan | ({"workloads": entries} if entries else {})))
    text = re.sub(r'"\\u0000(\d+)"', lambda at: f'''"'"${unknown[int(at[1])]}"'"''', text)
    flags = " --allow-unverified" * (
        None in changed and machine.settable.ddio_ways is not Support.VERIFIED
    )
    if None in changed:
        yield f"# As root. This is `wrmsr -a 0xc8b {plan['ddio_mask']}`, with checks and an undo:"
        yield "modprobe msr"
    yield f"printf %s {text} | dcamodel apply - --yes{flags}"


def commands(scenario: Scenario, moves: Iterable[Move]) -> tuple[str, ...]:
    """`scenario` is what the moves led to."""
    changed: dict[int | None, set[str]] = {}
    for move in moves:
        changed.setdefault(move.owner, set()).update(
            {move.knob}, {"pool_buffers"} & move.keys.keys()
        )
    lines: list[str] = []
    for index, user in enumerate(scenario.workloads):
        keys = changed.get(index, set())
        if keys & {"socket", "node"}:
            lines += _placement(scenario, user)
        if keys and not isinstance(user, Memory):
            rings = user.io_stack.rings if isinstance(user, Network) else user.kind
            lines += _BY_RINGS[rings](scenario, user, keys)
    lines += _host_lines(scenario, changed)
    legend = []
    for name, number in dict.fromkeys(re.findall(r"\$([A-Z]+)(?:_(\d+))?", "\n".join(lines))):
        if name in _VARIABLES and int(number or 0) <= len(scenario.workloads):
            owner = f" ({scenario.workloads[int(number) - 1].name})" if number else ""
            legend.append(f"# Set {name}{'_' * bool(number)}{number}{owner} to {_VARIABLES[name]}")
    return (*legend, *lines)
