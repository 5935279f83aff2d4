"""Hit rates against a scenario key."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dcamodel.grids.table import Sweep, label
from dcamodel.plots.style import GREY, SERIES, axes_or_new, legend_beside, literal
from dcamodel.spec.errors import InputError
from dcamodel.spec.keys import parse_choice
from dcamodel.spec.measurements import bundled_measurements
from dcamodel.spec.report import LABELS
from dcamodel.spec.results import HIT_METRICS
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workloads import Network

_UNITS = {
    "rx_ring": "descriptors",
    "pool_buffers": "buffers",
    "packet_bytes": "bytes",
    "block_bytes": "bytes",
    "stride_bytes": "bytes",
    "working_set": "bytes",
    "touch": "lines",
    **dict.fromkeys(("rx", "tx", "software", "recycle", "swing", "batch", "burst"), "packets"),
}
_MOST_TICKS = 12
_SIMILAR_BACKLOG_PACKETS = 64


def hit_rates(
    sweep: Sweep,
    ax: Axes | None = None,
    *,
    metrics: Sequence[str] = HIT_METRICS[:2],
    scenario: Scenario | None = None,
    measured: Mapping[Any, float] | None = None,
) -> Axes:
    """Hit rates against a sweep's first key, with their range and the LRU and BIP bounds.

    A second key gives one curve of the first metric for each of its values. Given the swept
    `scenario`, bundled measurements of it are added; `measured` adds your own, by the key's value.
    """
    if not 1 <= len(sweep.coords) <= 2:
        raise InputError("can draw a sweep of one or two keys; fix the others with sel()")
    metrics = [parse_choice(metric, HIT_METRICS) for metric in metrics]
    ax = axes_or_new(ax)
    key, *others = sweep.coords
    values = list(sweep.coords[key])
    numeric = all(
        isinstance(value, int | float) and not isinstance(value, bool) for value in values
    )
    x = np.array(values if numeric else range(len(values)), dtype=float)
    ax.set(ylim=(-2, 102), ylabel="hit rate (%)")
    if others:
        _draw_family(ax, sweep, x, metrics[0], others[0])
    else:
        points: dict[str, list[tuple[Any, float]]] = {metric: [] for metric in metrics}
        points[metrics[0]] += (measured or {}).items()
        for metric, value, hit in _bundled(scenario, key) if scenario and numeric else ():
            if metric in points and x.min() <= value <= x.max():
                points[metric].append((value, hit))
        for metric, pairs in points.items():
            points[metric] = [(at if numeric else values.index(at), hit) for at, hit in pairs]
        _draw_metrics(ax, sweep, x, points)

    if numeric and x.min() > 0 and np.median(x) < (x.min() + x.max()) / 3:
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter("{x:,.0f}")
    if not numeric or len(values) <= _MOST_TICKS:
        every = -(-len(values) // _MOST_TICKS)
        ax.set_xticks(x[::every], [literal(label(value)) for value in values[::every]])
    unit = numeric and _UNITS.get(key.rpartition(".")[2])
    ax.set_xlabel(literal(f"{key} ({unit})" if unit else key))
    ax.grid(alpha=0.25)
    return ax


def _central(sweep: Sweep, metric: str) -> Any:
    """The model's estimate, or a simulated sweep's figure, in per cent."""
    return 100 * sweep[metric if metric in sweep.columns else f"{metric}_estimate"]


def _draw_metrics(
    ax: Axes, sweep: Sweep, x: Any, points: Mapping[str, list[tuple[float, float]]]
) -> None:
    order = np.argsort(x)
    handles: list[Any] = []
    has_bounds = "pcie_write_hit_lru" in sweep.columns
    for (metric, pairs), colour in zip(points.items(), SERIES, strict=False):
        if np.isnan(central := _central(sweep, metric)).all():
            continue
        handles += ax.plot(x[order], central[order], color=colour, lw=2, label=LABELS[metric])
        if has_bounds:
            low, high, lru, bip = (
                100 * sweep[f"{metric}_{part}"][order] for part in ("low", "high", "lru", "bip")
            )
            ax.fill_between(x[order], low, high, color=colour, alpha=0.15, lw=0)
            ax.plot(x[order], lru, ":", x[order], bip, "--", color=colour, lw=1)
        for at, hit in pairs:
            ax.plot(at, 100 * hit, "o", color=colour, markeredgecolor="black", zorder=3)
    if has_bounds:
        handles += [
            Patch(color=GREY, alpha=0.25, label="low to high"),
            Line2D([], [], color=GREY, ls="--", lw=1, label="ideal BIP"),
            Line2D([], [], color=GREY, ls=":", lw=1, label="ideal LRU"),
        ]
    if any(points.values()):
        handles.append(Line2D([], [], color=GREY, marker="o", mec="black", ls="", label="measured"))
    legend_beside(ax, handles=handles)


def _draw_family(ax: Axes, sweep: Sweep, x: Any, metric: str, key: str) -> None:
    order, values = np.argsort(x), sweep.coords[key]
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(values)))
    every = -(-len(values) // _MOST_TICKS)
    for at, curve in enumerate(_central(sweep, metric)[order].T):
        name = None if at % every else literal(label(values[at]))
        ax.plot(x[order], curve, color=colours[at], label=name)
    ax.set_ylabel(f"{LABELS[metric]} (%)")
    legend_beside(ax, title=literal(key))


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
