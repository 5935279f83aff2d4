"""The record of an I/O stack: all that the rest of the package may ask about one."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Literal

from dcamodel.base.errors import InputError, located, require_known
from dcamodel.spec.machine.protocols import EVENTS
from dcamodel.spec.workload.pools import Pool, larger

if TYPE_CHECKING:
    from dcamodel.spec.workload.kinds import CoreQueues, Network


@dataclass(frozen=True)
class Stack:
    """How software moves packets through memory. Give your own as a scenario's `stack`.

    `pools` yields one core's pools, given the workload and that core's queues. The first holds
    the packets that the NIC moves. The other fields are optional:

    - `title`: its name within a sentence.
    - `defaults`: its values for the keys that a scenario leaves out. `modes`: those that it takes.
    - `least_packet_s`: no core handles a packet sooner, so a faster rate draws a warning.
    - `rings`: who fills them, and so their limits and the tool that sets them. That is a DPDK
      driver with mbufs, a Linux driver with pages, or an application that posts RDMA buffers.
    - `evidence`: the kind of measured run whose errors size the range. With none, it is wider.
    - `knobs`: the keys that an operator can turn, beside placement, masks and DDIO.
    - `default_pool`: the buffers that circulate on each core if `pool_buffers` is left out.
    - `backlog_bytes`: what waits between the ring and the application, by default.
    - `copies_into`: the key that sizes the buffers into which it copies packets, if it does.
    - `sockets`: data waits in socket buffers, and is kept until it is acknowledged.
    - `threads`: the application has a thread on each core, rather than running in the kernel.
    - `poll_wait_s`: how long a packet waits in the RX ring if `queues.rx` is left out.
    - `miss_overlap`: the misses that a core waits for at once, unless its service says.
    - `awaits_completions`: a core's reads of completions count as its own, not as prefetches.
    - `metadata_loads`: the LLC hits that `llc_miss` counts beside each load of data from there.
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
    backlog_bytes: int = 0
    copies_into: str = ""
    sockets: bool = False
    threads: bool = True
    poll_wait_s: float = 0.0
    miss_overlap: float = 4.0
    awaits_completions: bool = True
    metadata_loads: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", self.title or f"the stack {self.name}")

    def __str__(self) -> str:
        return self.name


def checked_pools(stack: Stack, pools: list[Pool]) -> list[Pool]:
    """Those of a user's own stack. Even with empty queues, a pool has the buffer in use."""
    with located(f"stack {stack.name!r}"):
        if not pools or not all(isinstance(pool, Pool) and pool.steps for pool in pools):
            raise InputError("must yield one Pool or more, each with steps")
        require_known("event", [step.event for pool in pools for step in pool.steps], EVENTS)
    return [pool._replace(buffers=larger(1, pool.buffers)) for pool in pools]
