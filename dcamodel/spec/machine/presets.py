"""Machines by name: a part of the table, or an unlisted one, with its generation's constants."""

import re
from functools import cache
from typing import Any

from dcamodel.base.errors import InputError, shown
from dcamodel.base.units import LINE_BYTES
from dcamodel.spec import keys
from dcamodel.spec.machine import cpu_names, generations, parts
from dcamodel.spec.machine.cpu_names import CpuName, likely_generation, parse_cpu_name
from dcamodel.spec.machine.generations import MIB, Generation, find_generation
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.parts import Part, listed_part, listed_parts

SIZE_ROUNDING = 0.02  # lscpu and Intel's catalogue print about three digits
_LARGEST_LLC_MIB = 1024
_BYTES_PER_TRANSFER = 8
_MOST_SUGGESTIONS = 4
# Families that differ from their generation: a pattern of the model, its keys, and a caveat.
_EXCEPTIONS: tuple[tuple[str, dict[str, Any], str], ...] = (
    (r"(?i)69\d\dP", {}, "Hosts with this part usually run SNC3; if yours does, set snc = 3."),
    (r"(?i)platinum.92", {"snc": 2}, "Its two dies are taken for two Sub-NUMA clusters."),
)


def listed_generations() -> list[Generation]:
    """Oldest first."""
    return [find_generation(name) for name in dict.fromkeys(p.generation for p in listed_parts())]


def presets(search: str = "") -> tuple[Machine, ...]:
    """The listed Xeons whose name or generation has every word of `search`, oldest first.

    >>> [machine.preset for machine in presets("ice lake 6338")]
    ['xeon-gold-6338', 'xeon-gold-6338n', 'xeon-gold-6338t']
    """
    return tuple(map(_machine, parts.search_parts(search)))


def find_preset(name: object, llc_sets: int | None = None, llc_ways: int | None = None) -> Machine:
    """The machine for a CPU's name in any usual spelling.

    A part that the table lacks needs its LLC's size: after its name, as in `6781P 336MiB`, or else
    as `llc_sets` and perhaps `llc_ways`.
    """
    return _find_preset(str(name), llc_sets, llc_ways)


@cache
def generation_of(name: str) -> str:
    """As `find_preset(name).generation`, but a listed part needs no file of its generation."""
    return (listed_part(parse_cpu_name(name)) or find_preset(name)).generation


@cache
def _find_preset(text: str, sets: int | None, ways: int | None) -> Machine:
    name = parse_cpu_name(text)
    if part := listed_part(name):
        if name.llc_mib is not None and not same_size(name.llc_mib, part.llc_mib):
            raise InputError(
                f"the {part.model} has an LLC of {part.llc_mib:g} MiB, not {name.llc_mib:g}; "
                "leave the size out, and set llc_sets to try another"
            )
        return _machine(part)
    cpu_names.require_ddio(name)
    if not (likely := likely_generation(name)):
        raise InputError(
            f"unknown preset {shown(text)}; {_suggestion(name)}`dcamodel presets WORD` searches "
            "the Xeons, and `dcamodel init --lscpu FILE` reads one from its `lscpu` output"
        )
    generation = find_generation(likely)
    if name.llc_mib is not None:
        return _machine(_sized_part(name, generation, name.llc_mib))
    if sets is None:
        raise _size_is_missing(name, generation)
    llc_mib = sets * (ways or generation.llc_ways) * LINE_BYTES / MIB
    ways = generation.llc_slice(llc_mib, ways).llc_ways
    return _machine(unlisted_part(name, generation, sets * ways * LINE_BYTES / MIB, ways))


def same_size(first: float, second: float) -> bool:
    return abs(first - second) <= SIZE_ROUNDING * second


def unlisted_part(
    name: CpuName, generation: Generation, llc_mib: float, llc_ways: int | None = None
) -> Part:
    """A part of the nearest whole number of slices. Its preset's name finds it again."""
    llc_mib = generation.llc_slice(llc_mib, llc_ways).rounded_mib(min(llc_mib, _LARGEST_LLC_MIB))
    by_model = likely_generation(name) == generation.name and not cpu_names.named_generation(name)
    model = name.model if by_model else generation.name
    return Part(f"xeon-{model}-{llc_mib:.7g}mib", model, generation.name, llc_mib)


def _sized_part(name: CpuName, generation: Generation, llc_mib: float) -> Part:
    part = unlisted_part(name, generation, llc_mib)
    if not same_size(llc_mib, part.llc_mib):
        raise InputError(
            f"{shown(name.text)}: no {generation.title} has an LLC of {llc_mib:g} MiB, which is "
            f"built of slices of {generation.llc_slice(llc_mib).mib:g} MiB; give one socket's size"
        )
    return part


def _suggestion(name: CpuName) -> str:
    similar = [repr(part.preset) for part in parts.similar_parts(name)[:_MOST_SUGGESTIONS]]
    return f"did you mean {' or '.join(similar)}? Otherwise, " if similar else ""


def _size_is_missing(name: CpuName, generation: Generation) -> InputError:
    if cpu_names.named_generation(name):
        model = generation.name
        opening = (
            f"{shown(name.text)} names a generation, {generation.title}, but no part. Pick one "
            f"from `dcamodel presets {model}`, or add"
        )
    else:
        model = name.model
        opening = (
            f"unknown preset {shown(name.text)}; {_suggestion(name)}by its name it is likely "
            f"{generation.title}. To use it, add only"
        )
    return InputError(
        f'{opening} the size of one socket\'s LLC in MiB, as in --cpu "{model} SIZE MiB" or '
        f'preset = "{model} SIZE MiB". `dcamodel init --lscpu FILE` reads it from `lscpu`'
    )


def _evidence(part: Part, generation: Generation) -> tuple[Any, str]:
    """How far a part is validated, and a note that says on what."""
    if generation.validation == "none":
        donor = generation
        while not donor.validation_note:
            donor = find_generation(generations.generation_file(donor.name)["like"])
        borrowed = f"No measurement of this generation; it is modelled as {donor.title} is."
        return "none", generation.validation_note or borrowed
    if part.model == generation.typical_part:
        return generation.validation, generation.validation_note
    return "generation", f"It rests on measurements of the {generation.typical_part}."


@cache
def _machine(part: Part) -> Machine:
    generation = find_generation(part.generation)
    llc_slice = generation.llc_slice(part.llc_mib, part.llc_ways)
    slices = llc_slice.count_in(part.llc_mib)
    family_channels = cpu_names.family_channels(parse_cpu_name(part.model).key)
    channels = part.memory_channels or family_channels or generation.memory_channels
    peak_mb_per_s = channels * (part.memory_mts or generation.memory_mts) * _BYTES_PER_TRANSFER
    table = generations.machine_keys(part.generation) | {
        "cores": part.cores or slices * generation.cores_per_l2,
        "llc_slices": slices,
        "llc_sets": slices * llc_slice.sets_per_slice,
        "llc_ways": llc_slice.llc_ways,
        "l2_sets": generation.l2_sets,
        "l2_ways": generation.l2_ways,
        "memory_peak": f"{round(peak_mb_per_s / 1000)} GB/s",
    }
    validation, note = _evidence(part, generation)
    notes = [note, generation.caveat]
    if part.source is None:
        notes.append(f"It is not a listed part, and is taken for a typical {generation.title}.")
    for pattern, changes, caveat in _EXCEPTIONS:
        if re.match(pattern, part.model):
            table |= changes
            notes.append(caveat)
    return Machine(
        preset=part.preset,
        generation=part.generation,
        validation=validation,
        validation_note=" ".join(filter(None, notes)),
        **keys.parse_table(table, keys.MACHINE),
    )
