"""The [machine] table: the CPU's part, the geometry that the host reports, and its topology."""

import dataclasses

from dcamodel.base.errors import InputError, shown
from dcamodel.base.units import format_bytes
from dcamodel.drafting.entries import Entries, assumed, read
from dcamodel.spec.machine.cpu_names import (
    CpuName,
    likely_generation,
    named_generation,
    other_maker_error,
    parse_cpu_name,
    require_ddio,
)
from dcamodel.spec.machine.generations import MIB, Generation, find_generation, generation_of_cpuid
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.parts import listed_part
from dcamodel.spec.machine.presets import find_preset, same_size, unlisted_part
from dcamodel.traces.lscpu import CpuFacts
from dcamodel.traces.text.streams import Warn

_GEOMETRY = ("llc_sets", "llc_ways", "l2_sets", "l2_ways")
_INTEL_FAMILY = 6
_QEMU_LLC_BYTES = 16 * MIB  # what QEMU tells its guests, whatever the host has


def machine_table(cpu: CpuFacts, source: str, warn: Warn) -> Entries:
    """Geometry that bare metal reports outranks the table of parts; a guest's does not."""
    if cpu.vendor not in (None, "GenuineIntel", "unknown"):
        raise other_maker_error(cpu.name)
    name = parse_cpu_name(cpu.name)
    listed = find_preset(cpu.name) if name.llc_mib is not None or listed_part(name) else None
    generation = find_generation(listed.generation) if listed else _generation(cpu, name)
    cpu = _per_socket_and_core(cpu, generation)
    if cpu.is_virtual:
        warn(
            "this is a virtual machine, whose caches and topology are the hypervisor's word; "
            "other guests share the real LLC, so read the host itself if you can"
        )
    if listed:
        preset, table = listed, {"preset": read(listed.preset, f"{source} ({cpu.name})")}
        _compare_sizes(cpu, preset, source, warn)
    else:
        preset, table = _unlisted(cpu, name, generation, source, warn)
    if not cpu.is_virtual:
        table |= _geometry(cpu, preset, generation, source)
        table |= _clusters(cpu, preset, generation, source, warn)
    if cpu.threads_per_core == 1:
        table["smt"] = read(False, f"{source}, one thread a core", active=False)
    elif cpu.threads_per_core:
        table["smt"] = read(True, f"{source}; set false if each worker has a whole core to itself")
    table["ddio_ways"] = assumed(preset.ddio_ways, "the default; `dcamodel status` reads it")
    return table


def _generation(cpu: CpuFacts, name: CpuName) -> Generation:
    """The CPU's model number is surer than its name, but a hypervisor's names mean little."""
    if named := named_generation(name):
        return find_generation(named)
    require_ddio(name)
    if cpu.family in (None, _INTEL_FAMILY):
        by_cpuid = generation_of_cpuid(cpu.model, cpu.stepping)
        by_name = find_generation(likely) if (likely := likely_generation(name)) else None
        if by_name and cpu.model is None:
            return by_name
        if by_name and cpu.stepping is None and cpu.model in by_name.cpu_models:
            return by_name
        if by_cpuid:
            return by_cpuid
    hidden = ", as a virtual machine may hide the real one" if cpu.is_virtual else ""
    raise InputError(
        f"{shown(cpu.name)} is not a Xeon of a known generation with DDIO{hidden}; name the "
        "server's CPU with --cpu (`dcamodel presets` lists them)"
    )


def _per_socket_and_core(cpu: CpuFacts, generation: Generation) -> CpuFacts:
    """Under Cluster-on-Die each node reports its share of the LLC. E-cores share an L2."""
    splits_cache = find_preset(generation.typical_part).inclusive or "Platinum 92" in cpu.name
    caches = 1
    if splits_cache and cpu.llc_is_one_cache and not cpu.is_virtual:
        caches = min(cpu.nodes_per_socket or 1, generation.most_snc)
    return dataclasses.replace(
        cpu,
        llc_bytes=cpu.llc_bytes and cpu.llc_bytes * caches,
        llc_sets=cpu.llc_sets and cpu.llc_sets * caches,
        l2_sets=cpu.l2_sets and cpu.l2_sets // generation.cores_per_l2,
    )


def _compare_sizes(cpu: CpuFacts, preset: Machine, source: str, warn: Warn) -> None:
    listed_bytes = preset.llc_ways * preset.way_bytes
    if not cpu.llc_bytes or same_size(cpu.llc_bytes, listed_bytes):
        return
    if cpu.is_virtual:
        outcome = "the part's is used"
    elif cpu.llc_sets or cpu.llc_ways:
        outcome = "the host's is used"
    else:
        outcome = "the part's is used, unless `lscpu -C` follows to confirm the other"
    warn(
        f"{source} gives an LLC of {format_bytes(cpu.llc_bytes)}, but {preset.preset} has "
        f"{format_bytes(listed_bytes)}; {outcome}"
    )


def _unlisted(
    cpu: CpuFacts, name: CpuName, generation: Generation, source: str, warn: Warn
) -> tuple[Machine, Entries]:
    llc_mib = (cpu.llc_bytes or 0) / MIB
    part = unlisted_part(name, generation, llc_mib, cpu.llc_ways)
    is_whole = same_size(llc_mib, part.llc_mib)
    unlisted = f"{shown(cpu.name)} is not a listed part"
    if not llc_mib or (cpu.is_virtual and (cpu.llc_bytes == _QEMU_LLC_BYTES or not is_whole)):
        typical = find_preset(generation.typical_part)
        part = unlisted_part(name, generation, typical.llc_ways * typical.way_bytes / MIB)
        preset = find_preset(part.preset)
        warn(
            f"{unlisted}, and {source} gives no real size for one socket's LLC, so a "
            f"{generation.title} with {part.llc_mib:g} MiB stands in; name the real part with --cpu"
        )
        return preset, {"preset": assumed(preset.preset, f"a stand-in for {cpu.name}")}
    preset = find_preset(part.preset)
    table = {"preset": read(preset.preset, f"{source} ({cpu.name})")}
    if cpu.cores and not cpu.is_virtual:
        table["cores"] = read(cpu.cores, source)
    if cpu.is_virtual or not cpu.llc_ways:
        rounded = "" if is_whole else f", the nearest to {llc_mib:.4g} MiB that its slices make"
        warn(
            f"{unlisted}; it is taken for a {generation.title} with {part.llc_mib:g} MiB in "
            f"{preset.llc_ways} ways{rounded}. `lscpu -C` on the host shows the ways"
        )
    return preset, table


def _geometry(cpu: CpuFacts, preset: Machine, generation: Generation, source: str) -> Entries:
    table: Entries = {}
    for key in _GEOMETRY:
        if (value := getattr(cpu, key)) == getattr(preset, key):
            table[key] = read(value, f"{source}, the same as the preset", active=False)
        elif value:
            table[key] = read(value, source)
    if cpu.llc_bytes and cpu.llc_ways:
        llc_mib = cpu.llc_bytes / MIB
        llc_slice = generation.llc_slice(llc_mib, cpu.llc_ways)._replace(llc_ways=cpu.llc_ways)
        slices = llc_slice.count_in(llc_mib)
        sets = slices * llc_slice.sets_per_slice
        if not cpu.llc_sets and sets != preset.llc_sets:
            table["llc_sets"] = assumed(sets, "from the size and ways, in whole slices")
        if slices != preset.llc_slices:
            table["llc_slices"] = assumed(slices, "from the number of sets")
    return table


def _clusters(
    cpu: CpuFacts, preset: Machine, generation: Generation, source: str, warn: Warn
) -> Entries:
    if not (nodes := cpu.nodes_per_socket):
        return {}
    sockets = f"each of {cpu.sockets} sockets" if (cpu.sockets or 1) > 1 else "one socket"
    found = f"{nodes} NUMA node{'s' if nodes > 1 else ''} in {sockets}"
    if nodes > generation.most_snc:
        warn(
            f"{source} shows {found}, more Sub-NUMA clusters than {generation.title} can have; "
            "set machine.snc yourself if SNC is on"
        )
        return {}
    return {"snc": read(nodes, f"{source}, {found}", active=nodes != preset.snc)}
