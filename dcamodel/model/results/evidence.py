"""What stands behind a prediction: the errors on measured runs of its kind, if any."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from dcamodel.spec.machine.generations import (
    Support,
    find_generation,
    generation_file,
    generation_names,
)
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS, RETIRED_KEYS, Machine
from dcamodel.spec.machine.presets import find_preset
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.drivers import DRIVERS
from dcamodel.spec.workload.kinds import Memory, Network, Storage, Workload
from dcamodel.spec.workload.pools import touched_lines
from dcamodel.spec.workload.stacks import STACKS
from dcamodel.spec.workload.warnings import key_warnings

# Judgement, not fitted: there is no residual to fit where nothing was measured.
UNMEASURED_WIDENING = 1.25
_HEADER_LINES = 8
_GEOMETRY = ("llc_sets", "llc_ways", "l2_sets", "l2_ways", "inclusive")

KINDS = {
    "header": "DPDK that touches only headers",
    "payload": "DPDK that touches payloads",
    "table": "DPDK beside a large working set",
    "storage": "storage",
    "cat": "a workload under a CAT mask",
    "neighbour": "a neighbour's own misses",
    "remote": "a device on another socket",
    **{stack.evidence: stack.title for stack in STACKS.values() if stack.rings != "dpdk"},
    "target": "a storage target",
    "encrypt": "a storage target that encrypts",
}


class TypicalError(NamedTuple):
    rates: float
    traffic: float  # as a share of the data rate
    gaps: tuple[str, ...]  # what was never measured, each of which widened the two


def has_large_table(machine: Machine, workload: Workload) -> bool:
    """Larger than L2. An array, where their numbers are."""
    return getattr(workload, "app_working_set_bytes", 0) > 64 * machine.l2_sets * machine.l2_ways


def kind_of(scenario: Scenario, index: int, confined: bool, large: bool | None = None) -> str:
    """One of KINDS, or an unmeasured stack's title. `confined` is whether there is a CAT mask."""
    workload = scenario.workloads[index]
    if isinstance(workload, Memory):
        return "neighbour"
    if workload.device_home != workload.memory_home:
        return "remote"
    if isinstance(workload, Storage):
        if workload.then or workload.direction == "write":
            return "encrypt" if workload.then == "encrypt" else "target"
        return "cat" if confined else "storage"
    if (stack := workload.io_stack).evidence != "header":
        return stack.evidence or stack.title
    if confined:
        return "cat"
    large = has_large_table(scenario.machine, workload) if large is None else large
    if large or any(isinstance(other, Memory) for other in scenario.workloads):
        return "table"
    return "payload" if touched_lines(workload.touch) > _HEADER_LINES else "header"


@cache
def _measured_error(generation: str, kind: str) -> TypicalError:
    """Failing the generation's own, that of the one it is like, or of any with this kind."""
    data = generation_file(generation)
    if kind in (own := data.get("errors", {})):
        return TypicalError(own[kind][0], own[kind][1], ())
    if not own and "like" in data:
        *errors, gaps = _measured_error(data["like"], kind)
        gaps = gaps or (f"{KINDS.get(kind, kind)} on {find_generation(generation).title}",)
        return TypicalError(errors[0] * UNMEASURED_WIDENING, errors[1] * UNMEASURED_WIDENING, gaps)
    tables = [generation_file(name).get("errors", {}) for name in generation_names()]
    others = [table[kind] for table in tables if kind in table]
    place = f" on {find_generation(generation).title}" if others else ""
    others = others or [errors for table in tables for errors in table.values()]
    rates, traffic = (
        UNMEASURED_WIDENING * sum(row) / len(row) for row in zip(*others, strict=True)
    )
    return TypicalError(rates, traffic, (KINDS.get(kind, kind) + place,))


def typical_error(
    scenario: Scenario, index: int, confined: bool, large: bool | None = None
) -> TypicalError:
    machine, workload = scenario.machine, scenario.workloads[index]
    error = _measured_error(machine.generation, kind_of(scenario, index, confined, large))
    apart = workload.memory_home != workload.socket
    topology = {"Sub-NUMA clusters": machine.snc > 1, "SMT": machine.smt}
    gaps = [
        name for name, used in (topology | {"cores away from their memory": apart}).items() if used
    ]
    if isinstance(workload, Network) and workload.io_stack.evidence:
        driver = workload.driver
        if workload.io_stack.rings not in DRIVERS[driver].measured:
            gaps.append(f"the {driver} driver under {workload.io_stack.title}")
    widening = UNMEASURED_WIDENING ** len(gaps)
    return TypicalError(error.rates * widening, error.traffic * widening, (*error.gaps, *gaps))


def _unmeasured(scenario: Scenario) -> Iterator[str]:
    """A sentence for each way in which the scenario lies outside the measured runs."""
    machine, preset = scenario.machine, find_preset(scenario.machine.preset)
    if machine.validation != "measured":
        extent = "barely validated" if machine.validation == "sparse" else "unvalidated"
        yield f"{machine.preset} is {extent}. {machine.validation_note}"
    if changed := [key for key in _GEOMETRY if getattr(machine, key) != getattr(preset, key)]:
        yield f"A geometry that changes the preset's {', '.join(changed)} is unvalidated."
    gaps = dict.fromkeys(
        gap
        for index, workload in enumerate(scenario.workloads)
        for gap in typical_error(
            scenario, index, scenario.cat_mask(workload) != machine.full_mask
        ).gaps
    )
    if gaps:
        yield f"No hardware measurement covers {', or '.join(gaps)}, so the range is wider."


def evidence_warnings(scenario: Scenario) -> Iterator[str]:
    machine = scenario.machine
    if sentences := list(_unmeasured(scenario)):
        yield " ".join([*sentences, "Check it on your host with `dcamodel validate`."])
    if machine.protocol:
        yield (
            f"The transition table is your own ({machine.protocol.name}). "
            "No measurement stands behind it, or behind the range."
        )
    if retired := [key for key in RETIRED_KEYS if getattr(machine, key) is not None]:
        yield (
            f"{', '.join(retired)} no longer {'has' if len(retired) == 1 else 'have'} an effect: "
            "the estimate has other constants now. Calibrating again will help."
        )
    if machine.sweeper or machine.ideal_ddio:
        yield "Sweeper and ideal DDIO are what-ifs: no Xeon has them."
    yield from ddio_ways_warnings(machine, machine.ddio_ways)
    yield from _setup_warnings(scenario)
    yield from key_warnings(scenario)


def _setup_warnings(scenario: Scenario) -> Iterator[str]:
    machine = scenario.machine
    room, unit = (2 * machine.cores, "threads") if machine.smt else (machine.cores, "cores")
    for socket in sorted({workload.socket for workload in scenario.workloads}):
        if (used := sum(each.cores for each in scenario.workloads if each.socket == socket)) > room:
            yield f"The workloads use {used} {unit}, but {machine.preset} has {room}."
    for each in scenario.workloads:
        if isinstance(each, Network) and each.driver != "mlx5":
            for key, size in (
                ("rx_ring", each.rx_slots and each.rx_ring),
                ("tx_ring", each.tx_ring),
            ):
                if size and not each.rings.least <= size <= each.rings.most:
                    yield (
                        f"{each.name}: {each.driver} takes rings of {each.rings.least} to "
                        f"{each.rings.most}, so it would refuse a {key} of {size}."
                    )


def ddio_ways_warnings(machine: Machine, ddio_ways: int) -> Iterator[str]:
    if 0 < ddio_ways < MIN_DDIO_WAYS:
        yield f"The DDIO register is not known to take fewer than {MIN_DDIO_WAYS} ways."
    if ddio_ways > MIN_DDIO_WAYS and machine.settable.ddio_ways is not Support.VERIFIED:
        yield (
            f"On {machine.generation}, no measurement shows that writing the DDIO register has "
            "any effect. Check the hit rate after changing the ways."
        )
