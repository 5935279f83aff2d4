"""`perf stat`. Its values are per interval and already scaled; a time stamp ends an interval."""

import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from statistics import median

from dcamodel.traces.counters.notes import DAMAGED, WRAPPED, LogNotes
from dcamodel.traces.counters.perf import events, uncore
from dcamodel.traces.counters.perf.lines import (
    DURATION_EVENT,
    WHOLE_SYSTEM,
    Reading,
    read_csv_line,
    read_json_line,
    read_text_line,
)
from dcamodel.traces.counters.rows import Mark, gather, grouped
from dcamodel.traces.counters.samples import Sample
from dcamodel.traces.text import cells

NOT_COUNTED = "dropped dead counters, which perf marks <not counted> or <not supported>"
_VALUE_LIMIT = 2.0**47  # half of a 48-bit counter's range
_ELAPSED = "seconds time elapsed"
_UNREAD = "dropped a row that has a time and a count, but no layout that is known"
_TIMED_COUNT = re.compile(r"\s*\d{1,9}[.,]\d{9}[\s,;]+(\w{2,12}[\s,;]+)?\d[^#]{0,80}[a-z]{3}")
# Some releases add an unmerged event's unit to its name once more in every interval.
_REPEATED_UNIT = re.compile(r"( \[\w+\])\1+")
_TEXT_HEADER = re.compile(r"#\s+time\s.*\sevents|\s*Performance counter stats for")

LineReader = Callable[[str], Reading | None]
Key = tuple[str, str, int]  # the scope, the event, and which of the rows with both this is

_LONG_STEP = 1.75  # times the usual step: a sample is missing, or perf was held up
_USUAL_FIRST_S = 1.5
_LATE = "the log starts late, so its first sample is taken to be as long as the next"
_CUT_OUT = "samples seem to be cut out of the log; the one after the gap is given the usual length"
_UNSURE = (
    "dropped the first sample: the log either starts late or ends with a short one; "
    "--interval gives its length"
)
_LONE = (
    "a lone sample is taken to have lasted from 0 to its time stamp; "
    "if it was cut from a longer log, pass --interval"
)

Timed = tuple[list[Reading], float | None]  # a sample's readings, and its length in seconds


def reader_for(line: str) -> LineReader | None:
    """The reader of this line's layout, if the line is perf's."""
    if '"counter-value"' in line:
        return read_json_line
    if _TEXT_HEADER.match(line):
        return read_text_line
    for delimiter in ";\t|,":
        if delimiter in line and read_csv_line(line, delimiter):
            return partial(read_csv_line, delimiter=delimiter)
    # Text with its header left out is known by its time stamp or by an event.
    reading = read_text_line(line)
    if reading and (reading.time_s is not None or events.meaning_of(reading.event)):
        return read_text_line
    return None


def read(lines: Iterable[str], notes: LogNotes) -> Iterator[Sample]:
    sockets: dict[str, int] = {}  # by scope, as far as the log has shown them
    stepped = (
        ([reading for reading, _ in rows.values()], next(iter(rows.values()))[1])
        for rows in gather(_rows(lines, notes), notes)
    )
    for readings, interval_s in _with_lengths(stepped, notes):
        sample = Sample(interval_s, readings[0].time_s)
        _fill(sample, readings, sockets, notes)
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
        if "] [" in line:
            line = _REPEATED_UNIT.sub(r"\1", line)
        read_line = read_line or reader_for(line)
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
            elif _TIMED_COUNT.match(line):
                notes.drop(_UNREAD)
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


def _fill(
    sample: Sample, readings: list[Reading], sockets: dict[str, int], notes: LogNotes
) -> None:
    readings = uncore.without_repeats([_checked(reading, notes) for reading in readings], notes)
    for reading in readings:
        sample.events.setdefault(reading.scope, {})[reading.event] = reading.value
    of_cores, of_uncore = [], []
    for reading in uncore.without_repeats(readings, notes, uncore.counted_thing):
        if (subject := events.subject_of(reading)) == "core":
            of_cores.append(reading)
        # With --per-core, all cores but the one that reads the uncore show it as not counted.
        elif subject and not (reading.value is None and "-C" in reading.scope):
            of_uncore.append(reading)
    if new := {reading.scope for reading in of_uncore} - sockets.keys():
        sockets |= uncore.sockets_of([*sockets, *new], notes)
    for socket, own in grouped(of_uncore, lambda reading: sockets[reading.scope]).items():
        usable = uncore.whole_socket(own, notes)
        sample.sockets[socket] = events.socket_from(usable, sample.interval_s, notes)
    for scope, own in grouped(of_cores, lambda reading: reading.scope).items():
        sample.cores[scope.removeprefix("CPU")] = events.core_from(own, notes)


def _with_lengths(samples: Iterable[Timed], notes: LogNotes) -> Iterator[Timed]:
    """Each sample comes with the step to its time stamp, and leaves with its length.

    The first of a run has no step. It waits for the second only if `notes.first_step_s`, which
    is known by then, shows that the log does not start at time 0.
    """
    steps: deque[float] = deque(maxlen=5)
    held: list[Timed] = []
    readings: list[Reading] = []
    for sample in samples:
        before, (readings, step_s) = readings, sample
        time_s = readings[0].time_s
        if held and time_s is not None and step_s is not None:
            held.append((readings, step_s))
            if len(held) == 3:
                yield from _late_start(held, notes)
                steps.append(step_s)
                held = []
            continue
        yield from _late_start(held, notes)
        held = []
        if time_s is None:
            durations = (r.value for r in readings if r.event == DURATION_EVENT and r.value)
            yield readings, notes.given_interval_s or next(durations, 0.0) / 1e9 or None
        elif step_s is None:
            steps.clear()
            if time_s > _LONG_STEP * (notes.first_step_s or _USUAL_FIRST_S / _LONG_STEP):
                held = [(readings, None)]
            else:
                steps.append(time_s)
                yield readings, notes.given_interval_s or (time_s if time_s > 1e-6 else None)
        else:
            usual_s = median(steps) if steps else step_s
            # Had perf been held up, the counts would have grown with the step.
            if step_s > _LONG_STEP * usual_s > 0 and (
                _total(readings) < _total(before) * math.sqrt(step_s / usual_s)
            ):
                notes.drop(_CUT_OUT)
                yield readings, notes.given_interval_s or usual_s
            else:
                yield readings, step_s
            steps.append(step_s)
    yield from _late_start(held, notes)


def _total(readings: list[Reading]) -> float:
    return sum(reading.value or 0.0 for reading in readings)


def _late_start(held: list[Timed], notes: LogNotes) -> Iterator[Timed]:
    """Up to three samples of a run that may not start at time 0."""
    if not held:
        return
    (first, _), *rest = held
    time_s = first[0].time_s or 0.0
    if rest and len(first) < len(rest[0][0]):  # `tail` cuts inside a sample
        notes.drop(DAMAGED)
    elif notes.given_interval_s:
        yield first, notes.given_interval_s
    elif not rest:
        notes.warn(_LONE)
        yield first, time_s
    elif time_s <= _LONG_STEP * (rest[0][1] or 0):
        yield first, time_s
    elif len(rest) == 1:  # either a late start, or a second sample that Ctrl-C cut short
        notes.drop(_UNSURE)
    else:
        notes.warn(_LATE)
        yield first, rest[0][1]
    yield from rest
