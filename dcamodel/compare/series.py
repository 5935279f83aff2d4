"""A log's samples, socket by socket, packed as numbers so that a long log stays small."""

import math
import sys
from array import array
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcamodel.base.files import StrPath
from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.samples import SocketSample
from dcamodel.traces.counters.stream import read_samples
from dcamodel.traces.counters.summary import check_usable
from dcamodel.traces.counters.totals import RATES, HitRate, TransferSum, bytes_per_s, hit_rate
from dcamodel.traces.text.streams import display_name, open_lines

_KINDS = ("full_writes", "partial_writes", "reads")
_COUNTS = ("total", "hits", "total_slack", "hits_slack")
_COLUMNS = ("position", "interval_s", *RATES, *(f"{k}_{n}" for k in _KINDS for n in _COUNTS))
_RECORD = np.dtype([(name, np.float64) for name in _COLUMNS])
MOST_SAMPLES = 10_000  # of a socket. A longer log is thinned evenly
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_MISSING = (math.nan,) * len(_COUNTS)


@dataclass(frozen=True)
class Series:
    """One socket's usable samples. NaN was not measured."""

    records: NDArray[np.void]

    def __len__(self) -> int:
        return len(self.records)

    def column(self, name: str) -> NDArray[np.float64]:
        return np.asarray(self.records[name], dtype=np.float64)

    def _sum_of(self, *names: str) -> NDArray[np.float64]:
        columns = np.stack([self.column(name) for name in names])
        return np.where(np.isnan(columns).all(axis=0), np.nan, np.nansum(columns, axis=0))

    def device_load(self) -> NDArray[np.float64]:
        return self._sum_of("pcie_write_bytes_per_s", "pcie_read_bytes_per_s")

    def load(self) -> NDArray[np.float64]:
        """Bytes a second of device traffic, or of memory traffic if the log has only that."""
        if not np.isnan(device := self.device_load()).all():
            return device
        memory = self._sum_of("memory_read_bytes_per_s", "memory_write_bytes_per_s")
        if not np.isnan(memory).all():
            return memory
        return self._sum_of(*(f"{kind}_total" for kind in _KINDS))  # perf, with no interval

    def write_hit_rates(self) -> NDArray[np.float64]:
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.column("full_writes_hits") / self.column("full_writes_total")

    def mean(self, rate: str) -> float | None:
        known = ~np.isnan(values := self.column(rate))
        weights = self.column("interval_s")[known]
        return float(np.average(values[known], weights=weights)) if known.any() else None

    def transfers(self, kind: str) -> TransferSum:
        sums = (float(np.nansum(self.column(f"{kind}_{name}"))) for name in _COUNTS)
        total, hits, total_slack, hits_slack = sums
        return TransferSum(total=total, hits=hits, total_slack=total_slack, hits_slack=hits_slack)

    def hit_rate(self, *kinds: str) -> HitRate | None:
        return hit_rate(self.transfers(kind) for kind in kinds)


class Log(NamedTuple):
    name: str
    notes: LogNotes
    samples: int
    sockets: dict[int, Series]


def _record(position: int, socket: SocketSample, interval_s: float | None) -> list[float]:
    rates = (bytes_per_s(socket, name, interval_s) for name in RATES)
    record = [position, interval_s or 1.0, *(math.nan if r is None else r for r in rates)]
    for kind in _KINDS:
        transfers = getattr(socket, kind)
        record += transfers if transfers and transfers.hits is not None else _MISSING
    return record


def read_log(
    path: StrPath,
    interval_s: float | None = None,
    snc: int | None = None,
    window: slice | None = None,
) -> Log:
    """`window` picks samples by position. An `snc` of 1 is only a default, so it is not trusted."""
    notes = LogNotes(interval_s, given_snc=None if snc == 1 else snc)
    wanted = range(sys.maxsize)[window or slice(None)]
    packed: defaultdict[int, array[float]] = defaultdict(lambda: array("d"))
    count, stride, empty = 0, 1, SocketSample()
    with open_lines(path, notes.warn) as lines:
        for count, sample in enumerate(read_samples(lines, notes), 1):
            for number, socket in sample.sockets.items():
                if socket == empty:
                    continue
                records = packed[number]
                if count - 1 in wanted and (not records or _is_kept(count - 1, stride)):
                    records.extend(_record(count - 1, socket, sample.interval_s))
            if any(len(records) > MOST_SAMPLES * len(_COLUMNS) for records in packed.values()):
                stride *= 2
                packed.update({number: _thinned(each, stride) for number, each in packed.items()})
        check_usable(count, bool(packed), notes)
    sockets = {number: Series(np.frombuffer(packed[number], _RECORD)) for number in sorted(packed)}
    return Log(display_name(path), notes, count, sockets)


def _is_kept(position: Any, stride: int) -> Any:
    """One position in `stride`. The golden ratio keeps them out of step with a periodic load."""
    return position * _GOLDEN_RATIO % 1 < 1 / stride


def _thinned(packed: "array[float]", stride: int) -> "array[float]":
    records = np.frombuffer(packed, _RECORD)
    kept = _is_kept(records["position"], stride)
    kept[:1] = True
    return array("d", records[kept].tobytes())
