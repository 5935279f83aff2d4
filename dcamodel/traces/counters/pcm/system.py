"""pcm and pcm-memory, as text or as the CSV that names each column's socket in a row above it.

pcm's READ and WRITE are GB per interval, and its CSV gives misses in millions. pcm-memory's values
are already per second, in 10^6 bytes.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from dcamodel.base.errors import InputError
from dcamodel.traces.counters.notes import DAMAGED, WRAPPED, LogNotes
from dcamodel.traces.counters.rows import Mark, Values, gather, is_whole, with_intervals
from dcamodel.traces.counters.samples import (
    MEMORY_TRAFFIC,
    CoreSample,
    Sample,
    SocketSample,
    scaled,
)
from dcamodel.traces.text import cells

_ASSUMED = "the log does not give its interval, so pcm's default of 1 s is assumed; see --interval"
_UNKNOWN = "the log's interval is not 1 s and is not given, so it has no rates; pass --interval"
_TSC_HZ = (1.4e9, 4.3e9)  # the nominal frequencies that Xeons have
_GIGABYTE, _MILLION, _KIB = 1e9, 1e6, 1024

_TICKS = "timeticks"
_WANTED = ("ipc", "l2hit", "l3hit", "l2miss", "l3miss", "l3occ", "read", "write", _TICKS)
_SOCKET = re.compile(r"(?:socket|skt)(\d{1,4})")
_CORE = re.compile(r"core(\d{1,5})(?:socket\d{1,4})?")
_TEXT_ROW = re.compile(r"\s*(\d{1,5}|skt|total) +(\d{1,4}|\*) ", re.IGNORECASE)
_TEXT_TICKS = re.compile(r"Time \(TSC\): *(\d+ ?[KMGT]?) ?ticks")
_CSV_ROW = re.compile(r'[\s",;]*-?\d')

_MEGABYTE = 1e6
_NOT_MEASURED = -1
_READ, _WRITE = "memreadmbs", "memwritembs"
_MEMORY_SOCKET = re.compile(r"(?:skt|socket|node)(\d{1,4})")
_MEMORY_VALUE = re.compile(
    r"(?:node|skt) {0,9}(\d{1,4}) +mem (read|write) {0,9}\(mb/s\) {0,9}: *(-?[\w.,+]*)( *-)?",
    re.IGNORECASE,
)

_Columns = dict[tuple[str, str], int]  # positions, by group and name


def recognises_csv(line: str) -> bool:
    keys = cells.header_keys(line) if "ipc" in line.lower() and "|" not in line else []
    return "ipc" in keys and not {"exec", "freq", "util", "l3miss", "l2miss"}.isdisjoint(keys)


def recognises_text(line: str) -> bool:
    return "|" in line and cells.header_keys(line)[0] in ("coreskt", "memgb")


def read_csv(lines: Iterable[str], notes: LogNotes) -> Iterator[Sample]:
    rows = _csv_rows(lines, notes, recognises_csv, _WANTED)
    samples = (_sample(timestamp, groups, _MILLION, notes) for timestamp, groups in rows)
    for sample in with_intervals(samples, notes):
        yield _per_second(sample, None if notes.interval_assumed else sample.interval_s, notes)


def read_text(lines: Iterable[str], notes: LogNotes) -> Iterator[Sample]:
    for rows in gather(_text_rows(lines), notes):
        groups: dict[str, Values] = {}
        for (_, group), values in rows.items():
            groups.setdefault(group, {}).update(values)
        yield _per_second(_sample(None, groups, 1.0, notes), notes.stated_interval_s, notes)


def _csv_rows(
    lines: Iterable[str],
    notes: LogNotes,
    is_names_row: Callable[[str], bool],
    wanted: Collection[str],
) -> Iterator[tuple[str | None, dict[str, Values]]]:
    """Each row's time stamp, and its `wanted` columns by their group."""
    above, delimiter = "", ","
    names: list[str] = []
    columns: _Columns = {}
    before: list[str] = []
    for line in lines:
        if names and _CSV_ROW.match(line):
            values = cells.split_row(line, delimiter)
            if not is_whole(values, len(names), before, notes):
                notes.drop(DAMAGED)
                continue
            before = values
            groups: dict[str, Values] = defaultdict(dict)
            for (group, name), index in columns.items():
                groups[group][name] = cells.read_log_decimal(values[index], delimiter)
            clock = (values[names.index(name)] for name in ("date", "time") if name in names)
            yield " ".join(clock) or None, groups
        elif is_names_row(line):
            delimiter, names = cells.find_delimiter(line), cells.trimmed(cells.header_keys(line))
            columns = _columns(cells.split_row(above, delimiter), names, wanted)
            if not any(re.match("system|socket|skt|core", group) for group, _ in columns):
                raise InputError(
                    f"line {notes.line}: the header row above this one is missing; "
                    "it says which socket each column belongs to"
                )
        elif not cells.is_blank(line):
            above = line


def _columns(above: list[str], names: list[str], wanted: Collection[str]) -> _Columns:
    columns: _Columns = {}
    group = ""
    for index, name in enumerate(names):
        if index < len(above) and above[index]:  # old releases name a group only once
            group = cells.column_key(above[index])
        if name in wanted:
            columns.setdefault((group, name), index)
    return columns


def _per_second(sample: Sample, known_interval_s: float | None, notes: LogNotes) -> Sample:
    sample.interval_s = interval_s = known_interval_s or _interval_from_ticks(sample.ticks, notes)
    for socket in filter(None, (*sample.sockets.values(), sample.system)):
        for name in MEMORY_TRAFFIC:
            setattr(socket, name, interval_s and scaled(getattr(socket, name), 1 / interval_s))
    return sample


def _interval_from_ticks(ticks: float | None, notes: LogNotes) -> float | None:
    if ticks and ticks > _MILLION and notes.nominal_hz:
        notes.interval_assumed = False
        return ticks / notes.nominal_hz
    if ticks and not _TSC_HZ[0] <= ticks <= _TSC_HZ[1]:
        notes.warn(_UNKNOWN)
        return None
    notes.warn(_ASSUMED)
    return notes.interval_or_default_s()


def _text_rows(lines: Iterable[str]) -> Iterator[tuple[tuple[str, str], Values] | Mark]:
    """Rows by (table, group), with the groups named as in the CSV."""
    table = ""
    keys: list[str] = []
    for line in lines:
        if (start := _TEXT_ROW.match(line)) and table:
            values = cells.split_text_row(line[start.end() :])
            needed = max((index for index, key in enumerate(keys, 1) if key in _WANTED), default=0)
            # A row must go beyond the last column that is read, or its last digits may be lost.
            if len(values) < min(needed + 1, len(keys)):
                yield Mark.BAD_ROW
                continue
            first, socket = start[1].lower(), start[2]
            named = {"skt": f"socket{socket}", "total": "system"}
            row = {
                key: _text_number(key, value)
                for key, value in zip(keys, values, strict=False)
                if key in _WANTED
            }
            yield (table, named.get(first, f"core{first}socket{socket}")), row
        elif "|" in line:
            title, *names = cells.header_keys(line)
            keys = [key for key in names if key]
            table = "cores" if title == "coreskt" else "memory" if "read" in keys else ""
            if table == "cores":
                yield Mark.BOUNDARY
        elif ticks := _TEXT_TICKS.search(line):
            table = ""
            count = cells.read_count(ticks[1])
            # Half the slack, because the suffix truncates.
            yield ("clock", "clock"), {_TICKS: count[0] + count[1] / 2 if count else None}


def _text_number(key: str, cell: str) -> float | None:
    if key in ("l2miss", "l3miss"):
        count = cells.read_count(cell)
        return count[0] if count else None
    return cells.read_decimal(cell)


def _sample(time: str | None, groups: dict[str, Values], unit: float, notes: LogNotes) -> Sample:
    """A sample whose memory traffic is still per interval. `unit` is that of its counts."""
    ticks = next((values[_TICKS] for values in groups.values() if _TICKS in values), None)
    sample = Sample(None, timestamp=time, ticks=scaled(ticks, unit))
    for group, values in groups.items():
        if (values.get("ipc") or 0) < 0:
            notes.drop("dropped dead counters, which pcm marks with an IPC of -1")
            values = {}
        core = CoreSample(
            ipc=values.get("ipc"),
            l2_hit=values.get("l2hit"),
            l3_hit=values.get("l3hit"),
            l2_misses=scaled(values.get("l2miss"), unit),
            l3_misses=scaled(values.get("l3miss"), unit),
            llc_occupancy_bytes=scaled(values.get("l3occ"), _KIB),
        )
        if match := _CORE.fullmatch(group):
            sample.cores[match[1]] = core
            continue
        socket = SocketSample(
            memory_read_bytes_per_s=scaled(values.get("read"), _GIGABYTE),
            memory_write_bytes_per_s=scaled(values.get("write"), _GIGABYTE),
            all_cores=core,
        )
        if match := _SOCKET.fullmatch(group):
            sample.sockets[int(match[1])] = socket
        elif group == "system":
            sample.system = socket
    if sample.system and not sample.sockets:
        notes.sum_of_sockets()
        sample.sockets[0], sample.system = sample.system, None
    return sample


def recognises_memory_csv(line: str) -> bool:
    return "mem" in line.lower() and _READ in cells.header_keys(line)


def recognises_memory_text(line: str) -> bool:
    return _MEMORY_VALUE.search(line) is not None


def read_memory_csv(lines: Iterable[str], notes: LogNotes) -> Iterator[Sample]:
    rows = _csv_rows(lines, notes, recognises_memory_csv, (_READ, _WRITE))
    return with_intervals((_memory_sample(time, groups, notes) for time, groups in rows), notes)


def read_memory_text(lines: Iterable[str], notes: LogNotes) -> Iterator[Sample]:
    for values in gather(_memory_rows(lines, notes), notes):
        numbers = sorted({socket for socket, _ in values})
        if len(values) < 2 * len(numbers):
            notes.drop(DAMAGED)
            continue
        sockets = {n: _memory_socket(values[n, "read"], values[n, "write"], notes) for n in numbers}
        yield Sample(notes.interval_or_default_s(), sockets=sockets)


def _memory_rows(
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
            for socket, direction, number, frame in _MEMORY_VALUE.findall(lowered):
                begun = False
                if frame or notes.line_ended or re.search(r"[.,]\d\d$", number):
                    yield (int(socket), direction), cells.read_decimal(number)
                else:
                    yield Mark.BAD_ROW
    if begun:
        yield Mark.BAD_ROW


def _memory_sample(time: str | None, groups: dict[str, Values], notes: LogNotes) -> Sample:
    sockets = {
        int(match[1]): _memory_socket(values.get(_READ), values.get(_WRITE), notes)
        for group, values in groups.items()
        if (match := _MEMORY_SOCKET.fullmatch(group))
    }
    return Sample(None, timestamp=time, sockets=sockets)


def _memory_socket(read_mb: float | None, write_mb: float | None, notes: LogNotes) -> SocketSample:
    if read_mb is None or write_mb is None:
        notes.drop(WRAPPED)
        return SocketSample()
    if read_mb == write_mb == _NOT_MEASURED:
        read_mb = write_mb = 0.0  # which is screened as a dead counter
    return SocketSample(
        memory_read_bytes_per_s=read_mb * _MEGABYTE, memory_write_bytes_per_s=write_mb * _MEGABYTE
    )
