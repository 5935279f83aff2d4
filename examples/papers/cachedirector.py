"""CacheDirector (Farshin et al., EuroSys 2019): data in the slice nearest to its core. Simulated.

Inputs from the paper: a Xeon E5-2667 v3 with its slice hash and latencies; eight cores forward a
campus mix at 76 Gbps; a key-value store on one core reads 1 GB of 64 B values with a Zipf exponent
of 0.99, in 194 cycles a request. Assumed: the sizes within the mix's three classes, Poisson
arrivals, and rings of 1,024. The cost of a packet is not given, so three loads are tried.
The tail's gain grows with the load, so a match at the highest shows only that the size can occur.
"""

from findings import Study, draw, falls, figure, listed, main, shape, shrunk

from dcamodel import Scenario, plots, simulate
from dcamodel.advice.slices import Headroom, headroom_distribution
from dcamodel.plots.style import panels
from dcamodel.sim.options import Slicing
from dcamodel.spec.machine.presets import find_preset
from dcamodel.spec.machine.slices import slice_map

HASWELL, CLOCK_HZ, REQUEST_CYCLES = "xeon-e5-2667v3", 3.2e9, 194
LOADS, PERCENTILES = (0.8, 0.95, 0.99), (75, 90, 95, 99)

FORWARDER = Scenario.build(
    HASWELL, cores=8, rx_ring=1024, packet_bytes={64: 26.9, 300: 11.8, 1500: 61.3}, rate="76 Gbps"
)


def headroom() -> Headroom:
    """The shifts that bring a header to each of the eight cores."""
    return headroom_distribution(slice_map(find_preset(HASWELL)), range(8))


def forward(load: float, placed: bool, packets: int):
    """`load` is how busy the cores are. The two placements see the same arrivals."""
    cost_s = load * 8 / FORWARDER.workloads[0].packets_per_s
    # A core can do nothing for a packet until it has the header, so no miss overlaps another.
    scenario = FORWARDER.replace(service={"cost": f"{cost_s} s", "miss_overlap": 1})
    slicing = Slicing(place_headers=placed)
    return simulate(
        scenario, layout="strided", slicing=slicing, runs=1, warmup_laps=3, packets=packets
    )


def cuts(plain, placed) -> dict[int, float]:
    """How far each percentile falls, in per cent."""
    before, after = (each.workloads[0].timing.latencies for each in (plain, placed))
    return {
        p: 100 * (1 - after.quantile_s(p / 100) / before.quantile_s(p / 100)) for p in PERCENTILES
    }


def store_gain(pattern: str, working_set_bytes: int, shrink: int) -> float:
    """More requests a second, in per cent, with every value in the core's own slice."""
    store = Scenario.build(
        HASWELL,
        name="store",
        kind="memory",
        cores=1,
        working_set=working_set_bytes,
        pattern=pattern,
        rate="1 GB/s",
    )
    spread_s, near_s = (
        simulate(
            shrunk(store, shrink), layout="strided", slicing=slicing, runs=1, seconds=0.3 / shrink
        )
        .workloads[0]
        .mean_access_s
        for slicing in (Slicing(), Slicing(isolate={"store": [0]}))
    )
    return 100 * (REQUEST_CYCLES / (REQUEST_CYCLES + (near_s - spread_s) * CLOCK_HZ) - 1)


def access_s_beside_a_neighbour(shrink: int = 8) -> dict[str, float]:
    """A 2 MB working set on core 0 of a Gold 6134, and a neighbour that streams."""
    scenario = Scenario.build(
        "xeon-gold-6134",
        name="main",
        kind="memory",
        cores=1,
        working_set=2_000_000,
        rate="1 GB/s",
    ).with_workload(
        name="noisy",
        kind="memory",
        cores=4,
        working_set=64 * 2**20,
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
        name: simulate(shrunk(each, shrink), layout="strided", slicing=how, runs=1, warmup_laps=8)
        .workloads[0]
        .mean_access_s
        for name, (each, how) in setups.items()
    }


def study(quick: bool = False) -> Study:
    packets, shrink = (10_000, 32) if quick else (1_000_000, 16)
    runs = {load: [forward(load, placed, packets) for placed in (False, True)] for load in LOADS}
    by_load = {load: cuts(*pair) for load, pair in runs.items()}
    tails = [max(cut[p] for p in PERCENTILES[1:]) for cut in by_load.values()]
    plain_s, placed_s = (run.workloads[0].mean_access_s for run in runs[LOADS[0]])
    skewed, uniform = (store_gain(pattern, 2**30, shrink) for pattern in ("zipf", "random"))
    fitting = store_gain("zipf", 2**21, shrink)
    isolated, shifts = access_s_beside_a_neighbour(32 if quick else 8), headroom()

    findings = [
        shape(
            "Headroom: median, share under 512 B, and largest (§4.2)",
            "256 B, 95%, 832 B",
            f"{shifts.median_bytes} B, {shifts.under_512_bytes:.1%}, {shifts.max_bytes} B",
            (shifts.median_bytes, shifts.max_bytes) == (256, 832),
        ),
        shape(
            "A header in the nearest slice (§2.2)",
            "is read sooner",
            f"{plain_s * 1e9:.1f} ns, then {placed_s * 1e9:.1f} ns",
            placed_s < plain_s,
        ),
        shape(
            f"Tail latency with headers placed, at loads of {listed(LOADS)}",
            "falls, and most under load",
            f"falls by {listed(tails, '.1f')}%",
            min(tails) > 0 and falls(reversed(tails)),
        ),
        figure(
            f"Largest cut of the 90th to 99th percentiles (Fig. 14; at {LOADS[-1]:.0%} load)",
            "%",
            21.5,
            max(tails),
            "The gain is that of a queue near saturation, so it rests on the load, which is "
            "assumed.",
        ),
        figure(
            "More requests from the skewed store (Fig. 8)",
            "%",
            12.2,
            skewed,
            "One slice is an eighth of the LLC, so fewer hot values are cached, and each new miss "
            "costs more than many near hits save. A store that fits the slice gains "
            f"{fitting:.1f}%. That is the ceiling: the published latencies save 7 cycles a hit, "
            "and the paper's 34 cycles a request would take five LLC hits, where a 64 B value is "
            "one.",
        ).beyond_us(),
        shape(
            "The store with uniform keys (Fig. 8)",
            "gains nothing",
            f"{uniform:+.1f}%",
            uniform < 1,
        ),
        figure(
            "Beside a noisy neighbour, one slice against two CAT ways: less time (§7)",
            "%",
            11,
            100 * (1 - isolated["one slice"] / isolated["two CAT ways"]),
            "Ours is the time of the accesses alone. The paper's is its whole program's, "
            "whose other work it does not give.",
        ).beyond_us(),
    ]
    left, right = panels(1, 2)
    names = ("any slice", "nearest slice")
    plots.latency_distributions(dict(zip(names, runs[LOADS[-1]], strict=True)), left)
    left.set_title(f"Simulated latency at {LOADS[-1]:.0%} load", size=left.title.get_size())
    curves = {f"{load:.0%} load": cut for load, cut in by_load.items()}
    draw(right, curves, "Headers in the nearest slice", "percentile (%)", "cut in latency (%)")
    return Study(findings, left)


if __name__ == "__main__":
    main(study, __file__, __doc__)
