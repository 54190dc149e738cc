"""What `train`, `backtest` and `open_run` return."""

import html
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agent.errors import RunError
from agent.io import formats
from agent.io.progress import printable
from agent.io.storage import reason
from agent.report import tables

_STAMP_COLUMNS = ("timestamp", "entry_time", "exit_time")
_WIDTH = 100


class Result:
    """A run or a backtest. It serves wherever a run's folder is asked for.

    summary: what summary.json holds. folder: where the files are; None for a backtest without `out`.
    """

    def __init__(
        self, summary: dict[str, Any], folder: Path | None, frames: Mapping[str, pd.DataFrame] | None = None
    ) -> None:
        self.summary = summary
        self.folder = folder
        self._frames = dict(frames or {})

    @property
    def verdict(self) -> str:
        """edge, no_edge or collapsed."""
        return self.summary["verdict"]

    @cached_property
    def equity(self) -> pd.DataFrame:
        """What equity.csv holds: a row a bar."""
        return self._frame("equity")

    @cached_property
    def trades(self) -> pd.DataFrame:
        """What trades.csv holds: a row a trade."""
        return self._frame("trades")

    def __fspath__(self) -> str:
        if self.folder is None:
            raise RunError("This backtest has no folder. Give the run that it was made from.")
        return str(self.folder)

    def __repr__(self) -> str:
        headline = tables.headline(self.summary)
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for number, header in enumerate(headline.headers):
            table.add_column(header, justify="right" if number else "left")
        for row in headline.rows:
            table.add_row(*map(Text, row))
        console = Console(width=_WIDTH, color_system=None, force_jupyter=False)
        with console.capture() as capture:
            console.print(table)
        return "\n".join([capture.get(), *map(printable, [*self._remarks(), "", self.summary["sentence"]])])

    def _repr_html_(self) -> str:
        remarks = "".join(f"<li>{html.escape(remark)}</li>" for remark in self._remarks())
        sentence = html.escape(self.summary["sentence"])
        return f"<p><b>{sentence}</b></p>{tables.headline(self.summary).__html__()}<ul>{remarks}</ul>"

    def _remarks(self) -> list[str]:
        summary, remarks = self.summary, list(self.summary["notes"])
        if best := summary.get("best_possible"):
            remarks.append(
                f"Best possible Sharpe ratio: {formats.number(best['sharpe'])}, by the rule that knows "
                f"how this market is made. The agent reached {formats.percent(best['share_reached'])} of it."
            )
        if "objective" in summary:
            remarks.append(
                f"This trial never saw the last fifth. Its objective is {summary['objective']:.4g}."
            )
        if "steps_per_s" in summary:
            speed = formats.count(summary["steps_per_s"])
            remarks.append(f"Trained at {speed} steps a second (backend: {summary['backend']}).")
        if self.folder is not None:
            remarks.append(f"Report: {self.folder / 'report.html'}")
        return remarks

    def _frame(self, name: str) -> pd.DataFrame:
        if name in self._frames:
            return self._frames[name]
        path = Path(self) / f"{name}.csv"
        try:
            frame = pd.read_csv(path, engine="pyarrow")  # it reads every digit back
            for column in frame.columns.intersection(_STAMP_COLUMNS):
                frame[column] = pd.to_datetime(frame[column], format="ISO8601").dt.as_unit("ns")
        except (OSError, ValueError) as error:
            raise RunError(f"Cannot read {path}: {reason(error)}.") from None
        return frame
