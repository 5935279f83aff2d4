"""From a host's counter log to a recommendation: read, validate, calibrate, then recommend.

The logs in `logs/` are constructed. They show a forwarder with small rings that should hit the
cache, but does not, because packets queue up on their way out.
"""

from pathlib import Path

import dcamodel

LOGS = Path(__file__).parent / "logs"
PCIE = LOGS / "pcie.csv"

# `dcamodel init` wrote this from lscpu's and ethtool's output. The queues could only be assumed.
scenario = dcamodel.load(LOGS / "router.toml")
print(dcamodel.read_counters(PCIE), end="\n\n")

print("With short queues, the model does not predict this host's counters.")
print(dcamodel.validate(scenario, PCIE), end="\n\n")

fit = dcamodel.calibrate(scenario, PCIE)
print(fit, end="\n\n")
calibrated = fit.calibration.apply(scenario)

print("This passes because it was fitted. Only a log of other settings would test the fit.")
print(dcamodel.validate(calibrated, PCIE), end="\n\n")
print(dcamodel.recommend(calibrated, "2 GB/s"))
