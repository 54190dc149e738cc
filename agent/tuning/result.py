"""What `sweep` returns."""

import html
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from agent.io import formats
from agent.io.progress import printable
from agent.report.page import Table
from agent.tuning.summary import CONFIDENT, setting_text


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult:
    """A finished sweep. summary and trials: what summary.json and trials.csv in `folder` hold."""

    folder: Path
    summary: dict[str, Any]
    trials: pd.DataFrame

    def __repr__(self) -> str:
        rows = _rows(self.summary)
        width = max(len(label) for label, _ in rows)
        lines = [f"{label:<{width}}  {text}" for label, text in rows]
        return "\n".join(map(printable, [*lines, "", *self._remarks(), "", self.summary["sentence"]]))

    def _repr_html_(self) -> str:
        remarks = "".join(f"<li>{html.escape(remark)}</li>" for remark in self._remarks())
        table = Table((), _rows(self.summary), labels=2).__html__()
        return f"<p><b>{html.escape(self.summary['sentence'])}</b></p>{table}<ul>{remarks}</ul>"

    def _remarks(self) -> list[str]:
        return [
            *self.summary["notes"],
            f"Report: {self.folder / 'report.html'}",
            f"The winner's settings, for train --config: {self.folder / 'best.yaml'}",
        ]


def _rows(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    def both(entry: Mapping[str, Any]) -> str:
        objective, sealed = entry["objective"], entry["sealed"]["test"]["sharpe"]
        return f"objective {formats.number(objective)}, sealed Sharpe {formats.number(sealed)}"

    winner, failed = summary["winner"], summary["failed_trials"]
    mattered = [row["setting"] for row in summary["importance"] if row["mattered"]]
    return [
        ("Trials", f"{summary['trials']:,} ({summary['method']}{f', {failed:,} failed' if failed else ''})"),
        (f"Winner (trial {winner['trial']})", both(winner)),
        ("Defaults", both(summary["defaults"])),
        ("Deflated Sharpe", f"{formats.number(summary['deflated_sharpe'])} (convincing from {CONFIDENT:g})"),
        ("Mattered", ", ".join(mattered) or "no setting, beyond chance"),
        *((key, setting_text(value)) for key, value in winner["settings"].items()),
    ]
