"""Keeping signals out of the middle of a change to the host."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from dcamodel.base.errors import InputError

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP)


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
def deferred(last_words: Callable[[str], None] | None = None) -> Iterator[list[int]]:
    """Collect the signals that would end the process, and let the first act after the block.

    An error that the signal would then hide goes to `last_words`.
    """
    arrived: list[int] = []
    heeded = [number for number in ENDING_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    try:
        with handled(heeded, arrived.append):
            yield arrived
    except InputError as error:
        if arrived and last_words:
            last_words(str(error))
        raise
    finally:
        if arrived:
            signal.raise_signal(arrived[0])
