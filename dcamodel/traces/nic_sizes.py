"""Packet sizes from a NIC's size buckets, which count frames with their check sequence."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from dcamodel.spec import limits

FCS_BYTES = 4
_SHORTEST_FRAME, _FULL_FRAME, _JUMBO_FRAME = 64, 1518, 9018
_RANGE = re.compile(r"rx_(?:size_)?(\d{2,5})(?:_to_(\d{2,5}|max))?_(?:bytes_phy|packets)")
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
_PORT_BYTES = ("rx_bytes_phy", "port.rx_bytes", "rx_bytes.nic")
_HOST_COUNTERS = (("rx_good_bytes", "rx_good_packets"), ("rx_bytes", "rx_packets"))


class Bucket(NamedTuple):
    least_bytes: int
    most_bytes: int
    packets: int


def size_buckets(counters: Mapping[str, int]) -> dict[str, Bucket]:
    """The receive buckets of mlx5, i40e, ice and DPDK, by counter name."""
    buckets = {}
    for name, packets in counters.items():
        # Without the word "size" or "phy", a number in the name is a queue's.
        if (match := _RANGE.fullmatch(name)) and ("size" in name or "phy" in name):
            least = int(match[1])
            most = max(least, _JUMBO_FRAME) if match[2] == "max" else int(match[2] or least)
            if FCS_BYTES < least <= most <= limits.PACKET_BYTES:
                buckets[name] = Bucket(least, most, packets)
        elif match := _UPPER_BOUND.fullmatch(name):
            buckets[name] = Bucket(*_BY_UPPER_BOUND[match[1]], packets)
    return buckets


def _mean_frame_bytes(counters: Mapping[str, int], bucketed_packets: int) -> float | None:
    for name in _PORT_BYTES:
        if counters.get(name) and bucketed_packets:
            return counters[name] / bucketed_packets
    for byte_name, packet_name in _HOST_COUNTERS:
        if counters.get(byte_name) and counters.get(packet_name):
            return counters[byte_name] / counters[packet_name] + FCS_BYTES
    return None


def packet_sizes(counters: Mapping[str, int]) -> dict[int, int]:
    """Packets by size, without the check sequence. With no buckets, all have the mean size.

    Each bucket gets one size, placed so that the mean agrees with the byte counter.
    """
    buckets = [bucket for bucket in size_buckets(counters).values() if bucket.packets > 0]
    packets = sum(bucket.packets for bucket in buckets)
    mean = _mean_frame_bytes(counters, packets)
    if not buckets:
        usable = mean is not None and _SHORTEST_FRAME / 2 <= mean <= limits.PACKET_BYTES
        return {round(mean) - FCS_BYTES: 1} if usable and mean else {}
    # Most frames in the bucket that ends at the MTU are full, if the byte counter allows it.
    pinned = [
        Bucket(_FULL_FRAME, _FULL_FRAME, bucket.packets)
        if bucket.least_bytes < _FULL_FRAME <= bucket.most_bytes
        else bucket
        for bucket in buckets
    ]
    position = 0.5
    if mean is None:
        buckets = pinned
    else:
        if sum(bucket.least_bytes * bucket.packets for bucket in pinned) <= mean * packets:
            buckets = pinned
        least = sum(bucket.least_bytes * bucket.packets for bucket in buckets)
        most = sum(bucket.most_bytes * bucket.packets for bucket in buckets)
        position = min(1.0, max(0.0, (mean * packets - least) / ((most - least) or 1)))
    sizes: dict[int, int] = {}
    for least, most, count in buckets:
        size = round(least + position * (most - least)) - FCS_BYTES
        sizes[size] = sizes.get(size, 0) + count
    return dict(sorted(sizes.items()))
