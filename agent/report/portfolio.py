"""The report's portfolio: its benchmark, its risk, its limits and its capacity."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agent.evaluation.risk import rolling_volatilities
from agent.io import formats
from agent.ledger.backtest import Backtest
from agent.ledger.curve import compounded
from agent.portfolio.limits import LimitFlag
from agent.report.axes import Axis
from agent.report.charts import Chart, Line, Ranking, Region, growth_axis
from agent.report.page import Grid, Piece, Section, Table

Summary = Mapping[str, Any]


def portfolio_sections(
    summary: Summary, account: Backtest, x: Axis, regions: Sequence[Region]
) -> list[Section]:
    """Those that the account has figures for. There must be judged bars."""
    sections = [_benchmark(summary["benchmark"], account, x, regions)] if summary["benchmark"] else []
    sections += [_risk(summary, account, x, regions)] if summary["risk"] else []
    sections += (
        [_limits(summary["limits"])] if summary["limits"]["bound"] or summary["limits"]["broken"] else []
    )
    return sections + ([_capacity(summary["capacity"])] if summary["capacity"] else [])


def _benchmark(figures: Summary, account: Backtest, x: Axis, regions: Sequence[Region]) -> Section:
    rows = [
        ["Excess return a year", formats.gain(figures["excess_return"])],
        ["Tracking error", formats.percent(figures["tracking_error"])],
        ["Information ratio", formats.number(figures["information_ratio"])],
        ["Beta", formats.number(figures["beta"])],
        ["The benchmark's total return", formats.gain(figures["total_return"])],
    ]
    ratio = account.curve.equity / compounded(account.curve.benchmark)
    chart = Chart([Line(ratio)], "Equity over the benchmark", x, growth_axis(ratio), regions, [(1.0, "")])
    text = "The verdict is on this excess. An index that leaves out dividends flatters it by their yield."
    return Section("Against the benchmark", text, [chart, Table((), rows)])


def _risk(summary: Summary, account: Backtest, x: Axis, regions: Sequence[Region]) -> Section:
    risk, target = summary["risk"], summary["account"]["target_volatility"]
    bars = max(len(account.curve.bar_starts) // 12, 1)
    forecast, realised = rolling_volatilities(account, bars)
    lines = [Line(forecast, name="Forecast", style="third"), Line(realised, name="Realised")]
    y, levels = Axis(low=0, label=lambda share: f"{100 * share:.4g}%"), [(target, "target")] if target else []
    title = f"{'Tracking error' if summary['benchmark'] else 'Volatility'} over {formats.plural(bars, 'bar')}"
    pieces: list[Piece] = [Chart(lines, title, x, y, regions, levels, height=200)]
    text = (
        f"The risk model forecast {formats.percent(risk['forecast_volatility'])} a year, and "
        f"{formats.percent(risk['realised_volatility'])} followed. "
        "A target is a ceiling: a weak forecast takes less."
    )
    if np.any(account.holdings.factor_variance):
        text += f" Common factors made {formats.percent(risk['factor_share'])} of the variance."
        parts = {"Factors": risk["factor_return"], "Selection": risk["selection_return"]}
        rows = [(name, part or 0.0, formats.gain(part)) for name, part in parts.items()]
        pieces.append(Ranking(rows, "The yearly return before trading costs"))
    return Section("Risk", text, pieces)


def _limits(limits: Summary) -> Section:
    shares = {
        limit: [limits[kind].get(str(limit.name).lower(), 0) for kind in ("bound", "broken")]
        for limit in LimitFlag
    }
    rows = [[limit.settings, *map(formats.percent, own)] for limit, own in shares.items() if any(own)]
    text = "How often each limit held the orders back, and how often too little could trade to keep it."
    return Section("The portfolio's limits", text, [Table(["Limit", "Bound", "Could not hold"], rows)])


def _capacity(capacity: Summary) -> Section:
    sizes, half = capacity["sizes"], capacity["half_size"]
    ratios = {"sharpe": "Sharpe ratio", "information_ratio": "Information ratio"}
    keys = [key for key in ratios if key in sizes[0]]
    rows = [
        [
            formats.count(size["capital"]) if size["capital"] else "No impact",
            *(formats.number(size[key]) for key in keys),
        ]
        for size in sizes
    ]
    text = "The same strategy at other sizes. Volume is taken to be in the instrument's own units."
    if half:
        text += f" Half the ratio is gone at about {formats.count(float(f'{half:.2g}'))}."
    return Section("Capacity", text, [Grid([Table(["Capital", *(ratios[key] for key in keys)], rows)])])
