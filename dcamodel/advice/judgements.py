"""Every weight, price and threshold of the advice. Each is fitted to measurements, or judged.

Weights and prices share one unit: 0.01 weighs as much as 1% of the memory channels.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Judgements:
    # Weights. All judged.
    lost_packets: float = 5.0  # losing 1% of the packets weighs as much as 5% of the channels
    low_priority: float = 0.2
    pause_risk: float = 0.12  # of a ring that only the calmest measured host would not overflow

    # Prices. All judged.
    setting: float = 0.002  # any setting, and each halving or doubling of it
    register: float = 0.008  # needs root on bare metal, and is lost at each boot
    unverified: float = 0.02  # a register whose effect on this CPU nobody has measured
    rework: float = 0.005  # moves or rewrites the application
    core: float = 0.01
    blind_core: float = 0.03  # taken away without knowing what a packet costs
    msr_discount: float = 0.15  # of its gain, so that nearly as much without the MSR comes first

    # Thresholds. All judged.
    worthwhile_gain: float = 0.01
    extra_drops: float = 1e-3  # no gain excuses losing this many more packets
    useful_cut: float = 0.1  # of the traffic; ways that cut less "do not help"
    traffic_resolution: float = 0.04  # of the largest figure on offer
    drop_resolution: float = 1e-5
    least_in_flight_s: float = 150e-6  # an SSD's read latency, with a margin
    least_tx_ring: int = 128


JUDGED = Judgements()
