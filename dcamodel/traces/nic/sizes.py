"""Packet sizes from a NIC's size buckets, which count frames with their check sequence."""

import re
from typing import NamedTuple

from dcamodel.base import limits
from dcamodel.traces.nic.drivers import Counters
from dcamodel.traces.nic.traffic import FCS_BYTES, Traffic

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
_UPPER_BOUND = re.compile(r"(?:port\.)?rx_size_(64|127|255|511|1023|1522|big)(?:\.nic)?")
_BY_UPPER_BOUND = {
    "64": (64, 64),
    "127": (65, 127),
    "255": (128, 255),
    "511": (256, 511),
    "1023": (512, 1023),
    "1522": (1024, 1522),
    "big": (1523, _JUMBO_FRAME),
}
# Counters of the same frames as the buckets, and so with the check sequence.
_PORT_BYTES = ("rx_bytes_phy", "port.rx_bytes", "rx_bytes.nic", "port_rx_bytes")


class Bucket(NamedTuple):
    least_bytes: int
    most_bytes: int
    packets: int


class Sizes(NamedTuple):
    packets: dict[int, int]  # by size, without the check sequence
    from_buckets: bool


def size_buckets(counters: Counters) -> dict[str, Bucket]:
    """The receive buckets, by counter name."""
    bounds = {name: _bounds(name) for name in counters}
    return {name: Bucket(*each, counters[name]) for name, each in bounds.items() if each}


def _bounds(name: str) -> tuple[int, int] | None:
    if match := _UPPER_BOUND.fullmatch(name):
        return _BY_UPPER_BOUND[match[1]]
    for pattern in _RANGES:
        if match := pattern.fullmatch(name):
            least = _LEAST_BYTES.get(match["least"]) or int(match["least"])
            most = max(least, _MOST_BYTES.get(match["most"]) or int(match["most"] or least))
            return (least, most) if least > FCS_BYTES and most <= limits.PACKET_BYTES else None
    return None


def sizes_of(counters: Counters, traffic: Traffic) -> Sizes:
    """The buckets' sizes, or the mean alone if there are none or they count other packets."""
    buckets = [bucket for bucket in size_buckets(counters).values() if bucket.packets > 0]
    bucketed = sum(bucket.packets for bucket in buckets)
    mean = traffic.mean_bytes
    if mean is not None and not _SHORTEST_FRAME / 2 <= mean <= limits.PACKET_BYTES:
        mean = None
    same = (
        _COVERING * traffic.packets <= bucketed <= (traffic.packets + traffic.dropped) / _COVERING
    )
    if not buckets or (mean and not same):
        return Sizes({round(mean): 1} if mean else {}, from_buckets=False)
    port_bytes = next((counters[name] for name in _PORT_BYTES if counters.get(name)), None)
    mean_frame = port_bytes / bucketed if port_bytes else mean and mean + FCS_BYTES
    return Sizes(_placed(buckets, mean_frame), from_buckets=True)


def _placed(buckets: list[Bucket], mean_frame: float | None) -> dict[int, int]:
    """One size for each bucket, placed so that the mean agrees with the byte counter."""
    packets = sum(bucket.packets for bucket in buckets)
    # Most frames in the bucket that ends at the MTU are full, if the byte counter allows it.
    pinned = [
        Bucket(_FULL_FRAME, _FULL_FRAME, bucket.packets)
        if bucket.least_bytes < _FULL_FRAME <= bucket.most_bytes
        else bucket
        for bucket in buckets
    ]
    position = 0.5
    if mean_frame is None:
        buckets = pinned
    else:
        total = mean_frame * packets
        if _span(pinned)[0] <= total <= _span(pinned)[1]:
            buckets = pinned
        least, most = _span(buckets)
        position = min(1.0, max(0.0, (total - least) / ((most - least) or 1)))
    sizes: dict[int, int] = {}
    for least, most, count in buckets:
        size = round(least + position * (most - least)) - FCS_BYTES
        sizes[size] = sizes.get(size, 0) + count
    return dict(sorted(sizes.items()))


def _span(buckets: list[Bucket]) -> tuple[int, int]:
    """The fewest and the most bytes that the buckets can hold."""
    return (
        sum(bucket.least_bytes * bucket.packets for bucket in buckets),
        sum(bucket.most_bytes * bucket.packets for bucket in buckets),
    )
