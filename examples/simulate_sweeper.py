"""Sweeper (Vemmou et al., MICRO 2022): drop consumed RX buffers instead of writing them back.

The machine is the paper's Table I. Its key-value store is stood in for by random reads of a large
table, and its cost for each request is assumed. No x86 CPU has Sweeper's instruction.
"""

from dcamodel import Scenario, simulate
from dcamodel.sim.simulator import Simulator

SHRINK = 32  # caches, rings and tables alike, which keeps the rates and saves time

STORE = Scenario.build(
    "xeon-silver-4314",
    llc_sets=49152 // SHRINK,  # 36 MiB in 12 ways
    l2_sets=1024 // SHRINK,
    # Together these leave a line where it is in the LLC when a core reads it, as in the paper.
    cpu_read_moves_to="shared",
    shared_ways=0,
    memory_peak="102 GB/s",  # four channels of DDR4-3200
    mode="receive",
    cores=24,
    rx_ring=1024 // SHRINK,
    packet_bytes=1024,
    rate="20 Mpps",
    touch="all",
    access="read",
    app_working_set=8 * 2**20 // SHRINK,
    app_lines_per_packet=17,  # a bucket and a 1 KiB value
    queues={"rx": 1},
)
SYSTEMS = {
    "DMA": {"ddio_ways": 0},
    "DDIO, 2 ways": {},
    "DDIO, 6 ways": {"ddio_ways": 6},
    "Sweeper, 2 ways": {"sweeper": True},
    "ideal DDIO": {"ideal_ddio": True},
}


def run(**changes: object):
    return simulate(STORE.replace(changes), runs=1, warmup_laps=3, packets=6000)


def by_system(ring: int) -> dict:
    return {name: run(rx_ring=ring // SHRINK, **changes) for name, changes in SYSTEMS.items()}


def with_backlog(packets: int, **changes: object):
    """Each core has this many packets waiting, of 2,048 buffers."""
    return run(rx_ring=2048 // SHRINK, queues={"rx": packets / SHRINK}, **changes)


def peak_packets_per_s(**changes: object) -> float:
    """Raise the rate until 2% is dropped. Write-backs load DRAM, which slows every miss."""
    # Poisson queues would not shrink with the rings, and so would look SHRINK times too long.
    service = {"cost": "300 ns", "batch": 1, "miss_overlap": 8, "arrivals": "uniform"}
    simulator = Simulator(STORE.replace(changes, queues=None, service=service))
    simulator.advance(0.5e-3)
    rate, peak = simulator.scenario.workloads[0].packets_per_s, 0.0
    while True:
        counters = simulator.advance(2500 / rate).total
        if counters.dropped > 0.02 * counters.packets:
            return peak
        peak, rate = rate, rate * 1.05
        simulator.change(rate=f"{rate} pps")


if __name__ == "__main__":
    print("Simulated DRAM lines per packet.\nring  system            total  premature  consumed")
    for ring in (512, 2048):
        for name, result in by_system(ring).items():
            total, evictions = result.memory_accesses_per_packet.total, result.rx_evictions
            print(
                f"{ring:4}  {name:16} {total:6.1f} "
                f"{evictions.premature:10.1f} {evictions.consumed:9.1f}"
            )
    print("\nPremature write-backs per packet.\nbacklog  2 ways  6 ways  2 ways with Sweeper")
    for backlog in (50, 250, 450):
        two, six, swept = (
            with_backlog(backlog, **changes).rx_evictions.premature
            for changes in ({}, {"ddio_ways": 6}, {"sweeper": True})
        )
        print(f"{backlog:7} {two:7.1f} {six:7.1f} {swept:20.1f}")
    print("\nPeak throughput, with 1,024 buffers a core.")
    for name, changes in SYSTEMS.items():
        print(f"{name:16} {peak_packets_per_s(**changes) / 1e6:5.1f} Mpps")
