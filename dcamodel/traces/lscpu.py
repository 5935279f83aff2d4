"""A CPU's name, caches and topology, from pasted `lscpu`, with or without `-C`, `-J` and `-B`.

Labels are translated but values and their order are not, so any language is read by those.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from dcamodel.base.errors import InputError
from dcamodel.base.masks import parse_cpu_list
from dcamodel.base.units import LINE_BYTES
from dcamodel.traces.text.cells import plain_line

_LINES_LIMIT = 5000
_LINE_LIMIT = 20_000  # compact JSON is one line
_LABEL_COLUMNS = 16  # at least
_JSON_TEXT = r'"(?:[^"\\]|\\.){0,200}"'
_JSON_FIELD = re.compile(rf'"field": ?({_JSON_TEXT}),\s*"data": ?({_JSON_TEXT}|[0-9]{{1,12}})')
_JSON_OBJECT = re.compile(r"\{[^{}]*\}")
_SIZE = re.compile(
    r"([0-9]{1,12}(?:[.,][0-9]{1,6})?) ?([KMG]?)(i?B?)(?: ?\([^0-9]*([0-9]{1,5}).*\))?", re.I
)
_VENDOR = re.compile(r"GenuineIntel|AuthenticAMD|HygonGenuine|CentaurHauls|ARM|HiSilicon|Cavium")
_CPU_NAME = re.compile(r"\b(?:Intel|Xeon|AMD|Hygon|QEMU|Neoverse|Cortex|POWER\d+)\b|KVM proc", re.I)
_HYPERVISORS = frozenset({"KVM", "Xen", "VMware", "Microsoft", "Oracle"})

# The English labels of lscpu and /proc/cpuinfo.
_COUNT_LABELS = {
    "cpu family": "family",
    "model": "model",
    "stepping": "stepping",
    "thread(s) per core": "threads",
    "core(s) per socket": "cores",
    "cpu cores": "cores",
    "siblings": "socket_threads",
    "socket(s)": "sockets",
    "cpu socket(s)": "sockets",
}
# The order of the whole numbers, by how many of them come before the vendor.
_COUNT_ORDERS = {
    4: ("cpus", "threads", "cores", "sockets", "family", "model", "stepping"),  # to util-linux 2.36
    1: ("cpus", "family", "model", "threads", "cores", "sockets", "stepping"),
}

Fields = list[tuple[str, str]]


@dataclass(frozen=True, kw_only=True)
class CpuFacts:
    """One socket and the host's topology, as far as the source tells."""

    name: str
    vendor: str | None = None
    family: int | None = None
    model: int | None = None
    stepping: int | None = None
    cores: int | None = None
    llc_bytes: float | None = None  # rounded by lscpu
    llc_sets: int | None = None
    llc_ways: int | None = None
    l2_sets: int | None = None
    l2_ways: int | None = None
    # Whether llc_bytes is one cache's, which under Cluster-on-Die is only part of a socket's.
    llc_is_one_cache: bool = True

    sockets: int | None = None
    threads_per_core: int | None = None
    nodes_per_socket: int | None = None  # NUMA nodes that have CPUs
    node_cpus: tuple[tuple[int, ...], ...] = ()
    is_virtual: bool = False


class _Size(NamedTuple):
    bytes: float
    is_total: bool  # of all sockets' caches
    instances: int | None


def _whole(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else None


def read_lscpu(lines: Iterable[str]) -> CpuFacts:
    text = "\n".join(plain_line(line[:_LINE_LIMIT]) for line in islice(lines, _LINES_LIMIT))
    fields = [(label, value) for label, value in _fields(text) if "bios" not in label]
    counts = _counts_by_order(fields) | _counts_by_label(fields)
    caches = _cache_table(text)
    llc, l2 = caches.get("L3", {}), caches.get("L2", {})
    values = {value for _, value in fields}
    is_virtual = bool(values & _HYPERVISORS or re.search(r"(?i)\bhypervisor\b", text))
    sockets, cores = counts.get("sockets"), counts.get("cores")
    llc_bytes, is_one_cache = _llc_bytes(fields, llc, sockets, is_virtual)
    node_cpus = _node_cpus(fields)
    numa = (_whole(value) for label, value in fields if "numa" in label and value)
    nodes = len(node_cpus) or next(numa, None)
    vendors = [value for _, value in fields if _VENDOR.fullmatch(value)]
    vendors += [value for label, value in fields if label in ("vendor id", "vendor_id")]
    return CpuFacts(
        name=_name(fields)[:200],
        vendor=next(iter(vendors), None),
        family=counts.get("family"),
        model=counts.get("model"),
        stepping=counts.get("stepping"),
        cores=cores,
        llc_bytes=llc_bytes,
        llc_sets=_whole(llc.get("SETS")),
        llc_ways=_whole(llc.get("WAYS")),
        l2_sets=_whole(l2.get("SETS")),
        l2_ways=_whole(l2.get("WAYS")),
        llc_is_one_cache=is_one_cache,
        sockets=sockets,
        threads_per_core=counts.get("threads") or _ratio(counts.get("socket_threads"), cores),
        nodes_per_socket=_ratio(nodes, sockets),
        node_cpus=node_cpus,
        is_virtual=is_virtual,
    )


def _ratio(whole: int | None, parts: int | None) -> int | None:
    return -(-whole // parts) if whole and parts else None


def _fields(text: str) -> Iterator[tuple[str, str]]:
    """Each lower-case label with its value. A few translations lack the colon."""
    pairs = [map(_json_text, pair) for pair in _JSON_FIELD.findall(text)]
    lines = [f"{label.rstrip(':：')}:{value}" for label, value in pairs] or _unwrapped(text)
    for line in lines:
        pair = re.split("[:：]", line, maxsplit=1)
        if len(pair) == 2 or len(pair := line.strip().split("  ", 1)) == 2:
            yield " ".join(pair[0].lower().split()), " ".join(pair[1].split())


def _unwrapped(text: str) -> list[str]:
    """In a narrow terminal a value goes on below, in its own column, even in mid-word."""
    lines: list[list[str]] = []
    last_indent = 0
    for line in text.splitlines():
        indent = len(line) - len(line.lstrip())
        if lines and indent >= last_indent + _LABEL_COLUMNS:
            lines[-1].append(line.strip())
        elif line.strip():
            lines.append([line])
            last_indent = indent
    return ["".join(pieces) for pieces in lines]


def _json_text(literal: str) -> str:
    try:
        return str(json.loads(literal))
    except ValueError:  # old releases write other languages' letters as \xNN
        return re.sub(r"\\x[0-9a-f]{2}", "?", literal.strip('"'))


def _name(fields: Fields) -> str:
    names = [value for label, value in fields if label == "model name" and value]
    names += [value for _, value in fields if _CPU_NAME.search(value) and " " in value]
    names += [value for _, value in fields if _VENDOR.fullmatch(value)]  # old releases have no name
    if not names:
        raise InputError("names no CPU; paste the whole output of `lscpu; lscpu -C`")
    return names[0]


def _counts_by_label(fields: Fields) -> dict[str, int]:
    return {
        _COUNT_LABELS[label]: count
        for label, value in reversed(fields)
        if label in _COUNT_LABELS and (count := _whole(value)) is not None
    }


def _counts_by_order(fields: Fields) -> dict[str, int]:
    """Nothing, unless the numbers are plausible in the order that lscpu prints them."""
    numbers: list[int] = []
    order: tuple[str, ...] = ()
    for label, value in fields:
        if value == "GenuineIntel" and not order:
            order = _COUNT_ORDERS.get(len(numbers), ())
        # After the vendor, a 0 is a stepping and not a list of CPUs.
        elif "numa" not in label and (_whole(value) or (value == "0" and order)):
            numbers.append(int(value))
    counts = dict(zip(order, numbers, strict=False))
    online = counts.get("threads", 0) * counts.get("cores", 0) * counts.get("sockets", 0)
    plausible = counts.get("family") == 6 and 0 < online <= counts["cpus"]
    return counts if plausible and counts["threads"] <= 2 else {}


def _node_cpus(fields: Fields) -> tuple[tuple[int, ...], ...]:
    """Nodes of memory alone (HBM, CXL) are left out, since they divide no cache."""
    nodes = {}
    for label, value in fields:
        if "numa" in label and value and (number := re.search(r"[0-9]{1,4}", label)):
            with suppress(InputError):
                nodes[int(number[0])] = parse_cpu_list(value)
    return tuple(nodes[number] for number in sorted(nodes))


def _cache_table(text: str) -> dict[str, dict[str, str]]:
    """The rows of `lscpu -C`, by cache and column."""
    rows = []
    header: list[str] = []
    for cells in map(str.split, text.upper().splitlines()):
        if "NAME" in cells and "WAYS" in cells:
            header = cells
        elif header and len(cells) == len(header):
            rows.append(dict(zip(header, cells, strict=True)))
    for literal in _JSON_OBJECT.findall(text):
        with suppress(ValueError, RecursionError):
            rows.append({key.upper(): str(cell) for key, cell in json.loads(literal).items()})
    return {row["NAME"]: row for row in rows if "NAME" in row}


def _size(text: str) -> _Size | None:
    """Up to util-linux 2.33 a size is one cache's, in K. Later ones add up all the caches."""
    if not (match := _SIZE.fullmatch(text)):
        return None
    number, prefix, unit, instances = match.groups()
    size = float(number.replace(",", ".")) * 1024 ** " KMG".index(prefix.upper() or " ")
    is_total = bool(instances) or unit.lower() == "ib" or not prefix
    return _Size(size, is_total, _whole(instances)) if size else None


def _llc_bytes(
    fields: Fields, row: dict[str, str], sockets: int | None, is_virtual: bool
) -> tuple[float | None, bool]:
    """A socket's or one cache's size, and whether it is the latter."""
    sets, ways = _whole(row.get("SETS")), _whole(row.get("WAYS"))
    if sets and ways:
        return sets * ways * LINE_BYTES, True
    if one := _size(row.get("ONE-SIZE", "")):
        return one.bytes, True
    labelled = (value for label, value in fields if re.search(r"l3(?!\d)|^cache size$", label))
    if not (size := next(filter(None, map(_size, labelled)), None)):
        return None, True
    if not size.is_total:
        return size.bytes, True
    # A guest's sockets are made up, and need not have a cache each.
    caches = size.instances if size.instances and (is_virtual or not sockets) else sockets
    return (size.bytes / caches if caches else None), False
