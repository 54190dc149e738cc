"""The report's forecast: its rank IC by horizon and over time, and what each fifth of it earned."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agent.constants import BASIS_POINT
from agent.dataset.bars import Floats
from agent.io import formats
from agent.report.axes import Axis
from agent.report.charts import Chart, Line, Ranking, Region
from agent.report.page import Grid, Piece, Section, Table
from agent.report.tables import breakdown, fold_label

_FIFTHS = ("Lowest fifth", "Second", "Middle", "Fourth", "Highest fifth")


def forecast_section(
    summary: Mapping[str, Any], terms: Floats, x: Axis, regions: Sequence[Region]
) -> Section:
    """terms: each judged time's part of the rank IC."""
    forecast, first = summary["forecast"], summary["test"]["bars_left_out"]
    how = "across the instruments and averaged over time" if forecast["across_instruments"] else "over time"
    text = (
        "The rank IC is the forecast's rank correlation with the return that followed its fill, taken "
        f"{how}. It is {formats.number(forecast['rank_ic'], 3)} "
        f"(t = {formats.number(forecast['rank_ic_t'])}), and the plain correlation is "
        f"{formats.number(forecast['ic'], 3)}. A line that climbs steadily shows steady skill."
    )
    horizons = [
        (formats.plural(one["bars"], "bar"), one["rank_ic"] or 0.0, formats.number(one["rank_ic"], 3))
        for one in forecast["horizons"]
    ]
    fifths = [
        (name, mean or 0.0, formats.basis_points(mean and mean / BASIS_POINT))
        for name, mean in zip(_FIFTHS, forecast["quintile_returns"], strict=True)
    ]
    built_up = Line(np.nancumsum(terms), first + np.arange(len(terms)))
    pieces: list[Piece] = [
        Chart([built_up], "Rank IC, cumulative", x, Axis(), regions, [(0.0, "")], height=170),
        Grid(
            [Ranking(horizons, "Rank IC by horizon"), Ranking(fifths[::-1], "Mean return a bar, by forecast")]
        ),
    ]
    if folds := forecast.get("calibration"):
        pieces.append(_calibration(folds, len(summary["folds"])))
    return Section("The forecast", text, pieces)


def _calibration(folds: Sequence[Mapping[str, Any]], tested: int) -> Table:
    """A blend also has each kind's weight."""
    kinds = list(dict.fromkeys(kind for fold in folds for kind in fold["weights"]))
    blended = kinds if len(kinds) > 1 else []
    rows = [
        [
            fold_label(fold["fold"], tested),
            *(formats.number(fold["t"]), formats.percent(fold["confidence"]), formats.percent(fold["decay"])),
            *(formats.percent(fold["weights"].get(kind)) for kind in blended),
        ]
        for fold in folds
    ]
    headers = ["Fold", "t", "Share traded", "Decay a bar", *(f"Weight of {kind}" for kind in blended)]
    return breakdown("Calibration, on the bars before each fold", headers, rows, labels=1)
