"""`dcamodel init`."""

import shlex
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from dcamodel.base.errors import InputError, located
from dcamodel.base.files import atomic_write
from dcamodel.cli import init_host
from dcamodel.cli.init_sources import Sources, make_draft, read_machine
from dcamodel.cli.log_options import IntervalOption
from dcamodel.cli.options import Quantity
from dcamodel.cli.output import EXIT_CHECK_FAILED, JsonFlag, print_json, warn
from dcamodel.drafting.entries import Draft
from dcamodel.drafting.workload import Stack
from dcamodel.host.counters.recording import LEAST_SECONDS
from dcamodel.host.inspect.survey import Survey
from dcamodel.traces.counters.choices import parse_interval
from dcamodel.traces.text.streams import ignore

if TYPE_CHECKING:
    from dcamodel.compare.validation.comparison import Comparison

_STANDARD_OUTPUT = Path("-")
_WATCH_S = 10.0

File = Annotated[Path | None, Parameter(allow_leading_hyphen=True)]
Files = Annotated[tuple[Path, ...], Parameter(consume_multiple=True)]


def init(
    folder: Annotated[Path | None, Parameter(name="--from")] = None,
    *,
    iface: str | None = None,
    seconds: str | None = None,
    save: Path | None = None,
    counters: bool = False,
    telemetry: Path | None = None,
    out: Annotated[Path, Parameter(allow_leading_hyphen=True)] = Path("scenario.toml"),
    stack: Stack | None = None,
    driver: str | None = None,
    root: Path | None = None,
    lscpu: File = None,
    cpu: str | None = None,
    ethtool: Files = (),
    xstats: Files = (),
    port: str | None = None,
    ss: File = None,
    trace: Files = (),
    interval: IntervalOption = None,
    capture: File = None,
    sizes: File = None,
    queues: File = None,
    cores: Quantity = None,
    rx_ring: Quantity = None,
    packet: Quantity = None,
    rate: Quantity = None,
    force: bool = False,
    json: JsonFlag = False,
) -> int:
    """Write a commented scenario from a running host, or from files. Needs no root.

    Each value is marked as read or assumed. Nothing on the host is changed.

    Example: dcamodel init --iface eth0

    Parameters
    ----------
    folder
        Readings that --save kept, perhaps on another machine.
    iface
        Watch this port: an interface, or a DPDK port's PCI address, name or number.
    seconds
        How long to watch, 10 by default. With files, the time between the two readings.
    save
        Keep the raw readings in this folder.
    counters
        Also record DDIO and memory counters, and check the scenario against them. Needs root.
    telemetry
        A DPDK application's telemetry socket, if it is not in the usual place.
    out
        The file to write, or - for standard output.
    stack
        By default, what the host or the counters show, or else dpdk.
    driver
        The NIC's driver, if neither the host nor the counters' names show it.
    root
        Stands for / in every host path.
    lscpu
        Saved output of lscpu, best followed by that of lscpu -C.
    cpu
        A preset, or a CPU's name.
    ethtool
        Saved output of ethtool -i, -g, -l and -S. Two readings of -S are subtracted.
    xstats
        DPDK's statistics, as telemetry's JSON or testpmd's text. Two readings are subtracted.
    port
        The port to read, if those files have several. By default, the busiest.
    ss
        Saved output of ss -tuan, for the sockets' backlog.
    trace
        Logs of pcm-pcie, pcm-iio or perf, for the rate.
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
        Overwrite the file, and saved readings, without asking.
    """
    nic = (*ethtool, *xstats)
    _pick_one("the packet sizes", capture=capture, sizes=sizes, packet=packet)
    _pick_one("the CPU", root=None if iface else root, lscpu=lscpu, cpu=cpu)
    _pick_one("the NIC", iface=iface, ethtool=nic or None, **{"from": folder})
    for flag, given in (("save", save), ("counters", counters), ("telemetry", telemetry)):
        if given and iface is None:
            raise InputError(f"--{flag} needs --iface, the port to watch")
    if seconds is not None and not (nic or iface):
        raise InputError("--seconds is the time to watch --iface, or between two saved readings")
    sources = Sources(
        root=root,
        lscpu=lscpu,
        cpu=cpu,
        stack=stack,
        driver=driver,
        port=port,
        nic=nic,
        seconds=parse_interval(seconds, "--seconds"),
        capture=capture,
        sizes=sizes,
        queues=queues,
        sockets=ss,
        typed={"cores": cores, "rx_ring": rx_ring, "packet_bytes": packet, "rate": rate},
    )
    if out != _STANDARD_OUTPUT and out.is_file() and not force and not _may_overwrite(out):
        raise InputError(f"{out}: exists, and was left as it is; pass --force or another --out")
    if not out.parent.is_dir():
        raise InputError(f"{out}: {out.parent} is not a folder")
    warnings: list[str] = []
    with ExitStack() as scratch:
        if iface is not None:
            taken = Path(scratch.enter_context(TemporaryDirectory(prefix="dcamodel-")))
            survey = Survey(root or Path("/"), iface, telemetry)
            folder = _watch(survey, sources, taken, save, counters, force)
        if folder is not None:
            sources = sources.with_readings(folder)
        draft = make_draft(sources, warnings.append)
        check = _use_logs(draft, sources, trace, parse_interval(interval), warnings)
    draft.scenario()
    warn(warnings)
    logs = (*trace, *(sources.recorded if save or iface is None else ()))
    _deliver(draft, out, check, _next_command(out, check, logs), json, warnings)
    return EXIT_CHECK_FAILED if check and not check.passed else 0


def _pick_one(what: str, **flags: object) -> None:
    if len(given := [f"--{flag}" for flag, value in flags.items() if value is not None]) > 1:
        raise InputError(f"{' and '.join(given)} each give {what}; pick one")


def _watch(
    survey: Survey, sources: Sources, taken: Path, save: Path | None, counters: bool, force: bool
) -> Path:
    """Returns the folder that holds the readings. What can be refused is, before the wait."""
    seconds = sources.seconds or _WATCH_S
    if counters and seconds < LEAST_SECONDS:
        raise InputError(f"--counters needs --seconds of at least {LEAST_SECONDS:g}")
    if save is not None:
        init_host.prepare_to_save(save, force)
    elif sources.lscpu is None:
        read_machine(sources, ignore)
    with located(survey.name):
        init_host.watch(survey, sources.root, taken, seconds, counters)
    if save is not None:
        init_host.save(taken, save)
        print(f"Kept the readings; read them again with: {_command('init', save)}", file=sys.stderr)
    return save or taken


def _use_logs(
    draft: Draft,
    sources: Sources,
    trace: tuple[Path, ...],
    interval_s: float | None,
    warnings: list[str],
) -> "Comparison | None":
    if not trace and not sources.recorded:
        return None
    from dcamodel.cli import init_logs  # loads the model

    if trace and draft.workload["rate"].origin == "assumed":
        init_logs.add_rate(draft, trace, interval_s, warnings.append)
    elif trace:
        warnings.append(f"--trace gives no rate, as it came from {draft.workload['rate'].note}")
    return init_logs.check(draft, sources.recorded, warnings.append)


def _may_overwrite(out: Path) -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    print(f"{out} exists. Overwrite it? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _command(*words: str | Path) -> str:
    """Quoted for the shell, and with no path that would pass for a flag."""
    safe = (f"./{w}" if isinstance(w, Path) and str(w).startswith("-") else str(w) for w in words)
    return shlex.join(["dcamodel", *safe])


def _next_command(out: Path, check: "Comparison | None", logs: tuple[Path, ...]) -> str:
    if logs and not (check and check.passed):
        return _command("calibrate" if check else "validate", out, "--trace", *logs)
    return _command("recommend", out)


def _deliver(
    draft: Draft,
    out: Path,
    check: "Comparison | None",
    command: str,
    json: bool,
    warnings: list[str],
) -> None:
    to_file = out != _STANDARD_OUTPUT
    if to_file:
        with atomic_write(out) as file:
            file.write(draft.text().encode())
    entries = {key: entry for key, entry in draft.entries().items() if entry.active}
    if json:
        values = {
            key: {"value": entry.value, "origin": entry.origin, "note": entry.note}
            for key, entry in entries.items()
        }
        more = {"check": check and check.to_dict(), "next": command if to_file else None}
        print_json({"file": str(out), "values": values, "warnings": warnings, **more})
        return
    if to_file:
        print(f"Wrote {out}.")
        for origin in ("read", "assumed"):
            names = [key for key, entry in draft.entries().items() if entry.origin == origin]
            print(f"{origin.capitalize()}: {', '.join(names) or 'nothing'}")
    else:
        print(draft.text(), end="")
    if check is not None:
        with redirect_stdout(sys.stdout if to_file else sys.stderr):
            print()
            print(check)
            print()
    if to_file:
        print(f"Check the assumed values, then run: {command}")
