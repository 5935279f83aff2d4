"""A batch from end to end: what the readings imply, the solve, the range, and loss and latency."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, get_args

import numpy as np

from dcamodel.model.arrays import Array
from dcamodel.model.batch import solve
from dcamodel.model.diagnosis.belief import End, Inferred, infer
from dcamodel.model.diagnosis.forecast import Forecast
from dcamodel.model.diagnosis.unknowns import usable
from dcamodel.model.fixed_point import USUAL, Effort
from dcamodel.model.lanes import Lanes
from dcamodel.model.results.ranges import Ranged


@dataclass(frozen=True)
class Assessment:
    lanes: Lanes  # as they were given
    ranged: Ranged
    inferred: dict[int, Inferred]

    def states(self, index: int) -> list[dict[str, Array]]:
        """The fields of each QueueState, the worse last. None without a service or readings."""
        batch = self.ranged.batch
        if found := self.inferred.get(index):
            typical = Forecast(*map(found.belief.typical, found.forecast))
            names = ("rx_packets", "packets_per_s", "drop_rate", "service_s", "latency_s", "p99_s")
            state = {name: getattr(typical, name) for name in names} | {
                "utilisation": typical.busy,
                "memory_bytes_per_s": self.ranged.central.memory_bytes_per_s[index],
            }
            return [state]
        if not getattr(self.lanes.first.workloads[index], "service", None):
            return []
        return [batch.queue_figures(index, rest) for rest in batch.rests]

    def outcome(self, index: int) -> dict[str, Array]:
        """`drop_rate` and `p99_s`; NaN where nothing lets them be known."""
        unknown = np.full(self.lanes.count, np.nan)
        state = next(reversed(self.states(index)), {})
        drops, p99_s = state.get("drop_rate", unknown), state.get("p99_s", unknown)
        flow: Any = self.lanes.scenario.workloads[index]
        if found := self.inferred.get(index):
            drops = np.where(found.belief.knows_loss(flow, found.forecast), drops, unknown)
            p99_s = (
                p99_s if found.belief.is_timed or found.belief.diagnosis != "unknown" else unknown
            )
        if getattr(flow, "mode", "transmit") != "transmit":  # it loses at least this
            beyond_link = 1 - flow.link_per_s / flow.packets_per_s
            drops = np.where(np.isnan(drops) & (beyond_link > 0), beyond_link, drops)
        return {"drop_rate": drops, "p99_s": p99_s}


def assess(lanes: Lanes, policies: Sequence[str], effort: Effort = USUAL) -> Assessment:
    """A workload with readings is solved with the queues and the rate that they imply."""
    flows = enumerate(lanes.first.workloads)
    inferred = {n: infer(lanes.first, n).of(lanes, n) for n, flow in flows if usable(flow)}

    def implied(end: End | None) -> Lanes:
        return reduce(lambda so_far, each: each.typical(so_far, end), inferred.values(), lanes)

    policy, ends = policies[0], get_args(End) if inferred else ()
    others = [solve(implied(end), [policy], effort).tallies[policy] for end in ends]
    ranged = Ranged(solve(implied(None), policies, effort), lanes, others)
    return Assessment(lanes, ranged, inferred)
