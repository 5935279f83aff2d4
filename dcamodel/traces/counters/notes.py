"""What is known of a log besides its samples: what its reader learns, and what the user says."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.units import parse_count, parse_seconds
from dcamodel.traces.text.cells import read_decimal
from dcamodel.traces.text.streams import Warn, ignore

WRAPPED = "dropped counters that wrapped around, or hold impossible values"
DAMAGED = "dropped a sample that is cut short or damaged"
ASSUMED_INTERVAL_S = 1.0  # the default of every tool but pcm-iio, whose values are per second

_INTERVAL = re.compile(r"(?:update every|^\W*delay:)\s*(\d[\d.,]*) ?(ms|milli)?", re.IGNORECASE)
_CPU = re.compile(r'detected (intel.{1,100}?)\s*(?:"|$)', re.IGNORECASE)
_NOMINAL_HZ = re.compile(r"nominal core frequency:\s*([1-9]\d{8,9}) hz", re.IGNORECASE)
_NAMED_GHZ = re.compile(r"@ ([1-9]\.\d\d)GHz")

_MOST_CLUSTERS = 6


@dataclass
class LogNotes:
    """Filled in while a log is read. `on_warning` hears of each kind of warning once, at once."""

    given_interval_s: float | None = None  # the caller's word, which beats the log's
    on_warning: Warn = ignore
    # Either places the uncore events that perf counted by CPU or by NUMA node.
    sockets_by_cpu: Mapping[int, int] = field(default_factory=dict)
    given_snc: int | None = None  # sub-NUMA clusters in a socket

    format: str | None = None
    columns: tuple[str, ...] = ()
    cpu: str | None = None
    banner_interval_s: float | None = None
    nominal_hz: float | None = None
    interval_assumed: bool = False
    is_sum_of_sockets: bool = False
    lacks_hit_rows: bool = False  # as from pcm-pcie without -e
    first_step_s: float | None = None  # between the first two time stamps of a run of perf
    line: int = 0
    line_ended: bool = True  # False if the line in hand has no newline, so that it may be cut
    counts: dict[str, int] = field(default_factory=dict)  # of each warning that `drop` gave
    _first_lines: dict[str, int | None] = field(default_factory=dict)

    def warn(self, message: str) -> None:
        """Say something about the whole log."""
        if message not in self._first_lines:
            self._first_lines[message] = None
            self.on_warning(message)

    def sum_of_sockets(self, hint: str = "") -> None:
        self.is_sum_of_sockets = True
        self.warn(f"the log adds all sockets together; the sum is shown as socket 0{hint}")

    def drop(self, reason: str) -> None:
        """Say that something near the line in hand was left out."""
        self.counts[reason] = self.counts.get(reason, 0) + 1
        if reason not in self._first_lines:
            self._first_lines[reason] = self.line
            self.on_warning(f"near line {self.line}: {reason}")

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(
            message if line is None else f"{message} ({_times(self.counts[message])} line {line})"
            for message, line in self._first_lines.items()
        )

    @property
    def stated_interval_s(self) -> float | None:
        return self.given_interval_s or self.banner_interval_s

    def interval_or_default_s(self) -> float:
        self.interval_assumed = self.stated_interval_s is None
        return self.stated_interval_s or ASSUMED_INTERVAL_S

    def read_banner(self, line: str) -> None:
        """Take what PCM prints before its first sample."""
        line = line[:300]
        if (match := _INTERVAL.search(line)) and (seconds := read_decimal(match[1].rstrip(",."))):
            seconds /= 1000 if match[2] else 1
            self.banner_interval_s = seconds if 1e-4 < seconds < 1e6 else None
        if match := _CPU.search(line):
            self.cpu = match[1]
        if match := _NOMINAL_HZ.search(line):
            self.nominal_hz = float(match[1])
        elif (match := _NAMED_GHZ.search(line)) and self.nominal_hz is None:
            self.nominal_hz = float(match[1]) * 1e9


def _times(count: int) -> str:
    return "near" if count == 1 else f"{count:,} times, first near"


def parse_interval(given: float | str | None, flag: str = "--interval") -> float | None:
    """Seconds. A bare number is seconds, as it is for PCM."""
    if given is None:
        return None
    text = str(given)
    with located(flag):
        seconds = parse_seconds(f"{text} s" if text.strip()[-1:].isdigit() else text)
        if seconds < 1e-6:
            raise InputError("must be above 0")
    return seconds


def parse_snc(text: int | str | None) -> int | None:
    with located("--snc"):
        return None if text is None else parse_count(text, 1, _MOST_CLUSTERS)


def parse_samples(text: str | None) -> slice | None:
    """None leaves the choice to the search for the steady part."""
    if text is None:
        return None
    if str(text).strip().lower() == "all":
        return slice(0, None)
    match = re.fullmatch(r"([1-9]\d{0,9})?(?:\.\.|-|:)([1-9]\d{0,9})?", str(text).strip())
    if match is None or (match[2] and int(match[2]) < int(match[1] or 1)):
        raise InputError(f"--samples: expected 5..30, 5.., ..30 or all, got {shown(text)}")
    return slice(int(match[1] or 1) - 1, int(match[2]) if match[2] else None)
