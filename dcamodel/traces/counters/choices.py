"""A user's choices for reading a log: its interval, its clusters and the samples to use."""

import re

from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.units import parse_count, parse_seconds

_MOST_CLUSTERS = 6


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
