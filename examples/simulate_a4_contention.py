"""Latent, bloat and directory contention, after Figures 3 and 7 of A4 (Park et al., ISCA 2025).

DPDK receives on ways 0x030 while X-Mem's two ways slide across the LLC. X-Mem suffers on the DDIO
ways (latent). Only if DPDK touches payloads does it also suffer on DPDK's ways (bloat) and on the
two inclusive ways (directory). The paper's Figure 7 has DPDK read less memory when its own mask
takes in the inclusive ways; that does not reproduce, though a wider mask does help.
"""

from dcamodel import Scenario, simulate

SHRINK = 16  # caches, rings and working sets alike, which keeps the rates and saves time
MASKS = {0x600: "DDIO", 0x300: "half DDIO", 0x0C0: "free", 0x030: "DPDK's", 0x003: "inclusive"}

DPDK = Scenario.build(
    "xeon-gold-6140",
    llc_sets=36864 // SHRINK,
    l2_sets=1024 // SHRINK,
    name="dpdk",
    mode="receive",
    cores=4,
    rx_ring=2048 // SHRINK,
    packet_bytes=1024,
    rate="100 Gbps",
    touch="all",
    access="read",
    cat_mask=0x030,
    queues={"rx": 1024 // SHRINK},  # Little's law on the 320 us that the paper's artifact shows
)


def llc_miss_by_mask(**changes: object) -> dict[int, tuple[float, float | None]]:
    """By X-Mem's mask: X-Mem's LLC miss rate, then DPDK's."""
    scenario = DPDK.replace(changes).with_workload(
        name="xmem", kind="memory", cores=2, working_set=4 * 2**20 // SHRINK, rate="5 GB/s"
    )
    misses = {}
    for mask in MASKS:
        dpdk, xmem = simulate(scenario.replace({"xmem.cat_mask": mask}), runs=1).workloads
        misses[mask] = xmem.llc_miss, dpdk.llc_miss
    return misses


def memory_reads_by_dpdk_mask() -> dict[int, float]:
    """DPDK alone, on masks with and without the inclusive ways."""
    return {
        mask: simulate(DPDK.replace(cat_mask=mask), runs=1).memory_read_bytes_per_s
        for mask in (0x00C, 0x00F, 0x03C, 0x03F)
    }


if __name__ == "__main__":
    untouched, touched = llc_miss_by_mask(touch="none"), llc_miss_by_mask()
    ddio_off = llc_miss_by_mask(ddio_ways=0)
    print("Simulated LLC miss rates.")
    print("X-Mem's ways      X-Mem, untouched  X-Mem, touched  DPDK, touched  X-Mem, DDIO off")
    for mask, name in MASKS.items():
        print(
            f"{mask:#05x} {name:10} {untouched[mask][0]:17.1%} {touched[mask][0]:15.1%} "
            f"{touched[mask][1]:14.1%} {ddio_off[mask][0]:16.1%}"
        )
    print("\nDPDK's ways  memory reads")
    for mask, reads in memory_reads_by_dpdk_mask().items():
        print(f"{mask:#05x} {reads / 1e9:14.2f} GB/s")
