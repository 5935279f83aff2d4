"""Counter logs and captures with invented contents, for the reader benchmark and the tests."""

import random
import struct
from collections.abc import Iterable, Iterator

Level = tuple[float, float, float]  # full-line writes a second, their hit rate, the reads' hit rate


def _jitter(seed: int = 0) -> Iterator[float]:
    generator = random.Random(seed)
    while True:
        yield generator.uniform(0.995, 1.005)


def _clock(second: int) -> str:
    return f"{second // 3600 % 24:02}:{second // 60 % 60:02}:{second % 60:02}.250"


def pcie_csv(levels: Iterable[Level], socket: int = 0, partial_hit: float = 1.0) -> Iterator[str]:
    """`pcm-pcie -e -csv` on two Skylake sockets, with one partial write to 23 full ones."""
    for (writes, write_hit, read_hit), jitter in zip(levels, _jitter(), strict=False):
        yield "Skt,PCIRdCur,RFO,CRd,DRd,ItoM,PRd,WiL\n"
        for number in (0, 1):
            full = writes * jitter * (number == socket)
            total = [round(full), round(full / 23), 0, 0, round(full), 0, 0]
            rates = (read_hit, partial_hit, 0, 0, write_hit, 0, 0)
            hit = [round(count * rate) for count, rate in zip(total, rates, strict=True)]
            miss = [count - hits for count, hits in zip(total, hit, strict=True)]
            for label, row in (("Total", total), ("Miss", miss), ("Hit", hit)):
                yield f"{number},{','.join(map(str, row))}({label})\n"


def memory_csv(megabytes: Iterable[tuple[float, float]], socket: int = 0) -> Iterator[str]:
    """`pcm-memory -nc -csv`, from MB/s read and written."""
    names = "Mem Read (MB/s),Mem Write (MB/s),Memory (MB/s)"
    yield ",,SKT0,SKT0,SKT0,SKT1,SKT1,SKT1,System,System,System\n"
    yield f"Date,Time,{names},{names},Read,Write,Memory\n"
    for second, ((read, write), jitter) in enumerate(zip(megabytes, _jitter(), strict=False)):
        groups = [(10.0, 5.0), (read * jitter + 10, write * jitter + 5)]
        groups.insert(socket, (read * jitter, write * jitter))
        values = ",".join(f"{r:8.2f},{w:8.2f},{r + w:8.2f}" for r, w in groups)
        yield f"2026-01-01,{_clock(second)},{values}\n"


def perf_csv(levels: Iterable[Level]) -> Iterator[str]:
    """`perf stat -x, -I 1000 --per-socket` on two Ice Lake sockets."""
    samples = zip(levels, _jitter(), strict=False)
    for second, ((writes, write_hit, read_hit), jitter) in enumerate(samples, 1):
        kinds = (("itom", 1, write_hit), ("itomcachenear", 1 / 23, 1.0), ("pcirdcur", 1, read_hit))
        for socket in (0, 1):
            for kind, share, hit in kinds:
                for outcome, part in (("hit", hit), ("miss", 1 - hit)):
                    count = round(writes * jitter * share * part * (socket == 0))
                    event = f"unc_cha_tor_inserts.io_{outcome}_{kind}"
                    yield f"{second:16.9f},S{socket},1,{count},,{event},21354000000,66.67,,\n"


def _frame(wire_bytes: int, snapshot_bytes: int) -> bytes:
    # An EtherType that nothing dissects, which is tshark's fastest case.
    return (bytes(12) + b"\x88\xb5").ljust(wire_bytes, b"\0")[: min(wire_bytes, snapshot_bytes)]


def pcap(
    lengths: Iterable[int], order: str = "<", snapshot_bytes: int = 64, magic: int = 0xA1B2C3D4
) -> Iterator[bytes]:
    yield struct.pack(f"{order}IHHiIII", magic, 2, 4, 0, 0, snapshot_bytes, 1)
    for wire in lengths:
        frame = _frame(wire, snapshot_bytes)
        yield struct.pack(f"{order}IIII", 1, 0, len(frame), wire) + frame


def pcapng_block(kind: int, body: bytes, order: str = "<") -> bytes:
    body += bytes(-len(body) % 4)
    size = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", kind) + size + body + size


def pcapng(lengths: Iterable[int], order: str = "<", snapshot_bytes: int = 64) -> Iterator[bytes]:
    yield pcapng_block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order)
    yield pcapng_block(1, struct.pack(f"{order}HHI", 1, 0, snapshot_bytes), order)
    for wire in lengths:
        frame = _frame(wire, snapshot_bytes)
        yield pcapng_block(6, struct.pack(f"{order}5I", 0, 0, 0, len(frame), wire) + frame, order)
