"""One core's RX queue, from its load, burstiness, batch size, stalls and ring."""

import math

from dcamodel.model.kernel import kernel
from dcamodel.model.kernel.tables import BURSTS, UNIFORM, CoreState, MachineRow, WorkloadRow

MAX_MEMORY_LOAD = 0.95
_ROOT_2_PI = math.sqrt(2 * math.pi)


@kernel
def miss_penalty_s(machine: MachineRow, memory_bytes_per_s: float) -> float:
    """What DRAM costs over an LLC hit. The channels queue like an M/D/1 server."""
    load = min(MAX_MEMORY_LOAD, memory_bytes_per_s / machine.memory_peak_bytes_per_s)
    loaded_s = machine.memory_latency_s * (1 + load / (2 * (1 - load)))
    return max(0.0, loaded_s - machine.llc_latency_s)


@kernel
def _loss(load: float, room: float, burst: float) -> float:
    """The share of packets that find the ring full: M/M/1/m, with m doubled for fixed service."""
    if burst == 0:
        return max(0.0, 1 - 1 / load)
    fitting = min(1.0, room / burst)
    load *= fitting
    places = 2 * room / (burst * fitting) - 1
    log_load = math.log(load)
    if abs(log_load) < 1e-9:
        lost = 1 / (places + 1)
    elif log_load < 0:
        lost = (load - 1) * math.exp(places * log_load) / math.expm1((places + 1) * log_load)
    else:
        lost = (1 / load - 1) / math.expm1(-(places + 1) * log_load)
    return 1 - fitting * (1 - lost)


@kernel
def _backlog(load: float, room: float, burst: float) -> float:
    """The mean of a Brownian backlog, reflected at 0 and at `room`."""
    if burst == 0:
        return room * (load > 1)
    decay = 2 * (1 - load) / (load * burst) * room
    if abs(decay) < 1e-6:
        return room / 2
    return room * (1 / decay - 1 / math.expm1(min(decay, 700.0)))


@kernel
def _overflow(mean: float, spread: float) -> float:
    """E[max(0, X)] for a normal X."""
    if spread == 0:
        return max(0.0, mean)
    z = mean / spread
    return mean * math.erfc(-z / math.sqrt(2)) / 2 + spread * math.exp(-z * z / 2) / _ROOT_2_PI


@kernel
def _stalled_backlog(workload: WorkloadRow, offered: float, peak: float, packet_s: float) -> float:
    """The mean of the `peak` packets that a stall adds, and that then drain at the spare rate."""
    running_s = workload.stall_every_s - workload.stall_s
    drain_s = min(running_s, peak * packet_s / max(1e-12, 1 - offered * packet_s))
    area = peak * (workload.stall_s - peak / (2 * offered) + drain_s / 2)
    area += drain_s * (min(workload.batch, peak) - 1) / 2  # it drains in full batches
    return max(0.0, area) / workload.stall_every_s


@kernel
def settle_queue(workload: WorkloadRow, core: CoreState) -> None:
    """Set the core's queue, throughput and utilisation for its current `service_s`."""
    ring, offered = float(workload.rx_ring), core.offered_per_s
    batch = min(float(workload.batch), ring)
    burst = float(workload.burst) if workload.arrivals == BURSTS else 1.0
    burst *= workload.arrivals != UNIFORM
    packet_s = max(1e-15, core.service_s + workload.batch_cost_s / batch)
    load = offered * packet_s

    kept, running, in_stall = 1.0, 1.0, offered * workload.stall_s
    if workload.stall_s > 0:
        # No slot is freed until the first batch after the stall has ended.
        arrived = in_stall + min(batch, in_stall) * load * (load < 1)
        lost = _overflow(arrived - ring, math.sqrt(burst * arrived))
        kept = max(1e-9, 1 - lost / (offered * workload.stall_every_s))
        running = 1 - workload.stall_s / workload.stall_every_s
    busy = load * kept / running

    # A batch holds its ring slots until its last packet is done.
    room = ring - min(batch, ring / 2) / 2 + 0.5
    waiting = _backlog(busy, room, burst)
    working = min(1.0, load)
    per_poll = offered * workload.batch_cost_s / max(1e-9, 1 - offered * core.service_s)
    taken = per_poll + 2 * waiting / (working * (1 + working))
    taken = batch * -math.expm1(-taken / batch)
    held = working * max(0.0, taken - 1) / 2
    core.rx = min(ring, waiting + working / 2 + held + min(per_poll, batch))
    if workload.stall_s > 0:
        added = _stalled_backlog(workload, offered, min(ring - core.rx, in_stall), packet_s)
        core.rx = min(ring, core.rx + added)
    core.served = min(core.rx, held)
    core.accepted_per_s = offered * kept * (1 - _loss(busy, room, burst))
    core.utilisation = busy
    core.swing = min(core.rx, ring - core.rx)  # a ring that is always full does not wander
