"""Scenarios as TOML that a person would write, and that reads back exactly."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from dcamodel.base import limits
from dcamodel.base.units import parse_bytes, parse_bytes_per_s, parse_network_rate, parse_seconds
from dcamodel.spec.keys import key_named

_TIMES = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_SIZES = {"GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10}
_PREFIXES = {"G": 1e9, "M": 1e6, "k": 1e3}
_LEAST_PREFIXED_BYTES = 1 << 16  # people write a packet's or a buffer's size in plain bytes
_INLINE = ("packet_bytes", "protocol")


def toml_text(tables: Mapping[str, Any]) -> str:
    """A file from tables such as `Scenario.to_dict` gives."""
    return "\n".join(_lines(tables, "")).lstrip("\n") + "\n"


def _lines(table: Mapping[str, Any], prefix: str) -> Iterator[str]:
    nested: list[tuple[str, str, Mapping[str, Any]]] = []
    for name, value in table.items():
        if isinstance(value, Mapping) and name not in _INLINE:
            nested.append((f"[{prefix}{name}]", name, value))
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            nested += [(f"[[{prefix}{name}]]", name, each) for each in value]
        else:
            yield f"{_key(name)} = {toml_value(readable(name, value))}"
    for title, name, inner in nested:
        yield from ("", title, *_lines(inner, f"{prefix}{name}."))


def toml_value(value: object) -> str:
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{_key(key)} = {toml_value(each)}" for key, each in value.items())
        return f"{{ {pairs} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, int):
        return json.dumps(value)
    letters = (
        letter if letter.isprintable() else f"\\U{ord(letter):08x}"
        for letter in json.dumps(str(value), ensure_ascii=False)
    )
    return "".join(letters)


def _key(name: object) -> str:
    return str(name) if re.fullmatch(r"[\w-]+", str(name), re.ASCII) else toml_value(str(name))


def readable(name: str, value: Any) -> Any:
    """A key's value with a handy unit, such as `200 ns`, if that reads back as the same number."""
    unit = key_named(name).unit
    if unit == "s":
        return _with_unit(value, parse_seconds(value), _TIMES, parse_seconds)
    if unit == "bytes" and isinstance(value, int) and value >= _LEAST_PREFIXED_BYTES:
        parse = partial(parse_bytes, least=0, most=limits.WORKING_SET_BYTES)
        whole = {unit: size for unit, size in _SIZES.items() if value % size == 0}
        return _with_unit(value, value, whole, parse)
    if unit == "B/s" and isinstance(value, float):
        return _with_unit(value, value, _prefixed("B/s"), parse_bytes_per_s)
    if unit == "B/s" and re.fullmatch(r"[\d.e+]+ [bp]ps", str(value)):
        rate = parse_network_rate(value)
        return _with_unit(value, rate.value, _prefixed(rate.unit), parse_network_rate)
    return value


def _prefixed(unit: str) -> dict[str, float]:
    return {prefix + unit: size for prefix, size in _PREFIXES.items()}


def _with_unit(
    value: Any, amount: float, units: Mapping[str, float], parse: Callable[[Any], object]
) -> Any:
    texts = (f"{amount / size:.12g} {unit}" for unit, size in units.items() if amount >= size)
    return next((text for text in texts if parse(text) == parse(value)), value)
