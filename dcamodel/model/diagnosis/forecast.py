"""Loss, throughput and latency of many settings, under many sets of values for the unknowns.

The caches are solved only at a few lengths of the backlog. Between those, each set finds its own
rest from the laws of the queue alone, which cost next to nothing. Arrays are [set, lane], with
[hot part, rest] in front where the two differ.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dcamodel.model import queues, waiting
from dcamodel.model.arrays import Array, ratio
from dcamodel.model.batch import solve
from dcamodel.model.chain.cores import Queue
from dcamodel.model.diagnosis.unknowns import Sets
from dcamodel.model.lanes import Lanes, Path, unchecked
from dcamodel.spec.keys import number_fields
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.workload.kinds import SHORT_QUEUE_PACKETS, Network, Service

STEPS = 4
# For each flow, by step. Linux lets a receive buffer grow to 6 MiB, and few hosts have one flow.
_SOCKET_BYTES = (0, 1.5 * 2**20, 5 * 2**20, 32 * 2**20)
_NAPI_POLL = 64
_USUAL_TX_RING = 1024  # of DPDK's sample applications, and more than some drivers' default
_ROUNDS = 6
_RAREST_LOSS = 1e-7


class Forecast(NamedTuple):
    drop_rate: Array
    packets_per_s: Array  # carried
    max_packets_per_s: Array
    no_drop_packets_per_s: Array
    latency_s: Array
    p99_s: Array
    busy: Array  # the busiest core's load; above 1 is overload
    memory_bytes_per_s: Array  # of the whole scenario
    rx_packets: Array  # mean per core
    peak_rx: Array  # in one ring
    service_s: Array
    position: Array  # of the backlog


class Backlog(NamedTuple):
    """A workload's backlog, in steps from none to the longest, and what the caches make of each.

    It fills half the ring, the ring, and then the TX queue. Under a TCP window it fills the socket.
    """

    lengths: dict[Path, Array]  # each is [step, lane], as the others are
    misses: Array  # for each packet
    bytes_a_packet: Array
    other_bytes_per_s: Array  # on the same memory channels
    far_bytes_per_s: Array  # on other sockets


def along(steps: Array, position: Array) -> Array:
    """Between two steps, on a straight line."""
    nearness = (np.maximum(0.0, 1 - np.abs(position - step)) for step in range(STEPS))
    return np.sum([near * row for near, row in zip(nearness, steps, strict=True)], axis=0)


def _lengths(flow: Network, windowed: bool) -> dict[str, Sequence[Any]]:
    """Of the queues that the scenario leaves open."""
    usual, ring = flow.queues_of(0), flow.rx_slots
    lengths: dict[str, Sequence[Any]] = {}
    if windowed:
        flows = 1 if flow.flows is None else flow.flows / flow.cores
        sizes = (flows * size / flow.mean_packet_bytes for size in _SOCKET_BYTES)
        lengths["software"] = [np.maximum(usual.software, size) for size in sizes]
    else:
        lengths["rx"] = [1, ring / 2, ring, ring]
        if flow.mode == "forward" and not flow.io_stack.sockets:
            tx_ring = max(flow.tx_slots, _USUAL_TX_RING) if flow.tx_ring is None else flow.tx_ring
            lengths["tx"] = [usual.tx] * 3 + [np.maximum(usual.tx, tx_ring)]
    return {name: row for name, row in lengths.items() if getattr(flow.queues, name) is None}


def carrying(lanes: Lanes, index: int, packets_per_s: Array, lengths: dict[Path, Array]) -> Lanes:
    """With one workload's rate and queues set outright, in place of any service."""
    flow: Any = lanes.scenario.workloads[index]
    rate = flow.rate.value * packets_per_s / flow.packets_per_s
    workloads = list(lanes.first.workloads)
    workloads[index] = unchecked(workloads[index], service=None)
    numbers = {
        path: row for path, row in lanes.numbers.items() if path != (index, "service.cost_s")
    }
    plain = Lanes(unchecked(lanes.first, workloads=tuple(workloads)), numbers, lanes.count)
    return plain.with_numbers({(index, "rate.value"): rate, **lengths})


def solve_backlog(lanes: Lanes, index: int, windowed: bool, core_per_s: float) -> Backlog:
    """`core_per_s` is the most that a core is known to carry. It matters only beside neighbours."""
    flow: Any = lanes.scenario.workloads[index]
    zero = np.zeros(lanes.count)
    lengths: dict[Path, Array] = {
        (index, f"queues.{name}"): np.array([zero + length for length in row])
        for name, row in _lengths(flow, windowed).items()
    }
    rate = zero + np.minimum(flow.work_per_s, core_per_s * flow.cores)
    cells = np.arange(STEPS * lanes.count)
    at_once = any(number_fields(lanes.first.workloads[index]))
    figures = []
    for part in [cells] if at_once else cells[:, None]:
        some = {path: rows.ravel()[part] for path, rows in lengths.items()}
        own = part % lanes.count
        tally = solve(carrying(lanes.take(own), index, rate[own], some), ["estimate"]).tallies[
            "estimate"
        ]
        traffic = tally.memory_bytes_per_s
        near = np.array([each.memory_home == flow.memory_home for each in lanes.first.workloads])
        per_packet = tally.of("llc_misses")[index] / rate[own], traffic[index] / rate[own]
        figures.append([*per_packet, traffic[near].sum(0) - traffic[index], traffic[~near].sum(0)])
    return Backlog(lengths, *np.hstack(figures).reshape(-1, STEPS, lanes.count))


class Host:
    """Some settings of one workload, under every set."""

    def __init__(self, machine: Machine, flow: Network, seen: Network, sets: Sets) -> None:
        self.machine, self.flow, self.sets = machine, flow, sets
        shares = np.array(flow.core_shares or [1.0])
        hot = sets.hot if np.ptp(shares) == 0 else np.mean(shares == shares.max())
        others = shares[shares < shares.max()] if np.ptp(shares) else shares
        self.cores = _parts(hot, 1 - hot) * flow.cores
        self.share = _parts(shares.max(), others.mean()) / shares.mean() / flow.cores
        cost_s = sets.cost_s * (flow.rx_slots / seen.rx_slots) ** sets.growth
        if flow.service and seen.service:
            cost_s = cost_s * ratio(flow.service.cost_s, seen.service.cost_s)
        self.ease = _parts(1.0, np.where(np.ptp(shares), 1.0, sets.ease))
        poll = _NAPI_POLL if flow.io_stack.rings == "linux" else Service.batch
        service = unchecked(
            flow.service or Service(cost_s=0.0, batch=poll),
            cost_s=cost_s,
            arrivals="bursts",
            burst=sets.burst,
            stall_s=sets.pause_s,
            stall_every_s=np.maximum(sets.pause_every_s, 1.1 * sets.pause_s),
        )
        self.station = queues.Station.of(flow, self.share, service)
        free = flow.rx_slots - np.minimum(service.batch, flow.rx_slots / 2)
        self.refills_per_s = free / sets.refill_s
        self.link_per_s = np.minimum(sets.link_per_s, flow.link_per_s)

    def arriving(self, packets_per_s: Array | float) -> Array:
        """At one core, past the link and within what its ring can be refilled for."""
        passed = np.minimum(packets_per_s, self.link_per_s)
        return np.minimum(passed * self.share, self.refills_per_s)

    def total(self, per_core: Array) -> Array:
        return np.sum(self.cores * per_core, axis=0)

    def position(self, queue: Queue) -> Array:
        return queue.rx / self.station.ring * self.sets.reach

    def service_s(self, backlog: Backlog, arriving: Array, position: Array) -> Array:
        costs_s = self.ease * self.station.service.cost_s
        waits = self.ease * along(backlog.misses, position) / self.sets.miss_overlap
        made = along(backlog.bytes_a_packet, position) * self.cores * arriving
        others = along(backlog.other_bytes_per_s, position[0])
        return queues.balanced_service_s(
            self.machine, others, made, costs_s, waits, arriving, np.zeros(())
        )

    def rest(self, backlog: Backlog, arriving: Array) -> Queue:
        """From the backlog that was seen, so that of two stable states it keeps the host's own."""
        position = self.sets.position + 0 * arriving
        for _ in range(_ROUNDS):
            service_s = self.service_s(backlog, arriving, position)
            position = self.position(
                queue := queues.settle_queue(self.station, arriving, service_s)
            )
        return queue

    def limits(self, backlog: Backlog) -> tuple[Array, Array]:
        """Flat out and without loss."""
        flooded = np.minimum(self.refills_per_s, self.link_per_s / self.flow.cores)
        flooded = flooded + 0 * self.ease
        service_s = self.service_s(backlog, flooded, self.sets.reach + 0 * flooded)
        most = self.total(queues.settle_queue(self.station, flooded, service_s).accepted_per_s)
        busiest = np.minimum(queues.loss_free_per_s(self.station, service_s)[0], self.refills_per_s)
        return most, np.minimum(most, busiest / self.share[0])

    def forecast(self, backlog: Backlog, demand: float = 1.0) -> Forecast:
        """`demand` is how many times its `rate` the host is really asked for."""
        sets, offered = self.sets, self.flow.packets_per_s
        queue = self.rest(backlog, arriving := self.arriving(demand * offered))
        passed = self.total(queue.accepted_per_s)
        mix = self.cores * queue.accepted_per_s / passed
        position = self.position(queue)
        if any(name == "queues.software" for _, name in backlog.lengths):  # it stands in the socket
            queue = queue._replace(rx=np.minimum(queue.rx, SHORT_QUEUE_PACKETS))
        behind = sum(
            (
                along(rows - rows[0], position) / queue.accepted_per_s
                for (_, name), rows in backlog.lengths.items()
                if name != "queues.rx"
            ),
            np.zeros(()),
        )
        mean_s, p99_s = waiting.latencies_s(self.station, arriving, queue, self.cores, behind)
        peak = waiting.tail_backlog(self.station, queue, queues.LOSS_FREE)
        peak = np.maximum(peak, queue.rx + arriving * sets.pause_s)[0] / self.flow.rings_per_core
        lost = 1 - passed / offered
        carried = np.where(lost < _RAREST_LOSS, offered, passed)
        most, loss_free = self.limits(backlog)
        own = carried * np.sum(mix * along(backlog.bytes_a_packet, position), axis=0)
        return Forecast(
            drop_rate=1 - carried / offered,
            packets_per_s=carried,
            max_packets_per_s=np.maximum(most, carried),
            no_drop_packets_per_s=loss_free,
            latency_s=sets.stretch * mean_s + sets.outside_s,
            p99_s=sets.stretch_p99 * p99_s + sets.outside_p99_s,
            busy=queue.utilisation[0],
            memory_bytes_per_s=own
            + along(backlog.other_bytes_per_s + backlog.far_bytes_per_s, position[0]),
            rx_packets=self.total(queue.rx) / self.flow.cores,
            peak_rx=np.minimum(peak, self.flow.rx_ring),
            service_s=np.sum(mix * queue.service_s, axis=0),
            position=np.sum(mix * position, axis=0),
        )


def _parts(hot: Any, rest: Any) -> Array:
    return np.array(np.broadcast_arrays(np.atleast_2d(hot), np.atleast_2d(rest)))
