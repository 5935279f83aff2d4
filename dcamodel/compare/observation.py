"""From logs to measured metrics: the busy socket, the steady part, and like for like."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from dcamodel.base.errors import InputError
from dcamodel.base.units import LINE_BYTES
from dcamodel.compare.runs import ANY_WRITE_HIT, Bounded, MeasuredRun, error_scale
from dcamodel.compare.series import Log, Series
from dcamodel.model.results.types import HIT_METRICS, TRAFFIC_METRICS
from dcamodel.spec.figures import LABELS
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.traces.counters.pcm.pcie import NO_HIT_RATES
from dcamodel.traces.text.streams import Warn

_UNSTEADY_POINTS = 0.05  # a standard deviation between samples, or a spread between logs
_SECOND_SOCKET_SHARE = 0.5


@dataclass(frozen=True, kw_only=True)
class LogPart:
    """What one log gave. Samples count from 1."""

    file: str
    format: str
    samples: int
    used: int
    first: int
    last: int
    measured: dict[str, Bounded]
    device_write_bytes_per_s: float | None
    interval_assumed: bool


@dataclass(frozen=True, kw_only=True)
class Observation:
    socket: int
    parts: tuple[LogPart, ...]
    warnings: tuple[str, ...]

    @property
    def device_write_bytes_per_s(self) -> float | None:
        rates = [part.device_write_bytes_per_s for part in self.parts]
        known = [rate for rate in rates if rate is not None]
        return fmean(known) if known else None

    def run(self, scenario: Scenario) -> MeasuredRun:
        """All the logs as one run. A metric that several have is their mean."""
        return _merged(self.parts, scenario)

    def runs(self, scenario: Scenario) -> list[MeasuredRun]:
        """The logs as repeated runs: the second log that has a metric belongs to the second."""
        groups: list[list[LogPart]] = []
        for part in (part for part in self.parts if part.measured):
            free = (
                g for g in groups if all(p.measured.keys().isdisjoint(part.measured) for p in g)
            )
            if (group := next(free, None)) is None:
                groups.append(group := [])
            group.append(part)
        return [_merged(group, scenario) for group in groups]


def _merged(parts: Sequence[LogPart], scenario: Scenario) -> MeasuredRun:
    measured = {}
    for metric in (*HIT_METRICS, ANY_WRITE_HIT, *TRAFFIC_METRICS):
        if readings := [part.measured[metric] for part in parts if metric in part.measured]:
            measured[metric] = Bounded(*map(fmean, zip(*readings, strict=True)))
    return MeasuredRun(" + ".join(part.file for part in parts), scenario, measured)


def observe(
    scenario: Scenario, logs: Sequence[Log], socket: int | None = None, window: slice | None = None
) -> Observation:
    """Measure one socket. `window` picks the samples, in place of the steady part."""
    warnings = [f"{log.name}: {warning}" for log in logs for warning in log.notes.warnings]
    if socket is None:
        socket = busy_socket(logs, lambda text: warnings.append(f"{text}; --socket picks another"))
    parts = []
    for log in logs:
        if not log.sockets:
            warnings.append(f"{log.name}: has no device hits or socket traffic, so it is not used")
            continue
        series = _chosen_samples(log, socket, window)
        warnings += (f"{log.name}: {doubt}" for doubt in _doubts(series, log))
        parts.append(_part(scenario, log, series))
    if not any(part.measured for part in parts):
        without_e = [log.name for log in logs if log.notes.lacks_hit_rows]
        raise InputError(
            f"{without_e[0]}: {NO_HIT_RATES}"
            if without_e
            else f"{', '.join(log.name for log in logs)}: no hit rate and no memory traffic on "
            f"socket {socket}; record `pcm-pcie -e 1 -csv=pcie.csv` or `pcm-memory` under load"
        )
    warnings += _disagreements(parts, scenario)
    return Observation(socket=socket, parts=tuple(parts), warnings=tuple(warnings))


def busy_socket(logs: Sequence[Log], warn: Warn) -> int:
    """By device traffic if any log has it: another tenant may make the most memory traffic."""
    logs = [log for log in logs if not log.notes.is_sum_of_sockets]
    every = [(number, series) for log in logs for number, series in log.sockets.items()]
    every = [(number, series) for number, series in every if series]
    with_devices = [(n, series) for n, series in every if np.nansum(series.traffic("pcie")) > 0]
    loads: dict[int, float] = {}
    for number, series in with_devices or every:
        # Writes are what DDIO allocates for, so a socket that is only read from comes second.
        writes = series.mean("pcie_write_bytes_per_s") or 0.0
        load = writes + float(np.nansum(series.load())) / len(series)
        loads[number] = max(load, loads.get(number, 0.0))
    ranked = sorted(loads, key=lambda number: -loads[number])
    if len(ranked) > 1 and loads[ranked[1]] > _SECOND_SOCKET_SHARE * loads[ranked[0]]:
        warn(f"sockets {ranked[0]} and {ranked[1]} are both busy; socket {ranked[0]} is used")
    return ranked[0] if ranked else 0


def _chosen_samples(log: Log, socket: int, window: slice | None) -> Series:
    series = log.sockets.get(0 if log.notes.is_sum_of_sockets else socket)
    if series is None:
        raise InputError(
            f"{log.name}: has no usable sample of socket {socket}, only of socket "
            f"{' and '.join(map(str, log.sockets))}; --socket picks one"
        )
    if window is None:
        return series.steady()
    wanted = range(log.samples)[window]
    chosen = [tick for tick in series.ticks if tick.position in wanted]
    if not chosen:
        raise InputError(
            f"{log.name}: --samples picks no usable one of its {log.samples:,} samples"
        )
    return Series(chosen)


def _doubts(series: Series, log: Log) -> Iterator[str]:
    rates = series.write_hit_rates()
    rates = rates[np.isfinite(rates)]
    if len(rates) > 1 and rates.std() > _UNSTEADY_POINTS:
        yield (
            f"the write hit rate is not steady: it runs from {rates.min():.0%} to "
            f"{rates.max():.0%}; --samples picks one phase"
        )
    if len(series) < min(3, log.samples):
        yield f"only {len(series)} of its {log.samples:,} samples are used; see --samples"


def _writes_no_full_line(scenario: Scenario) -> bool:
    return all(
        isinstance(each, Network) and each.packet_sizes[-1][0] < LINE_BYTES
        for each in scenario.workloads
    )


def _part(scenario: Scenario, log: Log, series: Series) -> LogPart:
    # The model's write hit rate is of full lines, or of the one partial line of tiny packets.
    writes = "partial_writes" if _writes_no_full_line(scenario) else "full_writes"
    totals = series.totals
    rates = {"pcie_write_hit": totals.hit_rate(writes), "pcie_read_hit": totals.hit_rate("reads")}
    if totals.transfers["partial_writes"].total:
        rates[ANY_WRITE_HIT] = totals.hit_rate("full_writes", "partial_writes")
    measured = {metric: Bounded(*rate) for metric, rate in rates.items() if rate}
    for metric in TRAFFIC_METRICS:
        if (mean := series.mean(metric)) is not None:
            measured[metric] = Bounded(mean, mean, mean)
    return LogPart(
        file=log.name,
        format=str(log.notes.format),
        samples=log.samples,
        used=len(series),
        first=series.ticks[0].position + 1,
        last=series.ticks[-1].position + 1,
        measured=measured,
        device_write_bytes_per_s=series.mean("pcie_write_bytes_per_s"),
        interval_assumed=log.notes.interval_assumed and log.notes.format == "pcm-pcie",
    )


def _disagreements(parts: Sequence[LogPart], scenario: Scenario) -> Iterator[str]:
    for metric, title in LABELS.items():
        values = [part.measured[metric].value for part in parts if metric in part.measured]
        if values and max(values) - min(values) > _UNSTEADY_POINTS * error_scale(scenario, metric):
            yield f"the logs disagree on {title}; are they of the same load and settings?"
