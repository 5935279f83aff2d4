"""What an operator can turn under each stack, to which values, and at what price."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dcamodel.advice import limits
from dcamodel.advice.judgements import JUDGED
from dcamodel.base.masks import format_cpu_list, format_mask, low_ways
from dcamodel.spec.edits import ENOUGH, enough_buffers
from dcamodel.spec.machine.generations import Support
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS, Machine
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.drivers import REFILL_BUFFERS
from dcamodel.spec.workload.kinds import Memory, Network, Storage, Workload
from dcamodel.spec.workload.pace import least_packet_s

RINGS = tuple(2**power for power in range(6, 14))

_POOL_CACHE = 256  # as l2fwd has
_FRAME_ROOM = 2048 - 256  # the bytes of a half frame, less its headroom
_SOCKET_BYTES = tuple(1 << power for power in range(17, 22))
_MOST_TUNED = 4  # workloads; `plan` is for larger mixes


class Move(NamedTuple):
    """One knob turned to one value."""

    keys: dict[str, Any]  # the first names the knob
    price: float
    risky: bool = False  # it may cost packets or throughput in a way that the model does not see
    owner: int | None = None  # the workload's index; None is the machine

    @property
    def knob(self) -> str:
        return next(iter(self.keys))


Moves = tuple[Move, ...]


def _by_factor(key: str, present: float, value: float) -> Move:
    each = JUDGED.growth if value > present else JUDGED.setting
    return Move({key: value}, each * max(1.0, abs(math.log2(value / present))), value < present)


def _register_price(machine: Machine) -> float:
    verified = machine.settable.ddio_ways is Support.VERIFIED
    return JUDGED.register + (0.0 if verified else JUDGED.unverified)


def rx_ring(flow: Network) -> Iterator[Move]:
    """Whether a smaller ring is a risk depends on what was observed, so `Search` says."""
    for ring in offered_rings(flow):
        keys, price, *_ = _by_factor("rx_ring", flow.rx_ring, ring)
        added = (ring - flow.rx_ring) * flow.rings_per_core
        if added > 0 and 0 < flow.pool_size < enough_buffers(flow) + added:
            keys["pool_buffers"] = ENOUGH
        if added > 0 and limits.given_backlog(flow) >= flow.rx_slots:
            keys["queues.rx"] = flow.queues.rx  # the hope is that it does not fill up again
        if added:
            yield Move(keys, price)


def offered_rings(flow: Network) -> list[int]:
    """The powers of two that the driver takes. Only Linux's also do well with their largest."""
    largest = min(RINGS[-1], flow.rings.most) if flow.io_stack.rings == "linux" else RINGS[-1]
    return sorted(size for size in {*RINGS, largest} if takes_ring(flow, size))


def takes_ring(flow: Network, size: int) -> bool:
    return flow.io_stack.rings == "posted" or flow.rings.accepts(size)


def tx_ring(flow: Network) -> Iterator[Move]:
    """Smaller only where the driver holds sent buffers, and never below a given backlog."""
    least, queues = limits.least_tx_slots(flow), flow.core_queues()
    given = flow.queues.tx is not None or flow.queues.recycle is not None
    backlog = max(core.tx + core.recycle for core in queues) if given else 0.0
    rings = [ring for ring in offered_rings(flow) if ring >= max(least, JUDGED.margin * backlog)]
    if flow.tx_slots < least and backlog < flow.tx_slots:
        yield from (_by_factor("tx_ring", flow.tx_slots, ring) for ring in rings[:1])
    elif flow.holds_tx_ring:
        smaller = (ring for ring in rings if ring < flow.tx_slots)
        yield from (_by_factor("tx_ring", flow.tx_slots, ring) for ring in smaller)


def cores(scenario: Scenario, flow: Network) -> Iterator[Move]:
    """One queue a core. Only a known cost for each packet justifies more than a cautious step."""
    if flow.core_shares or any(isinstance(each, tuple) for each in vars(flow.queues).values()):
        return  # nothing says how the flows would spread again
    now, machine = flow.cores, scenario.machine
    near = (each.cores for each in scenario.workloads if each.socket == flow.socket)
    most = now + max(0, machine.cores * (1 + machine.smt) - sum(near))
    most = min(most, flow.flows or most)  # a flow stays on one core
    counts = {now * 3 // 4}
    if flow.service or flow.observed:
        counts |= {now - 1, now + 1, now + 2, now * 5 // 4, now * 3 // 2, min(most, 2 * now)}
    for count in sorted(counts - {now}):
        if now < count <= most:
            yield Move({"cores": count}, JUDGED.core * (count - now))
        elif flow.packets_per_s * least_packet_s(flow) < count < now and count > 0:
            kept = format_cpu_list(flow.cpus[:count]) if flow.cpus else count
            kept = f"{kept}-{kept}" if flow.cpus and count == 1 else kept
            yield Move({"cores": kept}, JUDGED.rework if flow.service else JUDGED.core, risky=True)


def socket_buffer(flow: Network, name: str) -> Iterator[Move]:
    """A limit of TCP's buffers, as the backlog that it allows. It holds rate × round trip."""
    least_bytes = JUDGED.margin * flow.least_window_bytes * limits.flows_per_core(flow)
    longest = max(getattr(core, name) for core in flow.core_queues())
    for size_bytes in _SOCKET_BYTES:
        packets = round(size_bytes / flow.mean_packet_bytes)
        if size_bytes >= least_bytes and 0 < packets < 0.75 * longest:
            yield _by_factor(f"queues.{name}", longest, packets)


def of_stack(scenario: Scenario, flow: Network, knob: str) -> Iterator[Move]:
    """One of the knobs that a stack names, where it applies to this workload."""
    uncached, spare = flow.pool_cache < REFILL_BUFFERS, (flow.pool_buffers or 0) - flow.rx_slots
    match knob:
        case "rx_ring" if flow.mode != "transmit" and flow.verb != "write":
            yield from rx_ring(flow)
        case "tx_ring" if flow.mode != "receive":
            yield from tx_ring(flow)
        case "rings_per_core" if flow.mode != "transmit" and flow.rings_per_core > 1:
            yield Move({knob: 1}, JUDGED.rework)
        case "cores":
            yield from cores(scenario, flow)
        case "pool_buffers" if uncached and flow.pool_size > enough_buffers(flow):
            yield Move({knob: ENOUGH}, 2 * JUDGED.setting, risky=True)
        case "pool_cache" if uncached and spare >= 2 * _POOL_CACHE:
            yield Move({knob: _POOL_CACHE}, JUDGED.setting)
        case "stride_bytes" if not flow.stride_given and flow.packet_sizes[-1][0] <= _FRAME_ROOM:
            yield Move({knob: 2048}, JUDGED.setting)
        case "queues.software" | "queues.tx" if flow.is_tcp:
            yield from socket_buffer(flow, knob.removeprefix("queues."))
        case "user_buffer_bytes":
            now = flow.user_buffer_bytes
            yield from (_by_factor(knob, now, size) for size in _SOCKET_BYTES if size < now)


def in_flight(disk: Storage) -> Iterator[Move]:
    """Fewer or smaller blocks, while enough stay in flight to keep the disks busy."""
    least_s = JUDGED.least_onward_in_flight_s if disk.then else JUDGED.least_in_flight_s
    room = disk.cores * disk.queue_depth / disk.work_per_s / least_s
    for halvings in range(1, math.floor(math.log2(max(1.0, room))) + 1):
        if (depth := disk.queue_depth >> halvings) >= 2:
            yield _by_factor("queue_depth", disk.queue_depth, depth)
        block_bytes = 1 << max(0, (disk.block_bytes - 1).bit_length() - halvings)
        if block_bytes >= JUDGED.least_block_bytes:
            yield _by_factor("block_bytes", disk.block_bytes, block_bytes)


def device_ddio(scenario: Scenario, user: Network | Storage) -> Iterator[Move]:
    """Only Skylake's and Cascade Lake's ports have a known switch."""
    shares = any(
        each is not user and not isinstance(each, Memory) and each.device == user.device
        for each in scenario.workloads
    )
    known = scenario.machine.settable.port_switch is Support.VERIFIED
    if not user.ddio or (known and len(scenario.workloads) > 1 and not (user.device and shares)):
        yield Move({"ddio": not user.ddio}, _register_price(scenario.machine), risky=user.ddio)


def placement(scenario: Scenario, user: Workload) -> Iterator[Move]:
    """I/O goes to its device's socket, and a neighbour to another that the scenario has."""
    if isinstance(user, Memory):
        homes = {each.socket for each in scenario.workloads}
    else:
        homes = {user.device_home}
    for home in sorted(homes):
        if (user.socket, user.memory_home) != (home, home):
            keys = {"socket": home}
            if user.memory_socket is not None:
                keys["memory_socket"] = home
            if user.cpus and home != user.socket:
                keys["cores"] = user.cores
            yield Move(keys, JUDGED.rework)
    if scenario.machine.snc > 1 and user.node != "interleave":
        yield Move({"node": "interleave"}, JUDGED.rework)


def cat_mask(scenario: Scenario, user: Workload) -> Iterator[Move]:
    """Slide or narrow a mask, or give a first one. `plan` searches all masks together."""
    machine, present = scenario.machine, scenario.cat_mask(user)
    if user.pinned or sum(each.socket == user.socket for each in scenario.workloads) < 2:
        return
    from dcamodel.spec.plan import splits_ddio_pair  # which only a mix should pay to load

    width = present.bit_count()
    masks = {low_ways(width) << shift for shift in range(machine.llc_ways - width + 1)}
    masks |= {present & ~machine.ddio_mask}
    if user.priority == "low" or isinstance(user, Storage):
        inner = present & ~machine.ddio_mask or present
        masks |= {inner & ~low_ways(max(0, inner.bit_length() - ways)) for ways in (1, 2, 3)}
    for mask in sorted(masks - {present}):
        if mask.bit_count() >= user.min_ways and not splits_ddio_pair(mask, machine.llc_ways):
            yield Move({"cat_mask": format_mask(mask)}, JUDGED.rework, isinstance(user, Network))


def _moves_of(scenario: Scenario, user: Workload) -> Iterator[Move]:
    if isinstance(user, Network):
        for knob in user.io_stack.knobs:
            yield from of_stack(scenario, user, knob)
    elif isinstance(user, Storage):
        yield from in_flight(user)
        if user.then == "encrypt":
            yield Move({"streaming_stores": not user.streaming_stores}, JUDGED.rework)
    if not isinstance(user, Memory):
        yield from device_ddio(scenario, user)
    yield from placement(scenario, user)
    yield from cat_mask(scenario, user)


def ways_move(machine: Machine, ways: int) -> Move:
    price = _register_price(machine) + JUDGED.setting * max(0, ways - machine.ddio_ways)
    return Move({"ddio_ways": ways}, price)


def busiest(scenario: Scenario) -> list[int]:
    """The workloads whose knobs and assumptions are tried."""
    indices = range(len(scenario.workloads))
    return sorted(indices, key=lambda index: -scenario.workloads[index].bytes_per_s)[:_MOST_TUNED]


def moves(scenario: Scenario) -> list[Move]:
    machine = scenario.machine
    every_ways = range(MIN_DDIO_WAYS, machine.llc_ways + 1) if machine.settable.ddio_ways else ()
    found = [ways_move(machine, ways) for ways in every_ways if ways != machine.ddio_ways]
    for index in busiest(scenario):
        own = _moves_of(scenario, scenario.workloads[index])
        found += [move._replace(owner=index) for move in own]
    return found


def alone_and_bundled(singles: Sequence[Move]) -> Iterator[Moves]:
    """A ring is bundled with the TX ring and pool that suit it, as often none helps alone."""
    yield from ((move,) for move in singles)
    for ring in (move for move in singles if move.knob == "rx_ring"):
        own = [move for move in singles if move.owner == ring.owner]
        size = max(JUDGED.least_default_ring, ring.keys["rx_ring"])
        others = [move for move in own if move.keys.get("tx_ring") == size]
        pools = [move for move in own if move.knob in ("pool_buffers", "pool_cache")]
        for extra in [others, *([*others, move] for move in pools)]:
            if extra:
                yield ring, *extra
