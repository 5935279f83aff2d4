"""A simulated machine that runs for a span, reports its counters, and can be changed."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from dcamodel.base.errors import InputError, shown
from dcamodel.sim.counters import Span, span_of
from dcamodel.sim.cycles import accesses_per_s, cores_of
from dcamodel.sim.hierarchy import Hierarchy, restart_clock
from dcamodel.sim.kernel.loop import run_plain_until, run_until
from dcamodel.sim.options import DEFAULT_MEMORY_BYTES, Options, Slicing, checked_seed
from dcamodel.sim.traffic import Sources
from dcamodel.spec.scenario import Scenario

ACCESSES_PER_CALL = 5e6  # Python sees Ctrl-C and reports progress only between calls
MOST_ACCESSES = 1e12  # hours of work
_GEOMETRY = (
    "llc_sets",
    "llc_ways",
    "llc_slices",
    "l2_sets",
    "l2_ways",
    "inclusive",
    "snc",
    "smt",
    "protocol",
    "measured_protocol",
)


class Simulator:
    """A scenario running on caches that start empty. `docs/reference/simulator.md` has the options.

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
        l2_policy: str | None = None,
        shuffle_window: int | None = None,
        slicing: Slicing | None = None,
        max_memory_bytes: int = DEFAULT_MEMORY_BYTES,
        slow_down: bool = False,
    ) -> None:
        self.options = options = Options(
            policy, l2_policy, layout, shuffle_window, slicing, max_memory_bytes, slow_down
        )
        cache_random, traffic_random = np.random.default_rng(checked_seed(seed)).spawn(2)
        self._hierarchy = Hierarchy(scenario, options, cache_random)
        self._sources = Sources(options, traffic_random)
        self._scenario = scenario
        self._now_s = 0.0
        self.update(scenario)
        if options.real:
            self._hierarchy.start_up(scenario, self._cores, cache_random)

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
        cores = list(cores_of(scenario, self.options.real))
        self._hierarchy.fit(scenario, cores)
        self._traffic = self._sources.build(scenario, cores, self._hierarchy, self._now_s)
        self._scenario, self._cores, self._accesses_per_s = scenario, cores, accesses_per_s(cores)

    def change(self, changes: Mapping[str, object] | None = None, /, **more: object) -> None:
        """`update` with some keys changed, named as for `Scenario.replace`."""
        self.update(self._scenario.replace(changes, **more))

    def fill_rings(self) -> None:
        """Send each core with timed queues a burst that fills its RX ring now."""
        cores = self._traffic.cores
        room = cores["ring"] - (cores["arrived"] - cores["released"])
        filled = (cores["ring"] > 0) & (room > 0)
        cores["burst_left"][filled] = room[filled]
        cores["next_arrival_s"][filled] = self._now_s

    def llc_lines(self) -> dict[str, int]:
        """Each workload's LLC occupancy in lines, much as resctrl's monitoring gives it."""
        held = self._hierarchy.llc_lines()
        return {workload.name: held[workload.name] for workload in self._scenario.workloads}

    def advance(self, seconds: float, progress: Callable[[float], None] | None = None) -> Span:
        """Run for a span of simulated time. `progress` is told now and then what part is done."""
        check_seconds(seconds)
        check_length(seconds * self._accesses_per_s)
        cache, traffic = self._hierarchy.cache, self._traffic
        self._hierarchy.reset_counts()
        traffic.totals[:] = traffic.latencies[:] = 0
        start_s, run = self._now_s, run_plain_until if self._hierarchy.plain else run_until
        calls = max(1, math.ceil(seconds * self._accesses_per_s / ACCESSES_PER_CALL))
        for call in range(1, calls + 1):
            self._now_s = start_s + seconds * (call / calls)
            while not run(cache, traffic, self._now_s):
                restart_clock(cache.l2)
                restart_clock(cache.llc)
            if progress is not None:
                progress(call / calls)
        return span_of(self._scenario, seconds, self._hierarchy.counts(), traffic)


def check_seconds(seconds: float) -> None:
    if not 0 < seconds < math.inf:
        raise InputError(f"the time to simulate must be above 0 and finite, got {shown(seconds)}")


def check_length(accesses: float) -> None:
    if accesses > MOST_ACCESSES:
        raise InputError(
            f"too long to simulate: about {accesses:.2g} line accesses, and the limit is "
            f"{MOST_ACCESSES:.0g}. Ask for a shorter run or warm-up"
        )
