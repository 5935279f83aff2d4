"""The estimate against measurements of real Xeons: refit every constant, and score it."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

import dcamodel
from dcamodel import plots
from dcamodel.compare.runs import error_scale
from dcamodel.model.results.evidence import KINDS
from dcamodel.model.results.types import Metric, predicted_figure
from dcamodel.spec.machine.generations import find_generation, generation_file
from dcamodel.spec.measurements import Measurement, bundled_measurements
from validation import fitting
from validation.fitting import Score, by_experiment, mean_error
from validation.reporting import REPORTS, markdown_table, write_report

GROUPS = {
    "skylake": "Skylake",
    "skylake-cat": "Skylake with CAT and storage",
    "cascade-lake": "Cascade Lake",
    "ice-lake": "Ice Lake",
    "sapphire-rapids": "Sapphire Rapids",
    "kernel": "Kernel sockets",
    "xdp": "XDP",
    "remote": "A device on another socket",
}
ABLATIONS: dict[str, fitting.Setting] = {
    "Nothing": {},
    "The generation's own table": {"measured_protocol": "non-inclusive"},
    "The spare way": {"spare": 0},
    "Its fragility": {"fragility": 0},
    "The even layout": {"evenness": 0},
    "Churn": {"churn_packets": 1e9},
    "Refills": {"refill": 0},
    "Cores' evictions of untouched lines": {"ripple": 0},
    "Scatter": {"scatter": 0},
    "Prefetch": {"prefetch_lines": 0},
    "Completions": {"completion_lines": 1e-6},
}
Cell = tuple[str, str]  # a group, and "rates" or "traffic"


def within(rows: Sequence[Score], cell: Cell) -> list[Score]:
    return [row for row in rows if (row.run.group, row.quantity) == cell and row.counts]


def cells_of(rows: Sequence[Score]) -> list[Cell]:
    cells = ((group, quantity) for group in GROUPS for quantity in ("rates", "traffic"))
    return [cell for cell in cells if within(rows, cell)]


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"


def predicted(runs: Sequence[Measurement]) -> list[tuple[Score, Metric]]:
    """What `predict` gives with the shipped constants, on the scale of the scores."""
    found = []
    for run in runs:
        prediction = dcamodel.predict(run.scenario)
        for figure in run.measured:
            metric, unit = predicted_figure(prediction, figure), error_scale(run.scenario, figure)
            scaled = Metric(*(part / unit for part in vars(metric).values()))
            found.append((Score.of(run, figure, metric.estimate), scaled))
    return found


def error_rows(shipped: list[tuple[Score, Metric]], left_out: list[Score]) -> Iterator[list[str]]:
    fitted = [row for row, _ in shipped]
    ideal = [row._replace(estimate=metric.lru) for row, metric in shipped]
    for cell in cells_of(fitted):
        rows = within(fitted, cell)
        leaky = [
            row
            for row in within(left_out, cell)
            if row.measured > 0.03
            and (row.quantity == "traffic" or row.measured < fitting.SATURATED)
        ]
        yield [
            f"{GROUPS[cell[0]]}, {cell[1]}",
            f"{len({row.run.experiment for row in rows})} / {len(rows)}",
            *(_percent(mean_error(each)) for each in (rows, within(left_out, cell), leaky)),
            _percent(max(row.error for row in rows)),
            _percent(mean_error(within(ideal, cell))),
        ]


def range_rows(shipped: list[tuple[Score, Metric]]) -> Iterator[list[str]]:
    ranges = {(row.run.case, row.figure): metric for row, metric in shipped}
    fitted = [row for row, _ in shipped]

    def of(row: Score) -> Metric:
        return ranges[row.run.case, row.figure]

    for cell in cells_of(fitted):
        rows = within(fitted, cell)
        yield [
            f"{GROUPS[cell[0]]}, {cell[1]}",
            f"{by_experiment(rows, lambda row: of(row).low <= row.measured <= of(row).high):.0%}",
            f"{by_experiment(rows, lambda row: row.measured > of(row).high):.0%}",
            _percent(by_experiment(rows, lambda row: of(row).high - of(row).low)),
        ]


def ablation_table(runs: Sequence[Measurement]) -> str:
    tried = fitting.scores(runs, list(ABLATIONS.values()))
    cells = [cell for cell in cells_of(tried[0]) if cell[0] not in ("xdp", "remote")]
    errors = [[_percent(mean_error(within(rows, cell))) for cell in cells] for rows in tried]
    changed = (
        [e if e != base else "" for e, base in zip(row, errors[0], strict=True)]
        for row in errors[1:]
    )
    return markdown_table(
        ["Dropped", *(f"{GROUPS[group]}, {quantity}" for group, quantity in cells)],
        ([title, *row] for title, row in zip(ABLATIONS, [errors[0], *changed], strict=True)),
    )


def draw(left_out: Sequence[Score]) -> None:
    panels = {title: [group] for group, title in list(GROUPS.items())[:5]}
    panels["Kernel, XDP, far devices"] = ["kernel", "xdp", "remote"]
    figure = Figure(figsize=(9, 6.4), layout="constrained")
    for ax, (title, groups) in zip(figure.subplots(2, 3).flat, panels.items(), strict=True):
        ax.axline((0, 0), slope=1, color="grey", lw=0.8, label="exact")
        for quantity, label, marker in (
            ("rates", "hit or miss rate", "o"),
            ("traffic", "memory traffic, of the data rate", "x"),
        ):
            rows = [row for row in left_out if row.run.group in groups and row.quantity == quantity]
            ax.plot(
                *100 * np.reshape([(row.measured, row.estimate) for row in rows], (-1, 2)).T,
                marker,
                ms=4,
                mfc="none",
                label=label,
            )
        ax.set(title=title, xlabel="measured (%)", ylabel="predicted (%)")
    figure.suptitle("Predicted against measured, with each experiment left out of the fit")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    plots.save(ax, REPORTS / "accuracy.png")


def refit(runs: Sequence[Measurement]) -> tuple[list[list[str]], list[Score]]:
    """Each constant's fit beside its shipped value, and every run's left-out score."""
    fitted = [run for run in runs if run.scenario.machine.generation in fitting.GENERATIONS]
    left_out = fitting.scores([run for run in runs if run not in fitted], [{}])[0]
    constants = []
    for name in (*fitting.GENERATIONS, ""):
        grid = fitting.GRID if name else fitting.COMMON_GRID
        own = [run for run in fitted if name in ("", run.scenario.machine.generation)]
        settings = fitting.settings_of(grid)
        tried = fitting.scores(own, settings)
        left_out += fitting.cross_validated(tried) if name else []
        constants += [
            [
                find_generation(name).title if name else "All",
                f"`{key}`",
                ", ".join(f"{each:g}" for each in grid[key]),
                f"{value:g}",
                f"{getattr(own[0].scenario.machine, key):g}",
            ]
            for key, value in settings[fitting.best(tried)].items()
        ]
    return constants, left_out


def typical_rows(left_out: Sequence[Score]) -> Iterator[list[str]]:
    for (generation, kind), errors in fitting.typical_errors(left_out).items():
        shipped = generation_file(generation).get("errors", {}).get(kind, [])
        pairs = (" / ".join(map(_percent, pair)) for pair in (errors.values(), shipped))
        yield [find_generation(generation).title, KINDS[kind], *pairs]


def main() -> None:
    runs = bundled_measurements()
    constants, left_out = refit(runs)
    shipped = predicted(runs)
    draw(left_out)
    errors = markdown_table(
        [
            "",
            "Experiments / values",
            "Fitted",
            "Left out",
            "Left out, unsaturated",
            "Worst, fitted",
            "`lru`",
        ],
        error_rows(shipped, left_out),
    )
    write_report(
        "accuracy",
        f"""# Accuracy on measured hardware

Written by `python -m validation.accuracy`, from {len(runs)} runs that
[other people measured](../../docs/reference/measurements.md).

Each figure is the mean absolute error of `estimate`, averaged within an experiment first. Rates are
in points; on Skylake, only those measured below 97%. Traffic is in % of the data rate.

{errors}

**Fitted** uses the shipped constants, which were fitted to these very runs. **Left out** refits
the generation's constants without the experiment that is scored. **Unsaturated** keeps only rates
between 3% and 97%, and traffic above 3%. The tables, the stacks, the common constants and the
mechanisms themselves were chosen with all runs in view, so even those columns flatter the model.
Expect up to twice the error on a new experiment. Nothing is fitted for inclusive parts, which have
all the XDP runs.

![Predicted against measured](accuracy.png)

## The range

With the shipped constants. The range was sized on these runs, so this is no independent test.

{markdown_table(["", "Inside", "Above `high`", "Mean width"], range_rows(shipped))}

It scales with these typical errors of rates / traffic, from the left-out scores. None is less than
{" / ".join(map(_percent, fitting.LEAST_ERROR.values()))}, and Sapphire Rapids' are widened,
as its one host only received.

{markdown_table(["Generation", "Workload", "Found", "Shipped"], typical_rows(left_out))}

## Ablation

The fitted error with one mechanism dropped, and no refit. Blank is unchanged.

{ablation_table(runs)}

## Constants

The best point of a grid. Most optima are flat. `{", ".join(fitting.UNSTEADY)}` is scored but not
fitted, as its runs last only a few laps.

{markdown_table(["Generation", "Constant", "Tried", "Best", "Shipped"], constants)}
""",
    )


if __name__ == "__main__":
    main()
