"""How a sweep, an explanation and a comparison show themselves in a terminal and in a notebook."""

from pathlib import Path
from typing import Any

from markupsafe import Markup

from agent.io.progress import printable
from agent.report.page import Table
from agent.report.tables import plain_text


class Printout:
    """Tables, then remarks, then the conclusion. summary: what summary.json in `folder` holds."""

    folder: Path | None
    summary: dict[str, Any]

    def _tables(self) -> list[Table]:
        raise NotImplementedError

    def _remarks(self) -> list[str]:
        return self.summary["notes"] + ([f"Report: {self.folder / 'report.html'}"] if self.folder else [])

    def _conclusion(self) -> str:
        return self.summary["sentence"]

    def _chart(self) -> Markup:
        return Markup()

    def __repr__(self) -> str:
        lines = [*self._remarks(), "", self._conclusion()]
        return "\n\n".join([*map(plain_text, self._tables()), "\n".join(map(printable, lines))])

    def _repr_html_(self) -> str:
        remarks = Markup().join(Markup("<li>{}</li>").format(remark) for remark in self._remarks())
        parts = (self._conclusion(), self._chart(), Markup().join(self._tables()), remarks)
        return str(Markup("<p><b>{}</b></p>{}{}<ul>{}</ul>").format(*parts))
