"""`perf stat`. Its values are per interval, and already scaled for multiplexing."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from dcamodel.traces.counters.notes import WRAPPED, LogNotes
from dcamodel.traces.counters.perf import events as perf_events
from dcamodel.traces.counters.perf import lines as perf_lines
from dcamodel.traces.counters.perf.lines import DURATION_EVENT, WHOLE_SYSTEM, Reading
from dcamodel.traces.counters.perf.repeats import counted_thing, whole_socket, without_repeats
from dcamodel.traces.counters.perf.sockets import SocketFinder, named_socket
from dcamodel.traces.counters.perf.times import with_lengths
from dcamodel.traces.counters.rows import Mark, gather
from dcamodel.traces.counters.samples import Sample
from dcamodel.traces.text import cells

NOT_COUNTED = "dropped dead counters, which perf marks <not counted> or <not supported>"
_VALUE_LIMIT = 2.0**47  # half of a 48-bit counter's range
_ELAPSED = "seconds time elapsed"
_TEXT_HEADER = re.compile(r"#\s+time\s.*\sevents|\s*Performance counter stats for")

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
    finder = SocketFinder(notes)
    stepped = (
        ([reading for reading, _ in rows.values()], next(iter(rows.values()))[1])
        for rows in gather(_rows(lines, notes), notes)
    )
    for readings, interval_s in with_lengths(stepped, notes):
        sample = Sample(interval_s, readings[0].time_s)
        _fill(sample, readings, finder, notes)
        yield sample


def _rows(
    lines: Iterable[str], notes: LogNotes
) -> Iterator[tuple[Key, tuple[Reading, float | None]] | Mark]:
    """Each reading with the step from the time stamp before, which the first of a run lacks."""
    read_line: LineReader | None = None
    time_s: float | None = None
    step_s: float | None = None
    seen: Counter[tuple[str, str]] = Counter()
    for line in lines:
        read_line = read_line or _reader_for(line)
        reading = read_line(line) if read_line else None
        if _ELAPSED in line and time_s is None:
            seconds = cells.read_decimal(line.split()[0], "," if "," in line[:30] else ".")
            elapsed = Reading(None, WHOLE_SYSTEM, (seconds or 0) * 1e9, "ns", DURATION_EVENT)
            yield (WHOLE_SYSTEM, _ELAPSED, 0), (elapsed, None)
        if _ELAPSED in line or line.startswith("# started on"):
            seen.clear()
            yield Mark.BOUNDARY
        elif reading is None or (line.startswith("{") and not (notes.line_ended or "}" in line)):
            if not notes.line_ended and re.match(r"\s*[\d{]", line) and " seconds " not in line:
                yield Mark.BAD_ROW
        elif reading.time_s is not None or time_s is None:  # --summary's totals have no time
            if reading.time_s is not None and reading.time_s != time_s:
                was_first = step_s is None
                step_s = None if time_s is None else max(0.0, reading.time_s - time_s) or None
                notes.first_step_s = step_s if was_first else None
                time_s = reading.time_s
                seen.clear()
                yield Mark.BOUNDARY
            name = reading.scope, reading.event
            seen[name] += 1
            yield (*name, seen[name]), (reading, step_s)


def _checked(reading: Reading, notes: LogNotes) -> Reading:
    if reading.value is None:
        notes.drop(NOT_COUNTED)
    elif not 0 <= reading.value < _VALUE_LIMIT:
        notes.drop(WRAPPED)
        return reading._replace(value=None)
    return reading


def _fill(sample: Sample, readings: list[Reading], finder: SocketFinder, notes: LogNotes) -> None:
    readings = without_repeats([_checked(reading, notes) for reading in readings], notes)
    for reading in readings:
        sample.events.setdefault(reading.scope, {})[reading.event] = reading.value
    by_core: dict[str, list[Reading]] = {}
    uncore: list[Reading] = []
    for reading in without_repeats(readings, notes, counted_thing):
        meaning = perf_events.meaning_of(reading.event)
        if meaning and meaning.subject == "core":
            by_core.setdefault(reading.scope, []).append(reading)
        # With --per-core, all cores but the one that reads the uncore show it as not counted.
        elif meaning and not (reading.value is None and "-C" in reading.scope):
            uncore.append(reading)
    sockets = finder.sockets_of(reading.scope for reading in uncore)
    by_socket: dict[int, list[Reading]] = {}
    for reading in uncore:
        by_socket.setdefault(sockets[reading.scope], []).append(reading)
    for socket, own in by_socket.items():
        counts = perf_events.count_meanings(whole_socket(own, notes), notes)
        sample.sockets[socket] = perf_events.socket_from(counts, sample.interval_s, notes)
    for scope, own in by_core.items():
        sample.cores[scope.removeprefix("CPU")] = perf_events.core_from(
            perf_events.count_meanings(own, notes)["core"], named_socket(scope)
        )
