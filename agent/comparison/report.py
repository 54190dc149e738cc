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
from agent.report.sentences.conclusion import Conclusion

Summary = Mapping[str, Any]

SIDE_BY_SIDE = 4  # runs. With more, each has a row of the table of settings, and the paired tests are folded
_RANKING = (
    "Each verdict is from the run's own report. The p-values are the chances that the best of all these runs "
    "would reach that run's t by luck, and an edge must pass both."
)


def report_html(summary: Summary, conclusion: Conclusion, curves: pd.DataFrame) -> str:
    names, settings = [run["name"] for run in summary["runs"]], _settings(summary)
    paired = (
        f"Each one's Sharpe ratio less that of {names[0]}. The bars are paired, so what both gained or lost "
        "from the market cancels."
    )
    paired += " The p-values allow for there being several tests; the intervals do not." * (len(names) > 2)
    opening = [Section("On the shared bars", _RANKING, [chart(summary, curves), _ranking(summary)])]
    sections = [
        *(Section("The difference", paired, [table]) for table in _differences(summary)),
        Section("Settings that differ", "" if settings else "None is known to differ.", settings),
    ]
    title = " against ".join(names[::-1]) if len(names) == 2 else f"{len(names):,} runs compared"
    span = formats.period(summary["first_timestamp"], summary["last_timestamp"])
    subtitle = f"{formats.plural(summary['bars'], 'shared bar')} from {span}"
    heading, body = conclusion
    return Page(
        title, subtitle, "", body, (), summary["notes"], sections, heading=heading, opening=opening
    ).html()


def chart(summary: Summary, curves: pd.DataFrame) -> Chart:
    lines = [
        Line(curves[run["name"]].to_numpy(), name=run["name"], style=style)
        for run, style in zip(_ranked(summary), STYLES, strict=False)
    ]
    x = bar_axis(curves["timestamp"].array.asi8)
    y = growth_axis(np.concatenate([[1.0], *(line.heights() for line in lines)]))
    title = "Equity" if len(lines) == len(summary["runs"]) else f"Equity of the best {len(lines)}"
    return Chart(lines[::-1], title, x, y, (), [(1.0, "")], height=320)


def tables_of(summary: Summary) -> list[Table]:
    """For a terminal or a notebook."""
    return [*_settings(summary), _ranking(summary), *(one for one in _differences(summary) if not one.folded)]


def _ranked(summary: Summary) -> list[Summary]:
    return sorted(summary["runs"], key=lambda run: run["rank"] or np.inf)


def _ranking(summary: Summary) -> Table:
    rows = [
        [
            *(run["name"], run["verdict"], formats.number(run["sharpe"])),
            *(formats.gain(run["total_return"]), formats.percent(run["max_drawdown"])),
            *(formats.probability(run[name]) for name in ("p_value", "timing_p_value")),
            *("yes" if run[name] else "no" for name in ("edge", "could_be_best")),
        ]
        for run in _ranked(summary)
    ]
    headers = ["", "Verdict", "Sharpe", "Return", "Drawdown", "p net", "p timing", "Edge", "Could be best"]
    return Table(headers, rows, labels=2, strong=[0])


def _differences(summary: Summary) -> list[Table]:
    rows = [
        [
            *(row["run"], formats.number(row["sharpe"]), tables.interval(row)),
            *(formats.number(row["t"]), formats.probability(row["p_value"])),
        ]
        for row in summary["differences"]
    ]
    headers = [
        f"Against {summary['runs'][0]['name']}",
        "Difference",
        f"{CONFIDENCE:.0%} interval",
        "t",
        "p-value",
    ]
    return [Table(headers, rows, folded=headers[0] * (len(rows) >= SIDE_BY_SIDE))] if rows else []


def _settings(summary: Summary) -> list[Table]:
    few = len(summary["runs"]) <= SIDE_BY_SIDE
    names = [run["name"] for run in (summary["runs"] if few else _ranked(summary))]
    rows = [
        [key, *(formats.setting(values[name]) or "unset" if name in values else "unknown" for name in names)]
        for key, values in summary["settings"].items()
    ]
    cells = [["Setting", *names], *rows]
    headers, *body = cells if few else map(list, zip(["", *names], *rows, strict=True))
    return [Table(headers, body, labels=len(headers))] if rows else []
