"""One table and one set of pools for a workload, which the model and the simulator both obey.

`real` asks for a Xeon as it was measured. Otherwise the cache is the paper's ideal one.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from dcamodel.base.units import LINE_BYTES
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.protocols import MEMORY, WRITES, Protocol
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.drivers import DRIVERS
from dcamodel.spec.workload.kinds import CoreQueues, Memory, Network, Workload
from dcamodel.spec.workload.pools import ALL_LINES, Pool, Step, is_given, larger, lines_in, smaller
from dcamodel.spec.workload.stacks import ONE_LINE, stack_pools

_DESCRIPTOR_LINES = 0.25  # 16 B for each buffer, each way
_PACKETS_IN_A_TX_COMPLETION = 32  # DPDK's drivers ask the NIC to report only so often


def protocol_of(machine: Machine, workload: Workload, real: bool) -> Protocol:
    """The generation's table, or the user's, with the rows that this workload's place replaces."""
    if isinstance(workload, Memory):
        return machine.table(real)
    # Only DPDK's runs tell where a write to a line in L2 lands. docs/model.md has the reasons.
    dpdk = isinstance(workload, Network) and workload.io_stack.rings == "dpdk"
    table = machine.table(real, past_l2=real and not dpdk)
    far = workload.device_home != workload.memory_home
    off = far or not workload.ddio or not machine.ddio_mask
    return _placed(table, off, far, workload.device_home != workload.socket)


@cache
def _placed(table: Protocol, ddio_off: bool, far_memory: bool, far_cores: bool) -> Protocol:
    if ddio_off:
        table = table.with_row("device_write", {"*": MEMORY})
    elif far_cores:  # a line in the cores' socket cannot take the write in place
        table = table.with_row("device_write", {"*": table.rules["device_write"][MEMORY]})
    return replace(table.with_row("device_read", {}), far_device=True) if far_memory else table


def ways_of(scenario: Scenario, workload: Workload, ways: str) -> tuple[int, int]:
    """The socket and the mask that a state's `llc` stands for."""
    machine = scenario.machine
    if ways == "ddio" and not isinstance(workload, Memory):
        return workload.device_home, machine.ddio_mask
    if ways == "shared" and machine.shared_ways:
        return workload.socket, (1 << machine.shared_ways) - 1
    return workload.socket, scenario.cat_mask(workload)


def pools_of(machine: Machine, workload: Workload, queues: CoreQueues, real: bool) -> list[Pool]:
    """The pools of the core that has these queues. Steps that reach no line are left out."""
    given = stack_pools(workload, queues)
    pools = [
        pool._replace(steps=steps)
        for pool in (map(_swept, given) if machine.sweeper else given)
        if (steps := tuple(step for step in pool.steps if step.lines))
    ]
    if real:
        pools = [_as_measured(pool, workload) for pool in pools]
    if real and machine.prefetched_lines:
        pools = [part for pool in pools for part in _prefetched(pool, machine.prefetched_lines)]
    if real and isinstance(workload, Network):
        pools += _driver_lines(machine, workload, queues, pools[0])
    return pools


def _as_measured(pool: Pool, workload: Workload) -> Pool:
    """A program sets up its own blocks, posted buffers and packets to send, but not a NIC's pool.

    No core waits for the stores of a copy, and perf does not count them among its LLC loads.
    """
    if pool.role == "copy":
        steps = (step._replace(demanded="write" not in step.event) for step in pool.steps)
        return pool._replace(steps=tuple(steps))
    own = pool.role == "payload"
    if isinstance(workload, Network):
        stack = workload.io_stack
        own &= stack.rings == "posted" or (workload.mode == "transmit" and not stack.sockets)
    return pool._replace(prefilled=own)


def _swept(pool: Pool) -> Pool:
    release = Step("release", ALL_LINES, pool.steps[-1].lag, "core")
    return pool._replace(steps=(*pool.steps, release)) if pool.role == "payload" else pool


def _prefetched(pool: Pool, most_lines: int) -> Iterator[Pool]:
    """A run of n touched lines fetches n + min(n, most_lines), and a random read fetches two."""
    if pool.random and pool.steps[0].event in WRITES:
        yield pool
        return
    if pool.random:
        half = pool._replace(buffers=larger(1.0, pool.buffers / 2))
        event = "shared_read" if pool.shared else "core_prefetch"
        paired = Step(event, lag=pool.steps[0].lag, demanded=False)
        yield half
        yield half._replace(steps=(paired,), shared=pool.shared and f"{pool.shared}, pairs")
        return
    touches = [step for step in pool.steps if step.event.startswith("core")]
    if pool.role != "payload" or not touches:
        yield pool
        return
    widest = max(touches, key=lambda step: step.lines)
    if widest.lines < ALL_LINES:
        read = widest.event.replace("write", "read")
        end = widest.lines + min(widest.lines, most_lines)
        fetch = widest._replace(event=read, first=widest.lines, lines=end, demanded=False)
        after = pool.steps.index(widest) + 1
        pool = pool._replace(steps=(*pool.steps[:after], fetch, *pool.steps[after:]))
    yield pool

    # What is fetched beyond the packet's end lies in the buffer's unused room.
    lines = lines_in(pool.sizes[-1][0])
    touched = smaller(widest.lines, lines)
    room = larger(pool.stride_lines - 1, lines + 3) * (pool.stride_lines > 0)
    beyond = larger(0, smaller(touched + smaller(touched, most_lines), room) - lines)
    if is_given(beyond):
        step = Step("core_prefetch", lag=widest.lag, demanded=False)
        sizes = ((beyond * LINE_BYTES, 1.0),)
        beside = pool._replace(name="prefetched", role="driver", period_lines=1)
        yield beside._replace(sizes=sizes, steps=(step,))


def _driver_lines(
    machine: Machine, flow: Network, queues: CoreQueues, payload: Pool
) -> Iterator[Pool]:
    """Each buffer's metadata, the completions that a NIC writes, and the descriptors it reads."""
    polled, ring = queues.rx - queues.served, larger(flow.rx_slots, 1)
    if flow.io_stack.rings == "dpdk":
        steps = Step("core_write", 1, polled), Step("core_read", 2, polled, first=1)
        yield Pool("mbuf headers", "driver", payload.buffers, ((2 * LINE_BYTES, 1.0),), steps)
    if flow.verb != "send":  # one-sided RDMA uses no descriptor at the target
        return
    lines = machine.completion_lines
    if lines is None:
        under_dpdk, under_linux = DRIVERS[flow.driver].completion_lines
        lines = under_dpdk if flow.io_stack.rings == "dpdk" else under_linux
    if flow.mode == "transmit":
        ring = flow.tx_slots
        lines /= _PACKETS_IN_A_TX_COMPLETION if flow.io_stack.rings == "dpdk" else 1
    seen = Step("core_read_io", 1, polled, "ring", flow.io_stack.awaits_completions)
    steps = Step("device_write"), seen
    if lines:
        yield Pool("completions", "driver", larger(1, ring * lines), ONE_LINE, steps, lines)
    lines = _DESCRIPTOR_LINES * (1 + (flow.mode == "forward"))
    steps = Step("core_write", 1, polled), Step("device_read", 1, polled, "tx")
    yield Pool("descriptors", "driver", larger(1, ring * lines), ONE_LINE, steps, lines)
