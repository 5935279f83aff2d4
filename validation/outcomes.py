"""Replay advice on sweeps that others measured: start at a point, and see where it leads."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from dcamodel import Scenario

Point = dict[str, Any]  # `keys`, and what was measured with them
MEASURES = ("harm", "gain", "best")
_RATES = {"flat-out": "packets_per_s", "loss-free": "no_drop_packets_per_s"}
_MOST_STARTS = 10


class Sweep(NamedTuple):
    name: str
    kind: str  # "offered", "flat-out" or "loss-free"
    keys: list[str]
    points: list[Point]
    tables: dict[str, Any]

    @property
    def source(self) -> str:
        return self.name.partition("/")[0]

    @property
    def starts(self) -> list[Point]:
        return self.points[:: 1 + len(self.points) // _MOST_STARTS]

    def reading(self, point: Point) -> dict[str, Any]:
        """What the host's owner would have seen there, as the keys of `observed`."""
        if self.kind in _RATES:
            key = "throughput" if self.kind == "flat-out" else "loss_free"
            return {key: f"{point[_RATES[self.kind]]} pps"}
        times = {key: point.get(f"{key}_s") for key in ("latency", "p99")}
        return {"drop_rate": point["drop_rate"]} | {k: f"{s} s" for k, s in times.items() if s}

    def scenario_at(self, point: Point, blind: bool = False) -> Scenario:
        seen = {} if blind else {f"observed.{k}": v for k, v in self.reading(point).items()}
        return Scenario.from_dict(self.tables).replace(point["keys"]).replace(seen)

    def nearest(self, start: Point, keys: Mapping[str, Any]) -> Point:
        """The measured point nearest to a change, on a log scale. A tie goes to the change."""

        def distance(point: Point) -> tuple[float, bool]:
            ratios = (point["keys"][key] / keys.get(key, start["keys"][key]) for key in self.keys)
            return round(sum(abs(math.log(ratio)) for ratio in ratios), 2), point is start

        return min(self.points, key=distance)

    def is_better(self, point: Point, than: Point) -> bool:
        """By 3% of a rate; or by a point or half of the loss, and at least 1 in 100,000."""
        if self.kind in _RATES:
            return bool(point[_RATES[self.kind]] > 1.03 * than[_RATES[self.kind]])
        least = max(1e-5, min(0.01, than["drop_rate"] / 2))
        return bool(than["drop_rate"] - point["drop_rate"] > least)


def sweeps() -> list[Sweep]:
    """Those that measured loss or a rate. The file's others have latencies alone."""
    rows = json.loads((Path(__file__).parent / "data" / "outcomes.json").read_bytes())
    return [
        Sweep(row["name"], row["kind"], row["keys"], row["points"], row["scenario"])
        for row in rows
        if row["scored"]
    ]


def score(
    listed: Iterable[Sweep], follow: Callable[[Sweep, Point], Point]
) -> dict[str, dict[str, float]]:
    """Each measure by source, and for "all". Means are over sources, and then over sweeps."""
    shares: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for sweep in listed:
        found = defaultdict(list)
        for start in sweep.starts:
            end = follow(sweep, start)
            found["harm"].append(sweep.is_better(start, end))
            if any(sweep.is_better(point, start) for point in sweep.points):
                found["gain"].append(sweep.is_better(end, start))
                found["best"].append(not any(sweep.is_better(p, end) for p in sweep.points))
        for measure, outcomes in found.items():
            shares[sweep.source][measure].append(mean(outcomes))
    scores = {source: {m: mean(each) for m, each in own.items()} for source, own in shares.items()}
    known = {m: [own[m] for own in scores.values() if m in own] for m in MEASURES}
    return scores | {"all": {m: mean(each) for m, each in known.items() if each}}


def cells(scores: Mapping[str, float]) -> list[str]:
    return [f"{100 * scores[m]:.1f}" if m in scores else "-" for m in MEASURES]
