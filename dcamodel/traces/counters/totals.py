"""Adding samples up. Hit rates are ratios of sums, and traffic is weighted by time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from dcamodel.base.units import LINE_BYTES
from dcamodel.traces.counters.samples import RATES as RATES
from dcamodel.traces.counters.samples import SocketSample, Transfers

TRANSFER_KINDS = (
    "full_writes",
    "partial_writes",
    "reads",
    "any_io",
    "writes_from_bytes",
    "reads_from_bytes",
)


class HitRate(NamedTuple):
    """`low` and `high` hold whatever the suffixes of a text log may have cut off."""

    value: float
    low: float
    high: float


@dataclass(slots=True)
class Mean:
    weighted_sum: float = 0.0
    weight: float = 0.0

    def add(self, value: float | None, weight: float = 1.0) -> None:
        if value is not None:
            self.weighted_sum += value * weight
            self.weight += weight

    @property
    def value(self) -> float | None:
        return self.weighted_sum / self.weight if self.weight else None


@dataclass(slots=True)
class TransferSum:
    samples: int = 0
    count: float = 0.0
    # Over the samples that have hit counts.
    total: float = 0.0
    hits: float = 0.0
    total_slack: float = 0.0
    hits_slack: float = 0.0

    def add(self, transfers: Transfers) -> None:
        self.samples += 1
        self.count += transfers.total
        if transfers.hits is not None:
            self.total += transfers.total
            self.hits += transfers.hits
            self.total_slack += transfers.total_slack
            self.hits_slack += transfers.hits_slack


def hit_rate(sums: Iterable[TransferSum]) -> HitRate | None:
    sums = list(sums)
    total, hits = sum(each.total for each in sums), sum(each.hits for each in sums)
    if not total:
        return None
    most_total = total + sum(each.total_slack for each in sums)
    most_hits = hits + sum(each.hits_slack for each in sums)
    return HitRate(*(min(1.0, r) for r in (hits / total, hits / most_total, most_hits / total)))


def bytes_per_s(socket: SocketSample, name: str, interval_s: float | None) -> float | None:
    """One of `RATES`. Device traffic follows from the transfers, where a tool counts those."""
    rate: float | None = getattr(socket, name)
    if rate is not None or not interval_s or name.startswith("memory"):
        return rate
    if name == "pcie_read_bytes_per_s":
        return socket.reads.total * LINE_BYTES / interval_s if socket.reads else None
    if socket.full_writes is None:
        return None
    partial = socket.partial_writes.total if socket.partial_writes else 0.0
    return (socket.full_writes.total + partial) * LINE_BYTES / interval_s


class SocketTotals:
    def __init__(self) -> None:
        self.samples = 0  # that had any usable value
        self.transfers = {kind: TransferSum() for kind in TRANSFER_KINDS}
        self.rates = {name: Mean() for name in RATES}

    def add(self, socket: SocketSample, interval_s: float | None) -> None:
        self.samples += socket != SocketSample()
        for kind, total in self.transfers.items():
            transfers = getattr(socket, kind)
            # Partial writes without their full ones would tilt the rate of both together.
            if transfers and (kind != "partial_writes" or socket.full_writes):
                total.add(transfers)
        for name, mean in self.rates.items():
            mean.add(bytes_per_s(socket, name, interval_s), interval_s or 1.0)

    def hit_rate(self, *kinds: str) -> HitRate | None:
        return hit_rate(self.transfers[kind] for kind in kinds)
