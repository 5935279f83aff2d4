"""A4's parameters, its state, and the masks that a state stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from dcamodel.base.errors import InputError
from dcamodel.base.masks import low_ways
from dcamodel.control.inputs import Geometry, Tenant
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS
from dcamodel.spec.plan import Plan

INITIAL_LOW_WAYS = 2

# Each variant adds to the one before: (a) priority zones, (b) the DDIO and the Shared
# ways, (c) storage DDIO off, (d) antagonists without I/O, and trash ways. The paper proposes
# (e), trash ways for a network workload that bloats, but does not evaluate it (§1).
Variant = Literal["a", "b", "c", "d", "e"]
HitRates = Mapping[str, float | None]  # None for a workload that made no LLC references


@dataclass(frozen=True, kw_only=True)
class A4Settings:
    # The paper's thresholds T1 to T5 (Table 1).
    hit_change: float = 0.20  # HPW_LLC_HIT_THR, relative
    ddio_miss: float = 0.40  # DMALK_DCA_MS_THR
    storage_share: float = 0.35  # DMALK_IO_TP_THR
    storage_llc_miss: float = 0.40  # DMALK_LLC_MS_THR
    antagonist_miss: float = 0.90  # ANT_CACHE_MISS_THR
    # From the paper's text (§5.2, §5.5, §5.6).
    instability: float = 0.10
    settle_samples: int = 2
    stable_samples: int = 10
    probe_samples: int = 1
    # From its artifact.
    hit_noise: float = 0.05  # in points; without it, a hit rate near zero never holds still
    recovery_llc_miss: float = 0.05
    recovery_l2_miss: float = 0.10
    recovery_throughput: float = 0.30
    # Ours, as the paper gives no detector for (e).
    bloat_share: float = 0.50  # of the lines that a NIC writes, those that its cores take into L2


class Phase(StrEnum):
    SEED = "seed"  # measuring a plan that came from elsewhere
    INIT = "init"
    EXPAND = "expand"
    SHRINK = "shrink"
    STABLE = "stable"
    PROBE = "probe"


class Zone(StrEnum):
    IO = "io"
    HIGH = "high"
    LOW = "low"
    TRASH = "trash"  # antagonists, even while their ways are those of LOW


@dataclass(frozen=True, kw_only=True)
class Signature:
    """How an antagonist behaves. A departure from it ends the demotion."""

    l2_miss: float = 0.0
    llc_miss: float = 0.0
    io_bytes_per_s: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Reading:
    """One sample's figures, kept to judge a later change of masks by."""

    hit_rates: HitRates
    antagonists: Mapping[str, Signature]
    memory_bytes_per_s: float | None


@dataclass(frozen=True, kw_only=True)
class A4State:
    tenants: tuple[Tenant, ...]
    phase: Phase = Phase.INIT
    samples: int = 0  # since the masks or the phase last changed
    low_ways: int = INITIAL_LOW_WAYS
    trash_ways: int | None = None  # None while antagonists use the whole low-priority zone
    antagonists: Mapping[str, Signature] = field(default_factory=dict)  # as at their detection
    initial: HitRates = field(default_factory=dict)  # under the initial partition
    settled: Reading | None = None  # before shrinking, or on becoming stable
    latest: HitRates = field(default_factory=dict)  # just before a probe
    seed: "A4State | None" = None  # a given plan, with its reading as `settled`

    @property
    def at_rest(self) -> bool:
        return self.phase in (Phase.STABLE, Phase.PROBE) and self.settled is not None

    @property
    def demoted(self) -> list[Tenant]:
        return [tenant for tenant in self.tenants if tenant.name in self.antagonists]

    @property
    def high_priority(self) -> list[Tenant]:
        return [t for t in self.tenants if t.high_priority and t.name not in self.antagonists]


def standard_ways(geometry: Geometry) -> int:
    """How many ways are neither DDIO's nor inclusive: the most that low priority can have."""
    count = _below_ddio(geometry) - geometry.shared_ways
    if count < max(INITIAL_LOW_WAYS, geometry.min_ways):
        raise InputError(
            f"A4 needs {INITIAL_LOW_WAYS} ways that are neither DDIO's nor inclusive, but of "
            f"{geometry.llc_ways}, DDIO has {geometry.llc_ways - _below_ddio(geometry)} and "
            f"{geometry.shared_ways} are Shared ways; lower ddio_ways"
        )
    return count


def plan_of(state: A4State, geometry: Geometry, variant: Variant) -> Plan:
    """Zones overlap: high priority may use the low-priority ways, and those the trash ways."""
    nics = [tenant for tenant in state.tenants if tenant.kind == "network" and tenant.high_priority]
    guards_io = variant != "a" and any(t.does_io for t in (*state.high_priority, *nics))
    first_way = geometry.shared_ways if guards_io else 0
    low, trash = state.low_ways, state.trash_ways or state.low_ways
    if state.phase is Phase.PROBE:
        low = trash = INITIAL_LOW_WAYS
    masks = {
        Zone.IO: geometry.full_mask,
        Zone.HIGH: low_ways(_below_ddio(geometry)) if guards_io else geometry.full_mask,
        Zone.LOW: low_ways(low) << first_way,
        Zone.TRASH: low_ways(trash) << first_way,
    }
    # The switch is the port's, so workloads on one device lose DDIO together.
    leaking = [tenant for tenant in state.demoted if tenant.kind == "storage"]
    devices_off = {tenant.device for tenant in leaking if tenant.device and tenant.ddio_switchable}
    workloads = []
    for tenant in state.tenants:
        if tenant.name in state.antagonists:
            zone = Zone.TRASH
        elif tenant.high_priority:
            zone = Zone.IO if tenant.does_io else Zone.HIGH
        else:
            zone = Zone.LOW
        bypasses = tenant.ddio_switchable and (tenant in leaking or tenant.device in devices_off)
        mask = geometry.widened(masks[zone], tenant.min_ways)
        workloads.append(tenant.planned(mask, ddio=not bypasses, zone=zone.value))
    return geometry.plan(workloads)


def _below_ddio(geometry: Geometry) -> int:
    return geometry.llc_ways - max(geometry.ddio_ways, MIN_DDIO_WAYS)
