"""Recommend DDIO ways for a forwarder that was measured, and show the measurements beside them."""

import dcamodel
from dcamodel.spec.measurements import bundled_measurements

BUDGET = "2 GB/s"

runs = [run for run in bundled_measurements() if run.case.startswith("ddio-bench/ddio-tune/")]
recommendation = dcamodel.recommend(runs[0].scenario, BUDGET)

print("One core of a Xeon Gold 6140 forwards 1,024 B packets from a full ring of 4,096.\n")
print(recommendation, end="\n\n")
print("      PCIe write hit                   PCIe read hit")
print("ways  measured  predicted (range)      measured  predicted (range)")
for run in runs:
    prediction, ways = dcamodel.predict(run.scenario), run.scenario.machine.ddio_ways
    cells = []
    for name, measured in run.measured.items():
        hit = getattr(prediction, name)
        cells.append(f"{measured:8.1%}  {hit.estimate:6.1%} ({hit.low:.0%} to {hit.high:.0%})")
    mark = "<- recommended" if ways == recommendation.ddio_ways else ""
    print(f"{ways:4}  {cells[0]:33}{cells[1]:33}{mark}".rstrip())
print("\nMeasured by Farshin et al. (ddio-bench). The model's constants were fitted to these runs.")
