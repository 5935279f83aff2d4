"""From the files and values that `init` was given, to a draft."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from dcamodel.base.errors import located
from dcamodel.drafting import traffic, workload
from dcamodel.drafting.entries import Draft, Entries, read
from dcamodel.drafting.machine import machine_table
from dcamodel.host.inspect.topology import describe_cpu, read_places, read_topology
from dcamodel.spec import keys, readings
from dcamodel.spec.machine.presets import find_preset
from dcamodel.spec.readings import Place, Readings, load_readings
from dcamodel.traces.lscpu import CpuFacts, read_lscpu
from dcamodel.traces.nic.ports import NicOutputs
from dcamodel.traces.scenario_file import value_from_text
from dcamodel.traces.socket_backlog import read_backlog
from dcamodel.traces.tables.histogram import read_histogram
from dcamodel.traces.tables.queue_samples import read_queue_lengths
from dcamodel.traces.text.streams import STANDARD_INPUT, Warn, display_name, open_lines


@dataclass(frozen=True, kw_only=True)
class Sources:
    root: Path | None = None
    lscpu: Path | None = None
    cpu: str | None = None
    stack: str | None = None
    driver: str | None = None
    port: str | None = None
    nic: tuple[Path, ...] = ()
    seconds: float | None = None
    capture: Path | None = None
    sizes: Path | None = None
    queues: Path | None = None
    sockets: Path | None = None
    typed: dict[str, str] = field(default_factory=dict)  # by scenario key
    traces: tuple[Path, ...] = ()
    interval_s: float | None = None  # of the traces
    host: Readings | None = None
    recorded: tuple[Path, ...] = ()  # counter logs taken with the host's readings

    def with_readings(self, folder: Path) -> "Sources":
        """Add a folder of a host's readings, under whatever was given by flags."""

        def present(*names: str) -> tuple[Path, ...]:
            return tuple(folder / name for name in names if (folder / name).exists())

        host = load_readings(folder)
        return replace(
            self,
            host=host,
            lscpu=self.lscpu or folder / readings.CPU,
            nic=present(readings.SETTINGS, readings.BEFORE, readings.AFTER),
            seconds=host.seconds,
            sockets=self.sockets or next(iter(present(readings.SOCKETS)), None),
            recorded=present(*readings.COUNTER_LOGS.values()),
        )


def read_machine(sources: Sources, warn: Warn) -> tuple[Entries, dict[int, Place]]:
    if sources.cpu is not None:
        with located("--cpu"):
            return machine_table(CpuFacts(name=find_preset(sources.cpu).preset), "--cpu", warn), {}
    if sources.lscpu is not None:
        with open_lines(sources.lscpu, warn) as lines:
            cpu = read_lscpu(lines)
            source = sources.host.cpu_source if sources.host else "lscpu"
            return machine_table(cpu, source, warn), workload.places_of(cpu)
    text, source = describe_cpu(sources.root)
    root = sources.root or Path("/")
    table = machine_table(read_lscpu(text.splitlines()), source, warn)
    return table, read_places(root, read_topology(root))


def make_draft(sources: Sources, warn: Warn) -> Draft:
    def about(path: Path) -> Warn:
        return lambda message: warn(f"{display_name(path)}: {message}")

    machine, places = read_machine(sources, warn)
    host = sources.host or Readings(places=places)
    if not host.places:
        host = msgspec.structs.replace(host, places=places)
    for warning in host.warnings:
        warn(warning)
    path: Path | None
    outputs = NicOutputs()
    for path in sources.nic:
        with open_lines(path, about(path)) as lines:
            outputs.read(lines, may_be_empty=sources.host is not None)
    report = outputs.report(sources.port, sources.driver or host.driver)
    seen = report.traffic
    draft = workload.starting_point(machine, traffic.stack_entry(sources.stack, host.stack, seen))
    traffic.add_nic(draft, report, host.mtu_bytes, warn)
    if seen.packets or sources.host is None:  # an idle port still has rings to read
        traffic.add_rate(draft, report, sources.seconds, warn)
    cpus = workload.add_cpus(draft, host, traffic.busy_queues(seen))
    if path := sources.capture:
        from dcamodel.traces.capture import read_packet_sizes  # loads numpy

        counts = read_packet_sizes(path, about(path))
        source = f"{_short(path)}, {sum(counts.values()):,} packets"
        draft.workload["packet_bytes"] = workload.sizes_entry(counts, source)
    if path := sources.sizes:
        with open_lines(path, about(path)) as lines:
            weights = read_histogram(lines, about(path))
        draft.workload["packet_bytes"] = workload.sizes_entry(weights, _short(path))
    _add_typed(draft, sources.typed)
    if path := sources.queues:
        with open_lines(path, about(path)) as lines:
            workload.add_queues(draft, read_queue_lengths(lines, about(path)), _short(path))
    with located("cores"):
        cores = keys.NETWORK["cores"].parse(draft.workload["cores"].value)
    workload.reconcile_cores(draft, cores if isinstance(cores, int) else len(cores), warn)
    workload.add_placement(draft, host, cpus if isinstance(cores, int) else cores, warn)
    flow = draft.network()
    if (path := sources.sockets) and flow.io_stack.sockets:
        with open_lines(path, about(path)) as lines:
            workload.add_backlog(draft, read_backlog(lines), flow.mean_packet_bytes, flow.cores)
    elif path and sources.host is None:
        warn(f"{display_name(path)} is not used: only --stack kernel has sockets")
    return draft


def _short(path: Path) -> str:
    return display_name(path) if str(path) == STANDARD_INPUT else path.name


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
