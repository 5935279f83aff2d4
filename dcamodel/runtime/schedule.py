"""The scenario as it changes during a run: at given steps, and when its file is read again."""

from collections.abc import Callable, Mapping

from dcamodel.base.errors import InputError, located
from dcamodel.control.decision import Decision
from dcamodel.spec.scenario import Scenario

KeysByStep = Mapping[int, Mapping[str, object]]


class Schedule:
    def __init__(
        self, scenario: Scenario, at: KeysByStep, reread: Callable[[], Scenario | None] | None
    ) -> None:
        self._current, self._reread = scenario, reread
        self._due = sorted(at.items())
        with located("--at"):  # a bad key must not end the run midway
            for _, keys in self._due:
                scenario = scenario.replace(keys)
                if scenario.machine != self._current.machine:
                    raise InputError("only a workload's keys can change during a run")

    def reload(self, decision: Decision) -> Scenario | None:
        before = self._current
        self._current = (self._reread and self._reread()) or before
        while self._due and self._due[0][0] <= decision.step:
            self._current = self._current.replace(self._due.pop(0)[1])
        return None if self._current is before else self._current
