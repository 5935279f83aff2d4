"""Where a line's LLC slice is, and the headroom that moves it near a core, from a user's file."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from dcamodel.base.document import Document, Reported, Table
from dcamodel.base.errors import InputError, check_format_version, located, shown
from dcamodel.base.files import StrPath, read_toml
from dcamodel.base.units import LINE_BYTES, format_percent, parse_count, parse_number
from dcamodel.spec.keys import Key, parse_table
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.slices import (
    HEADROOM_CHOICES,
    XOR_ADDRESS_BITS,
    CoreLatency,
    SliceHash,
    SliceMap,
    Source,
    approximate_latency,
    slice_map,
)

ADDRESS_BITS = 52  # the most that x86 allows a physical address
SAMPLE_LINES = (2 << 20) // LINE_BYTES  # the first huge page stands for all of memory
SMALL_HEADROOM_BYTES = 512
FORMAT_VERSION = 1
MOST_CYCLES = 10_000
Item = TypeVar("Item")


@dataclass(frozen=True, kw_only=True)
class AddressAdvice:
    address: str  # in hexadecimal
    slice: int
    cycles: float
    headroom_bytes: int
    slice_with_headroom: int
    saving_cycles: float


@dataclass(frozen=True, kw_only=True)
class Headroom:
    """The shifts that packets need. The largest holds for the sample, and is no bound."""

    median_bytes: int
    p95_bytes: int
    max_bytes: int
    under_512_bytes: float
    reaches_home: float  # the rest settle for the nearest slice within reach


@dataclass(frozen=True, kw_only=True)
class SliceAdvice(Reported):
    slices: int
    hash_source: Source
    core: int
    home_slice: int
    cycles: tuple[float, ...]  # from the core to each slice
    latency_source: Source
    addresses: tuple[AddressAdvice, ...]
    headroom: Headroom
    expected_saving_cycles: float  # on each LLC hit to a packet's first line
    expected_saving_s: float
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def document(self) -> Document:
        headroom = self.headroom
        summary = (
            f"{self.slices} slices (hash: {self.hash_source}; latencies: {self.latency_source}).\n"
            f"Core {self.core} is nearest to slice {self.home_slice}: "
            f"{self.cycles[self.home_slice]:g} cycles, against a mean of "
            f"{np.mean(self.cycles):.1f}.\n"
            f"Headroom: median {headroom.median_bytes} B, largest {headroom.max_bytes} B in the "
            f"first 2 MiB; {format_percent(headroom.reaches_home)} of buffers reach that slice.\n"
            f"Expected saving: {self.expected_saving_cycles:.1f} cycles "
            f"({self.expected_saving_s * 1e9:.1f} ns) for each header read from the LLC."
        )
        rows = [
            [
                each.address,
                str(each.slice),
                f"{each.cycles:g}",
                f"{each.headroom_bytes} B",
                str(each.slice_with_headroom),
                f"{each.saving_cycles:g}",
            ]
            for each in self.addresses
        ]
        header = ["address", "slice", "cycles", "headroom", "new slice", "cycles saved"]
        return [Table(header, rows), summary]


def advise_slices(slices: SliceMap, core: int = 0, addresses: Sequence[int] = ()) -> SliceAdvice:
    """Each physical address's slice, the headroom that brings it near `core`, and the gain."""
    if not 0 <= core < len(slices.cores):
        raise InputError(f"core: must be between 0 and {len(slices.cores) - 1}, got {shown(core)}")
    latency = slices.cores[core]
    cycles = np.array(latency.cycles)
    lines = np.arange(SAMPLE_LINES)
    shifted = lines + slices.headroom_lines(lines, core)
    before, after = (cycles[slices.hash.of_lines(each)].mean() for each in (lines, shifted))
    return SliceAdvice(
        slices=slices.hash.slices,
        hash_source=slices.hash.source,
        core=core,
        home_slice=latency.home,
        cycles=latency.cycles,
        latency_source=latency.source,
        addresses=tuple(_advise_address(slices, core, address) for address in addresses),
        headroom=headroom_distribution(slices, [core]),
        expected_saving_cycles=float(before - after),
        expected_saving_s=float(before - after) / slices.clock_hz,
        warnings=tuple(_warnings(slices, core, addresses)),
    )


def headroom_distribution(slices: SliceMap, cores: Iterable[int]) -> Headroom:
    """Over every line of the first 2 MiB as a buffer's start, and each of `cores` as its reader."""
    lines = np.arange(SAMPLE_LINES)
    shifts, at_home = [], []
    for core in cores:
        shifts.append(slices.headroom_lines(lines, core))
        at_home.append(slices.hash.of_lines(lines + shifts[-1]) == slices.cores[core].home)
    headroom_bytes = np.concatenate(shifts) * LINE_BYTES
    median, p95, largest = np.quantile(headroom_bytes, [0.5, 0.95, 1], method="inverted_cdf")
    return Headroom(
        median_bytes=int(median),
        p95_bytes=int(p95),
        max_bytes=int(largest),
        under_512_bytes=float(np.mean(headroom_bytes < SMALL_HEADROOM_BYTES)),
        reaches_home=float(np.mean(at_home)),
    )


def parse_address(text: str) -> int:
    """A physical address: hexadecimal after `0x`, and otherwise decimal."""
    digits = text.strip().lower()
    try:
        return int(digits, 16 if digits.startswith("0x") else 0)
    except ValueError:
        raise InputError(
            f"address: expected a number such as 0x12345680 (hexadecimal needs its 0x), "
            f"got {shown(text)}"
        ) from None


def _advise_address(slices: SliceMap, core: int, address: int) -> AddressAdvice:
    if not 0 <= address < 1 << ADDRESS_BITS:
        raise InputError(
            f"address: must be physical, so between 0 and 2^{ADDRESS_BITS}, got {shown(address)}"
        )
    line = np.array([address // LINE_BYTES])
    shift = slices.headroom_lines(line, core)
    before, after = (int(slices.hash.of_lines(each)[0]) for each in (line, line + shift))
    cycles = slices.cores[core].cycles
    return AddressAdvice(
        address=f"{address:#x}",
        slice=before,
        cycles=cycles[before],
        headroom_bytes=int(shift[0]) * LINE_BYTES,
        slice_with_headroom=after,
        saving_cycles=round(cycles[before] - cycles[after], 6),
    )


def _warnings(slices: SliceMap, core: int, addresses: Sequence[int]) -> Iterable[str]:
    if slices.hash.source == "approximation":
        yield (
            f"no hash is built in for these {slices.hash.slices} slices, so an even approximation "
            "stands in: any one address's slice and headroom will be wrong on hardware. "
            "Give the part's table with --map"
        )
    reach = max(addresses, default=0) + (HEADROOM_CHOICES - 1) * LINE_BYTES
    if slices.hash.source == "published" and slices.hash.masks and reach >> XOR_ADDRESS_BITS:
        yield f"the published hash covers {XOR_ADDRESS_BITS} address bits; higher ones are ignored"
    if slices.cores[core].source == "approximation":
        yield (
            f"core {core}'s latencies were never measured on this part; they are an approximation "
            "from another core's. Give measured ones with --map"
        )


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
