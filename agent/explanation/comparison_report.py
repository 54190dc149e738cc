"""A comparison's tables and chart, for its page, the terminal and notebooks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from agent.evaluation.statistics import CONFIDENCE
from agent.io import formats
from agent.report import tables
from agent.report.axes import bar_axis
from agent.report.charts import STYLES, Chart, Line, growth_axis
from agent.report.page import Page, Section, Table

Summary = Mapping[str, Any]


def report_html(summary: Summary, curves: pd.DataFrame) -> str:
    names = [run["name"] for run in summary["runs"]]
    span = tables.period(summary["first_timestamp"], summary["last_timestamp"])
    results, *tests = _results(summary)
    text = (
        f"Each one's Sharpe ratio less that of {names[0]}. The bars are paired, so what both gained or lost "
        "from the market cancels."
    )
    text += " The p-values allow for there being several tests; the intervals do not." * (len(names) > 2)
    settings = _settings(summary)
    sections = [
        Section("On the shared bars", "Each verdict is from the run's own report.", [chart(curves), results]),
        *([Section("The difference", text, tests)] if tests else []),
        Section("Settings that differ", "" if settings else "None is known to differ.", settings),
    ]
    title = " against ".join(names[::-1]) if len(names) == 2 else f"{len(names)} runs compared"
    subtitle = f"{formats.plural(summary['bars'], 'shared bar')} from {span}"
    return Page(title, subtitle, "", summary["sentence"], (), summary["notes"], sections).html()


def chart(curves: pd.DataFrame) -> Chart:
    lines = [
        Line(curves[name].to_numpy(), name=name, style=style)
        for name, style in zip(curves.columns[1:], STYLES, strict=False)
    ]
    y = growth_axis(np.concatenate([[1.0], *(line.heights() for line in lines)]))
    return Chart(
        lines[::-1], "Equity", bar_axis(curves["timestamp"].array.asi8), y, (), [(1.0, "")], height=320
    )


def tables_of(summary: Summary) -> list[Table]:
    return [*_settings(summary), *_results(summary)]


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def _results(summary: Summary) -> list[Table]:
    """The runs' figures, and the tests if there are any."""
    runs = [
        [
            *(run["name"], run["verdict"], formats.number(run["sharpe"])),
            *(formats.gain(run["total_return"]), formats.percent(run["max_drawdown"])),
        ]
        for run in summary["runs"]
    ]
    tests = [
        [
            row["run"],
            formats.number(row["sharpe"]),
            tables.interval(row),
            formats.number(row["t"]),
            p_text(row["p_value"]).removeprefix("p ").removeprefix("= "),
        ]
        for row in summary["differences"]
    ]
    headers = [f"Against {runs[0][0]}", "Difference", f"{CONFIDENCE:.0%} interval", "t", "p-value"]
    figures = Table(["", "Verdict", "Sharpe", "Return", "Drawdown"], runs, labels=2)
    return [figures, Table(headers, tests)] if tests else [figures]


def _settings(summary: Summary) -> list[Table]:
    names = [run["name"] for run in summary["runs"]]
    rows = [
        [key, *(formats.setting(values[name]) or "unset" if name in values else "unknown" for name in names)]
        for key, values in summary["settings"].items()
    ]
    return [Table(["Setting", *names], rows, labels=1 + len(names))] if rows else []
