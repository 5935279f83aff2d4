"""The three ways to meet a signal: put it off, unwind on it, or note it as a request."""

import os
import select
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from dcamodel.base.errors import InputError

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP)
# These end or suspend a process too, unless it has a use for them.
_OTHER_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU, signal.SIGTSTP)
RELOAD_SIGNAL = signal.SIGHUP
OUTPUT_PATIENCE_S = 0.5


@contextmanager
def handled(numbers: Iterable[int], handler: Callable[[int], object]) -> Iterator[None]:
    """Python lets only the main thread set handlers, so on any other this does nothing."""
    if threading.current_thread() is not threading.main_thread():
        numbers = ()
    earlier = {number: signal.signal(number, lambda n, _: handler(n)) for number in numbers}
    try:
        yield
    finally:
        for number, old in earlier.items():
            signal.signal(number, signal.SIG_DFL if old is None else old)


@contextmanager
def deferred(
    last_words: Callable[[str], None] | None = None, done: str = ""
) -> Iterator[list[int]]:
    """Collect the signals that would end the process, and let the first act after the block.

    What the signal would then hide goes to `last_words`: an error, or that the work was `done`.
    """
    arrived: list[int] = []
    heeded = [number for number in ENDING_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    heeded += [number for number in _OTHER_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    try:
        with handled(heeded, arrived.append):
            yield arrived
    except InputError as error:
        if arrived and last_words:
            last_words(str(error))
        raise
    else:
        if arrived and last_words and done:
            last_words(f"{done}, and then {signal.Signals(arrived[0]).name} came")
    finally:
        if arrived:
            signal.raise_signal(arrived[0])


def require_none(arrived: Sequence[int]) -> None:
    if arrived:
        raise InputError(f"stopped by {signal.Signals(arrived[0]).name}")


@contextmanager
def unwinding() -> Iterator[None]:
    """Make SIGTERM and SIGHUP run the block's clean-up, as Ctrl-C does."""

    def unwind(number: int) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
        raise SystemExit(128 + number)

    fatal = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    with handled(fatal, unwind):  # under nohup, SIGHUP stays ignored
        yield


@dataclass
class Requests:
    """Signals as flags, which a loop acts on between steps and never in the middle of a write."""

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
