"""Whether the advice survives other values of the inputs that were assumed."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dcamodel.advice import knobs
from dcamodel.advice.judgements import JUDGED
from dcamodel.advice.result import Measurement, Sensitivity
from dcamodel.advice.ring_map import choose_ways, own_row
from dcamodel.advice.search import Progress, Search, Trial, solve
from dcamodel.advice.telling import wording
from dcamodel.base.errors import InputError
from dcamodel.spec.edits import as_keys, edited
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, Storage, Workload

_FULL_SOCKET_BYTES = 3 << 20  # half of TCP's default limit is data
_UNSENT_BYTES = 2 << 20
_SAMPLE = "under load, and give the samples to `dcamodel init --queues`"

# By key, and then by who fills the rings; "" is any other.
_HOW_TO_MEASURE = {
    "queues.rx": {
        "dpdk": f"Log rte_eth_rx_queue_count() before each poll {_SAMPLE}.",
        "posted": "Log how many completions each ibv_poll_cq() finds waiting, and set the mean.",
        "": "Run `ethtool -S` twice under load. If the ring-full counter (rx_out_of_buffer, "
        "rx_missed_errors or rx_dropped) rises, the ring fills; otherwise the queue is short.",
    },
    "queues.tx": {
        "dpdk": f"Find the queue's end with rte_eth_tx_descriptor_status() {_SAMPLE}.",
        "linux": "Run `ss -tmi` under load, and add up notsent over one core's flows.",
        "": "Count the packets sent and not yet completed under load, and set the mean.",
    },
    "queues.software": {"": "Run `ss -tm` under load, and add up Recv-Q over one core's flows."},
    "tx_ring": {"": "Read nb_desc from `/ethdev/tx_queue,0,0` in dpdk-telemetry.py."},
    "pool_buffers": {
        "dpdk": "Read size and cache_size from `/mempool/info,NAME` in dpdk-telemetry.py. The "
        "whole pool cycles if it has no cache, or if another core frees the packets.",
        "": "Count the buffers that the application posts for one queue.",
    },
    "wait_blocks": {"": "Log how many finished requests each poll finds, and set the mean."},
}


class Assumption(NamedTuple):
    owner: int  # the workload's index
    key: str
    assumed: str
    values: tuple[Any, ...]


def _assumed(user: Workload) -> Iterator[tuple[str, str, tuple[Any, ...]]]:
    """Each key that was left out, what stands in for it, and plausible values. Queues first."""
    if isinstance(user, Storage) and user.wait_blocks is None and user.queue_depth > 2:
        yield "wait_blocks", "that few blocks wait", (user.queue_depth - 1,)
    if not isinstance(user, Network):
        return
    given, core, size_bytes = user.queues, user.queues_of(0), user.mean_packet_bytes
    receives, sends, sockets = (
        user.mode != "transmit",
        user.mode != "receive",
        user.io_stack.sockets,
    )
    if receives and sockets and given.software is None:
        lengths = tuple(max(1, round(_FULL_SOCKET_BYTES / part / size_bytes)) for part in (4, 1))
        yield "queues.software", f"a socket backlog of {core.software:.0f} packets", lengths
    if receives and given.rx is None and not user.service:
        lengths = tuple(rx for rx in (user.rx_slots // 4, user.rx_slots) if rx > core.rx)
        yield "queues.rx", f"an RX queue of {core.rx:.0f} packets", lengths
    if sends and given.tx is None:
        longest = max(1, round(_UNSENT_BYTES / size_bytes)) if sockets else user.tx_slots
        yield "queues.tx", f"a TX queue of {core.tx:.0f} packets", (longest,)
    if sends and user.tx_ring is None and user.holds_tx_ring:
        others = tuple(size for size in (256, 1024, 4096) if size != user.tx_slots)
        yield "tx_ring", f"a TX ring of {user.tx_slots}", others
    if user.pool_buffers is None and "pool_buffers" in user.io_stack.knobs:
        usual = (
            f"a pool of {user.pool_size:,} buffers"
            if user.pool_size
            else "that the pool's spare buffers do not circulate"
        )
        yield "pool_buffers", usual, (max(8192, 2 * user.rx_slots),)


def assumptions(scenario: Scenario) -> list[Assumption]:
    return [
        Assumption(index, *found)
        for index in knobs.busiest(scenario)
        for found in _assumed(scenario.workloads[index])
    ]


class Variant(NamedTuple):
    assumption: Assumption
    value: Any
    search: Search


def variants_of(search: Search) -> Iterator[Variant]:
    """Each has requested its settings, so that they can be solved along with the main ones."""
    for assumption in assumptions(search.scenario):
        for value in assumption.values:
            try:
                scenario = edited(search.scenario, {(assumption.owner, assumption.key): value})
            except InputError:
                continue  # beyond the limits of a scenario
            own = Search(scenario, search.required, search.tuned, search.only)
            own.request(own_row(own))
            own.offer_singles()
            yield Variant(assumption, value, own)


def _judge(search: Search, advised: Trial, variant: Variant) -> Sensitivity:
    assumption, value, own = variant
    leader = next(iter(own.best()), own.present)
    kept = own.trial(advised.moves) if own.has_tried(advised.moves) else own.present
    if advised.feasible and not search.present.feasible:
        holds = kept.feasible  # the aim was to meet a requirement
    else:
        regret = (kept.harm + kept.price) - (leader.harm + leader.price)
        useless = bool(advised.moves) and own.gain(kept) <= 0
        holds = regret < JUDGED.worthwhile_gain and kept.feasible >= leader.feasible and not useless
    if advised.feasible > leader.feasible:
        holds, instead = False, "no one change fits"
    elif leader.moves:
        instead = wording.title(leader.moves, own.scenario, leader.scenario)
    else:
        instead = "change nothing"
    chosen = choose_ways(own)
    return Sensitivity(
        key=next(iter(as_keys(search.scenario, {(assumption.owner, assumption.key): value}))),
        value=value,
        assumed=assumption.assumed,
        ddio_ways=chosen.scenario.machine.ddio_ways,
        feasible=chosen.feasible,
        memory_bytes_per_s=own.present.estimate.memory_bytes_per_s,
        advised_memory_bytes_per_s=kept.estimate.memory_bytes_per_s,
        holds=holds,
        instead=None if holds else instead,
    )


def judge_all(
    search: Search, advised: Trial, variants: Sequence[Variant], progress: Progress
) -> tuple[tuple[Sensitivity, ...], Measurement | None]:
    """The advice under each other value, and the first input that changes it."""
    for variant in variants if advised.moves else ():
        variant.search.offer([advised.moves])
    solve([variant.search for variant in variants], progress)
    rows = [_judge(search, advised, variant) for variant in variants]
    ways = choose_ways(search).scenario.machine.ddio_ways
    # The ways for the present ring are part of the advice only where they are the headline.
    doubtful = [
        n
        for n, row in enumerate(rows)
        if not row.holds or (search.required.has_budget and row.ddio_ways != ways)
    ]
    if not doubtful:
        return tuple(rows), None
    assumption = variants[doubtful[0]].assumption
    ways_to = _HOW_TO_MEASURE[assumption.key]
    user = search.scenario.workloads[assumption.owner]
    rings = user.io_stack.rings if isinstance(user, Network) else ""
    return tuple(rows), Measurement(
        key=rows[doubtful[0]].key, how=ways_to.get(rings) or ways_to[""]
    )
