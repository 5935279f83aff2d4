"""Distributions of packets' latencies."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from dcamodel.base.errors import InputError
from dcamodel.plots import style
from dcamodel.sim.results import Latencies, Simulation

_PERCENTILES = (0, 50, 90, 99, 99.9, 99.99, 99.999)
_FEWEST_PACKETS_BEYOND = 10  # of a percentile that is drawn
_POINTS = 120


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
    for (name, latencies), look in zip(curves.items(), style.line_styles(_POINTS), strict=False):
        nines = max(1.0, np.log10(sum(latencies.counts) / _FEWEST_PACKETS_BEYOND))
        x = np.linspace(0.01, nines, _POINTS)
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
    for label, simulation in simulations.items():
        timed = {w.name: w.timing.latencies for w in simulation.workloads if w.timing}
        for name, latencies in timed.items():
            if sum(latencies.counts):
                parts = [label, name] if len(timed) > 1 or not label else [label]
                curves[": ".join(filter(None, parts))] = latencies
    return curves
