"""A histogram of packet sizes: a size or a range of sizes, and a count or a share, on each row."""

import math
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located, shown
from dcamodel.traces.text.sheet import Sheet, is_number, read_sheet
from dcamodel.traces.text.streams import Warn, ignore

_SIZE = re.compile(r"size|len|bytes|bucket")
_LOWER = re.compile(r"^(min|from|low|start)|(min|minimum|from|low|start)(b|bytes)?$")
_UPPER = re.compile(r"^(max|upto|to(?!t)|upper|high|end)|(max|maximum|to|high|end)(b|bytes)?$")
_EDGE_ALONE = re.compile(r"(min|max)(imum)?|from|to|upto|low|lower|high|upper|start|end")
_COUNT = re.compile(r"count|packets|pkts|frames")
_SHARE = re.compile(r"share|prob|percent|fraction|%")
_BYTE_TOTAL = re.compile(f"^(total)?bytes$|^(?=.*bytes).*({_SHARE.pattern})")
_CUMULATIVE = re.compile(r"cum|cdf|running")
_WEIGHT = re.compile(f"{_COUNT.pattern}|{_SHARE.pattern}|{_CUMULATIVE.pattern}|weight|freq")
_RANGE = re.compile(r"(\d{1,6}) ?(?:-|–|\.\.|to) ?(\d{1,6})")


class _Columns(NamedTuple):
    sizes: tuple[int, ...]  # one column, or a bucket's two edges
    weight: int


def _columns(keys: list[str]) -> _Columns | None:
    sizes = [
        index
        for index, key in enumerate(keys)
        if (_SIZE.search(key) or _EDGE_ALONE.fullmatch(key)) and not _CUMULATIVE.search(key)
    ]
    lower, upper = ([i for i in sizes if edge.search(keys[i])] for edge in (_LOWER, _UPPER))
    # Beside a size, `bytes` is a byte total, and `min` and `max` describe the bucket.
    sizes.sort(key=lambda i: (bool(_BYTE_TOTAL.search(keys[i])), i in lower + upper))
    chosen = sizes[:1]
    if lower and upper and sizes[0] in lower + upper:
        chosen = [lower[0], upper[0]]
    weights = [i for i, key in enumerate(keys) if _WEIGHT.search(key) and i not in chosen]
    weights.sort(key=lambda i: (i in sizes, bool(_CUMULATIVE.search(keys[i]))))
    return _Columns(tuple(chosen), weights[0]) if chosen and weights else None


def read_histogram(lines: Iterable[str], warn: Warn = ignore) -> dict[int, float]:
    """Weights by packet size in bytes. A range stands for its middle."""
    sheet = read_sheet(lines, lambda keys: _columns(keys) is not None, warn)
    named = _columns(sheet.keys)
    weight_key = sheet.keys[named.weight] if named else ""
    if "ccdf" in weight_key:
        raise InputError("has a complementary cumulative column; give counts, shares or a CDF")
    cumulative = bool(_CUMULATIVE.search(weight_key))
    weights = _read_weights(sheet, named, cumulative)
    if not any(weights.values()):
        raise InputError("has no size with a count above 0")
    if not named:
        warn("has no header such as size,count, so its first column is taken as the size")
    if cumulative or _rises_to_the_whole(list(weights.values()), weight_key, warn):
        weights = _differences(weights)
    if named and len(named.sizes) == 1:
        weights = _at_middles(weights, sheet.keys[named.sizes[0]], warn)
    if "byte" in weight_key:
        warn("its weights are taken as shares of the bytes, and turned into shares of the packets")
        weights = {size: weight / size for size, weight in weights.items()}
    return {size: weight for size, weight in weights.items() if weight}


def _read_weights(sheet: Sheet, named: _Columns | None, cumulative: bool) -> dict[int, float]:
    columns = named or _Columns((0,), 1)
    weights: dict[int, float] = {}
    for line, row in sheet.rows:
        with located(f"line {line}"):
            row = row if named else [cell for cell in row if cell]
            if len(row) <= max(*columns.sizes, columns.weight) or (not named and len(row) > 2):
                raise InputError("expected a size and a count, under a header such as size,count")
            weight = sheet.number(row[columns.weight], whole=True)
            if not 0 <= weight <= 1e30:
                raise InputError(f"a count cannot be {shown(row[columns.weight])}")
            size = _size([row[column] for column in columns.sizes], sheet)
            if not 1 <= size <= limits.PACKET_BYTES and (weight or size):
                raise InputError(
                    f"expected a size of 1 to {limits.PACKET_BYTES:,} bytes, "
                    f"got {shown(row[columns.sizes[-1]])}"
                )
            if size:
                before = weights.get(size, 0.0)
                weights[size] = max(before, weight) if cumulative else before + weight
    return dict(sorted(weights.items()))


def _size(cells: list[str], sheet: Sheet) -> int:
    """The middle of the edges that the cells hold. -1 if one is not a size."""
    edges = [re.sub(r" ?(b|bytes?)$", "", cell.lower()) for cell in cells]
    if match := _RANGE.fullmatch(edges[0]):
        edges = list(match.groups())
    if not all(map(is_number, edges)):
        return -1
    return sum(round(sheet.number(edge, whole=True)) for edge in edges) // len(edges)


def _rises_to_the_whole(weights: list[float], key: str, warn: Warn) -> bool:
    """Whether a column that is not called cumulative must be: as shares, it is over 100%."""
    if _COUNT.search(key) and not _SHARE.search(key):
        return False
    whole = next((n for n in (1, 100) if math.isclose(weights[-1], n, rel_tol=2e-3)), None)
    if whole is None or weights != sorted(weights) or not any(0 < w < weights[-1] for w in weights):
        return False
    if sum(weights) < 1.02 * whole:  # rounded shares
        return False
    if whole == 1 or _SHARE.search(key):
        warn(f"its weights rise to {whole} and add up to more, so they are read as cumulative")
        return True
    warn("its weights rise to 100 and are read as plain; if they are cumulative, name them so")
    return False


def _differences(totals: dict[int, float]) -> dict[int, float]:
    weights = {}
    for (_, before), (size, total) in pairwise([(0, 0.0), *totals.items()]):
        if total < before:
            raise InputError(f"its cumulative column falls at {size} bytes; it must rise with size")
        weights[size] = float(f"{total - before:.12g}")
    return weights


def _at_middles(weights: dict[int, float], key: str, warn: Warn) -> dict[int, float]:
    """Where a column has one edge of each bucket, the next row has the other."""
    edges = list(weights)
    if _UPPER.search(key):
        middles = [edges[0], *((low + 1 + high) // 2 for low, high in pairwise(edges))]
    elif _LOWER.search(key):
        middles = [*((low + high - 1) // 2 for low, high in pairwise(edges)), edges[-1]]
    else:
        return weights
    warn(
        "gives one edge of each bucket, so the buckets are taken to adjoin, and their middles used"
    )
    return dict(zip(middles, weights.values(), strict=True))
