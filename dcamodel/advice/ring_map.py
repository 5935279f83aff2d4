"""The map of ring sizes against DDIO ways, and the ways to choose for the scenario's own ring."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dcamodel.advice.judgements import JUDGED
from dcamodel.advice.knobs import RINGS, Move, Moves, takes_ring, ways_move
from dcamodel.advice.limits import worst
from dcamodel.advice.ranking import absorbed_s
from dcamodel.advice.result import Option
from dcamodel.advice.search import Search, Trial
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS


def own_row(search: Search) -> list[Moves]:
    machine = search.scenario.machine
    return [
        () if ways == machine.ddio_ways else (ways_move(machine, ways),)
        for ways in range(MIN_DDIO_WAYS, machine.llc_ways + 1)
    ]


def choose_ways(search: Search, may_turn: bool) -> Trial:
    """Under a budget: the fewest ways that fit with the scenario's own ring, or come near."""
    required, llc_ways = search.required, search.scenario.machine.llc_ways
    row = [
        each
        for each in search.tried(own_row(search) if may_turn else [])
        if search.is_within_limits(each.scenario)
        and required.allows_share(each.ways / llc_ways)
        and not each.loses_more
    ] or [search.present]
    for fits in (lambda each: each.feasible, lambda each: required.allows_traffic(each.estimate)):
        if first := next(filter(fits, row), None):
            return first
    traffic = [required.budgeted_bytes_per_s(each.estimate) for each in row]
    kept = traffic[next((n for n, each in enumerate(row) if not each.moves), 0)]
    enough = 1.01 * min(traffic) if min(traffic) <= (1 - JUDGED.useful_cut) * kept else kept
    return next(each for each, figure in zip(row, traffic, strict=True) if figure <= enough)


def options(search: Search) -> tuple[Option, ...]:
    """By ring, and then by ways."""
    settings, flow = own_row(search), search.present.flow
    if flow:
        rings = [
            () if ring == flow.rx_ring else (Move({"rx_ring": ring}, 0, owner=search.tuned),)
            for ring in sorted({*RINGS, flow.rx_ring})
        ]
        settings = [(*ways, *ring) for ring in rings for ways in settings]
    found = [_option(search, trial) for trial in search.tried(settings)]
    marks = zip(found, _unbeaten(found), strict=True)
    return tuple(dataclasses.replace(option, unbeaten=mark) for option, mark in marks)


def _option(search: Search, trial: Trial) -> Option:
    flow, estimate = trial.flow, trial.estimate
    dropped, drop_rate = search.required.drops(trial.scenario, estimate, search.tuned)
    return Option(
        rx_ring=flow.rx_ring if flow else None,
        ddio_ways=trial.ways,
        feasible=trial.feasible,
        llc_share=trial.ways / trial.scenario.machine.llc_ways,
        memory_bytes_per_s=estimate.memory_bytes_per_s,
        high_memory_bytes_per_s=estimate.high_memory_bytes_per_s,
        high_write_bytes_per_s=estimate.high_write_bytes_per_s,
        absorbed_stall_s=absorbed_s(flow, estimate.workloads[search.tuned or 0]) if flow else None,
        dropped_per_stall=dropped,
        drop_rate=drop_rate,
        p99_s=worst(estimate, "p99_s"),
        unbeaten=False,
        driver_accepts=not flow or takes_ring(flow, flow.rx_ring),
        loses_more=trial.loses_more,
        within_limits=search.is_within_limits(trial.scenario),
    )


def _unbeaten(rows: Sequence[Option]) -> list[bool]:
    def column(key: str) -> Any:
        return np.array([getattr(row, key) or 0 for row in rows], dtype=float)

    traffic, feasible = column("high_memory_bytes_per_s"), column("feasible")
    # Each is in units of the least difference that counts. A longer ring rides out longer
    # stalls, so it stands in for drops that no figure predicts.
    costs = np.stack(
        [
            column("ddio_ways"),
            traffic / max(1, JUDGED.traffic_resolution * traffic.max()),
            column("drop_rate") / JUDGED.negligible_loss,
            -column("rx_ring"),
        ]
    )
    gains = costs[:, :, None] - costs[:, None, :]  # of each rival, over each option
    beats = (gains.min(axis=0) > -1) & (gains.max(axis=0) >= 1)
    beats &= (feasible >= feasible[:, None]) & (column("is_advisable") > 0)
    marks: list[bool] = (~beats.any(axis=1)).tolist()
    return marks


def alternative_to(ring: int | None, ways: int | None, every: Sequence[Option]) -> Option | None:
    """Of the rings that fit with the fewest ways, the nearest, if it needs fewer than `ways`.

    `ways` is None where no number of them fits with `ring`.
    """

    def rank(option: Option) -> tuple[int, float]:
        return option.ddio_ways, abs(math.log((option.rx_ring or 1) / (ring or 1)))

    fitting = (option for option in every if option.feasible and option.is_advisable)
    fewer = (option for option in fitting if ways is None or option.ddio_ways < ways)
    return min(fewer, key=rank, default=None)
