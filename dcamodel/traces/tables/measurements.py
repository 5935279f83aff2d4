"""A table with a scenario and its measurements on each row, however it was saved."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.files import StrPath
from dcamodel.base.units import parse_bytes_per_s, parse_fraction
from dcamodel.spec import keys
from dcamodel.spec.figures import FIGURES, is_traffic
from dcamodel.spec.machine.presets import find_preset
from dcamodel.spec.measurements import Measurement
from dcamodel.spec.observed import parse_measurement
from dcamodel.spec.scenario import Scenario
from dcamodel.traces.scenario_file import value_from_text
from dcamodel.traces.text.cells import column_key
from dcamodel.traces.text.sheet import Sheet, is_missing, is_number, read_sheet
from dcamodel.traces.text.streams import Warn, ignore, open_lines

ROWS_LIMIT = 10_000
_TEXT_KEY = re.compile(r"case|preset|name|device|cgroup|core_shares|.*mask")  # digits or not
_WHOLE_KEY = re.compile(r"cores|touch|.*_(ring|bytes|buffers|cache|ways|sets|set|depth|laps)")
_CASE_NAME = re.compile(r"#\d+|min|max", re.IGNORECASE)  # not a comment or a summary, if complete

_UNIT = re.compile(r"(.+?) ?(?:[(\[]([^()\[\]]{1,20})[)\]]|_?(%))")
_NO_UNIT = re.compile(r"-?|#|n|count|fraction|ratio|0.1|(packet|descriptor|buffer|line|way|core)s?")
_NESTED = {"queues": keys.QUEUES, "service": keys.SERVICE}
_REMARKS = ("offered_mpps", "write_hit_sd", "read_hit_sd", "note", "notes", "comment", "source")


class Column(NamedTuple):
    role: Literal["case", "machine", "workload", "measured", "outcome", "remark"]
    key: str  # a scenario key within its table, such as `queues.rx`, or a figure's name
    unit: str = ""  # of the cells that are bare numbers
    workload: str | None = None  # None is the first


_MACHINE = {name: Column("machine", name) for name in ("preset", *keys.MACHINE)}
_WORKLOAD = ["kind", *(name for table in keys.WORKLOAD.values() for name in table)]
_WORKLOAD += [f"{outer}.{name}" for outer, table in _NESTED.items() for name in table]
_BY_NAME = {
    "case": Column("case", "case"),
    **{f"machine.{name}": column for name, column in _MACHINE.items()},
    **_MACHINE,
    **{name: Column("workload", name) for name in _WORKLOAD if name not in _NESTED},
    **{name: Column("measured", name) for name in FIGURES},
    **{name: Column("outcome", name) for name in keys.OBSERVED if name != "under"},
    "cpu": Column("machine", "preset"),
    "rate_mpps": Column("workload", "rate", "Mpps"),
    "rate_gbps": Column("workload", "rate", "Gbps"),
    "rx_queue": Column("workload", "queues.rx"),
    "tx_queue": Column("workload", "queues.tx"),
    "swing": Column("workload", "queues.swing"),
    "write_hit": Column("measured", "pcie_write_hit"),
    "read_hit": Column("measured", "pcie_read_hit"),
    "memory_write_mb_per_s": Column("measured", "memory_write_bytes_per_s", "MB/s"),
    "memory_read_mb_per_s": Column("measured", "memory_read_bytes_per_s", "MB/s"),
    "memory_mb_per_s": Column("measured", "memory_bytes_per_s", "MB/s"),
    **{name: Column("remark", name) for name in (*_REMARKS, "format_version")},
}
# Case and punctuation do not matter.
COLUMNS = {column_key(name): column for name, column in _BY_NAME.items()}


def read_measurements(path: StrPath, warn: Warn = ignore) -> list[Measurement]:
    measurements: list[Measurement] = []
    value_of = cache(partial(value_from_text, folder=Path(path).parent))  # a capture is read once
    with open_lines(path, warn) as lines:
        sheet = read_sheet(lines, lambda keys: len(COLUMNS.keys() & keys) >= 2, warn, _is_a_run)
        columns = _read_columns(sheet.header or [], sheet.units, warn)
        for count, (line, row) in enumerate(sheet.rows):
            with located(f"line {line}"):
                if count == ROWS_LIMIT:
                    raise InputError(f"the table is above the limit of {ROWS_LIMIT:,} rows")
                if found := _measurement(_values(row, columns, sheet, value_of), f"line {line}"):
                    measurements.append(found)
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


def _values(
    row: list[str], columns: list[Column | None], sheet: Sheet, value_of: Callable[[str, str], Any]
) -> dict[Column, Any]:
    if len(row) > len(columns):
        raise InputError(
            f"has {len(row)} cells under a header of {len(columns)}; "
            "a decimal comma needs quotes, or semicolons between the cells"
        )
    values: dict[Column, Any] = {}
    for title, column, cell in zip(sheet.header or [], columns, row, strict=False):
        if column and not is_missing(cell):
            with located(title):
                text = _with_unit(column, cell, sheet)
                if column.role == "measured":
                    parse = parse_bytes_per_s if is_traffic(column.key) else parse_fraction
                    values[column] = parse(text)
                else:
                    values[column] = text if column.role == "case" else value_of(column.key, text)
    return values


def _with_unit(column: Column, cell: str, sheet: Sheet) -> str:
    """A number is written with a decimal point and its column's unit. Other text stays."""
    if _TEXT_KEY.fullmatch(column.key) or not is_number(cell):
        return cell
    number = sheet.number(cell, whole=bool(_WHOLE_KEY.fullmatch(column.key)) and not column.unit)
    return f"{number:.15g} {'' if cell.endswith('%') else column.unit}".strip()


def _measurement(values: Mapping[Column, Any], default_case: str) -> Measurement | None:
    """None if the row measures nothing."""
    tables: defaultdict[str, dict[str, Any]] = defaultdict(dict)  # by role
    workloads: dict[str | None, dict[str, Any]] = {}
    for (role, key, _, name), value in sorted(values.items(), key=lambda v: bool(v[0].workload)):
        if role == "workload":
            table = workloads.setdefault(name, {"name": name} if name else {})
            outer, _, inner = key.rpartition(".")
            (table.setdefault(outer, {}) if outer else table)[inner] = value
        else:
            tables[role][key] = value
    measured, seen = tables["measured"], tables["outcome"]
    if not measured and not seen:
        return None
    traffic = {key: measured[key] for key in keys.MEASURED.keys() & measured}
    outcome = parse_measurement(seen | traffic) if seen else None
    if (first := workloads.get(None, {}).get("name")) and first in workloads:
        raise InputError(f"give the keys of {shown(first)} all with its name, or all without")
    scenario = Scenario.from_dict({"machine": tables["machine"], "workload": [*workloads.values()]})
    return Measurement(tables["case"].get("case", default_case), scenario, measured, outcome)


def _unqualified(title: str) -> Column | None:
    if column := COLUMNS.get(column_key(title)):
        return column
    if not (match := _UNIT.fullmatch(title)):
        return None
    name, unit = column_key(match[1]), (match[2] or match[3]).strip()
    column = COLUMNS.get(name)
    if column is None and name.startswith("memory"):  # `memory writes (GB/s)`
        column = COLUMNS.get(f"{name.removesuffix('s')}bytespers")
    if column is None or _NO_UNIT.fullmatch(unit.lower()):
        return column
    return column._replace(unit=unit)


def _column(title: str) -> Column | None:
    """`NAME.key` is a key of the workload of that name."""
    if column := _unqualified(title):
        return column
    for dot in re.finditer(r"\.", title[:300]):
        column = _unqualified(title[dot.end() :])
        name = title[: dot.start()].strip()
        if column and column.role == "workload" and name.lower() not in ("", "machine", *_NESTED):
            return column._replace(workload=name)
    return None


def _read_columns(header: list[str], units: list[str], warn: Warn) -> list[Column | None]:
    """None for a column that is not read. `units` is the row below the header, if it is one."""
    columns = [_column(unicodedata.normalize("NFKC", title)) for title in header]
    for index, (column, cell) in enumerate(zip(columns, units, strict=False)):
        unit = cell.strip("()[] ")
        if column and not column.unit and re.fullmatch(r"%|\w{0,3}(/s|ps|iB)|[mun]s", unit):
            columns[index] = column._replace(unit=unit)
    read = [column for column in columns if column and column.role != "remark"]
    if missing := [k for k in ("preset", "cores", "rate") if all(c.key != k for c in read)]:
        raise InputError(f"needs a header row with the columns {', '.join(missing)}")
    if all(column.role not in ("measured", "outcome") for column in read):
        raise InputError(f"needs a measured column: {', '.join(FIGURES)}, drop_rate or throughput")
    titles: dict[Column, str] = {}
    for title, column in zip(header, columns, strict=True):
        if column is None and title:
            close = difflib.get_close_matches(title.lower()[:99], _BY_NAME, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            warn(f"the column {shown(title)} is not read{hint}")
        elif column and column.role != "remark":
            if (same := column._replace(unit="")) in titles:
                raise InputError(
                    f"has two columns for {column.key}: {shown(titles[same])} and {shown(title)}"
                )
            titles[same] = title
    return [column if column in read else None for column in columns]
