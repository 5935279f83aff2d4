"""The accesses that each kind of workload makes.

Each function appends to `traffic.accesses`: it takes the count so far and returns the new count.
"""

from dcamodel.sim.kernel import codes
from dcamodel.sim.kernel.draws import below, uniform
from dcamodel.sim.kernel.records import Record, Records, Traffic
from dcamodel.spec.jit import inlined, signed

LINE_BYTES = 64  # stated again, as the compiled code's cache watches this folder alone


@inlined
def step_fixed_queues(traffic: Traffic, core: Record) -> int:
    """One packet enters the cycle, and one passes each later stage."""
    count, now = 0, core.written
    # Stages that lag go first, because the buffer that they free may be the next one written.
    if core.touch_lag:
        count = touch_packet(traffic, core, now - core.touch_lag, count)
    if core.send_lag:
        count = finish_packet(traffic, core, now - core.send_lag, count)
    count = start_packet(traffic, core, core.buffers - core.send_lag, count)
    if not core.touch_lag:
        count = touch_packet(traffic, core, now, count)
    if not core.send_lag:
        count = finish_packet(traffic, core, now, count)
    return count


@inlined
def start_packet(traffic: Traffic, core: Record, free_buffers: int, count: int) -> int:
    """Put a packet in the next buffer. The NIC writes it, unless the workload only transmits."""
    turn = turn_of(traffic, core, core.written)
    window = min(core.shuffle_window, free_buffers)
    if window > 1:
        other = turn_of(traffic, core, core.written + below(core, window))
        turn.buffer, other.buffer = other.buffer, turn.buffer
    size_bytes = _draw_size(traffic.sizes, core)
    full_lines = size_bytes // LINE_BYTES
    turn.lines = (size_bytes + LINE_BYTES - 1) // LINE_BYTES
    turn.arrived_s = core.next_arrival_s
    core.written += 1
    totals = traffic.totals[core.workload]
    totals.packets += 1
    if not core.receives:
        return count
    totals.inbound_bytes += size_bytes
    first = _first_line(core, turn)
    count = _append(traffic.accesses, count, codes.DEVICE_WRITE, first, full_lines)
    partial = codes.DEVICE_TAIL_WRITE if full_lines else codes.DEVICE_SHORT_WRITE
    return _append(traffic.accesses, count, partial, first + full_lines, turn.lines - full_lines)


@inlined
def touch_packet(traffic: Traffic, core: Record, packet: int, count: int) -> int:
    """The core touches a packet's leading lines, and looks up its own data."""
    turn = turn_of(traffic, core, packet)
    touched = min(signed(turn.lines), core.touched_lines)
    count = _append(traffic.accesses, count, core.cpu_event, _first_line(core, turn), touched)
    core.data_credit += core.data_lines_per_packet
    while core.data_credit >= 1:
        core.data_credit -= 1
        line = core.first_data_line + below(core, core.data_lines)
        count = _append(traffic.accesses, count, codes.CPU_READ, line, 1)
    return count


@inlined
def finish_packet(traffic: Traffic, core: Record, packet: int, count: int) -> int:
    """The NIC reads a packet if it is sent, and its buffer is released."""
    turn = turn_of(traffic, core, packet)
    first, lines = _first_line(core, turn), signed(turn.lines)
    if core.sends:
        count = _append(traffic.accesses, count, codes.DEVICE_READ, first, lines)
    if core.sweeps or not core.sends:  # otherwise the read has done all that a release would
        count = _append(traffic.accesses, count, codes.RELEASE, first, lines)
    return count


@inlined
def step_storage(traffic: Traffic, core: Record) -> int:
    """Line by line, the core reads the previous block as the device writes this one."""
    count, block_lines = 0, core.touch_lag
    for _ in range(core.step_lines):
        block, offset = divmod(core.written, block_lines)
        start = core.first_buffer_line + offset
        if block:
            line = start + (block - 1) % core.buffers * core.buffer_pitch
            if offset < core.touched_lines:
                count = _append(traffic.accesses, count, core.cpu_event, line, 1)
            count = _append(traffic.accesses, count, codes.RELEASE, line, 1)
        size_bytes = min(LINE_BYTES, core.block_bytes - offset * LINE_BYTES)
        event = codes.DEVICE_WRITE if size_bytes == LINE_BYTES else codes.DEVICE_TAIL_WRITE
        line = start + block % core.buffers * core.buffer_pitch
        count = _append(traffic.accesses, count, event, line, 1)
        traffic.totals[core.workload].inbound_bytes += size_bytes
        core.written += 1
    return count


@inlined
def step_memory(traffic: Traffic, core: Record) -> int:
    count = 0
    for _ in range(core.step_lines):
        if core.kind == codes.RANDOM_MEMORY:
            offset = below(core, core.data_lines)
        else:
            offset = core.written % core.data_lines
        count = _append(traffic.accesses, count, core.cpu_event, core.first_data_line + offset, 1)
        core.written += 1
    return count


@inlined
def turn_of(traffic: Traffic, core: Record, packet: int) -> Record:
    """Packets before the first fall on turns with no lines, so their stages do nothing."""
    return traffic.turns[core.first_turn + packet % core.buffers]


@inlined
def _first_line(core: Record, turn: Record) -> int:
    return signed(core.first_buffer_line + turn.buffer * core.buffer_pitch)


@inlined
def _draw_size(sizes: Records, core: Record) -> int:
    low, high = core.first_size, core.first_size + core.sizes - 1
    drawn = uniform(core)
    while low < high:
        middle = (low + high) // 2
        if drawn < sizes[middle].cumulative:
            high = middle
        else:
            low = middle + 1
    return signed(sizes[low].size_bytes)


@inlined
def _append(accesses: Records, count: int, event: int, first_line: int, lines: int) -> int:
    access = accesses[count]
    access.event, access.first_line, access.lines = event, first_line, lines
    return count + (lines > 0)
