"""What listings of `ss` say of the busy sockets: their backlog, round trip, number and drops."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from dcamodel.base.errors import InputError
from dcamodel.traces.text.cells import plain_line, read_decimal

_ROW = re.compile(
    r"\s*(?:(?P<kind>[a-z_]+\d?) +)?(?:(?P<state>[A-Z][A-Z_\d-]+) +)?"
    r"(?P<unread>\d{1,15}) +(?P<unsent>\d{1,15}) +(?P<local>\S+:\S+) +(?P<peer>\S+:\S+)",
    re.ASCII,
)
_LOOPBACK = re.compile(r"\[?(::ffff:)?127\.|\[?::1\]?:[^:]+$|localhost|.*%lo:")
_IDLE_STATES = ("LISTEN", "TIME-WAIT")  # a listener's Recv-Q counts connections
_DROPS = re.compile(r"skmem:\([^)]*,d(\d{1,15})\)")  # from -m
_RTT_MS = re.compile(r"\brtt:(\d[\d.,]{0,15})/")  # from -i, as are the bytes
_MOVED = re.compile(r"\bbytes_(?:acked|received):(\d{1,20})")
_TCP_HEADER_BYTES = 66  # Ethernet, IP, and TCP with time stamps
_BUFFER_BYTES, _SKB_BYTES = 2048, 256  # UDP's Recv-Q counts whole buffers
_SOCKETS_LIMIT = 2_000_000
# Judged: a login or a resolver stays under these, and a flow that matters has this share.
_BUSY_QUEUE_BYTES, _BUSY_MOVED_BYTES, _BUSY_SHARE = 1000, 1e6, 0.01


class Sockets(NamedTuple):
    """Of one network namespace, without its loopback. Bytes are means over the listings."""

    tcp_bytes: float
    udp_bytes: float
    listings: int
    transport: str | None  # None if no socket is busy
    flows: int  # busy TCP connections
    rtt_s: float | None  # their mean, weighted by their traffic
    udp_drops: int  # between the first listing and the last; of a lone one, ever

    def packets(self, packet_bytes: float) -> float:
        """The unread bytes, as packets."""
        payload_bytes = max(packet_bytes - _TCP_HEADER_BYTES, 1)
        buffer_bytes = max(packet_bytes, _BUFFER_BYTES) + _SKB_BYTES
        return self.tcp_bytes / payload_bytes + self.udp_bytes / buffer_bytes


@dataclass(slots=True)
class _Socket:
    is_udp: bool
    is_login: bool
    unread: int = 0  # added over the listings
    unsent: int = 0
    rtt_s: float | None = None
    totals: dict[str, int] = field(default_factory=dict)  # its own running ones
    before: dict[str, int] = field(default_factory=dict)  # what came before the watch

    def read_details(self, text: str) -> None:
        if drops := _DROPS.search(text):
            self.totals["drops"] = int(drops[1])
        if moved := _MOVED.findall(text):
            self.totals["moved"] = sum(map(int, moved))
        if rtt := _RTT_MS.search(text):
            self.rtt_s = (read_decimal(rtt[1].replace(",", ".")) or 0) / 1000 or None

    def gain(self, total: str) -> int:
        return max(0, self.totals.get(total, 0) - self.before.get(total, 0))

    def weight(self, listings: int) -> float:
        """About the bytes that it carried or lost, or 0 if it is idle."""
        queued, moved = (self.unread + self.unsent) / listings, self.gain("moved")
        moved = 0 if self.is_login and listings == 1 else moved  # that may be of weeks ago
        lost = self.gain("drops") * _BUFFER_BYTES if self.is_udp else 0
        if queued >= _BUSY_QUEUE_BYTES or moved + lost >= _BUSY_MOVED_BYTES:
            return queued + moved + lost
        # An old kernel counts no bytes, so a flow that keeps up is known only by not being ssh.
        is_uncounted = self.rtt_s and "moved" not in self.totals and not self.is_login
        return _BUSY_QUEUE_BYTES if is_uncounted else 0


def read_sockets(lines: Iterable[str]) -> Sockets:
    """From one or several listings of `ss -tuan`, best with `-im`."""
    sockets: dict[tuple[bool, str, str, int], _Socket] = {}
    listed = Counter[tuple[bool, str, str]]()  # several sockets may share a UDP port
    listings, has_rows, socket = 0, False, None
    for line in lines:
        text = plain_line(line[:2000]).replace("\t", " ")
        if "recv-q" in text.lower():
            listings, listed, socket = listings + 1, Counter(), None
            if listings == 2:
                for each in sockets.values():
                    each.before = dict(each.totals)
        elif row := _ROW.match(text):
            socket, is_ip = None, row["kind"] in (None, "tcp", "mptcp", "udp")
            has_rows |= is_ip
            if is_ip and row["state"] not in _IDLE_STATES and not _LOOPBACK.match(row["local"]):
                is_udp = row["kind"] == "udp" or row["state"] == "UNCONN"
                ends = is_udp, row["local"], row["peer"]
                listed[ends] += 1
                is_login = any(end.endswith((":22", ":ssh")) for end in ends[1:])
                socket = sockets.setdefault((*ends, listed[ends]), _Socket(is_udp, is_login))
                socket.unread += int(row["unread"])
                socket.unsent += int(row["unsent"])
        if socket:
            socket.read_details(text)
        if len(sockets) > _SOCKETS_LIMIT:
            raise InputError(f"has over {_SOCKETS_LIMIT:,} sockets")
    if not has_rows and not listings:
        raise InputError("expected the output of `ss -tuan`, with its Recv-Q column")
    return _summed(list(sockets.values()), max(1, listings))


def _summed(sockets: list[_Socket], listings: int) -> Sockets:
    udp = [each for each in sockets if each.is_udp]
    tcp = [(each, each.weight(listings)) for each in sockets if not each.is_udp]
    least = _BUSY_SHARE * max((weight for _, weight in tcp), default=0)
    busy = [(each, weight) for each, weight in tcp if weight > least]
    timed = [(each.rtt_s, weight) for each, weight in busy if each.rtt_s]
    # UDP sockets count no bytes, so the two are compared by what waits in them or is lost.
    by_udp = sum(each.weight(listings) for each in udp)
    by_tcp = sum(each.unread + each.unsent for each, _ in busy) / listings
    return Sockets(
        tcp_bytes=sum(each.unread for each, _ in tcp) / listings,
        udp_bytes=sum(each.unread for each in udp) / listings,
        listings=listings,
        transport="udp" if by_udp > by_tcp else "tcp" if busy else None,
        flows=len(busy),
        rtt_s=sum(rtt * w for rtt, w in timed) / sum(w for _, w in timed) if timed else None,
        udp_drops=sum(each.gain("drops") for each in udp),
    )
