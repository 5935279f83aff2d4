"""What a host is judged by: loss, then latency, then traffic. And what counts as noise."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dcamodel.base import units
from dcamodel.base.errors import InputError, unknown
from dcamodel.compare.runs import IDLE_BYTES_PER_S
from dcamodel.model.arrays import Array
from dcamodel.model.diagnosis.belief import infer
from dcamodel.model.results.estimates import estimate_all
from dcamodel.spec import keys
from dcamodel.spec.observed import NO_LOSS, Measured
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Memory, Network, Workload

LOSS, LATENCY, TRAFFIC = range(3)
MEMORY = "memory_bytes_per_s"
SAME_LOAD = 0.05  # loads within this share of each other can be compared

Figures = Mapping[str, float]  # by a measurement's key. Rates are in packets, or a disk's bytes


class Outcome(NamedTuple):
    """One figure. Its noise is a `share` of its value, between a `floor` and a `cap`."""

    title: str
    rank: int
    predicted_as: str | None
    text: Callable[[float], str] | None  # None for a rate, whose unit is the workload's
    share: float
    floor: float
    cap: float = math.inf
    more_is_better: bool = False

    def steps(self, value: Any) -> Array:
        """The value on a scale whose unit is the noise, and on which higher is better."""
        start, end = self.floor / self.share, self.cap / self.share
        steps = (
            np.minimum(value, start) / self.floor
            + np.log(np.clip(value, start, end) / start) / self.share
            + np.maximum(np.subtract(value, end), 0) / self.cap
        )
        return np.asarray(steps if self.more_is_better else -steps)

    def shown(self, value: float | None, user: Workload) -> str:
        rate = units.format_packets_per_s if isinstance(user, Network) else units.format_bytes_per_s
        return "-" if value is None else (self.text or rate)(value)


def _hit_rate(title: str) -> Outcome:
    return Outcome(title, TRAFFIC, None, units.format_percent, 1, 0.03, 0.03, more_is_better=True)


# The noise is judged. Published repeats scatter by about 1% in throughput, and far more in loss.
OUTCOMES = {
    "drop_rate": Outcome("loss", LOSS, "drop_rate", units.format_loss, 0.25, NO_LOSS, 0.0075),
    "loss_free": Outcome(
        "loss-free rate", LOSS, "no_drop_packets_per_s", None, 0.02, 1, more_is_better=True
    ),
    "throughput": Outcome(
        "throughput", LOSS, "max_packets_per_s", None, 0.02, 1, more_is_better=True
    ),
    "p99": Outcome("p99 latency", LATENCY, "p99_s", units.format_seconds, 0.15, 1e-6),
    "latency": Outcome("mean latency", LATENCY, "latency_s", units.format_seconds, 0.1, 1e-6),
    MEMORY: Outcome(
        "memory traffic", TRAFFIC, MEMORY, units.format_bytes_per_s, 0.1, IDLE_BYTES_PER_S
    ),
    "pcie_write_hit": _hit_rate("PCIe write hit"),
    "pcie_read_hit": _hit_rate("PCIe read hit"),
}


def figures_of(measured: Measured, user: Workload) -> dict[str, float]:
    """The figures that were read, as plain numbers."""
    found = {}
    for name, key in keys.MEASURED.items():
        if isinstance(value := getattr(measured, key.field), units.NetworkRate):
            if isinstance(user, Network):
                value = value.packets_per_s(user.mean_packet_bytes)
            else:
                value = value.value * (
                    getattr(user, "block_bytes", 1) if value.unit == "pps" else 1 / 8
                )
        if value is not None:
            found[name] = float(value)
    return found


def differences(before: Figures, after: Figures) -> dict[str, int]:
    """For each figure that both have, in order: 1 if better, -1 if worse, 0 within the noise."""
    gains = {
        name: float(outcome.steps(after[name]) - outcome.steps(before[name]))
        for name, outcome in OUTCOMES.items()
        if name in before and name in after
    }
    return {name: (gain > 1) - (gain < -1) for name, gain in gains.items()}


def deciding(signs: Mapping[str, int]) -> str | None:
    return next((name for name, sign in signs.items() if sign), None)


def offered(user: Workload) -> float:
    return user.packets_per_s if isinstance(user, Network) else user.bytes_per_s


def has_sets(user: Workload) -> bool:
    """The unknowns are those of a core that serves an RX ring."""
    return isinstance(user, Network) and user.rx_slots > 0


def is_same_load(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=SAME_LOAD)


def measured_workload(scenario: Scenario, name: str | None) -> int:
    """Whose figures a measurement has: the one named, or the one observed, or the busiest."""
    users = scenario.workloads
    named = {each.name: index for index, each in enumerate(users) if not isinstance(each, Memory)}
    if not named:
        raise InputError("needs a network or storage workload, whose outcome can be measured")
    if name is not None and name not in named:
        raise unknown("network or storage workload", name, named)

    def claim(index: int) -> tuple[bool, bool, float]:
        user = users[index]
        return bool(getattr(user, "observed", None)), user.priority == "high", user.bytes_per_s

    return max(named.values(), key=claim) if name is None else named[name]


def forecast(
    scenario: Scenario,
    index: int,
    trials: Iterable[tuple[Scenario, Measured]],
    settings: Sequence[Scenario],
) -> dict[str, Array]:
    """Each figure that the model can tell, as [set of unknowns, setting], given the trials."""
    if not has_sets(scenario.workloads[index]):
        return {MEMORY: np.array([[each.memory_bytes_per_s for each in estimate_all(settings)]])}
    figures = infer(scenario, index, tuple(trials)).forecast(settings)
    named = ((name, outcome.predicted_as) for name, outcome in OUTCOMES.items())
    return {name: getattr(figures, field) for name, field in named if field}
