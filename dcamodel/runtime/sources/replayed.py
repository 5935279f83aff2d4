"""Recorded logs as a source. The loop is open: no decision changes what the logs say."""

from collections.abc import Callable, Iterator, Sequence

from dcamodel.base.errors import InputError
from dcamodel.base.files import StrPath
from dcamodel.control.inputs import Sample, Tenant, tenants_of
from dcamodel.runtime.loop import Baseline, declared_plan
from dcamodel.runtime.outcome import COMPARED_SAMPLES, mean_sample
from dcamodel.runtime.sources.counters import planner_sample, require_cpu_lists
from dcamodel.spec.plan import Plan
from dcamodel.spec.scenario import Scenario
from dcamodel.traces.counters.notes import ASSUMED_INTERVAL_S, LogNotes
from dcamodel.traces.counters.samples import Sample as LogSample
from dcamodel.traces.counters.stream import read_samples
from dcamodel.traces.text.streams import Warn, display_name, ignore, open_lines


class _Log:
    """One log, read a sample at a time, with its own clock counted from its start."""

    def __init__(self, path: StrPath, interval_s: float | None, warn: Warn) -> None:
        self._samples = _samples(
            path, interval_s, lambda text: warn(f"{display_name(path)}: {text}")
        )
        self.sample: LogSample | None = None
        self.end_s = 0.0
        self.ended = False

    def advance(self) -> None:
        last, self.sample = self.sample, next(self._samples, None)
        if self.sample is None:
            self.ended = True
        elif last and last.time_s is not None and (self.sample.time_s or 0.0) > last.time_s:
            self.end_s += (self.sample.time_s or 0.0) - last.time_s  # spans any dropped samples
        else:
            self.end_s += self.sample.interval_s or ASSUMED_INTERVAL_S


def _samples(path: StrPath, interval_s: float | None, warn: Warn) -> Iterator[LogSample]:
    with open_lines(path, warn) as lines:
        yield from read_samples(lines, LogNotes(given_interval_s=interval_s, on_warning=warn))


class ReplayedSource:
    """Logs that were started together. The first sets the pace, and its end is the end."""

    def __init__(
        self,
        paths: Sequence[StrPath],
        scenario: Scenario,
        *,
        socket: int = 0,
        interval_s: float | None = None,
        warn: Callable[[str], None] = ignore,
    ) -> None:
        self._logs = [_Log(path, interval_s, warn) for path in paths]
        self._scenario, self._socket = scenario, socket
        self._first: list[Sample] = []  # that had counters for a workload

    def tenants(self, scenario: Scenario) -> tuple[Tenant, ...]:
        require_cpu_lists(scenario)
        return tenants_of(scenario)

    def apply(self, scenario: Scenario, plan: Plan) -> None:
        self._scenario = scenario

    def read(self) -> Sample | None:
        first, *others = self._logs
        first.advance()
        if first.sample is None:
            if not self._first:
                raise InputError(
                    "no log has LLC counters for the workloads' CPUs; record them with "
                    "`perf stat -a -A -I 1000` and the MEM_LOAD_RETIRED events, or with pcm"
                )
            return None
        middle_s = first.end_s - (first.sample.interval_s or ASSUMED_INTERVAL_S) / 2
        for log in others:
            while not log.ended and log.end_s <= middle_s:
                log.advance()
        current = [log.sample for log in self._logs if log.sample]
        sample = planner_sample(
            current, self._scenario.workloads, self._socket, first.end_s, {}, {}
        )
        if sample.workloads and len(self._first) < COMPARED_SAMPLES:
            self._first.append(sample)
        return sample

    def baseline(self) -> Baseline:
        return Baseline(declared_plan(self._scenario), mean_sample(self._first))
