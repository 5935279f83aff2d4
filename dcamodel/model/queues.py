"""A core's RX queue, from its load, burstiness, batch size, stalls and ring.

Misses set the load and the queues set the misses, so the two are iterated together.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dcamodel.base.units import LINE_BYTES
from dcamodel.model.arrays import Array, ratio
from dcamodel.model.chain.cores import Queue, Queues, cores_of
from dcamodel.model.counts import COUNTS
from dcamodel.model.fixed_point import Effort
from dcamodel.model.lanes import Lanes
from dcamodel.model.neighbours import paced_tally
from dcamodel.model.tally import Tally
from dcamodel.spec.machine.dram import loaded_latency_s
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.workload.kinds import Network, Service

_BISECTIONS = 24
_SERVICE_TOLERANCE = 1e-4
_MAX_QUEUE_ITERATIONS = 100
_LONGEST_STEP = 0.03  # of a packet's time, beyond what its misses ask
_OVERLOAD = 1.1
_erfc = np.vectorize(math.erfc, otypes=[float])


Served = dict[int, tuple[Service, Array, Array]]  # by core: the service, ring and offered rate


class Rest(NamedTuple):
    """A state that the predicted queues can rest in."""

    queues: Queues
    tally: Tally


def miss_penalty_s(machine: Machine, memory_bytes_per_s: Array | float) -> Array:
    """What DRAM costs over an LLC hit."""
    loaded_s: Array = loaded_latency_s(machine, memory_bytes_per_s)
    return np.maximum(0.0, loaded_s - machine.llc_latency_s)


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
    low, span = 0 * other_bytes_per_s, machine.memory_peak_bytes_per_s
    for _ in range(_BISECTIONS):
        span = span / 2
        service_s: Array = cost_s + waits * miss_penalty_s(machine, low + span)
        made = bytes_per_s / (was_per_s * np.maximum(service_s, 1 / offered))
        low = low + span * (other_bytes_per_s + made.sum(0) > low + span)
    return service_s


def _admitted(load: Array, room: Array, burst: float) -> Array:
    """The share of packets that find room: M/M/1/m, with m doubled for fixed service."""
    if burst == 0:
        return np.minimum(1.0, 1 / load)
    fitting = np.minimum(1.0, room / burst)
    places = 2 * room / (burst * fitting) - 1
    log_load = np.log(load * fitting)
    distance = np.maximum(np.abs(log_load), 1e-9)
    # In this form a huge overload leaves a tiny share, where 1 − loss would round to nothing.
    share: Array = np.expm1(-places * distance) / np.expm1(-(places + 1) * distance)
    return fitting * share / np.maximum(1.0, load * fitting)


def _backlog(load: Array, room: Array, burst: float) -> Array:
    """The mean of a Brownian backlog, reflected at 0 and at `room`."""
    if burst == 0:
        return room * (load > 1)
    decay = 2 * (1 - load) / (load * burst) * room
    decay = np.where(np.abs(decay) < 1e-6, 1e-6, decay)
    return room * (1 / decay - 1 / np.expm1(np.minimum(decay, 700.0)))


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


def settle_queue(service: Service, ring: Array, offered: Array, service_s: Array) -> Queue:
    """The queue of a core that is offered these packets a second, and takes `service_s` each."""
    batch = np.minimum(service.batch, ring)
    burst = {"uniform": 0.0, "poisson": 1.0, "bursts": service.burst}[service.arrivals]
    packet_s = np.maximum(1e-15, service_s + service.batch_cost_s / batch)
    load = offered * packet_s

    kept, running, in_stall = np.ones(load.shape), 1.0, offered * service.stall_s
    if service.stall_s > 0:
        # No slot is freed until the first batch after the stall has ended.
        arrived = in_stall + np.minimum(batch, in_stall) * load * (load < 1)
        lost = _overflow(arrived - ring, np.sqrt(burst * arrived))
        kept = np.maximum(1e-9, 1 - lost / (offered * service.stall_every_s))
        running = 1 - service.stall_s / service.stall_every_s
    busy = load * kept / running

    # A batch holds its ring slots until its last packet is done.
    room = ring - np.minimum(batch, ring / 2) / 2 + 0.5
    waiting = _backlog(busy, room, burst)
    working = np.minimum(1.0, load)
    per_poll = offered * service.batch_cost_s / np.maximum(1e-9, 1 - offered * service_s)
    taken = per_poll + ratio(2 * waiting, working * (1 + working))
    taken = batch * -np.expm1(-taken / batch)
    held = working * np.maximum(0.0, taken - 1) / 2
    rx = np.minimum(ring, waiting + working / 2 + held + np.minimum(per_poll, batch))
    if service.stall_s > 0:
        added = _stalled_backlog(service, offered, np.minimum(ring - rx, in_stall), packet_s)
        rx = np.minimum(ring, rx + added)
    accepted = offered * kept * _admitted(busy, room, burst)
    swing = np.minimum(rx, ring - rx)  # a ring that is always full does not wander
    return Queue(rx, np.minimum(rx, held), swing, accepted, service_s, busy)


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
        number: (core.workload.service, zero + core.workload.rx_slots, zero + core.work_per_s)
        for number, core in enumerate(cores_of(lanes, {}))
        if isinstance(core.workload, Network) and core.workload.service
    }
    queues = {
        number: settle_queue(service, ring, offered, zero + service.cost_s)
        for number, (service, ring, offered) in served.items()
    }
    if full_rings:
        queues = {n: queue._replace(rx=served[n][1], swing=zero) for n, queue in queues.items()}
    change, step, running = zero + 1, zero + 1, np.ones(lanes.count, bool)
    near = None
    for iteration in range(_MAX_QUEUE_ITERATIONS):
        near = counted = paced_tally(lanes, "estimate", queues, effort, near)
        last_change, change, gaps_s = change, zero, {}
        for number, wanted_s in _service_times_s(lanes, counted, served, queues):
            gaps_s[number] = wanted_s - queues[number].service_s
            moved = gaps_s[number] / np.maximum(wanted_s, 1e-15)
            change = np.where(np.abs(moved) > np.abs(change), moved, change)
        running &= (np.abs(change) >= _SERVICE_TOLERANCE) | (iteration == 0)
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
            (service, _, offered), queue = served[number], queues[number]
            packets_per_s = counted.cores[number].copies * queue.accepted_per_s
            waits = misses[number] / packets_per_s / service.miss_overlap
            rows.append((service.cost_s + 0 * waits, waits, offered, queue.service_s))
        own, others = traffic[numbers], traffic[homes == home].sum(0) - traffic[numbers].sum(0)
        columns = np.array(rows).transpose(1, 0, 2)
        times_s = balanced_service_s(lanes.scenario.machine, others, own, *columns)
        yield from zip(numbers, times_s, strict=True)
