"""Progress of a long command, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_S = 2.0  # a run shorter than this shows no progress
LOG_EVERY_S = 10.0  # when standard error is not a terminal
TERMINAL_EVERY_S = 0.2


@contextmanager
def progress_on_stderr() -> Iterator[Callable[[str, float], None]]:
    """One line that rewrites itself on a terminal, and an occasional line in a log."""
    on_terminal = sys.stderr.isatty()
    due_s, width = time.monotonic() + QUIET_S, 0

    def show(stage: str, done: float) -> None:
        nonlocal due_s, width
        if time.monotonic() < due_s or not (done or on_terminal):
            return
        due_s = time.monotonic() + (TERMINAL_EVERY_S if on_terminal else LOG_EVERY_S)
        text = f"{stage}, {done:.0%}"
        if on_terminal:
            width = max(width, len(text))
            print(f"\r{text:{width}}", end="", file=sys.stderr, flush=True)
        else:
            print(text, file=sys.stderr)

    try:
        yield show
    finally:
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
