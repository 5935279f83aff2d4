"""From the files and values that `init` was given, to a draft."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from dcamodel.base.errors import InputError, located
from dcamodel.drafting import workload
from dcamodel.drafting.entries import Draft, Entries, Entry, read
from dcamodel.drafting.machine import machine_table
from dcamodel.host.inspect.topology import describe_cpu, read_places, read_topology
from dcamodel.spec import keys, readings
from dcamodel.spec.machine.presets import find_preset
from dcamodel.spec.readings import Place, Readings, load_readings
from dcamodel.traces.capture import read_packet_sizes
from dcamodel.traces.lscpu import CpuFacts, read_lscpu
from dcamodel.traces.nic.load import Load, joined, load_of
from dcamodel.traces.nic.ports import NicOutputs
from dcamodel.traces.saved_readings import read_ports, with_socket_drops
from dcamodel.traces.scenario_file import value_from_text
from dcamodel.traces.sockets import Sockets, read_sockets
from dcamodel.traces.tables.histogram import read_histogram
from dcamodel.traces.tables.queue_samples import read_queue_lengths
from dcamodel.traces.text.streams import Warn, about, display_name, open_lines

_LEAST_FORWARDED, _MOST_FORWARDED = 0.5, 1.1  # packets sent for each one received

Port = tuple[Load, Readings]


@dataclass(frozen=True, kw_only=True)
class Sources:
    root: Path | None = None
    lscpu: Path | None = None
    cpu: str | None = None
    stack: str | None = None
    driver: str | None = None
    ports: tuple[str, ...] = ()
    nic: tuple[Path, ...] = ()
    seconds: float | None = None  # between the readings of the NIC, and of the sockets
    capture: Path | None = None
    sizes: Path | None = None
    queues: Path | None = None
    sockets: Path | None = None
    typed: dict[str, str] = field(default_factory=dict)  # by scenario key
    traces: tuple[Path, ...] = ()
    interval_s: float | None = None  # of the traces
    folder: Path | None = None
    host: Readings | None = None
    recorded: tuple[Path, ...] = ()  # counter logs taken with the host's readings

    def with_readings(self, folder: Path) -> "Sources":
        """Add a folder of a host's readings, under whatever was given by flags."""
        host, listing = load_readings(folder), folder / readings.SOCKETS
        logs = (folder / name for name in readings.COUNTER_LOGS.values())
        return replace(
            self,
            folder=folder,
            host=host,
            lscpu=self.lscpu or folder / readings.CPU,
            seconds=None if self.sockets else host.socket_seconds,
            sockets=self.sockets or (listing if listing.exists() else None),
            recorded=tuple(filter(Path.exists, logs)),
        )


def read_machine(sources: Sources, warn: Warn) -> tuple[Entries, dict[int, Place]]:
    if sources.cpu is not None:
        with located("--cpu"):
            return machine_table(CpuFacts(name=find_preset(sources.cpu).preset), "--cpu", warn), {}
    if sources.lscpu is not None:
        with open_lines(sources.lscpu, warn) as lines:
            cpu = read_lscpu(lines)
            source = sources.host.cpu_source if sources.host else "lscpu"
            return machine_table(cpu, source, warn), _places_of(cpu)
    text, source = describe_cpu(sources.root)
    root = sources.root or Path("/")
    table = machine_table(read_lscpu(text.splitlines()), source, warn)
    return table, read_places(root, read_topology(root))


def _places_of(cpu: CpuFacts) -> dict[int, Place]:
    """From `lscpu` alone, taking it that nodes and threads are numbered in Linux's usual order."""
    cores = max(1, sum(map(len, cpu.node_cpus)) // (cpu.threads_per_core or 1))
    return {
        number: Place(node // (cpu.nodes_per_socket or 1), node, number % cores)
        for node, numbers in enumerate(cpu.node_cpus)
        for number in numbers
    }


def make_drafts(sources: Sources, warn: Warn) -> list[Draft]:
    """One for each port, or for each group of ports that the same cores serve."""
    machine, places = read_machine(sources, warn)
    ports = _grouped(_read_ports(sources, warn), "cores" in sources.typed, warn)
    ports, outlet = _without_outlet(ports)
    all_packets_per_s = sum(load.packets_per_s or 1.0 for load, _ in ports)
    sockets, drafts = None, list[Draft]()
    for load, host in ports:
        host = msgspec.structs.replace(host, places=host.places or places)
        own_warn = about(load.name, warn) if len(ports) > 1 else warn
        draft = workload.draft_of(machine, load, host, sources.stack, outlet, own_warn)
        if len(ports) > 1:
            draft.workload["name"] = read(re.sub(r"\W", "-", load.name), "its port")
        cpus = workload.add_cpus(draft, load)
        as_read = {key: draft.workload[key] for key in ("cores", "rx_ring", "rate")}
        _add_files(draft, sources, warn)
        if draft.workload["packet_bytes"].origin == "assumed" and load.has_packets:
            own_warn("no byte counter covers the packets, so they give no size; give --packet")
        workload.place(draft, host, cpus, drafts, own_warn)
        sockets = sockets or _read_sockets(sources, draft, warn)
        if sockets and sockets.transport and draft.stack.sockets:
            share = (load.packets_per_s or 1.0) / all_packets_per_s
            workload.add_sockets(draft, sockets, share)
            load = with_socket_drops(load, sockets, sources.seconds, share)
        workload.check_link(draft, load, own_warn)
        workload.add_observed(draft, load)
        _forget_if_changed(draft, as_read, sources.typed)
        drafts.append(draft)
    return drafts


def _read_ports(sources: Sources, warn: Warn) -> list[Port]:
    if sources.folder is not None:
        return read_ports(sources.folder, sources.driver, warn)
    outputs = NicOutputs()
    for path in sources.nic:
        with open_lines(path, about(path, warn)) as lines:
            outputs.read(lines)
    reports = [outputs.report(port, sources.driver) for port in sources.ports or [None]]
    if len({report.port for report in reports}) < len(reports):
        raise InputError("--port names several ports, but the files do not tell them apart")
    several, ports = len(reports) > 1, []
    for each in reports:
        load = load_of(each, sources.seconds, about(each.port, warn) if several else warn, several)
        ports.append((load, Readings(kernel_release=each.version)))
    return ports


def _grouped(ports: list[Port], cores_are_typed: bool, warn: Warn) -> list[Port]:
    """Join the ports that share their cores, as those of one DPDK application are taken to."""

    def share_cores(one: Load, other: Load) -> bool:
        if one.cpus and other.cpus and not cores_are_typed:
            return not one.cpus.isdisjoint(other.cpus)
        return cores_are_typed or one.report.tool == other.report.tool == "DPDK"

    groups: list[Port] = []
    for load, host in ports:
        if not load.has_packets and any(other.has_packets for other, _ in ports):
            warn(f"{load.name} carried no packets, and is left out")
            continue
        for index, (other, first) in enumerate(groups):
            if (other.sends, first.stack) == (load.sends, host.stack) and share_cores(load, other):
                warn(
                    f"{other.name} and {load.name} share their cores, so they are one workload; "
                    "make each change on both"
                )
                groups[index] = joined([other, load]), first
                break
        else:
            groups.append((load, host))
    return groups


def _without_outlet(ports: list[Port]) -> tuple[list[Port], Load | None]:
    """A port that sends about what the others receive is where they forward to."""
    receiving = [port for port in ports if not port[0].sends]
    sending = [load for load, _ in ports if load.sends]
    sent = sum(report.sent.packets for load in sending for report in load.reports)
    received = sum(report.traffic.packets for load, _ in receiving for report in load.reports)
    forwards = sent and _LEAST_FORWARDED * received <= sent <= _MOST_FORWARDED * received
    return (receiving, joined(sending)) if forwards else (ports, None)


def _add_files(draft: Draft, sources: Sources, warn: Warn) -> None:
    """Sizes and queue lengths from files, and the values that were typed."""
    if path := sources.capture:
        counts = read_packet_sizes(path, about(path, warn))
        source = f"{_short(path)}, {sum(counts.values()):,} packets"
        draft.workload["packet_bytes"] = workload.sizes_entry(counts, source)
    if path := sources.sizes:
        with open_lines(path, about(path, warn)) as lines:
            weights = read_histogram(lines, about(path, warn))
        draft.workload["packet_bytes"] = workload.sizes_entry(weights, _short(path))
    _add_typed(draft, sources.typed)
    if path := sources.queues:
        with open_lines(path, about(path, warn)) as lines:
            workload.add_queues(draft, read_queue_lengths(lines, about(path, warn)), _short(path))


def _read_sockets(sources: Sources, draft: Draft, warn: Warn) -> Sockets | None:
    if not (path := sources.sockets) or not draft.stack.sockets:
        if path and sources.host is None:
            warn(f"{display_name(path)} is not used: only --stack kernel has sockets")
        return None
    with open_lines(path, about(path, warn)) as lines:
        sockets = read_sockets(lines)
    if sockets.transport is None:
        warn(
            "ss shows no busy socket, so the backlog is assumed. It sees one network namespace: "
            "for a container, give --ss the output of `nsenter -n -t PID ss -tuanim`"
        )
    elif sockets.udp_drops:
        when = "while they were watched" if sockets.listings > 1 else "since they were opened"
        warn(
            f"UDP sockets dropped {sockets.udp_drops:,} datagrams {when}, which no ring cures: "
            "their reader is too slow, or net.core.rmem_max and SO_RCVBUF are too small"
        )
    elif sockets.transport == "udp":
        warn("the backlog is in UDP sockets, which drop when full; `ss -uam` shows drops as d")
    return sockets


def _forget_if_changed(draft: Draft, as_read: Entries, typed: dict[str, str]) -> None:
    """What was observed holds only for the settings and the load that the host had."""

    def amount(key: str, entry: Entry) -> object:
        value = keys.NETWORK[key].parse(entry.value)
        return len(value) if key == "cores" and not isinstance(value, int) else value

    for key, before in as_read.items():
        if key == "rate" and "packet_bytes" in typed:
            continue  # the two together correct a count of merged packets
        if before.origin == "read" and amount(key, before) != amount(key, draft.workload[key]):
            for name, entry in draft.observed.items():
                note = f"{entry.note}, but with {key} = {before.value}"
                draft.observed[name] = entry._replace(note=note, active=False)


def _short(path: Path) -> str:
    return Path(display_name(path)).name


def _add_typed(draft: Draft, flags: dict[str, str]) -> None:
    """Put the values that were typed on top."""
    for key, text in flags.items():
        with located(key):
            value = value_from_text(key, text, Path())
            parsed = keys.NETWORK[key].parse(value)
        if key == "packet_bytes" and value != "imix":
            entry = workload.sizes_entry(dict(parsed), "the command line")
        else:
            entry = read(parsed if isinstance(parsed, int) else value, "the command line")
        draft.workload[key] = entry
        if key == "cores":
            draft.workload.pop("rings_per_core", None)
