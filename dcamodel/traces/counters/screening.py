"""Dropping the counters that no working hardware would give: wrapped, dead or frozen."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dcamodel.base.units import LINE_BYTES
from dcamodel.traces.counters.notes import WRAPPED, LogNotes
from dcamodel.traces.counters.samples import (
    GROUP_TRAFFIC,
    MEMORY_TRAFFIC,
    RATES,
    CoreSample,
    Sample,
    SocketSample,
    Transfers,
)

_DEAD = "dropped dead counters that read zero; another PCM tool may have reset them as it exited"
_UNREAD = (
    "dropped dead memory counters that read exactly zero, as even an idle socket's do not: "
    "its channels were not measured (PCM shows -1 for those), or hold no memory"
)
_SILENT = "dropped a sample in which every device counter is zero: dead counters, or no I/O"
_DEAD_COLUMN = "dropped dead counters that read zero on a core that other columns show to be busy"

_BYTES_PER_S_LIMIT = 5e12  # several times any socket's memory or PCIe bandwidth
_COUNT_LIMIT = 2.0**47
_CORE_LIMITS = {
    "ipc": 100,
    "l2_hit": 1,
    "l3_hit": 1,
    "l2_misses": _COUNT_LIMIT,
    "llc_occupancy_bytes": 2.0**34,
    **dict.fromkeys(GROUP_TRAFFIC, _BYTES_PER_S_LIMIT),
}
_FINE_FORMATS = ("pcm-memory", "perf")  # pcm's 0.00 GB may be an idle socket's few megabytes

_FROZEN = "dropped frozen counters, which repeat the sample before to the last digit"
_CONSTANT = "the first samples are equal to the last digit: frozen counters, or a constructed log"
_JITTER = 0.1  # live counters under a steady load differ, but by less than this
_JITTERY_STEPS = 2
_REPEATS_FROM_START, _REPEATS_LATER = 2, 4  # a column has few digits, so it may repeat by chance

_BUSY_BYTES_PER_S = 1e8  # a socket this busy does not fall to exactly zero
_BUSY_COUNT = 1e6
_TRANSFERS = dict.fromkeys(("full_writes", "partial_writes", "reads", "any_io"), _BUSY_COUNT)
# By tool: the figures that it prints with enough digits to vary, and from what value on.
_VARYING: dict[str | None, dict[str, float]] = {
    "pcm-pcie": _TRANSFERS,
    "pcm-memory": dict.fromkeys(MEMORY_TRAFFIC, _BUSY_BYTES_PER_S),
    "perf": _TRANSFERS | {"l2_misses": 1e5, "l3_misses": 1e5},
    "pqos": _TRANSFERS
    | dict.fromkeys(GROUP_TRAFFIC, _BUSY_BYTES_PER_S)
    | {"l3_misses": 1e5, "llc_occupancy_bytes": 1e5},
}
_MAY_REST = "llc_occupancy_bytes"  # a level, not a count, so it is never dropped

_Place = tuple[int | str, str]  # a socket's number or a core's name, and a field


def screened(samples: Iterable[Sample], notes: LogNotes) -> Iterator[Sample]:
    """The samples, with their unusable values removed."""
    busy_sockets: set[int] = set()
    whole, columns = _History(), dict[_Place, _History]()
    for sample in samples:
        _drop_impossible(sample, notes)
        _drop_dead_memory(sample, busy_sockets, notes)
        _drop_dead_devices(sample, notes)
        if notes.format == "pqos":
            for core in sample.cores.values():
                _drop_dead_columns(core, sample.interval_s or 1.0, notes)
        columns = _drop_frozen(sample, whole, columns, notes)
        yield sample


def _transfers(socket: SocketSample) -> list[Transfers]:
    return [transfers for kind in _TRANSFERS if (transfers := getattr(socket, kind))]


def _check_core(core: CoreSample, interval_s: float | None, notes: LogNotes) -> None:
    """Each figure has its own counter, so the others are kept."""
    most_misses = _BYTES_PER_S_LIMIT / LINE_BYTES * interval_s if interval_s else _COUNT_LIMIT
    for field, limit in (*_CORE_LIMITS.items(), ("l3_misses", most_misses)):
        if not 0 <= (getattr(core, field) or 0) <= limit:
            notes.drop(WRAPPED)
            setattr(core, field, None)
            if field == "l3_misses":
                core.l3_hit = None


def _checked(socket: SocketSample, interval_s: float | None, notes: LogNotes) -> SocketSample:
    rates = (0 <= (getattr(socket, name) or 0) <= _BYTES_PER_S_LIMIT for name in RATES)
    counts = (0 <= (kind.hits or 0) <= kind.total <= _COUNT_LIMIT for kind in _transfers(socket))
    if not (all(rates) and all(counts)):
        notes.drop(WRAPPED)
        return SocketSample()
    if socket.all_cores:
        _check_core(socket.all_cores, interval_s, notes)
    return socket


def _drop_impossible(sample: Sample, notes: LogNotes) -> None:
    interval_s = None if notes.interval_assumed else sample.interval_s
    sample.sockets = {n: _checked(each, interval_s, notes) for n, each in sample.sockets.items()}
    sample.system = sample.system and _checked(sample.system, interval_s, notes)
    sample.ports = {
        name: port
        for name, port in sample.ports.items()
        if sample.sockets[port.socket].pcie_write_bytes_per_s is not None
    }
    for core in sample.cores.values():
        _check_core(core, sample.interval_s, notes)


def _drop_dead_memory(sample: Sample, busy_sockets: set[int], notes: LogNotes) -> None:
    traffic = {
        number: (socket.memory_read_bytes_per_s or 0) + (socket.memory_write_bytes_per_s or 0)
        for number, socket in sample.sockets.items()
        if (socket.memory_read_bytes_per_s, socket.memory_write_bytes_per_s) != (None, None)
    }
    for number, bytes_per_s in traffic.items():
        socket, busy = sample.sockets[number], bytes_per_s > _BUSY_BYTES_PER_S
        if bytes_per_s:
            (busy_sockets.add if busy else busy_sockets.discard)(number)
        zeroes = [field for field in MEMORY_TRAFFIC if getattr(socket, field) == 0]
        if not bytes_per_s and (number in busy_sockets or not any(traffic.values())):
            notes.drop(_DEAD)
        elif zeroes and notes.format in _FINE_FORMATS and (busy or not bytes_per_s):
            notes.drop(_UNREAD)
        else:
            continue
        for field in zeroes:
            setattr(socket, field, None)


def _drop_dead_devices(sample: Sample, notes: LogNotes) -> None:
    totals = [kind.total for socket in sample.sockets.values() for kind in _transfers(socket)]
    if totals and not any(totals):
        notes.drop(_SILENT)
        for socket in sample.sockets.values():
            socket.full_writes = socket.partial_writes = socket.reads = socket.any_io = None


def _drop_dead_columns(core: CoreSample, interval_s: float, notes: LogNotes) -> None:
    """pqos reads misses from the core and traffic from RDT, and either can fail alone."""
    traffic = [value for field in GROUP_TRAFFIC if (value := getattr(core, field)) is not None]
    missed_bytes_per_s = (core.l3_misses or 0) * LINE_BYTES / interval_s
    if len(traffic) > 1 and not any(traffic) and missed_bytes_per_s > _BUSY_BYTES_PER_S:
        notes.drop(_DEAD_COLUMN)
        for field in GROUP_TRAFFIC:
            setattr(core, field, None)
    elif core.l3_misses == 0 and max(traffic, default=0) > _BUSY_BYTES_PER_S:
        notes.drop(_DEAD_COLUMN)
        core.ipc, core.l3_misses, core.l3_hit = core.ipc or None, None, None


@dataclass(slots=True)
class _History:
    last: tuple[float, ...] | None = None
    repeats: int = 0
    changes: int = 0
    jittery_steps: int = 0

    def add(self, values: tuple[float, ...]) -> None:
        if values == self.last:
            self.repeats += 1
        elif self.last is not None:
            self.jittery_steps += abs(sum(values) - sum(self.last)) < _JITTER * sum(self.last)
            self.repeats, self.changes = 0, self.changes + 1
        self.last = values


def _drop_frozen(
    sample: Sample, whole: _History, before: dict[_Place, _History], notes: LogNotes
) -> dict[_Place, _History]:
    """Drop busy counters that stop varying. Those that never varied are only warned about.

    `whole` follows all figures together, and `before` each busy one. Returns the next `before`.
    """
    least = _VARYING.get(notes.format, {})
    holders: dict[int | str, object] = dict([*sample.sockets.items(), *sample.cores.items()])
    figures = {
        (name, field): values
        for name, holder in holders.items()
        for field in least
        if (values := _exact(getattr(holder, field, None)))
    }
    whole.add(tuple(value for values in figures.values() for value in values))
    busy = {at: before.get(at) or _History() for at in figures if figures[at][0] >= least[at[1]]}
    for place, history in busy.items():
        history.add(figures[place])
        if not whole.repeats or notes.format == "pqos":  # it may print few columns
            _screen_column(holders[place[0]], place[1], history, notes)
    if busy and whole.repeats and notes.format != "pqos":
        if whole.jittery_steps >= _JITTERY_STEPS:
            notes.drop(_FROZEN)
            sample.sockets = {number: SocketSample() for number in sample.sockets}
            sample.cores, sample.ports, sample.system = {}, {}, None
        elif not whole.changes:
            notes.warn(_CONSTANT)
    return busy


def _exact(value: Transfers | float | None) -> tuple[float, ...]:
    """A figure's numbers, unless a suffix cut off the digits that would vary."""
    if isinstance(value, Transfers):
        return () if value.total_slack else (value.total, value.hits or 0.0)
    return () if value is None else (value,)


def _screen_column(holder: object, field: str, history: _History, notes: LogNotes) -> None:
    if field == _MAY_REST:
        if history.repeats == _REPEATS_LATER and not history.changes:
            notes.warn(f"{field} starts constant, and may be a frozen counter")
    elif history.repeats >= _REPEATS_LATER and history.jittery_steps >= _JITTERY_STEPS:
        notes.drop(f"dropped frozen {field}, which repeats to the last digit")
        setattr(holder, field, None)
    elif history.repeats >= _REPEATS_FROM_START and not history.changes:
        notes.warn(
            f"{field} is the same to the last digit from the first sample on: "
            "a frozen counter, or a constructed log"
        )
