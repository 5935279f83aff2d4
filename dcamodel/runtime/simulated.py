"""The simulator as a source: a closed loop in simulated time."""

from dcamodel.control.inputs import Sample, Tenant, TenantSample, tenants_of
from dcamodel.sim.counters import Span
from dcamodel.sim.simulator import Simulator
from dcamodel.sim.warmup import first_span_s
from dcamodel.spec.plan import Plan
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.under_plan import under_plan


class SimulatedSource:
    """By default an interval is the time in which every workload goes once through its memory."""

    def __init__(
        self,
        scenario: Scenario,
        interval_s: float | None = None,
        *,
        policy: str = "lru",
        seed: int = 0,
    ) -> None:
        self._simulator = Simulator(scenario, policy=policy, seed=seed)
        self.interval_s = interval_s or first_span_s(self._simulator)
        self.span: Span | None = None  # all the counters of the last interval

    @property
    def accesses_per_step(self) -> float:
        return self._simulator.accesses_per_s * self.interval_s

    def tenants(self, scenario: Scenario) -> tuple[Tenant, ...]:
        return tenants_of(scenario)

    def apply(self, scenario: Scenario, plan: Plan) -> None:
        self._simulator.update(under_plan(scenario, plan))

    def read(self) -> Sample:
        if self.span is None:
            self._simulator.advance(self.interval_s)  # a real host's caches are not empty
        self.span = span = self._simulator.advance(self.interval_s)
        total = span.total
        return Sample(
            time_s=self._simulator.now_s - self.interval_s,
            workloads={
                counters.name: TenantSample(
                    l2_miss=counters.l2_miss,
                    llc_miss=counters.llc_miss,
                    llc_references_per_s=counters.llc_references / span.seconds,
                    ipc=counters.ipc_proxy,
                    io_bytes_per_s=counters.inbound_bytes / span.seconds,
                )
                for counters in span.workloads
            },
            ddio_hits_per_s=total.ddio_hits / span.seconds,
            ddio_misses_per_s=total.ddio_misses / span.seconds,
            memory_bytes_per_s=(total.memory_read_bytes + total.memory_write_bytes) / span.seconds,
        )
