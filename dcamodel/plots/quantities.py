"""Keys and metrics as an axis shows them: in words, with a unit."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from dcamodel.base import limits, units
from dcamodel.base.errors import InputError
from dcamodel.spec.figures import LABELS
from dcamodel.spec.keys import key_named


class Quantity(NamedTuple):
    words: str
    unit: str = ""
    scale: float = 1.0  # from the product's unit to the axis's

    def __str__(self) -> str:
        return f"{self.words} ({self.unit})" if self.unit else self.words


_TABLES = ("machine", "queues", "service")
_PARSERS: dict[str, Callable[[Any], float]] = {
    "bytes": lambda value: units.parse_bytes(value, 0, limits.WORKING_SET_BYTES),
    "s": units.parse_seconds,
    "B/s": units.parse_bytes_per_s,
}
# Larger units, each for values that reach its threshold: (unit, size, threshold).
_MULTIPLES = {
    "bytes": (("KiB", 2**10, 2**16), ("MiB", 2**20, 2**22)),
    "s": (("ns", 1e-9, 0), ("µs", 1e-6, 1e-5), ("ms", 1e-3, 1e-2)),
    "B/s": (("GB/s", 1e9, 0),),
    "bps": (("Gb/s", 1e9, 0),),
    "pps": (("Mpps", 1e6, 0),),
}
_METRICS = {
    **LABELS,
    "llc_miss": "LLC misses",
    "memory_bytes_per_s": "memory traffic",
    "mean_latency_s": "mean latency",
    "p99_latency_s": "p99 latency",
    "p99_s": "p99 latency",
    "drop_rate": "drops",
    "packets_per_s": "accepted rate",
    "max_packets_per_s": "flat-out rate",
    "no_drop_packets_per_s": "loss-free rate",
}


def metric_quantity(metric: str) -> Quantity:
    """Of a metric such as `pcie_write_hit`, or a workload's such as `kv.llc_miss`."""
    workload, _, name = metric.rpartition(".")
    words = _METRICS.get(name, name.replace("_", " ")) + f" of {workload}" * bool(workload)
    if name.endswith("bytes_per_s"):
        return Quantity(words, "GB/s", 1e-9)
    if name.endswith("packets_per_s"):
        return Quantity(words, "Mpps", 1e-6)
    if name.endswith(("latency_s", "p99_s")):
        return Quantity(words, "µs", 1e6)
    return Quantity(words, "%", 100)


def key_quantity(
    key: str, values: Sequence[Any], counts_packets: bool = True
) -> tuple[Quantity, list[float] | None]:
    """A key's axis, and its values in that unit, or None if they are not all amounts.

    `counts_packets` says that a `rate` is a network's.
    """
    *owners, name = key.split(".")
    words, unit = key_named(name).label, key_named(name).unit
    if workload := ".".join(part for part in owners if part not in _TABLES):
        words += f" of {workload}"
    if name.endswith(("mask", "preset")) or any(isinstance(value, bool) for value in values):
        return Quantity(words), None
    try:
        unit, amounts = _amounts(values, unit, name == "rate" and counts_packets)
    except InputError:
        return Quantity(words), None
    fitting = [each[:2] for each in _MULTIPLES.get(unit, ()) if max(amounts) >= each[2]]
    unit, size = fitting[-1] if fitting else (unit, 1)
    return Quantity(words, unit, 1 / size), [amount / size for amount in amounts]


def _amounts(values: Sequence[Any], unit: str, on_wire: bool) -> tuple[str, list[float]]:
    if on_wire and not all(str(value).endswith("B/s") for value in values):
        rates = [units.parse_network_rate(value) for value in values]
        if len({rate.unit for rate in rates}) > 1:
            raise InputError("bits and packets share no axis")
        return rates[0].unit, [rate.value for rate in rates]
    with suppress(InputError):
        return unit, [_PARSERS.get(unit, units.parse_number)(value) for value in values]
    return unit, [units.parse_fraction(value) for value in values]
