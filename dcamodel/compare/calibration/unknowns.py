"""The keys that can be fitted, each laid along a line from 0 to 1 for the search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dcamodel.base.errors import InputError, shown, unknown
from dcamodel.spec.keys import QUEUES as QUEUE_KEYS
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network

CONSTANTS = {
    "spare": (0.0, 8.0),
    "evenness": (0.0, 1.0),
    "scatter": (0.0, 8.0),
    "fragility": (0.0, 5000.0),
    "churn_packets": (10.0, 10_000.0),
}
USUAL_CONSTANTS = ("spare", "evenness")  # the others show only in some workloads
_SUCCESSORS = {"retention": "spare", "parked": "spare"}  # of version 1's constants
QUEUES = tuple(f"queues.{name}" for name in QUEUE_KEYS)
POOL = "pool_buffers"
_LONGEST_QUEUE = 16_384.0
_LARGEST_POOL = 2.0**20
_SHORT_PACKETS = 64.0  # below about this, a length changes little, so the line is not logarithmic


class Rule(NamedTuple):
    """A machine key with few values, which is tried in turn rather than searched."""

    key: str
    value: int | str


def other_rules(scenario: Scenario) -> list[Rule]:
    """Where shared lines go, as the measured generations differ in it."""
    machine = scenario.machine
    if machine.inclusive:
        return []
    rules = [Rule("shared_ways", ways) for ways in (2, 4) if ways <= machine.llc_ways]
    if any(workload.access == "read" for workload in scenario.workloads):
        rules += [Rule("cpu_read_moves_to", place) for place in ("shared", "l2")]
    return [rule for rule in rules if getattr(machine, rule.key) != rule.value]


@dataclass(frozen=True)
class Unknown:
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
        return min(_SHORT_PACKETS, self.most / 100) if self.workload is None else _SHORT_PACKETS

    def _stretch(self, value: float) -> float:
        return value if self.most <= 1 else math.log(value + self._small)

    def position(self, value: float) -> float:
        least, most = self._stretch(self.least), self._stretch(self.most)
        return min(1.0, max(0.0, (self._stretch(value) - least) / (most - least)))

    def value(self, position: float) -> float:
        least, most = self._stretch(self.least), self._stretch(self.most)
        stretched = least + position * (most - least)
        value = stretched if self.most <= 1 else math.exp(stretched) - self._small
        value = min(self.most, max(self.least, float(value)))
        return round(value) if self.key == POOL else value

    def rounded(self, position: float) -> float:
        """The value, with no more digits than a fit can support."""
        value = self.value(position)
        return round(value, 3) if self._small < 1 else round(value)


def networks(scenario: Scenario) -> list[Network]:
    return [each for each in scenario.workloads if isinstance(each, Network)]


def fittable_keys(workload: Network) -> list[str]:
    """The keys that this workload's mode gives a meaning to."""
    lacking = {
        "forward": [],
        "receive": ["queues.tx"],
        "transmit": ["queues.rx", "queues.software"],
    }[workload.mode]
    if workload.service:  # which predicts the RX queue
        lacking.append("queues.rx")
    return [key for key in (*QUEUES, POOL) if key not in lacking]


def is_sampled(workload: Network, key: str) -> bool:
    """A length for each core comes from sampling, so it is fitted only on request."""
    return isinstance(getattr(workload.queues, key.removeprefix("queues."), None), tuple)


def workload_unknown(key: str, workloads: Sequence[Network]) -> Unknown:
    """`workloads` is the same workload in each run. Their rings may differ."""
    first, cores = workloads[0], workloads[0].core_queues()
    if key == POOL:
        least = max(1, min(workload.rx_slots for workload in workloads))
        most = max(_LARGEST_POOL, 2 * least)
        return Unknown(key, first.name, least, most, first.pool_buffers or least)
    most = max(each.rx_slots for each in workloads) if key == "queues.rx" else _LONGEST_QUEUE
    given = sum(getattr(core, key.removeprefix("queues.")) for core in cores) / len(cores)
    return Unknown(key, first.name, 0.0, most, given)


def constant_unknown(key: str, scenario: Scenario) -> Unknown:
    return Unknown(key, None, *CONSTANTS[key], getattr(scenario.machine, key))


def across_runs(name: str, scenarios: Sequence[Scenario]) -> list[Network]:
    """The workload of this name in each scenario, or a scenario's only one."""
    found = []
    for candidates in map(networks, scenarios):
        named = [each for each in candidates if each.name == name or len(candidates) == 1]
        if not named:
            raise InputError(f"every run's scenario needs the network workload {shown(name)}")
        found.append(named[0])
    return found


def find_unknown(name: str, scenarios: Sequence[Scenario]) -> Unknown:
    """`spare`, `tx`, `queues.tx`, `router.queues.tx` or `pool`."""
    bare = name.removeprefix("machine.")
    if (bare := _SUCCESSORS.get(bare, bare)) in CONSTANTS:
        return constant_unknown(bare, scenarios[0])
    found, known = [], list(CONSTANTS)
    for workload in networks(scenarios[0]):
        for key in fittable_keys(workload):
            spellings = (key, key.removeprefix("queues.").removesuffix("_buffers"))
            known.append(key)
            if name.removeprefix(f"{workload.name}.") in spellings:
                found.append(workload_unknown(key, across_runs(workload.name, scenarios)))
    if not found:
        raise unknown("key to fit", name, dict.fromkeys(known))
    if len(found) > 1:
        raise InputError(f"{name}: write {' or '.join(each.name for each in found)}")
    return found[0]
