"""A socket's cache geometry, and the constants of its CPU generation."""

from typing import Literal

from dcamodel.base.errors import Faults, located, refuse_faults
from dcamodel.base.masks import low_ways, top_ways
from dcamodel.base.record import Record
from dcamodel.base.units import LINE_BYTES
from dcamodel.spec.machine.generations import Settable, find_generation
from dcamodel.spec.machine.pcie import SLOT_LANES, Link
from dcamodel.spec.machine.protocols import Amendment, Protocol, bundled, written_past_l2

MIN_DDIO_WAYS = 2  # the fewest that the register is known to take
RETIRED_KEYS = ("retention", "parked", "header_lines", "range_floor", "range_scale", "range_cap")


class Machine(Record, kw_only=True):
    """One socket. `docs/reference/scenario.md` explains each key, and `data/` its source."""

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
    protocol: Protocol | Amendment | None = None  # the user's own

    # Timing.
    l2_latency_s: float
    llc_latency_s: float
    memory_latency_s: float  # when the memory channels are idle

    # Constants of the estimate and of the simulator's `xeon` policy. The bounds ignore them.
    spare: float
    fragility: float = 0.0
    residents: float = 0.0
    evenness: float
    churn_packets: float
    refill: float
    ripple: float
    scatter: float
    prefetch_lines: int
    completion_lines: float | None = None  # None is the driver's

    # Keys of version 1, which only `overrun_lines` outlives, as `prefetch_lines`.
    retention: float | None = None
    parked: float | None = None
    header_lines: int | None = None
    overrun_lines: int | None = None
    range_floor: float | None = None
    range_scale: float | None = None
    range_cap: float | None = None

    def __post_init__(self) -> None:
        refuse_faults(self, self.faults())
        if self.protocol:
            with located("protocol"):
                self.table(real=True)
                self.table(real=False)

    def faults(self) -> Faults:
        ways = f"must be between 0 and the LLC's {self.llc_ways} ways (llc_ways)"
        for key in ("ddio_ways", "shared_ways"):
            yield f"{key}: {ways}, got {{0.{key}}}", getattr(self, key) > self.llc_ways
        yield "snc: is more than llc_sets", self.snc > self.llc_sets

    def table(self, real: bool, past_l2: bool = False) -> Protocol:
        """The transition table of a Xeon as it was measured, or else of the paper's ideal cache.

        With `past_l2`, a device's write to a line in L2 lands in the cores' ways.
        """
        if isinstance(self.protocol, Protocol):
            return self.protocol
        name = self.measured_protocol if real else "non-inclusive"
        table = bundled("inclusive" if self.inclusive else name, self.cpu_read_moves_to == "l2")
        table = written_past_l2(table) if past_l2 else table
        return self.protocol.over(table) if self.protocol else table

    @property
    def settable(self) -> Settable:
        return find_generation(self.generation).settable

    @property
    def widest_slot(self) -> Link:
        return Link(find_generation(self.generation).pcie_generation, SLOT_LANES)

    @property
    def core_kind(self) -> str:
        return find_generation(self.generation).core_kind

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

    @property
    def prefetched_lines(self) -> int:
        """The most that the prefetcher adds to a run. Version 1 fetched a header's pair apart."""
        return self.prefetch_lines if self.overrun_lines is None else max(1, self.overrun_lines)
