"""Quantities as people type them, and as they like to read them."""

import math
import re
from typing import Literal

from dcamodel.base import limits
from dcamodel.base.errors import InputError, OutOfRangeError, shown
from dcamodel.base.record import Record

LINE_BYTES = 64
WIRE_OVERHEAD_BYTES = 24  # preamble, frame check sequence and inter-frame gap

_QUANTITY = re.compile(r"([-+]?[\d.][\d.,_]*(?:[eE][-+]?\d+)?)\s*(\D*)", re.ASCII)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_PREFIXED = re.compile(r"(?:([kmgt])(i?))?(.*)", re.IGNORECASE | re.DOTALL)
_PER_SECOND = re.compile(r"(ps|/s|/sec)$", re.IGNORECASE)
_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}


class NetworkRate(Record):
    """A rate in the unit it was given in, so that it holds when the packet size changes."""

    value: float
    unit: Literal["bps", "pps"]

    def packets_per_s(self, mean_packet_bytes: float) -> float:
        if self.unit == "pps":
            return self.value
        return self.value / (8 * (mean_packet_bytes + WIRE_OVERHEAD_BYTES))

    def __str__(self) -> str:
        return _with_prefix(self.value, self.unit, digits=4)


def _split(value: object, example: str) -> tuple[float, str]:
    """The number and the unit text of a quantity, which must be finite and not negative."""
    malformed = InputError(f"expected a value such as {example}, got {shown(value)}")
    if isinstance(value, bool):
        raise malformed
    digits, unit = value, ""
    if isinstance(value, str):
        match = _QUANTITY.fullmatch(" ".join(value.split())) if len(value) < 100 else None
        if match is None:
            raise malformed
        unit = match[2].replace(" ", "")
        digits = _without_commas(match[1], unit)
    try:
        number = float(digits)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        raise malformed from None
    if not math.isfinite(number):
        raise InputError(f"must be a finite number, got {shown(value)}")
    if number < 0:
        raise InputError(f"must not be negative, got {shown(value)}")
    return number, unit


def _without_commas(digits: str, unit: str) -> str:
    if not _GROUPED.fullmatch(digits):
        return digits.replace(",", ".")
    if digits.count(",") == 1 and "." not in digits and unit.lower() not in ("", "b", "bytes"):
        whole, decimal = digits.replace(",", ""), digits.replace(",", ".")
        raise InputError(f"{digits!r} is ambiguous; write {whole} or {decimal}")
    return digits.replace(",", "")


def _scaled(number: float, unit: str, bare_is_binary: bool = False) -> tuple[float, str]:
    """Apply a unit's K, M, G or T prefix, and return the rest of the unit."""
    match = _PREFIXED.fullmatch(unit)
    assert match is not None
    prefix, binary, rest = match.groups()
    if not prefix:
        return number, rest
    base = 1024 if binary or (bare_is_binary and not rest) else 1000
    return number * base ** ("kmgt".index(prefix.lower()) + 1), rest


def _within(number: float, value: object, least: float, most: float, unit: str = "") -> float:
    if not least <= number <= most:
        raise OutOfRangeError(
            f"must be between {least:,.15g} and {most:,.15g}{unit}, got {shown(value)}"
        )
    return number


def _whole(number: float, value: object) -> int:
    if number != int(number):
        raise InputError(f"must be a whole number, got {shown(value)}")
    return int(number)


def parse_number(value: object, least: float = 0.0, most: float = math.inf) -> float:
    """A plain number within limits. `4k` is 4,096, as it is for a ring."""
    number, rest = _scaled(*_split(value, "16"), bare_is_binary=True)
    if rest:
        raise InputError(f"expected a plain number, got {shown(value)}")
    return _within(number, value, least, most)


def parse_count(value: object, least: int, most: int) -> int:
    return _whole(parse_number(value, least, most), value)


def parse_fraction(value: object) -> float:
    """`0.25` or `25%`."""
    number, unit = _split(value, "0.25 or 25%")
    if unit not in ("", "%") or number > (100 if unit else 1):
        raise InputError(f"expected a fraction such as 0.25 or 25%, got {shown(value)}")
    return number / 100 if unit else number


def parse_bytes(value: object, least: int, most: int) -> int:
    """A size. `KB` is 1,000 bytes; `KiB` and a bare `K` are 1,024."""
    number, unit = _split(value, "1500 or '2 MiB'")
    size, rest = _scaled(number, unit, bare_is_binary=True)
    if rest.lower() not in ("", "b", "byte", "bytes"):
        raise InputError(f"expected a size such as 1500 or '2 MiB', got {shown(value)}")
    _within(size, value, least, most, " bytes")
    return _whole(size, value) if size == number else round(size)


def parse_seconds(value: object) -> float:
    number, unit = _split(value, "'1 ms'")
    if number and unit.lower() not in _SECONDS:
        raise InputError(f"expected a time with a unit (s, ms, us or ns), got {shown(value)}")
    return _within(number * _SECONDS.get(unit.lower(), 1.0), value, 0, limits.DURATION_S, " s")


def _rate(value: object, example: str, usual: str) -> tuple[float, str]:
    """A rate and what it counts: bits, bytes or packets. `usual` settles a careless unit."""
    number, unit = _split(value, example)
    number, rest = _scaled(number, unit)
    stem = _PER_SECOND.sub("", rest)
    if unit.isupper() or unit.islower():  # such as "gb/s" or "GBPS": the case says nothing
        if rest.lower() == "bps":
            stem = "bit"
        elif stem == "b":
            stem = usual
    counted = {"b": "bit", "B": "byte", "": usual}.get(stem, stem.lower().rstrip("s"))
    counted = {"p": "packet", "pkt": "packet", "be": "bit"}.get(counted, counted)
    if counted not in ("bit", "byte", "packet"):
        raise InputError(f"expected a rate such as {example}, got {shown(value)}")
    return _within(number, value, 0, limits.RATE_PER_S, " a second"), counted


def parse_network_rate(value: object) -> NetworkRate:
    """`100G`, `100 Gbps` or `8.2Mpps`. Bits are wire bits."""
    example = "'100 Gbps' or '8.2 Mpps'"
    number, counted = _rate(value, example, usual="bit")
    if number < 1:
        raise InputError(f"must be at least 1 a second, got {shown(value)}")
    if not _split(value, example)[1]:
        raise InputError(f"needs a unit, as in {example}; got {shown(value)}")
    if counted == "packet":
        return NetworkRate(number, "pps")
    return NetworkRate(number * (8 if counted == "byte" else 1), "bps")


def parse_bytes_per_s(value: object, least: float = 0.0) -> float:
    """`1.5 GiB/s`, `500MB/s` or `8 Gbps`. A bare number is bytes a second."""
    number, counted = _rate(value, "'1.5 GB/s'", usual="byte")
    if counted == "packet":
        raise InputError(f"expected bytes a second, such as '1.5 GB/s', got {shown(value)}")
    number /= 8 if counted == "bit" else 1
    return _within(number, value, least, limits.RATE_PER_S, " B/s")


def _with_prefix(number: float, unit: str, digits: int = 3) -> str:
    number = float(f"{number:.{digits}g}")
    for power, prefix in ((4, "T"), (3, "G"), (2, "M"), (1, "k")):
        if number >= 1000**power:
            return f"{number / 1000**power:g} {prefix}{unit}"
    return f"{number:.0f} {unit}"


def format_bytes_per_s(bytes_per_s: float) -> str:
    return _with_prefix(bytes_per_s, "B/s")


def format_packets_per_s(packets_per_s: float) -> str:
    return _with_prefix(packets_per_s, "pps")


def format_bytes(size_bytes: float) -> str:
    for power, unit in ((3, "GiB"), (2, "MiB"), (1, "KiB")):
        if size_bytes >= 1000 * 1024 ** (power - 1):
            return f"{size_bytes / 1024**power:.3g} {unit}"
    return f"{size_bytes:.0f} B"


def format_seconds(seconds: float) -> str:
    for unit in ("s", "ms", "us"):
        if seconds >= 0.9995 * _SECONDS[unit]:
            return f"{float(f'{seconds / _SECONDS[unit]:.3g}'):g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def format_percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}%"


def format_loss(share: float | None) -> str:
    """A loss of one packet in 10,000 matters, so small shares keep their digits."""
    if share is None:
        return "-"
    return f"{100 * share:.2g}%" if 1e-6 <= share < 0.095 else f"{share:.0%}"
