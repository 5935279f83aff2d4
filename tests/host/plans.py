"""Plans for the fake Skylake host."""

from dcamodel.spec.plan import Plan, WorkloadPlan
from tests.host.fake_xeon import LLC_SETS, NIC, SSD


def plan(*workloads, ddio_mask=0x600, llc_ways=11, llc_sets=LLC_SETS):
    return Plan(llc_sets=llc_sets, llc_ways=llc_ways, ddio_mask=ddio_mask, workloads=workloads)


def router(cat_mask=0x7FF, **changes):
    keys = {"name": "router", "kind": "network", "cpus": (0,), "device": NIC}
    return WorkloadPlan(cat_mask=cat_mask, **keys | changes)


def backup(cat_mask=0x7FF, **changes):
    keys = {"name": "backup", "kind": "storage", "cpus": (1,), "device": SSD, "ddio": False}
    return WorkloadPlan(cat_mask=cat_mask, **keys | changes)


def cache(cat_mask=0x1FF, **changes):
    return WorkloadPlan(cat_mask=cat_mask, **{"name": "cache", "cpus": (2, 3)} | changes)


FIRST = plan(router(), backup(0x004), cache(), ddio_mask=0x700)
# After FIRST it needs every kind of write: a group goes, one comes, and one changes.
SECOND = plan(
    router(),
    cache(0x07C, cpus=(1, 2)),
    cache(0x00C, name="batch", cpus=(3,)),
    ddio_mask=0x780,
)
