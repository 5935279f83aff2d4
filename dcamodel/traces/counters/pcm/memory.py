"""pcm-memory, as text or CSV. Its values are already per second, in 10^6 bytes."""

import re
from collections.abc import Iterable, Iterator

from dcamodel.traces.counters.notes import DAMAGED, WRAPPED, LogNotes
from dcamodel.traces.counters.rows import Mark, gather, read_grouped, with_intervals
from dcamodel.traces.counters.samples import Sample, SocketSample
from dcamodel.traces.text import cells

_MEGABYTE = 1e6
_NOT_MEASURED = -1
_READ, _WRITE = "memreadmbs", "memwritembs"
_SOCKET_GROUP = re.compile(r"(?:skt|socket|node)(\d{1,4})")
_TEXT_VALUE = re.compile(
    r"(?:node|skt) {0,9}(\d{1,4}) +mem (read|write) {0,9}\(mb/s\) {0,9}: *(-?[\w.,+]*)( *-)?",
    re.IGNORECASE,
)


def recognises_csv(line: str) -> bool:
    return "mem" in line.lower() and _READ in cells.header_keys(line)


def recognises_text(line: str) -> bool:
    return _TEXT_VALUE.search(line) is not None


def _socket(read_mb: float | None, write_mb: float | None, notes: LogNotes) -> SocketSample:
    if read_mb is None or write_mb is None:
        notes.drop(WRAPPED)
        return SocketSample()
    if read_mb == write_mb == _NOT_MEASURED:
        read_mb = write_mb = 0.0  # which is screened as a dead counter
    return SocketSample(
        memory_read_bytes_per_s=read_mb * _MEGABYTE, memory_write_bytes_per_s=write_mb * _MEGABYTE
    )


def read_csv(lines: Iterable[str], notes: LogNotes) -> Iterator[Sample]:
    def samples() -> Iterator[Sample]:
        for timestamp, groups in read_grouped(lines, notes, recognises_csv, (_READ, _WRITE)):
            sockets = {
                int(match[1]): _socket(values.get(_READ), values.get(_WRITE), notes)
                for group, values in groups.items()
                if (match := _SOCKET_GROUP.fullmatch(group))
            }
            yield Sample(None, timestamp=timestamp, sockets=sockets)

    return with_intervals(samples(), notes)


def read_text(lines: Iterable[str], notes: LogNotes) -> Iterator[Sample]:
    for values in gather(_text_rows(lines, notes), notes):
        numbers = sorted({socket for socket, _ in values})
        if len(values) < 2 * len(numbers):
            notes.drop(DAMAGED)
            continue
        sockets = {n: _socket(values[n, "read"], values[n, "write"], notes) for n in numbers}
        yield Sample(notes.interval_or_default_s(), sockets=sockets)


def _text_rows(
    lines: Iterable[str], notes: LogNotes
) -> Iterator[tuple[tuple[int, str], float | None] | Mark]:
    begun = False  # a sample's frame has been printed, but none of its values
    for line in lines:
        lowered = line.lower()
        if "throughput" in lowered:  # the system's lines, which include persistent memory
            yield Mark.BOUNDARY
        elif "socket" in lowered and "|" in line:
            begun = True
        elif "mem read" in lowered or "mem write" in lowered:
            for socket, direction, number, frame in _TEXT_VALUE.findall(lowered):
                begun = False
                if frame or notes.line_ended or re.search(r"[.,]\d\d$", number):
                    yield (int(socket), direction), cells.read_decimal(number)
                else:
                    yield Mark.BAD_ROW
    if begun:
        yield Mark.BAD_ROW
