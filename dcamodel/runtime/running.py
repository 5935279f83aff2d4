"""`run`: a planner, a source and the loop, wired together."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from dcamodel.base import signals
from dcamodel.base.errors import InputError, located
from dcamodel.base.files import StrPath
from dcamodel.base.units import (
    format_seconds,
    parse_bytes,
    parse_count,
    parse_fraction,
    parse_seconds,
)
from dcamodel.control.a4.planner import require_resumable
from dcamodel.control.inputs import Geometry, Sample, tenants_of
from dcamodel.control.registry import MODEL, StepFunction, make_planner, name_of
from dcamodel.control.step import Decision, Planner
from dcamodel.runtime.guard import Guard
from dcamodel.runtime.health import Monitor
from dcamodel.runtime.loop import KeysByStep, PerSocket, Schedule, Source, control
from dcamodel.runtime.outcome import COMPARED_SAMPLES, DecisionLog, Run, mean_sample
from dcamodel.runtime.sources.live import Live, LiveSource
from dcamodel.runtime.sources.replayed import ReplayedSource
from dcamodel.spec.plan import Plan, PlanLike, plan_from
from dcamodel.spec.scenario import Scenario
from dcamodel.traces.text.streams import Warn, ignore

SIMULATED_STEPS = 60
SHORTEST_LIVE_INTERVAL_S = 0.01  # perf's own limit
MOST_STEPS = 10**12
HARM = 0.05
LIVE_LOG_BYTES = 64 << 20
KEPT_CHANGES = 500
_KEPT_SAMPLES = 16  # enough to reach back past a probe
_LEAST_LOG_BYTES = 1 << 10
_KEPT_WARNINGS = 256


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
    harm: float | str | None = None,
    log: StrPath | None = None,
    log_limit: int | str | None = None,
    metrics: StrPath | None = None,
    on_decision: Callable[[Decision], object] | None = None,
    on_warning: Warn = ignore,
    reread: Callable[[], Scenario | None] | None = None,
    stopping: Callable[[], bool] | None = None,
) -> Run:
    """Run a planner in a closed loop: on the simulator, on logs (`replay`) or on a host (`live`).

    `planner` is a name, or a function `(state, sample) -> (state, plan, reason)` whose first state
    is the starting plan. `at` gives the scenario keys that change after a step, as in
    `{40: {"router.packet_bytes": 64}}`. `reread` is asked before each step for a new scenario,
    and `stopping` whether a live run is to end; without it, a signal acts once the host is
    restored. The others are the flags of `dcamodel run`.
    """
    logs = [replay] if isinstance(replay, str | PathLike) else list(replay)
    _check_source(bool(logs), live, socket, simulator_set=(policy, seed) != (None, None))
    interval_s = _interval_s(interval, live)
    last_step = _last_step(steps, simulated=not (live or logs))
    margin, limit_bytes = _harm(harm, live, bool(logs)), _log_limit(log_limit, live)
    schedule = Schedule(scenario, at or {}, reread)
    warnings: deque[str] = deque(maxlen=_KEPT_WARNINGS)

    def warn(message: str) -> None:
        warnings.append(message)
        on_warning(message)

    warn_once = lru_cache(_KEPT_WARNINGS)(warn)
    first_plan = None if start is None else _first_plan(scenario, planner, start, warn)
    chosen = _planner(scenario, planner, parameters, first_plan, live)
    with ExitStack() as stack:
        if stopping is None:
            arrived = stack.enter_context(signals.deferred()) if live else []
            stopping = partial(bool, arrived)
        source: Source
        hosted: LiveSource | None = None
        if live:
            opened = LiveSource(live, scenario, chosen, interval_s, stopping, warn_once)
            source = hosted = stack.enter_context(closing(opened))
        elif logs:
            source = ReplayedSource(
                logs, scenario, socket=socket or 0, interval_s=interval_s, warn=warn_once
            )
        else:
            from dcamodel.runtime.sources.simulated import SimulatedSource  # loads numba

            policy, seed = policy or "lru", seed or 0
            source = SimulatedSource(
                scenario, interval_s, policy=policy, seed=seed, steps=last_step, warn=warn
            )
        monitor = stack.enter_context(closing(Monitor(hosted, metrics, warn)))
        listeners: list[Callable[[Decision], object]] = [monitor.observe]
        if log:
            written = DecisionLog(Path(log), limit_bytes, stopping)
            listeners.append(stack.enter_context(closing(written)).append)
        if on_decision:
            listeners.append(on_decision)
        guarded: Planner[Any] = Guard(chosen, source.baseline, margin) if margin else chosen
        moved = hosted.moved if hosted else lambda _: None
        loop = control(
            PerSocket(guarded) if live else guarded,
            source,
            scenario,
            start=first_plan,
            reload=lambda decision: schedule.reload(decision) or moved(decision.step),
            warn=warn,
        )
        kept, after = _follow(islice(loop, last_step + 1), listeners)
    if hosted and hosted.throttles.by_workload:  # so that the last plan has the settled steps
        settled = hosted.throttles.settled(kept[-1].plan)
        kept = (*kept[:-1], replace(kept[-1], plan=settled))
    return Run(
        source="live" if live else "replayed" if logs else "simulated",
        decisions=kept,
        before=source.baseline().sample,
        after=after,
        shared_mask=scenario.machine.shared_mask,
        restored=bool(hosted and hosted.tenure and hosted.tenure.restored),
        problems=tuple(monitor.problems if live else ()),
        warnings=tuple(warnings),
    )


def _follow(
    decisions: Iterable[Decision], listeners: Sequence[Callable[[Decision], object]]
) -> tuple[tuple[Decision, ...], Sample | None]:
    """The latest changes with the last decision, and the counters under the last plan."""
    kept: deque[Decision] = deque(maxlen=KEPT_CHANGES)
    latest: deque[tuple[Plan, Sample]] = deque(maxlen=_KEPT_SAMPLES)
    last = None
    for decision in decisions:
        for listen in listeners:
            listen(decision)
        if decision.is_news_after(last):
            kept.append(decision)
        if last and decision.sample and decision.sample.workloads:
            latest.append((last.plan, decision.sample))
        last = decision
    if last and last is not kept[-1]:
        kept.append(last)
    under_last = [sample for plan, sample in latest if plan == kept[-1].plan]
    samples = under_last or [sample for _, sample in latest][-1:]
    return tuple(kept), mean_sample(samples[-COMPARED_SAMPLES:])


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
        interval_s = parse_seconds(interval if isinstance(interval, str) else f"{interval} s")
        if interval_s < (least_s := SHORTEST_LIVE_INTERVAL_S if live else 1e-9):
            raise InputError(f"must be at least {format_seconds(least_s)}")
    return interval_s


def _harm(harm: float | str | None, live: Live | None, replays: bool) -> float | None:
    """The guard's margin. By default it guards a host, and leaves a simulation to the planner."""
    if harm is None:
        return HARM if live and live.yes else None
    if harm == "off":
        return None
    with located("harm"):
        if replays or (live and not live.yes):
            raise InputError("needs counters that answer to the plan: the simulator's, or --yes")
        if not (margin := parse_fraction(harm)):
            raise InputError("must be above 0, or off")
    return margin


def _log_limit(limit: int | str | None, live: Live | None) -> int | None:
    if limit is None:
        return LIVE_LOG_BYTES if live else None
    with located("log limit"):
        return parse_bytes(limit, _LEAST_LOG_BYTES, 1 << 50)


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
    live: Live | None,
) -> Planner[Any]:
    if not live and len({workload.socket for workload in scenario.workloads}) > 1:
        raise InputError("without --live a run has one LLC, so its workloads must be on one socket")
    geometry = Geometry.of(scenario.machine)
    if first_plan:
        geometry = replace(geometry, ddio_ways=first_plan.ddio_mask.bit_count())
    if name_of(planner) != MODEL:
        return make_planner(planner, geometry, parameters)
    from dcamodel.plans.adviser import ModelAdviser  # loads the model

    adviser = ModelAdviser(scenario.machine, bool(live and live.allow_unverified))
    return make_planner(planner, geometry, parameters, adviser)
