"""pcm-pcie, as text or CSV. Its counts are per interval, and already scaled for time slicing."""

import re
from collections.abc import Iterable, Iterator

from dcamodel.base.errors import InputError
from dcamodel.base.units import LINE_BYTES
from dcamodel.traces.counters.notes import DAMAGED, WRAPPED, LogNotes
from dcamodel.traces.counters.rows import Mark, gather
from dcamodel.traces.counters.samples import Sample, SocketSample, Transfers
from dcamodel.traces.text import cells

NO_HIT_RATES = (
    "this log was made without -e, so it has no hit rates; "
    "run `pcm-pcie -e 1 -csv=pcie.csv` instead"
)
COUNT_LIMIT = 2.0**44  # hours of a petabyte-a-day link; the counters wrap at 2^48
_CLAMPED = "dropped wrapped Hit counts, and took them as 0: Miss exceeded Total in a minor column"
_MINOR_SHARE = 0.05

_LABEL = re.compile(r"\((total|miss|hit|aggregate)\)", re.IGNORECASE)
_WORD = re.compile(r"[A-Za-z]{4}")
_FULL, _READ = "itom", "pcirdcur"
_PARTIAL = ("itomcachenear", "rfo")
_WRITE_BYTES, _READ_BYTES = "pciewrb", "pcierdb"
_IN_BYTES = {_WRITE_BYTES: LINE_BYTES, _READ_BYTES: LINE_BYTES}  # the others count transfers
_OTHER_EVENTS = ("crd", "drd", "prd", "ucrdf", "wil", "wcil", "wcilf")  # only checked for wraps
# Up to Ivy Bridge: other names, and columns for the transfers that do not use DDIO.
_OLD_NAMES = {"pcierdcur": _READ, "pcieitom": _FULL}
_BYPASSING = ("pciensrd", "pciewilf", "pcienswr", "pcienswrf")
_BYPASSED = (
    "some transfers are non-allocating or non-snooped (PCIeWiLF, PCIeNS*): they bypass DDIO, "
    "and are in neither the hit rates nor the device traffic"
)
_COLUMNS = {"skt", _FULL, _READ, *_PARTIAL, *_IN_BYTES, *_OTHER_EVENTS, *_BYPASSING}

Row = dict[str, tuple[float, float]]  # by column: the count and its slack


def recognises(line: str) -> bool:
    if "skt" not in line.lower():
        return False
    keys = cells.header_keys(line)
    return "skt" in keys and any(key.startswith("pci") or key == _FULL for key in keys)


def read(lines: Iterable[str], notes: LogNotes) -> Iterator[Sample]:
    for rows in gather(_rows(lines, notes), notes):
        by_socket: dict[int, dict[str, Row]] = {}
        for (socket, label), row in rows.items():
            by_socket.setdefault(socket, {})[label] = row
        shapes = {frozenset(labelled) for labelled in by_socket.values()}
        if shapes == {frozenset([""])}:
            notes.lacks_hit_rows = True
            notes.warn(NO_HIT_RATES)
        elif shapes != {frozenset(["total", "miss", "hit"])}:
            notes.drop(DAMAGED)
            continue
        sockets = {socket: _socket(labelled, notes) for socket, labelled in by_socket.items()}
        yield Sample(notes.interval_or_default_s(), sockets=sockets)


def _rows(lines: Iterable[str], notes: LogNotes) -> Iterator[tuple[tuple[int, str], Row] | Mark]:
    header, delimiter = "", ","
    keys: list[str] = []
    for line in lines:
        if line == header or recognises(line):
            if line != header:
                if header and not notes.line_ended and header.startswith(line):
                    yield from (Mark.BOUNDARY, Mark.BAD_ROW)
                    continue
                header, delimiter = line, cells.find_delimiter(line)
                keys = _read_header(line, delimiter, notes)
            yield Mark.BOUNDARY
        elif line.lstrip().startswith("--"):
            yield Mark.BOUNDARY
        elif line.lstrip(' \t",;')[:1].isdigit():
            label = _LABEL.search(line)
            bare = line.replace(label[0], "") if label else line
            text = delimiter == "|" and "|" not in bare
            values = cells.split_text_row(bare) if text else cells.split_row(bare, delimiter)
            row = _read_row(keys, values)
            if row is not None:
                yield (int(row.pop("skt")[0]), label[1].lower() if label else ""), row
            elif label or not notes.line_ended or not _WORD.search(line):  # not a program's output
                yield Mark.BAD_ROW


def _read_header(line: str, delimiter: str, notes: LogNotes) -> list[str]:
    names = [name.replace("PCIeRdCur", "PCIRdCur") for name in cells.split_row(line, delimiter)]
    keys = cells.trimmed([_OLD_NAMES.get(key, key) for key in map(cells.column_key, names)])
    if _FULL not in keys or _READ not in keys:
        raise InputError(
            f"line {notes.line}: a pcm-pcie header without both ItoM and PCIRdCur; "
            "the layouts from Sandy Bridge on are supported"
        )
    notes.columns = tuple(
        name for name, key in zip(names, keys, strict=False) if key not in ("", "skt")
    )
    return keys


def _read_row(keys: list[str], values: list[str]) -> Row | None:
    if len(values) < len(keys) or any(values[len(keys) :]):
        return None
    row = {}
    for key, value in zip(keys, values, strict=False):
        if key in _COLUMNS:
            if (count := cells.read_count(value)) is None:
                return None
            row[key] = count
    return row


def _wrapped_columns(row: Row) -> list[str]:
    return [key for key, (count, _) in row.items() if count > COUNT_LIMIT * _IN_BYTES.get(key, 1)]


def _socket(labelled: dict[str, Row], notes: LogNotes) -> SocketSample:
    total = labelled.get("total") or labelled[""]
    miss, hit = labelled.get("miss", {}), labelled.get("hit", {})
    partial = next((key for key in _PARTIAL if key in total), None)
    if any(row.keys() != total.keys() for row in labelled.values()):
        notes.drop(DAMAGED)
        return SocketSample()
    if _wrapped_columns(total) or _wrapped_columns(miss):
        notes.drop(WRAPPED)
        return SocketSample()
    minor = _MINOR_SHARE * (total[_FULL][0] + total[_READ][0])
    # Some releases compute Hit = Total - Miss from different time slices, with no clamp.
    for key in _wrapped_columns(hit):
        if key in _IN_BYTES:
            del total[key]
        elif key not in (_FULL, _READ, partial) or total[key][0] <= min(minor, miss[key][0]):
            notes.drop(_CLAMPED)
            hit[key] = (0.0, 0.0)
        else:
            notes.drop(WRAPPED)
            return SocketSample()
    if sum(total[key][0] for key in _BYPASSING if key in total) > minor:
        notes.warn(_BYPASSED)

    def transfers(key: str | None) -> Transfers | None:
        if key is None or key not in total:
            return None
        (count, slack), unit = total[key], _IN_BYTES.get(key, 1)
        if not hit:
            return Transfers(count / unit, None, slack / unit)
        return Transfers(count / unit, hit[key][0] / unit, slack / unit, hit[key][1] / unit)

    socket = SocketSample(transfers(_FULL), transfers(partial), transfers(_READ))
    socket.writes_from_bytes = transfers(_WRITE_BYTES)
    if partial != "rfo":  # before Ice Lake, the read bytes also count the cores' own reads
        socket.reads_from_bytes = transfers(_READ_BYTES)
    return socket
