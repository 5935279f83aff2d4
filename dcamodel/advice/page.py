"""`recommend --report`: the page to attach to a change review."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from dcamodel.advice import report as advice_report
from dcamodel.advice.result import Option, Outlook, Recommendation
from dcamodel.advice.sensitivity import assumptions
from dcamodel.base import shell
from dcamodel.base.shell import Markup, tag
from dcamodel.base.units import (
    format_bytes,
    format_bytes_per_s,
    format_packets_per_s,
    format_percent,
    format_seconds,
)
from dcamodel.model.results.prediction import predict
from dcamodel.model.results.report import CAUSE_WORDS, format_figure
from dcamodel.model.results.types import HIT_METRICS, METRICS, Metric, Prediction, StepFigures
from dcamodel.spec.figures import LABELS
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network

_WORKLOAD_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "llc_miss": ("LLC misses", format_percent),
    "miss_wait_s": ("misses' cost to a packet", advice_report.format_wait),
    "absorbed_stall_s": ("pause that the ring absorbs", format_seconds),
    "packets_per_s": ("accepted", format_packets_per_s),
    "max_packets_per_s": ("flat out", format_packets_per_s),
    "no_drop_packets_per_s": ("without loss", format_packets_per_s),
}


def advice_page(scenario: Scenario, advice: Recommendation) -> str:
    assert advice.present
    best = advice.changes[:1]
    scenarios = [scenario, *(scenario.replace(change.keys) for change in best)]
    predictions = [predict(each) for each in scenarios]
    columns = ["now", "after"][: len(scenarios)]
    headline, *more = advice.summary.splitlines()
    names = ", ".join(workload.name for workload in scenario.workloads[:4])
    return shell.page(
        f"DDIO advice for {names} on {scenario.machine.preset}",
        shell.verdict(headline, *more, advice.cost, advice.confidence, good=not advice.matters),
        shell.section("Warnings", shell.bullets(advice.warnings)),
        shell.section(
            "Before and after" if best else "The present setting",
            *(tag("p", f"After: {change.title}.") for change in best),
            shell.table(
                ["", *columns],
                [*_metrics(predictions), *_outlook_rows([advice.present, *best])],
            ),
            shell.note("Bars are estimates, and the dark line is the range."),
        ),
        shell.section("Changes and their commands, best first", *_changes(advice)),
        shell.section("Why", tag("p", advice.reason), _causes(advice)),
        shell.section("The ring map", *_ring_map(advice, scenarios)),
        shell.section("The life of a line", *_life(predictions, columns)),
        shell.section("Assumptions", *_assumptions(scenario, advice)),
        shell.section("The scenario", shell.code(_toml(scenario.to_dict()))),
    )


def _metrics(predictions: Sequence[Prediction]) -> Iterator[list[str]]:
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


def _ranged(name: str, metric: Metric | None, full: float) -> str:
    if metric is None:
        return "-"
    return tag(
        "div",
        tag("strong", format_figure(name, metric.estimate)),
        shell.bar(metric.estimate / full, metric.low / full, metric.high / full),
        tag("small", f"{format_figure(name, metric.low)} to {format_figure(name, metric.high)}"),
    )


def _outlook_rows(outlooks: Sequence[Outlook]) -> Iterator[list[str]]:
    yield ["share of the memory channels", *(format_percent(o.channel_share) for o in outlooks)]
    several = len(outlooks[0].workloads) > 1
    for versions in zip(*(outlook.workloads for outlook in outlooks), strict=True):
        for field, (label, show) in _WORKLOAD_FIGURES.items():
            values = [getattr(version, field) for version in versions]
            if values[0] is not None:
                title = f"{versions[0].name}: {label}" if several else label
                yield [title, *("-" if value is None else show(value) for value in values)]


def _changes(advice: Recommendation) -> Iterator[Markup]:
    for number, change in enumerate(advice.changes, 1):
        yield tag("h3", f"{number}. {advice_report.sentence(change.title)}")
        yield tag("p", f"{advice_report.outcome(advice, change)} The price: {change.price}.")
        yield shell.code(change.commands)


def _causes(advice: Recommendation) -> Markup:
    total = sum(cause.bytes_per_s for cause in advice.causes)
    rows = [
        [
            CAUSE_WORDS[cause.cause].format(cause.workload),
            tag("div", format_bytes_per_s(cause.bytes_per_s), shell.bar(cause.bytes_per_s / total)),
        ]
        for cause in sorted(advice.causes, key=lambda cause: -cause.bytes_per_s)
        if cause.bytes_per_s > max(1e5, 0.005 * total)
    ]
    return shell.table(["cause", "memory traffic"], rows) if rows else Markup()


def _ring_map(advice: Recommendation, scenarios: Sequence[Scenario]) -> Iterator[Markup]:
    rows = advice_report.options_by_ring(advice)
    most = max(1e9, *(advice.budgeted_bytes_per_s(option) for row in rows for option in row))
    present_ways = scenarios[0].machine.ddio_ways
    # A change is on the map only if it turns nothing but the map's two knobs.
    advised = [
        (option.rx_ring, option.ddio_ways)
        for change in advice.changes[:1]
        for option in advice.options
        if option.memory_bytes_per_s == change.memory_bytes_per_s
        and option.ddio_ways == scenarios[-1].machine.ddio_ways
    ]

    def cell(option: Option) -> Markup:
        value, place = advice.budgeted_bytes_per_s(option), (option.rx_ring, option.ddio_ways)
        marks = {
            "fits": advice.has_budget and option.feasible,
            "now": place == (advice.rx_ring, present_ways),
            "advised": [place] == advised,
        }
        return tag(
            "span",
            f"{value / 1e9:.{int(value < 9.95e9)}f}",
            class_=" ".join(["cell", *(name for name, is_set in marks.items() if is_set)]),
            style=f"background:rgba(230,120,30,{0.05 + 0.7 * value / most:.2f})",
        )

    def ring(option: Option) -> Markup:
        return tag("div", str(option.rx_ring or "-"), tag("small", advice_report.absorbs(option)))

    yield tag(
        "p",
        f"Cautious memory {'writes' if advice.is_about_writes else 'traffic'} in GB/s, by DDIO "
        "ways (across) and RX ring (down, with the pause that it absorbs). Dashed is now."
        + " Blue is advised." * (len(advised) == 1)
        + " Underlined figures fit." * advice.has_budget,
    )
    header = ["ring", *(str(option.ddio_ways) for option in rows[0])]
    table = shell.table(header, ([ring(row[0]), *map(cell, row)] for row in rows))
    yield tag("div", table, class_="map")


def _life(predictions: Sequence[Prediction], columns: Sequence[str]) -> Iterator[Markup]:
    for versions in zip(*(each.workloads for each in predictions), strict=True):
        for pool in versions[0].pools:
            if pool.role not in ("payload", "copy"):
                continue
            same = [next((p for p in each.pools if p.name == pool.name), None) for each in versions]
            steps = [{(s.event, s.queue): s for s in each.steps} if each else {} for each in same]
            sizes = " → ".join(format_bytes(each.footprint_bytes) for each in same if each)
            yield tag("h3", f"{versions[0].name}: {pool.name} ({sizes})")
            yield shell.table(
                ["step", *columns],
                (
                    [
                        tag("div", event, tag("small", f"after the queue “{queue}”")),
                        *(_step(own.get((event, queue))) for own in steps),
                    ]
                    for event, queue in steps[0]
                ),
            )


def _step(step: StepFigures | None) -> str:
    if step is None:
        return "-"
    lost = f"{format_bytes_per_s(step.written_back_bytes_per_s)} written back before it"
    return tag("div", f"{format_percent(step.hit)} hit", shell.bar(step.hit), tag("small", lost))


def _assumptions(scenario: Scenario, advice: Recommendation) -> Iterator[Markup]:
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
    yield shell.bullets(items)
    if advice.sensitivity:
        yield shell.table(*advice_report.sensitivity_table(advice), left=2)
        yield shell.bullets(advice_report.other_advice(advice))


def _toml(tables: Mapping[str, Any]) -> Iterator[str]:
    """JSON's strings, numbers, booleans and lists are TOML's too."""

    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            return f"{{ {', '.join(f'{json.dumps(k)} = {text(v)}' for k, v in value.items())} }}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(text, value))}]"
        return json.dumps(value, ensure_ascii=False)

    yield f"format_version = {tables['format_version']}"
    named = [("[machine]", tables["machine"]), *(("[[workload]]", t) for t in tables["workload"])]
    for header, table in named:
        yield from ("", header, *(f"{key} = {text(value)}" for key, value in table.items()))
