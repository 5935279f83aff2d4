"""Follow `recommend` from each measured point, and look up what the hardware did there."""

from functools import partial

import dcamodel
from validation.outcomes import MEASURES, Point, Sweep, cells, score, sweeps
from validation.reporting import markdown_table, write_report

MOST_HARM, LEAST_GAIN, MOST_BLIND_HARM = 0.015, 0.70, 0.03


def advised(sweep: Sweep, start: Point, blind: bool = False) -> Point:
    change = dcamodel.recommend(sweep.scenario_at(start, blind), only=sweep.keys).advised
    return sweep.nearest(start, change.keys) if change else start


def main() -> None:
    listed = sweeps()
    seen, blind = (score(listed, partial(advised, blind=each)) for each in (False, True))
    table = markdown_table(
        ["Source", *map(str.title, MEASURES), *(f"{each.title()}, blind" for each in MEASURES)],
        ([source, *cells(seen[source]), *cells(blind[source])] for source in seen),
    )
    whole, blind_harm = seen["all"], blind["all"]["harm"]
    met = (
        whole["harm"] <= MOST_HARM and whole["gain"] >= LEAST_GAIN and blind_harm <= MOST_BLIND_HARM
    )
    starts = sum(len(sweep.starts) for sweep in listed)
    write_report(
        "advice",
        f"""# The advice, against what happened

Written by `python -m validation.advice`, from {len(listed)} sweeps that
[others **measured**](../../docs/reference/measurements.md#the-tuning-sweeps).

Each of {starts} measured points is a start. Its scenario has that point's settings and, as
`observed`, what the host's owner would have seen there. `recommend` may turn only the keys that
the sweep varied. If its answer `matters`, the first change is moved to the nearest measured
point, on a log scale. *Blind* is the same with nothing observed.

- **Harm** is the share of starts that end measurably worse.
- **Gain** is, of the starts that have a measurably better point, the share that end better.
- **Best** is, of those same starts, the share that end where no point is measurably better.

*Measurably* is 3% of a rate. For loss it is one point or half of the larger loss, whichever is
less, and at least 1 in 100,000. Means are over sources and then sweeps, so a long series counts
once. All are in %.

{table}

The aims are harm of at most {MOST_HARM:.1%} and gain of at least {LEAST_GAIN:.0%}, and blind harm
of at most {MOST_BLIND_HARM:.0%}. They are {"met" if met else "**missed**"}.

**These figures are fitted, not left out.** The diagnosis's priors, the ranking's weights and the
least ring sizes were all chosen with these sweeps in view, so expect less on a new host. The
replay has no noise, and many sweeps have two points, so that only the direction of a change
counts.
""",
    )
    if not met:
        raise SystemExit("the advice misses its aims")


if __name__ == "__main__":
    main()
