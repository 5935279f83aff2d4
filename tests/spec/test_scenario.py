import dataclasses
import math

import pytest
from hypothesis import given

from dcamodel import InputError, Scenario
from dcamodel.base import limits
from tests.scenarios import any_scenario, router

NEIGHBOUR = {"name": "cache", "kind": "memory", "cores": 2, "working_set": "4 MiB", "rate": "5GB/s"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rx_rnig": 5}, "did you mean 'rx_ring'"),
        ({"preset": "xeon-gold-6410"}, "did you mean 'xeon-gold-6140'"),
        ({"mode": "foward"}, "mode: .*did you mean 'forward'"),
        ({"rate": math.nan}, "rate: must be a finite"),
        ({"cores": -1}, "cores: must not be negative"),
        ({"cores": limits.CORES + 1}, "cores: must be between 1 and 1,024"),
        ({"rx_ring": limits.RING + 1}, "rx_ring: must be between"),
        ({"rx_ring": None}, "rx_ring: is required"),
        ({"packet_bytes": limits.PACKET_BYTES + 1}, "packet_bytes: only an RDMA message"),
        ({"packet_bytes": {64: 0}}, "packet_bytes: needs at least one size"),
        ({"queues.rx": 1025}, "queues.rx: 1025 is longer than the rx_ring of 1024"),
        ({"queues.tx": [1, 2]}, "queues.tx: has 2 values for 4 cores"),
        ({"ddio_ways": 12}, "ddio_ways: must be between 0 and the LLC's 11"),
        ({"cat_mask": "0xc00"}, "cat_mask: 0xc00 has ways beyond"),
        ({"pool_buffers": 1000}, "pool_buffers: 1000 cannot fill"),
        ({"core_shares": [1, 1, 1, 0]}, "core_shares: every core needs some traffic"),
        ({"queues.rx": 4, "service.cost": "1us"}, "queues.rx: give either"),
        ({"service.cost": "1us", "service.stall": "1ms"}, "stall_every: must be given"),
    ],
)
def test_refusals_name_the_key(changes, message):
    with pytest.raises(InputError, match=message):
        router().replace(changes)


def test_defaults():
    forwarder, receiver = router().workloads[0], router(mode="receive").workloads[0]
    assert (forwarder.touch, forwarder.access, forwarder.priority) == ("header", "write", "high")
    assert dataclasses.astuple(forwarder.core_queues()[0]) == (0.25, 1008, 16, 0, 16, 16, 0, 0, 0)
    assert (receiver.core_queues()[0].tx, receiver.core_queues()[0].recycle) == (0, 0)


def test_cores_are_a_count_or_a_cpu_list():
    assert router(cores="4").workloads[0].cpus is None
    assert router(cores="2-5").workloads[0].cpus == (2, 3, 4, 5)
    with pytest.raises(InputError, match="CPUs 5 also run 'router'"):
        router(cores="2-5").with_workload(**NEIGHBOUR | {"cores": "5-6"})


def test_a_key_that_was_given_outlasts_a_change_of_stack():
    keys = {"cores": 2, "rx_ring": 512, "packet_bytes": 1500, "rate": "10G"}
    proxy = Scenario.build("6140", mode="forward", **keys)
    changed = proxy.replace(rx_ring=512).replace(stack="kernel")
    assert changed == Scenario.build("6140", mode="forward", stack="kernel", **keys)
    assert (changed.workloads[0].mode, changed.workloads[0].touch) == ("forward", "all")
    assert proxy.replace(stack="kernel", mode=None).workloads[0].mode == "receive"
    assert proxy == Scenario.build("6140", **keys)


def test_replace_leaves_the_original_and_needs_a_name_where_a_key_is_ambiguous():
    mix = router().with_workload(**NEIGHBOUR)
    changed = mix.replace({"cache.cores": 8}, rx_ring=64, ddio_ways=4)
    assert [workload.cores for workload in changed.workloads] == [4, 8]
    assert (changed.workloads[0].rx_ring, changed.machine.ddio_ways) == (64, 4)
    assert mix.workloads[0].rx_ring == 1024
    with pytest.raises(InputError, match=r"write router\.cores or cache\.cores"):
        mix.replace(cores=8)


def test_a_scenario_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        router().machine.ddio_ways = 4


@given(any_scenario())
def test_tables_read_back(scenario):
    assert Scenario.from_dict(scenario.to_dict()) == scenario
