import dataclasses
import random

import pytest

from dcamodel.base.errors import InputError
from dcamodel.control.iat.planner import Iat
from dcamodel.control.iat.state import IatSettings, Phase
from dcamodel.control.inputs import Geometry, Sample, Tenant, TenantSample

NET = Tenant(name="net", kind="network")
OTHER_NET = Tenant(name="other", kind="network")
BUSY = Tenant(name="busy", kind="memory", high_priority=False)
QUIET = Tenant(name="quiet", kind="memory", high_priority=False)
M = 1e6


class Driver:
    """DDIO hits and misses are given in millions a second."""

    def __init__(self, *tenants, **settings):
        self.planner = Iat(Geometry(llc_sets=36864, llc_ways=11), IatSettings(**settings))
        self.step = self.planner.start(tenants)
        usual = TenantSample(llc_miss=0.1, llc_references_per_s=50 * M, ipc=1.0)
        self.counters = {tenant.name: usual for tenant in tenants}

    def set(self, name, **counters):
        self.counters[name] = dataclasses.replace(self.counters[name], **counters)
        return self

    def sample(self, hits, misses):
        ddio = {"ddio_hits_per_s": hits * M, "ddio_misses_per_s": misses * M}
        return Sample(time_s=0.0, workloads=dict(self.counters), **ddio)

    def feed(self, hits=100, misses=0, times=1):
        for _ in range(times):
            self.step = self.planner.step(self.step.state, self.sample(hits, misses))
        return self

    def placed(self, phase, ddio_ways, hits, misses):
        """As if it had been in a phase for a while, and had just seen these counts."""
        state = dataclasses.replace(
            self.step.state,
            phase=Phase(phase),
            ddio_ways=ddio_ways,
            previous=self.sample(hits, misses),
            calm_samples=9,
        )
        self.step = self.step._replace(state=state)
        return self

    @property
    def outcome(self):
        state = self.step.state
        return state.phase, self.step.plan.ddio_mask.bit_count(), state.ways["net"]

    @property
    def masks(self):
        return {workload.name: workload.cat_mask for workload in self.step.plan.workloads}


@pytest.mark.parametrize(
    ("phase", "ddio_ways", "before", "after", "references", "outcome"),
    [
        ("low keep", 2, (100, 0), (80, 20), 60, ("core demand", 2, 3)),
        ("low keep", 2, (100, 0), (80, 20), 50, ("i/o demand", 3, 2)),
        ("low keep", 2, (100, 0), (120, 20), 60, ("i/o demand", 3, 2)),
        ("low keep", 2, (100, 0), (120, 0.9), 50, ("low keep", 2, 2)),
        ("core demand", 3, (80, 20), (90, 10), 50, ("reclaim", 2, 2)),
        ("core demand", 3, (80, 20), (80, 30), 50, ("i/o demand", 4, 2)),
        ("core demand", 3, (80, 20), (70, 30), 50, ("core demand", 3, 3)),
        ("i/o demand", 4, (80, 20), (95, 5), 50, ("reclaim", 3, 2)),
        ("i/o demand", 4, (80, 1.5), (80, 0.9), 50, ("reclaim", 3, 2)),
        ("i/o demand", 4, (80, 20), (70, 20), 50, ("core demand", 4, 3)),
        ("i/o demand", 4, (80, 20), (85, 15), 50, ("i/o demand", 5, 2)),
        ("i/o demand", 6, (80, 20), (80, 20), 50, ("high keep", 6, 2)),
        ("high keep", 6, (80, 20), (95, 5), 50, ("reclaim", 5, 2)),
        ("high keep", 6, (80, 20), (70, 25), 50, ("core demand", 6, 3)),
        ("high keep", 6, (80, 20), (90, 30), 50, ("high keep", 6, 2)),
        ("reclaim", 4, (100, 0), (80, 20), 50, ("core demand", 4, 3)),
        ("reclaim", 4, (100, 0), (100, 20), 50, ("i/o demand", 5, 2)),
        ("reclaim", 4, (100, 0), (100, 0.5), 50, ("reclaim", 3, 2)),
        ("reclaim", 2, (100, 0), (100, 0), 50, ("low keep", 2, 2)),
    ],
)
def test_each_transition_and_its_action(phase, ddio_ways, before, after, references, outcome):
    driver = Driver(NET, BUSY).placed(phase, ddio_ways, *before)
    assert driver.set("net", llc_references_per_s=references * M).feed(*after).outcome == outcome


def test_the_significant_drop_is_configurable():
    driver = Driver(NET, significant_drop=0.1).placed("high keep", 6, 80, 20)
    assert driver.feed(85, 15).outcome == ("reclaim", 5, 2)


def test_core_demand_gives_way_to_io_demand_when_more_ways_do_not_help():
    driver = Driver(NET).placed("core demand", 2, 80, 20)
    assert driver.feed(80, 20, times=2).outcome == ("core demand", 2, 4)
    assert driver.feed(80, 20).outcome == ("i/o demand", 3, 2)


@pytest.mark.parametrize("seed", range(5))
def test_a_bursty_load_that_no_way_helps_comes_to_rest_with_nothing_lent(seed):
    noise, driver = random.Random(seed), Driver(NET, BUSY, QUIET)
    steps = [driver.feed(noise.gauss(29, 1.5), noise.gauss(119, 1)).step for _ in range(200)]
    assert all(step.state.at_rest for step in steps[30:])
    assert driver.outcome == ("high keep", 6, 2)
    assert driver.feed(5, 143).outcome == ("core demand", 6, 3)  # a real loss of hits still counts


@pytest.mark.parametrize(("switch", "grown"), [(None, "other"), ("net", "net")])
def test_core_demand_favours_the_switch_or_else_the_worst_hit_io_tenant(switch, grown):
    driver = Driver(NET, OTHER_NET, BUSY, switch=switch).placed("high keep", 6, 80, 20)
    driver.set("other", llc_miss=0.3).set("busy", llc_miss=0.9).feed(70, 30)
    assert [name for name, ways in driver.step.state.ways.items() if ways == 3] == [grown]


def test_a_tenant_returns_its_ways_when_its_references_fall():
    driver = Driver(NET).feed(times=3).set("net", llc_references_per_s=90 * M).feed(80, 20)
    assert driver.feed(times=5).outcome == ("low keep", 2, 3)
    assert driver.set("net", llc_references_per_s=50 * M).feed().outcome == ("reclaim", 2, 2)
    assert driver.feed().outcome == ("low keep", 2, 2)


def test_steady_counters_or_a_change_of_ipc_alone_skip_the_machine():
    driver = Driver(NET, BUSY).feed(times=3)
    assert driver.set("busy", ipc=2.0).feed(101).step.reason == "nothing changed"


def test_a_slow_drift_past_the_threshold_is_noticed():
    driver = Driver(NET).feed(100, 0.97, times=3)
    assert driver.feed(100, 0.99).feed(100, 1.01).outcome == ("i/o demand", 3, 2)


def test_a_tenant_without_io_borrows_while_each_way_helps_and_returns_them():
    driver = Driver(NET, BUSY).feed(times=3)
    assert driver.set("busy", llc_miss=0.5, ipc=0.5).feed().masks["busy"] == 0x01C
    assert driver.set("busy", llc_miss=0.3, ipc=0.7).feed(times=9).masks["busy"] == 0x03C
    assert driver.set("busy", llc_miss=0.1, ipc=1.0).feed().masks["busy"] == 0x01C
    assert driver.outcome == ("low keep", 2, 2)


def test_a_way_that_does_not_help_ends_the_lending():
    driver = Driver(NET, BUSY).feed(times=3).set("busy", llc_miss=0.5, ipc=0.5)
    assert driver.feed(times=9).masks["busy"] == 0x01C and driver.step.state.at_rest


def test_high_priority_borrows_until_best_effort_has_the_top_pair_whole():
    grown = Tenant(name="grown", kind="memory", ways=3)
    driver = Driver(NET, grown, BUSY, QUIET).feed(times=3)
    driver.set("grown", llc_miss=0.9, ipc=0.1).feed()
    for miss in (0.7, 0.5):
        driver.set("grown", llc_miss=miss, ipc=1 - miss).feed(times=3)
    assert sorted(driver.masks.values()) == [0x003, 0x07C, 0x180, 0x600]


def test_only_the_quietest_best_effort_tenant_overlaps_ddio_and_only_when_it_must():
    driver = Driver(QUIET, BUSY, NET).set("quiet", llc_references_per_s=5 * M)
    assert driver.feed(80, 20, times=3).masks == {"net": 0x003, "quiet": 0x00C, "busy": 0x030}
    assert driver.feed(80, 20).step.plan.ddio_mask == 0x7E0
    assert driver.masks == {"net": 0x003, "busy": 0x00C, "quiet": 0x030}


def test_an_overlapping_tenant_that_wakes_is_shuffled_before_any_transition():
    driver = Driver(NET, BUSY, QUIET).set("quiet", llc_references_per_s=5 * M).feed(80, 20, times=9)
    driver.set("quiet", llc_references_per_s=200 * M, ipc=0.5).feed(70, 30)
    assert driver.masks == {"net": 0x003, "quiet": 0x00C, "busy": 0x030}
    assert driver.outcome == ("high keep", 6, 2)


@pytest.mark.parametrize("needed_ways", [2, 3, 4, 5, 6, 9])
@pytest.mark.parametrize("start", [("low keep", 2), ("reclaim", 6)])
def test_a_steady_noisy_load_does_not_oscillate(needed_ways, start):
    def counts(ddio_ways):
        misses = max(0.1, 10 * (needed_ways - ddio_ways))
        return [count * noise.uniform(0.99, 1.01) for count in (100 - misses, misses)]

    noise = random.Random(1)
    driver = Driver(NET, BUSY, QUIET).placed(*start, *counts(start[1]))
    plans = [driver.feed(*counts(driver.step.state.ddio_ways)).step.plan for _ in range(200)]
    assert set(plans[12:]) == {plans[-1]}
    assert driver.outcome[1:] == (min(needed_ways, 6), 2)


def test_ways_that_proved_needed_are_reclaimed_once_the_load_falls():
    driver = Driver(NET).feed(80, 20, times=2).feed(times=10)
    assert driver.outcome == ("reclaim", 4, 2)
    assert driver.feed(hits=20, times=3).outcome == ("low keep", 2, 2)


def test_a_load_that_returns_keeps_the_ways_that_it_needed():
    driver = Driver(NET).feed(80, 20, times=2).feed(times=5).feed(200, 100, times=5)
    assert driver.outcome == ("high keep", 6, 2)
    assert driver.feed(times=10).outcome == ("reclaim", 4, 2)


def test_a_shortage_is_forgotten_when_the_misses_collapse_by_themselves():
    driver = Driver(NET).feed(80, 20, times=9)
    assert driver.feed(times=6).outcome == ("low keep", 2, 2)


def test_a_reload_keeps_the_ddio_ways_for_now():
    driver = Driver(NET).feed(80, 20, times=2)
    step = driver.planner.start((NET, BUSY), driver.step.state)
    assert (step.state.phase, step.plan.ddio_mask) == ("reclaim", 0x780)


def test_missing_counters_hold_the_plan():
    driver = Driver(NET).feed(80, 20)
    step = driver.planner.step(driver.step.state, Sample(time_s=0.0, workloads=driver.counters))
    lack = "no counters for DDIO"
    assert step == (*driver.step[:2], f"{lack}: holding the plan", lack)


def test_impossible_settings_are_refused():
    with pytest.raises(InputError, match="min_ddio_ways"):
        Driver(NET, min_ddio_ways=1)
    with pytest.raises(InputError, match="switch: unknown workload 'ovs'"):
        Driver(NET, switch="ovs")
    with pytest.raises(InputError, match="do not fit"):
        Driver(*(Tenant(name=str(number), kind="memory") for number in range(11)))


@pytest.mark.parametrize("hits", [100, 110], ids=["steady DDIO", "noisy DDIO"])
def test_high_priority_grows_by_moving_best_effort_onto_ddios_ways(hits):
    critical, wide = Tenant(name="critical", kind="memory"), dataclasses.replace(NET, ways=3)
    driver = Driver(wide, BUSY, QUIET, critical).feed(times=3)
    masks = driver.set("critical", llc_miss=0.5, ipc=0.5).feed(hits).masks
    assert masks["critical"].bit_count() == 3
    assert [name for name, mask in masks.items() if mask & 0x600] in (["busy"], ["quiet"])
