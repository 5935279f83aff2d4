"""The life cycle of each I/O stack, as one core's pools. See `docs/reference/stacks.md`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from dcamodel.base.errors import InputError, located, unknown
from dcamodel.base.units import LINE_BYTES
from dcamodel.spec.machine.protocols import EVENTS
from dcamodel.spec.workload.drivers import DRIVERS, REFILL_BUFFERS, Layout
from dcamodel.spec.workload.pools import (
    ALL_LINES,
    PAGE_LINES,
    Number,
    Pool,
    Step,
    is_given,
    larger,
    lines_in,
    smaller,
    touched_lines,
)
from dcamodel.spec.workload.stack import Stack

if TYPE_CHECKING:
    from dcamodel.spec.workload.kinds import CoreQueues, Memory, Network, Storage, Workload

ONE_LINE = ((LINE_BYTES, 1.0),)
_HEADER_LINES = 2  # that the kernel reads of every packet
AF_XDP_FRAMES = 4096  # as xdpsock posts
_UMEM_SCATTER = 4  # fitted to the runs of one host
_ZIPF_BAND_GROWTH = 4
_RAREST_BAND = 1e-9  # a steep skew would round a cold band's uses to none


def dpdk(flow: Network, queues: CoreQueues) -> Iterator[Pool]:
    cached = flow.pool_cache >= REFILL_BUFFERS
    pool = flow.pool_size * (1 - cached)
    yield from _packets(flow, queues, "mbufs", _in_place(flow, queues), flow.rx_slots, pool)


def xdp(flow: Network, queues: CoreQueues) -> Iterator[Pool]:
    driver = DRIVERS[flow.driver]
    layout = driver.xdp_forward if flow.mode == "forward" else driver.xdp_drop
    yield from _driver_pages(flow, queues, _in_place(flow, queues), layout)


def af_xdp(flow: Network, queues: CoreQueues) -> Iterator[Pool]:
    """The fill ring is first in, first out, so every frame that was posted circulates."""
    steps = _in_place(flow, queues)
    if flow.mode != "transmit":
        steps.insert(1, Step("core_read_io", 1, queues.rx - queues.served, "ring"))
    frames = flow.pool_size
    for pool in _packets(flow, queues, "frames", steps, flow.rx_slots, frames, Layout(4096, 4096)):
        yield pool._replace(scatter=_UMEM_SCATTER)


def kernel(flow: Network, queues: CoreQueues) -> Iterator[Pool]:
    """Sockets, with a copy each way. To forward is to receive and send again, as a proxy does."""
    size_bytes, copied = flow.mean_packet_bytes, touched_lines(flow.touch)
    polled = queues.rx - queues.served
    at_copy, user_steps = polled + queues.software, []
    if flow.mode != "transmit":
        driver = DRIVERS[flow.driver]
        jumbo = flow.packet_sizes[-1][0] > driver.kernel.room_bytes
        steps = [
            Step("device_write"),
            Step("core_copy", _HEADER_LINES, polled, "ring"),
            Step("core_copy", copied, at_copy, "backlog"),
        ]
        yield from _driver_pages(
            flow, queues, steps, driver.kernel_jumbo if jumbo else driver.kernel
        )
        user_steps += [Step("core_write", copied, at_copy)]
    if flow.mode != "receive":
        # With no copy the NIC reads the application's own buffers, or a file's in `pool_buffers`.
        made = Step("core_write" if copied else "core_read", ALL_LINES, at_copy, "unacknowledged")
        steps = [made] * bool(copied or flow.pool_buffers is None)
        steps += [Step("device_read", ALL_LINES, at_copy + queues.tx, "unsent")]
        buffers = larger(larger(1, queues.tx + queues.recycle), flow.pool_size)
        yield Pool("socket pages", "payload", buffers, ((size_bytes, 1.0),), tuple(steps))
        user_steps += [Step("core_read", copied, at_copy)]
    if copied:
        buffers = larger(1, flow.user_buffer_bytes / size_bytes)
        yield Pool("user buffer", "copy", buffers, ((size_bytes, 1.0),), tuple(user_steps))


def rdma(flow: Network, queues: CoreQueues) -> Iterator[Pool]:
    """At the target: posted buffers for sends, or a region of `pool_buffers` messages."""
    name = "posted buffers" if flow.verb == "send" else "region"
    steps, region = _in_place(flow, queues), flow.pool_size
    yield from _packets(flow, queues, name, steps, flow.rx_slots, region)


_RINGS = ("rx_ring", "rings_per_core", "cores")
_READS_ALL = {"mode": "receive", "touch": "all", "access": "read"}
# Each least_packet_s is below the best published figure, so that only the impossible is flagged.
STACKS = {
    stack.name: stack
    for stack in (
        Stack(
            "dpdk",
            dpdk,
            title="DPDK",
            evidence="header",
            knobs=(*_RINGS, "tx_ring", "pool_buffers", "pool_cache"),
        ),
        Stack(
            "xdp",
            xdp,
            title="XDP",
            modes=("forward", "receive"),
            least_packet_s=20e-9,
            rings="linux",
            evidence="xdp",
            miss_overlap=1.0,  # a program runs on one packet at a time
            knobs=(*_RINGS, "tx_ring"),
            threads=False,
        ),
        Stack(
            "af_xdp",
            af_xdp,
            title="AF_XDP",
            least_packet_s=12e-9,
            rings="linux",
            evidence="af_xdp",
            knobs=(*_RINGS, "tx_ring", "pool_buffers", "stride_bytes"),
            default_pool=AF_XDP_FRAMES,
            poll_wait_s=25e-6,  # half of the 50 µs between Intel drivers' interrupts
            awaits_completions=False,
        ),
        Stack(
            "kernel",
            kernel,
            title="kernel sockets",
            defaults=_READS_ALL,
            least_packet_s=60e-9,
            rings="linux",
            evidence="kernel",
            metadata_loads=0.15,  # fitted to the level at which TCP's miss rates end
            knobs=(*_RINGS, "queues.software", "queues.tx", "user_buffer_bytes"),
            sockets=True,
        ),
        Stack(
            "rdma",
            rdma,
            title="RDMA",
            defaults=_READS_ALL,
            rings="posted",
            evidence="rdma",
            knobs=("rx_ring", "rings_per_core", "pool_buffers"),
        ),
    )
}


def _touch(workload: Network | Storage, received: bool, lag: Number, queue: str) -> Step:
    return Step(
        f"core_{workload.access}{'_io' * received}", touched_lines(workload.touch), lag, queue
    )


def _in_place(flow: Network, queues: CoreQueues) -> list[Step]:
    """A NIC writes the packet, a core touches it where it lies, and a NIC reads it."""
    received = flow.mode != "transmit"
    at_touch = queues.rx - queues.served + queues.software
    steps = [Step("device_write")] * received
    steps += [_touch(flow, received, at_touch, "ring" if received else "free")]
    if flow.writes:
        steps += [
            Step(f"core_write{'_io' * received}", touched_lines(flow.writes), at_touch, "core")
        ]
    if flow.mode != "receive":
        steps += [Step("device_read", ALL_LINES, queues.rx + queues.software + queues.tx, "tx")]
    return steps


def _driver_pages(
    flow: Network, queues: CoreQueues, steps: list[Step], layout: Layout
) -> Iterator[Pool]:
    slots = larger(flow.rx_ring, layout.least_slots) * flow.rings_per_core
    if not layout.packed_bytes:
        ring = slots * layout.buffers_per_slot
        yield from _packets(flow, queues, "pages", steps, ring, flow.pool_size, layout)
        return
    size_bytes = flow.mean_packet_bytes
    stride_bytes = -(-size_bytes // layout.packed_bytes) * layout.packed_bytes
    buffers = slots * layout.stride_bytes / stride_bytes + queues.software
    yield Pool("pages", "payload", buffers, ((size_bytes, 1.0),), tuple(steps), reordered=True)


def _packets(
    flow: Network,
    queues: CoreQueues,
    name: str,
    steps: list[Step],
    ring: Number,
    pool: Number,
    layout: Layout | None = None,
) -> Iterator[Pool]:
    """The buffers of a ring and of the queues behind it, or the whole `pool` if that is more."""
    scattered = layout is not None  # the kernel's pages come from anywhere
    layout = flow.given_layout or layout
    stride = lines_in(layout.stride_bytes) if layout else flow.stride_lines
    period = PAGE_LINES if flow.aligned else math.gcd(stride, PAGE_LINES) if layout else 1
    parts = [(name, 0, 1.0, flow.packet_sizes)]
    if layout and flow.packet_sizes[-1][0] > layout.room_bytes:
        parts = _segments(name, flow.packet_sizes, layout.room_bytes)
    per_packet = sum(uses for _, _, uses, _ in parts)
    behind = queues.software + (queues.tx + queues.recycle) * (not flow.io_stack.sockets)
    packets = larger(larger(ring / per_packet + behind, pool / per_packet), 1)
    for part, skipped, uses, sizes in parts:
        yield Pool(
            part,
            "payload",
            packets * uses,
            sizes,
            tuple(step._replace(lines=max(0, step.lines - skipped)) for step in steps),
            uses,
            stride_lines=0 if scattered or flow.aligned else stride,
            period_lines=period,
            reordered=True,
        )


def _segments(
    name: str, sizes: tuple[tuple[int, float], ...], room_bytes: int
) -> list[tuple[str, int, float, tuple[tuple[int, float], ...]]]:
    """Each packet's first buffer, and its further ones: (name, lines before, uses, sizes)."""
    first: dict[int, float] = {}
    further = {room_bytes: 0.0}
    for size, chance in sizes:
        first[min(size, room_bytes)] = first.get(min(size, room_bytes), 0) + chance
        full, last = divmod(max(0, size - room_bytes), room_bytes)
        further[room_bytes] += chance * full
        further[last] = further.get(last, 0) + chance * bool(last)
    uses = sum(further.values())
    shares = tuple((size, count / uses) for size, count in sorted(further.items()) if count)
    return [
        (name, 0, 1.0, tuple(sorted(first.items()))),
        (f"chained {name}", lines_in(room_bytes), uses, shares),
    ]


def storage(disk: Storage) -> Iterator[Pool]:
    """Blocks in a fixed order. With a depth of 1, the device and the core take turns."""
    sizes, depth = ((disk.block_bytes, 1.0),), disk.queue_depth
    handovers = 1 + (disk.then == "send" and disk.touch != "none")
    # Encryption is the slowest stage, so the blocks in flight queue before it.
    usual = larger(1, depth / 2) if disk.then == "encrypt" else 1
    wait = smaller(disk.wait_blocks or usual, (depth - 0.5) / handovers)
    if disk.direction == "write":
        steps = [_touch(disk, False, 0.0, "free"), Step("device_read", ALL_LINES, wait, "queue")]
    else:
        steps = [Step("device_write"), _touch(disk, True, wait, "queue")]
    if disk.then == "send":
        steps += [Step("device_read", ALL_LINES, handovers * wait, "tx")]
    yield Pool("blocks", "payload", depth, sizes, tuple(steps))
    if disk.then == "encrypt":
        store = Step("core_stream" if disk.streaming_stores else "core_write", ALL_LINES, wait)
        sent = Step("device_read", ALL_LINES, wait + smaller(1, depth / 2), "tx")
        yield Pool("encrypted blocks", "copy", depth, sizes, (store, sent))


def neighbour(user: Memory) -> Iterator[Pool]:
    """A Zipf working set is bands of lines, each used evenly."""
    lines = larger(1.0, user.working_set_bytes / LINE_BYTES / (1 if user.shared else user.cores))
    bands = [(lines, 1.0)] if user.pattern != "zipf" else _zipf_bands(lines, user.zipf_exponent)
    for number, (count, share) in enumerate(bands):
        shared = f"{user.name} {number}" if user.shared else ""
        pool = _working_set(count, user.access, share, shared)
        yield pool._replace(random=user.pattern != "sequential")


def _zipf_bands(
    lines: float, exponent: float, item_lines: float = 1.0
) -> list[tuple[float, float]]:
    def up_to(line: float) -> float:
        log = math.log(2 * line / item_lines + 1)  # of the integral of x^−s from ½ to rank + ½
        return log if exponent == 1 else math.expm1((1 - exponent) * log) / (1 - exponent)

    edges = [lines]
    while edges[-1] > 1024:  # the hottest thousand lines fit in any cache
        edges.append(edges[-1] // _ZIPF_BAND_GROWTH)
    return [
        (end - first, max(_RAREST_BAND, (up_to(end) - up_to(first)) / up_to(lines)))
        for end, first in pairwise([*edges, 0])
    ]


def _working_set(lines: Number, access: str, uses: Number, shared: str, lag: Number = 0.0) -> Pool:
    step = Step(f"{'shared' if shared else 'core'}_{access}", lag=lag)
    return Pool("working set", "working_set", lines, ONE_LINE, (step,), uses, True, shared=shared)


def _application(flow: Network, queues: CoreQueues) -> Iterator[Pool]:
    lines, uses = lines_in(flow.app_working_set_bytes), flow.app_lines_per_packet
    lag = queues.rx - queues.served + queues.software
    bands: list[tuple[float, float]] = [(lines, 1.0)]
    if flow.app_zipf_exponent:
        bands = _zipf_bands(lines, flow.app_zipf_exponent, item_lines=max(1.0, uses))
    for number, (count, share) in enumerate(bands):
        # Workloads that share a table of one size are parts of one application.
        shared = f"table of {lines} lines, band {number}" if flow.app_shared else ""
        yield _working_set(count, flow.app_access, uses * share, shared, lag)


def _checked(flow: Network, pools: list[Pool]) -> list[Pool]:
    """Those of a user's own stack. Even with empty queues, a pool has the buffer in use."""
    with located(f"stack {flow.io_stack.name!r}"):
        if not pools or not all(isinstance(pool, Pool) and pool.steps for pool in pools):
            raise InputError("must yield one Pool or more, each with steps")
        for event in {step.event for pool in pools for step in pool.steps}.difference(EVENTS):
            raise unknown("event", event, EVENTS)
    return [pool._replace(buffers=larger(1, pool.buffers)) for pool in pools]


def stack_pools(workload: Workload, queues: CoreQueues) -> Iterator[Pool]:
    """One core's pools, as its software uses them."""
    if workload.kind == "storage":
        yield from storage(workload)
    elif workload.kind == "memory":
        yield from neighbour(workload)
    else:
        pools = workload.io_stack.pools(workload, queues)
        yield from pools if isinstance(workload.stack, str) else _checked(workload, list(pools))
        if is_given(workload.app_working_set_bytes):
            yield from _application(workload, queues)
