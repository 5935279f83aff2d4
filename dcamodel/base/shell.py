"""The parts of a page. Any plain `str` is escaped, so that users' text stays text."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from dcamodel import __version__
from dcamodel.base.files import StrPath, atomic_write

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


class Markup(str):
    """Text that is HTML already."""


def tag(name: str, *children: str, **attributes: object) -> Markup:
    """An element. Write `class_` for `class`; an attribute that is None is left out."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    inner = "".join(child if isinstance(child, Markup) else escape(child) for child in children)
    return Markup(f"<{name}{listed}>{inner}</{name}>")


def section(title: str, *children: str) -> Markup:
    """A titled part of the page, or nothing if it has no content."""
    return tag("section", tag("h2", title), *children) if any(children) else Markup()


def verdict(headline: str, *details: str, good: bool = False) -> Markup:
    lines = (tag("p", detail) for detail in details if detail)
    return tag("div", tag("p", tag("strong", headline)), *lines, class_="verdict" + " good" * good)


def note(text: str) -> Markup:
    return tag("p", text, class_="note")


def bullets(items: Iterable[str]) -> Markup:
    listed = [tag("li", item) for item in items]
    return tag("ul", *listed) if listed else Markup()


def code(lines: Iterable[str]) -> Markup:
    text = "\n".join(lines)
    return tag("pre", text) if text else Markup()


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> Markup:
    """The first `left` columns hold words, the others figures. It scrolls if it is too wide."""

    def row(name: str, cells: Sequence[str]) -> Markup:
        kinds = ["words" if column < left else None for column in range(len(cells))]
        return tag("tr", *(tag(name, c, class_=k) for c, k in zip(cells, kinds, strict=True)))

    body = tag("tbody", *(row("td", cells) for cells in rows))
    return tag("div", tag("table", tag("thead", row("th", header)), body), class_="scroll")


def bar(share: float, low: float | None = None, high: float | None = None) -> Markup:
    """A bar that fills `share` of its track, with a whisker for a range."""

    def span(kind: str, start: float, end: float) -> Markup:
        start, end = (100 * min(1.0, max(0.0, edge)) for edge in (start, end))
        return tag("span", class_=kind, style=f"left:{start:.1f}%;width:{end - start:.1f}%")

    whisker = Markup() if low is None or high is None else span("range", low, high)
    return tag("span", span("fill", 0, share), whisker, class_="bar")


def page(title: str, *parts: str, source: str = "Predicted") -> str:
    """A whole document, which loads nothing and runs nothing."""
    style = Path(__file__).with_name("page.css").read_text("utf-8")
    footer = tag("footer", f"{source} by dcamodel {__version__}, not measured on this host.")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f"{tag('title', title)}\n<style>\n{style}</style></head>\n"
        f"{tag('body', tag('main', tag('h1', title), *parts, footer))}</html>\n"
    )


def save(document: str, path: StrPath) -> None:
    with atomic_write(path) as file:
        file.write(document.encode("utf-8", "replace"))
