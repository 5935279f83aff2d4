"""The records that the kernel reads, works in and fills. Times are seconds, rates per second."""

from typing import Annotated, NamedTuple

from dcamodel.model.kernel.transitions import STATES
from dcamodel.spec import limits

NETWORK, STORAGE, NEIGHBOUR = range(3)
FORWARD, RECEIVE, TRANSMIT = range(3)
UNIFORM, POISSON, BURSTS = range(3)
LRU, BIP, ESTIMATE = range(3)

# The metrics of a workload, in order. The first five are the public ones.
WRITE_HIT, READ_HIT, TOUCH_HIT, MEMORY_WRITE, MEMORY_READ = range(5)
ANY_WRITE_HIT, L2_MISS, LLC_MISS, PREMATURE, CONSUMED = range(5, 10)
METRIC_COUNT = 10

# Where a device finds a line, for the latency table.
IN_LLC, IN_L2_CLEAN, IN_L2_DIRTY, IN_MEMORY = range(4)

MAX_EVENTS = 4  # in one lap: write, touch, read, relinquish
MAX_GAP_BINS = 40
MAX_KNOTS = 160  # ages at which one region's survival is evaluated
EVICTION_BINS = 10
NONE = -1

Counts = Annotated[list[float], limits.WAYS + 1]  # P(k younger lines in the set)


class MachineRow:
    """The fields of `Machine` that the equations use."""

    llc_sets: int
    llc_ways: int
    l2_sets: int
    l2_ways: int
    inclusive: bool
    ddio_ways: int
    shared_ways: int
    reads_share: bool
    sweeper: bool
    ideal_ddio: bool
    migration_laps: int
    memory_peak_bytes_per_s: float
    llc_latency_s: float
    memory_latency_s: float
    retention: float
    parked: float
    evenness: float
    churn_packets: float
    header_lines: int
    overrun_lines: int
    completion_lines: float
    range_floor: float
    range_scale: float
    range_cap: float
    measured_uses: int  # a bit for each `use_of` a workload that the generation was measured in
    measured_part: bool


class WorkloadRow:
    """The fields of all three kinds of workload, and of `Service`."""

    kind: int
    cores: int
    cat_mask: int  # 0 is all ways
    cpu_writes: bool
    touched_lines: int
    ddio: bool
    first_core: int  # its rows in `cores` and `sizes`
    core_rows: int
    first_size: int
    size_rows: int

    mode: int
    rx_ring: int
    pool_buffers: int
    rate: float
    rate_is_bits: bool
    aligned: bool
    stride_bytes: int
    app_working_set_bytes: int
    app_lines_per_packet: float

    has_service: bool
    cost_s: float
    batch: int
    batch_cost_s: float
    arrivals: int
    burst: int
    stall_s: float
    stall_every_s: float
    miss_overlap: float

    bytes_per_s: float
    block_bytes: int
    queue_depth: int
    working_set_bytes: int
    random: bool


class CoreRow:
    """Identical cores of one workload."""

    fraction: float  # of the workload's cores
    load: float  # of each, against the workload's mean core
    rx: float
    software: float
    tx: float
    recycle: float
    swing: float


class SizeRow:
    size_bytes: float
    probability: float


class CoreState:
    """What the solver knows of the cores in one `CoreRow`."""

    offered_per_s: float  # packets, for each core
    accepted_per_s: float
    rx: float
    served: float  # the part of `rx` that is done, and waits only for its batch to end
    swing: float
    service_s: float
    utilisation: float
    misses_per_s: float  # demand accesses that go to DRAM, for each core


class LineClass:
    """Lines that share a life cycle: some offsets of one core's buffers, or its working set."""

    workload: int
    core: int
    first_sibling: int  # the classes of the same core
    end_sibling: int
    first_offset: int  # NONE if not packet or block data
    end_offset: int
    cores: float
    lines_per_s: float  # uses, for each core
    use_chance: float  # d, in each lap
    lap_s: float
    migration_laps: int  # the laps that it has had to leave the DDIO ways of an inclusive LLC
    partial_share: float  # of writes that do not fill the line
    counted_share: float  # of writes that `pcie_write_hit` counts
    demanded: bool  # false for lines that only the prefetcher reads
    random: bool  # used at random times, not once a lap
    strided_lines: float  # its workload's span in huge pages; 0 if scattered
    churn: float
    l2_stay_s: float  # before any skipped laps
    l2_skips_laps: bool
    l2_copy_alive: float  # on an inclusive LLC
    sheltered_per_s: float  # uses that hit outside the chain: parked, or in an inclusive LLC's L2

    # One lap: its events, the wait before each, and which is which.
    events: int
    event: Annotated[list[int], MAX_EVENTS]
    wait_s: Annotated[list[float], MAX_EVENTS]
    at_write: int
    at_touch: int
    at_read: int
    at_last_use: int
    at_lap_start: int  # the event whose wait grows when a lap is skipped

    # The chain. Its states after event 0 are at most two.
    cold_state: int
    warm_state: int
    first_stay: Annotated[list[int], MAX_EVENTS + 1]  # of those that start at each event
    arriving: Annotated[list[float], MAX_EVENTS * STATES]
    entered: Annotated[list[float], MAX_EVENTS * STATES]


class Stay:
    """One way to get from an event to a later one without a miss.

    A line that entered `source` is in `target` at the later event with probability
    weight × its survival in `region` for `age_s`. Both are indexed event·STATES + state.
    """

    source: int
    target: int  # NONE for a row that only serves as a shadow
    weight: float
    region: int  # NONE for a line in L2, whose survival is in the weight
    age_s: float
    shadow: int  # a stay that must have ended early for this one to happen, or NONE
    ends: bool  # the later event moves the line or resets its age
    visits: bool  # it took a free or evicted slot, and frees it again
    dirty: bool
    premature: bool
    knot: int
    past_knot: float  # how far its age lies towards the next knot

    alive: float
    share: float  # the unknown: the chance that a use of the line leads to `source`
    step: float
    last_change: float


class Region:
    """The ways of one allocation mask. Workloads with equal masks share a region."""

    mask: int
    ways: int
    knots: int
    knot_ratio: float  # ages closer than this share a knot
    first_step: int
    end_step: int
    slots: float  # for each set, in the even layout
    last_core: int
    held_lines: float  # if nothing were evicted
    calm_lines: float  # the part of them that does not churn
    strided_lines: float  # and the part of those that is strided
    visitors_per_s: float
    counts: Counts
    top: int  # the highest count in use
    departed: float
    merged_mask: int
    merged: bool
    demand_lines: float  # results
    resident_lines: float


class Knot:
    """A region at one age."""

    age_s: float
    ending_per_s: float  # stays of this length
    visits_per_s: float
    lines: float  # T: younger lines met by this age
    departed: float  # visitors that came and went
    alive: float  # under LRU
    retained: float  # what BIP adds


class Step:
    """Join region `source`'s count to `into`, up to `ways`; or, if `checks`, require a free way."""

    into: int
    source: int
    ways: int
    checks: bool


class Tally:
    """One workload's accesses a second under one policy. A metric is `counted` ÷ `out_of`."""

    counted: Annotated[list[float], METRIC_COUNT]
    out_of: Annotated[list[float], METRIC_COUNT]
    write_found: Annotated[list[float], 4]
    read_found: Annotated[list[float], 4]
    partial_write_found: Annotated[list[float], 4]
    l2_lines: float


class MetricRow:
    estimate: float  # NaN if the access does not occur
    low: float
    high: float
    lru: float
    bip: float


class QueueRow:
    """A stable state of one workload with a `Service`."""

    rx_packets: float  # mean over cores
    offered_per_s: float
    accepted_per_s: float
    drop_rate: float
    service_s: float
    utilisation: float  # of the busiest core
    memory_bytes_per_s: float


class Status:
    """Table sizes, scratch space and the outcome of a solve."""

    workloads: int
    classes: int
    stays: int
    stay_capacity: int
    regions: int
    steps: int
    policy: int
    iterations: int
    residual: float
    two_states: bool
    counts: Counts
    gap_bins: int
    gap_chance: Annotated[list[float], MAX_GAP_BINS]
    gap_laps: Annotated[list[float], MAX_GAP_BINS]
    # L2 evictions in bins of age: the survival at each bin's start, and its middle age.
    binned_class: int
    alive_at_bin: Annotated[list[float], EVICTION_BINS + 1]
    bin_age_s: Annotated[list[float], EVICTION_BINS]


class Outcome:
    """One scenario of a batch."""

    skipped: bool  # set by the caller
    converged: bool
    figures: Annotated[list[float], 25]  # the five public metrics, each as in `MetricRow`
    llc_miss: Annotated[list[float], limits.WORKLOADS]  # each workload's estimate
    drop_rate: Annotated[list[float], limits.WORKLOADS]


class Inputs(NamedTuple):
    machine: list[MachineRow]  # one row
    workloads: list[WorkloadRow]
    cores: list[CoreRow]
    sizes: list[SizeRow]


class Work(NamedTuple):
    status: list[Status]  # one row
    cores: list[CoreState]
    classes: list[LineClass]
    stays: list[Stay]
    regions: list[Region]
    knots: list[Knot]  # MAX_KNOTS for each region
    steps: list[Step]
    tallies: list[Tally]  # workload·3 + policy
    metrics: list[MetricRow]  # workload·METRIC_COUNT + metric, then the totals
    queues: list[QueueRow]  # workload·2, from empty and from full rings
