"""Throughput and advice against published tuning experiments. With --fit, only the constants."""

import itertools
import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import dcamodel
from dcamodel import Scenario
from dcamodel.base.units import parse_bytes
from dcamodel.model import queues
from dcamodel.model.results import throughput
from dcamodel.model.results.estimates import estimate_all
from dcamodel.spec.machine import dram
from validation.reporting import markdown_table, write_report

QUEUEINGS = (0.5, 1, 2, 3, 5, 8)
POWERS = (1, 2, 3)  # higher ones fit as well, but leave no queueing at moderate loads
TARGETS = {"cores": 0.15, "rx_ring": 0.035, "ddio_ways": 0.035}  # which weigh the curves
PAUSES_S = np.arange(30, 101, 5) * 1e-6
AT_LINE_RATE = 0.97  # of the offered rate; such a point says only that the cores kept up
TOLERANCE = 0.03


class Experiment(NamedTuple):
    case: str
    scenario: Scenario
    key: str
    values: list[Any]
    row: dict[str, Any]

    @property
    def rates(self) -> list[float]:
        return self.row.get("packets_per_s") or self.row.get("no_drop_packets_per_s") or []

    @property
    def own_point(self) -> int:
        """The setting that the experiment started from."""
        present = getattr(self.scenario.workloads[0], self.key, self.scenario.machine.ddio_ways)
        return self.values.index(present)

    def at(self, value: Any) -> Scenario:
        return self.scenario.replace({self.key: value})

    def calibration_points(self) -> list[int]:
        """Where the host was flat out; for a loss-free curve, its best point."""
        if "packets_per_s" not in self.row:
            return [int(np.argmax(self.rates))]
        line_rate = AT_LINE_RATE * self.scenario.workloads[0].packets_per_s
        return [point for point, rate in enumerate(self.rates) if rate < line_rate]

    def calibrated(self, point: int) -> list[Scenario]:
        report = dcamodel.calibrate(self.at(self.values[point]), throughput=self.rates[point])
        return [report.calibration.apply(self.at(value)) for value in self.values]


def experiments() -> list[Experiment]:
    rows = json.loads((Path(__file__).parent / "data" / "decisions.json").read_text("utf-8"))
    return [
        Experiment(row["case"], Scenario.from_dict(row["scenario"]), row["key"], row["values"], row)
        for row in rows
    ]


def error(predicted: Sequence[float], measured: Sequence[float], point: int) -> float:
    """Over the points other than the calibrated one."""
    return float(np.delete(np.abs(np.divide(predicted, measured) - 1), point).mean())


def curve_errors(curve: Experiment) -> dict[int, float]:
    """As a user would get them: for each point that could be calibrated on."""
    errors = {}
    for point in curve.calibration_points():
        scenarios = curve.calibrated(point)
        if "packets_per_s" in curve.row:
            rates = [each.workloads[0].work_per_s for each in estimate_all(scenarios)]
        else:
            rates = [own[0].no_drop_packets_per_s for own in throughput.capacities(scenarios)]
        errors[point] = error(rates, curve.rates, point)
    return errors


def queueing_errors(curves: Sequence[Experiment]) -> dict[Any, list[float]]:
    """For each pair of constants: half the error from the own point, half that from any.

    Flat out the rings are full, so each packet's misses and bytes need solving only once.
    """
    table: dict[Any, list[float]] = {pair: [] for pair in itertools.product(QUEUEINGS, POWERS)}
    for curve in curves:
        served = [curve.at(value).replace({"service.cost": "500 ns"}) for value in curve.values]
        solved = estimate_all([throughput.flat_out(each, 0) for each in served])
        flows = [each.workloads[0] for each in solved]
        per_packet = np.array([[f.llc_misses_per_s, f.memory_bytes_per_s] for f in flows]).T
        per_packet /= [flow.work_per_s for flow in flows]
        for (queueing, power), errors in table.items():
            with mock.patch.multiple(dram, QUEUEING=queueing, QUEUEING_POWER=power):
                rates = _rates_by_calibration(curve, served, *per_packet)
            by_point = [error(row, curve.rates, point) for point, row in enumerate(rates)]
            anywhere = fmean(by_point[point] for point in curve.calibration_points())
            errors.append((anywhere + by_point[curve.own_point]) / 2)
    return table


def _rates_by_calibration(
    curve: Experiment, served: Sequence[Scenario], misses: np.ndarray, traffic_bytes: np.ndarray
) -> np.ndarray:
    flow, cores = served[0].workloads[0], np.array([each.workloads[0].cores for each in served])

    def waits_s(rates: np.ndarray) -> np.ndarray:
        penalty_s = queues.miss_penalty_s(served[0].machine, rates * traffic_bytes)
        return misses * penalty_s / flow.service.miss_overlap

    measured = np.array(curve.rates, dtype=float)
    costs_s = np.maximum(0.0, cores / measured - waits_s(measured))[:, None]
    low, high = np.zeros((len(cores),) * 2), np.full((len(cores),) * 2, flow.packets_per_s)
    for _ in range(16):
        middle = (low + high) / 2
        keeps_up = middle * (costs_s + waits_s(middle)) < cores
        low, high = np.where(keeps_up, middle, low), np.where(keeps_up, high, middle)
    return low


def pause_errors(curves: Sequence[Experiment]) -> dict[Any, list[float]]:
    table: dict[Any, list[float]] = {f"{1e6 * pause_s:.0f} µs": [] for pause_s in PAUSES_S}
    for curve in curves:
        (point,) = curve.calibration_points()
        scenarios = curve.calibrated(point)
        most = [own[0].max_packets_per_s for own in throughput.capacities(scenarios)]
        for errors, pause_s in zip(table.values(), PAUSES_S, strict=True):
            rates = [
                throughput.no_drop_packets_per_s(each.workloads[0], np.array(limit), pause_s)
                for each, limit in zip(scenarios, most, strict=True)
            ]
            errors.append(error(rates, curve.rates, point))
    return table


def left_out(curves: Sequence[Experiment], table: dict[Any, list[float]]) -> dict[str, list[str]]:
    """Each curve's error under the constants that suit the others best."""

    def badness(errors: Sequence[float], without: int | None) -> float:
        """That of the kind of curve whose mean error is furthest from its target."""
        by_target = defaultdict(list)
        for number, curve in enumerate(curves):
            if number != without:
                by_target[TARGETS[curve.key]].append(errors[number])
        return max(fmean(own) / target for target, own in by_target.items())

    def best(without: int | None) -> Any:
        return min(table, key=lambda constants: badness(table[constants], without))

    print(f"Best for all: {best(None)}, with errors of {np.round(table[best(None)], 3)}")
    return {c.case: [f"{table[best(n)][n]:.1%}", str(best(n))] for n, c in enumerate(curves)}


def figures_of(experiment: Experiment) -> list[float] | None:
    """What the experiment's question is about, at each value: higher is better."""
    curves = experiment.row.get("other_curves", {})
    if experiment.rates:
        return experiment.rates
    if "write_share" in curves:  # throughput, among the blocks that leak under 15%
        pairs = zip(curves["storage_mb_per_s"], curves["write_share"], strict=True)
        return [rate * (share < 0.15) for rate, share in pairs]
    return [1 / figure for figure in next(iter(curves.values()))] if curves else None


def changes_for(scenario: Scenario, knob: str) -> Sequence[Any]:
    """A block size belongs to the initiator, so it has to be asked for."""
    return dcamodel.recommend(scenario, only=[knob] if knob == "block_bytes" else ()).changes


def advised(experiment: Experiment, scenario: Scenario) -> tuple[Any, str]:
    """The key's value in the first change that turns it, or else as it is; and the first change."""
    owner, _, knob = experiment.key.rpartition(".")
    own = next((each for each in scenario.workloads if each.name == owner), scenario.workloads[0])
    present = getattr(scenario.machine if knob == "ddio_ways" else own, knob)
    names = (knob, experiment.key)
    changes = changes_for(scenario, knob)
    values = (change.keys[name] for change in changes for name in names if name in change.keys)
    return next(values, present), changes[0].title if changes else "nothing"


def nearest(experiment: Experiment, value: Any) -> int:
    def number(each: Any) -> float:
        if isinstance(each, str):
            return int(each, 16) if each.startswith("0x") else parse_bytes(each, 0, 1 << 40)
        return float(each)

    distances = [
        abs(np.log1p(number(each)) - np.log1p(number(value))) for each in experiment.values
    ]
    return int(np.argmin(distances))


def decision_rows(experiment: Experiment) -> list[list[str]]:
    """With a calibration at the own point, and without."""
    rows = []
    for calibrate in (True, False):
        scenario = experiment.scenario
        if calibrate and experiment.rates:
            scenario = experiment.calibrated(experiment.own_point)[experiment.own_point]
        value, first = advised(experiment, scenario)
        point, figures = nearest(experiment, value), figures_of(experiment)
        measured = experiment.values[point]
        short = (
            1 - figures[point] / max(figures) if figures else measured != experiment.row["answer"]
        )
        shown = f"{value:#05x}" if "mask" in experiment.key and isinstance(value, int) else value
        outcome = "hit" if short <= TOLERANCE else "**miss**"
        if "mask" in experiment.key and shown != measured:  # masks have no nearest
            rows.append([experiment.case, shown, "-", "not measured", "**miss**", first])
            continue
        rows.append([experiment.case, str(shown), str(measured), f"{short:.1%}", outcome, first])
    return rows


def main() -> None:
    every = experiments()
    loaded = [each for each in every if "packets_per_s" in each.row]
    loss_free = [each for each in every if "no_drop_packets_per_s" in each.row]
    crossed = left_out(loss_free, pause_errors(loss_free))
    crossed |= left_out(loaded, queueing_errors(loaded))
    if "--fit" in sys.argv:
        return
    decisions, by_curve = map(decision_rows, every), map(curve_errors, [*loaded, *loss_free])
    rows = []
    for curve, errors in zip([*loaded, *loss_free], by_curve, strict=True):
        own = errors.get(curve.own_point, max(errors.values()))
        figures = (f"{e:.1%}" for e in (own, fmean(errors.values()), max(errors.values())))
        rows.append([curve.case, str(len(errors)), *figures, *crossed[curve.case]])
    header = ["Experiment", "Points", "Own point", "Mean", "Worst", "Left out", "With constants"]
    parts = [_INTRODUCTION, markdown_table(header, rows)]
    titles = ("Calibrated where a rate was measured", "With no calibration")
    for title, rows in zip(titles, zip(*decisions, strict=True), strict=True):
        hits = sum(row[4] == "hit" for row in rows)
        header = [
            "Experiment",
            "Advised",
            "Nearest measured",
            "Short of the best",
            "",
            "First of all",
        ]
        parts += [f"## {title}: {hits} of {len(rows)} decisions", markdown_table(header, rows)]
    write_report("throughput", "\n\n".join([*parts, _sources(every)]) + "\n")


def _sources(every: Sequence[Experiment]) -> str:
    lines = (f"- `{each.case}`: {each.row['source']}" for each in every)
    return "\n".join(["## Sources", "", *lines])


_INTRODUCTION = """# Throughput and decisions

Written by `python -m validation.throughput`. The measurements are published ones, read from the
figures below into `validation/data/decisions.json`; `docs/reference/throughput.md` has the method.

Each curve is calibrated on each of its usable *points* in turn, and scored on its other points
with the shipped constants, which were fitted to these curves. *Left out* uses the constants that
suit the other curves best: (queueing, power), or the pause. It averages *own point* and *mean*."""

if __name__ == "__main__":
    main()
