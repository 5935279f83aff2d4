"""The estimate against measurements of real Xeons: refit every constant, and score it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

import dcamodel
from dcamodel import plots
from dcamodel.compare.runs import error_scale
from dcamodel.model.results.evidence import KINDS
from dcamodel.model.results.types import Metric, predicted_figure
from dcamodel.spec.machine.generations import find_generation, generation_file
from dcamodel.spec.measurements import Measurement, bundled_measurements, bundled_runs
from validation import fitting
from validation.as_user import as_user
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
    "af_xdp": "AF_XDP",
    "intel-dpdk": "DPDK on Intel NICs",
    "storage": "fio",
    "rdma": "RDMA",
    "remote": "A device on another socket",
}
ABLATIONS: dict[str, fitting.Setting] = {
    "Nothing": {},
    "The generation's own table": {"measured_protocol": "non-inclusive"},
    "The spare way": {"spare": 0},
    "Its fragility": {"fragility": 0},
    "The even layout": {"evenness": 0},
    "Residents that a device writes": {"residents": 0},
    "Churn": {"churn_packets": 1e9},
    "Refills": {"refill": 0},
    "Cores' evictions of untouched lines": {"ripple": 0},
    "Scatter": {"scatter": 0},
    "Prefetch": {"prefetch_lines": 0},
    "Completions": {"completion_lines": 1e-6},
}
TOO_SMALL = " **too small**"
_BARELY_ABLATED = ("xdp", "af_xdp", "intel-dpdk", "rdma", "remote")
Cell = tuple[str, str]  # a group, and "rates" or "traffic"
Predicted = list[tuple[Score, Metric]]


def within(rows: Sequence[Score], cell: Cell) -> list[Score]:
    return [row for row in rows if (row.run.group, row.quantity) == cell and row.counts]


def cells_of(rows: Sequence[Score]) -> list[Cell]:
    cells = ((group, quantity) for group in GROUPS for quantity in ("rates", "traffic"))
    return [cell for cell in cells if within(rows, cell)]


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"


def predicted(runs: Sequence[Measurement], scenarios: Sequence[dcamodel.Scenario]) -> Predicted:
    """What `predict` gives for each run's scenario, on the scale of the scores."""
    found = []
    for run, scenario in zip(runs, scenarios, strict=True):
        prediction = dcamodel.predict(scenario)
        for figure in run.measured:
            metric = predicted_figure(prediction, figure) or Metric(0, 0, 0, 0, 0)
            unit = error_scale(run.scenario, figure)
            scaled = Metric(*(part / unit for part in vars(metric).values()))
            found.append((Score.of(run, figure, metric.estimate), scaled))
    return found


def _title(cell: Cell) -> str:
    return f"{GROUPS[cell[0]]}, {cell[1]}"


def _coverage(found: Predicted, cell: Cell) -> list[str]:
    """The share of the values that lie inside the range, and its mean width."""
    ranges = {(row.run.case, row.figure): metric for row, metric in found}
    rows = within([row for row, _ in found], cell)

    def of(row: Score) -> Metric:
        return ranges[row.run.case, row.figure]

    return [
        f"{by_experiment(rows, lambda row: of(row).low <= row.measured <= of(row).high):.0%}",
        _percent(by_experiment(rows, lambda row: of(row).high - of(row).low)),
    ]


def _is_unsaturated(row: Score) -> bool:
    return row.measured > 0.03 and (row.quantity == "traffic" or row.measured < fitting.SATURATED)


def user_table(found: Predicted) -> str:
    def rows() -> Iterator[list[str]]:
        for cell in cells_of(scored := [row for row, _ in found]):
            own = within(scored, cell)
            leaky = list(filter(_is_unsaturated, own))
            yield [
                _title(cell),
                f"{len({row.run.experiment for row in own})} / {len(own)}",
                _percent(mean_error(own)),
                _percent(mean_error(leaky)) if leaky else "-",
                _percent(max(row.error for row in own)),
                *_coverage(found, cell),
            ]

    header = ["Experiments / values", "Error", "Unsaturated", "Worst", "Inside", "Mean width"]
    return markdown_table(["", *header], rows())


def informed_table(shipped: Predicted, left_out: Sequence[Score]) -> str:
    fitted = [row for row, _ in shipped]
    ideal = [row._replace(estimate=metric.lru) for row, metric in shipped]
    return markdown_table(
        ["", "Left out", "Fitted", "Inside", "Mean width", "`lru`"],
        (
            [
                _title(cell),
                *(_percent(mean_error(within(rows, cell))) for rows in (left_out, fitted)),
                *_coverage(shipped, cell),
                _percent(mean_error(within(ideal, cell))),
            ]
            for cell in cells_of(fitted)
        ),
    )


def ablation_table(runs: Sequence[Measurement]) -> str:
    tried = fitting.scores(runs, list(ABLATIONS.values()))
    cells = [cell for cell in cells_of(tried[0]) if cell[0] not in _BARELY_ABLATED]
    errors = [[_percent(mean_error(within(rows, cell))) for cell in cells] for rows in tried]
    changed = (
        [e if e != base else "" for e, base in zip(row, errors[0], strict=True)]
        for row in errors[1:]
    )
    return markdown_table(
        ["Dropped", *map(_title, cells)],
        ([title, *row] for title, row in zip(ABLATIONS, [errors[0], *changed], strict=True)),
    )


def draw(scored: Sequence[Score]) -> None:
    panels = {title: [group] for group, title in list(GROUPS.items())[:5]}
    panels["Other stacks and far devices"] = list(GROUPS)[5:]
    figure = Figure(figsize=(9, 6.4), layout="constrained")
    for ax, (title, groups) in zip(figure.subplots(2, 3).flat, panels.items(), strict=True):
        ax.axline((0, 0), slope=1, color="grey", lw=0.8, label="exact")
        for quantity, label, marker in (
            ("rates", "hit or miss rate", "o"),
            ("traffic", "memory traffic, of the data rate", "x"),
        ):
            rows = [row for row in scored if row.run.group in groups and row.quantity == quantity]
            ax.plot(
                *100 * np.reshape([(row.measured, row.estimate) for row in rows], (-1, 2)).T,
                marker,
                ms=4,
                mfc="none",
                label=label,
            )
        ax.set(title=title, xlabel="measured (%)", ylabel="predicted (%)")
    figure.suptitle(
        "Predicted against measured, with no queue lengths and each experiment left out"
    )
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    plots.save(ax, REPORTS / "accuracy.png")


def refit(runs: Sequence[Measurement]) -> tuple[list[list[str]], Mapping[str, fitting.Setting]]:
    """Each constant's fit beside its shipped value, and by case the constants that never saw it."""
    fitted = [run for run in runs if run.scenario.machine.generation in fitting.GENERATIONS]
    left_out: dict[str, fitting.Setting] = {run.case: {} for run in runs}
    constants = []
    for name in (*fitting.GENERATIONS, ""):
        grid = fitting.GRID if name else fitting.COMMON_GRID
        own = [run for run in fitted if name in ("", run.scenario.machine.generation)]
        settings = fitting.settings_of(grid)
        tried = fitting.scores(own, settings)
        left_out |= fitting.left_out_settings(tried, settings) if name else {}
        title, best = find_generation(name).title if name else "All", fitting.best(tried)
        constants += [
            [
                title,
                f"`{key}`",
                ", ".join(f"{each:g}" for each in grid[key]),
                f"{value:g}",
                f"{getattr(own[0].scenario.machine, key):g}",
            ]
            for key, value in settings[best].items()
        ]
        compared = (tried[best], *fitting.scores(own, [{}]))
        errors = (f"**{_percent(fitting.fitted_error(rows))}**" for rows in compared)
        constants.append([title, "**Error**", "", *errors])
    return constants, left_out


def typical_rows(left_out: Sequence[Score]) -> Iterator[list[str]]:
    for (generation, kind), errors in fitting.typical_errors(left_out).items():
        shipped = generation_file(generation).get("errors", {}).get(kind, [0, 0])
        found_text, shipped_text = (
            " / ".join(map(_percent, pair)) for pair in (errors.values(), shipped)
        )
        short = any(round(a, 3) > b for a, b in zip(errors.values(), shipped, strict=True))
        verdict = TOO_SMALL if short else ""
        yield [find_generation(generation).title, KINDS[kind], found_text, shipped_text + verdict]


def main() -> None:
    runs = bundled_measurements()
    constants, unseen = refit(runs)
    shipped = predicted(runs, [run.scenario for run in runs])
    left_out = [row for run in runs for row in fitting.scores([run], [unseen[run.case]])[0]]
    described = [fitting.with_constants(as_user(x), unseen[x["case"]]) for x in bundled_runs()]
    met = predicted(runs, described)
    draw([row for row, _ in met])
    typical = markdown_table(["Generation", "Workload", "Found", "Shipped"], typical_rows(left_out))
    write_report(
        "accuracy",
        f"""# Accuracy on measured hardware

Written by `python -m validation.accuracy`, from {len(runs)} runs that
[other people measured](../../docs/reference/measurements.md).

Each error is the mean absolute error of `estimate`, averaged within an experiment first. Rates are
in points; on Skylake, only those measured below 97%. Traffic is in % of the data rate.

## As a user meets it

No queue length is given. A run has instead what its owner saw: the drops and the latency, or the
throughput of a host that could take no more. Its generation's constants are refitted without its
experiment.

{user_table(met)}

**Unsaturated** keeps only rates between 3% and 97%, and traffic above 3%. **Inside** is the share
of values between `low` and `high`.

![Predicted against measured](accuracy.png)

These figures still flatter the model, so expect up to twice the error on a new host:

- The mechanisms, tables and stacks were chosen with all runs in view, and the range was sized on
  them.
- The constants that all generations share are not refitted. `residents` rests on one fio
  experiment, AF_XDP's constants on one host, and the kernel's `metadata_loads` on one paper.
- Nothing is fitted for inclusive parts.

## With the queue lengths given

Here each run has the queue lengths that were sampled, or inferred from its latency. **Fitted** and
the range use the shipped constants.

{informed_table(shipped, left_out)}

The range scales with these typical errors of rates / traffic, from the left-out scores. What is
shipped is at least what was found. None is taken as less than
{" / ".join(map(_percent, fitting.LEAST_ERROR.values()))} or more than
{" / ".join(map(_percent, fitting.MOST_ERROR.values()))}, and Sapphire Rapids' are widened,
as none of its hosts sent anything.

{typical}

## Ablation

The fitted error with one mechanism dropped, and no refit. Blank is unchanged.

{ablation_table(runs)}

## Constants

The best point of a grid, beside what is shipped. **Error** is the fitted error of each, over rates
and traffic together, so it shows what a difference between them costs.
`{", ".join(fitting.UNSTEADY)}` is scored but not fitted, as its runs last only a few laps.

{markdown_table(["Generation", "Constant", "Tried", "Best", "Shipped"], constants)}
""",
    )
    if TOO_SMALL in typical:
        raise SystemExit("a shipped typical error is less than what was found")


if __name__ == "__main__":
    main()
