"""Predicted loss and p99, against the timed simulator and against published tuning sweeps."""

import itertools
import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

from dcamodel import Scenario
from dcamodel.model.results.estimates import estimate_all
from validation import queue_cases
from validation.reporting import markdown_table, write_report

SEEDS = range(100, 116)
PACKETS = 300_000
LOADS = (0.5, 0.85, 1.15)
FIGURES = {"drop_rate": "Loss", "latency_s": "Mean latency", "p99_s": "p99"}
LEAST_LOSS = 1e-5
MOVED = 1.25


def factor(predicted: float, actual: float) -> float:
    return max(predicted / actual, actual / predicted)


def simulated_rows() -> list[list[str]]:
    factors = defaultdict(lambda: defaultdict(list))
    for seed in SEEDS:
        scenario = queue_cases.random_service(seed)
        most = queue_cases.model_rate(scenario, "utilisation", 1.0)
        cases = {f"{load:.0%} load": queue_cases.at_rate(scenario, load * most) for load in LOADS}
        flow = cases["50% load"].workloads[0]
        lap_s = flow.rx_ring * flow.cores / flow.packets_per_s
        stalls = {"service.stall": f"{1.5 * lap_s} s", "service.stall_every": f"{15 * lap_s} s"}
        cases["50% load, stalls of 1.5 rings"] = cases["50% load"].replace(stalls)
        for name, case in cases.items():
            model, run = queue_cases.worse_state(case), queue_cases.simulated(case, PACKETS)
            # Near saturation a small difference between the two caches decides the state.
            if abs(model.rx_packets - run.rx_queue) > flow.rx_ring / 2:
                name = "Any load, where only one side's ring stays full"
            factors[name]["p99_s"].append(factor(model.p99_s, run.p99_latency_s))
            if max(model.drop_rate, run.drop_fraction) > 1e-3:
                both = (max(LEAST_LOSS, each) for each in (model.drop_rate, run.drop_fraction))
                factors[name]["drop_rate"].append(factor(*both))
    return [
        [name, FIGURES[key], str(len(found)), f"{median(found):.2f}", f"{max(found):.2f}"]
        for name, by_figure in sorted(factors.items(), key=lambda item: item[0][0].isalpha())
        for key, found in by_figure.items()
    ]


def pairs(sweep: dict):
    """From each point's readings, each other point: (figure, at the start, predicted, measured)."""
    plain, points = Scenario.from_dict(sweep["scenario"]), sweep["points"]
    for start in points:
        seen = {key.removesuffix("_s"): start[key] for key in FIGURES if key in start}
        seen = {key: value if key == "drop_rate" else f"{value} s" for key, value in seen.items()}
        scenario = plain.replace(start["keys"]).replace(observed=seen)
        others = [point for point in points if point is not start]
        found = estimate_all([scenario.replace(point["keys"]) for point in others])
        for (point, estimate), key in itertools.product(zip(others, found, strict=True), FIGURES):
            known = key != "drop_rate" or estimate.drop_rate is not None
            if known and key in start and key in point:
                figures = (
                    start[key],
                    getattr(estimate.workloads[0].queue_states[-1], key),
                    point[key],
                )
                yield key, *(max(LEAST_LOSS * (key == "drop_rate"), each) for each in figures)


def published_rows() -> list[list[str]]:
    sweeps = json.loads((Path(__file__).parent / "data" / "outcomes.json").read_text("utf-8"))
    found = defaultdict(lambda: defaultdict(list))
    for sweep in (each for each in sweeps if each["kind"] == "offered" and each["scored"]):
        for key, before, predicted, measured in pairs(sweep):
            moved = factor(before, measured) > MOVED
            right = (predicted > before) == (measured > before) and factor(predicted, before) > 1.02
            scores = factor(predicted, measured), factor(before, measured), right
            found[key, moved][sweep["name"]].append(scores)
    rows = []
    for key, moved in itertools.product(FIGURES, (True, False)):
        by_sweep = [list(zip(*own, strict=True)) for own in found[key, moved].values()]
        model, unchanged = (median(median(own[n]) for own in by_sweep) for n in (0, 1))
        worst = max(median(own[0]) for own in by_sweep)
        direction = f"{fmean(fmean(own[2]) for own in by_sweep):.0%}" if moved else "-"
        rows.append(
            [FIGURES[key], "moved" if moved else "stayed", str(len(by_sweep))]
            + [f"{each:.2f}" for each in (model, worst, unchanged)]
            + [direction]
        )
    return rows


def main() -> None:
    simulated = markdown_table(["Case", "Figure", "Cases", "Median", "Worst"], simulated_rows())
    header = ["Figure", "It", "Sweeps", "Median", "Worst sweep", "If unchanged", "Right direction"]
    write_report(
        "loss_and_latency",
        f"""# Loss and latency

Written by `python -m validation.loss_and_latency`. Each error is a factor, the larger of the two
figures over the smaller, so 1 is exact. A loss under {LEAST_LOSS:g} counts as that much.

## Against the simulator

These figures are simulated. One term of the p99 law, for long batches, was chosen after seeing
them. There are {len(SEEDS)} seeded workloads with a given service, set up as in [the report on
queues](queues.md). Loss is scored where either side loses over 0.1%. The simulator's TX ring never
overflows, so that law is not checked here.

{simulated}

## Against published sweeps

These are the sweeps at a fixed load in `validation/data/outcomes.json`, which names their sources.
One point's loss and latency are given as `observed`, and every other point is predicted from
them. The priors were chosen with these sweeps in view, and none was left out. No reading here
includes `busy` or `peak_rx`. A loss that `predict` calls unknown is left out.

A figure *moved* if the two points differ by more than {MOVED - 1:.0%}. Errors are medians within a
sweep, and then over the sweeps. *If unchanged* is the error of predicting no change.

{markdown_table(header, published_rows())}
""",
    )


if __name__ == "__main__":
    main()
