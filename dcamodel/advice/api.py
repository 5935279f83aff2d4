"""`recommend`: whether the present setting matters, what to change, and how sure that is."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from dcamodel.advice import knobs, ring_map
from dcamodel.advice.commands.changes import check, commands, settings, undo
from dcamodel.advice.knobs import Move, Moves
from dcamodel.advice.limits import Requirements, worst
from dcamodel.advice.ranking import outlook
from dcamodel.advice.result import Change, Option, Outlook, Recommendation
from dcamodel.advice.search import Search, Trial, edits_of
from dcamodel.advice.sensitivity import doubts
from dcamodel.advice.telling import verdict, wording
from dcamodel.advice.telling.explanation import why_packets_are_lost, why_traffic_leaks
from dcamodel.base.errors import InputError, located, unknown
from dcamodel.base.masks import format_mask
from dcamodel.model.diagnosis.belief import overall
from dcamodel.model.results.estimates import estimate_all
from dcamodel.model.results.evidence import ddio_ways_warnings
from dcamodel.model.results.prediction import diagnose, predict
from dcamodel.model.results.throughput import capacities
from dcamodel.spec.edits import as_keys
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network

_SHORTLIST = 2  # of a mix's changes, which are then solved in full
_ONLY_IF_NAMED = {"block_bytes"}  # the initiator chooses it, not the host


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
    max_p99: float | str | None = None,
    keep: str | Sequence[str] = (),
    file: str = "scenario.toml",
) -> Recommendation:
    """Rank the changes that are worth making: by loss, then p99 and throughput, then the rest.

    With a budget, the answer is the fewest DDIO ways whose cautious (`high`) memory traffic meets
    it. `budget` covers reads plus writes and `write_budget` writes alone, in bytes a second or as
    text such as "1 GB/s". `max_share` caps DDIO's share of the LLC, `max_drop` the loss, and
    `max_p99` the latency. A ring that overflows in a `stall` is infeasible, unless `stall_every`
    shows that it loses no more than `max_drop`. Nothing is met by losing more packets than now.

    The ring map is that of the named `workload`, by default the busiest. `only` limits the
    changes to some knobs, such as "rx_ring", and `keep` leaves some alone. `file` is the
    scenario's name in the commands.

    That nothing fits is a normal result: `feasible` is then false.
    """
    required = Requirements.parse(
        scenario.machine, budget, write_budget, max_share, stall, stall_every, max_drop, max_p99
    )
    search = Search(scenario, required, _tuned_workload(scenario, workload))
    singles = allowed_moves(scenario, only, keep)
    turns_ways = any(move.knob == "ddio_ways" for move in singles)
    row = ring_map.own_row(search) if turns_ways else []
    if search.is_dear:
        overloaded = any(goal.diagnosis == "overload" for goal in search.goals)
        shortlist = _explored(search.sketched(False), singles, row, progress)[:_SHORTLIST]
        if overloaded:
            shortlist += _explored(search.sketched(True), singles, row, progress)[:1]
        search.offer(each.moves for each in shortlist)
        best = search.best()
    else:
        best = _explored(search, singles, row, progress)
    progress("predicting", 0.0)
    chosen = ring_map.choose_ways(search, turns_ways) if required.has_budget else None
    return _recommendation(search, _led_by(chosen, best), chosen, turns_ways, file)


def _explored(
    search: Search, singles: list[Move], row: list[Moves], progress: Callable[[str, float], None]
) -> list[Trial]:
    """`row` has every number of ways, if they may turn."""
    progress("trying each knob", 0.0)
    search.offer(knobs.alone_and_bundled(singles), beside=row)
    if search.required.has_budget and not ring_map.choose_ways(search, bool(row)).feasible:
        rings = [move for move in singles if (move.owner, move.knob) == (search.tuned, "rx_ring")]
        search.offer((ring, *ways) for ring in rings for ways in row)
    progress("combining knobs", 0.5)
    search.combine()
    return search.best()


def _led_by(chosen: Trial | None, best: list[Trial]) -> list[Trial]:
    """Ways that meet the budget come first. A change of the ways alone is always to `chosen`."""
    if chosen is None:
        return best
    if not chosen.feasible:
        return [chosen if each.knobs == chosen.knobs else each for each in best]
    if chosen.moves:
        return [chosen, *(each for each in best if each.knobs != chosen.knobs)]
    return [each for each in best if not each.needs_msr]


def _recommendation(
    search: Search, best: list[Trial], chosen: Trial | None, turns_ways: bool, file: str
) -> Recommendation:
    scenario, required, machine = search.scenario, search.required, search.scenario.machine
    matters = not search.present.feasible or any(map(search.matters, best))
    of_budget = bool(chosen and chosen.feasible and chosen.moves)
    advised = best[0] if best and (matters or of_budget) else search.present
    settled, flow = chosen or advised, advised.flow
    ways = max(MIN_DDIO_WAYS, settled.ways)
    with_ways = Scenario(dataclasses.replace(machine, ddio_ways=ways), scenario.workloads)

    trials, first = [search.present, *best], best[0] if best else search.present
    scenarios, estimates = [t.scenario for t in trials], [t.estimate for t in trials]
    present, *after = map(outlook, scenarios, estimates, capacities(scenarios))
    before, now = diagnose(scenario), search.present.cell
    leaks = why_traffic_leaks(search, before, max(ways, first.ways))
    options = cache(partial(ring_map.options, search))
    doubted = cache(lambda: list(doubts(search, first, turns_ways)))

    def alternative() -> Option | None:
        return ring_map.alternative_to(now[0], ways if settled.feasible else None, options())

    of_ways = ddio_ways_warnings(machine, max(ways, advised.ways))
    return Recommendation(
        feasible=settled.feasible,
        ddio_ways=ways,
        ddio_mask=format_mask(with_ways.machine.ddio_mask),
        llc_share=ways / machine.llc_ways,
        rx_ring=now[0],
        llc_sets=machine.llc_sets,
        llc_ways=machine.llc_ways,
        budget_bytes_per_s=required.budget_bytes_per_s,
        write_budget_bytes_per_s=required.write_budget_bytes_per_s,
        diagnosis=overall(goal.diagnosis for goal in search.goals if goal.diagnosis),
        matters=matters,
        summary="\n".join(filter(None, verdict.summary(search, chosen, advised, best, present))),
        reason=" ".join([*why_packets_are_lost(search, present), leaks]),
        cost=verdict.cost(present, _misses_without_io(scenario)),
        confidence=partial(verdict.confidence, search, advised, doubted),
        present=present,
        causes=before.causes,
        changes=tuple(_change(search, *pair, file) for pair in zip(best, after, strict=True)),
        warnings=tuple(dict.fromkeys([*before.warnings, *of_ways, *_warnings(search)])),
        rings=partial(_rings, scenario, advised.scenario),
        alternative=alternative,
        settings=lambda: settings(advised.scenario, flow) if flow and advised.feasible else {},
        options=options,
        prediction=partial(predict, with_ways),
        sensitivity=lambda: tuple(doubt.row for doubt in doubted()),
        measure=lambda: verdict.measurement(search, doubted()),
        present_cell=now,
        advised_cell=None if advised.cell == now else advised.cell,
    )


def _rings(before: Scenario, after: Scenario) -> Any:
    from dcamodel.spec.under_plan import ring_changes  # which the short answer need not load

    return tuple(ring_changes(before, after))


def allowed_moves(
    scenario: Scenario, only: str | Sequence[str], keep: str | Sequence[str]
) -> list[Move]:
    """A name is a knob, or one workload's knob such as `router.rx_ring`."""
    named, kept = _knob_names(scenario, only), _knob_names(scenario, keep)
    if both := named & kept:
        raise InputError(f"{min(both)}: is named by both only and keep")
    for flow in (each for each in scenario.workloads if isinstance(each, Network)):
        with located(flow.io_stack.title):
            _knob_names(scenario, flow.io_stack.knobs)

    def names(move: Move, keys: Sequence[str]) -> set[str]:
        owner = "machine" if move.owner is None else scenario.workloads[move.owner].name
        return {*keys, *(f"{owner}.{key}" for key in keys)}

    return [
        move
        for move in knobs.moves(scenario)
        if (names(move, [move.knob]) & named if named else move.knob not in _ONLY_IF_NAMED)
        and not names(move, [*move.keys]) & kept
    ]


def _knob_names(scenario: Scenario, given: str | Sequence[str]) -> set[str]:
    words = [given] if isinstance(given, str) else given
    names = {name.strip() for word in words for name in word.split(",") if name.strip()}
    owners = ["", "machine.", *(f"{each.name}." for each in scenario.workloads)]
    for name in names - {owner + knob for owner in owners for knob in wording.KNOB_NAMES}:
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


def _change(search: Search, trial: Trial, outlook: Outlook, file: str) -> Change:
    before, after = search.scenario, trial.scenario
    prices = (wording.describe(move, before, after)[1] for move in trial.moves)
    needs_trial = search.needs_trial(trial)
    return Change(
        **vars(outlook),
        title=wording.title(search, trial),
        keys=as_keys(before, edits_of(trial.moves)),
        feasible=trial.feasible,
        needs_msr=trial.needs_msr,
        price="; ".join(dict.fromkeys(prices)),
        commands=commands(before, after),
        undo=undo(before, after),
        check=check(before, after, file),
        needs_trial=needs_trial,
        trial=wording.tune_line(trial.moves, before, file) if needs_trial else None,
    )


def _misses_without_io(scenario: Scenario) -> list[float | None]:
    """The LLC miss rate of each neighbour, if I/O had a cache of its own."""
    neighbours = [isinstance(each, Memory) for each in scenario.workloads]
    if all(neighbours) or not any(neighbours):
        return []
    apart = Scenario(dataclasses.replace(scenario.machine, ideal_ddio=True), scenario.workloads)
    figures = zip(neighbours, estimate_all([apart])[0].workloads, strict=True)
    return [own.llc_miss if is_neighbour else None for is_neighbour, own in figures]


def _warnings(search: Search) -> Iterator[str]:
    required, flow, now = search.required, search.present.flow, search.present
    unknown_to = "give the workload a [workload.observed] or a [workload.service]"
    if not search.converged:
        yield "The solver did not converge for some of the other settings."
    drop_rate = required.drops(now.scenario, now.estimate, search.tuned)[1]
    if required.max_drop is not None and drop_rate is None:
        yield f"Drops were not checked: {unknown_to}, or give a stall and how often it comes."
    if required.max_p99_s is not None and worst(now.estimate, "p99_s") is None:
        yield f"The p99 was not checked: {unknown_to}."
    in_range = flow and flow.rings.least < flow.rx_ring < flow.rings.most
    if flow and in_range and not knobs.takes_ring(flow, flow.rx_ring):
        yield f"{flow.driver} would round or refuse a ring of {flow.rx_ring}."
