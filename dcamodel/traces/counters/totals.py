"""Adding samples up, in constant memory. Hit rates are ratios of sums; traffic goes by time."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields
from operator import add
from typing import Any, NamedTuple

from dcamodel.base.errors import InputError
from dcamodel.base.units import LINE_BYTES
from dcamodel.traces.counters.notes import DAMAGED, WRAPPED, LogNotes
from dcamodel.traces.counters.perf.figures import NOT_COUNTED
from dcamodel.traces.counters.rows import ROWS_LIMIT
from dcamodel.traces.counters.samples import RATES, CoreSample, Sample, SocketSample, Transfers

_HIT_RATES = {
    "write_hit": ("full_writes", "partial_writes"),
    "full_write_hit": ("full_writes",),
    "read_hit": ("reads",),
    "partial_write_hit": ("partial_writes",),
    "io_hit": ("any_io",),
    "write_hit_from_bytes": ("writes_from_bytes",),
    "read_hit_from_bytes": ("reads_from_bytes",),
}
_CORE_FIELDS = [field.name for field in fields(CoreSample)]
_PORT_FIELDS = ("write_bytes_per_s", "read_bytes_per_s")
_KINDS = {kind for kinds in _HIT_RATES.values() for kind in kinds}


class HitRate(NamedTuple):
    """`low` and `high` hold whatever the suffixes of a text log may have cut off."""

    value: float
    low: float
    high: float


@dataclass(slots=True)
class Mean:
    weighted_sum: float = 0.0
    weight: float = 0.0

    def add(self, value: float | None, weight: float = 1.0) -> None:
        if value is not None:
            self.weighted_sum += value * weight
            self.weight += weight

    @property
    def value(self) -> float | None:
        return self.weighted_sum / self.weight if self.weight else None


class Means(dict[str, Mean]):
    """Of a record's fields, each over the samples that have it."""

    def add(self, record: object, names: Iterable[str]) -> None:
        for name in names:
            if (value := getattr(record, name)) is not None:
                self.setdefault(name, Mean()).add(value)

    def to_dict(self) -> dict[str, float | None]:
        return {name: mean.value for name, mean in self.items()}


def bytes_per_s(socket: SocketSample, name: str, interval_s: float | None) -> float | None:
    """One of `RATES`. Device traffic follows from the transfers, where a tool counts those."""
    rate: float | None = getattr(socket, name)
    if rate is not None or not interval_s or name.startswith("memory"):
        return rate
    if name == "pcie_read_bytes_per_s":
        return socket.reads.total * LINE_BYTES / interval_s if socket.reads else None
    if socket.full_writes is None:
        return None
    partial = socket.partial_writes.total if socket.partial_writes else 0.0
    return (socket.full_writes.total + partial) * LINE_BYTES / interval_s


class SocketTotals:
    def __init__(self) -> None:
        self.samples = 0  # that had any usable value
        self.counts: dict[str, float] = {}  # of the transfers, by kind
        self.transfers = dict.fromkeys(_KINDS, Transfers(0.0, 0.0))  # of samples that count hits
        self.rates = {name: Mean() for name in RATES}
        self.cores = Means()

    def add(self, socket: SocketSample, interval_s: float | None) -> None:
        self.samples += socket != SocketSample()
        for kind, so_far in self.transfers.items():
            transfers = getattr(socket, kind)
            # Partial writes without their full ones would tilt the rate of both together.
            if transfers and (kind != "partial_writes" or socket.full_writes):
                self.counts[kind] = self.counts.get(kind, 0.0) + transfers.total
                if transfers.hits is not None:
                    self.transfers[kind] = Transfers(*map(add, so_far, transfers))
        for name, mean in self.rates.items():
            mean.add(bytes_per_s(socket, name, interval_s), interval_s or 1.0)
        if socket.all_cores:
            self.cores.add(socket.all_cores, _CORE_FIELDS)

    def hit_rate(self, *kinds: str) -> HitRate | None:
        by_field = zip(*(self.transfers[kind] for kind in kinds), strict=True)
        total, hits, total_slack, hits_slack = map(sum, by_field)
        if not total:
            return None
        rates = hits / total, hits / (total + total_slack), (hits + hits_slack) / total
        return HitRate(*(min(1.0, rate) for rate in rates))

    def to_dict(self) -> dict[str, Any]:
        rates = {
            name: rate for name, kinds in _HIT_RATES.items() if (rate := self.hit_rate(*kinds))
        }
        return {
            **dict.fromkeys(("write_hit", "full_write_hit", "read_hit")),
            **{name: rate.value for name, rate in rates.items()},
            **{name: mean.value for name, mean in self.rates.items()},
            **{
                kind: round(self.counts[kind]) if kind in self.counts else None
                for kind in ("full_writes", "partial_writes", "reads")
            },
            **self.cores.to_dict(),
            "bounds": {name: [rate.low, rate.high] for name, rate in rates.items()},
            "samples": self.samples,
        }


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
    sockets: defaultdict[int, SocketTotals] = defaultdict(SocketTotals)
    system = SocketTotals()
    cores: defaultdict[str, Means] = defaultdict(Means)
    ports: defaultdict[str, Means] = defaultdict(Means)
    events: defaultdict[str, float] = defaultdict(float)
    for sample in samples:
        count += 1
        interval_s.add(sample.interval_s)
        for number, socket in sample.sockets.items():
            sockets[number].add(socket, sample.interval_s)
        if sample.system:
            system.add(sample.system, sample.interval_s)
        for name, core in sample.cores.items():
            cores[name].add(core, _CORE_FIELDS)
        for name, port in sample.ports.items():
            ports[name].add(port, _PORT_FIELDS)
        for values in sample.events.values():
            for name, value in values.items():
                events[name] += value or 0.0
        if len(sockets) + len(cores) + len(ports) + len(events) > ROWS_LIMIT // 4:
            raise InputError(f"line {notes.line}: too many different cores, ports or events")
    check_usable(count, bool(cores) or any(s.samples for s in sockets.values()), notes)
    extras = {
        "columns": list(notes.columns),
        "cpu": notes.cpu,
        "system": system.samples and system.to_dict(),
        "cores": {name: means.to_dict() for name, means in cores.items()},
        "ports": {name: means.to_dict() for name, means in ports.items()},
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
