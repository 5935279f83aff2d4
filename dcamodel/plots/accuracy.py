"""Predicted against measured."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from dcamodel.base.document import HasDict, Picture
from dcamodel.base.errors import InputError
from dcamodel.plots import style
from dcamodel.spec.figures import FIGURES, is_traffic

Row = tuple[str, float, float, float, float]  # a setting; low, estimate and high; and measured
Panel = tuple[Callable[[float], str], Sequence[Row]]  # how a value is written, and the trials


def predicted_against_measured(
    rows: HasDict | Iterable[Mapping[str, Any]], ax: Axes | None = None
) -> Axes:
    """Each estimate and its range against the measurement: hit rates, or traffic if there are none.

    `rows` is a result of `validate`, or objects as its JSON has them: `rows` for a table, and the
    whole object for traces.
    """
    document = rows.to_dict() if isinstance(rows, HasDict) else {"rows": list(rows)}
    rows = document.get("rows", [document])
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

    ax = style.axes_or_new(ax, height_in=3.2 + 0.13 * len(series))
    for (name, points), look in zip(series.items(), style.line_styles(), strict=False):
        measured, estimate, low, high = np.array(points).T
        look["ls"] = ""
        ax.vlines(measured, low, high, color=look["color"], alpha=0.35, lw=0.8)
        ax.plot(measured, estimate, label=style.literal(name), **look)
    top = 102 if hits else 1.05 * max(1e-3, *(np.max(points) for points in series.values()))
    ax.plot([0, top], [0, top], color=style.GREY, lw=0.8, zorder=0, label="exact")
    ax.set(xlim=(0, top), ylim=(0, top))
    fitted = " (has fitted rows)" if any(row.get("fitted") for row in rows) else ""
    title = f"Predicted against measured{fitted}"
    style.name_axes(ax, title, f"measured {unit}", f"predicted {unit}, low to high")
    style.legend_below(ax)
    return ax


def _ticks(text: Callable[[float], str]) -> Callable[[float, float], str]:
    return lambda value, _: text(value) if value >= 0 else ""


def trials_picture(figures: Mapping[str, Panel]) -> Picture:
    """A panel for each figure's title, with a row for each trial."""
    height_in = 1.0 + 0.35 * max(len(rows) for _, rows in figures.values())
    panels = style.panels(len(figures), height_in=height_in)
    for ax, (title, (text, rows)) in zip(panels, figures.items(), strict=True):
        names, low, estimate, high, measured = zip(*rows, strict=True)
        places, (model, host, *_) = range(len(rows)), style.SERIES
        style.axes_or_new(ax)
        ax.hlines(places, low, high, color=model, alpha=0.35, lw=4)
        ax.plot(estimate, places, "|", color=model, ms=12, label="predicted, with its range")
        ax.plot(measured, places, "o", color=host, label="measured")
        ax.set_yticks(places, [style.literal(name.replace(", ", "\n")) for name in names])
        ax.set_ylim(len(rows) - 0.5, -0.5)
        ax.locator_params("x", nbins=4)
        ax.xaxis.set_major_formatter(_ticks(text))
        style.name_axes(ax, "", title)
    style.legend_below(ax)
    figure, png = ax.get_figure(root=True), io.BytesIO()
    assert figure is not None
    figure.savefig(png, format="png", dpi=200)
    pyplot.close(figure)
    return Picture(png.getvalue(), "Each trial's measurement, beside its prediction")
