"""The unknowns that are neither given nor observed: what stands in for each, how to read it from
the host, and what it puts in doubt."""

from typing import Any, NamedTuple

import numpy as np

from dcamodel.base.units import format_seconds
from dcamodel.model.arrays import Array, ratio
from dcamodel.model.diagnosis.unknowns import Unknown, unknowns
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, Storage, Workload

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


def doubts(user: Workload) -> list[Unknown]:
    return [each for each in unknowns(user) if each.is_open]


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


def _other_values(user: Any, doubt: Unknown) -> tuple[Any, ...]:
    if doubt.key == "rtt":
        return tuple(map(format_seconds, doubt.tried))
    if doubt.key == "tx_ring":
        return tuple(size for size in doubt.tried if size != user.tx_slots)
    usual = user.queues_of(0).rx if doubt.key == "queues.rx" else 1
    return tuple(int(value) for value in doubt.tried if value > usual)


def assumptions(scenario: Scenario) -> list[Assumption]:
    """With values as `Scenario.replace` takes them."""
    return [
        Assumption(index, each.key, _stand_in(user, each.key), values, how_to_read(user, each.key))
        for index, user in enumerate(scenario.workloads)
        for each in doubts(user)
        if (values := _other_values(user, each))
    ]


def evicted_share(machine: Machine, user: Any, write_miss: Array, known: str = "") -> Array:
    """Of the data that now hits: what is evicted unused if each doubt but `known` is long.

    Data that waits survives if it fits in its ways. And a buffer that waits for a lap of the ring
    is as likely to be gone as one is when the device next writes it. Solving that set in full
    would nearly double the cost of every row of a sweep.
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
