"""What the plots share: colours, a fresh Axes, and saving."""

from pathlib import Path
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes

from dcamodel.spec.errors import InputError
from dcamodel.spec.files import StrPath, atomic_write

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
SKY, PURPLE, YELLOW, GREY = "#56B4E9", "#CC79A7", "#F0E442", "#888888"
SERIES = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)
MARKERS = "os^Dv"


def axes_or_new(ax: Axes | None, height_in: float = 4.2) -> Axes:
    if ax is None:
        _, ax = pyplot.subplots(figsize=(8, height_in), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend_beside(ax: Axes, **options: Any) -> None:
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9, **options)


def literal(text: str) -> str:
    """A user's text, which matplotlib would read as mathematics between dollar signs."""
    return text.replace("$", r"\$")


def save(ax: Axes, path: StrPath) -> None:
    """Write the figure that `ax` is in, whole or not at all, and close it."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in figure.canvas.get_supported_filetypes():
        raise InputError(f"{path}: name a .png, .svg or .pdf file")
    with atomic_write(path) as file:
        figure.savefig(file, format=kind, dpi=120)
    pyplot.close(figure)
