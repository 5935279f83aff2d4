"""DRAM's latency under load, by one law for the model and the simulator."""

from typing import Any

import numpy as np

from dcamodel.spec.machine.machine import Machine

MOST_LOAD = 0.95  # of the channels' peak
QUEUEING, QUEUEING_POWER = 5.0, 3  # fitted by validation/throughput.py
# What MBA's lowest step leaves to a core. The kernel's self-test measured 1.7 and 2 GB/s.
LOWEST_MBA_BYTES_PER_S = 1.7e9


def loaded_latency_s(machine: Machine, memory_bytes_per_s: Any) -> Any:
    """For a number or an array. Mixed reads and writes saturate DRAM well below its peak."""
    load = np.minimum(MOST_LOAD, memory_bytes_per_s / machine.memory_peak_bytes_per_s)
    return machine.memory_latency_s * (1 + QUEUEING * load**QUEUEING_POWER / (1 - load))
