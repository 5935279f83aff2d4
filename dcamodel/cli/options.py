"""The flags that several commands share, above all those that describe a scenario."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.record import Record
from dcamodel.spec.scenario import Scenario
from dcamodel.traces.scenario_file import load, value_from_text

# Quantities are taken as text, so that units work and a leading minus gets a proper error.
Quantity = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
TraceOption = Annotated[
    tuple[Path, ...],
    Parameter(
        consume_multiple=True,
        help="Logs of pcm-pcie -e, pcm-memory, pcm, pcm-iio or perf. --trace=- is standard input.",
    ),
]
IntervalOption = Annotated[
    str | None,
    Parameter(help="The time between samples, such as 2s, for a log that does not give it."),
]
SocketOption = Annotated[
    int | None, Parameter(help="The socket to read. By default, the one with the most I/O.")
]
SncOption = Annotated[
    str | None,
    Parameter(help="Sub-NUMA clusters in a socket, for a perf log that counts by node or by CPU."),
]
SamplesOption = Annotated[
    str | None,
    Parameter(help="The samples to use, from 1: 5..30, 5.. or all. By default, the steady part."),
]


def _check_picture(_: object, path: Path | None) -> None:
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError("Name a .png, .svg or .pdf file.")


def _check_page(_: object, path: Path | None) -> None:
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise ValueError("Name an .html file.")


_PLOT_HELP = "Also draw a picture: a .png, .svg or .pdf file."
_REPORT_HELP = "Also write one self-contained .html page, to attach to a change review."
PlotFlag = Annotated[Path | None, Parameter(help=_PLOT_HELP, validator=_check_picture)]
ReportFlag = Annotated[Path | None, Parameter(help=_REPORT_HELP, validator=_check_page)]


@Parameter(name="*", group="Scenario")
class ScenarioFlags(Record, kw_only=True):
    """Scenario keys as flags.

    Parameters
    ----------
    cpu
        A preset, or a CPU's name as lscpu prints it.
    cores
        A count, or a CPU list such as 2-5.
    rx_ring
        RX descriptors for each core.
    packet
        Bytes, imix, a mix such as 64:7,1500:1, or a capture's path.
    rate
        Such as 100Gbps or 8.2Mpps.
    touch
        none, header, all, or a number of leading lines.
    stack
        dpdk, xdp, af_xdp, kernel or rdma.
    driver
        mlx5, ice, i40e, ixgbe or bnxt.
    ddio_ways
        0 turns DDIO off.
    sweeper
        What if consumed buffers were dropped without a write-back?
    dma
        What if DDIO were off?
    ideal_ddio
        What if packets had an endless cache of their own?
    set
        Any scenario key, as in --set mode=receive or --set queues.rx=200. May be repeated.
    calibration
        A file from dcamodel calibrate.
    """

    cpu: str | None = None
    cores: Quantity = None
    rx_ring: Quantity = None
    packet: Quantity = None
    rate: Quantity = None
    touch: Quantity = None
    stack: str | None = None
    driver: str | None = None
    ddio_ways: Quantity = None
    sweeper: bool = False
    dma: bool = False
    ideal_ddio: bool = False
    set: tuple[str, ...] = ()
    calibration: Path | None = None

    def scenario(self, file: Path | None) -> Scenario:
        """The file's scenario with the flags on top, or one from the flags alone."""
        changes = self._changes()
        if file is None:
            if "preset" not in changes:
                raise InputError(
                    "give a scenario file, or --cpu, --cores, --rx-ring, --packet and --rate"
                )
            scenario = written = Scenario.build(str(changes.pop("preset")), **changes)
        else:
            scenario = written = load(file)
            with located(file):
                scenario = scenario.replace(changes) if changes else scenario
        if self.calibration is None:
            return scenario
        from dcamodel.spec.calibration import load_calibration  # loads msgspec

        # An older calibration does not say which rings it saw, so they are taken to be these.
        calibrated = load_calibration(self.calibration).made_in([written]).apply(scenario)
        return calibrated.replace(changes)  # what was typed outranks what was fitted

    def _changes(self) -> dict[str, object]:
        if self.dma and (self.ideal_ddio or self.ddio_ways):
            raise InputError("--dma turns DDIO off, so it excludes --ideal-ddio and --ddio-ways")
        flags = {
            "preset": self.cpu,
            "cores": self.cores,
            "rx_ring": self.rx_ring,
            "packet_bytes": self.packet,
            "rate": self.rate,
            "touch": self.touch,
            "stack": self.stack,
            "driver": self.driver,
            "ddio_ways": "0" if self.dma else self.ddio_ways,
            "sweeper": "true" if self.sweeper else None,
            "ideal_ddio": "true" if self.ideal_ddio else None,
        } | dict(split_assignment("--set", text) for text in self.set)
        return {key: key_value(key, text) for key, text in flags.items() if text is not None}


@Parameter(name="*", group="Goals")
class GoalFlags(Record, kw_only=True):
    """What a setting must meet, and what may change. The fields are arguments of `recommend`.

    Parameters
    ----------
    budget
        For memory reads plus writes, such as 1GB/s.
    write_budget
        For memory writes alone.
    max_share
        The most of the LLC that DDIO may have, such as 40%.
    stall
        A pause of the cores that the ring must ride out, such as 1ms.
    stall_every
        How often that pause comes, which turns its losses into a drop rate.
    max_drop
        The largest share of packets that may be lost, such as 0.1%.
    max_p99
        The longest 99th percentile of latency, such as 200us.
    workload
        Whose ring to tune, in a mix. By default, the busiest workload's.
    only
        The knobs that may change, such as rx_ring,tx_ring. By default, all but block_bytes.
    keep
        Knobs to leave alone, such as ddio_ways or router.rx_ring.
    """

    budget: Quantity = None
    write_budget: Quantity = None
    max_share: Quantity = None
    stall: Quantity = None
    stall_every: Quantity = None
    max_drop: Quantity = None
    max_p99: Quantity = None
    workload: str | None = None
    only: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()


def split_assignment(flag: str, text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals and value.strip()):
        raise InputError(f"{flag}: expected KEY=VALUE, got {shown(text)}")
    return key.strip(), value.strip()


def key_value(key: str, text: str) -> object:
    """A key's value as typed on the command line, in the form that a file would give."""
    with located(key):
        return value_from_text(key, text, Path())
