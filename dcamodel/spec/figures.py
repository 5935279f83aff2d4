"""The figures that hardware measurements give, and their titles."""

LABELS = {
    "pcie_write_hit": "PCIe write hit",
    "pcie_read_hit": "PCIe read hit",
    "cpu_first_touch_hit": "CPU first-touch hit",
    "memory_write_bytes_per_s": "memory writes",
    "memory_read_bytes_per_s": "memory reads",
}
FIGURES = {  # by name, a title
    **LABELS,
    "pcie_any_write_hit": "PCIe write hit, with partial lines",
    "pcie_any_hit": "PCIe hit, reads and writes",
    "memory_bytes_per_s": "memory reads and writes",
    "llc_miss": "LLC miss",  # of the first workload
}


def is_traffic(name: str) -> bool:
    """Whether a figure is in bytes a second. The others are fractions."""
    return name.endswith("bytes_per_s")
