"""What no description of a host gives, and the values that are plausible before any reading.

The quantiles are judged, from the published pauses, bursts and tuning sweeps that
`docs/reference/observed.md` credits.
"""

from typing import NamedTuple

import numpy as np

from dcamodel.model.arrays import Array, Index

Prior = dict[float, float]  # a value by its quantile; between them it is even on a log scale

PRIORS: dict[str, Prior] = {
    # The first five can each lose packets, and lose more at a higher quantile.
    "load": {0: 0.05, 0.2: 0.3, 0.4: 0.6, 0.6: 0.9, 0.7: 1, 0.82: 1.12, 0.93: 1.6, 0.99: 6, 1: 1e4},
    "pause_s": {0: 2e-6, 0.15: 15e-6, 0.5: 100e-6, 0.8: 1e-3, 0.98: 15e-3, 1: 1},
    "burst": {0: 1, 0.6: 1.001, 0.93: 32, 0.998: 1000, 1: 30_000},
    "refill_s": {0: 0.5e-6, 0.5: 3e-6, 0.995: 14e-6, 1: 20e-6},
    "link_load": {0: 0.1, 0.9: 0.9, 0.93: 1, 0.97: 1.03, 0.999: 2, 1: 1e3},
    "pause_every_s": {0: 1e-3, 0.15: 20e-3, 0.7: 0.5, 1: 30},
    "miss_overlap": {0: 1, 0.5: 4, 1: 10},  # `overlap_prior` moves it for some stacks
    "growth": {0: 0.001, 0.5: 0.01, 0.9: 0.05, 1: 0.2},
    "hot": {0: 0.05, 0.15: 0.25, 0.6: 1, 1: 1},
    "ease": {0: 0.35, 0.3: 0.65, 1: 0.97},
    "reach": {0: 2, 0.5: 2.001, 1: 3},
}
# A TCP sender answers with a whole window at the link's speed, and its backlog waits in the socket.
WINDOWED_PRIORS = PRIORS | {
    "refill_s": {0: 2e-6, 0.6: 30e-6, 1: 700e-6},
    "reach": {0: 0.6, 0.2: 1.2, 0.45: 1.9, 0.75: 2.03, 1: 3},
}
_PRIMES = np.array([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31])


class Sets(NamedTuple):
    """Values for everything that is unknown of one workload. Each field is [set, 1]."""

    load: Array  # of the busiest core, where the reading was taken
    pause_s: Array
    burst: Array  # packets that reach a core back to back
    refill_s: Array  # from using a descriptor until the NIC can fill it again
    link_load: Array  # likewise of whatever lies before the rings: the link, PCIe or the NIC
    pause_every_s: Array
    miss_overlap: Array
    growth: Array  # a packet costs ring ** growth, for the ring's share of the TLBs and the IOTLB
    hot: Array  # the share of the cores, or of the time, that has that load
    ease: Array  # the cost of a packet in the rest, against that in the hot part
    reach: Array  # how far a standing backlog goes, counted in the steps of `Backlog`
    cost_s: Array  # for a packet whose lines all hit; it follows from the load
    link_per_s: Array
    position: Array  # of the hot part's backlog, where the reading was taken
    outside_s: Array  # the mean latency's part that is not the host's queues
    outside_p99_s: Array
    stretch: Array  # of the host's part, where the reading leaves less for it than it gives
    stretch_p99: Array

    def take(self, chosen: Index) -> "Sets":
        return Sets(*(values[chosen] for values in self))


def even_quantiles(count: int) -> dict[str, Array]:
    """A Kronecker sequence: it fills the cube evenly, and is the same on every run."""
    steps = np.sqrt(_PRIMES)[:, None, None] * np.arange(1, count + 1)[:, None]
    return dict(zip(PRIORS, steps % 1, strict=True))


def overlap_prior(usual: float) -> Prior:
    """Around a stack's usual overlap of misses."""
    prior = PRIORS["miss_overlap"]
    return {quantile: max(1.0, value * usual / prior[0.5]) for quantile, value in prior.items()}


def value_at(prior: Prior, quantile: Array) -> Array:
    return np.exp(np.interp(quantile, list(prior), np.log(list(prior.values()))))
