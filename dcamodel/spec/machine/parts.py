"""The table of Xeon parts, `data/xeons.csv`, whose sources `docs/reference/cpus.md` gives."""

import csv
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dcamodel.base.errors import InputError, shown
from dcamodel.spec.machine.cpu_names import CpuName, parse_cpu_name, short_key

_TABLE = Path(__file__).parent / "data" / "xeons.csv"
_XEON_6 = ("granite-rapids", "sierra-forest")


class Part(NamedTuple):
    """One socket of a Xeon model. What is not known is None."""

    preset: str
    model: str  # as Intel writes it
    generation: str
    llc_mib: float
    llc_ways: int | None = None
    cores: int | None = None
    memory_channels: int | None = None
    memory_mts: int | None = None
    source: str | None = None  # None for a part that is not in the table


def preset_of(model: str) -> str:
    """`E5-2650 v4` is `xeon-e5-2650v4`, and `Gold 5520+` is `xeon-gold-5520plus`."""
    return "xeon-" + model.lower().replace(" v", "v").replace(" ", "-").replace("+", "plus")


@cache
def _rows() -> dict[str, list[str]]:
    """By the model's key, oldest generation first. A row is parsed only when it is wanted."""
    _, *rows = csv.reader(_TABLE.read_text("utf-8").splitlines())
    return {_key(row[0]): row for row in rows}


def _key(model: str) -> str:
    first, _, rest = model.lower().replace("+", "plus").partition(" ")
    return (rest if first.isalpha() else first + rest).replace("-", "")


def _part(key: str) -> Part:
    model, generation, cores, llc_mib, source, ways, channels, mts = _rows()[key]
    counts = (int(cell) if cell else None for cell in (ways, cores, channels, mts))
    return Part._make((preset_of(model), model, generation, float(llc_mib), *counts, source))


@cache
def listed_parts() -> tuple[Part, ...]:
    return tuple(map(_part, _rows()))


def listed_part(name: CpuName) -> Part | None:
    """The part that a name means. The family may be left out where only one part then fits."""
    for key in (name.key, f"{name.key}plus"):
        if key in _rows():
            return _part(key)
    if name.tier or not name.key[:1].isdigit():
        return None
    versions = {name.key + version for version in ("", "v2", "v3", "v4")}
    fitting = [key for key in _rows() if name.key in key and short_key(key) in versions]
    if len(fitting) > 1:
        models = ", ".join(_part(key).model for key in fitting)
        raise InputError(f"{shown(name.text)} could be any of {models}; give the whole name")
    return _part(fitting[0]) if fitting else None


def search_parts(search: str) -> list[Part]:
    """The parts that have every word, or whose model contains the whole search as a CPU's name."""
    if re.fullmatch(r"(?i)\s*(intel )?xeon ?6\s*", search):
        return [part for part in listed_parts() if part.generation in _XEON_6]
    whole = parse_cpu_name(search)
    names = map(parse_cpu_name, re.split(r"\s+|(?<=[a-z]{2})-", search))
    words = [word for name in names for word in (name.tier, name.key) if word]
    if search.strip() and not words:
        return []

    def has(key: str, part: Part, word: str) -> bool:
        if any(map(str.isdigit, word)):
            return word in key
        tokens = re.findall("[a-z]+", f"{part.preset} {part.generation}")
        spelt_out = [*tokens, part.generation.replace("-", "")]
        return word in tokens or (len(word) > 2 and any(t.startswith(word) for t in spelt_out))

    readings = (words, [word for word in (whole.tier, whole.key) if word] or words)
    return [
        part
        for key, part in zip(_rows(), listed_parts(), strict=True)
        if any(all(has(key, part, word) for word in reading) for reading in readings)
    ]


def similar_parts(name: CpuName) -> list[Part]:
    """Parts with the same number, or else with two of its digits swapped."""
    number = name.short_key[:4]
    if len(number) < 4 or not number.isdigit():
        return []
    family = name.key.removesuffix(name.short_key)
    swaps = {number[:at] + number[at + 1] + number[at] + number[at + 2 :] for at in range(3)}
    same = [key for key in _rows() if short_key(key).startswith(number)]
    swapped = [name.key.replace(number, swap, 1) for swap in sorted(swaps)]
    in_family = [key for key in same if key.startswith(family + number)]
    return [_part(key) for key in in_family or same or swapped if key in _rows()]
