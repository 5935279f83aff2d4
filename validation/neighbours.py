"""Mixes of workloads: the model against the simulator."""

from collections.abc import Iterator
from statistics import fmean

from validation.agreement import CHOSEN, Comparison, compare, summary, unsaturated, worst_table
from validation.contention import KINDS, TIE, ordered_pairs
from validation.mixes import SHRINK, overlapping_mix, random_mix
from validation.reporting import markdown_table, write_report

MIXES = 60  # of each sort
MEAN_TARGET = 4  # points


def of_neighbours(comparisons: list[Comparison]) -> list[Comparison]:
    """Only the rates of the memory workloads."""
    return [
        each._replace(
            rates=[r for r in each.rates if each.scenario.workloads[r.workload].kind == "memory"]
        )
        for each in comparisons
    ]


def ranking_rows() -> Iterator[list[str]]:
    for kind, contention in KINDS.items():
        misses = contention.llc_misses()
        pairs = ordered_pairs(misses)
        cells = [f"{place}: {a:.0%} / {b:.0%}" for place, (a, b) in misses.items()]
        yield [f"{kind} ({contention.victim})", *cells, f"{sum(pairs)} of {len(pairs)}"]


def main() -> None:
    free, partly = (
        [compare(mix(seed), seed) for seed in range(MIXES)] for mix in (random_mix, overlapping_mix)
    )
    sorts = {
        "Two to five workloads, with any masks": free,
        "A neighbour whose mask partly overlaps a stream's ways": partly,
    }
    rates = markdown_table(
        ["Mixes", "All workloads", "Memory workloads alone"],
        [
            [sort, summary(unsaturated(own)), summary(unsaturated(of_neighbours(own)))]
            for sort, own in sorts.items()
        ],
    )
    rankings = markdown_table(["Contention (victim)", "", "", "", "Pairs in order"], ranking_rows())
    write_report(
        "neighbours",
        f"""# Neighbours: model against simulator

Written by `python -m validation.neighbours`. All figures are simulated.
{CHOSEN}

There are {MIXES} seeded mixes of each sort, of network, storage and memory workloads, on Skylake,
Ice Lake and Sapphire Rapids caches at 1/{SHRINK} of their size. The simulator runs LRU on the
random layout, and the model gives its `lru` figure. The `estimate` describes another cache, and is
[scored on hardware](accuracy.md).

The error of each workload's hit rates and `llc_miss`, in points, as mean / 95th percentile /
maximum. Rates that both sides put below 2% or above 98% are left out. The target is a mean of
{MEAN_TARGET}.

{rates}

{worst_table([*free, *partly], 5)}

## A4's four kinds of contention

The victim's LLC miss rate in three placements, as model / simulator. A pair of placements counts
where the simulator's figures differ by more than {100 * TIE:.0f} points.

{rankings}
""",
    )
    if any(fmean(unsaturated(own)) > MEAN_TARGET for own in sorts.values()):
        raise SystemExit("the model misses its target")


if __name__ == "__main__":
    main()
