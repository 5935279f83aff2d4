"""The simulator as a source: a closed loop in simulated time."""

from dcamodel.control.inputs import Sample, Tenant, TenantSample, tenants_of
from dcamodel.runtime.loop import Baseline, declared_plan
from dcamodel.runtime.outcome import COMPARED_SAMPLES, mean_sample
from dcamodel.sim.counters import Span, ratio
from dcamodel.sim.simulator import Simulator
from dcamodel.sim.warmup import first_span_s
from dcamodel.spec.plan import Plan
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.under_plan import under_plan
from dcamodel.traces.text.streams import Warn, ignore

_BASELINE_LAPS = 3
_SLOW_STEP_ACCESSES = 1e7


class SimulatedSource:
    """By default an interval is the time in which every workload goes once through its memory."""

    def __init__(
        self,
        scenario: Scenario,
        interval_s: float | None = None,
        *,
        policy: str = "lru",
        seed: int = 0,
        steps: int | None = None,
        warn: Warn = ignore,
    ) -> None:
        self._scenario, self._policy, self._seed, self._steps = scenario, policy, seed, steps
        self._simulator = Simulator(scenario, policy=policy, seed=seed)
        self.interval_s = interval_s or first_span_s(self._simulator)
        self.span: Span | None = None  # all the counters of the last interval
        if (accesses := self._simulator.accesses_per_s * self.interval_s) > _SLOW_STEP_ACCESSES:
            cost = f"each step simulates {accesses:,.0f} accesses, which takes seconds"
            warn(f"{cost}; shorten --interval, or scale the caches and working sets down")

    def tenants(self, scenario: Scenario) -> tuple[Tenant, ...]:
        return tenants_of(scenario)

    def apply(self, scenario: Scenario, plan: Plan) -> None:
        self._simulator.update(under_plan(scenario, plan))
        self._scenario = scenario

    def baseline(self) -> Baseline:
        """The present workloads under their own settings, on a second simulator."""
        twin = SimulatedSource(
            self._scenario, self.interval_s, policy=self._policy, seed=self._seed
        )
        warm_up_s = _BASELINE_LAPS * first_span_s(twin._simulator)
        if self._steps is not None:  # no warmer than the run itself gets
            warm_up_s = min(warm_up_s, (self._steps - COMPARED_SAMPLES) * self.interval_s)
        if warm_up_s > 0:
            twin._simulator.advance(warm_up_s)
        samples = [twin.read() for _ in range(COMPARED_SAMPLES)]
        return Baseline(declared_plan(self._scenario), mean_sample(samples))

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
                    drop_rate=ratio(counters.dropped, counters.packets + counters.dropped),
                )
                for counters in span.workloads
            },
            ddio_hits_per_s=total.ddio_hits / span.seconds,
            ddio_misses_per_s=total.ddio_misses / span.seconds,
            memory_bytes_per_s=(total.memory_read_bytes + total.memory_write_bytes) / span.seconds,
        )
