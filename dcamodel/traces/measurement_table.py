"""A table of measurements with the columns of the bundled one, however it was saved."""

import difflib
from itertools import islice

from dcamodel.spec.errors import InputError, located, shown
from dcamodel.spec.files import StrPath
from dcamodel.spec.measurements import (
    HIT_COLUMNS,
    INPUT_COLUMNS,
    TRAFFIC_COLUMNS,
    Measurement,
    measurement_from_row,
)
from dcamodel.traces.cells import column_key
from dcamodel.traces.sheet import Sheet, is_missing, is_number, read_sheet
from dcamodel.traces.streams import Warn, ignore, open_lines

ROWS_LIMIT = 10_000
_REQUIRED = ("preset", "cores", "packet_bytes", "rate_mpps")
_TEXT_COLUMNS = ("case", "preset")
_FRACTIONAL = ("rate_mpps", "rx_queue", "tx_queue", "swing", *HIT_COLUMNS, *TRAFFIC_COLUMNS)
_UNUSED = ("offered_mpps", "write_hit_sd", "read_hit_sd")
_COLUMNS = {column_key(n): n for n in (*_TEXT_COLUMNS, *INPUT_COLUMNS, *_FRACTIONAL, *_UNUSED)}


def read_measurements(path: StrPath, warn: Warn = ignore) -> list[Measurement]:
    measurements = []
    with open_lines(path, warn) as lines:
        sheet = read_sheet(lines, lambda keys: len(_COLUMNS.keys() & keys) >= 2)
        columns = _columns(sheet.header or [], warn)
        for count, (line, row) in enumerate(islice(sheet.rows, ROWS_LIMIT + 1)):
            with located(f"line {line}"):
                if count == ROWS_LIMIT:
                    raise InputError(f"the table is above the limit of {ROWS_LIMIT:,} rows")
                if len(row) > len(columns):
                    raise InputError(
                        f"has {len(row)} cells under a header of {len(columns)}; "
                        "a decimal comma needs quotes, or semicolons between the cells"
                    )
                cells = {
                    column: _plain(column, cell, sheet)
                    for column, cell in zip(columns, row, strict=False)
                    if column and not is_missing(cell)
                }
                if cells.keys().isdisjoint(HIT_COLUMNS | TRAFFIC_COLUMNS):
                    warn(f"line {line} has no measurement, and is left out")
                    continue
                if missing := [column for column in _REQUIRED if column not in cells]:
                    raise InputError(f"{missing[0]}: is empty")
                measurements.append(measurement_from_row({"case": f"line {line}"} | cells))
        if not measurements:
            raise InputError("has no row with a measurement")
    return measurements


def _columns(header: list[str], warn: Warn) -> list[str | None]:
    """Each column's proper name, or None for one that is not read."""
    columns = [_COLUMNS.get(column_key(name)) for name in header]
    if missing := [column for column in _REQUIRED if column not in columns]:
        raise InputError(f"needs a header row with the columns {', '.join(missing)}")
    if {*columns}.isdisjoint(HIT_COLUMNS | TRAFFIC_COLUMNS):
        raise InputError(f"needs one of the columns {', '.join(HIT_COLUMNS | TRAFFIC_COLUMNS)}")
    absent = [name for name in _COLUMNS.values() if name not in columns]
    for name, column in zip(header, columns, strict=True):
        if column and columns.count(column) > 1:
            raise InputError(f"has two columns named {column}")
        if column is None and (close := difflib.get_close_matches(name.lower()[:99], absent, n=1)):
            warn(f"the column {shown(name)} is not read; did you mean {close[0]!r}?")
    return [None if column in _UNUSED else column for column in columns]


def _plain(column: str, cell: str, sheet: Sheet) -> str:
    """A number written with a decimal point and nothing else. Other text stays as it is."""
    if column in _TEXT_COLUMNS or not is_number(cell):
        return cell
    with located(column):
        return f"{sheet.number(cell, whole=column not in _FRACTIONAL):.15g}"
