"""`verify`: whether a change helped, from a reading before it and a reading after it."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import msgspec

from dcamodel.base import limits
from dcamodel.base.document import Code, Document, Fields, Reported, Table, Verdict
from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.files import read_text
from dcamodel.base.units import format_bytes_per_s
from dcamodel.compare import outcomes
from dcamodel.compare.outcomes import LOSS, MEMORY, OUTCOMES
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Workload
from dcamodel.traces.text.streams import Warn
from dcamodel.trials.readings import DEVICE_WRITES, Scattered, Source, read_side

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
        old = read_side(before, scenario, index, warnings.append)
    with located("after"):
        new = read_side(after, scenario, index, warnings.append)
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
    if DEVICE_WRITES in old and DEVICE_WRITES in new and not ("rate" in old and "rate" in new):
        written = [side[DEVICE_WRITES].value for side in (old, new)]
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
