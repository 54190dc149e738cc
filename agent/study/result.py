"""What `train`, `backtest` and `open_run` return."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from markupsafe import Markup

from agent.config import Config, resolve
from agent.errors import IsvAgentError, RunError
from agent.evaluation.findings import DATA, NEW, RUN, RUN_CONFIG, Command
from agent.io import formats
from agent.io.folder import CONFIG, RECORD
from agent.io.progress import printable
from agent.io.tables import read_table, simple_returns
from agent.report import curves, tables
from agent.report.axes import bar_axis
from agent.report.charts import Picture
from agent.report.sentences.advice import command_line
from agent.study.record import MAY_CHANGE, Record

_NOT_PASSED_ON = ("data.start", "data.end", *MAY_CHANGE)


class Origin(NamedTuple):
    """What a result was made from, as far as is known: the model's folder, the bars' path, the settings."""

    run: Path | None = None
    data: str | None = None
    config: Config | None = None


class Result:
    """A run or a backtest. It serves wherever a run's folder is asked for.

    summary: what summary.json holds. folder: where the files are; None for a backtest without `out`.
    model: the fitted estimator, in the result that `train(..., model=)` returns. It is not stored.
    """

    def __init__(
        self,
        summary: dict[str, Any],
        folder: Path | None,
        frames: Mapping[str, pd.DataFrame] | None = None,
        origin: Origin | None = None,
    ) -> None:
        self.summary = summary
        self.folder = folder
        self.model: Any = None
        self._frames = dict(frames or {})
        self._origin = origin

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

    @cached_property
    def positions(self) -> pd.DataFrame:
        """What positions.csv holds: a row for each bar of each instrument."""
        return self._frame("positions")

    @cached_property
    def baselines(self) -> pd.DataFrame:
        """What baselines.csv holds: `timestamp`, and each baseline's equity."""
        return self._frame("baselines")

    @cached_property
    def returns(self) -> pd.Series:
        """The net return of each judged bar, by the timestamp of the bar that earned it; 0 after ruin.

        They include interest on cash. Libraries such as quantstats expect a row a day, so compound shorter
        bars first.
        """
        judged = self.equity.iloc[self.summary["test"]["bars_left_out"] :]
        index = pd.DatetimeIndex(judged["timestamp"][1:])
        return pd.Series(simple_returns(judged["equity"].to_numpy(float)), index, name="returns")

    def plot(self) -> Picture:
        """Equity beside the baselines'. A notebook shows it, and its `save(path)` writes it as SVG."""
        baselines = self.baselines.drop(columns="timestamp") if self._has("baselines") else {}
        lines = {name: baselines[name].to_numpy(float) for name in baselines}
        x, left_out = bar_axis(self.equity["timestamp"].array.asi8), self.summary["test"]["bars_left_out"]
        unjudged = curves.unjudged(left_out, "not judged")
        equity = self.equity["equity"].to_numpy(float)
        return curves.equity_chart(equity, lines, x, unjudged, tables.model_name(self.summary)).picture()

    def __fspath__(self) -> str:
        if self.folder is None:
            raise RunError("This backtest has no folder. Give the run that it was made from.")
        return str(self.folder)

    def __repr__(self) -> str:
        text, command = self._advice()
        advice = ["", text, f"  {command}"] if command else []
        lines = [*self._remarks(), *advice, "", self.summary["sentence"]]
        return "\n".join([tables.plain_text(tables.headline(self.summary)), "", *map(printable, lines)])

    def _repr_html_(self) -> str:
        remarks = Markup().join(Markup("<li>{}</li>").format(remark) for remark in self._remarks())
        parts = (self.summary["sentence"], *self._advice(), Markup(self.plot().svg))
        page = Markup("<p><b>{}</b></p><p>{} <code>{}</code></p>{}{}<ul>{}</ul>")
        return str(page.format(*parts, tables.headline(self.summary), remarks))

    def _advice(self) -> tuple[str, str]:
        """Its text, and its command with the paths and the settings that are known."""
        if not (advice := self.summary["findings"]["advice"]):
            return "", ""
        command, (run, data, config) = Command(**advice["command"]), origin_of(self)
        if run and config and run != self.folder:
            command = replace(command, settings={**_changed_settings(run, config), **command.settings})
        new = self.folder and _unused_beside(self.folder, command.name)
        paths = {RUN: run, RUN_CONFIG: run and run / CONFIG, DATA: data, NEW: new}
        known = {name: str(path) for name, path in paths.items() if path}
        return advice["text"], command_line(command, known)

    def _remarks(self) -> list[str]:
        summary = self.summary
        remarks = [*summary["findings"]["doubt_lines"], *summary["notes"]]
        if best := summary.get("best_possible"):
            remarks.append(
                f"Best possible Sharpe ratio: {formats.number(best['sharpe'])}, by the rule that knows "
                "how this market is made and always bets in full; sizing by the signal can pass it. "
                f"This run reached {formats.percent(best['share_reached'])} of it."
            )
        if "objective" in summary:
            score = (
                "none, as it was ruined" if summary["objective"] is None else f"{summary['objective']:.4g}"
            )
            remarks.append(f"This trial never saw the last fifth. Its objective is {score}.")
        if summary.get("steps_per_s"):
            speed = formats.count(summary["steps_per_s"])
            device = "GPU" if summary["backend"] == "triton" else "CPU"
            remarks.append(f"Trained at {speed} steps a second, on the {device}.")
        if self.folder is not None:
            remarks.append(f"Report: {self.folder / 'report.html'}")
        return remarks

    def _has(self, name: str) -> bool:
        return name in self._frames or (Path(self) / f"{name}.csv").exists()

    def _frame(self, name: str) -> pd.DataFrame:
        if name in self._frames:
            return self._frames[name]
        path = Path(self) / f"{name}.csv"
        if not self._has(name):
            raise RunError(f"The run in {self.folder} wrote no {path.name}, or it has been removed.")
        return read_table(Path(self), name, self.summary)


def origin_of(result: Result) -> Origin:
    """A backtest's folder keeps only its settings."""
    if result._origin is not None or result.folder is None:
        return result._origin or Origin()
    try:
        if record := Record.read(result.folder / RECORD):
            return Origin(result.folder, record.data.path, record.config)
        return Origin(config=resolve(result.folder / CONFIG))
    except IsvAgentError:  # the results can be read without them
        return Origin()


def _changed_settings(run: Path, config: Config) -> dict[str, object]:
    """What a backtest changed of its run's settings. Without them, the next command would trade otherwise."""
    trained = (origin_of(Result({}, run)).config or config).flat()
    changed = {key: value for key, value in config.flat().items() if value != trained[key]}
    return {key: value for key, value in changed.items() if not key.startswith(_NOT_PASSED_ON)}


def _unused_beside(folder: Path, suffix: str) -> str:
    stem = f"{os.path.abspath(folder) if folder.name in ('', '..') else folder}-{suffix}"
    return next(
        name for name in chain([stem], (f"{stem}-{k}" for k in count(2))) if not os.path.lexists(name)
    )
