"""From one core's pools to the stages that the kernel runs at each tick, in order."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from dcamodel.sim.regions import Cycle
from dcamodel.sim.rules import DONE, Event
from dcamodel.spec.workload.pools import ALL_LINES, Step


class Stage(NamedTuple):
    """A step, or the part of one whose lines all count alike."""

    cycle: Cycle
    event: Event
    first: int
    end: int
    lag: int
    phase: int
    starts: bool = False

    @property
    def events(self) -> tuple[Event, ...]:
        """A device's write may also be of a buffer's partial last line, or of a short packet."""
        if self.event.name != "device_write":
            return (self.event,)
        short = self.event._replace(partial=True)
        return self.event, short._replace(counted=False), short


def stages_of(cycles: Sequence[Cycle], timed: bool) -> list[Stage]:
    """Stages that lag go first, because the buffer that they free may be the next one written."""
    stages = [stage for cycle in cycles for stage in _pool_stages(cycle)]
    return sorted(stages, key=lambda at: (at.phase * timed, at.lag == 0, at.lag, at.phase))


def _pool_stages(cycle: Cycle) -> list[Stage]:
    pool, stages = cycle.pool, []
    untouched = [(0, ALL_LINES)] if pool.role == "payload" else []
    for step, lag, phase in zip(pool.steps, cycle.lags, cycle.phases, strict=True):
        touches = step.demanded and step.event.startswith("core") and step.event != "core_stream"
        for first, end, fresh in _pieces(step, untouched if touches else []):
            event = Event(step.event, step.demanded, first_touch=fresh, last=step.event == DONE)
            stages.append(Stage(cycle, event, first, end, lag, phase))
        if touches:
            untouched = [
                part
                for first, end in untouched
                for part in ((first, min(end, step.first)), (max(first, step.lines), end))
                if part[0] < part[1]
            ]
    stages[0] = stages[0]._replace(starts=True)
    if stages[-1].event.last:  # to save time, a step just before may mark the end itself
        before, done = stages[-2:]
        whole = before.first == 0 and before.end >= cycle.shape.lines_each
        if whole and (before.lag, before.phase) == (done.lag, done.phase):
            stages[-2:] = [before._replace(event=before.event._replace(last=True))]
    return stages


def _pieces(step: Step, ranges: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int, bool]]:
    """A step's lines, cut at the ranges' edges: (first, end, whether they lie in a range)."""
    cuts = {edge for edges in ranges for edge in edges if step.first < edge < step.lines}
    for first, end in pairwise([step.first, *sorted(cuts), step.lines]):
        yield first, end, any(low <= first < high for low, high in ranges)


def sweep_part(cycles: Sequence[Cycle]) -> float:
    """The part of a block's time in which each step goes through it.

    A block is handed on only when it is complete, so steps less than a block apart take turns.
    """
    gaps = [1.0]
    for pool in (cycle.pool for cycle in cycles):
        lags = [step.lag for step in pool.steps]
        gaps += [later - lag for lag, later in pairwise([*lags, lags[0] + pool.buffers])]
    return min(gap for gap in gaps if gap > 0)
