"""What a setting costs: loss first, then p99 and throughput, then neighbours and memory traffic."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dcamodel.advice import limits
from dcamodel.advice.judgements import JUDGED
from dcamodel.advice.result import Outlook, WorkloadOutlook
from dcamodel.model.arrays import Array
from dcamodel.model.diagnosis.belief import Belief, diagnosis_of, infer
from dcamodel.model.diagnosis.unknowns import usable
from dcamodel.model.results.throughput import Capacity
from dcamodel.model.results.types import Estimate, WorkloadEstimate
from dcamodel.model.waiting import miss_wait_s
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network
from dcamodel.spec.workload.pace import absorbed_stall_s

_RATE_RESOLUTION = 0.005


class Goal(NamedTuple):
    """What one workload's owner judges a setting by."""

    diagnosis: str  # empty without an RX ring
    figure: Literal["drop_rate", "max_packets_per_s", "no_drop_packets_per_s"] | None = None
    rx_slots: float = 0.0  # that its rings should grow to
    tx_slots: float = 0.0
    belief: Belief | None = None  # what its readings imply

    @property
    def has_full_rings(self) -> bool:
        """A search for the loss-free rate never fills them, whatever limits it."""
        return self.diagnosis == "overload" and self.figure != "no_drop_packets_per_s"

    @property
    def is_guessed(self) -> bool:
        """A loss alone does not tell pauses from overload. The cores' load or a latency does."""
        seen = self.belief and self.belief.figures
        signs = seen and (seen.busy, seen.latency_s, seen.p99_s, seen.peak_rx, seen.throughput)
        return bool(seen and seen.drop_rate and signs and set(signs) == {None})


def needs_queues(scenario: Scenario) -> bool:
    """Whether a diagnosis rests on a predicted queue. Readings at the very setting need none."""
    return any(
        (user.service or user.observed) and not (usable(user) and scenario.figures_seen(index))
        for index, user in enumerate(scenario.workloads)
        if isinstance(user, Network)
    )


def goal_of(scenario: Scenario, index: int, present: Estimate | None) -> Goal:
    user = scenario.workloads[index]
    if not isinstance(user, Network) or user.mode == "transmit":
        return Goal("")
    if limits.is_capped(user):
        return Goal("overload")
    states = present.workloads[index].queue_states if present else ()
    seen, diagnosis = usable(user), diagnosis_of(scenario, index, states[-1] if states else None)
    goal = Goal(diagnosis, "drop_rate", belief=infer(scenario, index) if seen else None)
    if seen and diagnosis == "healthy":
        return goal
    sends = user.mode != "receive" and "tx_ring" in user.io_stack.knobs
    goal = goal._replace(
        rx_slots=limits.wanted_rx_slots(user, overflows=bool(seen) and diagnosis == "pauses"),
        tx_slots=limits.least_tx_slots(user) if sends else 0.0,
    )
    if seen and seen.drop_rate is None and seen.loss_free:
        return goal._replace(figure="no_drop_packets_per_s")
    if seen and seen.drop_rate is None and seen.throughput:
        return goal._replace(figure="max_packets_per_s")
    return goal if user.service or diagnosis != "unknown" else goal._replace(figure=None)


class Harm(NamedTuple):
    packets: float  # loss, p99, throughput, and rings too short to work
    others: float  # the neighbours' time, and crowded channels
    unfelt: float  # memory traffic, and misses that are not known to cost a packet

    @property
    def felt(self) -> float:
        return self.packets + self.others

    @property
    def total(self) -> float:
        return self.felt + self.unfelt


def _socket_traffic(scenario: Scenario, estimate: Estimate) -> tuple[float, float]:
    """The mean over the sockets whose memory is used, and its share of their channels' peak."""
    sockets = len({each.memory_home for each in scenario.workloads})
    total, peak = estimate.memory_bytes_per_s, scenario.machine.memory_peak_bytes_per_s
    return total / sockets, total / (peak * sockets)


def _figures(own: WorkloadEstimate, name: str) -> Array:
    """One for each explanation of what was observed, or the one that a service gives."""
    if own.forecast:
        return np.asarray(getattr(own.forecast, name))
    return np.array([getattr(own, name, None) or 0.0])


def harm(scenario: Scenario, estimate: Estimate, goals: Sequence[Goal]) -> Harm:
    socket_bytes_per_s, unfelt = _socket_traffic(scenario, estimate)
    packets, others = 0.0, max(0.0, unfelt - JUDGED.crowded_channels)
    for user, own, goal in zip(scenario.workloads, estimate.workloads, goals, strict=True):
        weight = JUDGED.low_priority if user.priority == "low" else 1.0
        wait_s = miss_wait_s(scenario.machine, user, socket_bytes_per_s)
        waiting = own.llc_misses_per_s * wait_s / user.cores
        if isinstance(user, Memory):
            others += weight * waiting / (1 + waiting)
            continue
        unfelt += weight * waiting / (1 + waiting)
        if not user.device_home == user.socket == user.memory_home:
            others += weight * JUDGED.remote
        if isinstance(user, Network):
            packets += weight * (_outcome_harm(user, own, goal) + _short_rings_harm(user, goal))
    return Harm(packets, others, unfelt)


def _outcome_harm(flow: Network, own: WorkloadEstimate, goal: Goal) -> float:
    """By the typical figures, which the answer shows. The other explanations call for a trial."""

    def typical(name: str) -> float:
        figures = _figures(own, name)
        return float(goal.belief.typical(figures) if goal.belief else figures[0])

    harm, enough = 0.0, JUDGED.headroom * flow.packets_per_s
    if goal.figure == "no_drop_packets_per_s":  # whose search never runs at the scenario's rate
        # It is 0 if one burst overflows the ring.
        return -JUDGED.throughput * math.log(np.clip(typical(goal.figure), 1.0, enough))
    if goal.figure == "drop_rate":
        decades = math.log10(max(1.0, typical("drop_rate") / JUDGED.negligible_loss))
        harm += JUDGED.loss_decade * decades + JUDGED.lost_packets * typical("drop_rate")
    if goal.belief and goal.diagnosis == "overload":  # a cure should leave room to spare
        harm -= JUDGED.throughput * math.log(min(enough, typical("max_packets_per_s")))
    if goal.figure:
        harm += JUDGED.p99_doubling * math.log2(1 + typical("p99_s") / JUDGED.negligible_p99_s)
    return harm


def _short_rings_harm(flow: Network, goal: Goal) -> float:
    pairs = (goal.rx_slots, flow.rx_slots), (goal.tx_slots, flow.tx_slots)
    return JUDGED.short_ring * sum(math.log2(want / has) for want, has in pairs if want > has)


def loses_more(before: Estimate, after: Estimate, goals: Sequence[Goal]) -> bool:
    """By the figures that the answer shows."""
    for old, new, goal in zip(before.workloads, after.workloads, goals, strict=True):
        if goal.figure == "no_drop_packets_per_s":
            if _chance_of_worse(old, new, goal) > 0.5:
                return True
        elif (new.drop_rate or 0) > 1.001 * (old.drop_rate or 0) + JUDGED.drop_resolution:
            return True
    return False


def chance_of_worse(before: Estimate, after: Estimate, goals: Sequence[Goal]) -> float:
    """The share of the explanations under which some workload measurably loses by the change."""
    return max(map(_chance_of_worse, before.workloads, after.workloads, goals))


def _chance_of_worse(old: WorkloadEstimate, new: WorkloadEstimate, goal: Goal) -> float:
    if goal.figure is None:
        return 0.0
    before, after = _figures(old, goal.figure), _figures(new, goal.figure)
    if goal.figure == "drop_rate":
        slack = np.clip(0.1 * before, JUDGED.negligible_loss, _RATE_RESOLUTION)
        return float(np.mean(after > before + slack))
    return float(np.mean(after < (1 - _RATE_RESOLUTION) * before))


def absorbed_s(flow: Network, own: WorkloadEstimate) -> float | None:
    backlog = own.queue_states[-1].rx_packets if own.queue_states else None
    return absorbed_stall_s(flow, flow.packets_per_s, backlog)


def outlook(scenario: Scenario, estimate: Estimate, most: Sequence[Capacity | None]) -> Outlook:
    socket_bytes_per_s, channel_share = _socket_traffic(scenario, estimate)
    workloads = []
    for user, own, limit in zip(scenario.workloads, estimate.workloads, most, strict=True):
        figures = {}
        if isinstance(user, Network):
            wait_s = miss_wait_s(scenario.machine, user, socket_bytes_per_s)
            figures = {
                "offered_packets_per_s": user.packets_per_s,
                "packet_interval_s": user.cores / user.packets_per_s,
                "miss_wait_s": wait_s * own.llc_misses_per_s / own.work_per_s,
                "absorbed_stall_s": absorbed_s(user, own),
                "drop_rate": own.drop_rate,
                "p99_s": own.p99_s,
            }
        if limit:
            figures.update(limit.above(own.work_per_s, own.drop_rate), packets_per_s=own.work_per_s)
        workloads.append(WorkloadOutlook(name=user.name, llc_miss=own.llc_miss, **figures))
    return Outlook(
        memory_bytes_per_s=estimate.memory_bytes_per_s,
        high_memory_bytes_per_s=estimate.high_memory_bytes_per_s,
        channel_share=channel_share,
        workloads=tuple(workloads),
    )
