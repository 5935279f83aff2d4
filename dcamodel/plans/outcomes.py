"""What a plan does to each workload, in the same terms from the model and from the simulator."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from dcamodel.model.results.types import Prediction, WorkloadPrediction
from dcamodel.model.waiting import latencies_s, part_of_rate
from dcamodel.sim.results import Interval, Simulation, WorkloadSimulation
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.plan import Plan
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, Workload


@dataclass(frozen=True, kw_only=True)
class WorkloadOutcome:
    """Drops and latencies are None unless the workload has a `service`."""

    name: str
    kind: str
    priority: str
    llc_miss: float | None
    llc_references_per_s: float
    pcie_write_hit: float | None
    work_per_s: float  # packets, blocks or lines that it gets through
    drop_rate: float | None
    mean_latency_s: float | None
    p99_latency_s: float | None
    memory_bytes_per_s: float
    intervals: Mapping[str, Interval]  # the model's range, or the simulator's 95% confidence

    @property
    def llc_misses_per_s(self) -> float:
        return self.llc_references_per_s * (self.llc_miss or 0.0)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    label: str  # a planner's name, or a plan file's
    plan: Plan
    workloads: tuple[WorkloadOutcome, ...]

    def of_priority(self, priority: str) -> list[WorkloadOutcome]:
        return [workload for workload in self.workloads if workload.priority == priority]

    def llc_misses_per_s(self, priority: str) -> float:
        return sum(workload.llc_misses_per_s for workload in self.of_priority(priority))

    def llc_miss(self, priority: str) -> float | None:
        """Over all the LLC references of the workloads with this priority."""
        references = sum(each.llc_references_per_s for each in self.of_priority(priority))
        return self.llc_misses_per_s(priority) / references if references else None

    def drop_rate(self, priority: str) -> float | None:
        """The worst of any workload with this priority."""
        rates = (each.drop_rate for each in self.of_priority(priority))
        return max((rate for rate in rates if rate is not None), default=None)

    def speed(self, priority: str, default: "Outcome") -> float | None:
        """The mean throughput of the workloads with this priority, as a part of the default's."""
        pairs = zip(self.of_priority(priority), default.of_priority(priority), strict=True)
        speeds = [new.work_per_s / old.work_per_s for new, old in pairs if old.work_per_s]
        return fmean(speeds) if speeds else None

    @property
    def memory_bytes_per_s(self) -> float:
        return sum(workload.memory_bytes_per_s for workload in self.workloads)

    def to_dict(self, default: "Outcome") -> dict[str, Any]:
        priorities = {
            f"{priority}_priority": {
                "llc_miss": self.llc_miss(priority),
                "llc_misses_per_s": self.llc_misses_per_s(priority),
                "drop_rate": self.drop_rate(priority),
                "speed": self.speed(priority, default),
            }
            for priority in ("high", "low")
        }
        return {
            "label": self.label,
            "plan": self.plan.to_dict(),
            **priorities,
            "memory_bytes_per_s": self.memory_bytes_per_s,
            "workloads": [asdict(workload) for workload in self.workloads],
        }


def predicted_outcome(label: str, plan: Plan, scenario: Scenario, found: Prediction) -> Outcome:
    pairs = list(zip(scenario.workloads, found.workloads, strict=True))
    traffic: dict[int, float] = defaultdict(float)  # by the socket whose memory it is
    for workload, own in pairs:
        traffic[workload.memory_home] += own.memory_bytes_per_s.estimate
    workloads = (_predicted(scenario.machine, w, own, traffic[w.memory_home]) for w, own in pairs)
    return Outcome(label=label, plan=plan, workloads=tuple(workloads))


def simulated_outcome(
    label: str, plan: Plan, scenario: Scenario, small: Scenario, found: Simulation
) -> Outcome:
    """`small` is what was simulated: the scenario, or a copy that was scaled down."""
    workloads = map(_simulated, scenario.workloads, small.workloads, found.workloads)
    return Outcome(label=label, plan=plan, workloads=tuple(workloads))


def _predicted(
    machine: Machine, workload: Workload, found: WorkloadPrediction, memory_bytes_per_s: float
) -> WorkloadOutcome:
    metrics = {"llc_miss": found.llc_miss, "pcie_write_hit": found.pcie_write_hit}
    queue = found.queue_states[-1] if found.queue_states else None
    llc_miss = found.llc_miss.estimate if found.llc_miss else None
    mean_latency_s = p99_latency_s = None
    if isinstance(workload, Network):
        work_per_s = found.packets_per_s or workload.packets_per_s
        if queue:
            mean_latency_s, p99_latency_s = latencies_s(workload, queue)
    else:
        misses_per_s = found.llc_references_per_s * (llc_miss or 0.0)
        part = part_of_rate(machine, workload, misses_per_s, memory_bytes_per_s)
        work_per_s = part * workload.work_per_s
    return WorkloadOutcome(
        name=workload.name,
        kind=workload.kind,
        priority=workload.priority,
        llc_miss=llc_miss,
        llc_references_per_s=found.llc_references_per_s,
        pcie_write_hit=found.pcie_write_hit.estimate if found.pcie_write_hit else None,
        work_per_s=work_per_s,
        drop_rate=queue.drop_rate if queue else None,
        mean_latency_s=mean_latency_s,
        p99_latency_s=p99_latency_s,
        memory_bytes_per_s=found.memory_bytes_per_s.estimate,
        intervals={name: (each.low, each.high) for name, each in metrics.items() if each},
    )


_WITH_INTERVALS = ("llc_miss", "pcie_write_hit", "work_per_s", "mean_latency_s", "p99_latency_s")
_SIMULATED = {name: name for name in _WITH_INTERVALS} | {"drop_rate": "drop_fraction"}


def _simulated(workload: Workload, small: Workload, found: WorkloadSimulation) -> WorkloadOutcome:
    figures = vars(found) | (vars(found.timing) if found.timing else {})
    values: dict[str, Any] = {name: figures.get(theirs) for name, theirs in _SIMULATED.items()}
    intervals = {name: found.intervals.get(theirs) for name, theirs in _SIMULATED.items()}
    whole = workload.work_per_s / small.work_per_s  # smaller blocks come faster
    values["work_per_s"] *= whole
    if work := intervals["work_per_s"]:
        intervals["work_per_s"] = (whole * work[0], whole * work[1])
    return WorkloadOutcome(
        name=workload.name,
        kind=workload.kind,
        priority=workload.priority,
        llc_references_per_s=found.llc_references_per_s,
        memory_bytes_per_s=found.memory_read_bytes_per_s + found.memory_write_bytes_per_s,
        intervals={name: interval for name, interval in intervals.items() if interval},
        **values,
    )
