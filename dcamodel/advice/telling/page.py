"""`recommend --report`: the page to attach to a change review."""

from collections.abc import Iterator, Sequence
from datetime import date

from dcamodel.advice.purchase import Purchase
from dcamodel.advice.result import Recommendation
from dcamodel.advice.telling.screen import answer, details
from dcamodel.base.document import Bar, Block, Bullets, Cell, Code, Note, Section, Table
from dcamodel.base.page import as_page
from dcamodel.base.units import format_bytes, format_bytes_per_s, format_percent
from dcamodel.model.results.prediction import predict
from dcamodel.model.results.report import CAUSE_WORDS, format_figure
from dcamodel.model.results.types import METRICS, TRAFFIC_METRICS, Metric, Prediction, StepFigures
from dcamodel.spec.figures import LABELS
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.writing import toml_text


def advice_page(scenario: Scenario, result: Recommendation | Purchase, command: str) -> str:
    """`command` is the command line that gave the result."""
    warnings = Section("Warnings", [Bullets(result.warnings)])
    if isinstance(result, Purchase):
        cpu, body = ", ".join(each.name for each in result.cpus), [*result.document(True), warnings]
    else:
        cpu, body = scenario.machine.preset, [*answer(result), warnings, *_depth(scenario, result)]
    body += [
        Section("The scenario", [Code(toml_text(scenario.to_dict()).splitlines())]),
        Section("This report", [f"Made on {date.today().isoformat()} by:", Code([command])]),
    ]
    names = ", ".join(workload.name for workload in scenario.workloads[:4])
    return as_page(f"DDIO advice for {names} on {cpu}", body)


def _depth(scenario: Scenario, advice: Recommendation) -> Iterator[Block]:
    scenarios = [scenario, scenario.replace(advice.advised.keys)] if advice.advised else [scenario]
    predictions = [predict(each) for each in scenarios]
    columns = ["now", "after"][: len(scenarios)]
    note = Note("Bars are estimates, and the dark line is the range.")
    yield Section("The cache", [Table(["", *columns], list(_metrics(predictions))), note])
    yield Section("Where the traffic comes from", [_causes(advice)])
    yield from details(advice)
    yield Section("The life of a line", [*_life(predictions, columns)])
    assumed = {row.key: row.assumed for row in advice.sensitivity}
    lines = [f"{key} was not given, so it assumes {what}." for key, what in assumed.items()]
    yield Section("Assumptions", [Bullets(lines)])


def _metrics(predictions: Sequence[Prediction]) -> Iterator[list[str | Cell]]:
    most = max(getattr(each, name).high for each in predictions for name in TRAFFIC_METRICS)
    for name in METRICS:
        metrics: list[Metric | None] = [getattr(each, name) for each in predictions]
        if any(metrics):
            full = max(1.0, most) if name in TRAFFIC_METRICS else 1.0
            yield [LABELS[name], *(_ranged(name, metric, full) for metric in metrics)]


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
