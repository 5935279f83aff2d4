"""A table with a scenario and its measurements on each row, however it was saved."""

import re
from collections.abc import Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.files import StrPath
from dcamodel.base.units import parse_bytes_per_s, parse_fraction
from dcamodel.spec.figures import is_traffic
from dcamodel.spec.machine.presets import find_preset
from dcamodel.spec.measurements import Measurement
from dcamodel.spec.scenario import Scenario
from dcamodel.traces.scenario_file import value_from_text
from dcamodel.traces.tables.columns import Column, known_columns, read_columns
from dcamodel.traces.text.cells import column_key
from dcamodel.traces.text.sheet import Sheet, is_missing, is_number, read_sheet
from dcamodel.traces.text.streams import Warn, ignore, open_lines

ROWS_LIMIT = 10_000
_TEXT_KEY = re.compile(r"case|preset|name|device|cgroup|core_shares|.*mask")  # digits or not
_WHOLE_KEY = re.compile(r"cores|touch|.*_(ring|bytes|buffers|cache|ways|sets|set|depth|laps)")
_CASE_NAME = re.compile(r"#\d+|min|max", re.IGNORECASE)  # not a comment or a summary, if complete


def read_measurements(path: StrPath, warn: Warn = ignore) -> list[Measurement]:
    measurements: list[Measurement] = []
    value_of = cache(partial(value_from_text, folder=Path(path).parent))  # a capture is read once
    with open_lines(path, warn) as lines:
        sheet = read_sheet(
            lines, lambda keys: len(known_columns().keys() & keys) >= 2, warn, _is_a_run
        )
        header = sheet.header or []
        columns = read_columns(header, sheet.units, warn)
        for count, (line, row) in enumerate(sheet.rows):
            with located(f"line {line}"):
                if count == ROWS_LIMIT:
                    raise InputError(f"the table is above the limit of {ROWS_LIMIT:,} rows")
                if len(row) > len(columns):
                    raise InputError(
                        f"has {len(row)} cells under a header of {len(columns)}; "
                        "a decimal comma needs quotes, or semicolons between the cells"
                    )
                values: dict[Column, Any] = {}
                for title, column, cell in zip(header, columns, row, strict=False):
                    if column and not is_missing(cell):
                        with located(title):
                            text = _with_unit(column, cell, sheet)
                            parse = _figure if column.role == "measured" else value_of
                            values[column] = (
                                text if column.role == "case" else parse(column.key, text)
                            )
                if measured := _of_role(values, "measured"):
                    case = _of_role(values, "case").get("case", f"line {line}")
                    measurements.append(Measurement(case, _scenario(values), measured))
                else:
                    warn(f"line {line} has no measurement, and is left out")
        if not measurements:
            raise InputError("has no row with a measurement")
    return measurements


def _is_a_run(row: Mapping[str, str]) -> bool:
    """Whether a row that looks like a comment or a summary is a run with such a name."""
    cells = {column_key(title): cell for title, cell in row.items()}
    if not _CASE_NAME.match(cells.get("case", "")):
        return False
    try:
        find_preset(cells.get("preset") or cells.get("cpu", ""))
    except InputError:
        return False
    return True


def _with_unit(column: Column, cell: str, sheet: Sheet) -> str:
    """A number is written with a decimal point and its column's unit. Other text stays."""
    if _TEXT_KEY.fullmatch(column.key) or not is_number(cell):
        return cell
    number = sheet.number(cell, whole=bool(_WHOLE_KEY.fullmatch(column.key)) and not column.unit)
    return f"{number:.15g}" + f" {column.unit}" * bool(column.unit and not cell.endswith("%"))


def _figure(name: str, text: str) -> float:
    return parse_bytes_per_s(text) if is_traffic(name) else parse_fraction(text)


def _of_role(values: Mapping[Column, Any], role: str) -> dict[str, Any]:
    return {column.key: value for column, value in values.items() if column.role == role}


def _scenario(values: Mapping[Column, Any]) -> Scenario:
    own = {column: value for column, value in values.items() if column.role == "workload"}
    first_name = own.get(Column("workload", "name"))
    names = dict.fromkeys(sorted((column.workload for column in own), key=bool))
    workloads = [
        _workload(name, ((c.key, value) for c, value in own.items() if c.workload == name))
        for name in names
    ]
    if first_name and first_name in names:
        raise InputError(f"give the keys of {shown(first_name)} all with its name, or all without")
    return Scenario.from_dict({"machine": _of_role(values, "machine"), "workload": workloads})


def _workload(name: str | None, settings: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {"name": name} if name else {}
    for key, value in settings:
        outer, _, inner = key.rpartition(".")
        (table.setdefault(outer, {}) if outer else table)[inner] = value
    return table
