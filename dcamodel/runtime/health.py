"""Watching a run: whether its counters are alive and its plan in force, and telling others."""

from collections.abc import Callable
from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.control.decision import Decision
from dcamodel.control.step import no_counters
from dcamodel.host import service
from dcamodel.host.change.kernel import publish
from dcamodel.runtime.guard import RETURNED
from dcamodel.runtime.metrics import Tally, format_metrics
from dcamodel.runtime.sources.live import LEAST_SILENCE_S, STALE_INTERVALS, LiveSource
from dcamodel.traces.text.streams import Warn

DEAD_SAMPLES = 5  # in a row without usable counters; a change of plan alone costs up to three
REPORT_STEPS = 15  # between looks for drift, and metrics, unless something happens
_HEARTBEAT_STEPS = 2 * REPORT_STEPS
_LEAST_PATIENCE_S = 60.0  # before a silent controller counts as stuck; planning can take a while


class Monitor:
    def __init__(self, live: LiveSource | None, metrics: Path | None, warn: Warn) -> None:
        self._live, self._metrics, self._warn = live, metrics, warn
        self._tally = Tally()
        self._last: Decision | None = None
        self._unusable = 0  # in a row
        self._usable_s = 0.0  # when they last were
        self._dead: str | None = None
        self._drift: list[str] = []
        self._beaten: object = None  # what the last heartbeat said
        self._unwritten: dict[str, str] = {}  # by what could not be written, the last cause

    @property
    def problems(self) -> list[str]:
        return [self._dead, *self._drift] if self._dead else self._drift

    def observe(self, decision: Decision) -> None:
        last, self._last, was_dead = self._last, decision, self._dead
        self._tally.plan_changes += decision.changed
        if decision.state == RETURNED and last and last.state != RETURNED:
            self._tally.returns += 1
            self._warn(decision.reason)
        self._judge_counters(decision)
        if (
            decision.is_news_after(last)
            or self._dead != was_dead
            or decision.step % REPORT_STEPS == 0
        ):
            self._report(decision)
        if self._live:
            status = "; ".join(self.problems) or f"step {decision.step}: {decision.state}"
            ready, fed = ["READY=1"] * (last is None), ["WATCHDOG=1"] * (not self._dead)
            service.notify(*ready, *fed, f"STATUS={status}")

    def close(self) -> None:
        if self._live:
            service.notify("STOPPING=1")
        if self._last:
            self._write_metrics(self._last, running=False)

    def _judge_counters(self, decision: Decision) -> None:
        cause = None
        if decision.held_for:
            cause = decision.held_for
        elif decision.sample is None:
            return  # the start, or a reload
        elif absent := [
            w.name for w in decision.plan.workloads if w.name not in decision.sample.workloads
        ]:
            cause = no_counters(absent)
        self._unusable = self._unusable + 1 if cause else 0
        self._tally.unusable_samples += bool(cause)
        if not cause:
            self._usable_s = decision.time_s
        lasted = not self._live or decision.time_s - self._usable_s >= LEAST_SILENCE_S
        if self._unusable >= DEAD_SAMPLES and lasted and not self._dead:
            self._dead = f"the counters are silent or dead ({cause})"
            self._warn(f"{self._dead}; the plan is held, and the health check fails")
        elif self._dead and not cause:
            self._dead = None
            self._warn("the counters are back")

    def _report(self, decision: Decision) -> None:
        if (live := self._live) and live.tenure:
            known, self._drift = self._drift, live.inspect()
            for found in self._drift:
                if found not in known:
                    self._warn(f"drift: {found}")
            if known and not self._drift:
                self._warn("the drift is gone")
            self._beat(live, decision)
        self._write_metrics(decision, running=True)

    def _beat(self, live: LiveSource, decision: Decision) -> None:
        step, state, problems = decision.step, decision.state, self.problems
        if (news := (step // _HEARTBEAT_STEPS, state, problems)) != self._beaten:
            self._beaten = news
            wait_s = max(_LEAST_PATIENCE_S, _HEARTBEAT_STEPS * STALE_INTERVALS * live.interval_s)
            self._attempt(
                "the heartbeat", lambda: service.beat(live.host, step, state, problems, wait_s)
            )

    def _write_metrics(self, decision: Decision, *, running: bool) -> None:
        if path := self._metrics:
            text = format_metrics(
                decision,
                self._tally,
                running=running,
                counters_usable=not self._dead,
                drifted=len(self._drift),
            )
            self._attempt("the metrics", lambda: publish(path, text.encode(errors="replace")))

    def _attempt(self, what: str, write: Callable[[], None]) -> None:
        """A full disk must not end the run, nor fill its output."""
        try:
            write()
            self._unwritten.pop(what, None)
        except InputError as error:
            if self._unwritten.get(what) != str(error):
                self._unwritten[what] = str(error)
                self._warn(f"{what} cannot be written: {error}")
