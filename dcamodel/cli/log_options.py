"""The options of the commands that read counter logs."""

import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcamodel.spec.errors import InputError, located, shown
from dcamodel.spec.units import parse_count, parse_seconds

_MOST_CLUSTERS = 6

TraceOption = Annotated[
    tuple[Path, ...],
    Parameter(
        consume_multiple=True,
        help="Logs of pcm-pcie -e, pcm-memory, pcm, pcm-iio or perf. --trace=- is standard input.",
    ),
]
IntervalOption = Annotated[
    str | None,
    Parameter(help="The time between samples, such as 2s, for a log that does not give it."),
]
SocketOption = Annotated[
    int | None, Parameter(help="The socket to read. By default, the one with the most I/O.")
]
SncOption = Annotated[
    str | None,
    Parameter(help="Sub-NUMA clusters in a socket, for a perf log that counts by node or by CPU."),
]
SamplesOption = Annotated[
    str | None,
    Parameter(help="The samples to use, from 1: 5..30, 5.. or all. By default, the steady part."),
]


def parse_interval(text: str | None, flag: str = "--interval") -> float | None:
    """Seconds. A bare number is seconds, as it is for PCM."""
    if text is None:
        return None
    with located(flag):
        seconds = parse_seconds(f"{text} s" if text.strip()[-1:].isdigit() else text)
        if seconds < 1e-6:
            raise InputError("must be above 0")
    return seconds


def parse_snc(text: str | None) -> int | None:
    with located("--snc"):
        return None if text is None else parse_count(text, 1, _MOST_CLUSTERS)


def parse_samples(text: str | None) -> slice | None:
    """None leaves the choice to the search for the steady part."""
    if text is None:
        return None
    if text.strip().lower() == "all":
        return slice(0, None)
    match = re.fullmatch(r"([1-9]\d{0,9})?(?:\.\.|-|:)([1-9]\d{0,9})?", text.strip())
    if match is None or (match[2] and int(match[2]) < int(match[1] or 1)):
        raise InputError(f"--samples: expected 5..30, 5.., ..30 or all, got {shown(text)}")
    return slice(int(match[1] or 1) - 1, int(match[2]) if match[2] else None)
