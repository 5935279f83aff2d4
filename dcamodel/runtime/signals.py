"""Signals as flags, which the loop acts on between steps and never in the middle of a write."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT)
RELOAD_SIGNAL = signal.SIGHUP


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

    def note(number: int, _frame: object) -> None:
        if number == RELOAD_SIGNAL:
            requests.reload = True
        else:
            requests.stop = True

    caught = (RELOAD_SIGNAL, *(STOP_SIGNALS if catch_stop else ()))
    handlers = {number: signal.signal(number, note) for number in caught}
    try:
        yield requests
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
