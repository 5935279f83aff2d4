"""Settings for a host: what `recommend` and `plan` write, and `apply` reads."""

from dataclasses import dataclass
from typing import Any

from dcamodel.spec.masks import format_cpu_list, format_mask

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class WorkloadPlan:
    name: str
    cat_mask: int
    ddio: bool = True
    kind: str = "memory"
    cpus: tuple[int, ...] | None = None
    device: str | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Masks for one LLC geometry. With no workloads, only the DDIO ways change."""

    llc_sets: int
    llc_ways: int
    ddio_mask: int
    workloads: tuple[WorkloadPlan, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "llc_sets": self.llc_sets,
            "llc_ways": self.llc_ways,
            "ddio_ways": self.ddio_mask.bit_count(),
            "ddio_mask": format_mask(self.ddio_mask),
            "workloads": [
                {
                    "name": workload.name,
                    "cat_mask": format_mask(workload.cat_mask),
                    "ddio": workload.ddio,
                    "kind": workload.kind,
                    "cpus": workload.cpus and format_cpu_list(workload.cpus),
                    "device": workload.device,
                }
                for workload in self.workloads
            ],
        }
