"""The pieces of a page. Each renders itself through `__html__`, and escapes all the text that it is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup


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
    )


def render(template: str, **values: Any) -> Markup:
    return Markup(_templates().get_template(template).render(values))


@dataclass(frozen=True)
class Table:
    """Cells are text. The first `labels` columns are set left, and the rest right, as numbers.

    strong: the rows to emphasise. A table with a `folded` caption starts closed behind it.
    """

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    labels: int = 1
    strong: Sequence[int] = ()
    folded: str = ""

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
    """A whole report. It opens with the verdict (edge, no_edge or collapsed) and its sentence."""

    title: str
    subtitle: str
    verdict: str
    sentence: str
    tiles: Sequence[Tile]
    notes: Sequence[str]
    sections: Sequence[Section]

    def html(self) -> str:
        heading, _, rest = self.sentence.partition(": ")
        return str(render("page.html.j2", page=self, heading=heading, rest=rest[:1].upper() + rest[1:]))
