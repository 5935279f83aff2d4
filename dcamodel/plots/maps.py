"""Maps: memory traffic by ring and ways, and a controller's ways over time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dcamodel.plots.style import GREY, SERIES, VERMILION, axes_or_new, literal
from dcamodel.spec.advice import Recommendation
from dcamodel.spec.errors import InputError
from dcamodel.spec.units import format_bytes_per_s, format_seconds

_MOST_STATE_LABELS = 50


def ring_map(recommendation: Recommendation, ax: Axes | None = None) -> Axes:
    """Cautious memory traffic for each ring and way count, with the budget's contour."""
    ax = axes_or_new(ax, height_in=4.6)
    options = recommendation.options
    ways = sorted({option.ddio_ways for option in options})
    firsts = options[:: len(ways)]
    traffic = np.reshape([recommendation.budgeted_bytes_per_s(o) for o in options], (-1, len(ways)))
    budget = recommendation.budget_bytes_per_s
    subject = "writes" if budget is None else "reads + writes"
    budget = (recommendation.write_budget_bytes_per_s or 0.0) if budget is None else budget

    image = ax.imshow(traffic / 1e9, cmap="cividis", origin="lower", aspect="auto", vmin=0)
    ax.figure.colorbar(image, ax=ax, label=f"cautious memory {subject} (GB/s)")
    for (row, column), value in np.ndenumerate(traffic):
        ink = "black" if value > 0.55 * traffic.max() else "white"
        ax.text(column, row, f"{value / 1e9:.1f}", ha="center", va="center", color=ink, fontsize=8)

    # The settings are discrete, so the contour runs along the cells' edges.
    within = traffic <= budget
    contour: dict[str, Any] = {"color": VERMILION, "lw": 3}
    for row, column in np.argwhere(within[1:] != within[:-1]):
        ax.plot([column - 0.5, column + 0.5], [row + 0.5] * 2, **contour)
    for row, column in np.argwhere(within[:, 1:] != within[:, :-1]):
        ax.plot([column + 0.5] * 2, [row - 0.5, row + 0.5], **contour)
    chosen: dict[str, Any] = {"marker": "o", "mfc": "none", "mec": SERIES[5], "mew": 2, "ls": ""}
    own_row = [option.rx_ring for option in firsts].index(recommendation.rx_ring)
    ax.plot(ways.index(recommendation.ddio_ways), own_row, ms=24, **chosen)
    verdict = "recommended" if recommendation.feasible else "best on offer"
    ax.legend(
        handles=[
            Line2D([], [], label=f"budget of {format_bytes_per_s(budget)}", **contour),
            Line2D([], [], label=f"{verdict} for your ring", ms=10, **chosen),
        ],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2,
        frameon=False,
    )
    rings = [
        f"{option.rx_ring} ({format_seconds(option.absorbed_stall_s or 0)})"
        if option.rx_ring
        else "-"
        for option in firsts
    ]
    ax.set_xticks(range(len(ways)), map(str, ways))
    ax.set_yticks(range(len(rings)), rings)
    ax.set(xlabel="DDIO ways", ylabel="RX ring in descriptors (stall absorbed)")
    return ax


def way_map(decisions: Iterable[Mapping[str, Any]], ax: Axes | None = None) -> Axes:
    """A band for DDIO and for each workload, showing which ways it held at each step.

    `decisions` are the lines of a `dcamodel run` log, each parsed from JSON.
    """
    steps = list(decisions)
    if not steps:
        raise InputError("there are no decisions to draw")
    llc_ways = steps[0]["plan"]["llc_ways"]
    names = [None, *dict.fromkeys(w["name"] for step in steps for w in step["plan"]["workloads"])]
    ax = axes_or_new(ax, height_in=1.4 + 0.85 * len(names))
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
    bands = range(len(names))
    ax.set_yticks([llc_ways / 2 - b * pitch for b in bands], [literal(n or "DDIO") for n in names])
    edges = ax.secondary_yaxis("right")
    edges.set_yticks(
        [way + 0.5 - band * pitch for band in bands for way in (0, llc_ways - 1)],
        [str(way) for _ in bands for way in (0, llc_ways - 1)],
        fontsize=7,
    )
    edges.set_ylabel("LLC way (bit of the mask)")
    ax.set(xlabel="step (one sample each)", xlim=(steps[0]["step"], ends[-1]))
    ax.set_ylim(-(len(names) - 1) * pitch - 1, llc_ways + 1)
    _label_states(ax, steps, ends[-1] - steps[0]["step"])
    if not all(w["ddio"] for step in steps for w in step["plan"]["workloads"]):
        off = Patch(
            facecolor=GREY, edgecolor="white", hatch="////", label="its device's DDIO is off"
        )
        ax.legend(handles=[off], loc="upper right", bbox_to_anchor=(1, -0.06), frameon=False)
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
    """Name each state where it begins. States too close to tell apart share a label."""
    labels: dict[int, list[str]] = {}
    last = -length
    for state, run in groupby(steps, key=itemgetter("state")):
        if (first := next(run)["step"]) - last >= length / _MOST_STATE_LABELS:
            last = first
        labels.setdefault(last, []).append(state)
    if all(len(states) <= 2 for states in labels.values()):
        ax.secondary_xaxis("top").set_xticks(
            [first + 0.5 for first in labels], map(", ".join, labels.values()), rotation=90, size=7
        )
