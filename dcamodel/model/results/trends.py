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


class _Trend(NamedTuple):
    """Other values of one key, and what to say if the best of them saves enough."""

    key: tuple[int | None, str]
    claims: dict[int, str]  # by value
    notable_bytes_per_s: float
    why: str
    kept: Edits  # what would otherwise follow that key


def trend_warnings(scenario: Scenario, found: Prediction) -> Iterator[str]:
    traffic = sum(cause.bytes_per_s for cause in found.causes)
    for trend in (*_fewer_ways(scenario, found, traffic), *_larger_rings(scenario, found)):
        changes = ({trend.key: value, **trend.kept} for value in trend.claims)
        rivals = estimate_all([edited(scenario, change) for change in changes])
        for claim, rival in zip(trend.claims.values(), rivals, strict=True):
            if traffic > rival.memory_bytes_per_s + trend.notable_bytes_per_s:
                yield f"{claim}: {format_bytes_per_s(rival.memory_bytes_per_s)}. {trend.why}"
                break


def _fewer_ways(scenario: Scenario, found: Prediction, traffic: float) -> Iterator[_Trend]:
    ways = scenario.machine.ddio_ways
    notable = ODD_TREND * sum(each.pcie_write_bytes_per_s for each in found.workloads)
    fewer = (n for n in (MIN_DDIO_WAYS, ways - 4, ways - 2, ways - 1) if MIN_DDIO_WAYS <= n < ways)
    if 0 < notable < traffic:
        yield _Trend(
            (None, "ddio_ways"),
            {n: f"{n} DDIO ways would make less memory traffic than {ways}" for n in fewer},
            notable,
            "The cores use the extra ways too. There the buffers push out lines that would have "
            "been used again, and are pushed out in turn.",
            {},
        )


def _larger_rings(scenario: Scenario, found: Prediction) -> Iterator[_Trend]:
    """Behind the same backlog."""
    unused = {each.workload: each.bytes_per_s for each in found.causes if each.cause == "premature"}
    for index, (flow, own) in enumerate(zip(scenario.workloads, found.workloads, strict=True)):
        if not isinstance(flow, Network) or flow.queues.rx is None or flow.observed:
            continue
        rings = (n * flow.rx_ring for n in (2, 4, 8) if n * flow.rx_ring <= flow.rings.most)
        notable = ODD_TREND * own.pcie_write_bytes_per_s
        if flow.io_stack.rings == "dpdk" and 0 < notable < unused.get(flow.name, 0):
            yield _Trend(
                (index, "rx_ring"),
                {n: f"A ring of {n} for {flow.name} would make less memory traffic" for n in rings},
                notable,
                "Its buffers would then move on from L2 to the cores' ways, where a backlog has "
                "more room than in the DDIO ways.",
                {(index, "queues.rx"): flow.queues.rx},
            )
