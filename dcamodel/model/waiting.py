"""What misses cost a workload in time: its packets' latency and their queue."""

import numpy as np

from dcamodel.model.arrays import Array
from dcamodel.model.chain.cores import Queue
from dcamodel.model.queues import Station, backlog_decay, miss_penalty_s, settle_queue
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.workload.kinds import Network, Workload
from dcamodel.spec.workload.pace import busiest_share

_TAIL = 0.01
_LONG_BATCHES = 6  # where polls are costly, the tail waits through two long batches: so many halves


def miss_wait_s(machine: Machine, user: Workload, memory_bytes_per_s: float) -> float:
    """The time that one LLC miss takes from a core, given those that it overlaps with."""
    return float(miss_penalty_s(machine, memory_bytes_per_s)) / user.misses_in_flight


def busiest_queue(
    machine: Machine, flow: Network, misses_per_s: float, memory_bytes_per_s: float
) -> Queue:
    """The queue that these misses make, leaving out the misses that it would add in turn."""
    assert flow.service
    share = busiest_share(flow)
    wait_s = miss_wait_s(machine, flow, memory_bytes_per_s)
    service_s = flow.service.cost_s + misses_per_s / flow.packets_per_s * wait_s
    return settle_queue(
        Station.of(flow, share), *np.array([[share * flow.packets_per_s], [service_s]])
    )


def tail_backlog(station: Station, queue: Queue, tail: Array | float) -> Array:
    """The backlog that only this share of the packets find ahead of them, stalls aside."""
    decay = backlog_decay(queue.utilisation, station.room, station.burst)
    # An overloaded ring's backlog is the mirror image of a calm one's.
    below = np.where(decay > 0, 1 - tail, tail)
    fill = -np.log1p(below * np.expm1(-np.abs(decay))) / np.abs(decay)
    backlog = station.room * np.where(decay > 0, fill, 1 - fill)
    return np.minimum(station.ring, backlog + np.maximum(0.0, station.burst - 1))


def _tail_latency_s(station: Station, offered: Array, queue: Queue, tail: Array) -> Array:
    """The latency that this share of a core's packets exceed: behind a backlog, or in a stall."""
    service, packet_s = station.service, station.packet_s(queue.service_s)
    ahead = tail_backlog(station, queue, tail)
    ahead = ahead + np.minimum(service.batch, ahead) / 2  # and half of its own batch
    ahead = np.minimum(station.ring, np.maximum(ahead, _LONG_BATCHES * queue.served))
    calm_s = (ahead + 1) * packet_s + service.batch_cost_s
    # The first packet of a stall waits it out, and each later one gains on the one before.
    later = tail * queue.accepted_per_s * service.stall_every_s
    gain_s = np.maximum(0.0, 1 / offered - packet_s)
    first_s = np.where(
        later > station.ring, np.minimum(service.stall_s, station.ring / offered), service.stall_s
    )
    stalled_s = np.maximum(0.0, first_s - later * gain_s)
    # Behind a ring that stays full, a stall adds to the wait of one ringful only.
    stalled_s *= (gain_s > 0) | (later < station.ring)
    return calm_s + stalled_s


def latencies_s(
    station: Station, offered: Array, queue: Queue, cores: Array, behind_s: Array | float = 0.0
) -> tuple[Array, Array]:
    """The mean, by Little's law, and p99, over kinds of core that lie along the first axis.

    `behind_s` is a further wait of every packet, in a queue behind the RX ring.
    """
    carried = cores * queue.accepted_per_s
    mix = carried / carried.sum(0)
    means_s = np.maximum(queue.service_s, queue.rx / queue.accepted_per_s) + behind_s
    # The slowest kind makes the whole tail, if it has that many packets.
    tails_s = _tail_latency_s(station, offered, queue, _TAIL / np.maximum(mix, 1.001 * _TAIL))
    counted = (mix > _TAIL) | (mix == mix.max(0))
    return np.sum(mix * means_s, axis=0), np.max(counted * (tails_s + behind_s), axis=0)
