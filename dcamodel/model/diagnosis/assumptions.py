"""The inputs that are neither given nor observed: what stands in for each, and what else may hold.

The range counts the data that these could keep waiting. The advice tries their other values.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dcamodel.base.units import format_seconds
from dcamodel.model.arrays import Array, ratio
from dcamodel.model.diagnosis.belief import usable
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, Storage, Workload

_FULL_SOCKET_BYTES = 3 << 20  # half of TCP's default limit is data
_UNSENT_BYTES = 2 << 20
_ROUND_TRIPS_S = (1e-3, 20e-3)  # a busy data centre, and a continent
_SHARPNESS = 6  # of the turn from data that fits to data that does not

# By key, and then by who fills the rings; "" is any other.
_HOW_TO_READ = {
    "queues.rx": {
        "dpdk": "Read imissed and ipackets twice under load, and set observed.drop_rate.",
        "posted": "Log how many completions each ibv_poll_cq() finds waiting, and set the mean.",
        "": "Read the NIC's drops under load with `dcamodel init --iface`, which sets "
        "observed.drop_rate.",
    },
    "queues.tx": {
        "dpdk": "Find the queue's end with rte_eth_tx_descriptor_status() under load, and give "
        "the samples to `dcamodel init --queues`.",
        "linux": "Run `ss -tmi` under load, and add up notsent over one core's flows.",
        "": "Count the packets sent and not yet completed under load, and set the mean.",
    },
    "queues.software": {"": "Run `ss -tm` under load, and add up Recv-Q over one core's flows."},
    "rtt": {"": "Read rtt from `ss -ti` under load."},
    "tx_ring": {"": "Read nb_desc from `/ethdev/tx_queue,0,0` in dpdk-telemetry.py."},
    "pool_buffers": {
        "dpdk": "Read size and cache_size from `/mempool/info,NAME` in dpdk-telemetry.py. The "
        "whole pool cycles if it has no cache, or if another core frees the packets.",
        "": "Count the buffers that the application posts for one queue.",
    },
    "wait_blocks": {"": "Log how many finished requests each poll finds, and set the mean."},
    "observed.latency": {"": "Measure the mean latency through the host under this load."},
}
_STAND_INS = {
    "queues.software": "a socket backlog of {core.software:.0f} packets",
    "queues.rx": "an RX queue of {core.rx:.0f} packets",
    "queues.tx": "a TX queue of {core.tx:.0f} packets",
    "tx_ring": "a TX ring of {user.tx_slots}",
    "wait_blocks": "that few blocks wait",
}


class Assumption(NamedTuple):
    owner: int  # the workload's index
    key: str
    assumed: str  # what stands in for it, in words
    values: tuple[Any, ...]  # others that are plausible
    how: str  # to read it from the host


class Doubt(NamedTuple):
    """An open key. Its numbers are arrays where the workload's are."""

    key: str
    values: tuple[Any, ...]
    waiting: Any = 0.0  # the packets or blocks for each core that the range allows for
    sent: bool = False  # whether a core wrote them, so that they may lie anywhere in the LLC


def doubts(user: Workload) -> Iterator[Doubt]:
    """Queues first. A pool that cycles whole is too rare for the range, so it waits for nothing."""
    if isinstance(user, Storage) and user.wait_blocks is None:
        waiting = np.maximum(0, user.queue_depth / 2 - 1)
        yield Doubt("wait_blocks", (user.queue_depth - 1,), waiting, user.direction == "write")
    if not isinstance(user, Network):
        return
    given, size_bytes, sockets = user.queues, user.mean_packet_bytes, user.io_stack.sockets
    receives, sends, seen = user.mode != "transmit", user.mode != "receive", usable(user)
    if receives and sockets and given.software is None and not (seen and seen.throughput):
        full = np.ceil(_FULL_SOCKET_BYTES / size_bytes)
        yield Doubt("queues.software", (np.ceil(full / 4), full), full)
    if receives and given.rx is None and not user.service and not seen:
        yield Doubt("queues.rx", (user.rx_slots // 4, user.rx_slots), user.rx_slots)
    if sends and given.tx is None and (sockets or not seen):
        longest = np.ceil(_UNSENT_BYTES / size_bytes) if sockets else user.tx_slots
        yield Doubt("queues.tx", (longest,), longest / 4, sockets or not receives)
    if sends and user.is_tcp and user.rtt_s is None and given.recycle is None:
        in_flight = user.packets_per_s / user.cores * _ROUND_TRIPS_S[-1] / 4
        yield Doubt("rtt", _ROUND_TRIPS_S, in_flight, sent=True)
    if sends and user.tx_ring is None and user.holds_tx_ring:
        yield Doubt("tx_ring", tuple(size for size in (256, 1024, 4096) if size != user.tx_slots))
    if user.pool_buffers is None and "pool_buffers" in user.io_stack.knobs:
        yield Doubt("pool_buffers", (np.maximum(8192, 2 * user.rx_slots),))


def how_to_read(user: Workload, key: str) -> str:
    ways = _HOW_TO_READ[key]
    return ways.get(user.io_stack.rings if isinstance(user, Network) else "", ways[""])


def _stand_in(user: Any, key: str) -> str:
    if key == "rtt":
        return f"a round trip of {format_seconds(user.round_trip_s)}"
    if key == "pool_buffers":
        spare = "that the pool's spare buffers do not circulate"
        return f"a pool of {user.pool_size:,} buffers" if user.pool_size else spare
    return _STAND_INS[key].format(user=user, core=user.queues_of(0))


def assumptions(scenario: Scenario) -> list[Assumption]:
    """With values as `Scenario.replace` takes them."""
    found = []
    for index, user in enumerate(scenario.workloads):
        for key, values, *_ in doubts(user):
            usual = user.queues_of(0).rx if key == "queues.rx" else 1
            if key == "rtt":
                values = tuple(map(format_seconds, values))
            elif not (values := tuple(int(value) for value in values if value > usual)):
                continue
            found.append(
                Assumption(index, key, _stand_in(user, key), values, how_to_read(user, key))
            )
    return found


def evicted_share(machine: Machine, user: Any, write_miss: Array, known: str = "") -> Array:
    """Of the data that now hits: what would be evicted unused if the doubts, but one, were true.

    Data that waits survives if it fits in its ways. And a buffer that waits for a lap of the ring
    is as likely to be gone as one is when the device next writes it.
    """
    if not (open_keys := [each for each in doubts(user) if each.key != known]):
        return 0 * write_miss
    received, sent = (sum(e.waiting for e in open_keys if e.sent == sent) for sent in (False, True))
    stored = isinstance(user, Storage)
    size_bytes, lap = (
        (user.block_bytes, user.queue_depth) if stored else (user.mean_packet_bytes, user.rx_slots)
    )
    each_way = received / np.maximum(1, machine.ddio_ways) + sent / machine.llc_ways
    excess = each_way * size_bytes * user.cores / machine.way_bytes
    fits = (1 + excess**_SHARPNESS) ** (-1 / _SHARPNESS)
    return np.asarray(1 - fits * (1 - write_miss * ratio(received, received + lap / 4)))
