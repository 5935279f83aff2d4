"""Reading a user's slice hash and latencies from a TOML file."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from dcamodel.advice.slices.placement import ADDRESS_BITS
from dcamodel.base.errors import InputError, check_format_version, located, shown
from dcamodel.base.files import StrPath, read_toml
from dcamodel.base.units import parse_count, parse_number
from dcamodel.spec.keys import Key, parse_table
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.slices import (
    CoreLatency,
    SliceHash,
    SliceMap,
    approximate_latency,
    slice_map,
)

FORMAT_VERSION = 1
MOST_CYCLES = 10_000
Item = TypeVar("Item")


def load_slice_map(path: StrPath, machine: Machine) -> SliceMap:
    """The machine's slice map, with whatever the file gives in place of the built-in parts."""
    built_in = slice_map(machine)
    tables = read_toml(path)
    with located(path):
        check_format_version(tables.pop("format_version", FORMAT_VERSION), FORMAT_VERSION)
        slices = machine.llc_slices
        given = parse_table(tables, _keys(slices))
        if not given.keys() & {"masks", "table", "cycles"}:
            raise InputError("gives none of masks, table and cycles")
        return SliceMap(
            hash=_hash(built_in.hash, given.get("masks", ()), given.get("table", ())),
            cores=_cores(built_in.cores, given.get("cycles", ())),
            clock_hz=given["clock_ghz"] * 1e9 if "clock_ghz" in given else built_in.clock_hz,
        )


def _keys(slices: int) -> dict[str, Key]:
    parsers: dict[str, Callable[[object], object]] = {
        "masks": partial(_list, _mask),
        "table": partial(_list, partial(parse_count, least=0, most=slices - 1)),
        "cycles": partial(_rows, slices),
        "clock_ghz": partial(parse_number, least=0.1, most=100),
    }
    return {name: Key(name, parse) for name, parse in parsers.items()}


def _list(parse: Callable[[object], Item], value: object) -> tuple[Item, ...]:
    if not isinstance(value, list) or not value:
        raise InputError(f"expected a list with something in it, got {shown(value)}")
    items = []
    for number, item in enumerate(value, 1):
        with located(f"entry {number}"):
            items.append(parse(item))
    return tuple(items)


def _mask(value: object) -> int:
    try:
        mask = int(value, 16) if isinstance(value, str) else value
    except ValueError:
        mask = None
    if isinstance(mask, bool) or not isinstance(mask, int) or not 0 <= mask < 1 << ADDRESS_BITS:
        raise InputError(f"expected an address mask such as 0x1B5F575440, got {shown(value)}")
    if mask % 64:
        raise InputError(f"{mask:#x} has bits within a line; masks apply to byte addresses")
    return mask


def _rows(slices: int, value: object) -> tuple[tuple[float, ...], ...]:
    """Latencies as one list, for core 0, or as one list for each core."""

    def row(listed: object) -> tuple[float, ...]:
        cycles = _list(partial(parse_number, least=1, most=MOST_CYCLES), listed)
        if len(cycles) != slices:
            raise InputError(f"has {len(cycles)} values for {slices} slices")
        return cycles

    nested = isinstance(value, list) and value and isinstance(value[0], list)
    return _list(row, value) if nested else (row(value),)


def _hash(built_in: SliceHash, masks: tuple[int, ...], table: tuple[int, ...]) -> SliceHash:
    if not masks and not table:
        return built_in
    values, slices = 1 << len(masks), built_in.slices
    if not table and values != slices:
        raise InputError(f"masks: {len(masks)} give {values} slices, not {slices}; add a table")
    if table and masks and len(table) % values:
        raise InputError(
            f"table: with {len(masks)} masks its length must be a multiple of {values}, "
            f"but is {len(table)}"
        )
    if table and (unused := set(range(slices)) - set(table)):
        raise InputError(f"table: never names slice {min(unused)} of the machine's {slices}")
    return dataclasses.replace(built_in, source="user", masks=masks, table=table)


def _cores(
    built_in: tuple[CoreLatency, ...], rows: tuple[tuple[float, ...], ...]
) -> tuple[CoreLatency, ...]:
    """Cores beyond the last row keep their home slice, and take the spread of the first row."""
    if not rows:
        return built_in
    given = (CoreLatency(home=row.index(min(row)), cycles=row, source="user") for row in rows)
    others = (
        approximate_latency(rows[0], (core.home,), len(rows[0])) for core in built_in[len(rows) :]
    )
    return (*given, *others)
