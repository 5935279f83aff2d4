"""What every command shares: exit statuses, JSON, answers and warnings."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Protocol

from cyclopts import Parameter

from dcamodel.base.document import Block, Document
from dcamodel.base.terminal import as_text, wrapped

EXIT_CHECK_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_NO_FIT = 3
STANDARD_OUTPUT = Path("-")  # as --out

JsonFlag = Annotated[bool, Parameter(name="--json", help="Print JSON alone on standard output.")]


class Result(Protocol):
    @property
    def warnings(self) -> Iterable[str]: ...

    def to_dict(self) -> object: ...


def print_result(result: Result, as_json: bool) -> None:
    warn(result.warnings)
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)


def print_answer(answer: Block, warnings: Iterable[str], details: Document) -> None:
    """The warnings come last, even where both streams go to one pipe."""
    print(as_text([answer, *details]), flush=True)
    warn(warnings)


def print_json(document: object) -> None:
    print(json.dumps(document, allow_nan=False))


def print_error(error: object) -> None:
    print(f"dcamodel: {error}", file=sys.stderr)


def warn(messages: Iterable[str]) -> None:
    """Wrapped on a terminal. In a log each stays one line, so that it can be searched for."""
    for message in messages:
        lines = wrapped(message, "warning: ") if sys.stderr.isatty() else [f"warning: {message}"]
        print(*lines, sep="\n", file=sys.stderr)
