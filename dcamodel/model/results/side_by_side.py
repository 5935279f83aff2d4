"""Several scenarios' predictions in one table, with the keys in which they differ."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from dcamodel.base.document import Table, Verdict
from dcamodel.base.units import (
    format_bytes_per_s,
    format_loss,
    format_packets_per_s,
    format_percent,
    format_seconds,
)
from dcamodel.model.results.types import HIT_METRICS, METRICS, Prediction
from dcamodel.spec import keys
from dcamodel.spec.figures import LABELS
from dcamodel.spec.observed import NO_LOSS
from dcamodel.spec.scenario import Scenario

_RATES = {
    "packets_per_s": "accepted",
    "max_packets_per_s": "flat out",
    "no_drop_packets_per_s": "without loss",
}
_WIDEST_VALUE = 32


def answer(names: Sequence[str], predictions: Sequence[Prediction]) -> Verdict:
    totals = [prediction.memory_bytes_per_s.estimate for prediction in predictions]
    least, most = (totals.index(pick(totals)) for pick in (min, max))
    lowest, highest = format_bytes_per_s(totals[least]), format_bytes_per_s(totals[most])
    lines = [
        f"{name} loses {format_loss(lost)} of {flow.name}'s packets."
        for name, prediction in zip(names, predictions, strict=True)
        for flow in prediction.workloads
        if (lost := flow.drop_rate or 0) >= NO_LOSS
    ]
    against = f"{lowest}, against {highest} for {names[most]}"
    lines.append(
        f"All send the same to memory: about {lowest}."
        if lowest == highest
        else f"{names[least]} sends the least to memory: {against}."
    )
    return Verdict(lines[0], lines[1:])


def details(
    names: Sequence[str], scenarios: Sequence[Scenario], predictions: Sequence[Prediction]
) -> list[Table]:
    """Each difference is from the first scenario."""
    alone = all(len(scenario.workloads) == 1 for scenario in scenarios)
    given = [dict(_settings(scenario, alone)) for scenario in scenarios]
    differing = [
        [key, *(own.get(key, "-")[:_WIDEST_VALUE] for own in given)]
        for key in dict.fromkeys(key for own in given for key in own)
        if len({own.get(key, "-") for own in given}) > 1
    ]
    figures = [dict(_figures(prediction, alone)) for prediction in predictions]
    rows = [
        [label, *_cells([own.get((label, kind)) for own in figures], kind)]
        for label, kind in dict.fromkeys(key for own in figures for key in own)
    ]
    return [Table(["estimate", *names], rows), Table(["differs in", *names], differing)]


def _settings(scenario: Scenario, alone: bool) -> Iterator[tuple[str, str]]:
    """Every key with its value, defaults included, so that a difference shows both sides."""
    yield "preset", scenario.machine.preset
    own = scenario.to_dict()["machine"]
    yield "ddio_ways", str(scenario.machine.ddio_ways)
    yield from ((key, str(value)) for key, value in own.items() if key != "preset")
    for user in scenario.workloads:
        prefix = "" if alone else f"{user.name}."
        yield f"{prefix}kind", user.kind
        yield from _values(user, keys.WORKLOAD[user.kind], prefix)


def _values(source: Any, table: Mapping[str, keys.Key], prefix: str) -> Iterator[tuple[str, str]]:
    for name, key in table.items():
        if (value := getattr(source, key.field)) is None or name in ("name", "under"):
            continue
        if key.table:
            yield from _values(value, key.table, f"{prefix}{name}.")
        elif key.field == "bytes_per_s":
            yield prefix + name, format_bytes_per_s(value)
        elif key.unit == "s":
            yield prefix + name, format_seconds(value)
        else:
            yield prefix + name, str(value if key.unit == "B/s" else key.dump(value))


def _figures(prediction: Prediction, alone: bool) -> Iterator[tuple[tuple[str, str], float]]:
    for name in METRICS:
        if metric := getattr(prediction, name):
            yield (LABELS[name], "share" if name in HIT_METRICS else "bytes"), metric.estimate
    yield ("memory traffic", "bytes"), prediction.memory_bytes_per_s.estimate
    for workload in prediction.workloads:
        prefix = "" if alone else f"{workload.name}: "
        if workload.llc_miss:
            yield (f"{prefix}LLC miss", "share"), workload.llc_miss.estimate
        for name, label in {"drop_rate": "loss", "p99_s": "p99"}.items():
            if (value := getattr(workload, name)) is not None:
                yield (prefix + label, label), value
        for name, label in _RATES.items() if workload.max_packets_per_s else ():
            yield (prefix + label, "packets"), getattr(workload, name)


def _cells(values: Sequence[float | None], kind: str) -> Iterator[str]:
    formats: dict[str, Callable[[float], str]] = {
        "share": format_percent,
        "bytes": format_bytes_per_s,
        "packets": format_packets_per_s,
        "loss": format_loss,
        "p99": format_seconds,
    }
    show, first = formats[kind], values[0]
    gap = _points if kind == "share" else show
    for value in values:
        if value is None or first is None or show(value) == show(first):
            yield "-" if value is None else show(value)
        else:
            yield f"{show(value)} ({'+' if value > first else '-'}{gap(abs(value - first))})"


def _points(share: float) -> str:
    return f"{100 * share:.1f}"
