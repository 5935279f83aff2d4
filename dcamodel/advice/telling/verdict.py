"""The answer's verdict: how the host is doing, the one thing to do, and how far to trust that."""

from collections.abc import Callable, Iterator, Sequence

from dcamodel.advice import limits
from dcamodel.advice.judgements import JUDGED
from dcamodel.advice.result import Measurement, Outlook
from dcamodel.advice.search import Search, Trial
from dcamodel.advice.sensitivity import Doubt
from dcamodel.advice.telling.wording import format_wait, in_words, title
from dcamodel.base.masks import format_mask
from dcamodel.base.units import (
    format_bytes_per_s,
    format_loss,
    format_packets_per_s,
    format_seconds,
)
from dcamodel.model.diagnosis.assumptions import assumptions
from dcamodel.model.diagnosis.belief import is_held_back
from dcamodel.spec.edits import as_keys
from dcamodel.spec.workload.kinds import Memory

_NOTABLE_MISSES = 0.02  # points of an LLC miss rate, as a fraction
_NOTABLE_TRAFFIC = 0.005  # of the channels
_NAMED_WORKLOADS = 2
_BECAUSE = {
    "pauses": ", as pauses or bursts overflow its ring",
    "overload": ", as its cores are overloaded",
}
_NAMED_ASSUMPTIONS = 3
_HOW_TO_OBSERVE = (
    "Run `dcamodel init` on the host under load, or put its drop_rate and busy in "
    "[workload.observed]."
)


def summary(
    search: Search, chosen: Trial | None, advised: Trial, best: Sequence[Trial], present: Outlook
) -> Iterator[str]:
    """`chosen` has the ways for a budget. `advised` is the present setting if nothing matters."""
    troubles = list(_troubles(search, present))[:_NAMED_WORKLOADS]
    if chosen and chosen.feasible:
        use = f"Use {_ways(chosen)}: {_against_budget(search, chosen)}."
        if not chosen.moves:
            use += " That is the present setting."
        elif search.present.feasible:
            use += " That frees ways, but the present setting fits too."
        if felt := next((e for e in best if search.matters(e) and e.moves != chosen.moves), None):
            troubles.append(f"Also worth changing: {title(search, felt)}.")
        yield from (use, " ".join(troubles))
    elif not search.present.feasible:
        yield from (_unmet(search, chosen, advised, troubles), _remedy(search, chosen, advised))
    elif advised.moves:
        change = f"Worth changing: {title(search, advised)}."
        before, after = (each.estimate.drop_rate or 0 for each in (search.present, advised))
        stands = any(goal.has_full_rings and goal.figure == "drop_rate" for goal in search.goals)
        if stands and after > (1 - JUDGED.useful_cut) * before:
            change += " Most of the shortfall stays: that takes more cores or cheaper packets."
        yield from (" ".join(troubles), change)
    elif troubles:
        hint = " `dcamodel tune` can try some." if any(g.figure for g in search.goals) else ""
        yield from (" ".join(troubles), f"No setting is predicted to help.{hint}")
    else:
        yield _why_not(search, present)
        for option in best[:1]:
            left = format_bytes_per_s(option.estimate.memory_bytes_per_s)
            how = title(search, option) + (", after a trial" if search.needs_trial(option) else "")
            yield f"To bring the traffic down to {left}, {how}. See --verbose."


def _troubles(search: Search, present: Outlook) -> Iterator[str]:
    """What is wrong with each workload's packets."""
    for index, user, goal in search.flows:
        if goal.diagnosis == "healthy":
            continue
        now, own = present.workloads[index], search.present.estimate.workloads[index]
        who = user.name if len(present.workloads) > 1 else "The host"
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
    mask, share = format_mask(machine.ddio_mask), trial.ways / machine.llc_ways
    return f"{trial.ways} DDIO ways (mask {mask}, {share:.0%} of the LLC)"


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


def _unmet(search: Search, chosen: Trial | None, advised: Trial, troubles: list[str]) -> str:
    required, judged, flow = search.required, chosen or search.present, search.present.flow
    failures = list(required.failures(judged.scenario, judged.estimate, search.tuned)) or troubles
    if not chosen:
        return " ".join(failures)
    with_ring = f" with a ring of {flow.rx_ring}" if flow and flow.verb != "write" else ""
    if required.allows_traffic(chosen.estimate):
        offer = f"The budget alone would be met by {_ways(chosen)}."
    elif advised.feasible:
        return " ".join([f"DDIO ways alone cannot meet the budget{with_ring}.", *failures])
    else:
        offer = f"The best on offer is {_ways(chosen)}: {_against_budget(search, chosen)}."
    return " ".join([f"Nothing fits{with_ring}.", *failures, offer])


def _remedy(search: Search, chosen: Trial | None, advised: Trial) -> str:
    none = "No change that was tried fits"
    if search.fits_only_by_losing:
        none += " without losing more packets"
    if not advised.moves:
        return f"{none}."
    words = title(search, advised)
    if advised.feasible:
        return f"What fits: {words}."
    if chosen and advised.estimate.memory_bytes_per_s > search.present.estimate.memory_bytes_per_s:
        return f"{none}. This one adds traffic, but helps the packets: {words}."
    return f"{none}, but this one helps: {words}."


def cost(present: Outlook, misses_without_io: Sequence[float | None]) -> str:
    """`misses_without_io` has each workload's LLC miss rate if I/O had a cache of its own."""
    sentences = [f"The present setting takes {present.channel_share:.1%} of the memory channels."]
    for flow in [each for each in present.workloads if each.packet_interval_s][:_NAMED_WORKLOADS]:
        whose = f" of {flow.name}" if len(present.workloads) > 1 else ""
        wait, has = format_wait(flow.miss_wait_s or 0), format_seconds(flow.packet_interval_s or 0)
        sentences.append(f"Misses cost each packet{whose} {wait} of the {has} that its core has.")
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


def _unobserved(search: Search) -> list[int]:
    """The receivers whose loss nothing tells, unless the question is only about a budget."""
    if search.required.has_budget:
        return []
    unknown = ((index, flow) for index, flow, goal in search.flows if goal.diagnosis == "unknown")
    # The senders to posted buffers wait, and lose nothing.
    return [index for index, flow in unknown if flow.io_stack.rings != "posted"]


def confidence(search: Search, advised: Trial, doubted: Callable[[], Sequence[Doubt]]) -> str:
    """Other values of the assumed inputs are solved here only where that is quick."""
    sentences = list(_basis(search, advised))
    required, estimate = search.required, advised.estimate
    near = estimate.memory_bytes_per_s < (required.budget_bytes_per_s or 0)
    if near and not required.allows_traffic(estimate):
        sentences.append("The estimate fits, but not its range: measured queues narrow that.")
    if search.is_dear or required.has_budget:
        if assumed := [each.assumed for each in assumptions(search.scenario)][:_NAMED_ASSUMPTIONS]:
            sentences.append(f"It assumes {in_words(assumed)}; --verbose tries other values.")
    elif advised.moves:
        if broken := next((doubt.row for doubt in doubted() if not doubt.row.holds), None):
            other = f"{broken.key} = {broken.value}"
            sentences.append(f"It assumes {broken.assumed}; with {other}, {broken.instead}.")
        elif keys := list(dict.fromkeys(doubt.row.key for doubt in doubted())):
            named = in_words(keys) if len(keys) <= _NAMED_ASSUMPTIONS else "the assumed inputs"
            sentences.append(f"It also holds with other values of {named}.")
    if any(flow.is_tcp and flow.rtt_s is None for _, flow, _ in search.flows):
        sentences.append("TCP's round trip is taken to be 100 us; set `rtt` if it is longer.")
    if _unobserved(search):
        sentences.append(f"The NIC's drop counters would decide. {_HOW_TO_OBSERVE}")
    return " ".join(sentences)


def _basis(search: Search, advised: Trial) -> Iterator[str]:
    if any(flow.observed for _, flow, _ in search.flows):
        yield "Inferred from what the host showed."
        if any(goal.is_guessed for goal in search.goals):
            yield "A loss alone does not prove its cause: add observed.busy or observed.latency."
        if not advised.moves:
            return
        if chance := search.chance_of_worse(advised):
            yield f"The change does harm in {chance:.0%} of the explanations that fit."
        elif search.needs_trial(advised):
            yield "No explanation that fits shows harm, but a reading can miss a rare pause."
        else:
            yield "No explanation that fits shows harm."
    elif any(flow.service for _, flow, _ in search.flows):
        yield "Predicted from the cost that was given, and not from readings of the host."
    else:
        yield "Predicted; nothing was observed on this host."


def measurement(search: Search, doubted: Sequence[Doubt]) -> Measurement | None:
    unread = [(index, "observed.drop_rate") for index in _unobserved(search)]
    unread += [(index, "observed.busy") for index, _, goal in search.flows if goal.is_guessed]
    if unread:
        (name,) = as_keys(search.scenario, {unread[0]: 0})
        return Measurement(key=name, how=_HOW_TO_OBSERVE)
    broken = (Measurement(key=row.key, how=how) for row, how in doubted if not row.holds)
    return next(broken, None)
