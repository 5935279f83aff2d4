"""`read_counters`: any counter log or NIC report, averaged."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from dcamodel.base.files import StrPath
from dcamodel.base.tables import Printable, format_table
from dcamodel.base.units import format_bytes, format_bytes_per_s, format_percent
from dcamodel.traces.counters.choices import parse_interval, parse_snc
from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.stream import read_samples
from dcamodel.traces.counters.summary import summarise
from dcamodel.traces.nic import ports as nic
from dcamodel.traces.nic.sizes import size_buckets, sizes_of
from dcamodel.traces.text.streams import open_lines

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


@dataclass(frozen=True)
class CounterLog(Printable):
    """A log's averages. Index it as its JSON: `log["sockets"]["0"]["write_hit"]`."""

    _summary: dict[str, Any]

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self._summary["warnings"])

    def __getitem__(self, key: str) -> Any:
        return self._summary[key]

    def to_dict(self) -> dict[str, Any]:
        return deepcopy(self._summary)

    def __str__(self) -> str:
        parts = _nic_parts if "rx_buckets" in self._summary else _log_parts
        return "\n".join(parts(self._summary))


def read_counters(
    path: StrPath, *, interval: float | str | None = None, snc: int | str | None = None
) -> CounterLog:
    """Read a log of PCM, perf or pqos, or the output of ethtool or DPDK's xstats.

    The tool and its layout are detected. `interval` is for a log that does not give it.
    """
    notes = LogNotes(parse_interval(interval), given_snc=parse_snc(snc))
    with open_lines(path, notes.warn) as lines:
        head = list(islice(lines, _HEAD_LINES))
        if nic.recognises(head):
            return CounterLog(_summarise_nic(nic.read_nic_report(chain(head, lines))))
        return CounterLog(summarise(read_samples(chain(head, lines), notes), notes))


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


def _nic_parts(summary: Mapping[str, Any]) -> Iterator[str]:
    yield f"{summary['format']} output, which has no hit rates; `dcamodel init` makes use of it"
    for key, title in (
        ("rx_ring", "RX ring"),
        ("rx_queues", "RX queues"),
        ("rx_packets", "Packets"),
    ):
        if summary[key]:
            yield f"{title}: {summary[key]}"
    if total := sum(summary["rx_buckets"].values()):
        yield "\n" + format_table(
            ["bucket", "packets", "share"],
            (
                [name, f"{packets:,}", format_percent(packets / total)]
                for name, packets in summary["rx_buckets"].items()
            ),
        )
    elif summary["packet_bytes"]:
        yield f"Mean packet: {next(iter(summary['packet_bytes']))} B"


def _log_parts(summary: Mapping[str, Any]) -> Iterator[str]:
    count, interval_s = summary["samples"], summary["interval_s"]
    length = f" of {interval_s:.3g} s" if interval_s else ""
    assumed = " (assumed; see --interval)" if summary["interval_assumed"] else ""
    yield f"{summary['format']}: {count:,} sample{'s' * (count != 1)}{length}{assumed}"
    yield from _table("socket", summary["sockets"].items())
    yield from _table("core", summary.get("cores", {}).items())
    ports = summary.get("ports", {}).items()
    yield from _table("port", (item for item in ports if any(item[1].values())))
    if "events" in summary and not summary["sockets"]:
        totals = ([event, f"{total:,.15g}"] for event, total in summary["events"].items())
        yield "\n" + format_table(["event", "total"], totals)
        yield "\nNone of these events counts device hits or memory traffic."


def _table(title: str, named_rows: Iterable[tuple[str, Mapping[str, Any]]]) -> Iterator[str]:
    rows = dict(named_rows)
    if keys := [key for key in _COLUMNS if any(row.get(key) is not None for row in rows.values())]:
        yield "\n" + format_table(
            [title, *(_COLUMNS[key][0] for key in keys)],
            ([name, *(_cell(row, key) for key in keys)] for name, row in rows.items()),
        )


def _cell(row: Mapping[str, Any], key: str) -> str:
    if row.get(key) is None:
        return "-"
    low, high = row.get("bounds", {}).get(key, (0, 0))
    bounds = f" ({100 * low:.1f}-{100 * high:.1f})" if high - low > _VISIBLE_UNCERTAINTY else ""
    return _COLUMNS[key][1](row[key]) + bounds
