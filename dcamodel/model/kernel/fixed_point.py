"""Alternate between the chains' distributions and the survivals that they imply."""

import math

from dcamodel.model.kernel import kernel
from dcamodel.model.kernel.classes import build_classes
from dcamodel.model.kernel.private_cache import filter_through_l2
from dcamodel.model.kernel.regions import plan_regions, region_survival
from dcamodel.model.kernel.reuse import accumulate_distances, place_knots
from dcamodel.model.kernel.stays import build_stays, next_state
from dcamodel.model.kernel.tables import MAX_KNOTS, NONE, Inputs, LineClass, MachineRow, Stay, Work
from dcamodel.model.kernel.transitions import KEEP, MEMORY, STATES

TOLERANCE = 1e-8
MAX_ITERATIONS = 500
_LONG_RUN_LAPS = 1_000_000  # finite, or two nearly absorbing states would give rounding noise


@kernel
def _share(line: LineClass, stays: list[Stay], stay: Stay) -> float:
    entered = line.entered[stay.source]
    return entered if stay.shadow == NONE else entered * (1 - stays[stay.shadow].alive)


@kernel
def _run_lap(inclusive: bool, line: LineClass, stays: list[Stay], warm: float) -> float:
    """Carry a line round one lap from event 0, and return its chance of starting the next warm."""
    arriving, entered = line.arriving, line.entered
    for node in range(line.events * STATES):
        arriving[node] = entered[node] = 0.0
    entered[line.cold_state] = 1 - warm
    entered[line.warm_state] += warm
    warm_again = 0.0
    for start in range(line.events):
        for row in range(line.first_stay[start], line.first_stay[start + 1]):
            stay = stays[row]
            if stay.target != NONE:
                arriving[stay.target] += _share(line, stays, stay) * stay.weight * stay.alive
        at = (start + 1) % line.events
        first, cached = at * STATES, 0.0
        for state in range(MEMORY + 1, STATES):
            cached += arriving[first + state]
        arriving[first + MEMORY] = max(0.0, 1 - cached)
        for state in range(STATES):
            if arriving[first + state] > 0:
                after = next_state(inclusive, line.event[at], state)
                if at == 0:
                    warm_again += arriving[state] * (after == line.warm_state)
                elif after != KEEP:
                    entered[first + after] += arriving[first + state]
    return min(1.0, warm_again)


@kernel
def _settle(machine: MachineRow, line: LineClass, stays: list[Stay]) -> None:
    """Find the class's distributions at the current survivals."""
    warm = 0.0
    if line.warm_state != line.cold_state:
        warming = _run_lap(machine.inclusive, line, stays, 0.0)
        gamma = warming + 1 - _run_lap(machine.inclusive, line, stays, 1.0)
        if gamma > 0:
            warm = warming / gamma
        if gamma < 1:  # lines may migrate so slowly that the time since a cold start matters
            laps = line.migration_laps if machine.inclusive else _LONG_RUN_LAPS
            warm *= -math.expm1(laps * math.log1p(-gamma))
    _run_lap(machine.inclusive, line, stays, min(1.0, warm))


@kernel
def _update_survivals(machine: MachineRow, work: Work) -> None:
    accumulate_distances(work)
    status, knots = work.status[0], work.knots
    for index in range(status.regions):
        for at in range(index * MAX_KNOTS, index * MAX_KNOTS + work.regions[index].knots):
            knot = knots[at]
            knot.alive, knot.retained = region_survival(machine, work, index, knot.age_s)
    for index in range(status.classes):
        line = work.classes[index]
        cyclic = not line.random
        for row in range(line.first_stay[0], line.first_stay[line.events]):
            stay = work.stays[row]
            if stay.region != NONE:
                stay.alive = knots[stay.knot].alive + cyclic * knots[stay.knot].retained
                if stay.past_knot:
                    later = knots[stay.knot + 1].alive + cyclic * knots[stay.knot + 1].retained
                    stay.alive += stay.past_knot * (later - stay.alive)


@kernel
def _update_shares(machine: MachineRow, work: Work) -> float:
    """One step of x += θ·(G(x) − x), with a θ for each stay. Returns the residual."""
    residual = 0.0
    for index in range(work.status[0].classes):
        line = work.classes[index]
        _settle(machine, line, work.stays)
        for row in range(line.first_stay[0], line.first_stay[line.events]):
            stay = work.stays[row]
            change = _share(line, work.stays, stay) - stay.share
            # Damp a swing that is not dying out quickly by itself.
            if change * stay.last_change < -0.25 * stay.last_change**2:
                stay.step /= 2
            else:
                stay.step = min(1.0, 1.1 * stay.step)
            stay.share += stay.step * change
            stay.last_change = change
            residual = max(residual, abs(change))
    return residual


@kernel
def solve_set_group(inputs: Inputs, work: Work, group: int) -> None:
    """Solve the sets at one page offset, starting from caches that evict nothing."""
    machine, status = inputs.machine[0], work.status[0]
    build_classes(inputs, work, group)
    if machine.inclusive:
        filter_through_l2(machine, work)
    build_stays(inputs, work)
    place_knots(work)
    plan_regions(machine, work)
    for row in range(status.stays):
        stay = work.stays[row]
        stay.alive = stay.step = 1.0
        stay.share = stay.last_change = 0.0
    _update_shares(machine, work)
    for row in range(status.stays):
        work.stays[row].last_change = 0.0

    iterations, residual = 0, 1.0
    while residual >= TOLERANCE and iterations < MAX_ITERATIONS:
        _update_survivals(machine, work)
        residual = _update_shares(machine, work)
        iterations += 1
    status.iterations = max(status.iterations, iterations)
    status.residual = max(status.residual, residual)
