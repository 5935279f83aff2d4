"""Sockets, cgroups and names."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcamodel.base.errors import InputError
from dcamodel.host.change.changes import apply, restore
from dcamodel.host.change.records import find_drift
from dcamodel.host.resctrl import GROUP_PREFIX, PLAIN_NAME, group_name
from tests.host import fake_xeon as fake
from tests.host.fake_xeon import FakeHost, ddio_mask, snapshot
from tests.host.plans import cache, plan, router


def applied(root, *workloads, **keys):
    return apply(plan(*workloads, **keys), yes=True, root=FakeHost(root))


@pytest.mark.parametrize(
    ("workloads", "reason"),
    [
        ([router(socket=0), cache(cpus=(4, 5), socket=0)], "CPUs 4-5 are on socket 1"),
        ([cache(socket=1)], "on socket 1, but its CPUs 2-3 are on socket 0"),
        ([cache(cpus=(3, 4), socket=0)], "CPUs 4 are on socket 1"),
        ([cache(cpus=None, socket=2)], "socket 2, but this host has 0-1"),
        ([router(socket=0, device_socket=3)], "socket 3, but this host has 0-1"),
        ([cache(cpus=None, cgroup="absent.slice")], "'absent.slice' is not in /sys/fs/cgroup"),
        ([cache(cpus=None, cgroup="../resctrl")], "not a path below"),
        ([cache(cpus=None, cgroup="/")], "not a path below"),
        ([cache(cgroup="pinned")], "lists CPUs 2-3, but its cgroup is pinned to 0-1"),
        ([router(), cache(cpus=None, cgroup="pinned")], "0 also run 'router'"),
        ([router(cgroup="free"), cache(cgroup="/free/inner")], "threads in common"),
    ],
)
def test_a_plan_that_does_not_match_the_host_is_refused(root, workloads, reason):
    fake.add_cgroup(root, "pinned", cpus="0-1")
    start = snapshot(root, with_journal=True)
    with pytest.raises(InputError, match=reason):
        applied(root, *workloads)
    assert snapshot(root, with_journal=True) == start


def test_a_workload_without_cpus_is_confined_on_its_own_socket_alone(root):
    applied(root, cache(cpus=None, socket=1), ddio_mask=0x700)
    assert FakeHost(root).masks("dcamodel-cache") == {("L3", 0): 0x7FF, ("L3", 2): 0x1FF}
    assert (ddio_mask(root, cpu=0), ddio_mask(root, cpu=4)) == (0x600, 0x700)


def test_a_plan_for_one_socket_may_be_set_on_another(root):
    assert applied(root, cache(cpus=(4, 5), socket=0), ddio_mask=0x700).warnings == []
    assert (ddio_mask(root, cpu=0), ddio_mask(root, cpu=4)) == (0x600, 0x700)


def test_a_plan_that_names_no_socket_but_spans_two_is_warned_of(root):
    assert "names no sockets" in applied(root, router(), cache(cpus=(4, 5))).warnings[0]


def test_a_device_on_another_socket_is_warned_of(root):
    fake.put(fake.function_folder(root, fake.NIC) / "local_cpulist", "4-7")
    assert "set its `device_socket`" in applied(root, router(socket=0)).warnings[0]
    assert applied(root, router(socket=0, device_socket=1)).warnings == []


@pytest.mark.parametrize("name", ["a.slice/kv", "/a.slice/kv/", "/sys/fs/cgroup/a.slice/kv"])
def test_a_pinned_cgroup_gives_its_cpus(root, name):
    fake.add_cgroup(root, "a.slice/kv", cpus="2-3", threads=[71])
    applied(root, cache(cpus=None, cgroup=name))
    host = FakeHost(root)
    assert (host.cpus("dcamodel-cache"), host.threads("dcamodel-cache")) == ({2, 3}, set())
    assert find_drift(host) == []
    fake.add_cgroup(root, "a.slice/kv", cpus="1-2")
    assert "its cgroup now has 1-2" in find_drift(host)[0]


def test_a_cpuset_of_cgroup_v1_is_found(root):
    fake.put(root / "sys/fs/cgroup/cpuset/kv/cpuset.cpus", "1-2")
    applied(root, cache(cpus=None, cgroup="kv"))
    assert FakeHost(root).cpus("dcamodel-cache") == {1, 2}


def test_a_cgroup_that_is_not_pinned_gives_its_threads(root):
    fake.add_cgroup(root, "batch", threads=[71, 72])
    fake.add_cgroup(root, "batch/job", threads=[73])
    fake.add_cgroup(root, "other", threads=[74, 75])
    start, host = snapshot(root), FakeHost(root)
    assert applied(root, cache(cpus=None, cgroup="batch")).warnings == []
    assert (host.cpus("dcamodel-cache"), host.threads("dcamodel-cache")) == (set(), {71, 72, 73})
    fake.add_cgroup(root, "batch/job", threads=[73, 74, 75])
    assert find_drift(host) == ["group dcamodel-cache: 2 threads of batch are outside it"]
    fake.add_cgroup(root, "batch/job", threads=[73])
    restore(yes=True, root=host)
    assert snapshot(root) == start


@pytest.mark.parametrize(("cgroup", "members"), [("other", {74}), (None, set())])
def test_a_workload_that_leaves_a_cgroup_frees_its_threads(root, cgroup, members):
    fake.add_cgroup(root, "batch", threads=[71, 72])
    fake.add_cgroup(root, "other", threads=[74])
    host = FakeHost(root)
    apply(plan(cache(cpus=None, cgroup="batch")), yes=True, root=host)
    later = plan(cache(cpus=None, cgroup=cgroup))
    assert "joined for the cgroup batch" in str(apply(later, root=host))
    assert host.threads("dcamodel-cache") == {71, 72}
    apply(later, yes=True, root=host)
    assert host.threads("dcamodel-cache") == members
    assert apply(later, root=host).writes == []


def test_a_thread_that_ends_before_it_is_moved_is_no_failure(root):
    fake.add_cgroup(root, "batch", threads=[71, 72])

    def end_a_thread(number):
        if number == 2:
            fake.add_cgroup(root, "batch", threads=[71])
            (root / "proc/72").rename(root / "proc/ended")

    apply(plan(cache(cpus=None, cgroup="batch")), yes=True, root=FakeHost(root, end_a_thread))
    assert FakeHost(root).threads("dcamodel-cache") == {71}


def test_threads_are_not_taken_from_anothers_group(root):
    fake.add_cgroup(root, "batch", threads=[71])
    fake.add_foreign_group(root, "theirs")
    fake.put(root / "sys/fs/resctrl/theirs/tasks", 71)
    with pytest.raises(InputError, match="belong to the resctrl group 'theirs'"):
        applied(root, cache(cpus=None, cgroup="batch"))


def test_any_name_gets_a_group_of_its_own(root):
    start, names = snapshot(root), ["a b", "a_b", "路由器", "info"]
    applied(root, *(cache(name=name, cpus=(cpu,)) for cpu, name in enumerate(names)))
    assert [FakeHost(root).cpus(group_name(name)) for name in names] == [{0}, {1}, {2}, {3}]
    restore(yes=True, root=FakeHost(root))
    assert snapshot(root) == start


@given(
    st.text("aZ0_.-/ \n\0é漢\udcff", max_size=100) | st.sampled_from(["..", "../x", "-x", "a\n"])
)
def test_a_groups_name_is_always_plain(name):
    assert re.fullmatch(GROUP_PREFIX + PLAIN_NAME, group_name(name))
