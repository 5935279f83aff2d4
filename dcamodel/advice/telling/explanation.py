"""Say where the memory traffic comes from, from the prediction's own causes."""

from collections.abc import Sequence

from dcamodel.advice.judgements import JUDGED
from dcamodel.advice.result import Option
from dcamodel.base.masks import format_mask
from dcamodel.base.units import format_bytes, format_bytes_per_s
from dcamodel.model.results.report import CAUSE_WORDS, leading_causes
from dcamodel.model.results.types import Cause, Prediction
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.pools import lines_in
from dcamodel.spec.workload.stacks import stack_pools

_NEGLIGIBLE_SHARE = 0.02  # of the incoming data
_FEW_SETS = 0.5
_HUMP = 0.2  # a rise that is worth a warning


def why_traffic_leaks(
    scenario: Scenario, prediction: Prediction, row: Sequence[Option], ways: int, of_writes: bool
) -> str:
    """`prediction` and `row` are for `scenario` and its ring. `ways` is the most advised."""
    causes = _write_causes(prediction) if of_writes else prediction.causes
    total = sum(cause.bytes_per_s for cause in causes)
    incoming = sum(workload.pcie_write_bytes_per_s for workload in prediction.workloads)
    present = scenario.machine.ddio_ways
    start = f"With {present} ways" if present else "With DDIO off"
    if total <= _NEGLIGIBLE_SHARE * incoming + 1:
        return f"{start} the buffers stay in the cache, and next to nothing leaks."
    verb = "is written to" if of_writes else "reaches"
    first, *others = leading_causes(causes)
    sentences = [f"{start} about {format_bytes_per_s(total)} {verb} memory."]
    sentences += [f"{_share(first, total)} is {_explained(scenario, prediction, first)}."]
    sentences += [
        f"{_share(cause, total)} is {CAUSE_WORDS[cause.cause].format(cause.workload)}."
        for cause in others
    ]
    return " ".join(filter(None, [*sentences, _effect_of_ways(row, present, ways, of_writes)]))


def _share(cause: Cause, total: float) -> str:
    share = cause.bytes_per_s / total
    return "All of it" if share > 0.995 else f"{share:.0%}"


def _write_causes(prediction: Prediction) -> list[Cause]:
    """A workload's writes are its working set's, or else of the main cause of its I/O traffic."""
    causes = []
    for workload in prediction.workloads:
        own = [cause for cause in prediction.causes if cause.workload == workload.name]
        of_io = [cause for cause in own if cause.cause != "working_set"]
        main = max(of_io, key=lambda cause: cause.bytes_per_s).cause if of_io else "other"
        data = sum(p.memory_write_bytes_per_s for p in workload.pools if p.role == "working_set")
        rest = max(0.0, workload.memory_write_bytes_per_s.estimate - data)
        causes += [
            Cause(workload=workload.name, cause=name, bytes_per_s=bytes_per_s)
            for name, bytes_per_s in (("working_set", data), (main, rest))
        ]
    return causes


def _explained(scenario: Scenario, prediction: Prediction, cause: Cause) -> str:
    words = CAUSE_WORDS[cause.cause].format(cause.workload)
    machine = scenario.machine
    user = next(each for each in scenario.workloads if each.name == cause.workload)
    if getattr(user, "mode", None) == "transmit" and cause.cause not in ("working_set", "remote"):
        return f"{user.name}'s data: it only transmits, and DDIO ways hold what a device writes"
    if cause.cause not in ("consumed", "premature"):
        return words
    # Later entries win where two masks are the same.
    places = {
        format_mask(scenario.cat_mask(user)): "the ways that its cores may use",
        format_mask(machine.shared_mask): "the Shared ways, where touched lines go",
        format_mask(machine.ddio_mask): "the DDIO ways",
    }
    crowded = [region for region in prediction.footprints if region.mask in places]
    crowded.sort(key=lambda region: region.resident_bytes - (region.demand_bytes or 0))
    # Lines wait in the DDIO ways until a core touches them, and most are never touched.
    untouched = getattr(user, "touch", "none") in ("none", "header", 0, 1, 2)
    if untouched or cause.cause == "premature":
        crowded.sort(key=lambda region: region.mask != format_mask(machine.ddio_mask))
    worst = next(iter(crowded), None)
    if worst is None or not worst.demand_bytes:
        return words
    sizes = f"{format_bytes(worst.demand_bytes)} for {format_bytes(worst.capacity_bytes)}"
    crowd = "outgrow" if worst.demand_bytes > worst.capacity_bytes else "are displaced from"
    words = f"{words}: the buffers {crowd} {places[worst.mask or '']} ({sizes})"
    if isinstance(user, Network) and (share := _share_of_sets(user)) <= _FEW_SETS:
        return f"{words}, and their alignment leaves them only {share:.0%} of the sets"
    return words


def _share_of_sets(flow: Network) -> float:
    """Buffers that start at the same offsets of a page miss the sets of the other offsets."""
    packets = next(iter(stack_pools(flow, flow.core_queues()[0])))
    return min(1.0, lines_in(packets.sizes[-1][0]) / packets.period_lines)


def _effect_of_ways(row: Sequence[Option], present: int, chosen: int, of_writes: bool) -> str:
    figures = {
        option.ddio_ways: option.high_write_bytes_per_s if of_writes else option.memory_bytes_per_s
        for option in row
    }
    more = {ways: figure for ways, figure in figures.items() if ways > present}
    if present not in figures or not more:
        return ""
    helpful = [
        ways for ways, figure in more.items() if figure < (1 - JUDGED.useful_cut) * figures[present]
    ]
    before = [ways for ways in more if not helpful or ways < helpful[0]]
    worst = max(before, key=more.__getitem__, default=None)
    if worst and more[worst] > (1 + _HUMP) * figures[present]:
        recovery = f", and it falls below today's only from {helpful[0]}" if helpful else ""
        return (
            f"A few more ways make it worse: {format_bytes_per_s(more[worst])} with {worst}"
            f"{recovery}."
        )
    if helpful:
        return ""
    return "More DDIO ways will not help." if chosen <= present else "Ways alone cut little of it."
