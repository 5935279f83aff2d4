"""Mixes of workloads: the model against the simulator."""

from collections.abc import Iterator

import numpy as np

from validation.contention import KINDS, TIE, ordered_pairs
from validation.mixes import RATES, SHRINK, compare, random_mix
from validation.reporting import markdown_table, write_report

MIXES = 150
MEAN_TARGET, P95_TARGET = 4, 15  # points


def _row(title: str, points: list[float]) -> list[str]:
    figures = (np.mean(points), np.quantile(points, 0.95), max(points))
    return [title, str(len(points)), *(f"{figure:.1f}" for figure in figures)]


def ranking_rows() -> Iterator[list[str]]:
    for kind, contention in KINDS.items():
        misses = contention.llc_misses()
        pairs = ordered_pairs(misses)
        cells = [f"{place}: {a:.0%} / {b:.0%}" for place, (a, b) in misses.items()]
        yield [f"{kind} ({contention.victim})", *cells, f"{sum(pairs)} of {len(pairs)}"]


def main() -> None:
    errors = []  # (the workload's kind, the rate, the simulator's figure, points off)
    for seed in range(MIXES):
        mix = random_mix(seed)
        errors += [
            (mix.workloads[index].kind, rate, simulator, 100 * abs(model - simulator))
            for index, rate, model, simulator in compare(mix, seed)
        ]
    everything = [error[3] for error in errors]
    rates = markdown_table(
        ["", "Rates", "Mean", "95th percentile", "Maximum"],
        [
            _row("**All**", everything),
            _row("Those between 2% and 98%", [e[3] for e in errors if 0.02 < e[2] < 0.98]),
            *(_row(f"`{rate}`", [e[3] for e in errors if e[1] == rate]) for rate in RATES),
            *(
                _row(f"Of {kind} workloads", [e[3] for e in errors if e[0] == kind])
                for kind in ("network", "storage", "memory")
            ),
        ],
    )
    rankings = markdown_table(["Contention (victim)", "", "", "", "Pairs in order"], ranking_rows())
    write_report(
        "neighbours",
        f"""# Neighbours: model against simulator

Written by `python -m validation.neighbours`. All figures are simulated, and nothing was fitted to
them. No mix has been measured on hardware.

There are {MIXES} seeded mixes of two to five network, storage and memory workloads, with freely
overlapping CAT masks, on Skylake, Ice Lake and Sapphire Rapids caches at 1/{SHRINK} of their size.
The simulator runs LRU on the random layout, and the model gives its `lru` figure.

Absolute error of each workload's hit and miss rates, in points. The targets for the first row are
a mean of {MEAN_TARGET} and a 95th percentile of {P95_TARGET}.

{rates}

## A4's four kinds of contention

The victim's LLC miss rate in three placements, as model / simulator. A pair of placements counts
where the simulator's figures differ by more than {100 * TIE:.0f} points.

{rankings}
""",
    )
    if np.mean(everything) > MEAN_TARGET or np.quantile(everything, 0.95) > P95_TARGET:
        raise SystemExit("the model misses its target")


if __name__ == "__main__":
    main()
