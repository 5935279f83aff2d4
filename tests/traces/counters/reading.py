from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.stream import read_samples
from dcamodel.traces.counters.totals import summarise


def summary(text, interval_s=None):
    notes = LogNotes(interval_s)
    lines = text.splitlines(keepends=True) if isinstance(text, str) else text
    return summarise(read_samples(lines, notes), notes)


def warned(result, words):
    return any(words in warning for warning in result["warnings"])
