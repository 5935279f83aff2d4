"""A measured run, and the one scale on which its errors are judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dcamodel.model.results.estimates import estimate_all
from dcamodel.model.results.types import with_pooled
from dcamodel.spec.figures import is_traffic
from dcamodel.spec.measurements import Measurement
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory

# Memory counters cover the whole socket. The measured hosts idle at 40 to 190 MB/s each way.
IDLE_BYTES_PER_S = 200e6

ANY_WRITE_HIT = "pcie_any_write_hit"  # full and partial lines together


class Bounded(NamedTuple):
    """`low` and `high` differ from `value` where a text log cut its digits."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class MeasuredRun:
    name: str
    scenario: Scenario
    measured: Mapping[str, Bounded]  # by metric

    @classmethod
    def of(cls, measurement: Measurement) -> "MeasuredRun":
        measured = {name: Bounded(x, x, x) for name, x in measurement.measured.items()}
        return cls(measurement.case, measurement.scenario, measured)

    @property
    def fitted_metrics(self) -> set[str]:
        """Logs count partial writes beside the full ones, and then those are only shown."""
        return self.measured.keys() - {ANY_WRITE_HIT} or set(self.measured)

    def gaps(self, estimates: Mapping[str, float]) -> dict[str, float]:
        """How far each estimate lies outside what the measurement allows, on the common scale."""
        gaps = {}
        for metric, (_, low, high) in self.measured.items():
            if metric in estimates:
                low -= IDLE_BYTES_PER_S * is_traffic(metric)
                gap = estimates[metric] - min(max(estimates[metric], low), high)
                gaps[metric] = gap / error_scale(self.scenario, metric)
        return gaps

    def errors(self, estimates: Mapping[str, float]) -> dict[str, float]:
        """Estimate less measurement, on the common scale."""
        return {
            metric: (estimates[metric] - measured.value) / error_scale(self.scenario, metric)
            for metric, measured in self.measured.items()
            if metric in estimates
        }


def data_bytes_per_s(scenario: Scenario) -> float:
    """What the devices deliver or send. Failing any device, what the cores go through."""
    devices = [each for each in scenario.workloads if not isinstance(each, Memory)]
    return sum(each.bytes_per_s for each in devices or scenario.workloads)


def error_scale(scenario: Scenario, metric: str) -> float:
    """Traffic is judged as a share of the data rate, so that its points are a hit rate's points."""
    return data_bytes_per_s(scenario) if is_traffic(metric) else 1.0


def estimates_for(
    runs: Sequence[MeasuredRun], scenarios: Sequence[Scenario]
) -> list[dict[str, float]]:
    """Each scenario's estimates of what the run beside it measured."""
    return [
        {name: estimates[name] for name in run.fitted_metrics & estimates.keys()}
        for run, estimates in zip(runs, estimates_of(scenarios), strict=True)
    ]


def estimates_of(scenarios: Sequence[Scenario]) -> list[dict[str, float]]:
    """The figures that occur, without the bounds and extras that make `predict` slower."""
    return [
        with_pooled(each.metrics | {"llc_miss": each.workloads[0].llc_miss})
        for each in estimate_all(scenarios)
    ]
