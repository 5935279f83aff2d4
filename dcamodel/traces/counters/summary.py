"""A whole log as a few numbers, in memory that does not grow with its length."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from dcamodel.base.errors import InputError
from dcamodel.traces.counters.notes import DAMAGED, WRAPPED, LogNotes
from dcamodel.traces.counters.perf.stat import NOT_COUNTED
from dcamodel.traces.counters.rows import ROWS_LIMIT
from dcamodel.traces.counters.samples import CoreSample, Sample, SocketSample
from dcamodel.traces.counters.totals import Mean, SocketTotals

HIT_RATES = {
    "write_hit": ("full_writes", "partial_writes"),
    "full_write_hit": ("full_writes",),
    "read_hit": ("reads",),
}
_OPTIONAL_HIT_RATES = {
    "partial_write_hit": ("partial_writes",),
    "io_hit": ("any_io",),
    "write_hit_from_bytes": ("writes_from_bytes",),
    "read_hit_from_bytes": ("reads_from_bytes",),
}
_CORE_FIELDS = [field.name for field in dataclasses.fields(CoreSample) if field.name != "socket"]

Means = defaultdict[str, Mean]


class _SocketSummary:
    def __init__(self) -> None:
        self.totals = SocketTotals()
        self.cores: Means = defaultdict(Mean)

    def add(self, socket: SocketSample, interval_s: float | None) -> None:
        self.totals.add(socket, interval_s)
        if socket.all_cores:
            _add_core(self.cores, socket.all_cores)

    def to_dict(self) -> dict[str, Any]:
        totals = self.totals
        rates = {
            name: rate
            for name, kinds in (HIT_RATES | _OPTIONAL_HIT_RATES).items()
            if (rate := totals.hit_rate(*kinds))
        }
        return {
            **dict.fromkeys(HIT_RATES),
            **{name: rate.value for name, rate in rates.items()},
            **{name: mean.value for name, mean in totals.rates.items()},
            **{
                kind: round(total.count) if (total := totals.transfers[kind]).samples else None
                for kind in ("full_writes", "partial_writes", "reads")
            },
            **_values(self.cores),
            "bounds": {name: [rate.low, rate.high] for name, rate in rates.items()},
            "samples": totals.samples,
        }


def _add_core(means: Means, core: CoreSample) -> None:
    for name in _CORE_FIELDS:
        if (value := getattr(core, name)) is not None:
            means[name].add(value)


def _values(means: Means) -> dict[str, float | None]:
    return {name: mean.value for name, mean in means.items()}


def check_usable(samples: int, usable: bool, notes: LogNotes) -> None:
    """Refuse a log that has nothing left once its bad counters are dropped."""
    if not samples:
        cause = "has no rows of counts"
        if DAMAGED in notes.counts:
            cause = "is cut short or damaged, or its rows have other columns than its header"
        raise InputError(f"no complete sample: this {notes.format} log {cause}")
    if not usable and WRAPPED in notes.counts:
        raise InputError(
            f"no usable sample: {notes.counts[WRAPPED]:,} rows hold counters that wrapped around "
            "or are impossible. Stop any other PCM or perf, and record again"
        )


def summarise(samples: Iterable[Sample], notes: LogNotes) -> dict[str, Any]:
    """The JSON of `dcamodel counters`."""
    count, interval_s = 0, Mean()
    sockets: defaultdict[int, _SocketSummary] = defaultdict(_SocketSummary)
    system = _SocketSummary()
    cores: defaultdict[str, Means] = defaultdict(lambda: defaultdict(Mean))
    ports: defaultdict[str, Means] = defaultdict(lambda: defaultdict(Mean))
    events: defaultdict[str, float] = defaultdict(float)
    for sample in samples:
        count += 1
        interval_s.add(sample.interval_s)
        for number, socket in sample.sockets.items():
            sockets[number].add(socket, sample.interval_s)
        if sample.system:
            system.add(sample.system, sample.interval_s)
        for name, core in sample.cores.items():
            _add_core(cores[name], core)
        for name, port in sample.ports.items():
            ports[name]["write_bytes_per_s"].add(port.write_bytes_per_s)
            ports[name]["read_bytes_per_s"].add(port.read_bytes_per_s)
        for values in sample.events.values():
            for name, value in values.items():
                events[name] += value or 0.0
        if len(sockets) + len(cores) + len(ports) + len(events) > ROWS_LIMIT // 4:
            raise InputError(f"line {notes.line}: too many different cores, ports or events")
    check_usable(count, bool(cores) or any(s.totals.samples for s in sockets.values()), notes)
    extras = {
        "columns": list(notes.columns),
        "cpu": notes.cpu,
        "system": system.totals.samples and system.to_dict(),
        "cores": {name: _values(means) for name, means in cores.items()},
        "ports": {name: _values(means) for name, means in ports.items()},
        "events": dict(events),
    }
    return {
        "format": notes.format,
        "samples": count,
        "sockets": {str(number): sockets[number].to_dict() for number in sorted(sockets)},
        "interval_s": interval_s.value,
        "interval_assumed": notes.interval_assumed,
        **{name: value for name, value in extras.items() if value},
        **({"not_counted": notes.counts.get(NOT_COUNTED, 0)} if notes.format == "perf" else {}),
        "warnings": list(notes.warnings),
    }
