"""Wang, Xu and Wu (SIGMETRICS 2022): what decides DDIO's hit rates. Predicted by the model.

Inputs from the paper: a Xeon Gold 6132 forwards 1,472 B packets on four cores with rings of 512,
and writes a fifth of each packet. Its tests of the touch ratio receive 10 Gbps on ten cores, with
the prefetchers off. Assumed: a full TX ring stands for a heavy load.
"""

from findings import Finding, Study, falls, figure, listed, main, shape

from dcamodel import Scenario, plots, predict, sweep
from dcamodel.plots.style import panels

LINES = 23  # of a packet
RINGS = [128, 256, 512, 1024, 2048, 4096]
TOUCHES = [0, 3, 6, 9, 12, 15, 18, 21, LINES]
WRITE_HIT, READ_HIT = "pcie_write_hit_estimate", "pcie_read_hit_estimate"
NOISE = 0.005  # of a hit rate, which the paper's figures would not show

FORWARDER = Scenario.build(
    "xeon-gold-6132", cores=4, rx_ring=512, packet_bytes=1472, rate="100 Gbps", touch=5
)
RECEIVER = FORWARDER.replace(
    mode="receive", cores=10, rx_ring=2048, rate="10 Gbps", prefetch_lines=0
)


def inlining() -> list[Finding]:
    """The case study: overloaded cores forward small packets. mlx5 inlines from 8 queues."""
    keys = {"packet_bytes": 256, "touch": "header", "rx_ring": 4096, "queues.rx": 4096}
    seven, eight = (predict(FORWARDER.replace(keys, cores=n, tx_inline=True)) for n in (7, 8))
    accesses = eight.workloads[0].llc_references_per_s / seven.workloads[0].llc_references_per_s
    traffic = eight.memory_bytes_per_s.estimate / seven.memory_bytes_per_s.estimate
    return [
        shape(
            "The cores' LLC accesses from 7 queues to 8, where TX inlining starts (§6.1)",
            "they rise",
            f"{accesses:.2f}×",
            accesses > 1.2,
        ),
        shape(
            "Memory traffic at that step (§6.1)",
            "it falls",
            f"{traffic:.2f}×",
            traffic < 1,
            "Here the NIC's reads all hit, but a line that the core has read must take a DDIO way "
            "again at its next write. The paper gives neither the packet size nor the ring; ours "
            "are 256 B and 4,096.",
        ),
    ]


def study(quick: bool = False) -> Study:
    axes = panels(2, 3)
    findings = []

    def drawn(scenario, vary, title="", **options):
        grid = sweep(scenario, vary)
        ax = plots.metric_curves(grid, axes.pop(0), **options)
        if title:
            ax.set_title(title, size=ax.title.get_size())
        return grid

    picture = axes[0]
    for what, where, scenario, key, values in (
        ("ring", "13", FORWARDER, "rx_ring", RINGS),
        ("cores", "14", FORWARDER, "cores", [2, 4, 6, 8, 10, 12]),
        ("packet size", "12", FORWARDER, "packet_bytes", [64, 128, 256, 512, 1024, 1472]),
    ):
        hits = drawn(scenario.replace(rate="10 Gbps"), {key: values})[WRITE_HIT]
        findings.append(
            shape(
                f"Write hits against {what}: {listed(values, ',')} (Fig. {where})",
                "they fall",
                listed(hits, ".1%"),
                falls(hits, NOISE),
            )
        )

    off, on = drawn(
        RECEIVER.replace(prefetch_lines=None),
        {"touch": TOUCHES, "prefetch_lines": [0, FORWARDER.machine.prefetch_lines]},
    )[WRITE_HIT].T
    by_mask = sweep(RECEIVER.replace(rx_ring=1024), touch=[3, LINES], cat_mask=["0x7ff", "0x700"])
    few_lost, all_lost = by_mask[WRITE_HIT][:, 0] - by_mask[WRITE_HIT][:, 1]
    findings += [
        shape(
            "Write hits as more lines are touched, ring 2,048 (Fig. 6a)",
            "they rise",
            f"{off[0]:.0%} with none, {off.max():.0%} at best",
            off.max() > off[0] + 0.05,
        ),
        figure(
            "The touch ratio with the most hits",
            "%",
            50,
            100 * TOUCHES[off.argmax()] / LINES,
            "Hits rise until L2 and the other ways are full, so it rests on how much those keep.",
        ),
        shape(
            "Write hits lost to a CAT mask of 3 ways, with 3 and all lines touched (Fig. 6e)",
            "only at high ratios",
            f"{100 * few_lost:z.0f} and {100 * all_lost:z.0f} points",
            all_lost > abs(few_lost) + 0.1,
        ),
        shape(
            "The prefetcher, with 3 lines touched (Fig. 8)",
            "acts as a higher touch ratio",
            f"{off[1]:.0%} off, {on[1]:.0%} on",
            on[1] > off[1] + NOISE,
        ),
    ]

    light = sweep(FORWARDER, tx_ring=RINGS)[WRITE_HIT]
    heavy = drawn(FORWARDER.replace(tx_ring=RINGS[-1]), {"queues.tx": RINGS}, "A full TX ring")
    full = {"queues.rx": [RINGS[-1]]}
    overloaded = FORWARDER.replace(cores=1, rx_ring=RINGS[-1])
    one = sweep(overloaded, full)
    all_lines = drawn(
        overloaded.replace(cores=2, touch="all"),
        {"queues.rx": range(0, RINGS[-1] + 1, 512)},
        "Overload, with every line written",
        metrics=["pcie_write_hit", "pcie_read_hit", "cpu_first_touch_hit"],
        bounds=False,
    )
    write, read = all_lines[WRITE_HIT][-1], all_lines[READ_HIT][-1]
    findings += [
        shape(
            "A longer TX ring under a light load (§4.4.1)",
            "changes nothing",
            f"write hits move by {100 * (light.max() - light.min()):.1f} points",
            light.max() - light.min() < 2 * NOISE,
        ),
        shape(
            "A longer TX ring under a heavy load, 128 to 4,096 (Fig. 13)",
            "read and write hits fall",
            f"reads {listed(heavy[READ_HIT])}; writes {listed(heavy[WRITE_HIT])}",
            falls(heavy[READ_HIT], NOISE) and falls(heavy[WRITE_HIT], NOISE),
        ),
        shape(
            "One overloaded core (Fig. 13)",
            "read and write hits are close",
            f"{one[READ_HIT][0]:.0%} and {one[WRITE_HIT][0]:.0%}",
            abs(one[READ_HIT][0] - one[WRITE_HIT][0]) < 0.05,
        ),
        shape(
            "Two overloaded cores that write every line (Fig. 13)",
            "almost all reads and writes hit",
            f"{read:.0%} and {write:.0%}",
            min(read, write) > 0.9,
        ),
    ]
    return Study([*findings, *inlining()], picture)


if __name__ == "__main__":
    main(study, __file__, __doc__)
