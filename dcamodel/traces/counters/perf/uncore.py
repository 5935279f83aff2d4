"""Adding perf's uncore readings up by socket, though it may count by CPU, node or unit."""

import re
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from statistics import fmean

from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.perf.events import meaning_of, subject_of
from dcamodel.traces.counters.perf.lines import DURATION_EVENT, Reading
from dcamodel.traces.counters.rows import grouped

_SOCKET = re.compile(r"S(\d{1,4})(?:-|$)")
_READER = re.compile(r"(N|CPU)(\d{1,5})")
_REMEDY = "give --snc, the clusters in a socket, or record with --per-socket"
_THREE_CLUSTERS = 3  # no Xeon server has three or six sockets, so such a count means SNC3

_UNIT = re.compile(r"(?:^|\[)(?:uncore_)?([a-z]+)_(\d{1,3})[/\]]")
_PRIVILEGE = re.compile(r"[:/][a-z]{0,3}?([uk])[a-z]{0,3}$")
_FEWEST_UNITS = 4  # a socket has at least this many memory channels, and more slices
_MOST_CHANNELS = 12


def sockets_of(scopes: Iterable[str], notes: LogNotes) -> dict[str, int]:
    """One CPU of each socket reads its uncore, or under sub-NUMA clustering one of each node."""
    sockets, readers = {}, {}  # a reader has the number of its node or CPU
    for scope in scopes:
        if match := _READER.fullmatch(scope):
            readers[scope] = int(match[2])
        elif match := _SOCKET.match(scope):
            sockets[scope] = int(match[1])
        else:
            sockets[scope] = 0
            notes.sum_of_sockets(" (perf parts them with --per-socket)")
    by_cpu, numbers = any(scope.startswith("CPU") for scope in readers), sorted(readers.values())
    if not readers or (by_cpu and notes.sockets_by_cpu.keys() >= {*numbers}):
        return sockets | {scope: notes.sockets_by_cpu[cpu] for scope, cpu in readers.items()}
    clusters = _clusters(numbers, by_cpu, notes)
    if not by_cpu:
        placed = {node: node // clusters for node in numbers}
    elif numbers[-1] == len(numbers) - 1:  # this firmware deals CPUs to the sockets in turn
        placed = {cpu: cpu % max(1, len(numbers) // clusters) for cpu in numbers}
    else:
        placed = {cpu: rank // clusters for rank, cpu in enumerate(numbers)}
    return sockets | {scope: placed[number] for scope, number in readers.items()}


def _clusters(numbers: list[int], by_cpu: bool, notes: LogNotes) -> int:
    count, given = len(numbers), notes.given_snc
    counted = f"the log counts by {'CPU' if by_cpu else 'NUMA node'}, not by socket"
    if given:
        if count % given:
            notes.warn(
                f"{counted}, and its {count} nodes are not whole sockets of {given} "
                "SNC clusters, so some traffic is missing; record with --per-socket"
            )
        return given
    if count % _THREE_CLUSTERS == 0:
        notes.warn(
            f"{counted}; its {count} nodes are taken as sub-NUMA clusters (SNC3) and added "
            f"in threes. If that is wrong, {_REMEDY}"
        )
        return _THREE_CLUSTERS
    if numbers != [0]:
        notes.warn(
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
    groups = grouped(readings, lambda reading: (reading.scope, identity(reading.event)))
    return [group[0] if len(group) == 1 else _merged(group, notes) for group in groups.values()]


def _merged(group: list[Reading], notes: LogNotes) -> Reading:
    first = group[0]
    values = [each.value for each in group if each.value is not None and each.unit == first.unit]
    uncore = subject != "core" if (subject := subject_of(first)) else first.event.startswith("unc")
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
    usable = []
    for subject, own in grouped(readings, subject_of).items():
        by_unit = grouped(own, lambda reading: unit_of(reading.event))
        if None in by_unit:  # a merged event already holds each unit's count
            usable += by_unit[None]
        elif _add_up(subject, len(by_unit), notes):
            usable += own
    return usable


def _add_up(subject: str, units: int, notes: LogNotes) -> bool:
    remedy = "name the event without a unit's number, as in uncore_imc/cas_count_read/"
    if not subject.startswith("memory"):
        notes.warn(
            f"device events are counted on {units} numbered LLC slices (CHAs); hit rates "
            "hold, but if the socket has more slices, its device traffic is higher"
        )
    elif units == 1:
        notes.warn(
            "one memory channel (uncore_imc_N) is not a socket's traffic, so it is left out; "
            + remedy
        )
        return False
    elif units < _MOST_CHANNELS:
        notes.warn(
            f"memory traffic is the sum of {units} numbered channels; if the socket has "
            f"more, it is too low. To count them all, {remedy}"
        )
    return True
