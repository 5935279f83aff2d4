"""A socket's cache geometry, and the constants of its CPU generation."""

from dataclasses import dataclass
from typing import Literal

from dcamodel.spec.errors import InputError
from dcamodel.spec.masks import low_ways, top_ways
from dcamodel.spec.protocols import Protocol
from dcamodel.spec.units import LINE_BYTES

MIN_DDIO_WAYS = 2  # the fewest that the register is known to take


@dataclass(frozen=True, kw_only=True)
class Machine:
    """One socket. `docs/scenario.md` explains each key; `machines/` gives each value's source."""

    preset: str
    generation: str
    validation: Literal["measured", "sparse", "generation", "none"]
    validation_note: str

    # Datasheet facts.
    cores: int
    llc_slices: int
    llc_sets: int  # all slices together
    llc_ways: int
    l2_sets: int
    l2_ways: int
    inclusive: bool
    memory_peak_bytes_per_s: float

    # Settings and what-ifs.
    ddio_ways: int  # 0 turns DDIO off
    sweeper: bool = False
    ideal_ddio: bool = False
    snc: int = 1  # Sub-NUMA clusters, which divide `llc_sets` between them
    smt: bool = False  # workloads count hardware threads, two to an L2

    # Transitions.
    shared_ways: int  # the lowest ways, where lines that a core and a device both use are put
    cpu_read_moves_to: Literal["shared", "l2"]
    migration_laps: int = 1_000_000
    measured_protocol: str = "takeover"  # the table of the estimate, and of the `xeon` policy
    protocol: Protocol | None = None  # the user's own, in place of every other

    # Timing.
    l2_latency_s: float
    llc_latency_s: float
    memory_latency_s: float  # when the memory channels are idle

    # Constants of the estimate. The bounds and the simulator ignore them.
    retention: float
    parked: float
    evenness: float
    churn_packets: float
    header_lines: int
    overrun_lines: int
    completion_lines: float | None = None  # None is the driver's
    prefetch_lines: int = 8
    spare: float = 0.25
    fragility: float = 0.0
    dead: float = 0.0
    range_floor: float
    range_scale: float
    range_cap: float

    def __post_init__(self) -> None:
        for key in ("ddio_ways", "shared_ways"):
            if not 0 <= getattr(self, key) <= self.llc_ways:
                raise InputError(
                    f"{key}: must be between 0 and the LLC's {self.llc_ways} ways (llc_ways), "
                    f"got {getattr(self, key)}"
                )

    @property
    def full_mask(self) -> int:
        return low_ways(self.llc_ways)

    @property
    def ddio_mask(self) -> int:
        return top_ways(self.ddio_ways, self.llc_ways)

    @property
    def shared_mask(self) -> int:
        """A4 calls these the inclusive ways. An inclusive LLC has none."""
        return 0 if self.inclusive else low_ways(self.shared_ways)

    @property
    def way_bytes(self) -> int:
        return self.llc_sets * LINE_BYTES
