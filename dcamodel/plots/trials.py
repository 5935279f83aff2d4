"""What the model expected of each trial, beside what the trial measured."""

import io
from collections.abc import Callable, Mapping, Sequence

from matplotlib import pyplot

from dcamodel.base.document import Picture
from dcamodel.plots import style

Row = tuple[str, float, float, float, float]  # a setting; low, estimate and high; and measured
Panel = tuple[Callable[[float], str], Sequence[Row]]  # how a value is written, and the trials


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
