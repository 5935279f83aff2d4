"""A running counter tool, read on a thread so that a stalled tool cannot stall the loop."""

import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dcamodel.base.errors import InputError
from dcamodel.host.counters.tools import PATIENCE_S, RunningTool
from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.samples import Sample as LogSample
from dcamodel.traces.counters.stream import read_samples

_KEPT_WARNINGS = 64


class Arrival(NamedTuple):
    sample: LogSample
    end_s: float  # on the monotonic clock


class Feed:
    """Only the newest sample is kept, so a slow loop never works through a backlog."""

    def __init__(
        self, command: Sequence[str], interval_s: float, sockets_by_cpu: Mapping[int, int]
    ) -> None:
        self.latest: Arrival | None = None
        # The loop prints them: no signal could free this thread from a blocked write.
        self.warnings: deque[str] = deque(maxlen=_KEPT_WARNINGS)
        self._failure: str | None = None
        self._news = threading.Event()
        self._tool = RunningTool(command)
        self.name = self._tool.name
        notes = LogNotes(
            on_warning=lambda text: self.warnings.append(f"{self.name}: {text}"),
            sockets_by_cpu=sockets_by_cpu,
        )
        notes.banner_interval_s = interval_s  # for a tool whose rows have no times
        self._thread = threading.Thread(target=self._read, args=(notes,), daemon=True)
        self._thread.start()

    def wait(self, most_s: float) -> None:
        """Until there is a new sample or the tool ends."""
        self._news.wait(most_s)
        self._news.clear()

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
                self._news.set()
        except InputError:
            cause = "gave no usable counters"
        finally:
            self._failure = f"{self.name} {cause}; it last printed: {self._tool.last_words()}"
            self._news.set()
