"""Settings in the formats that fleets deploy: a container runtime's classes, and lasting rings."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dcamodel.base.errors import InputError, located, shown, unknown
from dcamodel.base.masks import format_mask, low_ways
from dcamodel.base.terminal import wrapped
from dcamodel.base.units import format_bytes_per_s
from dcamodel.host import bandwidth, resctrl
from dcamodel.host.inspect.devices import PCI_ADDRESS, PCI_FOLDER
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS, Machine
from dcamodel.spec.plan import Plan
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.values import parse_choice
from dcamodel.spec.workload.kinds import Network

ANNOTATION = "rdt.resources.beta.kubernetes.io/pod"
_NAME_BYTES = 255
_ANY_MIB_PER_S = 10_000_000
_PLAIN_INTERFACE = r"\w[\w.@-]*"  # udev and TuneD read other characters as patterns or variables
# udev matches before it renames, so a predictable name is known only as one of these properties.
_NAME_PROPERTIES = {"eno": "ONBOARD", "ens": "SLOT", "enp": "PATH", "enP": "PATH", "enx": "MAC"}
# Where a driver has another name in the kernel.
_MODULES = {"mlx5": "mlx5_core", "bnxt": "bnxt_en", "ice-page-pool": "ice"}


def _comment(*paragraphs: str) -> list[str]:
    return [f"# {line}".rstrip() for text in paragraphs for line in wrapped(text)]


def _quoted(text: str) -> str:
    """A YAML string. A name is one printable line, so JSON's escapes suffice."""
    return json.dumps(text, ensure_ascii=False)


def class_name(workload: str) -> str:
    """The workload's own name, unless resctrl could not have a folder of that name."""
    reserved = (".", "..", *resctrl.RESERVED_NAMES, *resctrl.GROUP_FILES)
    if workload in reserved:
        return f"class-{workload}"
    if "/" in workload or len(workload.encode()) > _NAME_BYTES:
        return resctrl.group_name(workload).removeprefix(resctrl.GROUP_PREFIX)
    return workload


def class_file(plan: Plan, machine: Machine) -> str:
    """goresctrl's file. Partitions may not overlap, and shift their masks, so it has only one."""
    every_way = _quoted(format_mask(low_ways(machine.llc_ways)))
    spans_sockets = len({workload.socket for workload in plan.workloads}) > 1
    lines = _comment(
        f"Cache classes for an LLC of {machine.llc_ways} ways. Give this file to containerd or "
        "CRI-O as rdt_config_file. Loading it removes every resctrl group that it does not list."
    )
    lines += ["partitions:", "  host:", f"    l3Allocation: {every_way}"]
    if any(workload.bandwidth_limit for workload in plan.workloads):
        lines += [f'    mbAllocation: ["100%", "{_ANY_MIB_PER_S}MBps"]']
    lines += ["    classes:"]
    for workload in plan.workloads:
        name, mask = _quoted(class_name(workload.name)), _quoted(format_mask(workload.cat_mask))
        if spans_sockets:
            mask = f'{{all: {every_way}, "{workload.socket}": {mask}}}'
        lines += [f"      # Annotate its pods:  {ANNOTATION}: {name}", f"      {name}:"]
        lines += [f"        l3Allocation: {mask}"]
        if limit := workload.bandwidth_limit:  # the mount's options decide which of the two counts
            percent, mib_per_s = bandwidth.percent_for(workload), round(limit / bandwidth.MIB) or 1
            lines += [f'        mbAllocation: ["{percent}%", "{mib_per_s}MBps"]']
    lines += ["", *_comment("This file cannot carry:")]
    lines += [f"# {line}" for item in _left_out(plan, machine) for line in wrapped(item, "- ")]
    if rest := _rest_of(plan, machine):
        lines += ["# Set what DDIO needs on each host, at each boot:"]
        lines += [f"#   printf %s {shlex.quote(json.dumps(rest))} | dcamodel apply - --yes"]
    return "\n".join(lines) + "\n"


def _left_out(plan: Plan, machine: Machine) -> Iterator[str]:
    yield "Members. A pod joins by its annotation, whatever its CPUs and its cgroup."
    if (ways := plan.ddio_mask.bit_count()) != MIN_DDIO_WAYS:
        yield f"The DDIO ways: the plan has {ways}, and a host boots with {MIN_DDIO_WAYS}."
    for workload in plan.workloads:
        if limit := workload.bandwidth_limit:
            yield (
                f"The limit of {format_bytes_per_s(limit)} on {_quoted(workload.name)}, unless "
                "resctrl is mounted with -o mba_MBps. Otherwise its percentage counts, which caps "
                "each core, and is a guess until `dcamodel run --live` has settled it on one host."
            )
        if not workload.ddio:
            needs = "" if workload.device else " Give the workload a `device`, and export again."
            yield f"DDIO off for the device of {_quoted(workload.name)}.{needs}"
    if len({workload.socket for workload in plan.workloads}) > 1:
        yield "Sockets. It takes each cache's id to be its socket's number; see `dcamodel status`."
    if len(plan.workloads) >= (classes := machine.settable.cat_classes):
        yield f"So many classes: this CPU may have only {classes}, and the root group takes one."


def _rest_of(plan: Plan, machine: Machine) -> dict[str, object] | None:
    """A plan of the DDIO settings alone, which needs no resctrl group."""
    switch = {"cat_mask": format_mask(low_ways(machine.llc_ways)), "ddio": False}
    bypassing = (workload for workload in plan.workloads if workload.device and not workload.ddio)
    off = [{"name": w.name, "kind": w.kind, "device": w.device, **switch} for w in bypassing]
    if not off and plan.ddio_mask.bit_count() == MIN_DDIO_WAYS:
        return None
    return {"ddio_mask": format_mask(plan.ddio_mask), "workloads": off}


class _Port(NamedTuple):
    """A NIC's rings, and how to know it: by its address, else its name, else its driver."""

    address: str | None
    interface: str | None
    module: str
    rings: dict[str, int]
    queues: int | None  # None leaves them


def _link(port: _Port) -> list[str]:
    if port.address:
        match = f"Path=pci-{port.address}"
    elif not port.interface:
        match = f"Driver={port.module}"
    elif kind := _NAME_PROPERTIES.get(port.interface[:3]):
        match = f"Property=ID_NET_NAME_{kind}={port.interface}"
    else:
        match = f"OriginalName={port.interface}"
    return [
        *_comment(
            "Save as /etc/systemd/network/70-dcamodel.link; it acts at the next boot. Only the "
            "first .link file that matches applies, so if `udevadm info /sys/class/net/NAME` shows "
            "an ID_NET_LINK_FILE other than 99-default.link, add the sizes to that file instead."
        ),
        *("[Match]", match, "", "[Link]"),
        "NamePolicy=keep kernel database onboard slot path",
        "AlternativeNamesPolicy=database onboard slot path",
        "MACAddressPolicy=persistent",
        *(f"{way.title()}BufferSize={size}" for way, size in port.rings.items()),
        *([f"CombinedChannels={port.queues}"] if port.queues else []),
    ]


def _nmcli(port: _Port) -> list[str]:
    interface = port.interface or '"${IFACE:?set IFACE to the name of the interface}"'
    if port.address:
        interface = f'"$(ls /{PCI_FOLDER}/{port.address}/net)"'
    settings = [f"ethtool.ring-{way} {size}" for way, size in port.rings.items()]
    settings += [f"ethtool.channels-combined {port.queues}"] if port.queues else []
    return [
        *_comment("Run as root. The last line interrupts traffic; without it, the next boot does."),
        *_comment("Channels need NetworkManager 1.46 or later." if port.queues else ""),
        f"connection=$(nmcli -e no -g GENERAL.CONNECTION device show {interface}) &&",
        f'nmcli connection modify "$connection" {" ".join(settings)} &&',
        'nmcli connection up "$connection"',
    ]


def _tuned(port: _Port) -> list[str]:
    known_by = f"ID_PATH=pci-{port.address}" if port.address else f"ID_NET_DRIVER={port.module}"
    return [
        *_comment(
            "Save as /etc/tuned/dcamodel/tuned.conf (from TuneD 2.23, under /etc/tuned/profiles). "
            "Then add it to the active profile, which interrupts traffic:"
        ),
        "#   tuned-adm profile $(cat /etc/tuned/active_profile) dcamodel",
        *("[main]", "summary=Ring sizes from dcamodel", "", "[net]"),
        f"devices={port.interface}" if port.interface else f"devices_udev_regex=^{known_by}$",
        "ring=" + " ".join(f"{way} {size}" for way, size in port.rings.items()),
        *([f"channels=combined {port.queues}"] if port.queues else []),
    ]


RING_FORMATS: dict[str, Callable[[_Port], list[str]]] = {
    "link": _link,
    "nmcli": _nmcli,
    "tuned": _tuned,
}


def ring_export(
    format_name: str, before: Scenario, after: Scenario, workload: str | None = None
) -> str:
    """One workload's rings as they are in `after`, in a form that lasts across boots."""
    with located("--export"):
        write = RING_FORMATS[parse_choice(format_name, RING_FORMATS)]
        old, new = _exported_flow(before, after, workload)
        address = new.device if PCI_ADDRESS.fullmatch(new.device or "") else None
        interface = None if address else new.device
        if interface and not re.fullmatch(_PLAIN_INTERFACE, interface, re.ASCII):
            raise InputError(f"device: {shown(interface)} is no plain name; give its PCI address")
    rings = {"rx": new.rx_ring} if new.mode != "transmit" else {}
    rings |= {"tx": new.tx_slots} if new.tx_ring or not rings else {}
    queues = new.cores * new.rings_per_core
    requeued = queues != old.cores * old.rings_per_core
    module = _MODULES.get(new.driver, new.driver)
    notes = [f"The rings of {_quoted(new.name)}."]
    if _ring_keys(old) == _ring_keys(new):
        notes.append("The advice leaves them, so these are the present sizes.")
    if not new.device and write is not _nmcli:
        notes.append(f"It has no `device`, so this matches every port of the driver {module}.")
    if after.machine.ddio_ways != before.machine.ddio_ways:
        notes.append("This cannot carry the advised DDIO ways, which `dcamodel apply` sets.")
    port = _Port(address, interface, module, rings, queues if requeued else None)
    return "\n".join([*_comment(" ".join(notes)), *write(port)]) + "\n"


def _ring_keys(flow: Network) -> tuple[int, ...]:
    return flow.rx_ring, flow.tx_slots, flow.cores * flow.rings_per_core


def _exported_flow(before: Scenario, after: Scenario, name: str | None) -> tuple[Network, Network]:
    if name is not None and name not in (names := [each.name for each in before.workloads]):
        raise unknown("workload", name, names)
    flows = [
        (old, new)
        for old, new in zip(before.workloads, after.workloads, strict=True)
        if isinstance(old, Network) and isinstance(new, Network) and name in (None, new.name)
        if new.io_stack.rings == "linux"
    ]
    if not flows:
        raise InputError(
            "these formats set a kernel driver's rings, and no such workload is here; under DPDK "
            "and RDMA the rings belong to the application, so use the advice's commands"
        )
    flows = [(old, new) for old, new in flows if _ring_keys(old) != _ring_keys(new)] or flows
    if len(flows) > 1:
        listed = " or ".join(shown(new.name) for _, new in flows)
        raise InputError(f"an export is for one port; give --workload {listed}")
    return flows[0]
