"""`dcamodel init`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcamodel.cli.log_options import parse_interval
from dcamodel.cli.options import Quantity, key_value
from dcamodel.cli.output import JsonFlag, print_json, warn
from dcamodel.host.topology import read_topology
from dcamodel.spec import keys
from dcamodel.spec.errors import InputError, located
from dcamodel.spec.files import atomic_write
from dcamodel.spec.presets import find_preset
from dcamodel.spec.units import LINE_BYTES
from dcamodel.traces.capture import read_packet_sizes
from dcamodel.traces.drafting import workload
from dcamodel.traces.drafting.entries import Draft, Table, read
from dcamodel.traces.drafting.machine import machine_table
from dcamodel.traces.histogram import read_histogram
from dcamodel.traces.lscpu import CpuFacts, read_lscpu
from dcamodel.traces.nic import NicReport, read_nic_report
from dcamodel.traces.queue_samples import read_queue_lengths
from dcamodel.traces.streams import STANDARD_INPUT, Warn, display_name, open_lines

_STANDARD_OUTPUT = Path("-")

File = Annotated[Path | None, Parameter(allow_leading_hyphen=True)]
Files = Annotated[tuple[Path, ...], Parameter(consume_multiple=True)]


def init(
    *,
    out: Annotated[Path, Parameter(allow_leading_hyphen=True)] = Path("scenario.toml"),
    stack: workload.Stack = "dpdk",
    root: Path | None = None,
    lscpu: File = None,
    cpu: str | None = None,
    ethtool: Files = (),
    xstats: Files = (),
    seconds: str | None = None,
    capture: File = None,
    sizes: File = None,
    queues: File = None,
    cores: Quantity = None,
    rx_ring: Quantity = None,
    packet: Quantity = None,
    rate: Quantity = None,
    force: bool = False,
    json: JsonFlag = False,
) -> None:
    """Write a commented scenario from what you have at hand. Needs no root.

    Each value is marked as read or assumed.

    Example: dcamodel init --lscpu lscpu.txt --ethtool rings.txt channels.txt --capture rx.pcap

    Parameters
    ----------
    out
        The file to write, or - for standard output.
    stack
        The starting point for whatever is not read.
    root
        Read the CPU from this host's /proc and /sys. The default is /, without --lscpu or --cpu.
    lscpu
        Saved output of lscpu, best followed by that of lscpu -C.
    cpu
        A preset, or a CPU's name.
    ethtool
        Saved output of ethtool -g, -l and -S. Two readings of -S are subtracted.
    xstats
        DPDK xstats, as telemetry's JSON or testpmd's text. Two readings are subtracted.
    seconds
        The time between the two readings, which gives the rate.
    capture
        A pcap or pcapng file, for the packet sizes.
    sizes
        A CSV of packet sizes and their counts.
    queues
        A CSV of sampled queue lengths, for each core.
    cores
        A count, or a CPU list such as 2-5.
    rx_ring
        RX descriptors for each core.
    packet
        Bytes, imix, or a mix such as 64:7,1500:1.
    rate
        Such as 100Gbps or 8.2Mpps.
    force
        Overwrite the file without asking.
    """
    if sum(source is not None for source in (capture, sizes, packet)) > 1:
        raise InputError("--capture, --sizes and --packet each give the packet sizes; pick one")
    if seconds is not None and not (ethtool or xstats):
        raise InputError("--seconds is the time between two readings of --ethtool or --xstats")
    warnings: list[str] = []

    def about(path: Path) -> Warn:
        return lambda message: warnings.append(f"{display_name(path)}: {message}")

    draft = workload.starting_point(_machine(root, lscpu, cpu, warnings.append), stack)
    report = NicReport()
    for path in (*ethtool, *xstats):
        with open_lines(path, about(path)) as lines:
            read_nic_report(lines, report)
    workload.add_nic(draft, report, parse_interval(seconds, "--seconds"), warnings.append)
    if capture:
        counts = read_packet_sizes(capture, about(capture))
        source = f"{_short(capture)}, {sum(counts.values()):,} packets"
        draft.workload["packet_bytes"] = workload.sizes_entry(counts, source)
    if sizes:
        with open_lines(sizes, about(sizes)) as lines:
            weights = read_histogram(lines, about(sizes))
        draft.workload["packet_bytes"] = workload.sizes_entry(weights, _short(sizes))
    core_count = _add_flags(draft, cores=cores, rx_ring=rx_ring, packet_bytes=packet, rate=rate)
    if queues:
        with open_lines(queues, about(queues)) as lines:
            workload.add_queues(draft, read_queue_lengths(lines, about(queues)), _short(queues))
    core_count = core_count or int(str(draft.workload["cores"].value))
    workload.reconcile_cores(draft, core_count, warnings.append)
    with located("the inputs do not make a valid scenario"):
        draft.scenario()
    warn(warnings)
    _deliver(draft, out, force, json, warnings)


def _short(path: Path) -> str:
    return display_name(path) if str(path) == STANDARD_INPUT else path.name


def _machine(root: Path | None, lscpu: Path | None, cpu: str | None, note: Warn) -> Table:
    if sum(source is not None for source in (root, lscpu, cpu)) > 1:
        raise InputError("--root, --lscpu and --cpu each give the CPU; pick one")
    if cpu is not None:
        with located("--cpu"):
            return machine_table(CpuFacts(name=find_preset(cpu).preset), "--cpu", note)
    if lscpu is not None:
        with open_lines(lscpu, note) as lines:
            return machine_table(read_lscpu(lines), "lscpu", note)
    host = read_topology(root or Path("/"))
    facts = CpuFacts(
        name=host.model_name,
        vendor=host.vendor,
        model=host.model,
        stepping=host.stepping,
        cores=host.cores_per_socket,
        llc_bytes=host.llc.sets * host.llc.ways * LINE_BYTES if host.llc else None,
        llc_sets=host.llc.sets if host.llc else None,
        llc_ways=host.llc.ways if host.llc else None,
        l2_sets=host.l2.sets if host.l2 else None,
        l2_ways=host.l2.ways if host.l2 else None,
    )
    return machine_table(facts, "sysfs", note)


def _add_flags(draft: Draft, **flags: str | None) -> int | None:
    """Put the values that were typed on top. Returns the number of cores, if it is among them."""
    typed = {key: key_value(key, text) for key, text in flags.items() if text is not None}
    core_count = None
    for key, value in typed.items():
        with located(key):
            parsed = keys.NETWORK[key].parse(value)
        if key == "cores":
            core_count = parsed if isinstance(parsed, int) else len(parsed)
        if key == "packet_bytes" and value != "imix":
            entry = workload.sizes_entry(dict(parsed), "the command line")
        else:
            entry = read(parsed if isinstance(parsed, int) else value, "the command line")
        draft.workload[key] = entry
    return core_count


def _may_overwrite(out: Path) -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    print(f"{out} exists. Overwrite it? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _deliver(draft: Draft, out: Path, force: bool, json: bool, warnings: list[str]) -> None:
    if out != _STANDARD_OUTPUT:
        if out.is_file() and not force and not _may_overwrite(out):
            raise InputError(f"{out}: exists, and was left as it is; pass --force or another --out")
        with atomic_write(out) as file:
            file.write(draft.text().encode())
    entries = draft.entries()
    if json:
        values = {
            key: {"value": entry.value, "origin": entry.origin, "note": entry.note}
            for key, entry in entries.items()
            if entry.active
        }
        print_json({"file": str(out), "values": values, "warnings": warnings})
    elif out == _STANDARD_OUTPUT:
        print(draft.text(), end="")
    else:
        print(f"Wrote {out}.")
        for origin in ("read", "assumed"):
            names = [key for key, entry in entries.items() if entry.origin == origin]
            print(f"{origin.capitalize()}: {', '.join(names) or 'nothing'}")
        print(f"Check the assumed values, then run: dcamodel validate {out} --trace pcie.csv")
