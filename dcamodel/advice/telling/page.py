"""`recommend --report`: the page to attach to a change review."""

from collections.abc import Iterator, Sequence
from datetime import date

from dcamodel.advice.purchase import Purchase
from dcamodel.advice.result import Recommendation
from dcamodel.advice.telling.details import details
from dcamodel.advice.telling.screen import answer
from dcamodel.base.document import Bar, Block, Bullets, Cell, Code, Note, Section, Table
from dcamodel.base.page import as_page
from dcamodel.base.units import (
    format_bytes,
    format_bytes_per_s,
    format_percent,
)
from dcamodel.model.diagnosis.assumptions import assumptions
from dcamodel.model.results.prediction import predict
from dcamodel.model.results.report import CAUSE_WORDS, format_figure
from dcamodel.model.results.types import HIT_METRICS, METRICS, Metric, Prediction, StepFigures
from dcamodel.spec.figures import LABELS
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.writing import toml_text


def advice_page(scenario: Scenario, advice: Recommendation, command: str) -> str:
    """`command` is the command line that gave the advice."""
    scenarios = [scenario, scenario.replace(advice.advised.keys)] if advice.advised else [scenario]
    predictions = [predict(each) for each in scenarios]
    columns = ["now", "after"][: len(scenarios)]
    names = ", ".join(workload.name for workload in scenario.workloads[:4])
    figures = Table(["", *columns], list(_metrics(predictions)))
    return as_page(
        f"DDIO advice for {names} on {scenario.machine.preset}",
        [
            *answer(advice),
            Section("Warnings", [Bullets(advice.warnings)]),
            Section(
                "The cache", [figures, Note("Bars are estimates, and the dark line is the range.")]
            ),
            Section("Where the traffic comes from", [_causes(advice)]),
            *details(advice),
            Section("The life of a line", [*_life(predictions, columns)]),
            Section("Assumptions", [_assumptions(scenario)]),
            *_provenance(scenario, command),
        ],
    )


def purchase_page(scenario: Scenario, purchase: Purchase, command: str) -> str:
    warnings = Section("Warnings", [Bullets(purchase.warnings)])
    title = f"DDIO on {', '.join(cpu.name for cpu in purchase.cpus)}"
    return as_page(title, [*purchase.document(), warnings, *_provenance(scenario, command)])


def _provenance(scenario: Scenario, command: str) -> Iterator[Block]:
    yield Section("The scenario", [Code(toml_text(scenario.to_dict()).splitlines())])
    yield Section("This report", [f"Made on {date.today().isoformat()} by:", Code([command])])


def _metrics(predictions: Sequence[Prediction]) -> Iterator[list[str | Cell]]:
    for name in METRICS:
        metrics: list[Metric | None] = [getattr(each, name) for each in predictions]
        if any(metrics):
            full = 1.0 if name in HIT_METRICS else _most_traffic(predictions)
            yield [LABELS[name], *(_ranged(name, metric, full) for metric in metrics)]


def _most_traffic(predictions: Sequence[Prediction]) -> float:
    return max(
        1.0,
        *(each.memory_write_bytes_per_s.high for each in predictions),
        *(each.memory_read_bytes_per_s.high for each in predictions),
    )


def _ranged(name: str, metric: Metric | None, full: float) -> str | Cell:
    if metric is None:
        return "-"
    return Cell(
        format_figure(name, metric.estimate),
        f"{format_figure(name, metric.low)} to {format_figure(name, metric.high)}",
        Bar(metric.estimate / full, metric.low / full, metric.high / full),
    )


def _causes(advice: Recommendation) -> Table:
    total = sum(cause.bytes_per_s for cause in advice.causes)
    rows: list[list[str | Cell]] = [
        [
            CAUSE_WORDS[cause.cause].format(cause.workload),
            Cell(format_bytes_per_s(cause.bytes_per_s), bar=Bar(cause.bytes_per_s / total)),
        ]
        for cause in sorted(advice.causes, key=lambda cause: -cause.bytes_per_s)
        if cause.bytes_per_s > max(1e5, 0.005 * total)
    ]
    return Table(["cause", "memory traffic"], rows)


def _life(predictions: Sequence[Prediction], columns: Sequence[str]) -> Iterator[Block]:
    for versions in zip(*(each.workloads for each in predictions), strict=True):
        for pool in versions[0].pools:
            if pool.role not in ("payload", "copy"):
                continue
            same = [next((p for p in each.pools if p.name == pool.name), None) for each in versions]
            steps = [{(s.event, s.queue): s for s in each.steps} if each else {} for each in same]
            sizes = " → ".join(format_bytes(each.footprint_bytes) for each in same if each)
            rows = [
                [Cell(event, f"after the queue “{queue}”")]
                + [_step(own.get((event, queue))) for own in steps]
                for event, queue in steps[0]
            ]
            table = Table(["step", *columns], rows)
            yield Section(f"{versions[0].name}: {pool.name} ({sizes})", [table])


def _step(step: StepFigures | None) -> Cell:
    if step is None:
        return Cell("-")
    lost = f"{format_bytes_per_s(step.written_back_bytes_per_s)} written back before it"
    return Cell(f"{format_percent(step.hit)} hit", lost, Bar(step.hit))


def _assumptions(scenario: Scenario) -> Bullets:
    items = [
        f"{scenario.workloads[each.owner].name}: {each.assumed} ({each.key} was not given)."
        for each in assumptions(scenario)
    ]
    items += [
        f"{flow.name}: the stack is {flow.stack} over {flow.driver}, in {flow.mode} mode, with "
        f"touch = {flow.touch} and access = {flow.access}."
        for flow in scenario.workloads
        if isinstance(flow, Network)
    ]
    return Bullets(items)
