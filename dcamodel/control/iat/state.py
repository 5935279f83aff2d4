"""IAT's parameters, its state and the masks that it stands for, and how the counters moved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from dcamodel.base.errors import InputError
from dcamodel.base.masks import low_ways
from dcamodel.control.inputs import Geometry, Sample, Tenant
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS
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
    room: int  # the mask of the ways that are handed out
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
    growing: tuple[str, float] | None = None  # who was just lent a way, and its misses until then

    @property
    def at_rest(self) -> bool:
        return not (self.busy or self.growing)


def fewest_ways(tenant: Tenant, geometry: Geometry) -> int:
    """A pinned tenant has its own mask, and needs none of the ways that are handed out."""
    return 0 if tenant.pinned_mask else max(geometry.min_ways, tenant.min_ways)


def room_for(tenants: Sequence[Tenant], geometry: Geometry, usable_mask: int) -> int:
    """The ways to hand out: those clear of pinned masks, if they are enough."""
    needed = sum(fewest_ways(tenant, geometry) for tenant in tenants)
    room = geometry.unpinned_run(tenants, needed) & usable_mask
    return room if _capacity(room, geometry) >= needed else usable_mask


def initial_ways(tenants: Sequence[Tenant], geometry: Geometry, room: int) -> dict[str, int]:
    """What each tenant asked for, with the widest cut until all fit side by side."""
    fewest = {tenant.name: fewest_ways(tenant, geometry) for tenant in tenants}
    ways = {
        t.name: 0 if t.pinned_mask else max(t.ways or INITIAL_TENANT_WAYS, fewest[t.name])
        for t in tenants
    }
    if sum(fewest.values()) > _capacity(room, geometry):
        raise InputError(
            f"IAT gives each workload ways of its own, and {len(tenants)} workloads "
            f"do not fit in {room.bit_count()} ways: they need {sum(fewest.values())}"
        )
    while sum(ways.values()) > _capacity(room, geometry):
        wider = [name for name in reversed(ways) if ways[name] > fewest[name]]
        ways[max(wider, key=ways.__getitem__)] -= 1
    return ways


def spare_ways(state: IatState, geometry: Geometry) -> int:
    """Those that no tenant has, whether or not they are DDIO's."""
    # Whoever is shuffled to the end must be wide enough to take the top pair whole.
    top_is_usable = 1 not in state.ways.values()
    usable = state.room.bit_count() if top_is_usable else _capacity(state.room, geometry)
    return usable - sum(state.ways.values())


def idle_ways(state: IatState, geometry: Geometry) -> int:
    """Negative when tenants overlap DDIO's ways."""
    below_ddio = state.room & low_ways(geometry.llc_ways - state.ddio_ways)
    return below_ddio.bit_count() - sum(state.ways.values())


def masks_of(state: IatState, geometry: Geometry) -> dict[str, int]:
    """Packed from the lowest way, so a tenant overlaps DDIO only when no way is idle."""
    masks, first_way = {}, state.room.bit_length() - state.room.bit_count()
    for tenant in state.tenants:
        count = state.ways[tenant.name]
        if count and first_way + count == geometry.llc_ways - 1:
            count += 1
        masks[tenant.name] = tenant.pinned_mask or low_ways(count) << first_way
        first_way += count
    return masks


def _capacity(room: int, geometry: Geometry) -> int:
    """The top way goes only with the one below it, as the default DDIO pair must not be split."""
    return (room & low_ways(geometry.llc_ways - 1)).bit_count()


def plan_of(state: IatState, geometry: Geometry) -> Plan:
    masks = masks_of(state, geometry)
    tenants = {tenant.name: tenant for tenant in state.tenants}
    workloads = [tenants[name].planned(masks[name]) for name in state.ways]
    return geometry.plan(workloads, state.ddio_ways)


@dataclass(frozen=True, kw_only=True)
class Trends:
    """A direction is 1 for up, -1 for down and 0 for steady."""

    pressed: bool  # DDIO misses are above the low threshold
    hits: int
    misses: int
    misses_collapsed: bool  # they were high, and fell significantly or below the threshold
    references: int  # all tenants' LLC references together
    load_changed: bool
    tenants_moved: bool
    core_misses: Mapping[str, int]  # of tenants without I/O whose IPC and LLC counts both moved
    miss_rate_rises: Mapping[str, float]
    our_doing: bool  # the plan changed too lately to blame the workloads

    @property
    def ddio_moved(self) -> bool:
        return bool(self.hits or self.misses)


def trend(before: float, after: float, settings: IatSettings, margin: float | None = None) -> int:
    """The direction of a count. Counts below the low threshold are too noisy to set the scale."""
    scale = max(before, settings.low_misses_per_s)
    if abs(after - before) <= scale * (settings.stability if margin is None else margin):
        return 0
    return 1 if after > before else -1


def trends_between(state: IatState, sample: Sample, settings: IatSettings) -> Trends:
    before = state.previous or sample
    old_misses, misses = before.ddio_misses_per_s or 0.0, sample.ddio_misses_per_s or 0.0
    low = settings.low_misses_per_s
    tenants_moved, core_misses, miss_rate_rises = False, {}, {}
    for tenant in state.tenants:
        old, new = before.workloads[tenant.name], sample.workloads[tenant.name]
        miss_rate_rises[tenant.name] = (new.llc_miss or 0.0) - (old.llc_miss or 0.0)
        misses_per_s = old.llc_misses_per_s, new.llc_misses_per_s
        if trend(*misses_per_s, settings) or trend(
            old.llc_references_per_s, new.llc_references_per_s, settings
        ):
            tenants_moved = True
            # Where IPC is not measured, the LLC counts alone must do.
            same_ipc = old.ipc and new.ipc and abs(new.ipc / old.ipc - 1) <= settings.stability
            if not tenant.does_io and not same_ipc:
                # With the narrow margin, noise alone would move a way back and forth.
                core_misses[tenant.name] = trend(*misses_per_s, settings, settings.load_change)
    return Trends(
        pressed=misses > low,
        hits=trend(before.ddio_hits_per_s or 0.0, sample.ddio_hits_per_s or 0.0, settings),
        misses=trend(old_misses, misses, settings),
        misses_collapsed=(
            old_misses > low and misses <= max(low, old_misses * (1 - settings.significant_drop))
        ),
        references=trend(_references(state, before), _references(state, sample), settings),
        load_changed=load_changed(state, before, sample, settings),
        tenants_moved=tenants_moved,
        core_misses=core_misses,
        miss_rate_rises=miss_rate_rises,
        our_doing=state.previous is not None and state.calm_samples < settings.settle_samples,
    )


def load_changed(state: IatState, before: Sample, after: Sample, settings: IatSettings) -> bool:
    """Whether the traffic differs, judged by counts that do not depend on the LLC's masks."""
    pairs = [(_writes(before), _writes(after))] + [
        (
            before.workloads[t.name].llc_references_per_s,
            after.workloads[t.name].llc_references_per_s,
        )
        for t in state.tenants
        if t.does_io
    ]
    return any(trend(old, new, settings, settings.load_change) for old, new in pairs)


def miss_share(sample: Sample) -> float:
    return (sample.ddio_misses_per_s or 0.0) / (_writes(sample) or 1.0)


def _references(state: IatState, sample: Sample) -> float:
    return sum(sample.workloads[tenant.name].llc_references_per_s for tenant in state.tenants)


def _writes(sample: Sample) -> float:
    return (sample.ddio_hits_per_s or 0.0) + (sample.ddio_misses_per_s or 0.0)
