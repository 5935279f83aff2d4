"""Change a few keys of a scenario, with the keys that must follow them.

This gives what `Scenario.replace` would, without parsing the whole scenario again.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from dcamodel.base import limits
from dcamodel.spec import keys
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, PerCore

# By (workload's index, key); the machine's index is None. Values are as `--set` takes them.
Edits = Mapping[tuple[int | None, str], Any]

ENOUGH = "enough"  # as `pool_buffers`: the least that serves the rings, whatever they become
_SPARE_BUFFERS = 128  # bursts in the application's hands, and a refill
_SPARE_BYTES = 8 << 20  # fewer will do for huge messages


def edited(scenario: Scenario, edits: Edits) -> Scenario:
    machine, workloads = scenario.machine, list(scenario.workloads)
    for index, own in _by_owner(scenario, edits).items():
        if index is None:
            machine = dataclasses.replace(machine, **own)
        else:
            workloads[index] = keys.with_keys(workloads[index], own)
    return Scenario(machine, tuple(workloads))


def as_keys(scenario: Scenario, edits: Edits) -> dict[str, Any]:
    """What `--set` and `Scenario.replace` take to make the same change."""
    several = len(scenario.workloads) > 1
    return {
        f"{scenario.workloads[index].name}.{key}" if several and index is not None else key: value
        for index, own in _by_owner(scenario, edits).items()
        for key, value in own.items()
    }


def enough_buffers(flow: Network) -> int:
    """For each core. A fill ring, or an RDMA region, wants twice the ring."""
    if flow.io_stack.rings != "dpdk":
        waiting = max(core.tx for core in flow.core_queues()) if flow.queues.tx is not None else 0
        spare = min(_SPARE_BUFFERS, math.ceil(_SPARE_BYTES / flow.mean_packet_bytes))
        return 2 * max(flow.rx_slots, spare, math.ceil(waiting))
    sending = 0 if flow.mode == "receive" else flow.tx_slots * flow.tx_rings
    held = max(core.software + max(sending, core.tx + core.recycle) for core in flow.core_queues())
    return flow.rx_slots + math.ceil(held) + flow.pool_cache + _SPARE_BUFFERS


def _by_owner(scenario: Scenario, edits: Edits) -> dict[int | None, dict[str, Any]]:
    owners: dict[int | None, dict[str, Any]] = {}
    for (index, key), value in edits.items():
        owners.setdefault(index, {})[key] = value
    for index, own in owners.items():
        if index is not None and isinstance(flow := scenario.workloads[index], Network):
            _follow(flow, own)
    return owners


def _follow(flow: Network, own: dict[str, Any]) -> None:
    """A ring that was full stays full, no queue outgrows its ring, and a pool fills its rings."""

    def resize(name: str, old_slots: int, slots: int, fills: bool) -> None:
        given: PerCore | None = getattr(flow.queues, name)
        if given is None or slots == old_slots or f"queues.{name}" in own:
            return
        old = given if isinstance(given, tuple) else (given,)
        # What exceeds a TX ring waits in software, and stays there.
        new = tuple(
            slots + length - old_slots if fills and length >= old_slots else min(length, slots)
            for length in old
        )
        if new != old:
            own[f"queues.{name}"] = list(new) if isinstance(given, tuple) else new[0]

    slots = own.get("rx_ring", flow.rx_ring) * own.get("rings_per_core", flow.rings_per_core)
    if flow.mode != "transmit":
        resize("rx", flow.rx_slots, slots, fills=True)
    resize("tx", flow.tx_slots, own.get("tx_ring", flow.tx_slots), fills=True)
    resize("recycle", flow.tx_slots, own.get("tx_ring", flow.tx_slots), fills=False)
    pool = own.get("pool_buffers", flow.pool_buffers)
    if pool == ENOUGH:
        unbounded = keys.with_keys(flow, own | {"pool_buffers": limits.BUFFERS})
        own["pool_buffers"] = min(enough_buffers(unbounded), limits.BUFFERS)
    elif pool is not None and pool < slots:
        own["pool_buffers"] = slots
