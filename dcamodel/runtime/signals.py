"""Signals as flags, which the loop acts on between steps and never in the middle of a write."""

import os
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from dcamodel.host.change.signals import ENDING_SIGNALS, handled

RELOAD_SIGNAL = signal.SIGHUP
OUTPUT_PATIENCE_S = 0.5


@dataclass
class Requests:
    stop: bool = False
    reload: bool = False

    def take_reload(self) -> bool:
        wanted, self.reload = self.reload, False
        return wanted


@contextmanager
def requests_from_signals(*, catch_stop: bool) -> Iterator[Requests]:
    """Without `catch_stop`, the stop signals act at once, as suits a run with nothing to undo."""
    requests = Requests()

    def note(number: int) -> None:
        if number == RELOAD_SIGNAL:
            requests.reload = True
        elif number == signal.SIGALRM:
            _abandon_blocked_output()
        elif not requests.stop:
            requests.stop = True
            signal.setitimer(signal.ITIMER_REAL, OUTPUT_PATIENCE_S, OUTPUT_PATIENCE_S)

    with handled((*ENDING_SIGNALS, signal.SIGALRM) if catch_stop else (RELOAD_SIGNAL,), note):
        try:
            yield requests
        finally:
            was_stopping, requests.stop = requests.stop, True  # so that no timer starts now
            if was_stopping:
                signal.setitimer(signal.ITIMER_REAL, 0)


def _abandon_blocked_output() -> None:
    """Python retries an interrupted write, so one that nobody reads is sent to /dev/null."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):  # not a file, or closed
            if not select.select([], [stream], [], 0)[1]:
                null = os.open(os.devnull, os.O_WRONLY)
                os.dup2(null, stream.fileno())
                os.close(null)
