"""IAT's parameters, its state and the masks that it stands for, and how the counters moved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial

from dcamodel.base.errors import InputError
from dcamodel.base.masks import low_ways, top_ways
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
    geometry: Geometry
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

    @property
    def spare_ways(self) -> int:
        """Those that no tenant has, whether or not they are DDIO's."""
        # Whoever is shuffled to the end must be wide enough to take the top pair whole.
        top_is_usable = 1 not in self.ways.values()
        usable = self.room.bit_count() if top_is_usable else _capacity(self.room, self.geometry)
        return usable - sum(self.ways.values())

    @property
    def idle_ways(self) -> int:
        """Negative when tenants overlap DDIO's ways."""
        below_ddio = self.room & low_ways(self.geometry.llc_ways - self.ddio_ways)
        return below_ddio.bit_count() - sum(self.ways.values())

    @property
    def masks(self) -> dict[str, int]:
        """Packed from the lowest way, so a tenant overlaps DDIO only when no way is idle."""
        masks, first_way = {}, self.room.bit_length() - self.room.bit_count()
        for tenant in self.tenants:
            count = self.ways[tenant.name]
            if count and first_way + count == self.geometry.llc_ways - 1:
                count += 1
            masks[tenant.name] = tenant.pinned_mask or low_ways(count) << first_way
            first_way += count
        return masks

    @property
    def on_ddio_ways(self) -> list[str]:
        ddio_mask = top_ways(self.ddio_ways, self.geometry.llc_ways)
        return [name for name, mask in self.masks.items() if mask & ddio_mask]

    @property
    def plan(self) -> Plan:
        masks = self.masks
        workloads = [self.tenant(name).planned(masks[name]) for name in self.ways]
        return self.geometry.plan(workloads, self.ddio_ways)

    def tenant(self, name: str) -> Tenant:
        return next(tenant for tenant in self.tenants if tenant.name == name)

    def lend(self, name: str, sample: Sample) -> "Move":
        loans = (*self.loans.get(name, ()), sample.workloads[name].llc_references_per_s)
        ways = {**self.ways, name: self.ways[name] + 1}
        state = replace(self, ways=ways, loans={**self.loans, name: loans})
        return state, f"{name} grows to {ways[name]} ways"

    def lend_on_trial(self, name: str, sample: Sample) -> "Move":
        growing = name, sample.workloads[name].llc_misses_per_s
        return replace(self, growing=growing).lend(name, sample)

    def take_back(self, name: str) -> "Move":
        ways = {**self.ways, name: self.ways[name] - 1}
        state = replace(self, ways=ways, loans={**self.loans, name: self.loans.get(name, ())[:-1]})
        return state, f"{name} shrinks to {ways[name]} ways"


Move = tuple[IatState, str]  # the next state, and what was done


def fewest_ways(tenant: Tenant, geometry: Geometry) -> int:
    """A pinned tenant has its own mask, and needs none of the ways that are handed out."""
    return 0 if tenant.pinned_mask else max(geometry.min_ways, tenant.min_ways)


def initial_state(tenants: Sequence[Tenant], geometry: Geometry, usable_mask: int) -> IatState:
    """Each tenant has what it asked for, with the widest cut until all fit side by side."""
    fewest = {tenant.name: fewest_ways(tenant, geometry) for tenant in tenants}
    needed = sum(fewest.values())
    room = geometry.unpinned_run(tenants, needed) & usable_mask
    if _capacity(room, geometry) < needed:  # too few ways are clear of pinned masks
        room = usable_mask
    if _capacity(room, geometry) < needed:
        raise InputError(
            f"IAT gives each workload ways of its own, and {len(tenants)} workloads "
            f"do not fit in {room.bit_count()} ways: they need {needed}"
        )
    ways = {
        t.name: 0 if t.pinned_mask else max(t.ways or INITIAL_TENANT_WAYS, fewest[t.name])
        for t in tenants
    }
    while sum(ways.values()) > _capacity(room, geometry):
        wider = [name for name in reversed(ways) if ways[name] > fewest[name]]
        ways[max(wider, key=ways.__getitem__)] -= 1
    return IatState(
        geometry=geometry,
        tenants=tuple(tenants),
        room=room,
        ways=ways,
        ddio_ways=geometry.ddio_ways,
    )


def _capacity(room: int, geometry: Geometry) -> int:
    """The top way goes only with the one below it, as the default DDIO pair must not be split."""
    return (room & low_ways(geometry.llc_ways - 1)).bit_count()


class Trends:
    """Since the previous sample. A direction is 1 for up, -1 for down and 0 for steady."""

    def __init__(self, state: IatState, sample: Sample, settings: IatSettings) -> None:
        before, direction = state.previous or sample, partial(trend, settings=settings)
        old_misses, misses = before.ddio_misses_per_s or 0.0, sample.ddio_misses_per_s or 0.0
        low = settings.low_misses_per_s
        self.pressed = misses > low
        self.hits = direction(before.ddio_hits_per_s or 0.0, sample.ddio_hits_per_s or 0.0)
        self.misses = direction(old_misses, misses)
        self.ddio_moved = bool(self.hits or self.misses)
        collapsed_to = max(low, old_misses * (1 - settings.significant_drop))
        self.misses_collapsed = old_misses > low and misses <= collapsed_to
        old_references, references = (_references(each, state.tenants) for each in (before, sample))
        self.references = direction(sum(old_references), sum(references))
        self.load_changed = load_changed(state, before, sample, settings)
        # The plan changed too lately to blame the workloads.
        self.our_doing = state.previous is not None and state.calm_samples < settings.settle_samples
        self.tenants_moved = False
        # Of tenants without I/O whose IPC and LLC counts both moved.
        self.core_misses: dict[str, int] = {}
        self.miss_rate_rises: dict[str, float] = {}
        for tenant in state.tenants:
            old, new = before.workloads[tenant.name], sample.workloads[tenant.name]
            self.miss_rate_rises[tenant.name] = (new.llc_miss or 0.0) - (old.llc_miss or 0.0)
            counts = old.llc_misses_per_s, new.llc_misses_per_s
            if direction(*counts) or direction(old.llc_references_per_s, new.llc_references_per_s):
                self.tenants_moved = True
                # Where IPC is not measured, the LLC counts alone must do.
                same_ipc = old.ipc and new.ipc and abs(new.ipc / old.ipc - 1) <= settings.stability
                if not tenant.does_io and not same_ipc:
                    # With the narrow margin, noise alone would move a way back and forth.
                    self.core_misses[tenant.name] = direction(*counts, margin=settings.load_change)


def trend(before: float, after: float, settings: IatSettings, margin: float | None = None) -> int:
    """The direction of a count. Counts below the low threshold are too noisy to set the scale."""
    scale = max(before, settings.low_misses_per_s)
    if abs(after - before) <= scale * (settings.stability if margin is None else margin):
        return 0
    return 1 if after > before else -1


def load_changed(state: IatState, before: Sample, after: Sample, settings: IatSettings) -> bool:
    """Whether the traffic differs, judged by counts that do not depend on the LLC's masks."""
    users = [tenant for tenant in state.tenants if tenant.does_io]
    loads = ([each.ddio_writes_per_s, *_references(each, users)] for each in (before, after))
    return any(map(partial(trend, settings=settings, margin=settings.load_change), *loads))


def _references(sample: Sample, tenants: Sequence[Tenant]) -> list[float]:
    return [sample.workloads[tenant.name].llc_references_per_s for tenant in tenants]
