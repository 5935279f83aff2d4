import dataclasses

import pytest

from dcamodel.base.errors import InputError
from dcamodel.control.a4.planner import A4
from dcamodel.control.a4.state import A4Settings
from dcamodel.control.inputs import Geometry, Sample, Tenant, TenantSample

SKYLAKE = Geometry(llc_sets=36864, llc_ways=11, shared_ways=2)
NET = Tenant(name="net", kind="network")
APP = Tenant(name="app", kind="memory")
BATCH = Tenant(name="batch", kind="memory", high_priority=False)
DISK = Tenant(name="disk", kind="storage")
CALM = {"l2_miss": 0.5, "llc_miss": 0.1}
THRASHING = {"l2_miss": 0.95, "llc_miss": 0.92}
LEAKING = {"llc_miss": 0.8, "io_bytes_per_s": 64e8}


class Driver:
    """A planner, and the counters that it keeps being shown until a test changes them."""

    def __init__(self, *tenants, variant="d", geometry=SKYLAKE, **settings):
        self.planner = A4(geometry, A4Settings(**settings), variant)
        self.tenants = tenants
        self.step = self.planner.start(tenants)
        self.counters = {t.name: TenantSample(**CALM, io_bytes_per_s=0.0) for t in tenants}
        self.socket = {"ddio_hits_per_s": 1e8, "ddio_misses_per_s": 1e8, "memory_bytes_per_s": 1e9}

    def set(self, name, **counters):
        self.counters[name] = dataclasses.replace(self.counters[name], **counters)
        return self

    def feed(self, samples=2):
        for _ in range(samples):
            sample = Sample(time_s=0.0, workloads=dict(self.counters), **self.socket)
            self.step = self.planner.step(self.step.state, sample)
        return self

    def until(self, phase=None):
        """Run until a phase, or until rest."""
        for _ in range(200):
            if self.phase == phase if phase else self.step.state.at_rest:
                return self
            self.feed(1)
        raise AssertionError(f"never reached {phase or 'rest'}")

    def resume(self, plan):
        self.step = self.planner.resume(self.tenants, plan)
        return self

    @property
    def phase(self):
        return self.step.state.phase

    @property
    def masks(self):
        return [workload.cat_mask for workload in self.step.plan.workloads]

    @property
    def ddio_off(self):
        return [workload.name for workload in self.step.plan.workloads if not workload.ddio]


def mix(**options):
    return Driver(NET, APP, BATCH, DISK, **options).set("disk", **LEAKING)


@pytest.mark.parametrize(
    ("tenants", "variant", "first", "last"),
    [
        ((APP, BATCH), "d", [0x7FF, 0x003], [0x7FF, 0x07F]),
        ((NET, APP, BATCH), "d", [0x7FF, 0x1FF, 0x00C], [0x7FF, 0x1FF, 0x1FC]),
        ((NET, APP, BATCH), "b", [0x7FF, 0x1FF, 0x00C], [0x7FF, 0x1FF, 0x1FC]),
        ((NET, APP, BATCH), "a", [0x7FF, 0x7FF, 0x003], [0x7FF, 0x7FF, 0x07F]),
    ],
)
def test_zones_on_eleven_ways(tenants, variant, first, last):
    driver = Driver(*tenants, variant=variant)
    assert (driver.phase, driver.masks) == ("init", first)
    assert (driver.until().phase, driver.masks) == ("stable", last)


def test_zones_follow_the_geometry():
    inclusive = Geometry(llc_sets=24576, llc_ways=20, ddio_ways=4)
    assert Driver(NET, APP, BATCH, geometry=inclusive).masks == [0xFFFFF, 0x0FFFF, 0x00003]
    with pytest.raises(InputError, match="lower ddio_ways"):
        A4(dataclasses.replace(SKYLAKE, ddio_ways=8))


def test_init_goes_to_expand_which_adds_a_way_every_second_sample():
    driver = Driver(NET, BATCH)
    seen = [(driver.feed(1).phase, driver.masks[1]) for _ in range(4)]
    assert seen == [("init", 0x00C), ("expand", 0x01C), ("expand", 0x01C), ("expand", 0x03C)]


def test_init_goes_to_stable_when_no_workload_has_low_priority():
    assert Driver(NET, APP).feed().phase == "stable"


@pytest.mark.parametrize(
    ("llc_miss", "settings", "phase", "mask"),
    [
        (0.27, {}, "expand", 0x03C),
        (0.29, {}, "stable", 0x00C),
        (0.29, {"hit_change": 0.25}, "expand", 0x03C),
    ],
)
def test_expand_undoes_a_way_that_costs_over_t1(llc_miss, settings, phase, mask):
    driver = Driver(NET, BATCH, **settings).feed().set("net", llc_miss=llc_miss).feed()
    assert (driver.phase, driver.masks[1]) == (phase, mask)


def test_a_hit_rate_near_zero_may_wobble():
    driver = Driver(NET, BATCH).set("net", llc_miss=0.98).feed().set("net", llc_miss=0.995)
    assert driver.until().masks[1] == 0x1FC


def test_a_leaking_storage_workload_is_demoted_and_squeezed():
    driver = mix().until("stable").feed()
    assert (driver.phase, driver.ddio_off, driver.masks[3]) == ("init", ["disk"], 0x00C)
    assert driver.until("shrink").masks[2:] == [0x1FC, 0x1FC]
    assert [driver.feed().masks[3] for _ in range(7)] == [0x0FC, 0x07C, 0x03C, 0x01C, 0x00C, 4, 4]
    assert (driver.phase, driver.masks) == ("stable", [0x7FF, 0x1FF, 0x1FC, 0x004])


@pytest.mark.parametrize(
    "settings", [{"ddio_miss": 0.5}, {"storage_share": 0.5}, {"storage_llc_miss": 0.8}]
)
def test_a_leak_needs_each_of_t2_t3_and_t4(settings):
    assert mix(**settings).until().ddio_off == []


@pytest.mark.parametrize(
    ("variant", "ddio_off", "masks"),
    [
        ("a", [], [0x07F, 0x7FF]),
        ("b", [], [0x1FC, 0x7FF]),
        ("c", ["disk"], [0x1FC, 0x1FC]),
        ("d", ["disk"], [0x004, 0x004]),
    ],
)
def test_the_variants_accumulate(variant, ddio_off, masks):
    driver = mix(variant=variant).set("batch", **THRASHING).until()
    assert (driver.ddio_off, driver.masks[2:]) == (ddio_off, masks)


def test_workloads_on_one_device_lose_ddio_together_unless_it_cannot_be_switched():
    disk = dataclasses.replace(DISK, device="md0")
    other = dataclasses.replace(disk, name="other")
    assert Driver(disk, other).set("disk", **LEAKING).until().ddio_off == ["disk", "other"]
    stuck = Driver(NET, dataclasses.replace(disk, ddio_switchable=False)).set("disk", **LEAKING)
    assert (stuck.until().ddio_off, stuck.masks[1]) == ([], 0x004)


@pytest.mark.parametrize(
    "harm",
    [
        lambda driver: driver.set("disk", io_bytes_per_s=56e8),
        lambda driver: driver.set("batch", llc_miss=0.99),
        lambda driver: driver.socket.update(memory_bytes_per_s=1.2e9),
    ],
)
def test_shrink_undoes_a_way_that_does_harm(harm):
    driver = mix(antagonist_miss=0.8).set("batch", l2_miss=0.9, llc_miss=0.85)
    while len(driver.until("shrink").step.state.antagonists) < 2:
        driver.feed(1)
    assert driver.feed(4).masks[3] == 0x07C
    harm(driver)
    assert (driver.feed().phase, driver.masks[3]) == ("stable", 0x0FC)


def test_high_priority_is_checked_for_thrashing_at_launch_and_low_priority_once_settled():
    driver = Driver(NET, APP, BATCH).set("app", **THRASHING).set("batch", **THRASHING).feed()
    assert (driver.phase, list(driver.step.state.antagonists)) == ("init", ["app"])
    assert driver.until("shrink").masks[2] == 0x1FC
    assert list(driver.step.state.antagonists) == ["app"]
    assert driver.feed().phase == "init"
    assert driver.until().masks == [0x7FF, 0x004, 0x004]


@pytest.mark.parametrize(
    ("counters", "settings"),
    [
        ({"l2_miss": 0.89, "llc_miss": 1.0}, {}),
        ({"l2_miss": 1.0, "llc_miss": 0.89}, {}),
        (THRASHING, {"antagonist_miss": 0.93}),
    ],
)
def test_thrashing_needs_both_miss_rates_over_t5(counters, settings):
    assert Driver(APP, BATCH, **settings).set("batch", **counters).until().masks[1] == 0x07F


def test_an_antagonist_that_misses_more_on_the_trash_ways_has_not_recovered():
    driver = Driver(APP, BATCH).set("batch", **THRASHING).until("shrink").set("batch", llc_miss=1.0)
    assert driver.until().feed(30).until("stable").masks[1] == 0x001


@pytest.mark.parametrize("calmer", [{"llc_miss": 0.85}, {"l2_miss": 0.8}])
def test_a_recovered_low_priority_workload_rejoins_its_zone(calmer):
    driver = Driver(APP, BATCH).set("batch", **THRASHING).until().set("batch", **calmer).feed(1)
    assert (driver.phase, driver.masks[1]) == ("stable", 0x07F)


def test_a_recovered_high_priority_workload_starts_the_search_again():
    driver = Driver(APP, BATCH).set("app", **THRASHING).until().set("app", **CALM).feed(1)
    assert (driver.phase, driver.masks) == ("init", [0x7FF, 0x003])


@pytest.mark.parametrize(("bytes_per_s", "recovers"), [(40e8, True), (90e8, True), (50e8, False)])
def test_storage_gets_ddio_back_when_its_throughput_departs(bytes_per_s, recovers):
    driver = mix().until().set("disk", io_bytes_per_s=bytes_per_s).feed(1)
    expected = ("init", [], 0x7FF) if recovers else ("stable", ["disk"], 0x004)
    assert (driver.phase, driver.ddio_off, driver.masks[3]) == expected


@pytest.mark.parametrize(
    ("llc_miss", "phase"), [(0.65, "init"), (0.35, "init"), (None, "init"), (0.55, "stable")]
)
def test_a_phase_change_starts_the_search_again(llc_miss, phase):
    driver = Driver(APP, BATCH).set("app", llc_miss=0.5).until()
    assert driver.set("app", llc_miss=llc_miss).feed(1).phase == phase


def test_a_gain_from_the_trash_ways_is_no_phase_change():
    driver = mix().set("app", llc_miss=0.5).until("shrink").set("app", llc_miss=0.1)
    assert driver.until("probe").masks[3] == 0x00C
    assert driver.set("app", llc_miss=0.5).feed(1).phase == "stable"


def test_ten_stable_samples_lead_to_a_probe_and_back():
    driver = Driver(NET, BATCH).until("stable")
    assert driver.feed(9).phase == "stable"
    assert (driver.feed(1).phase, driver.masks[1]) == ("probe", 0x00C)
    assert (driver.feed(1).phase, driver.masks[1]) == ("stable", 0x1FC)


def test_a_probe_that_finds_a_better_hit_rate_starts_the_search_again():
    driver = Driver(NET, BATCH).set("net", llc_miss=0.5).until("probe")
    assert driver.set("net", llc_miss=0.1).feed(1).phase == "init"


@pytest.mark.parametrize("phase", ["init", "expand", "shrink", "stable", "probe"])
def test_a_launch_or_an_exit_sends_any_state_to_init(phase):
    before = mix().until(phase).step.state
    step = mix().planner.start((NET, BATCH, DISK), before)
    assert (step.state.phase, step.plan.workloads[1].cat_mask) == ("init", 0x00C)
    assert step.state.antagonists == before.antagonists
    assert mix().planner.start((NET,), before).state.antagonists == {}


@pytest.mark.parametrize(
    "loss",
    [
        lambda driver: driver.counters.pop("app"),
        lambda driver: driver.set("disk", io_bytes_per_s=None),
        lambda driver: driver.socket.pop("ddio_hits_per_s"),
        lambda driver: driver.socket.pop("memory_bytes_per_s"),
    ],
)
def test_missing_counters_hold_the_plan(loss):
    driver = mix().until("shrink").feed()
    before = driver.step
    loss(driver)
    assert driver.feed(20).step[:2] == before[:2]
    assert "holding the plan" in driver.step.reason


def test_a_given_plan_that_holds_is_kept_after_one_comparison():
    plan = mix().until().step.plan
    driver = mix().resume(plan)
    assert (driver.phase, driver.step.plan) == ("seed", plan)
    assert (driver.feed().phase, driver.masks[2:]) == ("init", [0x00C, 0x00C])
    assert (driver.feed().phase, driver.step.plan) == ("stable", plan)


def test_measurements_overrule_a_given_plan_that_harms_high_priority():
    driver = mix().resume(mix().until().step.plan).set("app", llc_miss=0.6).feed()
    assert (driver.set("app", **CALM).feed().phase, driver.masks[2]) == ("expand", 0x01C)


def test_measurements_overrule_given_trash_ways_that_do_harm():
    driver = mix().resume(mix().until().step.plan).feed()
    driver.socket["memory_bytes_per_s"] /= 2
    assert (driver.feed().phase, driver.masks[2:]) == ("shrink", [0x1FC, 0x1FC])


def test_measurements_overrule_a_given_plan_that_is_too_tight():
    tight = Driver(NET, BATCH).feed().set("net", llc_miss=0.9).feed().step.plan
    assert tight.workloads[1].cat_mask == 0x00C
    assert Driver(NET, BATCH).resume(tight).until().masks[1] == 0x1FC


def test_measurements_clear_a_supposed_antagonist():
    plan = mix().set("batch", **THRASHING).until().step.plan
    driver = mix().set("disk", io_bytes_per_s=1e6).resume(plan).feed()
    assert (driver.phase, driver.ddio_off, driver.step.state.antagonists) == ("init", [], {})


def test_a_plan_for_other_workloads_is_refused():
    with pytest.raises(InputError, match="other workloads"):
        Driver(NET).resume(mix().step.plan)
    with pytest.raises(InputError, match="no zones"):
        Driver(NET).resume(SKYLAKE.plan([NET.planned(0x7FF)]))


BLOATING = {"l2_miss": 0.98, "io_bytes_per_s": 64e8, "llc_references_per_s": 1e8}


def test_only_the_extension_confines_a_nic_that_bloats_and_its_ddio_stays_on():
    assert Driver(NET, APP).set("net", **BLOATING).until().masks == [0x7FF, 0x1FF]
    driver = Driver(NET, APP, variant="e").set("net", **BLOATING).until()
    assert driver.masks == [0x004, 0x1FF] and not driver.ddio_off
    assert driver.set("net", io_bytes_per_s=0.0).feed(1).until().masks == [0x7FF, 0x1FF]


@pytest.mark.parametrize("calm", [{"llc_references_per_s": 1e7}, {"l2_miss": 0.6}])
def test_a_nic_whose_cores_read_headers_or_reuse_lines_does_not_bloat(calm):
    assert Driver(NET, APP, variant="e").set("net", **BLOATING | calm).until().masks[0] == 0x7FF


def test_a_bloating_nic_gets_back_the_way_whose_loss_made_it_miss():
    driver = Driver(NET, APP, variant="e").set("net", **BLOATING).until("shrink").feed()
    assert driver.masks[0] == 0x0FC and driver.set("net", llc_miss=0.3).until().masks[0] == 0x1FC
