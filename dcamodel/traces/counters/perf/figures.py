"""From the readings of one interval of perf to the figures of each socket and core.

The uncore is added up by socket, though perf may count it by CPU, node or unit.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

from dcamodel.base.units import LINE_BYTES
from dcamodel.traces.counters.notes import WRAPPED, LogNotes
from dcamodel.traces.counters.perf.events import counted_thing, meaning_of, unit_of
from dcamodel.traces.counters.rows import Values, grouped
from dcamodel.traces.counters.samples import CoreSample, Sample, SocketSample, Transfers

NOT_COUNTED = "dropped dead counters, which perf marks <not counted> or <not supported>"
DURATION_EVENT = "duration_time"
_UNPAIRED = (
    "some device events lack the hit, miss or total event that a rate needs "
    "(on Skylake, LLC_MISSES.PCIE_* count port traffic, not misses); `pcm-pcie -e` gives all"
)
_NO_INTERVAL = "the log has no times, so it has no memory rates; use perf's -I, or pass --interval"
_VALUE_LIMIT = 2.0**47  # half of a 48-bit counter's range
_UNIT_BYTES = {"mib": 2**20, "mb": 1e6, "kib": 2**10, "gib": 2**30, "bytes": 1, "b": 1}
_THREE_CLUSTERS = 3  # no Xeon server has three or six sockets, so such a count means SNC3
_FEWEST_UNITS = 4  # a socket has at least this many memory channels, and more slices
_MOST_CHANNELS = 12
_SOCKET = re.compile(r"S(\d{1,4})(?:-|$)")
_READER = re.compile(r"(N|CPU)(\d{1,5})")


class Reading(NamedTuple):
    time_s: float | None
    scope: str
    value: float | None  # None was not counted
    unit: str
    event: str


def sample_of(
    readings: list[Reading], interval_s: float | None, sockets: dict[str, int], notes: LogNotes
) -> Sample:
    """`sockets` is by scope, as far as the log has shown them, and gains the new ones."""
    sample = Sample(interval_s, readings[0].time_s)
    readings = _without_repeats([_checked(reading, notes) for reading in readings], notes)
    for reading in readings:
        sample.events.setdefault(reading.scope, {})[reading.event] = reading.value
    of_cores, of_uncore = [], []
    for reading in _without_repeats(readings, notes, counted_thing):
        if (subject := _subject_of(reading)) == "core":
            of_cores.append(reading)
        # With --per-core, all cores but the one that reads the uncore show it as not counted.
        elif subject and not (reading.value is None and "-C" in reading.scope):
            of_uncore.append(reading)
    if new := {reading.scope for reading in of_uncore} - sockets.keys():
        sockets |= _sockets_of([*sockets, *new], notes)
    for socket, own in grouped(of_uncore, lambda reading: sockets[reading.scope]).items():
        sample.sockets[socket] = _socket(list(_whole_socket(own, notes)), interval_s, notes)
    for scope, own in grouped(of_cores, lambda reading: reading.scope).items():
        sample.cores[scope.removeprefix("CPU")] = _core(own, notes)
    return sample


def _checked(reading: Reading, notes: LogNotes) -> Reading:
    if reading.value is None:
        notes.drop(NOT_COUNTED)
    elif not 0 <= reading.value < _VALUE_LIMIT:
        notes.drop(WRAPPED)
        return reading._replace(value=None)
    return reading


def _without_repeats(
    readings: list[Reading], notes: LogNotes, identity: Callable[[str], Hashable] = str
) -> list[Reading]:
    """One reading for each scope and event."""
    groups = grouped(readings, lambda reading: (reading.scope, identity(reading.event)))
    return [group[0] if len(group) == 1 else _merged(group, notes) for group in groups.values()]


def _merged(group: list[Reading], notes: LogNotes) -> Reading:
    first = group[0]
    values = [each.value for each in group if each.value is not None and each.unit == first.unit]
    uncore = subject != "core" if (subject := _subject_of(first)) else first.event.startswith("unc")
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


def _sockets_of(scopes: Iterable[str], notes: LogNotes) -> dict[str, int]:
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
    remedy = "give --snc, the clusters in a socket, or record with --per-socket"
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
            f"in threes. If that is wrong, {remedy}"
        )
        return _THREE_CLUSTERS
    if numbers != [0]:
        notes.warn(
            f"{counted}; each node is shown as a socket, which is wrong under sub-NUMA "
            f"clustering (SNC). If that is on, {remedy}"
        )
    return 1


def _whole_socket(readings: list[Reading], notes: LogNotes) -> Iterator[Reading]:
    """A socket's uncore readings, without those of single units that would mislead."""
    remedy = "name the event without a unit's number, as in uncore_imc/cas_count_read/"
    for subject, own in grouped(readings, _subject_of).items():
        by_unit = grouped(own, lambda reading: unit_of(reading.event))
        if None in by_unit:  # a merged event already holds each unit's count
            own = by_unit[None]
        elif not subject.startswith("memory"):
            notes.warn(
                f"device events are counted on {len(by_unit)} numbered LLC slices (CHAs); hit "
                "rates hold, but if the socket has more slices, its device traffic is higher"
            )
        elif len(by_unit) == 1:
            notes.warn(
                "one memory channel (uncore_imc_N) is not a socket's traffic, so it is left out; "
                + remedy
            )
            continue
        elif len(by_unit) < _MOST_CHANNELS:
            notes.warn(
                f"memory traffic is the sum of {len(by_unit)} numbered channels; if the socket has "
                f"more, it is too low. To count them all, {remedy}"
            )
        yield from own


def _subject_of(reading: Reading) -> str:
    """Empty for an event that is not known."""
    meaning = meaning_of(reading.event)
    return meaning.subject if meaning else ""


def _counts(readings: Iterable[Reading], notes: LogNotes) -> dict[str, Values]:
    """Lines by subject, then outcome. A sum is None if any of its parts was not counted."""
    counts: dict[str, Values] = {}
    for reading in readings:
        if reading.event == "llc_references.pcie_write":
            notes.warn(
                "LLC_REFERENCES.PCIE_WRITE lacks tid_en=1, so it may count the cores' full-line "
                "writes too; the raw events in docs/reference/counters.md and `pcm-pcie -e` do not"
            )
        if meaning := meaning_of(reading.event):
            outcomes = counts.setdefault(meaning.subject, {})
            so_far = outcomes.get(meaning.outcome, 0.0)
            lines = _UNIT_BYTES.get(reading.unit.lower(), LINE_BYTES) / LINE_BYTES
            outcomes[meaning.outcome] = (
                None if so_far is None or reading.value is None else so_far + reading.value * lines
            )
    return counts


def _transfers(outcomes: Values | None, notes: LogNotes) -> Transfers | None:
    if not outcomes:
        return None
    if len(outcomes) == 1:
        notes.warn(_UNPAIRED)
    hits, misses, total = (outcomes.get(name) for name in ("hit", "miss", "total"))
    if hits is not None and misses is not None:
        return Transfers(hits + misses, hits)
    if total is None:
        return None
    # Multiplexed events come from different time slices, so a part can exceed the whole.
    if misses is not None:
        return Transfers(total, max(0.0, total - misses))
    if hits is not None:
        return Transfers(total, min(hits, total))
    return Transfers(total) if len(outcomes) == 1 else None


def _socket(readings: list[Reading], interval_s: float | None, notes: LogNotes) -> SocketSample:
    counts = _counts(readings, notes)

    def bytes_per_s(subject: str) -> float | None:
        # Several families of events count the same traffic, so only one is taken.
        lines = next((n for n in counts.get(subject, {}).values() if n is not None), None)
        if lines is not None and not interval_s:
            notes.warn(_NO_INTERVAL)
        return lines * LINE_BYTES / interval_s if lines is not None and interval_s else None

    if "full_writes" in counts and "partial_writes" not in counts:
        notes.warn("the log does not count partial writes, so write_hit covers full lines alone")
    if "port_writes" in counts and "full_writes" not in counts:
        notes.warn(_UNPAIRED)
    return SocketSample(
        full_writes=_transfers(counts.get("full_writes"), notes),
        partial_writes=_transfers(counts.get("partial_writes"), notes),
        reads=_transfers(counts.get("reads"), notes),
        any_io=_transfers(counts.get("any_io"), notes),
        memory_read_bytes_per_s=bytes_per_s("memory_read"),
        memory_write_bytes_per_s=bytes_per_s("memory_write"),
    )


def _core(readings: list[Reading], notes: LogNotes) -> CoreSample:
    counts = _counts(readings, notes)["core"]

    def hit_rate(level: str) -> float | None:
        hits, misses = counts.get(f"{level}_hit"), counts.get(f"{level}_miss")
        if hits is None or misses is None or not hits + misses:
            return None
        return hits / (hits + misses)

    instructions, cycles = counts.get("instructions"), counts.get("cycles")
    core = CoreSample(
        ipc=instructions / cycles if instructions is not None and cycles else None,
        l2_hit=hit_rate("l2"),
        l3_hit=hit_rate("l3"),
        l2_misses=counts.get("l2_miss"),
        l3_misses=counts.get("l3_miss"),
    )
    # These count stores and prefetches as well as loads, so they win.
    references, misses = counts.get("llc_references"), counts.get("llc_misses")
    if references is not None and misses is not None:
        core.l2_misses, core.l3_misses = references, misses
        core.l3_hit = max(0.0, 1 - misses / references) if references else None
    return core
