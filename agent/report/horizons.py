"""Which decision interval earned the result."""

from collections.abc import Mapping
from typing import Any

from agent.dataset.phrases import duration
from agent.io import formats
from agent.report import tables
from agent.report.charts import Ranking
from agent.report.page import Grid, Section

Summary = Mapping[str, Any]


def horizon_section(summary: Summary, bar_seconds: float) -> Section:
    def name(interval: int) -> str:
        every = "Every bar" if interval == 1 else f"Every {interval:,} bars"
        return f"{every} ({duration(interval * bar_seconds)})"

    parts, tested = by_horizon(summary), len(summary["folds"])
    earned = [(name(interval), gain, formats.gain(gain)) for interval, (_, gain) in parts.items()]
    shares = [(name(interval), weight, formats.percent(weight)) for interval, (weight, _) in parts.items()]
    rows = [
        [
            tables.fold_label(row["fold"], tested),
            *(formats.count(row["interval"]), formats.count(len(row["seeds"]))),
            *(formats.number(row["validation_t"]), formats.percent(row["weight"])),
            *(formats.number(row["sharpe"]), formats.gain(row["mean_return"])),
        ]
        for row in summary["intervals"]
    ]
    headers = ["Fold", "Interval", "Seeds", "Validation t", "Weight", "Test Sharpe", "Test return a year"]
    table = tables.breakdown("Each fold's intervals", headers, rows, 1, open_rows=0)
    if len(parts) == 1:
        return Section(
            "Horizons", f"All the tested seeds decided at one interval: {earned[0][0].lower()}.", [table]
        )
    text = (
        "The seeds look ahead over different intervals, and those that validated better get more weight. "
        "An interval earned its seeds' return when they trade alone, times its weight. The account's own "
        "return differs from the sum, through netting, sizing and limits."
    )
    rankings = Grid([Ranking(earned, "Earned in a year"), Ranking(shares, "Mean weight")])
    return Section("Horizons", text + tables.ruin_caution(summary), [rankings, table])


def by_horizon(summary: Summary) -> dict[int, tuple[float, float]]:
    """By interval: its mean weight, and its part of a year's return. Folds count by their judged bars."""
    bars = [fold["judged_bars"] for fold in summary["folds"]]
    parts: dict[int, tuple[float, float]] = {}
    for row in sorted(summary["intervals"], key=lambda row: row["interval"]):
        if row["fold"] < len(bars):
            share, (weight, gain) = bars[row["fold"]] / sum(bars), parts.get(row["interval"], (0.0, 0.0))
            share *= row["weight"]
            parts[row["interval"]] = weight + share, gain + share * (row["mean_return"] or 0.0)
    return parts
