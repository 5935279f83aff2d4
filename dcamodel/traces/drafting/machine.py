"""The [machine] table: the CPU's own preset, or a sibling's with this CPU's geometry."""

from dcamodel.spec.errors import InputError, shown
from dcamodel.spec.machine import Machine
from dcamodel.spec.presets import find_preset, preset_names
from dcamodel.spec.units import LINE_BYTES, format_bytes
from dcamodel.traces.drafting.entries import Table, assumed, read
from dcamodel.traces.lscpu import CpuFacts
from dcamodel.traces.streams import Warn

# By the model number within Intel's family 6, from Linux's intel-family.h.
_GENERATIONS = {
    0x3F: "haswell",
    0x4F: "broadwell",
    0x55: "skylake",
    0x6A: "ice-lake",
    0x6C: "ice-lake",
    0x8F: "sapphire-rapids",
    0xCF: "emerald-rapids",
    0xAD: "granite-rapids",
}
_FIRST_CASCADE_LAKE_STEPPING = 5
_GEOMETRY = ("llc_sets", "llc_ways", "l2_sets", "l2_ways")
_SIZE_ROUNDING = 0.02  # lscpu prints three digits


def machine_table(cpu: CpuFacts, source: str, warn: Warn) -> Table:
    try:
        preset, own = find_preset(cpu.name), True
        table = {"preset": read(preset.preset, f"{source} ({cpu.name})")}
    except InputError:
        preset, own = _sibling(cpu), False
        table = {"preset": assumed(preset.preset, f"the same generation as {cpu.name}")}
        warn(f"{cpu.name} has no preset, so {preset.preset} stands in, with this CPU's cache size")
        if cpu.cores:
            table["cores"] = read(cpu.cores, source)
    for key in _GEOMETRY:
        if (value := getattr(cpu, key)) == getattr(preset, key):
            table[key] = read(value, f"{source}, the same as the preset")._replace(active=False)
        elif value:
            table[key] = read(value, source)
    sets_per_slice = preset.llc_sets // preset.llc_slices
    sets = cpu.llc_sets or preset.llc_sets
    preset_bytes = preset.llc_ways * preset.way_bytes
    if cpu.llc_bytes and abs(cpu.llc_bytes / preset_bytes - 1) > _SIZE_ROUNDING:
        size = format_bytes(cpu.llc_bytes)
        if own:
            warn(
                f"{source} gives an LLC of {size}, but this CPU has {format_bytes(preset_bytes)}; "
                "a virtual machine may not report the real cache"
            )
        elif not cpu.llc_sets:
            slices = round(cpu.llc_bytes / (preset.llc_ways * LINE_BYTES * sets_per_slice))
            sets = max(1, slices) * sets_per_slice
            reason = f"an LLC of {size} in {preset.llc_ways} ways; `lscpu -C` gives the sets"
            table["llc_sets"] = assumed(sets, reason)
    elif not own and not cpu.llc_bytes:
        warn(f"{source} gives no LLC size, so set llc_sets and llc_ways from `lscpu -C`")
    if sets != preset.llc_sets:
        table["llc_slices"] = assumed(max(1, sets // sets_per_slice), "from the number of sets")
    table["ddio_ways"] = assumed(preset.ddio_ways, "the default; `dcamodel status` reads it")
    return table


def _sibling(cpu: CpuFacts) -> Machine:
    generation = _GENERATIONS.get(cpu.model or 0) if cpu.vendor in (None, "GenuineIntel") else None
    if generation == "skylake" and (cpu.stepping or 0) >= _FIRST_CASCADE_LAKE_STEPPING:
        generation = "cascade-lake"
    siblings = [each for each in map(find_preset, preset_names()) if each.generation == generation]
    if not siblings:
        raise InputError(
            f"{shown(cpu.name)} is not a Xeon of a known generation; name the server's CPU with "
            "--cpu (see `dcamodel presets`), or give its `lscpu` output with --lscpu"
        )

    def distance(machine: Machine) -> tuple[bool, bool, float]:
        size_gap = abs(machine.llc_ways * machine.way_bytes - (cpu.llc_bytes or 0))
        other_ways = machine.llc_ways != (cpu.llc_ways or machine.llc_ways)
        return other_ways, machine.validation == "none", size_gap

    return min(siblings, key=distance)
