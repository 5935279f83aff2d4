"""A user's own CSV, as a spreadsheet may have saved it: any delimiter, titles, units, totals."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple

from dcamodel.base.errors import InputError, shown
from dcamodel.traces.text import cells
from dcamodel.traces.text.streams import Warn, ignore

_LEADING_ROWS = 200  # searched for the header, and for the way that numbers are written
_NUMBER = re.compile(r"-?[\d.,][\d.,' ’\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]*(e[-+]?\d+)?")
_AMBIGUOUS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
# A comment or a Markdown fence, but not a spreadsheet's error value.
_REMARK = re.compile(r'[" ]*(#(?!(n/a|div/0!|ref!|value!|num!|name\?|null!))|```)', re.IGNORECASE)
_OPEN_QUOTE = re.compile(r'(?:^|[,;\t])"[^"]*$')
_CELL_LINES = 50  # the most that one quoted cell may span
_SUMMARIES = ("total", "totals", "grandtotal", "sum", "mean", "average", "avg", "min", "max")
_LABEL_TITLE = re.compile(r"note|comment|remark|name|label|load", re.IGNORECASE)
_MISSING = ("", "-", "na", "n/a", "#n/a", "null")


def is_number(cell: str) -> bool:
    bare = cell.removesuffix("%").strip().lower()
    return bool(_NUMBER.fullmatch(bare)) and cells.read_decimal(bare) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


class Sheet(NamedTuple):
    header: list[str] | None  # None if the file starts with its data
    keys: list[str]  # the header's column keys
    rows: Iterator[tuple[int, list[str]]]  # with their line numbers
    decimal_mark: str | None  # None if the file does not show which it uses
    units: list[str]  # the row below the header, if it has no digits

    def number(self, cell: str, whole: bool = False) -> float:
        """A cell's value. `whole` says that it is a count, in which `1,234` can only be 1234."""
        if not is_number(cell):
            raise InputError(f"expected a number, got {shown(cell)}")
        bare = cell.removesuffix("%").strip()
        if self.decimal_mark is None and not whole and _AMBIGUOUS.fullmatch(bare):
            raise InputError(
                f"{shown(cell)} is ambiguous in this file; "
                f"write {re.sub('[.,]', '', bare)} or {bare.replace(',', '.')}0"
            )
        number = cells.read_decimal(bare, self.decimal_mark or "") or 0.0
        return number / 100 if cell.endswith("%") else number


def _split(line: str, delimiter: str | None) -> list[str]:
    return cells.trimmed(cells.split_row(line, delimiter)) if delimiter else line.split()


def _delimiter_of(line: str) -> str | None:
    """None stands for spaces. A semicolon or a tab beats a comma, which may be a decimal mark."""
    bare = re.sub(r'"[^"]*"', "", line)
    return next((delimiter for delimiter in ";\t,|" if delimiter in bare), None)


def _whole_rows(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The rows that are not blank, by line number. A quoted cell may hold line breaks."""
    numbered = enumerate(map(cells.plain_line, lines), 1)
    for number, line in numbered:
        if line.count('"') % 2 and _OPEN_QUOTE.search(line):
            for _, more in islice(numbered, _CELL_LINES):
                line += f" {more}"
                if line.count('"') % 2 == 0:
                    break
            else:
                raise InputError(f"line {number}: a quote is opened, and not closed")
        if not cells.is_blank(line):
            yield number, line


def _is_summary(row: list[str], header: list[str] | None) -> bool:
    """Whether a row holds totals or means: its only word says so, and is not a mere note."""
    words = [index for index, cell in enumerate(row) if cell[:1].isalpha()]
    if len(words) != 1 or cells.column_key(row[words[0]]) not in _SUMMARIES:
        return False
    title = header[words[0]] if header and words[0] < len(header) else ""
    return not (any(row[: words[0]]) and _LABEL_TITLE.search(title))


def read_sheet(
    lines: Iterable[str],
    is_header: Callable[[list[str]], bool],
    warn: Warn = ignore,
    is_data: Callable[[Mapping[str, str]], bool] = lambda row: False,
) -> Sheet:
    """The rows below the first whose column keys satisfy `is_header`, or else all of numbers.

    A full row that looks like a comment or a summary is left out with a warning, unless
    `is_data`, which gets its cells by title, claims it.
    """
    numbered = _whole_rows(lines)
    leading = list(islice(numbered, _LEADING_ROWS))
    split = [_split(line.lstrip("# "), _delimiter_of(line)) for _, line in leading]
    keys = [[cells.column_key(cell) for cell in row] for row in split]
    headers = [index for index, row in enumerate(keys) if row and is_header(row)]
    numeric = [index for index, row in enumerate(split) if row and is_number(row[-1])]
    if not headers and not numeric:
        raise InputError(
            "has no header that is known, and no row of numbers" if split else "is empty"
        )
    # Of the candidates above the first data, the widest is the header and the others are titles.
    data_start = next((index for index in numeric if headers and index > headers[0]), len(split))
    candidates = [index for index in headers if index < data_start]
    first = max(reversed(candidates), key=lambda i: len(split[i])) if headers else numeric[0]
    header = split[first] if headers else None
    delimiter = _delimiter_of(leading[first][1])
    body = leading[first + bool(headers) :]
    units = _split(body[0][1], delimiter) if body else []
    is_units = len(units) > 1 and not any(letter.isdigit() for letter in "".join(units))
    units, body = (units, body[1:]) if is_units else ([], body)

    def rows() -> Iterator[tuple[int, list[str]]]:
        warned = False
        for number, line in chain(body, numbered):
            row = _split(line, delimiter)
            if row == header or not row:
                continue
            if not (_REMARK.match(line) or _is_summary(row, header)):
                yield number, row
            elif header and len(row) <= len(header) and sum(map(is_number, row)) > 1:
                if is_data(dict(zip(header, row, strict=False))):
                    yield number, row
                elif not warned:
                    warned = True
                    warn(f"line {number} is taken for a comment or a summary, and is left out")

    mark = _decimal_mark((_split(line, delimiter) for _, line in body), delimiter)
    return Sheet(header, keys[first] if headers else [], rows(), mark, units)


def _decimal_mark(rows: Iterable[list[str]], delimiter: str | None) -> str | None:
    marks = {
        match[1]
        for row in rows
        for cell in row
        if (match := re.fullmatch(r"-?\d*([.,])\d+ ?%?", cell)) and not _AMBIGUOUS.fullmatch(cell)
    }
    if len(marks) == 1:
        return marks.pop()
    return "." if delimiter == "," and not marks else None
