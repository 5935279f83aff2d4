"""The simulator's speed against pycachesim's, and its memory. Needs `pip install pycachesim`.

pycachesim is under the AGPL, so it is used for this comparison alone and is no dependency.
"""

import importlib.util
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from dcamodel import Scenario
from dcamodel.base.units import LINE_BYTES
from dcamodel.sim.simulator import Simulator
from dcamodel.spec.workload.pools import lines_in
from validation.reporting import describe_host, markdown_table, write_report

MEMORY_LIMIT_MB = 500
ROUNDS = 15
ROUND_ACCESSES = 5e6
RUN_PACKETS = (100_000, 10_000_000)

FORWARDING = {"cores": 4, "rx_ring": 1024, "packet_bytes": 1500, "rate": "100 Gbps"}
HEADLINE = "Forwarding 1,500 B packets"
TOUCHING = "The same, touching every line"
TARGET_RATIOS = {HEADLINE: 3, TOUCHING: 2.5}
CASES = {
    HEADLINE: FORWARDING,
    "The same with rings of 4,096": FORWARDING | {"rx_ring": 4096},
    "The same with timed queues": FORWARDING | {"service": {"cost": "100 ns"}},
    TOUCHING: FORWARDING | {"touch": "all"},
    "Receiving, and reading every line": FORWARDING
    | {"mode": "receive", "touch": "all", "access": "read"},
}

Round = Callable[[], int]  # does some work, and returns the line accesses made


class Speeds(NamedTuple):
    """Line accesses a second, by round."""

    ours: tuple[float, ...]
    theirs: tuple[float, ...]

    @property
    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    def cells(self) -> list[str]:
        ratios = self.ratios
        millions = [f"{statistics.median(each) / 1e6:.0f} M/s" for each in self]
        spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
        return [*millions, f"{statistics.median(ratios):.1f}", spread]


def our_round(scenario: Scenario) -> Round:
    simulator = Simulator(scenario)
    return lambda: simulator.advance(ROUND_ACCESSES / simulator.accesses_per_s).total.line_accesses


def pycachesim_round(scenario: Scenario) -> Round:
    """Its fastest path: loads only, a whole list of buffers in each call to its C code."""
    from cachesim import Cache, CacheSimulator, MainMemory

    machine, workload = scenario.machine, scenario.workloads[0]
    memory = MainMemory()
    llc = Cache("LLC", machine.llc_sets, machine.llc_ways, LINE_BYTES, "LRU")
    memory.load_to(llc)
    memory.store_from(llc)
    l2 = Cache("L2", machine.l2_sets, machine.l2_ways, LINE_BYTES, store_to=llc, load_from=llc)
    simulator = CacheSimulator(l2, memory)
    lines, buffers = lines_in(workload.packet_sizes[0][0]), workload.cores * workload.rx_ring
    starts = [buffer * workload.stride_lines * LINE_BYTES for buffer in range(buffers)]
    laps = round(ROUND_ACCESSES / TARGET_RATIOS[HEADLINE] / (buffers * lines))

    def run() -> int:
        for _ in range(laps):
            simulator.load(starts, length=lines * LINE_BYTES)
        return laps * buffers * lines

    return run


def race(scenario: Scenario) -> Speeds:
    """The two take turns, so that both meet the same load on the host."""
    ours, theirs = our_round(scenario), pycachesim_round(scenario)
    ours(), theirs()  # compiles, and fills the caches
    rounds = [(_accesses_per_s(ours), _accesses_per_s(theirs)) for _ in range(ROUNDS)]
    return Speeds(*zip(*rounds, strict=True))


def _target(speeds: dict[str, Speeds], name: str) -> str:
    met = statistics.median(speeds[name].ratios) >= TARGET_RATIOS[name]
    return f"{TARGET_RATIOS[name]}, which is {'met' if met else 'missed'}"


def _accesses_per_s(work: Round) -> float:
    start_s = time.process_time()
    return work() / (time.process_time() - start_s)


def peak_memory_mb(packets: int) -> float:
    """Of a fresh process, as Linux counts it."""
    script = (
        "import dcamodel, pathlib\n"
        f"scenario = dcamodel.Scenario.build('xeon-gold-6140', **{FORWARDING})\n"
        f"dcamodel.simulate(scenario, packets={packets})\n"
        "print(pathlib.Path('/proc/self/status').read_text())"
    )
    status = subprocess.check_output([sys.executable, "-c", script], text=True)
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def main() -> None:
    if importlib.util.find_spec("cachesim") is None:
        raise SystemExit("this benchmark needs pycachesim: pip install pycachesim")
    speeds = {name: race(Scenario.build("xeon-gold-6140", **keys)) for name, keys in CASES.items()}
    peaks_mb = {packets: peak_memory_mb(packets) for packets in RUN_PACKETS}
    speed_table = markdown_table(
        ["Scenario", "dcamodel", "pycachesim", "Ratio", "Its range"],
        [[name, *each.cells()] for name, each in speeds.items()],
    )
    memory_table = markdown_table(
        ["Packets", "Peak"], [[f"{packets:,}", f"{mb:.0f} MB"] for packets, mb in peaks_mb.items()]
    )
    report = f"""# Simulator speed and memory

Written by `python -m validation.simulator_speed` on {describe_host()}.

Measured line accesses for each second of one thread's CPU time. Both simulators have the Gold
6140's L2 and LLC, and go through the buffers of four rings. pycachesim only loads them, which is
its fastest path. The two alternate for {ROUNDS} rounds, and the figures are medians. The first
row's target is a ratio of {_target(speeds, HEADLINE)}. With every line touched it is
{_target(speeds, TOUCHING)}.

{speed_table}

Half of a forwarded packet's accesses are NIC reads, which need only a lookup. A receiver's
accesses cost most, because its L2 is full, so that each searches it for a victim. These rows run
the kernel for LRU on one socket; other policies, shared lines and slices are slower.

Peak resident memory of a process that simulates the first row, with the kernel already compiled.
The limit is {MEMORY_LIMIT_MB} MB.

{memory_table}
"""
    write_report("simulator_speed", report)
    if "missed" in report:
        raise SystemExit("the simulator is slower than its target")
    if max(peaks_mb.values()) > MEMORY_LIMIT_MB:
        raise SystemExit("the simulator takes more memory than its limit")


if __name__ == "__main__":
    main()
