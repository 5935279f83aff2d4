"""Predicted against measured."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dcamodel.plots.style import GREY, MARKERS, SERIES, axes_or_new, legend_beside, literal
from dcamodel.spec.errors import InputError
from dcamodel.spec.figures import FIGURES, is_traffic


def predicted_against_measured(rows: Iterable[Mapping[str, Any]], ax: Axes | None = None) -> Axes:
    """Each estimate and its range against the measurement: hit rates, or traffic if there are none.

    `rows` are objects as `dcamodel validate --json` prints them: its `rows` for a table, or the
    whole object for traces.
    """
    rows = list(rows)
    scored = [
        (row.get("preset"), metric, score)
        for row in rows
        for metric in FIGURES
        if (score := row.get(metric)) and score["estimate"] is not None
    ]
    hits = [entry for entry in scored if not is_traffic(entry[1])]
    if not scored:
        raise InputError("there are no measurements to draw")
    scale, unit = (100, "hit rate (%)") if hits else (1e-9, "memory traffic (GB/s)")
    series = defaultdict(list)
    for preset, metric, score in hits or scored:
        name = f"{FIGURES[metric]}, {preset}" if preset else FIGURES[metric]
        series[name].append(
            [scale * score[part] for part in ("measured", "estimate", "low", "high")]
        )

    ax = axes_or_new(ax, height_in=4.8)
    for (name, points), colour, marker in zip(series.items(), cycle(SERIES), cycle(MARKERS)):
        measured, estimate, low, high = np.array(points).T
        ax.vlines(measured, low, high, color=colour, alpha=0.35)
        ax.plot(measured, estimate, marker, color=colour, ms=5, label=literal(name))
    top = 102 if hits else 1.05 * max(1e-3, *(np.max(points) for points in series.values()))
    ax.plot([0, top], [0, top], color=GREY, lw=1, zorder=0, label="exact")
    ax.set(xlim=(0, top), ylim=(0, top), aspect="equal")
    ax.set(xlabel=f"measured {unit}", ylabel=f"predicted {unit}, low to high")
    if any(row.get("fitted") for row in rows):
        ax.set_title("Includes the rows that the constants were fitted to", loc="left", fontsize=10)
    legend_beside(ax)
    return ax
