"""From workloads to classes of lines, each with the events and waits of one lap."""

import math

from dcamodel.model.kernel import kernel
from dcamodel.model.kernel.tables import (
    ESTIMATE,
    FORWARD,
    NETWORK,
    NONE,
    RECEIVE,
    STORAGE,
    TRANSMIT,
    Inputs,
    LineClass,
    MachineRow,
    Work,
    WorkloadRow,
)
from dcamodel.model.kernel.transitions import (
    BYPASS_WRITE,
    CPU_READ,
    CPU_SHARE,
    CPU_WRITE,
    DEVICE_READ,
    DEVICE_WRITE,
    PASS_OVER,
    RELINQUISH,
)
from dcamodel.spec.units import LINE_BYTES

PAGE_LINES = 64
_MOST_PARKED = 0.5  # of the LLC
_FIXED_ORDER_LAPS = 1  # the same lines lose on every lap, so later laps migrate no more
_RANDOM_USE_CHANCE = 1e-6  # many short laps, each rarely used, make an exponential gap


@kernel
def lines_of(size_bytes: float) -> int:
    return math.ceil(size_bytes / LINE_BYTES)


@kernel
def packet_lines(inputs: Inputs, workload: WorkloadRow) -> int:
    """The lines of the largest packet."""
    return lines_of(inputs.sizes[workload.first_size + workload.size_rows - 1].size_bytes)


@kernel
def _touched_lines(inputs: Inputs, work: Work, workload: WorkloadRow) -> int:
    if workload.touched_lines and workload.kind == NETWORK and work.status[0].policy == ESTIMATE:
        return max(workload.touched_lines, inputs.machine[0].header_lines)
    return workload.touched_lines


@kernel
def set_group_end(inputs: Inputs, work: Work, start: int) -> int:
    """Aligned buffers give each page offset its own sets. Offsets start..end are all alike."""
    end = PAGE_LINES
    for index in range(work.status[0].workloads):
        workload = inputs.workloads[index]
        if workload.aligned:
            for row in range(workload.first_size, workload.first_size + workload.size_rows):
                lines = lines_of(inputs.sizes[row].size_bytes)
                for edge in (lines, min(lines, _touched_lines(inputs, work, workload))):
                    if edge % PAGE_LINES > start:
                        end = min(end, edge % PAGE_LINES)
    return end


@kernel
def _new_class(inputs: Inputs, work: Work, index: int, core: int, lines_per_s: float) -> LineClass:
    line = work.classes[work.status[0].classes]
    work.status[0].classes += 1
    line.workload = index
    line.core = core
    line.cores = inputs.workloads[index].cores * inputs.cores[core].fraction
    line.lines_per_s = lines_per_s
    line.migration_laps = inputs.machine[0].migration_laps
    line.first_offset = line.end_offset = NONE
    line.use_chance = line.counted_share = 1.0
    line.partial_share = line.strided_lines = line.churn = 0.0
    line.l2_stay_s = line.l2_copy_alive = line.sheltered_per_s = 0.0
    line.demanded = True
    line.random = line.l2_skips_laps = False
    line.events = 0
    line.at_write = line.at_touch = line.at_read = line.at_last_use = NONE
    return line


@kernel
def _append(line: LineClass, event: int, wait_s: float) -> int:
    line.event[line.events] = event
    line.wait_s[line.events] = wait_s
    line.events += 1
    return line.events - 1


@kernel
def _cycle_buffer(
    line: LineClass,
    machine: MachineRow,
    workload: WorkloadRow,
    mode: int,
    touch: int,
    rx_s: float,
    tx_s: float,
) -> None:
    """Lay out write →(a)→ touch →(b)→ read →(g)→ write, for a line whose `lap_s` is set.

    The lap starts at an event after which the line can be in at most two states.
    """
    free_s = max(0.0, line.lap_s - rx_s - tx_s)
    write = DEVICE_WRITE if workload.ddio and machine.ddio_ways else BYPASS_WRITE
    touched = touch != PASS_OVER
    swept = machine.sweeper and line.first_offset != NONE
    write_first = mode != TRANSMIT and (machine.inclusive or not touched)
    if write_first:
        line.at_write = _append(line, write, free_s)
    line.at_last_use = _append(line, touch, free_s if mode == TRANSMIT else rx_s)
    if touched:
        line.at_touch = line.at_last_use
        # A device read takes a dirty line out of L2, and any copy if the LLC is inclusive.
        leaves = mode != RECEIVE and (machine.inclusive or touch == CPU_WRITE)
        leaves |= mode == FORWARD and touch == CPU_READ and write == DEVICE_WRITE
        line.l2_skips_laps = not (leaves or swept)
        line.l2_stay_s = tx_s + free_s * line.l2_skips_laps
    if mode != RECEIVE:
        line.at_last_use = line.at_read = _append(line, DEVICE_READ, tx_s)
    if swept:
        _append(line, RELINQUISH, 0.0)
    if mode != TRANSMIT and not write_first:
        line.at_write = _append(line, write, free_s)
    line.at_lap_start = max(0, line.at_write)


@kernel
def _touch_event(machine: MachineRow, cpu_writes: bool, mode: int) -> int:
    if cpu_writes:
        return CPU_WRITE
    return CPU_SHARE if machine.reads_share and mode != TRANSMIT else CPU_READ


@kernel
def _cycle_working_set(line: LineClass, lines: float, random: bool, event: int) -> None:
    line.random = random
    line.use_chance = _RANDOM_USE_CHANCE if random else 1.0
    line.lap_s = line.l2_stay_s = lines / line.lines_per_s * line.use_chance
    line.l2_skips_laps = True
    line.at_touch = line.at_lap_start = _append(line, event, line.lap_s)


@kernel
def _offsets_in_group(workload: WorkloadRow, first: int, end: int, page_offset: int) -> int:
    """How many of the offsets first..end this group of sets holds, scaled to the whole cache."""
    if not workload.aligned:
        return end - first
    last_page = (end - 1 - page_offset) // PAGE_LINES
    return PAGE_LINES * (last_page - (first - 1 - page_offset) // PAGE_LINES)


@kernel
def _add_packet_classes(inputs: Inputs, work: Work, index: int, core: int, group: int) -> None:
    machine, workload = inputs.machine[0], inputs.workloads[index]
    given, state = inputs.cores[core], work.cores[core]
    packets_per_s = state.accepted_per_s
    ring = 0 if workload.mode == TRANSMIT else workload.rx_ring
    software = given.software * (workload.mode != TRANSMIT)
    tx = given.tx * (workload.mode != RECEIVE)
    buffers = max(1.0, workload.pool_buffers, ring + software + tx + given.recycle)
    rx_s = (state.rx - state.served + software) / packets_per_s
    tx_s = (tx + state.served * (workload.mode == FORWARD)) / packets_per_s
    touched = _touched_lines(inputs, work, workload)
    touch = _touch_event(machine, workload.cpu_writes, workload.mode)
    first_class = work.status[0].classes

    # Offsets between two packet lengths are used equally often, and form one class.
    offset, row, end_row = 0, workload.first_size, workload.first_size + workload.size_rows
    while row < end_row:
        lines = lines_of(inputs.sizes[row].size_bytes)
        end = touched if offset < touched < lines else lines
        used = partial = tiny = 0.0
        for later in range(row, end_row):
            size = inputs.sizes[later]
            used += size.probability
            if lines_of(size.size_bytes) == end:
                partial += size.probability * (size.size_bytes < end * LINE_BYTES)
                tiny += size.probability * (size.size_bytes < LINE_BYTES)
                row = later + 1
        offsets = _offsets_in_group(workload, offset, end, group)
        if offsets:
            line = _new_class(inputs, work, index, core, packets_per_s * used * offsets)
            line.first_offset, line.end_offset = offset, end
            line.use_chance = min(1.0, used)
            line.partial_share = partial / (used * (end - offset))
            line.counted_share = 1 - line.partial_share + tiny / used
            line.lap_s = buffers / packets_per_s
            event = touch if offset < touched else PASS_OVER
            _cycle_buffer(line, machine, workload, workload.mode, event, rx_s, tx_s)
        offset = end

    if work.status[0].policy == ESTIMATE:
        _add_real_hardware(inputs, work, index, core, first_class, buffers)
    if workload.app_working_set_bytes:
        line = _new_class(inputs, work, index, core, packets_per_s * workload.app_lines_per_packet)
        _cycle_working_set(line, lines_of(workload.app_working_set_bytes), True, CPU_READ)


@kernel
def _add_real_hardware(
    inputs: Inputs, work: Work, index: int, core: int, first_class: int, buffers: float
) -> None:
    """What the estimate adds to one core's packet classes."""
    machine, workload, state = inputs.machine[0], inputs.workloads[index], work.cores[core]
    packets_per_s = state.accepted_per_s
    lines = packet_lines(inputs, workload)
    stride = max(lines, lines_of(workload.stride_bytes))
    churn = -math.expm1(-state.swing / machine.churn_packets)

    room = _MOST_PARKED * machine.llc_sets * machine.llc_ways / (buffers * lines * workload.cores)
    for added in range(first_class, work.status[0].classes):
        line = work.classes[added]
        if line.at_touch == NONE and line.event[0] == DEVICE_WRITE:
            line.sheltered_per_s = line.lines_per_s * min(machine.parked, room) * (1 - churn)
            line.lines_per_s -= line.sheltered_per_s

    # The prefetcher runs on past the end of a packet that is read whole.
    overrun = min(machine.overrun_lines, stride - lines, lines // 2)
    if overrun and workload.touched_lines >= lines:
        line = _new_class(inputs, work, index, core, packets_per_s * overrun)
        line.demanded = False
        _cycle_working_set(line, buffers * overrun, False, CPU_READ)

    # The core writes descriptors for the device to read, and polls the completions that it writes.
    has_rings = machine.completion_lines > 0 and workload.mode != TRANSMIT
    for mode in (RECEIVE, TRANSMIT):
        if has_rings and workload.mode in (FORWARD, mode):
            line = _new_class(inputs, work, index, core, packets_per_s * machine.completion_lines)
            line.demanded = False
            line.lap_s = workload.rx_ring / packets_per_s
            touch = _touch_event(machine, mode == TRANSMIT, mode)
            rx_s = state.rx / packets_per_s * (mode == RECEIVE)
            _cycle_buffer(line, machine, workload, mode, touch, rx_s, 0.0)

    for added in range(first_class, work.status[0].classes):
        line = work.classes[added]
        line.churn = churn
        line.strided_lines = 0.0 if workload.aligned else stride * buffers * line.cores


@kernel
def _add_block_classes(inputs: Inputs, work: Work, index: int, core: int) -> None:
    """A block device is a receive-only flow with long buffers, which it reuses in order."""
    machine, workload = inputs.machine[0], inputs.workloads[index]
    lines = lines_of(workload.block_bytes)
    block_s = workload.block_bytes * workload.cores / workload.bytes_per_s
    touched = min(lines, workload.touched_lines)
    touch = _touch_event(machine, workload.cpu_writes, RECEIVE)
    for first, end in ((0, touched), (touched, lines)):
        if first < end:
            line = _new_class(inputs, work, index, core, (end - first) / block_s)
            line.first_offset, line.end_offset = first, end
            if end == lines and workload.block_bytes % LINE_BYTES:
                line.partial_share = 1 / (end - first)
                line.counted_share = 1 - line.partial_share
            line.lap_s = workload.queue_depth * block_s
            line.migration_laps = min(line.migration_laps, _FIXED_ORDER_LAPS)
            event = touch if first < touched else PASS_OVER
            _cycle_buffer(line, machine, workload, RECEIVE, event, block_s, 0.0)


@kernel
def build_classes(inputs: Inputs, work: Work, group: int) -> None:
    """Fill `work.classes`, core by core, for the sets at one page offset."""
    work.status[0].classes = 0
    for index in range(work.status[0].workloads):
        workload = inputs.workloads[index]
        for core in range(workload.first_core, workload.first_core + workload.core_rows):
            first = work.status[0].classes
            if workload.kind == NETWORK:
                _add_packet_classes(inputs, work, index, core, group)
            elif workload.kind == STORAGE:
                _add_block_classes(inputs, work, index, core)
            else:
                core_lines = LINE_BYTES * workload.cores
                line = _new_class(inputs, work, index, core, workload.bytes_per_s / core_lines)
                lines = max(1.0, workload.working_set_bytes / core_lines)
                event = CPU_WRITE if workload.cpu_writes else CPU_READ
                _cycle_working_set(line, lines, workload.random, event)
            for added in range(first, work.status[0].classes):
                work.classes[added].first_sibling = first
                work.classes[added].end_sibling = work.status[0].classes


@kernel
def is_uncontended(machine: MachineRow, line: LineClass) -> bool:
    """Ideal DDIO keeps every I/O line in a cache of its own, with no limit."""
    return machine.ideal_ddio and (line.at_last_use != NONE or not line.demanded)
