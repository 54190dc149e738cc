"""An account's charts over time: its equity beside the baselines', its drawdown and its exposure."""

from collections.abc import Mapping, Sequence

import numpy as np

from agent.dataset.bars import Floats, Ints
from agent.evaluation.statistics import drawdown
from agent.report.axes import Axis
from agent.report.charts import Band, Chart, Line, Region, growth_axis
from agent.report.tables import baseline_name

_BASELINE_STYLES = {
    "buy_and_hold": "second",
    "ridge": "third",
    "equal_risk_long": "fourth",
    "momentum": "fifth",
    "mlp": "sixth",
    "policy": "fourth",
    "benchmark": "second dashed",
}
_COLUMNS = 460


def equity_chart(
    equity: Floats, baselines: Mapping[str, Floats], x: Axis, regions: Sequence[Region], label: str = "Agent"
) -> Chart:
    others = [
        Line(curve, name=baseline_name(name), style=_BASELINE_STYLES.get(name, "faint"))
        for name, curve in baselines.items()
    ]
    y = growth_axis(np.concatenate([equity, *baselines.values()]))
    return Chart([*others[::-1], Line(equity, name=label)], "Equity", x, y, regions, [(1.0, "")], height=320)


def unjudged(bars: int, label: str) -> list[Region]:
    """The shading of a chart's first bars, where the verdict leaves some out."""
    return [Region(0, bars, label, "excluded")] if bars > 0 else []


def drawdown_chart(equity: Floats, x: Axis, regions: Sequence[Region]) -> Chart:
    losses = -drawdown(equity)
    y = Axis(low=None if losses.any() else -0.01, high=0, label=lambda share: f"{100 * share:z.4g}%")
    return Chart([Band(losses, style="loss")], "Drawdown", x, y, regions, height=130)


def averaged(values: Floats, columns: int) -> tuple[Floats, Ints]:
    """The means of [times, n] values over at most `columns` runs of rows, and the runs' edges."""
    edges = np.unique(np.linspace(0, len(values), columns + 1).astype(np.int64))
    return np.add.reduceat(values, edges[:-1]) / np.diff(edges)[:, None], edges


def exposure_chart(target: Floats, x: Axis, regions: Sequence[Region]) -> Chart:
    """target: [times, instruments]. Each side is summed, then averaged within a column of the chart."""
    sides = np.column_stack((np.minimum(target, 0).sum(1), np.maximum(target, 0).sum(1)))
    means, edges = averaged(sides, _COLUMNS)
    ends, width = (
        np.column_stack((edges[:-1], edges[1:] - 1e-3 * np.diff(edges))).ravel(),
        np.diff(edges).mean(),
    )
    bands = [
        Band(np.repeat(side, 2), ends, name, style)
        for side, name, style in zip(means.T, ("Short", "Long"), ("loss", "gain"), strict=True)
    ]
    over = f", each side averaged over about {width:,.0f} bars" if width > 1.5 else ""
    return Chart(bands, "Target exposure", x, Axis(f"position over equity{over}"), regions, height=170)
