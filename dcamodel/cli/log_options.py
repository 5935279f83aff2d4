"""The options of the commands that read counter logs."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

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
