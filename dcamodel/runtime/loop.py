"""The one control loop, what it asks of a source, and how its scenario changes on the way.

One loop serves a whole host. Each socket has an LLC of its own, and so a planner of its own.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from dcamodel.base.errors import InputError, located
from dcamodel.control.inputs import Geometry, Sample, Tenant, by_socket, tenants_of
from dcamodel.control.step import Decision, Planner, Step, hold
from dcamodel.spec.plan import Plan
from dcamodel.spec.scenario import Scenario

SOCKET_FIGURES = ("ddio_hits_per_s", "ddio_misses_per_s", "memory_bytes_per_s")
KeysByStep = Mapping[int, Mapping[str, object]]


@dataclass(frozen=True, kw_only=True)
class HostSample(Sample):
    """The sum of several sockets' samples."""

    sockets: Mapping[int, Sample]

    def to_dict(self) -> dict[str, object]:
        figures = {
            str(socket): {name: getattr(own, name) for name in SOCKET_FIGURES}
            for socket, own in self.sockets.items()
        }
        return super().to_dict() | {"sockets": figures}


def host_sample(sockets: Mapping[int, Sample]) -> Sample:
    first, *others = samples = sockets.values()
    if not others:
        return first
    figures = {name: [getattr(own, name) for own in samples] for name in SOCKET_FIGURES}
    return HostSample(
        time_s=first.time_s,
        workloads={name: counted for own in samples for name, counted in own.workloads.items()},
        sockets=sockets,
        **{name: None if None in values else sum(values) for name, values in figures.items()},
    )


@dataclass(frozen=True)
class Gap:
    """An interval with no usable sample."""

    time_s: float
    cause: str


class Baseline(NamedTuple):
    """The settings from before the run, and the mean of a few samples under them."""

    plan: Plan
    sample: Sample | None


class Source(Protocol):
    def tenants(self, scenario: Scenario) -> tuple[Tenant, ...]:
        """The workloads as this source can control them. Raises InputError if it cannot."""

    def apply(self, scenario: Scenario, plan: Plan) -> None:
        """Carry on with these workloads under this plan, or raise InputError and change nothing."""

    def read(self) -> Sample | Gap | None:
        """Wait for the next interval. None is the end."""

    def baseline(self) -> Baseline:
        """May be asked for once the first plan is applied."""


# Given the last decision, the scenario to go on with, or None to keep the one in force.
Reload = Callable[[Decision], Scenario | None]


def control(
    planner: Planner[Any],
    source: Source,
    scenario: Scenario,
    *,
    start: Plan | None = None,
    reload: Reload | None = None,
    warn: Callable[[str], None] | None = None,
) -> Iterator[Decision]:
    """Yield a decision for the start and for each interval, once its plan is in force.

    A reload that fails is passed to `warn`, and the workloads stay as they were.
    """
    tenants = source.tenants(scenario)
    step = first_step(planner, tenants, start)
    source.apply(scenario, step.plan)
    decision = Decision.of(step, None, 0.0)
    yield decision
    while True:
        try:
            if reload and (wanted := reload(decision)):
                if wanted.machine != scenario.machine:
                    raise InputError("the [machine] table cannot change during a run")
                # A planner hears only of launches and exits. It must find a new phase for itself.
                new_tenants = source.tenants(wanted)
                relaunched = new_tenants != tenants
                new_step = planner.start(new_tenants, step.state) if relaunched else step
                source.apply(wanted, new_step.plan)
                scenario, tenants, step = wanted, new_tenants, new_step
                if relaunched:
                    decision = Decision.of(step, decision, decision.time_s)
                    yield decision
        except InputError as error:
            if warn is None:
                raise
            warn(f"the reload was refused, so the workloads stay as they were: {error}")
        reading = source.read()
        if reading is None:
            return
        if isinstance(reading, Gap):
            step = hold(step.state, step.plan, reading.cause)
            decision = Decision.of(step, decision, reading.time_s)
        else:
            step = planner.step(step.state, reading)
            decision = Decision.of(step, decision, reading.time_s, reading)
        if decision.changed:
            source.apply(scenario, step.plan)
        yield decision


def first_step(planner: Planner[Any], tenants: Sequence[Tenant], start: Plan | None) -> Step[Any]:
    if start is None:
        return planner.start(tenants)
    if not hasattr(planner, "resume"):
        raise InputError("only A4 can start from a plan")
    step: Step[Any] = planner.resume(tenants, start)
    return step


def declared_plan(scenario: Scenario) -> Plan:
    """The masks and DDIO settings that the scenario itself has."""
    planned = map(Tenant.planned, tenants_of(scenario), map(scenario.cat_mask, scenario.workloads))
    return Geometry.of(scenario.machine).plan(list(planned))


class Schedule:
    """The scenario as it changes: at given steps, and when its file is read again."""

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


@dataclass(frozen=True)
class SocketSteps:
    tenants: tuple[Tenant, ...]
    steps: Mapping[int, Step[Any]]  # each socket's latest

    @property
    def phase(self) -> str:
        return "+".join(str(step.state.phase) for step in self.steps.values())

    @property
    def at_rest(self) -> bool:
        return all(step.state.at_rest for step in self.steps.values())


@dataclass(frozen=True)
class PerSocket:
    """A plan has one size of DDIO, so the largest that any socket's planner wants stands."""

    planner: Planner[Any]

    def start(
        self, tenants: Sequence[Tenant], previous: SocketSteps | None = None
    ) -> Step[SocketSteps]:
        """A socket whose workloads are as they were carries on."""
        steps, before = {}, by_socket(previous.tenants) if previous else {}
        for socket, own in by_socket(tenants).items():
            step = previous.steps.get(socket) if previous else None
            if step is None or own != before[socket]:
                step = self.planner.start(own, step and step.state)
            steps[socket] = step
        return _joined(tenants, steps)

    def resume(self, tenants: Sequence[Tenant], plan: Plan) -> Step[SocketSteps]:
        steps = {}
        for socket, own in by_socket(tenants).items():
            elsewhere = {tenant.name for tenant in tenants if tenant.socket != socket}
            workloads = tuple(each for each in plan.workloads if each.name not in elsewhere)
            steps[socket] = first_step(self.planner, own, replace(plan, workloads=workloads))
        return _joined(tenants, steps)

    def step(self, state: SocketSteps, sample: Sample) -> Step[SocketSteps]:
        samples = sample.sockets if isinstance(sample, HostSample) else {}
        steps = {
            socket: self.planner.step(last.state, samples.get(socket, sample))
            for socket, last in state.steps.items()
        }
        return _joined(state.tenants, steps)

    def needs_ddio_counters(self, tenants: Sequence[Tenant]) -> bool:
        return any(map(self.planner.needs_ddio_counters, by_socket(tenants).values()))


def _joined(tenants: Sequence[Tenant], steps: Mapping[int, Step[Any]]) -> Step[SocketSteps]:
    state, (first, *others) = SocketSteps(tuple(tenants), steps), steps.values()
    if not others:
        return first._replace(state=state)
    plan = replace(
        first.plan,
        ddio_mask=max(step.plan.ddio_mask for step in steps.values()),
        workloads=tuple(steps[tenant.socket].plan.workload(tenant.name) for tenant in tenants),
    )
    reason = "; ".join(f"socket {socket}: {step.reason}" for socket, step in steps.items())
    return Step(state, plan, reason, "; ".join(s.held_for for s in steps.values() if s.held_for))
