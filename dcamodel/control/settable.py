"""What each generation of Xeon can be set to, as far as `apply` will go."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from dcamodel.base.masks import format_mask, low_ways
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS, Machine
from dcamodel.spec.plan import Plan, splits_ddio_pair

OPT_IN_FLAG = "--allow-unverified"


class Support(IntEnum):
    NONE = 0
    UNVERIFIED = 1  # `apply` writes it only when told to
    VERIFIED = 2


@dataclass(frozen=True, kw_only=True)
class Settable:
    cat_classes: int = 8  # the root group's included; Skylake's, and later parts have no fewer
    min_ways: int = 1  # the shortest mask that CAT takes
    ddio_ways: Support = Support.UNVERIFIED
    port_switch: Support = Support.NONE  # turning DDIO off for one device


_SKYLAKE = Settable(ddio_ways=Support.VERIFIED, port_switch=Support.VERIFIED)
_NOTHING = Settable(cat_classes=1, ddio_ways=Support.NONE)
_BY_GENERATION = {
    "sandy-bridge": _NOTHING,
    "ivy-bridge": _NOTHING,
    "haswell": Settable(cat_classes=4, min_ways=2),
    "broadwell": Settable(port_switch=Support.UNVERIFIED),
    "skylake": _SKYLAKE,
    "cascade-lake": _SKYLAKE,
    "cooper-lake": _SKYLAKE,
}


def settable_on(machine: Machine) -> Settable:
    return _BY_GENERATION.get(machine.generation, Settable())


def classes_needed(plan: Plan, llc_ways: int) -> int:
    """Workloads with one mask can share a class, and those with every way need only the root's."""
    return len({low_ways(llc_ways), *(workload.cat_mask for workload in plan.workloads)})


def obstacles(plan: Plan, machine: Machine) -> Iterator[str]:
    """What stands between this plan and a host with this CPU."""
    cpu, ddio_ways = settable_on(machine), plan.ddio_mask.bit_count()
    for workload in plan.workloads:
        name = repr(workload.name)
        if splits_ddio_pair(workload.cat_mask, machine.llc_ways):
            mask = format_mask(workload.cat_mask)
            yield f"No host takes {name}'s mask {mask}, as it has one of the two highest ways."
        if workload.ddio:
            continue
        if cpu.port_switch is not Support.VERIFIED:
            yield _beyond(cpu.port_switch, f"turning off {name}'s DDIO", machine)
        elif workload.device is None:
            yield f"To apply this plan, give {name} its `device`, as its DDIO is to be off."
    if (classes := classes_needed(plan, machine.llc_ways)) > cpu.cat_classes:
        yield (
            f"This plan needs {classes} CAT classes, and {machine.preset} may have "
            f"only {cpu.cat_classes}."
            if cpu.cat_classes > 1
            else _beyond(Support.NONE, "a CAT mask", machine)
        )
    if ddio_ways < MIN_DDIO_WAYS:
        yield f"No host takes this plan, as it has under {MIN_DDIO_WAYS} DDIO ways."
    elif ddio_ways != machine.ddio_ways and cpu.ddio_ways is not Support.VERIFIED:
        yield _beyond(cpu.ddio_ways, "resizing DDIO", machine)


def _beyond(support: Support, what: str, machine: Machine) -> str:
    if support is Support.NONE:
        return f"`apply` will refuse this plan: {what} cannot be set on {machine.preset}."
    return f"`apply` will need {OPT_IN_FLAG}: {what} is unverified on {machine.preset}."
