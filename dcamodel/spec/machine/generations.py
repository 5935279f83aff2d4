"""The Xeon generations, from `data/generations/`. Knowing one permits no write to a host."""

import tomllib
from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dcamodel.base.record import Record
from dcamodel.base.units import LINE_BYTES

MIB = 1 << 20
_FOLDER = Path(__file__).parent / "data" / "generations"


class Slice(NamedTuple):
    """One slice of an LLC."""

    llc_ways: int
    sets_per_slice: int
    above_mib: float = 0  # only larger LLCs are built of it

    @property
    def mib(self) -> float:
        return self.llc_ways * self.sets_per_slice * LINE_BYTES / MIB

    def count_in(self, llc_mib: float) -> int:
        return max(1, round(llc_mib / self.mib))

    def rounded_mib(self, llc_mib: float) -> float:
        return self.count_in(llc_mib) * self.mib


class Support(IntEnum):
    NONE = 0
    UNVERIFIED = 1  # `apply` writes it only when told to
    VERIFIED = 2


class Settable(NamedTuple):
    """What a CPU can be set to: the `[settable]` table of its generation's file.

    Advice and plans stay within it. Only the host's allow-list permits a write.
    """

    ddio_ways: Support
    port_switch: Support  # turning DDIO off for one device
    cat_classes: int = 8  # the root group's included; Skylake's, and later parts have no fewer
    min_ways: int = 1  # the shortest mask that CAT takes
    mba: bool = True  # Memory Bandwidth Allocation, which came with Skylake


class Generation(Record, kw_only=True):
    """What a generation's parts have in common: the `[parts]` table of its file."""

    name: str
    title: str
    typical_part: str  # the measured one, if any was
    validation: Literal["measured", "sparse", "none"] = "none"
    validation_note: str = ""
    caveat: str = ""
    settable: Settable

    cpu_models: Sequence[int]  # within Intel's family 6, from Linux's intel-family.h
    first_stepping: int = 0

    llc_ways: int
    sets_per_slice: int
    other_llc: Sequence[Mapping[str, Any]] = ()
    l2_sets: int
    l2_ways: int
    cores_per_l2: int = 1
    most_snc: int
    pcie_generation: int
    core_kind: Literal["P-cores", "E-cores"] = "P-cores"

    # For parts whose own are not known.
    memory_channels: int
    memory_mts: int

    def llc_slice(self, llc_mib: float, llc_ways: int | None = None) -> Slice:
        """The kind of slice that has these ways, or else that best divides an LLC of this size."""
        kinds = [Slice(self.llc_ways, self.sets_per_slice)]
        kinds += [Slice(**other) for other in self.other_llc]
        return min(
            kinds,
            key=lambda kind: (
                kind.llc_ways != llc_ways,
                llc_mib <= kind.above_mib,
                abs(kind.rounded_mib(llc_mib) - llc_mib),
                -kind.above_mib,
            ),
        )


@cache
def generation_file(generation: str) -> dict[str, Any]:
    """A generation's data file: `parts`, `machine` keys, and the paper's `latency_ns` if any."""
    return tomllib.loads((_FOLDER / f"{generation}.toml").read_text("utf-8"))


def machine_keys(generation: str) -> dict[str, Any]:
    """A generation's `[machine]` keys, on top of those of the generation that it is `like`."""
    data = generation_file(generation)
    inherited = machine_keys(data["like"]) if "like" in data else {}
    return inherited | dict(data.get("machine", {}))


@cache
def find_generation(name: str) -> Generation:
    data = generation_file(name)
    table = data["settable"]
    supports = {key: Support[table[key].upper()] for key in ("ddio_ways", "port_switch")}
    return Generation(name=name, settable=Settable(**table | supports), **data["parts"])


def generation_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def generation_of_cpuid(model: int | None, stepping: int | None) -> Generation | None:
    """The generation of an Intel CPU of family 6. Three share a model and differ in stepping."""
    matches = [
        generation
        for generation in map(find_generation, generation_names())
        if model in generation.cpu_models and generation.first_stepping <= (stepping or 0)
    ]
    return max(matches, key=lambda generation: generation.first_stepping, default=None)
