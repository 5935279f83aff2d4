"""The traffic that a NIC's counters show, checked across its queues, totals, port and buckets."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from dcamodel.base import limits
from dcamodel.traces.nic import drivers
from dcamodel.traces.nic.drivers import GENERIC, Counters, Pair, tally

FCS_BYTES = 4
_FULL_PACKET_BYTES, _LARGEST_JUMBO_BYTES = 1522, 9728
_LINK_HEADER_BYTES, _TAGS_BYTES, _TCP_HEADERS_BYTES = 14, 8, 66
_AGREEING = 0.97  # counters are read at slightly different moments
_SAME_BYTES = 0.85  # merging drops all headers but the first
_STRAY_SHARE = 0.02
_LOSS_SHARE = 0.001

_SHORTEST_FRAME, _FULL_FRAME, _JUMBO_FRAME = 64, 1518, 9018
_COVERING = 0.9  # of the packets, for buckets to describe them
_LEAST, _MOST = r"(?P<least>\d{2,5}|15xx)", r"(?P<most>\d{2,5}|15xx|max|jumbo)"
_RANGES = tuple(
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"rx_{_LEAST}(_to_{_MOST})?_bytes_phy",  # mlx5
        rf"rx_size_{_LEAST}(_to_{_MOST})?_packets",  # DPDK
        rf"rx_{_LEAST}b(_{_MOST}b)?_frames",  # bnxt
        rf"port_rx_{_LEAST}(_to_{_MOST})?",  # sfc
        rf"rx_{_LEAST}(_or_less|_to_{_MOST})_octet_packets",  # tg3
        rf"rx-rmon-etherstatspkts{_LEAST}(to{_MOST})?octets",  # ethtool's standard groups
    )
)
_LEAST_BYTES = {"15xx": _FULL_FRAME + 1}
_MOST_BYTES = {"15xx": _FULL_FRAME, "max": _JUMBO_FRAME, "jumbo": _JUMBO_FRAME}
# Intel names a bucket by its upper edge alone.
_UPPER_BOUND = re.compile(r"(?:port\.)?rx_size_(64|127|255|511|1023|1522|big)(?:\.nic)?")
_BY_UPPER_BOUND = {
    str(most): (below + 1, most) for below, most in pairwise((63, 64, 127, 255, 511, 1023, 1522))
} | {"big": (1523, _JUMBO_FRAME)}
# Counters of the same frames as the buckets, and so with the check sequence.
_PORT_BYTES = ("rx_bytes_phy", "port.rx_bytes", "rx_bytes.nic", "port_rx_bytes")


class Count(NamedTuple):
    packets: int = 0
    mean_bytes: float | None = None  # without the FCS
    by_queue: Counter[int] | None = None


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """What the NIC wrote to the host's buffers."""

    packets: int
    mean_bytes: float | None  # without the FCS
    sizes: dict[int, int]  # packets by size, less the FCS: the buckets', or else the mean alone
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

    # A name such as `rx_64_frames` is a size's, not a queue's: queues start at 0 or 1.
    numbered = counts(names.queues) or counts(GENERIC.queues)
    queues = next((each for each in numbered if min(each.by_queue or [2]) < 2), Count())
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
    by_host = count.packets == host.packets
    frames = _as_frames(count, counters, mtu_bytes, doubts) if by_host else count
    if names is GENERIC and count.mean_bytes and not (count.by_queue or kernel or port.packets):
        doubts.append(
            "these counters are of no driver that dcamodel knows, so they were read by their "
            f"names; the size is {FCS_BYTES} B too large if the driver counts the FCS, as igb "
            "does. --driver names it"
        )
    by_queue = _with_xdp(queues, uncounted, counters).by_queue or Counter()
    complete = by_queue.total() >= _AGREEING * host.packets > _STRAY_SHARE * count.packets
    if by_queue.total() and not complete and by_host:
        doubts.append(
            f"the queues' counters hold {by_queue.total() / host.packets:.0%} of the packets, "
            "so they give neither the cores nor their shares"
        )
    fates = {fate: _total(pattern, counters) for fate, pattern in drivers.XDP_FATES.items()}
    return Traffic(
        packets=frames.packets,
        mean_bytes=frames.mean_bytes,
        sizes=_sizes(counters, frames, lost + port_lost),
        queue_packets=dict(sorted(by_queue.items())) if complete else {},
        dropped=lost + port_lost,
        shows_loss=any(tally(pattern, counters) for pattern in ring_full)
        and not _total(drivers.PAUSES_SENT, counters),
        xdp_fate=next((fate for fate, n in fates.items() if 2 * n > count.packets > 0), None),
        doubts=tuple(doubts),
    )


def _total(pattern: str, counters: Counters) -> int:
    """Drivers that give both a sum and its parts by queue must not be counted twice."""
    counts = tally(pattern, counters)
    return max(counts[None], counts.total() - counts[None])


def _queue_counts(pattern: str, counters: Counters) -> Counter[int]:
    return Counter({queue: n for queue, n in tally(pattern, counters).items() if queue is not None})


def _count(pair: Pair, counters: Counters, lost: int) -> Count:
    packets, size_bytes = _total(pair.packets, counters), _total(pair.bytes, counters)
    mean = size_bytes / packets - FCS_BYTES * pair.with_fcs if packets and size_bytes else None
    return Count(packets - lost * pair.with_drops, mean, _queue_counts(pair.packets, counters))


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
    sized = host._replace(mean_bytes=host.mean_bytes or port.mean_bytes)
    if host.packets >= _AGREEING * arrived.packets:
        return sized, []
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
    return sized, [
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


class Bucket(NamedTuple):
    least_bytes: int
    most_bytes: int
    packets: int


def size_buckets(counters: Counters) -> dict[str, Bucket]:
    """The receive buckets, by counter name."""
    buckets = {}
    for name, packets in counters.items():
        if match := _UPPER_BOUND.fullmatch(name):
            least, most = _BY_UPPER_BOUND[match[1]]
            buckets[name] = Bucket(least, most, packets)
        for match in filter(None, (pattern.fullmatch(name) for pattern in _RANGES)):
            least = _LEAST_BYTES.get(match["least"]) or int(match["least"])
            most = max(least, _MOST_BYTES.get(match["most"]) or int(match["most"] or least))
            if least > FCS_BYTES and most <= limits.PACKET_BYTES:
                buckets[name] = Bucket(least, most, packets)
    return buckets


def _sizes(counters: Counters, frames: Count, dropped: int) -> dict[int, int]:
    buckets = [bucket for bucket in size_buckets(counters).values() if bucket.packets > 0]
    bucketed = sum(bucket.packets for bucket in buckets)
    mean = frames.mean_bytes
    if mean is not None and not _SHORTEST_FRAME / 2 <= mean <= limits.PACKET_BYTES:
        mean = None
    same = _COVERING * frames.packets <= bucketed <= (frames.packets + dropped) / _COVERING
    if not buckets or (mean and not same):
        return {round(mean): 1} if mean else {}
    port_bytes = next((counters[name] for name in _PORT_BYTES if counters.get(name)), None)
    mean_frame = port_bytes / bucketed if port_bytes else mean and mean + FCS_BYTES
    return _placed(buckets, mean_frame)


def _placed(buckets: list[Bucket], mean_frame: float | None) -> dict[int, int]:
    """One size for each bucket, placed so that the mean agrees with the byte counter."""
    # Most frames in the bucket that ends at the MTU are full, if the byte counter allows it.
    pinned = [
        Bucket(_FULL_FRAME, _FULL_FRAME, bucket.packets)
        if bucket.least_bytes < _FULL_FRAME <= bucket.most_bytes
        else bucket
        for bucket in buckets
    ]
    total = mean_frame and mean_frame * sum(bucket.packets for bucket in buckets)
    if total is None or _span(pinned)[0] <= total <= _span(pinned)[1]:
        buckets = pinned
    low, high = _span(buckets)
    position = 0.5 if total is None else min(1.0, max(0.0, (total - low) / ((high - low) or 1)))
    sizes = Counter[int]()
    for least, most, count in buckets:
        sizes[round(least + position * (most - least)) - FCS_BYTES] += count
    return dict(sorted(sizes.items()))


def _span(buckets: list[Bucket]) -> tuple[int, int]:
    """The fewest and the most bytes that the buckets can hold."""
    return sum(least * n for least, _, n in buckets), sum(most * n for _, most, n in buckets)
