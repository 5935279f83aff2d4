"""Storage beside a network workload, after Figures 5, 6 and 8 of A4 (Park et al., ISCA 2025).

Large blocks leave the DDIO ways before they are read, and push packets out with them. Turning
DDIO off for the storage device alone gives the packets their latency back.
"""

from dcamodel import Scenario, simulate

SHRINK = 16  # caches, rings, bursts and blocks alike, so latencies shrink by as much
MACHINE = {"preset": "xeon-gold-6140", "llc_sets": 36864 // SHRINK, "l2_sets": 1024 // SHRINK}
FIO = {
    "name": "fio",
    "kind": "storage",
    "cores": 4,
    "block_bytes": 2**21 // SHRINK,
    "queue_depth": 32,
    "rate": "10.5 GB/s",
    "cat_mask": 0x180,
}
DPDK = {
    "name": "dpdk",
    "mode": "receive",
    "cores": 4,
    "rx_ring": 2048 // SHRINK,
    "packet_bytes": 1024,
    "rate": "100 Gbps",
    "touch": "all",
    "access": "read",
    "cat_mask": 0x060,
    # Assumed: the paper gives no service time, and its latencies imply long bursts.
    "service": {"cost": "150 ns", "arrivals": "bursts", "burst": 512 // SHRINK, "batch": 2},
}
XMEM = {"kind": "memory", "cores": 2, "working_set": 2**22 // SHRINK, "rate": "5 GB/s"}


def run(*workloads: dict, seconds: float = 0.002):
    scenario = Scenario.from_dict({"machine": MACHINE, "workload": workloads})
    return simulate(scenario, runs=1, warmup_laps=2, seconds=seconds)


def traffic_by_block_kib(ddio: bool) -> dict[int, tuple[float, float]]:
    """FIO alone: memory reads, then writes, in bytes a second."""
    traffic = {}
    for kib in (32, 128, 512, 2048):
        result = run(FIO | {"block_bytes": kib * 1024 // SHRINK, "cat_mask": 0x300, "ddio": ddio})
        traffic[kib] = result.memory_read_bytes_per_s, result.memory_write_bytes_per_s
    return traffic


def dpdk_latency_s() -> dict[str, float]:
    """Mean latency, scaled back to the full-size rings."""
    off = {"ddio": False}
    mixes = {
        "alone": [DPDK],
        "with storage": [DPDK, FIO],
        "storage DDIO off": [DPDK, FIO | off],
        "all DDIO off": [DPDK | off, FIO | off],
    }
    return {
        name: run(*workloads, seconds=0.005).workloads[0].timing.mean_latency_s * SHRINK
        for name, workloads in mixes.items()
    }


def xmem_miss_by_fio_mask() -> dict[int, float]:
    """With its DDIO off, FIO still spills from L2 into the ways that it shares with X-Mem."""
    return {
        mask: run(XMEM | {"cat_mask": 0x1E0}, FIO | {"ddio": False, "cat_mask": mask})
        .workloads[0]
        .llc_miss
        for mask in (0x1E0, 0x1C0, 0x180, 0x100)
    }


if __name__ == "__main__":
    print("Simulated. FIO alone, GB/s:\n   block   reads  writes   DDIO off: reads  writes")
    on, off = traffic_by_block_kib(True), traffic_by_block_kib(False)
    for kib in on:
        reads, writes, off_reads, off_writes = (rate / 1e9 for rate in on[kib] + off[kib])
        print(f"{kib:4} KiB {reads:7.1f} {writes:7.1f} {off_reads:17.1f} {off_writes:7.1f}")
    print("\nDPDK's mean latency:")
    for name, latency_s in dpdk_latency_s().items():
        print(f"{name:17} {latency_s * 1e6:5.0f} us")
    print("\nX-Mem's LLC misses on 0x1e0, by FIO's ways:")
    for mask, miss in xmem_miss_by_fio_mask().items():
        print(f"{mask:#05x} {miss:6.1%}")
