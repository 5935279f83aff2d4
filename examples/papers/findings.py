"""What the five scripts share: a result of ours beside the published one, and showing them."""

import argparse
import textwrap
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes

from dcamodel import Scenario, plots
from dcamodel.plots import style
from dcamodel.spec.scaling import scaled_down

CLOSE = (0.75, 1.33)  # our effect as a share of the published one, if it is to count as reproduced
INCOMPARABLE = "not comparable"


class Finding(NamedTuple):
    result: str
    published: str
    ours: str
    verdict: str  # "yes", INCOMPARABLE, or how it fails
    why: str  # it fails, if it does

    @property
    def reproduces(self) -> bool:
        return self.verdict.startswith("yes")

    def beyond_us(self) -> "Finding":
        """The same figures, where the paper's rests on something that no cache model has."""
        return self._replace(verdict=INCOMPARABLE)


class Study(NamedTuple):
    findings: list[Finding]
    picture: Axes


def shape(result: str, published: str, ours: str, holds: bool, why: str = "") -> Finding:
    """An ordering or a trend, for which the paper's text gives no figure."""
    return Finding(result, published, ours, "yes" if holds else "no", why)


def figure(result: str, unit: str, published: object, ours: object, why: str = "") -> Finding:
    """A figure or a range. The effect of a ratio (unit ×) is what it has above 1."""
    theirs, own = _ends(published), _ends(ours)
    nothing = 2 if unit == "×" else 0
    share = (sum(own) - nothing) / (sum(theirs) - nothing)
    gap = f"no: {share:.2f} times the published effect" if share > 0.005 else "no: no such effect"
    verdict = "yes" if CLOSE[0] <= share <= CLOSE[1] else gap
    digits = 2 if unit == "×" else 1
    texts = [
        " to ".join(dict.fromkeys(f"{end:z{form}}" for end in ends)) + unit
        for ends, form in ((theirs, "g"), (own, f".{digits}f"))
    ]
    return Finding(result, *texts, verdict, why)


def spanning(result: str, unit: str, published: float, ours: Iterable[float], why: str) -> Finding:
    """Ours is a range, over an input that the paper does not give. It must hold the figure."""
    least, most = _ends(ours)
    verdict = "yes, within our range" if least <= published <= most else "no: outside our range"
    return figure(result, unit, published, (least, most), why)._replace(verdict=verdict)


def _ends(values) -> tuple[float, float]:
    values = list(values) if isinstance(values, Iterable) else [values]
    return min(values), max(values)


def listed(values: Iterable[float], form: str = ".0%") -> str:
    return ", ".join(format(value, form) for value in values)


def falls(values: Iterable[float], slack: float = 0.0) -> bool:
    """Whether no value is above the one before by more than `slack`, and the last is lower."""
    values = list(values)
    return all(b <= a + slack for a, b in pairwise(values)) and values[-1] < values[0] - slack


def shrunk(scenario: Scenario, by: int) -> Scenario:
    """With caches, rings and working sets this many times smaller, which keeps the hit rates."""
    return scaled_down(scenario, by)[0]


def draw(ax: Axes, curves: Mapping[str, Mapping[float, float]], title: str, x: str, y: str) -> Axes:
    """Curves that are no sweep's, in the style of `dcamodel.plots`."""
    style.name_axes(style.axes_or_new(ax), title, x, y)
    for (name, points), look in zip(curves.items(), style.line_styles(), strict=False):
        ax.plot([f"{at:,}" for at in points], list(points.values()), label=name, **look)
    ax.set_ylim(bottom=min(0, ax.dataLim.y0))
    ax.grid(alpha=0.25)
    style.legend_below(ax)
    return ax


def main(study: Callable[[bool], Study], script: str, about: str) -> Study:
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--quick", action="store_true", help="smaller caches and shorter runs")
    findings, picture = study(parser.parse_args().quick)
    print(about)
    for finding in findings:
        print(f"{finding.result}\n  published: {finding.published}\n  ours:      {finding.ours}")
        verdict = finding.verdict if finding.reproduces else f"{finding.verdict}. {finding.why}"
        print(textwrap.fill(f"  reproduces? {verdict}", 100, subsequent_indent="    "))
    path = Path(script).with_suffix(".png").name
    plots.save(picture, path)
    print(f"\nDrew {path}.")
    return Study(findings, picture)
