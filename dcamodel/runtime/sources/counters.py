"""From perf, PCM and pqos to the sample that a planner reads."""

import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from dcamodel.base.errors import InputError
from dcamodel.base.masks import parse_cpu_list
from dcamodel.base.units import LINE_BYTES
from dcamodel.control.inputs import Sample, TenantSample
from dcamodel.host.counters import PATIENCE_S, RunningTool
from dcamodel.host.kernel import Host
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, Storage, Workload
from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.samples import CoreSample
from dcamodel.traces.counters.samples import Sample as LogSample
from dcamodel.traces.counters.stream import read_samples

IDLE_REFERENCES_PER_S = 1e4  # timer ticks alone make fewer, with a hit rate that is all noise
_KEPT_WARNINGS = 64


def require_cpu_lists(scenario: Scenario) -> None:
    for workload in scenario.workloads:
        if workload.cpus is None:
            raise InputError(
                f"workload {workload.name!r}: cores: counters are by CPU, so give a CPU list "
                'such as "2-5", or "3-3" for one; a live run also takes a `cgroup` with a '
                "cpuset of its own"
            )


def planner_sample(
    logs: Sequence[LogSample],
    workloads: Sequence[Workload],
    socket: int,
    time_s: float,
    io_bytes_per_s: Mapping[str, float | None],
    drop_rates: Mapping[str, float | None],
) -> Sample:
    """Join several tools' samples of one interval. For each figure, the first that has it wins.

    Inbound writes that `io_bytes_per_s` does not account for are split among the other I/O
    workloads, in proportion to their rates in the scenario.
    """
    hits_per_s, misses_per_s = _ddio(logs, socket)
    sockets = [log.sockets[socket] for log in logs if socket in log.sockets]
    totals = [each.pcie_write_bytes_per_s for each in sockets]
    if hits_per_s is not None and misses_per_s is not None:
        totals.append(LINE_BYTES * (hits_per_s + misses_per_s))
    inbound = next((total for total in totals if total is not None), None)
    throughputs = _split_inbound(inbound, workloads, io_bytes_per_s)
    counted = {}
    for workload in workloads:
        io = throughputs.get(workload.name), drop_rates.get(workload.name)
        for log in logs:
            if counters := _cores(log, workload, *io):
                counted[workload.name] = counters
                break
    return Sample(
        time_s=time_s,
        workloads=counted,
        ddio_hits_per_s=hits_per_s,
        ddio_misses_per_s=misses_per_s,
        memory_bytes_per_s=_memory(logs, socket),
    )


def _memory(logs: Sequence[LogSample], socket: int) -> float | None:
    for counted in (log.sockets[socket] for log in logs if socket in log.sockets):
        reads, writes = counted.memory_read_bytes_per_s, counted.memory_write_bytes_per_s
        if reads is not None and writes is not None:
            return reads + writes
    return None


def _ddio(logs: Sequence[LogSample], socket: int) -> tuple[float | None, float | None]:
    for log in logs:
        counted = log.sockets.get(socket)
        full = counted.full_writes if counted else None
        if counted and full and full.hits is not None and log.interval_s:
            kinds = [kind for kind in (full, counted.partial_writes) if kind]
            hits = sum(kind.hits or 0.0 for kind in kinds)
            total = sum(kind.total for kind in kinds if kind.hits is not None)
            return hits / log.interval_s, (total - hits) / log.interval_s
    return None, None


def _split_inbound(
    inbound_bytes_per_s: float | None,
    workloads: Sequence[Workload],
    known: Mapping[str, float | None],
) -> dict[str, float | None]:
    declared = {w.name: _declared_bytes_per_s(w) for w in workloads if w.name not in known}
    if inbound_bytes_per_s is None or not (total := sum(declared.values())):
        return dict(known)
    rest = max(0.0, inbound_bytes_per_s - sum(known.get(w.name) or 0.0 for w in workloads))
    return {**known, **{name: rest * rate / total for name, rate in declared.items()}}


def _declared_bytes_per_s(workload: Workload) -> float:
    if isinstance(workload, Network) and workload.mode != "transmit":
        return workload.packets_per_s * workload.mean_packet_bytes
    return workload.bytes_per_s if isinstance(workload, Storage) else 0.0


def _cpus_named(key: str) -> frozenset[int]:
    """The CPUs of a row: one, a pqos group, or none for a process or a whole socket."""
    try:
        return frozenset(parse_cpu_list(key))
    except InputError:
        return frozenset()


@lru_cache(maxsize=256)
def _rows_of(cpus: tuple[int, ...], keys: tuple[str, ...]) -> list[str]:
    """The rows that make up these CPUs exactly, or none. A log's rows seldom change."""
    wanted = frozenset(cpus)
    rows = {named: key for key in keys if (named := _cpus_named(key)) and named <= wanted}
    return list(rows.values()) if frozenset().union(*rows) == wanted else []


def _cores(
    log: LogSample, workload: Workload, io_bytes_per_s: float | None, drop_rate: float | None
) -> TenantSample | None:
    """A workload's figures, if the log has usable counts for every one of its CPUs."""
    cores = [log.cores[key] for key in _rows_of(workload.cpus or (), tuple(log.cores))]
    if not log.interval_s or not cores:
        return None
    counts = [count for core in cores if (count := _llc_references(core)) is not None]
    if len(counts) < len(cores):
        return None
    references = sum(counts)
    ipcs = [core.ipc for core in cores if core.ipc is not None]
    measured = partial(
        TenantSample,
        llc_references_per_s=references / log.interval_s,
        ipc=sum(ipcs) / len(ipcs) if ipcs else None,
        io_bytes_per_s=io_bytes_per_s,
        drop_rate=drop_rate,
    )
    if references / log.interval_s < IDLE_REFERENCES_PER_S:
        return measured()
    busy = [(core, count) for core, count in zip(cores, counts, strict=True) if count]
    llc_misses = sum(count * (1 - (core.l3_hit or 0.0)) for core, count in busy)
    l2_accesses = [
        count / (1 - core.l2_hit)
        for core, count in busy
        if core.l2_hit is not None and core.l2_hit < 1
    ]
    l2_miss = references / sum(l2_accesses) if len(l2_accesses) == len(busy) else None
    return measured(llc_miss=llc_misses / references, l2_miss=l2_miss)


def _llc_references(core: CoreSample) -> float | None:
    if core.l3_hit is None:
        return 0.0 if core.l2_misses == 0 or core.l3_misses == 0 else None
    if core.l2_misses is not None:
        return core.l2_misses
    if core.l3_misses is None:
        return None
    return core.l3_misses / (1 - core.l3_hit) if core.l3_hit < 1 else 0.0


class Arrival(NamedTuple):
    sample: LogSample
    end_s: float  # on the monotonic clock, or in a replay on the log's own


class Feed:
    """A running counter tool, read on a thread so that a stalled tool cannot stall the loop.

    Only the newest sample is kept, so a slow loop never works through a backlog.
    """

    def __init__(self, command: Sequence[str], interval_s: float, host: Host) -> None:
        self.latest: Arrival | None = None
        # The loop prints them: no signal could free this thread from a blocked write.
        self.warnings: deque[str] = deque(maxlen=_KEPT_WARNINGS)
        self._failure: str | None = None
        self._news = threading.Event()
        self._tool = RunningTool(command)
        self.name = self._tool.name
        sockets = enumerate(host.topology.sockets.values())  # as the tools count
        notes = LogNotes(
            on_warning=lambda text: self.warnings.append(f"{self.name}: {text}"),
            sockets_by_cpu={cpu: position for position, cpus in sockets for cpu in cpus},
        )
        notes.banner_interval_s = interval_s  # for a tool whose rows have no times
        self._thread = threading.Thread(target=self._read, args=(notes,), daemon=True)
        self._thread.start()

    def wait(self, most_s: float) -> None:
        """Until there is a new sample or the tool ends."""
        self._news.wait(most_s)
        self._news.clear()

    def memory_since(self, start_s: float) -> float | None:
        """All sockets' bytes a second in the newest sample, unless that ended earlier."""
        if not self.latest or self.latest.end_s < start_s:
            return None
        sample = self.latest.sample
        known = [rate for n in sample.sockets if (rate := _memory([sample], n)) is not None]
        return sum(known) if known else None

    def require_running(self) -> None:
        if self._failure:
            raise InputError(self._failure)

    def close(self) -> None:
        self._tool.stop()
        self._thread.join(PATIENCE_S)

    def _read(self, notes: LogNotes) -> None:
        cause = "stopped"
        try:
            for sample in read_samples(self._tool.lines(), notes):
                self.latest = Arrival(sample, time.monotonic())
                self._news.set()
        except InputError:
            cause = "gave no usable counters"
        finally:
            self._failure = f"{self.name} {cause}; it last printed: {self._tool.last_words()}"
            self._news.set()
