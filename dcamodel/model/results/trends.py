"""Warnings of a nearby setting that makes less memory traffic, where few would expect it to."""

from collections.abc import Iterator
from typing import NamedTuple

from dcamodel.base.units import format_bytes_per_s
from dcamodel.model.results.estimates import estimate_all
from dcamodel.model.results.types import Prediction
from dcamodel.spec.edits import Edits, edited
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network

ODD_TREND = 0.05  # of the data rate


class _Rival(NamedTuple):
    """Another setting, and what to say if it saves enough."""

    edits: Edits
    notable_bytes_per_s: float
    claim: str
    why: str


def trend_warnings(scenario: Scenario, found: Prediction) -> Iterator[str]:
    traffic = sum(cause.bytes_per_s for cause in found.causes)
    rivals = [*_fewer_ways(scenario, found, traffic), *_larger_rings(scenario, found)]
    estimates = estimate_all([edited(scenario, rival.edits) for rival in rivals])
    for rival, other in zip(rivals, estimates, strict=True):
        if traffic > other.memory_bytes_per_s + rival.notable_bytes_per_s:
            yield f"{rival.claim}: {format_bytes_per_s(other.memory_bytes_per_s)}. {rival.why}"


def _fewer_ways(scenario: Scenario, found: Prediction, traffic: float) -> Iterator[_Rival]:
    ways = scenario.machine.ddio_ways
    notable = ODD_TREND * sum(each.pcie_write_bytes_per_s for each in found.workloads)
    if ways > MIN_DDIO_WAYS and 0 < notable < traffic:
        yield _Rival(
            {(None, "ddio_ways"): MIN_DDIO_WAYS},
            notable,
            f"{MIN_DDIO_WAYS} DDIO ways would make less memory traffic than {ways}",
            f"The buffers outgrow even {ways}, and on their way through they push out lines that "
            "would have been used again.",
        )


def _larger_rings(scenario: Scenario, found: Prediction) -> Iterator[_Rival]:
    """Twice the ring, behind the same backlog."""
    unused = {each.workload: each.bytes_per_s for each in found.causes if each.cause == "premature"}
    for index, (flow, own) in enumerate(zip(scenario.workloads, found.workloads, strict=True)):
        if not isinstance(flow, Network) or flow.queues.rx is None or flow.observed:
            continue
        ring, notable = 2 * flow.rx_ring, ODD_TREND * own.pcie_write_bytes_per_s
        applies = flow.io_stack.rings == "dpdk" and ring <= flow.rings.most
        if applies and 0 < notable < unused.get(flow.name, 0):
            yield _Rival(
                {(index, "rx_ring"): ring},
                notable,
                f"A ring of {ring} for {flow.name} would make less memory traffic",
                "Its buffers would then move on from L2 to the cores' ways, where a backlog has "
                "more room than in the DDIO ways.",
            )
