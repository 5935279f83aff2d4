"""The map of ring sizes against DDIO ways, and the ways to choose for the scenario's own ring."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dcamodel.advice.judgements import JUDGED
from dcamodel.advice.knobs import RINGS, Move, takes_ring, ways_move
from dcamodel.advice.result import Option
from dcamodel.advice.search import Moves, Search, Trial
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.pace import absorbed_stall_s


def tuned_flow(search: Search, moves: Moves = ()) -> Network | None:
    scenario = search.trial(moves).scenario if moves else search.scenario
    flow = None if search.tuned is None else scenario.workloads[search.tuned]
    return flow if isinstance(flow, Network) else None


def own_row(search: Search) -> list[Moves]:
    machine = search.scenario.machine
    return [
        () if ways == machine.ddio_ways else (ways_move(machine, ways),)
        for ways in range(MIN_DDIO_WAYS, machine.llc_ways + 1)
    ]


def grid(search: Search) -> list[Moves]:
    """By ring, and then by ways."""
    row, flow = own_row(search), tuned_flow(search)
    if flow is None:
        return row
    return [
        ways
        if ring == flow.rx_ring
        else (*ways, Move(search.tuned, "rx_ring", {"rx_ring": ring}, 0))
        for ring in sorted({*RINGS, flow.rx_ring})
        for ways in row
    ]


def choose_ways(search: Search) -> Trial:
    """Under a budget, the fewest ways that fit or come near. Otherwise, those that pay best."""
    required, llc_ways = search.required, search.scenario.machine.llc_ways
    row = [search.trial(moves) for moves in own_row(search)]
    row = [
        each for each in row if required.allows_share(each.scenario.machine.ddio_ways / llc_ways)
    ]
    kept = next((each for each in row if not each.moves), row[0])
    if not required.has_budget:
        return min([kept, *filter(search.is_worthwhile, row)], key=search.rank)
    for fits in (lambda each: each.feasible, lambda each: required.allows_traffic(each.estimate)):
        if first := next(filter(fits, row), None):
            return first

    def cautious(each: Trial) -> float:
        if required.budget_bytes_per_s is None:
            return each.estimate.high_write_bytes_per_s
        return each.estimate.high_memory_bytes_per_s

    least = min(map(cautious, row))
    good_enough = (
        cautious(kept) if least > (1 - JUDGED.useful_cut) * cautious(kept) else 1.01 * least
    )
    return next(each for each in row if cautious(each) <= good_enough)


def options_of(search: Search, settings: Sequence[Moves]) -> tuple[Option, ...]:
    rows: list[dict[str, Any]] = []
    for trial in map(search.trial, settings):
        machine, estimate = trial.scenario.machine, trial.estimate
        ring, absorbed_s, accepted = None, None, True
        if flow := tuned_flow(search, trial.moves):
            ring, absorbed_s = flow.rx_ring, absorbed_stall_s(flow, flow.packets_per_s)
            accepted = takes_ring(flow, ring)
        dropped, drop_rate = search.required.drops(trial.scenario, estimate, search.tuned)
        rows.append(
            {
                "rx_ring": ring,
                "ddio_ways": machine.ddio_ways,
                "feasible": trial.feasible,
                "llc_share": machine.ddio_ways / machine.llc_ways,
                "memory_bytes_per_s": estimate.memory_bytes_per_s,
                "high_memory_bytes_per_s": estimate.high_memory_bytes_per_s,
                "high_write_bytes_per_s": estimate.high_write_bytes_per_s,
                "absorbed_stall_s": absorbed_s,
                "dropped_per_stall": dropped,
                "drop_rate": drop_rate,
                "driver_accepts": accepted,
            }
        )
    marks = _unbeaten(rows)
    return tuple(Option(**row, unbeaten=mark) for row, mark in zip(rows, marks, strict=True))


def _unbeaten(rows: Sequence[dict[str, Any]]) -> list[bool]:
    def column(key: str) -> Any:
        return np.array([row[key] or 0 for row in rows], dtype=float)

    traffic, feasible = column("high_memory_bytes_per_s"), column("feasible")
    # Each is in units of the least difference that counts. A longer ring rides out longer
    # stalls, so it stands in for drops that no figure predicts.
    costs = np.stack(
        [
            column("ddio_ways"),
            traffic / max(1, JUDGED.traffic_resolution * traffic.max()),
            column("drop_rate") / JUDGED.drop_resolution,
            -column("rx_ring"),
        ]
    )
    gains = costs[:, :, None] - costs[:, None, :]  # of each rival, over each option
    beats = (gains.min(axis=0) > -1) & (gains.max(axis=0) >= 1)
    beats &= (feasible >= feasible[:, None]) & (column("driver_accepts") > 0)
    marks: list[bool] = (~beats.any(axis=1)).tolist()
    return marks


def alternative_to(chosen: Option, options: Sequence[Option]) -> Option | None:
    """Of the rings that fit with the fewest ways, the nearest, if it improves on `chosen`."""

    def distance(option: Option) -> float:
        return abs(math.log((option.rx_ring or 1) / (chosen.rx_ring or 1)))

    best = min(
        (option for option in options if option.feasible and option.driver_accepts),
        key=lambda option: (option.ddio_ways, distance(option)),
        default=None,
    )
    return best if best and (not chosen.feasible or best.ddio_ways < chosen.ddio_ways) else None
