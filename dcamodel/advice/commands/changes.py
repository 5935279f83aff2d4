"""The commands that take a host from one scenario to another, check the change, and undo it.

Every line is valid in a POSIX shell: what a command cannot do is a comment. None skips a safeguard.
"""

import json
import re
import shlex
from collections.abc import Iterator, Set
from typing import Any, TypeGuard

from dcamodel.advice.commands import dpdk, linux
from dcamodel.base.masks import format_cpu_list, format_mask
from dcamodel.spec import keys
from dcamodel.spec.machine.generations import Support
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network, Storage, Workload

_VARIABLES = {
    "IFACE": "the NIC's interface",
    "PCI": "the NIC's PCI address",
    "DEVICE": "the device",
    "CPUS": "the CPU list",
    "LCORES": "the workload's CPUs and one more",
    "OVS_PORT": "the switch's port",
    "PMD_MASK": "the workload's CPUs as a mask",
    "APP": "the application's command line",
}
_LEAST_SPDK_IO_BYTES = 8192
_SET_BY_APPLY = {"cat_mask", "ddio"}


def commands(before: Scenario, after: Scenario) -> tuple[str, ...]:
    lines: list[str] = []
    for user, changed in _changes(before, after):
        if changed & {"socket", "memory_socket", "node"}:
            lines += _placement(after, user)
        lines += _software(after, user, changed, undo=False)
        if "ddio" in changed and not isinstance(user, Memory) and user.ddio:
            lines.append(
                "# If dcamodel turned DDIO off for this device, `dcamodel restore` turns it on. "
                "Otherwise ask who did: RDMA to persistent memory relies on it being off."
            )
    if plan := _plan(before, after):
        lines += _apply_lines(before, after, plan)
    return (*_legend(after, lines), *lines)


def undo(before: Scenario, after: Scenario) -> tuple[str, ...]:
    lines: list[str] = []
    for user, changed in _changes(after, before):
        if changed & {"socket", "memory_socket", "node"}:
            irqs = ", and irqbalance if it ran" if _takes_interrupts(user) else ""
            lines.append(f"# Start the application as before{irqs}.")
        lines += _software(before, user, changed, undo=True)
        if "ddio" in changed and not isinstance(user, Memory) and not user.ddio:
            lines.append("# Turn DDIO off again as it was turned off before.")
    if _plan(before, after):
        lines.append("dcamodel restore  # a dry run, until you confirm it as it says")
    return tuple(dict.fromkeys(lines))


def check(before: Scenario, after: Scenario, file: str = "scenario.toml") -> tuple[str, ...]:
    """How to see on the host whether the change helped."""
    changes = sorted(_changes(before, after), key=lambda each: not each[1])
    flow = next((user for user, _ in changes if isinstance(user, Network)), None)
    if flow is None or flow.io_stack.rings == "posted":
        return (
            "# Record pcm-memory under the same load before and after, and watch the throughput:",
            f"dcamodel verify {shlex.quote(file)} --before before.csv --after after.csv",
        )
    port = "$PCI" if flow.io_stack.rings == "dpdk" else "$IFACE"
    port = shlex.quote(flow.device) if flow.device else port
    return (
        f"dcamodel init --iface {port} --save before --out before.toml  # first; later, as `after`",
        "dcamodel verify before.toml --before before --after after",
    )


def settings(scenario: Scenario, flow: Network) -> dict[str, str]:
    """The whole ring setting of one workload, by tool."""
    whole = {"cores", "tx_ring" if flow.mode == "transmit" else "rx_ring"}
    if flow.io_stack.rings == "posted":
        cannot = "# perftest cannot show this: it posts all its receives into one buffer"
        return {"verbs": "; ".join(_verbs(flow, whole)), "perftest": cannot}
    lines = {"ethtool": "; ".join(linux.ethtool_lines(flow, whole))}
    if flow.io_stack.rings == "dpdk":
        lines["testpmd"] = dpdk.testpmd_line(scenario, flow)
        lines["vpp"] = dpdk.vpp_setting(flow, whole | {"tx_ring"})
        lines["ovs"] = dpdk.ovs_setting(flow, whole | {"tx_ring"})
    return lines


def _changes(before: Scenario, after: Scenario) -> Iterator[tuple[Workload, set[str]]]:
    """Each workload as it is after, and the keys in which it differs."""
    for old, new in zip(before.workloads, after.workloads, strict=True):
        fields = {name: key.field for name, key in keys.WORKLOAD[new.kind].items()}
        changed = {name for name, at in fields.items() if getattr(old, at) != getattr(new, at)}
        if isinstance(old, Network) and isinstance(new, Network):
            queues = vars(new.queues).items()
            changed |= {f"queues.{at}" for at, now in queues if now != getattr(old.queues, at)}
        yield new, changed


def _software(scenario: Scenario, user: Workload, changed: Set[str], undo: bool) -> Iterator[str]:
    if isinstance(user, Storage):
        yield from _storage(user, changed, undo)
    elif isinstance(user, Memory):
        return
    elif user.io_stack.rings == "dpdk":
        yield from dpdk.dpdk_lines(scenario, user, changed, brief=undo)
    elif user.io_stack.rings == "linux":
        yield from linux.linux_lines(user, changed, undo)
    elif wanted := list(_verbs(user, changed)):
        yield f"# In the application: {'; '.join(wanted)}"


def _verbs(flow: Network, changed: Set[str]) -> Iterator[str]:
    if "pool_buffers" in changed:
        size_bytes = round(flow.pool_size * flow.mean_packet_bytes)
        yield f"reuse {flow.pool_size} buffers a core ({size_bytes} bytes)"
    if "rings_per_core" in changed and flow.rings_per_core == 1:
        yield "one shared receive queue a core, from ibv_create_srq()"
    elif "rings_per_core" in changed:
        yield f"{flow.rings_per_core} receive queues a core"
    if "rx_ring" in changed:
        yield f"keep {flow.rx_ring} receives posted on each queue (max_recv_wr)"


def _storage(disk: Storage, changed: Set[str], undo: bool) -> Iterator[str]:
    if "streaming_stores" in changed:
        kind = "non-temporal" if disk.streaming_stores else "ordinary"
        yield f"# In the application: write the encrypted blocks with {kind} stores"
    if not changed & {"queue_depth", "block_bytes"}:
        return
    yield (
        f"# At the initiators: {disk.queue_depth} requests of {disk.block_bytes} bytes in flight "
        f"for each core (in fio, iodepth={disk.queue_depth} bs={disk.block_bytes} "
        f"numjobs={disk.cores})"
    )
    if disk.then == "send" and not undo:
        io_bytes = max(_LEAST_SPDK_IO_BYTES, 1 << (disk.block_bytes - 1).bit_length())
        size = f" -i {io_bytes}" if "block_bytes" in changed else ""
        yield (
            "# An SPDK target can enforce it from its next start, if each core serves one queue "
            f"pair: rpc.py nvmf_create_transport -t RDMA -q {disk.queue_depth}{size}"
        )


def _takes_interrupts(user: Workload) -> TypeGuard[Network]:
    return isinstance(user, Network) and user.io_stack.rings == "linux"


def _placement(scenario: Scenario, user: Workload) -> Iterator[str]:
    snc = scenario.machine.snc
    nodes = range(user.socket * snc, (user.socket + 1) * snc)
    listed = format_cpu_list(nodes)
    if _takes_interrupts(user):
        # The driver takes its pages from the node of the core that polls.
        files = " ".join(f"/sys/devices/system/node/node{node}/cpulist" for node in nodes)
        yield f"# With irqbalance stopped, move the NIC's interrupts to node {listed}:"
        yield (
            f"for irq in $(ls /sys/class/net/{linux.interface(user)}/device/msi_irqs); "
            f"do cat {files} | paste -sd, > /proc/irq/$irq/smp_affinity_list; done"
        )
        if not user.io_stack.threads:
            return
    if user.node == "interleave":
        yield f"numactl --cpunodebind={listed} --interleave={listed} $APP"
    else:
        yield f"numactl --cpunodebind={listed} --membind={nodes[user.node]} $APP"


def _plan(before: Scenario, after: Scenario) -> dict[str, Any] | None:
    """What `apply` takes, if it has anything to set. A NUL starts a variable's name."""
    machine, entries = after.machine, []
    asked = any(changed & _SET_BY_APPLY for _, changed in _changes(before, after))
    for number, user in enumerate(after.workloads if asked else (), 1):
        entry: dict[str, Any] = {}
        if after.cat_mask(user) != machine.full_mask:
            cpus = format_cpu_list(user.cpus) if user.cpus else f"\0CPUS_{number}"
            entry |= {"cgroup": user.cgroup} if user.cgroup else {"cpus": cpus}
        if not isinstance(user, Memory) and not user.ddio:
            entry |= {"ddio": False, "device": user.device or f"\0DEVICE_{number}"}
        if entry:
            plain = re.fullmatch(r"\w[\w.-]{0,63}", user.name, re.ASCII)
            name = user.name if plain else f"workload{number}"
            entries.append({"name": name, "cat_mask": format_mask(after.cat_mask(user)), **entry})
    if not entries and machine.ddio_ways == before.machine.ddio_ways:
        return None
    return {"ddio_mask": format_mask(machine.ddio_mask)} | (
        {"workloads": entries} if entries else {}
    )


def _apply_lines(before: Scenario, after: Scenario, plan: dict[str, Any]) -> Iterator[str]:
    quoted = shlex.quote(json.dumps(plan))
    quoted = re.sub(r'(?<!\\)"\\u0000(\w+)"', r'''"'"$\1"'"''', quoted)
    note = "# As root. A dry run: it checks the host, shows each write, and says how to confirm."
    if after.machine.ddio_ways != before.machine.ddio_ways:
        if after.machine.settable.ddio_ways is not Support.VERIFIED:
            note += " The DDIO register is not verified on this CPU, so it will refuse at first."
        note += " It needs `modprobe msr`, and lasts until the next boot."
    yield from (note, f"printf %s {quoted} | dcamodel apply -")


def _legend(scenario: Scenario, lines: list[str]) -> Iterator[str]:
    meanings = []
    for name, number in dict.fromkeys(re.findall(r"\$([A-Z_]*[A-Z])(?:_(\d+))?", " ".join(lines))):
        if name in _VARIABLES and not number:
            meanings.append(f"${name} is {_VARIABLES[name]}")
        elif name in _VARIABLES and 0 < int(number) <= len(scenario.workloads):
            owner = scenario.workloads[int(number) - 1].name
            meanings.append(f"${name}_{number} is {_VARIABLES[name]} of {owner}")
    if meanings:
        yield f"# {'; '.join(meanings)}."
