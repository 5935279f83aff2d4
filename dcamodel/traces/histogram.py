"""A histogram of packet sizes: a size or a range of sizes, and a count or a share, on each row."""

import re
from collections.abc import Iterable

from dcamodel.spec import limits
from dcamodel.spec.errors import InputError, located, shown
from dcamodel.traces.cells import column_key
from dcamodel.traces.sheet import Sheet, is_number, read_sheet
from dcamodel.traces.streams import Warn, ignore

_SIZE = re.compile(r"size|len|bytes|bucket")
_WEIGHT = re.compile(r"count|packets|pkts|frames|weight|share|freq|prob|percent|fraction|%")
_RANGE = re.compile(r"(\d{1,6}) ?(?:-|–|\.\.|to) ?(\d{1,6})")


def _columns(keys: list[str]) -> tuple[int, int] | None:
    sizes = [index for index, key in enumerate(keys) if _SIZE.search(key)]
    sizes.sort(key=lambda index: keys[index] == "bytes")  # beside a size, that is a byte total
    weights = [i for i, key in enumerate(keys) if _WEIGHT.search(key) and i not in sizes[:1]]
    return (sizes[0], weights[0]) if sizes and weights else None


def read_histogram(lines: Iterable[str], warn: Warn = ignore) -> dict[int, float]:
    """Weights by packet size in bytes. A range stands for its middle."""
    sheet = read_sheet(lines, lambda keys: _columns(keys) is not None)
    named = _columns([column_key(name) for name in sheet.header or []])
    weights: dict[int, float] = {}
    for line, row in sheet.rows:
        with located(f"line {line}"):
            row = row if named else [cell for cell in row if cell]
            size_column, weight_column = named or (0, 1)
            if len(row) <= max(size_column, weight_column) or (not named and len(row) > 2):
                raise InputError("expected a size and a count, under a header such as size,count")
            size, weight = _size(row[size_column], sheet), sheet.number(row[weight_column], True)
            if not 0 <= weight <= 1e30:
                raise InputError(f"a count cannot be {shown(row[weight_column])}")
            weights[size] = weights.get(size, 0.0) + weight
    if not any(weights.values()):
        raise InputError("has no size with a count above 0")
    if not named:
        warn("has no header such as size,count, so its first column is taken as the size")
    return {size: weight for size, weight in sorted(weights.items()) if weight}


def _size(cell: str, sheet: Sheet) -> int:
    bare = re.sub(r" ?(b|bytes?)$", "", cell.lower())
    if match := _RANGE.fullmatch(bare):
        size = (int(match[1]) + int(match[2])) // 2
    else:
        size = round(sheet.number(bare, whole=True)) if is_number(bare) else 0
    if not 1 <= size <= limits.PACKET_BYTES:
        raise InputError(
            f"expected a size of 1 to {limits.PACKET_BYTES:,} bytes, got {shown(cell)}"
        )
    return size
