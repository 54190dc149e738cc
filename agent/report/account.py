"""The report's account: where its return went, its orders and leverage, and its months."""

import calendar
import math
from collections.abc import Mapping, Sequence
from typing import Any

from agent.io import formats
from agent.ledger.curve import Curve
from agent.report.axes import Axis
from agent.report.charts import Band, Chart, Ranking, Region
from agent.report.page import Grid, Piece, Section, Table

_OPEN_YEARS = 30
_COSTS = {
    "fees": "Fees and slippage",
    "spread": "Spread",
    "impact": "Market impact",
    "funding": "Funding",
    "carry": "Carry",
}
_GAINS = {"rounding": "Rounding to lots", "dividends": "Dividends", "interest": "Interest"}


def account_section(summary: Mapping[str, Any], curve: Curve, x: Axis, regions: Sequence[Region]) -> Section:
    """There must be judged bars."""
    account = summary["account"]
    text = "Each line is a share of equity in a year, not compounded, so that they add up to the net return."
    if account["ruined"]:
        text += " The account was ruined, so it has no gross or net return: the average bar would hide that."
    y = Axis("all positions' sizes over equity", low=0)
    leverage = Chart([Band(curve.leverage)], "Leverage", x, y, regions, height=130)
    pieces: list[Piece] = [Grid([_flows(account), _trading(summary)]), leverage, _months(account["months"])]
    return Section("The account", text, pieces)


def _flows(account: Mapping[str, Any]) -> Ranking:
    """Only those that the account had."""
    flows = {
        "Gross, from prices": account["gross"],
        **{label: -account[key] for key, label in _COSTS.items() if account[key]},
        **{label: account[key] for key, label in _GAINS.items() if account[key]},
        "Net": None if account["ruined"] else account["net"],
    }
    rows = [(label, flow or 0.0, formats.gain(flow)) for label, flow in flows.items()]
    return Ranking(rows, "From gross to net")


def _trading(summary: Mapping[str, Any]) -> Table:
    account, target = summary["account"], summary["account"]["target_volatility"]
    target = None if summary["benchmark"] else target  # it is then the tracking error's
    volatility = formats.percent(summary["test"]["annual_volatility"])
    rows = [
        ["Orders", formats.count(account["orders"])],
        ["Orders a day", formats.number(account["orders_a_day"], 2 if account["orders_a_day"] < 100 else 0)],
        ["Mean leverage", formats.number(account["mean_leverage"])],
        ["Highest leverage", formats.number(account["max_leverage"])],
        ["Volatility a year", f"{volatility} (target {formats.percent(target)})" if target else volatility],
        [
            "Positions",
            f"whole lots, on {formats.count(account['capital'])}" if account["capital"] else "any size",
        ],
    ]
    if summary["seeds"]:
        rows.append(
            ["The seeds' orders", "netted in one account" if account["netting"] else "each in its own"]
        )
    return Table((), rows, "Trading")


def _months(months: Mapping[str, float | None]) -> Table:
    """A row a year. A month that outgrew any number is None."""
    rows, shown = [], sorted({int(month[5:]) for month in months})
    for year in dict.fromkeys(month[:4] for month in months):
        keys = [f"{year}-{month:02}" for month in shown]
        growth = math.prod(math.nan if (gain := months.get(key, 0.0)) is None else 1 + gain for key in keys)
        cells = [formats.gain(months[key]) if key in months else "" for key in keys]
        rows.append([year, formats.gain(growth - 1), *cells])
    headers, title = (
        ["", "Year", *(calendar.month_abbr[month] for month in shown)],
        "Returns by year and month",
    )
    if len(rows) > _OPEN_YEARS:
        return Table(headers, rows, folded=title, signed=True)
    return Table(headers, rows, title, signed=True)
