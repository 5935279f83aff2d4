"""What a planner knows: the cache, who shares it, and one interval's counters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dcamodel.base.masks import low_ways, top_ways
from dcamodel.spec.machine.generations import Support
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS, Machine
from dcamodel.spec.plan import Plan, WorkloadPlan, splits_ddio_pair
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Workload


@dataclass(frozen=True, kw_only=True)
class Geometry:
    llc_sets: int
    llc_ways: int
    ddio_ways: int = MIN_DDIO_WAYS
    shared_ways: int = 0  # the lowest ways, where lines that cores and devices share are put
    min_ways: int = 1  # the shortest mask that CAT takes

    @classmethod
    def of(cls, machine: Machine) -> "Geometry":
        return cls(
            llc_sets=machine.llc_sets,
            llc_ways=machine.llc_ways,
            ddio_ways=machine.ddio_ways,
            shared_ways=machine.shared_mask.bit_count(),
            min_ways=machine.settable.min_ways,
        )

    @property
    def full_mask(self) -> int:
        return low_ways(self.llc_ways)

    def widened(self, mask: int, least_ways: int) -> int:
        """The mask with at least so many ways. It grows upwards to DDIO's ways, then downwards."""
        while mask.bit_count() < min(least_ways, self.llc_ways):
            ddio_mask = top_ways(max(self.ddio_ways, MIN_DDIO_WAYS), self.llc_ways)
            above = 1 << mask.bit_length()
            downwards = not mask & 1 and (above & ddio_mask or above > self.full_mask)
            mask |= mask >> 1 if downwards else above
            if splits_ddio_pair(mask, self.llc_ways):
                mask |= top_ways(MIN_DDIO_WAYS, self.llc_ways)
        return mask

    def unpinned_run(self, tenants: Sequence["Tenant"], needed_ways: int) -> int:
        """The longest run of ways in no pinned mask, or every way if that run is too short."""
        free = self.full_mask
        for tenant in tenants:
            free &= ~(tenant.pinned_mask or 0)
        bits = f"{free:0{self.llc_ways}b}"
        longest = max(bits.split("0"), key=len)
        run = low_ways(len(longest)) << (self.llc_ways - bits.index(longest) - len(longest))
        if splits_ddio_pair(run, self.llc_ways):
            run &= ~top_ways(MIN_DDIO_WAYS, self.llc_ways)
        return run if run.bit_count() >= needed_ways else self.full_mask

    def plan(self, workloads: Sequence[WorkloadPlan], ddio_ways: int | None = None) -> Plan:
        ways = self.ddio_ways if ddio_ways is None else ddio_ways
        return Plan(
            llc_sets=self.llc_sets,
            llc_ways=self.llc_ways,
            ddio_mask=top_ways(ways, self.llc_ways),
            workloads=tuple(workloads),
        )


@dataclass(frozen=True, kw_only=True)
class Tenant:
    """A workload, as far as an operator can declare it."""

    name: str
    kind: str  # network, storage or memory
    high_priority: bool = True
    cores: int = 1
    cpus: tuple[int, ...] | None = None
    device: str | None = None
    cgroup: str | None = None
    socket: int = 0
    device_socket: int | None = None  # None is `socket`
    ddio: bool = True  # no planner turns on what the operator turned off
    ddio_switchable: bool = True  # whether the host can turn DDIO off for this device alone
    ways: int | None = None  # IAT's initial allocation
    min_ways: int = 1
    pinned_mask: int | None = None  # which it has in every plan
    demotable: bool = True
    bandwidth_limit: float | None = None  # the operator's own, which no planner raises
    # What the model needs. A change in it is no news to a planner, which must find that itself.
    workload: Workload | None = field(default=None, compare=False, repr=False)

    @property
    def does_io(self) -> bool:
        return self.kind != "memory"

    def planned(self, cat_mask: int, ddio: bool = True, zone: str | None = None) -> WorkloadPlan:
        return WorkloadPlan(
            name=self.name,
            cat_mask=self.pinned_mask or cat_mask,
            ddio=ddio and self.ddio,
            kind=self.kind,
            cpus=self.cpus,
            device=self.device,
            zone=zone,
            cgroup=self.cgroup,
            socket=self.socket,
            device_socket=self.device_socket,
            cores=self.cores,
            bandwidth_limit=self.bandwidth_limit,
        )


def by_socket(tenants: Sequence[Tenant]) -> dict[int, list[Tenant]]:
    sockets: dict[int, list[Tenant]] = {}
    for tenant in tenants:
        sockets.setdefault(tenant.socket, []).append(tenant)
    return sockets


def tenants_of(scenario: Scenario) -> tuple[Tenant, ...]:
    has_switch = scenario.machine.settable.port_switch is not Support.NONE
    users = [w for w in scenario.workloads if not isinstance(w, Memory) and w.device and w.ddio]
    tenants = []
    for workload in scenario.workloads:
        device = None if isinstance(workload, Memory) else workload.device
        # The switch is the port's, so it would take DDIO from the device's other users too.
        others = [w for w in users if w.device == device and w is not workload]
        protected = not workload.demote or any(w.kind == "network" or not w.demote for w in others)
        protected |= workload.kind == "network" and workload.priority == "high"
        tenant = Tenant(
            name=workload.name,
            kind=workload.kind,
            high_priority=workload.priority == "high",
            cores=workload.cores,
            cpus=workload.cpus,
            device=device,
            cgroup=workload.cgroup,
            socket=workload.socket,
            device_socket=None if isinstance(workload, Memory) else workload.device_socket,
            ddio=isinstance(workload, Memory) or workload.ddio,
            ddio_switchable=has_switch and not protected,
            ways=workload.cat_mask and workload.cat_mask.bit_count(),
            min_ways=workload.min_ways,
            pinned_mask=scenario.cat_mask(workload) if workload.pinned else None,
            demotable=workload.demote,
            bandwidth_limit=getattr(workload, "bandwidth_limit", None),
            workload=workload,
        )
        tenants.append(tenant)
    return tuple(tenants)


@dataclass(frozen=True, kw_only=True)
class TenantSample:
    l2_miss: float | None = None  # L2 misses ÷ L2 accesses; None if there were none
    llc_miss: float | None = None  # LLC misses ÷ L2 misses; None if there were none
    llc_references_per_s: float = 0.0
    ipc: float | None = None
    io_bytes_per_s: float | None = None  # that its device writes to memory
    drop_rate: float | None = None  # of the packets offered to its NIC

    @property
    def llc_misses_per_s(self) -> float:
        return self.llc_references_per_s * (self.llc_miss or 0.0)


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One interval on one socket. What was not measured is None, or absent from `workloads`."""

    time_s: float  # at the interval's end
    workloads: Mapping[str, TenantSample]
    ddio_hits_per_s: float | None = None  # device writes that found their line in the cache
    ddio_misses_per_s: float | None = None
    memory_bytes_per_s: float | None = None  # reads plus writes

    @property
    def ddio_writes_per_s(self) -> float:
        return (self.ddio_hits_per_s or 0.0) + (self.ddio_misses_per_s or 0.0)

    @property
    def ddio_miss(self) -> float:
        return (self.ddio_misses_per_s or 0.0) / (self.ddio_writes_per_s or 1.0)

    def to_dict(self) -> dict[str, object]:
        """As `dataclasses.asdict` would, which is too slow for every step of a service."""
        workloads = {name: vars(own).copy() for name, own in self.workloads.items()}
        return vars(self) | {"workloads": workloads}

    def missing(self, tenants: Sequence[Tenant], *, needs_ddio: bool) -> list[str]:
        absent = [tenant.name for tenant in tenants if tenant.name not in self.workloads]
        if needs_ddio and (self.ddio_hits_per_s is None or self.ddio_misses_per_s is None):
            absent.append("DDIO")
        return absent
