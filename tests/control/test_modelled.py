"""The controller that follows the model, with a model whose answers the test sets."""

from dataclasses import replace

from dcamodel.control.inputs import Geometry, Sample, Tenant, TenantSample
from dcamodel.control.modelled import Expected, Modelled

SKYLAKE = Geometry(llc_sets=36864, llc_ways=11, shared_ways=2)
TENANTS = (Tenant(name="kv", kind="memory", cores=2),)


class Adviser:
    """It keeps the miss rate that it believes in `cores`, in tenths, and plans so many ways."""

    def __init__(self, learns=True):
        self.learns = learns

    def plan(self, tenants, settings):
        return SKYLAKE.plan([tenants[0].planned((1 << tenants[0].cores) - 1)])

    def expect(self, tenants, plan):
        return {"kv": Expected(tenants[0].cores / 10, tenants[0].cores / 10, 1e8)}

    def refit(self, tenants, plan, sample):
        tenths = round(10 * sample.workloads["kv"].llc_miss)
        return (replace(tenants[0], cores=tenths),) if self.learns else tenants, ["a new size"]


def steps(misses, adviser=None, geometry=SKYLAKE, references_per_s=1e8):
    planner = Modelled(geometry, adviser or Adviser())
    found = [planner.start(TENANTS)]
    for miss in misses:
        counters = {"kv": TenantSample(llc_miss=miss, llc_references_per_s=references_per_s)}
        sample = Sample(time_s=0.0, workloads={} if miss is None else counters)
        found.append(planner.step(found[-1].state, sample))
    return found


def test_it_rests_on_its_plan_while_the_counters_agree_and_rides_out_a_spike():
    found = steps([0.9, 0.25, 0.9, 0.9, 0.2, 0.9, 0.15])
    assert {step.plan for step in found} == {found[0].plan}
    assert not found[1].state.at_rest and found[-1].state.at_rest


def test_it_plans_again_when_they_part():
    found = steps([0.2, 0.2, 0.6, 0.6, 0.6, 0.6, 0.6])
    assert "misses the LLC 60.0%" in found[5].reason and "a new size" in found[5].reason
    assert found[4].plan == found[0].plan and found[5].plan.workloads[0].cat_mask == 0x3F
    assert found[-1].state.at_rest


def test_it_falls_back_on_a4_when_no_fit_explains_them():
    found = steps([0.6] * 8, Adviser(learns=False))
    assert "falling back on A4" in found[4].reason and found[4].plan.workloads[0].zone == "high"
    assert found[-1].state.phase == "stable"


def test_it_falls_back_when_no_new_plan_holds():
    found = steps([0.6] * 4 + [0.1] * 4 + [0.6] * 4 + [0.1] * 4)
    assert "after 3 new plans in a row" in found[-1].reason


def test_it_falls_back_on_the_default_where_a4_has_no_room():
    found = steps([0.6] * 4, Adviser(learns=False), replace(SKYLAKE, ddio_ways=9))
    assert "the default" in found[-1].reason and found[-1].plan.workloads[0].cat_mask == 0x7FF


def test_a_change_of_load_alone_is_noticed():
    assert "400 M LLC references" in steps([0.2] * 2, references_per_s=4e8)[-1].reason


def test_missing_counters_hold_the_plan():
    found = steps([None] * 9)
    assert found[-1].held_for and found[-1].state == found[0].state
