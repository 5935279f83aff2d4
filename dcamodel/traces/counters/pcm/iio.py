"""pcm-iio, as text or CSV. Its values are bytes a second, whatever the delay, with no hit rates."""

import re
from collections.abc import Iterable, Iterator

from dcamodel.base.errors import InputError
from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.rows import Mark, gather, grouped, with_intervals
from dcamodel.traces.counters.samples import PortSample, Sample, SocketSample
from dcamodel.traces.text import cells

_DEFAULT_INTERVAL_S = 3.0
_WRITE, _READ = "ibwrite", "ibread"
_SOCKET = re.compile(r"\s*socket ?(\d{1,4})\s*", re.IGNORECASE)
_PART = re.compile(r'[|,;\t][ "]{0,40}part ?\d', re.IGNORECASE)

Row = tuple[str | None, PortSample]  # with its time stamp


def _keys(line: str) -> list[str]:
    return [key.removesuffix("bytes") for key in cells.header_keys(line)]


def recognises(line: str) -> bool:
    return "write" in line.lower() and {_WRITE, _READ} <= set(_keys(line))


def read(lines: Iterable[str], notes: LogNotes) -> Iterator[Sample]:
    for sample in with_intervals(map(_sample, gather(_rows(lines, notes), notes)), notes):
        if notes.interval_assumed:
            sample.interval_s = _DEFAULT_INTERVAL_S
        yield sample


def _sample(rows: dict[str, Row]) -> Sample:
    ports = {name: port for name, (_, port) in rows.items()}
    sample = Sample(None, timestamp=next(iter(rows.values()))[0], ports=ports)
    for number, own in sorted(grouped(ports.values(), lambda port: port.socket).items()):
        sample.sockets[number] = SocketSample(
            pcie_write_bytes_per_s=sum(port.write_bytes_per_s for port in own),
            pcie_read_bytes_per_s=sum(port.read_bytes_per_s for port in own),
        )
    return sample


def _rows(lines: Iterable[str], notes: LogNotes) -> Iterator[tuple[str, Row] | Mark]:
    delimiter, needed = ",", 0
    keys: list[str] = []
    titles: dict[str, str] = {}  # what text prints above a table, and CSV in each row
    for line in lines:
        if _SOCKET.fullmatch(line):
            titles["socket"] = line
        elif recognises(line):
            delimiter, keys = cells.find_delimiter(line), _keys(line)
            if "socket" in keys and "name" in keys:
                if "part" not in keys:  # before 202207 the header lacked it, but the rows did not
                    keys.insert(keys.index("name") + 1, "part")
                yield Mark.BOUNDARY
            elif delimiter == "|":
                if "socket" not in titles:
                    notes.warn("the first table has no Socket line above it; socket 0 is assumed")
                    titles["socket"] = "Socket0"
                stack = next(index for index, key in enumerate(keys) if key)
                titles["name"], keys[stack] = cells.split_row(line, "|")[stack], "part"
            else:
                raise InputError(f"line {notes.line}: a pcm-iio header without Socket and Name")
            needed = max(keys.index(key) for key in (_WRITE, _READ) if key in keys) + 1
        elif keys and _PART.search(line):
            values = cells.split_row(line, delimiter)
            cut = len(values) < needed + (not notes.line_ended and needed < len(keys))
            yield Mark.BAD_ROW if cut else _row(titles | dict(zip(keys, values, strict=False)))


def _row(row: dict[str, str]) -> tuple[str, Row] | Mark:
    socket = _SOCKET.fullmatch(row.get("socket", ""))
    written, read = cells.read_count(row.get(_WRITE, "")), cells.read_count(row.get(_READ, ""))
    if socket is None or written is None or read is None or not {"name", "part"} <= row.keys():
        return Mark.BAD_ROW
    timestamp = f"{row.get('date', '')} {row.get('time', '')}".strip() or None
    port = PortSample(int(socket[1]), written[0], read[0])
    return f"Socket{port.socket}/{row['name']}/{row['part']}", (timestamp, port)
