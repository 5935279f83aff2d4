"""Curves: any metric against any scenario key, and latency against its percentile."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, NullLocator

from dcamodel.base.errors import InputError, unknown
from dcamodel.grids.table import Sweep, label
from dcamodel.model.results.types import HIT_METRICS, TRAFFIC_METRICS
from dcamodel.plots import style
from dcamodel.plots.quantities import key_quantity, metric_quantity
from dcamodel.sim.results import Latencies, Simulation
from dcamodel.spec.measurements import bundled_measurements
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network

_PARTS = ("estimate", "low", "high", "lru", "bip")
_MOST_CURVES = 12
_SIMILAR_BACKLOG_PACKETS = 64
_TOGETHER = {"%": "share of accesses", "GB/s": "memory traffic", "Mpps": "packet rate"}
_BOUNDS: dict[str, Any] = {"lru": (0, (1, 2)), "bip": (0, (6, 3))}
_MEASURED: dict[str, Any] = {"ms": 4.5, "mec": "black", "mew": 0.7, "ls": "", "zorder": 3}
_PERCENTILES = (0, 50, 90, 99, 99.9, 99.99, 99.999)
_FEWEST_PACKETS_BEYOND = 10  # of a percentile that is drawn
_LATENCY_POINTS = 120


def metric_curves(
    sweep: Sweep,
    ax: Axes | None = None,
    *,
    metrics: str | Sequence[str] = (),
    scenario: Scenario | None = None,
    measured: Mapping[Any, float] | None = None,
    bounds: bool = True,
) -> Axes:
    """Metrics of one unit against a sweep's first key, with their range and the LRU and BIP bounds.

    A second key gives one curve of the first metric for each of its values. Given the swept
    `scenario`, bundled measurements of it are added; `measured` adds your own, by the key's value.
    """
    if not 1 <= len(sweep.coords) <= 2:
        raise InputError("can draw a sweep of one or two keys; fix the others with sel()")
    key, *others = sweep.coords
    metrics = [metrics] if isinstance(metrics, str) else metrics or _usual_metrics(sweep)
    metrics = drawable_metrics(metrics, sweep.columns)
    metrics = [each for each in metrics if not np.isnan(_central(sweep, each)).all()] or metrics
    metrics = metrics[:1] if others else metrics
    values = list(sweep.coords[key])
    along, amounts = key_quantity(key, values, _is_network(scenario, key))
    x = np.array(amounts, dtype=float) if amounts else np.arange(len(values))
    shown = metric_quantity(metrics[0])
    if len(metrics) > 1:
        first, *rest = {metric.rpartition(".")[2] for metric in metrics}
        words = "hit rate" if set(metrics) <= set(HIT_METRICS) else _TOGETHER[shown.unit]
        shown = shown._replace(words=words) if rest else metric_quantity(first)

    ax = style.axes_or_new(ax)
    title = f"{shown.words[0].upper()}{shown.words[1:]} against {along.words}"
    style.name_axes(ax, title, str(along), str(shown))
    if amounts:
        _scale_x(ax, x)
    else:
        _name_ticks(ax, [label(value) for value in values])
    if others:
        _draw_family(ax, sweep, x, metrics[0], _is_network(scenario, others[0]))
    else:
        points: dict[str, list[tuple[float, float]]] = {metric: [] for metric in metrics}
        for value, figure in (measured or {}).items():
            if value not in values and not (amounts and isinstance(value, int | float)):
                raise unknown(f"measured {key}", value, map(label, values))
            at = x[values.index(value)] if value in values else value * along.scale
            points[metrics[0]].append((at, figure))
        for metric, value, figure in _bundled(scenario, key) if scenario and amounts else ():
            if metric in points and x.min() <= value * along.scale <= x.max():
                points[metric].append((value * along.scale, figure))
        _draw_metrics(ax, sweep, x, points, bounds)
    top = 103 if set(metrics) <= set(HIT_METRICS) else max(ax.get_ylim()[1], 0.01)
    ax.set_ylim(-0.03 * top, top)
    ax.grid(alpha=0.25)
    return ax


def _usual_metrics(sweep: Sweep) -> Sequence[str]:
    """The PCIe hit rates, or the traffic where no device is."""
    has_device = any(np.isfinite(_central(sweep, each)).any() for each in HIT_METRICS[:2])
    return HIT_METRICS[:2] if has_device else TRAFFIC_METRICS


def drawable_metrics(metrics: Sequence[str], columns: Sequence[str]) -> list[str]:
    """The metrics' own names, if a sweep with these columns can draw them on one axis."""

    def stem(column: str) -> str:
        name, _, part = column.rpartition("_")
        return name if part in _PARTS else column

    known = dict.fromkeys(map(stem, columns))
    names = []
    for metric in metrics:
        name = metric.strip().removesuffix("_estimate")
        # `llc_miss` alone is that of every workload.
        found = [each for each in known if each == name or each.rpartition(".")[2] == name.lower()]
        if not found:
            raise unknown("metric", metric, known)
        names += found
    if len({metric_quantity(name).unit for name in names}) != 1:
        raise InputError("give metrics of one unit, such as hit rates alone or traffic alone")
    return list(dict.fromkeys(names))


def _scale_x(ax: Axes, x: Any) -> None:
    """Few enough ticks to read, on a logarithmic axis if the values grow by multiples."""
    if x.min() > 0 and np.median(x) < (x.min() + x.max()) / 3:
        ax.set_xscale("log", base=2)
        ticks = np.unique(x)
        if len(ticks) > 12 or np.diff(np.log2(ticks)).min() < 0.5:
            ticks = 2 ** np.arange(np.ceil(np.log2(x.min())), np.log2(x.max()) + 1e-9)
        room = style.characters_in(0.8 * style.size_in(ax)[0]) // (len(f"{x.max():,g}") + 2)
        ticks = ticks[:: max(1, -(-len(ticks) // room))]
        ax.set_xticks(ticks, [f"{tick:,.7g}" for tick in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=not (x % 1).any(), steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter("{x:,.7g}")


def _name_ticks(ax: Axes, names: Sequence[str]) -> None:
    every = -(-len(names) // _MOST_CURVES)
    texts = [style.short(name.removeprefix("xeon-")) for name in names[::every]]
    fit = len(texts) * (max(map(len, texts)) + 1) <= style.characters_in(0.8 * style.size_in(ax)[0])
    slant: dict[str, Any] = {} if fit else {"rotation": 40, "ha": "right"}
    ax.set_xlim(-0.5, len(names) - 0.5)
    ax.set_xticks(range(0, len(names), every), texts, rotation_mode="anchor", **slant)


def _is_network(scenario: Scenario | None, key: str) -> bool:
    workloads = scenario.workloads if scenario else ()
    named = [each for each in workloads if key.startswith(f"{each.name}.")]
    return not workloads or any(isinstance(each, Network) for each in named or workloads)


def _central(sweep: Sweep, metric: str) -> Any:
    """The model's estimate, or a simulated sweep's figure, in the axis's unit."""
    column = metric if metric in sweep.columns else f"{metric}_estimate"
    return metric_quantity(metric).scale * sweep[column]


def _is_continuous(x: Any) -> bool:
    """Amounts are floats. Names, such as those of CPUs, are whole positions that no line joins."""
    return bool(x.dtype == float)


def _draw_curve(ax: Axes, sweep: Sweep, x: Any, metric: str, look: dict[str, Any]) -> list[Any]:
    """The curve and its range. Returns them both, or the curve alone if it has no range."""
    order, scale = np.argsort(x), metric_quantity(metric).scale
    look = look if _is_continuous(x) else look | {"ls": "", "markevery": 1}
    drawn: list[Any] = ax.plot(x[order], _central(sweep, metric)[order], **look)
    if f"{metric}_low" in sweep.columns:
        low, high = (scale * sweep[f"{metric}_{part}"][order] for part in ("low", "high"))
        if _is_continuous(x):
            ax.fill_between(x[order], low, high, color=look["color"], alpha=0.13, lw=0)
        else:
            ax.vlines(x, low, high, color=look["color"], alpha=0.2, lw=6)
        drawn.append(Patch(color=style.GREY, alpha=0.25, lw=0, label="range"))
    return drawn


def _draw_metrics(
    ax: Axes, sweep: Sweep, x: Any, points: Mapping[str, list[tuple[float, float]]], bounds: bool
) -> None:
    order, curves = np.argsort(x), []
    notes: dict[str, Any] = {}
    for (metric, pairs), look in zip(points.items(), style.line_styles(len(x)), strict=False):
        words, _, scale = metric_quantity(metric)
        curve, *ranges = _draw_curve(ax, sweep, x, metric, look | {"label": style.short(words, 32)})
        curves.append(curve)
        notes |= {each.get_label(): each for each in ranges}
        for policy, dashes in _BOUNDS.items():
            if bounds and _is_continuous(x) and f"{metric}_{policy}" in sweep.columns:
                ideal = scale * sweep[f"{metric}_{policy}"][order]
                ax.plot(x[order], ideal, ls=dashes, color=look["color"], lw=0.6)
                name = policy.upper()
                notes[name] = Line2D([], [], color="black", ls=dashes, lw=0.6, label=name)
        for at, figure in pairs:
            ax.plot(at, scale * figure, color=look["color"], marker=look["marker"], **_MEASURED)
    if any(points.values()):
        notes["measured"] = Line2D([], [], c=style.GREY, marker="o", label="measured", **_MEASURED)
    style.legend_below(ax, [*curves, *notes.values()])


def _draw_family(ax: Axes, sweep: Sweep, x: Any, metric: str, is_network: bool) -> None:
    """A curve for each value of the second key, or for as many as can be told apart."""
    _, (key, values) = sweep.coords.items()
    quantity, amounts = key_quantity(key, values, is_network)
    picks = np.unique(np.linspace(0, len(values) - 1, _MOST_CURVES).round().astype(int))
    curves = []
    for at, look in zip(picks, style.line_styles(len(x)), strict=False):
        name = f"{amounts[at]:,.7g}" if amounts else style.short(label(values[at]), 24)
        one = sweep.sel({key: values[at]})
        curves.append(_draw_curve(ax, one, x, metric, look | {"label": name})[0])
    thinned = f", {len(picks)} of {len(values):,} values" if len(picks) < len(values) else ""
    ranged = "; shaded: range" if f"{metric}_low" in sweep.columns else ""
    style.legend_below(ax, curves, f"{quantity}{thinned}{ranged}")


def _setup(scenario: Scenario) -> dict[str, Any] | None:
    """What must match for a measurement to belong on a scenario's curve."""
    workload = scenario.workloads[0]
    if len(scenario.workloads) > 1 or not isinstance(workload, Network):
        return None
    tables, core = scenario.to_dict(), workload.core_queues()[0]
    setup = tables["workload"][0] | tables["machine"]
    for unimportant in ("name", "rate", "queues", "device", "priority"):
        setup.pop(unimportant, None)
    backlog = (core.rx > workload.rx_ring / 2, (core.tx + core.swing) // _SIMILAR_BACKLOG_PACKETS)
    fixed = {"ddio_ways": scenario.machine.ddio_ways, "cores": workload.cores, "backlog": backlog}
    return dict(setup | fixed)


def _bundled(scenario: Scenario, key: str) -> Iterator[tuple[str, float, float]]:
    """(metric, the key's value, hit rate) of measurements that differ only in that key."""
    wanted, name = _setup(scenario), key.rpartition(".")[2]
    for row in bundled_measurements():
        setup = _setup(row.scenario) or {}
        value = setup.get(name)
        if wanted and isinstance(value, int) and setup == wanted | {name: value}:
            yield from ((metric, value, hit) for metric, hit in row.measured.items())


def latency_distributions(
    simulations: Simulation | Mapping[str, Simulation], ax: Axes | None = None
) -> Axes:
    """Latency at each percentile, for every workload with a `service`, in simulations by label.

    The percentiles are stretched so that the tail is as easy to read as the median.
    """
    curves = _by_label(simulations if isinstance(simulations, Mapping) else {"": simulations})
    if not curves:
        raise InputError("no packet was timed: give a network workload a service.cost")
    ax = style.axes_or_new(ax)
    style.name_axes(ax, "Simulated packet latency", "percentile of packets (%)", "latency (µs)")
    deepest = 1.0
    looks = style.line_styles(_LATENCY_POINTS)
    for (name, latencies), look in zip(curves.items(), looks, strict=False):
        nines = max(1.0, np.log10(sum(latencies.counts) / _FEWEST_PACKETS_BEYOND))
        x = np.linspace(0.01, nines, _LATENCY_POINTS)
        latency_us = [1e6 * (latencies.quantile_s(1 - 10**-each) or 0) for each in x]
        ax.plot(x, latency_us, label=style.short(name, 32), **look)
        deepest = max(deepest, nines)
    ax.set_xticks(-np.log10(1 - np.array(_PERCENTILES) / 100), [f"{p:g}" for p in _PERCENTILES])
    ax.set_xlim(0, deepest * 1.02)
    if ax.dataLim.y1 > 30 * ax.dataLim.y0:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.yaxis.set_major_formatter("{x:,g}")
        ax.yaxis.set_minor_formatter(NullFormatter())
    else:
        ax.set_ylim(bottom=0)
    ax.grid(alpha=0.25)
    style.legend_below(ax, ax.lines)
    return ax


def _by_label(simulations: Mapping[str, Simulation]) -> dict[str, Latencies]:
    curves = {}
    for title, simulation in simulations.items():
        timed = {w.name: w.timing.latencies for w in simulation.workloads if w.timing}
        for name, latencies in timed.items():
            if sum(latencies.counts):
                parts = [title, name] if len(timed) > 1 or not title else [title]
                curves[": ".join(filter(None, parts))] = latencies
    return curves
