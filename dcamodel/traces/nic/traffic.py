"""The traffic that a NIC's counters show, checked across its queues, its totals and its port."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from dcamodel.traces.nic import drivers
from dcamodel.traces.nic.drivers import GENERIC, Counters, DriverNames, Pair, matching

FCS_BYTES = 4
_FULL_PACKET_BYTES, _LARGEST_JUMBO_BYTES = 1522, 9728
_LINK_HEADER_BYTES, _TAGS_BYTES, _TCP_HEADERS_BYTES = 14, 8, 66
_AGREEING = 0.97  # counters are read at slightly different moments
_SAME_BYTES = 0.85  # merging drops all headers but the first
_STRAY_SHARE = 0.02
_LOSS_SHARE = 0.001


class Count(NamedTuple):
    packets: int = 0
    mean_bytes: float | None = None  # without the FCS
    by_queue: Counter[int] | None = None


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """What the NIC wrote to the host's buffers."""

    names: DriverNames
    packets: int
    mean_bytes: float | None  # without the FCS
    queue_packets: dict[int, int]  # empty unless the queues' counters cover the traffic
    dropped: int  # in full rings, or in the port's buffer
    shows_loss: bool  # whether a loss would have been counted
    xdp_fate: str | None  # a key of XDP_FATES, if that befell most packets
    doubts: tuple[str, ...]


def read_traffic(
    counters: Counters, driver: str | None = None, mtu_bytes: int | None = None
) -> Traffic:
    names = drivers.names_in(counters, driver)
    ring_full = names.ring_full or GENERIC.ring_full
    lost = max(_total(pattern, counters) for pattern in ring_full)
    port_lost = _total(drivers.PORT_FULL, counters)

    def counts(pairs: Iterable[Pair]) -> list[Count]:
        found = (_count(pair, counters, lost) for pair in pairs)
        return [count for count in found if count.packets > 0]

    queues = _by_queue(counts(names.queues) or counts(GENERIC.queues))
    port = next(iter(counts(names.port) or counts(GENERIC.port)), Count())
    totals = counts(names.host)
    if names is GENERIC or not (totals or queues.packets or port.packets):
        totals = counts(GENERIC.host)
    kernel = counts([drivers.KERNEL])
    own = [queues, *totals] if queues.packets or totals else []
    host = _fullest(own or kernel or [Count()], lost)
    beyond = _AGREEING * _total(drivers.ANY_XDP, counters) > host.packets
    uncounted = names.uncounted or (drivers.ANY_XDP if beyond else "")
    host = _with_xdp(host, uncounted, counters)
    count, doubts = _against_port(host, port, lost + port_lost)
    doubts += _losses(count.packets, lost, port_lost, counters)
    doubts += [names.caution] if names.caution else []
    frames = (
        _as_frames(count, counters, mtu_bytes, doubts) if count.packets == host.packets else count
    )
    if names is GENERIC and count.mean_bytes and not (count.by_queue or kernel or port.packets):
        doubts.append(
            "these counters are of no driver that dcamodel knows, so they were read by their "
            f"names; the size is {FCS_BYTES} B too large if the driver counts the FCS, as igb "
            "does. --driver names it"
        )
    by_queue = _with_xdp(queues, uncounted, counters).by_queue or Counter()
    complete = by_queue.total() >= _AGREEING * host.packets > _STRAY_SHARE * count.packets
    if by_queue.total() and not complete and count.packets == host.packets:
        doubts.append(
            f"the queues' counters hold {by_queue.total() / host.packets:.0%} of the packets, "
            "so they give neither the cores nor their shares"
        )
    fates = {fate: _total(pattern, counters) for fate, pattern in drivers.XDP_FATES.items()}
    return Traffic(
        names=names,
        packets=frames.packets,
        mean_bytes=frames.mean_bytes,
        queue_packets=dict(sorted(by_queue.items())) if complete else {},
        dropped=lost + port_lost,
        shows_loss=any(any(matching(pattern, counters)) for pattern in ring_full)
        and not _total(drivers.PAUSES_SENT, counters),
        xdp_fate=next((fate for fate, n in fates.items() if 2 * n > count.packets > 0), None),
        doubts=tuple(doubts),
    )


def _total(pattern: str, counters: Counters) -> int:
    """Drivers that give both a sum and its parts by queue must not be counted twice."""
    sums = Counter[bool]()
    for queue, count in matching(pattern, counters):
        sums[queue is None] += max(0, count)
    return max(sums.values(), default=0)


def _queue_counts(pattern: str, counters: Counters) -> Counter[int]:
    counts = Counter[int]()
    for queue, count in matching(pattern, counters):
        if queue is not None:
            counts[queue] += count
    return counts


def _count(pair: Pair, counters: Counters, lost: int) -> Count:
    packets, size_bytes = _total(pair.packets, counters), _total(pair.bytes, counters)
    mean = size_bytes / packets - FCS_BYTES * pair.with_fcs if packets and size_bytes else None
    return Count(packets - lost * pair.with_drops, mean, _queue_counts(pair.packets, counters))


def _by_queue(counts: list[Count]) -> Count:
    """A name such as `rx_64_frames` is a size's, not a queue's: queues start at 0 or 1."""
    return next((count for count in counts if min(count.by_queue or [2]) < 2), Count())


def _fullest(counts: list[Count], lost: int) -> Count:
    """Some counters stand still under XDP, some cover only the first queues, some count drops."""
    most = max(count.packets for count in counts)
    agreeing = [
        count
        for count in counts
        if _AGREEING * most <= count.packets
        or _AGREEING * most <= count.packets + lost <= most / _AGREEING
    ]
    means = (count.mean_bytes for count in agreeing if count.mean_bytes)
    return agreeing[0]._replace(mean_bytes=next(means, None))


def _with_xdp(count: Count, uncounted: str, counters: Counters) -> Count:
    """No byte counter covers what XDP took, so the mean size is lost with those packets."""
    taken = _total(uncounted, counters)
    by_queue = Counter(count.by_queue)
    by_queue.update(_queue_counts(uncounted, counters))
    mean = count.mean_bytes if taken <= _STRAY_SHARE * count.packets else None
    return Count(count.packets + taken, mean, by_queue)


def _against_port(host: Count, port: Count, dropped: int) -> tuple[Count, list[str]]:
    """The host's count, unless the port's shows that it misses what the NIC wrote."""
    arrived = port._replace(packets=max(0, port.packets - dropped))
    if host.packets >= _AGREEING * arrived.packets:
        return host._replace(mean_bytes=host.mean_bytes or port.mean_bytes), []
    if host.packets < _STRAY_SHARE * arrived.packets:
        return arrived, [
            f"the port took {arrived.packets:,} packets but the driver counted {host.packets:,}, "
            "as under DPDK, RDMA or virtual functions; the port's count is used"
        ]
    host_bytes, port_bytes = (each.packets * (each.mean_bytes or 0) for each in (host, arrived))
    if host_bytes >= _SAME_BYTES * port_bytes > 0:
        return arrived, [
            f"the NIC merged {arrived.packets:,} frames into {host.packets:,} packets (LRO or "
            "hardware GRO); the frames on the wire are used"
        ]
    return host._replace(mean_bytes=host.mean_bytes or port.mean_bytes), [
        f"only {host.packets / arrived.packets:.0%} of the port's packets reached this driver's "
        "queues, and only they are used; the rest were filtered, or went to virtual functions, "
        "RDMA or another stack"
    ]


def _losses(packets: int, lost: int, port_lost: int, counters: Counters) -> Iterator[str]:
    offered = packets + lost + port_lost
    if lost > _LOSS_SHARE * offered:
        yield (
            f"the NIC dropped {lost / offered:.1%} of the packets because its RX rings were full; "
            "`dcamodel recommend` weighs the causes"
        )
    if port_lost > _LOSS_SHARE * offered:
        yield (
            f"the port dropped {port_lost / offered:.1%} of the packets from its own buffer, "
            "which points to PCIe or the NIC rather than to a ring"
        )
    if refills := _total(drivers.NO_MBUF, counters):
        yield f"the mbuf pool was empty at {refills:,} refills of a ring; give it more buffers"
    if pauses := _total(drivers.PAUSES_SENT, counters):
        yield (
            f"the NIC sent {pauses:,} pause frames, so the sender held back what the host would "
            "have dropped; to see that loss, read it again after `ethtool -A DEVICE tx off`"
        )


def _as_frames(count: Count, counters: Counters, mtu_bytes: int | None, doubts: list[str]) -> Count:
    """Packets above the MTU were merged from full frames, each with headers of its own."""
    mean = count.mean_bytes or 0.0
    merged = f"packets average {mean:,.0f} B, so they were probably merged (GRO, LRO or TSO)"
    if mtu_bytes and mean > mtu_bytes + _LINK_HEADER_BYTES + _TAGS_BYTES > 2 * _TCP_HEADERS_BYTES:
        frame = mtu_bytes + _LINK_HEADER_BYTES
        doubts.append(f"{merged}; they are counted as frames of {frame:,} B, which fill the MTU")
        frames = count.packets * (mean - _TCP_HEADERS_BYTES) / (frame - _TCP_HEADERS_BYTES)
        return Count(round(frames), frame)
    limit = _FULL_PACKET_BYTES if _total(drivers.MERGING, counters) else _LARGEST_JUMBO_BYTES
    if not mtu_bytes and mean > limit:
        doubts.append(f"{merged}, and the wire has more and smaller ones; give --packet and --rate")
    return count
