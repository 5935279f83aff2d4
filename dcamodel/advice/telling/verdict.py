"""The first lines of the answer: how the host is doing, and the one thing to do about it."""

from collections.abc import Iterator, Sequence

from dcamodel.advice import limits
from dcamodel.advice.judgements import JUDGED
from dcamodel.advice.requirements import worst
from dcamodel.advice.result import Outlook, WorkloadOutlook
from dcamodel.advice.ring_map import tuned_flow
from dcamodel.advice.search import Search, Trial
from dcamodel.advice.telling.wording import format_wait, title
from dcamodel.base.masks import format_mask
from dcamodel.base.units import (
    format_bytes_per_s,
    format_loss,
    format_packets_per_s,
    format_seconds,
)
from dcamodel.model.diagnosis.belief import is_held_back
from dcamodel.spec.workload.kinds import Memory, Network

_NOTABLE_MISSES = 0.02  # points of an LLC miss rate, as a fraction
_NOTABLE_TRAFFIC = 0.005  # of the channels
_NAMED_WORKLOADS = 2
_BECAUSE = {
    "pauses": ", as pauses or bursts overflow its ring",
    "overload": ", as its cores are overloaded",
}


def summary(
    search: Search, chosen: Trial | None, advised: Trial, best: Sequence[Trial], present: Outlook
) -> str:
    """`chosen` has the ways for a budget. `advised` is the present setting if nothing matters."""
    troubles = list(_troubles(search, present))[:_NAMED_WORKLOADS]
    words = advised.moves and title(advised.moves, search.scenario, advised.scenario)
    if chosen and chosen.feasible:
        lines = [f"Use {_ways(chosen)}: {_against_budget(search, chosen)}."]
        if search.present.feasible:
            same = (
                "is the present setting"
                if not chosen.moves
                else "frees ways, but the present setting fits too"
            )
            lines[0] += f" That {same}."
        if felt := next((e for e in best if search.matters(e) and e.moves != chosen.moves), None):
            troubles.append(
                f"Also worth changing: {title(felt.moves, search.scenario, felt.scenario)}."
            )
        return "\n".join(filter(None, [*lines, " ".join(troubles)]))
    if not search.present.feasible:
        return "\n".join(_unmet(search, chosen, advised, words or "", troubles))
    if words:
        change = f"Worth changing: {words}."
        before, after = (
            worst(each.estimate, "drop_rate") or 0 for each in (search.present, advised)
        )
        stands = any(goal.has_full_rings and goal.figure == "drop_rate" for goal in search.goals)
        if stands and after > (1 - JUDGED.useful_cut) * before:
            change += " Most of the shortfall stays: that takes more cores or cheaper packets."
        return "\n".join(filter(None, [" ".join(troubles), change]))
    if troubles:
        hint = " `dcamodel tune` can try some." if any(g.figure for g in search.goals) else ""
        return f"{' '.join(troubles)}\nNo setting is predicted to help.{hint}"
    lines = [_why_not(search, present)]
    for option in best[:1]:
        left = format_bytes_per_s(option.estimate.memory_bytes_per_s)
        lines.append(
            f"To bring the traffic down to {left}, "
            f"{title(option.moves, search.scenario, option.scenario)}"
            f"{', after a trial' if search.needs_trial(option) else ''}. See --verbose."
        )
    return "\n".join(lines)


def _troubles(search: Search, present: Outlook) -> Iterator[str]:
    """What is wrong with each workload's packets."""
    users = search.scenario.workloads
    estimates = search.present.estimate.workloads
    for user, goal, now, own in zip(users, search.goals, present.workloads, estimates, strict=True):
        if not isinstance(user, Network) or goal.diagnosis == "healthy":
            continue
        who = user.name if len(users) > 1 else "The host"
        because = _BECAUSE.get(goal.diagnosis, "")
        if any(is_held_back(goal.diagnosis, state) for state in own.queue_states[-1:]):
            because = ", though its cores have time to spare"
        if limits.is_capped(user):
            share = user.link_per_s / user.packets_per_s
            yield f"{who} is limited by its PCIe link, which carries {share:.0%} of the rate."
        elif goal.figure == "no_drop_packets_per_s":
            rate = format_packets_per_s(now.no_drop_packets_per_s or 0)
            yield f"{who} starts to lose packets above {rate}{because}."
        elif goal.figure == "max_packets_per_s":
            yield f"{who} runs flat out at {format_packets_per_s(now.max_packets_per_s or 0)}."
        elif goal.figure and (now.drop_rate or 0) >= JUDGED.drop_resolution:
            loses = "loses" if user.observed and user.observed.drop_rate else "is predicted to lose"
            yield f"{who} {loses} {format_loss(now.drop_rate)} of its packets{because}."
        elif limits.is_full(user):
            yield f"{who} has a full RX ring, so it is losing packets."
        elif goal.rx_slots:
            yield f"{who} has an RX ring too short for its polls and bursts."


def _why_not(search: Search, present: Outlook) -> str:
    known = any(goal.figure for goal in search.goals)
    seen = all(g.belief and g.belief.aim.name for g in search.goals if g.figure)
    loss = "no packets are lost, and " if seen else "no loss is predicted, and "
    start = f"Nothing is worth changing: {loss if known else ''}"
    traffic = format_bytes_per_s(present.memory_bytes_per_s)
    if present.channel_share < _NOTABLE_TRAFFIC:
        return f"{start}little reaches memory."
    if any(isinstance(user, Memory) for user in search.scenario.workloads):
        return f"{start}no knob spares the neighbours enough of {traffic} of memory traffic."
    if known:
        return f"{start}{traffic} of memory traffic costs nobody anything."
    return f"No change is advised yet: {traffic} reaches memory, and nothing shows what that costs."


def _ways(trial: Trial) -> str:
    machine = trial.scenario.machine
    share = machine.ddio_ways / machine.llc_ways
    return (
        f"{machine.ddio_ways} DDIO ways "
        f"(mask {format_mask(machine.ddio_mask)}, {share:.0%} of the LLC)"
    )


def _against_budget(search: Search, trial: Trial) -> str:
    required, estimate = search.required, trial.estimate
    figures = (
        ("memory traffic", estimate.high_memory_bytes_per_s, required.budget_bytes_per_s),
        ("memory writes", estimate.high_write_bytes_per_s, required.write_budget_bytes_per_s),
    )
    return "; ".join(
        f"{name} up to {format_bytes_per_s(high)} against a budget of {format_bytes_per_s(budget)}"
        for name, high, budget in figures
        if budget is not None
    )


def _unmet(
    search: Search, chosen: Trial | None, advised: Trial, words: str, troubles: list[str]
) -> Iterator[str]:
    judged = chosen or search.present
    failures = [
        *search.required.failures(judged.scenario, judged.estimate, search.tuned)
    ] or troubles
    if chosen:
        flow = tuned_flow(search)
        with_ring = f" with a ring of {flow.rx_ring}" if flow and flow.verb != "write" else ""
        opening = f"Nothing fits{with_ring}."
        if search.required.allows_traffic(chosen.estimate):
            offer = f"The budget alone would be met by {_ways(chosen)}."
        elif advised.feasible:
            opening, offer = f"DDIO ways alone cannot meet the budget{with_ring}.", ""
        else:
            offer = f"The best on offer is {_ways(chosen)}: {_against_budget(search, chosen)}."
        failures = [opening, *failures, offer]
    yield " ".join(filter(None, failures))
    none = "No change that was tried fits"
    if search.fits_only_by_losing:
        none += " without losing more packets"
    if advised.feasible:
        yield f"What fits: {words}."
    elif not words:
        yield f"{none}."
    elif (
        chosen and advised.estimate.memory_bytes_per_s > search.present.estimate.memory_bytes_per_s
    ):
        yield f"{none}. This one adds traffic, but helps the packets: {words}."
    else:
        yield f"{none}, but this one helps: {words}."


def cost(present: Outlook, misses_without_io: Sequence[float | None]) -> str:
    """`misses_without_io` has each workload's LLC miss rate if I/O had a cache of its own."""
    sentences = [f"The present setting takes {present.channel_share:.1%} of the memory channels."]
    flows = [each for each in present.workloads if each.packet_interval_s]
    sentences += [_misses(each, len(present.workloads) > 1) for each in flows[:_NAMED_WORKLOADS]]
    hurt = [
        f"{each.name} misses the LLC {each.llc_miss:.0%} of the time, {alone:.0%} without I/O"
        for each, alone in zip(present.workloads, misses_without_io, strict=False)
        if alone is not None and each.llc_miss and each.llc_miss - alone > _NOTABLE_MISSES
    ]
    if hurt:
        sentences.append(f"Of the neighbours, {'; '.join(hurt[:_NAMED_WORKLOADS])}.")
    elif any(alone is not None for alone in misses_without_io):
        sentences.append("I/O adds next to no misses to the neighbours'.")
    return " ".join(sentences)


def _misses(flow: WorkloadOutlook, named: bool) -> str:
    return (
        f"Misses cost each packet{f' of {flow.name}' if named else ''} "
        f"{format_wait(flow.miss_wait_s or 0)} of the "
        f"{format_seconds(flow.packet_interval_s or 0)} that its core has."
    )
