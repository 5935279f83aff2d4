"""What stands between a plan and a CPU, as far as `apply` will go."""

from collections.abc import Iterator

from dcamodel.base.masks import format_mask, low_ways
from dcamodel.spec.machine.generations import Support
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS, Machine
from dcamodel.spec.plan import Plan, splits_ddio_pair

OPT_IN_FLAG = "--allow-unverified"


def classes_needed(plan: Plan, llc_ways: int) -> int:
    """Workloads with one mask share a class, the root's if it has every way. A limit needs one."""
    shared = {low_ways(llc_ways), *(w.cat_mask for w in plan.workloads if not w.bandwidth_limit)}
    return len(shared) + sum(bool(workload.bandwidth_limit) for workload in plan.workloads)


def obstacles(plan: Plan, machine: Machine) -> Iterator[str]:
    """What stands between this plan and a host with this CPU."""
    cpu, ddio_ways = machine.settable, plan.ddio_mask.bit_count()
    for workload in plan.workloads:
        name = repr(workload.name)
        if splits_ddio_pair(workload.cat_mask, machine.llc_ways):
            mask = format_mask(workload.cat_mask)
            yield f"No host takes {name}'s mask {mask}, as it has one of the two highest ways."
        if workload.bandwidth_limit and not cpu.mba:
            yield _beyond(Support.NONE, f"{name}'s bandwidth limit", machine)
        if workload.ddio:
            continue
        if cpu.port_switch is not Support.VERIFIED:
            yield _beyond(cpu.port_switch, f"turning off {name}'s DDIO", machine)
        elif workload.device is None:
            yield f"To apply this plan, give {name} its `device`, as its DDIO is to be off."
    classes = classes_needed(plan, machine.llc_ways)
    if classes > 1 and cpu.ddio_ways is Support.NONE:  # off the allow-list
        yield _beyond(Support.NONE, "a CAT mask", machine)
    elif classes > cpu.cat_classes:
        yield (
            f"This plan needs {classes} CAT classes, and {machine.preset} may have "
            f"only {cpu.cat_classes}."
        )
    if ddio_ways < MIN_DDIO_WAYS:
        yield f"No host takes this plan, as it has under {MIN_DDIO_WAYS} DDIO ways."
    elif ddio_ways != machine.ddio_ways and cpu.ddio_ways is not Support.VERIFIED:
        yield _beyond(cpu.ddio_ways, "resizing DDIO", machine)


def _beyond(support: Support, what: str, machine: Machine) -> str:
    if support is Support.NONE:
        return f"`apply` will refuse this plan: {what} cannot be set on {machine.preset}."
    return f"`apply` will need {OPT_IN_FLAG}: {what} is unverified on {machine.preset}."
