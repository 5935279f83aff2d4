"""`recommend`: whether the present setting matters, what to change, and how sure that is."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from dcamodel.advice import commands, ring_map
from dcamodel.advice.outlook import outlooks
from dcamodel.advice.requirements import Requirements
from dcamodel.advice.result import Change, Option, Outlook, Recommendation
from dcamodel.advice.search import Search, Trial, edits_of, solve
from dcamodel.advice.sensitivity import judge_all, variants_of
from dcamodel.advice.telling import verdict, wording
from dcamodel.advice.telling.explanation import why_traffic_leaks
from dcamodel.base.errors import unknown
from dcamodel.base.masks import format_mask
from dcamodel.model.results.estimates import estimate_all
from dcamodel.model.results.evidence import ddio_ways_warnings
from dcamodel.model.results.prediction import diagnose, predict
from dcamodel.spec.edits import as_keys
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network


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
    only: str | Sequence[str] = (),
    progress: Callable[[str, float], None] = lambda stage, done: None,
) -> Recommendation:
    """Rank the changes that are worth making, and choose the DDIO ways for the present ring.

    With a budget, the ways are the fewest whose cautious (`high`) memory traffic meets it.
    `budget` covers reads plus writes and `write_budget` writes alone, in bytes a second or as
    text such as "1 GB/s". `max_share` caps DDIO's share of the LLC. A ring that overflows in a
    `stall` is infeasible, unless `stall_every` shows that it loses no more than `max_drop`.
    The ring map is that of the named `workload`, by default the busiest. `only` limits the
    changes to some knobs, such as "rx_ring".

    That nothing fits is a normal result: `feasible` is then false.
    """
    machine = scenario.machine
    required = Requirements.parse(
        machine, budget, write_budget, max_share, stall, stall_every, max_drop
    )
    search = Search(scenario, required, _tuned_workload(scenario, workload), _knob_names(only))
    grid = ring_map.grid(search)
    search.request(grid)
    search.offer_singles()
    variants = list(variants_of(search))
    solve(
        [search, *(each.search for each in variants)],
        lambda done: progress("trying each knob", done),
    )
    search.combine(lambda done: progress("combining knobs", done))
    best = search.best()
    sensitivity, measure = judge_all(
        search,
        best[0] if best else search.present,
        variants,
        lambda done: progress("testing assumptions", done),
    )

    progress("predicting", 0.0)
    every_option, ways = ring_map.options_of(search, grid), ring_map.choose_ways(search)
    chosen = every_option[grid.index(ways.moves)]
    row = [option for option in every_option if option.rx_ring == chosen.rx_ring]
    alternative = ring_map.alternative_to(chosen, every_option)
    before = diagnose(scenario)
    trials = [search.present, *best]
    present, *after = outlooks([t.scenario for t in trials], [t.estimate for t in trials])
    changes = tuple(_change(scenario, *pair) for pair in zip(best, after, strict=True))
    settled = chosen if chosen.feasible else alternative
    flow = settled and ring_map.tuned_flow(search, grid[every_option.index(settled)])
    mask = format_mask(ways.scenario.machine.ddio_mask)
    most_ways = max(trial.scenario.machine.ddio_ways for trial in (ways, *best))
    of_writes = required.has_budget and required.budget_bytes_per_s is None
    warnings = [
        *before.warnings,
        *ddio_ways_warnings(machine, most_ways),
        *_warnings(search, chosen),
    ]
    return Recommendation(
        feasible=chosen.feasible,
        ddio_ways=chosen.ddio_ways,
        ddio_mask=mask,
        llc_share=chosen.llc_share,
        rx_ring=chosen.rx_ring,
        llc_sets=machine.llc_sets,
        llc_ways=machine.llc_ways,
        budget_bytes_per_s=required.budget_bytes_per_s,
        write_budget_bytes_per_s=required.write_budget_bytes_per_s,
        summary=verdict.summary(chosen, mask, alternative, required, present, changes),
        reason=why_traffic_leaks(scenario, before, row, most_ways, of_writes),
        alternative=alternative,
        settings=commands.settings(scenario, flow) if flow else {},
        options=every_option,
        prediction=partial(predict, ways.scenario),
        warnings=tuple(dict.fromkeys(warnings)),
        matters=bool(changes) or not search.present.feasible,
        present=present,
        causes=before.causes,
        cost=verdict.cost(present, _misses_without_io(scenario)),
        changes=changes,
        sensitivity=sensitivity,
        confidence=verdict.confidence(sensitivity, measure),
        measure=measure,
    )


def _knob_names(only: str | Sequence[str]) -> list[str]:
    words = [only] if isinstance(only, str) else only
    names = [name.strip() for word in words for name in word.split(",") if name.strip()]
    for name in names:
        if name not in wording.KNOB_NAMES:
            raise unknown("knob", name, wording.KNOB_NAMES)
    return names


def _tuned_workload(scenario: Scenario, name: str | None) -> int | None:
    with_ring = {
        flow.name: index
        for index, flow in enumerate(scenario.workloads)
        if isinstance(flow, Network) and flow.mode != "transmit"
    }
    if name is None:
        indices = with_ring.values()
        return max(indices, key=lambda i: scenario.workloads[i].bytes_per_s, default=None)
    if name not in with_ring:
        raise unknown("workload with an RX ring", name, with_ring)
    return with_ring[name]


def _change(scenario: Scenario, trial: Trial, outlook: Outlook) -> Change:
    edits = edits_of(trial.moves)
    prices = (wording.describe(move, scenario, trial.scenario)[1] for move in trial.moves)
    return Change(
        **vars(outlook),
        title=wording.title(trial.moves, scenario, trial.scenario),
        keys=as_keys(scenario, edits),
        feasible=trial.feasible,
        needs_msr=trial.needs_msr,
        price="; ".join(dict.fromkeys(prices)),
        commands=commands.commands(trial.scenario, trial.moves),
    )


def _misses_without_io(scenario: Scenario) -> list[float | None]:
    """The LLC miss rate of each neighbour, if I/O had a cache of its own."""
    neighbours = [isinstance(each, Memory) for each in scenario.workloads]
    if all(neighbours) or not any(neighbours):
        return []
    apart = Scenario(dataclasses.replace(scenario.machine, ideal_ddio=True), scenario.workloads)
    figures = zip(neighbours, estimate_all([apart])[0].workloads, strict=True)
    return [own.llc_miss if is_neighbour else None for is_neighbour, own in figures]


def _warnings(search: Search, chosen: Option) -> Iterator[str]:
    max_drop, flow = search.required.max_drop, ring_map.tuned_flow(search)
    if not search.converged:
        yield "The solver did not converge for some of the other settings."
    if max_drop is not None and chosen.drop_rate is None:
        yield (
            "Drops were not checked: give the workload a [workload.service], or give a stall "
            "and how often it comes."
        )
    elif max_drop is None and (chosen.drop_rate or 0) > 1e-3:
        yield (
            f"With this ring and {chosen.ddio_ways} ways, {chosen.drop_rate:.1%} of the packets "
            "are dropped."
        )
    if flow and not chosen.driver_accepts and flow.rings.least < flow.rx_ring < flow.rings.most:
        yield f"{flow.driver} would round or refuse a ring of {flow.rx_ring}."
