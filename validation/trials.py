"""How many trials does `tune` need, on published sweeps and on simulated hosts?

Run as `python -m validation.trials`. Writes `validation/reports/trials.md`.
"""

import itertools
import math
import random
import time
from collections.abc import Callable
from unittest import mock

import numpy as np

from dcamodel import Scenario, simulate, tune
from dcamodel.compare import outcomes
from validation.outcomes import Point, Sweep, cells, score, sweeps
from validation.reporting import markdown_table, write_report

GRID = {
    "rx_ring": [128, 256, 512, 1024, 2048, 4096],
    "tx_ring": [256, 2048],
    "ddio_ways": [2, 6],
}
COUNTS = (1, 2, 3, 5)
NOISE = 0.1  # of the packets lost, as a standard deviation, and never over half a point
# What the user knows of each simulated host, and the keys that are hidden from the search.
HOSTS = {
    "pauses": ({"cores": 4}, {"service.cost": "250 ns", "service.stall": "600 us"}),
    "short pauses, hot core": (
        {"cores": 4},
        {"service.cost": "150 ns", "service.stall": "80 us", "core_shares": [4, 1, 1, 1]},
    ),
    "overload": ({"cores": 8, "touch": "all"}, {"service.cost": "975 ns"}),
    "overload, TX backlog": (
        {"cores": 6, "touch": "all"},
        {"service.cost": "725 ns", "queues.tx": 250},
    ),
    "both": ({"cores": 8, "touch": "all"}, {"service.cost": "820 ns", "service.stall": "300 us"}),
    "bursts": (
        {"cores": 4, "touch": "all"},
        {"service.cost": "330 ns", "service.arrivals": "bursts", "service.burst": 200},
    ),
}
STALL_EVERY, SIMULATED_S = "4 ms", 0.008

Search = Callable[[Sweep, Point, Callable[[dict], Point], int], list[Point]]
choosing_s = [0.0]


def choices(sweep: Sweep) -> dict[str, list[int]]:
    return {key: sorted({point["keys"][key] for point in sweep.points}) for key in sweep.keys}


def with_model(
    sweep: Sweep, start: Point, measure: Callable[[dict], Point], trials: int
) -> list[Point]:
    """The best point after each trial."""
    ends, since_s = [start], time.process_time()

    def trial(keys: dict) -> dict:
        nonlocal since_s
        choosing_s.append(time.process_time() - since_s)
        since_s = time.process_time()
        return sweep.reading(measure(keys))

    scenario = sweep.scenario_at(measure(start["keys"]))
    tune(
        scenario,
        trial,
        choices(sweep),
        trials,
        progress=lambda so_far: ends.append(sweep.nearest(start, so_far.best)),
    )
    return ends


def without_model(*arguments: object) -> list[Point]:
    """The same search, with flat curves in place of the model's."""

    def flat(scenario: Scenario, index: int, trials: object, settings: list) -> dict:
        return {outcomes.MEMORY: np.zeros((1, len(settings)))}

    with mock.patch.object(outcomes, "forecast", flat):
        return with_model(*arguments)


def neighbours(
    sweep: Sweep, start: Point, measure: Callable[[dict], Point], trials: int
) -> list[Point]:
    """Try an untried point nearest to the best so far, as one would by hand."""
    ends, best, left = [start], measure(start["keys"]), [p for p in sweep.points if p is not start]
    random.Random(0).shuffle(left)
    for _ in range(min(trials, len(left))):
        here = ends[-1]["keys"]
        point = min(
            left, key=lambda p: sum(abs(math.log(p["keys"][k] / here[k])) for k in sweep.keys)
        )
        left.remove(point)
        if won := sweep.is_better(seen := measure(point["keys"]), best):
            best = seen
        ends.append(point if won else ends[-1])
    return ends


SEARCHES = {"`tune`": with_model, "`tune`, with no model": without_model, "Neighbours": neighbours}


def follower(search: Search, trials: int, noise: float) -> Callable[[int], Callable]:
    """Each start is searched once, and can then be scored after any number of trials."""
    found = {}

    def follow(sweep: Sweep, start: Point, count: int) -> Point:
        if (name := f"{sweep.name}{start['keys']}") not in found:
            scatter = random.Random(name)

            def measure(keys: dict) -> Point:
                point = dict(sweep.nearest(start, keys))
                if noise:
                    lost = point["drop_rate"]
                    point["drop_rate"] = max(0, scatter.gauss(lost, min(0.005, noise * lost)))
                return point

            found[name] = search(sweep, start, measure, trials)
        return found[name][min(count, len(found[name]) - 1)]

    return lambda count: lambda sweep, start: follow(sweep, start, count)


def simulated(name: str) -> Sweep:
    known, hidden = HOSTS[name]
    hidden = hidden | ({"service.stall_every": STALL_EVERY} if "service.stall" in hidden else {})
    host = Scenario.build("6140", rx_ring=1024, packet_bytes=1500, rate="8 Mpps", **known)
    points = []
    for values in itertools.product(*GRID.values()):
        keys = dict(zip(GRID, values, strict=True))
        run = simulate(
            host.replace(hidden | keys),
            policy="xeon",
            seconds=SIMULATED_S,
            runs=1,
            warmup_laps=3,
            seed=1,
        )
        points.append({"keys": keys, "drop_rate": run.workloads[0].timing.drop_fraction})
    return Sweep(name, "offered", list(GRID), points, host.to_dict())


def main() -> None:
    published = [sweep for sweep in sweeps() if len(sweep.points) > 3]
    scores = {
        name: score(published, follower(search, 2, 0)(2)) for name, search in SEARCHES.items()
    }
    overall = markdown_table(
        ["Search", "Harm", "Gain", "Best"],
        [[name, *cells(each["all"])] for name, each in scores.items()],
    )
    by_source = markdown_table(
        ["Source", *SEARCHES],
        [
            [source, *(cells(each[source])[2] for each in scores.values())]
            for source in scores["`tune`"]
            if source != "all"
        ],
    )
    hosts, rows = list(map(simulated, HOSTS)), []
    for name, search in SEARCHES.items():
        after = follower(search, max(COUNTS), NOISE)
        own = [cells(score(hosts, after(count))["all"]) for count in COUNTS]
        rows.append([name, *(each[2] for each in own), max((each[0] for each in own), key=float)])
    by_count = markdown_table(["Search", *(f"Best after {n}" for n in COUNTS), "Most harm"], rows)
    losses = [[point["drop_rate"] for point in host.points] for host in hosts]
    described = markdown_table(
        ["Host", "Hidden", "Least loss", "Most loss", "Best settings"],
        [
            [
                host.name,
                ", ".join(f"`{key}` {value}" for key, value in HOSTS[host.name][1].items()),
                f"{min(lost):.2%}",
                f"{max(lost):.2%}",
                str(
                    sum(not any(host.is_better(p, own) for p in host.points) for own in host.points)
                ),
            ]
            for host, lost in zip(hosts, losses, strict=True)
        ],
    )
    text = f"""# Trials

Written by `python -m validation.trials`. [The reference](../../docs/reference/trials.md) has the
method.

A search starts at one point of a sweep, knowing only what that point showed. *Harm* is the share of
starts from which it ends measurably worse. Of the starts that have a measurably better point,
*gain* is the share from which it ends better, and *best* the share from which it ends with no point
measurably better. Measurably is 3% of a rate; or of loss, one point or half of it, whichever is
less, and at least 1 in 100,000. All are percentages, averaged over sources and then sweeps.

Two searches with no model stand beside `tune`. One is `tune` itself with flat curves in place of
the model's. The other tries the nearest neighbour of the best setting so far.

## Published sweeps, two trials

These are the {len(published)} measured sweeps of `validation/data/outcomes.json` that two trials
cannot exhaust, replayed with no noise. **The model's priors and the search's constants were chosen
with these sweeps in view,** so expect less of another host.

{overall}

*Best*, by source:

{by_source}

## Simulated hosts

Each host is a simulated Gold 6140 that is offered 8 Mpps of 1,500 B packets. The search is over
{len(hosts[0].points)} settings: RX rings of 128 to 4,096, TX rings of 256 and 2,048, and 2 or 6
ways. It sees only the loss, with a noise of {NOISE:.0%} of itself and at most half a point. A stall
comes every {STALL_EVERY}. Nothing was fitted to these hosts.

{described}

{by_count}

## Time

Choosing a trial took at most {max(choosing_s):.1f} s of CPU time, over all these searches.
"""
    write_report("trials", text)


if __name__ == "__main__":
    main()
