"""What no description of a host gives, and the values that are plausible before any reading.

The quantiles are judged, from the published pauses, bursts and tuning sweeps that
`docs/reference/observed.md` credits.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dcamodel.model.arrays import Array, Index
from dcamodel.model.diagnosis.sets import ENDS, Prior
from dcamodel.spec.workload.kinds import Network, Storage, Workload

# Of a core that serves an RX ring.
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
# Of the estimate. Only a log of the host itself moves them.
CONSTANTS: dict[str, Prior] = {
    "spare": {0: 0, 1: 8},
    "evenness": {0: 0, 1: 1},
    "scatter": {0: 0, 1: 8},
    "fragility": {0: 0, 1: 5000},
    "churn_packets": {0: 10, 1: 10_000},
}

# Of a scenario's keys, whose defaults are the medians.
_SHORT, _SOME, _LONG, _RARE = ENDS["short"], 0.75, ENDS["long"], 0.97
_ANY_QUEUE: Prior = {0: 0, 1: 16_384}
_ROUND_TRIP_S = {_SOME: 1e-3, _LONG: 5e-3, _RARE: 20e-3}  # from a busy data centre to a continent
_FULL_SOCKET_BYTES = 3 << 20  # half of TCP's default limit is data
_UNSENT_BYTES = 2 << 20


class Sets(NamedTuple):
    """Values for the PRIORS of one workload, and what follows from them. Each field is [set, 1]."""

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


def overlap_prior(usual: float) -> Prior:
    """Around a stack's usual overlap of misses."""
    prior = PRIORS["miss_overlap"]
    return {quantile: max(1.0, value * usual / prior[0.5]) for quantile, value in prior.items()}


class Unknown(NamedTuple):
    """A scenario key. Its numbers are arrays where the workload's are."""

    key: str
    prior: dict[float, Any]  # `calibrate` fits it if this has both ends, 0 and 1
    is_open: bool = False  # neither given nor observed
    sent: bool = False  # whether a core wrote what waits, so that it may lie anywhere in the LLC
    packets_each: Any = 1.0  # that wait for each unit of its value

    @property
    def waiting(self) -> Any:
        """The packets or blocks for each core that the range allows for."""
        return self.prior.get(_LONG, 0.0) * self.packets_each

    @property
    def tried(self) -> list[Any]:
        """The values under which the advice should hold."""
        return [self.prior[each] for each in (_SHORT, _SOME, _RARE) if each in self.prior]


def unknowns(user: Workload) -> Iterator[Unknown]:
    """Queues first. A pool that cycles whole is too rare for the range, so it waits for nothing."""
    if isinstance(user, Storage):
        prior = {_LONG: np.maximum(0, user.queue_depth / 2 - 1), _RARE: user.queue_depth - 1}
        yield Unknown("wait_blocks", prior, user.wait_blocks is None, user.direction == "write")
    if not isinstance(user, Network):
        return
    given, seen, sockets, ring = user.queues, usable(user), user.io_stack.sockets, user.rx_slots
    receives, sends = user.mode != "transmit", user.mode != "receive"
    if receives:
        full = np.ceil(_FULL_SOCKET_BYTES / user.mean_packet_bytes)
        prior = _ANY_QUEUE | {_SOME: np.ceil(full / 4), _LONG: full, _RARE: full}
        is_open = sockets and given.software is None and not (seen and seen.throughput)
        yield Unknown("queues.software", prior, is_open)
    if receives and not user.service:  # which predicts this queue
        prior = {0: 0, _SOME: ring // 4, _LONG: ring, _RARE: ring, 1: ring}
        yield Unknown("queues.rx", prior, given.rx is None and not seen)
    if sends:
        full = np.ceil(_UNSENT_BYTES / user.mean_packet_bytes) if sockets else user.tx_slots
        prior = _ANY_QUEUE | {_LONG: full / 4, _RARE: full}
        is_open = given.tx is None and (sockets or not seen)
        yield Unknown("queues.tx", prior, is_open, sockets or not receives)
    yield from (Unknown(key, _ANY_QUEUE) for key in ("queues.recycle", "queues.swing"))
    if sends and user.is_tcp:
        is_open = user.rtt_s is None and given.recycle is None
        yield Unknown("rtt", _ROUND_TRIP_S, is_open, True, user.packets_per_s / user.cores)
    if sends and user.holds_tx_ring:
        yield Unknown("tx_ring", {_SHORT: 256, _SOME: 1024, _RARE: 4096}, user.tx_ring is None)
    prior = {0: ring, _RARE: np.maximum(8192, 2 * ring), 1: np.maximum(2**20, 2 * ring)}
    is_open = user.pool_buffers is None and "pool_buffers" in user.io_stack.knobs
    yield Unknown("pool_buffers", prior, is_open)


def usable(flow: object) -> Any:
    """A workload's `observed`, unless a service that was given later takes its place."""
    if not isinstance(flow, Network) or flow.mode == "transmit" or not flow.observed:
        return None
    assert flow.observed.under
    then = flow.observed.under.network(flow.name)[1]
    services = [each.service and vars(each.service) | {"cost_s": 0} for each in (flow, then)]
    return flow.observed if then.rx_slots and services[0] == services[1] else None
