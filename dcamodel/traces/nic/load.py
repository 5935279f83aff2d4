"""The load that a port puts on its host: the offered rate, its sizes and queues, and the loss."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import median_high

from dcamodel.base import limits
from dcamodel.base.errors import InputError
from dcamodel.traces.nic.ports import NicOutputs, NicReport
from dcamodel.traces.text.streams import Warn, ignore

_IDLE_QUEUE_SHARE = 0.01  # of the busiest queue's packets
_FASTEST_BYTES_PER_S = 100e9  # an 800 Gbit/s port
_MOSTLY_SENT = 4  # bytes sent for each one received
_SMALLEST_BYTES = 42
_QUEUES_LIMIT = 10_000  # above any port's highest queue number


@dataclass(frozen=True, kw_only=True)
class Load:
    """Of one port, or of several that the same cores serve. None was not seen."""

    name: str
    reports: tuple[NicReport, ...]
    has_packets: bool
    sends: bool  # it mostly sends, and the figures below are of that
    packets_per_s: float | None = None  # offered: those that were dropped count too
    rate_source: str = ""
    drop_rate: float | None  # of the offered packets
    sizes: dict[int, float]  # weights by packet size
    sizes_source: str
    queue_packets: dict[int, int]  # of the busy queues
    queue_cpus: dict[int, int] = field(default_factory=dict)
    polling_cpus: tuple[int, ...] = ()
    busy: float | None = None  # the busiest core's share of time spent on packets
    busy_source: str = "DPDK's count of busy cycles"

    @property
    def report(self) -> NicReport:
        return self.reports[0]

    @property
    def cpus(self) -> set[int]:
        queues = self.queue_packets or self.queue_cpus
        return {*self.polling_cpus} or {cpu for q, cpu in self.queue_cpus.items() if q in queues}


def load_between(before: str, after: str, seconds: float) -> Load:
    """From two outputs of one port's counters. Raises InputError if they fell, as on a reset."""
    outputs = NicOutputs()
    outputs.read(f"{before}\n{after}".splitlines())
    return load_of(outputs.report(), seconds, may_be_idle=True)


def rate_text(packets_per_s: float) -> str:
    return f"{packets_per_s / 1e6:.4g} Mpps" if packets_per_s >= 1e4 else f"{packets_per_s:.4g} pps"


def load_of(
    report: NicReport, seconds: float | None, warn: Warn = ignore, may_be_idle: bool = False
) -> Load:
    """`seconds` lie between the first reading and the last. Without them testpmd's rates serve."""
    sends = _mostly_sends(report)
    traffic, way = (report.sent, "tx") if sends else (report.traffic, "rx")
    doubts = report.traffic.doubts
    if sends:  # a sender's RX rings can overflow too
        doubts = doubts if report.traffic.dropped else ()
        doubts += tuple(doubt for doubt in traffic.doubts if "merged" in doubt)
    for doubt in (*report.doubts, *doubts):
        warn(doubt)
    dropped = 0 if sends else traffic.dropped
    offered = traffic.packets + dropped
    least = _IDLE_QUEUE_SHARE * max(traffic.queue_packets.values(), default=0)
    how = "size buckets" if len(traffic.sizes) > 1 else "mean size"
    shows_loss = dropped or (offered and traffic.shows_loss and not sends)
    load = Load(
        name=f"port {report.port}" if report.port.isdigit() else report.port,
        reports=(report,),
        has_packets=bool(offered),
        sends=sends,
        drop_rate=dropped / offered if shows_loss else None,
        sizes=dict(traffic.sizes),
        sizes_source=f"{report.tool}'s {how}, less the FCS",
        queue_packets={queue: n for queue, n in traffic.queue_packets.items() if n >= least},
        polling_cpus=tuple(sorted(report.application.cpus)),
        busy=report.application.busy,
    )
    if seconds is None:
        if report.readings > 1 and not any(period.get(f"{way}-pps") for period in report.periods):
            warn("two readings were subtracted, as those of one port; --seconds gives their rate")
        return _from_periods(load, way, warn)
    if may_be_idle and not (offered and report.readings > 1):
        return load
    if report.readings < 2:
        raise InputError("--seconds needs two readings of one port's counters")
    if not offered:
        raise InputError(
            "--seconds needs two readings with packets between them, but no counter of packets "
            "moved; is the port idle, or were both taken at once?"
        )
    rate, shown = offered / seconds, _from_periods(load, way, ignore).packets_per_s
    if shown and not _are_alike(rate, shown):
        both = f"testpmd shows {rate_text(shown)}, but --seconds gives {rate_text(rate)}"
        warn(f"{both}; check --seconds")
    elif rate * (traffic.mean_bytes or 60) > _FASTEST_BYTES_PER_S:
        warn(f"{rate_text(rate)} is more than any port carries; check --seconds and the readings")
    counted = f"{offered:,} packets {'sent' if sends else 'offered'} in {seconds:.4g} s"
    return replace(load, packets_per_s=rate, rate_source=f"{report.tool}, {counted}")


def _are_alike(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=0.1)


def _mostly_sends(report: NicReport) -> bool:
    received, sent = report.traffic, report.sent
    if rates := next((p for p in reversed(report.periods) if any(p.values())), None):
        unit = "bps" if rates.get("tx-bps") else "pps"  # the totals may hold an earlier run
        return rates.get(f"tx-{unit}", 0) > _MOSTLY_SENT * rates.get(f"rx-{unit}", 0)
    offered = received.packets + received.dropped
    if received.mean_bytes and sent.mean_bytes:
        sent_bytes = (sent.packets + sent.dropped) * sent.mean_bytes
        return sent_bytes > _MOSTLY_SENT * offered * received.mean_bytes
    return sent.packets > _MOSTLY_SENT * offered


def _from_periods(load: Load, way: str, warn: Warn) -> Load:
    """The middle one of testpmd's periods, since the first and the last are often part idle."""
    sized = [
        (rate, each.get(f"{way}-bps", 0) / 8 / rate)
        for each in load.report.periods
        if (rate := each.get(f"{way}-pps"))
    ]
    if not sized:
        return load
    size = round(sized[-1][1])  # periods with another size are of an earlier run
    rates = [rate for rate, own in sized if _are_alike(own, size) or size < _SMALLEST_BYTES]
    rate = median_high(rates)
    if not _are_alike(max(rates), min(rates)):
        warn(
            f"testpmd's rate is not steady: it varies from {rate_text(min(rates))} to "
            f"{rate_text(max(rates))}. The middle period's, {rate_text(rate)}, is used"
        )
    source = "testpmd, since its last `show`" if len(rates) == 1 else "testpmd's middle period"
    mean = sum(s * n for s, n in load.sizes.items()) / (sum(load.sizes.values()) or 1)
    # The totals may still hold an earlier run. Where they agree, their buckets say more.
    if _SMALLEST_BYTES <= size <= limits.PACKET_BYTES and not (
        len(load.sizes) > 1 and _are_alike(mean, size)
    ):
        load = replace(load, sizes={size: 1}, sizes_source=source)
    carried = 1 - (load.drop_rate or 0)
    return replace(load, packets_per_s=rate / (carried or 1), rate_source=source)


def joined(loads: Sequence[Load]) -> Load:
    """Several ports as one load. Their queues are numbered apart."""
    if len(loads) == 1:
        return loads[0]
    rates = [each.packets_per_s or 0.0 for each in loads]
    shares = [rate / sum(rates) if all(rates) else 1 / len(loads) for rate in rates]
    sizes: Counter[int] = Counter()
    for load, share in zip(loads, shares, strict=True):
        total = sum(load.sizes.values())
        sizes.update({size: round(1e6 * share * n / total) for size, n in load.sizes.items()})
    losses = [each.drop_rate for each in loads]
    loss = sum(share * (lost or 0) for share, lost in zip(shares, losses, strict=True))

    def apart(by_port: Iterable[dict[int, int]]) -> dict[int, int]:
        return {n * _QUEUES_LIMIT + q: v for n, own in enumerate(by_port) for q, v in own.items()}

    by_queue = [each.queue_packets for each in loads]
    return replace(
        loads[0],
        reports=tuple(report for each in loads for report in each.reports),
        packets_per_s=sum(rates) if all(rates) else None,
        rate_source=" plus ".join(each.rate_source for each in loads),
        drop_rate=loss if loss or None not in losses else None,
        sizes=dict(sorted((+sizes).items())),
        queue_packets=apart(by_queue) if all(by_queue) else {},
        queue_cpus=apart(each.queue_cpus for each in loads),
        busy=max((each.busy for each in loads if each.busy is not None), default=None),
    )
