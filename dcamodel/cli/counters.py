"""`dcamodel counters`."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from dcamodel.cli.log_options import IntervalOption, SncOption, parse_interval, parse_snc
from dcamodel.cli.output import EXIT_BAD_INPUT, JsonFlag, print_error, print_json, print_table, warn
from dcamodel.spec.errors import InputError
from dcamodel.spec.units import format_bytes, format_bytes_per_s, format_percent
from dcamodel.traces import nic
from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.stream import read_samples
from dcamodel.traces.counters.summary import summarise
from dcamodel.traces.nic_sizes import size_buckets, sizes_of
from dcamodel.traces.streams import STANDARD_INPUT, display_name, open_lines

_HEAD_LINES = 12
# JSON key: the column's title, and how a value is shown.
_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "write_hit": ("write hit", format_percent),
    "full_write_hit": ("full-line write hit", format_percent),
    "read_hit": ("read hit", format_percent),
    "io_hit": ("I/O hit", format_percent),
    "pcie_write_bytes_per_s": ("device writes", format_bytes_per_s),
    "pcie_read_bytes_per_s": ("device reads", format_bytes_per_s),
    "write_bytes_per_s": ("device writes", format_bytes_per_s),
    "read_bytes_per_s": ("device reads", format_bytes_per_s),
    "memory_read_bytes_per_s": ("memory reads", format_bytes_per_s),
    "memory_write_bytes_per_s": ("memory writes", format_bytes_per_s),
    "ipc": ("IPC", "{:.2f}".format),
    "l2_hit": ("L2 hit", format_percent),
    "l3_hit": ("core L3 hit", format_percent),
    "l3_misses": ("L3 misses a sample", "{:,.0f}".format),
    "llc_occupancy_bytes": ("LLC held", format_bytes),
    "local_memory_bytes_per_s": ("local memory", format_bytes_per_s),
    "remote_memory_bytes_per_s": ("remote memory", format_bytes_per_s),
    "total_memory_bytes_per_s": ("all memory", format_bytes_per_s),
}
_VISIBLE_UNCERTAINTY = 0.001


def counters(
    *files: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    interval: IntervalOption = None,
    snc: SncOption = None,
    json: JsonFlag = False,
) -> int:
    """Read logs of pcm-pcie, pcm-memory, pcm, pcm-iio, pqos or perf stat, and average each.

    The tool and its layout are detected. ethtool's output and DPDK xstats are read too.

    Example: dcamodel counters pcie.csv memory.csv

    Parameters
    ----------
    files
        The logs, plain or gzip. `-`, the default, is standard input.
    """
    interval_s, clusters = parse_interval(interval), parse_snc(snc)
    several, status = len(files) > 1, 0
    for position, file in enumerate(files or [Path(STANDARD_INPUT)]):
        try:
            summary = _summarise_file(file, LogNotes(interval_s, given_snc=clusters))
        except InputError as error:  # the other logs are still worth reading
            print_error(error)
            status = EXIT_BAD_INPUT
            continue
        name = display_name(file)
        warn(f"{name}: {warning}" if several else warning for warning in summary["warnings"])
        if json:
            print_json(summary | {"file": name} if several else summary)
            continue
        if several:
            print("\n" * bool(position) + name)
        (_print_nic if "rx_buckets" in summary else _print_log)(summary)
    return status


def _summarise_file(file: Path, notes: LogNotes) -> dict[str, Any]:
    with open_lines(file, notes.warn) as lines:
        head = list(islice(lines, _HEAD_LINES))
        if nic.recognises(head):
            return _summarise_nic(nic.read_nic_report(chain(head, lines)))
        return summarise(read_samples(chain(head, lines), notes), notes)


def _summarise_nic(report: nic.NicReport) -> dict[str, Any]:
    counts = report.counters()
    traffic = report.traffic()
    sizes = sizes_of(counts, traffic).packets
    return {
        "format": report.format,
        "samples": max(1, report.readings),
        "sockets": {},
        "current": report.rings | report.channels,
        "rx_ring": report.rx_ring,
        "rx_queues": report.rx_queues,
        "rx_buckets": {name: bucket.packets for name, bucket in size_buckets(counts).items()},
        "packet_bytes": {str(size): packets for size, packets in sizes.items()},
        "rx_packets": traffic.packets if counts else None,
        "warnings": [*report.doubts(), *traffic.doubts],
    }


def _print_nic(summary: Mapping[str, Any]) -> None:
    print(f"{summary['format']} output, which has no hit rates; `dcamodel init` makes use of it")
    for key, title in (
        ("rx_ring", "RX ring"),
        ("rx_queues", "RX queues"),
        ("rx_packets", "Packets"),
    ):
        if summary[key]:
            print(f"{title}: {summary[key]}")
    if total := sum(summary["rx_buckets"].values()):
        print()
        print_table(
            ["bucket", "packets", "share"],
            (
                [name, f"{packets:,}", format_percent(packets / total)]
                for name, packets in summary["rx_buckets"].items()
            ),
        )
    elif summary["packet_bytes"]:
        print(f"Mean packet: {next(iter(summary['packet_bytes']))} B")


def _print_log(summary: Mapping[str, Any]) -> None:
    count, interval_s = summary["samples"], summary["interval_s"]
    length = f" of {interval_s:.3g} s" if interval_s else ""
    assumed = " (assumed; see --interval)" if summary["interval_assumed"] else ""
    print(f"{summary['format']}: {count:,} sample{'s' * (count != 1)}{length}{assumed}")
    _print_rows("socket", summary["sockets"].items())
    _print_rows("core", summary.get("cores", {}).items())
    _print_rows(
        "port", (item for item in summary.get("ports", {}).items() if any(item[1].values()))
    )
    if "events" in summary and not summary["sockets"]:
        print()
        print_table(["event", "total"], ([e, f"{n:,.15g}"] for e, n in summary["events"].items()))
        print("\nNone of these events counts device hits or memory traffic.")


def _print_rows(title: str, named_rows: Iterable[tuple[str, Mapping[str, Any]]]) -> None:
    rows = dict(named_rows)
    keys = [key for key in _COLUMNS if any(row.get(key) is not None for row in rows.values())]
    if keys:
        print()
        print_table(
            [title, *(_COLUMNS[key][0] for key in keys)],
            ([name, *(_cell(row, key) for key in keys)] for name, row in rows.items()),
        )


def _cell(row: Mapping[str, Any], key: str) -> str:
    if row.get(key) is None:
        return "-"
    low, high = row.get("bounds", {}).get(key, (0, 0))
    bounds = f" ({100 * low:.1f}-{100 * high:.1f})" if high - low > _VISIBLE_UNCERTAINTY else ""
    return _COLUMNS[key][1](row[key]) + bounds
