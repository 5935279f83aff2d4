"""Adding perf's uncore readings up by socket, though it may count by CPU, node or unit."""

import re
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from statistics import fmean

from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.perf.events import meaning_of
from dcamodel.traces.counters.perf.lines import DURATION_EVENT, Reading

_SOCKET = re.compile(r"S(\d{1,4})(?:-|$)")
_READER = re.compile(r"(N|CPU)(\d{1,5})")
_REMEDY = "give --snc, the clusters in a socket, or record with --per-socket"
_THREE_CLUSTERS = 3  # no Xeon server has three or six sockets, so such a count means SNC3

_UNIT = re.compile(r"(?:^|\[)(?:uncore_)?([a-z]+)_(\d{1,3})[/\]]")
_PRIVILEGE = re.compile(r"[:/][a-z]{0,3}?([uk])[a-z]{0,3}$")
_FEWEST_UNITS = 4  # a socket has at least this many memory channels, and more slices
_MOST_CHANNELS = 12


def named_socket(scope: str) -> int | None:
    match = _SOCKET.match(scope)
    return int(match[1]) if match else None


class SocketFinder:
    """One CPU of each socket reads its uncore, or under sub-NUMA clustering one of each node."""

    def __init__(self, notes: LogNotes) -> None:
        self._notes = notes
        self._sockets: dict[str, int] = {}

    def sockets_of(self, scopes: Iterable[str]) -> dict[str, int]:
        if new := set(scopes) - self._sockets.keys():
            every = [*self._sockets, *new]
            readers = {s: int(match[2]) for s in every if (match := _READER.fullmatch(s))}
            self._sockets = {scope: self._plain(scope) for scope in every if scope not in readers}
            self._sockets |= self._of_readers(readers)
        return self._sockets

    def _plain(self, scope: str) -> int:
        if (socket := named_socket(scope)) is None:
            self._notes.sum_of_sockets(" (perf parts them with --per-socket)")
        return socket or 0

    def _of_readers(self, readers: dict[str, int]) -> dict[str, int]:
        """`readers` has the number of each node or CPU."""
        by_cpu, known = any(s.startswith("CPU") for s in readers), self._notes.sockets_by_cpu
        if not readers or (by_cpu and known.keys() >= {*readers.values()}):
            return {scope: known[cpu] for scope, cpu in readers.items()}
        numbers = sorted(readers.values())
        clusters = self._clusters(numbers, by_cpu)
        if not by_cpu:
            return {scope: node // clusters for scope, node in readers.items()}
        rank = {cpu: position for position, cpu in enumerate(numbers)}
        if numbers[-1] == len(numbers) - 1:  # this firmware deals CPUs to the sockets in turn
            sockets = max(1, len(numbers) // clusters)
            return {scope: cpu % sockets for scope, cpu in readers.items()}
        return {scope: rank[cpu] // clusters for scope, cpu in readers.items()}

    def _clusters(self, numbers: list[int], by_cpu: bool) -> int:
        count, given = len(numbers), self._notes.given_snc
        counted = f"the log counts by {'CPU' if by_cpu else 'NUMA node'}, not by socket"
        if given:
            if count % given:
                self._notes.warn(
                    f"{counted}, and its {count} nodes are not whole sockets of {given} "
                    "SNC clusters, so some traffic is missing; record with --per-socket"
                )
            return given
        if count % _THREE_CLUSTERS == 0:
            self._notes.warn(
                f"{counted}; its {count} nodes are taken as sub-NUMA clusters (SNC3) and added "
                f"in threes. If that is wrong, {_REMEDY}"
            )
            return _THREE_CLUSTERS
        if numbers != [0]:
            self._notes.warn(
                f"{counted}; each node is shown as a socket, which is wrong under sub-NUMA "
                f"clustering (SNC). If that is on, {_REMEDY}"
            )
        return 1


@lru_cache(maxsize=4096)
def unit_of(event: str) -> int | None:
    """The number of the one memory channel or LLC slice that an event was counted on."""
    match = _UNIT.search(event)
    return int(match[2]) if match else None


@lru_cache(maxsize=4096)
def counted_thing(event: str) -> Hashable:
    """The same for two spellings of one event."""
    privilege = _PRIVILEGE.search(event)
    return meaning_of(event) or event, unit_of(event), privilege and privilege[1]


def without_repeats(
    readings: list[Reading], notes: LogNotes, identity: Callable[[str], Hashable] = str
) -> list[Reading]:
    """One reading for each scope and event."""
    groups: dict[Hashable, list[Reading]] = {}
    for reading in readings:
        groups.setdefault((reading.scope, identity(reading.event)), []).append(reading)
    if len(groups) == len(readings):
        return readings
    return [group[0] if len(group) == 1 else _merged(group, notes) for group in groups.values()]


def _merged(group: list[Reading], notes: LogNotes) -> Reading:
    first = group[0]
    values = [each.value for each in group if each.value is not None and each.unit == first.unit]
    meaning = meaning_of(first.event)
    uncore = meaning.subject != "core" if meaning else first.event.startswith("unc")
    if uncore and unit_of(first.event) is None and len(group) >= _FEWEST_UNITS:
        notes.warn(
            "an uncore event is repeated on many rows; they are taken as one row for each "
            "channel or slice, as an old perf prints them, and added"
        )
        return first._replace(value=sum(values) if len(values) == len(group) else None)
    if first.event != DURATION_EVENT:
        notes.warn(
            "an event is listed more than once; its rows are taken to count the same thing "
            "twice, and are averaged, not added"
        )
    return first._replace(value=fmean(values) if values else None)


def whole_socket(readings: list[Reading], notes: LogNotes) -> list[Reading]:
    """A socket's uncore readings, without those of single units that would mislead."""
    units: dict[str, set[int | None]] = {}
    subjects = [meaning.subject if (meaning := meaning_of(r.event)) else "" for r in readings]
    for subject, reading in zip(subjects, readings, strict=True):
        units.setdefault(subject, set()).add(unit_of(reading.event))
    usable = {name for name, seen in units.items() if None in seen or _add_up(name, seen, notes)}
    return [
        reading
        for subject, reading in zip(subjects, readings, strict=True)
        # A merged event already holds each unit's count.
        if subject in usable and (None not in units[subject] or unit_of(reading.event) is None)
    ]


def _add_up(subject: str, units: set[int | None], notes: LogNotes) -> bool:
    remedy = "name the event without a unit's number, as in uncore_imc/cas_count_read/"
    if not subject.startswith("memory"):
        notes.warn(
            f"device events are counted on {len(units)} numbered LLC slices (CHAs); hit rates "
            "hold, but if the socket has more slices, its device traffic is higher"
        )
    elif len(units) == 1:
        notes.warn(
            "one memory channel (uncore_imc_N) is not a socket's traffic, so it is left out; "
            + remedy
        )
        return False
    elif len(units) < _MOST_CHANNELS:
        notes.warn(
            f"memory traffic is the sum of {len(units)} numbered channels; if the socket has "
            f"more, it is too low. To count them all, {remedy}"
        )
    return True
