"""A document as HTML: a notebook's cell, or a whole page that loads nothing and runs nothing."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from pathlib import Path

from dcamodel import __version__
from dcamodel.base import document as doc

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
PREDICTED = "Predicted, not measured on this host."


def as_html(document: doc.Document, level: int = 2) -> str:
    """`level` is that of its sections' headings."""
    return "".join(_block(block, level) for block in document)


def as_page(title: str, document: doc.Document, source: str = PREDICTED) -> str:
    style = Path(__file__).with_name("page.css").read_text("utf-8")
    footer = _text("footer", f"{source} Written by dcamodel {__version__}.")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f"{_text('title', title)}\n<style>\n{style}</style></head>\n"
        f"<body><main>{_text('h1', title)}{as_html(document)}{footer}</main></body></html>\n"
    )


def _tag(name: str, *html: str, **attributes: str | None) -> str:
    listed = "".join(
        f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items() if value
    )
    return f"<{name}{listed}>{''.join(html)}</{name}>"


def _text(name: str, text: str, **attributes: str | None) -> str:
    return _tag(name, escape(text), **attributes) if text else ""


def _block(block: doc.Block, level: int) -> str:
    match block:
        case str(text):
            return "".join(_text("p", line) for line in text.splitlines())
        case doc.Note(text):
            return _text("p", text, class_="note")
        case doc.Verdict(headline, details, good):
            lines = _tag("p", _text("strong", headline)), as_html(details)
            return _tag("div", *lines, class_="verdict good" if good else "verdict")
        case doc.Code(lines):
            return _text("pre", "\n".join(lines))
        case doc.Bullets(items) if items:
            return _tag("ul", *(_text("li", item) for item in items))
        case doc.Fields(rows):
            filled = [(label, html) for label, content in rows if (html := _block(content, level))]
            return _tag("dl", *(_text("dt", label) + _tag("dd", html) for label, html in filled))
        case doc.Table(rows=rows) if rows:
            return _table(block)
        case doc.Picture(png, description):
            source = f"data:image/png;base64,{b64encode(png).decode()}"
            return f'<img src="{source}" alt="{escape(description)}">'
        case doc.Section(title, blocks) if body := as_html(blocks, level + 1):
            return _tag("section", _text(f"h{level}", title), body)
    return ""


def _table(table: doc.Table) -> str:
    def row(name: str, cells: Sequence[str | doc.Cell]) -> str:
        kinds = ["words"] * table.left + ["figure"] * len(cells)
        tags = (_tag(name, _cell(c), class_=kind) for c, kind in zip(cells, kinds, strict=False))
        return _tag("tr", *tags)

    body = _tag("tbody", *(row("td", cells) for cells in table.rows))
    whole = _tag("table", _tag("thead", row("th", table.header)), body)
    return _tag("div", whole, class_="scroll map" if table.dense else "scroll")


def _cell(cell: str | doc.Cell) -> str:
    if isinstance(cell, str):
        return escape(cell)
    parts = escape(cell.text), _bar(cell.bar) if cell.bar else "", _text("small", cell.note)
    style = cell.colour and f"background:{cell.colour}"
    return _tag("span", *parts, class_=" ".join(["cell", *cell.marks]), style=style)


def _bar(bar: doc.Bar) -> str:
    def span(kind: str, *edges: float) -> str:
        start, end = (100 * min(1.0, max(0.0, edge)) for edge in edges)
        return _tag("span", class_=kind, style=f"left:{start:.1f}%;width:{end - start:.1f}%")

    whisker = "" if bar.low is None or bar.high is None else span("range", bar.low, bar.high)
    return _tag("span", span("fill", 0, bar.share), whisker, class_="bar")
