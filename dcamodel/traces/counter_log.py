"""`read_counters`: any counter log or NIC report, averaged."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from dcamodel.base.document import Block, Document, Reported, Table
from dcamodel.base.files import StrPath
from dcamodel.base.units import format_bytes, format_bytes_per_s, format_percent
from dcamodel.traces.counters.notes import LogNotes, parse_interval, parse_snc
from dcamodel.traces.counters.stream import read_samples
from dcamodel.traces.counters.totals import summarise
from dcamodel.traces.nic import ports
from dcamodel.traces.nic.traffic import size_buckets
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
class CounterLog(Reported):
    """A log's averages. Index it as its JSON: `log["sockets"]["0"]["write_hit"]`."""

    _summary: dict[str, Any]

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self._summary["warnings"])

    def __getitem__(self, key: str) -> Any:
        return self._summary[key]

    def to_dict(self) -> dict[str, Any]:
        return deepcopy(self._summary)

    def document(self) -> Document:
        return (_nic_blocks if "rx_buckets" in self._summary else _log_blocks)(self._summary)


def read_counters(
    path: StrPath, *, interval: float | str | None = None, snc: int | str | None = None
) -> CounterLog:
    """Read a log of PCM, perf or pqos, or the output of ethtool or DPDK's xstats.

    The tool and its layout are detected. `interval` is for a log that does not give it.
    """
    notes = LogNotes(parse_interval(interval), given_snc=parse_snc(snc))
    with open_lines(path, notes.warn) as lines:
        head = list(islice(lines, _HEAD_LINES))
        if ports.recognises(head):
            outputs = ports.NicOutputs()
            outputs.read(chain(head, lines))
            return CounterLog(_summarise_nic(outputs.report()))
        return CounterLog(summarise(read_samples(chain(head, lines), notes), notes))


def _summarise_nic(report: ports.NicReport) -> dict[str, Any]:
    counts, traffic = report.counters, report.traffic
    return {
        "format": report.tool.lower(),
        "samples": max(1, report.readings),
        "sockets": {},
        "current": report.current,
        "rx_ring": report.rx_ring,
        "rx_queues": report.rx_queues,
        "rx_buckets": {name: bucket.packets for name, bucket in size_buckets(counts).items()},
        "packet_bytes": {str(size): packets for size, packets in traffic.sizes.items()},
        "rx_packets": traffic.packets if counts else None,
        "warnings": [*report.doubts, *traffic.doubts],
    }


def _nic_blocks(summary: Mapping[str, Any]) -> Iterator[Block]:
    yield f"{summary['format']} output, which has no hit rates; `dcamodel init` makes use of it"
    titles = {"rx_ring": "RX ring", "rx_queues": "RX queues", "rx_packets": "Packets"}
    yield "\n".join(f"{title}: {summary[key]}" for key, title in titles.items() if summary[key])
    buckets = summary["rx_buckets"]
    if total := sum(buckets.values()):
        rows = [[name, f"{n:,}", format_percent(n / total)] for name, n in buckets.items()]
        yield Table(["bucket", "packets", "share"], rows)
    elif summary["packet_bytes"]:
        yield f"Mean packet: {next(iter(summary['packet_bytes']))} B"


def _log_blocks(summary: Mapping[str, Any]) -> Iterator[Block]:
    count, interval_s = summary["samples"], summary["interval_s"]
    length = f" of {interval_s:.3g} s" if interval_s else ""
    assumed = " (assumed; see --interval)" if summary["interval_assumed"] else ""
    yield f"{summary['format']}: {count:,} sample{'' if count == 1 else 's'}{length}{assumed}"
    yield _table("socket", summary["sockets"])
    yield _table("core", summary.get("cores", {}))
    busy = {name: row for name, row in summary.get("ports", {}).items() if any(row.values())}
    yield _table("port", busy)
    if "events" in summary and not summary["sockets"]:
        totals = [[event, f"{total:,.15g}"] for event, total in summary["events"].items()]
        yield Table(["event", "total"], totals)
        yield "None of these events counts device hits or memory traffic."


def _table(title: str, rows: Mapping[str, Mapping[str, Any]]) -> Table:
    keys = [key for key in _COLUMNS if any(row.get(key) is not None for row in rows.values())]
    cells = [[name, *(_cell(row, key) for key in keys)] for name, row in rows.items()]
    return Table([title, *(_COLUMNS[key][0] for key in keys)], cells if keys else [])


def _cell(row: Mapping[str, Any], key: str) -> str:
    if row.get(key) is None:
        return "-"
    low, high = row.get("bounds", {}).get(key, (0, 0))
    bounds = f" ({100 * low:.1f}-{100 * high:.1f})" if high - low > _VISIBLE_UNCERTAINTY else ""
    return _COLUMNS[key][1](row[key]) + bounds
