"""The estimate against measurements of real Xeons: as fitted, and cross-validated."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import dcamodel
from dcamodel import plots
from dcamodel.compare.table import SATURATED_HIT, Errors, TableScore, score_measurements
from dcamodel.spec.measurements import bundled_measurements
from dcamodel.spec.presets import find_preset
from dcamodel.spec.report import LABELS
from dcamodel.spec.results import HIT_METRICS
from validation import fitting
from validation.reporting import REPORTS, markdown_table, write_report

MAIN_PRESET = "xeon-gold-6140"


def _mean_and_max(errors: Errors) -> str:
    return f"{100 * errors.mean_error:.1f} / {100 * errors.max_error:.1f}"


def error_rows(fitted: TableScore, left_out: TableScore) -> Iterator[list[str]]:
    for group in fitted.groups:
        subset = "below_97" if group.below_97 else "all_rows"
        own, other = (
            getattr(g, subset) for g in (group, left_out.group(group.preset, group.metric))
        )
        yield [
            group.preset,
            LABELS[group.metric],
            str(own.rows),
            _mean_and_max(own),
            _mean_and_max(other),
        ]


def range_row(title: str, score: TableScore) -> list[str]:
    leaky = [
        figures
        for row in score.rows
        for metric, figures in row.metrics.items()
        if metric in HIT_METRICS and figures.measured < SATURATED_HIT
    ]
    inside = sum(figures.inside for figures in leaky)
    width = fmean(figures.relative_width for figures in leaky)
    return [title, f"{inside} of {len(leaky)} ({inside / len(leaky):.0%})", f"{100 * width:.1f}"]


def model_row(title: str, part: str, model: str = "corrected", **constants: float) -> list[str]:
    """Another predictor's error on the main preset's leaky rows."""
    rows = [fitting.with_constants(row, constants) for row in fitting.rows_of(MAIN_PRESET)]
    predictions = [dcamodel.predict(row.scenario, model=model) for row in rows]
    cells = [title]
    for metric in HIT_METRICS[:2]:
        errors = [
            100 * abs(getattr(getattr(prediction, metric), part) - row.measured[metric])
            for row, prediction in zip(rows, predictions, strict=True)
            if row.measured[metric] < SATURATED_HIT
        ]
        cells.append(f"{fmean(errors):.1f} / {max(errors):.1f}")
    return cells


def constant_rows(left_out: Sequence[fitting.Measurement]) -> Iterator[list[str]]:
    for preset, recipe in fitting.RECIPES.items():
        for name, value in fitting.fit(fitting.rows_of(preset), recipe).items():
            yield [preset, f"`{name}`", f"{value:.3g}", f"{getattr(find_preset(preset), name):g}"]
    machine = find_preset(MAIN_PRESET)
    for name, value in fitting.range_constants(left_out, machine.range_floor).items():
        yield ["all", f"`{name}`", f"{value:.3g}", f"{getattr(machine, name):g}"]


def main() -> None:
    fitted = score_measurements(bundled_measurements())
    left_out_rows = [row for preset in fitting.RECIPES for row in fitting.cross_validated(preset)]
    left_out = score_measurements(left_out_rows)
    plots.save(plots.predicted_against_measured(fitted.to_dict()["rows"]), REPORTS / "accuracy.png")
    errors = markdown_table(
        ["Preset", "Figure", "Rows", "Fitted", "Cross-validated"], error_rows(fitted, left_out)
    )
    ranges = markdown_table(
        ["", "Inside `low`..`high`", "Mean width"],
        [range_row("Fitted", fitted), range_row("Cross-validated", left_out)],
    )
    others = markdown_table(
        ["Predictor", "PCIe write hit", "PCIe read hit"],
        [
            model_row("The `lru` bound", "lru"),
            model_row("The `bip` bound", "bip"),
            model_row("The paper's Basic chain as printed", "estimate", "basic"),
            model_row("The paper's Per-Line chain as printed", "estimate", "per-line"),
            model_row("The estimate without retention", "estimate", retention=0),
            model_row("The estimate without parking", "estimate", parked=0),
            model_row("The estimate without the even layout", "estimate", evenness=0),
            model_row("The estimate without churn", "estimate", churn_packets=1e12),
            model_row("The estimate without the header's second line", "estimate", header_lines=1),
            model_row("The estimate without descriptor lines", "estimate", completion_lines=0),
        ],
    )
    constants = markdown_table(
        ["Preset", "Constant", "Fit", "Shipped"], constant_rows(left_out_rows)
    )
    write_report(
        "accuracy",
        f"""# Accuracy on measured hardware

Written by `python -m validation.accuracy`. The measurements are other people's;
[docs/accuracy.md](../../docs/accuracy.md) credits them and says what they cannot show.

Absolute error of `estimate`, as mean / maximum. Hit rates are in points, over the rows measured
below 97%. Memory traffic is in % of the incoming data rate, over all rows.

{errors}

**Fitted** uses the shipped constants, which were fitted to these very rows. **Cross-validated**
refits them without the row that is scored; on the Gold 6140, without its whole experiment. The
mechanisms themselves were chosen with all rows in view, so even that flatters the model somewhat.

![Predicted against measured hit rates](accuracy.png)

## The range

Over all hit rates measured below 97%. The range's constants come from these cross-validated
errors, so neither row is an independent test.

{ranges}

## Other predictors

On the same Gold 6140 rows. The first four have no fitted constant, and the printed chains are
taken midway between LRU and BIP. The others drop one mechanism, with no refit.

{others}

## Constants

{constants}
""",
    )


if __name__ == "__main__":
    main()
