"""Do the readers stream, and do capture lengths agree with tshark's?

Run as `python -m validation.readers`. Writes `validation/reports/readers.md`. It needs about 1 GB
of scratch space, and tshark for one table.
"""

import random
import shutil
import struct
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, cycle, islice, product, repeat
from pathlib import Path

from dcamodel.traces.capture import read_packet_sizes
from validation import constructed_logs as logs
from validation.reporting import Cost, cost_of, describe_host, markdown_table, write_report

LOG_SAMPLES = 36_000
PACKETS = 10_000_000
TSHARK_PACKETS = 1_000_000
LEVEL = (1.8e8, 0.7, 0.9)
PQOS_HEADER = "Time,Core,IPC,LLC Misses,LLC[KB],MBL[MB/s],MBR[MB/s]\n"
LOGS = {
    "pqos": lambda samples: chain(
        [PQOS_HEADER],
        (
            f"2025-01-01 {n // 3600:02}:{n // 60 % 60:02}:{n % 60:02},{core},1.5,{n},9.0,5.0,0.1\n"
            for n in range(samples)
            for core in (0, 1)
        ),
    ),
    "pcm-pcie": lambda samples: logs.pcie_csv(repeat(LEVEL, samples)),
    "pcm-memory": lambda samples: logs.memory_csv(repeat((2000, 3000), samples)),
    "perf": lambda samples: logs.perf_csv(repeat(LEVEL, samples)),
}
CAPTURES = {"pcap": logs.pcap, "pcapng": logs.pcapng}
CAPTURE_SHAPES = {  # the byte order, and the bytes kept of each packet
    "cut to 64 B": ("<", 64),
    "cut to 64 B, big-endian": (">", 64),
    "whole frames": ("<", 65_535),
}
INIT = ("init", "--cpu", "xeon-gold-6140", "--out", "-", "--capture")
VALIDATE = (
    *("validate", "--cpu", "xeon-gold-6140", "--cores", "4", "--rx-ring", "512"),
    *("--packet", "1500", "--rate", "100G", "--tolerance", "100%", "--trace"),
)


# Each at ten times a generous size: what writes its lines, its length, and the reader's call.
TABLES = {
    "A histogram of 200,000 rows": (
        lambda rows: chain(["size,count\n"], (f"{64 + n % 1400},{n}\n" for n in range(rows))),
        200_000,
        "from dcamodel.traces.tables.histogram import read_histogram as read; "
        "read(open(sys.argv[1]))",
    ),
    "A table of 10,000 measurements": (
        lambda rows: chain(
            ["preset,cores,rx_ring,packet_bytes,rate_mpps,write_hit\n"],
            (f"6140,4,{64 + n},1500,8.2,0.5\n" for n in range(rows)),
        ),
        10_000,
        "from dcamodel.traces.tables.measurements import read_measurements as read; "
        "read(sys.argv[1])",
    ),
    "A scenario with 60,000 packet sizes": (
        lambda sizes: chain(
            ['machine.preset = "6140"\n[[workload]]\ncores = 1\nrx_ring = 64\nrate = "1G"\n'],
            ["[workload.packet_bytes]\n"],
            (f"{size} = 1\n" for size in range(1, sizes + 1)),
        ),
        60_000,
        "from dcamodel import load; load(sys.argv[1])",
    ),
}


def dcamodel(
    arguments: Sequence[str], path: Path, chunks: Iterable[bytes], status: int = 0
) -> Cost:
    with path.open("wb") as file:
        file.writelines(chunks)
    return cost_of([sys.executable, "-m", "dcamodel", *arguments, str(path)], status=status)


def wire_lengths(count: int) -> Iterator[int]:
    generator = random.Random(0)
    return islice(cycle([generator.randint(60, 1514) for _ in range(10_007)]), count)


def scaling_row(title: str, least: Cost, tenth: Cost, whole: Cost) -> list[str]:
    growth = (whole.cpu_s - least.cpu_s) / (tenth.cpu_s - least.cpu_s)
    return [
        title,
        f"{tenth.peak_mb:.0f}",
        f"{whole.peak_mb:.0f}",
        f"{whole.cpu_s:.1f}",
        f"{growth:.1f}",
    ]


def scaling(path: Path) -> Iterator[list[str]]:
    for command, names in ((("counters",), LOGS), (VALIDATE, ["pcm-pcie"])):
        for name in names:
            sizes = (5, LOG_SAMPLES // 10, LOG_SAMPLES)
            costs = (dcamodel(command, path, map(str.encode, LOGS[name](n))) for n in sizes)
            yield scaling_row(f"`{command[0]}`, ten hours of {name}", *costs)
    for name, build in CAPTURES.items():
        sizes = (5, PACKETS // 10, PACKETS)
        costs = (dcamodel(INIT, path, build(wire_lengths(count))) for count in sizes)
        yield scaling_row(f"`init`, ten million packets of {name}", *costs)
    for title, (lines, length, call) in TABLES.items():
        costs = []
        for count in (5, length // 10, length):
            with path.open("w") as file:
                file.writelines(lines(count))
            costs.append(cost_of([sys.executable, "-c", f"import sys; {call}", str(path)]))
        yield scaling_row(title, *costs)


def against_tshark(path: Path) -> Iterator[list[str]]:
    listing = path.with_suffix(".txt")
    for (name, build), (shape, options) in product(CAPTURES.items(), CAPTURE_SHAPES.items()):
        command = dcamodel(INIT, path, build(wire_lengths(TSHARK_PACKETS), *options))
        tshark = ["tshark", "-n", "-r", str(path), "-T", "fields", "-e", "frame.len"]
        theirs = cost_of(tshark, listing)
        started_s = time.process_time()
        sizes = read_packet_sizes(path)
        reading_s = time.process_time() - started_s
        with listing.open() as lines:
            agree = sizes == Counter(map(int, lines))
        ratios = (f"{theirs.cpu_s / own_s:.0f}" for own_s in (reading_s, command.cpu_s))
        yield [f"{name}, {shape}", "yes" if agree else "NO", f"{theirs.cpu_s:.1f}", *ratios]


def refusals(path: Path) -> Iterator[list[str]]:
    filler = [b"9" * 1_000_000] * 200
    record = struct.pack("<IIII", 0, 0, 200_000_000, 1500)
    cases = {
        "A line of 200 MB": (("counters",), filler),
        "A record of 200 MB": (INIT, chain(logs.pcap([]), [record], filler)),
    }
    for title, (command, chunks) in cases.items():
        empty = dcamodel(command, path, [], status=2)
        cost = dcamodel(command, path, chunks, status=2)
        yield [title, f"{cost.peak_mb:.0f}", f"{cost.cpu_s / empty.cpu_s:.1f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "input"
        header = [
            "Input",
            "Peak MB, a tenth",
            "Peak MB, all",
            "Seconds, all",
            "Time, all ÷ a tenth",
        ]
        streaming = markdown_table(header, list(scaling(path)))
        refused = markdown_table(
            ["Input", "Peak MB", "Time ÷ an empty file's"], list(refusals(path))
        )
        compared = "Not run: tshark is not installed."
        if shutil.which("tshark"):
            header = ["Capture", "Same lengths", "tshark, s", "÷ our reading", "÷ all of `init`"]
            compared = markdown_table(header, list(against_tshark(path)))
    text = f"""# Readers

Written by `python -m validation.readers` on {describe_host()}.
The inputs are constructed. Times are measured CPU time, of one run each.

## Streaming

Ten hours are {LOG_SAMPLES:,} samples of two sockets or cores.
Packets are cut to 64 bytes. Memory is the whole
process's, and the time to start the command is taken off the ratio. A table of measurements and a
scenario are kept whole, so their memory grows, up to their limits of 10,000 rows and 1 MiB.

{streaming}

## Refusing overlong input

{refused}

## Against tshark

{TSHARK_PACKETS:,} packets of 60 to 1,514 bytes: `read_packet_sizes` against
`tshark -n -T fields -e frame.len`. The frames hold no protocol for tshark to dissect, which is
its fastest case. The last column includes starting Python and writing the scenario.

{compared}
"""
    write_report("readers", text)


if __name__ == "__main__":
    main()
