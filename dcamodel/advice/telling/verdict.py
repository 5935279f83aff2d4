"""The answer in plain words: what to do, what the present setting costs, and how sure that is."""

from collections.abc import Iterator, Sequence

from dcamodel.advice.requirements import Requirements
from dcamodel.advice.result import (
    Change,
    Measurement,
    Option,
    Outlook,
    Sensitivity,
    WorkloadOutlook,
)
from dcamodel.base.units import format_bytes_per_s, format_packets_per_s, format_seconds

_NOTABLE_MISSES = 0.02  # points of an LLC miss rate, as a fraction
_NOTABLE_RATE = 0.005
_NAMED_WORKLOADS = 3


def format_wait(seconds: float) -> str:
    return "under 1 ns" if seconds < 1e-9 else format_seconds(seconds)


def summary(
    chosen: Option,
    mask: str,
    alternative: Option | None,
    required: Requirements,
    present: Outlook,
    changes: Sequence[Change],
) -> str:
    lines = list(_losses(chosen, required))
    if required.has_budget:
        lines = _against_budget(chosen, mask, required, lines)
    elif lines:
        lines[0] = f"Nothing fits{_with_ring(chosen)}. {lines[0]}"
    if alternative and lines:
        lines.append(f"A ring of {alternative.rx_ring} fits with {alternative.ddio_ways} ways.")
    if changes:
        opening = "The best change" if lines else "Worth changing"
        if lines and chosen.feasible and changes[0].keys != {"ddio_ways": chosen.ddio_ways}:
            opening = "Better still" if changes[0].needs_msr else "Better, and with no MSR"
        if not changes[0].feasible:
            opening = "No change fits, but this is worth making"
        lines.append(f"{opening}: {changes[0].title}. {gains(present, changes[0])}")
    elif chosen.feasible:
        lines.append(
            "The present setting fits too, and nothing is worth changing."
            if lines
            else "Nothing is worth changing: no setting that was tried gains enough for its price."
        )
    return "\n".join(lines)


def _with_ring(chosen: Option) -> str:
    return f" with a ring of {chosen.rx_ring}" if chosen.rx_ring else ""


def _losses(chosen: Option, required: Requirements) -> Iterator[str]:
    if required.allows_drops(chosen.dropped_per_stall, chosen.drop_rate):
        return
    if chosen.dropped_per_stall:
        yield (
            f"A stall of {format_seconds(required.stall_s or 0)} overflows this ring "
            f"by {chosen.dropped_per_stall:.0f} packets a core."
        )
    if chosen.drop_rate:
        yield f"It drops {chosen.drop_rate:.2%} of the packets."


def _against_budget(
    chosen: Option, mask: str, required: Requirements, losses: list[str]
) -> list[str]:
    setting = f"{chosen.ddio_ways} DDIO ways (mask {mask}, {chosen.llc_share:.0%} of the LLC)"
    limits = (
        ("memory traffic", chosen.high_memory_bytes_per_s, required.budget_bytes_per_s),
        ("memory writes", chosen.high_write_bytes_per_s, required.write_budget_bytes_per_s),
    )
    figures = "; ".join(
        f"{name} up to {format_bytes_per_s(high)} against a budget of {format_bytes_per_s(budget)}"
        for name, high, budget in limits
        if budget is not None
    )
    if chosen.feasible:
        return [f"Use {setting}: {figures}."]
    refusal = " ".join([f"Nothing fits{_with_ring(chosen)}.", *losses])
    if required.allows_traffic(chosen):
        return [refusal, f"The budget alone would be met by {setting}: {figures}."]
    return [f"{refusal} The best on offer is {setting}: {figures}."]


def gains(present: Outlook, change: Outlook) -> str:
    before, after = present.memory_bytes_per_s, change.memory_bytes_per_s
    parts = [
        f"Memory traffic {'falls' if after < before else 'goes'} from "
        f"{format_bytes_per_s(before)} to {format_bytes_per_s(after)} "
        f"(cautiously, {format_bytes_per_s(change.high_memory_bytes_per_s)})"
    ]
    several = len(present.workloads) > 1
    effects = [
        f"{old.name}'s {effect}" if several else f"the {effect}"
        for old, new in zip(present.workloads, change.workloads, strict=True)
        for effect in _effects(old, new, several)
    ]
    return f"{'; '.join(parts + effects[:_NAMED_WORKLOADS])}."


def _effects(old: WorkloadOutlook, new: WorkloadOutlook, several: bool) -> Iterator[str]:
    for name, before, after in (
        ("throughput", old.packets_per_s, new.packets_per_s),
        ("loss-free rate", old.no_drop_packets_per_s, new.no_drop_packets_per_s),
    ):
        if before and after and abs(after / before - 1) > _NOTABLE_RATE:
            rates = format_packets_per_s(before), format_packets_per_s(after)
            yield f"{name} goes from {rates[0]} to {rates[1]}"
            break
    if several and abs((new.llc_miss or 0) - (old.llc_miss or 0)) > _NOTABLE_MISSES:
        yield f"LLC misses go from {old.llc_miss or 0:.0%} to {new.llc_miss or 0:.0%}"
    if (old.absorbed_stall_s or 0) < (new.absorbed_stall_s or 0) / 1.5:
        yield f"ring then absorbs a pause of {format_seconds(new.absorbed_stall_s or 0)}"


def cost(present: Outlook, misses_without_io: Sequence[float | None]) -> str:
    """`misses_without_io` has each workload's LLC miss rate if I/O had a cache of its own."""
    sentences = [f"The present setting takes {present.channel_share:.1%} of the memory channels."]
    flows = [each for each in present.workloads if each.packet_interval_s]
    for flow in flows[:_NAMED_WORKLOADS]:
        whose = f"each of {flow.name}'s packets" if len(present.workloads) > 1 else "each packet"
        sentences.append(
            f"Misses cost {whose} {format_wait(flow.miss_wait_s or 0)} of the "
            f"{format_seconds(flow.packet_interval_s or 0)} that its core has."
        )
        if flow.packets_per_s:
            accepted, offered, most, no_drop = (
                format_packets_per_s(rate or 0)
                for rate in (
                    flow.packets_per_s,
                    flow.offered_packets_per_s,
                    flow.max_packets_per_s,
                    flow.no_drop_packets_per_s,
                )
            )
            sentences.append(
                f"It accepts {accepted} of {offered}; it carries {most} flat out, and {no_drop} "
                "without loss."
            )
    if flows and not any(flow.packets_per_s for flow in flows):
        sentences.append("For throughput, run `dcamodel calibrate --throughput`.")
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


def confidence(rows: Sequence[Sensitivity], measure: Measurement | None) -> str:
    if not rows:
        return ""
    assumed = ", ".join(dict.fromkeys(row.key for row in rows))
    if measure is None:
        return f"This holds for every value that was tried of the assumed inputs ({assumed})."
    own = [row for row in rows if row.key == measure.key]
    if broken := next((row for row in own if not row.holds), None):
        doubt = f"With {broken.key} = {broken.value} the advice would be: {broken.instead}."
    else:
        ways = f"{own[-1].ddio_ways} ways" if own[-1].feasible else "more than any ways give"
        doubt = f"With {own[-1].key} = {own[-1].value} this ring would need {ways}."
    return (
        f"This assumes {own[0].assumed}. {doubt} To settle it, measure {measure.key}. {measure.how}"
    )
