"""The model's planner against A4, judged by the simulator. Writes reports/planners.md."""

import json
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

import dcamodel
from dcamodel.base.document import Cell
from dcamodel.base.terminal import as_text
from dcamodel.base.units import format_bytes_per_s, format_percent
from dcamodel.control.inputs import Geometry, tenants_of
from dcamodel.control.modelled import Modelled
from dcamodel.control.step import way_map
from dcamodel.model.results.estimates import estimate_all
from dcamodel.plans.adviser import ModelAdviser, sample_of
from dcamodel.plans.comparison import PlanComparison
from dcamodel.plans.outcomes import Outcome
from dcamodel.sim.results import Simulation
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.under_plan import under_plan
from validation.mixes import SHRINK, hog_mix, prioritised_mix
from validation.reporting import (
    STEP_TARGET_SHARE,
    cost_of,
    describe_host,
    format_fraction,
    markdown_table,
    write_report,
)

EXAMPLES = Path(__file__).parents[1] / "examples"
SEEDS = range(10)
CROWDED_SEEDS = range(30, 32)
LABELS = ("default", "a4", "model")
JUDGES: dict[str, dict[str, Any]] = {
    "LRU": {"policy": "lru", "slow_down": False},
    "`xeon` policy, stalling on misses": {"policy": "xeon", "slow_down": True},
}
HOG_SEEDS = range(8)
HOG_RUN: dict[str, Any] = {"runs": 1, "warmup_laps": 1, "seconds": 1e-3}
MANY_WORKLOADS = 12
TIMED_SEEDS = (0,)
TIMED_STEPS = 2000


def judged(seed: int) -> list[PlanComparison]:
    """The default, A4's plan and the model's, under each judge."""
    print(f"mix {seed}", file=sys.stderr)
    scenario = prioritised_mix(seed, crowded=seed in CROWDED_SEEDS)
    plans = [dcamodel.plan(scenario, name) for name in LABELS[1:]]
    return [
        dcamodel.compare_plans(
            scenario, plans, simulate=True, runs=1, warmup_laps=3, seconds=2e-3, **judge
        )
        for judge in JUDGES.values()
    ]


def points_worse(a4: Outcome, model: Outcome) -> tuple[float, float]:
    """For high priority together, and for the workload of it that fares worst."""
    pairs = zip(a4.of_priority("high"), model.of_priority("high"), strict=True)
    each = max((new.llc_miss or 0.0) - (old.llc_miss or 0.0) for old, new in pairs)
    return 100 * ((model.llc_miss("high") or 0.0) - (a4.llc_miss("high") or 0.0)), 100 * each


def _verdict_row(judge: str, mixes: Sequence[PlanComparison]) -> list[str]:
    a4, model = ([mix.outcomes[index] for mix in mixes] for index in (1, 2))

    def rates(outcomes: Sequence[Outcome]) -> float:
        return sum(w.llc_miss or 0.0 for each in outcomes for w in each.of_priority("high"))

    counts = [sum(each.llc_misses_per_s("high") for each in side) for side in (model, a4)]
    together, single = zip(*map(points_worse, a4, model), strict=True)
    return [
        judge,
        f"{counts[0] / counts[1]:.2f}",
        f"{rates(model) / rates(a4):.2f}",
        f"{max(together):+.1f}",
        f"{max(single):+.1f}",
    ]


def _price_rows(fixed: Sequence[PlanComparison], slow: Sequence[PlanComparison]) -> list[list[str]]:
    rows = []
    for index, label in enumerate(LABELS):
        outcomes = [mix.outcomes[index] for mix in fixed]
        misses = [fmean(each.llc_miss(p) or 0.0 for each in outcomes) for p in ("high", "low")]
        high, low = (
            [mix.outcomes[index].speed(priority, mix.default) or 1.0 for mix in slow]
            for priority in ("high", "low")
        )
        traffic = fmean(each.memory_bytes_per_s for each in outcomes)
        figures = map(format_percent, (*misses, fmean(high), fmean(low), min(low)))
        rows.append([label, *figures, f"{traffic / 1e9:.1f} GB/s"])
    return rows


def _mix_row(seed: int, mix: PlanComparison) -> list[str]:
    misses = (format_percent(each.llc_miss(p)) for p in ("high", "low") for each in mix.outcomes)
    return [str(seed), mix.scenario.machine.preset, str(len(mix.scenario.workloads)), *misses]


def won_back(found: PlanComparison, alone: Simulation) -> list[float]:
    """For each plan, its part of the throughput that the hog, the last workload, had cost."""
    default, *plans = (
        fmean(
            own.work_per_s / was.work_per_s for own, was in zip(each, alone.workloads, strict=True)
        )
        for each in (outcome.workloads[:-1] for outcome in found.outcomes)
    )
    return [(kept - default) / (1 - default) for kept in plans]


def _gains(promise: PlanComparison, found: PlanComparison) -> list[str]:
    """High priority's gain in throughput: promised, with its range, and simulated."""
    default, planned = promise.outcomes
    least, most = planned.speed_range("high", default) or (1, 1)
    promised, simulated = (
        planned.speed("high", default),
        found.outcomes[-1].speed("high", found.default),
    )
    return [
        f"{promised - 1:+z.0%} ({least - 1:+z.0%} to {most - 1:+z.0%})",
        f"{simulated - 1:+z.0%}",
    ]


def hog_row(seed: int) -> list[str]:
    scenario = hog_mix(seed)
    plans = [dcamodel.plan(scenario, name) for name in LABELS[1:]]
    found = dcamodel.compare_plans(scenario, plans, simulate=True, **HOG_RUN)
    alone = dcamodel.simulate(Scenario(scenario.machine, scenario.workloads[:-1]), **HOG_RUN)
    share = (
        found.default.workloads[-1].memory_bytes_per_s / scenario.machine.memory_peak_bytes_per_s
    )
    limit = plans[-1].plan.workload("hog").bandwidth_limit
    paid = (1 - (each.speed("low", found.default) or 1) for each in found.outcomes[1:])
    return [
        str(seed),
        f"{share:.0%}",
        format_bytes_per_s(limit) if limit else "none",
        *_gains(plans[-1].comparison, found),
        *(f"{each:z.0%}" for each in (*won_back(found, alone), *paid)),
    ]


def kubernetes_table() -> str:
    scenario = dcamodel.load(EXAMPLES / "k8s.toml")
    planned = dcamodel.plan(scenario, "model")
    rows = []
    for policy in ("lru", "xeon"):
        options = {"policy": policy, "scale_down": 16, "warmup_laps": 3, "runs": 1, "seconds": 4e-3}
        found = dcamodel.compare_plans(scenario, [planned], simulate=True, **options)
        both = (
            " to ".join(format_percent(each.llc_miss("high")) for each in side.outcomes)
            for side in (planned.comparison, found)
        )
        rows.append([f"`{policy}`", *_gains(planned.comparison, found), *both])
    header = ["simulator's policy", "promised gain", "simulated gain"]
    return markdown_table([*header, "promised LLC misses", "simulated LLC misses"], rows)


def _text(cell: str | Cell) -> str:
    return cell if isinstance(cell, str) else f"{cell.text} {cell.note}".strip()


def latency_section() -> str:
    scenario = dcamodel.load(EXAMPLES / "mix.toml")
    plans = ["a4", EXAMPLES / "mix-by-hand.json", "model"]
    found = dcamodel.compare_plans(
        scenario, plans, simulate=True, runs=2, warmup_laps=1, seconds=0.03
    )
    table = found.details()
    rows = [list(map(_text, row)) for row in table.rows[: len(found.outcomes)]]
    ways = as_text([way_map(found.outcomes[-1].plan, scenario.machine.shared_mask)])
    summary = found.summary()
    return (
        f"{markdown_table(table.header, rows)}\n\n{markdown_table(summary.header, summary.rows)}"
        f"\n\nThe model's plan:\n\n```text\n{ways}\n```"
    )


def planning_ratios() -> list[float]:
    """The whole command's CPU time, in that of `python -c "import numpy"`."""
    ratios = []
    for seed in TIMED_SEEDS:
        tables = prioritised_mix(seed, MANY_WORKLOADS).to_dict()
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "mix.toml")
            path.write_text(_toml(tables), "utf-8")
            command = [sys.executable, "-m", "dcamodel", "plan", str(path), "--planner", "model"]
            unit_s = median(cost_of([sys.executable, "-c", "import numpy"]).cpu_s for _ in range(3))
            ratios.append(cost_of(command).cpu_s / unit_s)
    return ratios


def _toml(tables: dict[str, Any]) -> str:
    def value(each: object) -> str:
        return f"{{{', '.join(lines(each))}}}" if isinstance(each, dict) else json.dumps(each)

    def lines(table: dict[str, Any]) -> list[str]:
        return [f"{key} = {value(each)}" for key, each in table.items()]

    parts = [["[machine]", *lines(tables["machine"])]]
    parts += [["[[workload]]", *lines(table)] for table in tables["workload"]]
    return "\n".join(line for part in parts for line in part) + "\n"


def resting_step_s(scenario: Scenario) -> float:
    planner = Modelled(Geometry.of(scenario.machine), ModelAdviser(scenario.machine))
    step = planner.start(tenants_of(scenario))
    sample = sample_of(estimate_all([under_plan(scenario, step.plan)])[0], step.plan, 0.0)
    started_s = time.process_time()
    for _ in range(TIMED_STEPS):
        step = planner.step(step.state, sample)
    assert step.state.phase == "follow"
    return (time.process_time() - started_s) / TIMED_STEPS


def main() -> None:
    found = list(map(judged, [*SEEDS, *CROWDED_SEEDS]))
    step_s = resting_step_s(prioritised_mix(0, MANY_WORKLOADS))
    fixed, slow = zip(*found[: len(SEEDS)], strict=True)
    crowded = [by_judge[0] for by_judge in found[len(SEEDS) :]]
    verdicts = markdown_table(
        [
            "judge",
            "misses a second, model ÷ A4",
            "sum of miss rates, model ÷ A4",
            "worst mix, points over A4",
            "worst workload, points over A4",
        ],
        map(_verdict_row, [*JUDGES, "LRU, the crowded mixes"], (fixed, slow, crowded)),
    )
    header = ["plan", "high: LLC miss", "low: LLC miss", "high: speed", "low: speed"]
    prices = markdown_table([*header, "low: worst speed", "traffic"], _price_rows(fixed, slow))
    sides = [f"{priority}: {label}" for priority in ("high", "low") for label in LABELS]
    rows = map(_mix_row, [*SEEDS, *CROWDED_SEEDS], [*fixed, *crowded])
    mixes = markdown_table(["seed", "CPU", "workloads", *sides], rows)
    header = ["seed", "hog's share", "its limit", "promised gain", "simulated gain"]
    header += [f"{what}: {label}" for what in ("won back", "hog pays") for label in LABELS[1:]]
    write_report(
        "planners",
        f"""# The model's planner against A4

Every figure but the speeds is **simulated**; none was measured on a Xeon.
Made by `python -m validation.planners`.

## {len(SEEDS)} seeded mixes

Each mix has a high-priority network workload and working set, and one to four neighbours, at
1/{SHRINK} of the size (`prioritised_mix` in [mixes.py](../mixes.py)). Both plans come from
`dcamodel plan`, and each is simulated for 2 ms.
The targets for high priority's LLC misses are a ratio of at most 0.6, and never
more than 2 points over A4.

High priority's working sets take 30 to 90% of the LLC. In {len(CROWDED_SEEDS)} more mixes, the
*crowded* ones, they take 100 to 200%, so that no plan can remove most misses. The search was
settled on other seeds. The two groups were set apart after those had shown a ratio near 0.7 with
crowded mixes among them, and before these seeds were run.

{verdicts}

### What low priority paid

Means over the mixes. Misses and traffic are from the first judge. Speed is throughput against the
default's, from the second; a network workload with no `service` keeps its rate.

{prices}

### Each mix

LLC misses by priority, under the first judge.

{mixes}

## Beside a bandwidth hog

Each mix has a forwarder that is 80 to 95% busy when alone, in half of them a store, and a hog that
streams writes on the other cores (`hog_mix`). The simulator runs LRU for 1 ms, once.
The planner's prices for a limit were judged before any such mix was run. Seeds 100 to 105 were
then looked at. Seed 2 failed at first, as A4's misses were a ceiling even where a limit made each
cheaper, and that rule was mended.

- *Hog's share* is of the memory channels' peak, under the default.
- *Gain* is in high priority's throughput, under the model's plan. The promise describes a Xeon,
  whose prefetcher and descriptors miss more than the simulator's ideal cache, so the simulated
  gain belongs at the low end of its range.
- *Won back* is of the throughput that high priority has with no hog. The target is 80%, where the
  hog's share is over half.
- *Hog pays* is the throughput that it loses.

{markdown_table(header, map(hog_row, HOG_SEEDS))}

### A Kubernetes node

[k8s.toml](../../examples/k8s.toml), planned at full size and simulated at 1/16. It was in view
while the neighbour's law was chosen.

{kubernetes_table()}

## Latency on one server

[mix.toml](../../examples/mix.toml) at full size, with LRU: two runs of 15 ms,
each after one lap. ± is a 95% confidence interval. The target is a p99 no worse than that of
[a plan made by hand](../../examples/mix-by-hand.json). This mix was in view while the search was
written. The p99 is pooled over the runs and has no interval; it is noisier than the mean.

{latency_section()}

## Speed

**Measured** in CPU time on {describe_host()}.

| What | Cost | Target |
| --- | --- | --- |
| `plan --planner model` for {MANY_WORKLOADS} workloads, in `import numpy`s, on one mix \
| {", ".join(f"{ratio:.0f}" for ratio in planning_ratios())} | 200 |
| Its step that changes nothing, as a part of a one-second interval \
| {format_fraction(step_s)} | {format_fraction(STEP_TARGET_SHARE)} |

[The loop around the step](planner_speed.md) is timed with A4.
""",
    )


if __name__ == "__main__":
    main()
