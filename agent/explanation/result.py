"""What `explain` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.io import formats
from agent.report.page import Table
from agent.report.printout import Printout


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Printout):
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

    def _conclusion(self) -> str:
        return f"{self.summary['sentence']} {self.summary['advice']}"

    def _tables(self) -> list[Table]:
        summary, number = self.summary, formats.number
        dearest, weakest = summary["tradable_up_to_bps"], summary["weakest_found"]
        rows = [
            ("p-value", f"{number(self.p_value)}, against {len(summary['shuffles'])} shuffled copies"),
            ("Highest cost with an edge", "none" if dearest is None else formats.basis_points(dearest)),
            ("Weakest planted edge found", f"a yearly Sharpe ratio of {weakest:g}" if weakest else "none"),
        ]
        rows += [
            (f"Column {name}", f"adds {number(own['gain'])} to the Sharpe ratio (t = {number(own['t'])})")
            for name, own in summary["features"].items()
        ]
        return [Table(("Cause", self.cause), rows, labels=2)]
