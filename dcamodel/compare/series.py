"""A log's samples, socket by socket, and their steady part. A long log is thinned evenly."""

import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcamodel.base.files import StrPath
from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.samples import SocketSample
from dcamodel.traces.counters.stream import read_samples
from dcamodel.traces.counters.totals import SocketTotals, bytes_per_s, check_usable
from dcamodel.traces.text.streams import display_name, open_lines

MOST_SAMPLES = 10_000  # of a socket
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_BAND = 1.15  # samples within this factor of a level are on it
_PAUSE = 2.0  # inside the steady part, samples beyond this factor are pauses or spikes
_HELD_SHARE, _HELD_LEAST, _HELD_MOST = 0.15, 3, 10  # samples that make a level more than a spike
_SETTLED_POINTS = 0.03
_SETTLED_DEVIATIONS = 5  # median absolute deviations


class Tick(NamedTuple):
    position: int  # in its log, from 0
    socket: SocketSample
    interval_s: float | None


@dataclass(frozen=True)
class Series:
    """One socket's usable samples. In its arrays, NaN was not measured."""

    ticks: Sequence[Tick]

    def __len__(self) -> int:
        return len(self.ticks)

    @cached_property
    def totals(self) -> SocketTotals:
        totals = SocketTotals()
        for tick in self.ticks:
            totals.add(tick.socket, tick.interval_s)
        return totals

    def mean(self, rate: str) -> float | None:
        return self.totals.rates[rate].value

    def traffic(self, source: str) -> NDArray[np.float64]:
        """Each sample's reads plus writes, of `pcie` or `memory`, in bytes a second."""
        names = [f"{source}_{way}_bytes_per_s" for way in ("read", "write")]
        return _sums([[bytes_per_s(each, name, s) for name in names] for _, each, s in self.ticks])

    def load(self) -> NDArray[np.float64]:
        """Device traffic, or memory traffic if the log has only that."""
        for source in ("pcie", "memory"):
            if not np.isnan(traffic := self.traffic(source)).all():
                return traffic
        counted = [(s.full_writes, s.partial_writes, s.reads) for _, s, _ in self.ticks]
        return _sums([[each and each.total for each in row] for row in counted])  # perf without -I

    def write_hit_rates(self) -> NDArray[np.float64]:
        writes = (tick.socket.full_writes for tick in self.ticks)
        rates = [w.hits / w.total if w and w.total and w.hits is not None else None for w in writes]
        return np.array(rates, dtype=float)

    def steady(self) -> "Series":
        chosen = steady_samples(self.load(), self.write_hit_rates())
        return Series([self.ticks[index] for index in chosen]) if len(chosen) else self


def _sums(rows: list[list[float | None]]) -> NDArray[np.float64]:
    values = np.array(rows, dtype=float)
    return np.where(np.isnan(values).all(axis=1), np.nan, np.nansum(values, axis=1))


class Log(NamedTuple):
    name: str
    notes: LogNotes
    samples: int
    sockets: dict[int, Series]


def read_log(
    path: StrPath,
    interval_s: float | None = None,
    snc: int | None = None,
    window: slice | None = None,
) -> Log:
    """`window` picks samples by position. An `snc` of 1 is only a default, so it is not trusted."""
    notes = LogNotes(interval_s, given_snc=None if snc == 1 else snc)
    wanted = range(sys.maxsize)[window or slice(None)]
    kept: defaultdict[int, list[Tick]] = defaultdict(list)
    count, stride, empty = 0, 1, SocketSample()
    with open_lines(path, notes.warn) as lines:
        for count, sample in enumerate(read_samples(lines, notes), 1):
            for number, socket in sample.sockets.items():
                if socket == empty:
                    continue
                ticks = kept[number]
                if count - 1 in wanted and (not ticks or _is_kept(count - 1, stride)):
                    ticks.append(Tick(count - 1, socket, sample.interval_s))
            if any(len(ticks) > MOST_SAMPLES for ticks in kept.values()):
                stride *= 2
                for ticks in kept.values():
                    ticks[1:] = [tick for tick in ticks[1:] if _is_kept(tick.position, stride)]
        check_usable(count, bool(kept), notes)
    return Log(display_name(path), notes, count, {n: Series(kept[n]) for n in sorted(kept)})


def _is_kept(position: int, stride: int) -> bool:
    """One position in `stride`. The golden ratio keeps them out of step with a periodic load."""
    return position * _GOLDEN_RATIO % 1 < 1 / stride


def steady_samples(load: NDArray[np.float64], hit_rate: NDArray[np.float64]) -> NDArray[np.intp]:
    """The positions of the steady samples. NaN marks a value that is missing."""
    live = np.flatnonzero(load > 0)
    if len(live) == 0:
        return np.flatnonzero(load == 0)
    level = _main_level(load[live])
    ratio = np.maximum(load[live] / level, level / load[live])
    ends = np.flatnonzero(ratio <= _BAND * (1 + 1e-9))
    span = slice(ends[0], ends[-1] + 1)
    return _without_transients(live[span][ratio[span] <= _PAUSE], hit_rate)


def _main_level(load: NDArray[np.float64]) -> float:
    """Of the levels that the load holds for a while, the one that carries the most traffic."""
    levels = np.sort(load)
    held = np.searchsorted(levels, levels * _BAND, "right") - np.searchsorted(
        levels, levels / _BAND
    )
    enough = held >= np.clip(_HELD_SHARE * len(load), _HELD_LEAST, _HELD_MOST)
    traffic = held * levels
    best = levels[np.argmax(np.where(enough, traffic, 0) if enough.any() else traffic)]
    # That choice leans to the top of its band, so take the band's middle sample.
    band = levels[(levels >= best / _BAND) & (levels <= best * _BAND)]
    return float(band[len(band) // 2])


def _without_transients(
    positions: NDArray[np.intp], hit_rate: NDArray[np.float64]
) -> NDArray[np.intp]:
    """Trim the ends, where the load is steady but the cache is still filling or draining."""
    rates = hit_rate[positions]
    if np.count_nonzero(~np.isnan(rates)) <= _HELD_LEAST:
        return positions
    distance = np.abs(rates - np.nanmedian(rates))
    limit = max(_SETTLED_POINTS, _SETTLED_DEVIATIONS * float(np.nanmedian(distance)))
    settled = np.flatnonzero(distance <= limit)
    return positions[settled[0] : settled[-1] + 1]
