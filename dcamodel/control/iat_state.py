"""IAT's parameters, its state, and the masks that a state stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from dcamodel.control.inputs import Geometry, Sample, Tenant
from dcamodel.spec.errors import InputError
from dcamodel.spec.machine import MIN_DDIO_WAYS
from dcamodel.spec.masks import low_ways
from dcamodel.spec.plan import Plan

INITIAL_TENANT_WAYS = 2


@dataclass(frozen=True, kw_only=True)
class IatSettings:
    # From the paper's Table II, except that the register is not known to take a single way.
    stability: float = 0.03  # THRESHOLD_STABLE
    low_misses_per_s: float = 1e6  # THRESHOLD_MISS_LOW
    min_ddio_ways: int = MIN_DDIO_WAYS
    max_ddio_ways: int = 6
    switch: str | None = None  # the virtual switch, through which other tenants' I/O passes
    # The paper leaves these open.
    significant_drop: float = 0.5  # of DDIO misses that stay above the low threshold
    load_change: float = 0.10  # in DDIO writes, or in a tenant's LLC counts
    trial_ways: int = 2  # ways that Core Demand may give without lowering the misses
    settle_samples: int = 2  # after which a change in the counters is no longer our own doing


class Phase(StrEnum):
    LOW_KEEP = "low keep"
    HIGH_KEEP = "high keep"
    IO_DEMAND = "i/o demand"
    CORE_DEMAND = "core demand"
    RECLAIM = "reclaim"


@dataclass(frozen=True)
class Shortage:
    """A number of DDIO ways that proved too few, and the load under which it did."""

    ddio_ways: int
    sample: Sample


@dataclass(frozen=True, kw_only=True)
class IatState:
    tenants: tuple[Tenant, ...]  # in the order of their ways, from the lowest up
    ways: Mapping[str, int]
    ddio_ways: int
    phase: Phase = Phase.LOW_KEEP
    previous: Sample | None = None
    busy: bool = True  # the last step changed the phase or the plan, so the next one must look
    calm_samples: int = 0  # since the plan last changed
    ddio_shrank: bool = False  # in the last change
    gifts: tuple[str, ...] = ()  # who got each way that this visit to Core Demand gave
    tried_miss: float | None = None  # DDIO's miss rate at the last visit, while misses stay high
    # For each extra way that a tenant holds, its LLC references when it was given.
    loans: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    shortages: tuple[Shortage, ...] = ()  # one for each load

    @property
    def at_rest(self) -> bool:
        return not self.busy


def tenant_capacity(geometry: Geometry) -> int:
    """The top way goes only with the one below it, as the default DDIO pair must not be split."""
    return geometry.llc_ways - 1


def initial_ways(tenants: Sequence[Tenant], geometry: Geometry) -> dict[str, int]:
    """What each tenant asked for, with the widest cut until all fit side by side."""
    ways = {t.name: max(t.ways or INITIAL_TENANT_WAYS, geometry.min_ways) for t in tenants}
    while sum(ways.values()) > tenant_capacity(geometry):
        widest = max(reversed(ways), key=ways.__getitem__)
        if ways[widest] == geometry.min_ways:
            raise InputError(
                f"IAT gives each workload ways of its own, and {len(tenants)} workloads "
                f"do not fit in {geometry.llc_ways} ways"
            )
        ways[widest] -= 1
    return ways


def idle_ways(state: IatState, geometry: Geometry) -> int:
    """Negative when tenants overlap DDIO's ways."""
    return geometry.llc_ways - state.ddio_ways - sum(state.ways.values())


def masks_of(state: IatState, geometry: Geometry) -> dict[str, int]:
    """Packed from the lowest way, so a tenant overlaps DDIO only when no way is idle."""
    masks, first_way = {}, 0
    for tenant in state.tenants:
        count = state.ways[tenant.name]
        if first_way + count == tenant_capacity(geometry):
            count += 1
        masks[tenant.name] = low_ways(count) << first_way
        first_way += count
    return masks


def plan_of(state: IatState, geometry: Geometry) -> Plan:
    masks = masks_of(state, geometry)
    tenants = {tenant.name: tenant for tenant in state.tenants}
    workloads = [tenants[name].planned(masks[name]) for name in state.ways]
    return geometry.plan(workloads, state.ddio_ways)
