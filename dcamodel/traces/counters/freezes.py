"""Finding frozen counters: a whole sample that repeats, or one column that does."""

from collections.abc import Iterator
from dataclasses import dataclass

from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.samples import (
    GROUP_TRAFFIC,
    MEMORY_TRAFFIC,
    CoreSample,
    Sample,
    SocketSample,
    Transfers,
)

_FROZEN = "dropped frozen counters, which repeat the sample before to the last digit"
_CONSTANT = "the first samples are equal to the last digit: frozen counters, or a constructed log"
_JITTER = 0.1  # live counters under a steady load differ, but by less than this
_JITTERY_STEPS = 2
_REPEATS_FROM_START, _REPEATS_LATER = 2, 4  # a column has few digits, so it may repeat by chance

BUSY_BYTES_PER_S = 1e8  # a socket this busy does not fall to exactly zero
_BUSY_COUNT = 1e6
_TRANSFERS = dict.fromkeys(("full_writes", "partial_writes", "reads", "any_io"), _BUSY_COUNT)
# By tool: the figures that it prints with enough digits to vary, and from what value on.
_VARYING: dict[str | None, dict[str, float]] = {
    "pcm-pcie": _TRANSFERS,
    "pcm-memory": dict.fromkeys(MEMORY_TRAFFIC, BUSY_BYTES_PER_S),
    "perf": _TRANSFERS | {"l2_misses": 1e5, "l3_misses": 1e5},
    "pqos": _TRANSFERS
    | dict.fromkeys(GROUP_TRAFFIC, BUSY_BYTES_PER_S)
    | {"l3_misses": 1e5, "llc_occupancy_bytes": 1e5},
}
_MAY_REST = "llc_occupancy_bytes"  # a level, not a count, so it is never dropped

Holder = SocketSample | CoreSample
Place = tuple[int | str, str]  # a socket's number or a core's name, and a field


@dataclass(slots=True)
class _History:
    last: tuple[float, ...]
    repeats: int = 0
    changes: int = 0
    jittery_steps: int = 0

    def add(self, values: tuple[float, ...]) -> None:
        if values == self.last:
            self.repeats += 1
            return
        self.jittery_steps += abs(sum(values) - sum(self.last)) < _JITTER * sum(self.last)
        self.last, self.repeats, self.changes = values, 0, self.changes + 1

    @property
    def used_to_jitter(self) -> bool:
        return self.jittery_steps >= _JITTERY_STEPS


class FreezeWatch:
    """Drops busy counters that stop varying. Those that never varied are only warned about."""

    def __init__(self, notes: LogNotes) -> None:
        self._notes = notes
        self._least = _VARYING.get(notes.format, {})
        self._whole: _History | None = None
        self._columns: dict[Place, _History] = {}

    def screen(self, sample: Sample) -> None:
        figures = list(self._figures(sample))
        everything = tuple(value for _, _, values in figures for value in values)
        busy = [each for each in figures if each[2][0] >= self._least[each[0][1]]]
        if self._whole is None:
            self._whole = _History(everything)
        else:
            self._whole.add(everything)
        before, self._columns = self._columns, {}
        for place, _, values in busy:
            if history := before.get(place):
                history.add(values)
            self._columns[place] = history or _History(values)
        if not self._whole.repeats or self._notes.format == "pqos":  # it may print few columns
            for place, holder, _ in busy:
                self._screen_column(place, holder)
        elif busy and self._whole.used_to_jitter:
            self._notes.drop(_FROZEN)
            sample.sockets = {number: SocketSample() for number in sample.sockets}
            sample.cores, sample.ports, sample.system = {}, {}, None
        elif busy and not self._whole.changes:
            self._notes.warn(_CONSTANT)

    def _figures(self, sample: Sample) -> Iterator[tuple[Place, Holder, tuple[float, ...]]]:
        holders: list[tuple[int | str, Holder]] = [*sample.sockets.items(), *sample.cores.items()]
        for name, holder in holders:
            for field in self._least:
                value = getattr(holder, field, None)
                if isinstance(value, Transfers):
                    if not value.total_slack:
                        yield (name, field), holder, (value.total, value.hits or 0.0)
                elif value is not None:
                    yield (name, field), holder, (value,)

    def _screen_column(self, place: Place, holder: Holder) -> None:
        history, field = self._columns[place], place[1]
        if field == _MAY_REST:
            if history.repeats == _REPEATS_LATER and not history.changes:
                self._notes.warn(f"{field} starts constant, and may be a frozen counter")
        elif history.repeats >= _REPEATS_LATER and history.used_to_jitter:
            self._notes.drop(f"dropped frozen {field}, which repeats to the last digit")
            setattr(holder, field, None)
        elif history.repeats >= _REPEATS_FROM_START and not history.changes:
            self._notes.warn(
                f"{field} is the same to the last digit from the first sample on: "
                "a frozen counter, or a constructed log"
            )
