"""Where the lines are, and where the memory traffic comes from."""

import numpy as np
from matplotlib.axes import Axes

from dcamodel.base.errors import unknown
from dcamodel.model.results.chains import line_states
from dcamodel.model.results.types import Prediction
from dcamodel.plots import style
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory

_PLACES = {
    "DDIO": ("DDIO ways", style.BLUE),
    "Shared": ("Shared ways", style.SKY),
    "L3": ("CAT ways", style.GREEN),
    "L2": ("L2", style.YELLOW),
    "Memory": ("memory", style.VERMILION),
}
_ACCESSES = {"at_write": "device writes", "at_touch": "core touches", "at_read": "device reads"}
_CAUSES = {
    "consumed": ("write-backs after use", style.VERMILION),
    "premature": ("evicted before use", style.ORANGE),
    "working_set": ("working set", style.BLUE),
    "ddio_off": ("DDIO off", style.GREEN),
    "remote": ("another socket", style.SKY),
    "other": ("other", style.PURPLE),
}


def life_cycle(scenario: Scenario, ax: Axes | None = None, *, workload: str | None = None) -> Axes:
    """Where a buffer's lines are at each access of a lap; by default, the first I/O workload's."""
    states = line_states(scenario)
    names = list(dict.fromkeys(lines.workload for lines in states))
    name = workload or next(iter(names), None)
    if name is None or name not in names:
        raise unknown("workload with buffers", name, names)
    ax = style.axes_or_new(ax)
    bars = {}
    for touched in (True, False):
        group = [s for s in states if s.workload == name and (s.at_touch is not None) == touched]
        weights = [lines.uses_per_s for lines in group]
        for access, title in _ACCESSES.items():
            if group and getattr(group[0], access):
                found = [[getattr(lines, access)[place] for place in _PLACES] for lines in group]
                kind = "touched" if touched else "untouched"
                bars[f"{kind}:\n{title}"] = 100 * np.average(found, axis=0, weights=weights)
    style.name_axes(ax, f"One lap of {name}'s buffers", "where the access finds the line (%)")
    _stack(ax, bars, dict(_PLACES.values()))
    ax.set_xlim(0, 100)
    return ax


def traffic_by_source(prediction: Prediction, ax: Axes | None = None) -> Axes:
    """Each workload's estimated memory traffic, split by what causes it."""
    ax = style.axes_or_new(ax, height_in=1.3 + 0.25 * len(prediction.workloads))
    bars = {each.name: np.zeros(len(_CAUSES)) for each in prediction.workloads}
    for part in prediction.causes:
        bars[part.workload][list(_CAUSES).index(part.cause)] += part.bytes_per_s / 1e9
    style.name_axes(ax, "Memory traffic by cause", "memory traffic (GB/s)")
    _stack(ax, bars, dict(_CAUSES.values()))
    return ax


def _stack(ax: Axes, bars: dict[str, np.ndarray], colours: dict[str, str]) -> None:
    widths = np.array(list(bars.values()))
    starts = widths.cumsum(axis=1) - widths
    rows = range(len(bars))
    looks = style.bar_styles(list(colours.values()))
    for title, look, width, start in zip(colours, looks, widths.T, starts.T, strict=False):
        name = title if width.max() > 0.002 * widths.max() else "_too thin to see"
        ax.barh(rows, width, left=start, height=0.65, label=name, **look)
    ax.set_yticks(rows, [name if "\n" in name else style.short(name) for name in bars])
    ax.set_ylim(len(bars) - 0.4, -0.6)
    style.legend_below(ax)


def overview(scenario: Scenario, prediction: Prediction) -> Axes:
    """Both pictures in one figure, or the traffic alone if no buffer is in the real cache."""
    if scenario.machine.ideal_ddio or all(isinstance(each, Memory) for each in scenario.workloads):
        return traffic_by_source(prediction)
    upper, lower = style.panels(2, height_in=2.4)
    life_cycle(scenario, upper)
    return traffic_by_source(prediction, lower)
