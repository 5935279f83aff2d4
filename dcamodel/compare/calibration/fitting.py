"""Sets of values for a few unknowns, weighed by how well they give the measured runs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dcamodel.base.errors import InputError, shown, unknown
from dcamodel.compare.runs import MeasuredRun, estimates_for
from dcamodel.model.arrays import Array, Index
from dcamodel.model.diagnosis.sets import even_quantiles, resampled, value_at, weighed
from dcamodel.model.diagnosis.unknowns import CONSTANTS, unknowns
from dcamodel.spec.calibration import Calibration, machine_identity
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network

NOISE = 0.02  # what a measured hit rate and the model are each good to, as a standard deviation
AS_GOOD = 4.0  # a rise in the cost of two standard deviations
POOL = "pool_buffers"
_SUCCESSORS = {"retention": "spare", "parked": "spare"}  # of version 1's constants
_SHORT_PACKETS = 64.0  # below about this, a length changes little, so the span is not logarithmic
# The cost of moving an unknown across its whole span is this squared. A queue is pulled just
# enough to stay put where the data is silent. A constant has other measurements behind it.
_QUEUE_PULL, _CONSTANT_PULL = 0.1, 2.0
_REFUSED = 1e12  # the cost of a set that its scenario cannot take
# By the number of unknowns: the likely sets that a round draws near, and how its steps shrink.
_ROUNDS = {0: (0, 0.0), 1: (6, 0.3), 2: (12, 0.5), 3: (40, 0.6), 4: (80, 0.65)}
_FINEST = 2e-3  # of a span; wider than the model's own steps, such as a whole buffer

Rule = tuple[str, int | str]  # a machine key with few values, which is tried rather than searched


class Span(NamedTuple):
    """An unknown's possible values, laid out from 0 to 1."""

    key: str
    workload: str | None  # None for a machine's constant
    least: float
    most: float
    given: float  # the scenario's own value

    @property
    def name(self) -> str:
        return f"{self.workload}.{self.key}" if self.workload else self.key

    @property
    def _small(self) -> float:
        if self.workload:
            return _SHORT_PACKETS
        return min(_SHORT_PACKETS, self.most / 100) if self.most > 1 else 1e3  # a share is linear

    @property
    def given_at(self) -> float:
        least, given, most = np.log(np.add([self.least, self.given, self.most], self._small))
        return float(np.clip((given - least) / (most - least), 0, 1))

    def value(self, at: float) -> float:
        """With no more digits than a fit can support."""
        ends = {0.0: self.least + self._small, 1.0: self.most + self._small}
        value = abs(float(value_at(ends, at)) - self._small)
        return round(value) if self.workload or self.most > 100 else round(value, 3)


def networks(scenario: Scenario) -> list[Network]:
    return [each for each in scenario.workloads if isinstance(each, Network)]


def spans_of(name: str, scenarios: Sequence[Scenario]) -> dict[str, Span]:
    """What can be fitted of the workload of this name in each scenario, or of its only one."""
    found: dict[str, Span] = {}
    for position, candidates in enumerate(map(networks, scenarios)):
        named = [each for each in candidates if each.name == name or len(candidates) == 1]
        if not named:
            raise InputError(f"every run's scenario needs the network workload {shown(name)}")
        for key, prior, *_ in unknowns(named[0]):
            if known := found.get(key):  # the runs' rings may differ
                least, most = min(known.least, prior[0]), max(known.most, prior[1])
                found[key] = known._replace(least=least, most=most)
            elif not position and 1 in prior:
                found[key] = Span(key, name, prior[0], prior[1], _given(named[0], key))
    return found


def _given(flow: Network, key: str) -> float:
    if key == POOL:
        return flow.pool_buffers or max(1, flow.rx_slots)
    lengths: list[float] = [getattr(x, key.removeprefix("queues.")) for x in flow.core_queues()]
    return sum(lengths) / flow.cores


def find_span(name: str, scenarios: Sequence[Scenario]) -> Span:
    """`spare`, `tx`, `queues.tx`, `router.queues.tx` or `pool`."""
    bare = name.removeprefix("machine.")
    if prior := CONSTANTS.get(bare := _SUCCESSORS.get(bare, bare)):
        return Span(bare, None, prior[0], prior[1], getattr(scenarios[0].machine, bare))
    found, known = [], list(CONSTANTS)
    for flow in networks(scenarios[0]):
        for key in spans_of(flow.name, scenarios[:1]):
            known.append(key)
            short = key.removeprefix("queues.").removesuffix("_buffers")
            if name.removeprefix(f"{flow.name}.") in (key, short):
                found.append(spans_of(flow.name, scenarios)[key])
    if not found:
        raise unknown("key to fit", name, dict.fromkeys(known))
    if len(found) > 1:
        raise InputError(f"{name}: write {' or '.join(each.name for each in found)}")
    return found[0]


@dataclass(frozen=True, eq=False)
class Fit:
    """Every set that was drawn. A set is known by its row."""

    runs: Sequence[MeasuredRun]
    spans: Sequence[Span]
    rules: Sequence[Rule]
    at: Array  # [set, span]
    costs: Array  # [set, run]: the sum of the squared misfits, in standard deviations

    def _pulled(self, left_out: int | None = None) -> Array:
        pulls = [_QUEUE_PULL if span.workload else _CONSTANT_PULL for span in self.spans]
        moved = (self.at - [span.given_at for span in self.spans]) * pulls
        costs = self.costs if left_out is None else np.delete(self.costs, left_out, axis=1)
        return np.asarray(costs.sum(1) + (moved**2).sum(1))

    def best(self, left_out: int | None = None) -> int:
        return int(self._pulled(left_out).argmin())

    @property
    def cost(self) -> float:
        return float(self.costs[self.best()].sum())

    @property
    def cost_limit(self) -> float:
        """Up to which a set is as good as the best. A poor best one widens it."""
        spare = sum(len(run.fitted_metrics) for run in self.runs) - len(self.spans)
        return self.cost + AS_GOOD * max(1.0, self.cost / max(1, spare))

    @property
    def ends(self) -> Index:
        """[span, end]: the sets with that unknown as low and as high as the data allows."""
        good = np.flatnonzero(self.costs.sum(1) <= self.cost_limit)
        return np.transpose([good[self.at[good].argmin(0)], good[self.at[good].argmax(0)]])

    def values(self, row: int | None = None) -> dict[Span, float]:
        """Of the best set, unless another is named."""
        at = self.at[self.best() if row is None else row]
        return {span: span.value(each) for span, each in zip(self.spans, at, strict=True)}

    def calibration(self, row: int | None = None) -> Calibration:
        constants: dict[str, Any] = dict(self.rules)
        workloads: dict[str, dict[str, float]] = {}
        for span, value in self.values(row).items():
            table = workloads.setdefault(span.workload, {}) if span.workload else constants
            table[span.key] = value
        machine = machine_identity(self.runs[0].scenario.machine)
        return Calibration(machine=machine, constants=constants, workloads=workloads)

    def with_sets(self, at: Array) -> "Fit":
        """These as well. They are solved together, and one that a scenario refuses never fits."""
        drawn, scenarios = replace(self, at=at), {}
        for row in range(len(at)):
            calibration = drawn.calibration(row)
            for column, run in enumerate(self.runs):
                with suppress(InputError):
                    scenarios[row, column] = calibration.apply(run.scenario)
        runs = [self.runs[column] for _, column in scenarios]
        estimates = estimates_for(runs, list(scenarios.values()))
        costs = np.full((len(at), len(self.runs)), _REFUSED)
        for cell, run, own in zip(scenarios, runs, estimates, strict=True):
            costs[cell] = sum((gap / NOISE) ** 2 for gap in run.gaps(own).values())
        return replace(self, at=np.vstack([self.at, at]), costs=np.vstack([self.costs, costs]))

    def drawn_near(self, count: int, step: float) -> Array:
        """Near the likely sets, the ends, and the best with each run left out and with none."""
        size, runs = len(self.spans), len(self.runs)
        weights = weighed(np.zeros(()), -self._pulled() / 2, count // 2, least_say=1e-4)
        likely = self.at[resampled(weights, [np.arange(len(weights))], count)]
        best = {self.best(), *(self.best(run) for run in range(runs) if runs > 2)}
        edges = self.at[np.repeat([*self.ends.ravel(), *sorted(best), self.best()], 2)]
        starts = np.vstack([likely, edges])
        even = even_quantiles(len(starts), size + 2, skip=len(self.at))
        # Unknowns that make up for each other fit along a valley, and likely sets show its way.
        partners = likely[(even[:, 0] * len(likely)).astype(int)]
        along = (starts - partners) * (2 * even[:, 1:2] - 0.7)  # more often away than towards
        along[::2] = 0  # the others only step aside
        near = np.clip(starts + along + step * (2 * even[:, 2:] - 1), 0, 1)
        # One that has no effect may go a long way, so each end is also pushed outwards alone.
        ends, alone = self.at[self.ends], np.eye(size)[:, None]
        pushed = [ends + share * alone * ([[0], [1]] - ends) for share in (1, even[0, 0])]
        return np.vstack([near, np.reshape(pushed, (-1, size))])


def fitted(runs: Sequence[MeasuredRun], spans: Sequence[Span], rules: Sequence[Rule] = ()) -> Fit:
    """Hit rates level off at 0 and 1, so the first sets lie all along the spans."""
    size = len(spans)
    count, narrowing = _ROUNDS[min(size, max(_ROUNDS))]
    first = np.vstack([[span.given_at for span in spans], even_quantiles(4 * count, size)])
    fit = Fit(runs, spans, rules, np.empty((0, size)), np.empty((0, len(runs)))).with_sets(first)
    step = len(first) ** (-1 / size) if size else 0.0
    while step > _FINEST:
        fit, step = fit.with_sets(fit.drawn_near(count, step)), step * narrowing
    return fit
