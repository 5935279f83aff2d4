"""The three kinds of workload. `docs/scenario.md` explains each key."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from dcamodel.spec import limits
from dcamodel.spec.errors import InputError
from dcamodel.spec.units import LINE_BYTES, NetworkRate

SHORT_QUEUE_PACKETS = 16.0
ALL_LINES = limits.BLOCK_BYTES // LINE_BYTES

Touch = Literal["none", "header", "all"] | int
PerCore = float | tuple[float, ...]
PacketSizes = tuple[tuple[int, float], ...]  # (bytes, probability), ascending


def lines_in(size_bytes: int) -> int:
    return -(-size_bytes // LINE_BYTES)


def touched_lines(touch: Touch) -> int:
    """How many leading lines of a buffer the core touches, if the buffer has that many."""
    return touch if isinstance(touch, int) else {"none": 0, "header": 1, "all": ALL_LINES}[touch]


@dataclass(frozen=True, kw_only=True)
class Queues:
    """Mean packets per core, as given. None stands for the default."""

    rx: PerCore | None = None
    software: PerCore | None = None
    tx: PerCore | None = None
    recycle: PerCore | None = None
    swing: PerCore | None = None


@dataclass(frozen=True, kw_only=True)
class CoreQueues:
    """One core's share of the traffic and its buffers, queue by queue, with defaults filled in."""

    share: float
    replenish: float
    rx: float
    software: float  # taken off the RX ring, but not yet touched
    tx: float
    recycle: float
    idle: float  # waiting in a first-in first-out pool
    swing: float


@dataclass(frozen=True, kw_only=True)
class Service:
    """How packets arrive and what they cost, from which the RX queue emerges."""

    cost_s: float  # per packet, when every line is a hit
    batch: int = 32
    batch_cost_s: float = 0.0  # per poll that finds packets
    arrivals: Literal["uniform", "poisson", "bursts"] = "poisson"
    burst: int = 32  # packets that reach one core back to back, when arrivals are bursts
    stall_s: float = 0.0
    stall_every_s: float = 0.0
    miss_overlap: float = 4.0  # misses that a core has in flight at once

    def __post_init__(self) -> None:
        if self.stall_s and self.stall_every_s <= self.stall_s:
            raise InputError("stall_every: must be given, and be longer than stall")


@dataclass(frozen=True, kw_only=True)
class _Tenant:
    name: str
    cores: int
    cpus: tuple[int, ...] | None = None  # known only if `cores` was given as a CPU list
    cat_mask: int | None = None  # None is all ways
    priority: Literal["high", "low"] = "high"


@dataclass(frozen=True, kw_only=True)
class Network(_Tenant):
    kind: ClassVar[Literal["network"]] = "network"

    mode: Literal["forward", "receive", "transmit"] = "forward"
    rx_ring: int = 0  # transmit mode has none
    packet_sizes: PacketSizes
    rate: NetworkRate
    touch: Touch = "header"
    access: Literal["write", "read"] = "write"
    pool_buffers: int | None = None
    core_shares: tuple[float, ...] | None = None
    aligned: bool = False  # each buffer starts on a 4 KiB boundary
    stride_bytes: int = 37 * LINE_BYTES  # a default DPDK mbuf; grows to hold the largest packet
    app_working_set_bytes: int = 0  # per core, read at random
    app_lines_per_packet: float = 1.0
    ddio: bool = True
    device: str | None = None
    queues: Queues = Queues()
    service: Service | None = None

    def __post_init__(self) -> None:
        per_core = {f"queues.{key}": value for key, value in vars(self.queues).items()}
        for key, value in {"core_shares": self.core_shares, **per_core}.items():
            if isinstance(value, tuple) and len(value) != self.cores:
                raise InputError(f"{key}: has {len(value)} values for {self.cores} cores")
        if self.mode == "transmit":
            if self.service is not None:
                raise InputError("service: a transmit workload has no RX queue to predict")
            return
        if self.rx_ring < 1:
            raise InputError(f"rx_ring: is required in {self.mode} mode")
        rx = self.queues.rx
        if rx is not None and self.service is not None:
            raise InputError("queues.rx: give either this or a [workload.service] to predict it")
        if rx is not None and (longest := max(rx) if isinstance(rx, tuple) else rx) > self.rx_ring:
            raise InputError(f"queues.rx: {longest:g} is longer than the rx_ring of {self.rx_ring}")
        if self.pool_buffers is not None and self.pool_buffers < self.rx_ring:
            raise InputError(
                f"pool_buffers: {self.pool_buffers} cannot fill the rx_ring of {self.rx_ring}"
            )

    @property
    def mean_packet_bytes(self) -> float:
        return sum(size * probability for size, probability in self.packet_sizes)

    @property
    def packets_per_s(self) -> float:
        return self.rate.packets_per_s(self.mean_packet_bytes)

    @property
    def stride_lines(self) -> int:
        return lines_in(max(self.stride_bytes, self.packet_sizes[-1][0]))

    def core_queues(self) -> tuple[CoreQueues, ...]:
        """Each core's queues. Those that the mode lacks are empty, whatever was given."""
        weights = self.core_shares or (1.0,) * self.cores
        total = sum(weights)
        return tuple(self._queues_of(core, weight / total) for core, weight in enumerate(weights))

    def _queues_of(self, core: int, share: float) -> CoreQueues:
        def length(given: PerCore | None, default: float, exists: bool) -> float:
            if not exists:
                return 0.0
            return default if given is None else given[core] if isinstance(given, tuple) else given

        receives, sends = self.mode != "transmit", self.mode != "receive"
        ring = self.rx_ring if receives else 0
        rx = length(self.queues.rx, min(SHORT_QUEUE_PACKETS, ring), receives)
        software = length(self.queues.software, 0.0, receives)
        tx = length(self.queues.tx, SHORT_QUEUE_PACKETS, sends)
        recycle = length(self.queues.recycle, SHORT_QUEUE_PACKETS if sends else 0.0, True)
        return CoreQueues(
            share=share,
            replenish=ring - rx,
            rx=rx,
            software=software,
            tx=tx,
            recycle=recycle,
            idle=max(0.0, (self.pool_buffers or 0) - ring - software - tx - recycle),
            swing=length(self.queues.swing, 0.0, True),
        )


@dataclass(frozen=True, kw_only=True)
class Storage(_Tenant):
    """Inbound blocks. A core reads each line one block's time after the device wrote it."""

    kind: ClassVar[Literal["storage"]] = "storage"

    block_bytes: int
    queue_depth: int  # blocks that each core cycles through
    bytes_per_s: float
    touch: Touch = "all"
    access: Literal["write", "read"] = "read"
    ddio: bool = True
    device: str | None = None


@dataclass(frozen=True, kw_only=True)
class Memory(_Tenant):
    """A neighbour with no I/O. Its cores split the working set and share no lines."""

    kind: ClassVar[Literal["memory"]] = "memory"

    working_set_bytes: int
    pattern: Literal["random", "sequential"] = "random"
    bytes_per_s: float  # demand on L2
    access: Literal["write", "read"] = "read"


Workload = Network | Storage | Memory
