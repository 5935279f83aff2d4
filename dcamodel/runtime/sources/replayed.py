"""Recorded logs as a source. The loop is open: no decision changes what the logs say."""

from collections.abc import Iterator, Sequence

from dcamodel.base.errors import InputError
from dcamodel.base.files import StrPath
from dcamodel.control.inputs import Sample, Tenant, tenants_of
from dcamodel.runtime.loop import Baseline, declared_plan
from dcamodel.runtime.outcome import COMPARED_SAMPLES, mean_sample
from dcamodel.runtime.sources.counters import Arrival, planner_sample, require_cpu_lists
from dcamodel.spec.plan import Plan
from dcamodel.spec.scenario import Scenario
from dcamodel.traces.counters.notes import ASSUMED_INTERVAL_S, LogNotes
from dcamodel.traces.counters.stream import read_samples
from dcamodel.traces.text.streams import Warn, display_name, ignore, open_lines


def _arrivals(path: StrPath, interval_s: float | None, warn: Warn) -> Iterator[Arrival]:
    """One log, read a sample at a time, with its own clock counted from its start."""

    def named(text: str) -> None:
        warn(f"{display_name(path)}: {text}")

    end_s, last_s = 0.0, None
    with open_lines(path, named) as lines:
        for sample in read_samples(lines, LogNotes(given_interval_s=interval_s, on_warning=named)):
            if last_s is not None and sample.time_s is not None and sample.time_s > last_s:
                end_s += sample.time_s - last_s  # spans any dropped samples
            else:
                end_s += sample.interval_s or ASSUMED_INTERVAL_S
            last_s = sample.time_s
            yield Arrival(sample, end_s)


class ReplayedSource:
    """Logs that were started together. The first sets the pace, and its end is the end."""

    def __init__(
        self,
        paths: Sequence[StrPath],
        scenario: Scenario,
        *,
        socket: int = 0,
        interval_s: float | None = None,
        warn: Warn = ignore,
    ) -> None:
        self._pacer, *others = (_arrivals(path, interval_s, warn) for path in paths)
        self._others: dict[Iterator[Arrival], Arrival | None] = dict.fromkeys(others)  # the latest
        self._scenario, self._socket = scenario, socket
        self._first: list[Sample] = []  # that had counters for a workload

    def tenants(self, scenario: Scenario) -> tuple[Tenant, ...]:
        require_cpu_lists(scenario)
        return tenants_of(scenario)

    def apply(self, scenario: Scenario, plan: Plan) -> None:
        self._scenario = scenario

    def read(self) -> Sample | None:
        if (first := next(self._pacer, None)) is None:
            if not self._first:
                raise InputError(
                    "no log has LLC counters for the workloads' CPUs; record them with "
                    "`perf stat -a -A -I 1000` and the MEM_LOAD_RETIRED events, or with pcm"
                )
            return None
        middle_s = first.end_s - (first.sample.interval_s or ASSUMED_INTERVAL_S) / 2
        for log, latest in self._others.items():
            if not latest or latest.end_s <= middle_s:
                self._others[log] = next((each for each in log if each.end_s > middle_s), None)
        logs = [each.sample for each in (first, *self._others.values()) if each]
        sample = planner_sample(logs, self._scenario.workloads, self._socket, first.end_s, {}, {})
        if sample.workloads and len(self._first) < COMPARED_SAMPLES:
            self._first.append(sample)
        return sample

    def baseline(self) -> Baseline:
        return Baseline(declared_plan(self._scenario), mean_sample(self._first))
