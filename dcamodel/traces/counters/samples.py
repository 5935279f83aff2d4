"""One interval of a counter log. None means not measured, or dropped as unusable."""

from dataclasses import dataclass, field
from typing import NamedTuple

GROUP_TRAFFIC = tuple(f"{part}_memory_bytes_per_s" for part in ("local", "remote", "total"))
MEMORY_TRAFFIC = ("memory_read_bytes_per_s", "memory_write_bytes_per_s")
RATES = (*MEMORY_TRAFFIC, "pcie_write_bytes_per_s", "pcie_read_bytes_per_s")


class Transfers(NamedTuple):
    """The 64-byte device transfers of one kind in one interval, and how many hit the LLC.

    A slack is how much a text suffix may have cut off the count beside it.
    """

    total: float
    hits: float | None = None
    total_slack: float = 0.0
    hits_slack: float = 0.0


@dataclass(slots=True)
class CoreSample:
    """A core, a group of cores or a process. Hit rates are of core requests, not of DDIO."""

    ipc: float | None = None
    l2_hit: float | None = None
    l3_hit: float | None = None
    l2_misses: float | None = None  # in this interval
    l3_misses: float | None = None  # in this interval
    llc_occupancy_bytes: float | None = None
    local_memory_bytes_per_s: float | None = None
    remote_memory_bytes_per_s: float | None = None
    total_memory_bytes_per_s: float | None = None


@dataclass(slots=True)
class SocketSample:
    full_writes: Transfers | None = None  # ItoM
    partial_writes: Transfers | None = None  # RFO or ItoMCacheNear
    reads: Transfers | None = None  # PCIRdCur
    any_io: Transfers | None = None  # reads and writes together, where a tool cannot part them
    writes_from_bytes: Transfers | None = None  # pcm-pcie's -B columns, which text cuts less
    reads_from_bytes: Transfers | None = None
    memory_read_bytes_per_s: float | None = None
    memory_write_bytes_per_s: float | None = None
    pcie_write_bytes_per_s: float | None = None  # device to host, all ports together
    pcie_read_bytes_per_s: float | None = None
    all_cores: CoreSample | None = None


class PortSample(NamedTuple):
    socket: int
    write_bytes_per_s: float  # device to host
    read_bytes_per_s: float


@dataclass(slots=True)
class Sample:
    """What one interval holds. A socket whose counters were dropped stays, with no values."""

    interval_s: float | None
    time_s: float | None = None  # on the log's own clock: only differences mean anything
    timestamp: str | None = None  # as the log wrote it
    ticks: float | None = None  # pcm alone: the interval's length on the time stamp counter
    sockets: dict[int, SocketSample] = field(default_factory=dict)
    system: SocketSample | None = None  # pcm's totals
    # By CPU number ("3"), pqos group ("0,2", "pid 71") or perf's scope ("S0-D0-C3", "all").
    cores: dict[str, CoreSample] = field(default_factory=dict)
    ports: dict[str, PortSample] = field(default_factory=dict)  # by "Socket0/stack/part"
    # perf alone: scope ("CPU3", "S0", "S0-D0-C3" or "all"), then lower-case event, to its value
    # in this interval, in perf's unit. None was not counted.
    events: dict[str, dict[str, float | None]] = field(default_factory=dict)


def scaled(value: float | None, unit: float) -> float | None:
    return None if value is None else value * unit
