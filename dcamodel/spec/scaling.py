"""A scenario in miniature, which keeps its hit rates and traffic and simulates sooner."""

import math
from collections.abc import Iterator
from dataclasses import replace

from dcamodel.base.errors import InputError
from dcamodel.base.units import LINE_BYTES, parse_count
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.drivers import REFILL_BUFFERS
from dcamodel.spec.workload.kinds import Memory, Network, Queues, Service, Storage, Workload
from dcamodel.spec.workload.lifecycles import pools_of
from dcamodel.spec.workload.pools import Pool
from dcamodel.spec.workload.stacks import stack_pools

LEAST_L2_SETS = 16
FOOTPRINT_TOLERANCE = 0.1


def scaled_down(scenario: Scenario, factor: int) -> tuple[Scenario, list[str]]:
    """Divide the caches' sets, and every ring, queue, block and working set. Rates stay.

    Returns warnings too, about what could not shrink in proportion.
    """
    machine = scenario.machine
    factor = parse_count(factor, 1, max(1, machine.l2_sets // LEAST_L2_SETS))
    if factor == 1:
        return scenario, []
    if machine.l2_sets % factor or machine.llc_sets % factor:
        raise InputError(
            f"{factor} does not divide both l2_sets ({machine.l2_sets:,}) and llc_sets "
            f"({machine.llc_sets:,}); try a power of two"
        )
    small = replace(
        machine,
        llc_sets=machine.llc_sets // factor,
        l2_sets=machine.l2_sets // factor,
        churn_packets=machine.churn_packets / factor,
    )
    shrunk = Scenario(small, tuple(_workload(each, factor) for each in scenario.workloads))
    timed = [
        f"{each.name}: drops and latencies are those of rings, batches and stalls "
        f"{factor} times smaller, so compare them only with each other"
        for each in scenario.workloads
        if isinstance(each, Network) and each.service
    ]
    return shrunk, [*distortions(scenario, shrunk), *timed]


def distortions(scenario: Scenario, small: Scenario) -> Iterator[str]:
    """Why the miniature's hit rates may not be the scenario's."""
    machine, factor = small.machine, scenario.machine.llc_sets // small.machine.llc_sets
    for workload, shrunk in zip(scenario.workloads, small.workloads, strict=True):
        before, after = _pools(scenario, workload), _pools(small, shrunk)
        kept = factor * _footprint_bytes(after) / _footprint_bytes(before)
        if abs(kept - 1) > FOOTPRINT_TOLERANCE:
            yield (
                f"{workload.name}: its memory does not shrink {factor} times, and takes {kept:.2g} "
                "times its true share of the caches; scale down less"
            )
        if math.gcd(machine.l2_sets, machine.llc_sets) % max(pool.period_lines for pool in after):
            yield (
                f"{workload.name}: too few sets are left to show how its aligned buffers collide; "
                "scale down less"
            )


def _pools(scenario: Scenario, workload: Workload) -> list[Pool]:
    return pools_of(scenario.machine, workload, workload.queues_of(0), real=False)


def _footprint_bytes(pools: list[Pool]) -> float:
    return float(sum(pool.buffers * pool.sizes[-1][0] for pool in pools))


def _divided(count: int, factor: int, least: int = 1) -> int:
    """What is absent stays absent, and nothing else vanishes."""
    return count and max(least, round(count / factor))


def _workload(workload: Workload, factor: int) -> Workload:
    if isinstance(workload, Memory):
        size_bytes = _divided(workload.working_set_bytes, factor, LINE_BYTES)
        return replace(workload, working_set_bytes=size_bytes)
    if isinstance(workload, Storage):
        lines = _divided(workload.block_bytes, factor * LINE_BYTES)
        return replace(workload, block_bytes=lines * LINE_BYTES)
    return _network(workload, factor)


def _network(flow: Network, factor: int) -> Network:
    ring, cores = _divided(flow.rx_ring, factor), flow.core_queues()
    queues = {
        name: tuple(getattr(core, name) / factor for core in cores) for name in vars(flow.queues)
    }
    slots, copies_into = ring * flow.rings_per_core, flow.io_stack.copies_into
    rx = None if flow.service else tuple(min(length, slots) for length in queues.pop("rx"))
    # Behind a cache that works, the pool never circulates. A scaled cache would be bypassed.
    pool = flow.pool_buffers if flow.pool_cache < REFILL_BUFFERS else None
    if pool is None and flow.io_stack.default_pool:
        pool = round(next(stack_pools(flow, cores[0])).buffers)
    circulates_tx_ring = flow.mode == "transmit" or flow.inlines
    user_factor = factor if copies_into == "user_buffer_bytes" else 1
    return replace(
        flow,
        rx_ring=ring,
        tx_ring=_divided(flow.tx_slots, factor) if circulates_tx_ring else None,
        queues=replace(Queues(**queues), rx=rx),
        pool_buffers=pool and max(_divided(pool, factor), slots),
        pool_cache=0,
        user_buffer_bytes=_divided(flow.user_buffer_bytes, user_factor, LINE_BYTES),
        guest_ring=_divided(flow.guest_ring, factor if copies_into == "guest_ring" else 1),
        app_working_set_bytes=_divided(flow.app_working_set_bytes, factor, LINE_BYTES),
        service=flow.service and _service(flow.service, factor),
    )


def _service(service: Service, factor: int) -> Service:
    batch = _divided(service.batch, factor)
    return replace(
        service,
        batch=batch,
        batch_cost_s=service.batch_cost_s * batch / service.batch,
        burst=_divided(service.burst, factor),
        stall_s=service.stall_s / factor,
        stall_every_s=service.stall_every_s / factor,
    )
