"""CacheDirector (Farshin et al., EuroSys 2019): headroom, header placement and slice isolation."""

from dcamodel import Scenario, simulate
from dcamodel.advise.slices import Headroom, headroom_distribution
from dcamodel.sim.options import Slicing
from dcamodel.spec.presets import find_preset
from dcamodel.spec.slices import slice_map

SHRINK = 8  # caches and working sets alike, for the isolation experiment


def headroom() -> Headroom:
    """The shifts that bring a header to each of a Haswell's eight cores."""
    return headroom_distribution(slice_map(find_preset("xeon-e5-2667v3")), range(8))


def header_access_s(place_headers: bool) -> float:
    """How long core 0 of that Haswell takes to read a header."""
    forwarder = Scenario.build(
        "xeon-e5-2667v3", cores=1, rx_ring=512, packet_bytes=64, rate="10 Mpps"
    )
    slicing = Slicing(place_headers=place_headers)
    result = simulate(forwarder, layout="strided", slicing=slicing, runs=1, packets=20_000)
    return result.workloads[0].mean_access_s


def access_s_beside_a_neighbour() -> dict[str, float]:
    """A 2 MB working set on core 0 of a Gold 6134, and a neighbour that streams."""
    scenario = Scenario.build(
        "xeon-gold-6134",
        llc_sets=36864 // SHRINK,
        l2_sets=1024 // SHRINK,
        name="main",
        kind="memory",
        cores=1,
        working_set=2_000_000 // SHRINK,
        rate="1 GB/s",
    ).with_workload(
        name="noisy",
        kind="memory",
        cores=4,
        working_set=64 * 2**20 // SHRINK,
        pattern="sequential",
        rate="20 GB/s",
    )
    two_ways = scenario.replace({"main.cat_mask": 0x003, "noisy.cat_mask": 0x7FC})
    setups = {
        "shared": (scenario, Slicing()),
        "two CAT ways": (two_ways, Slicing()),
        "one slice": (scenario, Slicing(isolate={"main": [0]})),
    }
    return {
        name: simulate(each, layout="strided", slicing=slicing, runs=1, warmup_laps=8)
        .workloads[0]
        .mean_access_s
        for name, (each, slicing) in setups.items()
    }


if __name__ == "__main__":
    shifts = headroom()
    print(
        f"Headroom: median {shifts.median_bytes} B, {shifts.under_512_bytes:.1%} under 512 B, "
        f"largest {shifts.max_bytes} B."
    )
    plain_ns, placed_ns = (header_access_s(placed) * 1e9 for placed in (False, True))
    print(f"Simulated header read: {plain_ns:.1f} ns, or {placed_ns:.1f} ns in the nearest slice.")
    print("Simulated access time beside a noisy neighbour:")
    for name, access_s in access_s_beside_a_neighbour().items():
        print(f"  {name:13} {access_s * 1e9:5.1f} ns")
