"""Find the sets of values that fit a host's readings.

Each draw from the priors takes one cause of loss as its lever, and moves it until the main reading
comes out exactly. It is weighted by how plausible that value is, and by how well it gives every
other reading. So a few thousand draws do what rejection would need millions for.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcamodel.model import queues
from dcamodel.model.arrays import Array, Index
from dcamodel.model.chain.cores import Queue
from dcamodel.model.diagnosis.forecast import Backlog, Forecast, Host, along, solve_backlog
from dcamodel.model.diagnosis.sets import even_quantiles, value_at
from dcamodel.model.diagnosis.unknowns import PRIORS, WINDOWED_PRIORS, Sets, overlap_prior
from dcamodel.model.lanes import Lanes
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.observed import Measured
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, Service

CAUSES = ("healthy", "pauses", "overload", "link")
_LEVERS = {
    "load": "overload",
    "pause_s": "pauses",
    "burst": "pauses",
    "refill_s": "pauses",
    "link_load": "link",
}
AT_LINE_RATE = 0.97  # of the offered rate
_FULL_RING = 2  # among the steps of a Backlog
_DRAWS = 1800
_FLATTEST = 4.0  # in e-folds of loss, over all of a lever's quantiles
# No rate is likelier than another as a core's limit, or the link's. These are for each e-fold.
_ANY_RATE = {"load": 0.15, "link_load": 0.02}
_SURPLUS = 1.1  # a host that is flat out is asked for at least this much more than it carries
_RARE_PAUSING = 0.02  # few cores pause for more of their time
_MOST_WAITING = 2 / 3  # of a packet's time; near saturation, a small excess of traffic would eat it
_USUAL_OUTSIDE_S, _USUAL_JITTER = 30e-6, 0.3  # the generator's and the wire's; its p99's excess


class Aim(NamedTuple):
    """The main reading: at this offered rate, the host loses this share."""

    name: str
    offered_per_s: float
    lost: float
    levers: tuple[str, ...]

    @property
    def carried_per_s(self) -> float:
        return self.offered_per_s * (1 - self.lost)

    def is_met(self, found: Forecast) -> NDArray[np.bool_]:
        """A set can miss it, if the state that it was fitted in is not a stable one."""
        if self.name == "drop_rate":
            return np.isclose(found.drop_rate, self.lost, rtol=0.03, atol=queues.LOSS_FREE / 5)
        rate = found.no_drop_packets_per_s if self.name == "loss_free" else found.packets_per_s
        return np.isclose(rate, self.carried_per_s, rtol=0.02) | (not self.name)


def aim_of(flow: Network, seen: Measured) -> Aim:
    offered = flow.packets_per_s
    levers: tuple[str, ...]  # the likelier causes come more often, and so get more draws
    if seen.throughput and (flow.is_tcp or not seen.drop_rate):
        most = seen.throughput.packets_per_s(flow.mean_packet_bytes)
        offered = max(offered, _SURPLUS * most)
        levers = ("load", "load", "load", "refill_s", "link_load")
        return Aim("throughput", offered, 1 - most / offered, levers)
    if seen.drop_rate:
        return Aim("drop_rate", offered, seen.drop_rate, ("load", "load", "pause_s", *_LEVERS))
    if seen.loss_free:
        most = seen.loss_free.packets_per_s(flow.mean_packet_bytes)
        at_line_rate = AT_LINE_RATE < most / offered < 1 / AT_LINE_RATE
        levers = ("link_load",) if at_line_rate else ("load", "pause_s", "link_load")
        return Aim("loss_free", most, queues.LOSS_FREE, levers)
    return Aim("" if seen.drop_rate is None else "drop_rate", offered, 0.0, ())


def is_windowed(flow: Network, aim: Aim) -> bool:
    """Whether a sender slows down for this host, and its backlog waits in the socket."""
    return flow.is_tcp and aim.name == "throughput"


class Draws:
    """The draws for one workload, at the settings of its main reading."""

    def __init__(self, machine: Machine, flow: Network, aim: Aim) -> None:
        self.machine, self.flow, self.aim = machine, flow, aim
        self.priors = WINDOWED_PRIORS if is_windowed(flow, aim) else PRIORS
        self.priors = self.priors | {"miss_overlap": overlap_prior(flow.io_stack.miss_overlap)}
        drawn = zip(PRIORS, even_quantiles(_DRAWS, len(PRIORS)).T[..., None], strict=True)
        self.values = {name: value_at(self.priors[name], each) for name, each in drawn}
        self.lever = np.resize(np.array(aim.levers or ("",)), (_DRAWS, 1))
        if aim.name in ("throughput", "loss_free"):  # a test of its limit loads the host evenly
            self.values["hot"] = np.ones((_DRAWS, 1))
        if flow.service:
            self.values["miss_overlap"] = np.full((_DRAWS, 1), flow.service.miss_overlap)

    def at(self, quantile: Array) -> tuple[Host, Queue]:
        """With each lever at this quantile. The cost still has the misses in it."""
        values = self.values | {
            name: np.where(self.lever == name, value_at(self.priors[name], quantile), each)
            for name, each in self.values.items()
            if name in self.aim.levers
        }
        rate = self.aim.offered_per_s if self.aim.name == "drop_rate" else self.aim.carried_per_s
        shares, zero = self.flow.core_shares or [1.0], np.zeros((_DRAWS, 1))
        busiest_per_s = rate * max(shares) / np.mean(shares) / self.flow.cores
        sets = Sets(
            **values,
            cost_s=values["load"] / busiest_per_s,
            link_per_s=rate / values["link_load"],
            position=zero,
            stretch=zero + 1,
            stretch_p99=zero + 1,
            outside_s=zero,
            outside_p99_s=zero,
        )
        host = Host(self.machine, self.flow, self.flow, sets)
        arriving = host.arriving(self.aim.offered_per_s)
        return host, queues.settle_queue(host.station, arriving, host.ease * sets.cost_s)

    def lost(self, quantile: Array) -> Array:
        host, queue = self.at(quantile)
        return np.maximum(1e-15, 1 - host.total(queue.accepted_per_s) / self.aim.offered_per_s)

    def solved(self) -> tuple[Array, Array]:
        """Each lever's quantile, and the density of the priors there. 0 if it cannot reach."""
        ones = np.ones((_DRAWS, 1))
        if not self.aim.levers:
            return ones, ones
        low = queues.bisected(lambda quantile: self.lost(quantile) < self.aim.lost, ones)
        reached = (low > 0) & (low < 1 - 1e-7)
        around = low - 1e-5, low + 1e-5
        if self.aim.name == "drop_rate":
            before, after = map(self.lost, around)
            density = 1 / np.maximum(_FLATTEST, np.log(after / before) / 2e-5)
        else:
            density = 0 * low
            for name in set(self.aim.levers):
                before, after = (value_at(self.priors[name], each) for each in around)
                own = _ANY_RATE.get(name) or 2e-5 / np.log(after / before)
                density = np.where(self.lever == name, own, density)
        # A lever that more draws were given has no more weight for that.
        given = sum(self.lever == name for name in self.aim.levers)
        return low, reached * density / given

    def fitted(self, backlog: Backlog) -> tuple[Sets, Array, Index]:
        """The sets that give the main reading, with their weights and their levers' CAUSES."""
        quantile, weights = self.solved()
        host, queue = self.at(quantile)
        weights = weights / (1 + host.sets.pause_s / host.sets.pause_every_s / _RARE_PAUSING)
        position = host.position(queue)
        if self.aim.name == "loss_free":  # that rate is judged by the cores' pace flat out
            position = host.sets.reach + 0 * position
        traffic = host.total(along(backlog.bytes_a_packet, position) * queue.accepted_per_s)
        traffic += along(backlog.other_bytes_per_s, position[0])
        alone_s = along(backlog.misses, position[0]) * queues.miss_penalty_s(self.machine, traffic)
        cost_s, overlap = _without_misses(host.sets.cost_s, alone_s, host.sets.miss_overlap)
        sets = host.sets._replace(cost_s=cost_s, miss_overlap=overlap, position=position[0])
        causes = sum((self.lever == name) * CAUSES.index(_LEVERS[name]) for name in _LEVERS)
        kept = np.flatnonzero(weights) if weights.any() else np.arange(_DRAWS)
        return sets.take(kept), np.maximum(weights[kept], 1e-12), np.asarray(causes)[kept]


def _without_misses(packet_s: Any, alone_s: Any, overlap: Any) -> tuple[Any, Any]:
    """The cost and the overlap, for a packet whose misses would take `alone_s` one by one."""
    overlap = np.maximum(overlap, alone_s / (_MOST_WAITING * packet_s))
    return packet_s - alone_s / overlap, overlap


def flat_out_cost(scenario: Scenario, index: int, service_s: float, overlap: float) -> list[float]:
    """The cost and the overlap, if full rings at the workload's rate take this long a packet."""
    flow: Any = scenario.workloads[index]
    steps = solve_backlog(Lanes.single(scenario), index, windowed=False, core_per_s=np.inf)
    misses, bytes_a_packet, others, _ = (rows[_FULL_RING, 0] for rows in steps[1:])
    penalty_s = queues.miss_penalty_s(scenario.machine, others + bytes_a_packet * flow.work_per_s)
    return [float(each) for each in _without_misses(service_s, misses * penalty_s, overlap)]


def _closeness(gap: Array, scale: Array | float) -> Array:
    """A log-likelihood with heavy tails (Student's t, 4 degrees), for gross errors."""
    return -2.5 * np.log1p((gap / scale) ** 2 / 4)


def _remainder(read_s: float, host_s: Array, usual_s: Array | float, error_s: Array) -> Array:
    """How likely it is that the rest of a latency arose outside the host's queues."""
    rest_s = np.maximum(read_s - host_s, error_s + 1e-7)
    too_long = np.maximum(0.0, host_s - read_s) / (error_s + 1e-7)
    return (
        _closeness(np.log(rest_s / usual_s), 1.2)
        - np.log(rest_s)
        - np.minimum(too_long, 9) ** 2 / 2
    )


def with_outside(sets: Sets, found: Forecast, seen: Measured) -> tuple[Sets, Array]:
    """The sets with the latency that lies outside the host, and the log-likelihood of that."""
    mean_s, p99_s, fit = found.latency_s, found.p99_s, 0 * sets.load
    pairs = [(seen.latency_s, mean_s), (seen.p99_s, p99_s)]
    if not (pairs := [(read_s, host_s) for read_s, host_s in pairs if read_s]):
        return sets, fit
    (read_s, host_s), (tail_s, host_tail_s) = pairs[0], pairs[-1]
    fit = _remainder(read_s, host_s, _USUAL_OUTSIDE_S, 0.1 * host_s)
    outside_s = np.maximum(0.0, read_s - host_s)
    if len(pairs) == 2:
        usual_s = _USUAL_JITTER * np.clip(outside_s, 1e-5, 1e-4)
        fit += _remainder(tail_s - read_s, p99_s - mean_s, usual_s, 0.15 * p99_s)
    outside_p99_s = np.maximum(np.minimum(outside_s, tail_s), tail_s - host_tail_s)
    return sets._replace(
        outside_s=outside_s,
        outside_p99_s=outside_p99_s,
        stretch=(read_s - outside_s) / host_s,
        stretch_p99=(tail_s - outside_p99_s) / host_tail_s,
    ), fit


def agreement(flow: Network, found: Forecast, seen: Measured, slack: float) -> Array:
    """The log-likelihood of one look at the host. `slack` is the model's error in throughput."""

    def near(predicted: Array, read: float, scale: Array | float, floor: float = 0.0) -> Array:
        return _closeness(np.log((predicted + floor + 1e-30) / (read + floor)), scale)

    terms: list[Array] = [0 * found.drop_rate]
    if seen.drop_rate is not None and not (flow.is_tcp and seen.throughput):
        terms += [near(found.drop_rate, seen.drop_rate, 20 * slack, floor=100 * slack**4)]
        terms += [_closeness(found.drop_rate - seen.drop_rate, slack)]
    if seen.throughput:
        read = seen.throughput.packets_per_s(flow.mean_packet_bytes)
        terms += [
            near(found.packets_per_s if flow.core_shares else found.max_packets_per_s, read, slack)
        ]
    if seen.loss_free:
        read = seen.loss_free.packets_per_s(flow.mean_packet_bytes)
        terms += [near(found.no_drop_packets_per_s, read, 3 * slack)]
    if seen.busy is not None:
        terms += [2 * _closeness(np.minimum(1.0, found.busy) - seen.busy, 0.04)]
    if seen.peak_rx is not None and seen.drop_rate:  # the samples missed the moments of loss
        terms += [near(np.maximum(found.rx_packets, seen.peak_rx), seen.peak_rx, 0.1, floor=1)]
    elif seen.peak_rx is not None:
        scale = np.where(found.peak_rx > seen.peak_rx, 0.02, 0.3)
        terms += [2 * near(found.peak_rx, seen.peak_rx, scale, floor=8)]
    for read_s, predicted_s in ((seen.latency_s, found.latency_s), (seen.p99_s, found.p99_s)):
        terms += [near(predicted_s, read_s, 0.3)] if read_s else []
    if seen.memory_bytes_per_s is not None:
        floor = 0.1 * flow.bytes_per_s
        terms += [near(found.memory_bytes_per_s, seen.memory_bytes_per_s, 0.7, floor)]
    return np.sum(terms, axis=0)


def agreement_with_service(sets: Sets, service: Service) -> Array:
    """A service that is given beside the readings counts as more of them."""
    pairs = [(sets.cost_s, service.cost_s, 0.05), (sets.burst, max(1.0, service.clump), 0.5)]
    if service.stall_s:
        pairs += [(sets.pause_s, service.stall_s, 0.2)]
    fits = [_closeness(np.log(drawn / max(given, 1e-12)), scale) for drawn, given, scale in pairs]
    return np.sum(fits, axis=0)
