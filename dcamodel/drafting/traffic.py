"""What a NIC's own report adds to a draft: the stack, the driver, rings, cores, sizes and rate."""

from dcamodel.base.errors import InputError, unknown
from dcamodel.drafting.entries import Draft, Entry, assumed, read
from dcamodel.drafting.workload import sizes_entry
from dcamodel.spec.workload.drivers import DRIVERS
from dcamodel.spec.workload.stacks import STACKS
from dcamodel.traces.nic import drivers
from dcamodel.traces.nic.ports import NicReport
from dcamodel.traces.nic.sizes import sizes_of
from dcamodel.traces.nic.traffic import Traffic
from dcamodel.traces.text.streams import Warn

_IDLE_QUEUE_SHARE = 0.01  # of the busiest queue's packets
_EVEN_SHARES = 1.1
_SAME_RATE = 1.1
_FASTEST_BYTES_PER_S = 100e9  # an 800 Gbit/s port
_MOSTLY_SENT = 4  # bytes sent for each one received
_LINK_HEADER_BYTES = 22  # with two VLAN tags


def stack_entry(typed: str | None, seen: str | None, traffic: Traffic) -> Entry:
    """`seen` is what the host showed: who holds the port, and whether XDP is attached."""
    if typed is not None:
        if typed not in STACKS:
            raise unknown("--stack", typed, STACKS)
        return read(typed, "the command line")
    if traffic.xdp_fate is not None:
        return read("af_xdp" if traffic.xdp_fate == "socket" else "xdp", "the driver's counters")
    if seen in STACKS:
        return read(seen, "the host")
    if traffic.names is drivers.DPDK:
        return read("dpdk", "DPDK's statistics")
    return assumed("dpdk", f"see --stack: {', '.join(STACKS)}")


def busy_queues(traffic: Traffic) -> dict[int, int]:
    least = _IDLE_QUEUE_SHARE * max(traffic.queue_packets.values(), default=0)
    return {queue: count for queue, count in traffic.queue_packets.items() if count >= least}


def add_nic(draft: Draft, report: NicReport, mtu_bytes: int | None, warn: Warn) -> None:
    tool, traffic = _tool(report), report.traffic
    for doubt in (*report.doubts, *traffic.doubts):
        warn(doubt)
    _add_driver(draft, report, warn)
    if draft.workload["stack"].origin == "assumed" and traffic.packets:
        warn("these are a kernel driver's counters, but the stack is taken for dpdk; see --stack")
    if draft.stack.rings != "posted":  # those belong to the application
        _add_rings(draft, report, traffic)
    sizes = sizes_of(report.counters, traffic)
    if sizes.packets:
        how = "size buckets" if sizes.from_buckets else "mean size"
        draft.workload["packet_bytes"] = sizes_entry(sizes.packets, f"{tool}'s {how}, less the FCS")
        if mtu_bytes and min(sizes.packets) > mtu_bytes + _LINK_HEADER_BYTES:
            warn(
                f"packets are larger than the MTU of {mtu_bytes}, so they were merged, and the "
                "wire has more and smaller ones; give --packet and --rate"
            )
    elif traffic.packets:
        warn("no byte counter covers the received packets, so they give no size; give --packet")
    elif report.readings:
        warn("the NIC's counters show no received packets, so they give no sizes and no rate")
    if traffic.xdp_fate == "drop" and not draft.stack.threads:
        draft.workload["mode"] = read("receive", f"{tool}, the program drops most packets")
        draft.workload["access"] = assumed("read", "a filter only reads")
        del draft.queues["tx"]
    received_bytes = traffic.packets * (traffic.mean_bytes or 0)
    if traffic.sent_bytes > _MOSTLY_SENT * received_bytes > 0:
        warn(
            f"the port sends {traffic.sent_bytes / received_bytes:,.0f} times what it receives, "
            'and the draft has only what it receives; add a workload with mode = "transmit"'
        )


def add_rate(draft: Draft, report: NicReport, seconds: float | None, warn: Warn) -> None:
    traffic, shown = report.traffic, report.shown_packets_per_s
    if seconds is None:
        if shown:
            draft.workload["rate"] = read(_rate(shown), "testpmd, since its last `show`")
        elif report.readings > 1:
            warn("two readings were subtracted, as those of one port; --seconds gives their rate")
        return
    if report.readings < 2:
        raise InputError("--seconds needs two readings of one port's counters")
    if not traffic.packets:
        raise InputError(
            "--seconds needs two readings with packets received between them, but no counter of "
            "received packets moved; is the port idle, or were both taken at once?"
        )
    rate = traffic.packets / seconds
    source = f"{_tool(report)}, {traffic.packets:,} packets in {seconds:g} s"
    draft.workload["rate"] = read(_rate(rate), source)
    if shown and not 1 / _SAME_RATE < rate / shown < _SAME_RATE:
        warn(f"testpmd shows {_rate(shown)}, but --seconds gives {_rate(rate)}; check --seconds")
    elif rate * (traffic.mean_bytes or 60) > _FASTEST_BYTES_PER_S:
        warn(f"{_rate(rate)} is more than any port carries; check --seconds and the readings")


def _tool(report: NicReport) -> str:
    return "DPDK" if report.format == "dpdk" else "ethtool"


def _rate(packets_per_s: float) -> str:
    return f"{packets_per_s / 1e6:.4g} Mpps" if packets_per_s >= 1e4 else f"{packets_per_s:.4g} pps"


def _add_driver(draft: Draft, report: NicReport, warn: Warn) -> None:
    name = report.driver
    row = drivers.driver_named(name) if name else drivers.driver_behind(report.counters)
    if not name and not row:
        return
    if row and row.name in DRIVERS:
        draft.workload["driver"] = read(row.name, name or "the names of its counters")
        return
    like, name = (row or drivers.GENERIC).like, row.name if row else name
    draft.workload["driver"] = assumed(like, f"the nearest to {name}, which is not modelled")
    warn(f"the driver {name} is not modelled, so {like} stands in for it")


def _add_rings(draft: Draft, report: NicReport, traffic: Traffic) -> None:
    tool = _tool(report)
    for key, size in (("rx_ring", report.rx_ring), ("tx_ring", report.tx_ring)):
        if size:
            draft.workload[key] = read(size, tool)
    if busy := list(busy_queues(traffic).values()):
        draft.workload["cores"] = read(len(busy), f"{tool}, one core for each busy RX queue")
        if max(busy) > _EVEN_SHARES * min(busy):
            shares = [round(count / sum(busy), 6) for count in busy]
            draft.workload["core_shares"] = read(shares, f"{tool}, packets by queue")
    elif report.rx_queues:
        draft.workload["cores"] = read(report.rx_queues, f"{tool}, one core for each RX queue")
