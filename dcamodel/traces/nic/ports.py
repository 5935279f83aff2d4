"""What a NIC says of itself: its rings, its queues, and readings of its counters, port by port."""

import re
from collections import Counter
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
_SIGNS = re.compile(
    r"(ring|channel) parameters for|pre-set maximums|nic (extended )?statistics|/ethdev/|\"ifname\""
    r'|standard stats for|^[\s{"]*(port\.|\[\d+\]: )?rx[-_]\w+(\.nic)?"? ?: *"?\d',
    re.IGNORECASE,
)

Each = TypeVar("Each")


@dataclass
class _Settings:
    rings: dict[str, int] = field(default_factory=dict)
    channels: dict[str, int] = field(default_factory=dict)
    facts: dict[str, int | str] = field(default_factory=dict)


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


@dataclass
class NicReport:
    """Any mix of these outputs. Of several ports it describes `port`, or else the busiest."""

    port: str | None = None
    named_driver: str | None = None  # above whatever the outputs say
    _unreadable: str = ""
    _settings: dict[str, _Settings] = field(default_factory=dict)
    _readings: dict[str, _Readings] = field(default_factory=dict)

    def add(self, block: Block) -> bool:
        """Take in a block. Returns whether it held anything of use."""
        kind, values = block.kind, block.values
        self._unreadable = self._unreadable or block.unreadable
        if kind == "settings":  # both commands print RX and TX, but only -l has the others
            kind = "channels" if "combined" in values or "other" in values else "rings"
        is_reading = kind == "counters" and any(map(RECEIVED.search, values))
        is_setting = kind in ("rings", "channels") and bool(values)
        if is_reading:
            _of_port(self._readings, block.port, _Readings()).add(values)
        if is_setting or block.facts:
            settings = _of_port(self._settings, block.port, _Settings())
            settings.facts |= block.facts
            if is_setting:
                titled = {k.upper() if len(k) == 2 else k.title(): n for k, n in values.items()}
                setattr(settings, kind, titled)
        return is_reading or is_setting or bool(block.facts)

    def _chosen_port(self) -> str:
        ports = [*(self._readings | self._settings)]
        if self.port is not None and any(ports):
            if self.port not in ports:
                raise unknown("port", self.port, filter(None, ports))
            return self.port
        if len(self._readings) < 2:
            return next(iter(ports), "")
        return max(self._readings, key=lambda p: read_traffic(self._readings[p].counters()).packets)

    def _own(self, by_port: dict[str, Each], default: Each) -> Each:
        """The chosen port's entry, or the only one if the tools call the port by two names."""
        port = self._chosen_port()
        if port in by_port or len(by_port) != 1:
            return by_port.get(port, default)
        ((other, entry),) = by_port.items()
        return entry if not (port and other) or port.isdigit() != other.isdigit() else default

    def _fact(self, name: str) -> int | None:
        value = self._own(self._settings, _Settings()).facts.get(name)
        return value if isinstance(value, int) and value else None

    @property
    def format(self) -> str:
        by_dpdk = drivers.names_in(self.counters()) is drivers.DPDK
        return "dpdk" if by_dpdk or self._fact("rx_ring") or self._fact("rx_queues") else "ethtool"

    @property
    def rings(self) -> dict[str, int]:
        """The current settings, by ethtool's names."""
        return self._own(self._settings, _Settings()).rings

    @property
    def channels(self) -> dict[str, int]:
        return self._own(self._settings, _Settings()).channels

    @property
    def rx_ring(self) -> int | None:
        return self._fact("rx_ring") or self.rings.get("RX")

    @property
    def tx_ring(self) -> int | None:
        return self._fact("tx_ring") or self.rings.get("TX")

    @property
    def rx_queues(self) -> int | None:
        """Combined channels and receive-only channels each have a receive queue."""
        queues = self.channels.get("Combined", 0) + self.channels.get("RX", 0)
        return self._fact("rx_queues") or queues or None

    @property
    def shown_packets_per_s(self) -> int | None:
        """The rate that testpmd last printed."""
        return self._fact("packets_per_s")

    @property
    def driver(self) -> str | None:
        """The driver's name, if it was given or printed."""
        printed = self._own(self._settings, _Settings()).facts.get("driver")
        return self.named_driver or (str(printed) if printed else None)

    @property
    def readings(self) -> int:
        return self._own(self._readings, _Readings()).count()

    @property
    def is_difference(self) -> bool:
        return self.readings > 1

    def counters(self) -> dict[str, int]:
        """The last reading less the first, or the only one."""
        return self._own(self._readings, _Readings()).counters()

    def traffic(self) -> Traffic:
        return read_traffic(self.counters(), self.driver)

    def doubts(self) -> Iterator[str]:
        """What is ambiguous about these outputs, whatever their counters mean."""
        port, own = self._chosen_port(), self._own(self._readings, _Readings())
        ports = [*(self._readings | self._settings)]
        left_out = (
            len(by_port) > 1 or (len(by_port) == 1 and self._own(by_port, None) is None)
            for by_port in (dict[str, object](self._readings), dict[str, object](self._settings))
        )
        if self.port is None and any(left_out):
            names = ", ".join(_port_name(each) for each in ports[:8])
            yield (
                f"the output is of several ports ({names}); only {_port_name(port)} is read, "
                "and `init --port` picks another"
            )
        if self._unreadable:
            yield f"the value of {shown(self._unreadable)} is not a count, and was left out"
        count = own.count()
        if count == 1:
            yield "one reading of the NIC's counters covers all traffic since the port came up"
        if count > 2:
            yield (
                f"there are {count:,} readings, which are taken to be of one port: the first is "
                "subtracted from the last, and --seconds is the time between those two"
            )
        partial = [n for n, times in own.times_read.items() if times < count and counts_traffic(n)]
        if partial:
            yield (
                f"{len(partial):,} counters, such as {partial[0]}, are missing from a reading and "
                "were left out; is it cut short, or of another port or number of queues?"
            )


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


def read_nic_report(
    lines: Iterable[str], report: NicReport | None = None, *, may_be_empty: bool = False
) -> NicReport:
    """Read one file's outputs, into `report` if other files came before it."""
    report = report or NicReport()
    found = skipped = False
    for block in read_blocks(lines):
        found |= report.add(block)
        skipped |= block.kind == "skipped"
    if not found and not may_be_empty:
        cause = "found none of them"
        if skipped:
            cause = "it has no current hardware settings, and no statistics of a port"
        raise InputError(
            f"expected the output of ethtool -g, -l, -i or -S, or DPDK's statistics: {cause}"
        )
    return report
