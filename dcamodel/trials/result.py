"""What a search found, and what it leaves on disk: a checkpoint, a table and a tuned scenario."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from dcamodel.advice.commands.changes import commands, undo
from dcamodel.base import limits
from dcamodel.base.document import Code, Document, Fields, Note, Reported, Table, Verdict
from dcamodel.base.errors import InputError, check_format_version, located
from dcamodel.base.files import StrPath, read_text, save_text
from dcamodel.compare.outcomes import OUTCOMES, Figures, differences, has_sets
from dcamodel.grids.table import csv_line
from dcamodel.model.diagnosis.belief import infer
from dcamodel.spec import keys
from dcamodel.spec.observed import Measured, parse_measurement
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.writing import readable, toml_text
from dcamodel.trials.choosing import Setting

FORMAT_VERSION = 1
STOPS = {
    "no_gain": "No other setting is likely enough to do better, so the search stopped.",
    "exhausted": "Every setting was measured.",
    "trials": "The search has had all the trials that it was allowed.",
}


def words(keys: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in keys.items())


class Expected(NamedTuple):
    """The median of the model's sets of unknowns, and their middle 80%."""

    low: float
    estimate: float
    high: float


class Trial(NamedTuple):
    setting: Setting
    measured: Measured
    figures: Figures
    predicted: Mapping[str, Expected]  # before it ran; empty for the present setting

    @property
    def keys(self) -> dict[str, Any]:
        return self.setting.keys

    def to_dict(self) -> dict[str, Any]:
        predicted = {name: each._asdict() for name, each in self.predicted.items()}
        return {"keys": self.keys, "measured": self.measured.to_dict(), "predicted": predicted}


@dataclass(frozen=True, kw_only=True)
class Tuning(Reported):
    present: Trial
    trials: tuple[Trial, ...]  # that were run, in order
    winner: Trial
    workload: int
    feasible: bool  # whether the winner meets the requirements
    stopped: str | None  # a key of STOPS, once the search is over
    warnings: tuple[str, ...]

    @property
    def best(self) -> dict[str, Any]:
        return self.winner.keys

    @property
    def changed(self) -> bool:
        return self.winner is not self.present

    @property
    def measured(self) -> list[Trial]:
        """Each setting once, with the present one first."""
        return [self.present, *(each for each in self.trials if each.keys != self.present.keys)]

    @property
    def _ends(self) -> tuple[Scenario, Scenario]:
        return self.present.setting.scenario, self.winner.setting.scenario

    def name(self, trial: Trial) -> str:
        return words(trial.setting.changes_from(self.present.setting)) or "as it is"

    def figures_text(self, trial: Trial) -> str:
        known = ((name, trial.figures[name]) for name in OUTCOMES if name in trial.figures)
        return ", ".join(f"{OUTCOMES[name].title} {self.shown(name, at)}" for name, at in known)

    @property
    def compared(self) -> dict[str, Any]:
        """By a figure's title: how to write it, and each trial's prediction and measurement."""
        found: dict[str, Any] = {}
        for trial in self.trials:
            for name, expected in trial.predicted.items():
                _, rows = found.setdefault(OUTCOMES[name].title, (partial(self.shown, name), []))
                rows.append((self.name(trial), *expected, trial.figures[name]))
        return found

    def shown(self, figure: str, value: float | None) -> str:
        user = self.present.setting.scenario.workloads[self.workload]
        return OUTCOMES[figure].shown(value, user)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "best": self.best,
            "changed": self.changed,
            "feasible": self.feasible,
            "present": self.present.to_dict(),
            "trials": [trial.to_dict() for trial in self.trials],
            "stopped": self.stopped,
            "commands": list(commands(*self._ends)),
            "undo": list(undo(*self._ends)),
            "warnings": list(self.warnings),
        }

    def document(self) -> Document:
        yield Verdict(self._headline(), self._details(), good=self.changed and self.feasible)
        names = [name for name in OUTCOMES if any(name in each.figures for each in self.measured)]
        rows = [
            [
                self.name(trial),
                *(self.shown(name, trial.figures.get(name)) for name in names),
                "<- best" if trial is self.winner else "",
            ]
            for trial in self.measured
        ]
        yield Table(["setting", *(OUTCOMES[name].title for name in names), ""], rows)
        yield Note(STOPS.get(self.stopped or "", ""))
        if self.changed:
            yield Fields([("Do", Code(commands(*self._ends))), ("Undo", Code(undo(*self._ends)))])

    def _headline(self) -> str:
        if self.changed:
            return f"Best of those measured: {self.name(self.winner)}."
        if self.measured[1:]:
            return "Keep the present setting: no trial beat it by more than the noise."
        return "Keep the present setting: no other was tried."

    def _details(self) -> list[str]:
        old, new = self.present.figures, self.winner.figures
        lines = [
            f"{title[0].upper()}{title[1:]} goes from {self.shown(name, old[name])} to "
            f"{self.shown(name, new[name])}."
            for name, sign in differences(old, new).items()
            if sign and (title := OUTCOMES[name].title)
        ]
        return lines if self.feasible else [*lines, "No measured setting meets the requirements."]


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()


def read_checkpoint(
    path: StrPath, search: str, settings: Sequence[Setting]
) -> list[tuple[Setting, Measured, dict[str, Expected]]]:
    """The trials of an unfinished search."""
    text, by_keys = read_text(path, limits.SCENARIO_BYTES), {digest(s.keys): s for s in settings}
    with located(path):
        try:
            kept = json.loads(text)
            check_format_version(kept["format_version"], FORMAT_VERSION)
            if kept["search"] != search:
                raise InputError("is the checkpoint of another search; delete it to start again")
            return [
                (
                    by_keys[digest(each["keys"])],
                    parse_measurement(each["measured"]),
                    {name: Expected(**own) for name, own in each["predicted"].items()},
                )
                for each in kept["trials"]
            ]
        except (json.JSONDecodeError, LookupError, TypeError, AttributeError, RecursionError):
            raise InputError("is damaged; delete it to start again") from None


def write_checkpoint(path: StrPath, search: str, trials: Sequence[Trial]) -> None:
    header = {"format_version": FORMAT_VERSION, "search": search}
    save_text(path, json.dumps(header | {"trials": [trial.to_dict() for trial in trials]}))


def table_text(tuning: Tuning) -> str:
    """A row for each setting, with its whole scenario, as `validate --table` reads them."""
    rows = []
    for number, trial in enumerate(tuning.measured):
        tables = trial.setting.scenario.to_dict()
        own = tables["workload"].pop(tuning.workload)
        row = {"case": f"trial {number}" if number else "present"}
        row |= _cells(tables["machine"], "machine.")
        row |= _cells(own | trial.measured.to_dict(), "")
        for other in tables["workload"]:
            row |= _cells(other, f"{other.pop('name')}.")
        rows.append(row | {"format_version": str(FORMAT_VERSION)})
    columns = list({key: None for row in rows for key in row})
    lines = [columns, *([row.get(key, "") for key in columns] for row in rows)]
    return b"".join(map(csv_line, lines)).decode()


def _cells(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    """As `--set` takes them."""
    for key, value in table.items():
        if key == "packet_bytes" and isinstance(value, Mapping):
            yield prefix + key, ",".join(f"{size}:{share}" for size, share in value.items())
        elif isinstance(value, Mapping):
            yield from _cells(value, f"{prefix}{key}.")
        else:
            value = readable(key, value)
            yield prefix + key, value if isinstance(value, str) else json.dumps(value)


def learned_text(scenario: Scenario, tuning: Tuning) -> str:
    """The best setting, with what it showed, and the service that fits all the trials."""
    tables, index = tuning.winner.setting.scenario.to_dict(), tuning.workload
    own = tables["workload"][index]
    if has_sets(scenario.workloads[index]):
        trials = [(each.setting.scenario, each.measured) for each in tuning.trials]
        service = infer(scenario, index, trials).service()
        short: Any = {k: float(f"{v:.4g}") for k, v in vars(service).items() if type(v) is float}
        own["service"] = keys.dump_table(dataclasses.replace(service, **short), keys.SERVICE)
        own.get("queues", {}).pop("rx", None)  # which a service predicts
        seen = tuning.winner.measured.to_dict()
        own["rate"] = seen.get("rate", own["rate"])
        own["observed"] = {key: value for key, value in seen.items() if key in keys.OBSERVED}
        try:
            Scenario.from_dict(tables)
        except InputError:  # the figures contradict the scenario, as a throughput above its rate
            del own["observed"]
    return f"# The best setting that `dcamodel tune` measured.\n{toml_text(tables)}"
