"""Say why packets are lost, and where the memory traffic comes from."""

import dataclasses
from collections.abc import Iterator, Mapping

from dcamodel.advice.judgements import JUDGED
from dcamodel.advice.result import Outlook
from dcamodel.advice.ring_map import own_row
from dcamodel.advice.search import Search
from dcamodel.advice.telling.wording import format_wait, possessive
from dcamodel.base.masks import format_mask
from dcamodel.base.units import format_bytes, format_bytes_per_s, format_seconds
from dcamodel.model.diagnosis.belief import SATURATED, is_held_back
from dcamodel.model.results.report import CAUSE_WORDS, leading_causes
from dcamodel.model.results.types import Cause, Prediction
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.pools import lines_in
from dcamodel.spec.workload.stacks import stack_pools

_NEGLIGIBLE_SHARE = 0.02  # of the incoming data
_CROWDED = 0.6  # sets fill unevenly, so some overflow from here on
_MOSTLY = 0.9
_BUSY = 0.7
_HUMP = 0.2  # a rise that is worth a warning


def why_packets_are_lost(search: Search, present: Outlook) -> Iterator[str]:
    """Of the first workload that loses any, and of those before it that nearly do."""
    for index, user, goal in search.flows:
        if not goal.figure:
            continue
        now = present.workloads[index]
        state = search.present.estimate.workloads[index].queue_states[-1]
        if goal.diagnosis == "healthy":
            if state.utilisation > SATURATED and now.max_packets_per_s:
                yield f"Packets queue, since {user.name} keeps its cores all but fully busy."
            continue
        if is_held_back(goal.diagnosis, state):
            yield (
                f"The readings fit best if the cores are only {state.utilisation:.0%} busy. So "
                "look before them: at the link, the NIC, the ring's refills or the sender."
            )
        elif goal.diagnosis == "overload":
            yield (
                f"A packet takes about {format_seconds(state.service_s)}, of which misses take "
                f"{format_wait(min(state.service_s, now.miss_wait_s or 0))}, and its core gets "
                f"one every {format_seconds(now.packet_interval_s or 0)}."
            )
        else:
            holds = format_seconds(now.absorbed_stall_s or 0)
            if now.max_packets_per_s and state.utilisation > _BUSY:
                yield (
                    f"At {state.utilisation:.0%} busy the cores drain a burst slowly, and the ring "
                    f"holds only {holds} of traffic."
                )
            else:
                yield f"The cores keep up on average, but the ring holds only {holds} of traffic."
            if goal.belief:
                yield "Look for what pauses them too: interrupts, power states, other threads."
        if user.io_stack.sockets and not user.is_tcp:
            yield "If `ss -m` counts the drops at the socket, raise net.core.rmem_max instead."
        return


def why_traffic_leaks(search: Search, prediction: Prediction, ways: int) -> str:
    """`prediction` is of the present setting, and `ways` is the most that is advised."""
    scenario, of_writes = search.scenario, search.required.is_about_writes
    causes = _write_causes(prediction) if of_writes else _joined(prediction.causes)
    total = sum(cause.bytes_per_s for cause in causes)
    incoming = sum(workload.pcie_write_bytes_per_s for workload in prediction.workloads)
    present = scenario.machine.ddio_ways
    start = f"With {present} ways" if present else "With DDIO off"
    if total <= _NEGLIGIBLE_SHARE * incoming + 1:
        return f"{start} the buffers stay in the cache, and next to nothing leaks."
    verb = "is written to" if of_writes else "reaches"
    shares: list[str] = []
    for cause in leading_causes(causes):
        share, words = cause.bytes_per_s / total, _words if shares else _explained
        part = "all of it" if share > 0.995 else f"{share:.0%}"
        shares.append(f"{part} is {words(scenario, prediction, cause)}.")
    row = own_row(search)
    trials = search.tried(row if all(map(search.has_tried, row)) else [])
    figure = "high_write_bytes_per_s" if of_writes else "memory_bytes_per_s"
    effect = _effect_of_ways({t.ways: getattr(t.estimate, figure) for t in trials}, present, ways)
    whole = f"About {format_bytes_per_s(total)} {verb} memory, and"
    return " ".join(filter(None, [whole, *shares, effect]))


def _joined(causes: tuple[Cause, ...]) -> list[Cause]:
    """A workload's leaks before and after use are one cause, named for the larger."""
    joined: dict[tuple[str, str], Cause] = {}
    for cause in sorted(causes, key=lambda cause: -cause.bytes_per_s):
        key = cause.workload, "consumed" if cause.cause == "premature" else cause.cause
        if larger := joined.get(key):
            cause = dataclasses.replace(larger, bytes_per_s=larger.bytes_per_s + cause.bytes_per_s)
        joined[key] = cause
    return list(joined.values())


def _words(scenario: Scenario, prediction: Prediction, cause: Cause) -> str:
    whose = possessive(cause.workload) if len(scenario.workloads) > 1 else "the workload's"
    words = CAUSE_WORDS[cause.cause].replace("{}'s", whose)
    same = (each for each in prediction.causes if each.workload == cause.workload)
    alone = sum(each.bytes_per_s for each in same if each.cause == cause.cause)
    is_joined = alone < _MOSTLY * cause.bytes_per_s
    return words.replace("evicted", "mostly evicted") if is_joined else words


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
    words = _words(scenario, prediction, cause)
    machine = scenario.machine
    user = next(each for each in scenario.workloads if each.name == cause.workload)
    if getattr(user, "mode", None) == "transmit" and cause.cause not in ("working_set", "remote"):
        return "data that is only transmitted, and DDIO ways hold what a device writes"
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
    place, demand = places[worst.mask or ""], format_bytes(worst.demand_bytes)
    if worst.demand_bytes > worst.capacity_bytes:
        capacity = format_bytes(worst.capacity_bytes)
        return f"{words}: the buffers outgrow {place} ({demand} for {capacity})"
    share = _share_of_sets(user) if isinstance(user, Network) else 1.0
    if share < 1 and worst.demand_bytes > _CROWDED * share * worst.capacity_bytes:
        return f"{words}: the buffers' alignment leaves them only {share:.0%} of the sets"
    return words  # their size is not to blame, so its figure would mislead


def _share_of_sets(flow: Network) -> float:
    """Buffers that start at the same offsets of a page miss the sets of the other offsets."""
    packets = next(iter(stack_pools(flow, flow.core_queues()[0])))
    return min(1.0, lines_in(packets.sizes[-1][0]) / packets.period_lines)


def _effect_of_ways(figures: Mapping[int, float], present: int, chosen: int) -> str:
    more = {ways: figure for ways, figure in figures.items() if ways > present}
    if present not in figures or not more:
        return ""
    enough = (1 - JUDGED.useful_cut) * figures[present]
    helpful = next((ways for ways, figure in more.items() if figure < enough), None)
    before = [ways for ways in more if not helpful or ways < helpful]
    worst = max(before, key=more.__getitem__, default=None)
    if worst and more[worst] > (1 + _HUMP) * figures[present]:
        recovery = f", and it falls below today's only from {helpful}" if helpful else ""
        peak = format_bytes_per_s(more[worst])
        return f"A few more ways make it worse: {peak} with {worst}{recovery}."
    if helpful:
        return ""
    return "More DDIO ways will not help." if chosen <= present else "Ways alone cut little of it."
