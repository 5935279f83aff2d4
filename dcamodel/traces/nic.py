"""What a NIC says of itself: `ethtool -g`, `-l` and `-S`, and DPDK's xstats and telemetry."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dcamodel.spec.errors import InputError
from dcamodel.traces.cells import plain_line, read_count

_COUNTERS_LIMIT = 200_000
_READINGS_KEPT = 2  # the first and the last
_TEXT_PAIR = re.compile(r"\s*([A-Za-z\[][^:]{0,100}?) *:\s*(\d[\d,.]{0,30}|n/a)\s*", re.IGNORECASE)
_JSON_PAIR = re.compile(r'"([\w./-]{1,100})"\s{0,9}:\s{0,9}"?(\d{1,25})(?:\.0)?(?![\w.])')
_SIGNS = re.compile(
    r"(ring|channel) parameters for|pre-set maximums|nic (extended )?statistics|/ethdev/"
    r'|^[\s{"]*(port\.)?rx_\w+(\.nic)?"? ?: *"?\d',
    re.IGNORECASE,
)
_CURRENT = "current hardware settings"
_HEADING = re.compile(f"pre-set maximums|{_CURRENT}|statistics", re.IGNORECASE)
_SETTINGS = {name.lower(): name for name in ("RX", "TX", "Other", "Combined")}
_DPDK_NAMES = re.compile(r"rx_good_packets|rx_size_\w+_packets")
_QUEUE_PACKETS = re.compile(r"rx[-_]?(?:queue[-_]|q)?(\d{1,4})[._]?(?:rx_)?packets")
_RX_COUNTER = re.compile(r"(port\.)?rx\S+(packets|bytes|size_|errors|buffer|discards)\S*")
_PACKETS = ("rx_good_packets", "rx_packets")
# Packets lost because the host did not take them in time.
_OVERFLOWS = ("rx_out_of_buffer", "rx_missed_errors", "rx_no_buffer_count", "rx_discards_phy")

Counters = dict[str, int]


@dataclass
class NicReport:
    """Any mix of these outputs. Counters are cumulative, so two readings are subtracted."""

    rings: Counters = field(default_factory=dict)  # the current settings, by ethtool's names
    channels: Counters = field(default_factory=dict)
    readings: list[Counters] = field(default_factory=list)
    telemetry: Counters = field(default_factory=dict)  # DPDK's nb_desc and nb_rx_queues

    @property
    def format(self) -> str:
        names = (name for reading in self.readings for name in reading)
        return "dpdk" if self.telemetry or any(map(_DPDK_NAMES.fullmatch, names)) else "ethtool"

    @property
    def rx_ring(self) -> int | None:
        return self.rings.get("RX") or self.telemetry.get("nb_desc")

    @property
    def rx_queues(self) -> int | None:
        """Combined channels and receive-only channels each have a receive queue."""
        queues = self.channels.get("Combined", 0) + self.channels.get("RX", 0)
        return queues or self.telemetry.get("nb_rx_queues")

    @property
    def is_difference(self) -> bool:
        return len(self.readings) > 1

    def counters(self) -> Counters:
        """The last reading less the first, or the only one."""
        if not self.is_difference:
            return next(iter(self.readings), {})
        first, last = self.readings[0], self.readings[-1]
        change = {name: last[name] - first[name] for name in last if name in first}
        for name, count in change.items():
            if count < 0 and re.search(r"rx.*(packets|bytes|size)", name):
                raise InputError(
                    f"{name} falls from {first[name]:,} to {last[name]:,}: give the earlier "
                    "reading first, and take both without resetting the port"
                )
        return change

    def rx_packets(self) -> int | None:
        counters = self.counters()
        return next((counters[name] for name in _PACKETS if name in counters), None)

    def overflowed_packets(self) -> int:
        counters = self.counters()
        return sum(max(0, counters.get(name, 0)) for name in _OVERFLOWS)

    def queue_packets(self) -> dict[int, int]:
        """Packets by receive queue."""
        matches = ((_QUEUE_PACKETS.fullmatch(name), n) for name, n in self.counters().items())
        return dict(sorted((int(match[1]), count) for match, count in matches if match))


def recognises(head: Sequence[str]) -> bool:
    return any(_SIGNS.search(plain_line(line[:1000])) for line in head)


def read_nic_report(lines: Iterable[str], report: NicReport | None = None) -> NicReport:
    """Read one file's outputs, into `report` if other files came before it."""
    report = report or NicReport()
    current: list[Counters] = []  # each `Current hardware settings` block
    section, found = "statistics", False
    for line in map(plain_line, lines):
        if heading := _HEADING.search(line[:200]):
            section = heading[0].lower()
            if section == _CURRENT:
                current = [*current[-1:], {}]
        for name, value in _pairs(line):
            if name in ("nb_desc", "nb_rx_queues"):
                found, report.telemetry[name] = True, value
            elif _RX_COUNTER.fullmatch(name.lower()):
                found = True
                _add_counter(report, name.lower(), value)
            elif section == _CURRENT and name.lower() in _SETTINGS:
                current[-1][_SETTINGS[name.lower()]] = value
    for block in filter(None, current):
        found = True
        # Both commands print RX and TX, so a block is told by the names that only `-l` has.
        if "Combined" in block or "Other" in block:
            report.channels = block
        else:
            report.rings = block
    if not found:
        cause = "found none of them" if section == "statistics" else f"it has no {_CURRENT}"
        raise InputError(f"expected the output of ethtool -g, -l or -S, or DPDK xstats: {cause}")
    return report


def _pairs(line: str) -> list[tuple[str, int]]:
    if '"' in line:
        return [(name, int(value)) for name, value in _JSON_PAIR.findall(line)]
    match = _TEXT_PAIR.fullmatch(line)
    if match is None:
        return []
    count = read_count(match[2]) or (0.0, 0.0)  # n/a
    return [(match[1], int(match[2]) if match[2].isdigit() else int(count[0]))]


def _add_counter(report: NicReport, name: str, value: int) -> None:
    if not report.readings or name in report.readings[-1]:
        report.readings[_READINGS_KEPT - 1 :] = [{}]
    report.readings[-1][name] = value
    if len(report.readings[-1]) > _COUNTERS_LIMIT:
        raise InputError(f"has over {_COUNTERS_LIMIT:,} counters")
