"""Every weight, price and limit of the advice. Each is judged, or fitted where it says so.

"Fitted" means chosen with the sweeps of `validation/data/outcomes.json` in view. Weights and
prices share one unit: 0.01 is the least gain that is worth a change.
"""

from typing import NamedTuple


class Judgements(NamedTuple):
    # Weights of what someone feels. All judged.
    loss_decade: float = 0.2  # for each factor of ten in loss, above `negligible_loss`
    lost_packets: float = 5.0  # and for the share that is lost
    throughput: float = 1.0  # for each factor of e
    p99_doubling: float = 0.04
    short_ring: float = 0.05  # for each halving below the least that works
    remote: float = 0.02  # every descriptor and doorbell crosses the link between sockets
    low_priority: float = 0.2
    unfelt: float = 0.02  # traffic that costs nobody anything only breaks ties

    # Prices. All judged.
    setting: float = 0.002  # any setting, and each halving of it
    growth: float = 0.005  # each doubling of a ring, whose buffers need memory and cache
    register: float = 0.008  # needs root on bare metal, and is lost at each boot
    unverified: float = 0.02  # a register whose effect on this CPU nobody has measured
    rework: float = 0.005  # moves or rewrites the application
    core: float = 0.05
    msr_discount: float = 0.15  # of its gain, so that nearly as much without the MSR comes first

    # Thresholds. All judged.
    worthwhile_gain: float = 0.01
    negligible_loss: float = 1e-5
    headroom: float = 1.25  # times the offered rate, above which throughput gains nothing
    faster: float = 1.02  # times the throughput, for a gain in it to count
    negligible_p99_s: float = 100e-6
    drop_resolution: float = 1e-6
    crowded_channels: float = 0.5  # of their peak, above which every access waits
    useful_cut: float = 0.1  # of the traffic; ways that cut less "do not help"
    risky_cut: float = 0.2  # of the traffic: the least that is worth a trial, if nobody feels it
    traffic_resolution: float = 0.04  # of the largest figure on offer
    risky_chance: float = 0.05  # of more loss, above which a change needs a trial
    tipping_chance: float = 1 / 3  # fitted: likewise, above which no ring is grown into a leak

    # Limits.
    least_polls: int = 4  # fitted: XDP and DPDK both slow down on rings of two polls
    refill_s: float = 10e-6  # fitted: the traffic that arrives while a ring is refilled
    overflow_growth: int = 4  # fitted: times a ring that pauses overflow
    fast_tcp_bits_per_s: float = 20e9  # fitted: a core that took more was measured to need
    fast_tcp_ring: int = 1024  # this ring
    least_default_ring: int = 256  # of any driver
    full_ring: float = 0.9  # judged, as are the rest: a backlog of this share overflows its ring
    margin: float = 2.0  # over a peak backlog, a burst, and rate × round trip
    least_in_flight_s: float = 150e-6  # an SSD's read latency, with a margin
    least_onward_in_flight_s: float = 600e-6  # with a network's round trip, and both their tails
    least_block_bytes: int = 8192  # that an SPDK target accepts
    capture_pause_s: float = 0.1  # that a capture ring must hold, as its reader is not pinned


JUDGED = Judgements()
