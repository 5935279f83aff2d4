"""A core's RX queue, from its load, burstiness, batch size, stalls and ring.

Misses set the load and the queues set the misses, so the two are iterated together.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dcamodel.base import limits
from dcamodel.base.units import LINE_BYTES, WIRE_OVERHEAD_BYTES
from dcamodel.model.arrays import Array, ratio
from dcamodel.model.chain.cores import Queue, Queues, cores_of
from dcamodel.model.counts import COUNTS
from dcamodel.model.fixed_point import Effort
from dcamodel.model.lanes import Lanes
from dcamodel.model.neighbours import paced_tally
from dcamodel.model.tally import Tally
from dcamodel.spec.machine.dram import loaded_latency_s
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.workload.kinds import Memory, Network, Service
from dcamodel.spec.workload.pools import Number

LOSS_FREE = 1e-6  # of the packets
_BISECTIONS, _RATE_BISECTIONS = 24, 14
_SERVICE_TOLERANCE = 1e-4
_MAX_QUEUE_ITERATIONS = 100
_LONGEST_STEP = 0.03  # of a packet's time, beyond what its misses ask
# Neighbours' paces may be off by so many times the queues' last change, and in the end by this.
_PACE_SLACK, _LAST_SLACK = 3, 2e-3
_OVERLOAD = 1.1
_LINKS_BITS_PER_S = 1e9 * np.array([1, 10, 25, 40, 50, *range(100, 3201, 100)])
_erfc = np.vectorize(math.erfc, otypes=[float])


class Station(NamedTuple):
    """One core, as its packets meet it. Any number here may be an array."""

    service: Service
    ring: Array
    tx_room: Array | None  # None: nothing is lost on the way out
    tx_packet_s: Array  # at this core's share of the link

    @classmethod
    def of(cls, flow: Network, share: Number, service: Service | None = None) -> "Station":
        """For a core that gets this share of the packets. A socket waits for room to send."""
        service, tx_room = service or flow.service, None
        assert service
        if flow.mode == "forward" and flow.tx_ring is not None and not flow.io_stack.sockets:
            queued = flow.queues_of(0).tx  # beyond the ring, it says that software holds them
            tx_room = np.where(queued < flow.tx_ring, flow.tx_ring - queued, limits.BUFFERS)
        return cls(service, np.asarray(flow.rx_slots), tx_room, link_packet_s(flow) / share)

    @property
    def burst(self) -> Array:
        return np.maximum(self.service.clump, 1e-9)

    @property
    def room(self) -> Array:
        """A batch holds its ring slots until its last packet is done."""
        return self.ring - np.minimum(self.service.batch, self.ring / 2) / 2 + 0.5

    def packet_s(self, service_s: Array) -> Array:
        """In full batches."""
        per_batch_s = self.service.batch_cost_s / np.minimum(self.service.batch, self.ring)
        return np.maximum(1e-15, service_s + per_batch_s)


Served = dict[int, tuple[Station, Array]]  # by core, with its offered rate


class Rest(NamedTuple):
    """A state that the predicted queues can rest in."""

    queues: Queues
    tally: Tally


def link_packet_s(flow: Network) -> Array:
    """A packet's time on the slowest Ethernet links that carry the rate."""
    bits = 8 * (flow.mean_packet_bytes + WIRE_OVERHEAD_BYTES)
    offered = flow.packets_per_s * bits
    fitting = np.searchsorted(_LINKS_BITS_PER_S[:-1], 0.99 * offered)
    return np.asarray(bits / np.maximum(_LINKS_BITS_PER_S[fitting], offered))


def miss_penalty_s(machine: Machine, memory_bytes_per_s: Array | float) -> Array:
    """What DRAM costs over an LLC hit."""
    loaded_s: Array = loaded_latency_s(machine, memory_bytes_per_s)
    return np.maximum(0.0, loaded_s - machine.llc_latency_s)


def bisected(is_below: Callable[[Array], Any], most: Any, steps: int = _BISECTIONS) -> Array:
    """The highest value from 0 to `most` that is below the answer, for every element at once."""
    low = 0.0 * most
    for step in range(1, steps + 1):
        span = most / 2**step
        low = low + span * is_below(low + span)
    return np.asarray(low)


def balanced_service_s(
    machine: Machine,
    other_bytes_per_s: Array,
    bytes_per_s: Array,
    cost_s: Array,
    waits: Array,
    offered: Array,
    last_s: Array,
) -> Array:
    """Each core's time for a packet that `waits` for DRAM so many times, one row a core.

    The cores made `bytes_per_s` while they took `last_s`. Slower cores make less traffic, which
    makes them faster: this finds the balance, around which plain steps would swing.
    """
    was_per_s = 1 / np.maximum(last_s, 1 / offered)

    def service_s(traffic: Array) -> Array:
        return cost_s + waits * miss_penalty_s(machine, traffic)

    def makes_more(traffic: Array) -> Any:
        made = bytes_per_s / (was_per_s * np.maximum(service_s(traffic), 1 / offered))
        return other_bytes_per_s + made.sum(0) > traffic

    return service_s(bisected(makes_more, machine.memory_peak_bytes_per_s + 0 * other_bytes_per_s))


def _admitted(load: Array, room: Array, burst: Array) -> Array:
    """The share of packets that find room: M/M/1/m, with m doubled for fixed service."""
    fitting = np.minimum(1.0, room / burst)
    places = 2 * room / (burst * fitting) - 1
    log_load = np.log(load * fitting)
    distance = np.maximum(np.abs(log_load), 1e-15)
    # In this form a huge overload leaves a tiny share, where 1 − loss would round to nothing.
    share: Array = np.expm1(-places * distance) / np.expm1(-(places + 1) * distance)
    return fitting * share / np.maximum(1.0, load * fitting)


def backlog_decay(load: Array, room: Array, burst: Array) -> Array:
    """A Brownian backlog, reflected at 0 and at `room`, has the density exp(−decay × its fill)."""
    decay = 2 * (1 - load) / (load * burst) * room
    return np.where(np.abs(decay) < 1e-6, 1e-6, decay)


def _backlog(load: Array, room: Array, burst: Array) -> Array:
    """Its mean."""
    decay = backlog_decay(load, room, burst)
    return room * (1 / decay - np.where(decay < 700, 1 / np.expm1(np.minimum(decay, 700.0)), 0))


def _overflow(mean: Array, spread: Array) -> Array:
    """E[max(0, X)] for a normal X."""
    z = np.clip(mean / np.maximum(spread, 1e-9), -40, 40)
    excess: Array = mean * _erfc(-z / math.sqrt(2)) / 2
    return excess + spread * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def _stalled_backlog(service: Service, offered: Array, peak: Array, packet_s: Array) -> Array:
    """The mean of the `peak` packets that a stall adds, and that then drain at the spare rate."""
    running_s = service.stall_every_s - service.stall_s
    drain_s = np.minimum(running_s, peak * packet_s / np.maximum(1e-12, 1 - offered * packet_s))
    area = peak * (service.stall_s - peak / (2 * offered) + drain_s / 2)
    area += drain_s * (np.minimum(service.batch, peak) - 1) / 2  # it drains in full batches
    return np.maximum(0.0, area) / service.stall_every_s


def _sent(station: Station) -> Array:
    """The share that finds room in the TX ring, where a core outruns its link through a burst."""
    service, burst = station.service, station.burst
    if station.tx_room is None:
        return np.ones(())
    ahead = np.maximum(0.0, 1 - service.cost_s / station.tx_packet_s)
    peak = np.minimum(burst, service.batch + ahead * burst)
    return (
        1 - np.minimum(peak - 1, _overflow(peak - station.tx_room, np.sqrt(peak))).clip(0) / burst
    )


def settle_queue(station: Station, offered: Array, service_s: Array) -> Queue:
    """The queue of a core that is offered these packets a second, and takes `service_s` each."""
    service, ring, burst, room = station.service, station.ring, station.burst, station.room
    batch, stalls = np.minimum(service.batch, ring), np.any(service.stall_s)
    load = offered * (packet_s := station.packet_s(service_s))

    kept, running, in_stall = np.ones(load.shape), 1.0, offered * service.stall_s
    if stalls:
        # A stall finds the standing backlog, and frees no slot until its first batch has ended.
        arrived = in_stall + np.minimum(batch, in_stall) * load * (load < 1)
        lost = _overflow(arrived + _backlog(load, room, burst) - ring, np.sqrt(burst * arrived))
        kept = np.maximum(1e-9, 1 - np.minimum(lost, arrived) / (offered * service.stall_every_s))
        running = 1 - service.stall_s / service.stall_every_s
    busy = load * kept / running

    waiting = _backlog(busy, room, burst)
    working = np.minimum(1.0, load)
    per_poll = offered * service.batch_cost_s / np.maximum(1e-9, 1 - offered * service_s)
    taken = per_poll + ratio(2 * waiting, working * (1 + working))
    taken = batch * -np.expm1(-taken / batch)
    held = working * np.maximum(0.0, taken - 1) / 2
    rx = np.minimum(ring, waiting + working / 2 + held + np.minimum(per_poll, batch))
    if stalls:
        added = _stalled_backlog(service, offered, np.minimum(ring - rx, in_stall), packet_s)
        rx = np.minimum(ring, rx + added)
    accepted = offered * kept * _admitted(busy, room, burst) * _sent(station)
    swing = np.minimum(rx, ring - rx)  # a ring that is always full does not wander
    return Queue(rx, np.minimum(rx, held), swing, accepted, service_s, busy)


def loss_free_per_s(station: Station, service_s: Array) -> Array:
    """The most that a core can be offered and lose under LOSS_FREE, as RFC 2544 searches for it."""
    return bisected(
        lambda rate: settle_queue(station, rate, service_s).accepted_per_s > rate * (1 - LOSS_FREE),
        1 / station.packet_s(service_s),
        _RATE_BISECTIONS,
    )


def rests_of(lanes: Lanes, effort: Effort) -> tuple[Rest, Rest]:
    """Cores that are overloaded even from empty rings have no other state to find."""
    effort = effort._replace(tolerance=effort.tolerance / 100)  # or its noise would move the queues
    calm = _rest(lanes, effort, full_rings=False)
    overloaded = all((queue.utilisation > _OVERLOAD).all() for queue in calm.queues.values())
    return calm, calm if overloaded else _rest(lanes, effort, full_rings=True)


def _rest(lanes: Lanes, effort: Effort, full_rings: bool) -> Rest:
    """Misses slow the cores, which lengthens the queues, which adds misses. Find where it rests."""
    zero = np.zeros(lanes.count)
    served: Served = {
        number: (Station.of(core.workload, core.queues.share), zero + core.work_per_s)
        for number, core in enumerate(cores_of(lanes, {}))
        if isinstance(core.workload, Network) and core.workload.service
    }
    queues = {
        number: settle_queue(station, offered, zero + station.service.cost_s)
        for number, (station, offered) in served.items()
    }
    if full_rings:
        queues = {n: q._replace(rx=zero + served[n][0].ring, swing=zero) for n, q in queues.items()}
    change, step, running = zero + 1, zero + 1, np.ones(lanes.count, bool)
    near, has_neighbours = None, any(isinstance(each, Memory) for each in lanes.first.workloads)
    for iteration in range(_MAX_QUEUE_ITERATIONS):
        slack = _PACE_SLACK * np.abs(change) * running * has_neighbours
        near = counted = paced_tally(lanes, "estimate", queues, effort, near, slack)
        last_change, change, gaps_s = change, zero, {}
        for number, wanted_s in _service_times_s(lanes, counted, served, queues):
            gaps_s[number] = wanted_s - queues[number].service_s
            moved = gaps_s[number] / np.maximum(wanted_s, 1e-15)
            change = np.where(np.abs(moved) > np.abs(change), moved, change)
        running &= (np.abs(change) >= _SERVICE_TOLERANCE) | (iteration == 0) | (slack > _LAST_SLACK)
        if not running.any():
            return Rest(queues, counted)
        # Near a state that has only just vanished the queues creep, so the step may pass 1.
        creeping = (iteration > 1) & (change * last_change > 0.6 * last_change**2)
        swinging = (iteration > 1) & (change * last_change < 0)
        step = np.where(swinging, np.minimum(1, step) / 2, step * np.where(creeping, 2, 1))
        step = np.minimum(step, np.maximum(1, _LONGEST_STEP / np.maximum(np.abs(change), 1e-9)))
        for number, queue in queues.items():
            moved_to = settle_queue(*served[number], queue.service_s + step * gaps_s[number])
            queues[number] = Queue(*np.where(running, moved_to, queue))
    return Rest(queues, counted._replace(residual=counted.residual + running * np.abs(change)))


def _service_times_s(
    lanes: Lanes, counted: Tally, served: Served, queues: Queues
) -> Iterator[tuple[int, Array]]:
    """Each served core's time for a packet. The channels of a socket serve its memory's users."""
    homes = np.array([core.workload.memory_home for core in counted.cores])
    misses, written, fetched = (
        counted.by_core[COUNTS.index(name)] for name in ("llc_misses", "written", "fetched")
    )
    traffic = LINE_BYTES * (written + fetched)
    for home in set(homes.tolist()):
        if not (numbers := [number for number in served if homes[number] == home]):
            continue
        rows = []
        for number in numbers:
            ((service, *_), offered), queue = served[number], queues[number]
            packets_per_s = counted.cores[number].copies * queue.accepted_per_s
            waits = misses[number] / packets_per_s / service.miss_overlap
            rows.append((service.cost_s + 0 * waits, waits, offered, queue.service_s))
        own, others = traffic[numbers], traffic[homes == home].sum(0) - traffic[numbers].sum(0)
        columns = np.array(rows).transpose(1, 0, 2)
        times_s = balanced_service_s(lanes.scenario.machine, others, own, *columns)
        yield from zip(numbers, times_s, strict=True)
