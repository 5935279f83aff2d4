"""`dcamodel counters`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcamodel.base.errors import InputError
from dcamodel.cli.options import IntervalOption, SncOption
from dcamodel.cli.output import EXIT_BAD_INPUT, JsonFlag, print_error, print_json, warn
from dcamodel.traces.counter_log import read_counters
from dcamodel.traces.counters.notes import parse_interval, parse_snc
from dcamodel.traces.text.streams import STANDARD_INPUT, display_name


def counters(
    *files: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    interval: IntervalOption = None,
    snc: SncOption = None,
    json: JsonFlag = False,
) -> int:
    """Read logs of pcm-pcie, pcm-memory, pcm, pcm-iio, pqos or perf stat, and average each.

    The tool and its layout are detected. ethtool's output and DPDK xstats are read too.

    Example: dcamodel counters pcie.csv memory.csv

    Parameters
    ----------
    files
        The logs, plain or gzip. `-`, the default, is standard input.
    """
    interval_s, clusters = parse_interval(interval), parse_snc(snc)
    several, status = len(files) > 1, 0
    for position, file in enumerate(files or [Path(STANDARD_INPUT)]):
        try:
            log = read_counters(file, interval=interval_s, snc=clusters)
        except InputError as error:  # the other logs are still worth reading
            print_error(error)
            status = EXIT_BAD_INPUT
            continue
        name = display_name(file)
        warn(f"{name}: {warning}" if several else warning for warning in log.warnings)
        if json:
            print_json(log.to_dict() | ({"file": name} if several else {}))
            continue
        if several:
            print(f"\n{name}" if position else name)
        print(log)
    return status
