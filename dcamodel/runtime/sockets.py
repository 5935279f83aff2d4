"""One service for a whole host. Each socket has an LLC of its own, and so a planner of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dcamodel.control.inputs import Sample, Tenant, by_socket
from dcamodel.control.step import Planner, Step
from dcamodel.runtime.loop import first_step
from dcamodel.spec.plan import Plan

SOCKET_FIGURES = ("ddio_hits_per_s", "ddio_misses_per_s", "memory_bytes_per_s")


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
            last = previous.steps.get(socket) if previous else None
            unchanged = last and own == before[socket]
            steps[socket] = (
                last if last and unchanged else self.planner.start(own, last and last.state)
            )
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
