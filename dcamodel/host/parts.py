"""The allow-list: the CPUs whose registers are known, and how well."""

from dcamodel.base.errors import InputError
from dcamodel.host.inspect.topology import Cache, Topology

INTEL_FAMILY = 6
HASWELL, BROADWELL, BROADWELL_D, SKYLAKE, SIERRA_FOREST = 0x3F, 0x4F, 0x56, 0x55, 0xAF
GENERATIONS = {  # by model number, from Linux's intel-family.h
    HASWELL: "Haswell",
    BROADWELL: "Broadwell",
    SKYLAKE: "Skylake or Cascade Lake",
    0x6A: "Ice Lake",
    0x8F: "Sapphire Rapids",
    0xCF: "Emerald Rapids",
    0xAD: "Granite Rapids",
}
OPT_IN_FLAG = "--allow-unverified"


def is_intel(topology: Topology) -> bool:
    return (topology.vendor, topology.family) == ("GenuineIntel", INTEL_FAMILY)


def generation(topology: Topology) -> str | None:
    """The name of an allow-listed Xeon's generation, or None for any other CPU."""
    return GENERATIONS.get(topology.model or 0) if is_intel(topology) else None


def require_bare_metal(topology: Topology) -> None:
    if topology.is_virtual:
        raise InputError(
            "this is a virtual machine (cpuinfo has the hypervisor flag), whose register "
            "writes may fault or be ignored; run on the bare-metal host"
        )


def require_known_cpu(topology: Topology) -> Cache:
    """Refuse a CPU off the allow-list. Returns the LLC's geometry."""
    if generation(topology) is None:
        raise InputError(
            f"{topology.model_name} ({topology.vendor}, family {topology.family}, model "
            f"{topology.model}) is not on the allow-list; settings need a Xeon of one of these "
            f"generations: {', '.join(GENERATIONS.values())}. Predictions work on any machine"
        )
    if topology.llc is None:
        raise InputError("sysfs reports no L3 cache, so no mask can be checked; mount /sys")
    return topology.llc


def is_xeon(topology: Topology) -> bool:
    return bool(generation(topology)) and not topology.is_virtual


def require_xeon(topology: Topology) -> Cache:
    """What every access to a register needs. Returns the LLC's geometry."""
    require_bare_metal(topology)
    return require_known_cpu(topology)


def unverified_effect(what: str, topology: Topology) -> list[str]:
    """A warning, on any part but Skylake."""
    warning = (
        f"the effect of {what} on {generation(topology)} is unverified: a read-back proves the "
        "write, not its effect, so compare hit rates before and after"
    )
    return [] if topology.model == SKYLAKE else [warning]
