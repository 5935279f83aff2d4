"""Machines from the data files under `machines/`."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from dcamodel.spec import keys
from dcamodel.spec.errors import unknown
from dcamodel.spec.machine import Machine

_FOLDER = Path(__file__).parent / "machines"
_NOISE = re.compile(r"model name:?|\((r|tm)\)|[®™]|intel|xeon|cpu|processor|@.*|[^a-z0-9+]")
_TIERS = re.compile(r"^(platinum|gold|silver|bronze)")


@cache
def preset_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _FOLDER.glob("*.toml")))


def _essence(name: str) -> str:
    """What `xeon-gold-6140`, `6140` and the name that lscpu prints have in common."""
    return _TIERS.sub("", _NOISE.sub("", name[:200].lower())).replace("+", "plus")


def find_preset(name: object) -> Machine:
    """The machine for a preset's name, or for a CPU's name as lscpu prints it."""
    for preset in preset_names():
        if _essence(preset) == _essence(str(name)):
            return _read_preset(preset)
    error = unknown("preset", name, preset_names())
    error.args = (
        f"{error} For a CPU with no preset, take one of its generation from "
        "`dcamodel presets` and override llc_sets and llc_ways.",
    )
    raise error


@cache
def generation_file(generation: str) -> dict[str, Any]:
    """A generation's data file: its `machine` keys, and the paper's `latency_ns` if it has any."""
    return tomllib.loads((_FOLDER / "generations" / f"{generation}.toml").read_text("utf-8"))


def _generation_keys(generation: str) -> dict[str, Any]:
    data = generation_file(generation)
    inherited = _generation_keys(data["like"]) if "like" in data else {}
    return inherited | dict(data.get("machine", {}))


@cache
def _read_preset(name: str) -> Machine:
    part = tomllib.loads((_FOLDER / f"{name}.toml").read_text("utf-8"))
    table = _generation_keys(part["generation"]) | part["machine"]
    return Machine(
        preset=name,
        generation=part["generation"],
        validation=part["validation"],
        validation_note=part["validation_note"],
        **keys.parse_table(table, keys.MACHINE),
    )
