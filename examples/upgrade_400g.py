"""What happens to a 100G forwarder's memory traffic at 400G, and what brings it back?"""

import dcamodel

BUDGET = "8 GB/s"
STALL = "100 us"

today = dcamodel.Scenario.build(
    "xeon-gold-6140", cores=4, rx_ring=512, packet_bytes=1500, rate="100 Gbps"
)
upgraded = today.replace(cores=16, rate="400 Gbps")
CASES = {
    "Today": today,
    "400G on four times the cores": upgraded,
    "The same on Sapphire Rapids": upgraded.replace(preset="xeon-gold-6438m"),
}

for title, scenario in CASES.items():
    prediction = dcamodel.predict(scenario)
    writes = prediction.memory_write_bytes_per_s
    print(f"{title}: {prediction.pcie_write_hit.estimate:.0%} of the NIC's writes hit, and")
    print(
        f"{writes.estimate / 1e9:.1f} GB/s ({writes.low / 1e9:.1f} to {writes.high / 1e9:.1f})",
        "are written to memory.",
    )
    advice = dcamodel.recommend(scenario, BUDGET, stall=STALL)
    print(advice.summary, *(f"Note: {warning}" for warning in advice.warnings), "", sep="\n")
