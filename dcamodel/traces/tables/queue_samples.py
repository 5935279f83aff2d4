"""Sampled queue lengths: one column for each core, or one row for each core and sample."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located, shown
from dcamodel.traces.text.sheet import Sheet, is_missing, read_sheet
from dcamodel.traces.text.streams import Warn, ignore

QUEUES = ("rx", "software", "tx", "recycle")
_SWING_QUANTILES = (0.1, 0.9)
_CORE_COLUMN = re.compile(r"(l?core|cpu|queue|q)(id)?")
_LENGTH_COLUMN = re.compile(r"rx|tx|software|recycle|len|used|count|occupancy|depth|backlog")
_PER_CORE_COLUMN = re.compile(r"(?:l?core|cpu|queue|q|rx|tx|software|recycle)[a-z]*(\d{1,4})[a-z]*")


class QueueLengths(NamedTuple):
    """Packets, by scenario key (`rx`, `tx`, ..., and `swing`), with one value for each core."""

    means: dict[str, tuple[float, ...]]
    cores: tuple[int, ...]
    samples: int
    peak_rx: int | None  # the longest RX queue in any sample


def _queue_of(key: str) -> str:
    return next((queue for queue in QUEUES if queue in key), "rx")


def _core_column(keys: list[str]) -> int | None:
    return next((index for index, key in enumerate(keys) if _CORE_COLUMN.fullmatch(key)), None)


def _length_columns(keys: list[str]) -> dict[int, tuple[str, int]]:
    """By position: the queue, and the core unless another column gives it."""
    if _core_column(keys) is None:
        matches = {index: _PER_CORE_COLUMN.fullmatch(key) for index, key in enumerate(keys)}
        if wide := {i: (_queue_of(keys[i]), int(m[1])) for i, m in matches.items() if m}:
            return wide
        if keys[0].startswith(("time", "sample")) and all(key.isdecimal() for key in keys[1:]):
            return {index: ("rx", int(key[:4])) for index, key in enumerate(keys) if index}
    return {
        index: (_queue_of(key), 0)
        for index, key in enumerate(keys)
        if _LENGTH_COLUMN.search(key) and len(key) <= 20
    }


def _lengths(sheet: Sheet) -> Iterator[tuple[str, int, float]]:
    keys = sheet.keys
    columns, core_column = _length_columns(keys), _core_column(keys)
    if len(set(columns.values())) < len(columns):
        raise InputError("two columns name the same queue; call them rx and tx, or core0 and core1")
    for line, row in sheet.rows:
        with located(f"line {line}"):
            if len(row) > len(keys):
                raise InputError(f"has {len(row)} cells under a header of {len(keys)}")
            row += [""] * (len(keys) - len(row))
            row_core = None if core_column is None else _core_number(row[core_column])
            for index, (queue, core) in columns.items():
                if not is_missing(row[index]):
                    yield queue, core if row_core is None else row_core, _length(row[index], sheet)


def _core_number(cell: str) -> int:
    if not (match := re.fullmatch(r"[A-Za-z _-]*(\d{1,4})(?:[.,]0+)?", cell)):
        raise InputError(f"expected the number of a core, got {shown(cell)}")
    return int(match[1])


def _length(cell: str, sheet: Sheet) -> float:
    plain = cell.isascii() and cell.isdigit()
    if (length := float(cell) if plain else sheet.number(cell, whole=True)) > limits.BUFFERS:
        raise InputError(
            f"a queue of {shown(cell)} packets is above the limit of {limits.BUFFERS:,}"
        )
    return length


def read_queue_lengths(lines: Iterable[str], warn: Warn = ignore) -> QueueLengths:
    sheet = read_sheet(lines, lambda keys: bool(_length_columns(keys)), warn)
    if sheet.header is None:
        raise InputError("needs a header, such as time,core0,core1 or time,core,rx,tx")
    histograms: defaultdict[tuple[str, int], Counter[int]] = defaultdict(Counter)
    sums: defaultdict[tuple[str, int], float] = defaultdict(float)
    errors = 0
    for queue, core, length in _lengths(sheet):
        if length < 0:
            errors += 1
        else:
            histograms[queue, core][round(length)] += 1
            sums[queue, core] += length
    if errors:
        warn(f"left out {errors:,} negative lengths, which are the driver's error numbers")
    if not histograms:
        raise InputError("has no queue length of 0 or more")
    cores = tuple(sorted({core for _, core in histograms}))
    means = {}
    for queue in (queue for queue in QUEUES if any(queue == name for name, _ in histograms)):
        if missing := [core for core in cores if (queue, core) not in histograms]:
            raise InputError(f"has no {queue} length for core {missing[0]}")
        means[queue] = tuple(sums[queue, core] / histograms[queue, core].total() for core in cores)
    means["swing"] = tuple(
        float(max(_swing(histograms[queue, core]) for queue in means)) for core in cores
    )
    peak = max(max(histograms["rx", core]) for core in cores) if "rx" in means else None
    return QueueLengths(means, cores, max(each.total() for each in histograms.values()), peak)


def _swing(histogram: Counter[int]) -> int:
    """The distance between two quantiles, so that one stall does not set it."""
    lengths = sorted(histogram)
    at_most = list(accumulate(histogram[length] for length in lengths))
    low, high = (lengths[bisect_left(at_most, share * at_most[-1])] for share in _SWING_QUANTILES)
    return high - low
