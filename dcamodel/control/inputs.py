"""What a planner knows: the cache, who shares it, and one interval's counters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dcamodel.spec.machine import MIN_DDIO_WAYS, Machine
from dcamodel.spec.masks import low_ways, top_ways
from dcamodel.spec.plan import Plan, WorkloadPlan
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workloads import Memory


@dataclass(frozen=True, kw_only=True)
class Geometry:
    llc_sets: int
    llc_ways: int
    ddio_ways: int = MIN_DDIO_WAYS
    inclusive_ways: int = 0  # the lowest ways, where lines that cores and devices share are put
    min_ways: int = 1  # the shortest mask that CAT takes

    @classmethod
    def of(cls, machine: Machine) -> "Geometry":
        return cls(
            llc_sets=machine.llc_sets,
            llc_ways=machine.llc_ways,
            ddio_ways=machine.ddio_ways,
            inclusive_ways=machine.shared_mask.bit_count(),
            min_ways=2 if machine.generation == "haswell" else 1,
        )

    @property
    def full_mask(self) -> int:
        return low_ways(self.llc_ways)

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
    ddio: bool = True  # no planner turns on what the operator turned off
    ddio_switchable: bool = True  # whether the host can turn DDIO off for this device alone
    ways: int | None = None  # IAT's initial allocation

    @property
    def does_io(self) -> bool:
        return self.kind != "memory"

    def planned(self, cat_mask: int, ddio: bool = True, zone: str | None = None) -> WorkloadPlan:
        return WorkloadPlan(
            name=self.name,
            cat_mask=cat_mask,
            ddio=ddio and self.ddio,
            kind=self.kind,
            cpus=self.cpus,
            device=self.device,
            zone=zone,
        )


def tenants_of(scenario: Scenario) -> tuple[Tenant, ...]:
    nics = {w.device for w in scenario.workloads if w.kind == "network" and w.device and w.ddio}
    tenants = []
    for workload in scenario.workloads:
        device = None if isinstance(workload, Memory) else workload.device
        tenant = Tenant(
            name=workload.name,
            kind=workload.kind,
            high_priority=workload.priority == "high",
            cores=workload.cores,
            cpus=workload.cpus,
            device=device,
            ddio=isinstance(workload, Memory) or workload.ddio,
            ddio_switchable=device not in nics,
            ways=workload.cat_mask and workload.cat_mask.bit_count(),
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

    def missing(self, tenants: Sequence[Tenant], *, needs_ddio: bool) -> list[str]:
        absent = [tenant.name for tenant in tenants if tenant.name not in self.workloads]
        if needs_ddio and (self.ddio_hits_per_s is None or self.ddio_misses_per_s is None):
            absent.append("DDIO")
        return absent
