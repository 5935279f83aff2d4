"""What the plots share: a column's width, colours and markers, text, and saving."""

import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

from matplotlib import pyplot, rcParams
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path
from matplotlib.transforms import offset_copy

from dcamodel.base.errors import InputError
from dcamodel.base.files import StrPath, atomic_write

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
SKY, PURPLE, YELLOW, GREY = "#56B4E9", "#CC79A7", "#F0E442", "#888888"
SERIES = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, "black")
MARKERS = "os^Dv<>PXh*"
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
HATCHES = ("", "////", "....", "\\\\\\\\", "xxxx", "||||")

COLUMN_IN = 3.4
TITLE_PT, LABEL_PT, SMALL_PT = 8.5, 8.0, 7.0
_CHARACTER_EMS = 0.56  # the mean width of one
_LEGEND_HANDLE_IN = 0.32
_SCREEN_DPI, _SAVED_DPI = 170, 260

# Publishers refuse the default, Type 3. matplotlib reads this only while saving, so it is set
# for the process: the caller's own `savefig` needs it too.
_TRUETYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}
rcParams.update(_TRUETYPE)


def panels(rows: int, columns: int = 1, height_in: float = 2.8) -> list[Axes]:
    """A new figure of Axes that are each a column wide and `height_in` high."""
    figure = pyplot.figure(
        figsize=(COLUMN_IN * columns, height_in * rows), dpi=_SCREEN_DPI, layout="constrained"
    )
    return list(figure.subplots(rows, columns, squeeze=False).flat)


def axes_or_new(ax: Axes | None, height_in: float = 2.8) -> Axes:
    ax = ax or panels(1, height_in=height_in)[0]
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=SMALL_PT, length=2.5, pad=2)
    return ax


def size_in(ax: Axes) -> tuple[float, float]:
    """The width and height that `ax` may take, with its labels."""
    figure, cell = ax.figure, ax.get_subplotspec()
    box = figure.bbox if cell else ax.bbox
    rows, columns = cell.get_geometry()[:2] if cell else (1, 1)
    return box.width / figure.dpi / columns, box.height / figure.dpi / rows


def characters_in(length_in: float, size_pt: float = SMALL_PT) -> int:
    return max(8, int(length_in * 72 / (size_pt * _CHARACTER_EMS)))


def width_in(text: str, size_pt: float = SMALL_PT) -> float:
    with warnings.catch_warnings(action="ignore"):  # `save` warns of missing characters
        width_pt, _, _ = text_to_path.get_text_width_height_descent(
            text, FontProperties(size=size_pt), ismath=False
        )
    return width_pt / 72


def wrapped(text: str, length_in: float, size_pt: float = SMALL_PT) -> str:
    return literal(textwrap.fill(text, characters_in(length_in, size_pt)))


def name_axes(ax: Axes, title: str, x: str = "", y: str = "") -> None:
    """Set the title and the axes' labels, wrapped to fit."""
    across_in, height_in = size_in(ax)

    title = wrapped(title, 0.88 * across_in, TITLE_PT)
    ax.set_title(title, size=TITLE_PT, pad=4, wrap=True)
    ax.set_xlabel(wrapped(x, 0.85 * across_in, LABEL_PT), size=LABEL_PT, labelpad=2)
    ax.set_ylabel(wrapped(y, 0.6 * height_in, LABEL_PT), size=LABEL_PT, labelpad=2)


def legend_below(ax: Axes, handles: Sequence[Any] = (), title: str = "") -> None:
    """A legend under the x label, in as many columns as fit. Call it once the axes are named."""
    handles = handles or ax.get_legend_handles_labels()[0]
    if not handles:
        return
    widths = [width_in(str(handle.get_label())) + _LEGEND_HANDLE_IN for handle in handles]
    room = 0.95 * size_in(ax)[0]
    for rows in range(1, len(widths) + 1):
        if sum(max(widths[at : at + rows]) for at in range(0, len(widths), rows)) <= room:
            break
    drop_pt = 14 + 1.25 * LABEL_PT * len(ax.get_xlabel().splitlines())
    slanted = [width_in(tick.get_text()) for tick in ax.get_xticklabels() if tick.get_rotation()]
    drop_pt += 0.65 * 72 * max(slanted, default=0)
    figure = ax.get_figure(root=True)
    ax.legend(
        handles=handles,
        title=literal(title) or None,
        ncols=-(-len(handles) // rows),
        loc="upper right",  # so that a wide one spreads under the y labels
        bbox_to_anchor=(1, 0),
        bbox_transform=offset_copy(ax.transAxes, figure, y=-drop_pt, units="points"),
        frameon=False,
        fontsize=SMALL_PT,
        title_fontsize=SMALL_PT,
        borderpad=0,
        borderaxespad=0,
        columnspacing=0.9,
        handletextpad=0.4,
        labelspacing=0.25,
    )


def line_styles(points: int = 1) -> Iterator[dict[str, Any]]:
    """Endless styles that differ in dashes and markers too. Open markers leave others visible."""
    every = -(-points // 12)
    for colour, marker, dashes in zip(cycle(SERIES), cycle(MARKERS), cycle(DASHES)):
        marks = {"marker": marker, "ms": 4, "mfc": "none", "mew": 0.8, "markevery": every}
        yield {"color": colour, "ls": dashes, "lw": 1.2, **marks}


def bar_styles(colours: Sequence[str] = SERIES) -> Iterator[dict[str, Any]]:
    for colour, hatch in zip(cycle(colours), cycle(HATCHES)):
        yield {"facecolor": colour, "hatch": hatch, "edgecolor": "white", "lw": 0}


def ddio_off_patch(colour: str) -> Patch:
    label = "its device's DDIO is off"
    return Patch(facecolor=colour, edgecolor="white", hatch="////", label=label)


def literal(text: str) -> str:
    """A user's text, which matplotlib would read as mathematics between dollar signs."""
    return text.replace("$", r"\$")


def short(name: str, characters: int = 16) -> str:
    """A user's name, for a tick or a legend. Names often differ at the end, so the middle goes."""
    half = characters // 2
    return literal(name if len(name) <= characters else f"{name[:half]}…{name[1 - half :]}")


def save(ax: Axes, path: StrPath) -> None:
    """Write the figure that `ax` is in, whole or not at all, and close it."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in figure.canvas.get_supported_filetypes():
        raise InputError(f"{path}: name a .png, .svg or .pdf file")
    with (
        atomic_write(path) as file,
        pyplot.rc_context(_TRUETYPE),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", UserWarning)
        figure.savefig(file, format=kind, dpi=_SAVED_DPI)
    pyplot.close(figure)
    for message in dict.fromkeys(_in_short(str(each.message), path) for each in caught):
        warnings.warn(message, stacklevel=2)


def _in_short(message: str, path: StrPath) -> str:
    """matplotlib warns once for each character that its font lacks."""
    if re.match(r"Glyph \d+|Matplotlib currently does not support", message):
        return f"{path}: the font lacks some characters of a name, which show as boxes"
    return message
