"""Wire lengths from a pcap or pcapng capture. Only the record headers are looked at."""

import io
import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress

from dcamodel.base import limits
from dcamodel.base.errors import InputError
from dcamodel.base.files import StrPath
from dcamodel.traces.text.streams import Warn, ignore, open_bytes

PACKET_RECORD_LIMIT = 1 << 20  # four times tcpdump's largest snapshot length
BLOCK_LIMIT = 1 << 24
JUMBO_BYTES = 9728  # the largest frame that common NICs take
_FULL_FRAME_BYTES = 1522  # of the usual MTU, with two VLAN tags
# TCP over IPv4 and IPv6, with and without time stamps and a VLAN tag; then tunnels and UDP.
_USUAL_SEGMENTS = (1448, 1460, 1428, 1440, 8948, 8960)
_USUAL_HEADERS = (54, 58, 66, 70, 74, 78, 86, 90)
_OTHER_SEGMENTS, _HEADERS = range(1200, 1473), range(42, 161)
_SIZES_TRIED = 200
_BUFFER_BYTES = 1 << 18  # small enough to stay in the CPU's cache
_OFFLOADS = (
    "they are packets that the host merged (GRO, LRO or TSO), not frames on the wire; "
    "capture again after `ethtool -K DEVICE gro off lro off tso off`"
)

_PCAP_HEADER_BYTES = 24
# Magic number: bytes in a record's header. Microseconds, nanoseconds, and Kuznetsov's variant.
_PCAP_MAGICS = {0xA1B2C3D4: 16, 0xA1B23C4D: 16, 0xA1B2CD34: 24}
_SECTION, _INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 0x0A0D0D0A, 1, 2, 3, 6
_SECTION_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_SMALLEST_BLOCK = {_PACKET: 32, _OLD_PACKET: 32, _SIMPLE_PACKET: 16, _INTERFACE: 20}
_EMPTY_BLOCK_BYTES = 12
_ETHERNET = 1

# Takes the buffer and its place in the file, adds each whole record's wire length to the list,
# and returns the bytes used.
Walker = Callable[[memoryview, int, list[int]], int]


def read_packet_sizes(path: StrPath, warn: Warn = ignore) -> dict[int, int]:
    """Packets by wire length in bytes, however few bytes of each were captured."""
    with open_bytes(path, warn) as stream:
        link_types: set[int] = set()
        if stream.peek()[:4] == _SECTION.to_bytes(4, "big"):
            walk, start = _pcapng_walker(link_types), 0
        else:
            walk, start = _pcap_walker(stream, link_types), _PCAP_HEADER_BYTES
        counts: Counter[int] = Counter()
        for lengths in _walk_chunks(stream, walk, start, warn):
            known = len(counts)
            counts.update(lengths)
            if len(counts) > known and (longest := max(counts)) > limits.PACKET_BYTES:
                raise InputError(
                    f"has packets of {longest:,} bytes, above the limit of "
                    f"{limits.PACKET_BYTES:,}: if the file is not damaged, {_OFFLOADS}"
                )
        del counts[0]
        if not counts:
            raise InputError("holds no complete packet")
    counts = _as_frames(counts, warn)
    if link_types - {_ETHERNET}:
        warn("not captured as Ethernet (`-i any`?), so lengths are off by the link header")
    return dict(sorted(counts.items()))


def _as_frames(counts: Counter[int], warn: Warn) -> Counter[int]:
    """The frames that were on the wire, where the lengths show how the host merged them."""
    large = Counter({size: n for size, n in counts.items() if size > _FULL_FRAME_BYTES})
    if shape := _merged_shape(large):
        header, segment = shape
        warn(
            f"{large.total():,} packets are whole segments of {segment:,} B that the host merged "
            f"(GRO, LRO or TSO); they are counted as the frames of {header + segment:,} B that "
            "were on the wire"
        )
        for size, count in large.items():
            whole, rest = divmod(size - header, segment)
            counts[size] -= count
            counts[header + segment] += whole * count
            if rest:
                counts[header + rest] += count
    elif merged := sum(count for size, count in large.items() if size > JUMBO_BYTES):
        warn(f"{merged:,} packets are longer than any jumbo frame: {_OFFLOADS}")
    elif large and 2 * large[max(large)] < large.total():  # jumbo frames pile up at the MTU
        warn(
            f"{large.total():,} packets are above {_FULL_FRAME_BYTES:,} B; unless the MTU allows "
            f"that, {_OFFLOADS}"
        )
    return +counts


def _merged_shape(large: Counter[int]) -> tuple[int, int] | None:
    """The header and the segment, if most large packets are one header and several segments."""
    common, best, most = large.most_common(_SIZES_TRIED), None, large.total() / 2
    for segment in (*_USUAL_SEGMENTS, *_OTHER_SEGMENTS) if large else ():
        by_header = defaultdict(list)
        for size, count in common:
            if size > 2 * segment and size % segment in _HEADERS:
                by_header[size % segment].append(count)
        for header, fitting in by_header.items():
            # Any one or two lengths fit some segment by chance.
            is_usual = segment in _USUAL_SEGMENTS and header in _USUAL_HEADERS
            if sum(fitting) > most and (is_usual or len(fitting) > 2):
                best, most = (header, segment), sum(fitting)
    return best


def _walk_chunks(
    stream: io.BufferedReader, walk: Walker, offset: int, warn: Warn
) -> Iterator[list[int]]:
    buffer, rest = memoryview(bytearray(_BUFFER_BYTES)), 0
    while added := stream.readinto1(buffer[rest:]):
        filled = rest + added
        lengths: list[int] = []
        used = walk(buffer[:filled], offset, lengths)
        rest, offset = filled - used, offset + used
        if rest == len(buffer):  # one record fills it
            buffer = memoryview(bytearray(buffer) * 2)
        elif used:
            buffer[:rest] = buffer[used:filled]
        yield lengths
    if rest:
        warn(f"the capture is truncated: its last record, at byte {offset:,}, was left out")


def _pcap_walker(stream: io.BufferedReader, link_types: set[int]) -> Walker:
    header = stream.read(_PCAP_HEADER_BYTES)
    magics = {order: struct.unpack(f"{order}I", header[:4].ljust(4))[0] for order in "<>"}
    order = next((order for order, magic in magics.items() if magic in _PCAP_MAGICS), None)
    if order is None:
        raise InputError("not a pcap or pcapng capture" if header else "is empty")
    if len(header) < _PCAP_HEADER_BYTES:
        raise InputError("the capture is truncated inside its header")
    link_types.add(struct.unpack_from(f"{order}I", header, 20)[0] & 0xFFFF)
    header_bytes = _PCAP_MAGICS[magics[order]]
    read_lengths = struct.Struct(f"{order}8xII").unpack_from

    def walk(buffer: memoryview, offset: int, lengths: list[int]) -> int:
        position = captured = 0
        with suppress(struct.error):  # the buffer's end, which is cheaper to hit than to look for
            while True:
                captured, wire = read_lengths(buffer, position)
                lengths.append(wire)
                position += header_bytes + captured
        if position > len(buffer):
            del lengths[-1]
            position -= header_bytes + captured
            if captured > PACKET_RECORD_LIMIT:
                raise _damaged(offset + position, _too_long(captured, PACKET_RECORD_LIMIT))
        return position

    return walk


def _damaged(byte: int, cause: str) -> InputError:
    return InputError(f"byte {byte:,}: {cause}; the file is damaged")


def _too_long(record_bytes: int, limit: int) -> str:
    return f"a record of {record_bytes:,} bytes is above the limit of {limit:,}"


def _pcapng_walker(link_types: set[int]) -> Walker:
    order = "<"  # each section has its own

    def walk(buffer: memoryview, offset: int, lengths: list[int]) -> int:
        nonlocal order
        position = 0
        while position + _EMPTY_BLOCK_BYTES <= len(buffer):
            position = _walk_packet_blocks(buffer, position, order, lengths)
            if buffer[position : position + 4] == _SECTION.to_bytes(4, "big"):
                if (mark := bytes(buffer[position + 8 : position + 12])) not in _SECTION_ORDERS:
                    raise _damaged(offset + position, "a section has no byte-order mark")
                order = _SECTION_ORDERS[mark]
            kind, size, first_word = struct.unpack_from(f"{order}III", buffer, position)
            if size > BLOCK_LIMIT:
                raise _damaged(offset + position, _too_long(size, BLOCK_LIMIT))
            if size < _SMALLEST_BLOCK.get(kind, _EMPTY_BLOCK_BYTES) or size % 4:
                raise _damaged(offset + position, f"a block cannot be {size} bytes long")
            if position + size > len(buffer):
                break
            if struct.unpack_from(f"{order}I", buffer, position + size - 4)[0] != size:
                raise _damaged(offset + position, "a block's two lengths differ")
            if kind in (_PACKET, _OLD_PACKET):
                lengths.append(struct.unpack_from(f"{order}I", buffer, position + 24)[0])
            elif kind == _SIMPLE_PACKET:
                lengths.append(first_word)
            elif kind == _INTERFACE:
                link_types.add(struct.unpack_from(f"{order}H", buffer, position + 8)[0])
            position += size
        return position

    return walk


def _walk_packet_blocks(buffer: memoryview, position: int, order: str, lengths: list[int]) -> int:
    """Hurry through a run of plain packet blocks, and stop before the last or any odd one."""
    # One read takes a block's closing length together with the next block's header.
    read_seam = struct.Struct(f"{order}III16xI").unpack_from
    seam = position - 4
    with suppress(struct.error):
        kind, size, wire = struct.unpack_from(f"{order}II16xI", buffer, position)
        while kind == _PACKET and size >= 32:
            closing, kind, next_size, next_wire = read_seam(buffer, ahead := seam + size)
            if closing != size:
                break
            lengths.append(wire)
            seam, size, wire = ahead, next_size, next_wire
    return seam + 4
