"""What a core can carry: flat out, and without loss."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dcamodel.model.results.estimates import estimate_all
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.pace import flat_out, no_drop_packets_per_s


class Capacity(NamedTuple):
    max_packets_per_s: float
    no_drop_packets_per_s: float

    def above(self, accepted_per_s: float) -> dict[str, Any]:
        """As fields of a result. A host carries flat out at least what it accepts now."""
        return self._asdict() | {"max_packets_per_s": max(self.max_packets_per_s, accepted_per_s)}


def capacities(scenarios: Sequence[Scenario]) -> list[list[Capacity | None]]:
    """By scenario and workload; None without a service. The other workloads keep their rates."""
    found: list[list[Capacity | None]] = [[None] * len(each.workloads) for each in scenarios]
    served = [
        (position, index, flow)
        for position, scenario in enumerate(scenarios)
        for index, flow in enumerate(scenario.workloads)
        if isinstance(flow, Network) and flow.service
    ]
    saturated = [flat_out(scenarios[position], index) for position, index, _ in served]
    for (position, index, flow), estimate in zip(served, estimate_all(saturated), strict=True):
        most = estimate.workloads[index].work_per_s
        found[position][index] = Capacity(most, no_drop_packets_per_s(flow, most))
    return found
