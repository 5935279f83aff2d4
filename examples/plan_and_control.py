"""Plan A4's masks with the model, then start from that plan in closed loop on the simulator.

After step 8, one workload's working set triples. The controller is not told, and must notice.
"""

import shlex
import subprocess
import sys
from pathlib import Path

for command in (
    "plan a4-mix.toml",
    "run a4-mix-small.toml --from-model --interval 0.5ms --steps 24 --at 8:xmem1.working_set=768K",
):
    print(f"\n$ dcamodel {command}", flush=True)
    arguments = [sys.executable, "-m", "dcamodel", *shlex.split(command)]
    subprocess.run(arguments, cwd=Path(__file__).parent, check=True)
