"""`perf stat`, as CSV (-x), JSON (-j) or text, in any locale.

Its values are per interval and already scaled; a time stamp ends an interval.
"""

import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from statistics import median

from dcamodel.traces.counters.notes import DAMAGED, LogNotes
from dcamodel.traces.counters.perf.events import meaning_of
from dcamodel.traces.counters.perf.figures import DURATION_EVENT, Reading, sample_of
from dcamodel.traces.counters.rows import Mark, gather
from dcamodel.traces.counters.samples import Sample
from dcamodel.traces.text import cells

_WHOLE_SYSTEM = "all"
_NOT_COUNTED = r"<not (?:counted|supported)>"
_AGGREGATE = r"[SN]\d{1,4}(?:-[A-Z]{1,3}\d{1,5}){0,3}"  # followed by its number of CPUs
_SINGLE = r"CPU\d{1,5}|[^\s,;|]{1,40}-\d{1,9}"  # a CPU or a thread
_JSON_PAIR = re.compile(r'"([\w-]{1,40})" ?: ?(?:"([^"]*)"|(-?\d[\d.e+-]*(?:,\d+)?))')
_JSON_SCOPES = ("socket", "die", "core", "cluster", "cache", "node", "thread")
_TEXT = re.compile(
    rf" *(?:(\d{{1,9}}[.,]\d{{9}}) +)?(?:({_AGGREGATE}) +\d+ +|({_SINGLE}) +)?"
    rf"({_NOT_COUNTED}|\d[\d.,'’]{{0,40}}(?: \d{{3}}){{0,6}}(?:[.,]\d\d)?) +"
    r"(?:([A-Za-z]{1,10}) +)?([A-Za-z][^\s#]*(?: \[\w+\])?)(?: +[\w/.-]+)? *(?:[#(].*)?$"
)
_ELAPSED = "seconds time elapsed"
_TIMED_COUNT = re.compile(r"\s*\d{1,9}[.,]\d{9}[\s,;]+(\w{2,12}[\s,;]+)?\d[^#]{0,80}[a-z]{3}")
# Some releases add an unmerged event's unit to its name once more in every interval.
_REPEATED_UNIT = re.compile(r"( \[\w+\])\1+")
_TEXT_HEADER = re.compile(r"#\s+time\s.*\sevents|\s*Performance counter stats for")

LineReader = Callable[[str], Reading | None]
Key = tuple[str, str, int]  # the scope, the event, and which of the rows with both this is
Timed = tuple[list[Reading], float | None]  # a sample's readings, and its length in seconds

_LONG_STEP = 1.75  # times the usual step: a sample is missing, or perf was held up
_USUAL_FIRST_S = 1.5
_CUT_OUT = "samples seem to be cut out of the log; the one after the gap is given the usual length"


def reader_for(line: str) -> LineReader | None:
    """The reader of this line's layout, if the line is perf's."""
    if '"counter-value"' in line:
        return _read_json_line
    if _TEXT_HEADER.match(line):
        return _read_text_line
    for delimiter in ";\t|,":
        if delimiter in line and _read_csv_line(line, delimiter):
            return partial(_read_csv_line, delimiter=delimiter)
    # Text with its header left out is known by its time stamp or by an event.
    reading = _read_text_line(line)
    if reading and (reading.time_s is not None or meaning_of(reading.event)):
        return _read_text_line
    return None


@cache
def _csv_pattern(delimiter: str) -> re.Pattern[str]:
    # The fields are told apart by their shapes, since a decimal comma or a raw event adds some.
    gap, cell = rf" *{re.escape(delimiter)} *", rf"[^{re.escape(delimiter)}/]"
    marks = "[.,]" if delimiter == "," else "[., ]"
    time = r"\d{1,9}(?:\.\d{1,9}|,\d{9})" if delimiter == "," else r"\d{1,9}(?:[.,]\d{1,9})?"
    return re.compile(
        rf" *(?:({time}){gap})?(?:({_AGGREGATE}){gap}\d+(?:\.0)?{gap}|({_SINGLE}){gap})?"
        rf"({_NOT_COUNTED}|\d{{1,30}}(?:{marks}\d{{1,30}}){{0,6}}(?:e\+?\d\d?)?){gap}"
        rf"([a-z%]{cell}{{0,20}}|){gap}([a-z]{cell}{{0,200}}(?:/[^/]{{0,400}}/{cell}{{0,40}})?){gap}"
        rf"(?:{cell}{{0,200}}{gap}|/[^,;]{{0,200}}{gap}){{0,2}}?\d[\d.,e+ ]{{0,40}}{gap}\d",
        re.IGNORECASE,
    )


def _from_match(match: re.Match[str] | None) -> Reading | None:
    if match is None:
        return None
    time, aggregate, single, value, unit, event = match.groups()
    scope = aggregate.upper() if aggregate else single or _WHOLE_SYSTEM
    if scope[:3].lower() == "cpu" and scope[3:].isdigit():
        scope = scope.upper()
    # perf prints two decimals or none, so a mark before three digits groups thousands.
    count = cells.read_decimal(value, decimal_mark="")
    time_s = float(time.replace(",", ".")) if time else None
    return Reading(time_s, scope, count, unit or "", event.strip().lower())


def _read_csv_line(line: str, delimiter: str) -> Reading | None:
    if '"' in line:  # saved again by a spreadsheet
        line, delimiter = "\t".join(cells.split_row(line, delimiter)), "\t"
    return _from_match(_csv_pattern(delimiter).match(line))


def _read_text_line(line: str) -> Reading | None:
    return None if " seconds " in line else _from_match(_TEXT.match(line.expandtabs()))


def _read_json_line(line: str) -> Reading | None:
    """Read by pairs, because perf's JSON is not valid in a locale with decimal commas."""
    pairs = {key: text or number for key, text, number in _JSON_PAIR.findall(line)}
    if not pairs.get("event") or "counter-value" not in pairs:
        return None
    scope = next((pairs[key] for key in _JSON_SCOPES if key in pairs), _WHOLE_SYSTEM)
    return Reading(
        cells.read_log_decimal(pairs.get("interval") or pairs.get("timestamp", "")),
        f"CPU{pairs['cpu']}" if "cpu" in pairs else scope,
        cells.read_decimal(pairs["counter-value"], decimal_mark=""),
        pairs.get("unit", ""),
        pairs["event"].lower(),
    )


def read(lines: Iterable[str], notes: LogNotes) -> Iterator[Sample]:
    sockets: dict[str, int] = {}
    stepped = (
        ([reading for reading, _ in rows.values()], next(iter(rows.values()))[1])
        for rows in gather(_rows(lines, notes), notes)
    )
    for readings, interval_s in _with_lengths(stepped, notes):
        yield sample_of(readings, interval_s, sockets, notes)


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
            elapsed = Reading(None, _WHOLE_SYSTEM, (seconds or 0) * 1e9, "ns", DURATION_EVENT)
            yield (_WHOLE_SYSTEM, _ELAPSED, 0), (elapsed, None)
        if _ELAPSED in line or line.startswith("# started on"):
            seen.clear()
            yield Mark.BOUNDARY
        elif reading is None or (line.startswith("{") and not (notes.line_ended or "}" in line)):
            if not notes.line_ended and re.match(r"\s*[\d{]", line) and " seconds " not in line:
                yield Mark.BAD_ROW
            elif _TIMED_COUNT.match(line):
                notes.drop("dropped a row that has a time and a count, but no layout that is known")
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
        notes.warn(
            "a lone sample is taken to have lasted from 0 to its time stamp; "
            "if it was cut from a longer log, pass --interval"
        )
        yield first, time_s
    elif time_s <= _LONG_STEP * (rest[0][1] or 0):
        yield first, time_s
    elif len(rest) == 1:  # either a late start, or a second sample that Ctrl-C cut short
        notes.drop(
            "dropped the first sample: the log either starts late or ends with a short one; "
            "--interval gives its length"
        )
    else:
        notes.warn("the log starts late, so its first sample is taken to be as long as the next")
        yield first, rest[0][1]
    yield from rest
