"""What a plan costs under an objective, in each view that the model has of the cache."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from dcamodel.base.masks import low_ways
from dcamodel.model.results.estimates import estimate_roughly
from dcamodel.model.results.types import Estimate
from dcamodel.model.waiting import busiest_queue
from dcamodel.plans.judgements import JUDGED
from dcamodel.plans.space import Setting, Space
from dcamodel.spec.machine.dram import loaded_latency_s
from dcamodel.spec.workload.kinds import Network

# The views: a sketch of the workloads under two policies, and the workloads as given.
ESTIMATE, LRU, IN_FULL = "estimate", "lru", "in full"


class Weights(NamedTuple):
    high_priority: float
    low_priority: float
    traffic: float


_WEIGHTS = {  # by objective
    "priority": Weights(1.0, JUDGED.second_place, JUDGED.second_place / 2),
    "everyone": Weights(1.0, 1.0, JUDGED.second_place / 2),
    "traffic": Weights(JUDGED.second_place, JUDGED.second_place / 2, 1.0),
}


class Judge:
    """Solves settings in batches and remembers them. `rival` is a plan to match or beat."""

    def __init__(
        self, space: Space, objective: str, budget_bytes_per_s: float | None, rival: Setting | None
    ) -> None:
        self._space, self._weights = space, _WEIGHTS[objective]
        self.references = [space.default, rival or space.default]
        self._budget_bytes_per_s = budget_bytes_per_s
        self._matched = rival if objective == "priority" else None
        self.solved: dict[str, dict[Setting, Estimate]] = {ESTIMATE: {}, LRU: {}}
        is_sketch = space.sketches == space.workloads
        self.solved[IN_FULL] = self.solved[ESTIMATE] if is_sketch else {}
        self._costs: dict[tuple[str, Setting], float] = {}
        self._budget_scale = 1.0  # the whole scenario's traffic over its sketch's
        if budget_bytes_per_s is not None:
            whole, sketched = (self._traffic(space.default, view) for view in (IN_FULL, ESTIMATE))
            self._budget_scale = whole / sketched if min(whole, sketched) > 1 else 1.0

    def solve(self, settings: Iterable[Setting], view: str) -> None:
        """Costs are relative to the default and the rival, so those are solved too."""
        known, wanted = self.solved[view], dict.fromkeys([*self.references, *settings])
        if new := [setting for setting in wanted if setting not in known]:
            scenarios = [self._space.scenario(setting, sketched=view != IN_FULL) for setting in new]
            solved = estimate_roughly(scenarios, policy=LRU if view == LRU else ESTIMATE)
            known.update(zip(new, solved, strict=True))

    def cost(self, setting: Setting, view: str) -> float:
        """Lower is better. The setting must have been solved in the view."""
        if (view, setting) not in self._costs:
            cost = self._objective(self.solved[view][setting]) + self._breaches(setting, view)
            self._costs[view, setting] = cost + self._price(setting)
        return self._costs[view, setting]

    def robust_cost(self, setting: Setting, views: Sequence[str] = (ESTIMATE, LRU)) -> float:
        """The mean over the views, and a penalty if any of them prefers the default."""
        costs = [self.cost(setting, view) for view in views]
        defaults = [self.cost(self._space.default, view) for view in views]
        regret = max(cost - default for cost, default in zip(costs, defaults, strict=True))
        default_fits = self._over_budget(self._space.default, views[0]) <= 0
        return fmean(costs) + JUDGED.broken_limit * max(0.0, regret) * default_fits

    def best_in_full(self, finalists: Sequence[Setting]) -> Setting:
        self.solve(finalists, IN_FULL)
        if self._budget_bytes_per_s is not None and self._over_budget(finalists[0], IN_FULL) > 0:
            resized = [finalists[0]._replace(ddio_ways=ways) for ways in self._space.ddio_sizes]
            self.solve(resized, IN_FULL)
            finalists = [*finalists, *sorted(resized, key=lambda s: self.cost(s, IN_FULL))[:1]]
            self.solve(finalists, LRU)
        return min(finalists, key=lambda setting: self.robust_cost(setting, (IN_FULL, LRU)))

    @cached_property
    def hogs(self) -> dict[int, float]:
        """The neighbours that a limit may hold back, with their traffic under the default."""
        space, peak = self._space, self._space.machine.memory_peak_bytes_per_s
        self.solve([], ESTIMATE)
        default = self.solved[ESTIMATE][space.default]
        return {
            index: traffic
            for index in space.limitable
            if (traffic := default.workloads[index].memory_bytes_per_s) > JUDGED.hog_load * peak
            and self._socket_traffic(default, index) > JUDGED.busy_load * peak
            # A limit lowers traffic by doing less work, which is not what that objective asks for.
            and self._weights.traffic < self._weights.high_priority
            and space.machine.settable.mba
        }

    def high_priority_miss(self, setting: Setting, view: str) -> float:
        own = [self.solved[view][setting].workloads[index] for index in self._shares[0]]
        references_per_s = sum(workload.llc_references_per_s for workload in own)
        return sum(workload.llc_misses_per_s for workload in own) / max(1.0, references_per_s)

    @cached_property
    def _shares(self) -> list[dict[int, float]]:
        """For high priority, then low: half the weight split evenly, and half by LLC references."""
        default, shares = self.solved[ESTIMATE][self._space.default].workloads, []
        for high_priority in (True, False):
            references = {
                index: default[index].llc_references_per_s
                for index, tenant in enumerate(self._space.tenants)
                if tenant.high_priority == high_priority
            }
            total, even = max(1.0, sum(references.values())), 1 / max(1, len(references))
            shares.append({index: (own / total + even) / 2 for index, own in references.items()})
        return shares

    def _objective(self, estimate: Estimate) -> float:
        high, low = (
            sum(share * self._harm(estimate, index) for index, share in shares.items())
            for shares in self._shares
        )
        traffic = fmean([estimate.memory_bytes_per_s, estimate.high_memory_bytes_per_s])
        parts = (high, low, traffic / self._usual_traffic)
        return sum(weight * part for weight, part in zip(self._weights, parts, strict=True))

    def _harm(self, estimate: Estimate, index: int) -> float:
        """Misses halfway to the top of their range and what each costs, drops, and a full ring."""
        found, given = estimate.workloads[index], self._space.workloads[index]
        misses_per_s = (found.llc_misses_per_s + found.high_llc_misses_per_s) / 2
        harm = misses_per_s / max(1.0, found.llc_references_per_s)
        if given.priority == "high":
            harm *= self._slowness(estimate, index)
        if not (isinstance(given, Network) and given.service):
            return float(harm)
        if found.queue_states:
            rx_packets, drops = found.queue_states[-1].rx_packets, found.queue_states[-1].drop_rate
        else:
            traffic = self._socket_traffic(estimate, index)
            queue = busiest_queue(self._space.machine, given, found.llc_misses_per_s, traffic)
            offered_per_s = given.packets_per_s * max(c.share for c in given.core_queues())
            rx_packets, drops = queue.rx[0], 1 - queue.accepted_per_s[0] / offered_per_s
        harm += JUDGED.drop_weight * drops
        return float(harm + JUDGED.queue_weight * rx_packets / given.rx_slots)

    def _breaches(self, setting: Setting, view: str) -> float:
        solved, breaches = self.solved[view], 0.0
        for index, tenant in enumerate(self._space.tenants):
            ceilings = [self._matched] if self._matched and tenant.high_priority else []
            for ceiling in ceilings if tenant.demotable else [*ceilings, self._space.default]:
                own, most = (solved[s].workloads[index].llc_miss or 0.0 for s in (setting, ceiling))
                if setting.limits:  # which may add misses, as others speed up, but shortens each
                    new, old = (self._slowness(solved[s], index) for s in (setting, ceiling))
                    own *= min(1.0, new / old)
                breaches += JUDGED.broken_limit * max(0.0, own - most - JUDGED.miss_resolution)
        if view != LRU and (over := self._over_budget(setting, view)) > 0:
            breaches += JUDGED.broken_budget * (1 + over / self._usual_traffic)
        return breaches

    def _over_budget(self, setting: Setting, view: str) -> float:
        if self._budget_bytes_per_s is None:
            return 0.0
        scale = 1.0 if view == IN_FULL else self._budget_scale
        return scale * self._traffic(setting, view) - self._budget_bytes_per_s

    def _traffic(self, setting: Setting, view: str) -> float:
        self.solve([setting], view)
        return self.solved[view][setting].high_memory_bytes_per_s

    @cached_property
    def _usual_traffic(self) -> float:
        least = JUDGED.least_traffic * self._space.machine.memory_peak_bytes_per_s
        return max(least, self._traffic(self._space.default, ESTIMATE))

    def _socket_traffic(self, estimate: Estimate, index: int) -> float:
        """On the memory channels that a workload uses."""
        pairs = zip(self._space.workloads, estimate.workloads, strict=True)
        home = self._space.workloads[index].memory_home
        return sum(own.memory_bytes_per_s for given, own in pairs if given.memory_home == home)

    def _slowness(self, estimate: Estimate, index: int) -> float:
        """DRAM's latency for a workload, over its idle latency."""
        machine, traffic = self._space.machine, self._socket_traffic(estimate, index)
        return float(loaded_latency_s(machine, traffic) / machine.memory_latency_s)

    def _price(self, setting: Setting) -> float:
        """Of the settings themselves, whatever they do to the cache."""
        space, default = self._space, self._space.default
        masks = sum(new != old for new, old in zip(setting.masks, default.masks, strict=True))
        changes = masks / 4 + len(setting.bypassing) + abs(setting.ddio_ways - default.ddio_ways)
        below_ddio = low_ways(space.machine.llc_ways - setting.ddio_ways)
        confined = not all(mask & below_ddio for mask in setting.masks)
        squats = confined and any(tenant.does_io for tenant in space.tenants)
        taken = sum(self.hogs[index] - limit for index, limit in setting.limits)
        throttled = taken and taken / sum(self.hogs.values())
        price = JUDGED.change * changes + JUDGED.ddio_squatter * squats
        return price + JUDGED.throttle_weight * throttled
