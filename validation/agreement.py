"""One scenario in the model and in the simulator, and how the reports score many such."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dcamodel import Scenario, predict
from dcamodel.model.results.types import HIT_METRICS, TRAFFIC_METRICS
from validation.reporting import markdown_table
from validation.stored import simulated

UNSATURATED = (0.02, 0.98)
FEWEST_L2_MISSES = 0.01  # below this part of the references, llc_miss is mostly noise
SCORED = (*HIT_METRICS, "llc_miss")  # L2's misses are so easy that they would flatter a mean
CHOSEN = (
    "No constant was fitted to the simulator, but the forms and thresholds of the model's "
    "[corrections](../../docs/model.md) were chosen after seeing it on cases of these kinds."
)


class Rate(NamedTuple):
    workload: int
    name: str
    simulated: float
    modelled: float

    @property
    def points(self) -> float:
        return 100 * abs(self.simulated - self.modelled)


class Comparison(NamedTuple):
    seed: int
    scenario: Scenario
    rates: list[Rate]
    traffic_error: float  # as a part of the bytes that the devices and the cores access

    @property
    def worst(self) -> Rate:
        return max(self.rates, key=lambda rate: rate.points)


def compare(scenario: Scenario, seed: int, **options: Any) -> Comparison:
    """The model's `lru` figures, and the simulator's under LRU on the random layout."""
    found, prediction = simulated(scenario, seed=seed, runs=1, **options), predict(scenario)
    rates = [
        Rate(index, name, rate, getattr(prediction.workloads[index], name).lru)
        for index, own in enumerate(found["workloads"])
        for name, rate in own.items()
        if rate is not None and (name != "llc_miss" or own["l2_miss"] >= FEWEST_L2_MISSES)
    ]
    wrong_bytes_per_s = sum(
        abs(found[name] - getattr(prediction, name).lru) for name in TRAFFIC_METRICS
    )
    return Comparison(seed, scenario, rates, wrong_bytes_per_s / found["accessed_bytes_per_s"])


def errors(comparisons: Iterable[Comparison], names: Sequence[str] = SCORED) -> list[float]:
    return [rate.points for each in comparisons for rate in each.rates if rate.name in names]


def unsaturated(comparisons: Iterable[Comparison], names: Sequence[str] = SCORED) -> list[float]:
    """The errors, in points, of the rates that either side puts well between 0 and 100%."""
    least, most = UNSATURATED
    return [
        rate.points
        for each in comparisons
        for rate in each.rates
        if rate.name in names and not (max(rate[2:]) < least or min(rate[2:]) > most)
    ]


def summary(points: Sequence[float]) -> str:
    if not points:
        return "-"
    p95 = sorted(points)[math.ceil(0.95 * len(points)) - 1]
    return f"{statistics.mean(points):.1f} / {p95:.1f} / {max(points):.1f} (n = {len(points)})"


def describe(scenario: Scenario, index: int = 0) -> str:
    machine, workload = scenario.machine, scenario.to_dict()["workload"][index]
    keys = {"llc_sets": machine.llc_sets, "ddio_ways": machine.ddio_ways} | workload
    keys |= workload.get("queues", {}) | ({"sweeper": True} if machine.sweeper else {})
    hidden = ("name", "rate", "queues")
    listed = (f"{key} {_brief(value)}" for key, value in keys.items() if key not in hidden)
    return ", ".join([machine.preset, *listed])


def _brief(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{size}:{chance:.2f}" for size, chance in value.items())
    if isinstance(value, list) and len(set(value)) == 1:
        value = value[0]
    return f"{value:g}" if isinstance(value, float) else str(value)


def worst_table(comparisons: Iterable[Comparison], rows: int) -> str:
    """The cases with the largest errors, each by its worst rate."""
    ranked = sorted(comparisons, key=lambda each: each.worst.points, reverse=True)
    return markdown_table(
        ["Seed", "Rate", "Simulator", "Model", "Workload"],
        [
            [
                str(each.seed),
                f"`{each.worst.name}`",
                *(f"{rate:.1%}" for rate in each.worst[2:]),
                describe(each.scenario, each.worst.workload),
            ]
            for each in ranked[:rows]
        ],
    )
