"""The record of an I/O stack: all that the rest of the package may ask about one."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Literal

from dcamodel.spec.workload.pools import Pool

if TYPE_CHECKING:
    from dcamodel.spec.workload.kinds import CoreQueues, Network


@dataclass(frozen=True)
class Stack:
    """How software moves packets through memory. Give your own as a scenario's `stack`.

    Parameters
    ----------
    name
        As results show it.
    pools
        Yields one core's pools, given the workload and that core's queues. The first pool holds
        the packets that the NIC writes or reads.
    title
        Its name within a sentence.
    defaults
        The values that it gives to keys that a scenario leaves out.
    modes
        The values of `mode` that it takes.
    least_packet_s
        No core handles a packet sooner. A rate that leaves less draws a warning.
    rings
        Who fills the rings, and so their limits and the tool that sets them: a DPDK driver, with
        mbufs; a Linux driver, with pages; or the application, which posts RDMA buffers.
    evidence
        The kind of measured run whose errors size the range. With none, the range is wider.
    knobs
        The keys that an operator can turn, beside placement, masks and DDIO.
    default_pool
        The buffers that circulate on each core if `pool_buffers` is left out; 0 is only those in
        use.
    sockets
        Whether data waits in socket buffers, and is kept until it is acknowledged.
    threads
        Whether the application has a thread on each core. Otherwise it all runs in the kernel.
    """

    name: str
    pools: "Callable[[Network, CoreQueues], Iterable[Pool]]" = field(repr=False)
    _: KW_ONLY
    title: str = ""
    defaults: Mapping[str, object] = field(default_factory=dict, hash=False)
    modes: tuple[str, ...] = ("forward", "receive", "transmit")
    least_packet_s: float = 7e-9
    rings: Literal["dpdk", "linux", "posted"] = "dpdk"
    evidence: str = ""
    knobs: tuple[str, ...] = ("rx_ring", "rings_per_core", "cores")
    default_pool: int = 0
    sockets: bool = False
    threads: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", self.title or f"the stack {self.name}")

    def __str__(self) -> str:
        return self.name
