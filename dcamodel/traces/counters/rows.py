"""Gathering rows into samples, each as soon as its last row has come."""

import enum
from collections.abc import Hashable, Iterable, Iterator
from typing import TypeVar

from dcamodel.base.errors import InputError
from dcamodel.traces.counters.notes import DAMAGED, LogNotes

ROWS_LIMIT = 200_000  # in one sample: a hundred events on each of 2,000 CPUs

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Mark(enum.Enum):
    BOUNDARY = enum.auto()  # a header or a rule: no sample spans it
    BAD_ROW = enum.auto()  # a row that was meant to hold data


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
