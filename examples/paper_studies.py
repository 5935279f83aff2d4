"""The studies of Wang, Xu and Wu (2022) on their Xeon Gold 6132, as predictions.

Prints each one and draws them all to paper_studies.png.
"""

from matplotlib import pyplot

import dcamodel
from dcamodel import plots
from dcamodel.spec.results import HIT_METRICS

forwarder = dcamodel.Scenario.build(
    "xeon-gold-6132", cores=4, rx_ring=512, packet_bytes=1472, rate="100 Gbps", cat_mask="0x1fc"
)
RINGS = [64, 128, 256, 512, 1024, 2048, 4096]

STUDIES = {
    "Packet size: larger packets fill the DDIO ways sooner": (
        forwarder.replace(rx_ring=1024),
        {"packet_bytes": [64, 128, 256, 512, 1024, 1472]},
    ),
    "Ring size: every buffer in the ring takes its turn": (forwarder, {"rx_ring": RINGS}),
    "Cores: each brings a ring of its own": (forwarder, {"cores": range(2, 15, 2)}),
    "Touch ratio: touched lines move to the Shared ways": (
        forwarder.replace(cores=10),
        {"touch": [0, 3, 6, 9, 12, 15, 18, 21, 23]},
    ),
    "Overload: a backlog is evicted before it is used": (
        forwarder.replace(cores=2, rx_ring=4096),
        {"queues.rx": range(0, 4097, 512)},
    ),
    "Overload, all lines touched: only the cores miss": (
        forwarder.replace(cores=2, rx_ring=4096, touch="all"),
        {"queues.rx": range(0, 4097, 512)},
    ),
}

_, panels = pyplot.subplots(3, 2, figsize=(15, 10), layout="constrained")
for (title, (scenario, vary)), ax in zip(STUDIES.items(), panels.flat, strict=True):
    grid = dcamodel.sweep(scenario, vary)
    print(f"{title}\n{grid}\n")
    plots.hit_rates(grid, ax, metrics=HIT_METRICS).set_title(title, loc="left")
plots.save(ax, "paper_studies.png")
