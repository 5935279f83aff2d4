"""The CSV of pcm and pcm-memory: a row of groups, a row of names, then one row a sample."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from dcamodel.base.errors import InputError
from dcamodel.traces.counters.notes import DAMAGED, LogNotes
from dcamodel.traces.text import cells

_DATA = re.compile(r'[\s",;]*-?\d')


class GroupedRow(NamedTuple):
    timestamp: str | None
    groups: dict[str, dict[str, float | None]]  # by group, then name, both as column keys


def is_cut(values: list[str], before: list[str], notes: LogNotes) -> bool:
    """Whether a row with no newline stops short of the row before it, if only by a digit."""
    if notes.line_ended or not before:
        return False
    if len(values) != len(before):
        return len(values) < len(before)
    decimals = [len(re.sub(r"^[^.,]*", "", row[-1])) for row in (values, before)]
    return decimals[0] < decimals[1]


def read_grouped(
    lines: Iterable[str],
    notes: LogNotes,
    is_names_row: Callable[[str], bool],
    wanted: Collection[str],
) -> Iterator[GroupedRow]:
    """Each row's `wanted` columns. A cell that is not a number is None."""
    above, delimiter, width = "", ",", 0
    columns: dict[tuple[str, str], int] = {}
    clock_columns: list[int] = []
    before: list[str] = []
    for line in lines:
        if cells.is_blank(line):
            continue
        if width and _DATA.match(line):
            values = cells.split_row(line, delimiter)
            if len(values) < width or any(values[width:]) or is_cut(values, before, notes):
                notes.drop(DAMAGED)
                continue
            groups: dict[str, dict[str, float | None]] = {}
            for (group, name), index in columns.items():
                number = cells.read_log_decimal(values[index], delimiter)
                groups.setdefault(group, {})[name] = number
            before = values
            yield GroupedRow(" ".join(values[index] for index in clock_columns) or None, groups)
        elif is_names_row(line):
            delimiter, names = cells.find_delimiter(line), cells.header_keys(line)
            width = max(index for index, name in enumerate(names, 1) if name)
            columns = _columns(cells.split_row(above, delimiter), names, wanted)
            clock_columns = [names.index(name) for name in ("date", "time") if name in names]
            if not any(re.match("system|socket|skt|core", group) for group, _ in columns):
                raise InputError(
                    f"line {notes.line}: the header row above this one is missing; "
                    "it says which socket each column belongs to"
                )
        else:
            above = line


def _columns(
    groups: list[str], names: list[str], wanted: Collection[str]
) -> dict[tuple[str, str], int]:
    columns: dict[tuple[str, str], int] = {}
    group = ""
    for index, name in enumerate(names):
        if index < len(groups) and groups[index]:  # old releases name a group only once
            group = cells.column_key(groups[index])
        if name in wanted:
            columns.setdefault((group, name), index)
    return columns
