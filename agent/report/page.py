"""The pieces of a page. Each renders itself through `__html__`, and escapes all the text that it is given."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from agent.io.progress import printable


class Piece(Protocol):
    def __html__(self) -> Markup: ...


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("agent.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: (
            printable(value) if type(value) is str else value
        ),  # not what is markup already
    )


def render(template: str, **values: Any) -> Markup:
    return Markup(_templates().get_template(template).render(values))


@dataclass(frozen=True)
class Table:
    """Cells are text. The first `labels` columns are set left, and the rest right, as numbers.

    strong: the rows to emphasise. A table with a `folded` caption starts closed behind it.
    signed: cells that start with a sign take the colour of a gain or a loss.
    """

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    labels: int = 1
    strong: Sequence[int] = ()
    folded: str = ""
    signed: bool = False

    def __html__(self) -> Markup:
        return render("table.html.j2", table=self)


@dataclass(frozen=True)
class Grid:
    """Pieces side by side, `columns` to a row where the window is wide enough."""

    pieces: Sequence[Piece]
    columns: int = 2

    def __html__(self) -> Markup:
        return Markup('<div class="grid of-{}">{}</div>').format(self.columns, Markup().join(self.pieces))


@dataclass(frozen=True)
class Section:
    """A heading, a paragraph that says how to read it, and its pieces."""

    title: str
    text: str
    pieces: Sequence[Piece]


@dataclass(frozen=True)
class Tile:
    """A headline figure."""

    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Page:
    """A whole report: the verdict, the tiles, the `opening` sections, the advice and notes, then the rest.

    verdict: a key such as `edge`, or "". heading: stands above the sentence. blocking: the kind of the doubt
    that decided the verdict, which stands with it. doubts: as a summary lists them. command: ends the advice.
    """

    title: str
    subtitle: str
    verdict: str
    sentence: str
    tiles: Sequence[Tile]
    notes: Sequence[str]
    sections: Sequence[Section]
    doubts: Sequence[Mapping[str, str]] = ()
    advice: str = ""
    command: str = ""
    heading: str = ""
    blocking: str | None = None
    opening: Sequence[Section] = ()

    def html(self) -> str:
        return str(render("page.html.j2", page=self))


def with_symbol(title: str, symbols: Sequence[str]) -> str:
    """A file's name stands in for a missing symbol, and is not said twice."""
    if len(symbols) > 1:
        return f"{title} · {len(symbols):,} instruments"
    symbol = printable("".join(symbols))
    said = not symbol or re.search(rf"(?<![^\W_]){re.escape(symbol)}(?![^\W_])", title)
    return title if said else f"{symbol} · {title}"
