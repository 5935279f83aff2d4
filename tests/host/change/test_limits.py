"""A plan's bandwidth limits, as MB lines of the fake resctrl."""

import shutil

import pytest

from dcamodel.base.errors import InputError
from dcamodel.host.change.changes import apply, restore
from dcamodel.host.change.records import find_drift
from tests.host import fake_xeon as fake
from tests.host.fake_xeon import FakeHost, snapshot
from tests.host.plans import cache, plan


def limited(bytes_per_s, **keys):
    return plan(cache(0x7FF, bandwidth_limit=bytes_per_s, **keys))


@pytest.mark.parametrize(
    ("wanted", "percent"),
    [
        (limited(1e9), 10),
        (limited(6.2e9), 20),
        (limited(22e9), 60),  # Skylake would read 70 and 80 back as 90
        (limited(1e12), 100),
        (limited(6.2e9, bandwidth_percent=40), 40),
    ],
)
def test_a_limit_is_set_on_the_workloads_socket_and_restored(root, wanted, percent):
    start, host = snapshot(root), FakeHost(root)
    made = apply(wanted, yes=True, root=host)
    assert host.throttles("dcamodel-cache") == {0: percent, 2: 100} and find_drift(host) == []
    assert any("a guess" in each for each in made.warnings) == (percent != 40)
    restore(yes=True, root=host)
    assert snapshot(root) == start


def test_a_later_plan_lifts_the_limit_and_a_failed_one_brings_it_back(root, cli):
    host, lifted = FakeHost(root), plan(cache(0x0F0, cpus=(1, 2)))
    apply(limited(6.2e9), yes=True, root=host)
    assert "MB 0=20" in cli("status", "--root", root).said
    start = snapshot(root)
    for lost in range(3):
        with pytest.raises(InputError, match="rolled back"):
            apply(lifted, yes=True, root=FakeHost(root, lost.__eq__))
        assert snapshot(root) == start
    apply(lifted, yes=True, root=host)
    assert host.throttles("dcamodel-cache") == {0: 100, 2: 100}
    host.write_text(host.mount / "dcamodel-cache/schemata", "MB:2=30\n")
    assert "MB:2=30" in find_drift(host)[0]


def test_under_mba_mbps_the_kernel_gets_the_limit_itself(bare):
    fake.put(bare / "proc/mounts", "resctrl /sys/fs/resctrl resctrl rw,relatime,mba_MBps 0 0")
    host = FakeHost(fake.mount_resctrl(bare))
    assert apply(limited(5000 << 20), yes=True, root=host).warnings == []
    assert host.throttles("dcamodel-cache") == {0: 5000, 2: 2**32 - 1}


def test_a_limited_workload_shares_no_class(bare):
    host = FakeHost(fake.mount_resctrl(bare, classes=3))
    workloads = [cache(0x3, name=name, cpus=(cpu,)) for cpu, name in enumerate("ab")]
    apply(plan(*workloads, cache(0x3, bandwidth_limit=1e9)), yes=True, root=host)
    assert (host.cpus("dcamodel-a"), host.cpus("dcamodel-cache")) == ({0, 1}, {2, 3})


def test_a_limit_is_refused_without_mba(root):
    shutil.rmtree(root / "sys/fs/resctrl/info/MB")
    with pytest.raises(InputError, match="offers no Memory Bandwidth Allocation"):
        apply(limited(1e9), root=root)
