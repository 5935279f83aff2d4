"""`dcamodel presets`."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from dcamodel.base.document import Document, Table
from dcamodel.base.errors import InputError, shown
from dcamodel.base.terminal import as_text
from dcamodel.base.units import format_bytes
from dcamodel.cli.output import JsonFlag, print_json
from dcamodel.spec.machine.cpu_names import likely_generation, parse_cpu_name, require_ddio
from dcamodel.spec.machine.generations import Generation
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.parts import listed_parts, preset_of
from dcamodel.spec.machine.presets import find_preset, listed_generations
from dcamodel.spec.machine.presets import presets as search_presets

_VALIDATION = {
    "measured": "measured",
    "sparse": "a few runs",
    "generation": "on a sibling",
    "none": "unvalidated",
}


def presets(
    *words: str,
    every: Annotated[bool, Parameter(name="--all")] = False,
    json: JsonFlag = False,
) -> None:
    """List the Xeon generations or search their parts, and say how far each is validated.

    Example: dcamodel presets ice lake gold

    Parameters
    ----------
    words
        Pieces of a part's name or generation, such as 6338, "E5 v4" or sapphire.
    every
        List every part. --json always does, unless there are words to search for.
    """
    if not (words or every or json):
        print(as_text(_overview()))
        return
    search = " ".join(words)
    machines = search_presets(search) or [_outside_the_table(search)]
    if json:
        print_json({"presets": [dataclasses.asdict(machine) for machine in machines]})
    else:
        print(as_text(_parts(machines)))


def _outside_the_table(search: str) -> Machine:
    """An unlisted part with its size. For any other name, `find_preset` says what is wrong."""
    name = parse_cpu_name(search)
    require_ddio(name)
    if not likely_generation(name):
        raise InputError(f"no Xeon matches {shown(search)}; try a model's number or a generation")
    return find_preset(search)


def _overview() -> Document:
    header = ["generation", "for example", "which is", "parts", "LLC, MiB", "ways"]
    return (
        Table(header, [_generation_row(each) for each in listed_generations()], left=3),
        f"--cpu takes any of these {len(listed_parts())} parts, as 6338, "
        '"E5-2680 v2" or the name that lscpu prints.\n'
        "Search them with `dcamodel presets WORD...`, or list them with --all.",
    )


def _generation_row(generation: Generation) -> list[str]:
    parts = [part for part in listed_parts() if part.generation == generation.name]
    sizes = [part.llc_mib for part in parts]
    return [
        generation.name,
        preset_of(generation.typical_part),
        _VALIDATION[generation.validation],
        str(len(parts)),
        f"{min(sizes):g} to {max(sizes):g}",
        ", ".join(map(str, sorted({part.llc_ways or 0 for part in parts}))),
    ]


def _parts(machines: Sequence[Machine]) -> Document:
    rows = [
        [
            machine.preset,
            machine.generation,
            str(machine.cores),
            format_bytes(machine.way_bytes * machine.llc_ways),
            str(machine.llc_ways),
            format_bytes(machine.way_bytes),
            _VALIDATION[machine.validation],
        ]
        for machine in machines
    ]
    header = ["preset", "generation", "cores", "LLC", "ways", "one way", "validation"]
    table = Table(header, rows, left=2)
    notes = {machine.validation_note for machine in machines}
    return [table, *notes] if len(notes) == 1 else [table]
