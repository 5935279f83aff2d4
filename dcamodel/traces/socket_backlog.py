"""The bytes that wait in sockets, from one or several listings of `ss`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from dcamodel.base.errors import InputError
from dcamodel.traces.text.cells import plain_line

_ROW = re.compile(
    r"\s*(?:(?P<kind>[a-z_]+\d?) +)?(?:(?P<state>[A-Z][A-Z_\d-]+) +)?"
    r"(?P<unread>\d{1,15}) +\d{1,15} +(?P<local>\S+):\S+ +(?P<peer>\S+):\S+",
    re.ASCII,
)
_LOOPBACK = re.compile(r"\[?(::ffff:)?127\.|\[?::1\]?$|localhost|.*%lo$")
_IDLE_STATES = ("LISTEN", "TIME-WAIT")  # a listener's Recv-Q counts connections
_TCP_HEADER_BYTES = 66  # Ethernet, IP, and TCP with time stamps
_BUFFER_BYTES, _SKB_BYTES = 2048, 256  # UDP's Recv-Q counts whole buffers


class Backlog(NamedTuple):
    """Means over the listings, of all sockets but the loopback's."""

    tcp_bytes: float
    udp_bytes: float
    sockets: float
    listings: int

    def packets(self, packet_bytes: float) -> float:
        payload_bytes = max(packet_bytes - _TCP_HEADER_BYTES, 1)
        buffer_bytes = max(packet_bytes, _BUFFER_BYTES) + _SKB_BYTES
        return self.tcp_bytes / payload_bytes + self.udp_bytes / buffer_bytes


def read_backlog(lines: Iterable[str]) -> Backlog:
    tcp_bytes = udp_bytes = sockets = listings = rows = 0
    for line in lines:
        text = plain_line(line[:300]).replace("\t", " ")
        listings += "recv-q" in text.lower()
        if not (row := _ROW.match(text)) or row["kind"] not in (None, "tcp", "mptcp", "udp"):
            continue
        rows += 1
        if row["state"] in _IDLE_STATES or _LOOPBACK.match(row["local"]):
            continue
        is_udp = row["kind"] == "udp" or row["state"] == "UNCONN"
        if is_udp:
            udp_bytes += int(row["unread"])
        else:
            tcp_bytes += int(row["unread"])
        sockets += row["state"] != "UNCONN" or int(row["unread"]) > 0
    if not rows and not listings:
        raise InputError("expected the output of `ss -tuan`, with its Recv-Q column")
    listings = max(1, listings)
    return Backlog(tcp_bytes / listings, udp_bytes / listings, sockets / listings, listings)
