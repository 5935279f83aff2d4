"""`verify`: whether a change helped, from measurements, logs or readings before it and after it."""

import dataclasses
import json
import math
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from statistics import fmean, stdev
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dcamodel.base import limits
from dcamodel.base.document import Code, Document, Fields, Reported, Table, Verdict
from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.files import StrPath, read_text
from dcamodel.base.units import format_bytes_per_s
from dcamodel.compare import outcomes
from dcamodel.compare.observation import observe
from dcamodel.compare.outcomes import LOSS, MEMORY, OUTCOMES, figures_of
from dcamodel.compare.series import read_log
from dcamodel.model.results.types import TRAFFIC_METRICS
from dcamodel.spec.keys import MEASURED
from dcamodel.spec.observed import NO_LOSS, Measured, parse_measurement
from dcamodel.spec.readings import COUNTER_LOGS
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Workload
from dcamodel.traces.saved_readings import read_measurement
from dcamodel.traces.text.streams import Warn

FORMAT_VERSION = 1
_WORDS = {1: "better", 0: "same", -1: "worse"}
_NEXT = {
    "better": "Keep the change.",
    "same": "The change is not worth keeping, unless it was made for another reason.",
    "worse": "Undo the change.",
    "not_comparable": "Measure both again, in the same way and under the same load.",
}
_STANDARD_ERRORS = 2.0
_WRITES_SLACK = 0.15  # descriptors are written too, and their share changes with the rings

_DEVICE_WRITES = "device_write_bytes_per_s"  # the load, as a counter log sees it

Source = StrPath | Mapping[str, Any] | Measured


class Scattered(NamedTuple):
    value: float
    error: float = 0.0  # the standard error, from a log's samples or from repeats


Side = Mapping[str, Scattered]


class _Promise(msgspec.Struct):
    """The part of `recommend`'s JSON that says what one setting does."""

    memory_bytes_per_s: float | None = None
    workloads: list[dict[str, Any]] = []
    title: str = ""
    undo: list[str] = []

    def figures(self, user: Workload) -> dict[str, Any]:
        named = [each for each in self.workloads if each.get("name") == user.name]
        own = {**(named or self.workloads or [{}])[0], MEMORY: self.memory_bytes_per_s}
        found = {name: own.get(str(each.predicted_as)) for name, each in OUTCOMES.items()}
        return {name: value for name, value in found.items() if isinstance(value, int | float)}


class _Advice(msgspec.Struct):
    changes: list[_Promise]
    present: _Promise = msgspec.field(default_factory=_Promise)


@dataclass(frozen=True, kw_only=True)
class FigureChange:
    before: float | None
    after: float | None
    verdict: str | None  # None unless both sides have it
    promised_before: float | None
    promised_after: float | None


@dataclass(frozen=True, kw_only=True)
class Verification(Reported):
    verdict: str  # better, same, worse or not_comparable
    reason: str
    figures: dict[str, FigureChange]
    change: str | None  # the advice's title
    undo: tuple[str, ...]  # the advice's, if the host is worse
    warnings: tuple[str, ...]
    _user: Workload = dataclasses.field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        figures = {name: vars(figure) for name, figure in self.figures.items()}
        public = {name: value for name, value in vars(self).items() if name != "_user"}
        lists = {"undo": list(self.undo), "warnings": list(self.warnings)}
        return {"format_version": FORMAT_VERSION, **public, "figures": figures, **lists}

    def document(self) -> Document:
        headline = f"{self.verdict.replace('_', ' ').capitalize()}: {self.reason}."
        yield Verdict(headline, [_NEXT[self.verdict]], good=self.verdict == "better")
        rows = []
        for name, figure in self.figures.items():
            values = figure.before, figure.after, figure.promised_before, figure.promised_after
            before, after, old, new = (OUTCOMES[name].shown(each, self._user) for each in values)
            promised = ["-" if figure.promised_after is None else f"{old} to {new}"]
            row = [OUTCOMES[name].title, before, after, figure.verdict or "-"]
            rows.append(row + promised if self.change else row)
        header = ["", "before", "after", "verdict"]
        yield Table([*header, "promised"] if self.change else header, rows)
        if self.change:
            yield Fields([("Advice", self.change), ("Undo", Code(self.undo))])


def verify(
    scenario: Scenario,
    before: Source | Iterable[Source],
    after: Source | Iterable[Source],
    *,
    advice: Any = None,
    change: int = 1,
    workload: str | None = None,
) -> Verification:
    """Say whether the host is better after a change. Loss outranks latency, and that traffic.

    `before` and `after` are each a measurement such as `{"drop_rate": 0.01}`, the path of one,
    of a counter log or of a folder from `init --save`, or a list of such. `advice` is a result of
    `recommend`, or its JSON, and `change` is the number of the change that was made.
    """
    if not isinstance(scenario, Scenario):
        raise InputError(f"expected a Scenario, as `load` returns, got {shown(scenario)}")
    index, warnings = outcomes.measured_workload(scenario, workload), list[str]()
    user = scenario.workloads[index]
    with located("before"):
        old = _read_side(before, scenario, index, warnings.append)
    with located("after"):
        new = _read_side(after, scenario, index, warnings.append)
    present, promise = _promises(advice, change, warnings.append)
    signs = _signs(old, new)
    verdict, reason = _judge(old, new, signs, user)
    if verdict != "not_comparable" and not any(OUTCOMES[name].rank == LOSS for name in signs):
        warnings.append("Loss was not measured on both sides. Check it before you keep a change.")
    was, will = present.figures(user), promise.figures(user)
    figures = {
        name: FigureChange(
            before=old[name].value if name in old else None,
            after=new[name].value if name in new else None,
            verdict=_WORDS[signs[name]] if name in signs and verdict != "not_comparable" else None,
            promised_before=was.get(name),
            promised_after=will.get(name),
        )
        for name in OUTCOMES
        if name in old or name in new or (name == MEMORY and name in will)
    }
    return Verification(
        verdict=verdict,
        reason=reason,
        figures=figures,
        change=None if promise == _Promise() else promise.title or f"change {change}",
        undo=tuple(promise.undo) if verdict == "worse" else (),
        warnings=tuple(dict.fromkeys(warnings)),
        _user=user,
    )


def _promises(advice: Any, change: int, warn: Warn) -> tuple[_Promise, _Promise]:
    if advice is None:
        return _Promise(), _Promise()
    is_file = isinstance(advice, str | PathLike)
    text = read_text(advice, limits.SCENARIO_BYTES) if is_file else ""
    with located(advice if is_file else "advice"):
        try:
            table = json.loads(text) if is_file else getattr(advice, "to_dict", lambda: advice)()
            read = msgspec.convert(table, _Advice)
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise InputError(f"not the JSON of `dcamodel recommend`: {error}") from None
        if not read.changes and change == 1:
            warn("The advice had no change, so nothing was promised.")
            return _Promise(), _Promise()
        if not 1 <= change <= len(read.changes):
            raise InputError(f"has {len(read.changes)} changes, so no change {change}")
    return read.present, read.changes[change - 1]


def _signs(old: Side, new: Side) -> dict[str, int]:
    """A difference must pass the figure's usual noise, and the scatter of these very readings."""
    values = ({name: each.value for name, each in side.items()} for side in (old, new))
    signs = outcomes.differences(*values)
    for name in signs:
        scatter = _STANDARD_ERRORS * math.hypot(old[name].error, new[name].error)
        signs[name] *= abs(new[name].value - old[name].value) > scatter
    return signs


def _judge(old: Side, new: Side, signs: Mapping[str, int], user: Workload) -> tuple[str, str]:
    if other_load := _other_load(old, new, user):
        return "not_comparable", other_load
    if not signs:
        return "not_comparable", "the two sides have no figure in common"
    name = outcomes.deciding(signs)
    loss = new.get("drop_rate", Scattered(0)).value
    unmatched = "drop_rate" not in old and loss > OUTCOMES["drop_rate"].floor
    if unmatched and not (name and (signs[name] < 0 or OUTCOMES[name].rank == LOSS)):
        return "not_comparable", "packets are lost now, and the loss before was not measured"
    if name is None:
        return "same", "no figure moved by more than its noise"
    before, after = (OUTCOMES[name].shown(side[name].value, user) for side in (old, new))
    return _WORDS[signs[name]], f"{OUTCOMES[name].title} went from {before} to {after}"


def _other_load(old: Side, new: Side, user: Workload) -> str | None:
    """By what the devices wrote, or by the offered rates. A rate not given is the scenario's."""
    if _DEVICE_WRITES in old and _DEVICE_WRITES in new and not ("rate" in old and "rate" in new):
        written = [side[_DEVICE_WRITES].value for side in (old, new)]
        kept = [1 - side.get("drop_rate", Scattered(0)).value for side in (old, new)]
        flat_out = "throughput" in old or "loss_free" in old
        if not flat_out and not math.isclose(
            written[0] * kept[1], written[1] * kept[0], rel_tol=_WRITES_SLACK
        ):
            return "devices wrote {} before and {} after".format(*map(format_bytes_per_s, written))
    usual = Scattered(outcomes.offered(user))
    rates = [side.get("rate", usual).value for side in (old, new)]
    if outcomes.is_same_load(*rates):
        return None
    before, after = (OUTCOMES["throughput"].shown(rate, user) for rate in rates)
    return f"the load was {before} before and {after} after"


def as_measured(given: object) -> Measured:
    if isinstance(given, Mapping) and given.get("drop_rate") == 1:
        given = {**given, "drop_rate": 1 - NO_LOSS}  # a change may well lose every packet
    measured = given if isinstance(given, Measured) else parse_measurement(given)
    if measured == Measured():
        raise InputError('has no figure; a measurement is such as {"drop_rate": 0.001}')
    return measured


def _read_side(
    given: Source | Iterable[Source], scenario: Scenario, index: int, warn: Warn
) -> dict[str, Scattered]:
    """A figure that several sources have is their mean, and their spread is its noise."""
    one = isinstance(given, str | PathLike | Mapping) or not isinstance(given, Iterable)
    readings = defaultdict(list)
    for source in [given] if one else given:  # type: ignore[union-attr]
        for name, reading in _read(source, scenario, index, warn):
            readings[name].append(reading)
    if not readings:
        raise InputError("give a measurement, a counter log or a folder from `init --save`")
    return {name: _pooled(each) for name, each in readings.items()}


def _pooled(readings: list[Scattered]) -> Scattered:
    values, errors = zip(*readings, strict=True)
    spread = stdev(values) if len(values) > 1 else 0.0
    return Scattered(fmean(values), max(spread, *errors) / math.sqrt(len(values)))


def _read(
    source: object, scenario: Scenario, index: int, warn: Warn
) -> Iterator[tuple[str, Scattered]]:
    if not isinstance(source, str | PathLike):
        measured = as_measured(source)
    elif (path := Path(source)).is_dir():
        measured = read_measurement(path, lambda message: warn(f"{path}: {message}"))
        for log in filter(Path.is_file, (path / name for name in COUNTER_LOGS.values())):
            try:
                yield from _logged(log, scenario, warn)
            except InputError as error:
                warn(f"a recorded log is of no use: {error}")
    elif path.is_fifo():  # which can be read only once
        with located(path), NamedTemporaryFile() as copy, path.open("rb") as pipe:
            shutil.copyfileobj(pipe, copy)
            copy.flush()
            yield from _read(copy.name, scenario, index, warn)
        return
    elif (table := _json_in(path)) is None:
        yield from _logged(path, scenario, warn)
        return
    else:
        with located(path):
            measured = as_measured(table)
    for name, value in figures_of(measured, scenario.workloads[index]).items():
        yield name, Scattered(value)


def _json_in(path: Path) -> object:
    """None for what can only be a counter log, such as perf's many objects or a large file."""
    text = ""
    with suppress(InputError):  # the log's reader names the fault
        text = read_text(path, limits.SCENARIO_BYTES)
    with located(path):
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            if text.lstrip().startswith("{") and not str(error).startswith("Extra data"):
                raise InputError(f"not valid JSON: {error}") from None
            if any(f'"{key}"' in text for key in MEASURED):
                raise InputError("a measurement is one JSON object, and nothing else") from None
            return None


def _logged(path: Path, scenario: Scenario, warn: Warn) -> Iterator[tuple[str, Scattered]]:
    log = read_log(path, snc=scenario.machine.snc)
    seen = observe(scenario, [log])
    for warning in seen.warnings:
        warn(warning.partition("; --")[0])  # its remedy is a flag of `validate`
    series = log.sockets.get(seen.socket, next(iter(log.sockets.values()))).steady()
    (part,) = seen.parts
    values = {name: each.value for name, each in part.measured.items()}
    if all(name in values for name in TRAFFIC_METRICS):
        values[MEMORY] = sum(values[name] for name in TRAFFIC_METRICS)
    if part.device_write_bytes_per_s:
        values[_DEVICE_WRITES] = part.device_write_bytes_per_s
    samples = {MEMORY: series.traffic("memory"), "pcie_write_hit": series.write_hit_rates()}
    for name, value in values.items():
        known = (each := samples.get(name, np.empty(0)))[np.isfinite(each)]
        error = float(known.std(ddof=1)) / math.sqrt(len(known)) if len(known) > 1 else 0.0
        yield name, Scattered(value, error)
