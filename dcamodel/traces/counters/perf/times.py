"""How long each of perf's samples lasted. A time stamp gives only the end of one."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from statistics import median

from dcamodel.traces.counters.notes import DAMAGED, LogNotes
from dcamodel.traces.counters.perf.lines import DURATION_EVENT, Reading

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


def with_lengths(samples: Iterable[Timed], notes: LogNotes) -> Iterator[Timed]:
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
