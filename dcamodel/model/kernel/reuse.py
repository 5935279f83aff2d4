"""Reuse distance: T(τ) = Σ_stays rate·min(τ, H), kept for each region at a few ages, its knots."""

from dcamodel.model.kernel import kernel
from dcamodel.model.kernel.tables import MAX_KNOTS, NONE, Knot, Region, Work


@kernel
def _knots_up_to(knots: list[Knot], first: int, count: int, age_s: float) -> int:
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        if knots[first + middle].age_s <= age_s:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _insert_knot(knots: list[Knot], region: Region, first: int, age_s: float) -> bool:
    """Add a knot unless one is near enough. False if the region has no room for it."""
    place = _knots_up_to(knots, first, region.knots, age_s * region.knot_ratio)
    if place and knots[first + place - 1].age_s * region.knot_ratio >= age_s:
        return True
    if region.knots == MAX_KNOTS:
        return False
    for moved in range(first + region.knots, first + place, -1):
        knots[moved].age_s = knots[moved - 1].age_s
    knots[first + place].age_s = age_s
    region.knots += 1
    return True


@kernel
def place_knots(work: Work) -> None:
    """Give every stay's age a knot, which makes T exact, or thin them until they fit."""
    status, knots = work.status[0], work.knots
    for index in range(status.regions):
        work.regions[index].knot_ratio = 1 + 1e-9
    fitted = False
    while not fitted:
        fitted = True
        for index in range(status.regions):
            work.regions[index].knots = 0
        for row in range(status.stays):
            stay = work.stays[row]
            if stay.region != NONE:
                region = work.regions[stay.region]
                if not _insert_knot(knots, region, stay.region * MAX_KNOTS, stay.age_s):
                    region.knot_ratio = max(1.01, region.knot_ratio**1.5)
                    fitted = False
                    break
    for row in range(status.stays):
        stay = work.stays[row]
        if stay.region != NONE:
            first, count = stay.region * MAX_KNOTS, work.regions[stay.region].knots
            below = _knots_up_to(knots, first, count, stay.age_s * (1 + 1e-9))
            stay.knot = first + max(0, below - 1)
            stay.past_knot = 0.0
            if 0 < below < count:
                start_s, end_s = knots[stay.knot].age_s, knots[stay.knot + 1].age_s
                stay.past_knot = max(0.0, stay.age_s - start_s) / (end_s - start_s)


@kernel
def accumulate_distances(work: Work) -> None:
    """Compute T and the departed visitors at every knot, from the stays' current shares."""
    status, knots = work.status[0], work.knots
    for index in range(status.regions):
        region = work.regions[index]
        region.held_lines = region.calm_lines = region.strided_lines = 0.0
        for at in range(index * MAX_KNOTS, index * MAX_KNOTS + region.knots):
            knots[at].ending_per_s = knots[at].visits_per_s = 0.0

    for index in range(status.classes):
        line = work.classes[index]
        for row in range(line.first_stay[0], line.first_stay[line.events]):
            stay = work.stays[row]
            if stay.ends and stay.region != NONE:
                per_s = line.cores * line.lines_per_s * stay.weight * stay.share
                region = work.regions[stay.region]
                held = per_s * stay.age_s
                region.held_lines += held
                region.calm_lines += held * (1 - line.churn)
                region.strided_lines += held * (1 - line.churn) * (line.strided_lines > 0)
                for side in range(2 if stay.past_knot else 1):
                    part = per_s * (stay.past_knot if side else 1 - stay.past_knot)
                    knots[stay.knot + side].ending_per_s += part
                    knots[stay.knot + side].visits_per_s += part * stay.visits

    for index in range(status.regions):
        region, first = work.regions[index], index * MAX_KNOTS
        longer_per_s = 0.0
        for at in range(first + region.knots - 1, first - 1, -1):
            knots[at].lines = longer_per_s * knots[at].age_s
            longer_per_s += knots[at].ending_per_s
        ended = departed = last_age_s = region.visitors_per_s = 0.0
        for at in range(first, first + region.knots):
            knot = knots[at]
            ended += knot.ending_per_s * knot.age_s
            departed += region.visitors_per_s * (knot.age_s - last_age_s)
            knot.lines += ended
            knot.departed = departed
            region.visitors_per_s += knot.visits_per_s
            last_age_s = knot.age_s


@kernel
def distance_at(knots: list[Knot], region: Region, index: int, age_s: float) -> tuple[float, float]:
    """T and the departed visitors of region `index` at any age. Both are linear between knots."""
    first = index * MAX_KNOTS
    below = _knots_up_to(knots, first, region.knots, age_s)
    if below == 0:
        return knots[first].lines * age_s / knots[first].age_s, 0.0
    start = knots[first + below - 1]
    if below == region.knots:
        return start.lines, start.departed + region.visitors_per_s * (age_s - start.age_s)
    end = knots[first + below]
    past = (age_s - start.age_s) / (end.age_s - start.age_s)
    return (
        start.lines + past * (end.lines - start.lines),
        start.departed + past * (end.departed - start.departed),
    )
