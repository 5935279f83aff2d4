"""`perf stat`. Its values are per interval, and already scaled for multiplexing."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from dcamodel.traces import cells
from dcamodel.traces.counters import perf_events, perf_lines
from dcamodel.traces.counters.notes import ALL_SOCKETS, WRAPPED, LogNotes
from dcamodel.traces.counters.perf_lines import WHOLE_SYSTEM, Reading
from dcamodel.traces.counters.rows import Mark, gather
from dcamodel.traces.counters.samples import Sample

NOT_COUNTED = "dropped dead counters, which perf marks <not counted> or <not supported>"
_VALUE_LIMIT = 2.0**47  # half of a 48-bit counter's range
_ELAPSED = "seconds time elapsed"
_DURATION_EVENT = "duration_time"
_TEXT_HEADER = re.compile(r"#\s+time\s.*\sevents|\s*Performance counter stats for")
_SOCKET = re.compile(r"[SN](\d{1,4})(?:-|$)")

LineReader = Callable[[str], Reading | None]
Key = tuple[str, str, int]  # the scope, the event, and which of the rows with both this is


def _reader_for(line: str) -> LineReader | None:
    if '"counter-value"' in line:
        return perf_lines.read_json_line
    if _TEXT_HEADER.match(line):
        return perf_lines.read_text_line
    for delimiter in ";\t|,":
        if delimiter in line and perf_lines.read_csv_line(line, delimiter):
            return partial(perf_lines.read_csv_line, delimiter=delimiter)
    # Text with its header left out is known by its time stamp or by an event.
    reading = perf_lines.read_text_line(line)
    if reading and (reading.time_s is not None or perf_events.meaning_of(reading.event)):
        return perf_lines.read_text_line
    return None


def recognises(line: str) -> bool:
    return _reader_for(line) is not None


def read(lines: Iterable[str], notes: LogNotes) -> Iterator[Sample]:
    sockets_by_cpu: dict[str, int] = {}
    for rows in gather(_rows(lines, notes), notes):
        readings = [reading for reading, _ in rows.values()]
        time_s, interval_s = readings[0].time_s, next(iter(rows.values()))[1]
        if time_s is None:
            durations = (r.value for r in readings if r.event == _DURATION_EVENT and r.value)
            interval_s = notes.given_interval_s or next(durations, 0.0) / 1e9 or None
        sample = Sample(interval_s, time_s)
        _fill(sample, readings, sockets_by_cpu, notes)
        yield sample


def _rows(
    lines: Iterable[str], notes: LogNotes
) -> Iterator[tuple[Key, tuple[Reading, float | None]] | Mark]:
    """Each reading with its interval, which is the step from the time before."""
    read_line: LineReader | None = None
    time_s: float | None = None
    interval_s: float | None = None
    seen: Counter[tuple[str, str]] = Counter()
    for line in lines:
        read_line = read_line or _reader_for(line)
        reading = read_line(line) if read_line else None
        if _ELAPSED in line and time_s is None:
            seconds = cells.read_decimal(line.split()[0], "," if "," in line[:30] else ".")
            elapsed = Reading(None, WHOLE_SYSTEM, (seconds or 0) * 1e9, "ns", _DURATION_EVENT)
            yield (WHOLE_SYSTEM, _ELAPSED, 0), (elapsed, None)
        if _ELAPSED in line or line.startswith("# started on"):
            seen.clear()
            yield Mark.BOUNDARY
        elif reading is None or (line.startswith("{") and not (notes.line_ended or "}" in line)):
            if not notes.line_ended and re.match(r"\s*[\d{]", line) and " seconds " not in line:
                yield Mark.BAD_ROW
        elif reading.time_s is not None or time_s is None:  # --summary's totals have no time
            if reading.time_s is not None and reading.time_s != time_s:
                if time_s is not None and reading.time_s > time_s:
                    interval_s = reading.time_s - time_s
                else:
                    interval_s = _first_interval_s(reading.time_s, notes)
                time_s = reading.time_s
                seen.clear()
                yield Mark.BOUNDARY
            name = reading.scope, reading.event
            seen[name] += 1
            yield (*name, seen[name]), (reading, interval_s)


def _first_interval_s(time_s: float, notes: LogNotes) -> float | None:
    return notes.given_interval_s or (time_s if time_s > 1e-6 else None)


def _fill(
    sample: Sample, readings: list[Reading], sockets_by_cpu: dict[str, int], notes: LogNotes
) -> None:
    by_core: dict[str, list[Reading]] = {}
    by_socket: dict[int, list[Reading]] = {}
    for reading in readings:
        if reading.value is None:
            notes.drop(NOT_COUNTED)
        elif not 0 <= reading.value < _VALUE_LIMIT:
            notes.drop(WRAPPED)
            reading = reading._replace(value=None)
        events = sample.events.setdefault(reading.scope, {})
        so_far = events.get(reading.event, 0.0) if reading.event != _DURATION_EVENT else 0.0
        missing = so_far is None or reading.value is None
        events[reading.event] = None if missing else (so_far or 0.0) + (reading.value or 0.0)
        meaning = perf_events.meaning_of(reading.event)
        if meaning and meaning.subject == "core":
            by_core.setdefault(reading.scope, []).append(reading)
        elif meaning:
            socket = _socket_of(reading.scope, sockets_by_cpu, notes)
            by_socket.setdefault(socket, []).append(reading)
    for socket, own in by_socket.items():
        counts = perf_events.count_meanings(own)
        sample.sockets[socket] = perf_events.socket_from(counts, sample.interval_s, notes)
    for scope, own in by_core.items():
        named = _SOCKET.match(scope)
        sample.cores[scope.removeprefix("CPU")] = perf_events.core_from(
            perf_events.count_meanings(own)["core"], int(named[1]) if named else None
        )


def _socket_of(scope: str, sockets_by_cpu: dict[str, int], notes: LogNotes) -> int:
    if match := _SOCKET.match(scope):
        return int(match[1])
    if scope.startswith("CPU"):  # one CPU of each socket reads its uncore, in the sockets' order
        return sockets_by_cpu.setdefault(scope, len(sockets_by_cpu))
    notes.warn(f"{ALL_SOCKETS} (perf parts them with --per-socket)")
    return 0
