"""The one exception that users see, and helpers that say where it arose."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any


class InputError(ValueError):
    """Bad input or a refusal. The message names the file, the place and the cause."""


class OutOfRangeError(InputError):
    """A well-formed value beyond its limits, which a sweep marks in its row and goes on."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` (a file, a table, a key) in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


def shown(value: object) -> str:
    """Quote a user's value, cut to a length that fits in a message."""
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge number"
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """An error for a misspelt name, with the closest known one."""
    import difflib  # only a failing command pays for it

    names, given = list(known), str(name)[:100].lower()
    close = sorted(  # of equally close names, the one that is listed first
        difflib.get_close_matches(given, names),
        key=lambda each: (-difflib.SequenceMatcher(None, each, given).ratio(), names.index(each)),
    )
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names)}"
    return InputError(f"unknown {what} {shown(name)}; {hint}")


def require_known(what: str, names: Iterable[object], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(what, name, known)


def require_table(value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"expected a table of keys, got {shown(value)}")
    return value


def check_format_version(found: object, newest: int) -> None:
    if found != newest:
        raise InputError(
            f"format_version: expected the number {newest}, the newest that this dcamodel reads, "
            f"got {shown(found)}"
        )


# An impossible combination, as a template of its owner, and whether this is one. That is an array
# where the owner's numbers are, so that a sweep makes the same checks as a single scenario.
Faults = Iterator[tuple[str, Any]]


def refuse_faults(owner: object, faults: Faults) -> None:
    for fault, found in faults:
        if found:
            raise InputError(fault.format(owner))
