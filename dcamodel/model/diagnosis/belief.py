"""What a workload's readings imply: a diagnosis, and sets of values that fit them all."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from dcamodel.base.errors import InputError
from dcamodel.model.arrays import Array, Index
from dcamodel.model.diagnosis import fitting
from dcamodel.model.diagnosis.fitting import CAUSES, Aim
from dcamodel.model.diagnosis.forecast import (
    Backlog,
    Forecast,
    Host,
    along,
    carrying,
    solve_backlog,
)
from dcamodel.model.diagnosis.sets import ENDS, resampled, weighed
from dcamodel.model.diagnosis.unknowns import Sets, usable
from dcamodel.model.lanes import Lanes, batches
from dcamodel.model.queues import LOSS_FREE
from dcamodel.model.results.types import QueueState
from dcamodel.spec.observed import NO_LOSS, Measured
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, Service
from dcamodel.spec.workload.pace import sender_burst_packets

SETS = 64
SATURATED = 0.97  # a core's load
_TIME_TO_SPARE = 0.9
_OWN_SLACK, _TRIAL_SLACK = 0.003, 0.025  # the model's error where it was fitted, and elsewhere
_RULED_OUT = 100.0  # in log-likelihood
_FEWEST_SETS, _LEAST_SAY = 6, 0.15  # trials that hardly any set explains leave some doubt
_AGREED = 0.9  # of the sets
_LANES_AT_ONCE = 128
_TX_ENDS = ENDS | {"long": 0.99}  # a TX queue that stands at all tends to fill

End = Literal["short", "long"]
Trial = tuple[Scenario, Measured]


@dataclass(frozen=True, eq=False)
class Belief:
    """Sets of equal weight, for one workload."""

    seen: Network  # with the settings of the main reading
    figures: Measured
    aim: Aim
    sets: Sets
    causes: Index  # of each set, in CAUSES
    explained: bool = True  # whether they give the main reading

    @property
    def chances(self) -> dict[str, float]:
        return {cause: float(np.mean(self.causes == n)) for n, cause in enumerate(CAUSES)}

    @property
    def diagnosis(self) -> str:
        """healthy, pauses, overload or unknown."""
        aim, chances, rate = self.aim, self.chances, self.seen.packets_per_s
        if self.figures.throughput:
            return "overload"
        if self.figures.drop_rate is not None and self.figures.drop_rate < NO_LOSS:
            return "healthy"
        if aim.name == "loss_free" and aim.offered_per_s > fitting.AT_LINE_RATE * rate:
            return "healthy"
        if aim.name:
            return "overload" if chances["overload"] > chances["pauses"] else "pauses"
        return next(
            (each for each in ("healthy", "overload") if chances[each] > _AGREED), "unknown"
        )

    @property
    def _leading(self) -> Index:
        """The sets that bear the diagnosis out, or else all."""
        cause = self.diagnosis
        is_short = self.chances["pauses"] > 0.5 or self.seen.rx_slots < sender_burst_packets(
            self.seen
        )
        if self.aim.name == "throughput" and is_short:
            cause = "pauses"  # flat out, but on a ring too short to be refilled in time
        own = np.flatnonzero(np.array(CAUSES)[self.causes] == cause)
        return own if len(own) else np.arange(SETS)

    def typical(self, values: Array) -> Array:
        """The median over the sets of the diagnosis. A mean would follow the few that tip over."""
        ranked = np.sort(values[self._leading], axis=0)
        return np.asarray(ranked[(len(ranked) - 1) // 2] + ranked[len(ranked) // 2]) / 2

    @property
    def is_timed(self) -> bool:
        return bool(self.figures.latency_s or self.figures.p99_s)

    @property
    def knows_cost(self) -> bool:
        """A host that keeps up may be nearly idle or nearly full, unless a reading says which."""
        limited = self.diagnosis == "overload" or bool(self.figures.loss_free)
        return limited or self.figures.busy is not None or bool(self.seen.service)

    def knows_loss(self, flow: Network, found: Forecast) -> Array:
        """No loss proves nothing about a ring that holds less time, unless the sets agree."""
        held_s, then_s = (
            each.rx_slots * each.cores / each.packets_per_s for each in (flow, self.seen)
        )
        split = np.abs(np.mean(found.drop_rate > LOSS_FREE, axis=0) - 0.5) < _AGREED - 0.5
        unproven = (self.diagnosis == "healthy") & (held_s < then_s) & split
        return np.asarray((self.diagnosis != "unknown") & ~unproven)

    def service(self) -> Service:
        """That of the most typical set, among those that a service can describe."""
        sets = self.sets.take(self._leading)
        logs = np.log(np.hstack([sets.cost_s, sets.pause_s, sets.miss_overlap, sets.burst]))
        oddness = np.abs(logs - np.median(logs, axis=0)).sum(1)
        best = np.lexsort([oddness, sets.hot[:, 0] < 1])[0]
        own: Any = Sets(*(values[best].item() for values in sets))
        return dataclasses.replace(
            self.seen.service or Service(cost_s=0.0),
            cost_s=own.cost_s,
            miss_overlap=own.miss_overlap,
            arrivals="bursts" if round(own.burst) > 1 else "poisson",
            burst=round(own.burst),
            stall_s=own.pause_s,
            stall_every_s=max(own.pause_every_s, 1.1 * own.pause_s),
        )

    def over(self, lanes: Lanes, index: int, backlog: Backlog) -> Forecast:
        """[set, lane]."""
        flat_out = self.aim.name == "throughput"
        demand = self.aim.offered_per_s / self.seen.packets_per_s if flat_out else 1.0
        parts = []
        for part in np.array_split(np.arange(lanes.count), -(-lanes.count // _LANES_AT_ONCE)):
            some: Any = lanes.take(part).scenario
            lengths = {path: rows[:, part] for path, rows in backlog.lengths.items()}
            own = Backlog(lengths, *(rows[:, part] for rows in backlog[1:]))
            host = Host(some.machine, some.workloads[index], self.seen, self.sets)
            parts.append(np.broadcast_arrays(*host.forecast(own, demand)))
        return Forecast(*np.concatenate(parts, axis=-1))

    def of(self, lanes: Lanes, index: int) -> "Inferred":
        backlog = _backlog(self.seen, self.aim, lanes, index)
        return Inferred(self, index, backlog, self.over(lanes, index, backlog))

    def forecast(self, settings: Sequence[Scenario]) -> Forecast:
        """[set, setting]. Settings that differ only in their numbers are solved together."""
        found = np.empty((len(Forecast._fields), len(self.causes), len(settings)))
        for positions, lanes in batches(settings):
            index, _ = lanes.first.network(self.seen.name)
            found[..., positions] = self.of(lanes, index).forecast
        return Forecast(*found)


class Inferred(NamedTuple):
    """A belief, applied to one workload of a batch."""

    belief: Belief
    workload: int
    backlog: Backlog
    forecast: Forecast

    def typical(self, lanes: Lanes, end: End | None = None) -> Lanes:
        """With the rate and the queues that it implies, or with a short or long backlog."""
        position = self.belief.typical(self.forecast.position)
        if end:
            ends = ENDS if (self.workload, "queues.tx") not in self.backlog.lengths else _TX_ENDS
            position = np.sort(self.forecast.position, axis=0)[int(ends[end] * SETS)]
        lengths = {path: along(rows, position) for path, rows in self.backlog.lengths.items()}
        carried = self.belief.typical(self.forecast.packets_per_s)
        if self.belief.diagnosis == "unknown":  # no loss is claimed
            carried = 0 * carried + lanes.scenario.workloads[self.workload].work_per_s
        return carrying(lanes, self.workload, carried, lengths)


def infer(scenario: Scenario, index: int = 0, trials: Sequence[Trial] = ()) -> Belief:
    """From a workload's `observed`, and from measurements of other settings. None is needed."""
    flow = scenario.workloads[index]
    if not isinstance(flow, Network) or flow.mode == "transmit":
        raise InputError(f"{flow.name} has no RX ring, so there is nothing to diagnose")
    looks = [(_at_its_rate(each, flow.name, figures), figures) for each, figures in trials]
    if seen := usable(flow):
        assert seen.under
        looks.insert(0, (seen.under, dataclasses.replace(seen, under=None)))
    return _infer(flow.name, *(looks or [(scenario.unobserved(), Measured())]))


def _at_its_rate(setting: Scenario, name: str, figures: Measured) -> Scenario:
    index, flow = setting.network(name)
    workloads = list(setting.workloads)
    workloads[index] = dataclasses.replace(flow, rate=figures.rate or flow.rate)
    return Scenario(setting.machine, tuple(workloads)).unobserved()


@lru_cache(maxsize=128)
def _infer(name: str, main: Trial, *trials: Trial) -> Belief:
    scenario, figures = main
    index, flow = scenario.network(name)
    aim, lanes = fitting.aim_of(flow, figures), Lanes.single(scenario)
    backlog = _backlog(flow, aim, lanes, index)
    sets, weights, causes = fitting.Draws(scenario.machine, flow, aim).fitted(backlog)
    found = Belief(flow, figures, aim, sets, causes).over(lanes, index, backlog)
    sets, fit = fitting.with_outside(sets, found, figures)
    timeless = dataclasses.replace(figures, latency_s=None, p99_s=None)
    fit += np.log(weights) + fitting.agreement(flow, found, timeless, _OWN_SLACK)
    fit -= _RULED_OUT * ~(met := aim.is_met(found))
    if flow.service:
        fit += fitting.agreement_with_service(sets, flow.service)
    if not aim.levers:
        causes = _causes_of(found)
    elif aim.name == "drop_rate":  # a core with time to spare loses packets only to bursts
        spare = (causes == CAUSES.index("overload")) & (found.busy < SATURATED)
        causes = np.where(spare, CAUSES.index("pauses"), causes)
    evidence = _of_trials(Belief(flow, figures, aim, sets, causes), trials) if trials else 0.0
    foremost = sets.reach if fitting.is_windowed(flow, aim) else sets.pause_s
    chosen = resampled(weighed(fit, evidence, _FEWEST_SETS, _LEAST_SAY), [foremost, causes], SETS)
    return Belief(flow, figures, aim, sets.take(chosen), causes[chosen, 0], bool(met.any()))


def _backlog(seen: Network, aim: Aim, lanes: Lanes, index: int) -> Backlog:
    most = aim.carried_per_s / seen.cores if aim.lost > 0.01 else math.inf
    return solve_backlog(lanes, index, fitting.is_windowed(seen, aim), most)


def _causes_of(found: Forecast) -> Index:
    """Where no lever says what loses the packets."""
    capped = found.packets_per_s > 0.999 * found.max_packets_per_s
    signs = [found.drop_rate < NO_LOSS, found.busy > SATURATED, capped]
    named = [CAUSES.index(each) for each in ("healthy", "overload", "link")]
    return np.select(signs, named, CAUSES.index("pauses"))


def _of_trials(belief: Belief, trials: Sequence[Trial]) -> Array:
    """Each set's log-likelihood."""
    found = belief.forecast([setting for setting, _ in trials])
    fits = []
    for n, (setting, figures) in enumerate(trials):
        flow, own = setting.network(belief.seen.name)[1], Forecast(*(x[:, [n]] for x in found))
        fits.append(fitting.agreement(flow, own, figures, _TRIAL_SLACK))
    return np.sum(fits, axis=0)


def diagnosis_of(scenario: Scenario, index: int, state: QueueState | None) -> str:
    """That of the readings at their own settings, and else of the workload's predicted queue."""
    if usable(scenario.workloads[index]):
        seen = infer(scenario, index).diagnosis
        if scenario.figures_seen(index) or seen == "unknown":
            return seen
    if not state:
        return "unknown"
    if state.utilisation > SATURATED and (state.drop_rate >= NO_LOSS or state.utilisation > 1):
        return "overload"
    return "healthy" if state.drop_rate < NO_LOSS else "pauses"


def is_held_back(diagnosis: str, state: QueueState | None) -> bool:
    """Whether a host that can carry no more is limited before its cores, which have time left."""
    return diagnosis == "overload" and state is not None and state.utilisation < _TIME_TO_SPARE


def overall(diagnoses: Iterable[str]) -> str:
    """The gravest of several workloads'."""
    return min(diagnoses, key=("overload", "pauses", "unknown", "healthy").index, default="unknown")


def with_inferred(scenario: Scenario) -> Scenario:
    """With a service in place of each `observed`, for what cannot work with sets.

    A TCP sender that has slowed down leaves the ring short, so it gets a socket backlog instead.
    """
    workloads = list(scenario.unobserved().workloads)
    for index, flow in enumerate(workloads):
        if not isinstance(flow, Network) or not usable(scenario.workloads[index]):
            continue
        belief = infer(scenario, index)
        if not fitting.is_windowed(belief.seen, belief.aim):
            queues = dataclasses.replace(flow.queues, rx=None)
            workloads[index] = dataclasses.replace(flow, service=belief.service(), queues=queues)
        else:
            inferred = belief.of(Lanes.single(scenario), index)
            lanes = inferred.typical(Lanes.single(Scenario(scenario.machine, tuple(workloads))))
            workloads[index] = lanes.first.workloads[index]
    return Scenario(scenario.machine, tuple(workloads))
