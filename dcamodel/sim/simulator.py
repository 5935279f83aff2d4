"""A simulated machine that runs for a span, reports its counters, and can be changed."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from dcamodel.sim import counters, levels
from dcamodel.sim.counters import Span
from dcamodel.sim.hierarchy import Hierarchy
from dcamodel.sim.kernel import codes
from dcamodel.sim.kernel.loop import run_until
from dcamodel.sim.options import DEFAULT_MEMORY_BYTES, Options, Slicing, checked_seed
from dcamodel.sim.traffic import Sources, accesses_per_s, schedule
from dcamodel.spec.errors import InputError, shown
from dcamodel.spec.scenario import Scenario

ACCESSES_PER_CALL = 5e6  # Python sees Ctrl-C and reports progress only between calls
MOST_ACCESSES = 1e12  # hours of work
_GEOMETRY = ("llc_sets", "llc_ways", "llc_slices", "l2_sets", "l2_ways", "inclusive")


class Simulator:
    """A scenario running on caches that start empty. `docs/simulator.md` explains the options.

    >>> simulator = Simulator(scenario)
    >>> simulator.advance(0.01)["router"].llc_miss
    >>> simulator.change({"router.cat_mask": "0x1fc"}, ddio_ways=4)
    """

    def __init__(
        self,
        scenario: Scenario,
        *,
        policy: str = "lru",
        layout: str = "random",
        seed: int = 0,
        l2_policy: str = "lru",
        shuffle_window: int | None = None,
        slicing: Slicing | None = None,
        max_memory_bytes: int = DEFAULT_MEMORY_BYTES,
    ) -> None:
        options = Options(
            policy=policy,
            l2_policy=l2_policy,
            layout=layout,
            shuffle_window=shuffle_window,
            slicing=slicing,
            max_memory_bytes=max_memory_bytes,
        )
        cache_random, traffic_random = np.random.default_rng(checked_seed(seed)).spawn(2)
        self._hierarchy = Hierarchy(scenario, options, cache_random)
        self._sources = Sources(shuffle_window, traffic_random)
        self._scenario = scenario
        self._now_s = 0.0
        self.update(scenario)

    @property
    def scenario(self) -> Scenario:
        """The scenario in force."""
        return self._scenario

    @property
    def now_s(self) -> float:
        return self._now_s

    @property
    def accesses_per_s(self) -> float:
        """Line accesses in one simulated second, which is what a span costs."""
        return self._accesses_per_s

    def update(self, scenario: Scenario) -> None:
        """Carry on under another scenario, keeping the caches' contents.

        Workloads are matched by name, and may change, start or stop. The geometry may not change.
        As with CAT, a new mask governs only where lines are allocated from now on.
        """
        for key in _GEOMETRY:
            if getattr(scenario.machine, key) != getattr(self._scenario.machine, key):
                raise InputError(f"{key}: cannot change during a simulation")
        self._hierarchy.check(scenario)
        self._hierarchy.fit(scenario)
        self._traffic = self._sources.build(scenario, self._hierarchy.regions, self._now_s)
        self._scenario = scenario
        self._accesses_per_s = sum(map(accesses_per_s, scenario.workloads))

    def change(self, changes: Mapping[str, object] | None = None, /, **more: object) -> None:
        """`update` with some keys changed, named as for `Scenario.replace`."""
        self.update(self._scenario.replace(changes, **more))

    def fill_rings(self) -> None:
        """Send each core with timed queues a burst that fills its RX ring now."""
        cores = self._traffic.cores
        room = cores["ring"] - (cores["written"] - cores["released"])
        filled = (cores["kind"] == codes.TIMED_QUEUES) & (room > 0)
        cores["burst_left"][filled] = room[filled]
        cores["next_arrival_s"][filled] = self._now_s
        self._traffic = self._traffic._replace(due=schedule(cores))

    def llc_lines(self) -> dict[str, int]:
        """Each workload's LLC occupancy in lines, much as resctrl's monitoring gives it."""
        names = [workload.name for workload in self._scenario.workloads]
        return dict(zip(names, self._hierarchy.llc_lines(names), strict=True))

    def advance(self, seconds: float, progress: Callable[[float], None] | None = None) -> Span:
        """Run for a span of simulated time. `progress` is told now and then what part is done."""
        check_seconds(seconds)
        check_length(seconds * self._accesses_per_s)
        cache, traffic = self._hierarchy.cache, self._traffic
        cache.rules["fired"] = cache.rules["slice_delay_ps"] = 0
        traffic.totals[:] = traffic.latencies[:] = 0
        start_s = self._now_s
        calls = max(1, math.ceil(seconds * self._accesses_per_s / ACCESSES_PER_CALL))
        for call in range(1, calls + 1):
            self._now_s = start_s + seconds * (call / calls)
            while not run_until(cache, traffic, self._now_s):
                levels.restart_clock(cache.l2)
                levels.restart_clock(cache.llc)
            if progress is not None:
                progress(call / calls)
        return self._span(seconds)

    def _span(self, seconds: float) -> Span:
        machine, rules = self._scenario.machine, self._hierarchy.cache.rules
        latency_s = counters.memory_latency_s(machine, counters.dram_bytes(rules) / seconds)
        workloads = tuple(
            counters.read_counters(
                workload.name,
                seconds,
                rules[self._hierarchy.owners(workload.name)],
                self._traffic.totals[index],
                self._traffic.latencies[index],
                machine,
                latency_s,
            )
            for index, workload in enumerate(self._scenario.workloads)
        )
        return Span(seconds=seconds, workloads=workloads, memory_latency_s=latency_s)


def check_seconds(seconds: float) -> None:
    if not 0 < seconds < math.inf:
        raise InputError(f"the time to simulate must be above 0 and finite, got {shown(seconds)}")


def check_length(accesses: float) -> None:
    if accesses > MOST_ACCESSES:
        raise InputError(
            f"too long to simulate: about {accesses:.2g} line accesses, and the limit is "
            f"{MOST_ACCESSES:.0g}. Ask for a shorter run or warm-up"
        )
