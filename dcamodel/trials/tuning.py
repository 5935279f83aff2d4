"""`tune`: run a trial, fit the unknowns to all trials so far, and try the most promising next."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import numpy as np

from dcamodel.advice.api import allowed_moves
from dcamodel.advice.limits import Requirements
from dcamodel.base.errors import InputError, located, shown, unknown
from dcamodel.base.files import StrPath
from dcamodel.base.units import parse_count
from dcamodel.compare import outcomes
from dcamodel.compare.outcomes import LOSS, MEMORY, OUTCOMES
from dcamodel.model.results.estimates import estimate_all
from dcamodel.spec.observed import NO_LOSS, Measured
from dcamodel.spec.scenario import Scenario
from dcamodel.trials import choosing
from dcamodel.trials.choosing import Setting, next_trial
from dcamodel.trials.result import (
    Expected,
    Trial,
    Tuning,
    digest,
    read_checkpoint,
    words,
    write_checkpoint,
)
from dcamodel.trials.verifying import as_measured

DEFAULT_TRIALS = 3
_LIMITS = ("budget", "write_budget", "max_share", "stall", "stall_every", "max_drop", "max_p99")
_QUANTILES = (0.1, 0.5, 0.9)
_MOST_TRIALS = 200
_MOST_CANDIDATES = 128  # that the model weighs before one trial


def tune(
    scenario: Scenario,
    trial: Callable[[dict[str, Any]], object],
    choices: Mapping[str, Iterable[Any]] | None = None,
    trials: int = DEFAULT_TRIALS,
    *,
    checkpoint: StrPath | None = None,
    progress: Callable[[Tuning], None] = lambda so_far: None,
    **goals: Any,
) -> Tuning:
    """Find the best setting by measuring a few, which the model chooses.

    `trial(keys)` sets the host up and returns a measurement such as `{"drop_rate": 0.01}`. It is
    called at most `trials` times. The scenario's `observed` stands for the present setting, which
    is otherwise the first trial. `choices` has the values of each key to vary. Without it, the
    knobs are those of `recommend`. The `goals` are its arguments too, from `budget` to `keep`.
    A `checkpoint` file keeps the trials, so that the same call resumes. `progress` hears of each.
    """
    return TrialSearch(scenario, choices, **goals).run(trial, trials, checkpoint, progress)


def _predicted_unfit(settings: list[Setting], required: Requirements, index: int) -> set[Scenario]:
    """By what the model knows well. Loss and latency are left for the trials to show."""
    certain = replace(required, max_drop=None, max_p99_s=None)
    if all(limit is None for limit in astuple(certain)):
        return set()
    scenarios = [each.scenario for each in settings]
    tuned = index if outcomes.has_sets(scenarios[0].workloads[index]) else None
    pairs = zip(scenarios, estimate_all(scenarios), strict=True)
    return {each for each, estimate in pairs if not certain.allows(each, estimate, tuned)}


class TrialSearch:
    """The settings that may be tried, and the trials so far."""

    def __init__(
        self,
        scenario: Scenario,
        choices: Mapping[str, Iterable[Any]] | None,
        workload: str | None = None,
        only: str | Sequence[str] = (),
        keep: str | Sequence[str] = (),
        **limits: object,
    ) -> None:
        if not isinstance(scenario, Scenario):
            raise InputError(f"expected a Scenario, as `load` returns, got {shown(scenario)}")
        for name in limits.keys() - _LIMITS:
            raise unknown("argument", name, _LIMITS)
        self.scenario, self.index = scenario, outcomes.measured_workload(scenario, workload)
        self.required = Requirements.parse(scenario.machine, *map(limits.get, _LIMITS))
        if choices is None:
            moves = allowed_moves(scenario, only, keep)
            settings = choosing.of_knobs(scenario, self.required, self.index, moves)
        elif only or keep:
            raise InputError("--only and --keep pick among the knobs, which --vary replaces")
        else:
            settings = choosing.listed(scenario.unobserved(), choices)
        self.unfit = _predicted_unfit(settings, self.required, self.index)
        self.present, *others = settings
        self.others = [each for each in others if each.scenario not in self.unfit] or others
        self.measure_present = False  # even if it was observed
        self.done: list[Trial] = []

    def run(
        self,
        trial: Callable[[dict[str, Any]], object],
        trials: int,
        checkpoint: StrPath | None,
        progress: Callable[[Tuning], None],
    ) -> Tuning:
        with located("trials"):
            trials = parse_count(trials, 0 if self._observed else 1, _MOST_TRIALS)
        if checkpoint and Path(checkpoint).exists():
            kept = read_checkpoint(checkpoint, self.identity, [self.present, *self.others])
            self.done = [self._trial(*entry) for entry in kept]
        while (chosen := self._choose(trials - len(self.done))) and len(self.done) < trials:
            setting, predicted = chosen
            with located(f"trial {len(self.done) + 1} ({words(setting.keys)})"):
                measured = as_measured(trial(dict(setting.keys)))
                self.done.append(self._trial(setting, measured, predicted))
            if checkpoint:
                write_checkpoint(checkpoint, self.identity, self.done)
            progress(self._result(None))
        if checkpoint:
            Path(checkpoint).unlink(missing_ok=True)
        return self._result("trials" if chosen else "no_gain" if self._untried() else "exhausted")

    @property
    def identity(self) -> str:
        return digest(self.scenario.to_dict(), [each.keys for each in self.others])

    @property
    def _observed(self) -> Measured | None:
        seen = None if self.measure_present else self.scenario.figures_seen(self.index)
        return seen if seen and seen.to_dict().keys() & OUTCOMES.keys() else None

    def _trial(
        self, setting: Setting, measured: Measured, predicted: Mapping[str, Expected]
    ) -> Trial:
        figures = outcomes.figures_of(measured, setting.scenario.workloads[self.index])
        if not figures.keys() & OUTCOMES.keys():
            raise InputError("needs a figure to judge by: loss, throughput, latency or traffic")
        compared = {name: predicted[name] for name in figures if name in predicted}
        return Trial(setting, measured, figures, compared)

    def _looks(self) -> list[Trial]:
        """The present setting, by its trial if it had one, and the trials under its load."""
        first = next((each for each in self.done if each.setting is self.present), None)
        first = first or self._trial(self.present, self._observed or Measured(), {})
        others = (each for each in self.done if each.setting is not self.present)
        return [first, *(each for each in others if self._has_load_of(first, each))]

    def _has_load_of(self, first: Trial, other: Trial) -> bool:
        usual = outcomes.offered(self.scenario.workloads[self.index])
        load = first.figures.get("rate", usual)
        return outcomes.is_same_load(load, other.figures.get("rate", load))

    def _untried(self) -> list[Setting]:
        return [each for each in self.others if all(each is not t.setting for t in self.done)]

    def _choose(self, left: int) -> tuple[Setting, dict[str, Expected]] | None:
        if not (self._observed or self.done):
            return self.present, {}
        looks, untried = self._looks(), self._untried()
        if self._needs_present(looks):
            return self.present, {}
        if not untried:
            return None
        if left <= 0:
            return untried[0], {}  # it will not run
        best = looks.index(self._winner(looks))
        settings = [*(each.setting for each in looks), *_candidates(untried, looks[best].setting)]
        trials = [(each.setting.scenario, each.measured) for each in self.done]
        scenarios = [each.scenario for each in settings]
        predicted = outcomes.forecast(self.scenario, self.index, trials, scenarios)
        figures = [each.figures for each in looks]
        chosen = next_trial(settings, predicted, figures, best)
        if chosen is None and (not self.done or self._unmet(looks[best])):
            # The trials may report traffic, which `observed` does not.
            traffic = np.median(predicted[MEMORY], axis=0)
            figures = [{MEMORY: traffic[n], **each} for n, each in enumerate(figures)]
            chosen = next_trial(settings, predicted, figures, best)
        if chosen is None:
            return None
        ends = {name: np.quantile(sets[:, chosen], _QUANTILES) for name, sets in predicted.items()}
        return settings[chosen], {name: Expected(*each.tolist()) for name, each in ends.items()}

    def _needs_present(self, looks: list[Trial]) -> bool:
        """Where `observed` lacks the very figure that would decide, as no loss is left to cure."""
        first = looks[0].figures
        if any(each.setting is self.present for each in self.done):
            return False
        lossless = first.get("drop_rate", 1) < NO_LOSS
        for each in looks[1:]:
            signs = outcomes.differences(first, each.figures)
            has_more = each.figures.keys() & OUTCOMES.keys() - first.keys()
            if has_more and not outcomes.deciding(signs) and (lossless or not signs):
                return True
        return False

    def _unmet(self, trial: Trial) -> int:
        """How many requirements it misses: as measured, or else as predicted."""
        required, figures = self.required, trial.figures
        limits = {
            "drop_rate": required.max_drop,
            "p99": required.max_p99_s,
            MEMORY: required.budget_bytes_per_s,
        }
        missed = [figures.get(name, 0) > most for name, most in limits.items() if most is not None]
        machine = trial.setting.scenario.machine
        if MEMORY in figures and required.stall_s is required.write_budget_bytes_per_s is None:
            return sum(missed) + (not required.allows_share(machine.ddio_ways / machine.llc_ways))
        return sum(missed) + (trial.setting.scenario in self.unfit)

    def _beats(self, one: Trial, other: Trial) -> bool:
        """Nothing excuses more loss. Short of that, the requirements come first."""
        signs = outcomes.differences(other.figures, one.figures)
        name = outcomes.deciding(signs)
        if name and OUTCOMES[name].rank == LOSS:
            return signs[name] > 0
        if any(OUTCOMES[n].rank == LOSS for n in other.figures.keys() & OUTCOMES - signs.keys()):
            return False  # its loss was not measured
        if fewer := self._unmet(other) - self._unmet(one):
            return fewer > 0
        return bool(name and signs[name] > 0)

    def _winner(self, looks: list[Trial]) -> Trial:
        """Of those that beat the present setting, the least beaten, and then the nearest."""
        better = [each for each in looks[1:] if self._beats(each, looks[0])]

        def rank(trial: Trial) -> tuple[int, list[float], float]:
            figures = [name for name in OUTCOMES if name in trial.figures]
            steps = [-float(OUTCOMES[name].steps(trial.figures[name])) for name in figures]
            distance = np.ptp(choosing.places([self.present, trial.setting]), axis=0).sum()
            return sum(self._beats(other, trial) for other in better), steps, distance

        return min(better, key=rank, default=looks[0])

    def _result(self, stopped: str | None) -> Tuning:
        looks = self._looks()
        winner = self._winner(looks)
        return Tuning(
            present=looks[0],
            trials=tuple(self.done),
            winner=winner,
            workload=self.index,
            feasible=not self._unmet(winner),
            stopped=stopped,
            warnings=tuple(self._warnings(looks)),
        )

    def _warnings(self, looks: list[Trial]) -> Iterator[str]:
        for number, trial in enumerate(self.done, 1):
            if not self._has_load_of(looks[0], trial):
                yield f"Trial {number} ran under another load, so it cannot win."
        if self._needs_present(looks):
            yield (
                "The trials measured figures that `observed` lacks, so those were not compared. "
                "Allow one more trial, for the present setting."
            )


def _candidates(untried: list[Setting], best: Setting) -> list[Setting]:
    """Of a large space, the settings one key away from the best, and a sample of the rest."""
    order = np.random.default_rng(len(untried)).permutation(len(untried))
    ranked = sorted(order, key=lambda n: len(untried[n].changes_from(best)) > 1)
    return [untried[n] for n in sorted(ranked[:_MOST_CANDIDATES])]
