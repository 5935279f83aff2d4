"""The part of `dcamodel init` that watches a running host, and keeps what it read."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from dcamodel.base.errors import InputError
from dcamodel.base.files import atomic_write, os_errors_named
from dcamodel.host.inspect.cpu_layout import describe_cpu
from dcamodel.host.inspect.survey import Survey
from dcamodel.spec import readings


def watch(survey: Survey, root: Path | None, folder: Path, seconds: float, counters: bool) -> None:
    """Fill an empty folder with a host's readings."""
    text, source = describe_cpu(root)
    (folder / readings.CPU).write_text(text, "utf-8")
    with _progress_bar(f"Watching {survey.name} for {seconds:g} s") as progress:
        taken = survey.take(folder, seconds, counters, progress)
    taken = msgspec.structs.replace(taken, cpu_source=source)
    (folder / readings.INDEX).write_text(taken.text(), "utf-8")


def prepare_to_save(folder: Path, force: bool) -> None:
    with os_errors_named(folder):
        folder.mkdir(parents=True, exist_ok=True)
        held = [name for name in readings.FILES if (folder / name).exists()]
    if held and not force:
        raise InputError(f"{folder}: already has {held[0]}; pass --force or another --save")


def save(taken: Path, folder: Path) -> None:
    """The index goes first and comes back last, so that half of two recordings never loads."""
    with os_errors_named(folder):
        for name in reversed(readings.FILES):
            (folder / name).unlink(missing_ok=True)
    for name in readings.FILES:
        if (taken / name).exists():
            with atomic_write(folder / name) as file:
                file.write((taken / name).read_bytes())


@contextmanager
def _progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    if not (sys.stderr and sys.stderr.isatty()):
        print(title, file=sys.stderr, flush=True)
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=1)
        yield lambda done: bar.update(task, completed=done, refresh=True)
