"""`calibrate`: choose what to fit, fit it, and say what the data leaves open."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any

from dcamodel.base.document import Document, Reported, Table
from dcamodel.base.errors import InputError, located
from dcamodel.compare.calibration.fitting import (
    AS_GOOD,
    POOL,
    Fit,
    Rule,
    Span,
    find_span,
    fitted,
    networks,
    spans_of,
)
from dcamodel.compare.runs import MeasuredRun, error_scale, estimates_for, estimates_of
from dcamodel.spec.calibration import Calibration, machine_identity
from dcamodel.spec.figures import LABELS
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS
from dcamodel.spec.scenario import Scenario

LEAVE_ONE_OUT_RUNS = 3
MOST_RUNS = 200
USUAL_CONSTANTS = ("spare", "evenness")  # the others show only in some workloads
_SUSPECTS = ("queues.tx", "queues.rx", POOL, "queues.swing")  # the likeliest first
_POOR_FIT = 0.05
_NEGLIGIBLE = 0.005
_WIDE_RANGE = 0.5  # of an unknown's span
_TRADED = 0.1  # how far along its span another unknown moves to make up for this one
_TELLING_POINTS = 0.08
_LOGGED = [name for name in LABELS if name != "cpu_first_touch_hit"]  # what counters can measure


@dataclass(frozen=True)
class FittedValue:
    key: str
    given: float
    value: float
    low: float  # values from here to `high` fit as well
    high: float


@dataclass(frozen=True, kw_only=True)
class RunFit:
    """Mean absolute errors: hit rates as fractions, traffic as a share of the data rate."""

    name: str
    error_before: float
    error_after: float
    error_left_out: float | None


@dataclass(frozen=True, kw_only=True)
class CalibrationReport(Reported):
    calibration: Calibration
    fitted: tuple[FittedValue, ...]
    rules: dict[str, int | str]  # machine keys with few values, changed to the one that fits
    runs: tuple[RunFit, ...]
    ambiguities: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def leave_one_out_error(self) -> float | None:
        errors = [run.error_left_out for run in self.runs if run.error_left_out is not None]
        return fmean(errors) if errors else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "fitted": [dataclasses.asdict(value) for value in self.fitted],
            "rules": self.rules,
            "runs": [dataclasses.asdict(run) for run in self.runs],
            "error_before": fmean(run.error_before for run in self.runs),
            "error_after": fmean(run.error_after for run in self.runs),
            "leave_one_out_error": self.leave_one_out_error,
            "ambiguities": list(self.ambiguities),
            "warnings": list(self.warnings),
        }

    def document(self) -> Document:
        rows = [[key, "-", str(value), "-"] for key, value in self.rules.items()]
        rows += [
            [v.key, f"{v.given:.7g}", f"{v.value:.7g}", f"{v.low:.7g} to {v.high:.7g}"]
            for v in self.fitted
        ]
        yield Table(["key", "was", "fitted", "fits as well"], rows)
        if not rows:
            yield "Nothing was changed: no fit explains the logs better than the scenario as it is."
        yield Table(
            ["mean error in points", "before", "after", "left out"],
            [
                [run.name, *map(_points, (run.error_before, run.error_after, run.error_left_out))]
                for run in self.runs
            ],
        )
        left_out = (
            f"A leave-one-out error needs {LEAVE_ONE_OUT_RUNS} runs; 'after' flatters the fit."
            if self.leave_one_out_error is None
            else f"Leave-one-out error: {_points(self.leave_one_out_error)} points."
        )
        yield "\n".join([left_out, *self.ambiguities])


def _points(error: float | None) -> str:
    return "-" if error is None else f"{100 * error:.1f}"


def mean_error(run: MeasuredRun, calibration: Calibration | None = None) -> float:
    scenario = calibration.apply(run.scenario) if calibration else run.scenario
    return fmean(map(abs, run.errors(estimates_for([run], [scenario])[0]).values()))


def calibrate(
    runs: Sequence[MeasuredRun], keys: Sequence[str] = (), *, queues_known: bool = False
) -> CalibrationReport:
    """Fit `keys` to the runs. With none, fit the simplest thing that explains them."""
    runs = _checked(runs)
    scenarios = [run.scenario for run in runs]
    asked = list(dict.fromkeys(find_span(key, scenarios) for key in keys))
    only_constants = asked and all(span.workload is None for span in asked)
    explanations = [] if only_constants else explanations_of(runs, queues_known)
    best = fitted(runs, asked) if asked else simplest(explanations)
    values = tuple(
        FittedValue(span.name, span.given, value, *(best.values(end)[span] for end in ends))
        for (span, value), ends in zip(best.values().items(), best.ends, strict=True)
    )
    left_out = len(runs) >= LEAVE_ONE_OUT_RUNS
    run_fits = tuple(
        RunFit(
            name=run.name,
            error_before=mean_error(run),
            error_after=mean_error(run, best.calibration()),
            error_left_out=mean_error(run, best.calibration(best.best(n))) if left_out else None,
        )
        for n, run in enumerate(runs)
    )
    report = CalibrationReport(
        calibration=best.calibration(),
        fitted=values,
        rules=dict(best.rules),
        runs=run_fits,
        ambiguities=(*_rivals(best, explanations), *_loose_unknowns(best)),
        warnings=tuple(_warnings(best, explanations, run_fits)),
    )
    saved = dataclasses.replace(report.calibration.made_in(scenarios), evidence=report.to_dict())
    return dataclasses.replace(report, calibration=saved)


def _checked(runs: Sequence[MeasuredRun]) -> tuple[MeasuredRun, ...]:
    if not 1 <= len(runs) <= MOST_RUNS:
        raise InputError(f"a calibration takes 1 to {MOST_RUNS} runs, got {len(runs)}")
    for run, estimates in zip(
        runs, estimates_for(runs, [run.scenario for run in runs]), strict=True
    ):
        with located(run.name):
            if machine_identity(run.scenario.machine) != machine_identity(runs[0].scenario.machine):
                raise InputError(f"is of another machine than {runs[0].name}; calibrate each alone")
            if not run.errors(estimates):
                raise InputError("measures nothing that occurs in its scenario")
    return tuple(runs)


def explanations_of(runs: tuple[MeasuredRun, ...], queues_known: bool) -> list[Fit]:
    """Fits of nothing, of each queue and of the constants; pairs and rules if those fall short."""
    scenarios = [run.scenario for run in runs]
    suspects = []
    for flow in () if queues_known else networks(scenarios[0]):
        spans = spans_of(flow.name, scenarios)
        # A length for each core comes from sampling, so it is fitted only on request.
        sampled = [f"queues.{key}" for key, x in vars(flow.queues).items() if isinstance(x, tuple)]
        suspects += [spans[key] for key in _SUSPECTS if key in spans and key not in sampled]
    fits = [fitted(runs, []), *(fitted(runs, [suspect]) for suspect in suspects)]
    measured = sum(len(run.fitted_metrics) for run in runs)
    if measured > 1 and min(fit.cost for fit in fits) > AS_GOOD:
        # Pairs among the best three, which bounds the work however many workloads there are.
        leading = {fit.spans[0] for fit in sorted(fits[1:], key=lambda fit: fit.cost)[:3]}
        pairs = combinations([suspect for suspect in suspects if suspect in leading], 2)
        fits += [fitted(runs, pair) for pair in pairs]
    constants = [find_span(key, scenarios) for key in USUAL_CONSTANTS]
    fits.append(fitted(runs, constants))
    if min(fit.cost for fit in fits) > AS_GOOD:
        rules = dict.fromkeys(rule for each in scenarios for rule in _other_rules(each))
        fits += [fitted(runs, spans, [rule]) for spans in ([], constants) for rule in rules]
    return fits


def _other_rules(scenario: Scenario) -> list[Rule]:
    """Where shared lines go, as the measured generations differ in it."""
    machine = scenario.machine
    if machine.inclusive:
        return []
    rules: list[Rule] = [("shared_ways", ways) for ways in (2, 4) if ways <= machine.llc_ways]
    if any(workload.access == "read" for workload in scenario.workloads):
        rules += [("cpu_read_moves_to", place) for place in ("shared", "l2")]
    return [(key, value) for key, value in rules if getattr(machine, key) != value]


def simplest(fits: Sequence[Fit]) -> Fit:
    """The first fit that is as good as any: they come with the simplest and likeliest first."""
    least = min(fit.cost for fit in fits)
    return next(fit for fit in fits if fit.cost <= least + AS_GOOD)


def describe(fit: Fit, row: int | None = None) -> str:
    settings = [f"{key} = {value}" for key, value in fit.rules]
    settings += [f"{span.name} = {value:.10g}" for span, value in fit.values(row).items()]
    return " with ".join(settings) or "the scenario as it is"


def _rivals(best: Fit, explanations: Sequence[Fit]) -> Iterator[str]:
    """Other explanations that fit as well, and are not just this one with more unknowns."""
    accepted = [{*best.spans, *best.rules}]
    for fit in explanations:
        keys = {*fit.spans, *fit.rules}
        if fit.cost <= best.cost_limit and not any(simpler <= keys for simpler in accepted):
            accepted.append(keys)
            yield (
                f"The data cannot tell {describe(best)} from {describe(fit)}. "
                f"{_deciding_run(best, fit)}"
            )


def _deciding_run(one: Fit, other: Fit) -> str:
    """The measurement on which two fits disagree the most."""
    base = one.runs[0].scenario
    trials = {"these settings": base, **dict(_other_settings(base))}
    widest, advice = (
        _TELLING_POINTS,
        "Other ring sizes or ways would not either; sample the queues.",
    )
    for setting, scenario in trials.items():
        first, second = estimates_of([fit.calibration().apply(scenario) for fit in (one, other)])
        for metric in [name for name in _LOGGED if name in first and name in second]:
            gap = abs(first[metric] - second[metric]) / error_scale(scenario, metric)
            if gap > widest:
                widest = gap
                advice = f"A log of {LABELS[metric]} with {setting} would ({100 * gap:.0f} points)."
    return advice


def _other_settings(scenario: Scenario) -> Iterator[tuple[str, Scenario]]:
    machine = scenario.machine
    changes = [{"ddio_ways": max(MIN_DDIO_WAYS, min(2 * machine.ddio_ways, machine.llc_ways))}]
    for workload in networks(scenario):
        rings = (workload.rx_ring // 4, workload.rx_ring * 4)
        changes += [{f"{workload.name}.rx_ring": ring} for ring in rings if ring]
    for change in changes:
        try:
            changed = scenario.replace(change)
        except InputError:  # a ring that the given queues or pool do not allow
            continue
        yield ", ".join(f"{key} = {value}" for key, value in change.items()), changed


def _loose_unknowns(best: Fit) -> Iterator[str]:
    traded: set[frozenset[Span]] = set()
    for index, (span, (low, high)) in enumerate(zip(best.spans, best.ends, strict=True)):
        moves = abs(best.at[high] - best.at[low])
        partners = frozenset(best.spans[n] for n, move in enumerate(moves) if move > _TRADED)
        if span in partners and len(partners) > 1:
            if partners not in traded:
                traded.add(partners)
                yield (
                    f"The data cannot tell {describe(best, low)} from {describe(best, high)}: "
                    "one makes up for the other."
                )
        elif moves[index] > _WIDE_RANGE or (best.at[high, index] == 1 and span.key == POOL):
            yield (
                f"The data does not settle {span.name}: anything from "
                f"{best.values(low)[span]} to {best.values(high)[span]} fits as well."
            )


def _warnings(best: Fit, explanations: Sequence[Fit], runs: Sequence[RunFit]) -> Iterator[str]:
    if (worst := max(runs, key=lambda run: run.error_after)).error_after > _POOR_FIT:
        yield (
            f"the fit still misses {worst.name} by {100 * worst.error_after:.1f} points, so "
            "something else differs from the scenario; `dcamodel validate` lists the usual causes"
        )
    if explanations and (better := simplest(explanations)).cost + AS_GOOD < best.cost:
        yield f"{describe(better)} fits better than the keys that were asked for"
    left_out = [run.error_left_out for run in runs if run.error_left_out is not None]
    if left_out and fmean(left_out) > fmean(run.error_before for run in runs) + _NEGLIGIBLE:
        yield "runs that are left out of the fit get worse, not better: do not rely on it"
