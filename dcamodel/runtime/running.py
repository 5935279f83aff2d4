"""`run`: a planner, a source and the loop, wired together."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import lru_cache
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from dcamodel.control.a4 import require_resumable
from dcamodel.control.decision import Decision
from dcamodel.control.inputs import Geometry, Sample, tenants_of
from dcamodel.control.own import StepFunction, name_of
from dcamodel.control.planners import make_planner
from dcamodel.control.step import Planner
from dcamodel.runtime.decision_log import logged
from dcamodel.runtime.live import Live, open_live
from dcamodel.runtime.loop import Source, control
from dcamodel.runtime.outcome import COMPARED_SAMPLES, Run, mean_sample
from dcamodel.runtime.replayed import ReplayedSource
from dcamodel.runtime.schedule import KeysByStep, Schedule
from dcamodel.spec.errors import InputError, located
from dcamodel.spec.files import StrPath
from dcamodel.spec.plan import Plan, PlanLike, plan_from
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.units import format_seconds, parse_count, parse_seconds
from dcamodel.traces.streams import Warn, ignore

SIMULATED_STEPS = 60
SHORTEST_LIVE_INTERVAL_S = 0.01  # perf's own limit
MOST_STEPS = 10**12
KEPT_CHANGES = 500
_KEPT_WARNINGS = 256
_SLOW_STEP_ACCESSES = 1e7


def run(
    scenario: Scenario,
    planner: str | StepFunction = "a4",
    *,
    parameters: Mapping[str, object] | None = None,
    steps: int | str | None = None,
    interval: float | str | None = None,
    start: PlanLike | None = None,
    at: KeysByStep | None = None,
    policy: str | None = None,
    seed: int | None = None,
    replay: StrPath | Sequence[StrPath] = (),
    socket: int | None = None,
    live: Live | None = None,
    log: StrPath | None = None,
    on_decision: Callable[[Decision], object] | None = None,
    on_warning: Warn = ignore,
    reread: Callable[[], Scenario | None] | None = None,
    stopping: Callable[[], bool] = lambda: False,
) -> Run:
    """Run a planner in a closed loop: on the simulator, on logs (`replay`) or on a host (`live`).

    `planner` is a name, or a function `(state, sample) -> (state, plan, reason)` whose first state
    is the starting plan. `at` gives the scenario keys that change after a step, as in
    `{40: {"router.packet_bytes": 64}}`. `reread` is asked before each step for a new scenario,
    and `stopping` whether a live run is to end. The others are the flags of `dcamodel run`.
    """
    logs = [replay] if isinstance(replay, str | PathLike) else list(replay)
    _check_source(bool(logs), live, socket, simulator_set=(policy, seed) != (None, None))
    interval_s = _interval_s(interval, live)
    last_step = _last_step(steps, simulated=not (live or logs))
    schedule = Schedule(scenario, at or {}, reread)
    warnings: deque[str] = deque(maxlen=_KEPT_WARNINGS)

    def warn(message: str) -> None:
        warnings.append(message)
        on_warning(message)

    warn_once = lru_cache(_KEPT_WARNINGS)(warn)
    first_plan = None if start is None else _first_plan(scenario, planner, start, warn)
    chosen = _planner(scenario, planner, parameters, first_plan)
    with ExitStack() as stack:
        source: Source
        if live:
            opened = open_live(live, scenario, chosen, interval_s, stopping, warn_once)
            source = stack.enter_context(opened)
        elif logs:
            source = ReplayedSource(
                logs, scenario, socket=socket or 0, interval_s=interval_s, warn=warn_once
            )
        else:
            source = _simulated(scenario, interval_s, policy or "lru", seed or 0, warn)
        loop = control(
            chosen, source, scenario, start=first_plan, reload=schedule.reload, warn=warn
        )
        decisions: Iterable[Decision] = islice(loop, last_step + 1)
        if log:
            decisions = stack.enter_context(closing(logged(decisions, Path(log))))
        kept, latest = _follow(decisions, on_decision)
    return Run(
        source="live" if live else "replayed" if logs else "simulated",
        decisions=kept,
        before=None,
        after=mean_sample(latest),
        inclusive_mask=scenario.machine.shared_mask,
        restored=bool(live and live.yes),
        warnings=tuple(warnings),
    )


def _follow(
    decisions: Iterable[Decision], on_decision: Callable[[Decision], object] | None
) -> tuple[tuple[Decision, ...], list[Sample]]:
    """The latest changes with the last decision, and the latest samples."""
    kept: deque[Decision] = deque(maxlen=KEPT_CHANGES)
    latest: deque[Sample] = deque(maxlen=COMPARED_SAMPLES)
    last = None
    for decision in decisions:
        if on_decision:
            on_decision(decision)
        if decision.is_news_after(last):
            kept.append(decision)
        if decision.sample:
            latest.append(decision.sample)
        last = decision
    if last and last is not kept[-1]:
        kept.append(last)
    return tuple(kept), list(latest)


def _check_source(
    replays: bool, live: Live | None, socket: int | None, *, simulator_set: bool
) -> None:
    if live and replays:
        raise InputError("give either --live or --replay, not both")
    if socket is not None and (socket < 0 or not replays):
        raise InputError("--socket takes a socket's number, and is for --replay alone")
    if (live or replays) and simulator_set:
        raise InputError("--policy and --seed are for the simulator, not --live or --replay")


def _interval_s(interval: float | str | None, live: Live | None) -> float | None:
    if interval is None:
        return None
    with located("interval"):
        interval_s = parse_seconds(interval)
        if interval_s < (least_s := SHORTEST_LIVE_INTERVAL_S if live else 1e-9):
            raise InputError(f"must be at least {format_seconds(least_s)}")
    return interval_s


def _last_step(steps: int | str | None, *, simulated: bool) -> int:
    if steps is None:
        return SIMULATED_STEPS if simulated else MOST_STEPS
    with located("steps"):
        return parse_count(steps, 0, MOST_STEPS)


def _first_plan(
    scenario: Scenario, planner: str | StepFunction, start: PlanLike, warn: Warn
) -> Plan:
    plan, warnings = plan_from(start)
    for warning in warnings:
        warn(warning)
    with located(start if isinstance(start, str | PathLike) else "start"):
        if plan.llc_ways not in (None, llc_ways := scenario.machine.llc_ways):
            raise InputError(f"the plan is for {plan.llc_ways} ways, not {llc_ways}")
        if plan.ddio_mask.bit_length() not in (0, llc_ways):
            raise InputError(f"ddio_mask is not the highest of the LLC's {llc_ways} ways")
        if name_of(planner).startswith("a4"):
            require_resumable(plan, tenants_of(scenario))
    return plan


def _planner(
    scenario: Scenario,
    planner: str | StepFunction,
    parameters: Mapping[str, object] | None,
    first_plan: Plan | None,
) -> Planner[Any]:
    geometry = Geometry.of(scenario.machine)
    if first_plan:
        geometry = dataclasses.replace(geometry, ddio_ways=first_plan.ddio_mask.bit_count())
    return make_planner(planner, geometry, parameters)


def _simulated(
    scenario: Scenario, interval_s: float | None, policy: str, seed: int, warn: Warn
) -> Source:
    from dcamodel.runtime.simulated import SimulatedSource  # loads numba

    source = SimulatedSource(scenario, interval_s, policy=policy, seed=seed)
    if source.accesses_per_step > _SLOW_STEP_ACCESSES:
        cost = f"each step simulates {source.accesses_per_step:,.0f} accesses, which takes seconds"
        warn(f"{cost}; shorten --interval, or scale the caches and working sets down")
    return source
