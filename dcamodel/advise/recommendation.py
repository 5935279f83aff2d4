"""`recommend`: the fewest DDIO ways that meet a budget."""

import shlex
from collections.abc import Callable, Sequence
from typing import TypeVar

from dcamodel.advise.explanation import why_traffic_leaks
from dcamodel.advise.options import Requirements, try_options, with_ways
from dcamodel.model.prediction import predict
from dcamodel.spec.advice import Option, Recommendation
from dcamodel.spec.errors import InputError, located, unknown
from dcamodel.spec.machine import MIN_DDIO_WAYS
from dcamodel.spec.masks import format_mask, top_ways
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.units import (
    format_bytes_per_s,
    format_seconds,
    parse_bytes_per_s,
    parse_fraction,
    parse_seconds,
)
from dcamodel.spec.workloads import Network

Value = TypeVar("Value")
_TESTPMD_MODES = {"forward": "mac", "receive": "rxonly"}


def recommend(
    scenario: Scenario,
    budget: float | str | None = None,
    *,
    write_budget: float | str | None = None,
    max_share: float | str | None = None,
    stall: str | None = None,
    stall_every: str | None = None,
    max_drop: float | str | None = None,
    workload: str | None = None,
) -> Recommendation:
    """Find the fewest DDIO ways whose cautious (`high`) memory traffic meets the budget.

    `budget` covers reads plus writes and `write_budget` writes alone, in bytes a second or as
    text such as "1 GB/s". `max_share` caps DDIO's share of the LLC. A ring that overflows in a
    `stall` is infeasible, unless `stall_every` shows that it loses no more than `max_drop`.
    Ring sizes are tried for the named `workload`, by default the busiest.

    That nothing fits is a normal result: `feasible` is then false.
    """
    required = Requirements(
        budget_bytes_per_s=_parsed("budget", budget, parse_bytes_per_s),
        write_budget_bytes_per_s=_parsed("write budget", write_budget, parse_bytes_per_s),
        max_share=_parsed("max share", max_share, parse_fraction),
        stall_s=_parsed("stall", stall, parse_seconds),
        stall_every_s=_parsed("stall every", stall_every, parse_seconds),
        max_drop=_parsed("max drop", max_drop, parse_fraction),
    )
    _check(scenario, required)
    tuned = _tuned_workload(scenario, workload)
    ring = tuned.rx_ring if tuned else None
    options, converged = try_options(scenario, tuned, required)
    row = [option for option in options if option.rx_ring == ring]
    chosen = _choose(row, required)
    alternative = _alternative(options, chosen)

    prediction = predict(with_ways(scenario, chosen.ddio_ways))
    start = with_ways(scenario, max(MIN_DDIO_WAYS, scenario.machine.ddio_ways))
    before = prediction if start.machine.ddio_ways == chosen.ddio_ways else predict(start)
    warnings = list(prediction.warnings)
    if not converged:
        warnings.append("The solver did not converge for some of the other settings.")
    if required.max_drop is not None and chosen.drop_rate is None:
        warnings.append(
            "Drops were not checked: give the workload a [workload.service], or give a stall "
            "and how often it comes."
        )
    elif required.max_drop is None and (chosen.drop_rate or 0) > 1e-3:
        warnings.append(f"This setting drops {chosen.drop_rate:.1%} of the packets.")

    machine = scenario.machine
    mask = format_mask(top_ways(chosen.ddio_ways, machine.llc_ways))
    return Recommendation(
        feasible=chosen.feasible,
        ddio_ways=chosen.ddio_ways,
        ddio_mask=mask,
        llc_share=chosen.llc_share,
        rx_ring=ring,
        llc_sets=machine.llc_sets,
        llc_ways=machine.llc_ways,
        budget_bytes_per_s=required.budget_bytes_per_s,
        write_budget_bytes_per_s=required.write_budget_bytes_per_s,
        summary=_summary(chosen, mask, alternative, required),
        reason=why_traffic_leaks(start, before, row),
        alternative=alternative,
        settings=_settings(tuned, chosen if chosen.feasible else alternative),
        options=options,
        prediction=prediction,
        warnings=tuple(warnings),
    )


def _parsed(name: str, value: object, parse: Callable[[object], Value]) -> Value | None:
    with located(name):
        return None if value is None else parse(value)


def _check(scenario: Scenario, required: Requirements) -> None:
    llc_ways = scenario.machine.llc_ways
    if required.budget_bytes_per_s is None and required.write_budget_bytes_per_s is None:
        raise InputError("give a budget, such as --budget 1GB/s, or a --write-budget")
    if llc_ways < MIN_DDIO_WAYS:
        raise InputError(f"llc_ways: DDIO needs at least {MIN_DDIO_WAYS} ways")
    if not required.allows_share(MIN_DDIO_WAYS / llc_ways):
        raise InputError(
            f"max share: DDIO takes at least {MIN_DDIO_WAYS} of {llc_ways} ways, "
            f"which is {MIN_DDIO_WAYS / llc_ways:.1%}"
        )
    every_s = required.stall_every_s
    if every_s is not None and not 0 < (required.stall_s or 0) < every_s:
        raise InputError("stall every: needs a stall, and must be longer than it")


def _tuned_workload(scenario: Scenario, name: str | None) -> Network | None:
    with_ring = {
        workload.name: workload
        for workload in scenario.workloads
        if isinstance(workload, Network) and workload.mode != "transmit"
    }
    if name is None:
        return max(
            with_ring.values(),
            key=lambda workload: workload.packets_per_s * workload.mean_packet_bytes,
            default=None,
        )
    if name not in with_ring:
        raise unknown("workload with an RX ring", name, with_ring)
    return with_ring[name]


def _choose(row: Sequence[Option], required: Requirements) -> Option:
    """The first that fits; or else the fewest ways that come as near to the budget as any."""
    allowed = [option for option in row if required.allows_share(option.llc_share)]
    least = min(option.high_memory_bytes_per_s for option in allowed)
    return min(
        allowed,
        key=lambda option: (
            not option.feasible,
            not required.allows_traffic(option) and option.high_memory_bytes_per_s > 1.01 * least,
            option.ddio_ways,
        ),
    )


def _alternative(options: Sequence[Option], chosen: Option) -> Option | None:
    """The longest ring among those that fit with the fewest ways, if it improves on `chosen`."""
    best = min(
        (option for option in options if option.feasible),
        key=lambda option: (option.ddio_ways, -(option.rx_ring or 0)),
        default=None,
    )
    return best if best and (not chosen.feasible or best.ddio_ways < chosen.ddio_ways) else None


def _summary(chosen: Option, mask: str, alternative: Option | None, required: Requirements) -> str:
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
        lines = [f"Use {setting}: {figures}."]
    else:
        ring = f" with a ring of {chosen.rx_ring}" if chosen.rx_ring else ""
        lines = [f"Nothing fits{ring}. The best on offer is {setting}: {figures}."]
    if not required.allows_drops(chosen.dropped_per_stall, chosen.drop_rate):
        if chosen.dropped_per_stall:
            lines.append(
                f"A stall of {format_seconds(required.stall_s or 0)} overflows this ring "
                f"by {chosen.dropped_per_stall:.0f} packets a core."
            )
        if chosen.drop_rate:
            lines.append(f"It drops {chosen.drop_rate:.2%} of the packets.")
    if alternative:
        lines.append(f"A ring of {alternative.rx_ring} fits with {alternative.ddio_ways} ways.")
    return "\n".join(lines)


def _settings(tuned: Network | None, option: Option | None) -> dict[str, str]:
    if tuned is None or option is None:
        return {}
    named = tuned.device and ":" not in tuned.device
    interface = shlex.quote(tuned.device or "") if named else "$IFACE"
    cores, ring = tuned.cores, option.rx_ring
    return {
        "ethtool": f"ethtool -L {interface} combined {cores} && ethtool -G {interface} rx {ring}",
        "testpmd": (
            f"dpdk-testpmd -- --forward-mode={_TESTPMD_MODES[tuned.mode]} --nb-cores={cores} "
            f"--rxq={cores} --txq={cores} --rxd={ring}"
        ),
    }
