"""Say in a sentence where the memory traffic comes from."""

from collections.abc import Sequence

from dcamodel.spec.advice import Option
from dcamodel.spec.masks import format_mask
from dcamodel.spec.results import Prediction, WorkloadPrediction
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.units import format_bytes, format_bytes_per_s
from dcamodel.spec.workloads import Memory, Network

_NEGLIGIBLE_SHARE = 0.01  # of the incoming data
_WORTHWHILE_CUT = 0.2


def _traffic(workload: WorkloadPrediction) -> float:
    return workload.memory_write_bytes_per_s.estimate + workload.memory_read_bytes_per_s.estimate


def why_traffic_leaks(scenario: Scenario, prediction: Prediction, row: Sequence[Option]) -> str:
    """`prediction` is for `scenario`; `row` has its ring's options, fewest ways first."""
    total = sum(map(_traffic, prediction.workloads))
    incoming = sum(workload.pcie_write_bytes_per_s for workload in prediction.workloads)
    ways = scenario.machine.ddio_ways
    if total <= _NEGLIGIBLE_SHARE * incoming + 1:
        return f"With {ways} ways the buffers stay in the cache, and next to nothing leaks."
    sentence = f"With {ways} ways about {format_bytes_per_s(total)} reaches memory: "
    sentence += _cause(scenario, prediction)
    if min(option.memory_bytes_per_s for option in row) > (1 - _WORTHWHILE_CUT) * total:
        sentence += " More DDIO ways will not help."
    return sentence


def _cause(scenario: Scenario, prediction: Prediction) -> str:
    machine = scenario.machine
    workload, figures = max(
        zip(scenario.workloads, prediction.workloads, strict=True),
        key=lambda pair: _traffic(pair[1]),
    )
    if isinstance(workload, Memory):
        return f"most is from {workload.name}, whose working set outgrows the cache left to it."
    if not workload.ddio:
        return f"{workload.name}'s device bypasses DDIO, so all that it writes goes there."
    if isinstance(workload, Network) and workload.mode == "transmit":
        return f"{workload.name} only transmits, and DDIO ways hold only what a device writes."

    def overflow(mask: str | None) -> float:
        return sum(
            (region.demand_bytes or 0) - region.resident_bytes
            for region in prediction.footprints
            if region.mask == mask
        )

    worst = max(prediction.footprints, key=lambda region: overflow(region.mask))
    sizes = f"{format_bytes(worst.demand_bytes or 0)} for {format_bytes(worst.capacity_bytes)}"
    if worst.mask != format_mask(machine.ddio_mask):
        place = (
            "the Shared ways" if worst.mask == format_mask(machine.shared_mask) else "its CAT ways"
        )
        return (
            f"lines that {workload.name}'s cores touch leave the DDIO ways for {place} ({sizes})."
        )
    touch = figures.pcie_read_hit or figures.cpu_first_touch_hit
    when = (
        "before it is even used"
        if touch and touch.estimate < 0.9
        else "before its buffer is reused"
    )
    crowd = "outgrow" if (worst.demand_bytes or 0) > worst.capacity_bytes else "collide in"
    return f"the buffers {crowd} the DDIO ways ({sizes}), so data is evicted {when}."
