"""One line of `perf stat`, as CSV (-x), JSON (-j) or text, in any locale."""

import re
from functools import cache
from typing import NamedTuple

from dcamodel.traces.text import cells

WHOLE_SYSTEM = "all"
DURATION_EVENT = "duration_time"


class Reading(NamedTuple):
    time_s: float | None
    scope: str
    value: float | None  # None was not counted
    unit: str
    event: str


_NOT_COUNTED = r"<not (?:counted|supported)>"
_AGGREGATE = r"[SN]\d{1,4}(?:-[A-Z]{1,3}\d{1,5}){0,3}"  # followed by its number of CPUs
_SINGLE = r"CPU\d{1,5}|[^\s,;|]{1,40}-\d{1,9}"  # a CPU or a thread
_JSON_PAIR = re.compile(r'"([\w-]{1,40})" ?: ?(?:"([^"]*)"|(-?\d[\d.e+-]*(?:,\d+)?))')
_JSON_SCOPES = ("socket", "die", "core", "cluster", "cache", "node", "thread")
_TEXT = re.compile(
    rf" *(?:(\d{{1,9}}[.,]\d{{9}}) +)?(?:({_AGGREGATE}) +\d+ +|({_SINGLE}) +)?"
    rf"({_NOT_COUNTED}|\d[\d.,'’]{{0,40}}(?: \d{{3}}){{0,6}}(?:[.,]\d\d)?) +"
    r"(?:([A-Za-z]{1,10}) +)?([A-Za-z][^\s#]*(?: \[\w+\])?)(?: +[\w/.-]+)? *(?:[#(].*)?$"
)


@cache
def _csv_pattern(delimiter: str) -> re.Pattern[str]:
    # The fields are told apart by their shapes, since a decimal comma or a raw event adds some.
    gap, cell = rf" *{re.escape(delimiter)} *", rf"[^{re.escape(delimiter)}/]"
    marks = "[.,]" if delimiter == "," else "[., ]"
    time = r"\d{1,9}(?:\.\d{1,9}|,\d{9})" if delimiter == "," else r"\d{1,9}(?:[.,]\d{1,9})?"
    return re.compile(
        rf" *(?:({time}){gap})?(?:({_AGGREGATE}){gap}\d+(?:\.0)?{gap}|({_SINGLE}){gap})?"
        rf"({_NOT_COUNTED}|\d{{1,30}}(?:{marks}\d{{1,30}}){{0,6}}(?:e\+?\d\d?)?){gap}"
        rf"([a-z%]{cell}{{0,20}}|){gap}([a-z]{cell}{{0,200}}(?:/[^/]{{0,400}}/{cell}{{0,40}})?){gap}"
        rf"(?:{cell}{{0,200}}{gap}|/[^,;]{{0,200}}{gap}){{0,2}}?\d[\d.,e+ ]{{0,40}}{gap}\d",
        re.IGNORECASE,
    )


def _from_match(match: re.Match[str] | None) -> Reading | None:
    if match is None:
        return None
    time, aggregate, single, value, unit, event = match.groups()
    scope = aggregate.upper() if aggregate else single or WHOLE_SYSTEM
    if scope[:3].lower() == "cpu" and scope[3:].isdigit():
        scope = scope.upper()
    # perf prints two decimals or none, so a mark before three digits groups thousands.
    count = cells.read_decimal(value, decimal_mark="")
    time_s = float(time.replace(",", ".")) if time else None
    return Reading(time_s, scope, count, unit or "", event.strip().lower())


def read_csv_line(line: str, delimiter: str) -> Reading | None:
    if '"' in line:  # saved again by a spreadsheet
        line, delimiter = "\t".join(cells.split_row(line, delimiter)), "\t"
    return _from_match(_csv_pattern(delimiter).match(line))


def read_text_line(line: str) -> Reading | None:
    return None if " seconds " in line else _from_match(_TEXT.match(line.expandtabs()))


def read_json_line(line: str) -> Reading | None:
    """Read by pairs, because perf's JSON is not valid in a locale with decimal commas."""
    pairs = {key: text or number for key, text, number in _JSON_PAIR.findall(line)}
    if not pairs.get("event") or "counter-value" not in pairs:
        return None
    scope = next((pairs[key] for key in _JSON_SCOPES if key in pairs), WHOLE_SYSTEM)
    time = pairs.get("interval") or pairs.get("timestamp", "")
    return Reading(
        cells.read_decimal(time, "," if "," in time else "."),
        f"CPU{pairs['cpu']}" if "cpu" in pairs else scope,
        cells.read_decimal(pairs["counter-value"], decimal_mark=""),
        pairs.get("unit", ""),
        pairs["event"].lower(),
    )
