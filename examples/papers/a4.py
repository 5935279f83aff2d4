"""A4 (Park et al., ISCA 2025): how I/O contends for the LLC, and a planner against it. Simulated.

Inputs from the paper: a Xeon Gold 6140; DPDK on four cores with rings of 2,048 at 100 Gbps; FIO on
four cores at a depth of 32; three X-Mems; and each experiment's masks. Assumed: X-Mem's demand, and
DPDK's cost and bursts, which the paper's latencies imply are long. X-Mem's threads and sizes are
those of the artifact's scripts, in which a size is each thread's.
Figures marked * were read from the plots of the paper's artifact.
"""

from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from findings import Study, falls, figure, listed, main, shape, shrunk

from dcamodel import Scenario, load, plots, run, simulate
from dcamodel.plots.plans import grouped_bars
from dcamodel.plots.style import panels
from dcamodel.spec.under_plan import under_plan

MASKS = {0x600: "DDIO's", 0x0C0: "free", 0x030: "DPDK's", 0x003: "Shared"}
PLANNERS = {"Default": "default", "Isolate": "isolate", "A4": "a4"}
DPDK = {
    "name": "dpdk",
    "mode": "receive",
    "cores": 4,
    "rx_ring": 2048,
    "packet_bytes": 1024,
    "rate": "100 Gbps",
    "touch": "all",
    "access": "read",
    "device": "nic",
    "service": {"cost": "150 ns", "arrivals": "bursts", "burst": 512},
}
FIO = {
    "name": "fio",
    "kind": "storage",
    "priority": "low",
    "cores": 4,
    "block_bytes": "2 MiB",
    "queue_depth": 32,
    "rate": "10.5 GB/s",
    "device": "ssd",
}
XMEM = {"name": "xmem", "kind": "memory", "cores": 2, "working_set": "8 MiB", "rate": "5 GB/s"}
MICROBENCHMARKS = Path(__file__).parents[1] / "a4-mix.toml"  # of §7.1
AS_IN_THE_ARTIFACT = {
    "dpdk.packet_bytes": 1514,
    "dpdk.service": DPDK["service"],
    "xmem3.pattern": "random",
    **{
        f"xmem{number}.{key}": value
        for number, thread_mib in enumerate((4, 4, 10), 1)
        for key, value in (("cores", 3), ("working_set", 3 * thread_mib << 20), ("rate", 7.5e9))
    },
}


@dataclass
class Testbed:
    shrink: int  # caches, rings, bursts and blocks alike, so latencies shrink by as much

    def mix(self, *workloads: dict, **machine: object) -> Scenario:
        tables = {"machine": {"preset": "xeon-gold-6140", **machine}, "workload": workloads}
        return shrunk(Scenario.from_dict(tables), self.shrink)

    def measure(self, scenario: Scenario, spans: int = 1):
        return simulate(scenario, runs=1, warmup_laps=2, seconds=spans * 0.032 / self.shrink)

    def misses_by_xmem_mask(self, touch: str = "all", **machine: object) -> dict:
        """X-Mem's LLC miss rate, then DPDK's, as X-Mem's two ways move (Fig. 3)."""
        dpdk, misses = DPDK | {"touch": touch, "cat_mask": 0x030}, {}
        for mask in MASKS:
            result = self.measure(self.mix(dpdk, XMEM | {"cat_mask": mask}, **machine), 2)
            misses[mask] = result.workloads[1].llc_miss, result.workloads[0].llc_miss
        return misses

    def reads_by_dpdk_mask(self) -> dict[int, float]:
        """DPDK alone, on masks with and without the Shared ways (Fig. 7)."""
        return {
            mask: self.measure(self.mix(DPDK | {"cat_mask": mask}), 3).memory_read_bytes_per_s
            for mask in (0x00C, 0x00F, 0x03C, 0x03F)
        }

    def traffic_by_block_kib(self, ddio: bool = True) -> dict[int, tuple[float, float]]:
        """FIO alone: memory reads, then writes, in bytes a second (Fig. 5)."""
        traffic = {}
        for kib in (32, 128, 512, 2048):
            keys = {"block_bytes": kib * 1024, "cat_mask": 0x300, "ddio": ddio}
            result = self.measure(self.mix(FIO | keys))
            traffic[kib] = result.memory_read_bytes_per_s, result.memory_write_bytes_per_s
        return traffic

    def dpdk_latency_s(self) -> dict[str, float]:
        """The mean, scaled back to the full-size rings (Figs. 6 and 8a)."""
        dpdk, fio = DPDK | {"cat_mask": 0x060}, FIO | {"cat_mask": 0x180}
        off = {"ddio": False}
        mixes = {
            "alone": [dpdk],
            "with storage": [dpdk, fio],
            "storage DDIO off": [dpdk, fio | off],
            "all DDIO off": [dpdk | off, fio | off],
        }
        return {
            name: self.measure(self.mix(*mix), 3).workloads[0].timing.mean_latency_s * self.shrink
            for name, mix in mixes.items()
        }


def study(quick: bool = False) -> Study:
    bed = Testbed(64 if quick else 16)
    untouched, touched = bed.misses_by_xmem_mask("none"), bed.misses_by_xmem_mask()
    reads, latency_s = bed.reads_by_dpdk_mask(), bed.dpdk_latency_s()
    leaks = [read / 1e9 for read, _ in bed.traffic_by_block_kib().values()]

    mix = shrunk(load(MICROBENCHMARKS).replace(AS_IN_THE_ARTIFACT), bed.shrink)
    loops = {
        name: run(mix, planner, steps=60 if name == "A4" else 1, interval=0.008 / bed.shrink)
        for name, planner in PLANNERS.items()
    }
    assert loops["A4"].decisions[-1].at_rest or quick, "its masks are not final yet"
    results = {name: bed.measure(under_plan(mix, loop.plan), 5) for name, loop in loops.items()}
    default, a4 = results["Default"].workloads, results["A4"].workloads
    zones = {each.name: each.zone for each in loops["A4"].plan.workloads}
    network_gain = default[0].timing.mean_latency_s / a4[0].timing.mean_latency_s
    xmem_gain = a4[2].ipc_proxy / default[2].ipc_proxy

    def contention(name: str, misses: dict, mask: int) -> tuple[str, str, str, bool]:
        rate, free = misses[mask][0], misses[0x0C0][0]
        result = f"{name} contention: X-Mem on the {MASKS[mask]} ways (Fig. 3)"
        return result, "misses more", f"{rate:.0%}, against {free:.0%}", rate > free + 0.05

    unread = (
        "In our table a packet enters the Shared ways only once a core has read it, so losing "
        "it there costs that core nothing. The Xeon must lose unread packets through those ways "
        "too. Purnal et al. saw such a rule: a device's write to a line that a core has written "
        "lands in the Shared ways. It fitted the measured runs no better, so our tables lack it."
    )
    flat_out = (
        "X-Mem runs flat out, so its demand and speed come from its core and its prefetchers. Ours "
        "has an assumed demand, and its speed is taken from its mean access time."
    )
    findings = [
        shape(*contention("Latent", untouched, 0x600)),
        shape(*contention("Bloat", touched, 0x030)),
        shape(*contention("Directory", touched, 0x003)),
        shape(
            f"DPDK's misses with X-Mem on the {', '.join(MASKS.values())} ways (Fig. 3b)",
            "23%, 17%, 47%, 84%*",
            listed(both[1] for both in touched.values()),
            touched[0x003][1] > 2 * touched[0x0C0][1],
            unread,
        ),
        figure(
            "Memory reads that DPDK saves by adding the Shared ways (Fig. 7)*",
            "%",
            (40, 67),
            [100 * (1 - reads[mask | 0x003] / reads[mask]) for mask in (0x00C, 0x03C)],
            unread,
        ),
        shape(
            "Storage's memory reads for blocks of 32 KiB to 2 MiB (Fig. 5)",
            "1.2, 1.9, 4.6, 9.8 GB/s*",
            f"{listed(leaks, '.1f')} GB/s",
            falls(reversed(leaks)),
        ),
        figure(
            "DPDK's latency beside storage (Fig. 6)*",
            "×",
            1.88,
            latency_s["with storage"] / latency_s["alone"],
            "It rests on how near to saturation DPDK's cores are, and their cost is assumed.",
        ),
        shape(
            "The same with storage's DDIO off (Fig. 8a)",
            "1.03×*",
            f"{latency_s['storage DDIO off'] / latency_s['alone']:.2f}×",
            latency_s["storage DDIO off"] < 1.15 * latency_s["alone"],
        ),
        shape(
            "A4's verdict on FIO (§7.1)",
            "an antagonist: its DDIO goes off",
            f"its DDIO is {'on' if loops['A4'].plan.workload('fio').ddio else 'off'}",
            not loops["A4"].plan.workload("fio").ddio,
        ),
        shape(
            "A4's verdict on X-Mem 3 (§7.1)",
            "an antagonist",
            f"in the {zones['xmem3']} zone",
            zones["xmem3"] == "trash",
        ),
        shape(
            "Its verdict on X-Mem 2 (§7.1)",
            "no antagonist",
            f"in the {zones['xmem2']} zone",
            zones["xmem2"] == "low",
            "It scans 12 MiB in order, which LRU never hits in the low zone's ways, so it is over "
            "A4's threshold of 90% misses. A Xeon's replacement keeps a part of such a scan.",
        ),
        figure(
            "X-Mem 1's LLC misses under A4 (Fig. 11)",
            "%",
            3,
            100 * a4[2].llc_miss,
            flat_out,
        ).beyond_us(),
        figure(
            "X-Mem 1's speed under A4, at 1,514 B (Fig. 11)",
            "×",
            1.78,
            xmem_gain,
            flat_out,
        ).beyond_us(),
        figure(
            "The fall in DPDK's latency under A4 (Fig. 12)",
            "%",
            58,
            100 - 100 / network_gain,
            "It rests on how near to saturation DPDK's cores are under Default. Their cost is "
            "assumed, and with X-Mems of a third the size this figure matched.",
        ),
        figure(
            "Speed of high-priority workloads under A4 (§7.2; ours on the mix of §7.1)",
            "×",
            (1.47, 1.51),
            geometric_mean([network_gain, xmem_gain]),
            "The paper's mean is over SPEC, Redis and Fastclick, whose accesses it does not give. "
            "Ours is over X-Mem 1's speed and the inverse of DPDK's latency, as the paper scores "
            "them, and both do little but access memory.",
        ).beyond_us(),
    ]
    left, middle, right = panels(1, 3, height_in=3.4)
    plots.way_map(loops["A4"].decisions, left)
    bars = {name: {w.name: 100 * w.llc_miss for w in r.workloads} for name, r in results.items()}
    grouped_bars(bars, "Simulated LLC misses by planner", "LLC misses (%)", middle)
    plots.latency_distributions(results, right)
    right.set_title(f"DPDK, simulated at 1/{bed.shrink} size", size=right.title.get_size())
    return Study(findings, left)


if __name__ == "__main__":
    main(study, __file__, __doc__)
