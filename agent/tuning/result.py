"""What `sweep` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from agent.io import formats
from agent.report.page import Table
from agent.report.printout import Printout
from agent.tuning.summary import CONFIDENT, setting_text


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult(Printout):
    """A finished sweep. summary and trials: what summary.json and trials.csv in `folder` hold."""

    folder: Path
    summary: dict[str, Any]
    trials: pd.DataFrame

    def _remarks(self) -> list[str]:
        return [
            *super()._remarks(),
            f"The winner's settings, for train --config: {self.folder / 'best.yaml'}",
        ]

    def _tables(self) -> list[Table]:
        def both(name: str) -> str:
            objective, sealed = summary[name]["objective"], summary[name]["sealed"]["test"]["sharpe"]
            return f"objective {formats.number(objective)}, sealed Sharpe {formats.number(sealed)}"

        summary = self.summary
        winner, failed, deflated = summary["winner"], summary["failed_trials"], summary["deflated_sharpe"]
        mattered = [row["setting"] for row in summary["importance"] if row["mattered"]]
        rows = [
            (f"Winner (trial {winner['trial']})", both("winner")),
            ("Defaults", both("defaults")),
            ("Deflated Sharpe", f"{formats.number(deflated)} (convincing from {CONFIDENT:g})"),
            ("Mattered", ", ".join(mattered) or "no setting, beyond chance"),
            *((key, setting_text(value)) for key, value in winner["settings"].items()),
        ]
        trials = f"{summary['trials']:,} ({summary['method']}{f', {failed:,} failed' if failed else ''})"
        return [Table(("Trials", trials), rows, labels=2)]
