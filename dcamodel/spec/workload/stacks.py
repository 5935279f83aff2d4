"""The life cycle of each I/O stack, as one core's pools. See `docs/reference/stacks.md`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from dcamodel.base.units import LINE_BYTES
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
from dcamodel.spec.workload.stack import Stack, checked_pools

if TYPE_CHECKING:
    from dcamodel.spec.workload.kinds import CoreQueues, Memory, Network, Storage, Workload

ONE_LINE = ((LINE_BYTES, 1.0),)
_HEADER_LINES = 2  # that the kernel reads of every packet
AF_XDP_FRAMES = 4096  # as xdpsock posts
_UMEM_SCATTER = 4  # fitted to the runs of one host
_CAPTURE_HEADER_BYTES = 80  # before each packet in a capture ring
_ZIPF_BAND_GROWTH = 4
_RAREST_BAND = 1e-9  # a steep skew would round a cold band's uses to none


def dpdk(flow: Network, queues: CoreQueues) -> Iterator[Pool]:
    steps = _in_place(flow, queues)
    if not flow.inlines:
        yield from _mbufs(flow, queues, steps)
        return
    # The core reads the whole packet into its descriptor, and frees the buffer at once.
    *steps, sent = steps
    copied = _touch(flow, "read", ALL_LINES, steps[-1].lag, "core")
    yield from _mbufs(flow, replace(queues, tx=0.0, recycle=0.0), [*steps, copied])
    buffers = larger(flow.tx_slots * flow.tx_rings, queues.tx + 1)
    written = Step("core_write", lag=copied.lag)
    yield Pool("inlined packets", "copy", buffers, flow.packet_sizes, (written, sent))


def vhost(flow: Network, queues: CoreQueues) -> Iterator[Pool]:
    """A switch copies each packet into a guest's ring, and copies what the guest sends back out.

    The pool's cache is last in, first out, so a packet leaves in an mbuf that has just been read.
    """
    polled = queues.rx - queues.served
    at_guest = polled + smaller(queues.software, flow.guest_ring - 1)
    # A read that a rewrite follows at once moves the line as the write alone would.
    access = "read" if flow.mode == "receive" else "write"
    mbuf = [_touch(flow, access, ALL_LINES, polled, "free" if flow.mode == "transmit" else "ring")]
    guest = [Step(f"core_{flow.access}", touched_lines(flow.touch), at_guest, "guest")]
    if flow.mode != "transmit":
        mbuf.insert(0, Step("device_write"))
        guest.insert(0, Step("core_write", lag=polled))
    if flow.mode != "receive":
        guest += [Step("core_read", lag=at_guest, queue="guest")]
        mbuf += [Step("device_read", lag=queues.rx + queues.tx, queue="tx")]
    yield from _mbufs(flow, replace(queues, software=0.0), mbuf)
    yield Pool("guest ring", "copy", flow.guest_ring, flow.packet_sizes, tuple(guest))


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
        steps = [
            Step("device_write"),
            Step("core_copy", _HEADER_LINES, polled, "ring"),
            Step("core_copy", copied, at_copy, "backlog"),
        ]
        # What is sent has pages of its own.
        yield from _kernel_pages(flow, replace(queues, tx=0.0, recycle=0.0), steps)
        user_steps += [Step("core_write", copied, at_copy)]
    if flow.mode != "receive":
        # With no copy the NIC reads the application's own buffers, or a file's in `pool_buffers`.
        made = Step("core_write" if copied else "core_read", ALL_LINES, at_copy, "unacknowledged")
        steps = [made] if copied or flow.pool_buffers is None else []
        steps += [Step("device_read", ALL_LINES, at_copy + queues.tx, "unsent")]
        buffers = larger(larger(1, queues.tx + queues.recycle), flow.pool_size)
        yield Pool("socket pages", "payload", buffers, ((size_bytes, 1.0),), tuple(steps))
        user_steps += [Step("core_read", copied, at_copy)]
    if copied:
        buffers = larger(1, flow.user_buffer_bytes / size_bytes)
        yield Pool("user buffer", "copy", buffers, ((size_bytes, 1.0),), tuple(user_steps))


def af_packet(flow: Network, queues: CoreQueues) -> Iterator[Pool]:
    """The softirq copies each packet into a capture ring, which a worker reads later."""
    polled = queues.rx - queues.served
    steps = [Step("device_write"), Step("core_copy", lag=polled, queue="ring")]
    yield from _kernel_pages(flow, replace(queues, software=0.0, tx=0.0), steps)
    size_bytes = flow.mean_packet_bytes + _CAPTURE_HEADER_BYTES
    buffers = larger(flow.user_buffer_bytes / size_bytes, queues.software + 1)
    copied = Step("core_write", lag=polled)
    at_worker = polled + queues.software
    read = Step(f"core_{flow.access}", touched_lines(flow.touch), at_worker, "backlog")
    yield Pool("capture ring", "copy", buffers, ((size_bytes, 1.0),), (copied, read))


def rdma(flow: Network, queues: CoreQueues) -> Iterator[Pool]:
    """At the target: posted buffers for sends, or a region of `pool_buffers` messages."""
    name = "posted buffers" if flow.verb == "send" else "region"
    steps, region = _in_place(flow, queues), flow.pool_size
    if flow.then and flow.verb == "write":  # what waits for the next device lies within the region
        queues = replace(queues, tx=0.0)
    yield from _packets(flow, queues, name, steps, flow.rx_slots, region)


_RINGS = ("rx_ring", "rings_per_core", "cores")
_DPDK_KNOBS = (*_RINGS, "tx_ring", "pool_buffers", "pool_cache")
_READS_ALL: dict[str, object] = {"mode": "receive", "touch": "all", "access": "read"}
# Each least_packet_s is below the best published figure, so that only the impossible is flagged.
STACKS = {
    stack.name: stack
    for stack in (
        Stack("dpdk", dpdk, title="DPDK", evidence="header", knobs=_DPDK_KNOBS),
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
            backlog_bytes=96 << 10,  # one or two batches of GRO or TSO
            copies_into="user_buffer_bytes",
            sockets=True,
        ),
        Stack(
            "af_packet",
            af_packet,
            title="AF_PACKET",
            defaults=_READS_ALL | {"user_buffer_bytes": 2 << 20},  # libpcap's
            modes=("receive",),
            least_packet_s=60e-9,
            rings="linux",
            backlog_bytes=128 << 10,  # a worker gets a block only when it is full
            copies_into="user_buffer_bytes",
        ),
        Stack(
            "vhost",
            vhost,
            title="a switch with virtio guests",
            least_packet_s=25e-9,
            knobs=_DPDK_KNOBS,
            backlog_bytes=32 << 10,  # about one burst of large packets
            copies_into="guest_ring",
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


def _touch(flow: Network, access: str, lines: int, lag: Number, queue: str) -> Step:
    """A core's access to a packet, which a device has written unless the flow only transmits."""
    return Step(f"core_{access}" + ("" if flow.mode == "transmit" else "_io"), lines, lag, queue)


def _in_place(flow: Network, queues: CoreQueues) -> list[Step]:
    """A NIC writes the packet, a core touches it where it lies, and a NIC reads it."""
    at_touch = queues.rx - queues.served + queues.software
    steps = [] if flow.mode == "transmit" else [Step("device_write")]
    queue = "ring" if steps else "free"
    steps += [_touch(flow, flow.access, touched_lines(flow.touch), at_touch, queue)]
    if flow.writes:
        steps += [_touch(flow, "write", touched_lines(flow.writes), at_touch, "core")]
    if flow.mode != "receive":
        steps += [Step("device_read", ALL_LINES, queues.rx + queues.software + queues.tx, "tx")]
    return steps


def _mbufs(flow: Network, queues: CoreQueues, steps: list[Step]) -> Iterator[Pool]:
    circulating = flow.pool_size * (flow.pool_cache < REFILL_BUFFERS)
    return _packets(flow, queues, "mbufs", steps, flow.rx_slots, circulating)


def _kernel_pages(flow: Network, queues: CoreQueues, steps: list[Step]) -> Iterator[Pool]:
    driver = DRIVERS[flow.driver]
    jumbo = flow.packet_sizes[-1][0] > driver.kernel.room_bytes
    return _driver_pages(flow, queues, steps, driver.kernel_jumbo if jumbo else driver.kernel)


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
    behind = queues.software + queues.tx + queues.recycle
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
    lines = touched_lines(disk.touch)
    handovers = 1 + (disk.then == "send" and disk.touch != "none")
    # Encryption is the slowest stage, so the blocks in flight queue before it.
    usual = larger(1, depth / 2) if disk.then == "encrypt" else 1
    wait = smaller(disk.wait_blocks or usual, (depth - 0.5) / handovers)
    if disk.direction == "write":
        steps = [Step(f"core_{disk.access}", lines), Step("device_read", ALL_LINES, wait, "queue")]
    else:
        steps = [Step("device_write"), Step(f"core_{disk.access}_io", lines, wait, "queue")]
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
    bands = _zipf_bands(lines, user.zipf_exponent, 1) if user.pattern == "zipf" else [(lines, 1.0)]
    for number, (count, share) in enumerate(bands):
        shared = f"{user.name} {number}" if user.shared else ""
        pool = _working_set(count, user.access, share, shared)
        yield pool._replace(random=user.pattern != "sequential")


def _zipf_bands(lines: float, exponent: float, item_lines: float) -> list[tuple[float, float]]:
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


def _forwarded(pools: list[Pool], queues: CoreQueues) -> Iterator[Pool]:
    """Another device, such as an SSD or a GPU, reads the data from where the stack leaves it."""
    last_role = "copy" if any(pool.role == "copy" for pool in pools) else "payload"
    for pool in pools:
        if pool.role != last_role:
            yield pool
            continue
        read = Step("device_read", lag=queues.rx + queues.software + queues.tx, queue="tx")
        buffers = larger(pool.buffers, (read.lag - pool.steps[0].lag + 1) * pool.uses)
        yield pool._replace(buffers=buffers, steps=(*pool.steps, read))


def stack_pools(workload: Workload, queues: CoreQueues) -> Iterator[Pool]:
    """One core's pools, as its software uses them."""
    if workload.kind == "storage":
        yield from storage(workload)
    elif workload.kind == "memory":
        yield from neighbour(workload)
    else:
        pools = list(workload.io_stack.pools(workload, queues))
        if isinstance(workload.stack, Stack):
            pools = checked_pools(workload.stack, pools)
        yield from _forwarded(pools, queues) if workload.then else pools
        if is_given(workload.app_working_set_bytes):
            yield from _application(workload, queues)
