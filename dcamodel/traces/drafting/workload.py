"""The [[workload]] table and its queues: a stack's starting point, under whatever was read."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from dcamodel.spec.errors import InputError
from dcamodel.spec.units import LINE_BYTES
from dcamodel.spec.workloads import SHORT_QUEUE_PACKETS, lines_in
from dcamodel.traces.drafting.entries import Draft, Entry, Table, assumed, read
from dcamodel.traces.nic import NicReport
from dcamodel.traces.nic_sizes import packet_sizes, size_buckets
from dcamodel.traces.queue_samples import QueueLengths
from dcamodel.traces.streams import Warn

Stack = Literal["dpdk", "xdp", "kernel"]

_MOST_SIZES = 32  # beyond this, sizes that fill the same number of lines are merged
_IDLE_QUEUE_SHARE = 0.01  # of the busiest queue's packets
_EVEN_SHARES = 1.1
_COMPLETE_SHARE = 0.9  # of the port's packets that its queues' counters must add up to
_OVERFLOW_SHARE = 0.001

_STACKS: dict[Stack, tuple[Table, Table]] = {
    "dpdk": (
        {
            "mode": assumed("forward", "or receive, or transmit"),
            "touch": assumed("header", 'a forwarder; "all" if the payload is read'),
            "access": assumed("write", "it rewrites the header"),
            "pool_buffers": assumed(65536, "unset; give it if the mempool has no cache", False),
        },
        {},
    ),
    "xdp": (
        {
            "mode": assumed("forward", "XDP_TX or a redirect; receive for XDP_DROP"),
            "touch": assumed("header", "the program parses the header"),
            "access": assumed("write", 'it rewrites the header; "read" for a filter'),
            "aligned": assumed(True, "one page for each packet"),
        },
        {"recycle": assumed(64, "half of the page pool's cache")},
    ),
    "kernel": (
        {
            "mode": assumed("receive", "packets end in a socket; forward for a router"),
            "touch": assumed("all", "the payload is copied to the application"),
            "access": assumed("read", "the copy only reads the buffer"),
            "stride_bytes": assumed(2048, "half a page for each packet"),
        },
        {
            "software": assumed(64, "one NAPI poll's packets wait in sockets"),
            "recycle": assumed(64, "half of the page pool's cache"),
        },
    ),
}


def starting_point(machine: Table, stack: Stack) -> Draft:
    settings, queues = _STACKS[stack]
    workload = {
        "name": assumed(stack, "any name will do"),
        "cores": assumed(4, "one for each RX queue; `ethtool -l` gives them"),
        "rx_ring": assumed(1024, "`ethtool -g` gives it"),
        "packet_bytes": assumed(1500, "a capture or `ethtool -S` gives the sizes"),
        "rate": assumed("100 Gbps", "two `ethtool -S` readings and --seconds give it"),
        **settings,
    }
    short = assumed(SHORT_QUEUE_PACKETS, "no backlog; sample it, or `dcamodel calibrate`", False)
    sent = {"tx": short} if settings["mode"].value == "forward" else {}
    return Draft(machine, workload, {"rx": short, **sent, **queues})


def sizes_entry(weights: Mapping[int, float], source: str) -> Entry:
    if len(weights) > _MOST_SIZES:
        groups: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        for size in weights:
            groups[size // LINE_BYTES, lines_in(size)].append(size)
        merged = {}
        for sizes in groups.values():
            total = sum(weights[size] for size in sizes)
            merged[round(sum(size * weights[size] for size in sizes) / total)] = total
        weights, source = merged, f"{source}, merged by cache lines"
    return read(next(iter(weights)) if len(weights) == 1 else dict(weights), source)


def add_nic(draft: Draft, report: NicReport, seconds: float | None, warn: Warn) -> None:
    tool = "DPDK" if report.format == "dpdk" else "ethtool"
    if report.rx_ring:
        draft.workload["rx_ring"] = read(report.rx_ring, tool)
    if report.rx_queues:
        draft.workload["cores"] = read(report.rx_queues, f"{tool}, one core for each RX queue")
    counters, packets = report.counters(), report.rx_packets()
    if sizes := packet_sizes(counters):
        how = "size buckets" if size_buckets(counters) else "mean size"
        draft.workload["packet_bytes"] = sizes_entry(sizes, f"{tool}'s {how}, less the FCS")
        if not report.is_difference:
            warn("one reading of the NIC's counters covers all traffic since the port came up")
    elif counters:
        warn("the NIC's counters show no received packets, so they give no sizes")
    if seconds is not None:
        if not report.is_difference or not packets:
            raise InputError("--seconds needs two readings, with packets received between them")
        rate = f"{packets / seconds / 1e6:.4g} Mpps"
        draft.workload["rate"] = read(rate, f"{tool}, {packets:,} packets in {seconds:g} s")
    if packets and (lost := report.overflowed_packets()) > _OVERFLOW_SHARE * packets:
        warn(
            f"the NIC dropped {lost / (lost + packets):.1%} of the packets for want of buffers, "
            "so its RX rings were probably full; set queues.rx to the ring's size"
        )
    _add_shares(draft, list(report.queue_packets().values()), packets, tool)


def _add_shares(draft: Draft, by_queue: list[int], packets: int | None, tool: str) -> None:
    if not any(by_queue) or sum(by_queue) < _COMPLETE_SHARE * (packets or 0):
        return
    busy = [count for count in by_queue if count >= _IDLE_QUEUE_SHARE * max(by_queue)]
    draft.workload["cores"] = read(len(busy), f"{tool}, one core for each busy RX queue")
    if max(busy) > _EVEN_SHARES * min(busy):
        shares = [round(count / sum(busy), 6) for count in busy]
        draft.workload["core_shares"] = read(shares, f"{tool}, packets by queue")


def add_queues(draft: Draft, lengths: QueueLengths, source: str) -> None:
    count = f"{lengths.samples:,} sample{'s' * (lengths.samples != 1)}"
    for queue, means in lengths.means.items():
        what = "10th to 90th percentile" if queue == "swing" else count
        draft.queues[queue] = read([round(mean, 2) for mean in means], f"{source}, {what}")
    if draft.workload["cores"].origin == "assumed":
        draft.workload["cores"] = read(len(lengths.cores), source)
    ring, longest = draft.workload["rx_ring"], max(lengths.means.get("rx", [0]))
    if ring.origin == "assumed" and isinstance(ring.value, int) and longest > ring.value:
        holding = 1 << int(longest - 0.5).bit_length()
        draft.workload["rx_ring"] = assumed(holding, "the smallest that holds the sampled queues")


def reconcile_cores(draft: Draft, cores: int, warn: Warn) -> None:
    """Lists with a value for each core cannot stay if another source counts other cores."""
    shares = draft.workload.get("core_shares")
    if shares and isinstance(shares.value, list) and len(shares.value) != cores:
        del draft.workload["core_shares"]
        warn(f"{len(shares.value)} queues are busy, but there are {cores} cores: shares are even")
    sampled = 0
    for queue, entry in draft.queues.items():
        if isinstance(entry.value, list) and len(entry.value) != cores:
            sampled = len(entry.value)
            draft.queues[queue] = read(round(sum(entry.value) / sampled, 2), entry.note)
    if sampled:
        warn(f"the queues of {sampled} cores were sampled, but there are {cores}: all get the mean")
