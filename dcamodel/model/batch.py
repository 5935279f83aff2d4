"""Solve a batch of scenarios: the queues first, and then each policy with those queues."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcamodel.base.units import LINE_BYTES
from dcamodel.model.arrays import Array, Index, strung
from dcamodel.model.chain.cores import Core, cores_of, like_cores, merged_sizes
from dcamodel.model.fixed_point import TOLERANCE
from dcamodel.model.lanes import Lanes
from dcamodel.model.queues import Queue, balanced_service_s, settle_queue
from dcamodel.model.solve import COUNTS, Solved, is_ideal
from dcamodel.spec.workload.kinds import Memory, Network, Service

_SERVICE_TOLERANCE = 1e-4
_MAX_QUEUE_ITERATIONS = 100
_LONGEST_STEP = 0.03  # of a packet's time, beyond what its misses ask
_OVERLOAD = 1.1
_DISTINCT_STATES = 0.1  # of the ring
_GAP_BINS_AT_ONCE = 30_000  # over all lanes, which bounds the memory
_SLOW_ONE_IN, _FEW_LANES = 6, 200  # the lanes that a large batch does not wait for
_GAP_BINS = 30  # of a class that skips laps

Queues = dict[int, Queue]  # the predicted ones, by the core's position
Served = dict[int, tuple[Service, Array, Array]]  # likewise: the service, ring and offered rate


class Tally(NamedTuple):
    """A batch's COUNTS under one policy."""

    by_core: Array
    by_workload: Array
    cores: list[Core]
    residual: Array
    last: Solved  # which has every lane, if the batch is small

    def of(self, name: str) -> Array:
        return self.by_workload[COUNTS.index(name)]

    @property
    def memory_bytes_per_s(self) -> Array:
        return LINE_BYTES * (self.of("written") + self.of("fetched"))


class Rest(NamedTuple):
    """A state that the predicted queues can rest in."""

    queues: Queues
    tally: Tally


@dataclass(frozen=True)
class Batch:
    lanes: Lanes
    tallies: dict[str, Tally]
    rests: tuple[Rest, ...]  # from empty rings and from full ones, if any queue is predicted

    @property
    def residual(self) -> Array:
        tallies = [*self.tallies.values(), *(rest.tally for rest in self.rests)]
        return np.max([tally.residual for tally in tallies], axis=0)

    @property
    def converged(self) -> NDArray[np.bool_]:
        return np.asarray(self.residual < TOLERANCE)

    @property
    def two_states(self) -> NDArray[np.bool_]:
        apart = np.zeros(self.lanes.count, bool)
        for index, workload in enumerate(self.lanes.scenario.workloads):
            if isinstance(workload, Network) and workload.service:
                empty, full = (self.queue_figures(index, rest)["rx_packets"] for rest in self.rests)
                apart |= full - empty > _DISTINCT_STATES * workload.rx_slots
        return np.asarray(apart)

    def work_per_s(self, index: int) -> Array:
        """What a workload accepts."""
        cores = next(iter(self.tallies.values())).cores
        accepted = (core.copies * core.work_per_s for core in cores if core.owner == index)
        return sum(accepted, np.zeros(self.lanes.count))

    def queue_figures(self, index: int, rest: Rest) -> dict[str, Array]:
        """The fields of a QueueState, for a workload with a service."""
        workload = self.lanes.scenario.workloads[index]
        cores = [
            (core, rest.queues[n]) for n, core in enumerate(rest.tally.cores) if core.owner == index
        ]
        accepted = np.sum([core.copies * queue.accepted_per_s for core, queue in cores], axis=0)
        costs_s = [core.copies * core.queues.share * queue.service_s for core, queue in cores]
        return {
            "rx_packets": np.sum([c.copies * queue.rx for c, queue in cores], axis=0)
            / workload.cores,
            "packets_per_s": accepted,
            "drop_rate": np.maximum(0.0, 1 - accepted / workload.work_per_s),
            "service_s": np.sum(costs_s, axis=0),
            "utilisation": np.max([queue.utilisation for _, queue in cores], axis=0),
            "memory_bytes_per_s": rest.tally.memory_bytes_per_s[index],
        }


def solve(lanes: Lanes, policies: Sequence[str]) -> Batch:
    """Predicted queues come from the estimate, in the worse of their stable states."""
    predicted = any(getattr(workload, "service", None) for workload in lanes.first.workloads)
    rests = _rests(lanes) if predicted else ()
    known = {"estimate": rests[-1].tally} if rests else {}
    queues = rests[-1].queues if rests else {}
    return Batch(lanes, {p: known.get(p) or tally(lanes, p, queues) for p in policies}, rests)


def tally(lanes: Lanes, policy: str, queues: Queues) -> Tally:
    cores = _with_queues(cores_of(lanes), queues)
    counts, residual = np.empty((len(COUNTS), len(cores), lanes.count)), np.empty(lanes.count)
    left = np.arange(lanes.count)
    for patient in (False, False, True):  # the few slow lanes of each part start again, together
        slow = []
        for part in (left[part] for part in _parts(lanes.take(left), policy)):
            some = lanes.take(part) if len(part) < lanes.count else lanes
            taken = {n: Queue(*(row[part] for row in queue)) for n, queue in queues.items()}
            own = cores if some is lanes else _with_queues(cores_of(some), taken)
            spared = 0 if patient or len(part) <= _FEW_LANES else len(part) // _SLOW_ONE_IN
            solved = Solved(some, own, policy, spared)
            counts[..., part], residual[part] = solved.counts(), solved.residual
            slow += [part[residual[part] >= TOLERANCE]] if spared else []
        if not len(left := strung(*slow)):
            break
    owners = [core.owner for core in cores]
    firsts = [owners.index(index) for index in range(len(lanes.first.workloads))]
    return Tally(counts, np.add.reduceat(counts, firsts, axis=1), cores, residual, solved)


def _with_queues(cores: list[Core], queues: Queues) -> list[Core]:
    for number, queue in queues.items():
        given = cores[number].queues
        swing = np.maximum(given.swing, queue.swing)
        found = dataclasses.replace(given, rx=queue.rx, served=queue.served, swing=swing)  # type: ignore[arg-type]
        cores[number] = cores[number]._replace(queues=found, work_per_s=queue.accepted_per_s)
    return cores


def lanes_at_once(lanes: Lanes) -> int:
    """As many as keep the arrays small, by a rough count of a lane's paths."""
    bins, groups, workloads = 0, lanes.first.machine.snc, lanes.first.workloads
    for each in workloads:
        if isinstance(each, Network):
            sizes = len(merged_sizes(each.packet_sizes))
            skipping = (sizes + 1) * (sizes > 1) + bool(each.app_working_set_bytes)
            bins += len(like_cores(each, len(workloads))) * (8 + _GAP_BINS * skipping)
            aligned = each.aligned or each.stride_given or each.stack not in ("dpdk", "rdma")
            groups = max(groups, aligned * lanes.first.machine.snc * (sizes + 4))
        elif isinstance(each, Memory):
            bins += {"sequential": 4, "random": _GAP_BINS, "zipf": 8 * _GAP_BINS}[each.pattern]
        else:
            bins += 8
    return max(2, _GAP_BINS_AT_ONCE // (bins * groups))


def _parts(lanes: Lanes, policy: str) -> list[Index]:
    alike = lanes.by_masks() if is_ideal(lanes, policy) else lanes.by_sharing()
    most = lanes_at_once(lanes) if lanes.count > 2 else 2
    return [part for rows in alike for part in np.array_split(rows, -(-len(rows) // most))]


def _rests(lanes: Lanes) -> tuple[Rest, Rest]:
    """Cores that are overloaded even from empty rings have no other state to find."""
    calm = _rest(lanes, full_rings=False)
    overloaded = all((queue.utilisation > _OVERLOAD).all() for queue in calm.queues.values())
    return calm, calm if overloaded else _rest(lanes, full_rings=True)


def _rest(lanes: Lanes, full_rings: bool) -> Rest:
    """Misses slow the cores, which lengthens the queues, which adds misses. Find where it rests."""
    zero = np.zeros(lanes.count)
    served: Served = {
        number: (core.workload.service, zero + core.workload.rx_slots, zero + core.work_per_s)
        for number, core in enumerate(cores_of(lanes))
        if isinstance(core.workload, Network) and core.workload.service
    }
    queues = {
        number: settle_queue(service, ring, offered, zero + service.cost_s)
        for number, (service, ring, offered) in served.items()
    }
    if full_rings:
        queues = {n: queue._replace(rx=served[n][1], swing=zero) for n, queue in queues.items()}
    change, step, running = zero + 1, zero + 1, np.ones(lanes.count, bool)
    for iteration in range(_MAX_QUEUE_ITERATIONS):
        counted = tally(lanes, "estimate", queues)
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
