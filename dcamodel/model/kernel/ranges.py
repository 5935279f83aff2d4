"""From tallies to metrics, with the range around each estimate."""

import math

from dcamodel.model.kernel import kernel
from dcamodel.model.kernel.classes import packet_lines
from dcamodel.model.kernel.tables import (
    BIP,
    CONSUMED,
    ESTIMATE,
    LRU,
    MEMORY_READ,
    MEMORY_WRITE,
    METRIC_COUNT,
    NETWORK,
    PREMATURE,
    Inputs,
    Work,
)
from dcamodel.model.kernel.traffic import tally_of

# Judgement, not fitted: there is no residual to fit where nothing was measured.
UNMEASURED_PART_WIDENING = 1.2
UNMEASURED_USE_WIDENING = 1.5


@kernel
def use_of(mode: int, touches_payload: bool) -> int:
    """A bit that stands for one way of using the packets."""
    return 1 << (2 * mode + touches_payload)


@kernel
def is_measured_use(inputs: Inputs, workloads: int, index: int) -> bool:
    """Whether this generation was ever measured running something like this workload."""
    machine, workload = inputs.machine[0], inputs.workloads[index]
    if workloads > 1 or workload.kind != NETWORK or workload.size_rows > 1 or workload.aligned:
        return False
    if 0 < workload.cat_mask < (1 << machine.llc_ways) - 1:
        return False
    payload = min(workload.touched_lines, packet_lines(inputs, workload)) > machine.header_lines
    return machine.measured_uses & use_of(workload.mode, payload) != 0


@kernel
def _margin(inputs: Inputs, work: Work, index: int, metric: int) -> float:
    """How far the workload's count may be off, either way."""
    machine, tally = inputs.machine[0], tally_of(work, index, ESTIMATE)
    if tally.out_of[metric] <= 0:
        return 0.0
    share = min(1.0, tally.counted[metric] / tally.out_of[metric])
    margin = machine.range_floor + machine.range_scale * math.sqrt(share * (1 - share))
    margin = min(margin, machine.range_cap)
    if not machine.measured_part:
        margin *= UNMEASURED_PART_WIDENING
    if not is_measured_use(inputs, work.status[0].workloads, index):
        margin *= UNMEASURED_USE_WIDENING
    return margin * tally.out_of[metric]


@kernel
def _fill(inputs: Inputs, work: Work, first: int, end: int, slot: int, metric: int) -> None:
    """Fill one metric for the workloads first..end together."""
    is_rate = metric in (MEMORY_WRITE, MEMORY_READ, PREMATURE, CONSUMED)
    row = work.metrics[slot * METRIC_COUNT + metric]
    for policy in (LRU, BIP, ESTIMATE):
        counted = out_of = low = high = 0.0
        for index in range(first, end):
            tally = tally_of(work, index, policy)
            counted += tally.counted[metric]
            out_of += tally.out_of[metric]
            if policy == ESTIMATE:
                margin = _margin(inputs, work, index, metric)
                most = math.inf if is_rate else tally.out_of[metric]
                low += max(0.0, tally.counted[metric] - margin)
                high += min(most, tally.counted[metric] + margin)
        if not is_rate:
            if out_of > 0:
                counted, low, high = min(1.0, counted / out_of), low / out_of, high / out_of
            else:
                counted = low = high = math.nan
        if policy == LRU:
            row.lru = counted
        elif policy == BIP:
            row.bip = counted
        else:
            row.estimate, row.low, row.high = counted, min(low, counted), max(high, counted)


@kernel
def fill_metrics(inputs: Inputs, work: Work) -> None:
    workloads = work.status[0].workloads
    for metric in range(METRIC_COUNT):
        for index in range(workloads):
            _fill(inputs, work, index, index + 1, index, metric)
        _fill(inputs, work, 0, workloads, workloads, metric)
