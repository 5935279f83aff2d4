"""What NIC drivers keep in circulation, read from the sources of DPDK 25.11 and Linux 6.12."""

from typing import NamedTuple

from dcamodel.spec.workload.pools import Number, larger, smaller

REFILL_BUFFERS = 64  # a pool's cache that is smaller than one refill of the ring is bypassed
MOST_POOL_CACHE = 512  # RTE_MEMPOOL_CACHE_MAX_SIZE, in a default build


class Rings(NamedTuple):
    """The sizes that a driver gives its rings."""

    rx: int  # by default
    tx: int
    least: int
    most: int
    multiple: int = 0  # 0: a power of two

    def accepts(self, size: int) -> bool:
        whole = size % self.multiple == 0 if self.multiple else size.bit_count() == 1
        return whole and self.least <= size <= self.most


class Layout(NamedTuple):
    """The memory behind one slot of a Linux RX ring."""

    stride_bytes: int
    room_bytes: int  # for data; a longer packet takes several buffers
    buffers_per_slot: int = 1
    least_slots: int = 1
    packed_bytes: int = 0  # packets lie end to end, at steps of this


class Driver(NamedTuple):
    dpdk: Rings
    linux: Rings
    completion_lines: tuple[float, float]  # that the NIC writes for a packet: DPDK, and Linux
    kernel: Layout
    kernel_jumbo: Layout
    xdp_drop: Layout
    xdp_forward: Layout
    holds_tx_ring: bool = False  # under DPDK it frees sent buffers only when the ring is full
    free_batch: int = 16  # otherwise this many wait to be freed
    inlining: tuple[int, int] = (1, 0)  # from so many TX queues, packets up to so many bytes
    has_rdma: bool = True
    measured: tuple[str, ...] = ()  # the kinds of ring with which any run was measured

    def sent_buffers(self, tx_ring: Number, rings: int, unsent: Number) -> Number:
        """Under DPDK: the buffers that the NIC has read and the driver still holds."""
        if self.holds_tx_ring:
            return larger(rings * self.free_batch, rings * (tx_ring - 32) - unsent)
        return rings * smaller(self.free_batch, tx_ring / 4)


_PAGE = Layout(4096, 4096)


def _intel(dpdk: Rings, linux: Rings, completion_lines: tuple[float, float]) -> Driver:
    """Each slot alternates between the halves of a page, unless XDP drops the packet."""
    halves = Layout(2048, 2048, buffers_per_slot=2)
    jumbo = Layout(4096, 3072, buffers_per_slot=2)
    return Driver(dpdk, linux, completion_lines, halves, jumbo, Layout(2048, 2048), halves, True)


def _on_page_pool(driver: Driver) -> Driver:
    """With libeth, a slot has one buffer, or a page under XDP."""
    return driver._replace(
        kernel=Layout(2048, 2048),
        kernel_jumbo=Layout(4096, 3072),
        xdp_drop=_PAGE,
        xdp_forward=_PAGE,
    )


_ICE = _intel(Rings(1024, 1024, 64, 8160, 32), Rings(2048, 256, 64, 8160, 32), (0.5, 0.5))
_IAVF_RINGS = Rings(512, 512, 64, 4096, 32)
DRIVERS = {
    "mlx5": Driver(
        dpdk=Rings(256, 256, 32, 32768),
        linux=Rings(1024, 1024, 64, 8192),
        completion_lines=(1.0, 1.0),
        kernel=Layout(2048, 2048, least_slots=512),
        kernel_jumbo=Layout(16384, 16384, least_slots=64, packed_bytes=256),
        xdp_drop=_PAGE._replace(least_slots=256),
        xdp_forward=_PAGE._replace(least_slots=256),
        inlining=(8, 268),
        measured=("dpdk", "linux", "posted"),
    ),
    "ice": _ICE,
    "ice-page-pool": _on_page_pool(_ICE),  # from Linux 6.19
    "iavf": _on_page_pool(_intel(_IAVF_RINGS, _IAVF_RINGS, (0.5, 0.5))),
    "i40e": _intel(
        Rings(1024, 1024, 64, 8160, 32), Rings(512, 512, 64, 4096, 32), (0.5, 0.25)
    )._replace(measured=("dpdk", "linux")),
    "ixgbe": _intel(
        Rings(256, 256, 64, 8192, 8), Rings(512, 512, 64, 8192, 8), (0.25, 0.25)
    )._replace(has_rdma=False),
    "bnxt": Driver(
        dpdk=Rings(512, 512, 16, 8192),
        linux=Rings(511, 511, 64, 2047, 1),
        completion_lines=(0.5, 0.5),
        kernel=_PAGE,
        kernel_jumbo=_PAGE._replace(buffers_per_slot=4),
        xdp_drop=_PAGE,
        xdp_forward=_PAGE,
        free_batch=64,
    ),
}
