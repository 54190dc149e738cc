"""The section that sets a model's bars since its training against its test."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agent.report.axes import Axis
from agent.report.charts import THIRD, Band, Chart, Line
from agent.report.page import Grid, Section

_TITLES = {"total_return": "Return", "drawdown": "Worst drawdown", "correlation": "IC"}
_SETTLED = 10  # a correlation's range over the first tenth of the points would dwarf the rest


def live_sections(summary: Mapping[str, Any]) -> list[Section]:
    """For a backtest, or for the run that `retrain` made, if the test set a range."""
    live = summary.get("live") or summary.get("previous") or {}
    if not (curves := live.get("curves")):
        return []
    charts = [_chart(name, curves["bars"], curves[name]) for name in _TITLES if name in curves]
    title = "How is it doing live?" if "live" in summary else "How did the old model do live?"
    text = "The run's test puts each figure in its band 9 times in 10."
    text += " The IC is the forecast's correlation with the next return." * ("correlation" in curves)
    return [Section(title, text, [Grid(charts, len(charts))])]


def _chart(name: str, bars: list[int], curves: list[list[float]]) -> Chart:
    first = len(bars) // _SETTLED if name == "correlation" else 0
    x, (actual, low, high) = bars[first:], np.array(curves, float)[:, first:]
    y = Axis() if name == "correlation" else Axis(label=lambda share: f"{100 * share:z.4g}%")
    series = [Band(high, x, "Expected", "faint", low), Line(actual, x, "Actual")]
    return Chart(
        series, _TITLES[name], Axis("bars since training"), y, levels=[(0.0, "")], width=THIRD, height=220
    )
