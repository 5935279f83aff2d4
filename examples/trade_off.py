"""Drops, memory traffic and cache pull against each other. Draws trade_off.png.

A long ring rides out a stall of the cores, but leaks. More DDIO ways stop the leak, but take
cache from everyone else.
"""

import dcamodel
from dcamodel import plots

forwarder = dcamodel.Scenario.build(
    "xeon-gold-6132",
    cores=4,
    rx_ring=1024,
    packet_bytes=1500,
    rate="100 Gbps",
    service={"cost": "150 ns", "arrivals": "bursts"},
)
result = dcamodel.recommend(
    forwarder, "6 GB/s", stall="400 us", stall_every="20 ms", max_drop="1.5%"
)
print(result)
plots.save(plots.ring_map(result), "trade_off.png")
