"""Cells and numbers, as tools print them and as spreadsheets save them again."""

import csv
import math
import re
from contextlib import suppress

_DELIMITERS = (";", "\t", ",", "|")
_NOT_ALPHANUMERIC = re.compile(r"[^a-z0-9%]")
_GROUPED = {
    mark: re.compile(rf"-?[1-9]\d{{0,2}}(\{mark}\d{{2,3}})*\{mark}\d{{3}}") for mark in ",."
}
_DIGIT_GAPS = str.maketrans("", "", " '’_\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}")
_SUFFIXES = {"K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_TEXT_CELL = re.compile(r"\S+(?: [KMGT%](?!\S))?")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
_ODD_SPACES = str.maketrans("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}", "  ", "\ufeff")


def plain_line(line: str) -> str:
    """A line without its ending, and without what a terminal or a web page added to it."""
    if not line.isascii():
        line = line.translate(_ODD_SPACES)
    if "\x1b" in line:
        line = _TERMINAL_CODES.sub("", line)
    return line.rstrip("\r\n").replace("\0", "")  # a crash leaves NULs in a file


def column_key(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return _NOT_ALPHANUMERIC.sub("", name.lower())


def find_delimiter(header: str) -> str:
    """The separator that a header row uses most."""
    bare = re.sub(r'"[^"]*"', "", header)
    return max(_DELIMITERS, key=bare.count) if any(map(bare.count, _DELIMITERS)) else ";"


def split_row(line: str, delimiter: str) -> list[str]:
    """A CSV row's cells, stripped. A row is one line, so a stray quote cannot swallow a file."""
    cells = line.split(delimiter)
    if '"' in line:
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def trimmed(row: list[str]) -> list[str]:
    """A row without the empty cells at its end."""
    while row and not row[-1]:
        row.pop()
    return row


def header_keys(line: str) -> list[str]:
    return [column_key(cell) for cell in split_row(line, find_delimiter(line))]


def is_blank(line: str) -> bool:
    """Whether a row holds nothing but separators."""
    return not line.strip(' ,;\t"\n')


def split_text_row(line: str) -> list[str]:
    """The cells of a row that PCM aligned with spaces, where `19 M` is one cell."""
    return _TEXT_CELL.findall(line)


def read_decimal(cell: str, decimal_mark: str = ".") -> float | None:
    """A finite number, or None. `decimal_mark` only settles `1,234` and `1.234`."""
    if "," in cell or (decimal_mark != "." and "." in cell):
        cell = _with_decimal_point(cell.translate(_DIGIT_GAPS), decimal_mark)
    try:
        number = float(cell)
    except ValueError:
        bare = cell.translate(_DIGIT_GAPS)
        if bare.count(".") > 1 and _GROUPED["."].fullmatch(bare):
            bare = bare.replace(".", "")
        return None if bare == cell else read_decimal(bare, decimal_mark)
    return number if math.isfinite(number) else None


def _with_decimal_point(cell: str, decimal_mark: str) -> str:
    last = max(",.", key=cell.rfind)
    if _GROUPED[last].fullmatch(cell) and (last != decimal_mark or cell.count(last) > 1):
        return cell.replace(last, "")
    whole, _, fraction = cell.rpartition(last)
    other = "," if last == "." else "."
    if _GROUPED[other].fullmatch(whole):
        whole = whole.replace(other, "")
    return f"{whole}.{fraction}"


def read_log_decimal(cell: str, delimiter: str | None = None) -> float | None:
    """A number from a log. Where commas separate the cells, they are not decimal marks."""
    return read_decimal(cell, "," if delimiter != "," and "," in cell else ".")


def read_count(cell: str) -> tuple[float, float] | None:
    """A count, and how much a suffix may have cut off it: `19 M` is 19e6 and up to 1e6 more."""
    if cell.isascii() and cell.isdigit() and len(cell) < 30:
        return float(cell), 0.0
    scale = _SUFFIXES.get(cell[-1:].upper())
    # A count has no fraction, so either mark groups its thousands.
    number = read_decimal(cell[:-1] if scale else cell, decimal_mark="")
    if number is None or not 0 <= number < 1e30:
        return None
    return (number * scale, scale) if scale else (number, 0.0)
