"""What `explain` returns."""

import html
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.io import formats
from agent.io.progress import printable
from agent.report.page import Table


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """A finished explanation. summary: what summary.json in `folder` holds."""

    folder: Path
    summary: dict[str, Any]

    @property
    def cause(self) -> str:
        """doubtful_data, edge, costs, undertrained, too_few_bars or nothing."""
        return self.summary["cause"]

    @property
    def p_value(self) -> float:
        """How often shuffled bars do as well as the real ones."""
        return self.summary["p_value"]

    def __repr__(self) -> str:
        rows = self._rows()
        width = max(len(printable(label)) for label, _ in rows)
        lines = [f"{printable(label):<{width}}  {text}" for label, text in rows]
        return "\n".join(map(printable, [*lines, "", *self._remarks(), "", self._conclusion()]))

    def _repr_html_(self) -> str:
        remarks = "".join(f"<li>{html.escape(remark)}</li>" for remark in self._remarks())
        table = Table((), self._rows(), labels=2).__html__()
        return f"<p><b>{html.escape(self._conclusion())}</b></p>{table}<ul>{remarks}</ul>"

    def _conclusion(self) -> str:
        return f"{self.summary['sentence']} {self.summary['advice']}"

    def _remarks(self) -> list[str]:
        return [*self.summary["notes"], f"Report: {self.folder / 'report.html'}"]

    def _rows(self) -> list[tuple[str, str]]:
        summary, number = self.summary, formats.number
        dearest, weakest = summary["tradable_up_to_bps"], summary["weakest_found"]
        return [
            ("Cause", self.cause),
            (
                "p-value",
                f"{number(self.p_value)}, against {len(summary['shuffles'])} shuffled copies",
            ),
            ("Dearest cost with an edge", "none" if dearest is None else formats.basis_points(dearest)),
            (
                "Weakest planted edge found",
                "none" if weakest is None else f"a yearly Sharpe ratio of {weakest:g}",
            ),
            *(
                (
                    f"Column {name}",
                    f"adds {number(own['gain'])} to the Sharpe ratio (t = {number(own['t'])})",
                )
                for name, own in summary["features"].items()
            ),
        ]
