"""What each NIC driver calls its counters. The names are those of Linux 6.12 and DPDK 25.11.

A pattern is a regular expression over lower-case names, in which `#` is a queue's number. All the
counters that match one pattern are added. Patterns side by side are alternatives.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

Counters = Mapping[str, int]


class Pair(NamedTuple):
    """A packet counter, and the byte counter of the same packets."""

    packets: str
    bytes: str = ""
    with_fcs: bool = False
    with_drops: bool = False  # it also counts what a full ring then lost


class DriverNames(NamedTuple):
    name: str
    signs: tuple[str, ...]  # counters that together tell this driver from those below it
    like: str = "mlx5"  # if it is not modelled, the driver whose buffers circulate most alike
    queues: tuple[Pair, ...] = ()
    host: tuple[Pair, ...] = ()  # all queues together
    port: tuple[Pair, ...] = ()  # the wire, with virtual functions and whatever is dropped later
    ring_full: tuple[str, ...] = ()
    uncounted: str = ""  # packets that XDP took, and that the pairs leave out
    dpdk_sign: str = ""  # an extended statistic that tells its DPDK driver from those below it
    pci_ids: str = ""  # vendor:device, for a port that no kernel driver holds
    # The Linux release that took it to the page pool, and the modelled drivers before and since.
    page_pool: tuple[tuple[int, int], str, str] | None = None
    caution: str = ""  # what its counters cannot show


_CAST = "(uni|multi|broad)cast"
_UMB = "[umb]cast"
_MLX5_XDP = "rx(#|)_(xdp_(drop|redirect|tx|tx_xmit)|xsk_(packets|xdp_drop|xdp_redirect))"
_INTEL_QUEUES = Pair("rx_queue_#_packets", "rx_queue_#_bytes")
_I40E_QUEUES = Pair(r"rx-#\.(rx_)?packets", r"rx-#\.(rx_)?bytes")
_BROADCOM_QUEUES = rf"\[#\]: rx_{_UMB}_packets"
_PLAIN = Pair("rx_packets", "rx_bytes")

# Extended statistics, telemetry's plain ones, and testpmd's, whatever the poll-mode driver.
DPDK = DriverNames(
    "DPDK",
    signs=("rx_good_packets|(q_)?ipackets0?|rx-packets|rx_size_\\w+_packets",),
    queues=(Pair("rx_q#_?packets", "rx_q#_?bytes"), Pair("q_ipackets#", "q_ibytes#")),
    host=(
        Pair("rx_good_packets", "rx_good_bytes"),
        Pair("ipackets", "ibytes"),
        Pair("rx-packets", "rx-bytes"),
    ),
    port=(Pair("rx_phy_packets", "rx_phy_bytes"),),
    ring_full=("rx_missed_errors", "imissed", "rx-missed", "rx_out_of_buffer"),
)
DRIVERS = (
    DriverNames(
        "mlx5",
        signs=(r"rx_\w+_phy|rx_out_of_buffer|rx_vport_\w+|rx#_xsk_\w+|rx(#|)_xdp_tx_xmit",),
        queues=(Pair("rx#_packets", "rx#_bytes"),),
        host=(_PLAIN,),
        port=(
            Pair("rx_packets_phy", "rx_bytes_phy", with_fcs=True),
            Pair(f"rx_vport_(rdma_)?{_CAST}_packets", f"rx_vport_(rdma_)?{_CAST}_bytes"),
        ),
        ring_full=("rx_out_of_buffer",),
        uncounted=_MLX5_XDP,
        dpdk_sign="rx_out_of_buffer|rx_phy_packets",
        pci_ids="15b3:10[12].",
    ),
    DriverNames(
        "i40e",
        signs=(r"port\.rx_\w+",),
        queues=(_I40E_QUEUES,),
        host=(_PLAIN, Pair(f"rx_{_CAST}", with_drops=True)),
        port=(Pair(rf"port\.rx_{_CAST}", r"port\.rx_bytes", with_fcs=True),),
        ring_full=("rx_missed_errors", "rx_dropped"),
        dpdk_sign="rx_flow_director_atr_match_packets",
        pci_ids="8086:(157[24]|158[0-9ab]|15ff|104[ef]|101f|37(c[ef]|d[0-3])|0cf8|0d58)",
    ),
    DriverNames(
        "ixgbe",
        signs=("rx_(pkts|bytes)_nic|rx_no_dma_resources|hw_rsc_aggregated",),
        queues=(_INTEL_QUEUES,),
        host=(_PLAIN,),
        port=(Pair("rx_pkts_nic", "rx_bytes_nic", with_fcs=True),),
        ring_full=("rx_no_dma_resources|rx_missed_errors", "rx_no_buffer_count"),
        dpdk_sign="flow_director_added_filters|rx_size_1024_to_max_packets",
        pci_ids="8086:(10f[789bc]|1528|154[ad]|1557|156[03]|15a[a-e]|15c[2-8ae]|15d1|15e[45])",
    ),
    DriverNames(
        "ice",
        signs=(r"\w+\.nic|rx_unicast", r"\w+\.nic|rx_queue_#_packets"),
        queues=(_INTEL_QUEUES,),
        host=(Pair(f"rx_{_CAST}", "rx_bytes", with_fcs=True, with_drops=True),),
        port=(Pair(rf"rx_{_CAST}\.nic", r"rx_bytes\.nic", with_fcs=True),),
        ring_full=("rx_dropped",),
        dpdk_sign="rx_size_1523_to_max_packets",
        pci_ids="8086:(159.|188[a-e]|189.|124[c-f]|151d|12d.|579[c-f])",
        page_pool=((6, 19), "ice", "ice-page-pool"),
    ),
    DriverNames(
        "iavf",
        signs=(r"rx-#\.packets", "rx_discards"),
        queues=(_I40E_QUEUES,),
        host=(Pair(f"rx_{_CAST}", "rx_bytes", with_fcs=True, with_drops=True),),
        ring_full=("rx_discards",),
        pci_ids="8086:(154c|1889|37cd)",
        page_pool=((6, 10), "i40e", "iavf"),
    ),
    DriverNames(
        "igb",
        like="ixgbe",
        signs=("rx_long_byte_count|rx_no_buffer_count|rx_queue_#_(csum_err|alloc_failed)",),
        queues=(_INTEL_QUEUES,),
        host=(_PLAIN._replace(with_fcs=True),),
        ring_full=("rx_queue_#_drops", "rx_no_buffer_count", "rx_missed_errors", "rx_fifo_errors"),
    ),
    DriverNames(
        "bnxt",
        signs=(r"\[#\]: rx_ucast_bytes|rx_total_ring_discards|rx_64b_frames",),
        queues=(Pair(_BROADCOM_QUEUES, rf"\[#\]: rx_{_UMB}_bytes"),),
        port=(Pair("rx_total_frames", "rx_bytes", with_fcs=True),),
        ring_full=(r"\[#\]: rx_discards", "rx_total_ring_discards", "rx_total_discard_pkts"),
        dpdk_sign="rx_total_frames",
        pci_ids="14e4:(16[c-f].|17[56].|180.|1614)",
    ),
    DriverNames(
        "bnx2x",
        signs=(r"\[#\]: rx_bytes|rx_brb_discard",),
        queues=(Pair(_BROADCOM_QUEUES, r"\[#\]: rx_bytes"),),
        host=(Pair(f"rx_{_UMB}_packets", "rx_bytes"),),
        ring_full=("rx_discards", r"\[#\]: rx_discards"),
    ),
    DriverNames(
        "tg3",
        signs=("rx_octets", r"rxbds_empty|rx_\w+_octet_packets|rx_ucast_packets"),
        host=(Pair(f"rx_{_UMB}_packets", "rx_octets", with_fcs=True),),
        ring_full=("rx_discards", "rxbds_empty"),
    ),
    DriverNames(
        "sfc",
        like="ixgbe",
        signs=("port_rx_(packets|nodesc_drops)",),
        queues=(Pair(r"rx-#\.rx_packets"),),
        port=(Pair("port_rx_packets", "port_rx_bytes", with_fcs=True),),
        ring_full=("port_rx_nodesc_drops", "rx_nodesc_drop_cnt"),
    ),
    DriverNames(
        "be2net",
        signs=("rxq#: rx_pkts",),
        queues=(Pair("rxq#: rx_pkts", "rxq#: rx_bytes"),),
        ring_full=("rxq#: rx_drops_no_frags",),
    ),
    DriverNames(
        "ena",
        like="bnxt",
        signs=("queue_#_rx_cnt",),
        queues=(Pair("queue_#_rx_cnt", "queue_#_rx_bytes"),),
    ),
    DriverNames(
        "vmxnet3",
        signs=(r"\[#\]: ucast pkts rx",),
        queues=(Pair(rf"\[#\]: {_UMB} pkts rx", rf"\[#\]: {_UMB} bytes rx"),),
        ring_full=(r"\[#\]: pkts rx oob",),
    ),
    DriverNames(
        "hv_netvsc",  # its queues' counters cover only what the virtual function did not carry
        signs=("vf_rx_packets", "tx_scattered|rx_queue_#_packets|cpu#_rx_packets"),
        queues=(Pair("cpu#_rx_packets", "cpu#_rx_bytes"),),
        host=(Pair(r"(vf_rx|rx_queue_\d+)_packets", r"(vf_rx|rx_queue_\d+)_bytes"),),
        caution="hv_netvsc shows neither the rings nor the drops of the virtual function behind "
        "it; run init on that function's interface, which `ip link` lists beside it",
    ),
    DriverNames(
        "virtio",
        signs=("rx_queue_#_kicks|rx#_kicks",),
        queues=(_INTEL_QUEUES,),
    ),
)

_GAP = r"[\W_]{0,3}"
_PACKETS, _BYTES = "(packets|pkts|frames|cnt)", "(bytes|octets)"
_ANY_CAST = "(u|m|b|uni|multi|broad)cast"
_QUEUE = rf"(?=.*(rx|rcv))(rx{_GAP})?(queue|ring|channel|ch|rvec|q)?{_GAP}#{_GAP}((rx|rcv){_GAP})?"
_LOST = r"(drop|drops|dropped|discards?|missed|no_?bufs?|no_?buffers?|no_?desc|out_of_buffer)"
_LOST += r"(_(packets|pkts|frames|errors|count|cnt|drops))?"


def _pair(shape: str, with_fcs: bool = False) -> Pair:
    return Pair(shape.format(_PACKETS), shape.format(_BYTES), with_fcs)


# The usual ways to spell a counter, for a driver or a release that the table lacks.
GENERIC = DriverNames(
    "unknown",
    signs=(),
    queues=(
        Pair(_QUEUE + _PACKETS, _QUEUE + _BYTES),
        Pair(f"{_QUEUE}{_ANY_CAST}_{_PACKETS}", f"{_QUEUE}{_ANY_CAST}_{_BYTES}"),
        _pair(r"rx_{}(\[|_q|_queue_?)#\]?"),
    ),
    host=(
        _pair("rx_{}"),
        _pair("(rx_(good|total)_{0}|rx_{0}_(ok|good|total)|in_?{0}|{0}_(rx|received))"),
        Pair(f"rx_{_ANY_CAST}(_{_PACKETS})?", f"rx_{_BYTES}"),
        Pair(f"rx_{_ANY_CAST}(_{_PACKETS})?", f"rx_{_ANY_CAST}_{_BYTES}"),
    ),
    port=(
        _pair(r"((port|mac|phy)[._]rx_{0}|rx_{0}[._](port|mac|phy|nic))", with_fcs=True),
        Pair("(eth-mac-)?framesreceivedok"),  # ethtool's standard groups
    ),
    ring_full=(f"rx_{_LOST}", _QUEUE + _LOST, "rx_(fifo|over)_errors", "rx_no_dma_resources"),
)
# The kernel's own count for an interface, which `init --iface` saves beside the driver's.
KERNEL = Pair("kernel_rx_packets", "kernel_rx_bytes")
# Lost in the port's own buffer, before any ring.
PORT_FULL = (
    r"rx_discards_phy|rx_phy_discard_packets|port\.rx_(dropped|discards)|rx_dropped\.nic"
    "|port_rx_overflow|rx_brb_discard|rx_stat_discard|rx_drops_no_pbuf"
)
MERGING = r".*(hw_rsc_aggregated|lro[_ ](packets|pkts)|tpa_(packets|aggregations)|gro_packets).*"
NO_MBUF = "rx_mbuf_allocation_errors|rx[-_]nombuf"  # failed refills, not packets
PAUSES_SENT = (
    r"tx_pause_(ctrl_phy|frames)|(port\.)?link_xoff_tx(\.nic)?|tx_(flow_control_xoff|xoff_packets)"
)
# What became of the packets that an XDP program saw.
ANY_XDP = "rx(_queue_|_|)(#|)_?xdp_(drops?|tx|tx_xmit|redirects?)"
XDP_FATES = {
    "drop": "rx(_queue_|_|)(#|)_?xdp_drops?",
    "forward": "rx(_queue_|_|)(#|)_?xdp_(tx|tx_xmit|redirects?)",
    "socket": "rx(#|)_xsk_xdp_redirect",
}
RECEIVED = re.compile(r"rx|rcv|received|^(q_)?i(packets|bytes|missed)|^in_?(packets|octets)")
_TRAFFIC = re.compile(r"packets|pkts|frames|bytes|octets|cast|size_|rx_cnt|xdp_(drop|redi|tx_x)")
_MODULES = {"i40evf": "iavf", "ixgbevf": "ixgbe", "igc": "igb", "e1000e": "igb"}


def counts_traffic(name: str) -> bool:
    """Whether this is a counter of what was received, which can only rise."""
    return bool(RECEIVED.search(name) and _TRAFFIC.search(name))


def as_received(counters: Counters) -> dict[str, int]:
    """The counters of what was sent, under the names that they would have if it were received."""
    return {
        re.sub(r"^(q_)?o(?=packets|bytes)", r"\1i", name).replace("tx", "rx"): count
        for name, count in counters.items()
        if re.search(r"tx|^(q_)?o(packets|bytes)", name) and not re.search("rx|xdp", name)
    }


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    numbered = pattern.replace("#", r"(?P<queue>\d{1,4})", 1)  # a sign may have several
    return re.compile(numbered.replace("#", r"\d{1,4}"), re.ASCII)


def tally(pattern: str, counters: Counters) -> Counter[int | None]:
    """The counters that have this name, added up by queue. None stands for no queue."""
    counts = Counter[int | None]()
    for match in filter(None, map(_compiled(pattern).fullmatch, counters)):
        queue = match.groupdict().get("queue")
        counts[int(queue) if queue else None] += max(0, counters[match.string])
    return counts


def _has(pattern: str, names: Collection[str]) -> bool:
    return any(map(_compiled(pattern).fullmatch, names))


def names_in(counters: Collection[str], driver: str | None = None) -> DriverNames:
    """The row that these counters follow. `driver` is a module's name, if that is known."""
    if _has(DPDK.signs[0], counters):
        return DPDK
    if driver is not None and (row := driver_named(driver)):
        return row
    rows = (row for row in DRIVERS if all(_has(sign, counters) for sign in row.signs))
    return next(rows, GENERIC) if driver is None else GENERIC


def driver_behind(counters: Collection[str]) -> DriverNames | None:
    """The driver that printed these counters, in the kernel or in DPDK, if their names tell."""
    if (row := names_in(counters)) is DPDK:
        return next((each for each in DRIVERS if _has(each.dpdk_sign, counters)), None)
    return None if row is GENERIC else row


def driver_named(name: str) -> DriverNames | None:
    """The row of a kernel module (`mlx5_core`), a DPDK driver (`net_ice`) or a PCI identity."""
    bare = re.sub("^net_|_(core|en|net|pci|vf)$", "", name.strip().lower())
    bare = _MODULES.get(bare, bare)
    rows = (row for row in DRIVERS if bare == row.name or re.fullmatch(row.pci_ids, bare))
    return next(rows, None) if bare else None
