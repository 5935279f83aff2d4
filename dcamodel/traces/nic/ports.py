"""What a NIC says of itself: its rings, its queues, and readings of its counters, port by port."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from dcamodel.base.errors import InputError, shown, unknown
from dcamodel.traces.nic import drivers
from dcamodel.traces.nic.blocks import COUNTERS_LIMIT, Block, read_blocks
from dcamodel.traces.nic.drivers import RECEIVED, counts_traffic
from dcamodel.traces.nic.traffic import Traffic, read_traffic
from dcamodel.traces.text.cells import plain_line

_PORTS_LIMIT = 256
_PERIODS_LIMIT = 10_000
_SIGNS = re.compile(
    r"(ring|channel) parameters for|pre-set maximums|nic (extended )?statistics|/ethdev/|\"ifname\""
    r'|"ipackets"|standard stats for|^[\s{"]*(port\.|\[\d+\]: )?rx[-_]\w+(\.nic)?"? ?: *"?\d',
    re.IGNORECASE,
)

Each = TypeVar("Each")


@dataclass
class _Settings:
    rings: dict[str, int] = field(default_factory=dict)
    channels: dict[str, int] = field(default_factory=dict)
    facts: dict[str, int | str] = field(default_factory=dict)
    periods: deque[dict[str, int]] = field(default_factory=lambda: deque(maxlen=_PERIODS_LIMIT))

    def take(self, facts: dict[str, int | str]) -> None:
        if period := {name: int(n) for name, n in facts.items() if name.endswith("ps")}:
            self.periods.append(period)
        peak = max(int(each.get("peak_rx", 0)) for each in (facts, self.facts))
        self.facts |= facts | {"peak_rx": peak}


@dataclass
class _Readings:
    """One port's cumulative counters: the first and the last value of each."""

    first: dict[str, int] = field(default_factory=dict)
    last: dict[str, int] = field(default_factory=dict)
    times_read: Counter[str] = field(default_factory=Counter)

    def add(self, values: dict[str, int]) -> None:
        for name, count in values.items():
            if count < self.last.get(name, 0) and counts_traffic(name):
                raise InputError(
                    f"{name} falls from {self.last[name]:,} to {count:,}: give the earlier "
                    "reading first, and take both from one port without resetting it"
                )
            self.first.setdefault(name, count)
        self.last |= values
        self.times_read.update(values.keys())
        if len(self.last) > COUNTERS_LIMIT:
            raise InputError(f"has over {COUNTERS_LIMIT:,} counters")

    def count(self) -> int:
        return max((n for name, n in self.times_read.items() if RECEIVED.search(name)), default=0)

    def counters(self) -> dict[str, int]:
        if (count := self.count()) < 2:
            return self.last
        whole = (name for name, times in self.times_read.items() if times == count)
        return {name: self.last[name] - self.first[name] for name in whole}

    def packets(self) -> int:
        """Those received, and at half the weight those sent."""
        counters = self.counters()
        received, sent = read_traffic(counters), read_traffic(drivers.as_received(counters))
        return received.packets + sent.packets // 2

    def doubts(self, has_periods: bool) -> Iterator[str]:
        count = self.count()
        if count == 1 and not has_periods:
            yield "one reading of the NIC's counters covers all traffic since the port came up"
        if count > 2 and not has_periods:
            yield (
                f"there are {count:,} readings, which are taken to be of one port: the first is "
                "subtracted from the last, and --seconds is the time between those two"
            )
        partial = [n for n, times in self.times_read.items() if times < count and counts_traffic(n)]
        if partial:
            yield (
                f"{len(partial):,} counters, such as {partial[0]}, are missing from a reading and "
                "were left out; is it cut short, or of another port or number of queues?"
            )


@dataclass
class Application:
    """What a DPDK application says of itself, whichever port is read."""

    # `forwarding` is testpmd's mode, such as `rxonly`. The rest are `cores`, and ports' defaults.
    facts: dict[str, int | str] = field(default_factory=dict)
    cpus: set[int] = field(default_factory=set)
    cycles: _Readings = field(default_factory=_Readings)

    def take(self, block: Block) -> None:
        if {"forwarding", "cores"} <= block.facts.keys():  # a new start
            self.cpus.clear()
        if "cpu" in block.facts:
            self.cpus.add(int(block.facts["cpu"]))
        self.facts |= block.facts
        self.cycles.add(block.values)

    @property
    def busy(self) -> float | None:
        """The busiest core's share of its cycles, if the application reports them."""
        spent = {name: n - self.cycles.first[name] for name, n in self.cycles.last.items()}
        shares = [
            count / total
            for name, count in spent.items()
            if "busy" in name and (total := spent.get(name.replace("busy", "total"), 0)) > 0
        ]
        return min(1.0, max(shares)) if any(share > 0 for share in shares) else None


@dataclass(frozen=True, kw_only=True)
class NicReport:
    """What the outputs say of one port."""

    port: str  # empty if they do not name it
    tool: str  # "DPDK" or "ethtool"
    driver: str | None  # its name, if that was given or printed
    version: str | None  # by `ethtool -i`: the kernel's release, for a driver in its tree
    current: dict[str, int]  # the settings of the rings and channels, by ethtool's names
    rx_ring: int | None
    tx_ring: int | None
    rx_queues: int | None
    device: str | None  # an interface's name, or else a PCI address
    periods: tuple[dict[str, int], ...]  # the rates that testpmd printed, such as `rx-pps`
    application: Application
    peak_rx: int | None
    readings: int
    counters: dict[str, int]  # the last reading less the first, or the only one
    traffic: Traffic
    sent: Traffic
    doubts: tuple[str, ...]  # what is ambiguous about the outputs, whatever their counters mean


class NicOutputs:
    """Any mix of these outputs, of any number of ports."""

    def __init__(self) -> None:
        self._unreadable = ""
        self._application = Application()
        self._settings: dict[str, _Settings] = {}
        self._readings: dict[str, _Readings] = {}

    def read(self, lines: Iterable[str], may_be_empty: bool = False) -> None:
        """Take in one file."""
        found, cause = may_be_empty, "found none of them"
        for block in read_blocks(lines):
            found |= self._add(block)
            if block.kind == "skipped":
                cause = "it has no current hardware settings, and no statistics of a port"
        if not found:
            raise InputError(
                f"expected the output of ethtool -g, -l, -i or -S, or DPDK's statistics: {cause}"
            )

    def _add(self, block: Block) -> bool:
        """Returns whether the block held anything of use."""
        kind, values = block.kind, block.values
        if kind == "application":
            self._application.take(block)
            return bool(values or block.facts)
        if kind == "cleared":
            self._readings.pop(block.port, None)
        self._unreadable = self._unreadable or block.unreadable
        if kind == "settings":  # both commands print RX and TX, but only -l has the others
            kind = "channels" if "combined" in values or "other" in values else "rings"
        is_reading = kind == "counters" and any(map(RECEIVED.search, values))
        is_setting = kind in ("rings", "channels") and bool(values)
        if is_reading:
            _of_port(self._readings, block.port, _Readings()).add(values)
        if is_setting or block.facts:
            settings = _of_port(self._settings, block.port, _Settings())
            settings.take(block.facts)
            if is_setting:
                titled = {k.upper() if len(k) == 2 else k.title(): n for k, n in values.items()}
                setattr(settings, kind, titled)
        return is_reading or is_setting or bool(block.facts)

    def report(
        self, asked: str | None = None, driver: str | None = None, mtu_bytes: int | None = None
    ) -> NicReport:
        """Of the port that is asked for, or else the busiest. `driver` outranks a printed one."""
        ports = [*(self._readings | self._settings)]
        port = asked if asked is not None and any(ports) else next(iter(ports), "")
        if ports and port not in ports:
            raise unknown("port", port, filter(None, ports))
        if asked is None and len(self._readings) > 1:
            port = max(self._readings, key=lambda each: self._readings[each].packets())
        own, settings = _own(self._readings, port), _own(self._settings, port)
        doubts = []
        left_out = len(self._readings) > bool(own) or len(self._settings) > bool(settings)
        if asked is None and left_out:
            doubts.append(
                f"the output is of several ports ({', '.join(map(_port_name, ports[:8]))}); only "
                f"{_port_name(port)} is read, and `init --port` picks another, or several"
            )
        if bad := self._unreadable:
            doubts.append(f"the value of {shown(bad)} is not a count, and was left out")
        own, settings = own or _Readings(), settings or _Settings()
        counters, channels = own.counters(), settings.channels
        stated = (*self._application.facts.items(), *settings.facts.items())
        facts = {key: n for key, n in stated if isinstance(n, int) and n}
        name = next((each for each, found in self._settings.items() if found is settings), port)
        device = name if name and not name.isdigit() else settings.facts.get("device")
        driver = driver or str(settings.facts.get("driver", "")) or None
        by_dpdk = drivers.names_in(counters) is drivers.DPDK or "rx_ring" in facts
        # Combined channels and receive-only channels each have a receive queue.
        queues = channels.get("Combined", 0) + channels.get("RX", 0)
        return NicReport(
            port=port,
            tool="DPDK" if by_dpdk or "rx_queues" in facts else "ethtool",
            driver=driver,
            version=str(settings.facts.get("version", "")) or None,
            current=settings.rings | channels,
            rx_ring=facts.get("rx_ring") or settings.rings.get("RX"),
            tx_ring=facts.get("tx_ring") or settings.rings.get("TX"),
            rx_queues=facts.get("rx_queues") or queues or None,
            device=str(device) if device else None,
            periods=tuple(settings.periods),
            application=self._application,
            peak_rx=facts.get("peak_rx"),
            readings=own.count(),
            counters=counters,
            traffic=read_traffic(counters, driver, mtu_bytes),
            sent=read_traffic(drivers.as_received(counters), driver, mtu_bytes),
            doubts=(*doubts, *own.doubts(any(any(each.values()) for each in settings.periods))),
        )


def _own(by_port: dict[str, Each], port: str) -> Each | None:
    """A port's entry, or the only one if the tools call the port by two names."""
    if port in by_port or len(by_port) != 1:
        return by_port.get(port)
    ((other, entry),) = by_port.items()
    return entry if not (port and other) or port.isdigit() != other.isdigit() else None


def _port_name(port: str) -> str:
    return f"port {port}" if port.isdigit() else port or "an unnamed port"


def _of_port(by_port: dict[str, Each], port: str, new: Each) -> Each:
    """Output that names no port is of the only one that is named."""
    if len(by_port) == 1 and not port:
        return next(iter(by_port.values()))
    if [*by_port] == [""]:
        by_port[port] = by_port.pop("")
    if len(by_port) >= _PORTS_LIMIT and port not in by_port:
        raise InputError(f"has over {_PORTS_LIMIT} ports")
    return by_port.setdefault(port, new)


def recognises(head: Sequence[str]) -> bool:
    return any(_SIGNS.search(plain_line(line[:1000])) for line in head)
