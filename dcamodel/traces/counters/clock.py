"""Intervals from the times of day that PCM and pqos print."""

import re
from collections.abc import Iterable, Iterator

from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.samples import Sample

_DAY_S = 86_400
_HOUR_S = 3_600
_GAP_INTERVALS = 3  # one longer step is a pause between two runs, or a change of the clock
# Spreadsheets show a time that has milliseconds as minutes and seconds, with no hour.
_TIME = re.compile(r"(?:(\d\d?):)?(\d\d?):(\d\d?(?:[.,]\d{1,9})?)(?: ?([ap])m)?", re.IGNORECASE)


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
