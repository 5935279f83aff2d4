"""Dropping the counters that no working hardware would give: wrapped, dead or frozen."""

from collections.abc import Iterable, Iterator

from dcamodel.traces.counters.notes import WRAPPED, LogNotes
from dcamodel.traces.counters.samples import CoreSample, Sample, SocketSample, Transfers

_DEAD = "dropped dead counters that read zero; another PCM tool may have reset them as it exited"
_SILENT = "dropped a sample in which every device counter is zero: dead counters, or no I/O"
_FROZEN = "dropped frozen counters, which repeat the sample before to the last digit"
_CONSTANT = "the first samples are equal to the last digit: frozen counters, or a constructed log"

_BYTES_PER_S_LIMIT = 5e12  # several times any socket's memory or PCIe bandwidth
_COUNT_LIMIT = 2.0**47
_IPC_LIMIT = 100
_BUSY_BYTES_PER_S = 1e8  # a socket this busy does not fall to exactly zero
_BUSY_TRANSFERS = 1e6
_JITTER = 0.1  # live counters under a steady load differ, but by less than this
_JITTERY_STEPS = 2


def screened(samples: Iterable[Sample], notes: LogNotes) -> Iterator[Sample]:
    """The samples, with their unusable values removed."""
    busy_sockets: set[int] = set()
    frozen = _FreezeWatch(notes)
    for sample in samples:
        _drop_impossible(sample, notes)
        _drop_dead(sample, busy_sockets, notes)
        if frozen.repeats(sample):
            notes.drop(_FROZEN)
            sample.sockets = {number: SocketSample() for number in sample.sockets}
            sample.cores, sample.ports, sample.system = {}, {}, None
        yield sample


def _transfers(socket: SocketSample) -> list[Transfers]:
    kinds = (socket.full_writes, socket.partial_writes, socket.reads, socket.any_io)
    return [kind for kind in kinds if kind is not None]


def _rates(socket: SocketSample) -> list[float]:
    rates = (
        socket.memory_read_bytes_per_s,
        socket.memory_write_bytes_per_s,
        socket.pcie_write_bytes_per_s,
        socket.pcie_read_bytes_per_s,
    )
    return [rate for rate in rates if rate is not None]


def _is_possible(socket: SocketSample) -> bool:
    return all(0 <= rate <= _BYTES_PER_S_LIMIT for rate in _rates(socket)) and all(
        0 <= (kind.hits or 0) <= kind.total <= _COUNT_LIMIT for kind in _transfers(socket)
    )


def _is_possible_core(core: CoreSample) -> bool:
    limited = (
        (core.ipc, _IPC_LIMIT),
        (core.l2_hit, 1),
        (core.l3_hit, 1),
        (core.l2_misses, _COUNT_LIMIT),
        (core.l3_misses, _COUNT_LIMIT),
        (core.llc_occupancy_bytes, _COUNT_LIMIT),
        (core.local_memory_bytes_per_s, _BYTES_PER_S_LIMIT),
        (core.remote_memory_bytes_per_s, _BYTES_PER_S_LIMIT),
        (core.total_memory_bytes_per_s, _BYTES_PER_S_LIMIT),
    )
    return all(value is None or 0 <= value <= limit for value, limit in limited)


def _checked(socket: SocketSample, notes: LogNotes) -> SocketSample:
    if not _is_possible(socket):
        notes.drop(WRAPPED)
        return SocketSample()
    if socket.all_cores and not _is_possible_core(socket.all_cores):
        notes.drop(WRAPPED)
        socket.all_cores = None
    return socket


def _drop_impossible(sample: Sample, notes: LogNotes) -> None:
    sample.sockets = {number: _checked(each, notes) for number, each in sample.sockets.items()}
    sample.system = sample.system and _checked(sample.system, notes)
    sample.ports = {
        name: port
        for name, port in sample.ports.items()
        if sample.sockets[port.socket].pcie_write_bytes_per_s is not None
    }
    for name in [name for name, core in sample.cores.items() if not _is_possible_core(core)]:
        notes.drop(WRAPPED)
        del sample.cores[name]


def _drop_dead(sample: Sample, busy_sockets: set[int], notes: LogNotes) -> None:
    traffic = {
        number: (socket.memory_read_bytes_per_s or 0) + (socket.memory_write_bytes_per_s or 0)
        for number, socket in sample.sockets.items()
        if (socket.memory_read_bytes_per_s, socket.memory_write_bytes_per_s) != (None, None)
    }
    for number, bytes_per_s in traffic.items():
        if bytes_per_s > _BUSY_BYTES_PER_S:
            busy_sockets.add(number)
        elif bytes_per_s:
            busy_sockets.discard(number)
        elif number in busy_sockets or not any(traffic.values()):
            notes.drop(_DEAD)
            socket = sample.sockets[number]
            socket.memory_read_bytes_per_s = socket.memory_write_bytes_per_s = None
    totals = [kind.total for socket in sample.sockets.values() for kind in _transfers(socket)]
    if totals and not any(totals):
        notes.drop(_SILENT)
        for socket in sample.sockets.values():
            socket.full_writes = socket.partial_writes = socket.reads = socket.any_io = None


class _FreezeWatch:
    """Finds a busy sample that repeats the one before it, in a log that used to jitter.

    A log that never jittered is only warned about: its mean is the same either way.
    """

    def __init__(self, notes: LogNotes) -> None:
        self._notes = notes
        self._last: list[float] = []
        self._jittery_steps = 0
        self._ever_changed = False

    def repeats(self, sample: Sample) -> bool:
        kinds = [kind for socket in sample.sockets.values() for kind in _transfers(socket)]
        values = [count for kind in kinds for count in (kind.total, kind.hits or 0.0)]
        busy = sum(values) > _BUSY_TRANSFERS and not any(kind.total_slack for kind in kinds)
        if self._notes.format == "pcm-memory":  # the other tools' rates have too few digits
            values = [rate for socket in sample.sockets.values() for rate in _rates(socket)]
            busy = sum(values) > _BUSY_BYTES_PER_S
        last, self._last = self._last, values
        if not busy or not last:
            return False
        if values != last:
            self._ever_changed = True
            self._jittery_steps += abs(sum(values) - sum(last)) < _JITTER * sum(last)
            return False
        if not self._ever_changed:
            self._notes.warn(_CONSTANT)
        return self._jittery_steps >= _JITTERY_STEPS
