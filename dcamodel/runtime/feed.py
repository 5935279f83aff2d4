"""A running counter tool, read on a thread so that a stalled tool cannot stall the loop."""

import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from dcamodel.host.counter_tools import PATIENCE_S, RunningTool
from dcamodel.spec.errors import InputError
from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.samples import Sample as LogSample
from dcamodel.traces.counters.stream import read_samples
from dcamodel.traces.streams import Warn, ignore


class Arrival(NamedTuple):
    sample: LogSample
    end_s: float  # on the monotonic clock


class Feed:
    """Only the newest sample is kept, so a slow loop never works through a backlog."""

    def __init__(self, command: Sequence[str], interval_s: float, warn: Warn = ignore) -> None:
        self.latest: Arrival | None = None
        self._failure: str | None = None
        self._tool = RunningTool(command)
        self.name = self._tool.name
        notes = LogNotes(on_warning=lambda text: warn(f"{self.name}: {text}"))
        notes.banner_interval_s = interval_s  # for a tool whose rows have no times
        self._thread = threading.Thread(target=self._read, args=(notes,), daemon=True)
        self._thread.start()

    def require_running(self) -> None:
        if self._failure:
            raise InputError(self._failure)

    def close(self) -> None:
        self._tool.stop()
        self._thread.join(PATIENCE_S)

    def _read(self, notes: LogNotes) -> None:
        cause = "stopped"
        try:
            for sample in read_samples(self._tool.lines(), notes):
                self.latest = Arrival(sample, time.monotonic())
        except InputError:
            cause = "gave no usable counters"
        finally:
            self._failure = f"{self.name} {cause}; it last printed: {self._tool.last_words()}"
