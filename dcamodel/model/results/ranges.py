"""From counts to metrics, with the range around each estimate."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dcamodel.base.units import LINE_BYTES
from dcamodel.model.arrays import Array, ratio
from dcamodel.model.batch import Batch
from dcamodel.model.counts import RATES, TRAFFIC
from dcamodel.model.diagnosis.assumptions import evicted_share
from dcamodel.model.lanes import Lanes
from dcamodel.model.results.evidence import has_large_table, typical_error
from dcamodel.model.tally import Tally
from dcamodel.spec.workload.stacks import stack_pools

# In typical errors. New experiments err more than left-out ones, and mostly by leaking more.
_RATE_MARGINS = 1.5, 2.1  # towards fewer misses, and more
_TRAFFIC_MARGINS = 1.15, 2.4
# Of a typical error, where nothing or everything misses.
_LEAST_RATE_SPREAD, _LEAST_TRAFFIC_SPREAD = 0.18, 0.1
_FULL_LEAK = 0.25  # of the data rate; above it, traffic's error no longer grows with the leak
_ASSUMED = 0.75  # of the way to the longest waits, which few hosts have all the time
_PER_PACKET = ("premature", "consumed")
# A driver's own lines count in these rates, but do not make one occur.
_DEVICE_EVENTS = {
    "pcie_write_hit": "device_write",
    "pcie_any_write_hit": "device_write",
    "pcie_read_hit": "device_read",
}


def rate_spread(share: Array) -> Array:
    """How an error depends on the estimate: it is largest halfway."""
    return _LEAST_RATE_SPREAD + (1 - _LEAST_RATE_SPREAD) * 2 * np.sqrt(np.abs(share * (1 - share)))


def traffic_spread(leak: Array) -> Array:
    """In units of the data rate, for a leak of this many times that rate."""
    rising = np.sqrt(np.minimum(1.0, leak / _FULL_LEAK))
    return (_LEAST_TRAFFIC_SPREAD + (1 - _LEAST_TRAFFIC_SPREAD) * rising) * np.maximum(1.0, leak)


class Ranged:
    """A batch's metrics. Each is (estimate, low, high, lru, bip), and NaN if it does not occur."""

    def __init__(self, batch: Batch, given: Lanes, others: Sequence[Tally] = ()) -> None:
        """`given` has the inputs that were left open; `others` are as plausible as the estimate."""
        self.batch, self.given, self.others = batch, given, others
        self.central = batch.tallies.get("estimate") or next(iter(batch.tallies.values()))
        self._counts: dict[str, Array] = {}

    @cached_property
    def _errors(self) -> Array:
        lanes = self.batch.lanes
        errors = np.empty((2, len(lanes.first.workloads), lanes.count))
        for index, workload in enumerate(lanes.scenario.workloads):
            confined = lanes.scenario.cat_mask(workload) != lanes.first.machine.full_mask
            large = has_large_table(lanes.scenario.machine, workload)
            kinds = np.broadcast_to(2 * confined + large, lanes.count)
            for kind in set(kinds.tolist()):
                error = typical_error(lanes.first, index, kind >= 2, bool(kind % 2))
                errors[:, index, kinds == kind] = np.array([error[:2]]).T
        return errors

    def evicted(self, index: int, known: str = "") -> Array:
        """The share of a workload's hits that the inputs left open, but this one, put in doubt."""
        scenario, tally = self.given.scenario, self.central
        write_miss = ratio(tally.of("writes") - tally.of("write_hits"), tally.of("writes"))[index]
        return evicted_share(scenario.machine, scenario.workloads[index], write_miss, known)

    @cached_property
    def _at_stake(self) -> dict[str, Array]:
        """How far each count would move if data waited as long as the open inputs allow."""
        of, everyone = self.central.of, range(len(self.given.first.workloads))
        evicted = _ASSUMED * np.array([self.evicted(index) for index in everyone])
        data = np.maximum(of("writes"), of("reads"))
        hits = ("full_write_hits", "write_hits", "read_hits", "first_touch_hits")
        return {name: -evicted * of(name) for name in hits} | {
            "llc_misses": evicted * of("first_touch_hits"),
            "fetched": evicted * (of("first_touch_hits") + of("read_hits")),
            "written": evicted * np.maximum(0.0, data - of("written")),
            "premature": evicted * np.maximum(0.0, of("writes") - of("premature")),
        }

    def _without_residents(self, count: str) -> Array | float:
        """How far a count would move if something had since evicted what start-up left."""
        writes, reads = (self.central.of(f"resident_{kind}") for kind in ("writes", "reads"))
        moved = {"written": writes, "consumed": writes, "fetched": reads, "read_hits": -reads}
        return -writes if count.endswith("write_hits") else moved.get(count, 0.0)

    def _shifts(self, name: str) -> Array:
        """From the estimate's count, under each other plausible input."""
        count, out_of = RATES.get(name, (TRAFFIC.get(name, name), None))
        own, shifts = self.central.of(count), [self._at_stake.get(count, 0.0)]
        shifts.append(self._without_residents(count))
        for other in self.others:
            scale = ratio(self.central.of(out_of), other.of(out_of)) if out_of else 1.0
            shifts.append(other.of(count) * scale - own)
        return np.array(np.broadcast_arrays(0 * own, *shifts))

    @cached_property
    def _events(self) -> list[set[str]]:
        return [
            {step.event for pool in stack_pools(each, each.queues_of(0)) for step in pool.steps}
            for each in self.batch.lanes.first.workloads
        ]

    def counts(self, name: str) -> Array:
        """By workload: the estimated count, its low and its high."""
        if name not in self._counts:
            self._counts[name] = self._with_range(name)
        return self._counts[name]

    def _with_range(self, name: str) -> Array:
        tally, (rate_error, traffic_error) = self.central, self._errors
        if name in RATES:
            counted, out_of = (tally.of(count) for count in RATES[name])
            counted, most = np.clip(counted, 0, out_of), out_of
            margin = rate_error * rate_spread(ratio(counted, out_of)) * out_of
        else:
            counted = tally.of(TRAFFIC.get(name, name))
            most = self._within_limits(counted)
            # A device's data, or what the cores ask of the LLC if that is more.
            data = np.max([tally.of(count) for count in ("writes", "reads", "l2_misses")], axis=0)
            margin = traffic_error * traffic_spread(ratio(counted, data)) * data
        margins = _RATE_MARGINS if name in RATES else _TRAFFIC_MARGINS
        down, up = reversed(margins) if name.endswith("hit") else margins
        shifts = self._shifts(name)  # which are independent of the model's own error
        low = np.maximum(0.0, counted - np.hypot(down * margin, shifts.min(0)))
        high = np.minimum(most, counted + np.hypot(up * margin, shifts.max(0)))
        return np.array([counted, low, high])

    def _within_limits(self, lines_per_s: Array) -> Array:
        """The most that this part of each workload's traffic can be under its bandwidth limit."""
        most, traffic = np.full(lines_per_s.shape, np.inf), self.central.memory_bytes_per_s
        for index, workload in enumerate(self.batch.lanes.scenario.workloads):
            if (limit := getattr(workload, "bandwidth_limit", None)) is not None:
                room = np.maximum(1.0, limit / np.maximum(1.0, traffic[index]))
                most[index] = np.maximum(1 / LINE_BYTES, lines_per_s[index]) * room
        return most

    def metric(self, name: str, workloads: slice | list[int] = slice(None)) -> Array:
        """For these workloads together. A bound that was not solved is the estimate."""
        bounds = [self.batch.tallies.get(policy, self.central) for policy in ("lru", "bip")]
        ranged = self.counts(name)[:, workloads].sum(1)
        if name not in RATES:
            counts = [tally.of(TRAFFIC.get(name, name))[workloads].sum(0) for tally in bounds]
            return np.vstack([ranged, counts]) * (1 if name in _PER_PACKET else LINE_BYTES)
        out_of = self.central.of(RATES[name][1])[workloads].sum(0)
        if name in _DEVICE_EVENTS:
            occurs = np.array([_DEVICE_EVENTS[name] in own for own in self._events])
            out_of *= occurs[workloads].any()
        ideal = [ratio(*(t.of(count)[workloads].sum(0) for count in RATES[name])) for t in bounds]
        rates = np.minimum(1.0, np.vstack([ratio(ranged, out_of), ideal]))
        if name == "llc_miss":  # a bound's L2 may miss where the estimate's does not
            out_of = out_of + sum(t.of("l2_misses")[workloads].sum(0) for t in bounds)
        return np.where(out_of > 0, rates, np.nan)
