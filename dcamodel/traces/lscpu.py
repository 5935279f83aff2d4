"""A CPU's name and cache geometry, from pasted `lscpu`, `lscpu -C` or `lscpu -J`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from dcamodel.spec.errors import InputError
from dcamodel.spec.units import LINE_BYTES
from dcamodel.traces.cells import plain_line, read_decimal

_LINES_LIMIT = 5000
_JSON_FIELD = re.compile(r'"field": ?"([^"]*)",\s*"data": ?"([^"]*)"')
_SIZE = re.compile(r"([\d.,]{1,12}) ?([KMG])(?:i?B)?(?: \((\d{1,5}) instances?\))?")


@dataclass(frozen=True, kw_only=True)
class CpuFacts:
    """One socket, as far as the source tells."""

    name: str
    vendor: str | None = None
    model: int | None = None
    stepping: int | None = None
    cores: int | None = None
    llc_bytes: float | None = None  # rounded by lscpu
    llc_sets: int | None = None
    llc_ways: int | None = None
    l2_sets: int | None = None
    l2_ways: int | None = None


def _whole(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else None


def read_lscpu(lines: Iterable[str]) -> CpuFacts:
    text = "\n".join(plain_line(line) for line in islice(lines, _LINES_LIMIT))
    pairs = _JSON_FIELD.findall(text) or [line.partition(":")[::2] for line in text.splitlines()]
    fields: dict[str, str] = {}
    for name, value in pairs:
        fields.setdefault(name.strip(" \t:").lower(), " ".join(value.split()))
    if not fields.get("model name"):
        raise InputError("has no `Model name:` line; paste the output of `LC_ALL=C lscpu`")
    caches = _cache_table(text)
    llc, l2 = caches.get("L3", {}), caches.get("L2", {})
    sockets = _whole(fields.get("socket(s)")) or 1
    llc_sets, llc_ways = _whole(llc.get("SETS")), _whole(llc.get("WAYS"))
    llc_bytes = _socket_bytes(fields.get("l3 cache") or fields.get("l3", ""), sockets)
    return CpuFacts(
        name=fields["model name"][:200],
        vendor=fields.get("vendor id") or fields.get("vendor_id"),
        model=_whole(fields.get("model")),
        stepping=_whole(fields.get("stepping")),
        cores=_whole(fields.get("core(s) per socket") or fields.get("cpu cores")),
        llc_bytes=llc_sets * llc_ways * LINE_BYTES if llc_sets and llc_ways else llc_bytes,
        llc_sets=llc_sets,
        llc_ways=llc_ways,
        l2_sets=_whole(l2.get("SETS")),
        l2_ways=_whole(l2.get("WAYS")),
    )


def _cache_table(text: str) -> dict[str, dict[str, str]]:
    """The rows of `lscpu -C`, by cache and column."""
    header: list[str] = []
    rows = {}
    for row in map(str.split, text.upper().splitlines()):
        if "NAME" in row and "WAYS" in row:
            header = row
        elif header and len(row) == len(header):
            rows[row[header.index("NAME")]] = dict(zip(header, row, strict=True))
    return rows


def _socket_bytes(text: str, sockets: int) -> float | None:
    """Old releases print one cache in K. From util-linux 2.34 on, the size is of all together."""
    match = _SIZE.fullmatch(text)
    size = match and read_decimal(match[1], "," if "," in match[1] else ".")
    if not match or not size:
        return None
    caches = sockets if "iB" in text else 1
    return float(size * 1024 ** ("KMG".index(match[2]) + 1) / caches)
