"""Warnings for keys that are allowed, but probably do not do what their user meant.

They are not refused, so that one scenario can be swept over stacks and modes.
"""

import math
from collections.abc import Iterator

from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.drivers import DRIVERS, MOST_POOL_CACHE, REFILL_BUFFERS
from dcamodel.spec.workload.kinds import Memory, Network, Workload
from dcamodel.spec.workload.pools import PAGE_LINES, lines_in, touched_lines

_CROWDED_SHARE = 0.5  # of the sets


def key_warnings(scenario: Scenario) -> Iterator[str]:
    for workload in scenario.workloads:
        reasons = {key: why for key, found, why in _ignored(workload) if found}
        texts = [f"{key} has no effect, as {why}" for key, why in reasons.items()]
        texts += _mismatches(workload) if isinstance(workload, Network) else ()
        yield from (f"{workload.name}: {text}." for text in texts)
    if any(isinstance(each, Network) and each.then for each in scenario.workloads):
        yield "Peer-to-peer DMA, such as GPUDirect, bypasses DDIO: leave any out of `rate`."


def _ignored(each: Workload) -> Iterator[tuple[str, object, str]]:
    """A key, whether it is given and ignored, and why. For each key the last reason is shown."""

    def given(field: str) -> bool:
        return bool(getattr(each, field) != getattr(type(each), field))

    if isinstance(each, Memory):
        yield "zipf_exponent", given("zipf_exponent") and each.pattern != "zipf", "it needs zipf"
    if not isinstance(each, Network):
        return
    stack = each.io_stack
    sockets, sends_only = stack.sockets, each.mode == "transmit"
    tx_ring = each.tx_slots != each.rings.tx and not sends_only
    yield "tx_ring", tx_ring and each.queues.recycle is not None, "queues.recycle is given"
    yield "tx_ring", tx_ring and stack.rings != "dpdk", "only DPDK's drivers hold sent buffers"
    yield "tx_ring", tx_ring and each.mode == "receive", "nothing is sent"
    yield "rings_per_core", given("rings_per_core") and sends_only, "nothing is received"
    small = 0 < each.pool_cache < REFILL_BUFFERS
    yield "pool_cache", small, f"a refill of {REFILL_BUFFERS} buffers bypasses a smaller cache"
    for key in ("user_buffer_bytes", "guest_ring"):
        yield key, given(key) and key != stack.copies_into, f"{stack.title} has no such buffers"
    no_copy = sockets and not touched_lines(each.touch)
    yield "user_buffer_bytes", given("user_buffer_bytes") and no_copy, "no socket copies data"
    inlining = "only mlx5 under DPDK inlines, from 8 TX queues, if no packet is over 268 B"
    yield "tx_inline", each.tx_inline and not each.inlines, inlining
    yield "access", sockets and each.access == "write", "the kernel's copy only reads packets"
    yield "stride_bytes", each.stride_given and sockets and sends_only, "sockets pack their pages"
    for key in ("app_shared", "app_access", "app_zipf_exponent"):
        yield key, given(key) and not each.app_working_set_bytes, "there is no app_working_set"


def _mismatches(flow: Network) -> Iterator[str]:
    if flow.io_stack.rings == "posted" and not DRIVERS[flow.driver].has_rdma:
        yield f"no NIC that {flow.driver} drives has RDMA"
    if flow.pool_cache > MOST_POOL_CACHE:
        yield f"a default build of DPDK refuses a pool_cache above {MOST_POOL_CACHE}"
    if flow.holds_tx_ring and flow.pool_buffers:
        queues = flow.queues_of(0)
        needed = flow.rx_slots + queues.tx + queues.recycle
        needed += 0 if flow.io_stack.copies_into else queues.software
        if flow.mode != "receive" and flow.pool_buffers < needed:
            yield (
                f"pool_buffers is too small for the rings, which hold {needed:,.0f} under "
                f"{flow.driver}. A real port would stall; the figures assume that many buffers"
            )
    period = math.gcd(flow.stride_lines, PAGE_LINES)
    share = lines_in(flow.packet_sizes[-1][0]) / period
    if flow.stride_given and share <= _CROWDED_SHARE:
        yield (
            f"a stride_bytes of {flow.stride_bytes:,} crowds the packets into {share:.0%} of each "
            "cache's sets, where they conflict. One more line of stride would spread them"
        )
