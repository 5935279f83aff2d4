"""What a plan does to each workload, in the same terms from the model and from the simulator."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np

from dcamodel.model.arrays import Array
from dcamodel.model.diagnosis.belief import SETS, infer
from dcamodel.model.diagnosis.unknowns import usable
from dcamodel.model.neighbours import pace_per_s
from dcamodel.model.results.types import Metric, Prediction, WorkloadPrediction
from dcamodel.model.waiting import busiest_queue
from dcamodel.plans.judgements import JUDGED
from dcamodel.sim.results import Interval, Simulation, WorkloadSimulation
from dcamodel.spec.machine.dram import loaded_latency_s
from dcamodel.spec.plan import Plan
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.under_plan import under_plan
from dcamodel.spec.workload.kinds import Memory, Network, Workload
from dcamodel.spec.workload.pace import busiest_share

# Of a Metric. The ideal LRU cache is among them, as it is the simulator's.
_VIEWS = ("estimate", "low", "high", "lru")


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
    memory_latency_s: float = 0.0  # on its channels, at their load
    # The model's `work_per_s` for each of _VIEWS, or each set of values that fits the readings.
    work_by_view: tuple[float, ...] = field(default=(), repr=False)

    def speeds(self, old: "WorkloadOutcome") -> Array:
        """Its throughput as a part of an old one, in each view or at its interval's ends."""
        # The model errs the same way with and without a plan, but each simulation has its own luck.
        new = self.work_by_view or self.intervals["work_per_s"]
        was = old.work_by_view or old.intervals["work_per_s"][::-1]
        return np.resize(np.divide(new, np.maximum(was, 1.0)), SETS)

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

    def speed_range(self, priority: str, default: "Outcome") -> Interval | None:
        pairs = zip(self.of_priority(priority), default.of_priority(priority), strict=True)
        speeds = [new.speeds(old) for new, old in pairs]
        return _ends(np.mean(speeds, axis=0)) if speeds else None

    @property
    def memory_latency_s(self) -> float:
        """The longest that high priority waits for, or else anyone."""
        return max(each.memory_latency_s for each in self.of_priority("high") or self.workloads)

    @property
    def memory_bytes_per_s(self) -> float:
        return sum(workload.memory_bytes_per_s for workload in self.workloads)

    def by_priority(self, default: "Outcome") -> dict[str, Any]:
        return {
            f"{priority}_priority": {
                "llc_miss": self.llc_miss(priority),
                "llc_misses_per_s": self.llc_misses_per_s(priority),
                "drop_rate": self.drop_rate(priority),
                "speed": self.speed(priority, default),
                "speed_range": (ends := self.speed_range(priority, default)) and list(ends),
            }
            for priority in ("high", "low")
        }

    def to_dict(self, default: "Outcome") -> dict[str, Any]:
        return {
            "label": self.label,
            "plan": self.plan.to_dict(),
            **self.by_priority(default),
            "memory_bytes_per_s": self.memory_bytes_per_s,
            "workloads": [
                {name: value for name, value in asdict(each).items() if name != "work_by_view"}
                for each in self.workloads
            ],
        }


def predicted_outcome(label: str, plan: Plan, scenario: Scenario, found: Prediction) -> Outcome:
    planned = under_plan(scenario, plan)
    workloads = (_predicted(planned, found, index) for index in range(len(found.workloads)))
    return Outcome(label=label, plan=plan, workloads=tuple(workloads))


def simulated_outcome(
    label: str, plan: Plan, scenario: Scenario, small: Scenario, found: Simulation
) -> Outcome:
    """`small` is what was simulated: the scenario, or a copy that was scaled down."""
    measured = map(_simulated, scenario.workloads, small.workloads, found.workloads)
    workloads = (replace(each, memory_latency_s=found.memory_latency_s) for each in measured)
    return Outcome(label=label, plan=plan, workloads=tuple(workloads))


def _by_view(metric: Metric | None) -> Array:
    return np.array([getattr(metric, view, 0.0) for view in _VIEWS])


def _ends(values: Array) -> Interval:
    """The least and the most of a few views. Of many sets, the oddest are left out."""
    least, most = np.quantile(np.resize(values, SETS), [0.1, 0.9]).tolist()
    return least, most


def _work_by_view(
    planned: Scenario, index: int, found: WorkloadPrediction, traffic: Array
) -> Array:
    """What a workload gets through if its misses and its channels' traffic are each view's."""
    machine, workload = planned.machine, planned.workloads[index]
    if usable(workload):
        return np.asarray(infer(planned, index).forecast([planned]).packets_per_s[:, 0])
    most = max(traffic[0], JUDGED.most_load * machine.memory_peak_bytes_per_s)
    traffic, work_per_s = np.minimum(traffic, most), found.work_fraction * workload.work_per_s
    works = np.full(len(_VIEWS), work_per_s)
    if isinstance(workload, Memory):
        misses_each = found.llc_references_per_s * _by_view(found.llc_miss) / work_per_s
        bytes_each = np.array(found.memory_bytes_per_s.estimate / work_per_s)
        works = pace_per_s(workload, misses_each, bytes_each, loaded_latency_s(machine, traffic))
    elif isinstance(workload, Network) and workload.service:
        misses_if_all_per_s = _by_view(found.llc_misses_per_s) / found.work_fraction
        for view, loads in enumerate(zip(misses_if_all_per_s, traffic, strict=True)):
            accepted_per_s = busiest_queue(machine, workload, *loads).accepted_per_s[0]
            works[view] = min(workload.work_per_s, accepted_per_s / busiest_share(workload))
    return np.array([work_per_s, *works[1:]])


def _predicted(planned: Scenario, whole: Prediction, index: int) -> WorkloadOutcome:
    machine, workload, found = planned.machine, planned.workloads[index], whole.workloads[index]
    near = [each.memory_home == workload.memory_home for each in planned.workloads]
    traffic = np.array([_by_view(own.memory_bytes_per_s) for own in whole.workloads])[near].sum(0)
    metrics = {"llc_miss": found.llc_miss, "pcie_write_hit": found.pcie_write_hit}
    intervals = {name: (each.low, each.high) for name, each in metrics.items() if each}
    works = _work_by_view(planned, index, found, traffic)
    intervals["work_per_s"] = least, most = _ends(works)
    queue = found.queue_states[-1] if found.queue_states else None
    mean_latency_s = p99_latency_s = None
    if queue and isinstance(workload, Network):
        mean_latency_s, p99_latency_s = queue.latency_s, found.p99_s
        offered = max(most, workload.work_per_s)
        intervals["drop_rate"] = 1 - most / offered, 1 - least / offered
    return WorkloadOutcome(
        name=workload.name,
        kind=workload.kind,
        priority=workload.priority,
        llc_miss=found.llc_miss.estimate if found.llc_miss else None,
        llc_references_per_s=found.llc_references_per_s,
        pcie_write_hit=found.pcie_write_hit.estimate if found.pcie_write_hit else None,
        work_per_s=found.work_fraction * workload.work_per_s,
        drop_rate=found.drop_rate,
        mean_latency_s=mean_latency_s,
        p99_latency_s=p99_latency_s,
        memory_bytes_per_s=found.memory_bytes_per_s.estimate,
        intervals=intervals,
        memory_latency_s=float(loaded_latency_s(machine, traffic[0])),
        work_by_view=tuple(works.tolist()),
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
