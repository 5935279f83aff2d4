"""Plan A4's masks with the model, then start from that plan in closed loop on the simulator.

After step 8, one workload's working set triples. The controller is not told, and must notice.
Draws ways.png.
"""

from pathlib import Path

import dcamodel
from dcamodel import plots

HERE = Path(__file__).parent
mix = dcamodel.load(HERE / "a4-mix-small.toml")

planned = dcamodel.plan(mix, "a4")
print(planned, end="\n\n")

outcome = dcamodel.run(
    mix, "a4", start=planned, interval="0.5 ms", steps=24, at={8: {"xmem1.working_set": "768 KiB"}}
)
print(outcome)
plots.save(plots.way_map(outcome.decisions), "ways.png")
