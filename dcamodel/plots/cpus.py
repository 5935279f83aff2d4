"""Several CPUs side by side, as given and when tuned."""

from matplotlib.axes import Axes

from dcamodel.advice.purchase import Purchase, flat_out
from dcamodel.plots import style
from dcamodel.plots.plans import grouped_bars


def cpus_compared(purchase: Purchase) -> Axes:
    """Memory traffic with its range and, where a packet's cost is known, the flat-out rate."""
    cpus = purchase.cpus
    outlooks = {"as given": [cpu.present for cpu in cpus], "tuned": [cpu.tuned for cpu in cpus]}
    names = [cpu.name for cpu in cpus]
    has_rates = any(flat_out(cpu.present) for cpu in cpus)
    upper, *lower = style.panels(1 + has_rates, height_in=1.2 + 0.36 * len(cpus))
    traffic = {
        setting: {name: o.memory_bytes_per_s / 1e9 for name, o in zip(names, own, strict=True)}
        for setting, own in outlooks.items()
    }
    grouped_bars(traffic, "Predicted memory traffic, with its range", "GB/s", upper, labels=False)
    for at, (bars, own) in enumerate(zip(upper.containers, outlooks.values(), strict=True)):
        middles = [bar.get_y() + bar.get_height() / 2 for bar in bars]
        lows = [cpu.low_memory_bytes_per_s[at] / 1e9 for cpu in cpus]
        upper.hlines(middles, lows, [o.high_memory_bytes_per_s / 1e9 for o in own], "black", lw=0.9)
    for ax in lower:
        rates = {
            setting: {name: flat_out(o) / 1e6 for name, o in zip(names, own, strict=True)}
            for setting, own in outlooks.items()
        }
        grouped_bars(rates, "Predicted flat-out rate", "Mpps", ax)
    return upper
