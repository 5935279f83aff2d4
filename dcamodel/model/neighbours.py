"""A neighbour goes no faster than its misses and its bandwidth limit let it.

Its pace sets its misses and DRAM's load, and those set its pace, so they are iterated together.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dcamodel.base.units import LINE_BYTES
from dcamodel.model.arrays import Array
from dcamodel.model.chain.cores import Queues
from dcamodel.model.fixed_point import Effort
from dcamodel.model.lanes import Lanes
from dcamodel.model.tally import Tally, tally
from dcamodel.spec.machine.dram import loaded_latency_s
from dcamodel.spec.workload.kinds import Memory

_MOST_ROUNDS = 40
_BISECTIONS = 20


def pace_per_s(neighbour: Memory, misses_each: Array, bytes_each: Array, latency_s: Array) -> Array:
    """The lines a second that it reaches, if each takes so many misses and bytes of traffic.

    By Little's law, a core completes at most its misses in flight in each latency of DRAM.
    """
    missing_s = misses_each * latency_s / (neighbour.cores * neighbour.misses_in_flight)
    limit = np.inf if neighbour.bandwidth_limit is None else neighbour.bandwidth_limit
    line_s: Array = np.maximum(1 / neighbour.work_per_s, np.maximum(missing_s, bytes_each / limit))
    return 1 / line_s


def paced_tally(
    lanes: Lanes,
    policy: str,
    queues: Queues,
    effort: Effort,
    near: Tally | None,
    slack: Array | float = 0.0,
) -> Tally:
    """The tally with each neighbour at its pace. It starts from the paces that `near` asks for.

    A caller that is itself far from rest gives `slack`, a gap that needs no further round.
    """
    neighbours = {n: w for n, w in enumerate(lanes.scenario.workloads) if isinstance(w, Memory)}
    if not neighbours:
        return tally(lanes, policy, queues, effort)
    asked = dict(_balanced_paces(lanes, neighbours, near)) if near else {}
    given = [asked.get(n, own.work_per_s) for n, own in neighbours.items()]
    paces = np.array([np.broadcast_to(each, lanes.count) for each in given])
    last_gaps, step = 0 * paces, 1 + 0 * paces
    for _ in range(_MOST_ROUNDS):
        numbers = dict(lanes.numbers)
        for index, pace in zip(neighbours, paces, strict=True):
            numbers[index, "bytes_per_s"] = LINE_BYTES * pace
        counted = tally(replace(lanes, numbers=numbers), policy, queues, effort)
        wanted = dict(_balanced_paces(lanes, neighbours, counted))
        gaps = np.log([wanted[n] for n in neighbours] / paces)
        running = np.abs(gaps).max(0) > np.maximum(effort.pace_tolerance, slack)
        if not running.any():
            return counted
        step = np.where(gaps * last_gaps < -0.25 * last_gaps**2, step / 2, step)  # it swings
        paces, last_gaps = paces * np.exp(running * step * gaps), gaps
    return counted._replace(residual=counted.residual + running * np.abs(gaps).max(0))


def _balanced_paces(
    lanes: Lanes, neighbours: dict[int, Memory], counted: Tally
) -> Iterator[tuple[int, Array]]:
    """On each socket, the paces at the load that they make, if each line costs what it did."""
    machine, traffic = lanes.scenario.machine, counted.memory_bytes_per_s
    homes = np.array([workload.memory_home for workload in lanes.first.workloads])
    for home in {homes[n] for n in neighbours}:
        own = [n for n in neighbours if homes[n] == home]
        work = np.array([counted.work_per_s(n) for n in own])
        misses_each, bytes_each = counted.of("llc_misses")[own] / work, traffic[own] / work
        others = traffic[homes == home].sum(0) - traffic[own].sum(0)
        low, span = 0 * others, machine.memory_peak_bytes_per_s
        for _ in range(_BISECTIONS):
            span = span / 2
            latency_s = loaded_latency_s(machine, low + span)
            costs = zip(own, misses_each, bytes_each, strict=True)
            paces = [pace_per_s(neighbours[n], miss, size, latency_s) for n, miss, size in costs]
            low = low + span * (others + (bytes_each * paces).sum(0) > low + span)
        yield from zip(own, paces, strict=True)
