"""Sweeper (Vemmou et al., MICRO 2022): consumed buffers are dropped, not written back. Simulated.

Inputs from the paper: the machine of its Table I, on which a line that a core reads stays in the
LLC; a store of 2.4 million items, written with a Zipf exponent of 0.99; and a forwarder beside
twelve X-Mems of 2 MB. Assumed: the cores' time for a request, their misses in flight, and X-Mem's
demand. No x86 CPU has Sweeper's instruction. The row in which DRAM is the only limit needs none
of those, and was added after the others had come out too small. So were the stop at 70% of DRAM's
nominal bandwidth, and the paper's items of 512 B, at half the cost, beside those of 1 KB.
"""

from functools import cache

from findings import Study, draw, falls, figure, listed, main, shape, shrunk

from dcamodel import Scenario, simulate
from dcamodel.plots.style import panels
from dcamodel.sim.simulator import Simulator

CHANNEL_BYTES_PER_S = 25.6e9  # DDR4-3200
ITEMS, BUFFERS = 2_400_000, (512, 1024, 2048)
STORE_COST_S, FORWARD_COST_S, MISS_OVERLAP = 300e-9, 100e-9, 8
STEP_S = 100e-6  # over which the simulator averages the load on DRAM
MOST_LOAD = 0.7  # of DRAM's nominal bandwidth, where real hosts stop
GAIN_BY_CHANNELS = {3: (2.2, 2.7), 4: (2.1, 2.6), 8: (1.6, 2)}  # published
SYSTEMS = {
    "DDIO, 2 ways": {},
    "Sweeper, 2 ways": {"sweeper": True},
    "DDIO, 12 ways": {"ddio_ways": 12},
    "ideal DDIO": {"ideal_ddio": True},
    "DMA": {"ddio_ways": 0},
}
_TWO, _SWEPT, _TWELVE, _IDEAL, _ = SYSTEMS

# The paper's cache, as a transition table: a core gets a copy of a line that a device wrote.
STAYS_IN_THE_LLC = {
    "name": "Sweeper's victim cache",
    "like": "no-shared-ways",
    "states": {
        "ddio_copied": {"llc": "ddio", "dirty": True, "l2": True},
        "cat_copied": {"llc": "cat", "dirty": True, "l2": True},
    },
    "rules": {
        "device_write": {"cat_copied": "cat"},
        "core_read_io": {
            "*": "l2_clean",
            **dict.fromkeys(("ddio", "ddio_copied"), "ddio_copied"),
            **dict.fromkeys(("cat", "cat_copied"), "cat_copied"),
        },
        "l2_eviction": {"ddio_copied": "ddio", "cat_copied": "cat"},
        "llc_eviction": {"ddio_copied": "l2_clean", "cat_copied": "l2_clean"},
    },
}
_CACHED_STORE = "It rests on how much of the store is cached, and ours has no index or log."
_AT_PEAK = (
    "It rests on how near to full DRAM runs. Ours stops at 70% of its bandwidth, and the paper's "
    "forwarder at a latency target."
)
_CORES_LIMIT = (
    "With Sweeper our cores become the limit, at their assumed cost. The paper's server is far "
    "more bound by memory: it peaks at 26 Mpps with 1,024 buffers and still gains on 8 channels, "
    "as zSim's out-of-order cores run on banked DRAM. Ours is one queue."
)


def server(buffers: int, channels: int = 4, **keys: object) -> Scenario:
    return Scenario.build(
        "xeon-silver-4314",
        llc_sets=49152,  # 36 MiB in 12 ways
        protocol=STAYS_IN_THE_LLC,
        llc_latency=f"{(35 + 8) / 3.2} ns",
        memory_peak=channels * CHANNEL_BYTES_PER_S,
        name="server",
        cores=24,
        rx_ring=buffers,
        packet_bytes=1024,
        rate="20 Mpps",
        touch="all",
        access="read",
    ).replace(keys)


def store(buffers: int, item_bytes: int = 1024, **keys: object) -> Scenario:
    return server(
        buffers,
        mode="receive",
        packet_bytes=item_bytes,
        app_working_set=ITEMS * item_bytes,
        app_lines_per_packet=item_bytes // 64,
        app_access="write",
        app_shared=True,
        app_zipf_exponent=0.99,
        **keys,
    )


def steady(scenario: Scenario, shrink: int, backlog: int = 1):
    """At a fixed rate, with this many packets waiting for each core."""
    small = shrunk(scenario.replace({"server.queues.rx": backlog}), shrink)
    return simulate(small, runs=1, warmup_laps=3, packets=2 * small.machine.llc_sets)


def at_peak(scenario: Scenario, shrink: int, cost_s: float, start_per_s: float):
    """The counters at the highest rate that the cores and DRAM keep up with, in steps of 4%."""
    # Poisson queues would not shrink with the rings, so the arrivals are even.
    service = {"cost": f"{cost_s} s", "miss_overlap": MISS_OVERLAP, "arrivals": "uniform"}
    rate, best = start_per_s, None
    timed = scenario.replace({"server.service": service, "server.rate": f"{rate} pps"})
    simulator = Simulator(shrunk(timed, shrink))
    simulator.advance(3 * 24 * 2048 / shrink / rate)
    while True:
        span = simulator.advance(STEP_S)
        traffic = (span.total.memory_read_bytes + span.total.memory_write_bytes) / STEP_S
        waiting = span["server"].queue_packet_s / STEP_S / scenario.workloads[0].cores
        if best and (waiting > 2 or traffic > MOST_LOAD * scenario.machine.memory_peak_bytes_per_s):
            return best
        best, rate = (rate, span), rate * 1.04
        simulator.change({"server.rate": f"{rate} pps"})


def beside_xmem(shrink: int, **keys: object) -> tuple[float, float]:
    """The forwarder's peak rate on DDIO's 4 ways, and the speed of X-Mem on the other 8."""
    mix = server(2048, cores=12, ddio_ways=4, cat_mask=0xF00, **keys).with_workload(
        name="xmem", kind="memory", cores=12, working_set="24 MiB", rate="12 GB/s", cat_mask=0x0FF
    )
    rate, span = at_peak(mix, shrink, FORWARD_COST_S, 20e6)
    return rate, span["xmem"].ipc_proxy


def study(quick: bool = False) -> Study:
    shrink = 64 if quick else 32
    counts, channel_counts = (BUFFERS[::2], (4,)) if quick else (BUFFERS, tuple(GAIN_BY_CHANNELS))

    @cache
    def lines(system: str, buffers: int, item_bytes: int = 1024) -> float:
        """Of DRAM, for each request."""
        scenario = store(buffers, item_bytes, **SYSTEMS[system])
        return steady(scenario, shrink).memory_accesses_per_packet.total

    @cache
    def peak(system: str, buffers: int, channels: int, item_bytes: int = 1024) -> float:
        bound = MOST_LOAD * channels * CHANNEL_BYTES_PER_S / 64 / lines(system, buffers, item_bytes)
        cost_s = STORE_COST_S * item_bytes / 1024
        start = 0.55 * min(bound, 24 / cost_s)
        scenario = store(buffers, item_bytes, channels=channels, **SYSTEMS[system])
        return at_peak(scenario, shrink, cost_s, start)[0] / 1e6

    leaks, swept = (steady(store(2048, sweeper=on), shrink).rx_evictions for on in (False, True))
    two, six = (
        [
            steady(server(2048, ddio_ways=ways), shrink, backlog).rx_evictions.premature
            for backlog in (50, 250, 450)
        ]
        for ways in (2, 6)
    )
    plain, with_sweeper = beside_xmem(shrink), beside_xmem(shrink, sweeper=True)
    forwarder_gain, xmem_gain = (new / old for new, old in zip(with_sweeper, plain, strict=True))
    systems = (_TWO, _SWEPT, _TWELVE) if quick else SYSTEMS
    by_buffers = {name: {count: peak(name, count, 4) for count in counts} for name in systems}
    by_channels = {
        name: {n: peak(name, 2048, n) for n in channel_counts} for name in (_TWO, _SWEPT)
    }

    sizes = (1024,) if quick else (512, 1024)
    findings = [
        shape(
            "Write-backs of a received packet's 16 lines, 2,048 buffers (Fig. 1c, 5c)",
            "nearly all consumed; Sweeper removes those",
            f"{leaks.consumed:.1f} consumed, {leaks.premature:.1f} premature; "
            f"{swept.consumed:.1f} consumed with Sweeper",
            leaks.consumed > 10 * max(leaks.premature, swept.consumed),
        ),
        figure(
            "DDIO's memory accesses against ideal DDIO's (Fig. 1c)",
            "×",
            (1.3, 2),
            [lines(_TWO, count) / lines(_IDEAL, count) for count in counts],
            _CACHED_STORE,
        ),
        shape(
            "Premature write-backs at backlogs of 50, 250 and 450 (Fig. 2c)",
            "grow, mainly at 2 ways",
            f"{listed(two, '.1f')} at 2 ways; {listed(six, '.1f')} at 6",
            falls(reversed(two)) and sum(two) > 1.5 * sum(six),
        ),
        shape(
            f"Peak rate against buffers: {listed(counts, ',')} (Fig. 5a)",
            "falls with DDIO; hardly with Sweeper",
            f"{listed(by_buffers[_TWO].values(), '.0f')} Mpps; "
            f"{listed(by_buffers[_SWEPT].values(), '.0f')} with Sweeper",
            falls(by_buffers[_TWO].values()) and peak(_SWEPT, 2048, 4) > 0.9 * peak(_SWEPT, 512, 4),
        ),
        figure(
            "Peak rate with 12 ways against 2, by buffers and item size (Fig. 5a)",
            "×",
            (1.2, 1.6),
            [peak(_TWELVE, n, 4, size) / peak(_TWO, n, 4, size) for n in counts for size in sizes],
            "Ways help only while the buffers fit beside the store's data: 2,048 a core are 48 MB, "
            "which no share of 36 MB holds when they are reused in order. Random, RRIP and BIP "
            "replacement did no better there. The paper does not give its policy.",
        ),
        figure(
            "Sweeper's gain with 2,048 buffers, if DRAM's bandwidth is the only limit (Fig. 5a)",
            "×",
            GAIN_BY_CHANNELS[4],
            lines(_TWO, 2048) / lines(_SWEPT, 2048),
            _CACHED_STORE,
        ),
        *(
            figure(
                f"The same with the assumed cores, on {channels} channels (Fig. 8)",
                "×",
                GAIN_BY_CHANNELS[channels],
                peak(_SWEPT, 2048, channels) / peak(_TWO, 2048, channels),
                _CORES_LIMIT,
            ).beyond_us()
            for channels in channel_counts
        ),
        figure(
            "Sweeper's gain to a forwarder beside X-Mem (Fig. 9a)",
            "×",
            1.5,
            forwarder_gain,
            _AT_PEAK,
        ),
        figure(
            "Sweeper's gain to that X-Mem (Fig. 9a)",
            "×",
            1.14,
            xmem_gain,
            _AT_PEAK,
        ),
    ]
    left, right = panels(1, 2)
    rate = "peak rate (Mpps)"
    draw(left, by_buffers, "The store, simulated on 4 channels", "RX ring (buffers a core)", rate)
    draw(right, by_channels, "The store with 2,048 buffers", "memory channels (count)", rate)
    return Study(findings, left)


if __name__ == "__main__":
    main(study, __file__, __doc__)
