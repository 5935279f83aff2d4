"""A cache-hungry neighbour's two CAT ways slide past a forwarder, as in ddio-bench's `splash`.

Farshin et al. (USENIX ATC 2020) measured this on a Gold 6140: validation/data/cat-contention.csv.
They record neither program's working set, so both are assumed here, and only orderings compare.
"""

from dcamodel import Scenario, simulate

SHRINK = 16  # caches, rings and working sets alike, which keeps the rates and saves time
MASKS = [0b11 << low_way for low_way in range(9, -1, -1)]


def llc_misses_per_s() -> dict[int, tuple[float, float]]:
    """By the neighbour's mask: the neighbour's LLC misses a second, then the forwarder's."""
    scenario = Scenario.build(
        "xeon-gold-6140",
        llc_sets=36864 // SHRINK,
        l2_sets=1024 // SHRINK,
        name="forwarder",
        cores=1,
        rx_ring=4096 // SHRINK,
        packet_bytes=1024,
        rate="85 Gbps",
        cat_mask=0x0C0,
        queues={"rx": 4096 // SHRINK, "tx": 2, "recycle": 2},
        # A 4,096-entry ring's descriptors and mbuf headers come to about 1 MiB.
        app_working_set=2**20 // SHRINK,
    ).with_workload(
        name="neighbour", kind="memory", cores=1, working_set=8 * 2**20 // SHRINK, rate="5 GB/s"
    )
    misses = {}
    for mask in MASKS:
        result = simulate(scenario.replace({"neighbour.cat_mask": mask}), runs=1)
        forwarder, neighbour = (
            each.llc_miss * each.llc_references_per_s for each in result.workloads
        )
        misses[mask] = neighbour, forwarder
    return misses
