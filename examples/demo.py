"""Advise a forwarder that was measured, show its measurements, and then try other stacks."""

import textwrap

import dcamodel
from dcamodel.spec.measurements import bundled_measurements

BUDGET = "2 GB/s"

runs = [run for run in bundled_measurements() if run.case.startswith("ddio-bench/ddio-tune/")]
advice = dcamodel.recommend(runs[0].scenario, BUDGET)

print("One core of a Xeon Gold 6140 forwards 1,024 B packets from a full ring of 4,096.\n")
for paragraph in advice.answer.splitlines():
    print(textwrap.fill(paragraph, 100, subsequent_indent="  ", break_on_hyphens=False))

print("\n      PCIe write hit                   PCIe read hit")
print("ways  measured  predicted (range)      measured  predicted (range)")
for run in runs:
    prediction, ways = dcamodel.predict(run.scenario), run.scenario.machine.ddio_ways
    cells = []
    for name, measured in run.measured.items():
        hit = getattr(prediction, name)
        cells.append(f"{measured:8.1%}  {hit.estimate:6.1%} ({hit.low:.0%} to {hit.high:.0%})")
    mark = "<- recommended" if ways == advice.ddio_ways else ""
    print(f"{ways:4}  {cells[0]:33}{cells[1]:33}{mark}".rstrip())
print("Measured by Farshin et al. (ddio-bench). The model's constants were fitted to these runs.")

print("\nOther stacks, predicted only: 100 Gbps of 1,500 B packets on 8 cores of a Gold 6338.")
for stack in ("dpdk", "xdp", "af_xdp", "kernel"):
    scenario = dcamodel.Scenario.build(
        "6338", stack=stack, cores=8, rx_ring=1024, packet_bytes=1500, rate="100 Gbps"
    )
    verdict = dcamodel.recommend(scenario).summary.splitlines()[0]
    print(textwrap.fill(f"{stack:8}{verdict}", 100, subsequent_indent=" " * 8))

print("\nNext: docs/tutorial.md, or `dcamodel init --iface eth0` on your own host.")
