"""Watching a run: whether its counters are alive and its plan in force, and telling others.

They hear by a heartbeat, by systemd's notices, and by metrics in Prometheus's text format.
"""

import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.base.files import StrPath, os_errors_named
from dcamodel.control.step import Decision, no_counters
from dcamodel.host.bandwidth import Throttle
from dcamodel.host.change import records
from dcamodel.host.kernel import publish
from dcamodel.runtime.guard import RETURNED
from dcamodel.runtime.loop import HostSample
from dcamodel.runtime.sources.live import LEAST_SILENCE_S, REPORT_STEPS, STALE_INTERVALS, LiveSource
from dcamodel.traces.text.streams import Warn

DEAD_SAMPLES = 5  # in a row without usable counters; a change of plan alone costs up to three
_HEARTBEAT_STEPS = 2 * REPORT_STEPS
_LEAST_PATIENCE_S = 60.0  # before a silent controller counts as stuck; planning can take a while
_Family = tuple[str, str, Mapping[str, float | None]]  # name, help, and values by label
_WORKLOAD_GAUGES = {
    "llc_miss": ("llc_miss_ratio", "LLC misses over L2 misses"),
    "l2_miss": ("l2_miss_ratio", "L2 misses over L2 accesses"),
    "llc_references_per_s": ("llc_references_per_second", "LLC references of its cores"),
    "drop_rate": ("drop_ratio", "Of the packets offered to its NIC, those that were dropped"),
    "ipc": ("instructions_per_cycle", "IPC of its cores"),
    "io_bytes_per_s": ("inbound_bytes_per_second", "What its device writes to memory"),
}
_THROTTLE_GAUGES = {
    "limit_bytes_per_s": ("workload_bandwidth_limit_bytes_per_second", "Its bandwidth limit"),
    "percent": ("workload_bandwidth_percent", "The MBA step that it is held at"),
    "bytes_per_s": ("workload_memory_bytes_per_second", "Its memory traffic, if it has a limit"),
}
_SOCKET_GAUGES = {
    "ddio_hits_per_s": ("ddio_hits_per_second", "Device writes that found their line cached"),
    "ddio_misses_per_s": ("ddio_misses_per_second", "Device writes that did not"),
    "memory_bytes_per_s": ("memory_bytes_per_second", "Memory reads plus writes"),
}
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class Monitor:
    def __init__(self, live: LiveSource | None, metrics: StrPath | None, warn: Warn) -> None:
        self._live, self._warn = live, warn
        self._metrics = None if metrics is None else _replaceable(Path(metrics))
        self._plan_changes = self._unusable_samples = self._returns = 0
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
        self._plan_changes += decision.changed
        if last and decision.state.count(RETURNED) > last.state.count(RETURNED):  # on any socket
            self._returns += 1
            self._warn(decision.reason)
        self._judge_counters(decision)
        is_news = decision.is_news_after(last) or self._dead != was_dead
        if is_news or decision.step % REPORT_STEPS == 0:
            self._report(decision)
        if self._live:
            status = "; ".join(self.problems) or f"step {decision.step}: {decision.state}"
            due = {"READY=1": last is None, "WATCHDOG=1": not self._dead, f"STATUS={status}": True}
            _notify(*(notice for notice in due if due[notice]))

    def close(self) -> None:
        if self._live:
            _notify("STOPPING=1")
        if self._last:
            self._write_metrics(self._last, running=False)

    def _judge_counters(self, decision: Decision) -> None:
        cause, sample = decision.held_for, decision.sample
        if not cause:
            if sample is None:
                return  # the start, or a reload
            absent = [w.name for w in decision.plan.workloads if w.name not in sample.workloads]
            cause = no_counters(absent) if absent else ""
        self._unusable = self._unusable + 1 if cause else 0
        self._unusable_samples += bool(cause)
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
                "the heartbeat", lambda: records.beat(live.host, step, state, problems, wait_s)
            )

    def _write_metrics(self, decision: Decision, *, running: bool) -> None:
        """The plan of a run that has ended is left out."""
        if not (path := self._metrics):
            return
        healthy = running and not self.problems
        single: list[tuple[str, str, float]] = [
            ("running", "Whether the controller is running", running),
            ("healthy", "Whether it runs, with usable counters and no drift", healthy),
            ("counters_usable", "Whether its counters are alive", not self._dead),
            ("drifted_settings", "Settings that differ from the plan", len(self._drift)),
            ("updated_timestamp_seconds", "When this file was written", round(time.time(), 3)),
            ("steps_total", "Steps of the loop", decision.step),
            ("plan_changes_total", "Plans that were set", self._plan_changes),
            ("unusable_samples_total", "Steps without usable counters", self._unusable_samples),
            ("returns_total", "Returns to the last good plan after harm", self._returns),
        ]
        families: list[_Family] = [(name, text, {"": value}) for name, text, value in single]
        throttles = self._live.throttles.by_workload if self._live else {}
        lines = _exposition([*families, *(_gauges(decision, throttles) if running else ())])
        self._attempt("the metrics", lambda: publish(path, "".join(lines).encode(errors="replace")))

    def _attempt(self, what: str, write: Callable[[], None]) -> None:
        """A full disk must not end the run, nor fill its output."""
        try:
            write()
            self._unwritten.pop(what, None)
        except InputError as error:
            if self._unwritten.get(what) != str(error):
                self._unwritten[what] = str(error)
                self._warn(f"{what} cannot be written: {error}")


def _notify(*assignments: str) -> None:
    """sd_notify(3). It never blocks or fails: systemd's answer to silence is the watchdog."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        message = "\n".join(" ".join(each.split()) for each in assignments).encode(errors="replace")
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            target = f"\0{address[1:]}" if address.startswith("@") else address  # @ is abstract
            channel.sendto(message, socket.MSG_DONTWAIT, target)


def _replaceable(path: Path) -> Path:
    with os_errors_named(path):
        path.parent.stat()
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: is not a plain file, and the metrics would replace it")
    return path.resolve()


def _exposition(families: list[_Family]) -> Iterator[str]:
    """What was not measured is left out."""
    for name, text, series in families:
        rows = [f"dcamodel_{name}{at} {float(n)!r}\n" for at, n in series.items() if n is not None]
        kind = "counter" if name.endswith("_total") else "gauge"
        if rows:
            yield f"# HELP dcamodel_{name} {text}.\n# TYPE dcamodel_{name} {kind}\n"
            yield from rows


def _gauges(decision: Decision, throttles: Mapping[str, Throttle]) -> Iterator[_Family]:
    yield "state", "The planner's state", {_label("state", decision.state): 1}
    yield "at_rest", "Whether its search is over", {"": decision.at_rest}
    yield "ddio_ways", "DDIO ways in the plan", {"": decision.plan.ddio_mask.bit_count()}
    planned = {_label("workload", each.name): each for each in decision.plan.workloads}
    yield "workload_cat_mask", "Its CAT mask", {at: w.cat_mask for at, w in planned.items()}
    ways = {at: w.cat_mask.bit_count() for at, w in planned.items()}
    yield "workload_ways", "The ways in its CAT mask", ways
    switches = {at: w.ddio for at, w in planned.items() if w.kind != "memory"}
    yield "workload_ddio", "Whether its device uses DDIO", switches
    for field, (name, text) in _THROTTLE_GAUGES.items():
        yield name, text, {_label("workload", n): getattr(t, field) for n, t in throttles.items()}
    if sample := decision.sample:
        sockets = sample.sockets.items() if isinstance(sample, HostSample) else ()
        labelled = {_label("socket", str(number)): own for number, own in sockets} or {"": sample}
        for field, (name, text) in _SOCKET_GAUGES.items():
            yield name, text, {at: getattr(own, field) for at, own in labelled.items()}
        counted = {_label("workload", name): own for name, own in sample.workloads.items()}
        for field, (name, text) in _WORKLOAD_GAUGES.items():
            yield f"workload_{name}", text, {at: getattr(c, field) for at, c in counted.items()}


def _label(name: str, value: str) -> str:
    return f'{{{name}="{value.translate(_ESCAPES)}"}}'
