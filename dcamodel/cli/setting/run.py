"""`dcamodel run`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.files import os_errors_named
from dcamodel.base.signals import requests_from_signals
from dcamodel.base.units import parse_count
from dcamodel.cli import host_options, output
from dcamodel.cli.host_options import REAL_ROOT, AllowUnverified, Root, Unprotect, Yes
from dcamodel.cli.options import PlotFlag, Quantity, ScenarioFlags, key_value, split_assignment
from dcamodel.cli.planner_options import PlannerName, Tuning, draw_ways, parameters_from
from dcamodel.control.registry import MODEL, name_of
from dcamodel.control.step import Decision
from dcamodel.runtime import running
from dcamodel.runtime.loop import KeysByStep
from dcamodel.runtime.sources.live import Live
from dcamodel.spec.plan import Plan
from dcamodel.spec.scaling import scaled_down
from dcamodel.spec.scenario import Scenario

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
    harm: Quantity = None,
    log: Path | None = None,
    log_limit: Quantity = None,
    metrics: Path | None = None,
    plot: PlotFlag = None,
    policy: str | None = None,
    seed: int | None = None,
    scale_down: Quantity = None,
    socket: int | None = None,
    yes: Yes = False,
    root: Root = REAL_ROOT,
    allow_unverified: AllowUnverified = False,
    unprotect: Unprotect = (),
    flags: ScenarioFlags | None = None,
    json: Annotated[bool, Parameter(help="Print every decision as a line of JSON.")] = False,
) -> int:
    """Run a controller on the simulator (the default), on logs (--replay) or on this host (--live).

    It ends with each workload's figures before and after.
    SIGHUP reloads the workloads from the file.
    A live run writes nothing without --yes, and has never run on a Xeon.
    It restores the host when it ends, as on SIGINT or SIGTERM. If unhealthy then, it exits 1.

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
    harm
        Return to the last good plan when a high-priority workload's LLC miss rate rises by this
        much. By default 5% (five points) with --live --yes, and otherwise off.
    log
        Append every decision to this file, as JSON lines.
    log_limit
        The size at which the log moves to FILE.1. By default 64MiB when live, and otherwise none.
    metrics
        Keep the state and figures in this file, in Prometheus's text format.
    policy
        The simulator's replacement policy. By default, lru.
    seed
        The simulator's random seed. By default, 0.
    scale_down
        Simulate caches, rings and working sets this many times smaller. Sizes in --at and in
        the decisions are then the small ones.
    socket
        Whose DDIO and memory counters to take from the logs. By default, socket 0's.
    """
    if yes and not live:
        raise InputError("--yes sets masks on this host, so it needs --live")
    if from_model and from_plan:
        raise InputError("give either --from-model or --from-plan, not both")
    _check_outputs([log, metrics, plot], [file, from_plan, *map(Path, replay)])
    overrides, parameters = flags or ScenarioFlags(), parameters_from(tune)
    if scale_down and (live or replay):
        raise InputError("--scale-down is for the simulator, not --live or --replay")

    def read() -> Scenario:
        whole = overrides.scenario(file)
        with located("--scale-down"):
            scenario, warnings = scaled_down(whole, parse_count(scale_down or 1, 1, limits.BUFFERS))
        output.warn(warnings)
        return scenario

    scenario = read()
    from_model &= name_of(planner) != MODEL  # which starts from the model anyway
    start = _modelled(scenario, planner, parameters) if from_model else from_plan
    on_host = None
    if live:
        host = host_options.open_host(root)
        on_host = Live(yes=yes, root=host, allow_unverified=allow_unverified, unprotect=unprotect)
    with requests_from_signals(catch_stop=live) as requests:
        result = running.run(
            scenario,
            planner,
            parameters=parameters,
            steps=steps,
            interval=interval,
            start=start,
            at=_keys_by_step(at),
            policy=policy,
            seed=seed,
            replay=replay,
            socket=socket,
            live=on_host,
            harm=harm,
            log=log,
            log_limit=log_limit,
            metrics=metrics,
            on_decision=_Printer(json),
            on_warning=lambda message: output.warn([message]),
            reread=lambda: read() if requests.take_reload() else None,
            stopping=lambda: requests.stop,
        )
        print(f"\n{result}", file=sys.stderr if json else sys.stdout, flush=True)
    if plot:
        draw_ways(result.decisions, plot)
    return output.EXIT_CHECK_FAILED if result.problems else 0


def _keys_by_step(at: Sequence[str]) -> KeysByStep:
    due: dict[int, dict[str, object]] = {}
    for text in at:
        step, colon, assignment = text.partition(":")
        if not colon:
            raise InputError(f"--at: expected STEP:KEY=VALUE, got {shown(text)}")
        key, value = split_assignment("--at", assignment)
        with located("--at"):
            number = parse_count(step, 0, running.MOST_STEPS)
            due.setdefault(number, {})[key] = key_value(key, value)
    return due


def _check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Before the run, which may take a day."""
    given = [path for path in outputs if path]
    for path in given:
        with os_errors_named(path):
            path.parent.stat()
            if [os.path.realpath(other) for other in given].count(os.path.realpath(path)) > 1:
                raise InputError(f"{path}: is given for two outputs")
            if path.is_file() and any(p.exists() and p.samefile(path) for p in inputs if p):
                raise InputError(f"{path}: is an input of this run, so it cannot be an output")


def _modelled(scenario: Scenario, planner: str, parameters: dict[str, str]) -> Plan:
    from dcamodel.plans.api import plan  # loads the model

    return plan(scenario, planner, parameters=parameters).plan


class _Printer:
    """Prints every decision as JSON, or the changes and each new hold as text."""

    def __init__(self, json: bool) -> None:
        self._json = json
        self._last: Decision | None = None

    def __call__(self, decision: Decision) -> None:
        last, self._last = self._last, decision
        holds = decision.held_for and last and decision.held_for != last.held_for
        if self._json or decision.is_news_after(last) or holds:
            with os_errors_named("standard output"):
                print(decision.to_json() if self._json else decision, flush=True)
