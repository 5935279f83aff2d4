"""The three kinds of workload. `docs/reference/scenario.md` explains each key."""

import math
from dataclasses import field
from typing import Any, ClassVar, Literal

from dcamodel.base import limits
from dcamodel.base.errors import Faults, InputError, refuse_faults
from dcamodel.base.record import Record
from dcamodel.base.units import LINE_BYTES, NetworkRate
from dcamodel.spec.machine.pcie import Link
from dcamodel.spec.observed import Observed
from dcamodel.spec.workload.drivers import DRIVERS, Layout, Rings
from dcamodel.spec.workload.pools import Number, Touch, larger, lines_in, smaller, touched_lines
from dcamodel.spec.workload.stack import Stack
from dcamodel.spec.workload.stacks import STACKS

SHORT_QUEUE_PACKETS = 16.0
MBUF_BYTES = 37 * LINE_BYTES  # from one default DPDK buffer to the next
_SHORT_QUEUE_BYTES = 1 << 20  # fewer messages wait if they are huge
_ROUND_TRIP_S = 100e-6  # within a data centre

PerCore = float | tuple[float, ...]
PacketSizes = tuple[tuple[int, float], ...]  # (bytes, probability), ascending

IMPLIABLE = ("mode", "touch", "access")  # their defaults depend on other keys
# The defaults that a key's value gives to other keys, over its stack's. Later rows win.
IMPLIED: dict[tuple[str, object], dict[str, object]] = {
    ("verb", "read"): {"mode": "transmit", "touch": "none"},
    ("then", "send"): {"touch": "none"},
    ("then", "forward"): {"mode": "receive", "touch": "none"},
    ("direction", "write"): {"access": "write"},
}


def implied_defaults(fields: dict[str, Any]) -> dict[str, Any]:
    rows = (row for (key, value), row in IMPLIED.items() if fields.get(key) == value)
    stack = _record(fields["stack"]).defaults if "stack" in fields else {}
    return {key: value for row in (stack, *rows) for key, value in row.items()}


def _record(stack: str | Stack) -> Stack:
    return STACKS[stack] if isinstance(stack, str) else stack


# Prefetchers keep more misses in flight. With these, one core streams about 11 GB/s from DRAM.
STREAM_MISS_OVERLAP = 16.0


class Queues(Record, kw_only=True):
    """Mean packets per core, as given. None stands for the default."""

    rx: PerCore | None = None
    software: PerCore | None = None
    tx: PerCore | None = None
    recycle: PerCore | None = None
    swing: PerCore | None = None


class CoreQueues(Record, kw_only=True):
    """One core's share of the traffic and its buffers, queue by queue, with defaults filled in."""

    share: float
    replenish: float = 0.0
    rx: float = 0.0
    software: float = 0.0  # taken off the RX ring, but not yet touched
    tx: float = 0.0
    recycle: float = 0.0
    idle: float = 0.0  # waiting in a first-in first-out pool
    swing: float = 0.0
    served: float = 0.0  # of `rx`, those that a batch has touched but not yet handed on


class Service(Record, kw_only=True):
    """How packets arrive and what they cost, from which the RX queue emerges."""

    cost_s: float  # per packet, when every line is a hit
    batch: int = 32
    batch_cost_s: float = 0.0  # per poll that finds packets
    arrivals: Literal["uniform", "poisson", "bursts"] = "poisson"
    burst: int = 32  # packets that reach one core back to back, when arrivals are bursts
    stall_s: float = 0.0
    stall_every_s: float = 0.0
    miss_overlap: float = 4.0  # misses that a core has in flight at once

    @property
    def clump(self) -> float:
        """The packets that arrive at once, at random times; 0 if they are evenly spaced."""
        return {"uniform": 0.0, "poisson": 1.0, "bursts": self.burst}[self.arrivals]

    def __post_init__(self) -> None:
        if self.stall_s and self.stall_every_s <= self.stall_s:
            raise InputError("stall_every: must be given, and be longer than stall")


class _Tenant(Record, kw_only=True):
    name: str
    cores: int
    cpus: tuple[int, ...] | None = None  # known only if `cores` was given as a CPU list
    cgroup: str | None = None
    cat_mask: int | None = None  # None is all ways
    priority: Literal["high", "low"] = "high"
    min_ways: int = 1
    pinned: bool = False  # no planner may change `cat_mask`
    demote: bool = True  # a planner may treat it as an antagonist
    socket: int = 0
    memory_socket: int | None = None  # None is `socket`
    node: int | Literal["interleave"] = 0
    stated: tuple[str, ...] = field(default=(), compare=False, repr=False)  # of IMPLIABLE

    def __post_init__(self) -> None:
        refuse_faults(self, self.faults())

    def faults(self) -> Faults:
        yield from ()

    @property
    def memory_home(self) -> int:
        return self.socket if self.memory_socket is None else self.memory_socket

    @property
    def misses_in_flight(self) -> float:
        """The LLC misses that each core waits for at once."""
        service = getattr(self, "service", None) or Service
        return service.miss_overlap

    def core_queues(self) -> tuple[CoreQueues, ...]:
        return tuple(map(self.queues_of, range(self.cores)))

    def queues_of(self, core: int) -> CoreQueues:
        return CoreQueues(share=1 / self.cores)


class _DeviceUser(_Tenant, kw_only=True):
    ddio: bool = True
    device: str | None = None
    device_socket: int | None = None  # None is `socket`
    pcie: Link | None = None

    @property
    def device_home(self) -> int:
        return self.socket if self.device_socket is None else self.device_socket

    @property
    def offered_per_s(self) -> float:
        raise NotImplementedError

    def most_per_s(self, link: Link) -> Number:
        """The packets or blocks that this link could carry."""
        raise NotImplementedError

    @property
    def link_per_s(self) -> Number:
        return self.most_per_s(self.pcie) if self.pcie else math.inf

    @property
    def work_per_s(self) -> Number:
        """The packets or blocks that get past the link. A memory workload counts lines."""
        return smaller(self.offered_per_s, self.link_per_s) if self.pcie else self.offered_per_s


class Network(_DeviceUser, kw_only=True):
    kind: ClassVar[Literal["network"]] = "network"

    stack: str | Stack = "dpdk"  # a name, or the user's own record; ask `io_stack` about either
    driver: str = "mlx5"
    verb: Literal["send", "write", "read"] = "send"  # RDMA only
    mode: Literal["forward", "receive", "transmit"] = "forward"
    rx_ring: int = 0  # transmit mode has none
    tx_ring: int | None = None  # None is the driver's default
    rings_per_core: int = 1
    packet_sizes: PacketSizes
    rate: NetworkRate
    touch: Touch = "header"
    access: Literal["write", "read"] = "write"
    writes: Touch | None = None  # rewritten by a core whose access is a read
    pool_buffers: int | None = None
    pool_cache: int = 0
    core_shares: tuple[float, ...] | None = None
    aligned: bool = False  # each buffer starts on a 4 KiB boundary
    stride_bytes: int = MBUF_BYTES
    stride_given: bool = False  # otherwise the stride grows to hold the largest packet
    user_buffer_bytes: int = 128 << 10
    guest_ring: int = 256  # QEMU's default
    then: Literal["forward"] | None = None  # another device reads each buffer
    tx_inline: bool = False  # the driver may copy small packets into its TX descriptors
    app_working_set_bytes: int = 0  # used at random; each core's own unless it is shared
    app_lines_per_packet: float = 1.0
    app_zipf_exponent: float = 0.0  # over items, each of the lines that one packet uses
    app_shared: bool = False
    app_access: Literal["write", "read"] = "read"
    queues: Queues = Queues()
    service: Service | None = None
    transport: Literal["tcp", "udp"] = "tcp"  # this and the next two are of sockets
    rtt_s: float | None = None
    flows: int | None = None  # over all cores; None is one a core
    observed: Observed | None = None

    def __post_init__(self) -> None:
        per_core = {f"queues.{key}": value for key, value in vars(self.queues).items()}
        for key, value in {"core_shares": self.core_shares, **per_core}.items():
            if isinstance(value, tuple) and len(value) != self.cores:
                raise InputError(f"{key}: has {len(value)} values for {self.cores} cores")
        super().__post_init__()

    def faults(self) -> Faults:
        pool, rx, stack = self.pool_buffers, self.queues.rx, self.io_stack
        cached = self.pool_cache > 0
        yield "pool_cache: needs pool_buffers, the pool behind it", cached & (pool is None)
        yield "pool_cache: only DPDK's pools have one", cached & (stack.rings != "dpdk")
        if pool is not None:
            yield "pool_cache: {0.pool_cache} is more than pool_buffers", self.pool_cache > pool
        if self.writes:
            yield "writes: {0.io_stack.title} would rewrite only a copy", bool(stack.copies_into)
            yield 'writes: needs access = "read"', self.access != "read"
            beyond = touched_lines(self.writes) > touched_lines(self.touch)
            yield "writes: has more lines than touch", beyond
        yield 'verb: needs stack = "rdma"', self.verb != "send" and stack.rings != "posted"
        wrong_way = self.verb == ("write" if self.mode == "transmit" else "read")
        yield "verb: a {0.verb} at the target cannot have mode {0.mode}", wrong_way
        yield "mode: {0.io_stack.title} has no {0.mode} mode", self.mode not in stack.modes
        yield 'then: needs mode = "receive"', bool(self.then) and self.mode != "receive"
        huge = (self.packet_sizes[-1][0] > limits.PACKET_BYTES) & (stack.rings != "posted")
        yield "packet_bytes: only an RDMA message may be longer than 64 KiB", huge
        if self.mode == "transmit":
            yield "service: a transmit workload has no RX queue to predict", bool(self.service)
            return
        yield "rx_ring: is required in {0.mode} mode", self.rx_ring < 1
        rings = "the rx_ring of {0.rx_ring}" if self.rings_per_core == 1 else "all the core's rings"
        if rx is not None:
            both = bool(self.service)
            yield "queues.rx: give either this or a [workload.service] to predict it", both
            overfull = self.longest_rx > self.rx_slots
            yield f"queues.rx: {{0.longest_rx:g}} is longer than {rings}", overfull
        if pool is not None:
            yield f"pool_buffers: {{0.pool_buffers}} cannot fill {rings}", pool < self.rx_slots

    @property
    def io_stack(self) -> Stack:
        return _record(self.stack)

    @property
    def is_tcp(self) -> bool:
        return self.io_stack.sockets and self.transport == "tcp"

    @property
    def round_trip_s(self) -> float:
        return _ROUND_TRIP_S if self.rtt_s is None else self.rtt_s

    @property
    def least_window_bytes(self) -> float:
        """What each TCP flow must keep in flight to carry its part of the rate."""
        flows = self.cores if self.flows is None else self.flows
        return self.bytes_per_s * self.round_trip_s / flows

    @property
    def pool_size(self) -> int:
        return self.io_stack.default_pool if self.pool_buffers is None else self.pool_buffers

    @property
    def longest_rx(self) -> Number:
        return max(self.queues.rx) if isinstance(self.queues.rx, tuple) else self.queues.rx

    @property
    def mean_packet_bytes(self) -> float:
        return sum(size * probability for size, probability in self.packet_sizes)

    @property
    def packets_per_s(self) -> float:
        return self.rate.packets_per_s(self.mean_packet_bytes)

    @property
    def bytes_per_s(self) -> float:
        """The data rate: what the device moves one way, without the wire's overhead."""
        return self.packets_per_s * self.mean_packet_bytes

    @property
    def offered_per_s(self) -> float:
        return self.packets_per_s

    def most_per_s(self, link: Link) -> Number:
        sends = self.mode != "receive" and not (self.inlines and self.mode == "forward")
        return link.buffers_per_s(self.packet_sizes, self.mode != "transmit", sends)

    @property
    def stride_lines(self) -> int:
        grown = larger(self.stride_bytes, self.packet_sizes[-1][0])
        return lines_in(self.stride_bytes if self.stride_given else grown)

    @property
    def given_layout(self) -> Layout | None:
        """A NIC splits a packet that is longer than the stride at whole KiB."""
        if not self.stride_given:
            return None
        fits = self.packet_sizes[-1][0] <= self.stride_bytes
        room_bytes = self.stride_bytes // 1024 * 1024 or self.stride_lines * LINE_BYTES
        return Layout(self.stride_bytes, self.stride_bytes if fits else room_bytes)

    @property
    def rings(self) -> Rings:
        """The sizes that the driver takes under this stack."""
        driver = DRIVERS[self.driver]
        return driver.dpdk if self.io_stack.rings == "dpdk" else driver.linux

    @property
    def holds_tx_ring(self) -> bool:
        """Whether sent buffers stay out of the pool until the TX ring is full."""
        return self.io_stack.rings == "dpdk" and DRIVERS[self.driver].holds_tx_ring

    @property
    def rx_slots(self) -> int:
        """Descriptors in all of one core's RX rings."""
        return 0 if self.mode == "transmit" else self.rx_ring * self.rings_per_core

    @property
    def tx_slots(self) -> int:
        return self.rings.tx if self.tx_ring is None else self.tx_ring

    @property
    def tx_rings(self) -> int:
        """A core has one for each RX ring."""
        return 1 if self.mode == "transmit" else self.rings_per_core

    @property
    def inlines(self) -> bool:
        """Whether a core copies every packet into its TX descriptor."""
        least_queues, most_bytes = DRIVERS[self.driver].inlining
        in_place = self.io_stack.rings == "dpdk" and not self.io_stack.copies_into
        if not (self.tx_inline and in_place and self.mode != "receive"):
            return False
        return self.cores * self.tx_rings >= least_queues and self.packet_sizes[-1][0] <= most_bytes

    def queues_of(self, core: int) -> CoreQueues:
        """Those that the mode lacks are empty, whatever was given."""

        def length(given: PerCore | None, default: float, exists: bool) -> float:
            if not exists:
                return 0.0
            return default if given is None else given[core] if isinstance(given, tuple) else given

        weights = self.core_shares
        share = weights[core] / sum(weights) if weights else 1 / self.cores
        receives, sends, ring = self.mode != "transmit", self.mode != "receive", self.rx_slots
        stack = self.io_stack
        backlog = stack.backlog_bytes / self.mean_packet_bytes
        short = smaller(SHORT_QUEUE_PACKETS, larger(1, _SHORT_QUEUE_BYTES / self.mean_packet_bytes))
        waiting = short
        if stack.poll_wait_s:
            waiting = larger(short, self.packets_per_s * share * stack.poll_wait_s)
        rx = length(self.queues.rx, smaller(waiting, ring), receives)
        software = length(self.queues.software, backlog, receives)
        unsent = backlog if stack.sockets else short
        if self.then and self.verb == "write":  # one half of a region fills as the other is read
            unsent = larger(self.pool_size, ring) / 2
        tx = length(self.queues.tx, unsent, sends or bool(self.then))
        sent = short
        if self.is_tcp:
            sent = self.packets_per_s * share * self.round_trip_s
        elif stack.rings == "dpdk":
            sent = DRIVERS[self.driver].sent_buffers(self.tx_slots, self.tx_rings, tx)
        recycle = length(self.queues.recycle, sent * sends, True)
        return CoreQueues(
            share=share,
            replenish=ring - rx,
            rx=rx,
            software=software,
            tx=tx,
            recycle=recycle,
            idle=larger(0.0, self.pool_size - ring - software - tx - recycle),
            swing=length(self.queues.swing, 0.0, True),
        )


class Storage(_DeviceUser, kw_only=True):
    """Blocks that a disk delivers to a core or a NIC, or that a core writes to a disk."""

    kind: ClassVar[Literal["storage"]] = "storage"

    block_bytes: int
    queue_depth: int  # blocks that each core cycles through
    bytes_per_s: float
    touch: Touch = "all"
    access: Literal["write", "read"] = "read"
    direction: Literal["read", "write"] = "read"
    then: Literal["send", "encrypt"] | None = None
    streaming_stores: bool = False
    wait_blocks: float | None = None  # queued before each hand-over

    def faults(self) -> Faults:
        encrypts = self.then == "encrypt"
        yield 'streaming_stores: needs then = "encrypt"', self.streaming_stores and not encrypts
        yield "touch: a core must read what it encrypts", encrypts and not touched_lines(self.touch)
        onward = bool(self.then) and self.direction == "write"
        yield "then: a block for the disk goes no further", onward

    @property
    def offered_per_s(self) -> float:
        return self.bytes_per_s / self.block_bytes

    def most_per_s(self, link: Link) -> Number:
        reads = self.direction == "read"
        return link.buffers_per_s(((self.block_bytes, 1.0),), writes=reads, reads=not reads)


class Memory(_Tenant, kw_only=True):
    """A neighbour with no I/O. Its cores split the working set, unless it is `shared`."""

    kind: ClassVar[Literal["memory"]] = "memory"

    working_set_bytes: int
    pattern: Literal["random", "sequential", "zipf"] = "random"
    zipf_exponent: float = 0.99
    shared: bool = False
    bytes_per_s: float  # demand on L2, which its cores reach unless their misses hold them back
    access: Literal["write", "read"] = "read"
    miss_overlap: float | None = None  # None follows from the pattern
    bandwidth_limit: float | None = None  # on its DRAM reads plus writes, in bytes a second

    @property
    def misses_in_flight(self) -> float:
        usual = STREAM_MISS_OVERLAP if self.pattern == "sequential" else Service.miss_overlap
        return usual if self.miss_overlap is None else self.miss_overlap

    def faults(self) -> Faults:
        yield "shared: needs a random or zipf pattern", self.shared and self.pattern == "sequential"

    @property
    def work_per_s(self) -> float:
        return self.bytes_per_s / LINE_BYTES


Workload = Network | Storage | Memory
