"""Where the lines are, how their chains move them, and where the memory traffic comes from."""

from itertools import permutations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.bezier import BezierSegment
from matplotlib.colors import to_rgba
from matplotlib.patches import Ellipse, FancyArrowPatch
from matplotlib.path import Path

from dcamodel.base.errors import InputError, unknown
from dcamodel.model.results.chains import Chain, line_states
from dcamodel.model.results.types import Prediction
from dcamodel.plots import style
from dcamodel.plots.style import SMALL_PT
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

_MOST_STATES = 8  # that a column has room for
_LEAST_CHANCE = 0.0005
_NODE = np.array([0.39, 0.235])  # half its width and height, where the ring's radius is 1
_LABEL = np.array([0.15, 0.06])  # likewise
_BEND = 0.13
_LOOP_REACH = 0.62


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


def state_diagram(chain: Chain, ax: Axes | None = None) -> Axes:
    """One item of `chains`: each state with its stationary share, and each step with its chance."""
    if not isinstance(chain, Chain):
        raise InputError("can draw one chain, such as chains(scenario)[0]")
    shares, matrix = np.asarray(chain.stationary), np.asarray(chain.matrix)
    likeliest = np.argsort(-shares, kind="stable")[:_MOST_STATES]
    kept = _untangled(sorted(s for s in likeliest if shares[s] >= _LEAST_CHANCE), matrix)
    count = len(kept)
    angles = np.pi - (2 * np.arange(count) + (count > 2)) * np.pi / count
    radius = (0, 0, 0.55, 0.85, 0.95)[count] if count < 5 else 1.12
    outwards = np.column_stack([np.cos(angles), np.sin(angles)])
    centres = radius * outwards

    ax = style.axes_or_new(ax, height_in=2.0 if count < 3 else 2.8 if count < 5 else 3.7)
    hidden = len(shares) - count
    note = "In a state: its stationary share. On an arrow: its chance, if 0.001 or more."
    note += f" Rarer states left out: {hidden}." * bool(hidden)
    style.name_axes(ax, chain.title)
    ax.set_xlabel(style.wrapped(note, style.size_in(ax)[0]), size=SMALL_PT)
    ax.spines[:].set_visible(False)
    ax.set(xticks=[], yticks=[], aspect="equal")
    for centre, state in zip(centres, kept, strict=True):
        fill = to_rgba(style.SKY, 0.1 + 0.5 * shares[state] / shares.max())
        ax.add_patch(Ellipse(centre, *2 * _NODE, facecolor=fill, edgecolor="black", lw=0.6))
        words = chain.states[state].replace(": ", "\n").replace("_", " ")
        text = f"{style.literal(words)}\n{shares[state]:.1%}"
        ax.text(
            centre[0], centre[1], text, ha="center", va="center", size=SMALL_PT, linespacing=1.05
        )
    arrows = []
    for (old, new), chance in np.ndenumerate(matrix[np.ix_(kept, kept)]):
        if chance >= _LEAST_CHANCE:
            up = outwards[old] if count > 2 and abs(outwards[old, 1]) > 0.3 else np.array([0, 1.0])
            points = _loop(centres[old], up) if old == new else _arc(centres[old], centres[new])
            arrows.append((Path(points, [Path.MOVETO, *[Path.CURVE4] * 3]), chance))
    _draw_arrows(ax, arrows, centres)
    ax.autoscale_view()
    reach = max(1.5, *np.abs(ax.get_xlim()))
    ax.set_xlim(-reach, reach)
    return ax


def _untangled(states: list[int], matrix: Any) -> Any:
    """The order round the ring in which arrows are shortest."""
    orders = np.array([(states[0], *rest) for rest in permutations(states[1:])])
    places = np.arange(len(states))
    apart = np.abs(places[:, None] - places)
    lengths = np.minimum(apart, len(states) - apart)
    drawn = matrix[orders[:, :, None], orders[:, None, :]] >= _LEAST_CHANCE
    return orders[(drawn * lengths).sum(axis=(1, 2)).argmin()]


def _rim(centre: Any, towards: Any) -> Any:
    direction = towards - centre
    return centre + direction / np.linalg.norm(direction / _NODE)


def _arc(start: Any, end: Any) -> list[Any]:
    """A cubic curve's points. It bends left, so that the way back is another line."""
    span = end - start
    side = _BEND * np.array([-span[1], span[0]]) / max(1.0, float(np.linalg.norm(span)))
    middle = (start + end) / 2 + side
    first, last = _rim(start, middle), _rim(end, middle)
    return [first, (first + 2 * middle) / 3, (last + 2 * middle) / 3, last]


def _loop(centre: Any, outward: Any) -> list[Any]:
    across = 0.3 * np.array([-outward[1], outward[0]])
    left, right = (centre + _LOOP_REACH * outward + side for side in (across, -across))
    return [_rim(centre, left), left, right, _rim(centre, right)]


def _draw_arrows(ax: Axes, arrows: list[tuple[Path, float]], centres: Any) -> None:
    """Each label goes to the clearest spot of its arrow."""
    along = np.linspace(0.02, 0.98, 25)
    curves = [BezierSegment(path.vertices)(along) for path, _ in arrows]
    labels: list[Any] = []
    for at, (path, chance) in enumerate(arrows):
        look: dict[str, Any] = {"lw": 0.5 + 1.3 * chance, "color": "#333333", "mutation_scale": 8}
        ax.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", **look))
        spots, others = curves[at], [point for curve in np.delete(curves, at, 0) for point in curve]
        room = np.minimum.reduce(
            [
                _distances(spots, centres, _NODE + _LABEL),
                _distances(spots, labels, 2 * _LABEL),
                0.6 + 0.4 * _distances(spots, others, _LABEL),
                1.2 - 0.1 * np.abs(along - 0.5),
            ]
        )
        x, y = spot = spots[room.argmax()]
        labels.append(spot)
        ax.update_datalim([spot - _LABEL, spot + _LABEL])
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.4}
        text = f"{chance:.3f}".rstrip("0").rstrip(".")
        ax.text(x, y, text, ha="center", va="center", size=SMALL_PT, bbox=backing)


def _distances(spots: Any, obstacles: Any, clearance: Any) -> Any:
    """From each spot to the nearest obstacle, where 1 is just clear of it."""
    offsets = (spots[:, None] - np.reshape(obstacles, (-1, 2))) / clearance
    return np.linalg.norm(offsets, axis=2).min(axis=1, initial=np.inf)
