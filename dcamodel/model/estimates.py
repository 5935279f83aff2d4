"""The estimate alone, for many scenarios: the cheap way to compare settings."""

from collections.abc import Sequence
from dataclasses import dataclass

from dcamodel.model import engine
from dcamodel.model.encoding import encode
from dcamodel.model.kernel import tables
from dcamodel.model.kernel.fixed_point import TOLERANCE
from dcamodel.model.kernel.solve import ESTIMATE_ONLY
from dcamodel.model.prediction import queue_states
from dcamodel.spec.scenario import Scenario


@dataclass(frozen=True, kw_only=True)
class Estimate:
    memory_bytes_per_s: float
    high_memory_bytes_per_s: float
    high_write_bytes_per_s: float
    drop_rate: float | None  # the worst of any workload with a service, in its worse state
    converged: bool


def estimate_all(scenarios: Sequence[Scenario]) -> list[Estimate]:
    estimates = []
    for work in engine.solve_all([encode(scenario) for scenario in scenarios], ESTIMATE_ONLY):
        count = work.status[0].workloads
        writes = work.metrics[count * tables.METRIC_COUNT + tables.MEMORY_WRITE]
        reads = work.metrics[count * tables.METRIC_COUNT + tables.MEMORY_READ]
        drops = (state.drop_rate for index in range(count) for state in queue_states(work, index))
        estimates.append(
            Estimate(
                memory_bytes_per_s=writes.estimate + reads.estimate,
                high_memory_bytes_per_s=writes.high + reads.high,
                high_write_bytes_per_s=writes.high,
                drop_rate=max(drops, default=None),
                converged=work.status[0].residual < TOLERANCE,
            )
        )
    return estimates
