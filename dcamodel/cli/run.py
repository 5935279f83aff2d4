"""`dcamodel run`."""

import dataclasses
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from dcamodel.cli import host_options, output
from dcamodel.cli.host_options import REAL_ROOT, AllowUnverified, Root, Unprotect, Yes
from dcamodel.cli.options import PlotFlag, Quantity, ScenarioFlags, key_value, split_assignment
from dcamodel.cli.planner_options import PlannerName, Tuning, draw_ways, parameters_from
from dcamodel.control.a4 import require_resumable
from dcamodel.control.decision import Decision, format_way_map
from dcamodel.control.iat import Iat
from dcamodel.control.inputs import Geometry, tenants_of
from dcamodel.control.planners import make_planner
from dcamodel.control.step import HOLDING, Planner
from dcamodel.host import changes, counter_tools, parts
from dcamodel.host.checks import Permissions
from dcamodel.host.kernel import Host
from dcamodel.runtime.decision_log import logged
from dcamodel.runtime.live import live_source
from dcamodel.runtime.loop import Source, control
from dcamodel.runtime.replayed import ReplayedSource
from dcamodel.runtime.signals import Requests, requests_from_signals
from dcamodel.spec.errors import InputError, located, shown
from dcamodel.spec.files import os_errors_named
from dcamodel.spec.plan import Plan, read_plan
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.units import format_seconds, parse_count, parse_seconds

SIMULATED_STEPS = 60
LIVE_INTERVAL_S = 1.0
SHORTEST_LIVE_INTERVAL_S = 0.01  # perf's own limit
_MOST_STEPS = 10**12
_PLOTTED_CHANGES = 500
_WARNINGS_REMEMBERED = 256
_SLOW_STEP_ACCESSES = 1e7

Logs = Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True)]


def run(
    file: Path,
    /,
    *,
    planner: PlannerName = "a4",
    tune: Tuning = (),
    replay: Logs = (),
    live: bool = False,
    interval: Quantity = None,
    steps: Quantity = None,
    from_model: bool = False,
    from_plan: Path | None = None,
    at: tuple[str, ...] = (),
    log: Path | None = None,
    plot: PlotFlag = None,
    policy: str | None = None,
    seed: int | None = None,
    socket: int | None = None,
    yes: Yes = False,
    root: Root = REAL_ROOT,
    allow_unverified: AllowUnverified = False,
    unprotect: Unprotect = (),
    flags: ScenarioFlags | None = None,
    json: Annotated[bool, Parameter(help="Print every decision as a line of JSON.")] = False,
) -> None:
    """Run a controller on the simulator (the default), on logs (--replay) or on this host (--live).

    SIGHUP reloads the workloads from the file.
    A live run writes nothing without --yes, and has never run on a Xeon.
    It restores the host when it ends, as on SIGINT or SIGTERM.

    Example: dcamodel run examples/a4-mix-small.toml --planner a4 --log decisions.jsonl

    Parameters
    ----------
    file
        A scenario file.
    replay
        A counter log. Repeat it for logs that were started together. One must have LLC hit
        rates for each CPU, as from perf stat -a -A or pcm.
    live
        Read this host's counters and, with --yes, set its masks.
    interval
        Between samples. By default 1s when live, and on the simulator a lap of all memory.
    steps
        Stop after this many. By default 60 on the simulator, and otherwise no limit.
    from_model
        Start A4 from the plan that `dcamodel plan` would make.
    from_plan
        Start A4 from the JSON of `dcamodel plan`, with its DDIO ways.
    at
        Change a scenario key after a step, as in --at 40:router.packet_bytes=64. May be repeated.
    log
        Append every decision to this file, as JSON lines.
    policy
        The simulator's replacement policy. By default, lru.
    seed
        The simulator's random seed. By default, 0.
    socket
        Whose DDIO and memory counters to take from the logs. By default, socket 0's.
    """
    if live and replay:
        raise InputError("give either --live or --replay, not both")
    if yes and not live:
        raise InputError("--yes sets masks on this host, so it needs --live")
    if from_model and from_plan:
        raise InputError("give either --from-model or --from-plan, not both")
    if socket is not None and (socket < 0 or not replay):
        raise InputError("--socket takes a socket's number, and is for --replay alone")
    if (live or replay) and (policy, seed) != (None, None):
        raise InputError("--policy and --seed are for the simulator, not --live or --replay")
    _check_outputs([log, plot], [file, from_plan, *map(Path, replay)])
    scenarios = _Scenarios(file, flags or ScenarioFlags(), at)
    scenario, parameters = scenarios.current, parameters_from(tune)
    interval_s, last_step = _interval_s(interval, live), _last_step(steps, not (live or replay))
    geometry = Geometry.of(scenario.machine)
    if start := _start(scenario, planner, parameters, from_model, from_plan):
        geometry = dataclasses.replace(geometry, ddio_ways=start.ddio_mask.bit_count())
    chosen = make_planner(planner, geometry, parameters)
    warn = lru_cache(_WARNINGS_REMEMBERED)(lambda message: output.warn([message]))  # each once
    with ExitStack() as stack:
        requests = stack.enter_context(requests_from_signals(catch_stop=live))
        source: Source
        if live:
            host = host_options.open_host(root)
            permissions = host_options.permissions_from(allow_unverified, unprotect)
            interval_s = interval_s or LIVE_INTERVAL_S
            tools = _check_host(host, scenario, chosen, permissions)
            if not yes:
                warn("dry run: no plan is set, so the counters will not answer to it; add --yes")
            opened = live_source(
                host,
                scenario,
                tools.commands(interval_s),
                interval_s=interval_s,
                permissions=permissions,
                write=yes,
                stopping=lambda: requests.stop,
                warn=warn,
            )
            source = stack.enter_context(opened)
        elif replay:
            source = ReplayedSource(
                replay, scenario, socket=socket or 0, interval_s=interval_s, warn=warn
            )
        else:
            source = _simulated(scenario, interval_s, policy or "lru", seed or 0)
        decisions = control(
            chosen,
            source,
            scenario,
            start=start,
            reload=lambda decision: scenarios.reload(decision, requests),
            warn=lambda message: output.warn([message]),
        )
        decisions = itertools.islice(decisions, last_step + 1)
        if log:
            decisions = stack.enter_context(closing(logged(decisions, log)))
        kept = deque(_printed(decisions, json), maxlen=_PLOTTED_CHANGES if plot else 1)
    last = kept[-1]
    if not json:
        print(f"\n{format_way_map(last.plan, scenario.machine.shared_mask)}\n")
        where = "live" if live else "replayed" if replay else "simulated"
        rest = "at rest" if last.at_rest else "not at rest"
        print(
            f"After {last.step} {where} steps, the planner is {rest}."
            + " The host is restored." * yes
        )
    if plot:
        draw_ways(kept, plot)


class _Scenarios:
    """The scenario as it changes: by `--at`, and by reading its file again on SIGHUP."""

    def __init__(self, file: Path, flags: ScenarioFlags, at: Sequence[str]) -> None:
        self._file, self._flags = file, flags
        self.current = flags.scenario(file)
        self._due: list[tuple[int, dict[str, object]]] = []
        for text in at:
            step, colon, assignment = text.partition(":")
            if not colon:
                raise InputError(f"--at: expected STEP:KEY=VALUE, got {shown(text)}")
            key, value = split_assignment("--at", assignment)
            with located("--at"):
                self._due.append((parse_count(step, 0, _MOST_STEPS), {key: key_value(key, value)}))
        self._due.sort(key=lambda change: change[0])
        rehearsal = self.current
        with located("--at"):
            for _, change in self._due:
                rehearsal = rehearsal.replace(change)
            if rehearsal.machine != self.current.machine:
                raise InputError("only a workload's keys can change during a run")

    def reload(self, decision: Decision, requests: Requests) -> Scenario | None:
        before = self.current
        if requests.reload:
            requests.reload = False
            self.current = self._flags.scenario(self._file)
        while self._due and self._due[0][0] <= decision.step:
            self.current = self.current.replace(self._due.pop(0)[1])
        return None if self.current is before else self.current


def _check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Before the run, which may take a day."""
    for path in filter(None, outputs):
        with os_errors_named(path):
            path.parent.stat()
            if path.is_file() and any(p.exists() and p.samefile(path) for p in inputs if p):
                raise InputError(f"{path}: is an input of this run, so it cannot be an output")


def _interval_s(interval: str | None, live: bool) -> float | None:
    if interval is None:
        return None
    with located("interval"):
        interval_s = parse_seconds(interval)
        if interval_s < (least_s := SHORTEST_LIVE_INTERVAL_S if live else 1e-9):
            raise InputError(f"must be at least {format_seconds(least_s)}")
    return interval_s


def _last_step(steps: str | None, simulated: bool) -> int:
    if steps is None:
        return SIMULATED_STEPS if simulated else _MOST_STEPS
    with located("steps"):
        return parse_count(steps, 0, _MOST_STEPS)


def _start(
    scenario: Scenario, planner: str, parameters: dict[str, str], modelled: bool, path: Path | None
) -> Plan | None:
    if modelled:
        from dcamodel.advise.planning import plan  # loads the model
        from dcamodel.model import engine

        engine.expect_single_use()
        return plan(scenario, planner, parameters=parameters).plan
    if path is None:
        return None
    start, warnings = read_plan(path)
    output.warn(warnings)
    with located(path):
        if start.llc_ways not in (None, llc_ways := scenario.machine.llc_ways):
            raise InputError(f"the plan is for {start.llc_ways} ways, not {llc_ways}")
        if start.ddio_mask.bit_length() not in (0, llc_ways):
            raise InputError(f"ddio_mask is not the highest of the LLC's {llc_ways} ways")
        require_resumable(start, tenants_of(scenario))
    return start


def _simulated(scenario: Scenario, interval_s: float | None, policy: str, seed: int) -> Source:
    from dcamodel.runtime.simulated import SimulatedSource  # loads numba

    source = SimulatedSource(scenario, interval_s, policy=policy, seed=seed)
    if source.accesses_per_step > _SLOW_STEP_ACCESSES:
        cost = f"each step simulates {source.accesses_per_step:,.0f} accesses, which takes seconds"
        output.warn([f"{cost}; shorten --interval, or scale the caches and working sets down"])
    return source


def _check_host(
    host: Host, scenario: Scenario, planner: Planner[Any], permissions: Permissions
) -> counter_tools.Tools:
    """Refuse now what would otherwise stop the run midway."""
    parts.require_bare_metal(host.topology)
    parts.require_known_cpu(host.topology)
    if isinstance(planner, Iat):
        resize = planner.geometry.plan((), planner.settings.min_ddio_ways)
        output.warn(changes.preview_plan(host, resize, permissions).warnings)
    needs_ddio = planner.needs_ddio_counters(tenants_of(scenario))
    return counter_tools.choose_tools(host, needs_ddio=needs_ddio)


def _printed(decisions: Iterable[Decision], json: bool) -> Iterator[Decision]:
    """Print every decision as JSON, or the changes and each new hold as text.

    Yields the changes, and then the last decision.
    """
    last = None
    for decision in decisions:
        is_news = decision.is_news_after(last)
        holds = decision.reason.endswith(HOLDING) and last and decision.reason != last.reason
        if json or is_news or holds:
            with os_errors_named("standard output"):
                print(decision.to_json() if json else decision, flush=True)
        if is_news:
            yield decision
        last = decision
    assert last is not None
    yield last
