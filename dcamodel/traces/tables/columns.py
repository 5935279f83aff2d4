"""What each column of a table of measurements stands for: a scenario key, or a measured figure."""

import difflib
import re
import unicodedata
from functools import cache
from typing import Literal, NamedTuple

from dcamodel.base.errors import InputError, shown
from dcamodel.spec import keys
from dcamodel.spec.figures import FIGURES
from dcamodel.traces.text.cells import column_key
from dcamodel.traces.text.streams import Warn

_UNIT = re.compile(r"(.+?) ?(?:[(\[]([^()\[\]]{1,20})[)\]]|_?(%))")
_NO_UNIT = re.compile(r"-?|#|n|count|fraction|ratio|0.1|(packet|descriptor|buffer|line|way|core)s?")
_NESTED = {"queues": keys.QUEUES, "service": keys.SERVICE}
_REMARKS = ("offered_mpps", "write_hit_sd", "read_hit_sd", "note", "notes", "comment", "source")


class Column(NamedTuple):
    role: Literal["case", "machine", "workload", "measured", "remark"]
    key: str  # a scenario key within its table, such as `queues.rx`, or a figure's name
    unit: str = ""  # of the cells that are bare numbers
    workload: str | None = None  # None is the first


_SHORT_NAMES = {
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
}


@cache
def _by_name() -> dict[str, Column]:
    machine = {name: Column("machine", name) for name in ("preset", *keys.MACHINE)}
    workload = ["kind", *(name for table in keys.WORKLOAD.values() for name in table)]
    workload += [f"{outer}.{name}" for outer, table in _NESTED.items() for name in table]
    return {
        "case": Column("case", "case"),
        **{f"machine.{name}": column for name, column in machine.items()},
        **machine,
        **{name: Column("workload", name) for name in workload if name not in _NESTED},
        **{name: Column("measured", name) for name in FIGURES},
        **_SHORT_NAMES,
        **{name: Column("remark", name) for name in _REMARKS},
    }


@cache
def known_columns() -> dict[str, Column]:
    """By `column_key`, so that case and punctuation do not matter."""
    return {column_key(name): column for name, column in _by_name().items()}


def _unqualified(title: str) -> Column | None:
    known = known_columns()
    if column := known.get(column_key(title)):
        return column
    if not (match := _UNIT.fullmatch(title)):
        return None
    name, unit = column_key(match[1]), (match[2] or match[3]).strip()
    column = known.get(name)
    if column is None and name.startswith("memory"):  # `memory writes (GB/s)`
        column = known.get(f"{name.removesuffix('s')}bytespers")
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


def read_columns(header: list[str], units: list[str], warn: Warn) -> list[Column | None]:
    """None for a column that is not read. `units` is the row below the header, if it is one."""
    columns = [_column(unicodedata.normalize("NFKC", title)) for title in header]
    for index, (column, cell) in enumerate(zip(columns, units, strict=False)):
        unit = cell.strip("()[] ")
        if column and not column.unit and re.fullmatch(r"%|\w{0,3}(/s|ps|iB)|[mun]s", unit):
            columns[index] = column._replace(unit=unit)
    read = [column for column in columns if column and column.role != "remark"]
    if missing := [k for k in ("preset", "cores", "rate") if all(c.key != k for c in read)]:
        raise InputError(f"needs a header row with the columns {', '.join(missing)}")
    if all(column.role != "measured" for column in read):
        raise InputError(f"needs a measured column: {', '.join(FIGURES)}")
    titles: dict[Column, str] = {}
    for title, column in zip(header, columns, strict=True):
        if column is None and title:
            close = difflib.get_close_matches(title.lower()[:99], _by_name(), n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            warn(f"the column {shown(title)} is not read{hint}")
        elif column and column.role != "remark":
            if (same := column._replace(unit="")) in titles:
                raise InputError(
                    f"has two columns for {column.key}: {shown(titles[same])} and {shown(title)}"
                )
            titles[same] = title
    return [column if column in read else None for column in columns]
