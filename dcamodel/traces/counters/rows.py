"""From rows to samples, as they come: gathering them and timing them."""

import enum
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from dcamodel.base.errors import InputError
from dcamodel.traces.counters.notes import DAMAGED, LogNotes
from dcamodel.traces.counters.samples import Sample

ROWS_LIMIT = 200_000  # in one sample: a hundred events on each of 2,000 CPUs

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")
Values = dict[str, float | None]  # by column key; None is not a number

_DAY_S = 86_400
_HOUR_S = 3_600
_GAP_INTERVALS = 3  # one longer step is a pause between two runs, or a change of the clock
# Spreadsheets show a time that has milliseconds as minutes and seconds, with no hour.
_TIME = re.compile(r"(?:(\d\d?):)?(\d\d?):(\d\d?(?:[.,]\d{1,9})?)(?: ?([ap])m)?", re.IGNORECASE)


class Mark(enum.Enum):
    BOUNDARY = enum.auto()  # a header or a rule: no sample spans it
    BAD_ROW = enum.auto()  # a row that was meant to hold data


def grouped(items: Iterable[Value], key: Callable[[Value], Key]) -> dict[Key, list[Value]]:
    groups: dict[Key, list[Value]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def gather(
    rows: Iterable[tuple[Key, Value] | Mark], notes: LogNotes, ordered: bool = True
) -> Iterator[dict[Key, Value]]:
    """Group keyed rows into samples, and drop the samples that lack rows.

    No tool says how many rows a sample has. So the first ends at a boundary or a repeated key,
    and each later one with the row that ended the one before: a live pipe is never waited on.
    """
    sample: dict[Key, Value] = {}
    previous: dict[Key, Value] = {}
    last_key: Key | None = None
    short_size = 0
    damaged = False

    def close() -> Iterator[dict[Key, Value]]:
        nonlocal sample, previous, last_key, short_size, damaged
        finished, sample = sample, {}
        # Two equally short samples in a row are a new shape, as when two logs were joined.
        short = len(finished) < len(previous) and len(finished) != short_size
        short_size = len(finished) if short else 0
        if short or damaged:
            damaged = False
            notes.drop(DAMAGED)
        else:
            previous, last_key = finished, next(reversed(finished))
            yield finished

    for row in rows:
        if row is Mark.BAD_ROW:
            damaged = True
        elif row is Mark.BOUNDARY:
            if sample or damaged:
                yield from close()
        else:
            key, value = row
            if key in sample:
                yield from close()
            if key not in previous:
                last_key = None
            sample[key] = value
            if len(sample) > ROWS_LIMIT:
                raise InputError(f"line {notes.line}: a sample has over {ROWS_LIMIT:,} rows")
            if key == last_key if ordered else len(sample) == len(previous):
                yield from close()
    if sample or damaged:
        short_size = 0
        yield from close()


def _read_clock(timestamp: str | None) -> tuple[float, int] | None:
    """A time in seconds, and the period after which it starts again."""
    if timestamp is None or not (match := _TIME.search(timestamp)):
        return None
    hours, minutes, seconds, half = match.groups()
    hour = int(hours or 0)
    if half:
        hour = hour % 12 + 12 * (half.lower() == "p")
    time_s = hour * _HOUR_S + int(minutes) * 60 + float(seconds.replace(",", "."))
    return time_s, _DAY_S if hours else _HOUR_S


def with_intervals(samples: Iterable[Sample], notes: LogNotes) -> Iterator[Sample]:
    """Set each sample's time and interval. Unless it is stated, the first waits for the second."""
    waiting: Sample | None = None
    last_time_s: float | None = None
    interval_s, last_step_s = notes.stated_interval_s, 0.0
    for position, sample in enumerate(samples):
        if clock := _read_clock(sample.timestamp):
            sample.time_s, period_s = clock
            if last_time_s is not None:
                step_s = round((sample.time_s - last_time_s) % period_s, 6) % period_s
                sample.time_s = last_time_s + step_s
                if 0 < step_s < _GAP_INTERVALS * max(interval_s or step_s, last_step_s):
                    interval_s = notes.given_interval_s or step_s
                last_step_s = step_s
            last_time_s = sample.time_s
        if position == 0 and clock and interval_s is None:
            waiting = sample
            continue
        sample.interval_s = interval_s or notes.interval_or_default_s()
        if waiting:
            waiting.interval_s = sample.interval_s
            yield waiting
            waiting = None
        yield sample
    if waiting:
        waiting.interval_s = notes.interval_or_default_s()
        yield waiting


def is_whole(values: list[str], width: int, before: list[str], notes: LogNotes) -> bool:
    """Whether a row fills its header. With no newline it may not be a digit short of `before`."""
    if len(values) < width or any(values[width:]):
        return False
    if notes.line_ended or not before:
        return True
    own, earlier = ((len(row), len(re.sub(r"^[^.,]*", "", row[-1]))) for row in (values, before))
    return own >= earlier
