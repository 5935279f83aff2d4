"""Mean latencies: where a device finds its lines, weighted by a published table."""

from collections.abc import Sequence

from dcamodel.base.units import LINE_BYTES
from dcamodel.model.results.types import Latency
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.presets import generation_file

_LIGHT_BITS_PER_S, _HEAVY_BITS_PER_S = 20e9, 100e9  # the two loads at which reads were timed


def mean_latency(
    machine: Machine, full: Sequence[float], partial: Sequence[float], read: Sequence[float]
) -> Latency | None:
    """From where full and partial writes and reads find their lines. None if there are none."""
    writes_per_s, reads_per_s = sum(full) + sum(partial), sum(read)
    if not writes_per_s and not reads_per_s:
        return None
    generation = "broadwell" if machine.inclusive else "skylake"
    table = generation_file(generation)["latency_ns"]

    def total(found: Sequence[float], *rows: str) -> float:
        return sum(
            float(per_s * ns) for row in rows for per_s, ns in zip(found, table[row], strict=True)
        )

    heavy = (8 * LINE_BYTES * reads_per_s - _LIGHT_BITS_PER_S) / (
        _HEAVY_BITS_PER_S - _LIGHT_BITS_PER_S
    )
    heavy = min(1.0, max(0.0, heavy))
    read_ns = (1 - heavy) * total(read, "PCIRdCur_20G") + heavy * total(read, "PCIRdCur_100G")
    write_ns = total(full, "ItoM", "WbMtoI") + total(partial, "RFO", "WbMtoI")
    pcie_write_ns = pcie_read_ns = None
    if "pcie_write" in table and writes_per_s:
        pcie_write_ns = (total(full, "pcie_write") + total(partial, "pcie_write")) / writes_per_s
    if "pcie_read" in table and reads_per_s:
        pcie_read_ns = total(read, "pcie_read") / reads_per_s
    return Latency(
        table=generation,
        cache_write_ns=write_ns / writes_per_s if writes_per_s else None,
        cache_read_ns=read_ns / reads_per_s if reads_per_s else None,
        pcie_write_ns=pcie_write_ns,
        pcie_read_ns=pcie_read_ns,
    )
