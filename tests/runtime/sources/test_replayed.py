import pytest

import dcamodel
from dcamodel.base.errors import InputError
from dcamodel.runtime.sources.replayed import ReplayedSource
from dcamodel.spec.scenario import Scenario
from validation import planner_speed

SCENARIO = Scenario.build(
    "xeon-gold-6140", name="net", cores="0-1", rx_ring=512, packet_bytes=1000, rate="1 Mpps"
).with_workload(
    name="disk", kind="storage", cores=[2], block_bytes="1 MiB", queue_depth=4, rate="3 GB/s"
)
# Millions of L2 hits, L2 misses, LLC hits and LLC misses.
LOADS = {0: (9, 1, 1, 0), 1: (3, 3, 1, 2), 2: (0, 0, 0, 0), 3: (0, 50, 0, 50)}


def perf_log(path, seconds, uncounted=()):
    path.write_text(
        "".join(
            f"{second}.000000000,CPU{cpu},"
            f"{'<not counted>' if (second, cpu) in uncounted else count * 1_000_000},,"
            f"mem_load_retired.{name},1000,100.00,,\n"
            for second in seconds
            for cpu, counts in LOADS.items()
            for name, count in zip(("l2_hit", "l2_miss", "l3_hit", "l3_miss"), counts, strict=True)
        )
    )
    return path


def pcie_log(path, misses):
    path.write_text(
        "".join(
            "Skt,PCIRdCur,RFO,CRd,DRd,ItoM,PRd,WiL\n"
            f"0,0,100,0,0,900,0,0(Total)\n0,0,0,0,0,{miss},0,0(Miss)\n"
            f"0,0,100,0,0,{900 - miss},0,0(Hit)\n"
            for miss in misses
        )
    )
    return path


def samples(*paths):
    return list(iter(ReplayedSource(paths, SCENARIO).read, None))


def test_cpus_are_added_up_by_workload_and_logs_are_joined(tmp_path):
    (sample,) = samples(perf_log(tmp_path / "perf", [1]), pcie_log(tmp_path / "pcie", [300]))
    net, disk = sample.workloads["net"], sample.workloads["disk"]
    assert (net.l2_miss, net.llc_miss, net.llc_references_per_s) == pytest.approx((0.25, 0.5, 4e6))
    assert (disk.llc_miss, disk.llc_references_per_s) == (None, 0)  # idle, which is not missing
    assert (sample.ddio_hits_per_s, sample.ddio_misses_per_s) == (700, 300)
    assert (net.io_bytes_per_s, disk.io_bytes_per_s) == (16_000, 48_000)  # as the scenario, 1 to 3


def test_logs_stay_in_step_over_a_lost_sample_and_one_may_end_early(tmp_path):
    read = samples(
        perf_log(tmp_path / "perf", [1, 2, 4, 5]), pcie_log(tmp_path / "p", [1, 2, 3, 4])
    )
    assert [(each.time_s, each.ddio_misses_per_s) for each in read] == [
        (1, 1),
        (2, 2),
        (4, 4),
        (5, None),
    ]


def test_a_workload_with_an_uncounted_cpu_is_missing_rather_than_zero(tmp_path):
    read = samples(perf_log(tmp_path / "perf", [1, 2, 3], uncounted={(2, 1)}))
    assert ["net" in sample.workloads for sample in read] == [True, False, True]


def test_logs_without_core_counters_are_refused(tmp_path):
    with pytest.raises(InputError, match="no log has LLC counters"):
        samples(pcie_log(tmp_path / "pcie", [1, 2]))


@pytest.mark.parametrize("planner", ["a4", "iat"])
def test_memory_stays_flat(tmp_path, planner):
    """A leak of one object a sample would show. The report covers a whole day."""
    scenario = planner_speed.one_cpu_each(dcamodel.load(planner_speed.MIX))
    log = planner_speed.write_log(tmp_path / "perf.csv", scenario, 1200)
    (_, middle, end), changes = planner_speed.blocks_in_use(scenario, planner, log, every=400)
    assert changes > 10 and end - middle < 200
