"""pqos, as text or CSV. Its "MB/s" is MiB/s, and its misses are per interval."""

import re
from collections.abc import Iterable, Iterator

from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.rows import Mark, Values, gather, is_whole, with_intervals
from dcamodel.traces.counters.samples import CoreSample, Sample, SocketSample, Transfers, scaled
from dcamodel.traces.text import cells

_KIB, _MIB = 1024, 1024**2
_SUBJECTS = ("pid", "core", "socket", "channel")
_ALIASES = {
    "misses": "llcmisses",
    "missread": "llcmissesread",
    "misswrite": "llcmisseswrite",
    "refread": "llcreferencesread",
    "refwrite": "llcreferenceswrite",
}
_COUNTS = ("llcmisses", "llcreferences")
_DECIMALS = ("ipc", "llckb", "llc%", "mblmbs", "mbrmbs", "mbtmbs")
_FRACTION = re.compile(r"\d+[.,](?!0+$)\d\d?")
_TEXT_TIME = re.compile(r"\s*TIME (\d.*)")

Row = tuple[str | None, Values]  # the time stamp, and the values by column


def _header(line: str) -> tuple[list[str], str | None]:
    """The columns, and the delimiter, which is None for text."""
    keys = cells.header_keys(line)
    delimiter = cells.find_delimiter(line) if len(keys) > 1 else None
    if delimiter is None:
        keys = [cells.column_key(name) for name in line.split()]
    return [_ALIASES.get(key, key) for key in keys], delimiter


def recognises(line: str) -> bool:
    if not re.search("core|pid|socket|channel", line, re.IGNORECASE):
        return False
    keys, delimiter = _header(line)
    has_subject = keys[0] in _SUBJECTS if delimiter is None else not {*keys}.isdisjoint(_SUBJECTS)
    values = [key for key in keys if key in _DECIMALS or key.startswith(_COUNTS)]
    return has_subject and bool(values) and (delimiter is None or "time" in keys)


def read(lines: Iterable[str], notes: LogNotes) -> Iterator[Sample]:
    # Rows come in any order, because pqos can sort them by occupancy.
    gathered = gather(_rows(lines, notes), notes, ordered=False)
    return with_intervals((_sample(rows, notes) for rows in gathered), notes)


def _rows(lines: Iterable[str], notes: LogNotes) -> Iterator[tuple[tuple[str, str], Row] | Mark]:
    keys: list[str] = []
    before: list[str] = []
    delimiter = timestamp = None
    for line in lines:
        if keys and line.lstrip(' \t",;')[:1].isdigit():
            values = cells.split_row(line, delimiter) if delimiter else line.split()
            if delimiter and "core" in keys:
                values = _with_cores_joined(values, keys, delimiter)
            row = dict(zip(keys, values, strict=False))
            if not is_whole(values, len(keys), before, notes):
                yield Mark.BAD_ROW
                continue
            before = values
            subject = next(key for key in _SUBJECTS if key in row)
            numbers = {key: _number(key, cell, delimiter) for key, cell in row.items()}
            yield (subject, row[subject]), (row.get("time", timestamp), numbers)
        elif time := _TEXT_TIME.match(line):
            timestamp = time[1].strip()
            yield Mark.BOUNDARY
        elif recognises(line):
            keys, delimiter = _header(line)
            keys = cells.trimmed(keys)
            yield Mark.BOUNDARY


def _with_cores_joined(values: list[str], keys: list[str], delimiter: str) -> list[str]:
    """Before September 2020, pqos left a list of cores unquoted."""
    start = keys.index("core")
    end = start + 1 + max(n for n, cell in enumerate(values, 1) if cell) - len(keys)
    cores = ",".join(values[start:end])
    if end <= start + 1 or not re.fullmatch(r"[\d,-]+", cores):
        return values
    rest = dict(zip(keys[start + 1 :], values[end:], strict=False))
    # The spare cells may instead come from decimal commas, or stand in for a lost last cell.
    decimals = [cell for key, cell in rest.items() if key in _DECIMALS]
    if delimiter == "," and decimals and not any("." in cell for cell in decimals):
        return values
    if any(key.startswith(_COUNTS) and _FRACTION.fullmatch(cell) for key, cell in rest.items()):
        return values
    return [*values[:start], cores, *values[end:]]


def _number(key: str, cell: str, delimiter: str | None) -> float | None:
    if key.startswith(_COUNTS):
        count = cells.read_count(cell)
        return count[0] if count else None
    return cells.read_log_decimal(cell, delimiter) if key in _DECIMALS else None


def _sample(rows: dict[tuple[str, str], Row], notes: LogNotes) -> Sample:
    sample = Sample(None, timestamp=next(iter(rows.values()))[0])
    if not any(any(values.values()) for _, values in rows.values()):
        notes.drop("dropped a sample of dead counters, all zero; pqos starts with one")
        return sample
    for (subject, name), (_, values) in rows.items():
        if subject == "socket" and re.fullmatch(r"\d{1,4}", name):
            notes.warn(
                "pqos's uncore References are taken as hits alone, as its source programs them; "
                "this is not verified on hardware"
            )
            sample.sockets[int(name)] = SocketSample(
                full_writes=_transfers(values, "write"), reads=_transfers(values, "read")
            )
        else:
            sample.cores[name if subject == "core" else f"{subject} {name}"] = _core(values)
    return sample


def _transfers(values: Values, direction: str) -> Transfers | None:
    hits, misses = values.get(f"llcreferences{direction}"), values.get(f"llcmisses{direction}")
    return None if hits is None or misses is None else Transfers(hits + misses, hits)


def _core(values: Values) -> CoreSample:
    misses, references = values.get("llcmisses"), values.get("llcreferences")
    return CoreSample(
        ipc=values.get("ipc"),
        l3_hit=max(0.0, 1 - misses / references) if references and misses is not None else None,
        l3_misses=misses,
        llc_occupancy_bytes=scaled(values.get("llckb"), _KIB),
        local_memory_bytes_per_s=scaled(values.get("mblmbs"), _MIB),
        remote_memory_bytes_per_s=scaled(values.get("mbrmbs"), _MIB),
        total_memory_bytes_per_s=scaled(values.get("mbtmbs"), _MIB),
    )
