"""The entry points: one scenario, and many that differ only in their numbers."""

from dcamodel.model.kernel import kernel
from dcamodel.model.kernel.fixed_point import TOLERANCE
from dcamodel.model.kernel.queues import miss_penalty_s, settle_queue
from dcamodel.model.kernel.ranges import fill_metrics
from dcamodel.model.kernel.tables import (
    BIP,
    ESTIMATE,
    LLC_MISS,
    LRU,
    MEMORY_READ,
    MEMORY_WRITE,
    METRIC_COUNT,
    NETWORK,
    TRANSMIT,
    Inputs,
    Outcome,
    Work,
)
from dcamodel.model.kernel.traffic import solve_policy, tally_of
from dcamodel.spec.units import WIRE_OVERHEAD_BYTES

# How much of the answer is wanted.
ESTIMATE_ONLY, WITH_BOUNDS, WITH_FOOTPRINTS = range(3)

_SERVICE_TOLERANCE = 1e-4
_MAX_QUEUE_ITERATIONS = 100
_DISTINCT_STATES = 0.1  # of the ring


@kernel
def start_cores(inputs: Inputs, work: Work, full_rings: bool) -> bool:
    """Give each core its traffic and its given queue. True if any queue is to be predicted."""
    predicted = False
    for index in range(work.status[0].workloads):
        workload = inputs.workloads[index]
        if workload.kind != NETWORK:
            continue
        packets_per_s = workload.rate
        if workload.rate_is_bits:
            wire_bytes = float(WIRE_OVERHEAD_BYTES)
            for row in range(workload.first_size, workload.first_size + workload.size_rows):
                wire_bytes += inputs.sizes[row].size_bytes * inputs.sizes[row].probability
            packets_per_s /= 8 * wire_bytes
        for row in range(workload.first_core, workload.first_core + workload.core_rows):
            given, core = inputs.cores[row], work.cores[row]
            core.offered_per_s = core.accepted_per_s = packets_per_s * given.load / workload.cores
            core.rx = min(given.rx, workload.rx_ring) * (workload.mode != TRANSMIT)
            core.swing, core.served = given.swing, 0.0
            if workload.has_service:
                predicted = True
                core.service_s = workload.cost_s
                core.rx = float(workload.rx_ring) if full_rings else 0.0
    return predicted


@kernel
def _memory_bytes_per_s(work: Work, first: int, end: int) -> float:
    total = 0.0
    for index in range(first, end):
        tally = tally_of(work, index, ESTIMATE)
        total += tally.counted[MEMORY_WRITE] + tally.counted[MEMORY_READ]
    return total


@kernel
def _settle_queues(inputs: Inputs, work: Work, full_rings: bool) -> None:
    """Misses slow the cores, which lengthens the queues, which adds misses. Find where it rests."""
    status = work.status[0]
    start_cores(inputs, work, full_rings)
    change, step = 1.0, 1.0
    for iteration in range(_MAX_QUEUE_ITERATIONS):
        solve_policy(inputs, work, ESTIMATE, False)
        memory_bytes_per_s = _memory_bytes_per_s(work, 0, status.workloads)
        penalty_s = miss_penalty_s(inputs.machine[0], memory_bytes_per_s)
        last_change, change = change, 0.0
        for index in range(status.workloads):
            workload = inputs.workloads[index]
            for row in range(workload.core_rows * workload.has_service):
                core = work.cores[workload.first_core + row]
                misses = core.misses_per_s / core.accepted_per_s
                service_s = workload.cost_s + misses * penalty_s / workload.miss_overlap
                moved = (service_s - core.service_s) / max(service_s, core.service_s, 1e-15)
                change = moved if abs(moved) > abs(change) else change
                core.service_s += step * (service_s - core.service_s)
                settle_queue(workload, core)
                core.swing = max(core.swing, inputs.cores[workload.first_core + row].swing)
        if iteration and abs(change) < _SERVICE_TOLERANCE:
            return
        if iteration > 1 and change * last_change < 0:
            step /= 2
    status.residual = max(status.residual, abs(change))


@kernel
def _record_queues(inputs: Inputs, work: Work, slot: int) -> None:
    for index in range(work.status[0].workloads):
        workload, queue = inputs.workloads[index], work.queues[2 * index + slot]
        queue.rx_packets = queue.offered_per_s = queue.accepted_per_s = 0.0
        queue.service_s = queue.utilisation = 0.0
        queue.memory_bytes_per_s = _memory_bytes_per_s(work, index, index + 1)
        for row in range(workload.core_rows * workload.has_service):
            given = inputs.cores[workload.first_core + row]
            core = work.cores[workload.first_core + row]
            queue.rx_packets += given.fraction * core.rx
            queue.offered_per_s += given.fraction * workload.cores * core.offered_per_s
            queue.accepted_per_s += given.fraction * workload.cores * core.accepted_per_s
            queue.service_s += given.fraction * given.load * core.service_s
            queue.utilisation = max(queue.utilisation, core.utilisation)
            queue.drop_rate = max(0.0, 1 - queue.accepted_per_s / queue.offered_per_s)


@kernel
def prepare_cores(inputs: Inputs, work: Work) -> None:
    """Leave the cores with their given queues, or in the worse of their stable states."""
    status = work.status[0]
    status.iterations, status.residual, status.two_states = 0, 0.0, False
    if not start_cores(inputs, work, False):
        return
    for slot in range(2):
        _settle_queues(inputs, work, slot == 1)
        _record_queues(inputs, work, slot)
    for index in range(status.workloads):
        apart = work.queues[2 * index + 1].rx_packets - work.queues[2 * index].rx_packets
        status.two_states |= apart > _DISTINCT_STATES * inputs.workloads[index].rx_ring


@kernel
def solve(inputs: Inputs, work: Work, detail: int) -> None:
    """Fill `work.metrics` for one scenario."""
    prepare_cores(inputs, work)
    for policy in (LRU, BIP, ESTIMATE):
        if policy == ESTIMATE or detail != ESTIMATE_ONLY:
            solve_policy(inputs, work, policy, policy == ESTIMATE and detail == WITH_FOOTPRINTS)
    fill_metrics(inputs, work)


@kernel
def solve_batch(batch: Inputs, work: Work, outcomes: list[Outcome], detail: int) -> None:
    """Solve scenarios whose equally long tables lie end to end in `batch`."""
    count, workloads = len(outcomes), work.status[0].workloads
    cores, sizes = len(batch.cores) // count, len(batch.sizes) // count
    for index in range(count):
        outcome = outcomes[index]
        if outcome.skipped:
            continue
        inputs = Inputs(
            batch.machine[index : index + 1],
            batch.workloads[index * workloads : (index + 1) * workloads],
            batch.cores[index * cores : (index + 1) * cores],
            batch.sizes[index * sizes : (index + 1) * sizes],
        )
        solve(inputs, work, detail)
        outcome.converged = work.status[0].residual < TOLERANCE
        for metric in range(MEMORY_READ + 1):
            row = work.metrics[workloads * METRIC_COUNT + metric]
            for part, figure in enumerate((row.estimate, row.low, row.high, row.lru, row.bip)):
                outcome.figures[5 * metric + part] = figure
        for workload in range(workloads):
            outcome.llc_miss[workload] = work.metrics[workload * METRIC_COUNT + LLC_MISS].estimate
            outcome.drop_rate[workload] = work.queues[2 * workload + 1].drop_rate
