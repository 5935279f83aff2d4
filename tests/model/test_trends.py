"""The estimate moves the right way, whatever its constants, or the answer says why not."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcamodel import Scenario, predict, simulate
from dcamodel.model.results.estimates import estimate_all
from dcamodel.spec.scaling import scaled_down

MUCH, LITTLE = 0.05, 0.02  # of the data rate
DATA_BYTES_PER_S = 5e9
CPUS = st.sampled_from(["E5-2650 v4", "6140", "4216", "6338", "8480+", "6780E"])
few = settings(max_examples=12, derandomize=True)


def flow(stack, **keys):
    return {"stack": stack, "cores": 8, "packet_bytes": 1500, "rate": "40 Gbps"} | keys


def disk(**keys):
    return {"kind": "storage", "cores": 8, "block_bytes": 131072, "rate": "5 GB/s"} | keys


FLOWS = st.builds(
    flow,
    st.sampled_from(["dpdk", "kernel", "xdp", "af_xdp", "rdma"]),
    rx_ring=st.sampled_from([256, 1024, 4096]),
    touch=st.sampled_from(["header", "all"]),
)
DISKS = st.builds(disk, queue_depth=st.sampled_from([4, 16, 128]))


def traffic(machine, *mixes):
    """Of each list of workloads, as a share of the data rate."""
    scenarios = [Scenario.from_dict({"machine": machine, "workload": list(x)}) for x in mixes]
    estimates = estimate_all(scenarios)
    assert all(each.converged for each in estimates)
    return [each.memory_bytes_per_s / DATA_BYTES_PER_S for each in estimates]


@few
@given(CPUS, FLOWS | DISKS, st.sampled_from([2, 4]))
def test_fewer_buffers_leak_no_more(cpu, workload, factor):
    key = "rx_ring" if "rx_ring" in workload else "queue_depth"
    more, fewer = traffic({"preset": cpu}, [workload], [workload | {key: workload[key] // factor}])
    assert fewer <= more + MUCH


@few
@given(CPUS, FLOWS)
def test_a_shorter_queue_leaks_no_more_and_an_empty_one_is_no_jump(cpu, workload):
    queued = ([workload | {"queues": {"rx": length}}] for length in (0, 1, 16, 200))
    empty, one, short, long = traffic({"preset": cpu}, *queued)
    assert empty == pytest.approx(one, abs=LITTLE)
    assert one - MUCH <= short <= long + MUCH


@few
@given(CPUS, FLOWS)
def test_a_nudge_or_a_split_changes_little(cpu, workload):
    half = workload | {"cores": 4, "rate": "20 Gbps"}
    nudged = workload | {"rx_ring": workload["rx_ring"] - 1, "rate": "39.95 Gbps"}
    whole, *alike = traffic({"preset": cpu}, [workload], [nudged], [half, half | {"name": "b"}])
    assert alike == pytest.approx([whole] * 2, abs=LITTLE, rel=LITTLE)


@few
@given(CPUS, FLOWS, DISKS)
def test_the_order_of_workloads_changes_nothing(cpu, first, second):
    forwards, backwards = traffic({"preset": cpu}, [first, second], [second, first])
    assert forwards == pytest.approx(backwards, abs=1e-3)


@few
@given(CPUS, FLOWS | DISKS)
def test_more_ways_leak_no_more_or_the_answer_says_why(cpu, workload):
    usual, wider = (traffic({"preset": cpu, "ddio_ways": n}, [workload])[0] for n in (2, 6))
    if wider > usual + 1.1 * MUCH:
        scenario = Scenario.build(cpu, ddio_ways=6, **workload)
        assert any("push out" in warning for warning in predict(scenario).warnings)


@pytest.mark.parametrize(
    ("machine", "workload", "key", "values"),
    [
        ({"preset": "4216", "ddio_ways": 6}, disk(), "queue_depth", (2, 4, 8)),
        (
            {"preset": "8480+"},
            flow("kernel", driver="ixgbe", cores=32, queues={"software": 175}),
            "rx_ring",
            (256, 1024),
        ),
        (
            {"preset": "E5-2680 v3"},
            flow("rdma", cores=4, packet_bytes=4096, rx_ring=1024),
            "queues",
            ({"rx": 0}, {"rx": 1}, {"rx": 16}),
        ),
    ],
    ids=["storage depth", "a ring behind a socket backlog", "a queue on an inclusive LLC"],
)
def test_the_leak_does_not_fall_as_the_buffers_grow(machine, workload, key, values):
    leaks = traffic(machine, *([workload | {key: value}] for value in values))
    assert leaks == pytest.approx(sorted(leaks), abs=0.005)


def test_ways_that_add_traffic_are_explained():
    keys = flow("dpdk", cores=32, packet_bytes=256, rx_ring=1024, pool_buffers=16384)
    few_ways, many = (predict(Scenario.build("6548N", ddio_ways=n, **keys)) for n in (2, 14))
    assert any("2 DDIO ways would make less memory traffic than 14" in x for x in many.warnings)
    assert not any("would make less" in warning for warning in few_ways.warnings)


def test_a_ring_that_leaks_more_than_a_larger_one_is_explained():
    keys = {"cores": 16, "packet_bytes": 1500, "rate": "80 Gbps", "touch": "all", "access": "read"}
    small, large = (
        predict(Scenario.build("4216", rx_ring=ring, queues={"rx": 200}, **keys))
        for ring in (512, 1024)
    )
    assert any(warning.startswith("A ring of 1024 for") for warning in small.warnings)
    assert not any("would make less" in warning for warning in large.warnings)
    full = predict(Scenario.build("4216", rx_ring=200, queues={"rx": [200] * 16}, **keys))
    assert any(warning.startswith("A ring of") for warning in full.warnings)


def test_ways_beyond_the_best_number_are_explained():
    keys = flow("dpdk", driver="bnxt", rate="80 Gbps", rx_ring=1024, pool_buffers=8192)
    scenario = Scenario.build("4216", ddio_ways=10, queues={"rx": 200}, **keys).replace(smt=True)
    assert any("traffic than 10" in warning for warning in predict(scenario).warnings)


@pytest.mark.parametrize(("cpu", "mask"), [("6248", 0x30), ("4314", 0x60)])
def test_a_neighbour_on_one_of_six_ddio_ways_leaves_the_others_to_the_buffers(cpu, mask):
    router = Scenario.build(cpu, ddio_ways=6, **flow("dpdk", cores=2, rx_ring=512, rate="5 Gbps"))
    scenario = router.with_workload(
        kind="memory", cores=2, working_set="16 MiB", rate="3 GB/s", cat_mask=mask
    )
    simulated = simulate(scaled_down(scenario, 16)[0], policy="xeon", runs=1).pcie_write_hit
    assert simulated > 0.9
    assert predict(scenario).pcie_write_hit.estimate == pytest.approx(simulated, abs=0.05)


def test_residents_spare_a_quiet_host_until_a_neighbour_evicts_them():
    quiet = Scenario.build("6430", **disk(cores=1, queue_depth=128, touch="none"))
    busy = quiet.with_workload(kind="memory", cores=4, working_set="1 GiB", rate="1 GB/s")
    alone, beside, cold = (predict(x) for x in (quiet, busy, quiet.replace(residents=0)))
    written = [x.workloads[0].memory_write_bytes_per_s for x in (alone, beside, cold)]
    assert written[0].estimate < written[2].estimate / 3 < written[1].estimate
    assert written[0].high > 0.9 * written[2].estimate
    assert any("start-up" in warning for warning in alone.warnings)
    assert not any("start-up" in warning for warning in beside.warnings)

    small = scaled_down(quiet, 32)[0]
    run = simulate(small, policy="xeon", runs=1, warmup_laps=150, seconds=0.005)
    assert run.pcie_write_hit == pytest.approx(alone.pcie_write_hit.estimate, abs=0.08)


def test_an_llc_of_one_way_has_no_room_for_residents():
    machine = {"preset": "6140", "llc_ways": 1, "ddio_ways": 1, "shared_ways": 0}
    workload = disk(queue_depth=16, touch="none")
    assert traffic(machine, [workload]) == traffic(machine | {"residents": 0}, [workload])
