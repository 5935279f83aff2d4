"""Advise two hosts that others measured, and set their measurements beside the advice."""

import json
from pathlib import Path

import dcamodel
from dcamodel.base.document import Table
from dcamodel.base.terminal import as_text
from dcamodel.spec.measurements import bundled_measurements

ROOT = Path(__file__).parents[1]


def show(*blocks: str | Table) -> None:
    print(as_text(blocks), end="\n\n")


def host_with_a_budget() -> None:
    runs = [run for run in bundled_measurements() if run.case.startswith("ddio-bench/ddio-tune/")]
    advice = dcamodel.recommend(runs[0].scenario, "2 GB/s", only="ddio_ways")
    rows = []
    for run in runs[:5]:
        ways = run.scenario.machine.ddio_ways
        hit = dcamodel.predict(run.scenario).pcie_write_hit
        assert hit
        predicted = f"{hit.estimate:.1%} ({hit.low:.0%} to {hit.high:.0%})"
        mark = "<- recommended" if ways == advice.ddio_ways else ""
        rows.append([str(ways), f"{run.measured['pcie_write_hit']:.1%}", predicted, mark])
    show(
        "1. A HOST WITH A BUDGET. One core of a Xeon Gold 6140 forwards 1,024 B packets from a "
        "full ring of 4,096. Memory traffic must stay under 2 GB/s.",
        f"{advice.summary}\n{advice.reason}",
        Table(["ways", "measured write hits", "predicted (range)", ""], rows, left=0),
        "Measured by Farshin et al. (ddio-bench). The model's constants were fitted to these runs.",
    )


def host_that_loses_packets() -> None:
    advice = dcamodel.recommend(dcamodel.load(ROOT / "examples/dropping.toml"), only="rx_ring")
    sweeps = json.loads((ROOT / "validation/data/outcomes.json").read_bytes())
    points = next(sweep["points"] for sweep in sweeps if sweep["name"] == "nicmem/lb-ring")
    marks = {advice.rx_ring: "<- now", advice.changes[0].keys["rx_ring"]: "<- advised"}
    rows = []
    for point in points:
        ring, latency = point["keys"]["rx_ring"], f"{point['latency_s'] * 1e6:.0f} us"
        rows.append([str(ring), f"{point['drop_rate']:.1%}", latency, marks.get(ring, "")])
    show(
        "2. A HOST THAT LOSES PACKETS. A load balancer on 14 cores of a Xeon Silver 4216 shows "
        "12% loss and a latency of 1.2 ms (examples/dropping.toml).",
        f"{advice.summary}\n{advice.reason}",
        Table(["ring", "measured loss", "measured latency", ""], rows, left=0),
        "Measured by Pismenny et al. The advice was given only the row marked now, but its rules "
        "were chosen with this sweep in view.",
    )


host_with_a_budget()
host_that_loses_packets()
print("Next: docs/tutorial.md, or `dcamodel init --iface eth0` on your own host.")
