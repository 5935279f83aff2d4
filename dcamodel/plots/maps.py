"""Maps: memory traffic by ring and ways, and a controller's ways over time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from dcamodel.advice.result import Recommendation
from dcamodel.advice.telling.screen import format_cell, map_rows
from dcamodel.base.document import HasDict, as_dict
from dcamodel.base.errors import InputError
from dcamodel.base.units import format_bytes_per_s, format_seconds
from dcamodel.plots import style
from dcamodel.plots.style import GREY, SERIES, SMALL_PT, VERMILION

_STATE_LABELS_PER_IN = 5
_STRUCK: dict[str, Any] = {"fill": False, "hatch": "////", "edgecolor": GREY, "lw": 0}
_MARKS: dict[str, dict[str, Any]] = {
    "now": {"edgecolor": style.PURPLE, "lw": 1.6, "ls": (0, (2, 1))},
    "advised": {"edgecolor": style.SKY, "lw": 2},
}


def ring_map(recommendation: Recommendation, ax: Axes | None = None) -> Axes:
    """Cautious memory traffic for each ring and way count, laid out as the text and the page are.

    It marks the present and the advised setting, strikes out what is never advised, and draws the
    budget's contour.
    """
    ax = style.axes_or_new(ax, height_in=3.3)
    rows = map_rows(recommendation)
    rings, ways = [row[0].rx_ring for row in rows], [option.ddio_ways for option in rows[0]]
    traffic = np.array([[recommendation.budgeted_bytes_per_s(o) for o in row] for row in rows])
    of_writes = recommendation.is_about_writes
    title = f"Cautious memory {'writes' if of_writes else 'traffic'} (GB/s)"
    style.name_axes(ax, title, "DDIO ways (count)", "RX ring in descriptors (pause absorbed)")

    ax.imshow(traffic / 1e9, cmap="cividis", aspect="auto", vmin=0)
    every = -(-len(ways) // int(3.4 * style.size_in(ax)[0]))  # columns that have room for a figure
    for (row, column), value in np.ndenumerate(traffic):
        ink = "black" if value > 0.55 * traffic.max() else "white"
        text = "" if column % every else format_cell(value)
        ax.text(column, row, text, ha="center", va="center", color=ink, size=SMALL_PT)
        if not rows[row][column].is_advisable:
            ax.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, **_STRUCK))

    handles: list[Any] = []
    cells = {"now": recommendation.present_cell, "advised": recommendation.advised_cell}
    for label, cell in cells.items():
        if cell and cell[0] in rings and cell[1] in ways:
            corner = ways.index(cell[1]) - 0.44, rings.index(cell[0]) - 0.42
            look = {"fill": False, "zorder": 3, "label": label, **_MARKS[label]}
            handles.append(ax.add_patch(Rectangle(corner, 0.88, 0.84, **look)))
    if recommendation.has_budget:
        writes, both = recommendation.write_budget_bytes_per_s, recommendation.budget_bytes_per_s
        handles.append(_contour(ax, traffic, (writes if of_writes else both) or 0))
    if not all(option.is_advisable for row in rows for option in row):
        handles.append(Patch(label="loses more, or beyond a limit", **_STRUCK))
    style.legend_below(ax, handles)
    ax.set_xticks(range(0, len(ways), every), map(str, ways[::every]))
    absorbs = (format_seconds(row[0].absorbed_stall_s or 0) for row in rows)
    ticks = [f"{ring} ({time})" if ring else "-" for ring, time in zip(rings, absorbs, strict=True)]
    ax.set_yticks(range(len(rings)), ticks)
    return ax


def _contour(ax: Axes, traffic: np.ndarray, budget_bytes_per_s: float) -> Line2D:
    """The settings are discrete, so it runs along the cells' edges."""
    within = traffic <= budget_bytes_per_s
    look: dict[str, Any] = {"color": VERMILION, "lw": 2}
    for row, column in np.argwhere(within[1:] != within[:-1]):
        ax.plot([column - 0.5, column + 0.5], [row + 0.5] * 2, **look)
    for row, column in np.argwhere(within[:, 1:] != within[:, :-1]):
        ax.plot([column + 0.5] * 2, [row - 0.5, row + 0.5], **look)
    return Line2D([], [], label=f"budget of {format_bytes_per_s(budget_bytes_per_s)}", **look)


def way_map(decisions: Iterable[HasDict | Mapping[str, Any]], ax: Axes | None = None) -> Axes:
    """A band for DDIO and for each workload, showing which ways it held at each step.

    `decisions` are those of a result of `run` or `plan`, or the parsed lines of a log.
    """
    steps = [as_dict(each) for each in decisions]
    if not steps:
        raise InputError("there are no decisions to draw")
    llc_ways = steps[0]["plan"]["llc_ways"]
    names = [None, *dict.fromkeys(w["name"] for step in steps for w in step["plan"]["workloads"])]
    ax = style.axes_or_new(ax, height_in=1.5 + 0.38 * len(names))
    style.name_axes(ax, "Ways held at each step", "step (one sample each)")
    pitch = llc_ways + 2
    ends = [step["step"] for step in steps[1:]] + [steps[-1]["step"] + 1]
    for band, name in enumerate(names):
        base = -band * pitch
        ax.axhspan(base, base + llc_ways, color=GREY, alpha=0.12, lw=0)
        for (mask, ddio), spans in _spans_by_setting(steps, ends, name).items():
            lowest = base + max(0, (mask & -mask).bit_length() - 1)
            ax.broken_barh(
                spans,
                (lowest, mask.bit_count()),
                facecolor="black" if name is None else SERIES[(band - 1) % len(SERIES)],
                edgecolor="white",
                lw=0,
                hatch=None if ddio else "////",
                antialiased=False,
            )
    middles = llc_ways / 2 - pitch * np.arange(len(names))
    ax.set_yticks(middles, [style.short(name or "DDIO", 10) for name in names])
    last = steps[-1]["plan"]
    masks = {None: last["ddio_mask"]} | {w["name"]: w["cat_mask"] for w in last["workloads"]}
    edges = ax.secondary_yaxis("right")
    edges.set_yticks(ax.get_yticks(), [masks.get(name, "-") for name in names], size=SMALL_PT)
    edges.set_ylabel(f"last mask (ways 0 to {llc_ways - 1} upwards)", size=SMALL_PT)
    ax.set_xlim(steps[0]["step"], ends[-1])
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.set_ylim(-(len(names) - 1) * pitch - 1, llc_ways + 1)
    _label_states(ax, steps, ends[-1] - steps[0]["step"])
    if not all(w["ddio"] for step in steps for w in step["plan"]["workloads"]):
        style.legend_below(ax, [style.ddio_off_patch(GREY)])
    return ax


def _spans_by_setting(
    steps: Sequence[Mapping[str, Any]], ends: Sequence[int], name: str | None
) -> dict[tuple[int, bool], list[tuple[int, int]]]:
    """(first step, length) for each mask and DDIO switch of a workload, or of DDIO if None."""
    spans = defaultdict(list)
    for step, end in zip(steps, ends, strict=True):
        masks = {w["name"]: (w["cat_mask"], w["ddio"]) for w in step["plan"]["workloads"]}
        text, ddio = (masks | {None: (step["plan"]["ddio_mask"], True)}).get(name, ("0", True))
        spans[int(text, 16), ddio].append((step["step"], end - step["step"]))
    return spans


def _label_states(ax: Axes, steps: Sequence[Mapping[str, Any]], length: int) -> None:
    """Name each state where it begins. Of states too close to tell apart, the first is named."""
    labels: dict[int, list[str]] = {}
    last, most = -length, _STATE_LABELS_PER_IN * style.size_in(ax)[0]
    for state, run in groupby(steps, key=itemgetter("state")):
        if (first := next(run)["step"]) - last >= length / most:
            last = first
        labels.setdefault(last, []).append(state)
    texts = [style.short(states[0], 12) + "…" * (len(states) > 1) for states in labels.values()]
    top = ax.secondary_xaxis("top")
    top.set_xticks([first + 0.5 for first in labels], texts, rotation=90, size=SMALL_PT)
