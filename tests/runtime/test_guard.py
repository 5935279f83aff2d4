"""The return to the last good plan, on counters that a function of the plan gives."""

import pytest

from dcamodel.control.baselines import Default
from dcamodel.control.inputs import Geometry, Sample, Tenant, TenantSample
from dcamodel.control.registry import Own
from dcamodel.runtime.guard import JUDGED_SAMPLES, SEARCH_SAMPLES, Guard
from dcamodel.runtime.loop import Baseline

GEOMETRY = Geometry(llc_sets=1024, llc_ways=11)
TENANTS = (
    Tenant(name="kv", kind="memory"),
    Tenant(name="batch", kind="memory", high_priority=False),
)
SHARED = 0x7FF


def sample(kv, batch=0.5, lost=None):
    workloads = {
        "kv": TenantSample(llc_miss=kv, drop_rate=lost),
        "batch": TenantSample(llc_miss=batch),
    }
    return Sample(time_s=0.0, workloads=workloads)


def masks_in_force(wanted_mask, counters, steps=60):
    """`wanted_mask(step)` is the planner's wish for kv, and `counters(step, mask)` the answer."""
    now = 0

    def planner(plan, _):
        return plan, plan.with_workload("kv", cat_mask=wanted_mask(now)), "as scripted"

    found = Baseline(Default(GEOMETRY).start(TENANTS).plan, counters(0, SHARED))
    guard = Guard(Own(GEOMETRY, planner), lambda: found, 0.05)
    step, masks = guard.start(TENANTS), []
    for now in range(steps):
        step = guard.step(step.state, counters(now, step.plan.workload("kv").cat_mask))
        masks.append(step.plan.workload("kv").cat_mask)
    return masks


def test_a_harmful_plan_gives_way_to_the_settings_from_before():
    masks = masks_in_force(lambda _: 0x3, lambda _, mask: sample(0.2 if mask == SHARED else 0.3))
    assert masks == [0x3] * JUDGED_SAMPLES + [SHARED] * (60 - JUDGED_SAMPLES)


def test_the_last_good_plan_is_the_last_that_rested_without_harm():
    misses = {SHARED: 0.4, 0xF: 0.1, 0x3: 0.3}
    masks = masks_in_force(lambda n: 0xF if n < 20 else 0x3, lambda _, mask: sample(misses[mask]))
    assert masks[20] == 0x3 and set(masks[20 + JUDGED_SAMPLES :]) == {0xF}


@pytest.mark.parametrize(
    "counters",
    [
        lambda n, mask: sample(0.2 if mask == SHARED else 0.24),
        lambda n, mask: sample(0.2, batch=0.5 if mask == SHARED else 1.0),
        lambda n, mask: sample(0.9 if 0 < n < JUDGED_SAMPLES else 0.2),
        lambda n, mask: sample(0.2 if n < 20 else 0.9),
    ],
    ids=["within the margin", "low priority pays", "a blip", "the load rises under a good plan"],
)
def test_what_is_no_harm_leaves_the_plan(counters):
    assert set(masks_in_force(lambda _: 0x3, counters)) == {0x3}


def test_a_load_that_rose_with_the_change_costs_one_experiment():
    masks = masks_in_force(lambda _: 0x3, lambda n, _: sample(0.2 if n == 0 else 0.6))
    assert masks.count(SHARED) == JUDGED_SAMPLES and masks[-1] == 0x3


def test_a_planner_that_never_rests_is_stopped_too():
    masks = masks_in_force(lambda n: 0x3 << n % 2, lambda _, m: sample(0.2 if m == SHARED else 0.5))
    assert masks.index(SHARED) == SEARCH_SAMPLES and masks[-1] == SHARED


def test_the_planner_gets_another_turn_when_the_load_changes():
    def counters(step, mask):
        return sample({SHARED: 0.2, 0x3: 0.4}[mask] if step < 30 else {SHARED: 0.7, 0x3: 0.5}[mask])

    masks = masks_in_force(lambda _: 0x3, counters)
    assert masks[29] == SHARED and set(masks[40:]) == {0x3}


@pytest.mark.parametrize(
    "wanted", [lambda _: 0x3, lambda n: 0x3 << n % 2], ids=["rests", "searches"]
)
@pytest.mark.parametrize("period", [1, 2, 3])
def test_lost_packets_are_harm_though_the_misses_fall(wanted, period):
    def counters(step, mask):
        return (
            sample(0.3, lost=0.0)
            if mask == SHARED
            else sample(0.1, lost=0.002 * (step % period == 1 % period))
        )

    masks = masks_in_force(wanted, counters)
    assert set(masks[2 * JUDGED_SAMPLES :]) == {SHARED}


@pytest.mark.parametrize(
    "lost",
    [lambda n: 0.01 * (n == 2), lambda n: 0.01 + 0.001 * (n > 0), lambda n: None],
    ids=["a blip", "as lossy as before", "not counted"],
)
def test_what_is_no_rise_in_loss_leaves_the_plan(lost):
    assert set(masks_in_force(lambda _: 0x3, lambda n, _: sample(0.2, lost=lost(n)))) == {0x3}


def test_loss_that_the_load_causes_costs_one_experiment():
    masks = masks_in_force(lambda _: 0x3, lambda n, _: sample(0.2, lost=0.01 * (n > 0)))
    assert masks.count(SHARED) == JUDGED_SAMPLES and masks[-1] == 0x3
