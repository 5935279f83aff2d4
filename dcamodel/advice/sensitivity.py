"""Whether the advice survives other values of the inputs that were assumed."""

from collections.abc import Iterator
from typing import NamedTuple

from dcamodel.advice.knobs import busiest
from dcamodel.advice.result import Sensitivity
from dcamodel.advice.ring_map import choose_ways
from dcamodel.advice.search import Search, Trial
from dcamodel.base.errors import InputError
from dcamodel.model.diagnosis.assumptions import assumptions
from dcamodel.spec.edits import Edits, as_keys, edited


class Doubt(NamedTuple):
    row: Sensitivity
    how: str  # to measure that input


def doubts(search: Search, advised: Trial, turns_ways: bool) -> Iterator[Doubt]:
    """The advice, and under a budget the ways, with each other value of each assumed input."""
    scenario, required = search.scenario, search.required
    for owner, key, assumed, values, how in assumptions(scenario):
        for value in values if owner in busiest(scenario) else ():
            edit: Edits = {(owner, key): value}
            try:
                own = Search(edited(scenario, edit), required, search.tuned, search.goals)
                (kept,) = own.tried([advised.moves])
            except InputError:
                continue  # beyond the limits of a scenario
            chosen = choose_ways(own, turns_ways) if required.has_budget else kept
            holds = _holds(search, advised, own, kept)
            row = Sensitivity(
                key=next(iter(as_keys(scenario, edit))),
                value=value,
                assumed=assumed,
                ddio_ways=chosen.scenario.machine.ddio_ways,
                feasible=chosen.feasible,
                memory_bytes_per_s=own.present.estimate.memory_bytes_per_s,
                advised_memory_bytes_per_s=kept.estimate.memory_bytes_per_s,
                holds=holds,
                instead=None if holds else _instead(own, chosen),
            )
            yield Doubt(row, how)


def _holds(search: Search, advised: Trial, own: Search, kept: Trial) -> bool:
    if kept.feasible < advised.feasible or kept.loses_more:
        return False
    meets_requirement = advised.feasible and not search.present.feasible
    return meets_requirement or search.gain(advised) <= 0 or own.gain(kept) > 0


def _instead(own: Search, chosen: Trial) -> str:
    if not own.required.has_budget:
        return "leave the setting as it is"
    if chosen.feasible:
        return f"it takes {chosen.scenario.machine.ddio_ways} ways"
    return "no number of ways fits"
