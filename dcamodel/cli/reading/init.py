"""`dcamodel init`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from cyclopts import Parameter

from dcamodel.base.errors import InputError
from dcamodel.base.files import save_text
from dcamodel.cli.options import IntervalOption, Quantity
from dcamodel.cli.output import EXIT_CHECK_FAILED, STANDARD_OUTPUT, JsonFlag, print_result, warn
from dcamodel.cli.progress import progress_on_stderr
from dcamodel.drafting.api import Watch, command_line, draft_scenario, watch_host
from dcamodel.drafting.sources import Sources
from dcamodel.spec.readings import MOST_PORTS
from dcamodel.traces.counters.notes import parse_interval

_PREEMPTS = (
    "--counters preempts every core once a second, isolated pollers too, which may itself cost "
    "packets; judge the loss from a run without it"
)

File = Annotated[Path | None, Parameter(allow_leading_hyphen=True)]
Files = Annotated[tuple[Path, ...], Parameter(consume_multiple=True)]


def init(
    folder: Annotated[Path | None, Parameter(name="--from")] = None,
    *,
    iface: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    seconds: str | None = None,
    save: Path | None = None,
    counters: bool = False,
    telemetry: Path | None = None,
    out: Annotated[Path, Parameter(allow_leading_hyphen=True)] = Path("scenario.toml"),
    stack: str | None = None,
    driver: str | None = None,
    root: Path | None = None,
    lscpu: File = None,
    cpu: str | None = None,
    ethtool: Files = (),
    xstats: Files = (),
    port: tuple[str, ...] = (),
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
        Repeat it for each port.
    seconds
        How long to watch, 10 by default. With files, the time between the two readings.
    save
        Keep the raw readings in this folder.
    counters
        Also record DDIO and memory counters, and check the scenario against them. Needs root.
        perf then interrupts every core once a second, which may cost a poller some packets.
    telemetry
        A DPDK application's telemetry socket, if it is not in the usual place.
    out
        The file to write, or - for standard output.
    stack
        Such as dpdk, kernel or xdp. By default, what the host shows, or else dpdk.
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
        The port to read, if those files have several; it may be repeated. By default, the busiest.
    ss
        Saved output of ss -tuanim: the sockets' backlog, drops, round trip and number.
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
    _pick_one("the NIC", iface=iface or None, ethtool=nic or None, **{"from": folder})
    for flag, given in (("save", save), ("counters", counters), ("telemetry", telemetry)):
        if given and not iface:
            raise InputError(f"--{flag} needs --iface, the port to watch")
    if seconds is not None and not (nic or iface):
        raise InputError("--seconds is the time to watch --iface, or between two saved readings")
    typed = {"cores": cores, "rx_ring": rx_ring, "packet_bytes": packet, "rate": rate}
    sources = Sources(
        root=root,
        lscpu=lscpu,
        cpu=cpu,
        stack=stack,
        driver=driver,
        ports=_listed(port),
        nic=nic,
        seconds=parse_interval(seconds, "--seconds"),
        capture=capture,
        sizes=sizes,
        queues=queues,
        sockets=ss,
        typed={key: text for key, text in typed.items() if text is not None},
        traces=trace,
        interval_s=parse_interval(interval),
    )
    if out != STANDARD_OUTPUT and out.is_file() and not force and not _may_overwrite(out):
        raise InputError(f"{out}: exists, and was left as it is; pass --force or another --out")
    if not out.parent.is_dir():
        raise InputError(f"{out}: {out.parent} is not a folder")
    with TemporaryDirectory(prefix="dcamodel-") as scratch:
        if iface:
            warn([_PREEMPTS] if counters else [])
            with progress_on_stderr() as progress:
                watch = Watch(_listed(iface), telemetry, counters, save, force)
                folder = watch_host(watch, sources, Path(scratch), progress)
        if save is not None:
            again = command_line("init", save)
            print(f"Kept the readings; read them again with: {again}", file=sys.stderr)
        if folder is not None:
            sources = sources.with_readings(folder)
        drafted = draft_scenario(sources, out, readings_stay=folder != Path(scratch))
    if out != STANDARD_OUTPUT:
        save_text(out, drafted.text)
    if json or out != STANDARD_OUTPUT:
        print_result(drafted, json)
    else:
        warn(drafted.warnings)
        print(drafted.text, end="")
        if drafted.check:
            print(drafted.check, file=sys.stderr)
    return EXIT_CHECK_FAILED if drafted.check and not drafted.check.passed else 0


def _listed(ports: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name.strip() for each in ports for name in each.split(",")))
    if len(names) > MOST_PORTS:
        raise InputError(f"init reads at most {MOST_PORTS} ports at once")
    return names


def _pick_one(what: str, **flags: object) -> None:
    if len(given := [f"--{flag}" for flag, value in flags.items() if value is not None]) > 1:
        raise InputError(f"{' and '.join(given)} each give {what}; pick one")


def _may_overwrite(out: Path) -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    print(f"{out} exists. Overwrite it? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
