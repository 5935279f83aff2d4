"""From the lines of any supported log to its samples, as they arrive."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from dcamodel.base.errors import InputError
from dcamodel.traces.counters import pqos
from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.pcm import iio, pcie, system
from dcamodel.traces.counters.perf import stat
from dcamodel.traces.counters.samples import Sample
from dcamodel.traces.counters.screening import screened
from dcamodel.traces.text import cells

PREAMBLE_LINES = 20_000  # banners and a program's own output, before the first header
_LEAD_LINES = 3  # kept from before a header: the groups of a CSV, a time, or a socket's title

Reader = Callable[[Iterable[str], LogNotes], Iterator[Sample]]
# A tool, the test for the line at which its log starts, and the reader of that layout.
_LAYOUTS: tuple[tuple[str, Callable[[str], object], Reader], ...] = (
    ("pcm-pcie", pcie.recognises, pcie.read),
    ("pcm-memory", system.recognises_memory_csv, system.read_memory_csv),
    ("pcm-memory", system.recognises_memory_text, system.read_memory_text),
    ("pcm-iio", iio.recognises, iio.read),
    ("pcm", system.recognises_text, system.read_text),
    ("pcm", system.recognises_csv, system.read_csv),
    ("pqos", pqos.recognises, pqos.read),
    ("perf", stat.reader_for, stat.read),
)


def read_samples(lines: Iterable[str], notes: LogNotes | None = None) -> Iterator[Sample]:
    """Detect a log's tool, and yield each sample once its last line has been read.

    The first sample may wait for the first line of the second, or for the second's time stamp.
    Unusable counters are removed, and `notes` collects the format and the warnings.
    """
    notes = notes or LogNotes()
    cleaned = _cleaned(lines, notes)
    lead: list[str] = []
    for line in islice(cleaned, PREAMBLE_LINES):
        if cells.is_blank(line):
            continue
        for tool, recognises, read in _LAYOUTS:
            if recognises(line):
                notes.format = tool
                lead = [] if tool in ("perf", "pcm-pcie") else lead
                yield from screened(read(chain(lead, [line], cleaned), notes), notes)
                return
        notes.read_banner(line)
        lead = [*lead, line][-_LEAD_LINES:]
    if not lead:
        raise InputError("is empty (perf stat writes to standard error, unless given -o)")
    raise InputError(
        "not a known counter log: found no header of pcm-pcie, pcm-memory, pcm, pcm-iio or pqos, "
        f"and no line of perf stat, in {notes.line:,} lines. A part of a log needs its header rows"
    )


def _cleaned(lines: Iterable[str], notes: LogNotes) -> Iterator[str]:
    """Plain lines, without the terminal's echo of Ctrl-C. Keeps `notes.line` current."""
    for notes.line, line in enumerate(lines, 1):
        notes.line_ended = line.endswith(("\n", "\r"))
        yield cells.plain_line(line).replace("^C", "")
