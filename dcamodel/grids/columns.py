"""The columns of a model's sweep: their names, and their figures for a batch of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from dcamodel.grids.axes import Axis
from dcamodel.model.arrays import Array, Flags
from dcamodel.model.diagnosis.belief import usable
from dcamodel.model.lanes import Lanes
from dcamodel.model.results.assessment import Assessment, assess
from dcamodel.model.results.throughput import limits_of
from dcamodel.model.results.types import METRICS, TRAFFIC_METRICS, Metric
from dcamodel.model.solve import POLICIES
from dcamodel.spec.scenario import Scenario

_OUTCOMES = ("drop_rate", "p99_s", "packets_per_s", "max_packets_per_s")


@dataclass(frozen=True)
class Columns:
    """Beside the totals, some workloads have columns of their own."""

    workloads: list[str]
    missing: list[int]  # those of a mix have a miss rate
    queued: list[int]  # and those with readings or a service have _OUTCOMES

    @classmethod
    def of(cls, scenario: Scenario, axes: Sequence[Axis]) -> "Columns":
        workloads = scenario.workloads
        queued = {
            n for n, each in enumerate(workloads) if getattr(each, "service", 0) or usable(each)
        }
        queued |= {x.workload or 0 for x in axes if x.name.startswith(("service", "observed"))}
        missing = list(range(len(workloads))) if len(workloads) > 1 else []
        return cls([each.name for each in workloads], missing, sorted(queued))

    @property
    def names(self) -> list[str]:
        parts = [field.name for field in fields(Metric)]
        return [
            *(f"{metric}_{part}" for metric in METRICS for part in parts),
            *(f"{self.workloads[n]}.llc_miss_estimate" for n in self.missing),
            *(f"{self.workloads[n]}.{name}" for name in _OUTCOMES for n in self.queued),
            *(f"memory_bytes_per_s_{part}" for part in parts),
        ]

    def figures(self, lanes: Lanes) -> tuple[Array, Flags]:
        """[row, column], and whether each row converged."""
        assessed = assess(lanes, POLICIES)
        ranged, outcomes = assessed.ranged, [dict(_outcomes(assessed, n)) for n in self.queued]
        totals = {name: ranged.metric(name) for name in METRICS}
        unknown = np.full(lanes.count, np.nan)
        rows = [
            *totals.values(),
            *(ranged.metric("llc_miss", [index])[0] for index in self.missing),
            *(outcome.get(name, unknown) for name in _OUTCOMES for outcome in outcomes),
            np.sum([totals[name] for name in TRAFFIC_METRICS], axis=0),
        ]
        return np.vstack(rows).T, ranged.batch.converged


def _outcomes(assessed: Assessment, index: int) -> Iterator[tuple[str, Array]]:
    """Those of _OUTCOMES that can be known."""
    yield from assessed.outcome(index).items()
    carried = assessed.ranged.batch.work_per_s(index)
    yield "packets_per_s", carried
    if limits := limits_of(assessed.lanes, index, assessed.inferred.get(index)):
        yield "max_packets_per_s", np.maximum(carried, limits[0])
