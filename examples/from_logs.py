"""From a host's logs to a recommendation: init, validate, calibrate, then recommend.

The logs in `logs/` are constructed. They show a forwarder with small rings that should hit the
cache, but does not, because packets queue up on their way out.
"""

import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

LOGS = Path(__file__).parent / "logs"
BEYOND_TOLERANCE = 1


def dcamodel(folder: str, command: str, expected_status: int = 0) -> None:
    print(f"\n$ dcamodel {command}", flush=True)
    arguments = [sys.executable, "-m", "dcamodel", *shlex.split(command)]
    status = subprocess.run(arguments, cwd=folder, check=False).returncode
    if status != expected_status:
        sys.exit(f"expected exit status {expected_status}, got {status}")


with tempfile.TemporaryDirectory() as scratch:
    shutil.copytree(LOGS, scratch, dirs_exist_ok=True)

    # The CPU, the rings, the sizes and the rate are read. The queues can only be assumed.
    dcamodel(
        scratch,
        "init --out router.toml --lscpu lscpu.txt --seconds 10 --ethtool ethtool-g.txt "
        "ethtool-l.txt ethtool-S-before.txt ethtool-S-after.txt",
    )
    # With short queues, the model does not predict this host's counters.
    dcamodel(scratch, "validate router.toml --trace pcie.csv", BEYOND_TOLERANCE)
    dcamodel(scratch, "calibrate router.toml --trace pcie.csv --out host.json")
    # This passes because it was fitted. Only a log of other settings would test the fit.
    dcamodel(scratch, "validate router.toml --trace pcie.csv --calibration host.json")
    dcamodel(scratch, "recommend router.toml --calibration host.json --budget 2GB/s")
