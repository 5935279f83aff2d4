"""What a search found: its trials, the best of them, and how to keep it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from dcamodel.advice import commands
from dcamodel.base.document import Code, Document, Fields, Note, Reported, Table, Verdict
from dcamodel.compare import outcomes
from dcamodel.compare.outcomes import OUTCOMES, Figures
from dcamodel.spec.observed import Measured
from dcamodel.spec.scenario import Scenario
from dcamodel.trials.space import Setting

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
            "commands": list(commands.commands(*self._ends)),
            "undo": list(commands.undo(*self._ends)),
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
            do, undo = commands.commands(*self._ends), commands.undo(*self._ends)
            yield Fields([("Do", Code(do)), ("Undo", Code(undo))])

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
            for name, sign in outcomes.differences(old, new).items()
            if sign and (title := OUTCOMES[name].title)
        ]
        return lines if self.feasible else [*lines, "No measured setting meets the requirements."]
