"""Try each ring size with each number of DDIO ways, against what the user requires."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from dcamodel.model.estimates import Estimate, estimate_all
from dcamodel.spec.advice import Option
from dcamodel.spec.machine import MIN_DDIO_WAYS
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workloads import Network

RINGS = tuple(2**power for power in range(6, 14))

# Differences below these are no reason to prefer a setting.
_TRAFFIC_RESOLUTION = 0.04  # of the largest figure on offer
_DROP_RESOLUTION = 1e-5


@dataclass(frozen=True, kw_only=True)
class Requirements:
    budget_bytes_per_s: float | None
    write_budget_bytes_per_s: float | None
    max_share: float | None
    stall_s: float | None
    stall_every_s: float | None
    max_drop: float | None

    def allows_share(self, share: float) -> bool:
        return _within(share - 1e-9, self.max_share)

    def allows_traffic(self, figures: Estimate | Option) -> bool:
        return _within(figures.high_memory_bytes_per_s, self.budget_bytes_per_s) and _within(
            figures.high_write_bytes_per_s, self.write_budget_bytes_per_s
        )

    def allows_drops(self, dropped_per_stall: float | None, drop_rate: float | None) -> bool:
        # Only a known frequency turns a stall's loss into a rate that a limit can excuse.
        excusable = self.stall_every_s is not None and self.max_drop is not None
        return (excusable or not dropped_per_stall) and _within(drop_rate or 0.0, self.max_drop)


def _within(value: float, limit: float | None) -> bool:
    return limit is None or value <= limit


def with_ways(scenario: Scenario, ddio_ways: int) -> Scenario:
    return Scenario(dataclasses.replace(scenario.machine, ddio_ways=ddio_ways), scenario.workloads)


def _with_ring(scenario: Scenario, tuned: Network, rx_ring: int) -> Scenario:
    """A ring that was full stays full, and a pool grows if it must."""

    def resized(rx: float) -> float:
        return float(rx_ring) if rx == tuned.rx_ring else min(rx, rx_ring)

    rx = tuned.queues.rx
    if rx is not None:
        rx = tuple(map(resized, rx)) if isinstance(rx, tuple) else resized(rx)
    changed = dataclasses.replace(
        tuned,
        rx_ring=rx_ring,
        queues=dataclasses.replace(tuned.queues, rx=rx),
        pool_buffers=tuned.pool_buffers and max(tuned.pool_buffers, rx_ring),
    )
    workloads = tuple(changed if each is tuned else each for each in scenario.workloads)
    return Scenario(scenario.machine, workloads)


def try_options(
    scenario: Scenario, tuned: Network | None, required: Requirements
) -> tuple[tuple[Option, ...], bool]:
    """Every option, by ring and then by ways, and whether the solver converged for all."""
    llc_ways = scenario.machine.llc_ways
    by_ring: dict[int | None, Scenario] = {None: scenario}
    core_packets_per_s = 0.0
    if tuned:
        by_ring = {
            ring: _with_ring(scenario, tuned, ring) for ring in sorted({*RINGS, tuned.rx_ring})
        }
        core_packets_per_s = tuned.packets_per_s * max(core.share for core in tuned.core_queues())
    settings = [(ring, ways) for ring in by_ring for ways in range(MIN_DDIO_WAYS, llc_ways + 1)]
    estimates = estimate_all([with_ways(by_ring[ring], ways) for ring, ways in settings])

    options = []
    for (ring, ways), estimate in zip(settings, estimates, strict=True):
        dropped, drop_rate = None, estimate.drop_rate
        if ring and required.stall_s is not None:
            dropped = max(0.0, core_packets_per_s * required.stall_s - ring)
            if required.stall_every_s:
                stall_loss = dropped / (core_packets_per_s * required.stall_every_s)
                drop_rate = 1 - (1 - stall_loss) * (1 - (drop_rate or 0.0))
        options.append(
            Option(
                rx_ring=ring,
                ddio_ways=ways,
                feasible=required.allows_share(ways / llc_ways)
                and required.allows_traffic(estimate)
                and required.allows_drops(dropped, drop_rate),
                llc_share=ways / llc_ways,
                memory_bytes_per_s=estimate.memory_bytes_per_s,
                high_memory_bytes_per_s=estimate.high_memory_bytes_per_s,
                high_write_bytes_per_s=estimate.high_write_bytes_per_s,
                absorbed_stall_s=ring / core_packets_per_s if ring else None,
                dropped_per_stall=dropped,
                drop_rate=drop_rate,
                unbeaten=False,
            )
        )
    return _mark_unbeaten(options), all(estimate.converged for estimate in estimates)


def _mark_unbeaten(options: Sequence[Option]) -> tuple[Option, ...]:
    traffic_step = _TRAFFIC_RESOLUTION * max(option.high_memory_bytes_per_s for option in options)

    def beats(rival: Option, option: Option) -> bool:
        # Each gain is in units of the least difference that counts. A longer ring rides out
        # longer stalls, so it stands in for drops that no figure predicts.
        gains = (
            option.ddio_ways - rival.ddio_ways,
            (option.high_memory_bytes_per_s - rival.high_memory_bytes_per_s) / max(1, traffic_step),
            ((option.drop_rate or 0) - (rival.drop_rate or 0)) / _DROP_RESOLUTION,
            (rival.rx_ring or 0) - (option.rx_ring or 0),
        )
        return rival.feasible >= option.feasible and min(gains) > -1 and max(gains) >= 1

    return tuple(
        dataclasses.replace(option, unbeaten=not any(beats(rival, option) for rival in options))
        for option in options
    )
