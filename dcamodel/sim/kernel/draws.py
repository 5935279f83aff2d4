"""Random numbers. Each core and each cache level has its own stream, so none disturbs another."""

import numpy as np

from dcamodel.sim.kernel.jit import inlined
from dcamodel.sim.kernel.records import Record


@inlined
def uniform(source: Record) -> float:
    """The next number in [0, 1) from `source.random_state`, by Steele's SplitMix64."""
    source.random_state += np.uint64(0x9E3779B97F4A7C15)
    bits = source.random_state
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@inlined
def below(source: Record, count: int) -> int:
    return int(uniform(source) * count)
