"""From a core's stages to its accesses. Nothing here knows a stack or a kind of workload."""

from dcamodel.sim.kernel import codes
from dcamodel.sim.kernel.jit import below, inlined, signed, uniform, unsigned
from dcamodel.sim.kernel.records import NO_TURNS, Record, Records, Traffic

LINE_BYTES = 64  # stated again, as the compiled code's cache watches this folder alone


@inlined
def list_accesses(
    traffic: Traffic, core: Record, phase: int, first_tick: int, end_tick: int
) -> int:
    """Fill `traffic.accesses` with what a phase's stages do in these ticks. Returns the count."""
    bounds, fixed, count = core.stage_bounds, phase == codes.ON_TICK, 0
    first, end = (bounds[0], bounds[3]) if fixed else (bounds[phase], bounds[phase + 1])
    for tick in range(first_tick, end_tick):
        for index in range(first, end):
            stage = traffic.stages[unsigned(index)]
            if tick < stage.waits_until:
                continue
            stage.credit += stage.pace
            while stage.credit >= 1:
                stage.credit -= 1
                in_ring = 0 if fixed else tick - core.released
                count = _take_step(traffic, core, stage, in_ring, count)
    return count


@inlined
def _take_step(traffic: Traffic, core: Record, stage: Record, in_ring: int, count: int) -> int:
    """The stage's step for its next buffer, or for that buffer's next line."""
    if stage.first_turn == NO_TURNS:
        buffer = below(core, stage.buffers) if stage.random else stage.turn
        size_bytes = signed(traffic.sizes[unsigned(stage.first_size)].size_bytes)
    else:
        turn = traffic.turns[unsigned(stage.first_turn + stage.turn)]
        if stage.starts and not stage.offset:
            _start_turn(traffic, core, stage, turn, in_ring)
        buffer, size_bytes = signed(turn.buffer), signed(turn.size_bytes)
    lines = (size_bytes + LINE_BYTES - 1) // LINE_BYTES
    first, end = stage.first, min(stage.end, lines)
    if stage.sweep_every:
        first, end = max(first, stage.offset), min(end, stage.offset + 1)
        stage.offset += 1
        if stage.offset >= lines:
            stage.offset, stage.credit = 0, 0.0
            stage.waits_until += stage.sweep_every
    if not stage.offset:
        stage.turn = stage.turn + 1 if stage.turn + 1 < stage.buffers else 0
    if first >= end:
        return count
    start = stage.first_line + buffer * stage.pitch
    if not stage.device_write:
        return _append(traffic.accesses, count, stage, 0, start + first, end - first)
    if stage.inbound:
        written_bytes = min(size_bytes, end * LINE_BYTES) - first * LINE_BYTES
        traffic.totals[unsigned(core.workload)].inbound_bytes += written_bytes
    full = min(end, size_bytes // LINE_BYTES)
    count = _append(traffic.accesses, count, stage, 0, start + first, full - first)
    return _append(traffic.accesses, count, stage, 1 if full else 2, start + full, end - full)


@inlined
def _start_turn(traffic: Traffic, core: Record, stage: Record, turn: Record, in_ring: int) -> None:
    window = min(stage.shuffle_window, stage.free_buffers - int(in_ring * stage.pace))
    if stage.random:
        turn.buffer = below(core, stage.buffers)
    elif window > 1:
        other = traffic.turns[stage.first_turn + (stage.turn + below(core, window)) % stage.buffers]
        turn.buffer, other.buffer = other.buffer, turn.buffer
    low, high = stage.first_size, stage.first_size + stage.sizes - 1
    drawn = uniform(core)
    while low < high:
        middle = (low + high) // 2
        if drawn < traffic.sizes[middle].cumulative:
            high = middle
        else:
            low = middle + 1
    turn.size_bytes = traffic.sizes[unsigned(low)].size_bytes


@inlined
def _append(
    accesses: Records, count: int, stage: Record, variant: int, first_line: int, lines: int
) -> int:
    access = accesses[unsigned(count)]
    access.row, access.first_line, access.lines = stage.row + variant, first_line, lines
    access.ahead = stage.ahead
    return count + (lines > 0)
