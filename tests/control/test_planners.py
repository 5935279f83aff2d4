import random
from itertools import combinations

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dcamodel.base.errors import InputError
from dcamodel.control.a4.state import A4Settings
from dcamodel.control.inputs import Geometry, Sample, Tenant, TenantSample
from dcamodel.control.registry import NAMES, make_planner

SKYLAKE = Geometry(llc_sets=36864, llc_ways=11, shared_ways=2)
STEPS = 120
TENANTS = st.lists(
    st.tuples(
        st.sampled_from(["network", "storage", "memory"]),
        st.booleans(),
        st.integers(1, 16),
        st.none() | st.integers(1, 11),
        st.sampled_from([{}] * 5 + [{"min_ways": 2}, {"pinned_mask": 0x30}, {"demotable": False}]),
    ),
    min_size=1,
    max_size=5,
).map(
    lambda rows: [
        Tenant(name=f"w{index}", kind=kind, high_priority=high, cores=cores, ways=ways, **limits)
        for index, (kind, high, cores, ways, limits) in enumerate(rows)
    ]
)


def random_sample(draw, tenants):
    rates, counts = [None, 0.0, 0.1, 0.5, 0.95, 1.0], [0.0, 5e5, 2e6, 5e7, 1e8]
    return Sample(
        time_s=0.0,
        workloads={
            tenant.name: TenantSample(
                l2_miss=draw.choice(rates),
                llc_miss=draw.choice(rates),
                llc_references_per_s=draw.choice(counts),
                io_bytes_per_s=64 * draw.choice(counts) * tenant.does_io,
            )
            for tenant in tenants
            if draw.random() < 0.99
        },
        ddio_hits_per_s=draw.choice(counts),
        ddio_misses_per_s=draw.choice(counts),
        memory_bytes_per_s=draw.choice([None, *counts]),
    )


def assert_legal(plan, name, geometry, tenants):
    ways = geometry.llc_ways
    masks = [workload.cat_mask for workload in plan.workloads]
    assert [workload.name for workload in plan.workloads] == [tenant.name for tenant in tenants]
    assert f"{plan.ddio_mask:0{ways}b}".rstrip("0") == "1" * plan.ddio_mask.bit_count()
    assert 2 <= plan.ddio_mask.bit_count() <= plan.ddio_mask.bit_length() == ways
    for mask in masks:
        bits = f"{mask:0{ways}b}"
        assert len(bits) == ways and bits[:2] in ("00", "11")
        assert "0" not in bits.strip("0") and bits.count("1") >= geometry.min_ways
    for tenant, own in zip(tenants, plan.workloads, strict=True):
        assert own.cat_mask.bit_count() >= tenant.min_ways
        assert tenant.pinned_mask in (None, own.cat_mask)
        assert tenant.demotable or (own.ddio and own.zone != "trash")
    masks = [mask for mask, tenant in zip(masks, tenants, strict=True) if not tenant.pinned_mask]
    if name == "io-iso":
        assert not any(mask & plan.ddio_mask for mask in masks)
    if name in ("iat", "core-only", "io-iso", "isolate"):
        assert not any(one & other for one, other in combinations(masks, 2))
    if name.startswith("a4"):
        plain = {t.name for t in tenants if t.min_ways == 1 and not t.pinned_mask}
        zoned = [workload for workload in plan.workloads if workload.name in plain]
        assert len({workload.cat_mask for workload in zoned}) <= 4
        assert plan.ddio_mask.bit_count() == geometry.ddio_ways
        demoted = [w.cat_mask for w in zoned if w.zone in ("low", "trash")]
        assert not any(mask & plan.ddio_mask for mask in demoted)
        if name != "a4-a" and any(workload.zone == "io" for workload in plan.workloads):
            assert not any(mask % (1 << geometry.shared_ways) for mask in demoted)
    assert all(workload.ddio for workload in plan.workloads if workload.kind != "storage")


@pytest.mark.parametrize("llc_ways", [11, 12, 15, 16, 20])
@pytest.mark.parametrize("names", [[name for name in NAMES if name != "iat"], ["iat"]])
@settings(max_examples=40)
@given(data=st.data(), tenants=TENANTS, relaunched=TENANTS, seed=st.integers(0, 2**32))
def test_every_plan_is_legal(names, llc_ways, data, tenants, relaunched, seed):
    name = data.draw(st.sampled_from(names))
    geometry = Geometry(
        llc_sets=2048,
        llc_ways=llc_ways,
        ddio_ways=data.draw(st.integers(2, 5)),
        shared_ways=data.draw(st.sampled_from([0, 2, 4])),
        min_ways=data.draw(st.integers(1, 2)),
    )
    for some in (tenants, relaunched):
        needed = sum(max(geometry.min_ways, tenant.min_ways) for tenant in some)
        assume(name != "io-iso" or needed <= llc_ways - geometry.ddio_ways)
    planner, draw = make_planner(name, geometry), random.Random(seed)
    steadiness = draw.choice([0.0, 0.7, 0.97])  # steady counters let a planner get far
    step, sample = planner.start(tenants), random_sample(draw, tenants)
    for number in range(STEPS):
        assert_legal(step.plan, name, geometry, tenants)
        if number == STEPS - 30:
            tenants = relaunched
            step, sample = planner.start(tenants, step.state), random_sample(draw, tenants)
        elif number == STEPS // 2 and name.startswith("a4"):
            step = planner.resume(tenants, step.plan)
        else:
            sample = sample if draw.random() < steadiness else random_sample(draw, tenants)
            before, step = step.state, planner.step(step.state, sample)
            assert planner.step(before, sample) == step  # a step is pure


def test_the_baselines():
    tenants = [Tenant(name=f"w{n}", kind="memory", cores=c) for n, c in enumerate([4, 4, 2, 2, 2])]
    default, isolate = (make_planner(name, SKYLAKE).start(tenants) for name in NAMES[-2:])
    assert {workload.cat_mask for workload in default.plan.workloads} == {0x7FF}
    assert [w.cat_mask for w in isolate.plan.workloads] == [0x700, 0x0E0, 0x018, 0x006, 0x001]
    with pytest.raises(InputError, match="needs 16 ways"):
        make_planner("isolate", SKYLAKE).start(tenants * 3)


@pytest.mark.parametrize("name", ["isolate", "iat", "core-only", "io-iso"])
def test_disjoint_planners_keep_clear_of_a_pinned_mask(name):
    tenants = [Tenant(name=name, kind="memory") for name in "ab"]
    tenants.append(Tenant(name="pinned", kind="memory", pinned_mask=0x007))
    a, b, pinned = (w.cat_mask for w in make_planner(name, SKYLAKE).start(tenants).plan.workloads)
    assert pinned == 0x007 and not (a | b) & pinned


@pytest.mark.parametrize(
    ("name", "masks"),
    [("core-only", [0x007, 0x018, 0x060, 0x780]), ("io-iso", [0x007, 0x008, 0x030, 0x1C0])],
)
def test_iats_baselines_find_a_way_on_ddio_or_take_it_from_low_priority(name, masks):
    tenants = [
        Tenant(name="nic", kind="network", ways=3),
        *(Tenant(name=low, kind="memory", high_priority=False) for low in ("be1", "be2")),
        Tenant(name="grows", kind="memory"),
    ]
    planner = make_planner(name, SKYLAKE)
    step = planner.start(tenants)
    for miss in [0.1] * 4 + [0.8] * 4:
        counters = {t.name: TenantSample(llc_miss=0.1, llc_references_per_s=1e8) for t in tenants}
        counters["grows"] = TenantSample(llc_miss=miss, llc_references_per_s=1e8)
        step = planner.step(step.state, Sample(time_s=0, workloads=counters, ddio_misses_per_s=1e8))
    assert [workload.cat_mask for workload in step.plan.workloads] == masks
    assert step.plan.ddio_mask == 0x600 and step.state.at_rest


def test_parameters_are_read_by_their_unit():
    planner = make_planner(" A4-c", SKYLAKE, {"antagonist_miss": "80%", "stable_samples": "30"})
    assert (planner.variant, planner.settings) == (
        "c",
        A4Settings(antagonist_miss=0.8, stable_samples=30),
    )
    tuned = make_planner("iat", SKYLAKE, {"low_misses_per_s": "2e6", "max_ddio_ways": "4"})
    assert (tuned.settings.low_misses_per_s, tuned.settings.max_ddio_ways) == (2e6, 4)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("a5", {}, "unknown value 'a5'"),
        ("a4", {"hit_chang": "1%"}, "did you mean 'hit_change'"),
        ("a4", {"hit_change": "20"}, "hit_change: expected a fraction"),
        ("a4", {"settle_samples": "0"}, "settle_samples: must be between 1"),
        ("default", {"hit_change": "1%"}, "has no parameters"),
    ],
)
def test_bad_parameters_are_named(name, parameters, message):
    with pytest.raises(InputError, match=message):
        make_planner(name, SKYLAKE, parameters)
